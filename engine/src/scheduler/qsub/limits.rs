//! What a cluster's queues allow. Hosts may join on demand, so whether a job is too large is left to the scheduler.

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
    /// The PBS server whose queues these are.
    pub server: Option<String>,
}

/// What one queue allows a job. `None` means that there is no limit, or none that is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct QueueLimits {
    pub minutes: Option<u64>,
    /// The CPUs of the queue's largest host.
    pub cpus: Option<u64>,
    /// The most GPUs that one of its hosts has.
    pub gpus: Option<u64>,
    pub least_minutes: u64,
    pub least_nodes: u64,
    /// The most jobs that a routing queue can hand on. An array of more is accepted, and never starts.
    pub at_once: Option<usize>,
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
                let limits = |name: Option<&str>| self.queues.get(name?).copied();
                self.names_in(names).map(|name| limits(name).unwrap_or_default()).collect()
            }
            None => self.queues.values().copied().collect(),
        }
    }

    /// The queues that a `partition` names. Grid Engine takes several, each perhaps as `QUEUE@HOSTS`. A queue of another
    /// PBS server is `None`, since nothing is known of it.
    fn names_in<'a>(&self, partition: &'a str) -> impl Iterator<Item = Option<&'a str>> {
        let host = |name: &str| name.split(['.', ':']).next().map(str::to_owned);
        partition.split(',').map(move |name| match (name.split_once('@'), &self.server) {
            (Some((_, server)), Some(own)) if host(server) != host(own) => None,
            (Some((queue, _)), _) => Some(queue),
            (None, _) => Some(name),
        })
    }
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

    fn node_gpus(&self, allocation: &Allocation) -> Option<u64> {
        self.of(allocation).iter().filter_map(|queue| queue.gpus).max()
    }

    fn adjust(&self, allocation: &mut Allocation) {
        let queues = self.of(allocation);
        let least = queues.iter().map(|queue| queue.least_minutes).min();
        allocation.minutes = allocation.minutes.max(least.unwrap_or(0));
        allocation.at_once = queues.iter().filter_map(|queue| queue.at_once).min();
    }

    fn admit(&self, allocation: &Allocation) -> Result<()> {
        let least = self.of(allocation).iter().map(|queue| queue.least_nodes).min().unwrap_or(0);
        if u64::from(allocation.nodes) < least {
            let message = format!(
                "this queue takes jobs of {least} nodes or more, and this one has {}",
                allocation.nodes
            );
            return Err(Error::input(message)
                .help("give a build or prepare step `on = \"login\"`, and small runs another `partition`"));
        }
        let is_plain = |name: &&str| !name.is_empty() && !name.contains(['*', '?', '[', '!', '|', '&']);
        let mut names = allocation
            .options
            .get("partition")
            .into_iter()
            .flat_map(|names| self.names_in(names).flatten())
            .filter(is_plain);
        match names.find(|name| !self.queues.is_empty() && !self.queues.contains_key(*name)) {
            Some(unknown) => Err(Error::unknown("queue", unknown, self.queues.keys())),
            None => Ok(()),
        }
    }
}
