//! The Pareto front of the main metric and a cost: the points that no other beats in both.

use indexmap::IndexMap;

use crate::analysis::columns::{Record, columns};
use crate::analysis::cost::{self, Hours};
use crate::analysis::findings::workload;
use crate::analysis::series::{self, Series, ValueKey};
use crate::analysis::stats::estimate::{Estimate, Origin};
use crate::analysis::stats::ratio::Ratio;
use crate::analysis::table::{Row, ViewTable};
use crate::analysis::words;
use crate::model::dataset::{Dataset, Point, Run};
use crate::model::measure::{Better, Measurement};
use crate::model::value::Value;

/// Points that do the same work, and so can stand in for each other.
pub struct Front<'a> {
    pub cost_metric: &'a str,
    pub cost_unit: Option<&'a str>,
    /// The fastest comes first. There is at least one.
    pub candidates: Vec<Candidate<'a>>,
}

pub struct Candidate<'a> {
    pub point: &'a Point,
    pub series: Series<'a>,
    pub mean: Estimate,
    pub cost: Estimate,
    pub is_on_front: bool,
}

impl<'a> Front<'a> {
    pub fn fastest(&self) -> &Candidate<'a> {
        &self.candidates[0]
    }

    /// From the fastest to the cheapest.
    pub fn members(&self) -> impl Iterator<Item = &Candidate<'a>> {
        self.candidates.iter().filter(|candidate| candidate.is_on_front)
    }
}

/// The study's `cost`, or else the hours that it would be charged in.
pub fn cost_metric(dataset: &Dataset) -> &str {
    dataset.question.cost.as_deref().unwrap_or_else(|| Hours::charged(dataset).name())
}

/// A run's cost is the sum over the metric's labels, without the energy domains that lie within another.
fn total(run: &Run, metric: &str) -> Option<f64> {
    let values = || run.values.iter().filter(|value| value.metric == metric);
    let is_in = |value: &Measurement, domain: &str| value.labels.get("domain") == Some(&Value::text(domain));
    let has_package = values().any(|value| is_in(value, "package"));
    let overlaps =
        |value: &Measurement| has_package && ["core", "uncore", "psys"].iter().any(|it| is_in(value, it));
    let whole = values().find(|value| value.labels.is_empty()).map(|value| value.value);
    whole.or_else(|| values().filter(|value| !overlaps(value)).map(|value| value.value).reduce(|a, b| a + b))
}

fn cost_of(dataset: &Dataset, point: &Point, metric: &str) -> Option<Estimate> {
    let of_run = |run: &Run| {
        let cost = total(run, metric).or_else(|| cost::of_run(dataset, point, run, Hours::named(metric)?))?;
        Some((cost, Origin::of(run)))
    };
    let (values, origins): (Vec<_>, Vec<_>) = point.samples().filter_map(of_run).unzip();
    Estimate::of(&values, &origins, Better::Lower, dataset.question.statistic)
}

pub fn fronts<'a>(dataset: &'a Dataset, metric: &str, cost_metric: &'a str) -> Vec<Front<'a>> {
    if !dataset.question.kind.is_matrix() {
        return Vec::new();
    }
    let suspects = workload::suspects(dataset);
    let workloads =
        Vec::from_iter(dataset.question.workload.iter().chain(suspects.iter().map(|it| &it.axis)));
    let mut groups: IndexMap<_, Vec<Candidate>> = IndexMap::new();
    for (_, point) in dataset.current() {
        let Some(cost) = cost_of(dataset, point, cost_metric) else { continue };
        for series in series::of_metric(point, metric).into_iter().filter(|series| !series.has_zero_time()) {
            let Some(mean) = series.estimate(dataset.question.statistic) else { continue };
            let work =
                Vec::from_iter(workloads.iter().map(|name| point.params.get(name.as_str()).map(ValueKey)));
            let cores = dataset.question.is_weak().then(|| (point.shape.cores(), point.shape.total_gpus()));
            groups.entry((&point.profiler, series.key(), work, cores)).or_default().push(Candidate {
                point,
                series,
                mean,
                cost: cost.clone(),
                is_on_front: false,
            });
        }
    }
    let front = |mut candidates: Vec<Candidate<'a>>| {
        let slowness =
            |it: &Candidate| if it.series.better == Better::Lower { it.mean.value } else { -it.mean.value };
        candidates
            .sort_by(|a, b| slowness(a).total_cmp(&slowness(b)).then(a.cost.value.total_cmp(&b.cost.value)));
        let mut cheapest = (f64::NAN, f64::INFINITY);
        for candidate in &mut candidates {
            let own = (candidate.mean.value, candidate.cost.value);
            // Under ideal scaling all sizes cost the same, but for rounding.
            candidate.is_on_front = own == cheapest || own.1 + 1e-9 * own.1.abs() < cheapest.1;
            if candidate.is_on_front {
                cheapest = own;
            }
        }
        let mut values = candidates[0].point.samples().flat_map(|run| &run.values);
        let cost_unit = values.find(|value| value.metric == cost_metric).and_then(Measurement::unit);
        Front { cost_metric, cost_unit, candidates }
    };
    groups.into_values().map(front).collect()
}

struct Member<'a> {
    front: &'a Front<'a>,
    own: &'a Candidate<'a>,
    ratio: Option<Ratio>,
    cost_ratio: Option<Ratio>,
}

columns!(Member<'_>, |Member { front, own, ratio, cost_ratio }| {
    "metric", METRIC => own.series.metric;
    "unit", KEY => own.series.unit;
    "cost_metric", KEY => front.cost_metric;
    "cost_unit", KEY => front.cost_unit;
    "n", DETAIL => own.mean.n;
    "mean", PLAIN.centre("median") => own.mean.value;
    "cost", PLAIN => own.cost.value;
    "ratio", PLAIN => ratio.map(|ratio| ratio.value);
    "ratio_low" to "ratio_high", DETAIL => ratio.and_then(|ratio| ratio.interval());
    "cost_ratio", PLAIN => cost_ratio.map(|ratio| ratio.value);
    "cost_ratio_low" to "cost_ratio_high", DETAIL => cost_ratio.and_then(|ratio| ratio.interval());
    "statistic", STATISTIC => own.mean.statistic;
});

pub fn table(dataset: &Dataset) -> ViewTable {
    let cost_metric = cost_metric(dataset);
    let mut rows = Vec::new();
    for front in &fronts(dataset, &dataset.question.metric, cost_metric) {
        let fastest = front.fastest();
        rows.extend(front.members().map(|own| {
            let against = |this: &Estimate, first: &Estimate| match std::ptr::eq(own, fastest) {
                true => Ratio::unity(this),
                false => Ratio::of(this, first),
            };
            let ratio = against(&own.mean, &fastest.mean);
            let cost_ratio = against(&own.cost, &fastest.cost);
            Row::about(own.point).with(&Member { front, own, ratio, cost_ratio }).labelled(own.series.labels)
        }));
    }
    let note = format!("No point has both the main metric and the cost, {}.", words::printable(cost_metric));
    ViewTable::new("tradeoffs", Member::COLUMNS, rows).or_note(&note)
}
