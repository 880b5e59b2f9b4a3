//! A batch's script, which is the same size for any number of steps, and the table of its steps.

use std::time::Duration;

use serde_json::json;

use super::step::{Mode, Text};
use super::{PACK_FUNCTIONS, STEP_FUNCTIONS, engine, render, timer};
use crate::error::{Result, SourceFile};
use crate::plan::variables::{THREAD_COUNTS, THREAD_LIMITS, TUNING_PREFIXES};
use crate::scheduler::slurm::options::{self, Allocation};
use crate::shell::{self, quote};

pub struct Job<'a> {
    pub root: &'a str,
    pub folder: &'a str,
    pub token: &'a str,
    /// Empty without Slurm.
    pub header: &'a str,
    pub allocation: Option<&'a Allocation>,
    pub lanes: u32,
    pub has_runs: bool,
    pub max_fails: Option<u32>,
    /// The absolute folders of the batches that must end first, where no scheduler sees to that.
    pub after: &'a [String],
}

pub fn script(job: &Job<'_>) -> Result<String> {
    let context = json!({
        "header": job.header.trim_end(),
        "root": quote(job.root),
        "folder": job.folder,
        "token": job.token,
        "under_slurm": u8::from(job.allocation.is_some()),
        "lanes": job.lanes,
        "seconds": job.allocation.map_or(0, |allocation| allocation.minutes * 60),
        "max_fails": job.max_fails.unwrap_or(0),
        "after": shell::words(job.after),
        "tuning": recorded_variables(),
        "timer_source": if job.has_runs { timer::SOURCE.folder() } else { String::new() },
        "library": format!("{STEP_FUNCTIONS}\n{PACK_FUNCTIONS}").replace("# shellcheck shell=bash disable=SC2154\n", "").replace("# shellcheck shell=bash\n", ""),
    });
    render("job", &context)
}

/// Bash that expands to the names of those that are set.
fn recorded_variables() -> String {
    let by_prefix = TUNING_PREFIXES.iter().map(|prefix| format!("\"${{!{prefix}@}}\""));
    let has_no_prefix = |name: &&&str| !TUNING_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    let by_name = THREAD_COUNTS.iter().chain(&THREAD_LIMITS).filter(has_no_prefix);
    by_prefix.chain(by_name.map(|name| format!("${{{name}+\"{name}\"}}"))).collect::<Vec<_>>().join(" ")
}

/// The `#SBATCH` lines, from our template or from the site's.
pub fn header(allocation: &Allocation, custom: Option<&std::sync::Arc<SourceFile>>) -> Result<String> {
    let mut context = json!({
        "options": allocation.directives(),
        "nodes": allocation.nodes,
        "ranks": allocation.nodes * allocation.tasks_per_node,
        "ranks_per_node": allocation.tasks_per_node,
        "threads": allocation.cpus_per_task,
        "gpus": allocation.gpus,
        "memory": allocation.memory.map(|mebibytes| format!("{mebibytes}M")),
        "time": allocation.time(),
        "exclusive": allocation.exclusive,
    });
    for key in crate::spec::site::SBATCH_KEYS {
        context[key] = json!(allocation.options.get(key).map(|value| options::quoted(value)));
    }
    let Some(file) = custom else { return render("header", &context) };
    let text = engine().render_template(&file.text, &context).map_err(|cause| {
        let names: Vec<&str> =
            context.as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
        let line =
            file.text.split_inclusive('\n').take(cause.line_no.unwrap_or(1) - 1).map(str::len).sum::<usize>();
        let place = crate::error::Place { file: file.clone(), span: line..file.text.len() };
        place
            .error(format!("cannot fill in this header: {}", cause.reason()))
            .help(format!("it can use: {}", names.join(", ")))
    })?;
    let lines: Vec<&str> = text.lines().filter(|line| !line.starts_with("#!")).collect();
    for word in lines
        .iter()
        .filter_map(|line| line.strip_prefix("#SBATCH"))
        .flat_map(|line| shlex::split(line).unwrap_or_default())
    {
        options::refuse_ours(&word)
            .map_err(|error| error.at(&file.whole().narrowed(word.split('=').next().unwrap_or_default())))?;
    }
    Ok(lines.join("\n"))
}

pub struct Entry<'a> {
    pub number: u32,
    pub dir: &'a str,
    pub timeout: Option<Duration>,
    /// In MiB, where no scheduler enforces it.
    pub memory: Option<u64>,
    /// The time that must be left in the job for it to start.
    pub budget: Duration,
    pub build_dir: Option<&'a str>,
}

/// The NUL at the end tells a whole entry from one that was cut off.
pub fn entry(entry: &Entry<'_>, text: &Text) -> String {
    let mode = match text.mode {
        Mode::Lone => "lone",
        Mode::Fork => "fork",
        Mode::Shell => "shell",
        Mode::MeasuredShell => "measured-shell",
    };
    format!(
        "# step {} {} {mode} {} {} {} {}\n{}\0",
        entry.number,
        entry.dir,
        entry.timeout.map_or(0, |timeout| timeout.as_millis().div_ceil(10)),
        entry.memory.unwrap_or(0),
        entry.budget.as_secs(),
        entry.build_dir.unwrap_or("-"),
        text.body
    )
}
