//! Where the time goes at each point.

use std::hash::Hash;

use indexmap::IndexMap;

use crate::analysis::columns::{Record, columns};
use crate::analysis::table::{Row, ViewTable};
use crate::analysis::{series, stats};
use crate::model::dataset::{Dataset, Point};
use crate::model::measure::{Labels, shared};
use crate::model::value::Value;

/// How many functions of a point people are shown.
pub const TOP: usize = 15;

pub const NO_PROFILE: &str =
    "No run has `function_time` or `function_share`: add a profiler such as `perf-record` to [run.matrix].";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub module: Option<String>,
    pub name: String,
}

impl Function {
    pub fn named(labels: &Labels) -> Option<Self> {
        let label = |name: &str| labels.get(name).map(Value::to_string);
        Some(Self { module: label("module"), name: label("function")? })
    }
}

#[derive(Clone, Debug)]
pub struct Hotspot {
    pub function: Function,
    pub time: Option<f64>,
    /// The share of the profile, in percent.
    pub share: Option<f64>,
}

/// A profile's figure by name, as a mean over the runs that have the metric. A profile lists only what
/// it sampled, so a name that a run lacks counts as zero there. Further labels, such as a rank, split a
/// name: `combine` makes one figure of its parts in a run.
pub fn profile<Name: Hash + Eq>(
    point: &Point,
    metric: &str,
    name: impl Fn(&Labels) -> Option<Name>,
    combine: impl Fn(&[f64]) -> f64,
) -> IndexMap<Name, f64> {
    let mut parts: IndexMap<Name, Vec<(u32, f64)>> = IndexMap::new();
    for series in series::of_point(point, |value| value.metric == metric) {
        let Some(name) = name(series.labels) else { continue };
        parts
            .entry(name)
            .or_default()
            .extend(series.origins.iter().map(|origin| origin.repeat).zip(series.values));
    }
    let runs = point.samples().filter(|run| run.values.iter().any(|value| value.metric == metric)).count();
    let mean = |mut parts: Vec<(u32, f64)>| {
        parts.sort_by_key(|(run, _)| *run);
        let by_run = parts.chunk_by(|a, b| a.0 == b.0);
        let figures = by_run.map(|parts| combine(&Vec::from_iter(parts.iter().map(|(_, value)| *value))));
        stats::mean(figures.chain(std::iter::repeat(0.0)).take(runs))
    };
    parts.into_iter().filter_map(|(name, parts)| Some((name, mean(parts)?))).collect()
}

/// Averages the shares of a function's parts, which do not add up as its times do.
pub fn mean_share(parts: &[f64]) -> f64 {
    stats::mean(parts.iter().copied()).unwrap_or_default()
}

/// The point's functions, with the largest share first.
pub fn hotspots(point: &Point) -> Vec<Hotspot> {
    let times = profile(point, shared::FUNCTION_TIME, Function::named, |parts| parts.iter().sum());
    let shares = profile(point, shared::FUNCTION_SHARE, Function::named, mean_share);
    let total: f64 = times.values().sum();
    let functions = times.keys().chain(shares.keys().filter(|function| !times.contains_key(*function)));
    let spots = functions.map(|function| {
        let time = times.get(function).copied();
        let by_time = if total > 0.0 { time.map(|time| 100.0 * time / total) } else { None };
        Hotspot { function: function.clone(), time, share: shares.get(function).copied().or(by_time) }
    });
    let mut spots: Vec<_> = spots.collect();
    spots.sort_by(|a, b| b.share.unwrap_or(0.0).total_cmp(&a.share.unwrap_or(0.0)));
    spots
}

columns!(Hotspot, |spot| {
    "module", PLAIN => spot.function.module;
    "function", PLAIN => spot.function.name;
    "time", PLAIN => spot.time;
    "share", PERCENT => spot.share;
});

pub fn table(dataset: &Dataset) -> ViewTable {
    let mut rows = Vec::new();
    for point in &dataset.points {
        let about = Row::about(point);
        rows.extend(
            hotspots(point).iter().enumerate().map(|(place, spot)| about.with(spot).minor_if(place >= TOP)),
        );
    }
    ViewTable::new("hotspots", Hotspot::COLUMNS, rows).or_note(NO_PROFILE)
}
