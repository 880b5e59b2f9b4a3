//! The views that list what was measured: `summary`, `runs` and `values`.

use indexmap::IndexMap;

use crate::analysis::columns::{Record, Role, columns};
use crate::analysis::provenance;
use crate::analysis::series::{self, Series, differs_by_run};
use crate::analysis::stats::estimate::Estimate;
use crate::analysis::stats::median::RUNS_FOR_AN_INTERVAL;
use crate::analysis::stats::{self, Moments, blocks};
use crate::analysis::table::{Row, Rows, ViewTable};
use crate::analysis::words;
use crate::model::dataset::{Dataset, Point, Run, Statistic};
use crate::model::measure::{Measurement, shared};
use crate::model::provenance::Provenance;
use crate::spec::analyze::MEASURED;

struct Summary<'a> {
    point: &'a Point,
    series: &'a Series<'a>,
    statistic: Statistic,
    moments: Option<Moments>,
    estimate: Option<Estimate>,
    /// How many jobs the runs were in, which is none without a scheduler.
    jobs: usize,
}

impl Summary<'_> {
    fn share_between_jobs(&self) -> Option<f64> {
        let mean = (self.jobs > 1).then(|| self.series.plain_estimate(Statistic::Mean))??;
        blocks::share_between_jobs(&[&mean.draws])
    }
}

columns!(Summary<'_>, |row| {
    "metric", METRIC => row.series.metric;
    "unit", KEY => row.series.unit;
    "better", KEY => row.series.direction();
    "n", PLAIN => row.series.values.len();
    "mean", PLAIN => row.moments.map(|moments| moments.mean);
    "median", PLAIN.spare(4).centre("median") => stats::median(row.series.values.iter().copied());
    "stddev", PLAIN.spare(3) => row.moments.and_then(|moments| moments.stddev);
    "min", PLAIN.spare(2) => row.series.values.iter().copied().reduce(f64::min);
    "max", PLAIN.spare(1) => row.series.values.iter().copied().reduce(f64::max);
    "ci_low" to "ci_high", PLAIN => row.estimate.as_ref().and_then(Estimate::interval);
    "statistic", STATISTIC => row.statistic;
    "excluded", DETAIL => row.point.excluded();
    "allocations", KEY => (row.jobs > 0).then_some(row.jobs);
    "between_jobs", FRACTION.spare(5) => row.share_between_jobs();
});

pub fn summary(dataset: &Dataset, rows: Rows) -> ViewTable {
    let firsts = dataset.points.iter().filter_map(|point| point.samples().next()).flat_map(|run| &run.values);
    let mut rows =
        rows.expecting(firsts.filter(|value| !differs_by_run(&value.metric, &value.labels)).count());
    let statistic = dataset.question.statistic;
    for point in &dataset.points {
        let about = Row::about(point);
        for series in series::as_measured(point, |_| true) {
            let estimate = series.plain_estimate(statistic);
            let jobs = estimate.as_ref().map_or(0, |estimate| estimate.jobs().len());
            let summary =
                Summary { point, series: &series, statistic, moments: series.moments(), estimate, jobs };
            let is_minor = differs_by_run(series.metric, series.labels);
            rows.push(about.with(&summary).labelled(series.labels).minor_if(is_minor));
        }
    }
    let empty = dataset.current().filter(|(_, point)| !point.has_result() && point.excluded() == 0).count();
    let note =
        format!("No successful run, and so no row, for {}; see `--view runs`.", words::count(empty, "point"));
    let notes = (empty > 0).then_some(note).into_iter().chain(too_few_for_a_median(dataset));
    rows.into_table("summary", Summary::COLUMNS).with_notes(notes.collect())
}

/// Takes the main metrics out of a summary, and other plain ones while all stays short: a table for each. A note
/// names the rest.
pub fn essential_tables(table: &mut ViewTable, main: &[&str]) -> Vec<ViewTable> {
    const SHORT: usize = 24;
    /// The lines around a table's rows.
    const FRAME: usize = 4;
    let place = table.place_of(Role::Metric);
    let metric =
        |row: &Row| place.and_then(|place| row.cells()[place].as_str()).unwrap_or_default().to_owned();
    let mut counts: IndexMap<String, (usize, bool)> = IndexMap::new();
    for row in &table.rows {
        let (count, is_labelled) = counts.entry(metric(row)).or_default();
        *count += 1;
        *is_labelled |= row.labels.as_ref().is_some_and(|it| !it.is_empty());
    }
    // What a study reads for itself matters more to it than what every run has.
    let is_measured =
        |name: &str| MEASURED.contains(&name) || [shared::TOTAL_RSS, shared::LAUNCH_TIME].contains(&name);
    counts.sort_by_key(|name, (_, is_labelled)| {
        (!main.contains(&name.as_str()), *is_labelled, is_measured(name) && name != shared::WALL_TIME)
    });
    let (mut kept, mut left_out, mut rows) = (Vec::new(), Vec::new(), 0);
    for (name, (count, _)) in counts {
        let is_shown = main.contains(&name.as_str()) || left_out.is_empty() && rows + count <= SHORT;
        rows += count + FRAME;
        if is_shown { &mut kept } else { &mut left_out }.push(name);
    }
    if !left_out.is_empty() {
        let names = words::some_joined(left_out.into_iter(), 24, ", ");
        table.notes.push(words::printable(&format!(
            "Other metrics: {names}. `--metric NAME` shows one, and `--view summary` all."
        )));
    }
    let ViewTable { name: view, columns, .. } = *table;
    let mut take = |name: &String| table.rows.extract_if(.., |row| metric(row) == *name).collect();
    kept.iter().map(|name| ViewTable::new(view, columns, take(name))).collect()
}

