//! The phases that a program times itself: a metric in seconds, with one set of labels for each phase.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::scaling::{self, Curve, CurvePoint};
use crate::analysis::columns::{Record, columns};
use crate::analysis::series::{self, SeriesKey};
use crate::analysis::table::{Row, ViewTable};
use crate::model::dataset::{Dataset, Point};
use crate::model::measure::Labels;

#[derive(Clone, Debug)]
pub struct Phase<'a> {
    pub labels: &'a Labels,
    pub runs: usize,
    pub time: f64,
    /// In percent of the sum of the phases. Absent for one that is itself a sum.
    pub share: Option<f64>,
}

/// The phase's name, such as `Pair`, or `solve 2` with two labels.
pub fn name(labels: &Labels) -> String {
    Vec::from_iter(labels.values().map(|value| value.shown())).join(" ")
}

/// Tables of timers often end with their sum, which must not count twice.
pub fn is_total(name: &str) -> bool {
    name.to_lowercase().split(|letter: char| !letter.is_alphabetic()).any(|word| word == "total")
}

/// The metrics that have several phases.
pub fn metrics(dataset: &Dataset) -> Vec<&str> {
    let mut found: IndexMap<&str, IndexSet<SeriesKey>> = IndexMap::new();
    let values = dataset.points.iter().flat_map(Point::samples).flat_map(|run| &run.values);
    for value in values.filter(|value| value.is_phase()) {
        let phases = found.entry(&value.metric).or_default();
        if phases.len() < 2 {
            phases.insert(SeriesKey { metric: &value.metric, labels: &value.labels });
        }
    }
    found.into_iter().filter(|(_, phases)| phases.len() > 1).map(|(metric, _)| metric).collect()
}

/// The point's phases, in the order in which the program printed them.
pub fn of_point<'a>(dataset: &Dataset, point: &'a Point, metric: &str) -> Vec<Phase<'a>> {
    let series = series::of_point(point, |value| value.metric == metric && value.is_phase());
    let mut phases = Vec::from_iter(series.iter().filter_map(|series| {
        let estimate = series.estimate(dataset.question.statistic)?;
        Some(Phase { labels: series.labels, runs: estimate.n, time: estimate.value, share: None })
    }));
    let sum: f64 = phases.iter().filter(|phase| !is_total(&name(phase.labels))).map(|phase| phase.time).sum();
    for phase in phases.iter_mut().filter(|phase| sum > 0.0 && !is_total(&name(phase.labels))) {
        phase.share = Some(100.0 * phase.time / sum);
    }
    phases
}

struct Timed<'a> {
    dataset: &'a Dataset,
    point: &'a Point,
    metric: &'a str,
    phase: &'a Phase<'a>,
    place: Option<(&'a Curve<'a>, &'a CurvePoint<'a>)>,
}

columns!(Timed<'_>, |Timed { dataset, point, metric, phase, place }| {
    "over", KEY => place.map(|(curve, _)| &curve.over);
    "metric", METRIC => metric;
    "cores", PLAIN => point.shape.cores();
    "n", DETAIL => phase.runs;
    "time", PLAIN => phase.time;
    "share", PERCENT => phase.share;
    "speedup", PLAIN => place.and_then(|(_, member)| Some(member.speedup?.value));
    "efficiency", FRACTION => place.and_then(|(_, member)| member.efficiency());
    "baseline", KEY => place.map(|(curve, _)| curve.place(curve.base()));
    "statistic", STATISTIC => dataset.question.statistic;
});

pub fn table(dataset: &Dataset) -> ViewTable {
    let mut rows = Vec::new();
    for metric in metrics(dataset) {
        let curves = scaling::curves_of(dataset, metric);
        let mut places: HashMap<_, Vec<_>> = HashMap::new();
        for curve in &curves {
            for member in &curve.points {
                places.entry((member.index, curve.key())).or_default().push(Some((curve, member)));
            }
        }
        for (index, point) in dataset.points.iter().enumerate() {
            let about = Row::about(point);
            for phase in of_point(dataset, point, metric) {
                let on_curves = places.get(&(index, SeriesKey { metric, labels: phase.labels }));
                rows.extend(on_curves.map_or(&[None][..], Vec::as_slice).iter().map(|&place| {
                    let row = about.with(&Timed { dataset, point, metric, phase: &phase, place });
                    let warnings = place.map(|(curve, member)| curve.warnings(member));
                    row.labelled(phase.labels).warned(&warnings.unwrap_or_default())
                }));
            }
        }
    }
    ViewTable::new("phases", Timed::COLUMNS, rows).or_note(
        "No phases: they take a metric with `unit = \"s\"` and a named group in its regex for the phase's name.",
    )
}
