//! What each search found, and what the reader should know about its course.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Claim, Finding, Measured, limits};
use crate::analysis::gate::results::ChangedResult;
use crate::analysis::search::{self, Finalist, Judge, Outcome, Points};
use crate::analysis::views::search::importance_of;
use crate::model::dataset::Dataset;
use crate::model::measure::Labels;
use crate::model::state::State;
use crate::model::value::Params;

/// An axis with a smaller share is not worth naming.
const NOTABLE: f64 = 0.05;
/// A gain that is not shown, but seems to be larger than this, may be worth more runs.
const PROMISING: f64 = 0.02;

#[derive(Clone, Debug, Serialize)]
pub struct Answer {
    #[serde(flatten)]
    pub measured: Measured,
    /// The swept axes that this search holds fixed.
    pub with: Params,
    pub runs: u32,
    /// The mean of the baseline's fresh runs, if they gave one.
    pub baseline: Option<f64>,
    /// The finalist that the decision is about, or if none beats the baseline, the best other one.
    pub setting: Option<Setting>,
    /// That finalist beats the baseline, or the baseline fails.
    pub is_ahead: bool,
    /// It is not ahead, but more runs may show that it is.
    pub is_promising: bool,
    /// There were other finalists than the baseline, and none gave a result.
    pub have_all_failed: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Setting {
    /// The values in which it differs from the baseline.
    pub changes: Params,
    pub mean: f64,
    pub ratio: Option<f64>,
    pub interval: Option<(f64, f64)>,
    /// The fresh runs of this setting or of the baseline, whichever has fewer.
    pub fresh_runs: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Progress {
    pub with: Params,
    pub metric: String,
    pub note: Note,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    NoValues,
    Unfinished {
        runs: u32,
        rounds: usize,
        has_answer: bool,
    },
    /// So many runs lack a part of the baseline's curve.
    Incomplete(usize),
    /// So many settings cannot win, since they change a result as the first of them does.
    ChangedResults(usize, ChangedResult),
    BaselineLeftOut,
    FinalistsLeftOut(usize),
    /// The axes that matter, each with its share of the variation.
    Importance(Vec<(String, f64)>),
    /// The search went by this other metric.
    ChosenBy(String),
    /// Settings that fail are part of a search, and cast no doubt on its answer. They are only counted.
    Failures {
        runs: usize,
        states: BTreeMap<State, usize>,
    },
}

pub fn findings(dataset: &Dataset) -> Vec<Finding> {
    let note = |with: &Params, note: Note| {
        let progress = Progress { with: dataset.swept(with), metric: dataset.question.metric.clone(), note };
        Finding::plain(Claim::SearchProgress(progress))
    };
    let mut found = limits::findings(&search::confirmed(dataset));
    if found.is_empty() {
        let points = Points::new(dataset);
        for outcome in &search::outcomes(dataset) {
            let held = &outcome.search.held;
            found.extend(caveats(dataset, &points, outcome).into_iter().map(|it| note(held, it)));
            // A selection that lacks some finalists can still have a winner, but cannot show that there is none.
            if outcome.left_out.is_empty() || outcome.winner().is_some() {
                found.extend(answers(dataset, outcome));
            }
            found
                .extend(outcome.winner().and_then(|_| importance(dataset, outcome)).map(|it| note(held, it)));
        }
        let searched = dataset.question.kind.searches().into_iter().map(|searches| &searches.metric);
        let other = searched.filter(|metric| **metric != dataset.question.metric);
        found.extend(other.map(|metric| note(&Params::new(), Note::ChosenBy(metric.clone()))));
    }
    let mut states = dataset.states();
    let runs = states.values().sum();
    states.retain(|state, _| state.is_fault_of_the_program());
    found.extend((!states.is_empty()).then(|| note(&Params::new(), Note::Failures { runs, states })));
    found
}

fn caveats(dataset: &Dataset, points: &Points, outcome: &Outcome) -> Vec<Note> {
    let search = outcome.search;
    if outcome.leaves_out_baseline() {
        return vec![Note::BaselineLeftOut];
    } else if !outcome.left_out.is_empty() {
        return vec![Note::FinalistsLeftOut(outcome.left_out.len())];
    } else if outcome.best_by_round.is_empty() && outcome.finalists.is_empty() {
        return vec![Note::NoValues];
    }
    let mut notes = Vec::new();
    if !outcome.is_complete(points) && !outcome.finalists.iter().any(|it| it.has_failed) {
        let has_answer = !outcome.finalists.is_empty();
        notes.push(Note::Unfinished { runs: search.runs(), rounds: search.rounds.len(), has_answer });
    }
    let judge = Judge::new(search, points, &dataset.question.metric);
    let runs = search.trials().flat_map(|trial| points.runs(search, trial));
    if let incomplete @ 1.. = runs.filter(|run| judge.finds_incomplete(run)).count() {
        notes.push(Note::Incomplete(incomplete));
    }
    notes.extend(judge.changes.first().map(|first| Note::ChangedResults(judge.changes.len(), first.clone())));
    notes
}

/// A finding on the best finalist that is ruled out, if one is ahead of the winner, and one on the answer.
fn answers(dataset: &Dataset, outcome: &Outcome) -> Vec<Finding> {
    let baseline = outcome.baseline();
    let setting = |it: &Finalist| {
        Some(Setting {
            changes: it.changes(outcome.search),
            mean: it.mean.as_ref()?.value,
            ratio: it.ratio,
            interval: it.ratio_interval,
            fresh_runs: baseline
                .map_or(it.values.len(), |baseline| baseline.values.len().min(it.values.len())),
        })
    };
    let finding = |finalist: Option<&Finalist>, is_ahead: bool| {
        let seems_better = |ratio: f64| outcome.better.is_gain(ratio) && (ratio - 1.0).abs() > PROMISING;
        let answer = Answer {
            measured: Measured::new(
                &dataset.question.metric,
                &Labels::default(),
                outcome.unit,
                outcome.better,
            ),
            with: dataset.swept(&outcome.search.held),
            runs: outcome.search.runs(),
            baseline: baseline.and_then(|baseline| Some(baseline.mean.as_ref()?.value)),
            setting: finalist.and_then(setting),
            is_ahead,
            is_promising: !is_ahead && finalist.and_then(|it| it.ratio).is_some_and(seems_better),
            have_all_failed: outcome.finalists.len() > 1 && finalist.is_none_or(|it| it.mean.is_none()),
        };
        let decision = finalist.and_then(|it| it.decision.clone()).unwrap_or_default();
        Finding::new(Claim::Search(answer), decision, 0.0)
    };
    let mut ahead = outcome.finalists.iter().filter_map(|it| Some((it, it.decision.as_ref()?)));
    let refused = ahead.clone().next().filter(|(_, decision)| decision.is_disqualified());
    let chosen = ahead.find(|(_, decision)| !decision.is_disqualified());
    let mut found = Vec::from_iter(chosen.into_iter().chain(refused).map(|(it, _)| finding(Some(it), true)));
    if found.is_empty() && !outcome.finalists.is_empty() {
        found.push(finding(outcome.finalists.iter().find(|it| !it.is_baseline && !it.has_failed), false));
    }
    found
}

fn importance(dataset: &Dataset, outcome: &Outcome) -> Option<Note> {
    let axes = importance_of(dataset, outcome);
    let notable = axes.iter().take(4).filter(|it| it.1 >= NOTABLE);
    let named = Vec::from_iter(notable.map(|(axis, share, _)| (axis.name.to_string(), *share)));
    (axes.len() > 1 && !named.is_empty() && outcome.left_out.is_empty()).then_some(Note::Importance(named))
}
