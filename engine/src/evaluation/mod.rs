//! Evaluating a finished run: its values, and whether it is valid.

pub mod compute;
mod measured;
pub mod precheck;
mod received;

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::FileExt;
use std::path::Path;

use self::compute::Expressions;
use crate::error::Result;
use crate::model::dataset::Shape;
use crate::model::measure::{Measurement, Reading, Warning, shared};
use crate::model::records::Record;
use crate::plan::Plan;
use crate::plan::case::Case;
use crate::plan::recipe::Applied;
use crate::plan::setting::Setting;
use crate::plugin::manifest::Kind;
use crate::plugin::read::{self, OutputToRead};
use crate::readings::READER_VERSION;
use crate::readings::extract::{self, Rule, Source};
use crate::readings::outputs::Outputs;
use crate::readings::parsers::Context;
use crate::spec::analyze::{Analyze, Expectation};

/// The views take these metrics to be in seconds.
const IN_SECONDS: [&str; 4] =
    [shared::THREAD_TIME, shared::THREAD_WAIT_TIME, shared::FUNCTION_TIME, shared::FUNCTION_LONGEST_TIME];

pub async fn read_output(
    plan: &Plan,
    point: u32,
    record: &Record,
    outputs: &Outputs,
    campaign_dir: &Path,
) -> Result<Reading> {
    let setting = plan.point(point)?;
    let analyze = &setting.study.analyze;
    let mut reading = measured::read(&setting, record)?;
    let whole = OutputToRead {
        path: outputs.stdout.clone(),
        stdout: outputs.stdout.clone(),
        stderr: outputs.stderr.clone(),
        folder: outputs.dir.clone(),
    };
    reading.merge(read_rules(&analyze.rules, &whole));
    for applied in readers_of(plan.case_of(&setting), &setting)? {
        let plugin = applied.plugin;
        let folder = outputs.dir.join(&plugin.name);
        let own = OutputToRead { path: folder.clone(), folder, ..whole.clone() };
        let context = Context {
            shape: Some(wrapped_shape(&setting)),
            wall_time: record.timed.map(|timed| timed.seconds),
            options: applied.options,
        };
        let output = if plugin.manifest.kind == Kind::Parser { &whole } else { &own };
        let read = read::read(plugin, &campaign_dir.join(plugin.files.folder()), output, &context).await;
        if plugin.manifest.kind == Kind::Profiler {
            give_way(&mut reading, &read);
        }
        reading.merge(read);
    }
    if setting.is_launched() {
        reading.warnings.extend(outputs.complaints());
        // Open MPI 5 says so when it falls back to running each rank as a job of its own.
        if setting.shape.ranks > 1 && outputs.says_at_start("No PMIx server was reachable") {
            let message = "each rank ran as a job of its own, since the launcher offered Open MPI no PMIx";
            reading.warnings.push(Warning::new("wrong_rank_count", message));
        }
    }
    let mut said = BTreeSet::new();
    reading.warnings.retain(|warning| said.insert(warning.clone()));
    reading.problems.dedup();
    check_expected(analyze, &whole, &mut reading);
    measured::add_ranks(&mut reading, &setting, record);
    Expressions::of(analyze).apply(&setting, &mut reading);
    warn_without_main_metric(analyze, &mut reading);
    check_values(&mut reading);
    received::judge(&mut reading, &setting, record, outputs);
    Ok(Reading { reader: READER_VERSION, ..reading })
}

fn warn_without_main_metric(analyze: &Analyze, reading: &mut Reading) {
    let Some(main) = analyze.metric.as_ref().map(|main| &main.name) else { return };
    let is_optional = analyze.rules.iter().any(|rule| rule.optional && rule.name == *main)
        || analyze.computed.iter().any(|metric| metric.optional && metric.name == *main);
    if reading.problems.is_empty() && !is_optional && reading.values.iter().all(|value| value.metric != *main)
    {
        let message = format!("this run gave no `{main}`, the main metric{}", measured::why_missing(main));
        reading.warnings.push(Warning::new("missing_metric", message));
    }
}

/// Adds a problem for values that the views would misread.
fn check_values(reading: &mut Reading) {
    if let Some(value) = reading.values.iter().find(|value| {
        IN_SECONDS.contains(&value.metric.as_str()) && value.unit.as_ref().is_some_and(|unit| unit != "s")
    }) {
        reading.problems.push(format!("`{}` must be in seconds, as every view takes it", value.metric));
    }
    let mut seen = HashSet::new();
    if let Some(twice) = reading
        .values
        .iter()
        .find(|value| !seen.insert((&value.metric, serde_json::json!(value.labels).to_string())))
    {
        reading.problems.push(format!("`{}` was given twice with the same labels", twice.metric));
    }
}

pub fn read_rules<'a>(rules: impl IntoIterator<Item = &'a Rule>, whole: &OutputToRead) -> Reading {
    let mut reading = Reading::default();
    for rule in rules {
        let paths = whole.files(&rule.file);
        reading.merge(extract::read(rule, &paths));
        for path in &paths {
            if matches!(rule.source, Source::Regex(_))
                && let Some(bytes) = stops_at_a_block(path)
            {
                reading.problems.push(format!(
                    "{} stops in the middle of a line at a whole number of disk blocks, as when a disk fills; if it is whole, end it with a line break [{bytes} bytes]",
                    extract::files::shown(path, &rule.file)
                ));
            }
        }
    }
    reading
}

pub fn check_expected(analyze: &Analyze, whole: &OutputToRead, reading: &mut Reading) {
    for Expectation { regex, file } in &analyze.expect {
        let paths =
            file.as_ref().map_or(vec![whole.stdout.clone(), whole.stderr.clone()], |file| whole.files(file));
        if !paths.iter().any(|path| extract::contains(regex, path).unwrap_or(false)) {
            reading
                .problems
                .push(format!("{} does not contain `{regex}`", file.as_deref().unwrap_or("the output")));
        }
    }
}

/// The plugins that may have something to read in a run at this point.
fn readers_of<'a>(case: &'a Case, setting: &Setting<'_>) -> Result<Vec<Applied<'a>>> {
    let parsers =
        case.study.analyze.parsers.iter().map(|parser| case.apply(&parser.name, Kind::Parser, setting));
    case.plugins_of(setting)?.into_iter().map(Ok).chain(parsers).collect()
}

/// The job looks for a full disk only now and then, and this is the trace of one that it missed.
fn stops_at_a_block(path: &Path) -> Option<u64> {
    let bytes = path.metadata().ok()?.len();
    if bytes == 0 || bytes % 4096 != 0 {
        return None;
    }
    let mut last = [0];
    std::fs::File::open(path).ok()?.read_exact_at(&mut last, bytes - 1).ok()?;
    (last != *b"\n").then_some(bytes)
}

/// Without a launcher, plugins wrap the command once, however many ranks it starts itself.
fn wrapped_shape(setting: &Setting<'_>) -> Shape {
    if setting.is_launched() {
        setting.shape
    } else {
        Shape { nodes: 1, ranks: 1, ranks_per_node: 1, ..setting.shape }
    }
}

/// Where a probe and the profiler both timed a thread, the profiler's time stands: its waiting is a part of that.
fn give_way(reading: &mut Reading, profiled: &Reading) {
    let thread = |value: &Measurement| {
        (value.metric == shared::THREAD_TIME).then(|| serde_json::json!(value.labels).to_string())
    };
    let timed: HashSet<String> = profiled.values.iter().filter_map(thread).collect();
    reading.values.retain(|value| thread(value).is_none_or(|labels| !timed.contains(&labels)));
}
