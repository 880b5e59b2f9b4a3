//! The launchers on two nodes of a real Slurm cluster.

use crate::mpi::{SHOW, VARIABLES, VARIABLES_SHOWN, output, warned, with_mpi};
use crate::support::Study;
use crate::support::lab::Lab;

/// Three shapes share one allocation. Each rank shows its variables, then joins a real MPI job.
fn on_two_nodes(mpi: &str, compiler: &str) {
    let spec = format!(
        r#"
        [build]
        source = "src"
        command = "/usr/bin/mpicc.{compiler} -O1 -fopenmp jacobi.c -o jacobi -lm"
        binary = "jacobi"
        on = "login"
        [run]
        command = "./show {{{{binary}}}} --size 16 --steps 1"
        inputs = ["show"]
        timeout = "2m"
        [run.matrix]
        nodes = 2
        launcher = ["srun", "mpirun"]
        layout.one = {{ ranks = 2, threads = 1 }}
        layout.threads = {{ ranks = 2, threads = 2 }}
        layout.ranks = {{ ranks = 4, threads = 1 }}
        {VARIABLES}
        OMP_WAIT_POLICY = "passive"
        [analyze]
        checks = ["ranks_seen == ranks", "threads_seen == threads"]
        [metrics]
        ranks_seen = {{ regex = '^ranks: (\d+)' }}
        threads_seen = {{ regex = '^threads: (\d+)' }}
        [sites.lab]
        scheduler = "slurm"
        poll = "1s"
        "#
    );
    let lab = Lab::up(&[]);
    let mut study = lab.serve(with_mpi(Study::experiment("hybrid"), mpi)).with_env("REMOVED", "inherited");
    study.write("study.toml", &spec);
    study.write("show", &format!("{SHOW}exec \"$@\"\n"));
    if mpi == "intel" {
        // Intel MPI has MPICH's binary interface, and its package has no compiler wrapper.
        let libraries = study.env["LD_LIBRARY_PATH"].clone();
        std::os::unix::fs::symlink(format!("{libraries}/libmpi.so.12"), study.dir.join("libmpich.so.12"))
            .unwrap();
        let path = format!("{}:{libraries}", study.dir.display());
        let settings = [
            ("LD_LIBRARY_PATH", path.as_str()),
            ("I_MPI_FABRICS", "ofi"),
            ("FI_PROVIDER", "tcp"),
            ("FI_TCP_IFACE", "lo"),
        ];
        study = settings.into_iter().fold(study, |study, (name, value)| study.with_env(name, value));
    }
    assert_eq!(study.ok("plan study.toml --site lab --json").json()["pending_runs"], 6);
    study.ok("run study.toml --site lab");
    assert_eq!(study.states(), "succeeded=6");
    assert_eq!(lab.slurm("squeue -h -t all -o %D"), "2");
    for run in study.view("runs") {
        let shown = output(&study, &run).into_iter().filter(|line| line.ends_with(VARIABLES_SHOWN));
        assert_eq!(run["params"]["ranks"], shown.count(), "{run}");
        assert_eq!(warned(&run, "wrong_node_count"), "", "{run}");
        let placement = run["facts"]["placement"].as_str().unwrap().split(' ');
        let nodes: std::collections::BTreeSet<_> =
            placement.map(|rank| rank.split(['@', ':']).nth(1)).collect();
        assert_eq!((nodes.len(), &run["facts"]["nodes"]), (2, &"n1 n2".into()), "{run}");
    }
}

#[test]
#[ignore = "needs Slurm and Open MPI; run tests/run"]
fn open_mpi_spans_two_nodes_under_srun_and_mpirun() {
    on_two_nodes("openmpi", "openmpi");
}

#[test]
#[ignore = "needs Slurm and MPICH; run tests/run"]
fn mpich_spans_two_nodes_under_srun_and_mpirun() {
    on_two_nodes("mpich", "mpich");
}

#[test]
#[ignore = "needs Slurm, MPICH and Intel MPI; run tests/run"]
fn intel_mpi_spans_two_nodes_under_srun_and_mpirun() {
    on_two_nodes("intel", "mpich");
}

#[test]
#[ignore = "needs Slurm and MPICH; run tests/run"]
fn srun_with_the_wrong_process_manager_is_refused() {
    let spec = "[run]\nbinary = 'mpivars'\ncommand = '{{binary}}'\ntimeout = '1m'\nmatrix.ranks = 2\nlauncher_args = '--mpi=pmix'";
    let lab = Lab::up(&[]);
    lab.serve(Study::new(spec))
        .scalerun("run study.toml --site slurm")
        .exits(1)
        .says("needs srun --mpi=pmi2");
}

/// Outside Slurm, Open MPI logs in to other nodes, and a login has an environment of its own.
#[test]
#[ignore = "needs Open MPI; run tests/run"]
fn variables_reach_a_node_that_open_mpi_logs_in_to() {
    let spec = format!(
        "[run]\nbinary = './show'\ncommand = '{{{{binary}}}}'\nlauncher_args = '-H localhost,other.invalid --mca plm_rsh_agent log-in --mca if_base_do_not_resolve 1'\nmatrix.nodes = 2\n{VARIABLES}"
    );
    let mut study = with_mpi(Study::new(&spec), "openmpi");
    study.write("show", SHOW);
    study.stand_in(
        "log-in",
        r#"echo "$1" >>"$LEDGER"; shift; exec unshare --uts env -i PATH="$PATH" HOME="$HOME" REMOVED=login sh -c "hostname other; $*""#,
    );
    study.ok("run study.toml");
    let lines = output(&study, &study.view("runs")[0]);
    assert_eq!(study.ledger().len(), 1);
    assert!(lines.len() == 2 && lines.iter().all(|line| line.ends_with(VARIABLES_SHOWN)), "{lines:?}");
}
