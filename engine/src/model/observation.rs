//! One look at a site: the queue first, and then the jobs' records.
//!
//! That order matters. A job that the queue no longer shows has written all that it ever will.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ledger::TaskId;
use super::records::{Control, Journal};

#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// Seconds since 1970.
    pub now: f64,
    /// The queue's lines for each batch. A missing batch could not be asked about; an empty list means that it is not there.
    pub queue: BTreeMap<u32, Vec<Listed>>,
    /// What logs and accounting say of jobs that are over.
    pub endings: BTreeMap<TaskId, Ending>,
    /// For how many seconds a job that is over may still get an ending.
    pub accounting_lag: f64,
    pub controls: BTreeMap<u32, Control>,
    pub journals: BTreeMap<TaskId, Journal>,
    /// The user's unfinished jobs in the queue, ours and others.
    pub queued_jobs: usize,
}

/// A line of the queue. A batch that was submitted twice has two for a task.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub task: u32,
    pub job: String,
    pub phase: Phase,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    /// It waits, for the reason that the scheduler gives, if any.
    Waiting(Option<String>),
    Running,
    /// It has started, and the scheduler has stopped its processes for a while.
    Suspended,
    Ended(Ending),
}

/// How a job ended. Later variants say more, and win when sources disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Completed,
    Failed,
    Cancelled,
    Requeued,
    Preempted,
    NodeFailure,
    TimeLimit,
    OutOfMemory,
}

impl Listed {
    pub fn is_alive(&self) -> bool {
        !matches!(self.phase, Phase::Ended(_))
    }
}

impl Observation {
    /// The queue's lines for each task of a batch.
    pub fn by_task(&self, batch: u32) -> Option<BTreeMap<u32, Vec<&Listed>>> {
        let mut tasks: BTreeMap<u32, Vec<&Listed>> = BTreeMap::new();
        self.queue.get(&batch)?.iter().for_each(|listed| tasks.entry(listed.task).or_default().push(listed));
        Some(tasks)
    }
}

/// What became of a submission.
pub enum Submission {
    /// The scheduler took it, and gave the job's id and its remarks.
    Accepted(String, String),
    /// It met a limit on queued jobs, and may go through later, or in smaller parts.
    Deferred(String),
    /// It will never go through.
    Refused(String),
    /// It may have landed.
    Unknown(String),
}
