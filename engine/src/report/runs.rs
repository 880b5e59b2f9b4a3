//! Every run by its state, and what is known of each failure.

use std::collections::HashMap;

use serde_json::json;

use super::section::{Html, Limit, Section};
use super::{Report, page};
use crate::analysis::{View, words};
use crate::model::dataset::{Dataset, Outcome, Point};
use crate::model::state::State;
use crate::model::value::{Params, describe};

const GRID: Limit = Limit { most: usize::MAX, bytes: 1_600_000, noun: "point", rest: "results --view runs" };
const FAILURES: Limit = Limit { most: 60, bytes: 600_000, noun: "failure", rest: "logs --failed" };
/// With more points, their names show only on hover.
const MAX_NAMED: usize = 120;
const MAX_REPEATS: usize = 10_000;
const OPEN_FAILURES: usize = 3;

struct Failure<'a> {
    what: String,
    params: &'a Params,
    outcome: &'a Outcome,
    is_first_of_cause: bool,
}

pub fn unfinished(dataset: &Dataset) -> Option<String> {
    let states = dataset.states();
    let open: usize = states
        .iter()
        .filter(|(state, _)| **state == State::Pending || state.is_live())
        .map(|(_, count)| count)
        .sum();
    let all = words::count(states.values().sum(), "run");
    (open > 0).then(|| {
        format!("{open} of {all} had not ended when this report was made, so its figures may change.")
    })
}

pub fn section<'r>(report: &'r Report) -> Result<Section<'r>, String> {
    let dataset = report.dataset;
    let mut section = Section::new(
        report,
        "runs",
        "Runs",
        "A square for each run. Only those that succeeded enter the statistics.",
    );
    let states = dataset.states().into_iter().map(|(state, count)| json!({ "state": state, "count": count }));
    section.push(&page::part("states", &json!({ "states": Vec::from_iter(states) }))?);
    let mut points: Vec<&Point> = dataset.current().map(|(_, point)| point).collect();
    let is_named = points.len() <= MAX_NAMED;
    // Should the grid be cut, what is left out is what went well.
    if points.iter().map(|point| point.runs.len()).sum::<usize>() > MAX_REPEATS {
        points.sort_by_key(|point| point.samples().count() == point.runs.len());
    }
    let class = if is_named { "grid named" } else { "grid" };
    section.list(class, GRID, points.iter().map(|point| squares(report, point, is_named)))?;
    if points.iter().any(|point| point.runs.len() > MAX_REPEATS) {
        section.note(&format!("Left out: the squares after the first {MAX_REPEATS} repeats of a point."));
    }
    let failures = failures(dataset);
    section.list(
        "failures",
        FAILURES,
        failures
            .iter()
            .enumerate()
            .map(|(place, it)| failure(report, it, place < OPEN_FAILURES && it.is_first_of_cause)),
    )?;
    section.table(View::Runs, "Runs")?;
    Ok(section)
}

fn squares(report: &Report, point: &Point, is_named: bool) -> Html {
    let runs = point.runs.iter().take(MAX_REPEATS).map(|run| {
        json!({ "state": run.outcome.state, "reason": run.outcome.reason.as_ref().map(|reason| page::line(reason, 60)) })
    });
    let name = page::line(&words::point(report.dataset, point), 200);
    let at = report.filter.tag(&point.params);
    page::part("runs", &json!({ "name": name, "is_named": is_named, "at": at, "runs": Vec::from_iter(runs) }))
}

/// Prepare steps, builds, then runs; the first of each cause before the second of any.
fn failures(dataset: &Dataset) -> Vec<Failure<'_>> {
    let prepared = dataset.prepared.iter().map(|(name, step)| (format!("prepare {name}"), step));
    let prerequisites = prepared.chain(dataset.builds.iter().map(|build| ("build".to_owned(), build)));
    let has_failed = |outcome: &Outcome| outcome.state.is_failure() && outcome.state != State::Blocked;
    let builds = prerequisites.filter(|(_, step)| has_failed(&step.outcome)).map(|(name, step)| Failure {
        what: format!("{name} {}", describe(&step.params)),
        params: &step.params,
        outcome: &step.outcome,
        is_first_of_cause: false,
    });
    let runs = dataset.current().flat_map(|(_, point)| {
        // A blocked run never started: its build has the story.
        let failed = point
            .runs
            .iter()
            .filter(|run| run.outcome.state.is_failure() && run.outcome.state != State::Blocked);
        failed.map(move |run| Failure {
            what: format!("{}, repeat {}", words::point(dataset, point), run.repeat),
            params: &point.params,
            outcome: &run.outcome,
            is_first_of_cause: false,
        })
    });
    let mut seen: HashMap<_, usize> = HashMap::new();
    let mut numbered = Vec::from_iter(builds.chain(runs).map(|failure| {
        let count = seen.entry((failure.outcome.state, &failure.outcome.reason)).or_default();
        *count += 1;
        (*count, Failure { is_first_of_cause: *count == 1, ..failure })
    }));
    numbered.sort_by_key(|(count, _)| *count);
    numbered.into_iter().map(|(_, failure)| failure).collect()
}

fn failure(report: &Report, failure: &Failure, is_open: bool) -> Html {
    let outcome = failure.outcome;
    let origin = outcome.provenance.as_ref();
    let facts = [
        outcome.exit_code.map(|code| format!("exit code {code}")),
        Some(words::count(outcome.attempts as usize, "attempt")),
        origin.filter(|origin| !origin.host.is_empty()).map(|origin| format!("on {}", origin.host)),
        outcome.dir.as_ref().map(|dir| format!("in {}", dir.display())),
    ];
    let data = json!({
        "at": report.filter.tag(failure.params),
        "is_open": is_open,
        "state": outcome.state,
        "what": page::line(&failure.what, 300),
        "reason": outcome.reason.as_ref().map(|reason| page::line(reason, 1000)),
        "facts": page::line(&Vec::from_iter(facts.into_iter().flatten()).join(" · "), 1000),
        "command": origin.map(|origin| page::head(&origin.command, 16_000)),
        "env": origin.map(|origin| page::head(&super::machine::variables(&origin.env), 8000)),
        "output": outcome.log_tail.as_ref().map(|log| page::tail(log, 8000)),
    });
    page::part("failure", &data)
}
