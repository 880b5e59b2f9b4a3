//! The `affinity` and `ucx` parsers, on machines and UCX versions that the tests cannot run on.

use proptest::prelude::*;

use super::{Context, Shape, folder, parse, sample};
use crate::model::measure::Reading;
use crate::testing::seeded;

/// Each rank is its CPUs and its `OMP_PROC_BIND`. CPUs N and N + 192 are one core.
fn placed(threads: u32, ranks: &[(&str, &str)]) -> Reading {
    let cores: Vec<String> = (0..192).map(|core| format!("{core},{}", core + 192)).collect();
    let mut text = format!("cores\t{}\n", cores.join(" "));
    for (rank, (cpus, pinning)) in ranks.iter().enumerate() {
        text += &format!("rank\t{rank}\t{}\thost\t\t{cpus}\t{threads}\t{pinning}\n", ranks.len());
    }
    let count = ranks.len() as u32;
    judged(&text, Shape { ranks: count, ranks_per_node: count, threads, ..Shape::default() })
}

fn judged(text: &str, shape: Shape) -> Reading {
    let context = Context { shape: Some(shape), ..Context::default() };
    parse("affinity", folder(&[("ranks.tsv", text)]).path(), &context)
}

fn warnings(reading: &Reading) -> String {
    let lines: Vec<_> =
        reading.warnings.iter().map(|warning| format!("{}: {}", warning.code, warning.message)).collect();
    lines.join("\n")
}

#[test]
fn threads_that_must_share_a_cpu_or_a_core_are_oversubscribed() {
    type Ranks = &'static [(&'static str, &'static str)];
    let crowded: [(u32, Ranks, &str); 7] = [
        (192, &[("0-95", "spread")], "192 threads of 1 rank share 96 CPUs (0-95)"),
        (1, &[("3", ""), ("3", ""), ("4-9", "")], "2 threads of 2 ranks share 1 CPU (3)"),
        (2, &[("0-1", ""), ("1-2", "")], "4 threads of 2 ranks share 3 CPUs (0-2)"),
        (2, &[("0,192", "")], "2 threads of 1 rank share 1 core (CPUs 0,192)"),
        (1, &[("0", ""), ("192", ""), ("4-9", "")], "2 threads of 2 ranks share 1 core (CPUs 0,192)"),
        (2, &[("0-95", "close"), ("0-95", "close")], "several ranks may use CPUs 0-95"),
        (2, &[("0-95", "PRIMARY")], "OMP_PROC_BIND=primary"),
    ];
    for (threads, ranks, said) in crowded {
        let reading = placed(threads, ranks);
        assert!(warnings(&reading).starts_with(&format!("oversubscribed: {said}")), "{reading:?}");
        assert!(reading.problems.is_empty());
    }
    assert_eq!(warnings(&placed(96, &[("0-95,192-287", "spread"), ("96-191,288-383", "spread")])), "");
    assert_eq!(warnings(&placed(96, &[("0-383", ""), ("0-383", "false")])), "");
}

#[test]
fn wrong_counts_of_ranks_and_threads_are_problems_and_of_nodes_a_warning() {
    let shape = Shape { nodes: 2, ranks: 2, ..Shape::default() };
    let first = "rank\t0\t2\ta\ta/0\t0\t1\t\n";
    let cases = [
        ("rank\t1\t2\tb\ta/1\t0\t1\t\n", "", 0),
        ("rank\t1\t2\ta\ta/1\t0\t1\t\n", "", 0),
        ("", "wrong_rank_count: the run asked for 2 ranks and got 1", 1),
        (
            "rank\t0\t1\tb\t\t0\t1\t\n",
            "wrong_rank_count: the run asked for 2 ranks, but a rank was told that there are 1",
            1,
        ),
        (
            "rank\t0\t\tb\t\t0\t1\t\n",
            "wrong_rank_count: the run asked for 2 ranks, but several were told that they are rank 0",
            1,
        ),
        (
            "rank\t1\t2\tb\t\t0\t\t\n",
            "wrong_thread_count: the run asked for 1 thread, but a rank had no OMP_NUM_THREADS",
            1,
        ),
        (
            "rank\t1\t2\ta\ta/0\t1\t1\t\n",
            "wrong_node_count: the run asked for 2 nodes with 1 rank on each, and got 1 node with up to 2",
            0,
        ),
    ];
    for (second, said, problems) in cases {
        let reading = judged(&format!("{first}{second}"), shape);
        assert_eq!((warnings(&reading).as_str(), reading.problems.len()), (said, problems));
    }
    assert!(judged("rank\t0\t1\ta\t\t0-4000000000\t1\t\n", shape).problems[0].contains("ranks.tsv:1"));
}

