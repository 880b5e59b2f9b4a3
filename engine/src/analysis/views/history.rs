//! The views of a tracked history: each measured commit, and each confirmed change.

use crate::analysis::columns::{Record, columns};
use crate::analysis::history::{self, Change};
use crate::analysis::series::{self, Series};
use crate::analysis::stats::estimate::Estimate;
use crate::analysis::table::{Row, ViewTable};
use crate::model::dataset::Dataset;
use crate::model::history::{COMMIT, Commit};

const NOT_TRACKED: &str = "No history: `scalerun track` measures one.";

struct AtCommit<'a> {
    commit: &'a Commit,
    series: &'a Series<'a>,
    estimate: Estimate,
}

columns!(AtCommit<'_>, |row| {
    "commit", HASH => row.commit.hash;
    "date", PLAIN.spare(1) => row.commit.date;
    "subject", PLAIN => row.commit.subject;
    "metric", METRIC => row.series.metric;
    "unit", KEY => row.series.unit;
    "n", PLAIN => row.estimate.n;
    "mean", PLAIN.centre("median") => row.estimate.value;
    "ci_low" to "ci_high", PLAIN => row.estimate.interval();
    "statistic", STATISTIC => row.estimate.statistic;
});

pub fn commits(dataset: &Dataset) -> ViewTable {
    let tracking = dataset.question.kind.tracked().map(|(_, tracking)| tracking);
    let mut points = Vec::from_iter(dataset.current().filter_map(|(_, point)| {
        Some((tracking?.commit(history::commit_of(point)?).filter(|commit| !commit.is_gone)?, point))
    }));
    points.sort_by_key(|(commit, _)| commit.depth);
    let mut rows = Vec::new();
    for (commit, point) in points {
        let mut about = Row::about(point);
        about.params.shift_remove(COMMIT);
        for series in &series::of_metric(point, &dataset.question.metric) {
            let record = series.estimate(dataset.question.statistic).map(|estimate| AtCommit {
                commit,
                series,
                estimate,
            });
            rows.extend(record.map(|record| about.with(&record).labelled(series.labels)));
        }
    }
    ViewTable::new("commits", AtCommit::COLUMNS, rows).or_note(NOT_TRACKED)
}

columns!(Change, |change| {
    "commit", HASH => change.commit.hash;
    "after", HASH.spare(1) => change.after.last_alike;
    "subject", PLAIN => change.commit.subject;
    "candidates", PLAIN => change.candidates;
    "metric", METRIC => change.measured.metric;
    "ratio", PLAIN => change.ratio;
    "ratio_low" to "ratio_high", PLAIN => Some(change.interval);
    "verdict", PLAIN => change.verdict;
    "extent", EXTENT => &change.extent;
    "part", DETAIL => &change.part;
});

pub fn changes(dataset: &Dataset) -> ViewTable {
    let rows = history::changes(dataset).iter().map(|change| Row::default().with(change)).collect();
    let why = if dataset.question.kind.tracked().is_some() { "No change is confirmed." } else { NOT_TRACKED };
    ViewTable::new("changes", Change::COLUMNS, rows).or_note(why)
}
