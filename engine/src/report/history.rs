//! The main metric along a tracked history, with its confirmed changes.

use super::chart::canvas::Room;
use super::figure::data::{FigureData, Y};
use super::section::{Limit, Section};
use super::{Report, facets};
use crate::analysis::View;
use crate::model::history::COMMIT;

const LIMIT: Limit =
    Limit { max_items: 12, max_bytes: 1_500_000, noun: "chart", command: "results --view commits" };

pub fn section<'r>(report: &'r Report) -> Result<Section<'r>, String> {
    let introduction = "Dashed lines are confirmed changes. Commits were measured at different times, so a step \
                        without such a line may be the machine's.";
    let mut section = Section::new(report, "history", "History", introduction);
    if let Ok(data) = FigureData::gather(&[(None, report.dataset)], Some(COMMIT), &Y::Main) {
        let traces = data.traces.iter().map(|trace| (trace.params.clone(), trace.clone()));
        let figures = facets::split(traces.collect(), &report.alternatives).into_iter().map(|facet| {
            let data = data.with_traces(facet.members.into_iter().map(|member| member.item).collect());
            let chart = data.draw(Room::IN_REPORT, [None, None], &|params| report.filter.tag(params));
            report.figure(&data.title(), &data.held(), &chart)
        });
        section.list("figures", LIMIT, figures)?;
    }
    section.table(View::Changes, "Confirmed changes")?;
    section.table(View::Commits, "Each measured commit")?;
    Ok(section)
}
