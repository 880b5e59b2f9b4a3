//! Reading what PBS's commands print. The full listing is read, since the tables cut names short and the JSON of
//! many releases is malformed.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::observation::{Ending, Listed, Phase};
use crate::scheduler::Listing;
use crate::scheduler::qsub::Answers;
use crate::scheduler::qsub::limits::{QueueLimits, Queues, seconds};

pub static ANSWERS: Answers = Answers {
    // qsub prints `12.server`, or `12[].server` for an array.
    id: |line| {
        let (number, server) = line.split_once('.')?;
        let is_id = number.trim_end_matches("[]").parse::<u64>().is_ok()
            && !server.is_empty()
            && !server.contains(' ');
        is_id.then_some(line)
    },
    full: &["maximum number of jobs", "would exceed", "array job exceeds"],
    unheard: &[
        "connect",
        "communication",
        "end of file",
        "end of message",
        "protocol",
        "timed out",
        "errno",
        "system error",
        "server shutting down",
        "munge",
    ],
};

/// The part of a full listing that describes one job, one queue or the server.
struct Section {
    kind: String,
    name: String,
    attributes: BTreeMap<String, String>,
}

fn sections(text: &str) -> Vec<Section> {
    let mut sections: Vec<Section> = Vec::new();
    for line in text.replace("\n\t", "").lines() {
        match (line.strip_prefix("    "), sections.last_mut()) {
            (Some(attribute), Some(section)) => {
                if let Some((name, value)) = attribute.split_once(" = ") {
                    section.attributes.entry(name.to_owned()).or_insert_with(|| value.trim().to_owned());
                }
            }
            _ => sections.extend(line.split_once(": ").map(|(kind, name)| Section {
                kind: kind.to_owned(),
                name: name.trim().to_owned(),
                attributes: BTreeMap::new(),
            })),
        }
    }
    sections
}

/// An id without its server, whose name has several spellings.
fn number(id: &str) -> &str {
    id.split('.').next().unwrap_or_default()
}

impl Section {
    fn get(&self, name: &str) -> Option<&str> {
        self.attributes.get(name).map(String::as_str)
    }

    /// The id of the job or of its array, and its task. An array as a whole has no task, and gives `None`.
    fn task(&self) -> Option<(String, u32)> {
        let Some((number, rest)) = self.name.split_once('[') else { return Some((self.name.clone(), 0)) };
        let (index, server) = rest.split_once(']')?;
        Some((format!("{number}[]{server}"), index.parse().ok()?))
    }

    /// A moved job (`M`) lives on another server, and so does one in a state that is new to us.
    fn has_ended(&self) -> bool {
        matches!(self.get("job_state"), Some("F" | "X"))
    }

    /// The jobs that this one is still held for.
    fn awaited(&self) -> impl Iterator<Item = &str> {
        let lists = self.get("depend").into_iter().flat_map(|depend| depend.split(','));
        let ids = lists.filter_map(|list| list.strip_prefix("afterany:")).flat_map(|ids| ids.split(':'));
        ids.filter_map(|id| id.split('@').next()).filter(|id| id.contains('.'))
    }

    fn ending(&self) -> Option<Ending> {
        // Without history, a subjob that has ended shows the figures of its array, which is in another substate.
        self.get("substate").filter(|substate| ["91", "92", "93"].contains(substate))?;
        let status = self.get("Exit_status").and_then(|status| status.parse::<i32>().ok());
        // A negative status is PBS's own reason for ending the job.
        Some(match (status, self.get("substate")) {
            (Some(-29), _) => Ending::TimeLimit,
            (Some(-26 | -27), _) => Ending::OutOfMemory,
            (Some(-4 | -14 | -20), _) => Ending::NodeFailure,
            (Some(-11), _) => Ending::Requeued,
            // This substate is called TERMINATED.
            (_, Some("91")) => Ending::Cancelled,
            (Some(0), _) => Ending::Completed,
            (Some(_), _) => Ending::Failed,
            (None, _) => return None,
        })
    }

    /// Returns `None` for a job that has ended without a known cause.
    fn phase(&self) -> Option<Phase> {
        let comment =
            self.get("comment").map(|comment| comment.trim_start_matches("Not Running: ").to_owned());
        let comment = comment.filter(|comment| !comment.starts_with("Job Array Began"));
        Some(match self.get("job_state") {
            _ if self.has_ended() => Phase::Ended(self.ending()?),
            Some("H" | "Q") if self.awaited().next().is_some() => {
                Phase::Waiting(Some("waiting for another job".to_owned()))
            }
            Some("H") => Phase::Waiting(comment.or(Some("held".to_owned()))),
            Some("Q" | "W" | "T") => Phase::Waiting(comment),
            Some("S" | "U") => Phase::Suspended,
            _ => Phase::Running,
        })
    }
}

