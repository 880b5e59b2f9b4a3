//! `plan`: shows what `run` would do, and why.

use std::sync::Arc;

use clap::Args;
use serde_json::json;

use super::{CaseFlag, StudyArguments, say, shown, warn};
use crate::analysis::cost::{Hours, Total};
use crate::campaign::commands::preview::{Outlook, Preview};
use crate::campaign::commands::start::Flags;
use crate::decide::packing::BatchPlan;
use crate::decide::search::MAX_ROUNDS;
use crate::error::{Exit, Result, count};
use crate::model::search::Budget;
use crate::model::step::StepKind::{Build, Prepare, Run};
use crate::model::value::Value;
use crate::plan::Plan;
use crate::study::ResolvedStudy;
use crate::study::search::Cost;

const POINTS_SHOWN: usize = 24;
const ITEMS_SHOWN: usize = 8;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    study: StudyArguments,
    #[command(flatten)]
    cases: CaseFlag,
    /// Plan for `run --jobs N`
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    jobs: Option<u32>,
    /// Plan for `run --keep`
    #[arg(long)]
    keep: bool,
    /// The counts, as JSON
    #[arg(long, group = "form")]
    json: bool,
    /// The graph of steps, for Graphviz
    #[arg(long, group = "form")]
    dot: bool,
    /// The scripts and commands that `run` would send
    #[arg(long, group = "form")]
    scripts: bool,
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let mut preview = Preview::open(arguments.study.choice()).await?;
    if arguments.dot {
        return say(preview.dot()).map(|()| Exit::Done);
    }
    let flags = Flags {
        jobs: arguments.jobs,
        keep: arguments.keep,
        cases: arguments.cases.names,
        ..Flags::default()
    };
    let outlook = preview.outlook(&flags, !arguments.json).await?;
    let graph = &preview.study.plan.graph;
    if arguments.json {
        let to_come: usize = outlook.searches.iter().map(|cost| cost.runs_to_come).sum();
        let core_hours = outlook
            .searches
            .iter()
            .fold(outlook.most.hours(Hours::Core), |sum, cost| sum + cost.core_hours_to_come);
        let mut counts = json!({
            "points": graph.point_keys.len(), "builds": graph.count(Build), "runs": outlook.runs + to_come,
            "pending_builds": outlook.due(Build), "pending_runs": outlook.due(Run) + to_come,
            "jobs": outlook.jobs(), "core_hours_max": core_hours, "warnings": outlook.warnings,
        });
        for kind in charged(&preview.study.plan, &outlook) {
            if kind != Hours::Core {
                counts[format!("{}_max", kind.name())] = outlook.most.hours(kind).into();
            }
            if let Some((likely, runs)) = outlook.likely {
                counts[format!("{}_likely", kind.name())] = likely.hours(kind).into();
                counts["estimated_runs"] = runs.into();
            }
        }
        if graph.count(Prepare) > 0 {
            counts["prepared"] = graph.count(Prepare).into();
            counts["pending_prepared"] = outlook.due(Prepare).into();
        }
        if !preview.site_values.is_empty() {
            counts["site_values"] = json!(preview.site_values);
        }
        return say(counts).map(|()| Exit::Done);
    }
    outlook.warnings.iter().for_each(warn);
    if arguments.scripts {
        preview.scripts(outlook, |text| say(text)).await?;
    } else {
        say([
            describe_study(&preview, &outlook)?,
            describe_work(&preview.study, &outlook)?,
            describe_searches(&outlook),
        ]
        .concat()
        .join("\n"))?;
    }
    Ok(Exit::Done)
}

/// The kinds of hours that are worth stating: those of nodes in a queue, and those of GPUs if any are asked for.
fn charged(plan: &Plan, outlook: &Outlook) -> impl Iterator<Item = Hours> + use<> {
    let has_gpus = outlook.batches.iter().flat_map(BatchPlan::work).any(|work| work.demands.shape.gpus > 0);
    let kinds = [(Hours::Core, true), (Hours::Node, plan.study.site.queue.is_some()), (Hours::Gpu, has_gpus)];
    kinds.into_iter().filter_map(|(kind, applies)| applies.then_some(kind))
}

