//! What a cluster allows, read from Slurm. It accepts many jobs that can never start, so we check first.

use std::collections::BTreeMap;

use crate::error::{Error, Result};
use crate::model::allocation::{Allocation, Limits};

#[derive(Clone, Debug)]
pub struct ClusterLimits {
    version: String,
    accounting: bool,
    max_array: usize,
    partitions: BTreeMap<String, Partition>,
    /// Partition, account and QOS where a job names none.
    defaults: [String; 3],
    /// By account, each with its default QOS.
    associations: Vec<(String, Policy, String)>,
    qos: BTreeMap<String, Policy>,
}

#[derive(Clone, Debug, Default)]
struct Partition {
    minutes: Option<u64>,
    nodes: Option<u64>,
    /// Of its largest node.
    cpus: u64,
    memory: u64,
    qos: String,
}

#[derive(Clone, Copy, Debug, Default)]
struct Policy {
    submitted: Option<usize>,
    minutes: Option<u64>,
}

impl Default for ClusterLimits {
    fn default() -> Self {
        let (partitions, associations, qos) = Default::default();
        Self {
            version: String::new(),
            accounting: false,
            max_array: 1001,
            defaults: Default::default(),
            partitions,
            associations,
            qos,
        }
    }
}

fn minutes(text: &str) -> Option<u64> {
    crate::spec::units::duration(text).ok().map(|duration| duration.as_secs() / 60)
}

impl ClusterLimits {
    pub fn parse(text: &str) -> Self {
        let mut limits = Self::default();
        let policy = |submitted: &str, wall: &str| Policy {
            submitted: submitted.parse().ok(),
            minutes: minutes(wall),
        };
        for line in text.lines() {
            match *line.split('|').collect::<Vec<_>>().as_slice() {
                ["Node", partition, cpus, memory] => {
                    let number = |text: &str| text.trim_end_matches('+').parse().unwrap_or(0);
                    if let Some(partition) = limits.partitions.get_mut(partition) {
                        (partition.cpus, partition.memory) =
                            (partition.cpus.max(number(cpus)), partition.memory.max(number(memory)));
                    }
                }
                ["Default", partition, account, qos] => {
                    let given = limits
                        .defaults
                        .iter_mut()
                        .zip([partition, account, qos])
                        .filter(|(_, given)| !given.is_empty());
                    given.for_each(|(default, given)| given.clone_into(default));
                }
                ["Association", account, submitted, wall, default_qos, allowed] => {
                    let qos = [default_qos, allowed]
                        .into_iter()
                        .find(|qos| !qos.is_empty() && !qos.contains(','))
                        .unwrap_or("normal");
                    limits.associations.push((account.to_owned(), policy(submitted, wall), qos.to_owned()));
                }
                ["Qos", name, submitted, wall] => {
                    limits.qos.insert(name.to_owned(), policy(submitted, wall));
                }
                _ if line.starts_with("PartitionName=") => limits.add_partition(line),
                _ => limits.add_setting(line),
            }
        }
        limits
    }

    fn add_partition(&mut self, line: &str) {
        let fields: BTreeMap<&str, &str> =
            line.split_whitespace().filter_map(|field| field.split_once('=')).collect();
        let field = |name: &str| fields.get(name).copied().unwrap_or_default();
        let nodes = ["MaxNodes", "TotalNodes"].into_iter().filter_map(|name| field(name).parse().ok()).min();
        let partition = Partition {
            minutes: minutes(field("MaxTime")),
            nodes,
            qos: field("QoS").to_owned(),
            ..Partition::default()
        };
        self.partitions.insert(field("PartitionName").to_owned(), partition);
        if field("Default") == "YES" {
            field("PartitionName").clone_into(&mut self.defaults[0]);
        }
    }

    fn add_setting(&mut self, line: &str) {
        match line.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
            Some(("SLURM_VERSION", version)) => version.clone_into(&mut self.version),
            Some(("AccountingStorageType", kind)) => self.accounting = kind.ends_with("slurmdbd"),
            Some(("MaxArraySize", size)) => self.max_array = self.max_array_from(size),
            Some(("SchedulerParameters", parameters)) => {
                let most =
                    parameters.split(',').find_map(|parameter| parameter.strip_prefix("max_array_tasks="));
                self.max_array =
                    self.max_array.min(most.map_or(usize::MAX, |most| self.max_array_from(most)));
            }
            _ => {}
        }
    }

    fn max_array_from(&self, text: &str) -> usize {
        text.parse().unwrap_or(self.max_array)
    }

    fn chosen<'a>(&'a self, allocation: &'a Allocation, key: &str) -> &'a str {
        let default =
            ["partition", "account", "qos"].iter().zip(&self.defaults).find(|(name, _)| **name == key);
        allocation.options.get(key).or(default.map(|(_, default)| default)).map_or("", String::as_str)
    }

    /// A job may name several. None are known when `sbatch_args` chooses instead.
    fn partitions_of<'a>(&'a self, allocation: &'a Allocation) -> impl Iterator<Item = &'a Partition> {
        let elsewhere =
            allocation.extra.iter().any(|word| word.starts_with("-p") || word.starts_with("--partition"));
        let names = if elsewhere { "" } else { self.chosen(allocation, "partition") };
        names.split(',').filter_map(|name| self.partitions.get(name))
    }

    /// The partition's QOS overrides the job's, which overrides the association.
    fn policy<T>(&self, allocation: &Allocation, limit: impl Fn(&Policy) -> Option<T>) -> Option<T> {
        let account = self.chosen(allocation, "account");
        let sole = if let [only] = self.associations.as_slice() { Some(only) } else { None };
        let association = self.associations.iter().find(|association| association.0 == account).or(sole);
        let job_qos = Some(self.chosen(allocation, "qos"))
            .filter(|qos| !qos.is_empty())
            .or(association.map(|association| association.2.as_str()));
        let names = self.partitions_of(allocation).map(|partition| partition.qos.as_str()).chain(job_qos);
        names
            .filter_map(|name| self.qos.get(name))
            .chain(association.map(|association| &association.1))
            .find_map(limit)
    }
}

