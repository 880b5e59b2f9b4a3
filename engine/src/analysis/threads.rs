//! Each run's threads, and how evenly they shared the work.

use std::cmp::Ordering;
use std::collections::HashMap;

use super::dataset::{Dataset, Point, Run};
use super::series::ValueKey;
use super::table::Column::{Detail, Key, Plain};
use super::table::{Column, Row, Table, cells};
use super::{listing, stats};
use crate::measure::{Labels, Warning, shared};
use crate::value::Value;

/// A thread counts as active above this part of the longest one's time.
const ACTIVE: f64 = 0.01;

const NO_THREADS: &str =
    "No run has `thread_time`: add `probes = [\"threads\"]` to [run], or a profiler that sees threads.";

#[derive(Clone, Debug, Default)]
pub struct Thread<'a> {
    pub node: Option<&'a Value>,
    pub rank: Option<&'a Value>,
    pub pid: Option<&'a Value>,
    pub tid: Option<&'a Value>,
    /// CPU seconds.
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

    /// Nothing that both know tells them apart. One tool may give a host's domain and another not.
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

/// Over a point's runs: the median counts and the mean balance.
#[derive(Clone, Debug, PartialEq)]
pub struct Balance {
    pub runs: usize,
    pub observed_threads: usize,
    pub active_threads: usize,
    /// Absent when no thread did any work.
    pub load_balance: Option<f64>,
    /// Waiting in MPI and OpenMP was taken out in every run.
    pub without_waiting: bool,
}

pub fn balance(point: &Point) -> Option<Balance> {
    let (mut observed, mut active, mut balances, mut without_waiting) =
        (Vec::new(), Vec::new(), Vec::new(), true);
    for threads in point.successes().map(of_run).filter(|threads| !threads.is_empty()) {
        let longest = threads.iter().map(|thread| thread.time).fold(0.0, f64::max);
        let busy = threads.iter().filter(|thread| thread.time > ACTIVE * longest);
        let work: Vec<f64> = busy.map(|thread| (thread.time - thread.wait.unwrap_or(0.0)).max(0.0)).collect();
        let most = work.iter().copied().fold(0.0, f64::max);
        balances.extend(stats::mean(work.iter().copied()).filter(|_| most > 0.0).map(|mean| mean / most));
        observed.push(threads.len());
        active.push(work.len());
        without_waiting &= threads.iter().any(|thread| thread.wait.is_some());
    }
    let middle = |counts: &mut Vec<usize>| {
        counts.sort_unstable();
        counts.get(counts.len() / 2).copied()
    };
    Some(Balance {
        runs: observed.len(),
        observed_threads: middle(&mut observed)?,
        active_threads: middle(&mut active)?,
        load_balance: stats::mean(balances),
        without_waiting,
    })
}

const THREADS: &[Column] = &[
    Plain("repeat"),
    Key("node"),
    Plain("rank"),
    Plain("pid"),
    Plain("tid"),
    Plain("time"),
    Plain("wait_time"),
    Plain("cpus"),
];

pub fn table(dataset: &Dataset) -> Table {
    let mut rows = Vec::new();
    for point in &dataset.points {
        let about = Row::about(point);
        for run in point.successes() {
            let about = listing::about_run(&about, run);
            rows.extend(of_run(run).iter().map(|thread| {
                let Thread { node, rank, pid, tid, time, wait, cpus } = thread;
                about.with(cells![run.repeat, node, rank, pid, tid, time, wait, cpus.map(Value::to_string)])
            }));
        }
    }
    Table::new("threads", THREADS, rows).or_note(NO_THREADS)
}

const BALANCE: &[Column] =
    &[Detail("n"), Plain("observed_threads"), Plain("active_threads"), Plain("load_balance")];

pub fn balance_table(dataset: &Dataset) -> Table {
    let spin_wait = [Warning::new(
        "spin_wait",
        "a thread that spins while it waits looks busy, so the balance may be worse than shown; \
         the perf-record profiler tells waiting apart",
    )];
    let rows = dataset.points.iter().filter_map(|point| {
        let Balance { runs, observed_threads, active_threads, load_balance, without_waiting } =
            balance(point)?;
        let row = Row::about(point).with(cells![runs, observed_threads, active_threads, load_balance]);
        let cores = point.shape.cores() as usize;
        let stray = match active_threads.cmp(&cores) {
            Ordering::Less => Some(Warning::new("idle_threads", format!("only {active_threads} of {cores} threads worked, and the balance leaves the idle ones out"))),
            Ordering::Greater => Some(Warning::new("extra_threads", format!("{active_threads} threads worked where {cores} were asked for; MPI's own may lower the balance"))),
            Ordering::Equal => None,
        };
        let row = if without_waiting { row } else { row.warned(&spin_wait) };
        // A study that declares no threads leaves their number to the program.
        Some(row.warned(stray.filter(|_| cores > 1).as_slice()))
    });
    Table::new("balance", BALANCE, rows.collect()).or_note(NO_THREADS)
}
