//! Signs that a study asks the wrong question: a problem size that it takes for a variant, or lets grow with the cores.

use crate::analysis::grid::Grid;
use crate::analysis::series::{self, ValueKey};
use crate::analysis::stats;
use crate::analysis::sweeps::{self, Sweep};
use crate::analysis::views::variants;
use crate::model::dataset::{Dataset, Point, Scaling, growing_size_warning};
use crate::model::measure::{Better, Warning};

/// What people call the size of a problem.
const SIZE_NAMES: [&str; 12] = [
    "n",
    "nx",
    "ny",
    "nz",
    "size",
    "problem_size",
    "grid",
    "mesh",
    "cells",
    "atoms",
    "particles",
    "elements",
];
/// A time that grows with at least this power of an axis follows the amount of work,
const POWER: f64 = 0.5;
/// if it grows by this factor in all.
const GROWTH: f64 = 1.5;

/// The axes of numbers that `workload` does not name, but probably should.
pub fn suspects(dataset: &Dataset) -> Vec<String> {
    let grid = Grid::new(dataset);
    let is_suspect = |number: &usize| {
        let axis = &dataset.axes[*number];
        let is_setting = axis.name.starts_with("env.")
            || ["nodes", "ranks", "ranks_per_node", "threads", "gpus"].contains(&&*axis.name);
        if is_setting || !axis.values.iter().all(|value| value.as_number().is_some_and(|it| it > 0.0)) {
            return false;
        }
        let lines = || grid.lines(&[*number], true).into_iter();
        let grows = || Vec::from_iter(lines().filter_map(|line| time_follows(dataset, &axis.name, &line)));
        SIZE_NAMES.contains(&axis.name.to_lowercase().as_str())
            || matches!(grows().as_slice(), all @ [_, ..] if all.iter().all(|grows| *grows))
    };
    let numbers = variants::axes(dataset, &grid).into_iter().filter(is_suspect);
    numbers.map(|number| dataset.axes[number].name.to_string()).collect()
}

/// Whether the main metric is a time that rises at every step along the axis, and steeply. Absent without two results.
fn time_follows(dataset: &Dataset, axis: &str, line: &[usize]) -> Option<bool> {
    let measured = line.iter().filter_map(|&index| {
        let point = &dataset.points[index];
        let series = series::of_metric(point, &dataset.question.metric).pop()?;
        let time = if series.better == Better::Lower { stats::median(series.values)? } else { return None };
        Some((point.params.get(axis)?.as_number()?, time))
    });
    let mut measured = Vec::from_iter(measured);
    measured.sort_by(|a, b| a.0.total_cmp(&b.0));
    let [(smallest, shortest), .., (largest, longest)] = measured.as_slice() else { return None };
    let is_steep = longest / shortest >= (largest / smallest).powf(POWER).max(GROWTH);
    Some(is_steep && measured.is_sorted_by(|a, b| a.1 < b.1))
}

pub fn suggestion(suspects: &[String]) -> Option<String> {
    let looks = match suspects {
        [] => return None,
        [only] => format!("{only} looks like a problem size, so its values are not compared"),
        several => {
            format!("{} look like problem sizes, so their values are not compared", several.join(" and "))
        }
    };
    Some(format!(
        "{looks} here. If so, add `workload = {suspects:?}` to [analyze]; if not, see `--view effects`."
    ))
}

/// The derived size that grows with the cores along this sweep, although the study says that its problem is fixed.
pub fn growing_size<'a>(dataset: &'a Dataset, points: &[usize]) -> Option<&'a String> {
    if dataset.question.scaling == Scaling::Weak {
        return None;
    }
    let points = || points.iter().map(|&index| &dataset.points[index]);
    let cores = |point: &&Point| point.shape.cores();
    let (smallest, largest) = (points().min_by_key(cores)?, points().max_by_key(cores)?);
    dataset.question.growing_sizes.iter().find(|name| {
        let [small, large] = [smallest, largest].map(|point| point.params.get(name.as_str()).map(ValueKey));
        cores(&smallest) < cores(&largest) && small != large
    })
}

/// Warnings for all successful runs of these points.
pub fn growing_sizes(dataset: &Dataset) -> Vec<(Vec<usize>, Warning)> {
    if dataset.question.growing_sizes.is_empty() {
        return Vec::new();
    }
    let warned = |sweep: Sweep| {
        let message = growing_size_warning(growing_size(dataset, &sweep.points)?);
        Some((sweep.points, Warning::new("size_grows", message)))
    };
    sweeps::find(dataset, &Grid::new(dataset)).into_iter().filter_map(warned).collect()
}
