//! Decides which points lie on one scaling curve, before looking at any result.

use std::sync::Arc;

use super::grid::Grid;
use super::names::is_resource_name;
use crate::model::dataset::{Axis, Dataset, Point};
use crate::model::value::{Params, Value};
use crate::plan::shape::TOTAL_GPUS;

/// Points that differ only along `over`, all under one profiler.
#[derive(Clone, Debug)]
pub struct Sweep {
    pub over: Arc<str>,
    /// The axes that move along it: `over`, or those that a derived `over` follows.
    pub axes: Vec<usize>,
    /// The indices of its points, in the matrix's order.
    pub points: Vec<usize>,
}

impl Sweep {
    /// The axes that are held fixed.
    pub fn fixed(&self, dataset: &Dataset) -> Params {
        let first = &dataset.points[self.points[0]];
        let held = dataset.axes.iter().enumerate().filter(|(axis, _)| !self.axes.contains(axis));
        held.filter_map(|(_, axis)| Some((axis.name.clone(), first.params.get(&axis.name)?.clone())))
            .collect()
    }
}

pub fn find(dataset: &Dataset, grid: &Grid) -> Vec<Sweep> {
    find_over(dataset, grid, dataset.question.over.as_deref())
}

/// Finds the sweeps along `over`, or without it, along each axis that changes the cores or counts another resource.
pub fn find_over(dataset: &Dataset, grid: &Grid, over: Option<&str>) -> Vec<Sweep> {
    let swept = || (0..dataset.axes.len()).filter(|&axis| dataset.axes[axis].values.len() > 1);
    let along = |over: &Arc<str>, axes: Vec<usize>, changing: &str| -> Vec<Sweep> {
        let lines = grid.lines(&axes, true).into_iter().filter_map(|line| on_curve(dataset, line, changing));
        lines.map(|points| Sweep { over: over.clone(), axes: axes.clone(), points }).collect()
    };
    let Some(over) = over else {
        let of_axis = |axis: usize| {
            let Axis { name, values } = &dataset.axes[axis];
            let counts =
                is_resource_name(name) && values.iter().all(|it| it.as_number().is_some_and(|it| it > 0.0));
            along(name, vec![axis], if counts { name } else { "cores" })
        };
        // Where the ranks are not known, more threads for each may well be the same cores.
        let is_size = |axis: &usize| &*dataset.axes[*axis].name != "threads" || !dataset.lacks_cores();
        return swept().filter(is_size).flat_map(of_axis).collect();
    };
    if is_whole_size(over) {
        let changing =
            over_all_layouts(dataset, grid).into_iter().filter(|it| varies(dataset, &it.points, over));
        return changing.map(|sweep| Sweep { over: over.into(), ..sweep }).collect();
    }
    let name = over.into();
    let axes = match dataset.axes.iter().position(|axis| axis.name == name) {
        Some(axis) => vec![axis],
        None => swept().filter(|&axis| !along(&name, vec![axis], over).is_empty()).collect(),
    };
    along(&name, axes, over)
}

/// Whether the name is that of a size which many layouts can have.
pub fn is_whole_size(name: &str) -> bool {
    name == "cores" || name == TOTAL_GPUS
}

/// The points of a line that lie on a curve, if `changing` changes along it. A run without GPUs is another program than
/// one with them, and has no place on their curve.
fn on_curve(dataset: &Dataset, line: Vec<usize>, changing: &str) -> Option<Vec<usize>> {
    let of_gpus = if changing == "cores" || changing == "gpus" { along_gpus(dataset, &line) } else { None };
    of_gpus.or_else(|| varies(dataset, &line, changing).then_some(line))
}

/// Those of the points that have GPUs, if they differ in their number.
fn along_gpus(dataset: &Dataset, points: &[usize]) -> Option<Vec<usize>> {
    let has_gpus = |index: &usize| {
        parameter(&dataset.points[*index], TOTAL_GPUS)
            .and_then(|it| it.as_number())
            .is_some_and(|it| it > 0.0)
    };
    Some(Vec::from_iter(points.iter().copied().filter(has_gpus))).filter(|it| varies(dataset, it, TOTAL_GPUS))
}

/// What efficiency along these points is taken against: the GPUs where their number changes, and else the cores.
pub fn resource(dataset: &Dataset, points: &[usize]) -> &'static str {
    if along_gpus(dataset, points).is_some_and(|found| found.len() == points.len()) {
        TOTAL_GPUS
    } else {
        "cores"
    }
}

/// The points that differ only in their layout of nodes, ranks, threads and GPUs, however many axes it takes to say it.
pub fn over_all_layouts(dataset: &Dataset, grid: &Grid) -> Vec<Sweep> {
    let axes = layout_axes(dataset, grid);
    let lines = grid.lines(&axes, true).into_iter().filter_map(|line| on_curve(dataset, line, "cores"));
    lines
        .filter(|points| !dataset.lacks_cores() || resource(dataset, points) == TOTAL_GPUS)
        .map(|points| Sweep { over: resource(dataset, &points).into(), axes: axes.clone(), points })
        .collect()
}

/// The indices of the axes that change the nodes, ranks, threads or the number of GPUs.
pub fn layout_axes(dataset: &Dataset, grid: &Grid) -> Vec<usize> {
    let changes_size =
        |line: &Vec<usize>| varies(dataset, line, "cores") || along_gpus(dataset, line).is_some();
    let is_layout = |axis: &usize| {
        let Axis { name, values } = &dataset.axes[*axis];
        let counts_gpus = &**name == "gpus" && values.iter().all(|it| it.as_number() > Some(0.0));
        let names_layout = counts_gpus || ["nodes", "ranks", "ranks_per_node", "threads"].contains(&&**name);
        values.len() > 1 && (names_layout || grid.lines(&[*axis], true).iter().any(changes_size))
    };
    (0..dataset.axes.len()).filter(is_layout).collect()
}

pub fn varies(dataset: &Dataset, points: &[usize], name: &str) -> bool {
    let mut values = points.iter().map(|&index| parameter(&dataset.points[index], name));
    let first = values.next();
    values.any(|value| Some(value) != first)
}

pub fn has_value(point: &Point, name: &str, value: &Value) -> bool {
    parameter(point, name).is_some_and(|own| super::series::ValueKey(&own) == super::series::ValueKey(value))
}

/// A parameter, or a part of the shape that the spec left to follow from the others.
pub fn parameter(point: &Point, name: &str) -> Option<Value> {
    let shape = point.shape;
    let number = match name {
        "cores" => shape.cores(),
        "nodes" => shape.nodes.into(),
        "ranks" => shape.ranks.into(),
        "ranks_per_node" => shape.ranks_per_node.into(),
        "threads" => shape.threads.into(),
        "gpus" if !point.params.contains_key(name) => shape.gpus.into(),
        TOTAL_GPUS if !point.params.contains_key(name) => shape.total_gpus(),
        "cpus_per_rank" if !point.params.contains_key(name) => shape.threads.into(),
        _ => return point.params.get(name).cloned(),
    };
    i64::try_from(number).ok().map(Value::Int)
}
