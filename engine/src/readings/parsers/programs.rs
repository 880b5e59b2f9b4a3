//! HPL, HPCG, STREAM, GROMACS and LAMMPS: each one's figure of merit, its own check of success, and its timers.

use std::path::Path;

use super::findings::{Findings, name_of};
use super::{BuiltIn, Context};
use crate::model::measure::{Better, Measurement};
use crate::model::value::Value;
use crate::readings::extract::{excerpt, number};

const GFLOPS: &str = "gflops";
const PERFORMANCE: &str = "performance";
const SOLVE_TIME: &str = "solve_time";
const PHASE_TIME: &str = "phase_time";
const KERNELS: [&str; 4] = ["copy", "scale", "add", "triad"];

pub const HPL: BuiltIn = BuiltIn { read: hpl, metrics: &[GFLOPS, SOLVE_TIME], subject: "result of HPL" };
pub const HPCG: BuiltIn =
    BuiltIn { read: hpcg, metrics: &[GFLOPS, SOLVE_TIME, PHASE_TIME], subject: "summary of HPCG" };
pub const STREAM: BuiltIn = BuiltIn { read: stream, metrics: &KERNELS, subject: "table of STREAM" };
pub const GROMACS: BuiltIn = BuiltIn {
    read: gromacs,
    metrics: &[PERFORMANCE, SOLVE_TIME, PHASE_TIME],
    subject: "line `Performance:` of GROMACS",
};
pub const LAMMPS: BuiltIn = BuiltIn {
    read: lammps,
    metrics: &[PERFORMANCE, "ns_per_day", SOLVE_TIME, PHASE_TIME],
    subject: "line `Loop time` of LAMMPS",
};

