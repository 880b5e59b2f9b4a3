//! The Intel MPI Benchmarks: IMB-MPI1, IMB-NBC, IMB-RMA and IMB-P2P.

use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;

use super::curves::{self, Column, CurveTable, Curves};
use super::findings::Findings;
use super::{BuiltIn, Context};
use crate::model::value::Value;
use crate::readings::extract::{Line, excerpt};

pub const PARSER: BuiltIn = BuiltIn {
    read,
    metrics: &[
        curves::LATENCY.name,
        curves::LATENCY_MIN.name,
        curves::LATENCY_MAX.name,
        curves::BANDWIDTH.name,
        curves::MESSAGE_RATE.name,
        curves::COMPUTE_TIME.name,
        curves::COMM_TIME.name,
        curves::OVERLAP.name,
    ],
    subject: "IMB table",
};

const PROCESSES: &str = "processes";
const MAX_SIZES_NAMED: usize = 32;

fn read(path: &Path, _: &Context, findings: &mut Findings) {
    let mut unfinished = None;
    let mut skipped: IndexMap<(String, &str), Vec<String>> = IndexMap::new();
    let mut curves = Curves::read(path, findings, |curves, line, findings| {
        if let Some(banner) = pattern!(r"^#\s+Intel ?\(R\) MPI Benchmarks (\d[^,]*)").captures(line.text) {
            findings.fact("imb_version", &banner[1]);
            unfinished = unfinished.or(Some(line.number));
        } else if line.text == "# All processes entering MPI_Finalize" {
            unfinished = None;
        } else if let Some(((size, cause), table)) = skipped_size(line.text).zip(curves.tables.last_mut()) {
            table.has_rows = true;
            let sizes = skipped.entry((table.title.clone(), cause)).or_default();
            if sizes.len() < MAX_SIZES_NAMED && !sizes.iter().any(|known| known == size) {
                sizes.push(size.to_owned());
            }
            return Ok(());
        }
        table_line(curves, line)
    });
    if let Some(line) = unfinished {
        let last = curves.tables.last().map_or("its first test", |table| &table.title);
        findings.problem_at(curves.file(), line, format!("IMB began here, but its output stops at {last}"));
    }
    label_smaller_groups(&mut curves.tables);
    curves.finish(findings);
    let gave_nothing = findings.is_empty();
    for ((test, cause), sizes) in skipped {
        let message = format!("IMB left out {test} at {} bytes, {cause}", sizes.join(", "));
        if gave_nothing { findings.problem(message) } else { findings.warn("skipped_sizes", message) }
    }
}

/// The size and the cause, if this is the row that IMB prints for a size that it does not measure.
fn skipped_size(text: &str) -> Option<(&str, &'static str)> {
    let found = pattern!(r"^(?:\d+\s+)?(\d+)\s+(out-of-mem|time-out|int-overflow)\b").captures(text)?;
    let cause = match &found[2] {
        "out-of-mem" => "for lack of memory; raise its -mem",
        "time-out" => "for lack of time; raise its -time",
        _ => "where ranks times size overflows an int",
    };
    Some((found.get(1)?.as_str(), cause))
}

fn table_line(curves: &mut Curves, line: &Line) -> Result<(), String> {
    if let Some(title) = line.text.strip_prefix("# Benchmarking ") {
        curves.begin(title.trim(), line.number);
    } else if let Some(count) = pattern!(r"^# (?:#processes = |\( \d+ groups of )(\d+)").captures(line.text) {
        curves.setting(PROCESSES, &count[1], line.number);
    } else if let Some(mode) = pattern!(r"^#\s+MODE: (\S+)").captures(line.text) {
        curves.setting("mode", &mode[1].to_lowercase(), line.number);
    } else if let Some(refusal) = line.text.strip_prefix("# !! Benchmark ") {
        return Err(format!("IMB did not run {}", excerpt(refusal.trim_end_matches('!'))));
    } else if pattern!(r"^(Group\s+)?#(bytes|repetitions)\s").is_match(line.text) {
        let headings = || line.text.split_whitespace();
        curves
            .columns(headings().map(|name| column(name).unwrap_or(Column::Ignored)).collect(), line.number)?;
        if let Some(name) = headings().find(|name| column(name).is_none()) {
            return Err(curves::unknown_column(name));
        }
    } else {
        curves.offer(line)?;
    }
    Ok(())
}

fn column(heading: &str) -> Option<Column> {
    Some(Column::Figure(match heading {
        "#bytes" => return Some(Column::Label("size")),
        "Group" => return Some(Column::Label("group")),
        "#repetitions" => return Some(Column::Ignored),
        "defects" => return Some(Column::Validation),
        "t[usec]" | "t_avg[usec]" | "t_ovrl[usec]" => curves::LATENCY,
        "t_min[usec]" => curves::LATENCY_MIN,
        "t_max[usec]" => curves::LATENCY_MAX,
        "t_pure[usec]" => curves::COMM_TIME,
        "t_CPU[usec]" => curves::COMPUTE_TIME,
        "overlap[%]" => curves::OVERLAP,
        "Mbytes/sec" => curves::BANDWIDTH,
        "Msg/sec" => curves::MESSAGE_RATE,
        _ => return None,
    }))
}

/// IMB repeats a test on 2, 4, … of the ranks. The table with the most has no `processes` label, so that
/// runs with different rank counts lie on one scaling curve.
fn label_smaller_groups(tables: &mut [CurveTable]) {
    let count =
        |table: &CurveTable| table.settings.get(PROCESSES).and_then(Value::as_number).unwrap_or_default();
    let mut most = HashMap::new();
    for table in tables.iter() {
        let largest = most.entry(table.title.clone()).or_insert(0.0);
        *largest = count(table).max(*largest);
    }
    for table in tables {
        let is_smaller = most.get(&table.title).is_some_and(|&largest| count(table) < largest);
        let processes = table.settings.remove_entry(PROCESSES);
        if is_smaller {
            table.labels.extend(processes);
        }
    }
}
