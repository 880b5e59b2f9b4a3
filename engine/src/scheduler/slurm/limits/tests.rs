//! Reading a cluster's limits, and which of them holds for a job.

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
        let limits = Cluster::parse(&format!(
            "Welcome | quota=93%\nClusterName = c\nMaxArraySize    = {array}\nSchedulerParameters = defer,max_array_tasks={tasks}\n\
             PartitionName={name} Default=YES QoS=N/A MaxNodes=UNLIMITED MaxTime={} TotalNodes=2\n\
             PartitionName=Other Default=NO MaxTime=00:01:00\nNode|{name}|{cpus}+|1000|1|\nNode|{name}|1|10|1|\n\
             Node|Other|9999|1|1|\nDefault|team\nAssociation|c|team||{submitted}|||normal\nQos|normal||{}|\n",
            partition.map_or("UNLIMITED".to_owned(), time),
            qos.map(time).unwrap_or_default(),
        ));
        let job = |nodes, cpus_per_task| Allocation { nodes, tasks_per_node: 1, cpus_per_task, ..Allocation::default() };
        prop_assert_eq!(limits.max_array(), array.min(tasks));
        prop_assert_eq!(limits.max_minutes(&job(1, 1)), partition.into_iter().chain(qos).min());
        prop_assert_eq!(limits.max_queued(&job(1, 1)), Some(submitted));
        let admitted = [job(2, cpus), job(3, cpus), job(2, cpus + 1)].map(|job| limits.admit(&job).is_ok());
        prop_assert_eq!(admitted, [true, false, false]);
    }
}

const CLUSTER: &str = "\
ClusterName = here
AccountingStorageEnforce = associations,limits,qos
PartitionName=debug Default=YES QoS=short MaxNodes=2 MaxTime=00:30:00 TotalNodes=8
PartitionName=batch QoS=N/A MaxNodes=4 MaxTime=02:00:00 TotalNodes=8
PartitionName=large QoS=N/A MinNodes=4 MaxTime=UNLIMITED TotalNodes=8
Node|debug|16|1000|2|gpu:a100:4(S:0)
Default|team
Association|other|team||0|00:01:00||normal
Association|here|team|||||normal,long,over
Association|here|team|large||05:00:00||normal
Association|here|closed||0|||normal
Qos|normal|||
Qos|short||00:10:00|
Qos|long||1-00:00:00|PartitionTimeLimit,PartitionMaxNodes
Qos|over||00:20:00|OverPartQOS
";

fn job(nodes: u32, words: &str, header: &str) -> Allocation {
    let (extra, own_header) = (shlex::split(words).unwrap(), Some(header.into()));
    Allocation { nodes, tasks_per_node: 1, cpus_per_task: 1, extra, own_header, ..Allocation::default() }
}

#[test]
fn a_partitions_nodes_tell_their_gpus() {
    let gpus = |words: &str| Cluster::parse(CLUSTER).node_gpus(&job(1, words, ""));
    assert_eq!([gpus(""), gpus("-p batch")], [Some(4), Some(0)]);
}

#[test]
fn the_time_limit_follows_the_partition_and_qos_wherever_they_are_chosen() {
    let cluster = Cluster::parse(CLUSTER);
    for (words, header, minutes) in [
        ("", "", 10),
        ("--qos=over", "", 20),
        ("-p batch", "", 120),
        ("--partition=debug,batch", "", 120),
        ("", "#SBATCH -pbatch", 120),
        ("-q long", "#SBATCH --partition batch", 1440),
        ("-p large", "", 300),
    ] {
        let job = job(1, words, header);
        assert_eq!(
            (cluster.max_minutes(&job), cluster.is_certain(&job)),
            (Some(minutes), true),
            "{words} {header}"
        );
    }
}

#[test]
fn a_job_is_admitted_if_any_of_its_partitions_takes_it() {
    let cluster = Cluster::parse(CLUSTER);
    for (nodes, words, is_admitted) in [
        (3, "", false),
        (3, "-p debug,batch", true),
        (8, "-p batch -q long", true),
        (9, "-p batch -q long", false),
        (1, "-p large", false),
        (1, "-p large,batch", true),
        (1, "-A closed", false),
    ] {
        assert_eq!(cluster.admit(&job(nodes, words, "")).is_ok(), is_admitted, "{nodes} {words}");
    }
}

#[test]
fn limits_are_uncertain_where_something_unread_may_change_them() {
    for (more, words, header) in [
        ("JobSubmitPlugins = lua", "", ""),
        ("AccountingStorageEnforce = none", "", ""),
        ("", "--reservation=course", ""),
        ("", "", "{{#if gpus}}\n#SBATCH -p batch\n{{/if}}"),
    ] {
        assert!(
            !Cluster::parse(&format!("{CLUSTER}{more}")).is_certain(&job(1, words, header)),
            "{more} {words} {header}"
        );
    }
}

#[test]
fn a_shared_job_asks_for_whole_cores_while_the_node_has_them() {
    for (cpus_per_task, words, expected) in [(8, "", true), (9, "", false), (8, "--hint=multithread", false)]
    {
        let mut job = Allocation { cpus_per_task, needs_whole_cores: true, ..job(1, words, "") };
        Cluster::parse(CLUSTER).adjust(&mut job);
        assert_eq!(job.needs_whole_cores, expected);
    }
}
