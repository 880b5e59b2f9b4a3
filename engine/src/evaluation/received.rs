//! Whether a run got what its point says. The warnings that say otherwise cost it its sample.

use crate::model::conditions::Consequence;
use crate::model::measure::{Reading, Warning, shared};
use crate::model::records::Record;
use crate::model::role::Role;
use crate::model::submitters::SUBMITTERS;
use crate::plan::setting::Setting;
use crate::plan::variables::{self, GPU_LISTS};
use crate::readings::extract;
use crate::readings::outputs::Outputs;

const THREADS: &str = "OMP_NUM_THREADS";
/// `sbatch --wait` and its like take longer than this, since they ask for the job's state every few seconds.
const SECONDS_TO_SUBMIT: f64 = 2.0;

/// Adds the warnings that need the point to be seen, and then a problem for each warning that leaves no sample.
pub fn judge(reading: &mut Reading, setting: &Setting<'_>, record: &Record, outputs: &Outputs) {
    let analyze = &setting.study.analyze;
    let found = [
        threads(setting, record),
        gpus(setting, record).filter(|_| reading.warnings.iter().all(|seen| seen.code != "wrong_gpu_count")),
        swept_setting(setting, record, &reading.warnings),
        negative_time(setting, reading),
        only_submitted(setting, reading, record, outputs),
    ];
    reading.warnings.extend(found.into_iter().flatten());
    // An expected line proves that the program came to its end, whatever its profiler hid.
    reading.warnings.retain(|warning| warning.code != "unchecked_exit" || analyze.expect.is_empty());
    // Threads that wait for each other's CPUs do what their point says.
    if reading.warnings.iter().any(|warning| warning.code == "oversubscribed") {
        reading.warnings.retain(|warning| warning.code != "starved");
    }
    for warning in &reading.warnings {
        if let Consequence::NoSample(remedy) = warning.consequence() {
            reading.problems.retain(|problem| *problem != warning.message);
            reading.problems.push(format!("{}; {remedy}", warning.message));
        }
    }
}

/// A driver may rightly start as many workers as there are `threads`, and give each of them one.
fn threads(setting: &Setting<'_>, record: &Record) -> Option<Warning> {
    let wanted = setting.shape.threads;
    let workers = record.workers.filter(|_| setting.params.contains_key("threads"))?;
    let is_wrong = |had: &&String| match had.parse::<u32>() {
        Ok(had) => had > wanted || (had < wanted && workers < wanted),
        // Without the variable, OpenMP takes every CPU.
        Err(_) => workers > wanted,
    };
    if let Some(had) = record.changed.get(THREADS).filter(is_wrong) {
        let had = if had.is_empty() { format!("no {THREADS}") } else { format!("{THREADS}={had}") };
        let message = format!("the run asked for threads = {wanted}, but its program had {had}");
        return Some(Warning::new("wrong_thread_count", message));
    }
    // Threads that each call a sequential library are what `threads` asks for.
    let mut changed = record.changed.iter().filter(|_| workers != wanted);
    let (name, had) = changed.find(|(name, had)| variables::overrides_threads(name, had, wanted))?;
    let message = format!(
        "a script gave the program {name}={had}, which a library obeys instead of threads = {wanted}"
    );
    Some(Warning::new("threads_overridden", message))
}

fn gpus(setting: &Setting<'_>, record: &Record) -> Option<Warning> {
    let wanted = setting.shape.gpus as usize;
    let mut lists = GPU_LISTS.iter().filter_map(|name| record.env.get_key_value(*name));
    // An entry such as -1 hides the devices from there on, and Level Zero takes an empty list to mean all.
    let listed = |list: &str| list.split_terminator(',').take_while(|entry| !entry.starts_with('-')).count();
    let (name, list) =
        lists.find(|(name, list)| listed(list) < wanted && !(name.starts_with("ZE_") && list.is_empty()))?;
    Some(Warning::new("wrong_gpu_count", format!("the run asked for gpus = {wanted}, but had {name}={list}")))
}

fn swept_setting(setting: &Setting<'_>, record: &Record, warnings: &[Warning]) -> Option<Warning> {
    let swept = variables::swept(setting);
    let names = |message: &str, word: &str| {
        message.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| it == word)
    };
    let concerns = |warning: &Warning, name: &str| match warning.code.as_str() {
        "ignored_variable" => warning.message.split('(').next().is_some_and(|said| names(said, name)),
        // UCX quotes what it lacks, and then lists what it has.
        "missing_device" => record.env.get(name).is_some_and(|value| {
            let lacking = Vec::from_iter(warning.message.split('\'').skip(1).step_by(2));
            value.split(',').any(|item| lacking.contains(&item))
        }),
        _ => false,
    };
    let message = swept.iter().find_map(|name| {
        let changed =
            record.changed.contains_key(*name).then(|| "a script or container changed it".to_owned());
        let why = changed
            .or_else(|| Some(warnings.iter().find(|warning| concerns(warning, name))?.message.clone()))?;
        Some(format!("the program did not get this point's {name}: {why}"))
    })?;
    Some(Warning::new("setting_not_applied", message))
}

/// Other times, and any that an expression gives, may be differences.
fn negative_time(setting: &Setting<'_>, reading: &Reading) -> Option<Warning> {
    let analyze = &setting.study.analyze;
    let main = analyze.metric.as_ref().map(|main| &main.name)?;
    let value = reading.values.iter().find(|value| value.metric == *main && value.value < 0.0)?;
    let is_computed = analyze.computed.iter().any(|metric| metric.name == *main);
    (!is_computed && matches!(value.role(), Role::Time | Role::Phase))
        .then(|| Warning::new("negative_time", format!("`{main}` is below zero, which no time can be")))
}

/// A run that gave its own main metric has done more than submit.
fn only_submitted(
    setting: &Setting<'_>,
    reading: &Reading,
    record: &Record,
    outputs: &Outputs,
) -> Option<Warning> {
    let main = setting
        .study
        .analyze
        .metric
        .as_ref()
        .map(|main| &main.name)
        .filter(|name| *name != shared::WALL_TIME);
    let has_own_figure = main.is_some_and(|main| reading.values.iter().any(|value| value.metric == *main));
    record.timed.filter(|timed| timed.seconds < SECONDS_TO_SUBMIT && !has_own_figure)?;
    let start = extract::head(&outputs.stdout);
    let is_named = |tool: &str| {
        record.command.split(|c: char| c.is_whitespace() || "(`;&|".contains(c)).any(|word| word == tool)
    };
    let (tool, _) = SUBMITTERS
        .iter()
        .find(|(tool, reply)| record.program == *tool || is_named(tool) || start.contains(reply))?;
    let message = format!("the command only submitted a job with {tool}, and that is all it timed");
    Some(Warning::new("only_submitted", message))
}
