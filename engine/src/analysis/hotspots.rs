//! Where the time goes at each point.

use indexmap::IndexMap;

use super::dataset::{Dataset, Point};
use super::series;
use super::table::Column::Plain;
use super::table::{Column, Row, Table, cells};
use crate::measure::shared;
use crate::value::Value;

/// How many functions of a point people are shown.
pub const TOP: usize = 15;

pub const NO_PROFILE: &str =
    "No run has `function_time` or `function_share`: add a profiler such as `perf-record` to [run.matrix].";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub module: Option<String>,
    pub name: String,
}

/// Means over the runs that list the function.
#[derive(Clone, Debug)]
pub struct Hotspot {
    pub function: Function,
    pub time: Option<f64>,
    /// In percent.
    pub share: Option<f64>,
}

/// Largest first.
pub fn hotspots(point: &Point) -> Vec<Hotspot> {
    let profiled = [shared::FUNCTION_TIME, shared::FUNCTION_SHARE];
    let mut found: IndexMap<Function, (Vec<f64>, Vec<f64>)> = IndexMap::new();
    for series in series::of_point(point, |value| profiled.contains(&value.metric.as_str())) {
        let label = |name: &str| series.labels.get(name).map(Value::to_string);
        let (Some(name), Some(moments)) = (label("function"), series.moments()) else { continue };
        let (times, shares) = found.entry(Function { module: label("module"), name }).or_default();
        if series.metric == shared::FUNCTION_TIME { times } else { shares }.push(moments.mean);
    }
    let total: f64 = found.values().flat_map(|(times, _)| times).sum();
    let spots = found.into_iter().map(|(function, (times, shares))| {
        // Further labels, such as a rank, split a function: its times add up and its shares do not.
        let time = times.into_iter().reduce(|sum, time| sum + time);
        let share =
            super::stats::mean(shares).or(time.filter(|_| total > 0.0).map(|time| 100.0 * time / total));
        Hotspot { function, time, share }
    });
    let mut spots: Vec<_> = spots.collect();
    spots.sort_by(|a, b| b.share.unwrap_or(0.0).total_cmp(&a.share.unwrap_or(0.0)));
    spots
}

const COLUMNS: &[Column] = &[Plain("module"), Plain("function"), Plain("time"), Plain("share")];

pub fn table(dataset: &Dataset) -> Table {
    let mut rows = Vec::new();
    for point in &dataset.points {
        let about = Row::about(point);
        rows.extend(hotspots(point).iter().enumerate().map(|(place, spot)| Row {
            minor: place >= TOP,
            ..about.with(cells![spot.function.module, spot.function.name, spot.time, spot.share])
        }));
    }
    Table::new("hotspots", COLUMNS, rows).or_note(NO_PROFILE)
}
