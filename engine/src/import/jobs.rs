//! Tables of jobs, as sacct writes them: their steps, their failures, and their shortened counts.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::is_among;
use crate::analysis::words::some_joined;
use crate::error::count;
use crate::readings::pattern;
use crate::readings::table::{Line, SavedTable, heading};

const FAILURES: &str = "failed fail failure error crashed killed abort aborted timeout cancelled out_of_memory out_of_me \
                        node_fail boot_fail preempted deadline requeued suspended running pending";
const COUNTS: &str = "nnodes ncpus ntasks allocnodes alloccpus reqnodes reqcpus";
const REASONS_SHOWN: usize = 8;

/// How a row's run ended, if not well. A state says more than an exit code.
fn failure(names: &[String], row: &Line) -> Option<String> {
    let cells = || names.iter().zip(&row.cells);
    let states = cells().filter(|(name, _)| is_among("state job_state status result", name));
    let state =
        states.filter_map(|(_, cell)| cell.split([' ', '+']).next()).find(|it| is_among(FAILURES, it));
    state.map(str::to_owned).or_else(|| {
        let (name, cell) = cells().find(|(name, cell)| match name.as_str() {
            "exitcode" | "exit_code" | "exit_status" => !["", "0", "0:0", "0.0"].contains(&cell.as_str()),
            "error_occurred" | "skipped" => *cell == "true",
            _ => false,
        })?;
        Some(format!("with {name} {cell}"))
    })
}

/// The job and the step in an id such as `13.0` or `13.batch`.
fn step_of(id: &str) -> Option<(&str, &str)> {
    id.split_once('.')
        .filter(|_| pattern!(r"^[\d_+]+\.(batch|extern|interactive|[a-z]+\+|[\d+]+)$").is_match(id))
}

/// Leaves out job steps and what did not succeed, and returns warnings about that. Steps are runs only in a table that
/// lacks their job. A job whose script goes on after a step has failed is COMPLETED, but has not done its work.
pub fn keep_good_runs(table: &mut SavedTable) -> Vec<String> {
    let names = Vec::from_iter(table.header.cells.iter().map(|text| heading(text).0));
    let column = table.column("jobid").or(table.column("jobidraw"));
    let id = |row: &Line| column.map_or("", |column| row.cell(column)).to_owned();
    let jobs = HashSet::<String>::from_iter(table.rows.iter().map(id));
    let mut failed_steps = HashMap::new();
    let before = table.rows.len();
    table.rows.retain(|row| {
        let id = id(row);
        let Some((job, step)) = step_of(&id) else { return true };
        let is_launch = step.starts_with(|letter: char| letter.is_ascii_digit());
        // Slurm ends its own steps, such as `extern`, in any way.
        if is_launch && let Some(how) = failure(&names, row) {
            failed_steps.entry(job.to_owned()).or_insert(format!("whose step ended {how}"));
        }
        is_launch && !jobs.contains(job)
    });
    let steps = before - table.rows.len();
    let mut reasons = IndexMap::<String, usize>::new();
    table.rows.retain(|row| {
        let reason = failure(&names, row).or_else(|| failed_steps.get(&id(row)).cloned());
        reason.map(|reason| *reasons.entry(reason).or_default() += 1).is_none()
    });
    let of_steps = (steps > 0).then(|| {
        format!(
            "left out {}, since each job is one run; if the steps are the runs, remove the jobs' rows",
            count(steps, "job step")
        )
    });
    let of_failures = (!reasons.is_empty()).then(|| {
        let each = reasons.iter().map(|(reason, runs)| format!("{runs} {reason}"));
        let runs = count(reasons.values().sum(), "run");
        format!("left out {runs} that did not succeed: {}", some_joined(each, REASONS_SHOWN, ", "))
    });
    of_steps.into_iter().chain(of_failures).collect()
}

/// sacct writes 1024 CPUs as `1K`, and 1536 as `1.50K`. Any other fraction was rounded.
pub fn spell_out_counts(table: &mut SavedTable) -> Result<(), String> {
    for (column, name) in table.header.cells.iter().enumerate().filter(|(_, name)| is_among(COUNTS, name)) {
        for row in &mut table.rows {
            let cell = row.cell(column);
            let Some(short) = pattern!(r"^([0-9]{1,6})(\.\d+)?K$").captures(cell) else { continue };
            let rest = match short.get(2).map(|fraction| fraction.as_str()) {
                None => 0,
                Some(".50" | ".5") => 512,
                Some(_) => {
                    return Err(format!("{name} is rounded to {cell}; list the jobs with --noconvert"));
                }
            };
            let whole = 1024 * short[1].parse::<u32>().unwrap_or(0) + rest;
            row.set(column, whole.to_string());
        }
    }
    Ok(())
}
