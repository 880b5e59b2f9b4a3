//! What production clusters do and small ones do not: preemption, policies, filters and newer MPIs.

use crate::mpi::{output, with_mpi};
use crate::support::lab::Lab;
use crate::support::{Study, wait_until};

const RUN: &str = "run study.toml --site lab";
const ECHO: &str = "command = 'echo run >>\"$LEDGER\"'\ntimeout = '1m'";

fn study(lab: &Lab, run: &str, site: &str) -> Study {
    lab.serve(Study::new(&format!("[run]\n{run}\n[sites.lab]\nscheduler = 'slurm'\npoll = '1s'\n{site}")))
}

/// Its first execution waits, and answers TERM by returning 0. Later ones end at once.
const SAVES_ITS_STATE: &str = r#"#!/bin/bash
trap 'exit 0' TERM
if mkdir "$LEDGER.first" 2>/dev/null; then
    echo start >>"$LEDGER"
    until [[ -e $LEDGER.go ]]; do sleep 0.1; done
fi
echo complete >>"$LEDGER"
"#;

fn waiting(lab: &Lab, redirection: &str, site: &str) -> Study {
    let run = format!(
        "binary = './program'\ncommand = '{{{{binary}}}} {redirection}'\ntimeout = '2m'\nmatrix.ranks = 1"
    );
    let study = study(lab, &run, site);
    study.write("program", SAVES_ITS_STATE);
    study
}

