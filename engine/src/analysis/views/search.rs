//! The views of a search: its finalists, and how much each axis mattered.

use serde_json::json;

use crate::analysis::columns::{Record, columns};
use crate::analysis::search::{self, Finalist, Outcome};
use crate::analysis::table::{Row, ViewTable};
use crate::model::dataset::{Dataset, Question};
use crate::model::search::SearchedAxis;
use crate::model::value::Value;

const NO_SEARCH: &str = "This study has no [search].";

struct Placed<'a> {
    question: &'a Question,
    unit: Option<&'a str>,
    finalist: &'a Finalist<'a>,
}

columns!(Placed<'_>, |Placed { question, unit, finalist }| {
    "metric", METRIC => question.metric;
    "unit", KEY => unit;
    "baseline", PLAIN => finalist.is_baseline;
    "n", KEY => finalist.values.len();
    "mean", PLAIN.centre("median") => finalist.mean.as_ref().map(|mean| mean.value);
    "ci_low" to "ci_high", PLAIN => finalist.interval;
    "ratio", PLAIN => finalist.ratio;
    "ratio_low" to "ratio_high", PLAIN => finalist.ratio_interval;
    "verdict", PLAIN => if finalist.has_failed { json!("failed") } else { json!(finalist.verdict) };
    "statistic", STATISTIC => question.statistic;
});

pub fn finalists(dataset: &Dataset) -> ViewTable {
    let (mut rows, outcomes) = (Vec::new(), search::outcomes(dataset));
    for outcome in &outcomes {
        rows.extend(outcome.finalists.iter().map(|finalist| {
            Row::about(&finalist.point).with(&Placed {
                question: &dataset.question,
                unit: outcome.unit,
                finalist,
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