/// Reads what `sr_list_jobs` prints. Returns `None` unless each job that was asked about is either described or said
/// to have ended.
pub fn queue(text: &str, complaints: &str) -> Option<Listing> {
    let (sections, mut queue) = (sections(text), Listing::default());
    let of_kind = |kind: &'static str| sections.iter().filter(move |section| section.kind == kind);
    let ended = complaints
        .lines()
        .filter(|line| line.contains("Unknown Job Id") || line.contains("Job has finished"));
    let described = of_kind("Job Id").map(|job| job.name.as_str());
    let answered: BTreeSet<&str> =
        ended.flat_map(str::split_whitespace).chain(described).map(number).collect();
    if !of_kind("Asked").all(|job| answered.contains(number(&job.name))) {
        return None;
    }
    for section in of_kind("Job Id") {
        let name = section.get("Job_Name")?;
        if let (Some((job, task)), Some(phase)) = (section.task(), section.phase()) {
            queue.live += usize::from(!section.has_ended());
            queue.jobs.entry(name.to_owned()).or_default().push(Listed { task, job, phase });
        }
    }
    Some(queue)
}

/// A job that is held for one which no longer lives.
#[derive(Debug, PartialEq)]
pub struct Stranded {
    pub name: String,
    pub job: String,
    pub awaited: String,
}

/// Finds such jobs in what `sr_list_jobs` prints.
pub fn stranded(text: &str) -> Vec<Stranded> {
    let sections = sections(text);
    let jobs = || sections.iter().filter(|section| section.kind == "Job Id" && !section.has_ended());
    let alive: BTreeSet<&str> = jobs().map(|job| number(&job.name)).collect();
    let stranded = |job: &Section| {
        let awaited = job.awaited().find(|id| !alive.contains(number(id)))?.to_owned();
        Some(Stranded { name: job.get("Job_Name")?.to_owned(), job: job.name.clone(), awaited })
    };
    jobs().filter(|job| job.get("job_state") == Some("H")).filter_map(stranded).collect()
}

/// Reads from `qstat -x` how jobs ended, by their names and tasks.
pub fn history(text: &str) -> BTreeMap<(String, u32), Ending> {
    let ending = |job: Section| Some(((job.get("Job_Name")?.to_owned(), job.task()?.1), job.ending()?));
    sections(text).into_iter().filter(Section::has_ended).filter_map(ending).collect()
}

/// Reads what PBS and its cgroups hook write to a job's stderr.
pub fn ending_in_log(log: &str) -> Option<Ending> {
    let ending = |line: &str| match line.split_once("PBS: job killed: ").map(|(_, why)| why) {
        Some(why) if why.starts_with("walltime") => Some(Ending::TimeLimit),
        Some(why) if why.starts_with("mem") || why.starts_with("vmem") => Some(Ending::OutOfMemory),
        Some(why) if why.starts_with("node") => Some(Ending::NodeFailure),
        Some(_) => Some(Ending::Failed),
        None => {
            (line.starts_with("Cgroup mem") && line.contains("limit exceeded")).then_some(Ending::OutOfMemory)
        }
    };
    log.lines().filter_map(ending).max()
}

/// Reads what `sr_read_limits` prints.
pub fn limits(text: &str) -> Queues {
    let sections = sections(text);
    let of = |kind: &str, name: &str| sections.iter().find(|section| section.kind == kind)?.get(name);
    let queue = |section: &Section| {
        let longest = section.get("resources_max.walltime").or(of("Server", "resources_max.walltime"));
        let cpus = of("Hosts", "ncpus").and_then(|cpus| cpus.parse().ok());
        // A routing queue hands a job to whichever of these takes it.
        let routes =
            Vec::from_iter(section.get("route_destinations").into_iter().flat_map(|it| it.split(',')));
        let behind =
            || sections.iter().filter(|other| other.kind == "Queue" && routes.contains(&&*other.name));
        let least = |name: &str, read: fn(&str) -> Option<u64>| {
            let of_routes = behind().map(|other| other.get(name).and_then(read)).min().flatten();
            section.get(name).or(of("Server", name)).and_then(read).max(of_routes).unwrap_or(0)
        };
        // Such a limit reads `[p:PBS_GENERIC=10]`. Those for one named user or project may not be ours.
        let counts = behind()
            .flat_map(|other| ["max_queued", "max_run", "queued_jobs_threshold"].map(|name| other.get(name)))
            .flatten()
            .flat_map(|limits| limits.split(['[', ']']))
            .filter_map(|limit| limit.split_once(":PBS_")?.1.split_once('=')?.1.trim().parse::<usize>().ok());
        let limits = QueueLimits {
            minutes: longest.and_then(seconds).map(|seconds| seconds / 60),
            cpus,
            gpus: of("Hosts", "ngpus").and_then(|gpus| gpus.parse().ok()),
            least_minutes: least("resources_min.walltime", seconds).div_ceil(60),
            least_nodes: least("resources_min.nodect", |text| text.parse().ok()),
            at_once: counts.filter(|count| *count > 0).min(),
        };
        (section.name.clone(), limits)
    };
    let history = if of("Server", "job_history_enable") == Some("True") { "with" } else { "without" };
    let version = of("Server", "pbs_version").unwrap_or("of an unknown version");
    Queues {
        description: format!("PBS {version} answers, {history} job history"),
        max_array: of("Server", "max_array_size").and_then(|most| most.parse().ok()).unwrap_or(10_000),
        queues: sections.iter().filter(|section| section.kind == "Queue").map(queue).collect(),
        server: sections.iter().find(|section| section.kind == "Server").map(|server| server.name.clone()),
        default: of("Server", "default_queue").map(str::to_owned),
    }
}
