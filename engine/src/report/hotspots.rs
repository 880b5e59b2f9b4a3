//! Where the time goes across scale: by kind of code, by function, and how each function scales.

use indexmap::IndexMap;

use super::chart::lines::{self, Guide, Line, Mark};
use super::chart::rows::{self, Bar, Body, Chart, Key, Row};
use super::chart::{NEUTRAL, STYLES, Sample, Scale, Spacing};
use super::facets::Named;
use super::section::{Html, Limit, Section};
use super::{Report, across, facets, page};
use crate::analysis::views::functions::{self, FunctionCurve};
use crate::analysis::views::hotspots::{self, Function};
use crate::analysis::views::scaling::Curve;
use crate::analysis::{View, words};
use crate::model::dataset::Point;
use crate::model::measure::{Labels, shared};

const SHARES: Limit = Limit { most: 2, bytes: 400_000, noun: "chart", rest: "results --view hotspots" };
const CURVES: Limit = Limit { most: 6, bytes: 200_000, noun: "curve", rest: "results --view functions" };

/// A point's parts in percent, by name.
type Shares<'a> = (&'a Point, Vec<(String, f64)>);

pub fn section<'r>(report: &'r Report) -> Result<Section<'r>, String> {
    let mut section = Section::new(
        report,
        "hotspots",
        "Hotspots",
        "Shares of the profiled time, as means over the repeats.",
    );
    let profiled = |of: fn(&Point) -> Vec<(String, f64)>| -> Vec<Shares> {
        report
            .dataset
            .current()
            .map(|(_, point)| (point, of(point)))
            .filter(|(_, parts)| !parts.is_empty())
            .collect()
    };
    let (kinds, functions) = (profiled(kinds), profiled(functions));
    let mut figures = Vec::new();
    figures.extend(
        (!kinds.is_empty()).then(|| {
            stacked(report, "Time by kind of code", &kinds, &["program", "MPI", "OpenMP", "system"])
        }),
    );
    figures.extend((!functions.is_empty()).then(|| stacked(report, "Time by function", &functions, &[])));
    let styles = largest(&functions, &[]);
    let curves = report.curves.iter().filter(|curve| curve.labels.is_empty() && !functions.is_empty());
    let curves: Vec<_> =
        curves.map(|curve| (curve, functions::along(curve))).filter(|(_, along)| !along.is_empty()).collect();
    let efficiencies = curves.iter().map(|(curve, along)| efficiency(report, curve, along, &styles));
    section.list("figures", SHARES, figures.into_iter())?;
    section.list("figures", CURVES, efficiencies)?;
    if !functions.is_empty() {
        section.table(View::Hotspots, "Functions at each point")?;
        section.table(View::Functions, "Functions along each curve")?;
    }
    Ok(section)
}

fn kinds(point: &Point) -> Vec<(String, f64)> {
    let kind = |labels: &Labels| {
        Some(match labels.get("category")?.shown().as_str() {
            "mpi" => "MPI".to_owned(),
            "openmp" => "OpenMP".to_owned(),
            other => other.to_owned(),
        })
    };
    hotspots::profile(point, shared::TIME_SHARE, kind, hotspots::mean_share).into_iter().collect()
}

fn name(function: &Function) -> String {
    match &function.module {
        Some(module) if *module != function.name => format!("{} ({module})", function.name),
        _ => function.name.clone(),
    }
}

fn functions(point: &Point) -> Vec<(String, f64)> {
    hotspots::hotspots(point).iter().filter_map(|spot| Some((name(&spot.function), spot.share?))).collect()
}

/// The names that get a style of their own: the usual ones, then those with the largest share anywhere.
fn largest<'s>(points: &'s [Shares], usual: &[&'s str]) -> Vec<&'s str> {
    let mut peaks: IndexMap<&str, f64> = usual.iter().map(|name| (*name, f64::INFINITY)).collect();
    for (name, share) in points.iter().flat_map(|(_, parts)| parts).filter(|(_, share)| *share > 0.0) {
        peaks.entry(name).and_modify(|peak| *peak = peak.max(*share)).or_insert(*share);
    }
    peaks.sort_by(|_, a, _, b| b.total_cmp(a));
    peaks.into_keys().take(STYLES).collect()
}

fn stacked(report: &Report, title: &str, all: &[Shares], usual: &[&str]) -> Html {
    let styles = largest(all, usual);
    let points = &all[..all.len().min(3 * rows::MOST)];
    let Named { shared, headings, rows: names } =
        facets::named(&Vec::from_iter(points.iter().map(|(point, _)| report.dataset.coordinates(point))));
    let style_of = |name: &str| styles.iter().position(|known| *known == name).unwrap_or(NEUTRAL);
    let name_of = |style: usize| styles.get(style).copied().unwrap_or("others");
    let mut used = [false; STYLES + 1];
    let rows = Vec::from_iter(points.iter().zip(names).map(|((point, parts), names)| {
        let mut sums = [0.0; STYLES + 1];
        parts.iter().for_each(|(name, share)| sums[style_of(name)] += share);
        let bars = sums.into_iter().enumerate().filter(|(_, length)| *length > 0.0).map(|(style, length)| {
            used[style] = true;
            Bar {
                length,
                style,
                tip: format!("{}\n{}%", page::line(name_of(style), 300), words::digits(length, 3)),
            }
        });
        Row {
            names,
            at: report.filter.tag(&point.params),
            figure: String::new(),
            body: Body::Bars(bars.collect()),
        }
    }));
    let chart = Chart {
        headings: &headings,
        title: "share of the time (%)",
        scale: &Scale::new(Spacing::FromZero, rows.iter().flat_map(Row::extent).chain([100.0])),
        legend: &Vec::from_iter(
            (0..=STYLES)
                .filter(|style| used[*style])
                .map(|style| (Key::Block(style), name_of(style).to_owned())),
        ),
        reference: None,
    };
    report.row_figures(&across::partly(title, points.len(), all.len()), &shared, &chart, &rows)
}

/// Of the functions that the chart of shares names, in the same styles.
fn efficiency(report: &Report, curve: &Curve, along: &[FunctionCurve], styles: &[&str]) -> Html {
    let lines = styles.iter().enumerate().filter_map(|(style, wanted)| {
        let function = along.iter().find(|function| name(&function.function) == *wanted)?;
        let marks = Vec::from_iter(function.points.iter().filter_map(|point| {
            let member = &curve.points[point.place];
            let about = format!("{} at {}", page::line(wanted, 200), curve.place(member));
            Some(Mark { x: member.size, sample: Sample::exactly(point.efficiency?).percent(), about })
        }));
        (marks.len() > 1).then(|| Line { name: (*wanted).to_owned(), style, at: String::new(), marks })
    });
    let lines = Vec::from_iter(lines);
    if lines.is_empty() {
        return Ok(String::new());
    }
    let ideal = Guide::level("ideal", 100.0, &lines);
    let svg = lines::draw(
        (Spacing::Counts, &curve.size_name),
        (Spacing::FromZero, "parallel efficiency (%)"),
        &lines,
        &[ideal],
    )?;
    report.figure(
        &format!("Efficiency by function over {}", curve.over),
        &report.dataset.swept(&curve.fixed),
        &svg,
    )
}
