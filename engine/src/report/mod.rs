//! A campaign as one HTML file that needs no network. Pure: the same dataset gives the same bytes.

mod across;
mod chart;
mod counters;
mod efficiency;
mod facets;
mod filter;
mod hotspots;
mod layout;
mod machine;
mod metrics;
mod page;
mod phases;
mod runs;
mod scaling;
mod section;
mod sizes;
mod stacks;
mod stamp;
mod tables;
#[cfg(test)]
mod tests;
mod threads;
mod variants;

use std::cell::Cell;

use serde_json::json;

use crate::analysis::views::scaling::Curve;
use crate::analysis::views::variants::Variant;
use crate::analysis::{self, words};
use crate::model::dataset::Dataset;
use crate::model::state::State;
use filter::Filter;
pub use stamp::of as stamp;

/// For all sections together, which leaves the frame of the page room under 10 MB.
const MAX_BYTES: usize = 9_000_000;
const MAX_SENTENCES: usize = 40;

/// What the sections are made from.
struct Report<'a> {
    dataset: &'a Dataset,
    filter: Filter<'a>,
    curves: Vec<Curve<'a>>,
    variants: Vec<Variant<'a>>,
    bytes_left: Cell<usize>,
}

/// There is a dataset for each case, and each must have been through [`analysis::annotate`].
pub fn render(datasets: &[Dataset]) -> Result<String, String> {
    let first = datasets.first().ok_or("there are no results")?;
    let parts = datasets.iter().enumerate().map(|(number, dataset)| part(dataset, number, datasets.len()));
    page::whole(json!({
        "name": page::line(&first.name, 200),
        "stamp": stamp::of(datasets),
        "about": if first.case.is_none() { about(first) } else { vec![page::line(&format!("site {}", first.site), 200), words::count(datasets.len(), "case")] },
        "parts": parts.collect::<Result<Vec<_>, _>>()?,
        // Cases have different axes, so one filter cannot serve several.
        "filters": if datasets.len() == 1 { Filter::new(first).choices() } else { Vec::new() },
        "version": env!("CARGO_PKG_VERSION"),
    }))
}

fn part(dataset: &Dataset, number: usize, parts: usize) -> Result<serde_json::Value, String> {
    let report = &Report {
        dataset,
        filter: Filter::new(dataset),
        curves: analysis::views::scaling::curves(dataset),
        variants: analysis::views::variants::decisive(dataset).each,
        bytes_left: Cell::new(MAX_BYTES / parts),
    };
    let mut references = section::Section::new(report, "references", "References", "");
    references.table(analysis::View::References, "Each point against its reference")?;
    // These come last on the page, and must not find the room taken.
    let (machine, runs) = (machine::section(report)?, runs::section(report)?);
    let sections = [
        references,
        scaling::section(report)?,
        efficiency::section(report)?,
        phases::section(report)?,
        layout::section(report)?,
        sizes::section(report)?,
        variants::section(report)?,
        threads::section(report)?,
        hotspots::section(report)?,
        counters::section(report)?,
        metrics::section(report)?,
        runs,
        machine,
    ];
    let sentences = |all: Vec<String>| {
        let rest = all.len().saturating_sub(MAX_SENTENCES);
        let more = (rest > 0).then(|| format!("And {rest} more; see `scalerun results --view runs`."));
        Vec::from_iter(all.into_iter().take(MAX_SENTENCES).chain(more).map(|text| page::sentence(&text)))
    };
    let findings = Some(analysis::findings(dataset)).filter(|findings| !findings.is_empty());
    Ok(json!({
        "case": dataset.case.as_ref().map(|case| page::line(case, 200)),
        // Ids must differ between the parts of a page.
        "prefix": if dataset.case.is_some() { format!("case{}-", number + 1) } else { String::new() },
        "about": about(dataset),
        "unfinished": runs::unfinished(dataset),
        "findings": sentences(findings.unwrap_or_else(|| plain_result(dataset))),
        "doubts": sentences(analysis::doubts(dataset)),
        "sections": Vec::from_iter(sections.iter().filter_map(section::Section::finished)),
    }))
}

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
    parts.into_iter().chain(days).map(|part| page::line(&part, 200)).collect()
}

/// For a study in which nothing can be compared.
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
