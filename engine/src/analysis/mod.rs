//! From a campaign's values to its answers. Pure: no files, no clock, no randomness.

pub mod adaptive;
pub mod columns;
pub mod compare;
pub mod exclusion;
mod findings;
pub mod grid;
mod hiding;
mod jobs;
pub mod labels;
pub mod search;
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

pub use compare::Comparison;
pub use findings::doubts::doubts;
pub use findings::findings;
use findings::{noise, provenance, workload};
use table::Rows;
pub use table::ViewTable;
pub use views::closing::closing_table;
pub use views::listing::essential_tables;
use views::{
    balance, counters, effects, fits, functions, hotspots, listing, missing, model, ranking, references,
    scaling, threads, variants,
};

use crate::model::dataset::{Dataset, Point, Question, Run};
use crate::model::measure::Warning;

/// Goes up when the same values give other figures or sentences, so that stored answers and reports are made anew.
pub const REVISION: u32 = 6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, clap::ValueEnum)]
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
    /// Amdahl and USL fits of each curve, and Gustafson fits in weak scaling
    Fits,
    /// Each variant against the baseline of its axis
    Variants,
    /// The same, pooled over all points
    Effects,
    /// The points from best to worst, with ties
    Ranking,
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
    /// Time, count and bytes of each MPI call at each point
    Mpi,
    /// Each phase that the program times itself, and how it scales
    Phases,
    /// A search's finalists, best first, from their fresh runs
    Search,
    /// How much each searched axis mattered
    Importance,
}

impl View {
    fn table(self, dataset: &Dataset, rows: Rows) -> ViewTable {
        let mut table = match self {
            Self::Summary => listing::summary(dataset, rows),
            Self::Runs => listing::runs(dataset, rows),
            Self::Values => listing::values(dataset),
            Self::Scaling => scaling::table(dataset),
            Self::Fits => fits::table(dataset),
            Self::Variants => variants::table(dataset, rows),
            Self::Effects => effects::table(dataset, rows),
            Self::Ranking => ranking::table(dataset, rows),
            Self::References => references::table(dataset),
            Self::Threads => threads::table(dataset),
            Self::Balance => balance::table(dataset),
            Self::Hotspots => hotspots::table(dataset),
            Self::Functions => functions::table(dataset),
            Self::Counters => counters::table(dataset),
            Self::Model => model::table(dataset),
            Self::Efficiency => views::efficiency::table(dataset),
            Self::Mpi => views::mpi::table(dataset),
            Self::Phases => views::phases::table(dataset),
            Self::Search => views::search::finalists(dataset),
            Self::Importance => views::search::importance(dataset),
        };
        let needs_a_matrix = matches!(
            self,
            Self::Scaling | Self::Fits | Self::Variants | Self::Effects | Self::Ranking | Self::Functions
        );
        if needs_a_matrix && dataset.question.kind.is_search() {
            table.notes = vec![search::NO_MATRIX.to_owned()];
        } else if !matches!(self, Self::Search | Self::Importance) {
            missing::explain(self, dataset, &mut table);
        }
        table.notes.extend(exclusion::note(dataset));
        table.notes.extend(dataset.import_note().map(|note| words::harmless(&note)));
        table
    }
}

pub fn view(view: View, dataset: &Dataset) -> ViewTable {
    view.table(dataset, Rows::all())
}

/// Gives a view's first rows. The views that grow with the runs or their values only count the rows beyond `most`.
pub fn start_of_view(view: View, dataset: &Dataset, most: usize) -> ViewTable {
    view.table(dataset, Rows::up_to(most))
}

/// Each case is analysed on its own, and the rows follow one another.
pub fn view_of_cases(view: View, cases: &[Dataset]) -> ViewTable {
    let mut all = self::view(view, &Dataset::default()).with_notes(Vec::new());
    for dataset in cases {
        let Some(case) = &dataset.case else { return self::view(view, dataset) };
        let mut table = self::view(view, dataset);
        table.name_case(case);
        all.notes.extend(table.notes);
        all.rows.extend(table.rows);
    }
    all
}

/// Each campaign, given as its cases, is analysed on its own, and the rows follow one another.
pub fn view_of_campaigns(view: View, campaigns: &[Vec<Dataset>]) -> ViewTable {
    if let [only] = campaigns {
        return view_of_cases(view, only);
    }
    let mut all = self::view(view, &Dataset::default()).with_notes(Vec::new());
    for (cases, name) in
        campaigns.iter().zip(campaign_names(campaigns.iter().filter_map(|cases| cases.first())))
    {
        let mut table = view_of_cases(view, cases);
        all.notes.extend(table.notes.iter().map(|note| format!("{}: {note}", words::harmless(&name))));
        table.rows.iter_mut().for_each(|row| row.campaign = Some(name.clone()));
        all.rows.extend(table.rows);
    }
    all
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
