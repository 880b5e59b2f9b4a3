//! `plan`.

use clap::Args;
use serde_json::json;

use super::{StudyArguments, print, say, shown, warn};
use crate::campaign::explain::{self, Reasons};
use crate::campaign::staging::{Intact, Stage};
use crate::campaign::study::{ResolvedStudy, UnresolvedStudy};
use crate::campaign::{self, preflight, submit, tally};
use crate::decide::packing::BatchPlan;
use crate::decide::ready::{self, RunRequest};
use crate::error::{Exit, Result, count};
use crate::model::ledger::{Batch, Change, Ledger};
use crate::plan::Plan;
use crate::plan::advice::Surroundings;
use crate::plan::graph::Node;
use crate::scheduler::slurm::limits::Limits;
use crate::store;
use crate::transport::Site;

const POINTS_SHOWN: usize = 24;
const REASONS_SHOWN: usize = 4;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    study: StudyArguments,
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

pub fn advice(plan: &Plan, site: &Site) -> Result<Vec<String>> {
    let mut surroundings = Surroundings::default();
    if site.transport.is_local() {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        surroundings.variables = std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        surroundings.cpus = std::thread::available_parallelism()
            .ok()
            .filter(|_| plan.study.site.slurm.is_none())
            .map(|cpus| cpus.get() as u64);
    }
    plan.advice(&surroundings)
}

pub fn describe_reasons(plan: &Plan, reasons: &Reasons) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for (noun, reasons) in [("build", &reasons.builds), ("run", &reasons.runs)] {
        for (reason, (number, first)) in reasons.iter().take(REASONS_SHOWN) {
            let example = plan.step(*first, noun == "build")?.describe();
            let example = if example.is_empty() || reason == "new" && *number > 1 {
                String::new()
            } else {
                format!(" (as at {example})")
            };
            lines.push(format!("  {} to do, {reason}{example}", count(*number, noun)));
        }
        lines.extend((reasons.len() > REASONS_SHOWN).then(|| {
            format!("  and {noun}s for {}", count(reasons.len() - REASONS_SHOWN, "further reason"))
        }));
    }
    Ok(lines)
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let proposed =
        UnresolvedStudy::read(&arguments.study.study, &arguments.study.site, arguments.study.dir.as_deref())?;
    let (store, earlier) = if store::is_campaign(&proposed.dir) {
        Some(campaign::open_store(&proposed.dir).await?)
    } else {
        None
    }
    .unzip();
    let (prospect, _) = proposed.resolve(earlier.as_ref().zip(store.as_ref())).await?;
    let ResolvedStudy { plan, site, stored, dir } = &prospect;
    if arguments.dot {
        return say(plan.graph.dot(|node| label(plan, node).unwrap_or_default())).map(|()| Exit::Done);
    }
    let mut ledger = match &store {
        Some(store) => store.ledger().await?,
        None => Ledger::default(),
    };
    let mut wishes = RunRequest::default();
    wishes.set_repeats(&tally::repeats(plan, &ledger, campaign::analysis_key(plan), store.as_ref()).await?);
    wishes.excuse(&ledger);
    let mut due = ready::due(plan, &ledger, &wishes, stored.seed)?;
    let mut warnings = advice(plan, site)?;
    if !due.runs.is_empty() && ledger.batches.values().any(|batch| batch.of_builds) {
        let vanished = async {
            let workplace = prospect.workplace().await?;
            submit::vanished_builds(plan, &ledger, site, &due, workplace.as_deref()).await
        };
        match vanished.await {
            Ok(changes) if changes.is_empty() => {}
            Ok(changes) => {
                ledger.apply(changes);
                due = ready::due(plan, &ledger, &wishes, stored.seed)?;
            }
            Err(error) => warnings.push(format!("the builds are taken to be still there: {}", error.message)),
        }
    }
    let mut limits = Limits::default();
    if plan.study.site.slurm.is_some() && !due.runs.is_empty() {
        match Limits::read(site).await {
            Ok(read) => limits = read,
            Err(error) => warnings.push(format!("the site's limits are not checked: {}", error.message)),
        }
    }
    let edited = earlier
        .filter(|earlier| earlier.json() != stored.json() && !arguments.json)
        .map(|earlier| ResolvedStudy::of_stored(dir, earlier))
        .transpose()?;
    let reasons = if arguments.json {
        Reasons::default()
    } else {
        explain::explain(plan, edited.as_ref().map(|edited| &edited.plan), &ledger, &due)?
    };
    let (pending_builds, pending_runs) = (due.builds.len(), due.runs.len());
    let proposals = preflight::proposals(plan, due, &limits)?;
    let jobs: usize = proposals.iter().map(|proposal| proposal.packs.len()).sum();
    let core_hours = proposals.iter().fold(0.0, |sum, proposal| sum + proposal.core_hours(plan, &limits));
    let (points, builds, runs) = (
        plan.point_keys.len(),
        plan.build_keys.len(),
        wishes.repeats.iter().map(|repeats| *repeats as usize).sum::<usize>(),
    );
    if arguments.json {
        let counts = json!({
            "points": points, "builds": builds, "runs": runs, "pending_builds": pending_builds, "pending_runs": pending_runs,
            "jobs": jobs, "core_hours_max": core_hours, "warnings": warnings,
        });
        return say(counts).map(|()| Exit::Done);
    }
    warnings.iter().for_each(warn);
    if arguments.scripts {
        return scripts(&prospect, ledger, &proposals).await.map(|()| Exit::Done);
    }
    let mut lines = vec![format!(
        "{} on site {}: {}, {}, {}",
        plan.study.name,
        site.name,
        count(points, "point"),
        count(builds, "build"),
        count(runs, "run")
    )];
    for point in
        plan.points().take(POINTS_SHOWN).filter(|_| plan.study.steps().any(|step| !step.axes.is_empty()))
    {
        lines.push(format!("  {}", plan.point(point)?.describe()));
    }
    lines.extend((points > POINTS_SHOWN).then(|| format!("  and {} more", points - POINTS_SHOWN)));
    lines.extend(
        plan.study
            .run
            .repeat
            .precision
            .map(|_| format!("Points that stay noisy get up to {} repeats.", plan.study.run.repeat.max)),
    );
    lines.extend(
        Some(ledger.live().count())
            .filter(|live| *live > 0)
            .map(|live| format!("{} under way at the last look.", count(live, "step"))),
    );
    if pending_runs == 0 {
        lines.push("Nothing to run.".to_owned());
    } else {
        lines.push(format!(
            "To run: {} and {}, in {}",
            count(pending_builds, "build"),
            count(pending_runs, "run"),
            count(jobs, "job")
        ));
        lines.extend(describe_reasons(plan, &reasons)?);
        lines.push(
            match proposals.iter().flat_map(BatchPlan::work).filter(|work| work.timeout.is_none()).count() {
                0 => format!("At most {core_hours:.2} core-hours."),
                steps => format!(
                    "At most {core_hours:.2} core-hours, beside {} with no timeout.",
                    count(steps, "step")
                ),
            },
        );
        lines.push(format!(
            "About {} files and folders in {}, beside what the steps write.",
            3 * (pending_builds + pending_runs) + 8 * jobs,
            shown(dir)
        ));
    }
    say(lines.join("\n")).map(|()| Exit::Done)
}