/// For a program that may write its results into a file: a regex that shows them, and the globs for that file.
pub fn own_files(parser: &str) -> Option<(&'static str, &'static [&'static str])> {
    Some(match parser {
        "hpl" => ("T/V +N +NB", &["HPL.out", "hpccoutf.txt"]),
        "hpcg" => ("HPCG result is", &["*.txt"]),
        "stream" => ("Triad:", &["hpccoutf.txt"]),
        "gromacs" => ("Performance:", &["*.log"]),
        "lammps" => ("Loop time of", &["log.*", "*.log"]),
        _ => return None,
    })
}

fn rate(metric: &str, value: f64, unit: &str) -> Measurement {
    Measurement { better: Better::Higher, ..Measurement::new(metric, value, Some(unit)) }
}

fn seconds(text: &str) -> Result<Measurement, String> {
    Ok(Measurement::new(SOLVE_TIME, number::parse(text)?, Some("s")))
}

fn phase(name: &str, text: &str) -> Result<Measurement, String> {
    Ok(Measurement::new(PHASE_TIME, number::parse(text)?, Some("s")).labelled("phase", Value::text(name)))
}

/// `lacking` names the sign of success that a program with results did not give.
fn finish(path: &Path, values: Vec<Measurement>, lacking: Option<&str>, findings: &mut Findings) {
    let file = name_of(path);
    if let Some(sign) = lacking.filter(|_| !values.is_empty()) {
        // The figures so far may be of an earlier run in the same log, or of one rank.
        return findings.problem(format!("{file}: found no {sign}"));
    }
    values.into_iter().for_each(|value| findings.value(&file, value));
}

/// The fastest of several tests counts, as it does for the TOP500. All must pass.
fn hpl(path: &Path, _: &Context, findings: &mut Findings) {
    let mut best: Vec<Measurement> = Vec::new();
    let mut unchecked = 0_usize;
    findings.each_line(path, |line, findings| {
        if let Some(row) =
            pattern!(r"\bW[RC]\w+ +(\d+) +(\d+) +(\d+) +(\d+) +(\S+) +(\S+)").captures(line.text)
        {
            unchecked += 1;
            let gflops = number::parse(&row[6])?;
            if best.first().is_none_or(|best| gflops > best.value) {
                best = vec![rate(GFLOPS, gflops, "GFLOP/s"), seconds(&row[5])?];
                findings.fact("hpl", &format!("N={} NB={} P={} Q={}", &row[1], &row[2], &row[3], &row[4]));
            }
        } else if let Some(check) = pattern!(r"\|\|Ax-b\|\|.*\b(PASSED|FAILED)").captures(line.text) {
            unchecked = unchecked.saturating_sub(1);
            if &check[1] == "FAILED" {
                return Err("the residual check failed".to_owned());
            }
        }
        Ok(())
    });
    finish(path, best, (unchecked > 0).then_some("residual check of a result"), findings);
}

fn hpcg(path: &Path, _: &Context, findings: &mut Findings) {
    let mut values = Vec::new();
    let mut is_valid = false;
    findings.each_line(path, |line, _| {
        if let Some(rating) =
            pattern!(r"HPCG result is VALID with a GFLOP/s rating of *[=:] *(\S+)").captures(line.text)
        {
            values.push(rate(GFLOPS, number::parse(&rating[1])?, "GFLOP/s"));
            is_valid = line.complete;
        } else if line.text.contains("HPCG result is INVALID") {
            return Err("HPCG calls its result invalid".to_owned());
        } else if let Some(timer) =
            pattern!(r"Benchmark Time Summary *::(DDOT|WAXPBY|SpMV|MG|Total)=(.*)").captures(line.text)
        {
            values.push(if &timer[1] == "Total" {
                seconds(&timer[2])?
            } else {
                phase(&timer[1], &timer[2])?
            });
        }
        Ok(())
    });
    finish(path, values, (!is_valid).then_some("line `HPCG result is VALID`"), findings);
}

/// HPCC runs STREAM on all ranks at once and gives their average, which is added up here.
fn stream(path: &Path, _: &Context, findings: &mut Findings) {
    let mut values = Vec::new();
    let mut averages = Vec::new();
    let mut ranks = None;
    let mut scale = 1.0;
    let mut is_valid = false;
    let mut is_of_hpcc = false;
    findings.each_line(path, |line, _| {
        let text = line.text;
        if text.contains("Function") && text.contains("Rate") {
            scale = if text.contains("GB/s") { 1e3 } else { 1.0 };
        } else if let Some(row) = pattern!(r"\b(Copy|Scale|Add|Triad): *(\S+) +\S+ +\S+ +\S+").captures(text)
        {
            values.push(rate(&row[1].to_lowercase(), scale * number::parse(&row[2])?, "MB/s"));
        } else if let Some(row) = pattern!(r"^Average (Copy|Scale|Add|Triad) GB/s (\S+)").captures(text) {
            averages.push(rate(&row[1].to_lowercase(), 1e3 * number::parse(&row[2])?, "MB/s"));
        } else if let Some(count) = text.strip_prefix("CommWorldProcs=") {
            ranks = Some(number::parse(count)?);
        } else if text.contains("Failed Validation") || text == "Success=0" {
            return Err(format!("the benchmark says {}", excerpt(text)));
        }
        is_valid |= text.contains("Solution Validates");
        is_of_hpcc |= text.contains("StarSTREAM");
        Ok(())
    });
    if !is_of_hpcc {
        return finish(path, values, (!is_valid).then_some("line `Solution Validates`"), findings);
    }
    averages.iter_mut().for_each(|average| average.value *= ranks.unwrap_or(1.0));
    finish(
        path,
        averages,
        (!is_valid || ranks.is_none()).then_some("line `Solution Validates` and summary of HPCC"),
        findings,
    );
}

/// A log that was appended to has several runs, of which the last counts.
fn gromacs(path: &Path, _: &Context, findings: &mut Findings) {
    let mut values = Vec::new();
    let mut is_in_table = false;
    let mut is_whole = false;
    findings.each_line(path, |line, _| {
        let text = line.text;
        if text.starts_with("Started mdrun") || is_whole && text.contains("Core t (s)") {
            values.clear();
            is_whole = false;
        } else if pattern!(r"^ *(Computing|Activity): +Num").is_match(text) {
            is_in_table = true;
        } else if is_in_table {
            // A row with a star is of the ranks for PME, which work at the same time as the others.
            match pattern!(r"^ (\S.*?)(?: +\d+ +\d+ +\d+)? +(\d+\.\d+) +\d+\.\d+ +\d+\.\d+$").captures(text) {
                Some(row) if &row[1] == "Total" => is_in_table = false,
                Some(row) if !row[1].ends_with('*') => values.push(phase(&row[1], &row[2])?),
                _ => {}
            }
        } else if let Some(times) = pattern!(r"^ +Time: +\S+ +(\S+) +\S+").captures(text) {
            values.push(seconds(&times[1])?);
        } else if let Some(speed) = pattern!(r"^Performance: +(\S+) +\S").captures(text) {
            values.insert(0, rate(PERFORMANCE, number::parse(&speed[1])?, "ns/day"));
            is_whole = true;
        } else if pattern!(r"^(Fatal error|Received the .*signal)").is_match(text) {
            return Err(format!("GROMACS says {}", excerpt(text)));
        }
        Ok(())
    });
    finish(path, values, (!is_whole).then_some(GROMACS.subject), findings);
}

/// The last `run` of an input counts, since those before it prepare the system.
fn lammps(path: &Path, _: &Context, findings: &mut Findings) {
    let mut values = Vec::new();
    let mut has_ended = false;
    let mut is_counted = false;
    findings.each_line(path, |line, _| {
        let text = line.text;
        if let Some(run) = pattern!(r"Loop time of (\S+) on \d+ procs for (\d+) steps").captures(text) {
            let time = seconds(&run[1])?;
            let steps = number::parse(&run[2])?;
            // `run 0` only works out the forces.
            is_counted = steps > 0.0;
            if is_counted {
                values = vec![rate(PERFORMANCE, steps / time.value, "timesteps/s"), time];
            }
            has_ended = false;
        } else if let Some(speed) =
            pattern!(r"Performance: (\S+) ns/day").captures(text).filter(|_| is_counted)
        {
            values.push(rate("ns_per_day", number::parse(&speed[1])?, "ns/day"));
        } else if let Some(row) = pattern!(r"^(\w+) *\|[^|]*\| *(\d\S*) *\|[^|]*\|[^|]*\|.*\d$")
            .captures(text)
            .filter(|_| is_counted)
        {
            values.push(phase(&row[1], &row[2])?);
        } else if text.starts_with("Nlocal:") {
            is_counted = false;
        } else if text.starts_with("ERROR") {
            return Err(format!("LAMMPS says {}", excerpt(text)));
        }
        has_ended |= text.contains("Total wall time:");
        Ok(())
    });
    finish(path, values, (!has_ended).then_some("last line `Total wall time`"), findings);
}
