//! The views of a search: its finalists, and how much each axis mattered.

use serde_json::json;

use crate::analysis::columns::{Record, columns};
use crate::analysis::search::{self, Finalist, Outcome};
use crate::analysis::stats::ratio::{Ratio, SIGNIFICANCE, Verdict};
use crate::analysis::table::{Row, ViewTable};
use crate::model::dataset::{Dataset, Question};
use crate::model::search::SearchedAxis;
use crate::model::value::Value;

const NO_SEARCH: &str = "This study has no [search].";

struct Placed<'a> {
    question: &'a Question,
    unit: Option<&'a str>,
    finalist: &'a Finalist<'a>,
    is_tied: bool,
}

columns!(Placed<'_>, |Placed { question, unit, finalist, is_tied }| {
    "metric", METRIC => question.metric;
    "unit", KEY => unit;
    "baseline", PLAIN => finalist.is_baseline;
    "n", KEY => finalist.values.len();
    "mean", PLAIN.centre("median") => finalist.mean.as_ref().map(|mean| mean.value);
    "ci_low" to "ci_high", PLAIN => finalist.interval;
    "ratio", PLAIN => finalist.ratio;
    "ratio_low" to "ratio_high", PLAIN => finalist.ratio_interval;
    "verdict", PLAIN => if finalist.has_failed { json!("failed") } else { json!(finalist.verdict) };
    "tied", PLAIN => is_tied;
    "statistic", STATISTIC => question.statistic;
});

/// Says of each finalist whether it is in a tie with the winner, or with the first if none has won. The test is the one
/// that the verdicts use, so a baseline that was beaten is in no tie.
pub fn ties(outcome: &Outcome) -> Vec<bool> {
    let best = outcome.winner().or(outcome.finalists.first());
    let rivals = outcome.finalists.iter().filter(|it| !it.is_baseline).count() + outcome.left_out.len();
    let is_best = |it: &Finalist| best.is_some_and(|best| best.setting == it.setting);
    let cannot_be_told = |it: &Finalist| {
        let best = best.filter(|_| !is_best(it) && !it.has_failed && it.verdict != Some(Verdict::Worse))?;
        if it.is_baseline {
            return Some(best.verdict == Some(Verdict::Indistinguishable));
        }
        // Values of zero or less have no ratio, and tie where their intervals meet.
        let Some(ratio) = Ratio::of(it.mean.as_ref()?, best.mean.as_ref()?) else {
            return it.interval.zip(best.interval).map(|(own, other)| own.0 <= other.1 && other.0 <= own.1);
        };
        let p_value = ratio.cautious_p_value().or(ratio.p_without_spread());
        Some(
            ratio.verdict(p_value, SIGNIFICANCE / rivals.max(1) as f64, outcome.better)
                == Verdict::Indistinguishable,
        )
    };
    let is_tied = |it: &Finalist| cannot_be_told(it) == Some(true);
    let has_tie = outcome.finalists.iter().any(is_tied);
    outcome.finalists.iter().map(|it| is_tied(it) || has_tie && is_best(it)).collect()
}

pub fn finalists(dataset: &Dataset) -> ViewTable {
    let (mut rows, outcomes) = (Vec::new(), search::outcomes(dataset));
    for outcome in &outcomes {
        rows.extend(outcome.finalists.iter().zip(ties(outcome)).map(|(finalist, is_tied)| {
            Row::about(&finalist.point).with(&Placed {
                question: &dataset.question,
                unit: outcome.unit,
                finalist,
                is_tied,
            })
        }));
    }
    let why = match dataset.question.kind.searches() {
        None => NO_SEARCH,
        Some(_) if outcomes.iter().any(|it| !it.left_out.is_empty()) => "`--only` leaves out every finalist.",
        Some(_) => "The finalists have not been run yet.",
    };
    ViewTable::new("search", Placed::COLUMNS, rows).or_note(why)
}

/// The searched axes from the most important, each with its share and its value in the best setting.
pub fn importance_of<'a>(dataset: &'a Dataset, outcome: &'a Outcome) -> Vec<Importance<'a>> {
    let Some(searches) = dataset.question.kind.searches().filter(|it| it.metric == dataset.question.metric)
    else {
        return Vec::new();
    };
    let best = outcome.winner().or(outcome.finalists.first());
    let each = searches.axes.iter().zip(outcome.shares());
    let mut axes = Vec::from_iter(
        each.map(|(axis, share)| (axis, *share, best.and_then(|best| best.setting.get(&axis.name)))),
    );
    axes.sort_by(|a, b| b.1.total_cmp(&a.1));
    axes
}

/// A searched axis, its share, and its value in the best setting.
type Importance<'a> = (&'a SearchedAxis, f64, Option<&'a Value>);

columns!(Importance<'_>, |(axis, share, best)| {
    "axis", PLAIN => axis.name;
    "share", FRACTION => share;
    "best", PLAIN => best;
});

pub fn importance(dataset: &Dataset) -> ViewTable {
    let (mut rows, mut notes) = (Vec::new(), Vec::new());
    for outcome in search::outcomes(dataset) {
        let about = Row::of(outcome.search.held.clone());
        rows.extend(importance_of(dataset, &outcome).iter().map(|axis| about.with(axis)));
        if outcome.winner().is_none() && outcome.left_out.is_empty() && !rows.is_empty() && notes.is_empty() {
            notes.push("No gain has been confirmed, so these shares may be of noise.".to_owned());
        }
    }
    let why = match dataset.question.kind.searches() {
        None => NO_SEARCH,
        Some(searches) if searches.metric != dataset.question.metric => {
            "The shares are known only for the metric that was searched."
        }
        Some(_) => "The shares are known once the first round has ended.",
    };
    ViewTable::new("importance", Importance::COLUMNS, rows).with_notes(notes).or_note(why)
}
