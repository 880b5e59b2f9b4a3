//! MAQAO's CSV files, of versions 2.15, 2.20 and 2025: functions, loops, threads and categories.
//!
//! MAQAO starts the ranks itself, so there is no file for each. The plugin gives it a new experiment folder,
//! `-xp=FOLDER/xp`. Any folder up to three levels down that holds a function or categorization file is read:
//! ONE View's `shared/lprof*_run_N` (with `shared/run_N` beside it), or what `lprof -df -of=csv` and
//! `lprof -dl -of=csv` export.

mod sheet;
mod tables;

use std::path::{Path, PathBuf};

use self::sheet::Sheet;
use super::findings::{Findings, name_of};
use super::ranks::entries;
use super::{BuiltIn, Context};
use crate::model::measure::{Measurement, shared};
use crate::model::value::Value;

const LOOP_METRICS: [&str; 2] = ["loop_time", "loop_share"];
const RUN_METRICS: [&str; 2] = [shared::APPLICATION_TIME, "profiled_time"];
const VECTOR_METRICS: [&str; 3] = ["loop_vectorisation", "loop_vector_efficiency", "loop_speedup"];
const GLOBAL_METRIC: &str = "global_metric";
const SEARCH_DEPTH: usize = 3;
const FUNCTIONS: &str = "lprof_functions.csv";
const CATEGORIZATION: &str = "lprof_categorization.csv";

pub const PARSER: BuiltIn = BuiltIn {
    read,
    metrics: &[
        shared::FUNCTION_TIME,
        shared::FUNCTION_LONGEST_TIME,
        shared::FUNCTION_SHARE,
        shared::LINE_SHARE,
        shared::BUILD_SHARE,
        shared::THREAD_TIME,
        shared::THREAD_WAIT_TIME,
        shared::TIME_SHARE,
        LOOP_METRICS[0],
        LOOP_METRICS[1],
        RUN_METRICS[0],
        RUN_METRICS[1],
        VECTOR_METRICS[0],
        VECTOR_METRICS[1],
        VECTOR_METRICS[2],
        GLOBAL_METRIC,
    ],
    subject: "MAQAO table of functions, loops, threads or run times (it writes none for a run that is too short)",
};

fn read(path: &Path, context: &Context, findings: &mut Findings) {
    if !path.is_dir() {
        read_file(path, findings).into_iter().for_each(|value| findings.value(&name_of(path), value));
        return;
    }
    let mut folders = Vec::new();
    search(path, SEARCH_DEPTH, &mut folders, findings);
    // `run_N` holds a copy of the categorization in `lprof*_run_N`.
    let companions: Vec<_> = folders.iter().filter_map(|folder| companion(folder)).collect();
    folders.retain(|folder| !companions.contains(folder));
    for folder in &folders {
        let name = name_of(folder);
        let values = read_folder(folder, findings);
        if let Some(shape) = context.shape {
            check_complete(folder, &values, shape.ranks, findings);
        }
        let run = Value::label(run_number(&name).unwrap_or(&name));
        for value in values {
            findings.value(&name, if folders.len() > 1 { value.labelled("run", run.clone()) } else { value });
        }
    }
}

fn search(folder: &Path, depth: usize, found: &mut Vec<PathBuf>, findings: &mut Findings) {
    let paths = entries(folder, findings);
    if paths.iter().any(|path| is_whole_run(path)) {
        found.push(folder.to_owned());
    }
    let below = if depth > 0 { paths.as_slice() } else { &[] };
    for path in below {
        search(path, depth - 1, found, findings);
    }
}

/// Whether a file is about the whole run. The names of those for single threads end with a host, a process and a thread.
fn is_whole_run(path: &Path) -> bool {
    pattern!(r"^lprof_(categorization|(functions|loops)(_cluster_Cluster|_summary_xp_.*)?)\.csv$")
        .is_match(&name_of(path))
}

