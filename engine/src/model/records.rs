//! What jobs recorded of themselves and their steps. `job::journal` reads these from the jobs' files.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::measure::Warning;
use super::provenance::NodeRecord;

#[derive(Clone, Debug, Default)]
pub struct Journal {
    /// How many bytes of the journal have been read.
    pub offset: u64,
    pub job: Option<JobRecord>,
    pub records: BTreeMap<u32, Record>,
    /// Steps passed over because a step that they need had not succeeded.
    pub unbuilt: BTreeSet<u32>,
    /// Some step started or was passed over, even if its record has since been dropped from here.
    pub progressed: bool,
    pub signalled: bool,
    /// The job wrote its last line.
    pub complete: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRecord {
    pub host: String,
    pub cpu_model: String,
    pub inherited: BTreeMap<String, String>,
    pub nodes: BTreeMap<String, NodeRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// Seconds since 1970.
    pub started: f64,
    /// The last phase that it entered: `setup`, `before`, `warm-up`, `command`, `after` or a plugin's.
    /// Empty where the command is all there is.
    pub phase: String,
    pub command: String,
    pub env: BTreeMap<String, String>,
    pub modules: Vec<String>,
    /// Versions in the step's own environment: `compiler`, `mpi`, `ucx`.
    pub software: BTreeMap<String, String>,
    pub warnings: Vec<Warning>,
    /// The name of the process that did most of the work, if the timer saw it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub program: String,
    /// The variables that the program had with other values than the step gave them, each with its leading digits.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub changed: BTreeMap<String, String>,
    /// Where some were changed, the most threads that shared the program's work, on the rank that had fewest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<u32>,
    /// How many files matched each of the metrics' patterns when it ended.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub matched: BTreeMap<String, usize>,
    /// The line that a hook had reached in that phase, by number and text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<(u32, String)>,
    /// The modules as the spec names them.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub asked_modules: String,
    /// When the command itself started, in microseconds. Only jobs of format 1 say so apart from `timed`.
    #[serde(skip)]
    pub began: Option<i64>,
    /// The least and the most seconds that the command can have taken, where bash's clock times it.
    #[serde(skip)]
    pub uptime: Option<(f64, f64)>,
    /// Seconds for which the command was stopped, and for which it waited for a CPU.
    pub stopped: f64,
    pub waited: f64,
    /// The timer has reported, so `stopped` is known to fall within the command.
    #[serde(skip)]
    pub has_timer: bool,
    /// A timer has started, and has yet to report.
    #[serde(skip)]
    pub is_timing: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<Ranks>,
    /// The seconds of the rank that ran longest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub longest_rank: Option<f64>,
    pub timed: Option<Timed>,
    /// User and system seconds of the command and of the children that it waited for.
    pub cpu: Option<(f64, f64)>,
    pub max_rss_kib: Option<u64>,
    /// The digest of a build's product.
    pub binary: Option<String>,
    /// The program's own status, where a profiler returned another.
    pub inner_status: Option<i32>,
    pub refusal: Option<String>,
    pub fault: Option<String>,
    pub end: Option<End>,
}

impl Record {
    /// The share of the command's time for which it, or the rank that waited longest, waited for a CPU.
    pub fn waiting_share(&self) -> f64 {
        // Starting any program can take one turn of the kernel's scheduler, which says nothing about the machine.
        const ONE_TURN: f64 = 0.02;
        let seconds = self.timed.map_or(0.0, |timed| timed.seconds);
        let waited = self.ranks.map_or(0.0, |ranks| ranks.usage.waited).max(self.waited).min(seconds);
        if waited > ONE_TURN { waited / seconds } else { 0.0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timed {
    pub seconds: f64,
    pub status: i32,
}

/// What a timer saw of its command. Times are in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub user: f64,
    pub system: f64,
    pub max_rss_kib: u64,
    pub stopped: f64,
    pub waited: f64,
}

/// The ranks' CPU times are summed, and the rest of `usage` is the largest.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ranks {
    pub count: u32,
    pub total_rss_kib: u64,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub time: f64,
    pub status: i32,
    pub how: How,
    pub stdout_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum How {
    Exited,
    Timeout,
    Memory,
    Cancelled,
    /// The whole job got a signal. Only the scheduler knows why.
    Signalled,
}

/// What scalerun itself achieved in a batch's folder.
#[derive(Clone, Debug, Default)]
pub struct Control {
    pub offset: u64,
    /// The tasks that can start nothing more, each with whether a job had claimed it.
    pub fenced: BTreeMap<u32, bool>,
    /// The steps that can never start.
    pub dropped: BTreeSet<u32>,
}
