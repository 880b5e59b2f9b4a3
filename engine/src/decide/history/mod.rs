//! A history's next round. It follows from the stored rounds and their results alone, so a crash between two rounds
//! changes nothing.

pub mod bisect;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};

use super::ready::RunRequest;
use super::standing::Standings;
use crate::analysis::compare::{self, Comparison, Conclusion, Options};
use crate::analysis::history::steps::Sample;
use crate::analysis::history::{self, Twins};
use crate::error::Result;
use crate::model::dataset::Dataset;
use crate::model::history::{COMMIT, History, Inquiry, Purpose, Round, Suspect, Trial, WORKING_TREE};
use crate::model::ledger::Ledger;
use crate::model::state::State;
use crate::model::step::Slot;
use crate::plan::Plan;
use bisect::{Evidence, NextRound, Terms};

/// Each run of these trials, with its point.
fn runs_of<'a>(plan: &Plan, trials: impl Iterator<Item = &'a Trial>) -> Result<Vec<(u32, Slot)>> {
    let mut points: HashMap<String, Vec<u32>> = HashMap::new();
    for point in plan.points() {
        let commit = plan.point(point)?.params.get(COMMIT).map(ToString::to_string);
        points.entry(commit.unwrap_or_default()).or_default().push(point);
    }
    let mut runs = Vec::new();
    for trial in trials {
        for &point in points.get(&trial.commit).into_iter().flatten() {
            let repeats = trial.repeats.clone().filter(|repeat| *repeat <= plan.max_repeats(point));
            runs.extend(repeats.map(|repeat| (point, plan.graph.slot_of_run(point, repeat))));
        }
    }
    Ok(runs)
}

/// The only runs that a tracked history may still make. A late run of a closed round would not be beside the others.
pub fn open_runs(plan: &Plan) -> Result<Option<HashSet<Slot>>> {
    let Some(history) = plan.history().filter(|history| history.tracking().is_some()) else {
        return Ok(None);
    };
    let trials = history.closed_and_open().1.into_iter().flat_map(|round| &round.trials);
    Ok(Some(runs_of(plan, trials)?.into_iter().map(|(_, slot)| slot).collect()))
}

/// The history started anew, if an edit has made the runs of its closed rounds those of another study.
pub fn restarted(plan: &Plan, ledger: &Ledger, request: &RunRequest) -> Result<Option<History>> {
    let Some(history) = plan.history() else { return Ok(None) };
    let standings = Standings::new(&plan.graph, ledger, plan.analysis_key());
    let whole =
        history.closed_and_open().0.iter().flat_map(|round| &round.trials).filter(|trial| !trial.has_gaps);
    let is_due = |(point, slot): &(u32, Slot)| {
        (history.tracking().is_some() || request.wants(*slot))
            && standings.of_run(*point, slot.repeat).0 == State::Pending
    };
    if !runs_of(plan, whole)?.iter().any(is_due) {
        return Ok(None);
    }
    let mut history = history.clone();
    history.rounds.truncate(1);
    if let Some(tracking) = history.tracking_mut() {
        tracking.epoch += 1;
        let inquiry = tracking.inquiry.clone();
        history.rounds.clear();
        begin(&mut history, inquiry);
    }
    Ok(Some(history))
}

fn terms(inquiry: &Inquiry, threshold: f64) -> Terms {
    Terms { commits: inquiry.line.len(), budget: inquiry.budget, threshold, every: inquiry.every }
}

/// Makes this the inquiry of a tracked history, and adds its first round. One that was under way is given up.
pub fn begin(history: &mut History, inquiry: Inquiry) {
    if let (Some(_), Some(open)) = (history.closed_and_open().1, history.rounds.len().checked_sub(1)) {
        history.rounds[open].suspects.clear();
        history.rounds[open].trials.iter_mut().for_each(|trial| trial.has_gaps = true);
    }
    let first_round = history.rounds.len();
    let spread = bisect::first_round(&terms(&inquiry, history.threshold)).runs;
    let at_the_start = spread.get(&0).copied().unwrap_or(1);
    let baselines = (0..).zip(&inquiry.earlier).filter(|(_, commit)| inquiry.is_baseline(&commit.hash));
    let runs = baselines
        .map(|(place, _)| (place, at_the_start))
        .chain(spread.into_iter().map(|(place, runs)| (inquiry.earlier.len() + place, runs)))
        .collect();
    if let Some(tracking) = history.tracking_mut() {
        tracking.inquiry = Inquiry { first_round, is_finished: false, ..inquiry };
        tracking.idle = None;
    }
    add(history, &NextRound { runs, confirms: Vec::new() }, &[]);
}

/// `points` are the names of the points that the round's brackets count.
fn add(history: &mut History, round: &NextRound, points: &[String]) {
    let threshold = history.threshold;
    let Some(tracking) = history.tracking_mut() else { return };
    let line = tracking.inquiry.commits();
    let runs = Vec::from_iter(round.runs.iter().map(|(place, runs)| (line[*place].hash.clone(), *runs)));
    let suspects = Vec::from_iter(round.confirms.iter().map(|bracket| {
        Suspect {
            after: line[bracket.after].hash.clone(),
            commit: line[bracket.commit].hash.clone(),
            candidates: bracket.commit - bracket.after,
            is_worse: bracket.is_worse,
            threshold,
            left_out: points
                .iter()
                .enumerate()
                .filter(|it| !bracket.points.contains(&it.0))
                .map(|it| it.1.clone())
                .collect(),
        }
    }));
    for commit in round.runs.keys().map(|place| line[*place]) {
        tracking.commits.retain(|known| known.hash != commit.hash);
        tracking.commits.push(commit.clone());
    }
    tracking.commits.sort_by_key(|commit| commit.depth);
    history.add_round(runs, suspects);
}

