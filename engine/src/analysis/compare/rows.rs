//! The table of a comparison.

use super::doubts::Doubt;
use super::{Compared, PooledMetric, Standing};
use crate::analysis::columns::{Record, columns};
use crate::analysis::series::{self, Series};
use crate::analysis::stats::estimate::Estimate;
use crate::analysis::stats::ratio::Verdict;
use crate::analysis::stats::verdicts::Contrast;
use crate::analysis::table::{Row, ViewTable};
use crate::analysis::{jobs, words};
use crate::model::dataset::{Point, Question, states};
use crate::model::measure::Warning;

/// A row of the table. A point that has no result in B has A's side alone.
struct Sides<'a> {
    series: &'a Series<'a>,
    a: &'a Estimate,
    contrast: Option<&'a Contrast>,
    standing: Standing,
    withheld: &'a [Doubt],
    pooled: Option<&'a PooledMetric>,
}

columns!(Sides<'_>, |row| {
    "metric", METRIC => row.series.metric;
    "unit", KEY => row.series.unit;
    "mean_a", PLAIN.centre("median_a") => row.a.value;
    "mean_b", PLAIN.centre("median_b") => row.contrast.map(|contrast| contrast.this.value);
    "n_a", DETAIL => row.a.n;
    "n_b", DETAIL => row.contrast.map_or(0, |contrast| contrast.this.n);
    "ratio", PLAIN => row.contrast.and_then(Contrast::value);
    "ratio_low" to "ratio_high", PLAIN => row.contrast.and_then(Contrast::interval);
    "p_adjusted", DETAIL => row.contrast.and_then(|contrast| contrast.p_adjusted);
    "verdict", PLAIN => row.contrast.map_or(Verdict::Untested, |contrast| contrast.verdict);
    "regression", PLAIN => row.standing == Standing::Regressed;
    "undecided", DETAIL => matches!(row.standing, Standing::Undecided(_));
    "withheld", DETAIL => Vec::from_iter(row.withheld.iter().map(Doubt::code));
    "pooled_ratio", DETAIL => row.pooled.map(|it| it.pool.ratio.value);
    "pooled_low" to "pooled_high", DETAIL => row.pooled.and_then(|it| it.pool.ratio.interval());
    "pooled_verdict", DETAIL => row.pooled.map(|it| it.pool.verdict);
    "pooled_regression", DETAIL => row.pooled.is_some_and(|it| it.is_regression);
    "statistic", STATISTIC => row.a.statistic;
});

pub fn table(rows: Vec<Row>) -> ViewTable {
    ViewTable::new("compare", Sides::COLUMNS, rows)
}

pub(super) fn row(about: &Row, compared: &Compared, pooled: Option<&PooledMetric>) -> Row {
    let Compared { series, contrast, standing, .. } = compared;
    let sides = Sides {
        series,
        a: &contrast.baseline,
        contrast: Some(contrast),
        standing: *standing,
        withheld: compared.withheld(),
        pooled,
    };
    let one_job = jobs::one_allocation(&contrast.this, &contrast.baseline);
    about.with(&sides).labelled(series.labels).warned(one_job.as_slice())
}

pub fn fails_in_b(new: &Point) -> Warning {
    Warning::new("fails_in_b", format!("it fails in B, and did not in A: {}", words::states(&states([new]))))
}

/// Rows with A's side alone, so that the formats which hold nothing but rows show the failing point too.
pub fn without_b(old: &Point, new: &Point, question: &Question) -> Vec<Row> {
    let Question { metric, statistic, .. } = question;
    let about = Row::about(new).warned(&[fails_in_b(new)]);
    let row = |series: &Series| {
        let a = &series.estimate(*statistic)?;
        let sides =
            Sides { series, a, contrast: None, standing: Standing::Regressed, withheld: &[], pooled: None };
        Some(about.with(&sides).labelled(series.labels))
    };
    series::of_metric(old, metric).iter().filter_map(row).collect()
}
