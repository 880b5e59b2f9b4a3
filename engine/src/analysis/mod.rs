//! From a campaign's values to its answers. Pure: no files, no clock, no randomness.

pub mod adaptive;
pub mod columns;
pub mod compare;
pub mod cost;
pub mod exclusion;
pub mod findings;
pub mod gate;
pub mod grid;
mod hiding;
pub mod history;
mod jobs;
pub mod labels;
pub mod names;
pub mod noise;
pub mod prediction;
pub mod provenance;
pub mod search;
pub mod series;
pub mod stats;
pub mod stopping;
pub mod sweeps;
pub mod table;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod views;
pub mod words;

use std::sync::Arc;

pub use compare::Comparison;
pub use findings::findings;
use findings::workload;
pub use table::ViewTable;
pub use views::closing::closing_table;
pub use views::listing::essential_tables;

use crate::model::dataset::{Dataset, Point, Question, Run};
use crate::model::measure::Warning;

/// Goes up when the same values give other figures or sentences, so that stored answers and reports are made anew.
pub const REVISION: u32 = 7;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum View {
    /// Mean, spread and 95% interval of each metric at each point
    #[default]
    Summary,
    /// The conclusions, each with its advice or what withholds it
    Findings,
    /// Each run's state, warnings and provenance
    Runs,
    /// Every measured value
    Values,
    /// Speedup and efficiency along each curve
    Scaling,
    /// Amdahl and USL fits of each curve, and Gustafson fits in weak scaling
    Fits,
    /// Each variant against the baseline of its axis
    Variants,
    /// The same, pooled over all points
    Effects,
    /// The points from best to worst, with ties
    Ranking,
    /// The points that no other beats in both the main metric and the cost
    Tradeoffs,
    /// Each point against the reference of each metric that has one
    References,
    /// Each thread's CPU time and allowed CPUs
    Threads,
    /// How evenly the threads of each point shared the work
    Balance,
    /// Time per function at each point
    Hotspots,
    /// Each function along each curve, and where it stops scaling
    Functions,
    /// Event counts and their rates per cycle
    Counters,
    /// Run time and power regressed on counter rates
    Model,
    /// Why it stops scaling: the factors of each point's efficiency
    Efficiency,
    /// Where the scaling is lost: the share of each timer, function or call, and what mending it would gain
    Losses,
    /// Time, count and bytes of each MPI call at each point
    Mpi,
    /// Each phase that the program times itself, and how it scales
    Phases,
    /// A search's finalists, best first, from their fresh runs
    Search,
    /// How much each searched axis mattered
    Importance,
    /// Each measured commit of a tracked history
    Commits,
    /// The confirmed steps of a tracked history
    Changes,
}

/// Names each campaign `name/site`, and adds its place in the list where that is not enough to tell them apart.
pub fn campaign_names<'a>(datasets: impl IntoIterator<Item = &'a Dataset>) -> Vec<Arc<str>> {
    let names: Vec<_> =
        datasets.into_iter().map(|dataset| format!("{}/{}", dataset.name, dataset.site)).collect();
    let distinct = names.iter().enumerate().map(|(index, name)| {
        let is_shared = names.iter().filter(|other| *other == name).count() > 1;
        if is_shared { format!("{name}#{}", index + 1).into() } else { name.as_str().into() }
    });
    distinct.collect()
}

/// Makes a dataset ready to be shown: it is judged by its true values, and its secrets are then hidden.
pub fn annotate(dataset: &mut Dataset) {
    judge(dataset);
    hiding::hide_secrets(dataset);
}

/// Marks the runs that `exclude` leaves out, and adds the warnings that take more than one run to see.
pub fn judge(dataset: &mut Dataset) {
    mark_rates(dataset);
    exclusion::mark(dataset);
    let slow_hosts = jobs::slow_hosts(dataset);
    for point in &mut dataset.points {
        warn_of_noise(point, &dataset.question);
        for (host, warning) in &slow_hosts {
            warn(point, |run| run.hosts().contains(&host.as_str()), warning);
        }
    }
    for (points, warning) in [provenance::warnings(dataset), workload::growing_sizes(dataset)].concat() {
        points.into_iter().for_each(|index| warn(&mut dataset.points[index], |_| true, &warning));
    }
}

/// Stored values have the direction that they were read with, and a release that knew no rates by their unit read some.
fn mark_rates(dataset: &mut Dataset) {
    let rates = Vec::from_iter(dataset.question.metrics.iter().filter(|metric| metric.is_rate));
    let values = dataset.points.iter_mut().flat_map(|point| &mut point.runs).flat_map(|run| &mut run.values);
    for value in values.filter(|value| rates.iter().any(|rate| value.metric == rate.name.as_str())) {
        value.better = crate::model::measure::Better::Higher;
    }
}

fn warn_of_noise(point: &mut Point, question: &Question) {
    for (repeat, warning) in noise::warnings(point, question) {
        warn(point, |run| repeat.is_none_or(|repeat| repeat == run.repeat), &warning);
    }
}

/// The point with only these of its runs, and with the warnings of noise that they give by themselves.
fn narrowed(point: &Point, runs: &[&Run], question: &Question) -> Point {
    let of_all = noise::warnings(point, question);
    let mut runs = Vec::from_iter(runs.iter().copied().cloned());
    runs.iter_mut().for_each(|run| run.warnings.retain(|own| of_all.iter().all(|(_, other)| own != other)));
    let mut narrowed =
        Point { runs, params: point.params.clone(), profiler: point.profiler.clone(), ..*point };
    warn_of_noise(&mut narrowed, question);
    narrowed
}

fn warn(point: &mut Point, is_concerned: impl Fn(&Run) -> bool, warning: &Warning) {
    for run in point.runs.iter_mut().filter(|run| run.is_sample() && is_concerned(run)) {
        if !run.warnings.contains(warning) {
            run.warnings.reserve_exact(1);
            run.warnings.push(warning.clone());
        }
    }
}
