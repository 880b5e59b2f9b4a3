//! Hardware and software event counts, and their rates per cycle.

use crate::analysis::columns::{Record, columns};
use crate::analysis::series;
use crate::analysis::table::{Row, ViewTable};
use crate::model::dataset::{Dataset, Point};
use crate::model::measure::shared;

#[derive(Clone, Debug, PartialEq)]
pub struct Counter {
    pub event: String,
    /// The mean over the runs that have it.
    pub count: f64,
    pub unit: Option<String>,
    pub per_cycle: Option<f64>,
}

impl Counter {
    /// perf appends the modes that it was allowed to count, as in `cycles:u`.
    fn modes(&self) -> Option<&str> {
        self.event.split_once(':').map(|(_, modes)| modes)
    }

    /// For an event of one kind of core, such as `cpu_atom/instructions/`, the cycles of that kind.
    fn cycles_of_kind<'a>(&self, all: &'a [Self]) -> Option<&'a Self> {
        let (kind, rest) = self.event.split_once('/')?;
        let modes = &rest[rest.find([':', '/'])?..];
        let names = ["cycles", "cpu-cycles"].map(|name| format!("{kind}/{name}{modes}"));
        all.iter().find(|other| names.contains(&other.event) && other.count > 0.0)
    }

    pub fn is_cycles(&self) -> bool {
        matches!(self.event.split(':').next(), Some("cycles" | "cpu-cycles" | "PAPI_TOT_CYC"))
    }
}

pub fn counters(point: &Point) -> Vec<Counter> {
    let mut counts: indexmap::IndexMap<String, (f64, Option<&str>)> = indexmap::IndexMap::new();
    for series in series::of_metric(point, shared::COUNTER) {
        if let Some((event, moments)) = series.labels.get("event").zip(series.moments()) {
            // Further labels, such as a rank, are parts of the run's count.
            counts.entry(event.to_string()).or_insert((0.0, series.unit)).0 += moments.mean;
        }
    }
    let mut found: Vec<_> = counts
        .into_iter()
        .map(|(event, (count, unit))| Counter {
            event,
            count,
            unit: unit.map(str::to_owned),
            per_cycle: None,
        })
        .collect();
    let cycles = Vec::from_iter(found.iter().filter(|it| it.is_cycles() && it.count > 0.0).cloned());
    let all = found.clone();
    for counter in &mut found {
        // `cycles` goes before `cycles:k`, which counts only some of them and suits only other `:k` events.
        let best = cycles.iter().min_by_key(|it| (it.modes().is_some(), it.modes() != counter.modes()));
        let of_kind = counter.cycles_of_kind(&all);
        counter.per_cycle = of_kind.or(best).map(|cycles| counter.count / cycles.count);
    }
    found
}

columns!(Counter, |counter| {
    "event", PLAIN => counter.event;
    "count", PLAIN => counter.count;
    "per_cycle", PLAIN => counter.per_cycle;
    "unit", PLAIN => counter.unit;
});

pub fn table(dataset: &Dataset) -> ViewTable {
    let mut rows = Vec::new();
    for point in &dataset.points {
        let about = Row::about(point);
        rows.extend(counters(point).iter().map(|counter| about.with(counter)));
    }
    ViewTable::new("counters", Counter::COLUMNS, rows)
        .or_note("No run has `counter`: add the `perf-stat` or `papi` profiler to [run.matrix].")
}
