//! The views that list what was measured: `summary`, `runs` and `values`.

use indexmap::IndexMap;

use crate::analysis::findings::provenance;
use crate::analysis::series::{self, differs_by_run};
use crate::analysis::stats::median::RUNS_FOR_AN_INTERVAL;
use crate::analysis::stats::{self, blocks};
use crate::analysis::table::Column::{Detail, Interval, Key, Percent, Plain};
use crate::analysis::table::{Cell, Column, Row, Rows, STATISTIC, ViewTable, cells};
use crate::analysis::words;
use crate::model::dataset::{Dataset, Point, Run, Statistic};
use crate::model::measure::shared;
use crate::spec::analyze::MEASURED;

const SUMMARY: &[Column] = &[
    Key("metric"),
    Key("unit"),
    Plain("n"),
    Plain("mean"),
    Plain("median"),
    Plain("stddev"),
    Plain("min"),
    Plain("max"),
    Interval("ci_low"),
    Detail("ci_high"),
    STATISTIC,
    Detail("excluded"),
    Key("allocations"),
    Percent("between_jobs"),
];

pub fn summary(dataset: &Dataset, rows: Rows) -> ViewTable {
    let firsts = dataset.points.iter().filter_map(|point| point.samples().next()).flat_map(|run| &run.values);
    let mut rows =
        rows.expecting(firsts.filter(|value| !differs_by_run(&value.metric, &value.labels)).count());
    for point in &dataset.points {
        let about = Row::about(point);
        for series in series::of_point(point, |_| true) {
            let values = || series.values.iter().copied();
            let moments = series.moments();
            let estimate = series.plain_estimate(dataset.question.statistic);
            let (low, high) = estimate.as_ref().and_then(|estimate| estimate.interval()).unzip();
            let jobs = estimate.as_ref().map_or(0, |estimate| estimate.jobs().len());
            let mean = if jobs > 1 { series.plain_estimate(Statistic::Mean) } else { None };
            let mut row = about.with(cells![
                series.metric,
                series.unit,
                series.values.len(),
                moments.map(|moments| moments.mean),
                stats::median(values()),
                moments.and_then(|moments| moments.stddev),
                values().reduce(f64::min),
                values().reduce(f64::max),
                low,
                high,
                dataset.question.statistic,
                point.excluded(),
                (jobs > 0).then_some(jobs),
                mean.and_then(|mean| blocks::share_between_jobs(&[&mean.draws])),
            ]);
            row.minor = differs_by_run(series.metric, series.labels);
            rows.push(row.labelled(series.labels));
        }
    }
    let empty = dataset.current().filter(|(_, point)| !point.has_result() && point.excluded() == 0).count();
    let note =
        format!("No successful run, and so no row, for {}; see `--view runs`.", words::count(empty, "point"));
    let notes = (empty > 0).then_some(note).into_iter().chain(too_few_for_a_median(dataset));
    rows.into_table("summary", SUMMARY).with_notes(notes.collect())
}

/// Takes the main metrics out of a summary, and other plain ones while all stays short: a table for each. A note
/// names the rest.
pub fn essential_tables(table: &mut ViewTable, main: &[&str]) -> Vec<ViewTable> {
    const SHORT: usize = 24;
    /// The lines around a table's rows.
    const FRAME: usize = 4;
    let metric = |row: &Row| row.cells[0].as_str().unwrap_or_default().to_owned();
    let mut counts: IndexMap<String, (usize, bool)> = IndexMap::new();
    for row in &table.rows {
        let (count, is_labelled) = counts.entry(metric(row)).or_default();
        *count += 1;
        *is_labelled |= row.labels.as_ref().is_some_and(|it| !it.is_empty());
    }
    // What a study reads for itself matters more to it than what every run has.
    let is_measured = |name: &str| MEASURED.contains(&name) || name == shared::TOTAL_RSS;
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
        let names = words::some_of(left_out.into_iter(), 24).replace("; ", ", ");
        table.notes.push(words::harmless(&format!(
            "Other metrics: {names}. `--metric NAME` shows one, and `--view summary` all."
        )));
    }
    let (view, columns) = (table.name, table.columns);
    let mut take = |name: &String| table.rows.extract_if(.., |row| metric(row) == *name).collect();
    kept.iter().map(|name| ViewTable::new(view, columns, take(name))).collect()
}

/// Says why a table has medians without intervals.
pub fn too_few_for_a_median(dataset: &Dataset) -> Option<String> {
    let has_too_few = |point: &Point| (1..RUNS_FOR_AN_INTERVAL).contains(&point.samples().count());
    (dataset.question.statistic == Statistic::Median && dataset.points.iter().any(has_too_few))
        .then(|| format!("A median has an interval from {RUNS_FOR_AN_INTERVAL} repeats on."))
}

const RUNS: &[Column] = &[
    Plain("repeat"),
    Plain("attempts"),
    Plain("state"),
    Plain("reason"),
    Plain("exit_code"),
    Detail("dir"),
    Detail("command"),
    Detail("env"),
    Detail("modules"),
    Detail("binary_digest"),
    Key("host"),
    Detail("cpu_model"),
    Detail("started"),
    Detail("ended"),
    Detail("jobs"),
    Detail("facts"),
    Plain("excluded"),
];

pub fn runs(dataset: &Dataset, rows: Rows) -> ViewTable {
    let mut rows = rows.expecting(dataset.points.iter().map(|point| point.runs.len()).sum());
    for point in &dataset.points {
        let about = Row::about(point);
        point.runs.iter().for_each(|run| rows.push(about.about_run(run).with(run_cells(run))));
    }
    rows.into_table("runs", RUNS)
}

fn run_cells(run: &Run) -> Vec<Cell> {
    let outcome = &run.outcome;
    let origin = outcome.provenance.as_ref();
    cells![
        run.repeat,
        outcome.attempts,
        outcome.state,
        outcome.reason,
        outcome.exit_code,
        outcome.dir.as_ref().map(|dir| dir.path().display().to_string()),
        origin.map(|origin| &origin.command),
        origin.map(|origin| &origin.env),
        origin.map(|origin| &origin.modules),
        origin.map(|origin| &origin.binary_digest),
        origin.map(|origin| &origin.host),
        origin.map(|origin| &origin.cpu_model),
        origin.and_then(|origin| timestamp(origin.started)),
        origin.and_then(|origin| timestamp(origin.ended?)),
        origin.map(|origin| origin.jobs),
        facts(run),
        run.is_excluded,
    ]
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

const VALUES: &[Column] = &[Plain("repeat"), Key("metric"), Plain("value"), Key("unit")];

pub fn values(dataset: &Dataset) -> ViewTable {
    let mut rows = Vec::new();
    for point in &dataset.points {
        let about = Row::about(point);
        for run in point.samples() {
            let about = about.about_run(run);
            rows.extend(run.values.iter().map(|value| {
                about.with(cells![run.repeat, value.metric, value.value, value.unit]).labelled(&value.labels)
            }));
        }
    }
    ViewTable::new("values", VALUES, rows)
}
