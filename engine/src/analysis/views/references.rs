//! Each point against the value that is expected of it. A reference judges, and takes no run out of the statistics.

use serde::Serialize;

use crate::analysis::columns::{Record, columns};
use crate::analysis::series::Series;
use crate::analysis::stats::estimate::Estimate;
use crate::analysis::table::{Row, ViewTable};
use crate::analysis::{series, sweeps};
use crate::model::dataset::{Dataset, Point, Reference, Tolerance};
use crate::model::measure::{Labels, Warning};
use crate::model::value::Value;
use crate::spec::expr::Expr;
use crate::spec::units;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Judgement {
    Met,
    Missed,
    Inconclusive,
}

pub struct Judged<'a> {
    /// The point's index in `Dataset::points`.
    pub index: usize,
    pub reference: &'a Reference,
    pub labels: &'a Labels,
    pub unit: Option<&'a str>,
    pub mean: Estimate,
    /// The reference's value at this point, or why it has none.
    pub expected: Result<f64, String>,
    /// The tolerances at this point, as fractions of the value.
    pub below: Option<f64>,
    pub above: Option<f64>,
}

impl Judged<'_> {
    /// The least and the most that is allowed.
    pub fn band(&self) -> Option<(f64, f64)> {
        let expected = *self.expected.as_ref().ok()?;
        let margin = |fraction: Option<f64>| {
            fraction.map_or(f64::INFINITY, |fraction| (fraction + 1e-12) * expected.abs())
        };
        Some((expected - margin(self.below), expected + margin(self.above)))
    }

    /// Runs that are all outside have missed, however they scatter. Those without an interval, as a single one, must
    /// all be inside.
    fn judgement(&self, values: &[f64]) -> Judgement {
        let Some((from, to)) = self.band() else { return Judgement::Inconclusive };
        let inside = values.iter().filter(|value| (from..=to).contains(*value)).count();
        match self.mean.interval() {
            _ if inside == 0 => Judgement::Missed,
            Some((low, high)) if high < from || to < low => Judgement::Missed,
            Some((low, high)) if from <= low && high <= to => Judgement::Met,
            None if inside == values.len() => Judgement::Met,
            _ => Judgement::Inconclusive,
        }
    }
}

/// A point for which the expression gives `none` has no reference.
pub fn judge(dataset: &Dataset) -> Vec<(Judged<'_>, Judgement)> {
    let mut all = Vec::new();
    for reference in &dataset.question.references {
        let expr = Expr::of_flag("reference", &reference.value).map_err(|error| error.message);
        for (index, point) in dataset.current() {
            for series in series::of_metric(point, &reference.metric) {
                let Some(mean) = series.estimate(dataset.question.statistic) else { continue };
                let expected =
                    match expr.clone().and_then(|expr| value_at(&expr, dataset, point, series.labels)) {
                        Ok(Value::Unset) => continue,
                        Ok(value) => {
                            value.as_number().ok_or_else(|| format!("{} is not a number", value.literal()))
                        }
                        Err(why) => Err(why),
                    };
                let [below, above] = [&reference.below, &reference.above].map(|side| {
                    side.as_ref().map(|side| fraction_at(side, dataset, point, series.labels)).transpose()
                });
                let (expected, below, above) = match (below, above) {
                    (Ok(below), Ok(above)) => (expected, below, above),
                    (Err(why), _) | (_, Err(why)) => (Err(why), None, None),
                };
                let Series { labels, unit, .. } = series;
                let judged = Judged { index, reference, labels, unit, mean, expected, below, above };
                let judgement = judged.judgement(&series.values);
                all.push((judged, judgement));
            }
        }
    }
    all
}

fn fraction_at(
    tolerance: &Tolerance,
    dataset: &Dataset,
    point: &Point,
    labels: &Labels,
) -> Result<f64, String> {
    let expr = match tolerance {
        Tolerance::Fixed(fraction) => return Ok(*fraction),
        Tolerance::Computed(text) => Expr::of_flag("tolerance", text).map_err(|error| error.message)?,
    };
    match value_at(&expr, dataset, point, labels)? {
        Value::Text(text) if text.trim() == "0%" => Ok(0.0),
        Value::Text(text) => units::percentage(&text),
        other => other.as_number().filter(|fraction| (0.0..1.0).contains(fraction)).ok_or_else(|| {
            format!(
                "the tolerance {} is neither a percentage such as '5%' nor a fraction below 1",
                other.literal()
            )
        }),
    }
}

pub(super) fn value_at(
    expr: &Expr,
    dataset: &Dataset,
    point: &Point,
    labels: &Labels,
) -> Result<Value, String> {
    let look_up = |name: &str| {
        let own = labels.get(name).or(dataset.question.site_values.get(name)).cloned();
        Ok(own.or_else(|| sweeps::parameter(point, name)))
    };
    expr.value(&look_up).map_err(|error| error.message)
}

columns!((Judged<'_>, Judgement), |(judged, judgement)| {
    "metric", METRIC => judged.reference.metric;
    "unit", KEY => judged.unit;
    "mean", PLAIN.centre("median") => judged.mean.value;
    "ci_low" to "ci_high", PLAIN => judged.mean.interval();
    "n", PLAIN => judged.mean.n;
    "reference", PLAIN => judged.expected.as_ref().ok();
    "allowed_low" to "allowed_high", DETAIL => judged.band();
    "ratio", PLAIN => judged.expected.as_ref().ok().map(|expected| judged.mean.value / expected);
    "verdict", PLAIN => judgement;
    "statistic", STATISTIC => judged.mean.statistic;
});

pub fn table(dataset: &Dataset) -> ViewTable {
    let row = |record: (Judged, Judgement)| {
        let (judged, _) = &record;
        let trouble =
            judged.expected.as_ref().err().map(|why| {
                Warning::new("reference_failed", format!("the reference has no value here: {why}"))
            });
        Row::about(&dataset.points[judged.index])
            .with(&record)
            .labelled(judged.labels)
            .warned(trouble.as_slice())
    };
    ViewTable::new(
        "references",
        <(Judged, Judgement)>::COLUMNS,
        judge(dataset).into_iter().map(row).collect(),
    )
    .or_note("No reference: it takes a result for a metric that has `reference` in [metrics].")
}