/// Says why a table has medians without intervals.
pub fn too_few_for_a_median(dataset: &Dataset) -> Option<String> {
    let has_too_few = |point: &Point| (1..RUNS_FOR_AN_INTERVAL).contains(&point.samples().count());
    (dataset.question.statistic == Statistic::Median && dataset.points.iter().any(has_too_few))
        .then(|| format!("A median has an interval from {RUNS_FOR_AN_INTERVAL} repeats on."))
}

fn origin(run: &Run) -> Option<&Provenance> {
    run.outcome.provenance.as_ref()
}

columns!(Run, |run| {
    "repeat", PLAIN => run.repeat;
    "attempts", PLAIN.spare(1) => run.outcome.attempts;
    "state", PLAIN => run.outcome.state;
    "reason", PLAIN => run.outcome.reason;
    "exit_code", PLAIN.spare(2) => run.outcome.exit_code;
    "dir", DETAIL => run.outcome.dir.as_ref().map(|dir| dir.path().display().to_string());
    "command", DETAIL => origin(run).map(|origin| &origin.command);
    "env", DETAIL => origin(run).map(|origin| &origin.env);
    "modules", DETAIL => origin(run).map(|origin| &origin.modules);
    "binary_digest", DETAIL => origin(run).map(|origin| &origin.binary_digest);
    "commit", KEY => origin(run).and_then(|origin| Some(&origin.revision.as_ref()?.commit));
    "dirty", KEY => origin(run).and_then(|origin| Some(origin.revision.as_ref()?.is_dirty));
    "host", KEY => origin(run).map(|origin| &origin.host);
    "cpu_model", DETAIL => origin(run).map(|origin| &origin.cpu_model);
    "started", DETAIL => origin(run).and_then(|origin| timestamp(origin.started));
    "ended", DETAIL => origin(run).and_then(|origin| timestamp(origin.ended?));
    "jobs", DETAIL => origin(run).map(|origin| origin.jobs);
    "facts", DETAIL => facts(run);
    "excluded", PLAIN => run.is_excluded;
});

pub fn runs(dataset: &Dataset, rows: Rows) -> ViewTable {
    let mut rows = rows.expecting(dataset.points.iter().map(|point| point.runs.len()).sum());
    for point in &dataset.points {
        let about = Row::about(point);
        point.runs.iter().for_each(|run| rows.push(about.about_run(run).with(run)));
    }
    rows.into_table("runs", Run::COLUMNS)
}

/// What a run's probes saw, and its nodes' records with each fact's different values side by side.
fn facts(run: &Run) -> std::collections::BTreeMap<&str, String> {
    let origin = run.outcome.provenance.iter();
    let hosts: Vec<&str> =
        origin.clone().flat_map(|origin| &origin.nodes).map(|node| node.host.as_str()).collect();
    let of_nodes = provenance::node_facts(origin)
        .into_iter()
        .map(|(name, values)| (name, Vec::from_iter(values).join(" | ")));
    let own = run.facts.iter().map(|(name, text)| (name.as_str(), text.clone()));
    of_nodes.chain((!hosts.is_empty()).then(|| ("nodes", hosts.join(" ")))).chain(own).collect()
}

/// The time is in UTC and of fixed width, so that it sorts as text.
fn timestamp(seconds: f64) -> Option<String> {
    jiff::Timestamp::from_microsecond((seconds * 1e6).round() as i64).ok().map(|time| format!("{time:.6}"))
}

struct Measured<'a> {
    run: &'a Run,
    value: &'a Measurement,
}

columns!(Measured<'_>, |Measured { run, value }| {
    "repeat", PLAIN => run.repeat;
    "metric", METRIC => value.metric;
    "value", PLAIN => value.value;
    "unit", KEY => value.unit;
});

pub fn values(dataset: &Dataset) -> ViewTable {
    let mut rows = Vec::new();
    for point in &dataset.points {
        let about = Row::about(point);
        for run in point.samples() {
            let about = about.about_run(run);
            rows.extend(
                run.values.iter().map(|value| about.with(&Measured { run, value }).labelled(&value.labels)),
            );
        }
    }
    ViewTable::new("values", Measured::COLUMNS, rows)
}
