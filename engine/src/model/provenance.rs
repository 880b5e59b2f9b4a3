//! Where, when and with what a step ran, as results show it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::ledger::AttemptId;
use super::sharing::Shared;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Provenance {
    pub command: String,
    /// When the step started and ended, in seconds since 1970.
    pub started: f64,
    pub ended: Option<f64>,
    /// The share of the command's time for which it waited for a CPU.
    pub waiting: f64,
    pub conditions: Shared<Conditions>,
}

impl std::ops::Deref for Provenance {
    type Target = Conditions;

    fn deref(&self) -> &Conditions {
        &self.conditions
    }
}

impl std::ops::DerefMut for Provenance {
    fn deref_mut(&mut self) -> &mut Conditions {
        &mut self.conditions
    }
}

/// The part of a provenance that is mostly the same from run to run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conditions {
    /// The spec's variables and the tuning variables, as the program saw them.
    pub env: BTreeMap<String, String>,
    /// The tuning variables that the job inherited, before the spec changed any.
    pub inherited: BTreeMap<String, String>,
    /// The modules that were loaded, and those that the spec names.
    pub modules: Vec<String>,
    pub asked_modules: String,
    /// The loaded and the named modules of each build or prepare step that it used.
    pub modules_of_needs: Vec<(Vec<String>, String)>,
    /// The prepare steps that it used.
    pub prepared: Vec<PreparedFolder>,
    pub binary_digest: Option<String>,
    pub source_digest: Option<String>,
    pub revision: Option<Revision>,
    pub host: String,
    pub cpu_model: String,
    /// Absent on a site without a scheduler, where all runs share the one machine.
    pub job: Option<JobId>,
    /// How many runs were allowed side by side (`--jobs`).
    pub jobs: u32,
    /// How many runs were submitted together, which also limits how many ran side by side.
    pub batch_size: u32,
    /// The job's nodes, shared by all runs of the job.
    pub nodes: Vec<Arc<NodeRecord>>,
}

/// Where a source stood in git.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    pub commit: String,
    /// The source differed from the commit's.
    pub is_dirty: bool,
}

impl Revision {
    pub fn shown(&self) -> String {
        format!("{}{}", super::history::short(&self.commit), if self.is_dirty { " (dirty)" } else { "" })
    }
}

/// One making of a prepare step. A step whose folder was purged is made again under the same key.
#[derive(Clone, Debug, PartialEq)]
pub struct PreparedFolder {
    pub name: Arc<str>,
    pub key: Digest,
    pub attempt: AttemptId,
}

/// One node's hardware and software, taken once per job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub host: String,
    /// Short facts by name: `cpu`, `sockets`, `numa_nodes`, `governor`, `kernel`, `compiler`, `mpi`, …
    pub facts: BTreeMap<String, String>,
    /// Whole outputs by command: `lstopo`, `numactl -H`, …
    pub listings: BTreeMap<String, String>,
}

/// Tells a scheduler's job from all others, also from those of other campaigns and clusters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(u64);

impl JobId {
    /// `batch` is the submission's token, and `task` the job's place in it.
    pub fn new(batch: &str, task: u32) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one((batch, task)))
    }
}
