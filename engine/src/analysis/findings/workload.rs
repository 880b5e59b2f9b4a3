//! Signs that a study asks the wrong question: a problem size that it takes for a variant, or lets grow with the cores.

use std::collections::HashMap;

use serde::Serialize;

use super::{Claim, Finding};
use crate::analysis::gate::{Decision, Obstacle};
use crate::analysis::grid::Grid;
use crate::analysis::names::{is_resource_name, is_size_name, names_the_work};
use crate::analysis::series::{self, ValueKey};
use crate::analysis::stats;
use crate::analysis::sweeps::{self, Sweep};
use crate::analysis::views::{scaling, variants};
use crate::model::dataset::{Axis, Dataset, Point, growing_size_warning};
use crate::model::measure::{Better, Warning};
use crate::model::value::Value;

/// A time follows the amount of work only if it grows with at least this power of an axis.
const POWER: f64 = 0.5;
/// A time follows the amount of work only if it grows by this factor in all.
const GROWTH: f64 = 1.5;
/// A smaller number that follows the ranks or threads is more likely the side of a process grid.
const SMALLEST_SIZE: f64 = 32.0;

/// An axis that `workload` does not name, but probably should.
#[derive(Clone, Debug, Serialize)]
pub struct Suspect {
    pub axis: String,
    pub sign: Sign,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    SelectsInput,
    /// Its variants set this size.
    SetsSize(String),
    /// Its variants grow a size with the cores, which the finding on their curve tells.
    GrowsWithCores,
    /// It has the name of a size, or the time follows it. The figure is the time at its largest value over that at
    /// its smallest.
    IsSize(Option<f64>),
}

/// An option such as `--size` or `-in`, to which the axis's values give different arguments.
fn option_that_sets_the_work(axis: &Axis) -> Option<String> {
    let mut first_arguments: HashMap<String, String> = HashMap::new();
    axis.values.iter().find_map(|value| {
        let text = value.to_string();
        let words = Vec::from_iter(text.split([' ', '=']));
        let options = words
            .windows(2)
            .filter(|pair| pair[0].starts_with('-') && names_the_work(pair[0].trim_start_matches('-')));
        let mut differing = options.filter(|pair| {
            first_arguments.entry(pair[0].to_owned()).or_insert(pair[1].to_owned()) != pair[1]
        });
        differing.next().map(|pair| pair[0].to_owned())
    })
}

pub fn suspects(dataset: &Dataset) -> Vec<Suspect> {
    if dataset.question.has_no_workload {
        return Vec::new();
    }
    let grid = Grid::new(dataset);
    let sign = |number: usize| {
        let axis = &dataset.axes[number];
        let is_setting = axis.name.starts_with("env.")
            || ["nodes", "ranks", "ranks_per_node", "threads", "gpus"].contains(&&*axis.name);
        if is_setting {
            return None;
        }
        let lines = grid.lines(&[number], true);
        if lines.iter().any(|line| growing_size(dataset, line).is_some()) {
            return Some(Sign::GrowsWithCores);
        }
        if dataset.question.input_axes.iter().any(|name| **name == *axis.name) {
            return Some(Sign::SelectsInput);
        }
        let is_numeric = axis.values.iter().all(|value| value.as_number().is_some_and(|it| it >= 0.0));
        let growth =
            lines.iter().filter(|_| is_numeric).filter_map(|line| time_follows(dataset, &axis.name, line));
        let growth = Vec::from_iter(growth);
        if let Some(option) = option_that_sets_the_work(axis) {
            return Some(Sign::SetsSize(option));
        }
        if names_the_work(&axis.name) || !growth.is_empty() && growth.iter().all(|growth| growth.is_like_work)
        {
            let factor = stats::median(growth.iter().map(|growth| growth.factor));
            return Some(Sign::IsSize(factor.filter(|factor| *factor > 1.0 && factor.is_finite())));
        }
        let line = lines.first()?;
        let largest = |name: &str| {
            line.iter()
                .filter_map(|&index| dataset.points[index].params.get(name)?.as_number())
                .fold(0.0, f64::max)
        };
        let mut sizes = dataset.points[line[0]].params.keys().filter(|name| is_size_name(name));
        let size =
            sizes.find(|name| largest(name) >= SMALLEST_SIZE && sweeps::varies(dataset, line, name))?;
        Some(Sign::SetsSize(size.to_string()))
    };
    let suspect =
        |number: usize| Some(Suspect { sign: sign(number)?, axis: dataset.axes[number].name.to_string() });
    variants::axes(dataset, &grid).into_iter().filter_map(suspect).collect()
}

pub fn findings(suspects: Vec<Suspect>) -> impl Iterator<Item = Finding> {
    suspects.into_iter().filter(|suspect| !matches!(suspect.sign, Sign::GrowsWithCores)).map(|suspect| {
        let decision = Decision::withheld_by(Obstacle::Workload { name: suspect.axis.clone(), grows: false });
        Finding::new(Claim::Workload(suspect), decision, 0.0)
    })
}

