//! From a campaign's values to its answers. Pure: no files, no clock, no randomness.

pub mod adaptive;
pub use crate::model::dataset;
mod findings;
pub mod grid;
pub mod series;
pub mod stats;
pub mod sweeps;
pub mod table;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod views;
pub mod words;

use std::sync::Arc;

use dataset::{Dataset, Point, Run};
pub use findings::doubts::doubts;
pub use findings::findings;
use findings::{noise, provenance};
pub use table::Table;
pub use views::closing::closing_table;
pub use views::compare::{Comparison, compare};
use views::{
    balance, counters, fits, functions, hotspots, listing, missing, model, ranking, scaling, threads,
    variants,
};

use crate::measure::Warning;
use crate::state::State;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum View {
    /// Mean, spread and 95% interval of each metric at each point
    #[default]
    Summary,
    /// Each run's state, warnings and provenance
    Runs,
    /// Every measured value
    Values,
    /// Speedup and efficiency along each curve
    Scaling,
    /// Amdahl, USL and Gustafson fits of each curve
    Fits,
    /// Each variant against the baseline of its axis
    Variants,
    /// The points from best to worst, with ties
    Ranking,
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
}

impl View {
    fn table(self, dataset: &Dataset) -> Table {
        let mut table = match self {
            Self::Summary => listing::summary(dataset),
            Self::Runs => listing::runs(dataset),
            Self::Values => listing::values(dataset),
            Self::Scaling => scaling::table(dataset),
            Self::Fits => fits::table(dataset),
            Self::Variants => variants::table(dataset),
            Self::Ranking => ranking::table(dataset),
            Self::Threads => threads::table(dataset),
            Self::Balance => balance::table(dataset),
            Self::Hotspots => hotspots::table(dataset),
            Self::Functions => functions::table(dataset),
            Self::Counters => counters::table(dataset),
            Self::Model => model::table(dataset),
        };
        missing::explain(self, dataset, &mut table);
        table
    }
}

/// Each campaign is analysed on its own, and the rows follow one another.
pub fn view(view: View, datasets: &[Dataset]) -> Table {
    if let [only] = datasets {
        return view.table(only);
    }
    let mut all = view.table(&Dataset::default()).with_notes(Vec::new());
    for (dataset, name) in datasets.iter().zip(campaign_names(datasets)) {
        let table = view.table(dataset);
        all.notes.extend(table.notes.iter().map(|note| format!("{}: {note}", words::harmless(&name))));
        all.rows.extend(table.rows.into_iter().map(|row| table::Row { campaign: Some(name.clone()), ..row }));
    }
    all
}

/// `name/site`, with the campaign's place in the list where that is not enough to tell them apart.
pub fn campaign_names<'a>(datasets: impl IntoIterator<Item = &'a Dataset>) -> Vec<Arc<str>> {
    let names: Vec<_> =
        datasets.into_iter().map(|dataset| format!("{}/{}", dataset.name, dataset.site)).collect();
    let distinct = names.iter().enumerate().map(|(index, name)| {
        let is_shared = names.iter().filter(|other| *other == name).count() > 1;
        if is_shared { format!("{name}#{}", index + 1).into() } else { name.as_str().into() }
    });
    distinct.collect()
}

/// Adds the warnings that take more than one run to see: `noisy` and `mixed_provenance`.
pub fn annotate(dataset: &mut Dataset) {
    for point in &mut dataset.points {
        let warnings = noise::warnings(point, &dataset.question);
        if !warnings.is_empty() {
            let mut runs = Vec::from_iter(successes(point));
            for (place, warning) in warnings {
                let concerned = place.map_or(0..runs.len(), |place| place..place + 1);
                runs[concerned].iter_mut().for_each(|run| warn(run, &warning));
            }
        }
    }
    for (points, warning) in provenance::warnings(dataset) {
        for index in points {
            successes(&mut dataset.points[index]).for_each(|run| warn(run, &warning));
        }
    }
}

fn successes(point: &mut Point) -> impl Iterator<Item = &mut Run> {
    point.runs.iter_mut().filter(|run| run.outcome.state == State::Succeeded)
}

fn warn(run: &mut Run, warning: &Warning) {
    if !run.warnings.contains(warning) {
        run.warnings.push(warning.clone());
    }
}
