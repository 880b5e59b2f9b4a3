//! Whatever happens to scalerun or the cluster, every run is done, and none twice unless it was killed.

use crate::slurm::SITE;
use crate::support::lab::Lab;
use crate::support::{Study, signal, wait_until};

/// Run 2 waits for a file, so that a test can act in the middle of a pack.
const GATED: &str = r#"[run]
command = '''
echo "start {{repeat}}" >>"$LEDGER"
[[ {{repeat}} != 2 ]] || until [[ -e $LEDGER.go ]]; do sleep 0.1; done
echo "end {{repeat}}" >>"$LEDGER"
'''
timeout = "5m"
repeat = 3
allocations = 1
"#;

fn gated(lab: &Lab, more: &str) -> Study {
    lab.serve(Study::new(&format!("{GATED}{more}{SITE}")))
}

fn starts_of_run_2(study: &Study) -> usize {
    study.ledger().iter().filter(|line| *line == "start 2").count()
}

/// Returns the id of the job that waits.
fn await_gate(lab: &Lab, study: &Study) -> String {
    wait_until("run 2 waits", || starts_of_run_2(study) > 0);
    lab.slurm("squeue -h -t running -o %i")
}

fn open_gate(study: &Study) {
    study.write("../ledger.go", "");
}

#[track_caller]
fn assert_done(lab: &Lab, study: &Study, killed_attempts: usize) {
    let mut expected = vec!["end 1", "end 2", "end 3", "start 1", "start 2", "start 3"];
    expected.splice(4..4, vec!["start 2"; killed_attempts]);
    assert_eq!(study.take_ledger(), expected);
    assert_eq!(study.values("wall_time").len(), 3);
    assert!(lab.queue_is_empty(), "an orphan is left");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn scalerun_killed_before_during_or_after_sbatch() {
    let lab = Lab::up(&[]);
    let kill = "until [[ -s $LEDGER.pid ]]; do sleep 0.05; done; kill -KILL $(<\"$LEDGER.pid\")";
    let late = format!(
        "{kill}; until [[ -e $LEDGER.late ]]; do sleep 0.05; done; /usr/bin/sbatch \"$@\" >\"$LEDGER.landed\""
    );
    for moment in [format!("{kill}; exit 1"), late, format!("/usr/bin/sbatch \"$@\"; {kill}")] {
        let mut study = gated(&lab, "retries = 0");
        open_gate(&study);
        study.stand_in(
            "sbatch",
            &format!("mkdir \"$LEDGER.once\" 2>/dev/null || exec /usr/bin/sbatch \"$@\"\n{moment}"),
        );
        let run = study.start("run study.toml --site slurm");
        study.write("../ledger.pid", &run.pid().to_string());
        run.finish().exits(-1);
        study.ok("resume study.toml");
        if moment.contains("landed") {
            study.write("../ledger.late", "");
            wait_until("the orphaned sbatch lands", || {
                std::fs::read(study.dir.join("../ledger.landed")).is_ok_and(|id| !id.is_empty())
            });
            wait_until("its job ends by itself", || lab.queue_is_empty());
        }
        assert_done(&lab, &study, 0);
    }
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn an_sbatch_that_times_out_but_lands_or_talks_too_much_is_adopted() {
    let lab = Lab::up(&[]);
    let timed_out = "/usr/bin/sbatch \"$@\" >/dev/null; echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1";
    for behaviour in
        [timed_out, "echo '3 days to maintenance'; echo \"$(/usr/bin/sbatch \"$@\");lab\"; echo Bye"]
    {
        let mut study = gated(&lab, "");
        open_gate(&study);
        study.stand_in("sbatch", &format!("echo >>\"$LEDGER.calls\"; {behaviour}"));
        study.ok("run study.toml --site slurm");
        assert_eq!(study.read("../ledger.calls"), "\n");
        assert_done(&lab, &study, 0);
    }
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_stopped_controller_changes_nothing() {
    let lab = Lab::up(&["--set", "MessageTimeout=2"]);
    let study = gated(&lab, "");
    let run = study.start("run study.toml --site slurm");
    await_gate(&lab, &study);
    lab.control("stop", &["slurmctld"]);
    wait_until("the outage is noticed", || run.stderr().contains("trying again"));
    study.scalerun("status study.toml").exits(3).says("1 running");
    lab.control("start", &["slurmctld"]);
    open_gate(&study);
    run.finish().exits(0);
    assert_done(&lab, &study, 0);
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_run_on_a_stopped_node_is_ended_and_done_elsewhere() {
    let lab = Lab::up(&["--set", "SlurmdTimeout=4", "--set", "MessageTimeout=2"]);
    let study = gated(&lab, "");
    let run = study.start("run study.toml --site slurm");
    await_gate(&lab, &study);
    let node = lab.slurm("squeue -h -o %N");
    lab.control("stop", &[&node]);
    wait_until("the run is retried", || starts_of_run_2(&study) == 2);
    open_gate(&study);
    run.finish().exits(0);
    assert_done(&lab, &study, 1);
    assert_ne!(study.view("runs")[1]["host"], node.as_str());
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_requeued_job_and_its_retry_give_one_sample() {
    let lab = Lab::up(&[]);
    let study = gated(&lab, "");
    let run = study.start("run study.toml --site slurm");
    let job = await_gate(&lab, &study);
    lab.slurm(&format!("scontrol update JobId={job} Requeue=1"));
    lab.slurm(&format!("scontrol requeue {job}"));
    wait_until("the run is retried", || starts_of_run_2(&study) == 2);
    open_gate(&study);
    run.finish().exits(0);
    assert_done(&lab, &study, 1);
    assert_eq!(
        study.view("runs").iter().map(|run| run["attempts"].as_u64().unwrap()).collect::<Vec<_>>(),
        [1, 2, 1]
    );
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_job_cancelled_from_outside_stays_cancelled_until_a_resume() {
    let lab = Lab::up(&[]);
    let study = gated(&lab, "");
    let run = study.start("run study.toml --site slurm");
    lab.slurm(&format!("scancel {}", await_gate(&lab, &study)));
    run.finish().exits(1).says("cancelled from outside");
    assert_eq!(study.states(), "cancelled=2 succeeded=1");
    open_gate(&study);
    study.ok("resume study.toml");
    assert_done(&lab, &study, 1);
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn ctrl_c_leaves_jobs_running_and_cancel_spares_a_job_with_a_reused_id() {
    let lab = Lab::up(&[]);
    let study = lab.serve(Study::new(&format!("{GATED}{SITE}submit_args = '--hold'")));
    let run = study.start("run study.toml --site slurm");
    wait_until("the job is queued", || run.stderr().contains("[0/3]"));
    signal("INT", &[run.pid()]);
    run.finish().exits(130).says("scalerun cancel");
    let ours = lab.slurm("squeue -h -o %i");

    lab.control("stop", &["slurmctld"]);
    std::fs::remove_dir_all(lab.dir.join("state"))
        .and_then(|()| std::fs::create_dir(lab.dir.join("state")))
        .unwrap();
    lab.control("start", &["slurmctld"]);
    lab.slurm("sbatch --hold --array=0 --wrap true");
    assert_eq!(lab.slurm("squeue -h -o %i"), ours);
    study.ok("cancel study.toml");
    assert_eq!(lab.slurm("squeue -h -o %i"), ours);
    assert_eq!(study.states(), "lost=3");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_job_that_dies_before_its_first_line_is_retried_a_bounded_number_of_times() {
    let lab = Lab::up(&[]);
    let study =
        lab.serve(Study::new(&format!("run = {{ command = 'true', retries = 2 }}{SITE}template = 'header'")));
    study.write("header", "echo job >>\"$LEDGER\"; kill -KILL $$\n");
    study.scalerun("run study.toml --site slurm").exits(1).says("1 run lost");
    assert_eq!(study.ledger().len(), 3);
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn runs_that_a_pack_has_no_time_for_cost_no_retry() {
    // The stand-in shortens what the job believes its time to be, which a real job would take minutes to use.
    let lab = Lab::up(&[]);
    let spec = "run = { command = 'echo $SLURM_JOB_ID >>\"$LEDGER\"', timeout = '20s', repeat = 3, allocations = 1, retries = 0 }";
    let mut study = lab.serve(Study::new(&format!("{spec}{SITE}")));
    study.stand_in(
        "sbatch",
        "sed -i 's/^sr_job_seconds=.*/sr_job_seconds=10/' \"${@: -1}\"; exec /usr/bin/sbatch \"$@\"",
    );
    study.ok("run study.toml --site slurm");
    assert_eq!(std::collections::BTreeSet::from_iter(study.ledger()).len(), 3);
    assert!(study.view("runs").iter().all(|run| run["attempts"] == 1));
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_cut_off_script_is_no_success_and_late_output_is_waited_for() {
    let lab = Lab::up(&[]);
    let mut study = lab.serve(Study::new(&format!("run = {{ command = 'true', retries = 0 }}{SITE}")));
    study.stand_in(
        "sbatch",
        "script=${*: -1}; truncate -s -5 \"${script%job.sh}steps.0\"; exec /usr/bin/sbatch \"$@\"",
    );
    study.scalerun("run study.toml --site slurm").exits(1).says("1 run lost");

    let study = lab.serve(Study::new(&format!(
        "run.command = 'echo \"$PWD\" >>\"$LEDGER\"'\nmetrics.t = {{ regex = 't=(.)', file = 'late' }}{SITE}"
    )));
    let run = study.start("run study.toml --site slurm");
    wait_until("the job has ended", || !study.ledger().is_empty() && lab.queue_is_empty());
    wait_until("its record is seen", || {
        study.ok("results study.toml --view runs").stdout.contains("still to be read")
    });
    study.write(&format!("{}/late", study.ledger()[0]), "t=7");
    run.finish().exits(0);
    assert_eq!(study.values("t"), [7.0]);
}
