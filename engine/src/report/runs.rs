//! Every run by its state, and what is known of each failure.

use std::collections::{HashMap, HashSet};

use serde_json::json;

use super::section::{Html, Limit, Section};
use super::{Report, page};
use crate::analysis::{View, words};
use crate::model::dataset::{Dataset, Outcome, Point};
use crate::model::state::State;
use crate::model::value::{Params, describe};

const GRID: Limit =
    Limit { max_items: usize::MAX, max_bytes: 1_600_000, noun: "point", command: "results --view runs" };
const FAILURES: Limit =
    Limit { max_items: 60, max_bytes: 1_500_000, noun: "failure", command: "logs --failed" };
/// With more points, their names show only on hover.
const MAX_NAMED: usize = 120;
const MAX_REPEATS: usize = 10_000;
const OPEN_FAILURES: usize = 3;

/// A step that gave no result, for the list below the squares.
struct FailedStep<'a> {
    what: String,
    params: &'a Params,
    outcome: &'a Outcome,
    is_first_of_cause: bool,
    /// How many failures of the same point come before it.
    earlier: usize,
}

/// The heading and the sentence of a banner, if some runs have not ended or were cancelled.
pub fn unfinished(dataset: &Dataset) -> Option<[String; 2]> {
    let states = dataset.states();
    let count = |wanted: fn(State) -> bool| {
        states.iter().filter(|(state, _)| wanted(**state)).map(|(_, n)| n).sum::<usize>()
    };
    let all = words::count(states.values().sum(), "run");
    let (open, cancelled) =
        (count(|state| state == State::Pending || state.is_live()), count(|state| state == State::Cancelled));
    let not_ended =
        format!("{open} of {all} had not ended when this report was made, so its figures may change.");
    match (cancelled, open) {
        (0, 0) => None,
        (0, _) => Some(["This campaign is not finished.".to_owned(), not_ended]),
        _ => {
            let rest = if open > 0 { format!(" {not_ended}") } else { String::new() };
            let text = format!(
                "{cancelled} of {all} gave no result for that reason; `scalerun resume` runs them.{rest}"
            );
            Some(["This campaign was cancelled, wholly or in part.".to_owned(), page::sentence(&text)])
        }
    }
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
    let first_ones = failures.iter().filter(|it| it.earlier == 0).count();
    let room = (FAILURES.max_bytes / 4 / first_ones.max(1)).clamp(600, 8000);
    section.list(
        "failures",
        Limit { max_items: FAILURES.max_items.max(first_ones), ..FAILURES },
        failures
            .iter()
            .enumerate()
            .map(|(place, it)| failure(report, it, room, place < OPEN_FAILURES && it.is_first_of_cause)),
    )?;
    section.table(View::Runs, "Runs")?;
    Ok(section)
}

fn squares(report: &Report, point: &Point, is_named: bool) -> Html {
    let runs = point.runs.iter().take(MAX_REPEATS).zip(1..).map(|(run, place)| {
        json!({
            "state": run.outcome.state,
            "reason": run.outcome.reason.as_ref().map(|reason| page::line(reason, 60)),
            // To save room, the page's script counts the squares unless `--only` has left some out.
            "repeat": (run.repeat != place).then_some(run.repeat),
        })
    });
    let name = page::line(&words::point(report.dataset, point), if is_named { 1000 } else { 200 });
    let tag = report.filter.tag(&point.params);
    page::part(
        "runs",
        &json!({ "name": name, "is_named": is_named, "at": tag, "runs": Vec::from_iter(runs) }),
    )
}

/// Each point's first failure comes before any point's second, and a new cause before a known one.
/// Within that order, prepare steps come before builds, and builds before runs.
fn failures(dataset: &Dataset) -> Vec<FailedStep<'_>> {
    // A blocked step never started, and the step that it needed has the cause.
    let has_failed = |outcome: &Outcome| outcome.state.is_failure() && outcome.state != State::Blocked;
    let prepared = dataset.prepared.iter().map(|(name, step)| (format!("prepare {name}"), step));
    let prerequisites = prepared
        .chain(dataset.builds.iter().map(|build| ("build".to_owned(), build)))
        .filter(|(_, step)| has_failed(&step.outcome))
        .map(|(name, step)| (format!("{name} {}", describe(&step.params)), &step.params, &step.outcome));
    let runs = dataset.current().flat_map(|(_, point)| {
        point.runs.iter().filter(|run| has_failed(&run.outcome)).map(move |run| {
            (format!("{}, repeat {}", words::point(dataset, point), run.repeat), &*point.params, &run.outcome)
        })
    });
    let (mut of_point, mut causes) = (HashMap::<*const Params, usize>::new(), HashSet::new());
    let mut failures = Vec::from_iter(prerequisites.chain(runs).map(|(what, params, outcome)| FailedStep {
        what,
        params,
        outcome,
        is_first_of_cause: causes.insert((outcome.state, &outcome.reason)),
        earlier: *of_point.entry(params).and_modify(|count| *count += 1).or_insert(0),
    }));
    failures.sort_by_key(|it| (it.earlier > 0, !it.is_first_of_cause, it.earlier));
    failures
}

/// `room` is how many bytes each of its long texts may take.
fn failure(report: &Report, failure: &FailedStep, room: usize, is_open: bool) -> Html {
    let outcome = failure.outcome;
    let origin = outcome.provenance.as_ref();
    let facts = [
        outcome.exit_code.map(|code| format!("exit code {code}")),
        Some(words::count(outcome.attempts as usize, "attempt")),
        origin.filter(|origin| !origin.host.is_empty()).map(|origin| format!("on {}", origin.host)),
        outcome.dir.as_ref().map(|dir| format!("in {}", dir.path().display())),
    ];
    let data = json!({
        "at": report.filter.tag(failure.params),
        "is_open": is_open,
        "state": outcome.state,
        "what": page::line(&failure.what, 1000),
        "reason": outcome.reason.as_ref().map(|reason| page::line(reason, 1000)),
        "facts": page::line(&Vec::from_iter(facts.into_iter().flatten()).join(" · "), 1000),
        "command": origin.map(|origin| page::head(&origin.command, 2 * room)),
        "env": origin.map(|origin| page::head(&super::machine::variables(&origin.env), room)),
        "output": outcome.log_tail.as_ref().map(|log| page::head(log, room)),
    });
    page::part("failure", &data)
}
