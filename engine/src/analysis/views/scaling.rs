//! Speedup, efficiency and the Karp–Flatt metric along each scaling curve.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::analysis::dataset::{Dataset, Point, Scaling};
use crate::analysis::grid::Grid;
use crate::analysis::series::{self, Series, SeriesKey, ValueKey};
use crate::analysis::stats::ratio::{Estimate, Ratio};
use crate::analysis::sweeps::{self, Sweep};
use crate::analysis::table::Column::{Detail, Interval, Key, Percent, Plain};
use crate::analysis::table::{Column, Row, Table, cells};
use crate::analysis::words;
use crate::measure::{Better, Labels, Warning};
use crate::value::{Params, Value, describe};

/// The efficiency down to which a program counts as scaling.
pub const USEFUL_EFFICIENCY: f64 = 0.5;

pub const NO_CURVE: &str = "No scaling curve: it takes results at two points that differ in one axis, which \
                            changes the cores or is named by `over` in [analyze].";

/// The main metric, with one set of labels, along one axis.
#[derive(Clone, Debug)]
pub struct Curve<'a> {
    pub over: Arc<str>,
    /// The other axes.
    pub fixed: Params,
    pub metric: &'a str,
    pub labels: &'a Labels,
    pub unit: Option<&'a str>,
    /// What the points' sizes count: `cores`, or `over` itself where the cores stay the same.
    pub size_name: Arc<str>,
    /// The points with a result, by size; at least two.
    pub points: Vec<CurvePoint<'a>>,
    /// The baseline's place in `points`.
    pub baseline: usize,
    /// The work grows with the size.
    pub is_weak: bool,
    /// Set when the smallest point has no result, so that a larger one is the baseline.
    pub moved_baseline: Option<Warning>,
}

#[derive(Clone, Debug)]
pub struct CurvePoint<'a> {
    /// In `Dataset::points`.
    pub index: usize,
    pub point: &'a Point,
    pub size: f64,
    /// The size over the baseline's, which is also the ideal speedup.
    pub p: f64,
    pub mean: Estimate,
    /// Absent where a mean is not positive.
    pub speedup: Option<Ratio>,
}

impl CurvePoint<'_> {
    pub fn efficiency(&self) -> Option<f64> {
        Some(self.speedup?.value / self.p)
    }

    pub fn karp_flatt(&self) -> Option<f64> {
        let speedup = self.speedup.filter(|_| self.p != 1.0)?.value;
        Some((speedup.recip() - self.p.recip()) / (1.0 - self.p.recip()))
    }
}

