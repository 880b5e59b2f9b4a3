//! Speedup, efficiency and the Karp–Flatt metric along each scaling curve.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::analysis::columns::{Record, columns};
use crate::analysis::cost::{Cost, Hours};
use crate::analysis::grid::Grid;
use crate::analysis::series::{self, Series, SeriesKey};
use crate::analysis::stats::estimate::Estimate;
use crate::analysis::stats::objective;
use crate::analysis::stats::ratio::Ratio;
use crate::analysis::sweeps::{self, Sweep};
use crate::analysis::table::{Row, ViewTable};
use crate::analysis::{jobs, words};
use crate::model::dataset::{Dataset, Point, Scaling};
use crate::model::measure::{Better, Labels, Warning};
use crate::model::value::{Params, Value, describe};

/// The efficiency down to which the fits and the functions count a program as scaling.
pub const USEFUL_EFFICIENCY: f64 = 0.5;

pub const NO_CURVE: &str = "No scaling curve: it takes results at two points that differ in one axis, which \
                            changes the cores or is named by `over` in [analyze].";

/// The main metric, with one set of labels, along one axis.
#[derive(Clone, Debug)]
pub struct Curve<'a> {
    pub over: Arc<str>,
    /// How many axes move along it.
    pub moving_axes: usize,
    /// The other axes.
    pub fixed: Params,
    pub metric: &'a str,
    pub labels: &'a Labels,
    pub unit: Option<&'a str>,
    pub better: Better,
    /// What the points' sizes count: `total_gpus` or `cores`, or `over` itself where the cores stay the same.
    pub size_name: Arc<str>,
    /// The points with a result, by size; at least two.
    pub points: Vec<CurvePoint<'a>>,
    /// The points of its sweep that have no result at all, each after its size.
    pub missing: Vec<(f64, &'a Point)>,
    /// The baseline's place in `points`.
    pub baseline: usize,
    /// The work grows with the size.
    pub is_weak: bool,
    /// Set when the point that should be the baseline has no result, so that another stands in.
    pub moved_baseline: Option<Warning>,
}

#[derive(Clone, Debug)]
pub struct CurvePoint<'a> {
    /// The point's index in `Dataset::points`.
    pub index: usize,
    pub point: &'a Point,
    pub size: f64,
    /// The size over the baseline's, which is also the ideal speedup.
    pub p: f64,
    pub mean: Estimate,
    /// Some run took no time at all, so nothing is known of its speedup.
    pub has_zero_time: bool,
    /// Absent where a mean is not positive, or a time is zero.
    pub speedup: Option<Ratio>,
}

impl CurvePoint<'_> {
    pub fn efficiency(&self) -> Option<f64> {
        Some(self.speedup?.value / self.p)
    }

    pub fn karp_flatt(&self) -> Option<f64> {
        if self.p == 1.0 {
            return None;
        }
        let speedup = self.speedup?.value;
        Some((speedup.recip() - self.p.recip()) / (1.0 - self.p.recip()))
    }
}

impl<'a> Curve<'a> {
    pub fn key(&self) -> SeriesKey<'a> {
        SeriesKey { metric: self.metric, labels: self.labels }
    }

    pub fn base(&self) -> &CurvePoint<'a> {
        &self.points[self.baseline]
    }

    /// Where a point lies on the curve, such as `threads=4`.
    pub fn place(&self, point: &CurvePoint) -> String {
        describe(&self.position(point))
    }

    pub fn position(&self, point: &CurvePoint) -> Params {
        Params::from([(
            self.over.clone(),
            sweeps::parameter(point.point, &self.over).unwrap_or(Value::Unset),
        )])
    }

    /// The warnings about a point's speedup, beside the point's own and the baseline's.
    pub fn warnings(&self, point: &CurvePoint) -> Vec<Warning> {
        let base = self.base();
        let one_job =
            if point.index == base.index { None } else { jobs::one_allocation(&point.mean, &base.mean) };
        self.moved_baseline.iter().cloned().chain(one_job).collect()
    }

    /// The largest measured point that keeps half of the ideal speedup.
    pub fn last_efficient(&self) -> &CurvePoint<'a> {
        let efficient = |point: &&CurvePoint| point.efficiency().is_some_and(|e| e >= USEFUL_EFFICIENCY);
        self.points.iter().rfind(efficient).unwrap_or(self.base())
    }
}

