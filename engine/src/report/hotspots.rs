//! Where the time goes across scale: by kind of code, by function, and how each function scales.

use super::chart::lines::{ChartLine, Mark};
use super::chart::{Datum, STYLES};
use super::section::{Html, Limit, Section};
use super::stacks::{self, Stack, Stacked};
use super::{Report, page};
use crate::analysis::View;
use crate::analysis::views::functions::{self, FunctionCurve};
use crate::analysis::views::hotspots::{self, Function};
use crate::analysis::views::scaling::Curve;
use crate::model::code::Compiled;
use crate::model::dataset::Point;
use crate::model::measure::{Labels, shared};

const SHARES: Limit =
    Limit { max_items: 3, max_bytes: 400_000, noun: "chart", command: "results --view hotspots" };
const CURVES: Limit =
    Limit { max_items: 6, max_bytes: 200_000, noun: "curve", command: "results --view functions" };

pub fn section<'r>(report: &'r Report) -> Result<Section<'r>, String> {
    let mut section = Section::new(
        report,
        "hotspots",
        "Hotspots",
        "Shares of the profiled time, as means over the repeats.",
    );
    let profiled = |of: fn(&Point) -> Vec<(String, f64)>| -> Vec<Stack> {
        report
            .dataset
            .current()
            .map(|(_, point)| (point, of(point)))
            .filter(|(_, parts)| !parts.is_empty())
            .collect()
    };
    let (kinds, functions) = (profiled(kinds), profiled(functions));
    let usual = ["program", "MPI", "OpenMP", "system"];
    let finer = stacks::largest(&kinds).into_iter().filter(|kind| !usual.contains(kind));
    let of_kinds = Vec::from_iter(usual.into_iter().chain(finer).take(STYLES));
    let styles = stacks::largest(&functions);
    let mut figures = Vec::new();
    figures.extend((!kinds.is_empty()).then(|| stacked(report, "Time by kind of code", &of_kinds, &kinds)));
    figures.extend((!functions.is_empty()).then(|| stacked(report, "Time by function", &styles, &functions)));
    let builds = profiled(builds);
    let of_builds =
        [Compiled::Tuned, Compiled::Unoptimised, Compiled::Generic, Compiled::Unknown].map(Compiled::name);
    let is_known =
        builds.iter().flat_map(|(_, parts)| parts).any(|(name, _)| name != Compiled::Unknown.name());
    figures.extend(
        is_known.then(|| stacked(report, "The program's time by how it was compiled", &of_builds, &builds)),
    );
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

fn builds(point: &Point) -> Vec<(String, f64)> {
    let build = |labels: &Labels| Some(labels.get("build")?.shown());
    hotspots::profile(point, shared::BUILD_SHARE, build, |parts| parts.iter().sum()).into_iter().collect()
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

fn stacked(report: &Report, title: &str, styles: &[&str], shares: &[Stack]) -> Html {
    Stacked { title, axis: "share of the time (%)", unit: "%", styles, rest: "others" }
        .figures(report, shares)
}

/// Draws the functions that the chart of shares names, in the same styles.
fn efficiency(report: &Report, curve: &Curve, along: &[FunctionCurve], styles: &[&str]) -> Html {
    let lines = styles.iter().enumerate().filter_map(|(style, wanted)| {
        let function = along.iter().find(|function| name(&function.function) == *wanted)?;
        let marks = Vec::from_iter(function.points.iter().filter_map(|point| {
            let member = &curve.points[point.place];
            let about = format!("{} at {}", page::line(wanted, 900), curve.place(member));
            Some(Mark {
                x: member.size,
                datum: Datum::exactly(point.efficiency?).percent(),
                about,
                tag: report.filter.tag(&member.point.params),
            })
        }));
        (marks.len() > 1).then(|| ChartLine { name: (*wanted).to_owned(), style, tag: String::new(), marks })
    });
    report.efficiency_by("function", curve, &Vec::from_iter(lines))
}
