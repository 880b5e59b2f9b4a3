//! What one run costs in node-hours, core-hours and GPU-hours.

use serde::Serialize;

use super::names::is_resource_name;
use super::series;
use super::stats::estimate::{Estimate, Origin};
use crate::model::dataset::{Dataset, Point, Run, Shape};
use crate::model::measure::{Better, Measurement, shared};
use crate::model::role::Role;
use crate::plan::shape::SHAPE_NAMES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Hours {
    #[serde(rename = "node_hours")]
    Node,
    #[serde(rename = "core_hours")]
    Core,
    #[serde(rename = "gpu_hours")]
    Gpu,
}

impl Hours {
    pub const ALL: [Self; 3] = [Self::Node, Self::Core, Self::Gpu];

    pub fn name(self) -> &'static str {
        match self {
            Self::Node => "node_hours",
            Self::Core => "core_hours",
            Self::Gpu => "gpu_hours",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|hours| hours.name() == name)
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Node => "node-hours",
            Self::Core => "core-hours",
            Self::Gpu => "GPU-hours",
        }
    }

    /// The kind that a centre would charge this study in.
    pub fn charged(dataset: &Dataset) -> Self {
        let any = |holds: fn(&Shape) -> bool| dataset.current().any(|(_, point)| holds(&point.shape));
        if any(|shape| shape.gpus > 0) {
            Self::Gpu
        } else if any(|shape| shape.nodes > 1) {
            Self::Node
        } else {
            Self::Core
        }
    }
}

/// How many nodes, cores and GPUs a run holds, as far as that is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Footprint {
    pub nodes: Option<f64>,
    pub cores: Option<f64>,
    pub gpus: Option<f64>,
}

impl Footprint {
    pub fn of(dataset: &Dataset, point: &Point) -> Self {
        // A program that starts its `workers` itself holds more than the one core that the study states.
        let counts_resources = |name: &str| {
            (is_resource_name(name) || dataset.question.over.as_deref() == Some(name))
                && !dataset.question.workload.iter().any(|axis| axis == name)
        };
        if point.params.keys().any(|name| counts_resources(name))
            && !SHAPE_NAMES.iter().any(|name| point.params.contains_key(*name))
            && point.shape == Shape::default()
        {
            return Self::default();
        }
        // An import knows only what its columns say: 4096 ranks were not on one node, nor had 64 nodes one core each.
        let is_known = |names: &[&str]| {
            dataset.imported_from.is_none() || names.iter().any(|name| point.params.contains_key(*name))
        };
        let shape = point.shape;
        let has_cores = is_known(&["ranks", "ranks_per_node", "threads", "cores"]);
        let cpus_per_rank = point.params.get("cpus_per_rank").and_then(|value| value.as_number());
        Self {
            nodes: is_known(&["nodes", "ranks_per_node"]).then_some(f64::from(shape.nodes)),
            cores: has_cores
                .then(|| f64::from(shape.ranks) * cpus_per_rank.unwrap_or(f64::from(shape.threads))),
            gpus: (shape.gpus > 0).then(|| f64::from(shape.nodes) * f64::from(shape.gpus)),
        }
    }

    fn count(&self, kind: Hours) -> Option<f64> {
        match kind {
            Hours::Node => self.nodes,
            Hours::Core => self.cores,
            Hours::Gpu => self.gpus,
        }
    }

    /// The cost of one second.
    pub fn rate(&self, kind: Hours) -> Option<f64> {
        Some(self.count(kind)? / 3600.0)
    }
}

/// The cost of many steps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Total {
    /// Seconds are summed, since whole ones add up without rounding.
    seconds: [f64; Hours::ALL.len()],
}

impl Total {
    pub fn add(&mut self, footprint: Footprint, seconds: f64) {
        for kind in Hours::ALL {
            self.seconds[kind as usize] += seconds * footprint.count(kind).unwrap_or(0.0);
        }
    }

    pub fn hours(&self, kind: Hours) -> f64 {
        self.seconds[kind as usize] / 3600.0
    }
}

/// The seconds in one unit of a metric, if it is a plain duration. A time without a unit is taken to be in seconds.
pub fn seconds_in(metric: &str, unit: Option<&str>) -> Option<f64> {
    if Role::of(metric, unit, Better::Lower) != Role::Time {
        return None;
    }
    match unit {
        None if metric.contains("per") => None,
        None | Some("s" | "sec" | "secs" | "second" | "seconds") => Some(1.0),
        Some("us" | "µs" | "μs" | "usec") => Some(1e-6),
        Some("ms" | "msec") => Some(1e-3),
        Some("min" | "mins" | "minute" | "minutes") => Some(60.0),
        Some("h" | "hr" | "hrs" | "hour" | "hours") => Some(3600.0),
        Some("d" | "day" | "days") => Some(86_400.0),
        Some(_) => None,
    }
}

/// How long a run held its resources: its wall time, or the main metric if that is a longer duration.
fn seconds_of_run(run: &Run, main_metric: &str) -> Option<f64> {
    // CPU times are sums over the cores.
    let is_elapsed = !["user", "system", "cpu"].iter().any(|word| main_metric.contains(word));
    let counts = |value: &&Measurement| {
        value.labels.is_empty()
            && value.better == Better::Lower
            && (value.metric == shared::WALL_TIME || is_elapsed && value.metric == main_metric)
    };
    let seconds = |value: &Measurement| Some(value.value * seconds_in(&value.metric, value.unit())?);
    run.values.iter().filter(counts).filter_map(seconds).reduce(f64::max)
}

/// The seconds of each of a point's samples, with their estimate.
pub fn durations(dataset: &Dataset, point: &Point) -> Option<(Vec<f64>, Estimate)> {
    let timed = |run: &Run| Some((seconds_of_run(run, &dataset.question.metric)?, Origin::of(run)));
    let (values, origins): (Vec<_>, Vec<_>) = point.samples().filter_map(timed).unzip();
    let estimate = Estimate::of(&values, &origins, Better::Lower, dataset.question.statistic)?;
    Some((values, estimate))
}

/// The cost of one run of a point.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub seconds: Option<f64>,
    pub footprint: Footprint,
}

impl Cost {
    pub fn of(dataset: &Dataset, point: &Point) -> Self {
        let seconds = durations(dataset, point).map(|(_, estimate)| estimate.value);
        Self { seconds, footprint: Footprint::of(dataset, point) }
    }

    pub fn hours(&self, kind: Hours) -> Option<f64> {
        Some(self.seconds? * self.footprint.rate(kind)?)
    }
}

/// The cost of one run.
pub fn of_run(dataset: &Dataset, point: &Point, run: &Run, kind: Hours) -> Option<f64> {
    Some(seconds_of_run(run, &dataset.question.metric)? * Footprint::of(dataset, point).rate(kind)?)
}

/// Gives each run the metric of this name, if it names a kind of hours and the study has no such metric itself.
pub fn add_metric(dataset: &mut Dataset, name: &str) {
    let Some(kind) = Hours::named(name).filter(|_| !series::metrics(dataset).contains(name)) else { return };
    let mut points = std::mem::take(&mut dataset.points);
    for point in &mut points {
        let costs = Vec::from_iter(point.runs.iter().map(|run| of_run(dataset, point, run, kind)));
        for (run, cost) in point.runs.iter_mut().zip(costs) {
            run.values.extend(cost.map(|cost| Measurement::new(name, cost, None)));
        }
    }
    dataset.points = points;
}
