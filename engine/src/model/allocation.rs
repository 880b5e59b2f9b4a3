//! What a job asks of a scheduler that has a queue, and what such a scheduler allows.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::Result;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Allocation {
    pub nodes: u32,
    pub tasks_per_node: u32,
    pub cpus_per_task: u32,
    /// The GPUs on each node.
    pub gpus: u32,
    /// The memory on each node, in MiB.
    pub memory: Option<u64>,
    pub minutes: u64,
    pub exclusive: bool,
    /// The site's keys, such as `partition`, with their values.
    pub options: BTreeMap<&'static str, String>,
    /// Further words for the command that submits the job.
    pub extra: Vec<String>,
    /// The site's own header, before it is filled in. It may choose the partition too.
    pub own_header: Option<Arc<str>>,
    /// The job shares its nodes, and each of its CPUs must be a core, and no hardware thread.
    pub needs_whole_cores: bool,
    /// The most jobs of an array that may be let go at once.
    pub at_once: Option<usize>,
    /// The cluster takes no arrays.
    pub is_single_job: bool,
}

impl Allocation {
    /// The job's length as HH:MM:SS.
    pub fn time(&self) -> String {
        format!("{:02}:{:02}:00", self.minutes / 60, self.minutes % 60)
    }

    pub fn cpus_per_node(&self) -> u64 {
        u64::from(self.tasks_per_node) * u64::from(self.cpus_per_task)
    }
}

/// What a cluster allows. A scheduler overrides what it can find out, and the defaults allow anything.
pub trait Limits {
    /// One line for `doctor`.
    fn describe(&self) -> Option<String> {
        None
    }

    /// The most jobs in one submission.
    fn max_array(&self) -> usize {
        1001
    }

    fn max_minutes(&self, _: &Allocation) -> Option<u64> {
        None
    }

    /// The most jobs that this user may have in the queue, ours and others.
    fn max_queued(&self, _: &Allocation) -> Option<usize> {
        None
    }

    /// Whether `max_queued` may have an answer, so that the queue must be counted before a submission.
    fn counts_jobs(&self) -> bool {
        false
    }

    /// The CPUs of the largest node that such a job may get.
    fn node_cpus(&self, _: &Allocation) -> Option<u64> {
        None
    }

    /// The GPUs of the node with the most that such a job may get.
    fn node_gpus(&self, _: &Allocation) -> Option<u64> {
        None
    }

    /// The most times that one job may start a launcher.
    fn max_launches(&self) -> Option<usize> {
        None
    }

    /// Fits a finished request to what the cluster has.
    fn adjust(&self, _: &mut Allocation) {}

    /// False where the cluster may hold this job to other limits than those that were read. They then give a
    /// warning, and the scheduler decides.
    fn is_certain(&self, _: &Allocation) -> bool {
        true
    }

    /// Refuses a job that could never start.
    fn admit(&self, _: &Allocation) -> Result<()> {
        Ok(())
    }
}

/// For a site that has no limits, or has not been asked yet.
pub struct NoLimits;

impl Limits for NoLimits {}

/// One compute node, as far as its site tells.
#[derive(Clone, Debug)]
pub struct ComputeNode {
    pub name: String,
    pub is_up: bool,
    /// `cores`, `cpus`, `sockets`, `numa_nodes`, `memory` in MiB, and `gpus`.
    pub sizes: BTreeMap<&'static str, i64>,
}