pub fn curves(dataset: &Dataset) -> Vec<Curve<'_>> {
    curves_and_notes(dataset).0
}

/// Returns the main metric's curves, and a note on those that had to be left out.
pub fn curves_and_notes(dataset: &Dataset) -> (Vec<Curve<'_>>, Vec<String>) {
    along(dataset, &dataset.question.metric, sweeps::find(dataset, &Grid::new(dataset)), true)
}

/// The curves of another metric than the main one.
pub fn curves_of<'a>(dataset: &'a Dataset, metric: &str) -> Vec<Curve<'a>> {
    along(dataset, metric, sweeps::find(dataset, &Grid::new(dataset)), true).0
}

/// The curves of a metric along a parameter that the study itself may not ask for.
pub fn curves_over<'a>(dataset: &'a Dataset, metric: &str, over: &str) -> Vec<Curve<'a>> {
    along(dataset, metric, sweeps::find_over(dataset, &Grid::new(dataset), Some(over)), true).0
}

/// The curves through all layouts, each from its fewest cores.
pub fn overall_curves(dataset: &Dataset) -> Vec<Curve<'_>> {
    along(dataset, &dataset.question.metric, sweeps::over_all_layouts(dataset, &Grid::new(dataset)), false).0
}

/// Finds a point's place on the curves through all layouts.
pub struct Overall<'c, 'a>(HashMap<(usize, SeriesKey<'a>), (&'c Curve<'a>, &'c CurvePoint<'a>)>);

impl<'c, 'a> Overall<'c, 'a> {
    pub fn of(curves: &'c [Curve<'a>]) -> Self {
        let places = curves.iter().flat_map(|curve| curve.points.iter().map(move |point| (curve, point)));
        Self(places.map(|(curve, point)| ((point.index, curve.key()), (curve, point))).collect())
    }

    pub fn at(&self, index: usize, series: SeriesKey<'a>) -> Option<(&'c Curve<'a>, &'c CurvePoint<'a>)> {
        self.0.get(&(index, series)).copied()
    }
}

fn along<'a>(
    dataset: &'a Dataset,
    metric: &str,
    sweeps: Vec<Sweep>,
    heeds_baseline: bool,
) -> (Vec<Curve<'a>>, Vec<String>) {
    let (mut curves, mut baseless) = (Vec::new(), Vec::new());
    for sweep in sweeps {
        let mut by_labels: IndexMap<SeriesKey, Vec<(usize, Series)>> = IndexMap::new();
        for &index in &sweep.points {
            for series in series::of_metric(&dataset.points[index], metric) {
                by_labels.entry(series.key()).or_default().push((index, series));
            }
        }
        let maker = CurveMaker::new(dataset, &sweep, heeds_baseline);
        let measured = by_labels.values().filter(|members| members.len() > 1);
        let found: Vec<_> = measured.map(|members| maker.curve(members)).collect();
        if found.iter().any(Option::is_none) {
            baseless.push(format!("over {} {}", sweep.over, describe(&maker.fixed)).trim_end().to_owned());
        }
        curves.extend(found.into_iter().flatten());
    }
    let note = (!baseless.is_empty()).then(|| {
        let which = words::some_of(baseless.into_iter(), 3);
        words::printable(&format!("No speedup where the `baseline` of [analyze] has no result: {which}."))
    });
    (curves, Vec::from_iter(note))
}

/// Makes the curves of one sweep, one for each set of labels.
struct CurveMaker<'a, 's> {
    dataset: &'a Dataset,
    sweep: &'s Sweep,
    fixed: Params,
    size_name: Arc<str>,
    /// The entries of `baseline` that choose among this sweep's points.
    wanted: Vec<(&'a Arc<str>, &'a Value)>,
    smallest: f64,
}

