//! A cluster's settings, partitions, associations and QOS, as `sr_read_limits` prints them.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    /// The settings that `scontrol show config` lists.
    settings: BTreeMap<String, String>,
    pub partitions: BTreeMap<String, Partition>,
    pub default_partition: String,
    pub default_account: String,
    /// The values of the user's `SBATCH_` variables, by the option that they stand for.
    pub from_variables: BTreeMap<&'static str, String>,
    pub associations: Vec<Association>,
    pub qos: BTreeMap<String, Qos>,
}

#[derive(Clone, Debug, Default)]
pub struct Partition {
    pub minutes: Option<u64>,
    pub min_nodes: u64,
    pub max_nodes: Option<u64>,
    pub total_nodes: Option<u64>,
    /// The most CPUs, cores, MiB and GPUs that one of its nodes has. Zero means that it is not known.
    pub cpus: u64,
    pub cores: u64,
    pub memory: u64,
    pub gpus: u64,
    pub qos: String,
}

/// What a QOS or an association allows: the most jobs in the queue, and the longest job.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    pub submitted: Option<usize>,
    pub minutes: Option<u64>,
}

/// The user's place in one account.
#[derive(Clone, Debug)]
pub struct Association {
    pub account: String,
    /// This is empty for the association that serves all partitions without one of their own.
    pub partition: String,
    pub policy: Policy,
    pub default_qos: String,
}

#[derive(Clone, Debug)]
pub struct Qos {
    pub policy: Policy,
    flags: String,
}

impl Qos {
    pub fn has(&self, flag: &str) -> bool {
        self.flags.split(',').any(|own| own.eq_ignore_ascii_case(flag))
    }
}

fn minutes(text: &str) -> Option<u64> {
    crate::spec::units::duration(text).ok().map(|duration| duration.as_secs() / 60)
}

impl Cluster {
    pub fn parse(text: &str) -> Self {
        let mut cluster = Self::default();
        let policy = |submitted: &str, wall: &str| Policy {
            submitted: submitted.parse().ok(),
            minutes: minutes(wall),
        };
        for line in text.lines() {
            match *line.split('|').collect::<Vec<_>>().as_slice() {
                ["Node", partition, cpus, memory, threads, resources] => {
                    cluster.add_node(partition, [cpus, memory, threads], resources)
                }
                ["Default", account] => account.clone_into(&mut cluster.default_account),
                ["Variables", partition, account, qos, reservation] => {
                    let given = [
                        ("partition", partition),
                        ("account", account),
                        ("qos", qos),
                        ("reservation", reservation),
                    ];
                    let given = given.into_iter().filter(|(_, value)| !value.is_empty());
                    cluster.from_variables = given.map(|(key, value)| (key, value.to_owned())).collect();
                }
                // One database may serve several clusters.
                ["Association", name, account, partition, submitted, wall, default_qos, allowed]
                    if name.eq_ignore_ascii_case(cluster.setting("ClusterName")) =>
                {
                    let sole =
                        [default_qos, allowed].into_iter().find(|qos| !qos.is_empty() && !qos.contains(','));
                    cluster.associations.push(Association {
                        account: account.to_owned(),
                        partition: partition.to_owned(),
                        policy: policy(submitted, wall),
                        default_qos: sole.unwrap_or("normal").to_owned(),
                    });
                }
                ["Qos", name, submitted, wall, flags] => {
                    cluster.qos.insert(
                        name.to_owned(),
                        Qos { policy: policy(submitted, wall), flags: flags.to_owned() },
                    );
                }
                _ if line.starts_with("PartitionName=") => cluster.add_partition(line),
                _ => {
                    let setting = line
                        .split_once('=')
                        .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
                    cluster.settings.extend(setting);
                }
            }
        }
        cluster
    }

    /// Returns an empty text for a setting that is not set.
    pub fn setting(&self, name: &str) -> &str {
        self.settings.get(name).map(String::as_str).filter(|value| *value != "(null)").unwrap_or_default()
    }

    fn add_node(&mut self, partition: &str, sizes: [&str; 3], resources: &str) {
        let [cpus, memory, threads] =
            sizes.map(|text| text.trim_end_matches('+').parse::<u64>().unwrap_or(0));
        if let Some(partition) = self.partitions.get_mut(partition) {
            partition.cpus = partition.cpus.max(cpus);
            partition.cores = partition.cores.max(cpus / threads.max(1));
            partition.memory = partition.memory.max(memory);
            partition.gpus = partition.gpus.max(super::nodes::gpus(resources).unsigned_abs());
        }
    }

    fn add_partition(&mut self, line: &str) {
        let fields: BTreeMap<&str, &str> =
            line.split_whitespace().filter_map(|field| field.split_once('=')).collect();
        let field = |name: &str| fields.get(name).copied().unwrap_or_default();
        let partition = Partition {
            minutes: minutes(field("MaxTime")),
            min_nodes: field("MinNodes").parse().unwrap_or(0),
            max_nodes: field("MaxNodes").parse().ok(),
            total_nodes: field("TotalNodes").parse().ok().filter(|nodes| *nodes > 0),
            qos: field("QoS").to_owned(),
            ..Partition::default()
        };
        self.partitions.insert(field("PartitionName").to_owned(), partition);
        if field("Default") == "YES" {
            field("PartitionName").clone_into(&mut self.default_partition);
        }
    }
}
