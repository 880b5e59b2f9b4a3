//! Submitting to a real Slurm: packing, limits, and telling endings apart.

use crate::support::lab::Lab;
use crate::support::{Study, wait_until};

pub const SITE: &str = "\n[sites.slurm]\npoll = '1s'\nexclusive = false\n";

/// Notes each call of Slurm's commands in `$LEDGER.calls`, and passes it on.
fn counting_calls(mut study: Study) -> Study {
    for name in ["sbatch", "squeue", "sacct"] {
        study.stand_in(name, &format!("echo {name} >>\"$LEDGER.calls\"; exec /usr/bin/{name} \"$@\""));
    }
    study
}

fn calls(study: &Study, name: &str) -> usize {
    study.read("../ledger.calls").lines().filter(|line| *line == name).count()
}

fn numbered(runs: u32, more: &str) -> String {
    format!(
        "build.command = 'true'\n[run]\ncommand = 'echo {{{{n}}}} >>\"$LEDGER\"'\ntimeout = '1m'\nmatrix.n = {{ from = 1001, to = {} }}\n{SITE}{more}",
        1000 + runs
    )
}

#[track_caller]
fn assert_each_once(study: &Study, runs: u32) {
    assert_eq!(study.take_ledger(), (1001..=1000 + runs).map(|n| n.to_string()).collect::<Vec<_>>());
    assert_eq!(study.states(), format!("succeeded={runs}"));
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn one_detach_queues_a_whole_study_which_is_collected_after_slurm_has_forgotten_it() {
    let lab = Lab::up(&["--set", "MinJobAge=2"]);
    let study = counting_calls(lab.serve(Study::in_folder("100%j sure, isn't it", &numbered(40, ""))));
    assert_eq!(study.ok("plan study.toml --site slurm --json").json()["jobs"], 2);
    study.ok("run study.toml --site slurm --detach");
    assert_eq!(calls(&study, "sbatch"), 2);
    wait_until("the jobs are purged", || lab.slurm("squeue -h -t all").is_empty());
    study.write("../ledger.calls", "");
    assert_each_once(&study, 40);
    assert_eq!(study.read("../ledger.calls"), "squeue\nsacct\n");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn two_hundred_unpacked_runs_are_one_array_and_one_query() {
    let lab = Lab::up(&[]);
    let study = counting_calls(lab.serve(Study::new(&numbered(200, "pack = 1"))));
    study.ok("run study.toml --site slurm --detach");
    study.write("../ledger.calls", &"sbatch\n".repeat(calls(&study, "sbatch")));
    study.ok("status study.toml");
    assert_eq!((calls(&study, "sbatch"), calls(&study, "squeue"), calls(&study, "sacct")), (2, 1, 0));
    study.ok("resume study.toml");
    assert_eq!(calls(&study, "sbatch"), 2);
    assert_each_once(&study, 200);
    let scripts = std::fs::read_dir(study.dir.join("campaigns/study/slurm/batches"))
        .unwrap()
        .map(|batch| study.read(batch.unwrap().path().join("job.sh")).len());
    let sizes: Vec<usize> = scripts.collect();
    assert!(sizes[0].abs_diff(sizes[1]) < 150, "the script does not grow with its runs");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_small_array_limit_and_max_jobs_are_respected() {
    let lab = Lab::up(&["--set", "MaxArraySize=4"]);
    let study = lab.serve(Study::new(&numbered(10, "pack = 1")));
    study.ok("run study.toml --site slurm");
    assert_each_once(&study, 10);

    let study = lab.serve(Study::new(&numbered(5, "pack = 1\nmax_jobs = 3")));
    study.ok("run study.toml --site slurm").says("must wait for room under max_jobs = 3");
    assert_each_once(&study, 5);
}

#[test]
#[ignore = "needs Slurm with accounting; run tests/run"]
fn at_a_submit_limit_the_rest_wait_whether_or_not_it_can_be_read() {
    let lab = Lab::up(&["--accounting", "--set", "MinJobAge=2"]);
    lab.slurm("sacctmgr -i modify qos normal set MaxSubmitJobsPerUser=3");
    let study = lab.serve(Study::new(&numbered(6, "pack = 1")));
    study.ok("run study.toml --site slurm").says("4 runs must wait for room under Slurm's limit of 3");
    assert_each_once(&study, 6);

    let mut study = lab.serve(Study::new(&numbered(6, "pack = 1")));
    study.stand_in("sacctmgr", "exit 1");
    study.ok("run study.toml --site slurm").says("must wait for room").says("QOSMaxSubmitJobPerUserLimit");
    assert_each_once(&study, 6);

    // A job that never started leaves no log, so only accounting knows that it was cancelled.
    let study = lab.serve(Study::new(&format!("run.command = 'true'{SITE}submit_args = '--hold'")));
    study.ok("run study.toml --site slurm --detach");
    lab.slurm(&format!("scancel {}", lab.slurm("squeue -h -o %F")));
    wait_until("the job is purged", || lab.slurm("squeue -h -t all").is_empty());
    assert_eq!(study.states(), "cancelled=1");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_crash_a_hang_and_a_failed_build_take_nothing_else_down() {
    let lab = Lab::up(&[]);
    let spec = r#"build = { command = "{{o}}", matrix.o = ["true", "false"] }
        run = { command = "{{{does}}}", timeout = "4s", matrix.does = ["kill -SEGV $$", "sleep 600", "true", ":"] }"#;
    let study = lab.serve(Study::new(&format!("{spec}{SITE}")));
    study.ok("run study.toml --site slurm --detach");
    wait_until("the queue empties by itself", || lab.queue_is_empty());
    assert_eq!(study.states(), "blocked=4 failed=1 succeeded=2 timed_out=1");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_job_asks_for_what_its_runs_need_and_nothing_leaks_in_from_the_caller() {
    let lab = Lab::up(&[]);
    let spec = r#"build = { command = 'echo "build ${SLURM_JOB_ID:+in a job}" >>"$LEDGER"', on = "login" }
        [run]
        command = 'echo $SLURM_JOB_PARTITION $SLURM_JOB_NUM_NODES $SLURM_NTASKS $SLURM_CPUS_ON_NODE $SLURM_MEM_PER_NODE ${SLURM_CPU_BIND-} "$(squeue -hj $SLURM_JOB_ID -o "%l %k")" >>"$LEDGER"'
        memory = "1G"
        timeout = "20s"
        matrix = { launcher = "none", nodes = 2, threads = 3, where = "debug" }
        [sites.slurm]
        partition = "{{where}}"
        submit_args = ["--comment=it's #1 \"here\""]"#;
    let mut study = lab.serve(Study::new(spec));
    let leaks = [
        ("SLURM_NTASKS", "99"),
        ("SLURM_CPU_BIND", "map_cpu:9"),
        ("SBATCH_PARTITION", "batch"),
        ("SBATCH_ARRAY_INX", "5-9"),
        ("SQUEUE_STATES", "failed"),
    ];
    study.env.extend(leaks.map(|(name, value)| (name.to_owned(), value.to_owned())));
    study.ok("run study.toml --site slurm --detach");
    wait_until("the run has ended", || study.ledger().len() == 2);
    assert_eq!(study.ledger(), ["build ", "debug 2 2 8 1024 1:00 it's #1 \"here\""]);
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_sites_header_replaces_ours_and_plan_shows_what_is_sent() {
    let lab = Lab::up(&[]);
    let study = lab.serve(Study::new(&format!("run = {{ command = 'echo $FROM $SLURM_CPUS_ON_NODE >>\"$LEDGER\"', matrix.threads = 3 }}{SITE}template = 'header.hbs'")));
    study.write("header.hbs", "#!/bin/sh\r\n#SBATCH --time={{time}}\r\nexport FROM=header\r\n");
    let planned = study
        .ok("plan study.toml --site slurm --scripts")
        .says("#SBATCH --time=01:01:00\nexport FROM=header")
        .says("--cpus-per-task=3")
        .stdout;
    study.ok("run study.toml --site slurm");
    assert_eq!(study.ledger(), ["header 3"]);
    let batch = std::fs::read_dir(study.dir.join("campaigns/study/slurm/batches"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let without_names = |text: &str| {
        regex::Regex::new("scalerun-[0-9a-f-]+|0001-[0-9a-f]{6}|\0")
            .unwrap()
            .replace_all(text, "")
            .into_owned()
    };
    for file in ["job.sh", "steps.0"] {
        assert!(without_names(&planned).contains(&without_names(&study.read(batch.join(file)))), "{file}");
    }
    study.write("header.hbs", "#SBATCH --job-name=mine\n");
    study.scalerun("plan study.toml --site slurm").exits(2).says("header.hbs:1:9");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn what_could_never_start_is_refused_or_shown_with_slurms_reason() {
    let lab = Lab::up(&[]);
    let cases = [
        ("timeout = '1h'", "partition = 'debug'", "at most 2m"),
        ("matrix = { nodes = 3, launcher = 'none' }", "", "needs 3 nodes"),
        ("matrix.threads = 9", "", "needs 9 CPUs"),
        ("memory = '900G'", "", "MiB on a node"),
        ("", "partition = 'bacth'", "did you mean `batch`"),
    ];
    for (run, site, message) in cases {
        let study = lab.serve(Study::new(&format!("[run]\ncommand = 'true'\n{run}{SITE}{site}")));
        study.scalerun("run study.toml --site slurm").exits(2).says(message);
        assert!(!study.dir.join("campaigns").exists());
    }
    let study = lab.serve(Study::new(&format!("run = {{ command = 'true', matrix.gpus = 1 }}{SITE}")));
    study.scalerun("run study.toml --site slurm").exits(2).says("Invalid generic resource");
    assert_eq!(study.states(), "pending=1");

    lab.slurm("scontrol update PartitionName=batch State=DOWN");
    study.edit("gpus = 1", "gpus = 0");
    study.ok("run study.toml --site slurm --detach");
    wait_until("the reason shows", || {
        study.ok("status study.toml --json").json()["jobs"][0]["reason"] == "PartitionDown"
    });
    study.ok("cancel study.toml");
    assert!(lab.queue_is_empty());
    assert_eq!(study.states(), "cancelled=1");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_run_that_slurm_kills_for_memory_gets_the_next_size_and_its_pack_goes_on() {
    let settings = [
        "JobAcctGatherType=jobacct_gather/linux",
        "JobAcctGatherParams=OverMemoryKill",
        "JobAcctGatherFrequency=1",
        "SelectTypeParameters=CR_Core_Memory",
    ];
    let lab = Lab::up(&settings.map(|setting| ["--set", setting]).concat());
    let spec = r#"run = { command = 'printf -v x "%{{mb}}000000s" ""; sleep $(({{mb}} > 1 ? 4 : 0)); echo {{mb}} >>"$LEDGER"', timeout = "1m", memory = ["100M", "2G"], matrix.mb = [0, 1, 200] }"#;
    let study = lab.serve(Study::new(&format!("{spec}{SITE}")));
    study.ok("run study.toml --site slurm");
    assert_eq!(study.take_ledger(), ["0", "1", "200"]);
    assert_eq!(
        study.view("runs").iter().map(|run| run["attempts"].as_u64().unwrap()).collect::<Vec<_>>(),
        [1, 1, 2]
    );
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn exit_0_in_a_job_that_ran_out_of_memory_gives_no_sample() {
    // The lab has no cgroups, so the guilty run writes the line that Slurm would put in the job's log.
    let lab = Lab::up(&[]);
    let spec = r#"[run]
        command = '[[ {{n}} != 2 ]] || echo "slurmstepd: error: Detected 1 oom-kill event(s)" >>"$sr_batch/log.$SLURM_ARRAY_TASK_ID"'
        timeout = "1m"
        retries = 0
        matrix.n = [1, 2, 3]"#;
    let study = lab.serve(Study::new(&format!("{spec}{SITE}")));
    study.scalerun("run study.toml --site slurm").exits(1).says("1 run out of memory").says("at n=2");
    assert_eq!(study.values("wall_time").len(), 2);
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn adaptive_rounds_work_through_slurm() {
    let lab = Lab::up(&[]);
    let study = lab.serve(Study::new(&format!("{}{SITE}", crate::numbers::ADAPTIVE)));
    study.ok("run study.toml --site slurm");
    assert_eq!(study.states(), "succeeded=12");
}

#[test]
#[ignore = "needs Slurm and MPI; run tests/run"]
fn doctor_really_tries_the_launcher() {
    let lab = Lab::up(&[]);
    let study = lab.serve(Study::new(&format!("run = {{ command = 'true', matrix.nodes = 2 }}{SITE}")));
    study
        .ok("doctor study.toml --site slurm")
        .says("srun really started two ranks: rank 0 of 2; rank 1 of 2");
    study.write(
        "study.toml",
        &format!("run = {{ command = 'true', matrix.nodes = 2 }}\nplugins.srun.mpi = 'none'{SITE}"),
    );
    study.scalerun("doctor study.toml --site slurm").exits(1).says("problem");
    assert_eq!(std::fs::read_dir(&study.dir).unwrap().count(), 1);
}
