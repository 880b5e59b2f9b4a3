//! Run time and power as linear functions of per-cycle counter rates, after MuMMI's E-AMOM.

use indexmap::IndexMap;

use super::counters;
use crate::analysis::columns::{Record, columns};
use crate::analysis::stats::regression::{self, Regression};
use crate::analysis::table::{Row, ViewTable};
use crate::analysis::{series, words};
use crate::model::dataset::{Dataset, Point};
use crate::model::measure::{Measurement, shared};
use crate::model::value::{Params, Value};

const MIN_POINTS: usize = 6;

#[derive(Clone, Debug)]
pub struct Model<'a> {
    /// Points under different profilers are never mixed.
    pub profiler: &'a str,
    /// A metric, or `power:DOMAIN`.
    pub target: String,
    pub points: usize,
    /// The events that `regression`'s terms refer to.
    pub events: Vec<String>,
    pub regression: Regression,
    /// The mean miss in cross-validation, as a fraction of the target's mean.
    pub cv_error: Option<f64>,
}

type Rates = IndexMap<String, f64>;

/// Returns the models, and notes that say why a target has none.
pub fn models(dataset: &Dataset) -> (Vec<Model<'_>>, Vec<String>) {
    let rates: Vec<(&Point, Rates)> = dataset.current().map(|(_, point)| (point, rates(point))).collect();
    let mut samples: IndexMap<(&str, String), Vec<(&Rates, f64)>> = IndexMap::new();
    for (point, rates) in rates.iter().filter(|(_, rates)| !rates.is_empty()) {
        for (target, value) in targets(point, &dataset.question.metric) {
            samples.entry((point.profiler.as_str(), target)).or_default().push((rates, value));
        }
    }
    let (mut models, mut notes) = (Vec::new(), Vec::new());
    for ((profiler, target), sample) in samples {
        let name = words::printable(&target);
        if sample.len() < MIN_POINTS {
            let found = sample.len();
            notes.push(format!("Too little data for a model of {name}: it takes {MIN_POINTS} points with counters, not {found}."));
            continue;
        }
        let column = |event: &String| {
            sample.iter().map(|(rates, _)| rates.get(event).copied()).collect::<Option<Vec<_>>>()
        };
        let (events, columns): (Vec<_>, Vec<_>) =
            sample[0].0.keys().filter_map(|event| Some((event.clone(), column(event)?))).unzip();
        let values: Vec<f64> = sample.iter().map(|(_, value)| *value).collect();
        let regression = regression::fit(&columns, &values);
        if regression.terms.is_empty() {
            notes.push(format!(
                "No model of {name}: no counter's rate explains it better than chance on {} points.",
                values.len()
            ));
            continue;
        }
        let cv_error = regression::cross_validate(&columns, &values);
        models.push(Model { profiler, target, points: values.len(), events, regression, cv_error });
    }
    (models, notes)
}

fn rates(point: &Point) -> Rates {
    let others = counters::counters(point).into_iter().filter(|counter| !counter.is_cycles());
    others.filter_map(|counter| Some((counter.event, counter.per_cycle?))).collect()
}

fn targets(point: &Point, main_metric: &str) -> Vec<(String, f64)> {
    let wanted = |value: &Measurement| match value.labels.len() {
        0 => [main_metric, shared::WALL_TIME, shared::POWER].contains(&value.metric.as_str()),
        1 => value.metric == shared::POWER && value.labels.contains_key("domain"),
        _ => false,
    };
    let mut found = series::of_point(point, wanted);
    found.sort_by_key(|series| series.metric != main_metric);
    let named = found.iter().filter_map(|series| {
        let domain = series.labels.get("domain").map(|domain| format!(":{domain}")).unwrap_or_default();
        Some((format!("{}{domain}", series.metric), series.moments()?.mean))
    });
    named.collect()
}

struct Term<'a> {
    model: &'a Model<'a>,
    name: &'a str,
    coefficient: f64,
    /// The intercept has neither rank nor weight.
    rank: Option<usize>,
    weight: Option<f64>,
}

columns!(Term<'_>, |term| {
    "target", PLAIN => term.model.target;
    "term", PLAIN => term.name;
    "coefficient", PLAIN => term.coefficient;
    "rank", PLAIN => term.rank;
    "weight", PLAIN => term.weight;
    "cv_error", FRACTION => term.model.cv_error;
    "r2", PLAIN => term.model.regression.r2;
    "points", KEY => term.model.points;
});

pub fn table(dataset: &Dataset) -> ViewTable {
    let (models, notes) = models(dataset);
    let mut rows = Vec::new();
    for model in models {
        let Model { profiler, events, regression, .. } = &model;
        let about = Row::of(Params::from_iter([("profiler".into(), Value::text(profiler))]));
        let row = |name: &str, coefficient: f64, rank: Option<usize>, weight: Option<f64>| {
            about.with(&Term { model: &model, name, coefficient, rank, weight })
        };
        for (rank, term) in (1..).zip(&regression.terms) {
            rows.push(row(&events[term.candidate], term.coefficient, Some(rank), Some(term.weight)));
        }
        rows.push(row("intercept", regression.intercept, None, None));
    }
    ViewTable::new("model", Term::COLUMNS, rows).with_notes(notes).or_note(&format!(
        "Too little data for a model: it takes {MIN_POINTS} points that count `cycles` or `PAPI_TOT_CYC` and another event."
    ))
}
