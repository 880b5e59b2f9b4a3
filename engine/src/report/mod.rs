//! A campaign as one HTML file that needs no network. Pure: the same dataset gives the same bytes.

mod across;
mod chart;
mod counters;
mod doubts;
mod efficiency;
mod facets;
pub mod figure;
mod filter;
mod history;
mod hotspots;
mod layout;
mod losses;
mod machine;
mod metrics;
mod page;
mod phases;
mod references;
mod runs;
mod scaling;
mod search;
mod section;
mod sizes;
mod stacks;
mod stamp;
mod tables;
#[cfg(test)]
mod tests;
mod threads;
mod together;
mod tradeoffs;
mod variants;

use std::cell::Cell;
use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::json;

use crate::analysis::views::scaling::Curve;
use crate::analysis::{self, View, series, words};
use crate::model::dataset::{Axis, Dataset};
use crate::model::state::State;
use crate::model::value::Value;
use crate::output;
use filter::Filter;
use section::Section;
pub use stamp::of as stamp;

/// The budget of all sections together. With its frame, the page then stays under 10 MB.
const MAX_BYTES: usize = 9_000_000;
const MAX_SENTENCES: usize = 40;

/// What the sections are made from.
struct Report<'a> {
    dataset: &'a Dataset,
    filter: &'a Filter<'a>,
    /// Keeps the ids of a page's parts apart.
    prefix: String,
    has_other_campaigns: bool,
    /// See [`facets::alternatives`].
    alternatives: Vec<Arc<str>>,
    curves: Vec<Curve<'a>>,
    doubts: doubts::Doubts<'a>,
    /// What is left of this part's share of `MAX_BYTES`.
    bytes_left: Cell<usize>,
}

/// There is a dataset for each case, and each must have been through [`analysis::annotate`].
/// Several campaigns get charts that they share, and then a part each.
pub fn render(campaigns: &[&[Dataset]]) -> Result<String, String> {
    let all = figure::named(campaigns);
    let &(_, first) = all.first().ok_or("there are no results")?;
    let names = IndexSet::<&str>::from_iter(all.iter().filter_map(|(name, _)| name.as_deref()));
    let of_campaigns =
        Axis { name: figure::CAMPAIGN.into(), values: names.iter().map(Value::text).collect() };
    let filter = &Filter::new([&of_campaigns].into_iter().chain(all.iter().flat_map(|(_, it)| &it.axes)));
    let has_shared_part = campaigns.len() > 1 || all.iter().any(|(_, it)| !it.question.references.is_empty());
    let report = |dataset, prefix: String| Report {
        dataset,
        filter,
        prefix,
        has_other_campaigns: campaigns.len() > 1,
        alternatives: facets::alternatives(dataset),
        curves: analysis::views::scaling::curves(dataset),
        bytes_left: Cell::new(MAX_BYTES / (all.len() + usize::from(has_shared_part))),
        doubts: doubts::Doubts::of(dataset),
    };
    let mut parts = Vec::new();
    for ((campaign, dataset), number) in all.iter().zip(1..) {
        let case = dataset.case.as_ref().map(|case| format!("Case {case}"));
        let title = Vec::from_iter(campaign.as_deref().into_iter().chain(case.as_deref())).join(", ");
        let prefix = if title.is_empty() { String::new() } else { format!("case{number}-") };
        let mut part = part(&report(dataset, prefix))?;
        let own = [(figure::CAMPAIGN, campaign), ("case", &dataset.case)];
        let own =
            own.into_iter().filter_map(|(name, value)| Some((name.into(), Value::Text(value.clone()?))));
        (part["title"], part["at"]) = (json!(page::line(&title, 200)), json!(filter.tag(&own.collect())));
        parts.push(part);
    }
    let (about, together) = match campaigns {
        [cases] => {
            let about = match first.case {
                None => about(first),
                Some(_) => {
                    vec![page::line(&format!("site {}", first.site), 200), words::count(all.len(), "case")]
                }
            };
            (about, references::section(&report(first, String::new()), cases)?.finished())
        }
        _ => {
            let shared = report(first, String::new());
            (vec![words::count(campaigns.len(), "campaign")], together::section(&shared, &all)?.finished())
        }
    };
    let studies = IndexSet::<&str>::from_iter(all.iter().map(|(_, dataset)| dataset.name.as_str()));
    let mut whole = json!({
        "name": page::line(&Vec::from_iter(studies).join(", "), 200),
        "stamp": if let [only] = campaigns { stamp::of(only) } else { "scalerun of several campaigns".to_owned() },
        "about": about,
        "together": together,
        "filters": filter.choices(),
        "version": env!("CARGO_PKG_VERSION"),
    });
    // `json!` would copy the parts, which are nearly all of the page.
    whole["parts"] = parts.into();
    page::whole(whole)
}

