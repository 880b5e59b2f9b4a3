//! Any one figure over the points: along the scaling curves where there are some, and otherwise as rows.

use indexmap::IndexMap;

use super::chart::lines::{self, ChartLine, Mark};
use super::chart::rows::{self, Chart, ChartRow};
use super::chart::{self, Datum, Scale, Spacing};
use super::facets::RowNames;
use super::section::{Html, Limit, Section};
use super::{Report, facets};
use crate::analysis::grid::Grid;
use crate::analysis::series::SeriesKey;
use crate::analysis::sweeps::{self, Sweep};
use crate::analysis::{series, words};
use crate::model::measure::Measurement;

const LIMIT: Limit = Limit { max_items: 9, max_bytes: 400_000, noun: "metric", command: "results" };
const MAX_FACETS: usize = 3;

/// A figure for each point that has one, by the point's index and in the matrix's order.
pub type PointData = IndexMap<usize, Datum>;

pub struct Across<'r> {
    report: &'r Report<'r>,
    /// The sweeps that change the cores, along the axis that has the longest sweep.
    sweeps: Vec<Sweep>,
}

impl<'r> Across<'r> {
    pub fn new(report: &'r Report) -> Self {
        let mut sweeps = sweeps::find(report.dataset, &Grid::new(report.dataset));
        let longest = sweeps.iter().max_by_key(|sweep| sweep.points.len()).map(|sweep| sweep.over.clone());
        sweeps.retain(|sweep| {
            Some(&sweep.over) == longest.as_ref() && sweeps::varies(report.dataset, &sweep.points, "cores")
        });
        Self { report, sweeps }
    }

    pub fn figures(&self, title: &str, axis: &str, by_point: &PointData) -> Html {
        let measured =
            |sweep: &&Sweep| sweep.points.iter().filter(|index| by_point.contains_key(*index)).count() > 1;
        let sweeps: Vec<&Sweep> = self.sweeps.iter().filter(measured).collect();
        let on_curves = sweeps
            .iter()
            .flat_map(|sweep| &sweep.points)
            .filter(|index| by_point.contains_key(*index))
            .count();
        if on_curves > 0 && (on_curves == by_point.len() || by_point.len() > rows::MAX_ROWS) {
            self.curves(title, axis, by_point, &sweeps)
        } else {
            self.rows(title, axis, by_point)
        }
    }

    fn curves(&self, title: &str, axis: &str, by_point: &PointData, sweeps: &[&Sweep]) -> Html {
        let (report, dataset) = (self.report, self.report.dataset);
        let facets = facets::split(
            sweeps.iter().map(|sweep| (dataset.swept(&sweep.fixed(dataset)), *sweep)).collect(),
            &report.alternatives,
        );
        let facets = &facets[..facets.len().min(MAX_FACETS)];
        let members = facets.iter().flat_map(|facet| &facet.members);
        let shown = members
            .flat_map(|member| &member.item.points)
            .filter(|index| by_point.contains_key(*index))
            .count();
        let figures = facets.iter().map(|facet| {
            let lines = facet.members.iter().map(|member| {
                let mut marks = Vec::from_iter(member.item.points.iter().filter_map(|index| {
                    let point = &dataset.points[*index];
                    Some(Mark {
                        x: point.shape.cores() as f64,
                        datum: by_point.get(index)?.clone(),
                        about: words::point(dataset, point),
                        tag: report.filter.tag(&point.params),
                    })
                }));
                marks.sort_by(|a, b| a.x.total_cmp(&b.x));
                ChartLine {
                    name: member.name.clone(),
                    style: member.style,
                    tag: report.filter.tag(&member.params),
                    marks,
                }
            });
            let svg = lines::draw(
                (Spacing::Counts, "cores"),
                (Spacing::FromZero, axis),
                &Vec::from_iter(lines),
                &[],
            );
            report.figure(&partly(title, shown, by_point.len()), &facet.shared, &svg)
        });
        figures.collect()
    }

    fn rows(&self, title: &str, axis: &str, by_point: &PointData) -> Html {
        let (report, dataset) = (self.report, self.report.dataset);
        let points = || by_point.keys().take(rows::MAX_ROWS).map(|&index| &dataset.points[index]);
        let RowNames { shared, headings, rows: names } =
            facets::named(&Vec::from_iter(points().map(|point| dataset.coordinates(point))));
        let rows =
            Vec::from_iter(points().zip(names).zip(by_point.values()).map(|((point, name), datum)| {
                ChartRow::mean(
                    name,
                    report.filter.tag(&point.params),
                    datum.clone(),
                    0,
                    words::point(dataset, point),
                )
            }));
        let scale = Scale::new(Spacing::FromZero, rows.iter().flat_map(ChartRow::extent));
        let chart = Chart { title: axis, headings: &headings, scale: &scale, legend: &[], reference: None };
        report.row_figures(&partly(title, rows.len(), by_point.len()), &shared, &chart, &rows)
    }

    /// Adds a chart for each metric and set of labels among the wanted values, if enough points have it.
    pub fn metrics(
        &self,
        section: &mut Section,
        fewest_points: usize,
        wanted: impl Fn(&Measurement) -> bool,
    ) -> Result<(), String> {
        let dataset = self.report.dataset;
        // For each metric, this has its unit and how many points have it.
        let mut found = IndexMap::<SeriesKey, (Option<&str>, usize)>::new();
        for series in dataset.current().flat_map(|(_, point)| series::of_point(point, &wanted)) {
            found.entry(series.key()).or_insert((series.unit, 0)).1 += 1;
        }
        found.retain(|_, (_, points)| *points >= fewest_points);
        // A chart's data is gathered only when it is drawn, since each has a figure for every point.
        let figures = found.iter().map(|(&SeriesKey { metric, labels }, &(unit, points))| {
            let is_drawn = |it: &Measurement| it.metric == metric && it.labels == *labels && wanted(it);
            let mut by_point = PointData::with_capacity(points);
            by_point.extend(dataset.current().filter_map(|(index, point)| {
                Some((index, Datum::of(&series::of_point(point, is_drawn).pop()?, dataset)?))
            }));
            self.figures(&words::series(metric, labels), &chart::titled(metric, unit), &by_point)
        });
        section.list("figures", LIMIT, figures)
    }
}

/// Adds to a title how many points its chart leaves out.
pub fn partly(title: &str, shown: usize, all: usize) -> String {
    if shown < all { format!("{title} ({} of {all} points left out)", all - shown) } else { title.to_owned() }
}
