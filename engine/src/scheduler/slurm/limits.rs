//! What a cluster allows a job. Slurm accepts many that can never start, so we check first.

use super::cluster::{Association, Cluster, Partition, Policy, Qos};
use super::options::{self, Sbatch};
use crate::error::{Error, Result, count};
use crate::model::allocation::{Allocation, Limits};

/// One partition in which a job may run, with the rules that hold for it there.
struct Candidate<'a> {
    name: &'a str,
    partition: &'a Partition,
    /// The job's QOS and the partition's. The one whose limits win comes first.
    qos: Vec<&'a Qos>,
    association: Option<&'a Association>,
}

impl Candidate<'_> {
    fn policy<T>(&self, limit: impl Fn(&Policy) -> Option<T>) -> Option<T> {
        let of_association = self.association.map(|association| &association.policy);
        self.qos.iter().map(|qos| &qos.policy).chain(of_association).find_map(limit)
    }

    /// One of the partition's limits, unless a QOS has the flag that lifts it.
    fn unless_lifted<T>(&self, limit: Option<T>, flag: &str) -> Option<T> {
        if self.qos.iter().any(|qos| qos.has(flag)) { None } else { limit }
    }

    fn minutes(&self) -> Option<u64> {
        let of_partition = self.unless_lifted(self.partition.minutes, "PartitionTimeLimit");
        of_partition.into_iter().chain(self.policy(|policy| policy.minutes)).min()
    }

    fn admit(&self, allocation: &Allocation) -> Result<()> {
        let (name, partition, nodes) = (self.name, self.partition, u64::from(allocation.nodes));
        let max_nodes = self
            .unless_lifted(partition.max_nodes, "PartitionMaxNodes")
            .into_iter()
            .chain(partition.total_nodes);
        let needs = [
            ("nodes", nodes, max_nodes.min().unwrap_or(0)),
            ("CPUs on a node", allocation.cpus_per_node(), partition.cpus),
            ("MiB on a node", allocation.memory.unwrap_or(0), partition.memory),
        ];
        if let Some((what, needed, most)) =
            needs.into_iter().find(|(_, needed, most)| *most > 0 && needed > most)
        {
            return Err(Error::input(format!(
                "this needs {needed} {what}, but partition {name} offers at most {most}"
            ))
            .help("choose another `partition`, or leave such points out with `where`"));
        }
        if let Some(least) =
            self.unless_lifted(Some(partition.min_nodes), "PartitionMinNodes").filter(|least| nodes < *least)
        {
            return Err(Error::input(format!("this job has {}, but partition {name} takes none under {least}", count(nodes as usize, "node")))
                .help("give a build or prepare step on = \"login\", or choose by size: partition = \"{{#if (gt nodes 1)}}LARGE{{/if}}\""));
        }
        if self.policy(|policy| policy.submitted) == Some(0) {
            return Err(Error::input(format!("your account or QOS may submit no jobs to partition {name}"))
                .help("choose another `account` or `qos`"));
        }
        Ok(())
    }
}

impl Cluster {
    fn has_accounting(&self) -> bool {
        self.setting("AccountingStorageType").ends_with("slurmdbd")
    }

    /// The value that sbatch will take for an option such as `partition`, or `None` if the site's header decides it
    /// only as it is filled in.
    fn chosen(&self, allocation: &Allocation, key: &str) -> Option<String> {
        let last_in = |words: &[String]| {
            options::values_of(words, key, options::short_name(key)).pop().map(str::to_owned)
        };
        let (of_study, header) =
            (allocation.options.get(key), allocation.own_header.as_deref().unwrap_or_default());
        // The submission removes a variable if the study sets the same thing. One that stays beats the header.
        let of_variable = if of_study.is_none() { self.from_variables.get(key) } else { None };
        if let Some(value) = last_in(&Sbatch(allocation).extra_words()).or(of_variable.cloned()) {
            return Some(value);
        }
        match last_in(&options::stated_in(header)).filter(|value| *value != format!("{{{{{key}}}}}")) {
            Some(value) if value.contains("{{") || header.contains("{{#") => None,
            Some(value) => Some(value),
            None => Some(of_study.cloned().unwrap_or_default()),
        }
    }

    pub(super) fn chosen_or(&self, allocation: &Allocation, key: &str, default: &str) -> String {
        self.chosen(allocation, key).filter(|value| !value.is_empty()).unwrap_or_else(|| default.to_owned())
    }