impl Limits for ClusterLimits {
    fn describe(&self) -> Option<String> {
        let (version, accounting) = (&self.version, if self.accounting { "with" } else { "without" });
        Some(format!(
            "Slurm {version} answers, {accounting} accounting; arrays take up to {} jobs",
            self.max_array
        ))
    }

    fn max_array(&self) -> usize {
        self.max_array
    }

    fn counts_jobs(&self) -> bool {
        self.accounting
    }

    fn max_minutes(&self, allocation: &Allocation) -> Option<u64> {
        let partition =
            self.partitions_of(allocation).map(|partition| partition.minutes.unwrap_or(u64::MAX)).max();
        partition
            .filter(|minutes| *minutes < u64::MAX)
            .into_iter()
            .chain(self.policy(allocation, |policy| policy.minutes))
            .min()
    }

    fn max_queued(&self, allocation: &Allocation) -> Option<usize> {
        self.policy(allocation, |policy| policy.submitted)
    }

    fn node_cpus(&self, allocation: &Allocation) -> Option<u64> {
        self.partitions_of(allocation).map(|partition| partition.cpus).max().filter(|cpus| *cpus > 0)
    }

    fn admit(&self, allocation: &Allocation) -> Result<()> {
        let name = self.chosen(allocation, "partition");
        if let Some(unknown) = name.split(',').find(|name| {
            !name.is_empty() && !self.partitions.is_empty() && !self.partitions.contains_key(*name)
        }) {
            return Err(Error::unknown("partition", unknown, self.partitions.keys()));
        }
        let most = |size: fn(&Partition) -> u64| {
            self.partitions_of(allocation).map(size).max().filter(|most| *most > 0)
        };
        let needs = [
            ("nodes", u64::from(allocation.nodes), most(|partition| partition.nodes.unwrap_or(0))),
            ("CPUs on a node", allocation.cpus_per_node(), most(|partition| partition.cpus)),
            ("MiB on a node", allocation.memory.unwrap_or(0), most(|partition| partition.memory)),
        ];
        match needs
            .into_iter()
            .find_map(|(what, needed, most)| Some((what, needed, most.filter(|most| needed > *most)?)))
        {
            Some((what, needed, most)) => Err(Error::input(format!(
                "this needs {needed} {what}, but partition {name} offers at most {most}"
            ))
            .help("choose another `partition`, or leave such points out with `where`")),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(128))]

        #[test]
        fn printed_limits_are_read_back_and_the_tightest_holds(
            (partition, qos) in (prop::option::of(1..99_999u64), prop::option::of(1..99_999u64)),
            (cpus, array, tasks, submitted) in (2..512u32, 1..9999usize, 1..9999usize, 1..9999usize),
            name in "[a-z][a-z0-9_.-]{0,8}",
        ) {
            let time = |minutes: u64| match minutes / 1440 {
                0 => format!("{:02}:{:02}:00", minutes / 60, minutes % 60),
                days => format!("{days}-{:02}:{:02}:00", minutes / 60 % 24, minutes % 60),
            };
            let limits = ClusterLimits::parse(&format!(
                "Welcome | quota=93%\nMaxArraySize    = {array}\nSchedulerParameters = defer,max_array_tasks={tasks}\n\
                 PartitionName={name} Default=YES QoS=N/A MaxNodes=UNLIMITED MaxTime={} TotalNodes=2\n\
                 PartitionName=Other Default=NO MaxTime=00:01:00\nNode|{name}|{cpus}+|1000\nNode|{name}|1|10\n\
                 Node|Other|9999|1\nDefault||team|\nAssociation|team|{submitted}|||normal\nQos|normal||{}\n",
                partition.map_or("UNLIMITED".to_owned(), time),
                qos.map(time).unwrap_or_default(),
            ));
            let job = |nodes, cpus_per_task| Allocation { nodes, tasks_per_node: 1, cpus_per_task, ..Allocation::default() };
            prop_assert_eq!(limits.max_array, array.min(tasks));
            prop_assert_eq!(limits.max_minutes(&job(1, 1)), partition.into_iter().chain(qos).min());
            prop_assert_eq!(limits.max_queued(&job(1, 1)), Some(submitted));
            let admitted = [job(2, cpus), job(3, cpus), job(2, cpus + 1)].map(|job| limits.admit(&job).is_ok());
            prop_assert_eq!(admitted, [true, false, false]);
        }
    }
}
