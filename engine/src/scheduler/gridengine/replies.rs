//! Reading what Grid Engine's commands print.

use std::collections::BTreeMap;

use roxmltree::Document;

use crate::model::observation::{Ending, Listed, Phase};
use crate::scheduler::qsub::Answers;
use crate::scheduler::qsub::limits::{QueueLimits, Queues, seconds};
use crate::scheduler::{Listing, task_range};

/// Grid Engine's own default, which also bounds what a range of tasks can make us hold.
const MAX_TASKS: u32 = 75_000;

pub static ANSWERS: Answers = Answers {
    // qsub prints the job and its tasks, as in `12.1-3:1`.
    id: |line| {
        let (id, tasks) = line.split_once('.')?;
        (id.parse::<u64>().is_ok() && tasks.strip_prefix("1-")?.strip_suffix(":1")?.parse::<u32>().is_ok())
            .then_some(id)
    },
    full: &["jobs are allowed per", "tried to submit a job with more than"],
    unheard: &[
        "commlib",
        "unable to send",
        "unable to contact",
        "gdi",
        "timeout",
        "timed out",
        "connection",
        "munge",
    ],
};

/// Reads a list such as `7` or `1,3-9:2`. Grid Engine counts from 1, and the numbers returned count from 0.
fn tasks(text: &str) -> Option<Vec<u32>> {
    let ranges: Vec<_> = text.split(',').map(|range| task_range(range, MAX_TASKS)).collect::<Option<_>>()?;
    ranges.into_iter().flatten().map(|task| task.checked_sub(1)).collect()
}

/// Whatever is listed lives, and a state that is new to us counts as running.
fn phase(job: &str, state: &str) -> Phase {
    match state {
        _ if state.contains(['s', 'S', 'T']) && !state.contains('q') => Phase::Suspended,
        _ if !state.contains('q') => Phase::Running,
        _ if state.contains('E') => Phase::Waiting(Some(format!("in error; `qstat -j {job}` says why"))),
        _ if state.contains('h') => Phase::Waiting(Some("held, or waiting for another job".to_owned())),
        _ => Phase::Waiting(None),
    }
}

/// Reads `qstat -xml`, since the table cuts names short. Returns `None` unless the answer is whole, because a job that
/// is left out would count as gone.
pub fn queue(xml: &str) -> Option<Listing> {
    // A site's wrapper may print a banner around the document.
    let (_, end) = xml.rsplit_once("</job_info>")?;
    let document = Document::parse(xml.get(xml.find("<job_info")?..xml.len() - end.len())?).ok()?;
    let mut queue = Listing::default();
    for entry in document.descendants().filter(|node| node.has_tag_name("job_list")) {
        let field = |name: &str| Some(entry.children().find(|node| node.has_tag_name(name))?.text()?.trim());
        let job = field("JB_job_number")?;
        let name = field("JB_name")?;
        let state = field("state")?;
        let tasks = field("tasks").map_or(Some(vec![0]), tasks)?;
        queue.live += tasks.len();
        let listed =
            tasks.into_iter().map(|task| Listed { task, job: job.to_owned(), phase: phase(job, state) });
        queue.jobs.entry(name.to_owned()).or_default().extend(listed);
    }
    Some(queue)
}

fn fields(text: &str) -> BTreeMap<&str, &str> {
    text.lines().filter_map(|line| line.split_once(' ')).map(|(name, value)| (name, value.trim())).collect()
}

/// Reads from `qacct -j` how jobs ended, by their names and tasks.
pub fn accounts(text: &str) -> BTreeMap<(String, u32), Ending> {
    let mut endings = BTreeMap::new();
    for record in text.split("\n=====").map(fields) {
        let task = record.get("taskid").and_then(|task| task.parse::<u32>().ok()?.checked_sub(1));
        // A parallel job also has a record for each process that it started on another host.
        let is_whole_job = record.get("pe_taskid").is_none_or(|task| *task == "NONE");
        if let (Some(name), Some(task), Some(ending), true) =
            (record.get("jobname"), task, ending(&record), is_whole_job)
        {
            let known = endings.entry(((*name).to_owned(), task)).or_insert(ending);
            *known = ending.max(*known);
        }
    }
    endings
}

