//! Each function along a scaling curve, and where it stops scaling.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::hotspots::{Function, NO_PROFILE, TOP, hotspots, profile};
use super::scaling::{self, Curve, USEFUL_EFFICIENCY};
use crate::analysis::columns::{Record, columns};
use crate::analysis::table::{Row, ViewTable};
use crate::model::dataset::{Dataset, Point};
use crate::model::measure::shared;

/// Below this percentage, a sampled share is mostly chance.
const NOTABLE_SHARE: f64 = 1.0;

#[derive(Clone, Debug)]
pub struct FunctionCurve {
    pub function: Function,
    /// The points at which the profile lists it.
    pub points: Vec<FunctionPoint>,
}

#[derive(Clone, Copy, Debug)]
pub struct FunctionPoint {
    /// The point's place in `Curve::points`.
    pub place: usize,
    pub share: f64,
    /// Absent if the baseline's profile does not list the function.
    pub speedup: Option<f64>,
    pub efficiency: Option<f64>,
    /// The baseline's profile lacks it, and it is clearly larger here than it can have been there.
    pub has_grown: bool,
}

impl FunctionCurve {
    /// The first point from which its efficiency stays under one half, or it has grown from nothing.
    pub fn stops_at(&self) -> Option<&FunctionPoint> {
        let stalled = |point: &&FunctionPoint| {
            point.has_grown || point.efficiency.is_some_and(|e| e < USEFUL_EFFICIENCY)
        };
        self.points.iter().rev().take_while(stalled).last()
    }
}

fn longest_times(point: &Point) -> IndexMap<Function, f64> {
    let longest = |parts: &[f64]| parts.iter().copied().fold(0.0, f64::max);
    let mut times = profile(point, shared::FUNCTION_LONGEST_TIME, Function::named, longest);
    times.retain(|_, time| *time > 0.0);
    times
}

/// The notable functions, by their share at the largest size. Summed over threads, a serial function and
/// a parallel one both keep their time, so a function counts by its longest thread where that is known,
/// and otherwise by its share of the whole.
pub fn along(curve: &Curve) -> Vec<FunctionCurve> {
    let profiles: Vec<_> = curve.points.iter().map(|member| hotspots(member.point)).collect();
    let at_base: HashMap<_, _> =
        profiles[curve.baseline].iter().filter_map(|spot| Some((&spot.function, spot.share?))).collect();
    // A profile may leave out its smallest functions, so one that it lacks was at most as large as those it lists.
    let unlisted = at_base.values().copied().reduce(f64::min).map(|least| least.min(NOTABLE_SHARE));
    let longest: Vec<_> = curve.points.iter().map(|member| longest_times(member.point)).collect();
    let mut functions: IndexMap<&Function, Vec<FunctionPoint>> = IndexMap::new();
    for (place, (member, profile)) in curve.points.iter().zip(&profiles).enumerate().rev() {
        for spot in profile {
            let Some(share) = spot.share.filter(|share| *share > 0.0) else { continue };
            let base_share = at_base.get(&spot.function).filter(|share| **share > 0.0);
            let work = if curve.is_weak { member.p } else { 1.0 };
            let times = longest[curve.baseline].get(&spot.function).zip(longest[place].get(&spot.function));
            let by_share = member.speedup.zip(base_share).map(|(whole, base)| whole.value * base / share);
            let speedup = times.map(|(base, time)| work * base / time).or(by_share);
            let efficiency = speedup.map(|speedup| speedup / member.p);
            functions.entry(&spot.function).or_default().push(FunctionPoint {
                place,
                share,
                speedup,
                efficiency,
                has_grown: base_share.is_none()
                    && unlisted.is_some_and(|most| share >= NOTABLE_SHARE.max(2.0 * most)),
            });
        }
    }
    let notable =
        functions.into_iter().filter(|(_, points)| points.iter().any(|point| point.share >= NOTABLE_SHARE));
    let in_order = |(function, points): (&Function, Vec<_>)| FunctionCurve {
        function: function.clone(),
        points: points.into_iter().rev().collect(),
    };
    notable.map(in_order).collect()
}

struct Sampled<'a> {
    curve: &'a Curve<'a>,
    along: &'a FunctionCurve,
    point: &'a FunctionPoint,
}

columns!(Sampled<'_>, |Sampled { curve, along, point }| {
    "over", KEY => curve.over;
    "module", PLAIN => along.function.module;
    "function", PLAIN => along.function.name;
    "cores", PLAIN => curve.points[point.place].point.shape.cores();
    "share", PERCENT => point.share;
    "speedup", PLAIN => point.speedup;
    "efficiency", FRACTION => point.efficiency;
    "stops_at_cores", PLAIN => along.stops_at().map(|stop| curve.points[stop.place].point.shape.cores());
    "baseline", KEY => curve.place(curve.base());
});

pub fn table(dataset: &Dataset) -> ViewTable {
    let (curves, notes) = scaling::curves_and_notes(dataset);
    let mut rows = Vec::new();
    // A profile covers the whole run, so it says nothing about one label of the main metric.
    for curve in curves.iter().filter(|curve| curve.labels.is_empty()) {
        let about: Vec<_> = curve.points.iter().map(|member| Row::about(member.point)).collect();
        for (order, along) in along(curve).iter().enumerate() {
            rows.extend(along.points.iter().map(|point| {
                about[point.place].with(&Sampled { curve, along, point }).minor_if(order >= TOP)
            }));
        }
    }
    let why_empty = if curves.is_empty() {
        scaling::NO_CURVE
    } else if dataset.current().all(|(_, point)| hotspots(point).is_empty()) {
        NO_PROFILE
    } else {
        "No curve has a profile: it takes a profiler along a curve of a main metric without labels."
    };
    ViewTable::new("functions", Sampled::COLUMNS, rows).with_notes(notes).or_note(why_empty)
}
