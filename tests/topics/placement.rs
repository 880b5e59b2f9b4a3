//! The GPUs that a run sees, and the cores that its ranks get.

use serde_json::Value;

use crate::gpus::with_gpus;
use crate::mpi::{MPIS, output, warned, with_mpi};
use crate::support::lab::Lab;
use crate::support::{Study, repository};

/// Writes the tree of a machine whose cores have two hardware threads, numbered as Linux does on x86.
fn make_up_sockets(study: &Study, sockets: usize, cores_in_each: usize) -> String {
    let cores = sockets * cores_in_each;
    for cpu in 0..2 * cores {
        let (topology, core) = (format!("sys/devices/system/cpu/cpu{cpu}/topology"), cpu % cores);
        study.write(&format!("{topology}/thread_siblings_list"), &format!("{core},{}\n", core + cores));
        study.write(&format!("{topology}/physical_package_id"), &format!("{}\n", core / cores_in_each));
    }
    study.dir.join("sys").display().to_string()
}

#[test]
fn ranks_get_whole_cores_and_span_sockets_only_where_they_must() {
    let study = Study::new("");
    let sysfs = make_up_sockets(&study, 2, 3);
    let places = |allowed: &str, wish: &str| {
        let script = format!(
            ". nodes.sh; . placement.sh; sr_find_cpus() {{ sr_expand_cpus {allowed}; }}; sr_find_places {wish}; echo ${{sr_places[*]}}"
        );
        let mut bash = study.program("bash");
        bash.args(["-ec", &script])
            .current_dir(repository().join("templates/job"))
            .env("SCALERUN_SYSFS", &sysfs);
        String::from_utf8(bash.output().unwrap().stdout).unwrap()
    };
    for (allowed, wish, expected) in [
        ("0-11", "spread 4 1", "0,6 3,9 1,7 4,10"),
        ("0-11", "compact 4 1", "0,6 1,7 2,8 3,9"),
        ("0-11", "compact 2 2", "0,6,1,7 3,9,4,10"),
        ("0-11", "spread 3 2", "0,6,1,7 2,8,3,9 4,10,5,11"),
        ("0-11", "spread 1 4", "0,6,1,7,2,8,3,9"),
        ("0-11", "spread 4 2", "0,6 3,9 1,7 4,10"),
        ("2-5", "spread 4 1", "2 3 4 5"),
        ("0-11", "spread 13 1", ""),
    ] {
        assert_eq!(places(allowed, wish), format!("{expected}\n"), "{allowed} {wish}");
    }
}

fn facts(study: &Study, name: &str) -> Vec<String> {
    study.view("runs").iter().map(|run| run["facts"][name].as_str().unwrap_or_default().to_owned()).collect()
}

/// The CPUs of each rank, without its node.
fn cpus(run: &Value) -> Vec<&str> {
    run["facts"]["placement"]
        .as_str()
        .unwrap()
        .split(' ')
        .map(|rank| rank.rsplit(':').next().unwrap())
        .collect()
}

const SPREAD: &str = "[run]\ncommand = 'true'\ndistribution = 'spread'\ntimeout = '1m'\nmatrix.ranks = 2\n";

#[test]
#[ignore = "needs MPI; run tests/run"]
fn a_distribution_binds_alike_under_every_mpirun() {
    let placements = MPIS.map(|mpi| {
        let study = with_mpi(Study::new(SPREAD), mpi);
        study.ok("run study.toml");
        cpus(&study.view("runs")[0]).join(" ")
    });
    let (first, second) = placements[0].split_once(' ').unwrap();
    assert!(first != second && placements.iter().all(|other| *other == placements[0]), "{placements:?}");
}

#[test]
fn a_slip_in_distribution_gets_the_nearest_name() {
    Study::new(&SPREAD.replace("spread", "sprad")).scalerun("plan study.toml").exits(2).says("`spread`");
}

/// A launcher of the study's own, whose one rank claims these CPUs of a made-up machine.
fn claiming(cpus: &str) -> Study {
    let study = Study::new(&format!(
        "[run]\ncommand = 'true'\nmatrix = {{ ranks = 1, threads = 2, launcher = ['own'] }}\n\
         after = \"sed -i -E 's/^(rank([^\\t]*\\t){{5}})[^\\t]*/\\\\1{cpus}/' affinity/ranks.tsv\""
    ));
    study.write(
        "plugins/own/plugin.toml",
        "kind = 'launcher'\ndescription = 'Starts one rank'\ncommand = 'env'",
    );
    let sysfs = make_up_sockets(&study, 2, 3);
    study.with_env("SCALERUN_SYSFS", &sysfs)
}

#[test]
fn a_rank_that_spans_sockets_needlessly_is_pointed_out() {
    for (cpus, sockets, is_warned) in [("1-2", "0", false), ("2-3", "0+1", true), ("0-11", "0+1", false)] {
        let study = claiming(cpus);
        study.ok("run study.toml");
        assert_eq!(facts(&study, "rank_sockets"), [sockets]);
        assert_eq!(!warned(&study.view("runs")[0], "spans_sockets").is_empty(), is_warned, "{cpus}");
    }
}