    /// A job may name several partitions, and starts in any that takes it.
    fn candidates(&self, allocation: &Allocation) -> Vec<Candidate<'_>> {
        let account = self.chosen_or(allocation, "account", &self.default_account);
        let names = self.chosen_or(allocation, "partition", &self.default_partition);
        let candidate = |name: &str| {
            let (name, partition) = self.partitions.get_key_value(name)?;
            let is_sole_account =
                self.associations.iter().all(|other| other.account == self.associations[0].account);
            let of_account = || {
                self.associations
                    .iter()
                    .filter(|own| is_sole_account || own.account.eq_ignore_ascii_case(&account))
            };
            let association = of_account()
                .find(|own| own.partition == *name)
                .or_else(|| of_account().find(|own| own.partition.is_empty()));
            let of_job = self.chosen_or(allocation, "qos", association.map_or("", |own| &own.default_qos));
            let (of_job, of_partition) = (self.qos.get(&of_job), self.qos.get(&partition.qos));
            let order = if of_job.is_some_and(|qos| qos.has("OverPartQOS")) {
                [of_job, of_partition]
            } else {
                [of_partition, of_job]
            };
            Some(Candidate { name, partition, qos: order.into_iter().flatten().collect(), association })
        };
        names.split(',').filter_map(candidate).collect()
    }

    /// The highest of a limit over the job's partitions. There is none if any of them has none.
    fn most_generous<T: Ord>(
        &self,
        allocation: &Allocation,
        limit: impl Fn(&Candidate) -> Option<T>,
    ) -> Option<T> {
        self.candidates(allocation).iter().map(limit).collect::<Option<Vec<T>>>()?.into_iter().max()
    }
}

impl Limits for Cluster {
    fn describe(&self) -> Option<String> {
        let accounting = if self.has_accounting() { "with" } else { "without" };
        let arrays = match self.max_array() {
            0 => "it takes no arrays, so each job is submitted alone".to_owned(),
            most => format!("arrays take up to {most} jobs"),
        };
        let mut text =
            format!("Slurm {} answers, {accounting} accounting; {arrays}", self.setting("SLURM_VERSION"));
        if !["", "OFF"].contains(&self.setting("PreemptMode")) {
            text += &format!(
                "; jobs can be preempted ({}), and their runs are then tried again",
                self.setting("PreemptMode")
            );
        }
        if !self.setting("JobSubmitPlugins").is_empty() {
            text += "; a submit filter may change jobs, so limits only give warnings";
        }
        Some(text)
    }

    fn max_array(&self) -> usize {
        let parameters = self.setting("SchedulerParameters").split(',');
        let tasks =
            parameters.filter_map(|parameter| parameter.strip_prefix("max_array_tasks=")?.parse().ok());
        tasks.fold(self.setting("MaxArraySize").parse().unwrap_or(1001), usize::min)
    }

    fn max_launches(&self) -> Option<usize> {
        self.setting("MaxStepCount").parse().ok()
    }

    fn max_minutes(&self, allocation: &Allocation) -> Option<u64> {
        self.most_generous(allocation, |candidate| candidate.minutes())
    }

    fn max_queued(&self, allocation: &Allocation) -> Option<usize> {
        self.most_generous(allocation, |candidate| candidate.policy(|policy| policy.submitted))
            .filter(|most| *most > 0)
    }

    fn counts_jobs(&self) -> bool {
        self.has_accounting()
    }

    fn node_cpus(&self, allocation: &Allocation) -> Option<u64> {
        self.candidates(allocation)
            .iter()
            .map(|candidate| candidate.partition.cpus)
            .max()
            .filter(|cpus| *cpus > 0)
    }

    fn node_gpus(&self, allocation: &Allocation) -> Option<u64> {
        self.candidates(allocation).iter().map(|candidate| candidate.partition.gpus).max()
    }

    fn adjust(&self, allocation: &mut Allocation) {
        allocation.is_single_job = self.max_array() == 0;
        // A study with more threads than cores means to use hardware threads, and so does one that says how.
        let cores =
            self.candidates(allocation).iter().map(|candidate| candidate.partition.cores).max().unwrap_or(0);
        let stated = format!(
            "{} {}",
            allocation.extra.join(" "),
            allocation.own_header.as_deref().unwrap_or_default()
        );
        let chooses = ["--threads-per-core", "--hint", "--ntasks-per-core"]
            .iter()
            .any(|option| stated.contains(option));
        allocation.needs_whole_cores &= !chooses && (cores == 0 || allocation.cpus_per_node() <= cores);
    }

    fn is_certain(&self, allocation: &Allocation) -> bool {
        let is_enforced = ["limits", "safe", "all"]
            .iter()
            .any(|word| self.setting("AccountingStorageEnforce").contains(word));
        let has_policy = |candidate: &Candidate| {
            candidate.policy(|policy| policy.minutes).is_some()
                || candidate.policy(|policy| policy.submitted).is_some()
        };
        self.setting("JobSubmitPlugins").is_empty()
            && self.chosen(allocation, "reservation").is_some_and(|name| name.is_empty())
            && ["partition", "account"].iter().all(|key| self.chosen(allocation, key).is_some())
            && self.chosen(allocation, "qos").is_some_and(|names| !names.contains(','))
            && (is_enforced || !self.candidates(allocation).iter().any(has_policy))
    }

    fn admit(&self, allocation: &Allocation) -> Result<()> {
        let names = self.chosen_or(allocation, "partition", "");
        let is_unknown = |name: &&str| {
            !name.is_empty() && !self.partitions.is_empty() && !self.partitions.contains_key(*name)
        };
        if let Some(unknown) = names.split(',').find(is_unknown) {
            return Err(Error::unknown("partition", unknown, self.partitions.keys()));
        }
        self.candidates(allocation)
            .iter()
            .map(|candidate| candidate.admit(allocation))
            .reduce(Result::or)
            .unwrap_or(Ok(()))
    }
}

#[cfg(test)]
mod tests;
