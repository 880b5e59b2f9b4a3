//! The phases that the program timed itself: how long each takes at each point, and how each scales.

use indexmap::IndexMap;

use super::chart::Datum;
use super::chart::lines::{ChartLine, Mark};
use super::section::{Html, Limit, Section};
use super::stacks::{self, Stack, Stacked};
use super::{Report, page};
use crate::analysis::View;
use crate::analysis::views::phases;
use crate::analysis::views::scaling::{self, Curve};
use crate::model::value::describe;

const METRICS: Limit =
    Limit { max_items: 4, max_bytes: 500_000, noun: "metric", command: "results --view phases" };
const MAX_CURVES: usize = 5;

pub fn section<'r>(report: &'r Report) -> Result<Section<'r>, String> {
    let introduction = "The program's own timers. Each is stacked without those that it holds; a timer of the whole run is left out.";
    let mut section = Section::new(report, "phases", "Phases", introduction);
    let metrics = phases::metrics(report.dataset);
    section.list("figures", METRICS, metrics.iter().map(|metric| figures(report, metric)))?;
    section.table(View::Phases, "Phases at each point")?;
    Ok(section)
}

fn figures(report: &Report, metric: &str) -> Html {
    let dataset = report.dataset;
    let timed = phases::of_points(dataset, metric);
    let stacks_of = |is_wanted: fn(&phases::Phase) -> bool| {
        let parts = |index: usize| {
            let stacked = timed[index].iter().filter(|phase| phase.share.is_some() && is_wanted(phase));
            stacked.map(|phase| (phases::name(phase.labels), phase.own)).collect()
        };
        let mut stacks: Vec<Stack> = dataset.current().map(|(index, point)| (point, parts(index))).collect();
        stacks.retain(|(_, parts)| !parts.is_empty());
        stacks
    };
    let all = stacks_of(|_| true);
    // Timers that overlap cannot be stacked, but each has its efficiency.
    let stacks = stacks_of(|phase| phase.overlap.is_none());
    let (title, styles) = (format!("{metric} by phase"), stacks::largest(&all));
    let chart = Stacked { title: &title, axis: "time (s)", unit: "s", styles: &styles, rest: "others" };
    let mut html = if stacks.is_empty() { String::new() } else { chart.figures(report, &stacks)? };
    let curves = scaling::curves_of(dataset, metric);
    let mut sweeps: IndexMap<_, Vec<&Curve>> = IndexMap::new();
    curves
        .iter()
        .for_each(|curve| sweeps.entry((&curve.over, describe(&curve.fixed))).or_default().push(curve));
    for curves in sweeps.values().take(MAX_CURVES) {
        html += &efficiency(report, curves, &styles)?;
    }
    Ok(html)
}

/// Draws the phases that the stacked chart names, in the same styles.
fn efficiency(report: &Report, curves: &[&Curve], styles: &[&str]) -> Html {
    let lines = Vec::from_iter(styles.iter().enumerate().filter_map(|(style, name)| {
        let curve = curves.iter().find(|curve| phases::name(curve.labels) == *name)?;
        let marks = Vec::from_iter(curve.points.iter().filter_map(|member| {
            let about = format!("{} at {}", page::line(name, 200), curve.place(member));
            Some(Mark {
                x: member.size,
                datum: Datum::exactly(member.efficiency()?).percent(),
                about,
                tag: report.filter.tag(&member.point.params),
            })
        }));
        (marks.len() > 1).then(|| ChartLine { name: (*name).to_owned(), style, tag: String::new(), marks })
    }));
    curves.first().map_or(Ok(String::new()), |curve| report.efficiency_by("phase", curve, &lines))
}
