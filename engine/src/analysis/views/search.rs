//! The views of a search: its finalists, and how much each axis mattered.

use crate::analysis::search::{self, Outcome};
use crate::analysis::table::Column::{Detail, Interval, Key, Percent, Plain};
use crate::analysis::table::{Column, Row, STATISTIC, ViewTable, cells};
use crate::model::dataset::Dataset;
use crate::model::search::SearchedAxis;
use crate::model::value::Value;

const NO_SEARCH: &str = "This study has no [search].";

const FINALISTS: &[Column] = &[
    Key("metric"),
    Key("unit"),
    Plain("baseline"),
    Key("n"),
    Plain("mean"),
    Interval("ci_low"),
    Detail("ci_high"),
    Plain("ratio"),
    Interval("ratio_low"),
    Detail("ratio_high"),
    Plain("verdict"),
    STATISTIC,
];

pub fn finalists(dataset: &Dataset) -> ViewTable {
    let (mut rows, outcomes) = (Vec::new(), search::outcomes(dataset));
    for outcome in &outcomes {
        rows.extend(outcome.finalists.iter().map(|it| {
            let ((low, high), (ratio_low, ratio_high)) = (it.interval.unzip(), it.ratio_interval.unzip());
            Row::about(&it.point).with(cells![
                dataset.question.metric,
                outcome.unit,
                it.is_baseline,
                it.values.len(),
                it.mean.as_ref().map(|mean| mean.value),
                low,
                high,
                it.ratio,
                ratio_low,
                ratio_high,
                if it.has_failed { serde_json::json!("failed") } else { serde_json::json!(it.verdict) },
                dataset.question.statistic,
            ])
        }));
    }
    let why = match &dataset.question.search {
        None => NO_SEARCH,
        Some(_) if outcomes.iter().any(|it| !it.left_out.is_empty()) => "`--only` leaves out every finalist.",
        Some(_) => "The finalists have not been run yet.",
    };
    ViewTable::new("search", FINALISTS, rows).or_note(why)
}

/// The searched axes from the most important, each with its share and its value in the best setting.
pub fn importance_of<'a>(
    dataset: &'a Dataset,
    outcome: &'a Outcome,
) -> Vec<(&'a SearchedAxis, f64, Option<&'a Value>)> {
    let Some(searches) = dataset.question.search.as_ref().filter(|it| it.metric == dataset.question.metric)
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

const IMPORTANCE: &[Column] = &[Plain("axis"), Percent("share"), Plain("best")];

pub fn importance(dataset: &Dataset) -> ViewTable {
    let (mut rows, mut notes) = (Vec::new(), Vec::new());
    for outcome in search::outcomes(dataset) {
        let about = Row::of(outcome.search.held.clone());
        rows.extend(
            importance_of(dataset, &outcome)
                .into_iter()
                .map(|(axis, share, best)| about.with(cells![axis.name, share, best])),
        );
        if outcome.winner().is_none() && outcome.left_out.is_empty() && !rows.is_empty() && notes.is_empty() {
            notes.push("No gain has been confirmed, so these shares may be of noise.".to_owned());
        }
    }
    let why = match &dataset.question.search {
        None => NO_SEARCH,
        Some(searches) if searches.metric != dataset.question.metric => {
            "The shares are known only for the metric that was searched."
        }
        Some(_) => "The shares are known once the first round has ended.",
    };
    ViewTable::new("importance", IMPORTANCE, rows).with_notes(notes).or_note(why)
}
