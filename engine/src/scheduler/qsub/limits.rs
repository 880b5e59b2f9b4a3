//! What a cluster's queues allow. Hosts may join on demand, so a job's size is left to the scheduler.

use std::collections::BTreeMap;

use crate::error::{Error, Result};
use crate::model::allocation::{Allocation, Limits};

#[derive(Debug, Default)]
pub struct Queues {
    /// The scheduler's name and version, and whatever else `doctor` should say.
    pub description: String,
    pub max_array: usize,
    pub queues: BTreeMap<String, QueueLimits>,
    /// Where a job goes that names none. Without one, it may go to any.
    pub default: Option<String>,
}

/// What one queue allows a job. `None` means that there is no limit, or none that is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct QueueLimits {
    pub minutes: Option<u64>,
    /// The CPUs of the queue's largest host.
    pub cpus: Option<u64>,
}

/// Reads a number of seconds, or HH:MM:SS.
pub fn seconds(text: &str) -> Option<u64> {
    crate::model::clock::seconds(text).map(|seconds| seconds as u64)
}

impl Queues {
    /// The queues that the job may go to. Nothing is known of a pattern, or of a choice in `submit_args` or a header.
    fn of(&self, allocation: &Allocation) -> Vec<QueueLimits> {
        let header = allocation.own_header.iter().flat_map(|header| header.split_whitespace());
        let mut words = header.chain(allocation.extra.iter().map(String::as_str));
        let is_chosen_otherwise = words.any(|word| word.starts_with("-q") || word.starts_with("-ar"))
            || allocation.options.contains_key("reservation");
        match allocation.options.get("partition").or(self.default.as_ref()) {
            _ if is_chosen_otherwise => Vec::new(),
            Some(names) => {
                names_in(names).map(|name| self.queues.get(name).copied().unwrap_or_default()).collect()
            }
            None => self.queues.values().copied().collect(),
        }
    }
}

/// The queues that a `partition` names. Grid Engine takes several, each perhaps as `QUEUE@HOSTS`.
fn names_in(partition: &str) -> impl Iterator<Item = &str> {
    partition.split(',').map(|name| name.split_once('@').map_or(name, |(queue, _)| queue))
}

impl Limits for Queues {
    fn describe(&self) -> Option<String> {
        Some(format!("{}; arrays take up to {} jobs", self.description, self.max_array))
    }

    fn max_array(&self) -> usize {
        self.max_array
    }

    fn max_minutes(&self, allocation: &Allocation) -> Option<u64> {
        let minutes: Option<Vec<u64>> = self.of(allocation).iter().map(|queue| queue.minutes).collect();
        minutes?.into_iter().max()
    }

    fn node_cpus(&self, allocation: &Allocation) -> Option<u64> {
        self.of(allocation).iter().filter_map(|queue| queue.cpus).max().filter(|cpus| *cpus > 0)
    }

    fn admit(&self, allocation: &Allocation) -> Result<()> {
        let is_plain = |name: &&str| !name.is_empty() && !name.contains(['*', '?', '[', '!', '|', '&']);
        let mut names = allocation
            .options
            .get("partition")
            .into_iter()
            .flat_map(|names| names_in(names))
            .filter(is_plain);
        match names.find(|name| !self.queues.is_empty() && !self.queues.contains_key(*name)) {
            Some(unknown) => Err(Error::unknown("queue", unknown, self.queues.keys())),
            None => Ok(()),
        }
    }
}
