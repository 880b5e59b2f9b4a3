//! What each of MAQAO's CSV files gives. An error is about the file's header.

use std::collections::HashSet;

use super::sheet::{Row, Sheet};
use super::{LOOP_METRICS, RUN_METRICS};
use crate::model::measure::{Labels, Measurement};
use crate::model::value::Value;
use crate::readings::parsers::findings::Findings;
use crate::readings::parsers::hotspots::{self, Cost, Hotspots};

const TOTAL: &str = "_ALL";
const MODULE: &[&str] = &["module", "Module"];
const FUNCTION: &[&str] = &["function_name", "Function Name", "Source Function"];
const PERCENT: [&str; 3] = ["time_p", "Coverage (%)", "Coverage (% app. time)"];
const SECONDS: [&str; 3] = ["time_s", "Time w.r.t Walltime (s)", "Time w.r.t. Wall Time (s)"];

/// A function's inclusive time includes its own loops, not its callees; the exclusive one is near zero.
pub fn functions(sheet: &Sheet, findings: &mut Findings) -> Result<Vec<Measurement>, String> {
    let labels = [sheet.column(MODULE)?, sheet.column(FUNCTION)?];
    Ok(costs(sheet, ["inc_time_p", "inc_time_s"], |row| labels.map(|column| row.text(column)), findings)?
        .functions())
}

/// A loop's inclusive time would count the loops inside it again.
pub fn loops(sheet: &Sheet, findings: &mut Findings) -> Result<Vec<Measurement>, String> {
    let (module, function) = (sheet.column(MODULE)?, sheet.column(FUNCTION)?);
    let id = sheet.column(&["loop_id", "Loop ID", "ID"])?;
    let loops = costs(
        sheet,
        ["exc_time_p", "exc_time_s"],
        |row| [row.text(module), row.text(function), row.text(id).trim_start_matches("Loop ")],
        findings,
    )?;
    Ok(loops.values(LOOP_METRICS, ["module", "function", "loop"]))
}

fn costs<'a, const LABELS: usize>(
    sheet: &'a Sheet,
    [percent, seconds]: [&str; 2],
    labels: impl Fn(&Row<'a>) -> [&'a str; LABELS],
    findings: &mut Findings,
) -> Result<Hotspots<LABELS>, String> {
    let percent = sheet.column(&[&[percent][..], &PERCENT].concat())?;
    let seconds = sheet.column(&[&[seconds][..], &SECONDS].concat())?;
    let mut hotspots = Hotspots::new();
    sheet.each_row(findings, |row| {
        if let Some(percent) = row.number(percent)? {
            hotspots.add(labels(&row), Cost { percent, seconds: row.number(seconds)? });
        }
        Ok(())
    });
    Ok(hotspots)
}

/// Each thread's time, and the whole run's share in each category.
pub fn categorization(sheet: &Sheet, findings: &mut Findings) -> Result<Vec<Measurement>, String> {
    let place = [sheet.column(&["Node"])?, sheet.column(&["Process"])?, sheet.column(&["Thread"])?];
    let (time, event) = (sheet.column(&["Time (s)"])?, sheet.find(&["Metric"]));
    let categories = Categories::of(sheet);
    let (mut values, mut first_event) = (Vec::new(), None);
    sheet.each_row(findings, |row| {
        // Every further event that was sampled describes the same threads again.
        if event.is_some_and(|event| *first_event.get_or_insert(row.text(event)) != row.text(event)) {
            return Ok(());
        }
        let shares = categories.shares(&row)?;
        match place.map(|column| row.text(column)) {
            [TOTAL, _, _] => {
                values.extend(shares.iter().map(|(name, percent)| hotspots::category(name, *percent)))
            }
            // These rows hold the longest thread's time, not a thread of their own.
            [_, _, TOTAL] => {}
            [node, pid, tid] => {
                let labels =
                    [("node", Value::text(node)), ("pid", Value::label(pid)), ("tid", Value::label(tid))];
                let labels = Labels::from_iter(labels.map(|(name, value)| (name.to_owned(), value)));
                let seconds = row.number(time)?.ok_or("the thread has no time")?;
                let waiting = shares.iter().filter(|(name, _)| ["mpi", "openmp"].contains(name));
                let waiting =
                    waiting.map(|(_, percent)| seconds * percent / 100.0).reduce(|sum, part| sum + part);
                values.extend(hotspots::thread(&labels, seconds, waiting));
            }
        }
        Ok(())
    });
    Ok(values)
}

pub fn count_processes(values: &[Measurement]) -> usize {
    let process = |value: &Measurement| {
        Some((value.labels.get("node")?.to_string(), value.labels.get("pid")?.to_string()))
    };
    values.iter().filter_map(process).collect::<HashSet<_>>().len()
}

struct Categories {
    columns: Vec<(usize, String)>,
    /// From 2025 the columns hold event counts, which add up to this one. Before, they hold percentages.
    total: Option<usize>,
}

impl Categories {
    fn of(sheet: &Sheet) -> Self {
        let total = sheet.find(&["#total"]);
        let category = |(column, heading): (usize, &str)| {
            let is_count = total.is_some()
                && !heading.starts_with('#')
                && !["", "Metric", "Node", "Process", "Thread", "Time (s)"].contains(&heading);
            let name = match heading.strip_suffix(" (%)").or(is_count.then_some(heading))? {
                "Binary" | "Exe" => "program".to_owned(),
                "OMP" => "openmp".to_owned(),
                library if library.contains(".so") => library.to_owned(),
                other => other.to_lowercase(),
            };
            Some((column, name))
        };
        Self { columns: sheet.header.iter().enumerate().filter_map(category).collect(), total }
    }

    fn shares(&self, row: &Row) -> Result<Vec<(&str, f64)>, String> {
        let whole = self.total.map_or(Ok(Some(100.0)), |total| row.number(total))?;
        let Some(whole) = whole.filter(|whole| *whole > 0.0) else { return Ok(Vec::new()) };
        let mut shares = Vec::new();
        for (column, name) in &self.columns {
            shares.extend(row.number(*column)?.map(|part| (name.as_str(), part * (100.0 / whole))));
        }
        Ok(shares)
    }
}

/// Reads `expert_run.csv`, which has one row with a column for each figure.
pub fn run(sheet: &Sheet, findings: &mut Findings) -> Result<Vec<Measurement>, String> {
    let columns = [sheet.column(&["time"])?, sheet.column(&["profiled_time"])?];
    let mut values = Vec::new();
    sheet.each_row(findings, |row| {
        for (metric, column) in RUN_METRICS.into_iter().zip(columns) {
            values.extend(row.number(column)?.map(|seconds| Measurement::new(metric, seconds, Some("s"))));
        }
        Ok(())
    });
    Ok(values)
}

/// Reads `global_metrics.csv`, which has a row for each figure.
pub fn global_metrics(sheet: &Sheet, findings: &mut Findings) -> Result<Vec<Measurement>, String> {
    let (name, value) = (sheet.column(&["metric"])?, sheet.column(&["value"])?);
    let mut values = Vec::new();
    sheet.each_row(findings, |row| {
        if RUN_METRICS.contains(&row.text(name)) {
            values.extend(
                row.number(value)?.map(|seconds| Measurement::new(row.text(name), seconds, Some("s"))),
            );
        }
        Ok(())
    });
    Ok(values)
}