impl<'a, 's> CurveMaker<'a, 's> {
    fn new(dataset: &'a Dataset, sweep: &'s Sweep, heeds_baseline: bool) -> Self {
        let sizes = |name: &'s str| sweep.points.iter().map(move |&index| size(&dataset.points[index], name));
        let size_name = size_name(dataset, sweep);
        let wanted = dataset.question.baseline.iter();
        Self {
            dataset,
            sweep,
            fixed: sweep.fixed(dataset),
            size_name: size_name.into(),
            wanted: wanted
                .filter(|(name, _)| heeds_baseline && sweeps::varies(dataset, &sweep.points, name))
                .collect(),
            smallest: sizes(size_name).fold(f64::INFINITY, f64::min),
        }
    }

    fn is_wanted(&self, point: &Point) -> bool {
        self.wanted.iter().all(|(name, value)| sweeps::has_value(point, name, value))
    }

    fn curve(&self, members: &[(usize, Series<'a>)]) -> Option<Curve<'a>> {
        let (_, first) = members.first()?;
        let points = members.iter().map(|(index, series)| {
            let point = &self.dataset.points[*index];
            let size = size(point, &self.size_name);
            let (mean, has_zero_time) =
                (series.estimate(self.dataset.question.statistic)?, series.has_zero_time());
            Some(CurvePoint { index: *index, point, size, p: 1.0, mean, has_zero_time, speedup: None })
        });
        let mut points: Vec<_> = points.collect::<Option<_>>()?;
        points.sort_by(|a, b| a.size.total_cmp(&b.size));
        // If the named baseline is not in the sweep at all, no other point stands in, so that the user is
        // told of the slip.
        self.sweep.points.iter().find(|&&index| self.is_wanted(&self.dataset.points[index]))?;
        let wanted = points.iter().position(|member| self.is_wanted(member.point));
        let baseline =
            if self.wanted.is_empty() && self.sweep.axes.len() > 1 && sweeps::is_whole_size(&self.sweep.over)
            {
                best_of_smallest(&points, first.better)
            } else {
                wanted.unwrap_or(0)
            };
        let base = points[baseline].clone();
        for member in &mut points {
            member.p = member.size / base.size;
            member.speedup = match (first.better, self.dataset.question.scaling) {
                _ if member.has_zero_time || base.has_zero_time => None,
                _ if member.index == base.index => Ratio::unity(&base.mean),
                (Better::Higher, _) => Ratio::of(&member.mean, &base.mean),
                (Better::Lower, Scaling::Strong) => Ratio::of(&base.mean, &member.mean),
                (Better::Lower, Scaling::Weak) => {
                    Ratio::of(&base.mean, &member.mean).map(|r| r.times(member.p))
                }
            };
        }
        let missing = match wanted {
            None => Some(describe(self.wanted.iter().copied())),
            Some(_) if self.wanted.is_empty() && base.size > self.smallest => {
                Some(format!("{}={}", self.size_name, self.smallest))
            }
            Some(_) => None,
        };
        let moved_baseline = missing.map(|missing| {
            let (name, used) = (&self.size_name, base.size);
            let message = format!("the baseline {missing} has no result, so speedup is from {name}={used}");
            Warning::new("moved_baseline", message)
        });
        let dataset = self.dataset;
        let missing_points =
            self.sweep.points.iter().map(|&index| &dataset.points[index]).filter(|it| !it.has_result());
        Some(Curve {
            over: self.sweep.over.clone(),
            moving_axes: self.sweep.axes.len(),
            fixed: self.fixed.clone(),
            metric: first.metric,
            labels: first.labels,
            unit: first.unit,
            better: first.better,
            missing: missing_points.map(|point| (size(point, &self.size_name), point)).collect(),
            size_name: self.size_name.clone(),
            points,
            baseline,
            is_weak: self.dataset.question.is_weak(),
            moved_baseline,
        })
    }
}

/// Several layouts can have the fewest cores. Against any but the best, a better layout would pass for scaling.
fn best_of_smallest(points: &[CurvePoint], better: Better) -> usize {
    let smallest = points.iter().enumerate().take_while(|(_, point)| point.size == points[0].size);
    let timed = smallest.filter(|(_, point)| !point.has_zero_time);
    timed
        .min_by(|(_, a), (_, b)| objective(a.mean.value, better).total_cmp(&objective(b.mean.value, better)))
        .map_or(0, |(place, _)| place)
}

/// What the sizes of a sweep count: `total_gpus` or `cores`, or its own parameter where both stay the same.
pub fn size_name<'s>(dataset: &Dataset, sweep: &'s Sweep) -> &'s str {
    let resource = sweeps::resource(dataset, &sweep.points);
    let counts_over = resource == "cores"
        && (dataset.lacks_cores() || !sweeps::varies(dataset, &sweep.points, "cores"))
        && sweep.points.iter().all(|&index| size(&dataset.points[index], &sweep.over) > 0.0);
    if counts_over { &sweep.over } else { resource }
}

/// A parameter as a number, or zero if it is none.
pub fn size(point: &Point, name: &str) -> f64 {
    sweeps::parameter(point, name).and_then(|value| value.as_number()).unwrap_or(0.0)
}

struct Scaled<'a> {
    curve: &'a Curve<'a>,
    member: &'a CurvePoint<'a>,
    /// The same point on the curve through all layouts.
    overall: Option<&'a CurvePoint<'a>>,
    has_cores: bool,
    cost: Cost,
}