const GPUS: &str = "[run]\ncommand = \"sh -c 'echo $CUDA_VISIBLE_DEVICES'\"\ntimeout = '1m'\n";

#[test]
fn a_run_sees_as_many_gpus_as_it_asks_for_unless_the_study_lists_them() {
    let seen = |more: &str, inherited: Option<&str>| {
        let study = Study::new(&format!("{GPUS}matrix.gpus = [0, 1, 2]\n{more}"));
        let study = with_gpus(study, 2);
        let study =
            inherited.into_iter().fold(study, |study, list| study.with_env("CUDA_VISIBLE_DEVICES", list));
        study.scalerun("run study.toml");
        Vec::from_iter(study.view("runs").iter().map(|run| match run["reason"].as_str() {
            Some(reason) => reason.to_owned(),
            None => output(&study, run).concat(),
        }))
    };
    assert_eq!(seen("", None), ["", "0", "0,1"]);
    assert_eq!(seen("", Some("GPU-c,GPU-a,GPU-b")), ["", "GPU-c", "GPU-c,GPU-a"]);
    assert_eq!(seen("", Some("3")), ["", "3", "the run asks for gpus = 2, but 1 can be seen here"]);
    for hidden in ["-1", ""] {
        assert_eq!(seen("", Some(hidden))[1], "the run asks for gpus = 1, but 0 can be seen here");
    }
    assert_eq!(seen("env.CUDA_VISIBLE_DEVICES = '7,8'", None), ["7,8"; 3]);
}

#[test]
#[ignore = "needs MPI; run tests/run"]
fn each_rank_gets_its_own_gpus_under_every_mpirun() {
    for mpi in MPIS {
        let spec =
            format!("{GPUS}wrappers = ['gpu-per-rank']\nmatrix = {{ ranks = 2, gpus = [1, 2, 3, 4] }}");
        let study = with_mpi(with_gpus(Study::new(&spec), 4), mpi);
        study.ok("run study.toml");
        assert_eq!(
            facts(&study, "visible_gpus"),
            ["0:0 1:0", "0:0 1:1", "0:0 1:1,2", "0:0,1 1:2,3"],
            "{mpi}"
        );
    }
}

#[test]
#[ignore = "needs Slurm and MPICH; run tests/run"]
fn under_slurm_an_exclusive_job_shows_only_the_gpus_asked_for() {
    let lab = Lab::up(&["--gpus"]);
    let study = lab.serve(with_mpi(Study::new(""), "mpich"));
    let site = "[sites.lab]\nscheduler = 'slurm'\npoll = '1s'\nsubmit_args = ['--gres=scratch:1']";
    let matrix = "matrix = { gpus = [1, 2], nodes = 2, launcher = ['srun', 'mpirun', 'none'] }";
    let after = "after = 'scontrol show job $SLURM_JOB_ID >job'";
    study.write("study.toml", &format!("{GPUS}{after}\n{matrix}\n{site}"));
    study.ok("run study.toml --site lab");
    for run in study.view("runs") {
        let (gpus, lines) = (run["params"]["gpus"].as_u64().unwrap(), output(&study, &run));
        let ranks = if run["params"]["launcher"] == "none" { 1 } else { 2 };
        assert_eq!(lines, vec![if gpus == 1 { "0" } else { "0,1" }; ranks], "{run}");
        let job = study.read(format!("{}/job", run["dir"].as_str().unwrap()));
        assert!(job.contains("scratch:1") && job.contains(&format!("gpu:{gpus}")), "{job}");
    }
}

#[test]
#[ignore = "needs Slurm and MPICH; run tests/run"]
fn under_slurm_a_distribution_binds_alike_under_srun_and_mpirun() {
    let lab = Lab::up(&[]);
    let spec =
        SPREAD.replace("ranks = 2", "ranks = 4\nmatrix.nodes = 2\nmatrix.launcher = ['srun', 'mpirun']");
    let study = lab.serve(with_mpi(Study::new(&spec), "mpich"));
    study.ok("run study.toml --site slurm");
    let runs = study.view("runs");
    let [srun, mpirun] = [&runs[0], &runs[1]].map(cpus);
    assert!(srun == mpirun && srun[0] != srun[1] && srun[..2] == srun[2..], "{srun:?} {mpirun:?}");
    assert_eq!(warned(&runs[1], "wrong_node_count"), "");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn under_slurm_the_studys_own_list_of_gpus_reaches_the_ranks_and_a_wrong_count_is_told() {
    let lab = Lab::up(&["--gpus"]);
    let study = lab.serve(Study::new(&format!(
        "{GPUS}matrix = {{ ranks = 1, gpus = 2, env.CUDA_VISIBLE_DEVICES = ['1', '1,0'] }}"
    )));
    study.scalerun("run study.toml --site slurm").exits(1);
    assert_eq!(study.states(), "invalid=1 succeeded=1");
    assert_eq!(facts(&study, "visible_gpus"), ["0:1", "0:1,0"]);
    let warnings = Vec::from_iter(study.view("runs").iter().map(|run| warned(run, "wrong_gpu_count")));
    assert_eq!(warnings, ["the run asked for 2 GPUs on each node, but its ranks saw 1", ""]);
}
