//! The `threads` probe and `perf-record`: time for each thread and function.

use super::{assert_within, labelled, number, spin, warns};
use crate::support::Study;
use crate::support::lab::Lab;

fn column(study: &Study, view: &str, name: &str) -> Vec<f64> {
    study.view(view).iter().map(|row| number(&row[name])).collect()
}

#[test]
fn a_thread_with_twice_the_work_shows_in_the_balance() {
    let study = spin("", "probes = ['threads']\nprefix = 'taskset -c 0'");
    study.ok("run study.toml");
    let mut threads = study.view("threads");
    threads.sort_by(|a, b| number(&a["time"]).total_cmp(&number(&b["time"])));
    assert_eq!(threads.len(), 2);
    assert_within(&[number(&threads[0]["time"])], 1, 0.19..0.25);
    assert_within(&[number(&threads[1]["time"])], 1, 0.3..0.45);
    assert!(
        threads
            .iter()
            .all(|thread| thread["cpus"] == "0" && thread["rank"] == 0 && thread["pid"] == threads[1]["tid"])
    );
    assert_within(&column(&study, "balance", "load_balance"), 1, 0.72..0.86);
}

#[test]
fn threads_that_come_and_go_unseen_are_pointed_out() {
    let study = Study::new(
        "[run]\ncommand = \"bash -c 'for i in {1..600}; do /bin/true; done'\"\nprobes = ['threads']",
    );
    study.ok("run study.toml");
    assert!(warns(&study, "missed_threads"));
}

#[test]
#[ignore = "needs perf and MPI; run tests/run"]
fn perf_record_finds_the_hot_functions_and_agrees_with_the_probe() {
    let study =
        spin("", "probes = ['threads']\nmatrix = { ranks = 2, bind = 'none', profiler = 'perf-record' }");
    study.ok("run study.toml");
    let hotspots = study.view("hotspots");
    assert_eq!(
        [&hotspots[0]["function"], &hotspots[1]["function"], &hotspots[0]["module"]],
        ["heavy", "light", "spin"]
    );
    assert_within(&[number(&hotspots[0]["time"])], 1, 0.6..1.2);
    assert_within(&labelled(&study, "time_share", "category", "program"), 1, 80.0..100.1);
    assert_eq!(column(&study, "balance", "observed_threads"), [4.0]);
    assert_within(&column(&study, "balance", "load_balance"), 1, 0.6..0.9);
}

#[test]
#[ignore = "needs MPI; run tests/run"]
fn the_hybrid_experiment_shows_its_imbalance() {
    let study = Study::experiment("hybrid");
    study.write("study.toml", &study.read("threads.toml"));
    study.ok(r#"run study.toml --only 'ranks == 1 and profiler == "none" and repeat == 1'"#);
    let balance = column(&study, "balance", "load_balance");
    assert!(balance.len() == 2 && balance[1] < balance[0] && balance[1] < 0.9, "{balance:?}");
    // MPI's own threads are there too.
    assert_within(&column(&study, "balance", "observed_threads"), 2, 2.0..8.0);
}

#[test]
#[ignore = "needs Slurm and perf; run tests/run"]
fn every_node_of_a_job_is_seen_and_checks_its_own_tools() {
    let lab = Lab::up(&[]);
    let study = lab.serve(spin(
        "",
        "probes = ['threads']\nmatrix = { nodes = 2, bind = 'none', profiler = ['perf-stat', 'maqao'] }",
    ));
    study.edit("'{{binary}} '", "'{{binary}} join'");
    study.write(
        "study.toml",
        &(study.read("study.toml")
            + "\n[plugins.maqao]\nprogram = 'no-maqao'\n[sites.lab]\nscheduler = 'slurm'\npoll = '1s'"),
    );
    // A login node that lacks a tool says nothing about the others.
    study.scalerun("run study.toml --site lab").exits(1).says("no-maqao is not on the PATH");
    assert_eq!(study.states(), "failed=1 succeeded=1");
    let nodes: std::collections::BTreeSet<String> =
        study.view("threads").iter().map(|row| row["node"].to_string()).collect();
    assert_eq!((nodes.len(), labelled(&study, "rank_counter", "event", "task-clock").len()), (2, 2));
}