fn describe_study(preview: &Preview, outlook: &Outlook) -> Result<Vec<String>> {
    let ResolvedStudy { plan, site, stored, .. } = &preview.study;
    let points = plan.graph.point_keys.len();
    let mut lines = vec![format!(
        "{} on site {}: {}, {}, {}",
        plan.study.name,
        site.name,
        count(points, "point"),
        super::prerequisites(plan.graph.count(Prepare), plan.graph.count(Build)),
        count(outlook.runs, "run")
    )];
    if !preview.site_values.is_empty() {
        let is_detected = |name: &str| {
            stored
                .detected
                .iter()
                .any(|detected| detected.values.contains_key(name.trim_start_matches("site.")))
        };
        let value = |(name, value): (&Arc<str>, &Value)| {
            let shown = match value {
                Value::List(items) if items.len() > ITEMS_SHOWN => {
                    format!(
                        "{} and {} more",
                        Value::List(items[..ITEMS_SHOWN].into()).literal(),
                        items.len() - ITEMS_SHOWN
                    )
                }
                _ => value.literal(),
            };
            format!("{name} = {shown}{}", if is_detected(name) { " (detected)" } else { "" })
        };
        lines.push(format!("With {}", Vec::from_iter(preview.site_values.iter().map(value)).join(", ")));
    }
    let shown = (POINTS_SHOWN / plan.cases.len()).max(2);
    for (case, points) in plan.ranges() {
        if case.study.design.is_search() {
            continue;
        }
        if case.study.steps().any(|step| !step.axes.is_empty()) {
            for point in points.clone().take(shown) {
                lines.push(format!("  {}", plan.point(point)?.describe()));
            }
        }
        lines.extend((points.len() > shown).then(|| format!("  and {} more", points.len() - shown)));
    }
    let adaptive = plan.studies().map(|study| study.run.repeat).filter(|repeat| repeat.precision.is_some());
    lines.extend(
        adaptive
            .map(|repeat| repeat.max)
            .max()
            .map(|max| format!("Points that stay noisy get up to {max} repeats.")),
    );
    if outlook.live > 0 {
        lines.push(format!("{} under way at the last look.", count(outlook.live, "step")));
    }
    Ok(lines)
}

fn describe_work(ResolvedStudy { plan, dir, .. }: &ResolvedStudy, outlook: &Outlook) -> Result<Vec<String>> {
    if outlook.batches.is_empty() {
        let goes_on =
            outlook.searches.iter().any(|cost| cost.runs_to_come > 0 || cost.core_hours_to_come > 0.0);
        return Ok(if goes_on { Vec::new() } else { vec!["Nothing to run.".to_owned()] });
    }
    let work = || outlook.batches.iter().flat_map(BatchPlan::work);
    let in_words = |total: &Total| {
        let each = charged(plan, outlook).map(|kind| format!("{:.2} {}", total.hours(kind), kind.noun()));
        Vec::from_iter(each).join(", ")
    };
    let most = in_words(&outlook.most);
    let mut lines = vec![format!(
        "To run: {} and {}, in {}",
        super::prerequisites(outlook.due(Prepare), outlook.due(Build)),
        count(outlook.due(Run), "run"),
        count(outlook.jobs(), "job")
    )];
    lines.extend(outlook.reasons.describe(plan)?);
    lines.push(match work().filter(|work| work.timeout.is_none()).count() {
        0 => format!("At most {most}."),
        steps => {
            format!("At most {most}, beside {} with no timeout.", count(steps, "step"))
        }
    });
    if let Some((likely, runs)) = &outlook.likely {
        let which =
            if *runs < outlook.due(Run) { format!("{runs} of the runs") } else { "the runs".to_owned() };
        lines.push(format!("Likely {} for {which}, going by those that have finished.", in_words(likely)));
    }
    if plan.has_stop_below() {
        lines.push(
            "The sizes of a curve run one after another, and `stop_below` may skip the larger ones."
                .to_owned(),
        );
    }
    let files = outlook.files(plan, dir)?;
    lines.push(format!("About {files} files and folders in {}, beside what the steps write.", shown(dir)));
    Ok(lines)
}

fn describe_searches(outlook: &Outlook) -> Vec<String> {
    let describe = |cost: &Cost| {
        let (which, each) = if cost.searches > 1 {
            (format!("{} searches", cost.searches), " for each")
        } else {
            ("A search".to_owned(), "")
        };
        let budget = match cost.budget {
            Budget::Runs(runs) => format!("{runs} runs"),
            Budget::CoreHours(hours) => format!("about {hours} core-hours"),
        };
        let later = match (cost.runs_to_come, cost.core_hours_to_come) {
            (0, _) => String::new(),
            (runs, 0.0) => format!(" Later rounds add up to {}, with their builds.", count(runs, "run")),
            (runs, hours) => format!(
                " Later rounds add up to {} and {hours:.2} core-hours, beside their builds.",
                count(runs, "run")
            ),
        };
        let case = cost.case.as_ref().map(|case| format!(" in case {case}")).unwrap_or_default();
        let settings = crate::analysis::words::digits(cost.settings, 3);
        format!(
            "{which}{case} among {settings} settings, with a budget{each} of {budget} in at most {MAX_ROUNDS} rounds.{later}"
        )
    };
    outlook.searches.iter().map(describe).collect()
}
