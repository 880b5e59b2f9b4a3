//! What each of MAQAO's CSV files gives. An error is about the file's header.

use std::collections::HashSet;

use super::sheet::{Row, Sheet};
use super::{GLOBAL_METRIC, LOOP_METRICS, RUN_METRICS, VECTOR_METRICS};
use crate::model::code::source_name;
use crate::model::measure::{Better, Labels, Measurement, shared};
use crate::model::value::Value;
use crate::readings::parsers::findings::Findings;
use crate::readings::parsers::hotspots::{self, Cost, Hotspots, Lines, NOTABLE};

const TOTAL: &str = "_ALL";
const MODULE: &[&str] = &["module", "Module"];
const FUNCTION: &[&str] = &["function_name", "Function Name", "Source Function"];
const SOURCE: &[&str] = &["source_info", "Source Location"];
const LOOP: &[&str] = &["loop_id", "Loop ID", "ID"];
const PERCENT: [&str; 3] = ["time_p", "Coverage (%)", "Coverage (% app. time)"];
const SECONDS: [&str; 3] = ["time_s", "Time w.r.t Walltime (s)", "Time w.r.t. Wall Time (s)"];

/// A function's inclusive time includes its own loops, not its callees; the exclusive one is near zero.
pub fn functions(sheet: &Sheet, findings: &mut Findings) -> Result<Vec<Measurement>, String> {
    let [module, function] = [sheet.column(MODULE)?, sheet.column(FUNCTION)?];
    let longest = sheet.find(&["inc_time_s_max", "time_s_max"]);
    let mut functions = Hotspots::<2>::new();
    let mut lines = Lines::default();
    each_cost(sheet, ["inc_time_p", "inc_time_s"], findings, |row, cost| {
        let longest = longest.map_or(Ok(None), |column| row.number(column))?;
        functions.add_function(row.text(module), row.text(function), Cost { longest, ..cost });
        // Of several ranges, most are of what was inlined.
        if let Some(location) = sheet
            .find(SOURCE)
            .map(|column| row.text(column))
            .filter(|ranges| !ranges.contains(','))
            .and_then(first_line)
        {
            lines.add(row.text(module), row.text(function), location, cost.percent);
        }
        Ok(())
    })?;
    Ok([functions.functions(), lines.values()].concat())
}

/// A loop's inclusive time would count the loops inside it again.
pub fn loops(sheet: &Sheet, findings: &mut Findings) -> Result<Vec<Measurement>, String> {
    let [module, function, id] = [sheet.column(MODULE)?, sheet.column(FUNCTION)?, sheet.column(LOOP)?];
    let mut loops = Hotspots::new();
    let mut lines = Lines::default();
    each_cost(sheet, ["exc_time_p", "exc_time_s"], findings, |row, cost| {
        loops.add(
            [row.text(module), &source_name(row.text(function)), row.text(id).trim_start_matches("Loop ")],
            cost,
        );
        if let Some(location) = sheet.find(SOURCE).and_then(|column| first_line(row.text(column))) {
            lines.add(row.text(module), row.text(function), location, cost.percent);
        }
        Ok(())
    })?;
    Ok([
        loops.values(LOOP_METRICS, ["module", "function", "loop"]),
        lines.values(),
        vectors(sheet, &mut Findings::default())?,
    ]
    .concat())
}

/// The start of the first range in a list such as `vector.h:9-9,solve.c:55-227`, preferring one outside headers.
fn first_line(ranges: &str) -> Option<&str> {
    let starts =
        || ranges.split(',').filter_map(|range| pattern!(r"^.+:\d+").find(range)).map(|found| found.as_str());
    starts().find(|start| !pattern!(r"\.(h|hh|hpp|tcc):").is_match(start)).or(starts().next())
}

/// Reads what `expert_loops.csv` says of the vector instructions in each loop that matters.
pub fn vectors(sheet: &Sheet, findings: &mut Findings) -> Result<Vec<Measurement>, String> {
    let [ratio, efficiency, speedup] = VECTOR_METRICS;
    let figures = [
        ("Vectorization Ratio (%)", ratio, Some("%"), None),
        ("Vectorization Efficiency (%)", efficiency, Some("%"), None),
        ("Speedup if no scalar integer", speedup, None, Some("no_scalar_integer")),
        ("Speedup if FP arith vectorized", speedup, None, Some("fp_vectorised")),
        ("Speedup if fully vectorized", speedup, None, Some("fully_vectorised")),
        ("Speedup if FP only", speedup, None, Some("fp_only")),
    ];
    let [module, function, id] = [sheet.column(MODULE)?, sheet.column(FUNCTION)?, sheet.column(LOOP)?];
    let mut values = Vec::new();
    each_cost(sheet, ["exc_time_p", "exc_time_s"], findings, |row, cost| {
        for (heading, metric, unit, condition) in figures.into_iter().filter(|_| cost.percent >= NOTABLE) {
            // A loop that MAQAO could not analyse has words in these columns.
            let Some(number) = sheet.find(&[heading]).and_then(|column| row.number(column).ok()?) else {
                continue;
            };
            let mut value = Measurement::new(metric, number, unit)
                .labelled("module", Value::label(row.text(module)))
                .labelled("function", Value::label(&source_name(row.text(function))))
                .labelled("loop", Value::label(row.text(id).trim_start_matches("Loop ")));
            match condition {
                Some(condition) => value = value.labelled("if", Value::text(condition)),
                None => value.better = Better::Higher,
            }
            values.push(value);
        }
        Ok(())
    })?;
    Ok(values)
}

fn each_cost<'a>(
    sheet: &'a Sheet,
    [percent, seconds]: [&str; 2],
    findings: &mut Findings,
    mut visit: impl FnMut(&Row<'a>, Cost) -> Result<(), String>,
) -> Result<(), String> {
    let percent = sheet.column(&[&[percent][..], &PERCENT].concat())?;
    let seconds = sheet.column(&[&[seconds][..], &SECONDS].concat())?;
    sheet.each_row(findings, |row| match row.number(percent)? {
        Some(percent) => visit(&row, Cost { percent, seconds: row.number(seconds)?, longest: None }),
        None => Ok(()),
    });
    Ok(())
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
        } else if let Ok(Some(number)) = row.number(value) {
            values.push(
                Measurement::new(GLOBAL_METRIC, number, None).labelled("name", Value::label(row.text(name))),
            );
        }
        Ok(())
    });
    Ok(values)
}

/// Shares out the functions' time by how their modules were compiled, which `global_metrics.csv` gives as `+ MODULE: RECORD`.
pub fn builds(sheet: &Sheet, values: &[Measurement]) -> Option<Vec<Measurement>> {
    let [name, value] = [sheet.find(&["metric"])?, sheet.find(&["value"])?];
    let flags = sheet.rows().find(|row| row.text(name) == "compilation_flags")?.text(value);
    let records =
        Vec::from_iter(pattern!(r"(?:^|\s|\\n)\+ ").split(flags).filter_map(|entry| entry.split_once(": ")));
    let shares = values.iter().filter(|value| value.metric == shared::FUNCTION_SHARE);
    let parts = shares.filter_map(|share| {
        let module = share.labels.get("module")?.to_string();
        let (module, record) = records.iter().find(|(name, _)| *name == module)?;
        Some((*module, *record, share.value))
    });
    Some(hotspots::builds(parts))
}