fn run_number(folder_name: &str) -> Option<&str> {
    folder_name.strip_prefix("lprof")?.rsplit_once("_run_").map(|(_, number)| number)
}

/// The folder `run_N` that ONE View puts beside `lprof*_run_N`.
fn companion(folder: &Path) -> Option<PathBuf> {
    Some(folder.with_file_name(format!("run_{}", run_number(&name_of(folder))?)))
}

fn read_folder(folder: &Path, findings: &mut Findings) -> Vec<Measurement> {
    let mut paths = entries(folder, findings);
    paths.retain(|path| is_whole_run(path));
    let about_run = companion(folder).unwrap_or_else(|| folder.to_owned());
    let about = |name: &str| Some(about_run.join(name)).filter(|path| path.is_file());
    if !folder.join(CATEGORIZATION).is_file() && about_run.join(CATEGORIZATION).is_file() {
        paths.push(about_run.join(CATEGORIZATION));
    }
    let global = about("global_metrics.csv").and_then(|path| Sheet::read(&path, findings));
    let mut values =
        global.as_ref().map(|sheet| read_sheet(sheet, tables::global_metrics, findings)).unwrap_or_default();
    paths.extend(about("expert_run.csv"));
    values.extend(paths.iter().flat_map(|path| read_file(path, findings)));
    if let Some(sheet) = about("expert_loops.csv").and_then(|path| Sheet::read(&path, findings)) {
        values.extend(read_sheet(&sheet, tables::vectors, findings));
    }
    values.extend(global.and_then(|sheet| tables::builds(&sheet, &values)).unwrap_or_default());
    // Where two files give one figure, the later counts: a function's hottest loop says more than its first line.
    let mut seen = std::collections::HashSet::new();
    values.reverse();
    values.retain(|value| {
        let function = ["module", "function"].map(|name| value.labels.get(name).map(Value::to_string));
        let is_given_twice =
            value.metric == shared::LINE_SHARE || RUN_METRICS.contains(&value.metric.as_str());
        !is_given_twice || seen.insert((value.metric.clone(), function))
    });
    values.reverse();
    values
}

fn read_file(path: &Path, findings: &mut Findings) -> Vec<Measurement> {
    let Some(sheet) = Sheet::read(path, findings) else { return Vec::new() };
    let has = |names| sheet.find(names).is_some();
    let read = if has(&["loop_id", "Loop ID", "ID"]) || sheet.name.starts_with("lprof_loops") {
        tables::loops
    } else if has(&["function_id", "Function Name"]) || sheet.name.starts_with("lprof_functions") {
        tables::functions
    } else if has(&["Thread"]) || sheet.name == CATEGORIZATION {
        tables::categorization
    } else if has(&["profiled_time"]) {
        tables::run
    } else if has(&["help"]) {
        tables::global_metrics
    } else {
        return Vec::new();
    };
    read_sheet(&sheet, read, findings)
}

type Reader = fn(&Sheet, &mut Findings) -> Result<Vec<Measurement>, String>;

fn read_sheet(sheet: &Sheet, read: Reader, findings: &mut Findings) -> Vec<Measurement> {
    read(sheet, findings).map_err(|message| findings.problem_at(&sheet.name, 1, message)).unwrap_or_default()
}

fn check_complete(folder: &Path, values: &[Measurement], ranks: u32, findings: &mut Findings) {
    let name = name_of(folder);
    if !values.iter().any(|value| value.metric == shared::FUNCTION_SHARE) {
        findings.problem(format!("{name}: {FUNCTIONS} is missing or lists no function"));
    }
    // lprof's own export has no categorization, and so no list of processes to check.
    let processes = tables::count_processes(values);
    if (processes > 0 || run_number(&name).is_some()) && processes < ranks as usize {
        findings.problem(format!(
            "{name}: {CATEGORIZATION} has {processes} of {ranks} ranks; MAQAO drops a rank that ends too soon"
        ));
    }
}
