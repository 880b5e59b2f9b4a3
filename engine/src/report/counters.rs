//! Counter rates, power and energy, and the model that explains time and power by the rates.

use indexmap::IndexMap;

use super::across::{Across, PointData};
use super::chart::rows::{Bar, Body, Chart, ChartRow};
use super::chart::{Datum, Scale, Spacing};
use super::section::{Html, Limit, Section};
use super::{Report, page};
use crate::analysis::views::counters;
use crate::analysis::views::model::{self, Model};
use crate::analysis::{View, words};
use crate::model::measure::shared;
use crate::model::value::{Params, Value};

const EVENTS: Limit =
    Limit { max_items: 24, max_bytes: 500_000, noun: "event", command: "results --view counters" };
const MODELS: Limit =
    Limit { max_items: 9, max_bytes: 100_000, noun: "model", command: "results --view model" };

pub fn section<'r>(report: &'r Report) -> Result<Section<'r>, String> {
    let mut section = Section::new(
        report,
        "counters",
        "Counters and power",
        "Counts are means over the repeats. Rates are per cycle, where cycles were counted.",
    );
    let across = Across::new(report);
    let mut events: IndexMap<(String, bool), PointData> = IndexMap::new();
    for (index, point) in report.dataset.current() {
        for counter in counters::counters(point) {
            let rate = if counter.is_cycles() { None } else { counter.per_cycle };
            events
                .entry((counter.event, rate.is_some()))
                .or_default()
                .insert(index, Datum::exactly(rate.unwrap_or(counter.count)));
        }
    }
    if events.values().all(|by_point| by_point.len() == 1) {
        section.list("figures", EVENTS, [rates_of_one_point(report, &events)].into_iter())?;
    } else {
        let figures = events.iter().map(|((event, is_rate), by_point)| {
            across.figures(event, &format!("{event}{}", if *is_rate { " per cycle" } else { "" }), by_point)
        });
        section.fold("Charts of the events", |section| section.list("figures", EVENTS, figures))?;
    }
    let is_power = |metric: &str| [shared::POWER, shared::ENERGY].contains(&metric);
    across.metrics(&mut section, 1, |value| is_power(&value.metric))?;
    section.table(View::Counters, "Counters")?;
    if !events.is_empty() {
        let (models, notes) = model::models(report.dataset);
        section.list("figures", MODELS, models.iter().map(|model| weights(report, model)))?;
        section.table(View::Model, "Counter model")?;
        if models.is_empty() {
            notes.iter().take(1).for_each(|note| section.note(note));
        }
    }
    Ok(section)
}

fn rates_of_one_point(report: &Report, events: &IndexMap<(String, bool), PointData>) -> Html {
    let rates = events.iter().filter(|((_, is_rate), _)| *is_rate).filter_map(|((event, _), by_point)| {
        let (index, datum) = by_point.first().filter(|(_, datum)| datum.value > 0.0)?;
        let point = &report.dataset.points[*index];
        let about = format!("{event} at {}", words::point(report.dataset, point));
        Some(ChartRow::mean(vec![event.clone()], report.filter.tag(&point.params), datum.clone(), 0, about))
    });
    let rows = Vec::from_iter(rates);
    let scale = Scale::new(Spacing::Base10, rows.iter().flat_map(ChartRow::extent));
    let chart =
        Chart { headings: &[], title: "events per cycle", scale: &scale, legend: &[], reference: None };
    report.row_figures("Counter rates above zero", &Params::new(), &chart, &rows)
}

fn weights(report: &Report, model: &Model) -> Html {
    let rows = Vec::from_iter(model.regression.terms.iter().map(|term| {
        let name = model.events[term.candidate].clone();
        let tip = format!("{}\ncoefficient {}", page::line(&name, 200), words::digits(term.coefficient, 4));
        let bar = Bar { length: term.weight, style: usize::from(term.weight < 0.0), tip };
        ChartRow {
            names: vec![name],
            tag: String::new(),
            figure: words::digits(term.weight, 3),
            body: Body::Bars(vec![bar]),
        }
    }));
    let scale = Scale::new(Spacing::FromZero, rows.iter().flat_map(ChartRow::extent));
    let chart = Chart {
        headings: &[],
        title: "weight (standardised coefficient)",
        scale: &scale,
        legend: &[],
        reference: Some(0.0),
    };
    let error = model
        .cv_error
        .map(|error| format!(", cross-validated error {}", words::percent(error)))
        .unwrap_or_default();
    let shared = Params::from_iter([("profiler".into(), Value::text(model.profiler))]);
    report.row_figures(&format!("Model of {}{error}", model.target), &shared, &chart, &rows)
}
