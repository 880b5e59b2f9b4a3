//! Why it stops scaling: the factors by scale, where the core-seconds go, and the longest MPI calls.

use indexmap::IndexMap;
use serde_json::json;

use super::facets::{self, RowNames};
use super::section::{Html, Limit, Section};
use super::stacks::{self, Stack, Stacked};
use super::{Report, doubts, page};
use crate::analysis::View;
use crate::analysis::views::efficiency::{self, Efficiency, Factor, GOOD};
use crate::analysis::views::mpi;

const TABLES: Limit =
    Limit { max_items: 8, max_bytes: 200_000, noun: "table", command: "results --view efficiency" };
const CHARTS: Limit =
    Limit { max_items: 2, max_bytes: 400_000, noun: "chart", command: "results --view efficiency" };
const MAX_COLUMNS: usize = 16;
/// Under this a factor is drawn as poor, and between it and `GOOD` as fair.
const FAIR: f64 = 0.6;

const PARTS: [&str; 6] = [
    "useful",
    "rank imbalance",
    "communication",
    "serial code",
    "thread imbalance",
    "asleep, or without a CPU",
];
const UNSEEN: &str = "outside MPI, threads unseen";

pub fn section<'r>(report: &'r Report) -> Result<Section<'r>, String> {
    let mut section = Section::new(
        report,
        "efficiency",
        "Why it stops scaling",
        "Each factor is the part of the time that one kind of loss leaves, and each line is the product of those \
         indented below it. Under 80% is worth a look; the lowest at each point is in bold.",
    );
    let mut measured = efficiency::of_points(report.dataset);
    measured.retain(|it| !it.point.superseded);
    let mut by_baseline: IndexMap<_, Vec<&Efficiency>> = IndexMap::new();
    measured.iter().for_each(|it| by_baseline.entry(std::ptr::from_ref(it.baseline)).or_default().push(it));
    // Points that are each their own baseline, as variants at one size are, share a table.
    let (mut groups, alone): (Vec<_>, Vec<_>) = by_baseline.into_values().partition(|group| group.len() > 1);
    groups.push(alone.concat());
    groups.iter_mut().for_each(|group| group.sort_by_key(|it| it.point.shape.cores()));
    let tables = Vec::from_iter(groups.iter().flat_map(|group| group.chunks(MAX_COLUMNS)));
    section.list("factors", TABLES, tables.iter().map(|columns| factors(report, columns)))?;
    let charts = [core_seconds(report, &measured), calls(report)];
    section.list("figures", CHARTS, Vec::from_iter(charts.into_iter().flatten()).into_iter())?;
    section.table(View::Efficiency, "Factors at each point")?;
    section.table(View::Mpi, "MPI calls at each point")?;
    Ok(section)
}

fn factors(report: &Report, columns: &[&Efficiency]) -> Html {
    let RowNames { shared, headings, rows: names } =
        facets::named(&Vec::from_iter(columns.iter().map(|it| report.dataset.coordinates(it.point))));
    let cell = |of: &Efficiency, value: Option<f64>, is_cause: bool| {
        let grade = value.map_or("unknown", |value| match value {
            GOOD.. => "good",
            FAIR.. => "fair",
            _ => "poor",
        });
        let text = value.map_or("unknown".to_owned(), |value| format!("{:.0}%", 100.0 * value));
        json!({ "at": report.filter.tag(&of.point.params), "grade": grade, "text": text, "is_cause": is_cause })
    };
    let product = |name: &str, depth: usize, value: &dyn Fn(&Efficiency) -> Option<f64>| {
        let cells = columns.iter().map(|it| cell(it, value(it), false));
        json!({ "name": name, "depth": depth, "cells": Vec::from_iter(cells) })
    };
    let basic = Factor::ALL.map(|factor| {
        let cells = columns.iter().map(|it| cell(it, it.factor(factor), it.cause() == Some(factor)));
        let depth = if factor == Factor::Computation { 1 } else { 2 };
        json!({ "name": factor.name(), "depth": depth, "cells": Vec::from_iter(cells) })
    });
    let products = [product("global", 0, &|it| it.global()), product("parallel", 1, &|it| it.parallel())];
    let heads = headings.iter().enumerate().map(|(place, heading)| {
        let texts = page::lines(names.iter().map(|names| names[place].clone()), 40);
        let cells = columns
            .iter()
            .zip(texts)
            .map(|(it, text)| json!({ "at": report.filter.tag(&it.point.params), "text": text }));
        json!({ "name": page::line(heading, 60), "cells": Vec::from_iter(cells) })
    });
    let doubts = doubts::sentence(&report.doubts.phrases(&(&shared).into()));
    page::part(
        "factors",
        &json!({
            "at": report.filter.tag(&shared),
            "shared": page::line(&crate::model::value::describe(&shared), 300),
            "doubts": doubts.map(|text| page::line(&text, 2000)),
            "heads": Vec::from_iter(heads),
            "rows": Vec::from_iter(products.into_iter().chain(basic)),
        }),
    )
}

fn core_seconds(report: &Report, measured: &[Efficiency]) -> Option<Html> {
    let stack = |it: &Efficiency<'_>| {
        let [useful, ranks, communication, serial, threads, delays] = PARTS;
        let mut parts = vec![(ranks, it.time.mpi_balance), (communication, it.time.mpi_communication)];
        parts.extend(it.time.delays.map(|time| (delays, time.off_cpu + time.contention)));
        match it.time.threads {
            Some(time) => parts.extend([
                (useful, time.useful),
                (serial, time.openmp_serial),
                (threads, time.openmp_balance),
            ]),
            None => parts.push((UNSEEN, it.time.outside_mpi)),
        }
        Vec::from_iter(parts.into_iter().map(|(name, seconds)| (name.to_owned(), seconds)))
    };
    let stacks: Vec<Stack> = measured.iter().map(|it| (it.point, stack(it))).collect();
    let chart = Stacked {
        title: "Where the core-seconds go",
        axis: "core-seconds",
        unit: "s",
        styles: &PARTS,
        rest: UNSEEN,
    };
    (!stacks.is_empty()).then(|| chart.figures(report, &stacks))
}

fn calls(report: &Report) -> Option<Html> {
    let shares =
        |point| mpi::calls(point).into_iter().filter_map(|call| Some((call.name, call.share?))).collect();
    let mut stacks: Vec<Stack> = report.dataset.current().map(|(_, point)| (point, shares(point))).collect();
    stacks.retain(|(_, parts)| !parts.is_empty());
    let (title, axis) = ("The longest MPI calls", "share of the ranks' time (%)");
    let chart = Stacked { title, axis, unit: "%", styles: &stacks::largest(&stacks), rest: "others" };
    (!stacks.is_empty()).then(|| chart.figures(report, &stacks))
}