impl<'a> Curve<'a> {
    pub fn base(&self) -> &CurvePoint<'a> {
        &self.points[self.baseline]
    }

    /// As `threads=4`.
    pub fn place(&self, point: &CurvePoint) -> String {
        words::setting(&self.over, &sweeps::parameter(point.point, &self.over).unwrap_or(Value::Unset))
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

/// Also says which curves had to be left out.
pub fn curves_and_notes(dataset: &Dataset) -> (Vec<Curve<'_>>, Vec<String>) {
    let (mut curves, mut baseless) = (Vec::new(), Vec::new());
    for sweep in sweeps::find(dataset, &Grid::new(dataset)) {
        let mut by_labels: IndexMap<SeriesKey, Vec<(usize, Series)>> = IndexMap::new();
        for &index in &sweep.points {
            for series in series::of_metric(&dataset.points[index], &dataset.question.metric) {
                by_labels.entry(series.key()).or_default().push((index, series));
            }
        }
        let layout = Layout::new(dataset, &sweep);
        let measured = by_labels.values().filter(|members| members.len() > 1);
        let found: Vec<_> = measured.map(|members| layout.curve(members)).collect();
        if found.iter().any(Option::is_none) {
            baseless.push(format!("over {} {}", sweep.over, describe(&layout.fixed)).trim_end().to_owned());
        }
        curves.extend(found.into_iter().flatten());
    }
    let note = (!baseless.is_empty()).then(|| {
        let which = words::some_of(baseless.into_iter(), 3);
        format!("No speedup where the `baseline` of [analyze] has no result: {which}.")
    });
    (curves, Vec::from_iter(note))
}

/// What the curves of one sweep share.
struct Layout<'a, 's> {
    dataset: &'a Dataset,
    sweep: &'s Sweep,
    fixed: Params,
    size_name: Arc<str>,
    /// The entries of `baseline` that choose among this sweep's points.
    wanted: Vec<(&'a Arc<str>, &'a Value)>,
    smallest: f64,
}

impl<'a, 's> Layout<'a, 's> {
    fn new(dataset: &'a Dataset, sweep: &'s Sweep) -> Self {
        let sizes = |name: &'s str| sweep.points.iter().map(move |&index| size(&dataset.points[index], name));
        let counts_over =
            !sweeps::varies(dataset, &sweep.points, "cores") && sizes(&sweep.over).all(|s| s > 0.0);
        let size_name = if counts_over { &sweep.over } else { "cores" };
        let wanted = dataset.question.baseline.iter();
        Self {
            dataset,
            sweep,
            fixed: sweep.fixed(dataset),
            size_name: size_name.into(),
            wanted: wanted.filter(|(name, _)| sweeps::varies(dataset, &sweep.points, name)).collect(),
            smallest: sizes(size_name).fold(f64::INFINITY, f64::min),
        }
    }

    fn is_wanted(&self, point: &Point) -> bool {
        self.wanted.iter().all(|(name, value)| {
            sweeps::parameter(point, name).is_some_and(|own| ValueKey(&own) == ValueKey(value))
        })
    }

    fn curve(&self, members: &[(usize, Series<'a>)]) -> Option<Curve<'a>> {
        let (_, first) = members.first()?;
        let points = members.iter().map(|(index, series)| {
            let point = &self.dataset.points[*index];
            let size = size(point, &self.size_name);
            Some(CurvePoint { index: *index, point, size, p: 1.0, mean: series.estimate()?, speedup: None })
        });
        let mut points: Vec<_> = points.collect::<Option<_>>()?;
        points.sort_by(|a, b| a.size.total_cmp(&b.size));
        let baseline = points.iter().position(|member| self.is_wanted(member.point))?;
        let base = points[baseline].clone();
        for member in &mut points {
            member.p = member.size / base.size;
            member.speedup = match (first.better, self.dataset.question.scaling) {
                _ if member.index == base.index => {
                    base.mean.over(&base.mean).map(|_| Ratio::unity(&base.mean))
                }
                (Better::Higher, _) => member.mean.over(&base.mean),
                (Better::Lower, Scaling::Strong) => base.mean.over(&member.mean),
                (Better::Lower, Scaling::Weak) => base.mean.over(&member.mean).map(|r| r.times(member.p)),
            };
        }
        let moved_baseline = (self.wanted.is_empty() && base.size > self.smallest).then(|| {
            let (name, smallest, used) = (&self.size_name, self.smallest, base.size);
            Warning::new(
                "moved_baseline",
                format!("no result at {name}={smallest}, so speedup is from {name}={used}"),
            )
        });
        Some(Curve {
            over: self.sweep.over.clone(),
            fixed: self.fixed.clone(),
            metric: first.metric,
            labels: first.labels,
            unit: first.unit,
            size_name: self.size_name.clone(),
            points,
            baseline,
            is_weak: self.dataset.question.scaling == Scaling::Weak,
            moved_baseline,
        })
    }
}

/// Zero for what is not a number.
fn size(point: &Point, name: &str) -> f64 {
    sweeps::parameter(point, name).and_then(|value| value.as_number()).unwrap_or(0.0)
}

const COLUMNS: &[Column] = &[
    Key("over"),
    Key("metric"),
    Plain("cores"),
    Detail("n"),
    Plain("mean"),
    Key("unit"),
    Plain("speedup"),
    Interval("speedup_low"),
    Detail("speedup_high"),
    Percent("efficiency"),
    Plain("karp_flatt"),
    Key("baseline"),
    Detail("baseline_cores"),
    Key("baseline_mean"),
];

pub fn table(dataset: &Dataset) -> Table {
    let (curves, notes) = curves_and_notes(dataset);
    let mut rows = Vec::new();
    for curve in &curves {
        let base = curve.base();
        let baseline = curve.place(base);
        let inherited = base.point.warnings_as_baseline();
        for member in &curve.points {
            let (low, high) = member.speedup.and_then(|speedup| speedup.interval()).unzip();
            let row = Row::about(member.point).with(cells![
                curve.over,
                curve.metric,
                member.point.shape.cores(),
                member.mean.n,
                member.mean.value,
                curve.unit,
                member.speedup.map(|speedup| speedup.value),
                low,
                high,
                member.efficiency(),
                member.karp_flatt(),
                baseline,
                base.point.shape.cores(),
                base.mean.value,
            ]);
            let row = row.labelled(curve.labels).warned(curve.moved_baseline.as_slice());
            rows.push(if member.index == base.index { row } else { row.warned(&inherited) });
        }
    }
    Table::new("scaling", COLUMNS, rows).with_notes(notes).or_note(NO_CURVE)
}
