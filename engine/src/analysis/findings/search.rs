//! What each search found, and what casts doubt on it.

use crate::analysis::search::{self, Judge, Outcome, Points};
use crate::analysis::views::search::importance_of;
use crate::analysis::words::{self, Wording, count};
use crate::model::dataset::Dataset;
use crate::model::state::State;

/// An axis with a smaller share is not worth naming.
const NOTABLE: f64 = 0.05;

pub fn findings(dataset: &Dataset) -> Vec<String> {
    let (points, mut sentences) = (Points::new(dataset), Vec::new());
    for outcome in search::outcomes(dataset) {
        let with = super::with(dataset, &outcome.search.held, "");
        let (runs, rounds) =
            (count(outcome.search.runs() as usize, "run"), count(outcome.search.rounds.len(), "round"));
        if !outcome.left_out.is_empty() {
            sentences.extend(of_selection(dataset, &outcome, &with));
            continue;
        }
        if outcome.best_by_round.is_empty() && outcome.finalists.is_empty() {
            sentences.push(format!("No run of the search{with} has given {} yet.", dataset.question.metric));
            continue;
        }
        if !outcome.is_complete(&points) && !outcome.finalists.iter().any(|it| it.has_failed) {
            let state = if outcome.finalists.is_empty() {
                "It has no answer until its finalists are run afresh, for which the budget must have room"
            } else {
                "What follows is its earlier answer"
            };
            sentences
                .push(format!("The search{with} is not finished, with {runs} in {rounds} so far. {state}."));
        }
        let judge = Judge::new(outcome.search, &points, &dataset.question.metric);
        let all_runs = outcome.search.trials().flat_map(|trial| points.runs(outcome.search, trial));
        if let incomplete @ 1.. = all_runs.filter(|run| judge.finds_incomplete(run)).count() {
            sentences.push(format!(
                "In {}{with}, {} lacks a value for some of the baseline's labels, so those settings cannot win.",
                count(incomplete, "run"),
                dataset.question.metric
            ));
        }
        if !outcome.finalists.is_empty() {
            sentences.push(answer(dataset, &outcome, &with));
            sentences.extend(outcome.winner().and_then(|_| important(dataset, &outcome)));
        }
    }
    let searched = dataset.question.kind.searches().into_iter().map(|searches| &searches.metric);
    sentences.extend(searched.filter(|metric| **metric != dataset.question.metric).map(|metric| {
        format!(
            "The search chose its finalists by {metric}, so other settings may be better in {}.",
            dataset.question.metric
        )
    }));
    sentences
}

/// A selection that lacks some finalists can still have a winner, but cannot show that there is none.
fn of_selection(dataset: &Dataset, outcome: &Outcome, with: &str) -> Vec<String> {
    if outcome.leaves_out_baseline() {
        return vec![format!(
            "`--only` leaves out the fresh runs of the baseline{with}, so no gain can be told."
        )];
    }
    let left_out = format!(
        "`--only` leaves out {}{with}. The search has not looked for the best of the settings that are left.",
        count(outcome.left_out.len(), "finalist")
    );
    outcome.winner().map(|_| answer(dataset, outcome, with)).into_iter().chain([left_out]).collect()
}

fn answer(dataset: &Dataset, outcome: &Outcome, with: &str) -> String {
    let wording = Wording::of(&dataset.question.metric, outcome.unit, outcome.better);
    let value = |it: &search::Finalist| {
        words::quantity(it.mean.as_ref().map_or(f64::NAN, |mean| mean.value), outcome.unit)
    };
    let change = |it: &search::Finalist| {
        it.ratio
            .map(|ratio| format!("{}{}", wording.change(ratio), wording.interval(ratio, it.ratio_interval)))
    };
    let name = |it: &search::Finalist| it.name(outcome.search);
    let larger = format!("A larger `budget`, such as {} runs,", 2 * outcome.search.runs());
    let best_other = outcome.finalists.iter().find(|it| !it.is_baseline && !it.has_failed);
    match (outcome.winner(), outcome.baseline()) {
        (Some(winner), Some(baseline)) => format!(
            "The best setting found{with} is {} than the baseline: {} is {} against {}, in {} of each. It changes {}.",
            change(winner).unwrap_or_else(|| "better".to_owned()),
            dataset.question.metric,
            value(winner),
            value(baseline),
            count(winner.values.len().min(baseline.values.len()), "fresh run"),
            name(winner)
        ),
        (Some(winner), None) => format!(
            "The baseline{with} gave no result, so no gain can be told. The best setting found has {} {}, and changes {}.",
            dataset.question.metric,
            value(winner),
            name(winner)
        ),
        (None, Some(_)) if outcome.finalists.len() > 1 && best_other.is_none_or(|it| it.mean.is_none()) => {
            format!(
                "Every finalist{with} but the baseline failed or was excluded when it was run afresh, so there is no winner. \
                 {larger} confirms the next best."
            )
        }
        (None, Some(baseline)) => {
            let nearest = best_other
                .and_then(change)
                .map(|change| format!(" The best other setting was {change} in fresh runs."));
            let is_unsure = best_other.is_some_and(|it| {
                it.ratio.is_some_and(|ratio| wording.is_gain(ratio) && (ratio - 1.0).abs() > 0.02)
            });
            let advice = if is_unsure { format!(" {larger} may confirm that.") } else { String::new() };
            format!(
                "Nothing was shown to beat the baseline{with}, where {} is {}.{}{advice}",
                dataset.question.metric,
                value(baseline),
                nearest.unwrap_or_default()
            )
        }
        (None, None) => format!("Every finalist{with} failed when it was run afresh, so there is no winner."),
    }
}

fn important(dataset: &Dataset, outcome: &Outcome) -> Option<String> {
    let axes = importance_of(dataset, outcome);
    let named = Vec::from_iter(
        axes.iter()
            .take(4)
            .filter(|it| it.1 >= NOTABLE)
            .map(|(axis, share, _)| format!("{} ({})", axis.name, words::whole_percent(*share))),
    );
    (axes.len() > 1 && !named.is_empty())
        .then(|| format!("Of the variation among the settings, most comes from {}.", named.join(", ")))
}

/// Settings that fail are part of a search, and cast no doubt on its answer. They are only counted.
pub fn failures(dataset: &Dataset) -> Option<String> {
    let mut states = dataset.states();
    let all = count(states.values().sum(), "run");
    states.retain(|state, _| state.is_failure() && !matches!(state, State::Lost | State::Cancelled));
    let failed: usize = states.values().sum();
    (failed > 0).then(|| {
        format!(
            "{failed} of the search's {all} gave no result ({}), and their settings cannot win.",
            words::states(&states)
        )
    })
}
