//! The files of the `threads` and `energy` probes.

use proptest::prelude::*;

use super::{Context, Parsed, folder};
use crate::model::dataset::Shape;
use crate::testing::seeded;

const RANK: &str = "process 10 9 bash\nprocess 11 10 solver\nthread 10 10 2000000 0-7\n\
                    thread 11 11 2000000000 0-1,4\nthread 11 12 1000000000 -\ntotal 3050000000\n";

#[test]
fn threads_are_the_programs_and_not_the_shells_around_it() {
    Parsed::ranks("threads", &[("rank-0.n1.threads", RANK)], 1)
        .has("thread_time node=n1 pid=11 rank=0 tid=11", 2.0)
        .has("thread_time node=n1 pid=11 rank=0 tid=12", 1.0)
        .has("thread_cpus cpus=0-1,4 node=n1 pid=11 rank=0 tid=11", 3.0)
        .has("rank_cpu_time node=n1 rank=0", 3.05)
        .count(4)
        .warnings(&[])
        .problems(&[]);
}

#[test]
fn time_in_no_thread_is_pointed_out() {
    Parsed::text("threads", RANK.replace("total 3", "total 4")).warnings(&["missed_threads"]);
    Parsed::text("threads", "total 0\n").warnings(&["missed_threads"]).problems(&[]);
}

#[test]
fn damaged_thread_files_are_problems() {
    Parsed::text("threads", RANK.replace("0-1,4", "4-1")).problems(&["stdout:4: cannot read"]);
    Parsed::text("threads", &RANK[..RANK.len() - 3]).count(0).problems(&["stdout:6", "cut off"]);
    Parsed::ranks("threads", &[("rank-0.n1.threads", RANK)], 2).problems(&["no file for rank 1"]);
}

/// Over four seconds the first package wraps around twice, and `core` stands still.
const NODE: &str = "zone 100000000 package-0\nzone 100000000 package-1\nzone 50000000 dram\nzone 9 core\n\
                    reading 1000000 90000000 0 1000000 5\nreading 3000000 60000000 10000000 3000000 5\n\
                    reading 5000000 30000000 20000000 9000000 5\nend\n";

fn on_nodes(files: &[(&str, &str)], nodes: u32) -> Parsed {
    let shape = Some(Shape { nodes, ..Shape::default() });
    Parsed::of("energy", folder(files).path(), &Context { shape, wall_time: Some(5.0), ..Context::default() })
}

#[test]
fn energy_adds_up_over_wraps_sockets_and_nodes() {
    on_nodes(&[("a.powercap", NODE), ("b.powercap", NODE), ("slurm.joules", "900\n")], 2)
        .has("node_energy domain=package node=a", 160.0)
        .has("energy domain=package", 320.0)
        .has("power domain=package", 80.0)
        .has("power domain=dram", 4.0)
        .has("energy domain=node", 900.0)
        .has("power domain=node", 180.0)
        .count(10)
        .problems(&[]);
}

#[test]
fn energy_that_was_not_measured_is_absent() {
    for unmeasured in ["\n", "0\n", "18446744073709551614\n"] {
        let files = [("a.powercap", "end\n"), ("slurm.joules", unmeasured)];
        assert_eq!(super::parse("energy", folder(&files).path(), &Context::default()).values, []);
    }
    on_nodes(&[("a.powercap", NODE), ("b.powercap", "end\n")], 2).count(2).warnings(&["no_energy"; 2]);
    on_nodes(&[("a.powercap", NODE)], 2).count(2).problems(&["1 of 2 nodes"]);
}

#[test]
fn damaged_energy_files_are_problems() {
    Parsed::text("energy", NODE.replace("end\n", "")).count(0).problems(&["cut off"]);
    Parsed::text("energy", NODE.replace(" 3000000 5", " unreadable 5")).count(0).problems(&["stdout:6"]);
    let reset = "zone 262143328850 dram\nreading 0 7000000\nreading 1000000 10\nend\n";
    Parsed::text("energy", reset).count(0).problems(&["stdout:3: the counter of `dram` was reset"]);
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn printed_threads_are_read_back(times in prop::collection::vec(0..1u64 << 48, 1..6), name in "[ -~é]{0,15}") {
        let lines: String = times.iter().enumerate().map(|(tid, time)| format!("thread 7 {tid} {time} 0-{tid}\n")).collect();
        let parsed = Parsed::text("threads", format!("process 7 1 {name}\n{lines}total {}\n", times.iter().sum::<u64>()));
        for (tid, time) in times.iter().enumerate() {
            parsed.problems(&[]).warnings(&[]).has(&format!("thread_time pid=7 tid={tid}"), *time as f64 / 1e9);
            parsed.has(&format!("thread_cpus cpus=0-{tid} pid=7 tid={tid}"), tid as f64 + 1.0);
        }
    }

    #[test]
    fn energy_is_what_was_used_wherever_the_counter_wraps(
        mut counter in 0..1_000_000u64,
        used in prop::collection::vec(1..1_000_000u64, 1..8),
    ) {
        let mut text = format!("zone 1000000 dram\nreading 0 {counter}\n");
        for (second, microjoules) in (1..).zip(&used) {
            counter = (counter + microjoules) % 1_000_000;
            text += &format!("reading {second}000000 {counter}\n");
        }
        let joules = used.iter().sum::<u64>() as f64 / 1e6;
        Parsed::text("energy", text + "end\n")
            .has("energy domain=dram", joules)
            .has("power domain=dram", joules / used.len() as f64);
    }
}
