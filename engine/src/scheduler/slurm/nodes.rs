//! The size of a partition's nodes, as Slurm has them on record.

use std::collections::BTreeMap;

use super::cluster::Cluster;
use super::new_script;
use crate::error::{Error, Result};
use crate::model::allocation::{Allocation, ComputeNode};
use crate::spec::site::JOB_OPTIONS;
use crate::transport::Site;

/// Slurm does not know a node's NUMA nodes, so `with_numa` costs a job of a few seconds.
pub async fn find(site: &Site, allocation: &Allocation, with_numa: bool) -> Result<Vec<ComputeNode>> {
    let script = new_script().call("sr_read_limits", [""; 0]).call("sr_list_hosts", [""; 0]);
    let reply = site.ask("ask Slurm for its nodes", &script).await?;
    let cluster = Cluster::parse(&reply.text());
    let chosen = |key: &str| {
        cluster.chosen_or(allocation, key, if key == "partition" { &cluster.default_partition } else { "" })
    };
    let (partitions, constraint) = (chosen("partition"), chosen("constraint"));
    if let Some(unknown) = partitions.split(',').find(|name| !cluster.partitions.contains_key(*name)) {
        return Err(Error::unknown("partition", unknown, cluster.partitions.keys()));
    }
    let mut nodes = read(&reply.text(), &partitions, &constraint);
    if with_numa {
        let options = JOB_OPTIONS.map(|key| (key, chosen(key)));
        let words = options
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| format!("--{key}={value}"));
        let reply =
            site.run("count a node's NUMA nodes", &new_script().call("sr_count_numa_nodes", words)).await?;
        let count = reply.text().lines().find_map(|line| line.strip_prefix("numa_nodes=")?.parse().ok());
        nodes.iter_mut().for_each(|node| node.sizes.extend(count.map(|count| ("numa_nodes", count))));
    }
    Ok(nodes)
}

fn read(text: &str, partitions: &str, constraint: &str) -> Vec<ComputeNode> {
    let node = |line: &str| {
        let ["Host", name, partition, sockets, cores, threads, memory, resources, state, features] =
            *Vec::from_iter(line.split('|'))
        else {
            return None;
        };
        let count = |text: &str| text.parse::<u16>().ok().map(i64::from);
        let (sockets, cores) = (count(sockets)?, count(cores)?);
        let sizes = [
            ("cores", sockets * cores),
            ("cpus", sockets * cores * count(threads)?),
            ("sockets", sockets),
            ("memory", memory.parse().ok()?),
            ("gpus", gpus(resources)),
        ];
        // A star marks a node that does not answer, and a dollar one that is reserved for maintenance.
        let is_up = !state.contains(['*', '$'])
            && ["idle", "mix", "alloc", "comp", "plan", "power"].iter().any(|word| state.starts_with(word));
        (partitions.split(',').any(|own| own == partition) && meets(features, constraint))
            .then(|| (name.to_owned(), ComputeNode { name: name.to_owned(), is_up, sizes: sizes.into() }))
    };
    BTreeMap::from_iter(text.lines().filter_map(node)).into_values().collect()
}

/// Counts the GPUs in a list such as `gpu:a100:4(S:0,1),nvme:100`.
pub(super) fn gpus(resources: &str) -> i64 {
    let counts = resources.split(',').filter(|resource| resource.starts_with("gpu:"));
    counts.filter_map(|resource| resource.split('(').next()?.rsplit(':').next()?.parse::<i64>().ok()).sum()
}

/// Whether a node's features meet a constraint. Brackets and counts are passed over, which can only let more
/// nodes through.
fn meets(features: &str, constraint: &str) -> bool {
    let has = |wanted: &str| {
        let wanted = wanted.split('*').next().unwrap_or_default().trim_matches(['[', ']', '(', ')']);
        wanted.is_empty() || features.split(',').any(|own| own == wanted)
    };
    constraint.split('|').any(|choice| choice.split(['&', ',']).all(has))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_partitions_nodes_with_the_features_count() {
        let text = "Host|a|big|2|24|2|500|gpu:a100:2(S:0,1),gpu:v100:1|idle~|fast,ib\nHost|a|all|2|24|2|500|(null)|idle|fast\n\
                    Host|b|big|1|8|1|100|(null)|drained|fast\nHost|c|big|1|8|1|100|(null)|idle|slow\nHost|d|big|1|8|1|100|(null)|idle*|fast";
        let nodes = super::read(text, "big", "fast");
        assert_eq!(
            Vec::from_iter(nodes.iter().map(|node| (&*node.name, node.is_up))),
            [("a", true), ("b", false), ("d", false)]
        );
        assert_eq!(["cores", "cpus", "gpus"].map(|name| nodes[0].sizes[name]), [48, 96, 3]);
        assert_eq!(super::read(text, "big", "slow|fast&ib").len(), 2);
    }
}