fn ending(record: &BTreeMap<&str, &str>) -> Option<Ending> {
    let number =
        |name: &str| record.get(name)?.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u64>().ok();
    let mut requests = record.get("category").into_iter().flat_map(|category| category.split([' ', ',']));
    // Open Cluster Scheduler records no requests, so `sr_look_back` adds the job's length.
    let limit =
        requests.find_map(|request| seconds(request.strip_prefix("h_rt=")?)).or(number("job_seconds"));
    // Both times are in whole seconds, so a job that used all of its time may seem a little short of it.
    let used_its_time =
        limit.zip(number("ru_wallclock")).map(|(limit, used)| used >= limit.saturating_sub(2));
    // `sr_look_back` also adds the limit that the job's peak of memory is held against.
    let peaks = [("job_h_vmem", "maxvmem"), ("job_h_rss", "maxrss")];
    let has_memory_limit = peaks.iter().any(|(limit, _)| record.contains_key(limit))
        || record.get("category").is_some_and(|it| it.contains("h_vmem=") || it.contains("h_rss="));
    let is_over_memory =
        peaks.iter().any(|(limit, peak)| number(limit).is_some_and(|it| number(peak) > Some(it)));
    let at_a_limit =
        if has_memory_limit && used_its_time == Some(false) { Ending::OutOfMemory } else { Ending::Failed };
    let deleted_by = record.get("deleted_by").filter(|who| **who != "NONE");
    let failure = record.get("failed")?;
    let names = |limit: &str| failure.contains(limit);
    Some(match (number("failed")?, number("exit_status")?) {
        (0, 0) => Ending::Completed,
        // These two codes stand for a job that was migrated or rescheduled.
        (24 | 25, _) => Ending::Requeued,
        _ if used_its_time == Some(true) => Ending::TimeLimit,
        // One code stands for all the limits.
        _ if names("h_rt") && names("h_vmem") => at_a_limit,
        _ if names("h_rt") => Ending::TimeLimit,
        _ if names("h_vmem") || names("h_rss") => Ending::OutOfMemory,
        // Open Cluster Scheduler gives a kill at a limit the codes of a qdel. Only its newer versions say who it was.
        _ if deleted_by.is_some_and(|who| who.starts_with("execd@")) => at_a_limit,
        (100, 137) if deleted_by.is_none() && is_over_memory => Ending::OutOfMemory,
        // qdel ends a job with KILL.
        (100, 137) => Ending::Cancelled,
        _ => Ending::Failed,
    })
}

/// Reads what `sr_read_limits` prints.
pub fn limits(text: &str) -> Queues {
    let mut parts = text.split("\nqname");
    let cluster = fields(parts.next().unwrap_or_default());
    let queue = |text: &str| {
        let (name, rest) = text.split_once('\n')?;
        let fields = fields(rest);
        // `1:00:00,[@big=INFINITY]` gives some hosts a value of their own.
        let largest = |name: &str| {
            let values = fields
                .get(name)?
                .split(',')
                .map(|value| seconds(value.trim_end_matches(']').rsplit('=').next()?));
            values.collect::<Option<Vec<u64>>>()?.into_iter().max()
        };
        let minutes = ["h_rt", "s_rt"].into_iter().filter_map(largest).min().map(|seconds| seconds / 60);
        Some((
            name.trim().to_owned(),
            QueueLimits { minutes, cpus: largest("slots"), ..QueueLimits::default() },
        ))
    };
    let max_array = cluster.get("max_aj_tasks").and_then(|most| most.parse().ok()).filter(|most| *most > 0);
    Queues {
        description: format!(
            "Grid Engine answers, as {}",
            cluster.get("version").unwrap_or(&"an unknown version")
        ),
        max_array: max_array.unwrap_or(MAX_TASKS).min(MAX_TASKS) as usize,
        queues: parts.filter_map(queue).collect(),
        default: None,
        server: None,
    }
}
