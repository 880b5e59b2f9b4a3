//! Signs that a study asks the wrong question: a problem size that it takes for a variant, or lets grow with the cores.

use crate::analysis::grid::Grid;
use crate::analysis::series::{self, ValueKey};
use crate::analysis::sweeps::{self, Sweep};
use crate::analysis::views::variants;
use crate::analysis::{stats, words};
use crate::model::dataset::{Dataset, Point, Scaling, growing_size_warning};
use crate::model::measure::{Better, Warning};

/// What people call the size of a problem.
const SIZE_NAMES: [&str; 16] = [
    "natoms",
    "nparticles",
    "ncells",
    "nelements",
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
/// A time follows the amount of work only if it grows with at least this power of an axis.
const POWER: f64 = 0.5;
/// A time follows the amount of work only if it grows by this factor in all.
const GROWTH: f64 = 1.5;

/// The axes of numbers that `workload` does not name, but probably should.
pub fn suspects(dataset: &Dataset) -> Vec<String> {
    let grid = Grid::new(dataset);
    let is_suspect = |number: &usize| {
        let axis = &dataset.axes[*number];
        let is_setting = axis.name.starts_with("env.")
            || ["nodes", "ranks", "ranks_per_node", "threads", "gpus"].contains(&&*axis.name);
        if is_setting || !axis.values.iter().all(|value| value.as_number().is_some_and(|it| it >= 0.0)) {
            return false;
        }
        let lines = || grid.lines(&[*number], true).into_iter();
        let grows = || Vec::from_iter(lines().filter_map(|line| time_follows(dataset, &axis.name, &line)));
        SIZE_NAMES.contains(&axis.name.to_lowercase().as_str())
            || matches!(grows().as_slice(), all @ [_, ..] if all.iter().all(|growth| growth.is_like_work))
    };
    let numbers = variants::axes(dataset, &grid).into_iter().filter(is_suspect);
    numbers.map(|number| dataset.axes[number].name.to_string()).collect()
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

/// Says how much the axis changes the time, which the reader should learn even if it is no problem size.
fn evidence(dataset: &Dataset, name: &str) -> Option<String> {
    let number = dataset.axes.iter().position(|axis| *axis.name == *name)?;
    let lines = Grid::new(dataset).lines(&[number], true);
    let factor =
        stats::median(lines.iter().filter_map(|line| Some(time_follows(dataset, name, line)?.factor)))?;
    (factor > 1.0 && factor.is_finite()).then(|| {
        format!(" (its largest measured value takes {} as long as its smallest)", words::factor(factor))
    })
}

pub fn suggestion(dataset: &Dataset, suspects: &[String]) -> Option<String> {
    let looks = match suspects {
        [] => return None,
        [only] => {
            let evidence = evidence(dataset, only).unwrap_or_default();
            format!("{only} looks like a problem size{evidence}, so its values are not compared")
        }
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

/// Gives each warning with the points whose successful runs are to carry it.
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
