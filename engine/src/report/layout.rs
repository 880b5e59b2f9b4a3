//! The main metric on a grid of ranks and threads.

use std::collections::HashSet;

use super::chart::heat::{self, HeatCell};
use super::chart::{self, Datum};
use super::section::{Html, Limit, Section};
use super::{Report, facets};
use crate::analysis::grid::Grid;
use crate::analysis::{series, sweeps, words};
use crate::model::measure::Better;

const LIMIT: Limit = Limit { max_items: 9, max_bytes: 500_000, noun: "map", command: "results" };

pub fn section<'r>(report: &'r Report) -> Result<Section<'r>, String> {
    let centre = report.centre();
    let introduction =
        &format!("The {centre} of the main metric. Brighter is better; a blank cell has no result.");
    let mut section = Section::new(report, "layout", "Ranks × threads", introduction);
    let maps: Vec<_> = maps(report).into_iter().filter(|points| has_results(report, points)).collect();
    let means =
        maps.iter().take(LIMIT.max_items).flatten().filter_map(|&index| {
            Some(result(report, index)?.estimate(report.dataset.question.statistic)?.value)
        });
    let range = means
        .fold((f64::INFINITY, f64::NEG_INFINITY), |(least, most), mean| (least.min(mean), most.max(mean)));
    section.list("figures", LIMIT, maps.iter().map(|points| figure(report, points, range)))?;
    Ok(section)
}

/// Groups of points that differ in ranks and in threads, with one point to a cell.
fn maps(report: &Report) -> Vec<Vec<usize>> {
    let (dataset, grid) = (report.dataset, Grid::new(report.dataset));
    let varies = |points: &[usize], name: &str| sweeps::varies(dataset, points, name);
    let shapes = |axis: &usize| {
        ["ranks", "threads", "nodes", "ranks_per_node"].contains(&&*dataset.axes[*axis].name)
            || grid.lines(&[*axis], true).iter().any(|line| varies(line, "ranks") || varies(line, "threads"))
    };
    let shaping: Vec<usize> = (0..dataset.axes.len()).filter(shapes).collect();
    let is_map = |points: &Vec<usize>| {
        let cells = points
            .iter()
            .map(|&index| (dataset.points[index].shape.ranks, dataset.points[index].shape.threads));
        varies(points, "ranks")
            && varies(points, "threads")
            && cells.collect::<HashSet<_>>().len() == points.len()
    };
    // Where two points would share a cell, as with the same ranks on more nodes, one more axis is held.
    let holding = |held: Option<&usize>| {
        let free: Vec<usize> = shaping.iter().filter(|axis| Some(*axis) != held).copied().collect();
        Vec::from_iter(grid.lines(&free, true).into_iter().filter(is_map))
    };
    [None]
        .into_iter()
        .chain(shaping.iter().map(Some))
        .map(holding)
        .find(|maps| !maps.is_empty())
        .unwrap_or_default()
}

/// A point's main metric, unless that has several labelled values, of which a cell could show only one.
fn result<'r>(report: &'r Report, index: usize) -> Option<series::Series<'r>> {
    let mut all = series::of_metric(&report.dataset.points[index], &report.dataset.question.metric);
    if all.len() == 1 { all.pop() } else { None }
}

fn has_results(report: &Report, points: &[usize]) -> bool {
    points.iter().filter(|&&index| result(report, index).is_some()).nth(1).is_some()
}

fn figure(report: &Report, points: &[usize], range: (f64, f64)) -> Html {
    let dataset = report.dataset;
    let results: Vec<_> =
        points.iter().filter_map(|&index| Some((&dataset.points[index], result(report, index)?))).collect();
    let Some((_, first)) = results.first() else { return Ok(String::new()) };
    let cells = results.iter().filter_map(|(point, series)| {
        Some(HeatCell {
            x: point.shape.threads,
            y: point.shape.ranks,
            tag: report.filter.tag(&point.params),
            datum: Datum::of(series, report.dataset)?,
            about: format!(
                "{} ({})",
                words::point(dataset, point),
                words::count(point.shape.cores() as usize, "core")
            ),
        })
    });
    let title = chart::titled(first.metric, first.unit);
    let svg = heat::draw(
        &title,
        ["threads per rank", "ranks"],
        first.better == Better::Higher,
        range,
        &Vec::from_iter(cells),
    );
    let coordinates: Vec<_> =
        points.iter().map(|&index| dataset.coordinates(&dataset.points[index])).collect();
    report.figure(
        &format!("{} by ranks and threads", first.metric),
        &facets::shared(coordinates.iter()),
        &svg,
    )
}
