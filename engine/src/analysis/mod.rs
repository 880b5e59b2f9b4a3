//! From a campaign's values to its answers. Pure: no files, no clock, no randomness.

pub mod adaptive;
mod closing;
pub mod dataset;
pub mod fits;
mod grid;
mod listing;
pub mod ranking;
pub mod ratio;
pub mod scaling;
pub mod series;
pub mod stats;
mod sweeps;
pub mod table;
pub mod variants;
pub mod words;

use std::sync::Arc;

pub use closing::closing_table;
use dataset::Dataset;
pub use table::Table;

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
}

impl View {
    fn table(self, dataset: &Dataset) -> Table {
        match self {
            Self::Summary => listing::summary(dataset),
            Self::Runs => listing::runs(dataset),
            Self::Values => listing::values(dataset),
            Self::Scaling => scaling::table(dataset),
            Self::Fits => fits::table(dataset),
            Self::Variants => variants::table(dataset),
            Self::Ranking => ranking::table(dataset),
        }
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
pub fn campaign_names(datasets: &[Dataset]) -> Vec<Arc<str>> {
    let names: Vec<_> = datasets.iter().map(|dataset| format!("{}/{}", dataset.name, dataset.site)).collect();
    let distinct = names.iter().enumerate().map(|(index, name)| {
        let is_shared = names.iter().filter(|other| *other == name).count() > 1;
        if is_shared { format!("{name}#{}", index + 1).into() } else { name.as_str().into() }
    });
    distinct.collect()
}