columns!(Scaled<'_>, |Scaled { curve, member, overall, has_cores, cost }| {
    "over", KEY => curve.over;
    "metric", METRIC => curve.metric;
    "cores", PLAIN => has_cores.then(|| member.point.shape.cores());
    "total_gpus", PLAIN => Some(member.point.shape.total_gpus()).filter(|gpus| *gpus > 0);
    "n", DETAIL => member.mean.n;
    "mean", PLAIN.centre("median") => member.mean.value;
    "unit", KEY => curve.unit;
    "speedup", PLAIN => member.speedup.map(|speedup| speedup.value);
    "speedup_low" to "speedup_high", PLAIN => member.speedup.and_then(|speedup| speedup.interval());
    "efficiency", FRACTION => member.efficiency();
    "karp_flatt", PLAIN.spare(1) => member.karp_flatt();
    "baseline", KEY => curve.place(curve.base());
    "baseline_cores", DETAIL => has_cores.then(|| curve.base().point.shape.cores());
    "baseline_mean", KEY.centre("baseline_median") => curve.base().mean.value;
    "overall_speedup", PLAIN.unless_same_as("speedup") => overall.and_then(|it| Some(it.speedup?.value));
    "overall_efficiency", FRACTION.unless_same_as("efficiency") => overall.and_then(CurvePoint::efficiency);
    "node_hours", PLAIN.spare(3) => cost.hours(Hours::Node);
    "core_hours", PLAIN.spare(2).unless_same_as("node_hours") => cost.hours(Hours::Core);
    "gpu_hours", PLAIN.spare(4) => cost.hours(Hours::Gpu);
    "statistic", STATISTIC => member.mean.statistic;
});

pub fn table(dataset: &Dataset) -> ViewTable {
    let (curves, notes) = curves_and_notes(dataset);
    let overall = overall_curves(dataset);
    let overall = Overall::of(&overall);
    let has_cores = !dataset.lacks_cores();
    let mut rows = Vec::new();
    for curve in &curves {
        let base = curve.base();
        let inherited = base.point.warnings_as_baseline();
        for member in &curve.points {
            let overall = overall.at(member.index, curve.key()).map(|(_, point)| point);
            let row = Row::about(member.point).with(&Scaled {
                curve,
                member,
                overall,
                has_cores,
                cost: Cost::of(dataset, member.point),
            });
            let row = row.labelled(curve.labels).warned(&curve.warnings(member));
            rows.push(if member.index == base.index { row } else { row.warned(&inherited) });
        }
    }
    ViewTable::new("scaling", Scaled::COLUMNS, rows).with_notes(notes).or_note(NO_CURVE)
}
