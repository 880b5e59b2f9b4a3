//! Ranks that do not fill their nodes, CPUs beyond the threads, a run on each node, and one job at a time.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::mpi::{warned, with_mpi};
use crate::support::lab::Lab;
use crate::support::{Study, wait_until};

const SITE: &str = "[sites.lab]\nscheduler = 'slurm'\npoll = '1s'";

fn ranks_on_each_node(run: &Value) -> Vec<u32> {
    let mut counts: BTreeMap<_, u32> = BTreeMap::new();
    for rank in run["facts"]["placement"].as_str().unwrap().split(' ') {
        *counts.entry(rank.split(['@', ':']).nth(1)).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts.into_values());
    counts.sort_by(|a, b| b.cmp(a));
    counts
}

#[test]
#[ignore = "needs Slurm and MPI; run tests/run"]
fn uneven_ranks_use_every_node_under_every_launcher() {
    let lab = Lab::up(&["--nodes", "3"]);
    for (mpi, launchers) in [("openmpi", "['srun', 'mpirun']"), ("mpich", "'mpirun'")] {
        let spec = format!(
            "[run]\ncommand = 'true'\ntimeout = '2m'\nmatrix.launcher = {launchers}\n\
             matrix.way = {{ balanced = {{ ranks = 4, nodes = 3 }}, filled = {{ ranks = 4, ranks_per_node = 3 }} }}\n{SITE}"
        );
        let study = lab.serve(with_mpi(Study::new(&spec), mpi));
        study.ok("run study.toml --site lab");
        for run in study.view("runs") {
            let expected = if run["params"]["way"] == "filled" { vec![3, 1] } else { vec![2, 1, 1] };
            assert_eq!(
                (ranks_on_each_node(&run), warned(&run, "wrong_node_count")),
                (expected, String::new()),
                "{run}"
            );
        }
    }
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_rank_can_have_more_cpus_than_threads() {
    let lab = Lab::up(&[]);
    let command = r#"command = "sh -c 'echo $SLURM_CPUS_PER_TASK $OMP_NUM_THREADS {{cores}} >>$LEDGER'""#;
    let study = lab.serve(Study::new(&format!(
        "[run]\n{command}\ntimeout = '1m'\nmatrix = {{ ranks = 2, threads = 2, cpus_per_rank = 3 }}\n{SITE}"
    )));
    study.ok("run study.toml --site lab");
    assert_eq!(study.ledger(), ["3 2 4"; 2]);
    study.edit("cpus_per_rank = 3", "cpus_per_rank = 5");
    study.scalerun("plan study.toml --site lab").exits(2).says("needs 10 CPUs");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_run_on_each_node_that_is_up_finds_the_slow_one() {
    let lab = Lab::up(&["--nodes", "4"]);
    lab.slurm("scontrol update node=n4 state=drain reason=test");
    let command = "echo {{host}} $SLURMD_NODENAME >>\"$LEDGER\"; [[ $SLURMD_NODENAME == n2 ]] && echo t=13{{repeat}} || echo t=10{{repeat}}";
    let spec = format!(
        "[run]\ncommand = '{command}'\neach = 'node'\nrepeat = 3\ntimeout = '1m'\n[metrics]\nt = {{ regex = 't=(.+)', unit = 's' }}\n[analyze]\nmetric = 't'\n{SITE}"
    );
    let study = lab.serve(Study::new(&spec));
    study.ok("run study.toml --site lab").says("1 of 3 nodes stands out in t: n2 is 29% slower.");
    assert_eq!(study.take_ledger(), [["n1 n1"; 3], ["n2 n2"; 3], ["n3 n3"; 3]].concat());
    lab.slurm("scontrol update node=n4 state=resume");
    wait_until("the node is back", || lab.slurm("sinfo -h -n n4 -p batch -o %t") == "idle");
    study.ok("run study.toml --site lab").says("1 of 4 nodes stands out");
    assert_eq!(study.take_ledger(), ["n4 n4"; 3]);
    study.edit("echo t=10{{repeat}}", "echo t=10{{repeat}}; echo u=100");
    study.edit("t=(.+)", "(?<kind>[tu])=(?<value>.+)");
    study
        .ok("run study.toml --site lab")
        .says("n2 is 14% slower on average (29% slower in one of 2 results)");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn max_jobs_holds_with_no_scalerun_alive() {
    let lab = Lab::up(&[]);
    let command = "echo begin >>\"$LEDGER\"; sleep 1; echo end >>\"$LEDGER\"";
    let study = lab.serve(Study::new(&format!(
        "[run]\ncommand = '{command}'\nrepeat = 4\ntimeout = '1m'\n{SITE}\npack = 1\nmax_jobs = 1"
    )));
    study.ok("run study.toml --site lab --detach");
    wait_until("all have run", || study.ledger().len() == 8);
    assert_eq!(study.ledger(), ["begin", "end"].repeat(4));
}
