//! What the `threads` probe saw in /proc: `rank-RANK.NODE.threads`, with times in nanoseconds.
//!
//! ```text
//! process PID PARENT NAME
//! thread PID TID TIME CPUS     as last seen; CPUS is a list such as 0-3,8, or -
//! total TIME                   the kernel's figure for the whole rank, once it has ended
//! ```

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use super::findings::Findings;
use super::ranks::{self, RankFile};
use super::{BuiltIn, Context, NANOSECONDS, Tolerance, hotspots};
use crate::model::cpu_set::CpuSet;
use crate::model::measure::{Measurement, shared};
use crate::model::value::Value;
use crate::readings::extract::{Line, excerpt};

const RANK_CPU_TIME: &str = "rank_cpu_time";
/// This much of a rank's CPU time may be in no thread that was seen.
const UNSEEN: Tolerance = Tolerance { share: 0.1, seconds: 0.05 };
/// These may stand between the probe and the program. Such a process is not the program's if it has a child.
const GO_BETWEENS: [&str; 10] =
    ["bash", "sh", "dash", "perf", "maqao", "time", "mpirun", "mpiexec", "orterun", "hydra_pmi_proxy"];

pub const PARSER: BuiltIn = BuiltIn {
    read,
    metrics: &[shared::THREAD_TIME, shared::THREAD_CPUS, RANK_CPU_TIME],
    subject: "file from the threads probe (rank-RANK.NODE.threads)",
};

struct Thread {
    pid: i64,
    tid: i64,
    seconds: f64,
    /// The list of the CPUs that it may use, and their number.
    cpus: Option<(String, usize)>,
}

#[derive(Default)]
struct RankThreads {
    /// Each process's parent and name.
    processes: BTreeMap<i64, (i64, String)>,
    threads: Vec<Thread>,
    total: Option<f64>,
}

fn read(path: &Path, context: &Context, findings: &mut Findings) {
    let mut files = ranks::list(path, "threads", findings);
    ranks::check(&mut files, context.shape, findings);
    for file in &files {
        let mut rank = RankThreads::default();
        findings.each_line(&file.path, |line, _| rank.line(line));
        let Some(total) = rank.total else {
            findings.cut_off(&file.path, "total");
            continue;
        };
        let missed = total - rank.threads.iter().map(|thread| thread.seconds).sum::<f64>();
        if rank.threads.is_empty() || UNSEEN.is_exceeded(missed, total) {
            let message = "some threads or processes ended too soon to be seen, so over 10% of a rank's CPU time is \
                           in no thread; the perf-record profiler sees them";
            findings.warn("missed_threads", message.to_owned());
        }
        let whole =
            Measurement { labels: file.labels(), ..Measurement::new(RANK_CPU_TIME, total, Some("s")) };
        rank.values(file).into_iter().chain([whole]).for_each(|value| findings.value(&file.name(), value));
    }
}

impl RankThreads {
    fn line(&mut self, line: &Line) -> Result<(), String> {
        let known = if line.complete { self.add(line.text) } else { None };
        known.ok_or_else(|| format!("cannot read {}", excerpt(line.text)))
    }

    fn add(&mut self, text: &str) -> Option<()> {
        let seconds = |text: &str| text.parse::<u64>().ok().map(|time| time as f64 / NANOSECONDS);
        if let Some(found) = pattern!(r"^process ([0-9]+) ([0-9]+) ?(.*)$").captures(text) {
            self.processes.insert(found[1].parse().ok()?, (found[2].parse().ok()?, found[3].to_owned()));
            return Some(());
        }
        match text.split(' ').collect::<Vec<_>>()[..] {
            ["thread", pid, tid, time, cpus] => {
                let cpus =
                    if cpus == "-" { None } else { Some((cpus.to_owned(), CpuSet::parse(cpus)?.count())) };
                let (pid, tid) = (pid.parse().ok()?, tid.parse().ok()?);
                self.threads.push(Thread { pid, tid, seconds: seconds(time)?, cpus });
            }
            ["total", time] => self.total = Some(seconds(time)?),
            _ => return None,
        }
        Some(())
    }

    fn values(&self, file: &RankFile) -> Vec<Measurement> {
        let parents: HashSet<i64> = self.processes.values().map(|(parent, _)| *parent).collect();
        let is_go_between = |pid: &i64| {
            let named = self.processes.get(pid).is_some_and(|(_, name)| GO_BETWEENS.contains(&name.as_str()));
            named && parents.contains(pid)
        };
        let mut values = Vec::new();
        for thread in self.threads.iter().filter(|thread| !is_go_between(&thread.pid)) {
            let mut labels = file.labels();
            labels.extend(
                [("pid", thread.pid), ("tid", thread.tid)].map(|(name, id)| (name.into(), Value::Int(id))),
            );
            values.extend(hotspots::thread(&labels, thread.seconds, None));
            values.extend(thread.cpus.iter().map(|(list, count)| {
                let allowed = Measurement {
                    labels: labels.clone(),
                    ..Measurement::new(shared::THREAD_CPUS, *count as f64, None)
                };
                allowed.labelled("cpus", Value::text(list))
            }));
        }
        values
    }
}
