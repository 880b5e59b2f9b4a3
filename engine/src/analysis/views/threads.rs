//! Each run's threads, merged from all the tools that saw them.

use std::collections::HashMap;

use crate::analysis::columns::{Record, columns};
use crate::analysis::series::ValueKey;
use crate::analysis::table::{Row, ViewTable};
use crate::model::dataset::{Dataset, Run};
use crate::model::measure::{Labels, shared};
use crate::model::value::Value;

pub const NO_THREADS: &str =
    "No run has `thread_time`: add `probes = [\"threads\"]` to [run], or a profiler that sees threads.";

#[derive(Clone, Debug, Default)]
pub struct Thread<'a> {
    pub node: Option<&'a Value>,
    pub rank: Option<&'a Value>,
    pub pid: Option<&'a Value>,
    pub tid: Option<&'a Value>,
    /// The thread's CPU time, in seconds.
    pub time: f64,
    /// The part of it inside MPI and OpenMP, where a profiler tells it apart.
    pub wait: Option<f64>,
    pub cpus: Option<&'a Value>,
}

impl<'a> Thread<'a> {
    fn named(labels: &'a Labels) -> Self {
        let [node, rank, pid, tid, cpus] =
            ["node", "rank", "pid", "tid", "cpus"].map(|name| labels.get(name));
        Self { node, rank, pid, tid, cpus, ..Self::default() }
    }

    /// Whether the two could be one thread: nothing that both know tells them apart. One tool may give a
    /// host's domain and another not.
    fn may_be(&self, other: &Self) -> bool {
        let host = |node: &Value| {
            let name = node.to_string();
            let is_address = name.starts_with(|letter: char| letter.is_ascii_digit());
            name.split(|letter| letter == '.' && !is_address).next().map(str::to_owned)
        };
        let agree = |own: Option<&Value>, other: Option<&Value>| own.zip(other).is_none_or(|(a, b)| a == b);
        agree(self.pid, other.pid)
            && agree(self.rank, other.rank)
            && self.node.zip(other.node).is_none_or(|(a, b)| a == b || host(a) == host(b))
    }

    fn absorb(&mut self, other: Self) {
        // A wait is only meaningful beside the time that the same tool measured.
        if (other.wait.is_some(), other.time) > (self.wait.is_some(), self.time) {
            (self.time, self.wait) = (other.time, other.wait);
        }
        (self.node, self.rank) = (self.node.or(other.node), self.rank.or(other.rank));
        (self.pid, self.cpus) = (self.pid.or(other.pid), self.cpus.or(other.cpus));
    }
}

/// Each thread once, also where a probe and a profiler both saw it.
pub fn of_run(run: &Run) -> Vec<Thread<'_>> {
    let of = |metric: &'static str| run.values.iter().filter(move |value| value.metric == metric);
    let waits: HashMap<_, _> =
        of(shared::THREAD_WAIT_TIME).map(|wait| (key(&wait.labels), wait.value)).collect();
    // Beside a source that names threads, one that does not would count them again.
    let has_ids = of(shared::THREAD_TIME).any(|time| time.labels.contains_key("tid"));
    let mut threads: Vec<Thread> = Vec::new();
    let mut by_id: HashMap<Option<ValueKey>, Vec<usize>> = HashMap::new();
    for time in of(shared::THREAD_TIME).filter(|time| time.labels.contains_key("tid") == has_ids) {
        let wait = waits.get(&key(&time.labels)).copied();
        let thread = Thread { time: time.value, wait, ..Thread::named(&time.labels) };
        let namesakes = by_id.entry(thread.tid.map(ValueKey)).or_default();
        match namesakes.iter().find(|&&known| threads[known].may_be(&thread)) {
            Some(&known) => threads[known].absorb(thread),
            None => {
                namesakes.extend(has_ids.then_some(threads.len()));
                threads.push(thread);
            }
        }
    }
    for allowed in of(shared::THREAD_CPUS).map(|value| Thread::named(&value.labels)) {
        let mut namesakes = by_id.get(&allowed.tid.map(ValueKey)).into_iter().flatten();
        if let Some(&known) = namesakes.find(|&&known| threads[known].may_be(&allowed)) {
            threads[known].cpus = allowed.cpus;
        }
    }
    threads
}

fn key(labels: &Labels) -> Vec<(&String, ValueKey<'_>)> {
    labels.iter().map(|(name, value)| (name, ValueKey(value))).collect()
}

struct Seen<'a> {
    run: &'a Run,
    thread: &'a Thread<'a>,
}

columns!(Seen<'_>, |Seen { run, thread }| {
    "repeat", PLAIN => run.repeat;
    "node", KEY => thread.node;
    "rank", PLAIN => thread.rank;
    "pid", PLAIN => thread.pid;
    "tid", PLAIN => thread.tid;
    "time", PLAIN => thread.time;
    "wait_time", PLAIN => thread.wait;
    "cpus", PLAIN => thread.cpus.map(Value::to_string);
});

pub fn table(dataset: &Dataset) -> ViewTable {
    let mut rows = Vec::new();
    for point in &dataset.points {
        let about = Row::about(point);
        for run in point.samples() {
            let about = about.about_run(run);
            rows.extend(of_run(run).iter().map(|thread| about.with(&Seen { run, thread })));
        }
    }
    ViewTable::new("threads", Seen::COLUMNS, rows).or_note(NO_THREADS)
}