/// The working tree against the revision, if that is the history's purpose.
pub fn comparison(history: &History, cases: &[Dataset]) -> Option<Comparison> {
    let Purpose::Against(revision) = &history.purpose else { return None };
    let base = &history.rounds.first()?.trials.first()?.commit;
    let [a, b] = [base, WORKING_TREE]
        .map(|commit| Vec::from_iter(cases.iter().map(|it| history::at_commit(it, commit))));
    let options = Options { threshold: history.threshold, ignored: &[], is_side_by_side: true };
    let names = [revision.as_str().into(), "the working tree".into()];
    Some(Comparison { names, ..compare::compare_cases(&a, &b, options)? })
}

/// The history once its open round has ended: with a further round, or finished. Returns nothing if it stays as it is.
pub fn advanced(history: &History, cases: &[Dataset]) -> Option<History> {
    let open = history.closed_and_open().1?;
    match comparison(history, cases) {
        Some(comparison) => with_more_repeats(history, open, cases, &comparison),
        None => narrowed(history.clone(), cases),
    }
}

/// Each round waits in the queue, so it doubles the repeats.
fn with_more_repeats(
    history: &History,
    open: &Round,
    cases: &[Dataset],
    comparison: &Comparison,
) -> Option<History> {
    let done = open.trials.first()?.repeats.end - 1;
    let more = cases.iter().map(|case| case.question.repeat.max).max()?.saturating_sub(done).min(done);
    (more > 0 && comparison.conclusion() == Conclusion::Inconclusive && comparison.needed.is_some()).then(
        || {
            let mut history = history.clone();
            history.add_round(open.trials.iter().map(|trial| (trial.commit.clone(), more)), Vec::new());
            history
        },
    )
}

fn narrowed(mut history: History, cases: &[Dataset]) -> Option<History> {
    for trial in &mut history.rounds.last_mut()?.trials {
        let points = cases.iter().flat_map(Dataset::current).map(|(_, point)| point);
        let mut runs =
            points.filter(|point| history::commit_of(point) == Some(&trial.commit)).flat_map(|it| &it.runs);
        trial.has_gaps =
            runs.any(|run| trial.repeats.contains(&run.repeat) && run.outcome.state != State::Succeeded);
    }
    let inquiry = &history.tracking()?.inquiry;
    let rounds = history.rounds.get(inquiry.first_round..)?;
    let (evidence, points) = evidence(inquiry, rounds, cases);
    let is_confirmed = rounds.last().is_some_and(|round| !round.suspects.is_empty());
    if !is_confirmed && let Some(round) = bisect::next_round(&terms(inquiry, history.threshold), &evidence) {
        add(&mut history, &round, &points);
        return Some(history);
    }
    let commits = inquiry.commits();
    let by_point = evidence.commits_by_point();
    // The earlier commits count at some points only, so they stand as they did.
    let measured =
        BTreeSet::from_iter(by_point.values().flat_map(|own| own.range(evidence.settled..).copied()));
    let newest = measured.last().map(|place| commits[*place].clone());
    let lacking = Vec::from_iter(measured.iter().map(|place| {
        let lacks = |point: &usize| by_point.get(point).is_none_or(|own| !own.contains(place));
        let names = (0..points.len()).filter(lacks).map(|point| points[point].clone());
        (commits[*place].hash.clone(), BTreeSet::from_iter(names))
    }));
    let tracking = history.tracking_mut()?;
    tracking.inquiry.is_finished = true;
    tracking.lacking.extend(lacking);
    tracking.reached = tracking.reached.take().into_iter().chain(newest).max_by_key(|commit| commit.depth);
    if let Some(mut waiting) = tracking.waiting.take() {
        let reached = tracking.reached.as_ref().map(|commit| &commit.hash);
        let done = waiting.line.iter().position(|commit| Some(&commit.hash) == reached).unwrap_or(0);
        waiting.earlier.extend(waiting.line.drain(..done));
        waiting.baselines = tracking.baselines(waiting.line.first()?);
        begin(&mut history, waiting);
    }
    Some(history)
}

/// Also gives the names of the points that the samples count.
fn evidence(inquiry: &Inquiry, rounds: &[Round], cases: &[Dataset]) -> (Evidence, Vec<String>) {
    let mut samples = Vec::new();
    let mut points = Vec::new();
    for twins in cases.iter().map(Twins::of) {
        let own = twins.samples_of(inquiry, rounds);
        samples.extend(own.into_iter().map(|it| Sample { point: points.len() + it.point, ..it }));
        points.extend(twins.names);
    }
    let commits = inquiry.commits();
    let settled = inquiry.earlier.len();
    let trials = || rounds.iter().flat_map(|round| &round.trials);
    let places = trials().filter_map(|trial| commits.iter().position(|commit| commit.hash == trial.commit));
    // The baselines' first runs come on top of the budget, or many of them would leave nothing to confirm with.
    let on_top = trials().take_while(|trial| inquiry.is_baseline(&trial.commit)).count();
    let evidence = Evidence {
        samples,
        tried: (0..settled).chain(places).collect(),
        settled,
        spent: trials().skip(on_top).map(|trial| trial.repeats.len() as u32).sum(),
        rounds: rounds.len(),
    };
    (evidence, points)
}
