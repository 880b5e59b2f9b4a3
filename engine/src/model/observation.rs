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
    /// By batch. One that is missing could not be asked about; an empty list means that it is absent.
    pub queue: BTreeMap<u32, Vec<Listed>>,
    /// What logs and accounting say of jobs that are over.
    pub endings: BTreeMap<TaskId, Ending>,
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
    /// With the scheduler's reason, if it gives one.
    Waiting(Option<String>),
    Running,
    /// It has started, and the scheduler has stopped its processes for a while.
    Suspended,
    Ended(Ending),
}

/// Later ones say more, and win when sources disagree.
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
    /// With the job's id and the scheduler's remarks.
    Accepted(String, String),
    /// A limit on queued jobs; it may go through later, or in smaller parts.
    Deferred(String),
    /// It never will.
    Refused(String),
    /// It may have landed.
    Unknown(String),
}