fn interrupted_by(study: &Study, interrupt: impl FnOnce()) {
    let run = study.start(RUN);
    wait_until("the run starts", || !study.ledger().is_empty());
    interrupt();
    run.finish().exits(0);
    assert_eq!(study.view("runs")[0]["attempts"], 2);
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn preempted_runs_do_not_count_although_they_return_0_and_hide_their_stderr() {
    let settings = [
        "PreemptType=preempt/partition_prio",
        "PreemptMode=CANCEL",
        "PartitionName=low Nodes=ALL PriorityTier=1 PreemptMode=CANCEL GraceTime=20",
        "PartitionName=high Nodes=ALL PriorityTier=10 PreemptMode=OFF",
    ];
    let lab = Lab::up(&settings.map(|setting| ["--set", setting]).concat());
    let study = waiting(&lab, "2>/dev/null", "partition = 'low'");
    interrupted_by(&study, || drop(lab.slurm("sbatch -p high -N2 --exclusive --wrap true")));
    assert_eq!(study.ledger(), ["start", "complete"]);
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn ranks_that_are_cancelled_from_outside_do_not_count() {
    let lab = Lab::up(&[]);
    for has_own_srun in [false, true] {
        let study = waiting(&lab, "", "");
        if has_own_srun {
            study.edit("'{{binary}}", "'srun {{binary}}");
            study.edit("matrix.ranks = 1", "");
        }
        interrupted_by(&study, || {
            let steps = lab.slurm("squeue -h -s -o %i");
            lab.slurm(&format!(
                "scancel -s TERM {}",
                steps.lines().find(|step| step.ends_with(".0")).unwrap()
            ));
        });
        assert_eq!(study.ledger(), ["start", "complete"]);
    }
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_suspended_job_is_shown_as_such_and_its_run_is_made_again() {
    let lab = Lab::up(&[]);
    let study = waiting(&lab, "", "");
    interrupted_by(&study, || {
        let job = lab.slurm("squeue -h -o %i");
        lab.slurm(&format!("scontrol suspend {job}"));
        study.ok("status study.toml").says("(suspended)");
        std::thread::sleep(std::time::Duration::from_secs(7));
        lab.slurm(&format!("scontrol resume {job}"));
        study.write("../ledger.go", "");
    });
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_job_that_an_administrator_requeues_runs_its_run_once_more() {
    let lab = Lab::up(&[]);
    let study = waiting(&lab, "", "");
    interrupted_by(&study, || {
        let job = lab.slurm("squeue -h -o %i");
        lab.slurm(&format!("scontrol update job={job} Requeue=1"));
        lab.slurm(&format!("scontrol requeue {job}"));
    });
    assert_eq!(study.ledger(), ["start", "complete"]);
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn without_arrays_each_job_is_submitted_alone_and_can_be_cancelled() {
    let lab = Lab::up(&["--set", "MaxArraySize=0"]);
    let study = study(&lab, &format!("{ECHO}\nrepeat = 3\n[build]\ncommand = 'true'"), "pack = 1");
    study.ok(RUN);
    assert_eq!(study.take_ledger(), ["run"; 3]);
    study.edit("echo run", "sleep 50; echo run");
    study.ok(&format!("{RUN} --detach --yes"));
    let shown = study.ok("status study.toml --json").json()["jobs"][0]["id"].as_str().unwrap().to_owned();
    assert!(lab.slurm("squeue -h -o %i").lines().any(|job| job == shown), "{shown}");
    study.ok("cancel study.toml");
    wait_until("the queue is empty", || lab.queue_is_empty());
    assert_eq!((study.ledger().len(), study.states()), (0, "cancelled=3".to_owned()));
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_job_below_the_partitions_fewest_nodes_is_refused() {
    let lab = Lab::up(&["--set", "PartitionName=large Nodes=ALL MinNodes=2"]);
    let study =
        study(&lab, &format!("{ECHO}\nmatrix.nodes = 2\n[build]\ncommand = 'true'"), "partition = 'large'");
    study.scalerun(RUN).exits(2).says("takes none under 2");
    study.edit("'large'", "'{{#if (gt nodes 1)}}large{{/if}}'");
    study.ok(RUN);
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_pack_has_no_more_launches_than_a_job_may_make() {
    let lab = Lab::up(&["--set", "MaxStepCount=6"]);
    let study = study(&lab, &format!("{ECHO}\nmatrix.ranks = 1\nrepeat = 7\nallocations = 1"), "");
    study.ok(RUN);
    assert_eq!(study.ledger().len(), 7);
}

#[test]
#[ignore = "needs Slurm with accounting; run tests/run"]
fn a_qos_can_lift_a_time_limit_and_jobs_in_another_do_not_count() {
    let lab = Lab::up(&["--accounting"]);
    lab.slurm("sacctmgr -i add qos long Flags=PartitionTimeLimit MaxWall=60 MaxSubmitJobsPerUser=1");
    lab.slurm("sacctmgr -i add qos closed MaxSubmitJobsPerUser=0");
    lab.slurm("sacctmgr -i modify user where account=lab,root set qos=normal,long,closed DefaultQOS=normal");
    let study = study(&lab, &ECHO.replace("1m", "30m"), "partition = 'debug'\nsubmit_args = []");
    study.scalerun(RUN).exits(2).says("at most 2m");
    study.edit("[]", "['--qos=closed']");
    study.edit("debug", "batch");
    study.scalerun(RUN).exits(2).says("may submit no jobs");
    study.edit("closed", "long");
    study.edit("batch", "debug");
    lab.slurm("sbatch --hold --wrap true");
    // The variable takes the same way through the database as it would to another cluster.
    let study = study.with_env("SBATCH_CLUSTERS", "lab");
    study.ok(&format!("{RUN} --detach"));
    let study = study.with_env("SBATCH_CLUSTERS", "");
    study.ok("resume study.toml -v").says("lab, squeue");
    assert_eq!(study.ledger(), ["run"]);
    study.with_env("SBATCH_CLUSTERS", "a,b").scalerun(&format!("{RUN} --redo true")).says("several clusters");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_submit_filter_may_rename_and_reroute_jobs() {
    let lab = Lab::up(&[]);
    let mut study =
        study(&lab, "command = 'sleep 6; echo run >>\"$LEDGER\"'\ntimeout = '30m'", "partition = 'debug'");
    // These two stand in for a job_submit plugin, which the lab lacks.
    study.stand_in(
        "sbatch",
        r#"exec /usr/bin/sbatch "${@:1:$#-1}" --job-name=filtered --partition=batch "${@: -1}""#,
    );
    study.stand_in("scontrol", r#"/usr/bin/scontrol "$@" | sed 's/^\(JobSubmitPlugins *=\).*/\1 lua/'"#);
    study.ok(RUN).says("the limit seems to be 2; other rules may apply here");
    assert_eq!((study.ledger().len(), &study.view("runs")[0]["attempts"]), (1, &1.into()));
}

#[test]
#[ignore = "needs Slurm and root; run tests/run"]
fn a_colleagues_job_that_slurm_hides_is_not_taken_for_gone() {
    let lab = Lab::up(&["--set", "PrivateData=jobs"]);
    let mut study = waiting(&lab, "", "");
    study.ok(&format!("{RUN} --detach"));
    wait_until("the run starts", || !study.ledger().is_empty());
    // Root sees every job, so a squeue that prints nothing stands in for that of a plain user.
    study.stand_in("squeue", "true");
    assert!(
        study
            .program("chown")
            .args(["-R", "nobody", "campaigns/study/lab/batches"])
            .status()
            .unwrap()
            .success()
    );
    study.scalerun("resume study.toml").exits(3).says("the account of nobody");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_sites_header_gets_its_login_shell_but_no_heterogeneous_job() {
    let lab = Lab::up(&[]);
    let study =
        study(&lab, "command = 'echo ${PROFILE-no} >>\"$LEDGER\"'\ntimeout = '1m'", "template = 'header'");
    let home = study.dir.display().to_string();
    let study = study.with_env("HOME", &home);
    study.write(".bash_profile", "export PROFILE=yes\ncd /\n");
    study.write("header", "#!/bin/zsh\n#SBATCH --time={{time}}\n");
    study.ok("plan study.toml --site lab").says("`#!/bin/zsh` is ignored");
    study.write("header", "#SBATCH --time={{time}}\n#SBATCH hetjob\n#SBATCH -N1\n");
    study.scalerun("plan study.toml --site lab").exits(2).says("heterogeneous");
    study.write("header", "#!/bin/bash -l\n#SBATCH --time={{time}}\n");
    study.ok(RUN);
    assert_eq!(study.ledger(), ["yes"]);
}

#[test]
fn a_build_that_misses_the_runs_partition_is_pointed_out() {
    let spec = "build.command = 'true'\n[run]\ncommand = 'true'\nmatrix.queue = ['a', 'b']\n\
                [sites.lab]\nscheduler = 'slurm'\npartition = '{{queue}}'";
    Study::new(spec).ok("plan study.toml --site lab").says("the build has no `queue`");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_kill_for_memory_that_only_srun_tells_of_raises_the_memory() {
    let lab = Lab::up(&[]);
    let command =
        "[[ $SLURM_MEM_PER_NODE == 200 ]] || { echo 'srun: error: n2: task 1: Out Of Memory' >&2; exit 1; }";
    let study = study(
        &lab,
        &format!("command = {command:?}\ntimeout = '1m'\nmemory = ['100M', '200M']"),
        "submit_args = ['--mem=50M']",
    );
    study.ok(RUN);
    assert_eq!(study.view("runs")[0]["attempts"], 2);
}

fn hybrid(lab: &Lab, mpi: &str, more: &str) -> Study {
    let spec = format!(
        "[build]\nsource = 'src'\ncommand = 'mpicc.{mpi} {{{{opt}}}} -fopenmp jacobi.c -o jacobi -lm'\nbinary = 'jacobi'\n\
         matrix.opt = ['-O0', '-O1']\n[run]\ncommand = '{{{{binary}}}} --size 16 --steps 1'\ntimeout = '1m'\n\
         matrix.nodes = 2\n{more}\n[sites.lab]\nscheduler = 'slurm'\npoll = '1s'\n"
    );
    let study = lab.serve(Study::experiment("hybrid"));
    study.write("study.toml", &spec);
    study
}

#[test]
#[ignore = "needs Slurm and MPI; run tests/run"]
fn doctor_starts_the_mpi_of_the_studys_own_build_on_two_nodes() {
    let lab = Lab::up(&[]);
    for (mpi, library) in [("mpich", "libmpich.so"), ("openmpi", "libmpi.so.40")] {
        let said = hybrid(&lab, mpi, "").ok("doctor study.toml --site lab");
        said.says("rank 0 of 2; rank 1 of 2").says(library).says("0@n1").says("1@n2");
    }
}

#[test]
#[ignore = "needs Slurm and Open MPI; run tests/run"]
fn open_mpi_5_is_started_through_pmix_or_not_at_all() {
    let lab = Lab::up(&[]);
    let mut study =
        hybrid(&lab, "openmpi", "[analyze]\nexpect = ['ranks: 2']").with_env("SLURM_MPI_TYPE", "pmi2");
    // Under tests/newer-slurm the library is really that of version 5, and this changes nothing.
    study.stand_in("ldd", r#"/usr/bin/ldd "$@" | sed 's/libopen-pal.so.40/libopen-pal.so.80/'"#);
    study.ok(&format!("{RUN} --only 'opt == \"-O0\"'"));
    study.edit("[analyze]", "[plugins.srun]\nmpi = 'pmi2'\n[analyze]");
    study
        .scalerun(&format!("{RUN} --yes --only 'opt == \"-O0\"'"))
        .exits(1)
        .says("needs srun --mpi=pmix, not pmi2");
}

#[test]
#[ignore = "needs MPICH; run tests/run"]
fn ranks_that_would_each_be_a_job_of_their_own_give_no_result() {
    let mut study = with_mpi(
        Study::new("[run]\ncommand = 'sh -c \"echo No PMIx server was reachable >&2\"'\nmatrix.ranks = 2"),
        "mpich",
    );
    study.scalerun("run study.toml").exits(1).says("each rank ran as a job of its own");
    study.stand_in("ldd", "echo 'libmpich.so.12 => /bin/true (0x1)'; echo 'libpmix.so.2 => /bin/true (0x2)'");
    study.scalerun("run study.toml --redo true").exits(1).says("built for PMIx");
}

#[test]
fn an_adapter_without_a_device_is_on_record() {
    let study = Study::new("run.command = 'true'");
    study.write("sys/class/infiniband/rxe0/node_type", "1: CA\n");
    let sysfs = study.dir.join("sys").display().to_string();
    let study = study.with_env("SCALERUN_SYSFS", &sysfs);
    study.ok("run study.toml");
    assert_eq!(study.view("runs")[0]["facts"]["adapters"], "rxe0");
}

#[test]
#[ignore = "needs Slurm and MPI; run tests/run"]
fn an_mpirun_without_a_count_starts_the_ranks_of_its_own_point() {
    let lab = Lab::up(&[]);
    let run = "command = 'mpirun.{{mpi}} echo rank'\ntimeout = '1m'\nmatrix = { mpi = ['openmpi', 'mpich'], ranks = [1, 3], launcher = 'none' }";
    let study = study(&lab, run, "");
    study.ok(RUN);
    assert_eq!(Vec::from_iter(study.view("runs").iter().map(|run| output(&study, run).len())), [1, 3, 1, 3]);
    study.edit(", launcher = 'none'", "");
    study.ok("plan study.toml --site lab").says("the command starts mpirun itself");
}