struct Growth {
    /// How much the time grows from the smallest value to the largest.
    factor: f64,
    /// The time rises at every step, and steeply.
    is_like_work: bool,
}

/// How the time grows along a line of points, if two have results. A rate counts as the time that it stands for.
fn time_follows(dataset: &Dataset, axis: &str, line: &[usize]) -> Option<Growth> {
    let measured = line.iter().filter_map(|&index| {
        let point = &dataset.points[index];
        let series = series::of_metric(point, &dataset.question.metric).pop()?;
        let median = stats::median(series.values)?;
        let time = if series.better == Better::Lower { median } else { median.recip() };
        Some((point.params.get(axis)?.as_number()?, time))
    });
    let mut measured = Vec::from_iter(measured);
    measured.sort_by(|a, b| a.0.total_cmp(&b.0));
    let [(smallest, shortest), .., (largest, longest)] = measured.as_slice() else { return None };
    // Levels of refinement count from zero.
    let span = if *smallest == 0.0 { largest + 1.0 } else { largest / smallest };
    let factor = longest / shortest;
    let is_steep = factor >= span.powf(POWER).max(GROWTH) && factor.is_finite();
    Some(Growth { factor, is_like_work: is_steep && measured.is_sorted_by(|a, b| a.1 < b.1) })
}

/// The parameters with which a study counts resources in its own way, such as `workers`.
fn own_counts(dataset: &Dataset) -> impl Iterator<Item = &str> {
    let named = dataset.axes.iter().map(|axis| &*axis.name).filter(|name| is_resource_name(name));
    dataset.question.over.as_deref().filter(|over| !names_the_work(over)).into_iter().chain(named)
}

/// The size that grows with the cores along these points, although the study says that its problem is fixed. It is a
/// derived parameter or a variant's field.
pub fn growing_size<'a>(dataset: &'a Dataset, points: &[usize]) -> Option<&'a str> {
    if dataset.question.is_weak() || dataset.question.has_no_workload {
        return None;
    }
    let resource = sweeps::resource(dataset, points);
    let mut counts = [resource].into_iter().chain(own_counts(dataset));
    let counted = counts.find(|name| sweeps::varies(dataset, points, name))?;
    let points = || points.iter().map(|&index| &dataset.points[index]);
    let cores = |point: &Point| scaling::size(point, counted);
    let by_cores = |a: &&Point, b: &&Point| cores(a).total_cmp(&cores(b));
    let smallest = points().min_by(by_cores).filter(|smallest| cores(smallest) > 0.0)?;
    let largest = points().max_by(by_cores).filter(|largest| cores(largest) > cores(smallest))?;
    let more_cores = cores(largest) / cores(smallest);
    // Fields come with variants, so some name among the parameters must differ.
    let has_variants = dataset.axes.iter().any(|axis| {
        let [small, large] = [smallest, largest].map(|point| point.params.get(&axis.name));
        matches!(small, Some(Value::Text(_))) && small != large
    });
    let grows = |name: &str| {
        let [small, large] = [smallest, largest].map(|point| point.params.get(name));
        if dataset.question.growing_sizes.iter().any(|size| size == name) {
            return Some(small.map(ValueKey) != large.map(ValueKey));
        }
        let (small, large) = (small?.as_number()?, large?.as_number()?);
        let shape = largest.shape;
        let counts = [shape.nodes, shape.ranks, shape.ranks_per_node, shape.threads].map(f64::from);
        let is_count = counts.contains(&large)
            || [shape.cores() as f64, shape.total_gpus() as f64, cores(largest)].contains(&large);
        // The size may be a volume, or the side of a square or a cube.
        let keeps_pace = (1..=3).any(|power| ((large / small).powi(power) / more_cores).ln().abs() < 0.1);
        let is_size =
            large > small && large >= SMALLEST_SIZE && !is_count && (is_size_name(name) || keeps_pace);
        // The plan does not look at fields, nor at what follows from a count of the study's own.
        let is_unknown = has_variants || counted != resource && dataset.imported_from.is_none();
        Some(is_unknown && is_size && name != "cpus_per_rank" && !is_resource_name(name))
    };
    largest.params.keys().map(|name| &**name).find(|name| grows(name) == Some(true))
}

/// Gives each warning with the points whose successful runs are to carry it.
pub fn growing_sizes(dataset: &Dataset) -> Vec<(Vec<usize>, Warning)> {
    let size = |point: &Point| (point.shape.cores(), point.shape.total_gpus());
    if own_counts(dataset).next().is_none()
        && dataset.current().all(|(_, point)| size(point) == size(&dataset.points[0]))
    {
        return Vec::new();
    }
    let warned = |sweep: Sweep| {
        let is_over_gpus = sweeps::resource(dataset, &sweep.points) != "cores";
        let message = growing_size_warning(growing_size(dataset, &sweep.points)?, is_over_gpus);
        Some((sweep.points, Warning::new("size_grows", message)))
    };
    sweeps::find(dataset, &Grid::new(dataset)).into_iter().filter_map(warned).collect()
}
