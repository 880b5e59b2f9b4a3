//! The main metric against a cost, with the front of the points that no other beats in both.

use super::chart::canvas::{Room, style_of};
use super::chart::lines::{self, ChartLine, Guide, Mark};
use super::chart::{self, Canvas, Datum, NEUTRAL, STYLES, Spacing};
use super::section::{Limit, Section};
use super::{Report, facets};
use crate::analysis::views::tradeoffs::{self, Candidate, Front};
use crate::analysis::{View, words};
use crate::model::dataset::Dataset;
use crate::model::value::{Params, describe};

const LIMIT: Limit =
    Limit { max_items: 4, max_bytes: 300_000, noun: "chart", command: "results --view tradeoffs" };
/// Only so many of the beaten points are drawn, the fastest first.
const MAX_BEATEN: usize = 200;

/// It is empty unless the study names a `cost`.
pub fn section<'r>(report: &'r Report) -> Result<Section<'r>, String> {
    let dataset = report.dataset;
    let introduction = "The line joins the points that no other beats in both the main metric and the cost.";
    let mut section = Section::new(report, "tradeoffs", "Trade-offs", introduction);
    let Some(cost) = &dataset.question.cost else { return Ok(section) };
    let mut fronts = tradeoffs::fronts(dataset, &dataset.question.metric, cost);
    fronts.retain(|front| front.candidates.len() > 1);
    let figures = fronts.iter().map(|front| {
        let axes = axis_titles(front);
        let tag = |params: &Params| report.filter.tag(params);
        let chart = draw(
            dataset,
            front,
            Room::IN_REPORT,
            [(Spacing::Close, &axes[0]), (Spacing::Close, &axes[1])],
            &tag,
        );
        report.figure(&title(front), &held(dataset, front), &chart)
    });
    section.list("figures", LIMIT, figures)?;
    if !fronts.is_empty() {
        section.table(View::Tradeoffs, "The front")?;
    }
    Ok(section)
}

pub fn title(front: &Front) -> String {
    let series = &front.fastest().series;
    format!("{} against {}", words::series(series.metric, series.labels), front.cost_metric)
}

pub fn axis_titles(front: &Front) -> [String; 2] {
    let series = &front.fastest().series;
    [chart::titled(front.cost_metric, front.cost_unit), chart::titled(series.metric, series.unit)]
}

/// The swept axes on which all its points agree.
pub fn held(dataset: &Dataset, front: &Front) -> Params {
    dataset.swept(&facets::shared(front.candidates.iter().map(|it| &*it.point.params)))
}

/// The legend names the front's points while they are few enough to tell apart.
pub fn draw(
    dataset: &Dataset,
    front: &Front,
    room: Room,
    [x, y]: [lines::TitledAxis; 2],
    tag: &dyn Fn(&Params) -> String,
) -> Canvas {
    let held = held(dataset, front);
    let dot = |it: &Candidate, style: usize, is_named: bool| {
        let mut params = dataset.coordinates(it.point);
        params.retain(|name, _| !held.contains_key(name));
        let about = format!("{}: {}", describe(&params), words::quantity(it.cost.value, front.cost_unit));
        let datum = Datum { unit: it.series.unit.map(str::to_owned), ..Datum::exactly(it.mean.value) };
        ChartLine {
            name: if is_named { describe(&params) } else { String::new() },
            style,
            tag: tag(&params),
            marks: vec![Mark { x: it.cost.value, datum, about, tag: String::new() }],
        }
    };
    let is_named = front.members().count() <= 2 * STYLES;
    let beaten = front.candidates.iter().filter(|it| !it.is_on_front).take(MAX_BEATEN);
    let mut dots = Vec::from_iter(beaten.map(|it| dot(it, NEUTRAL, false)));
    if let Some(first) = dots.first_mut() {
        first.name = "beaten in both".to_owned();
    }
    let members = front.members().enumerate();
    dots.extend(members.map(|(number, it)| dot(it, if is_named { style_of(number) } else { 0 }, is_named)));
    let points = front.members().map(|it| (it.cost.value, it.mean.value)).collect();
    let line = Guide { name: "front".into(), tip: "front".into(), fits: None, tag: String::new(), points };
    lines::draw_in(room, x, y, &dots, &[line])
}
