//! Makes the table of a view, for one dataset, a campaign's cases or several campaigns.

use crate::analysis::table::{Rows, ViewTable};
use crate::analysis::{View, campaign_names, exclusion, search, views, words};
use crate::model::dataset::Dataset;

fn table(view: View, dataset: &Dataset, rows: Rows) -> ViewTable {
    let mut table = match view {
        View::Findings => super::findings::table(dataset),
        View::Summary => views::listing::summary(dataset, rows),
        View::Runs => views::listing::runs(dataset, rows),
        View::Values => views::listing::values(dataset),
        View::Scaling => views::scaling::table(dataset),
        View::Fits => views::fits::table(dataset),
        View::Variants => views::variants::table(dataset, rows),
        View::Effects => views::effects::table(dataset, rows),
        View::Ranking => views::ranking::table(dataset, rows),
        View::Tradeoffs => views::tradeoffs::table(dataset),
        View::References => views::references::table(dataset),
        View::Threads => views::threads::table(dataset),
        View::Balance => views::balance::table(dataset),
        View::Hotspots => views::hotspots::table(dataset),
        View::Functions => views::functions::table(dataset),
        View::Counters => views::counters::table(dataset),
        View::Model => views::model::table(dataset),
        View::Efficiency => views::efficiency::table(dataset),
        View::Losses => views::losses::table(dataset),
        View::Mpi => views::mpi::table(dataset),
        View::Phases => views::phases::table(dataset),
        View::Search => views::search::finalists(dataset),
        View::Commits => views::history::commits(dataset),
        View::Changes => views::history::changes(dataset),
        View::Importance => views::search::importance(dataset),
    };
    let needs_a_matrix = matches!(
        view,
        View::Scaling
            | View::Fits
            | View::Variants
            | View::Effects
            | View::Ranking
            | View::Tradeoffs
            | View::Functions
            | View::Losses
    );
    if needs_a_matrix && dataset.question.kind.is_search() {
        table.notes = vec![search::NO_MATRIX.to_owned()];
    } else if !matches!(view, View::Search | View::Importance) {
        views::missing::explain(view, dataset, &mut table);
    }
    table.notes.extend(exclusion::note(dataset));
    table.notes.extend(dataset.import_note().map(|note| words::printable(&note)));
    table
}

pub fn view(view: View, dataset: &Dataset) -> ViewTable {
    table(view, dataset, Rows::all())
}

/// Gives a view's first rows. The views that grow with the runs or their values only count the rows beyond `most`.
pub fn start_of_view(view: View, dataset: &Dataset, most: usize) -> ViewTable {
    table(view, dataset, Rows::up_to(most))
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
        all.notes.extend(table.notes.iter().map(|note| format!("{}: {note}", words::printable(&name))));
        table.rows.iter_mut().for_each(|row| row.campaign = Some(name.clone()));
        all.rows.extend(table.rows);
    }
    all
}
