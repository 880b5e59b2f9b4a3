//! The charts that several campaigns share.

use indexmap::IndexMap;

use super::doubts::Doubts;
use super::figure::data::{FigureData, Y};
use super::figure::{CAMPAIGN, NamedDataset};
use super::section::{Html, Limit, Section};
use super::{Report, chart, facets};

const LIMIT: Limit = Limit { max_items: 6, max_bytes: 500_000, noun: "chart", command: "plot" };

pub fn section<'r>(report: &'r Report, all: &[NamedDataset]) -> Result<Section<'r>, String> {
    let introduction = "Each curve has its own baseline, and bars are 95% intervals. `scalerun compare` tests the differences.";
    let mut section = Section::new(report, "together", "The campaigns together", introduction);
    if let Some(only) = &report.dataset.only {
        section.note(&format!("Only the runs for which {only}."));
    }
    let mut by_case: IndexMap<_, Vec<NamedDataset>> = IndexMap::new();
    // A search has no matrix to draw, and its own part has its finalists.
    all.iter()
        .filter(|named| named.1.question.kind.is_matrix())
        .for_each(|named| by_case.entry(&named.1.case).or_default().push(named.clone()));
    let alternatives = [report.alternatives.clone(), vec![CAMPAIGN.into()]].concat();
    for datasets in by_case.values().filter(|datasets| datasets.len() > 1) {
        let mut charts = Vec::new();
        for y in [Y::Main, Y::Speedup, Y::Efficiency] {
            match FigureData::gather(datasets, None, &y) {
                Ok(data) if y == Y::Main || !data.is_by_size => {
                    let traces = data.traces.iter().map(|trace| (trace.params.clone(), trace.clone()));
                    let facets = facets::split(traces.collect(), &alternatives).into_iter().enumerate();
                    charts.extend(facets.map(|(place, facet)| {
                        let traces = facet.members.into_iter().map(|member| member.item).collect();
                        (place, data.with_traces(traces))
                    }));
                }
                Err(error) if y == Y::Main => {
                    section.note(&format!("Not drawn together: {}.", error.message))
                }
                _ => {}
            }
        }
        let doubts = Vec::from_iter(datasets.iter().map(|(_, dataset)| Doubts::of(dataset)));
        charts.sort_by_key(|(place, _)| *place);
        section.list(
            "figures",
            Limit { max_items: 3 * LIMIT.max_items, ..LIMIT },
            charts.iter().map(|(_, data)| figure(report, data, &data.doubts(datasets, &doubts))),
        )?;
    }
    if by_case.values().all(|datasets| datasets.len() == 1) {
        section.note("Not drawn together: the campaigns have no full matrix in common.");
    }
    Ok(section)
}

fn figure(report: &Report, data: &FigureData, doubts: &[String]) -> Html {
    let chart = data.draw(chart::canvas::Room::IN_REPORT, [None, None], &|params| report.filter.tag(params));
    report.doubted_figure(&data.title(), &data.held(), doubts, &chart)
}