#[test]
fn ucx_logs_give_the_transports_between_ranks() {
    let read = |name: &str| parse("ucx", &sample(name), &Context::default());
    let (memory, tcp) = (read("ucx/log-level-info-sm.txt").facts, read("ucx/log-level-info-tcp.txt").facts);
    assert_eq!(
        [&memory["ucx_transports"], &tcp["ucx_transports"], &tcp["ucx_devices"]],
        ["cma,sysv", "tcp", "lo"]
    );
    assert!(
        warnings(&read("ucx/missing-transport.txt"))
            .starts_with("missing_device: UCX: transport 'rc' is not")
    );

    let later = "w.c:1 UCX  INFO    ucp_context_0 self cfg#0 tag(self/memory knem/memory)\n\
        w.c:1 UCX  INFO    ucp_context_0 inter-node cfg#1 tag(rc_mlx5/mlx5_3:1 rc_mlx5/mlx5_0:1) ka(ud_mlx5/mlx5_1:1)\n\
        p.c:1 UCX  WARN  unused environment variables: UCX_TSL (maybe: UCX_TLS?); UCX_X\n";
    let reading = parse("ucx", folder(&[("ucx.log", later)]).path(), &Context::default());
    assert_eq!(
        [&reading.facts["ucx_transports"], &reading.facts["ucx_devices"]],
        ["rc_mlx5", "mlx5_0:1,mlx5_3:1"]
    );
    let said = warnings(&reading);
    assert!(said.contains("UCX_TSL") && said.contains("UCX_X") && !said.contains("UCX_TLS"), "{said}");
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn ranks_on_one_cpu_each_are_crowded_just_when_two_share_a_core(cpus in prop::collection::vec((0..6u32, any::<bool>()), 1..5)) {
        let lists: Vec<_> = cpus.iter().map(|&(core, sibling)| (core + 192 * u32::from(sibling)).to_string()).collect();
        let reading = placed(1, &lists.iter().map(|list| (list.as_str(), "")).collect::<Vec<_>>());
        let cores: std::collections::BTreeSet<_> = cpus.iter().map(|(core, _)| core).collect();
        prop_assert_eq!(warnings(&reading).starts_with("oversubscribed"), cores.len() < cpus.len());
        let placement: Vec<_> = lists.iter().enumerate().map(|(rank, list)| format!("{rank}@host:{list}")).collect();
        prop_assert_eq!(&reading.facts["placement"], &placement.join(" "));
    }

    #[test]
    fn logged_lanes_are_read_back(
        transports in prop::collection::btree_set("[a-r][a-z_0-9]{0,6}", 1..4),
        device in "[a-z][a-z_0-9:]{0,8}",
        style in r"ep_cfg\[1\]:|inter-node cfg#2",
    ) {
        let lanes: Vec<_> = transports.iter().map(|transport| format!("{transport}/{device}")).collect();
        let log = format!("w.c:1 UCX  INFO    {style} tag({}) ka(ud/other)\r\n", lanes.join(" "));
        let facts = parse("ucx", folder(&[("ucx.log", log)]).path(), &Context::default()).facts;
        prop_assert_eq!([&facts["ucx_transports"], &facts["ucx_devices"]], [&Vec::from_iter(transports).join(","), &device]);
    }
}