/// The sections of one dataset, in the page's order. Those that are filled first have the first claim to the room.
fn sections<'r>(report: &'r Report) -> Result<Vec<Section<'r>>, String> {
    let dataset = report.dataset;
    // Those of a lone campaign are above its parts.
    let own = if report.has_other_campaigns { std::slice::from_ref(dataset) } else { &[] };
    let references = references::section(report, own)?;
    let (machine, runs) = (machine::section(report)?, runs::section(report)?);

    if dataset.question.kind.tracked().is_some() {
        return Ok(vec![history::section(report)?, runs, machine]);
    }

    // The page leads with the comparison that the study is about.
    let is_by_size = dataset.current().flat_map(|(_, point)| point.samples()).take(1).any(|run| {
        run.values
            .iter()
            .any(|it| it.metric == dataset.question.metric && series::size_of(&it.labels).is_some())
    });
    let compared = analysis::views::variants::decisive(dataset).each;
    let (mut sizes, scaling);
    if is_by_size {
        (sizes, scaling) = (sizes::section(report, &compared)?, scaling::section(report)?);
    } else {
        (scaling, sizes) = (scaling::section(report)?, sizes::section(report, &compared)?);
    }
    let search = search::section(report)?;
    let compares_only_sizes = compared.iter().all(|variant| series::size_of(variant.labels).is_some());
    // The tables work out the variants for themselves, and there can be too many to hold twice.
    let mut variants = variants::section(report, compared)?;
    let home = if compares_only_sizes && !sizes.is_empty() {
        Some((&mut sizes, "Effects over all sizes and points"))
    } else {
        (!variants.is_empty()).then_some((&mut variants, "Effects over all points"))
    };
    if let Some((section, title)) = home {
        section.table(View::Effects, title)?;
        section.table(View::Variants, "Against the baselines")?;
    }

    let [leading, following] = if is_by_size { [sizes, scaling] } else { [scaling, sizes] };
    Ok(vec![
        references,
        search,
        leading,
        variants,
        tradeoffs::section(report)?,
        efficiency::section(report)?,
        losses::section(report)?,
        phases::section(report)?,
        layout::section(report)?,
        following,
        threads::section(report)?,
        hotspots::section(report)?,
        counters::section(report)?,
        metrics::section(report)?,
        runs,
        machine,
    ])
}

/// What the page's template needs for one dataset.
fn part(report: &Report) -> Result<serde_json::Value, String> {
    let dataset = report.dataset;
    let (findings, doubts) = (output::findings::sentences(dataset), output::doubts(dataset));
    let sentences = |all: Vec<String>, command: &str| {
        let rest = all.len().saturating_sub(MAX_SENTENCES);
        let more = (rest > 0).then(|| format!("And {rest} more; see `scalerun {command}`."));
        Vec::from_iter(all.into_iter().take(MAX_SENTENCES).chain(more).map(|text| page::sentence(&text)))
    };
    let findings = if findings.is_empty() { plain_result(dataset) } else { findings };
    let mut part = json!({
        "prefix": report.prefix,
        "provisos": Vec::from_iter(dataset.provisos().iter().map(|text| page::sentence(text))),
        "about": about(dataset),
        "unfinished": runs::unfinished(dataset),
        "findings": sentences(findings, "results"),
        "doubts": sentences(doubts, "results --view runs"),
    });
    part["sections"] = sections(report)?.into_iter().filter_map(Section::finished).collect();
    Ok(part)
}

/// The facts that stand under the heading of a dataset.
fn about(dataset: &Dataset) -> Vec<String> {
    let runs = || dataset.current().flat_map(|(_, point)| &point.runs);
    let succeeded = runs().filter(|run| run.outcome.state == State::Succeeded).count();
    let starts = || runs().filter_map(|run| Some(run.outcome.provenance.as_ref()?.started));
    let day =
        |seconds: f64| Some(jiff::Timestamp::from_second(seconds as i64).ok()?.strftime("%F").to_string());
    let (first, last) = (starts().reduce(f64::min).and_then(day), starts().reduce(f64::max).and_then(day));
    let days =
        first.zip(last).map(|(first, last)| if first == last { first } else { format!("{first} to {last}") });
    let parts = [
        format!("site {}", dataset.site),
        words::count(dataset.current().count(), "point"),
        format!("{succeeded} of {} succeeded", words::count(runs().count(), "run")),
        format!("main metric {}", dataset.question.metric),
    ];
    let commit = analysis::provenance::revision(dataset).map(|it| format!("commit {}", it.shown()));
    parts.into_iter().chain(commit).chain(days).map(|part| page::line(&part, 200)).collect()
}

/// Stands in for the findings of a study in which nothing can be compared.
fn plain_result(dataset: &Dataset) -> Vec<String> {
    let metric = &dataset.question.metric;
    let rankings = analysis::views::ranking::rankings(dataset);
    match rankings.as_slice() {
        [] => vec![format!("No run has given {metric} yet.")],
        [only] => Vec::from_iter(only.places.iter().take(3).map(|place| {
            let mean = words::quantity(place.mean.value, only.unit);
            format!(
                "{} is {mean} at {}.",
                words::series(metric, only.labels),
                words::point(dataset, place.point)
            )
        })),
        _ => vec![format!("{metric} has {} values, and nothing to compare them with.", rankings.len())],
    }
}
