//! How evenly the threads of a point shared the work.

use std::cmp::Ordering;

use super::threads::{NO_THREADS, Thread, of_run};
use crate::analysis::columns::{Record, columns};
use crate::analysis::stats;
use crate::analysis::table::{Row, ViewTable};
use crate::model::dataset::{Dataset, Point, Shape};
use crate::model::measure::Warning;

/// A thread counts as active above this part of the longest one's time.
const ACTIVE: f64 = 0.01;

/// A thread beyond those that the study asked for is a helper, as MPI libraries start, unless it works for this
/// part of a typical worker's time. With one thread for each rank, the program may choose its own, and less will do.
const WORKER: f64 = 0.25;
const UNDECLARED_WORKER: f64 = 0.1;

const SPIN_WAIT: &str = "a thread that spins while it waits looks busy, so a rank's balance may be worse than shown, and \
                         that between ranks is not known; the efficiency probe and perf-record tell waiting apart";

/// The counts are medians over a point's runs, and the balance is their mean.
#[derive(Clone, Debug, PartialEq)]
pub struct Balance {
    pub runs: usize,
    pub observed_threads: usize,
    pub active_threads: usize,
    /// Absent when no thread did any work, or when ranks may have spun in MPI, which makes any balance look perfect.
    pub load_balance: Option<f64>,
    /// Waiting in MPI and OpenMP was taken out in every run.
    pub without_waiting: bool,
}

pub fn of_point(point: &Point) -> Option<Balance> {
    let (mut observed, mut active, mut balances, mut without_waiting) =
        (Vec::new(), Vec::new(), Vec::new(), true);
    for threads in point.samples().map(of_run).filter(|threads| !threads.is_empty()) {
        let busy = workers(&threads, point.shape).into_iter();
        let work: Vec<f64> = busy.map(|thread| (thread.time - thread.wait.unwrap_or(0.0)).max(0.0)).collect();
        let most = work.iter().copied().fold(0.0, f64::max);
        if most > 0.0 {
            balances.extend(stats::mean(work.iter().copied()).map(|mean| mean / most));
        }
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
        load_balance: stats::mean(balances).filter(|_| without_waiting || point.shape.ranks == 1),
        without_waiting,
    })
}

/// The active threads, without the helpers.
fn workers<'t, 'a>(threads: &'t [Thread<'a>], shape: Shape) -> Vec<&'t Thread<'a>> {
    let cores = shape.cores() as usize;
    let longest = threads.iter().map(|thread| thread.time).fold(0.0, f64::max);
    let mut active = Vec::from_iter(threads.iter().filter(|thread| thread.time > ACTIVE * longest));
    active.sort_by(|a, b| b.time.total_cmp(&a.time));
    let typical = stats::median(active.iter().take(cores).map(|thread| thread.time)).unwrap_or(0.0);
    let least = typical * if shape.threads == 1 { UNDECLARED_WORKER } else { WORKER };
    let surplus = active.iter().skip(cores).take_while(|thread| thread.time >= least).count();
    active.truncate(cores + surplus);
    active
}

/// Warns of more or fewer active threads than cores, unless the study declares none and so leaves their
/// number to the program.
fn stray_threads(active: usize, cores: usize) -> Option<Warning> {
    match active.cmp(&cores) {
        _ if cores == 1 => None,
        Ordering::Equal => None,
        Ordering::Less => Some(Warning::new(
            "idle_threads",
            format!("only {active} of {cores} threads worked, and the balance leaves the idle ones out"),
        )),
        Ordering::Greater => Some(Warning::new(
            "extra_threads",
            format!("{active} threads worked where {cores} were asked for, and all count in the balance"),
        )),
    }
}

columns!(Balance, |balance| {
    "n", DETAIL => balance.runs;
    "observed_threads", PLAIN => balance.observed_threads;
    "active_threads", PLAIN => balance.active_threads;
    "load_balance", PLAIN => balance.load_balance;
});

pub fn table(dataset: &Dataset) -> ViewTable {
    let rows = dataset.points.iter().filter_map(|point| {
        let balance = of_point(point)?;
        let row = Row::about(point).with(&balance);
        let spin_wait = (!balance.without_waiting).then(|| Warning::new("spin_wait", SPIN_WAIT));
        let stray = stray_threads(balance.active_threads, point.shape.cores() as usize);
        Some(row.warned(spin_wait.as_slice()).warned(stray.as_slice()))
    });
    ViewTable::new("balance", Balance::COLUMNS, rows.collect()).or_note(NO_THREADS)
}