fn label(plan: &Plan, node: Node) -> Result<String> {
    Ok(match node {
        Node::Build(build) => format!("build\n{}", plan.build(build)?.describe()),
        Node::Runs(point) => {
            format!("run × {}\n{}", plan.study.run.repeat.min, plan.point(point)?.describe())
        }
        Node::Results => "results".to_owned(),
        Node::Analyze(step) => format!("analyze\n{}", plan.study.analyze.steps[step as usize].0),
    })
}

/// Stages every batch as `run` would, against a ledger that exists only in memory.
async fn scripts(prospect: &ResolvedStudy, mut ledger: Ledger, proposals: &[BatchPlan]) -> Result<()> {
    let ResolvedStudy { plan, site, stored, .. } = prospect;
    let workplace = prospect.workplace().await?;
    let intact = Intact::default();
    for proposal in proposals {
        let stage = Stage {
            plan,
            ledger: &ledger,
            site,
            campaign_id: &stored.id,
            workplace: workplace.as_deref(),
            lanes: 1,
            max_fails: None,
        };
        let staged = stage.stage(proposal)?;
        let folder = staged.batch.folder();
        say(format_args!(
            "#### submitted with\n{}\n#### {folder}/job.sh\n{}",
            staged.command, staged.script
        ))?;
        for task in 0..proposal.packs.len() {
            say(format_args!("#### {folder}/steps.{task}"))?;
            for entry in stage.entries(&staged, proposal, task, &intact) {
                let entry = entry?;
                print(|out| writeln!(out, "{}", entry.trim_end_matches('\0')))?;
            }
        }
        let batch = Batch { job: Some("BUILD_JOB".to_owned()), ..staged.batch };
        ledger.apply(
            [Change::Batch(batch)].into_iter().chain(staged.attempts.into_iter().map(Change::Attempt)),
        );
    }
    Ok(())
}
