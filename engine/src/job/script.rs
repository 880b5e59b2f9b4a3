//! A batch's script, which is the same size for any number of steps, and the table of its steps.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::{PACK_FUNCTIONS, engine, render, step_library, timer};
use crate::error::{Place, Result, SourceFile};
use crate::model::allocation::Allocation;
use crate::shell::{self, quote};
use crate::spec::site::{JOB_OPTIONS, asks_for_login_shell};

/// What a batch's script is made from.
pub struct Job<'a> {
    pub root: &'a str,
    pub folder: &'a str,
    pub token: &'a str,
    /// The scheduler's directives, or the site's own header.
    pub header: &'a str,
    /// The scheduler's functions for the job's side.
    pub scheduler: &'a str,
    pub allocation: Option<&'a Allocation>,
    pub lanes: u32,
    pub max_fails: Option<u32>,
    /// The absolute folders of the batches that must end first, where no scheduler sees to that.
    pub after: &'a [String],
}

pub fn script(job: &Job<'_>) -> Result<String> {
    let (interpreters, directives): (Vec<&str>, Vec<&str>) =
        job.header.lines().partition(|line| line.starts_with("#!"));
    // The scheduler's file has a line for shellcheck at its top, and the script has one of its own.
    let scheduler = job.scheduler.replace("# shellcheck shell=bash disable=SC2034,SC2154\n", "");
    let disk = template!("site/disk.sh").replace("# shellcheck shell=bash\n", "");
    let library = format!("{}{disk}{PACK_FUNCTIONS}{scheduler}", step_library());
    let context = json!({
        "interpreter": if interpreters.is_empty() { "/usr/bin/env bash" } else { "/bin/bash -l" },
        "header": directives.join("\n").trim_end(),
        "root": quote(job.root),
        "folder": job.folder,
        "token": job.token,
        "lanes": job.lanes,
        "seconds": job.allocation.map_or(0, |allocation| allocation.minutes * 60),
        "max_fails": job.max_fails.unwrap_or(0),
        "after": shell::words(job.after),
        "timer_source": timer::SOURCE.folder(),
        "library": library,
    });
    render("job", &context)
}

/// Fills in a site's own header. `options` are the lines that scalerun would write, and `quoted` makes one word of a
/// value as the scheduler reads it.
pub fn own_header(
    file: &Arc<SourceFile>,
    allocation: &Allocation,
    options: &[String],
    quoted: fn(&str) -> String,
) -> Result<String> {
    let mut context = json!({
        "options": options,
        "nodes": allocation.nodes,
        "ranks": allocation.nodes * allocation.tasks_per_node,
        "ranks_per_node": allocation.tasks_per_node,
        "threads": allocation.cpus_per_task,
        "gpus": allocation.gpus,
        "memory": allocation.memory.map(|mebibytes| format!("{mebibytes}M")),
        "time": allocation.time(),
        "exclusive": allocation.exclusive,
    });
    for key in JOB_OPTIONS {
        context[key] = json!(allocation.options.get(key).map(|value| quoted(value)));
    }
    let text = engine().render_template(&file.text, &context).map_err(|cause| {
        let names: Vec<&str> =
            context.as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
        let line =
            file.text.split_inclusive('\n').take(cause.line_no.unwrap_or(1) - 1).map(str::len).sum::<usize>();
        let place = Place { file: file.clone(), span: line..file.text.len() };
        place
            .error(format!("cannot fill in this header: {}", cause.reason()))
            .help(format!("it can use: {}", names.join(", ")))
    })?;
    Ok(Vec::from_iter(text.lines().filter(|line| !line.starts_with("#!") || asks_for_login_shell(line)))
        .join("\n"))
}

/// What a job must know of a step beside its text.
pub struct Entry<'a> {
    pub number: u32,
    pub dir: &'a str,
    pub timeout: Option<Duration>,
    /// The limit in MiB, where no scheduler enforces it.
    pub memory: Option<u64>,
    /// The time that must be left in the job for it to start.
    pub budget: Duration,
    /// The folders of the steps that must have succeeded.
    pub needs: &'a [String],
    /// The name of the list by which its code is checked, if it has any.
    pub used: Option<usize>,
}

/// One step of the table that templates/job/lane.sh reads. The NUL at its end tells it from one that was cut off.
pub fn entry(entry: &Entry<'_>, text: &str) -> String {
    format!(
        "# step {} {} {} {} {} {} {}\n{}\0",
        entry.number,
        entry.dir,
        entry.timeout.map_or(0, |timeout| timeout.as_millis().div_ceil(10)),
        entry.memory.unwrap_or(0),
        entry.budget.as_secs(),
        if entry.needs.is_empty() { "-".to_owned() } else { entry.needs.join(",") },
        entry.used.map_or_else(|| "-".to_owned(), |name| name.to_string()),
        text
    )
}
