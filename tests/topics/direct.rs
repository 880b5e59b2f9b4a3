//! Running on this machine: order, failures, limits, and being killed.

use crate::support::{Study, is_alive, signal, wait_until};

/// Run 3 waits for a file, so that a test can act in the middle of a campaign.
const GATED: &str = r#"[run]
command = '''
echo "start {{repeat}}" >>"$LEDGER"
if [[ {{repeat}} == 3 ]]; then echo $BASHPID >"$LEDGER.pid"; until [[ -e $LEDGER.go ]]; do sleep 0.05; done; fi
echo "end {{repeat}}" >>"$LEDGER"
'''
repeat = 5
"#;

fn await_gate(study: &Study) -> u32 {
    let pid = || std::fs::read_to_string(study.dir.join("../ledger.pid")).ok()?.trim().parse().ok();
    wait_until("run 3 waits", || pid().is_some());
    pid().unwrap()
}

fn ends(study: &Study) -> Vec<String> {
    study.take_ledger().into_iter().filter(|line| line.starts_with("end")).collect()
}

const ALL_ONCE: [&str; 5] = ["end 1", "end 2", "end 3", "end 4", "end 5"];

fn processes_of_session(member: u32) -> Vec<u32> {
    let session = |pid: u32| {
        Some(
            std::fs::read_to_string(format!("/proc/{pid}/stat"))
                .ok()?
                .rsplit_once(") ")?
                .1
                .split(' ')
                .nth(3)?
                .to_owned(),
        )
    };
    let pids = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let wanted = session(member).unwrap();
    pids.filter(|pid| session(*pid).as_ref() == Some(&wanted)).collect()
}

#[test]
fn runs_go_one_at_a_time_in_shuffled_rounds_after_every_build() {
    let study = Study::new(
        r#"build = { command = 'sleep 0.2; echo built >>"$LEDGER"', matrix.o = [1, 2] }
        run = { command = 'echo "{{repeat}} {{o}}{{n}}" >>"$LEDGER"; echo done >>"$LEDGER"', repeat = 3, matrix.n = { from = 1, to = 6 } }"#,
    );
    study.ok("run study.toml");
    let ledger = study.ledger();
    assert_eq!(ledger[..2], ["built", "built"]);
    assert!(ledger[2..].chunks(2).all(|pair| pair[1] == "done"));
    let starts: Vec<(&str, &str)> = ledger[2..].iter().filter_map(|line| line.split_once(' ')).collect();
    assert!(starts.len() == 36 && starts.is_sorted_by_key(|start| start.0));
    let rounds: Vec<Vec<&str>> =
        starts.chunks(12).map(|round| round.iter().map(|start| start.1).collect()).collect();
    assert!(rounds[0] != rounds[1] && rounds[1] != rounds[2]);
}

#[test]
fn jobs_runs_steps_side_by_side_and_each_once() {
    let study = Study::new(
        r#"run = { command = 'echo {{n}} >>"$LEDGER"; until (($(wc -l <"$LEDGER") >= 3)); do sleep 0.05; done', timeout = "1m", matrix.n = { from = 10, to = 49 } }"#,
    );
    study.ok("run study.toml --jobs 3");
    assert_eq!(study.take_ledger(), (10..50).map(|n| n.to_string()).collect::<Vec<_>>());
    assert_eq!(study.view("runs")[0]["jobs"], 3);
}

#[test]
fn one_segfault_costs_one_sample_and_resume_runs_only_that_run() {
    let study = Study::new(
        r#"run = { command = 'echo {{n}} >>"$LEDGER"; [[ {{n}} != 3 || -e $LEDGER.mended ]] || { echo ouch >&2; kill -SEGV $$; }', matrix.n = { from = 1, to = 6 } }"#,
    );
    study
        .scalerun("run study.toml")
        .exits(1)
        .says("1 run failed: exit status 139 (SIGSEGV")
        .says("at n=3")
        .says("| ouch")
        .says("scalerun resume");
    assert_eq!(study.take_ledger(), ["1", "2", "3", "4", "5", "6"]);
    assert_eq!(study.values("wall_time").len(), 5);
    study.ok("logs study.toml --failed").says("ouch");
    study.write("../ledger.mended", "");
    study.ok("resume study.toml");
    assert_eq!(study.ledger(), ["3"]);
    assert_eq!(study.view("runs")[2]["attempts"], 2);
}

#[test]
fn the_summary_shows_the_cause_above_a_launchers_stock_text() {
    let study = Study::new(
        "run.command = 'exec >&2; echo no libblas; for box in 1 2; do echo ---------; seq 4; echo mpirun; echo ---------; done; false'",
    );
    study.scalerun("run study.toml").exits(1).says("| no libblas");
}

#[test]
fn invalid_runs_are_counted_by_their_check_whatever_their_values() {
    let study = Study::new(
        r#"run = { command = 'echo e1={{n}} e2=$((0 - {{n}}))', matrix.n = [0, 2, 30, -1, -45, -600] }
        metrics = { e1.regex = 'e1=(\S+)', e2.regex = 'e2=(\S+)' }
        analyze.checks = ["e1 < 1", "e2 < 1"]"#,
    );
    study
        .scalerun("run study.toml")
        .exits(1)
        .says("2 runs invalid: the check `e1 < 1`")
        .says("3 runs invalid: the check `e2 < 1`");
}

#[test]
fn a_failed_build_blocks_only_its_own_runs() {
    let study = Study::new(
        r#"build = { command = 'echo "cc says no" >&2; [[ {{o}} != bad ]]; [[ {{o}} == lazy ]] || touch p', binary = "p", matrix.o = ["bad", "lazy", "good"] }
        run = { command = 'echo {{o}} >>"$LEDGER"', repeat = 2 }"#,
    );
    study
        .scalerun("run study.toml")
        .exits(1)
        .says("| cc says no")
        .says("did not make p")
        .says("4 runs blocked");
    assert_eq!(study.ledger(), ["good", "good"]);
    assert_eq!(study.states(), "blocked=4 succeeded=2");
}

#[test]
fn killing_scalerun_loses_and_repeats_nothing() {
    let study = Study::new(GATED);
    let first = study.start("run study.toml");
    await_gate(&study);
    study.scalerun("run study.toml").exits(3).says(&format!("process {}", first.pid()));
    study.ok("status study.toml").says("running");
    signal("KILL", &[first.pid()]);
    first.finish();
    let second = study.start("resume study.toml");
    wait_until("the job is adopted", || second.stderr().contains("[2/5]"));
    study.write("../ledger.go", "");
    second.finish().exits(0);
    assert_eq!(study.take_ledger().len(), 10);
}

#[test]
fn killing_scalerun_with_all_its_children_repeats_only_the_run_that_was_killed() {
    let study = Study::new(&format!("{GATED}retries = 0"));
    let first = study.start("run study.toml");
    let children = processes_of_session(await_gate(&study));
    signal("STOP", &children);
    signal("KILL", &[&[first.pid()], &children[..]].concat());
    first.finish();
    assert_eq!(study.states(), "lost=1 pending=2 succeeded=2");
    study.write("../ledger.go", "");
    study.ok("resume study.toml");
    assert_eq!(study.ledger().iter().filter(|line| line.starts_with("start")).count(), 6);
    assert_eq!(ends(&study), ALL_ONCE);
}

#[test]
fn a_run_does_not_outlive_its_killed_job_and_is_retried() {
    let study = Study::new(GATED);
    let run = study.start("run study.toml");
    let waiting = await_gate(&study);
    let job = study.ok("status study.toml --json").json()["jobs"][0]["id"].as_str().unwrap().parse().unwrap();
    signal("KILL", &[job]);
    wait_until("the orphan is ended", || !is_alive(waiting));
    study.write("../ledger.go", "");
    run.finish().exits(0);
    assert_eq!(ends(&study), ALL_ONCE);
}

/// Notes the ids of a child, of one in its own session, and of one that ignores TERM and has no environment.
const SPAWNS: &str = r#"sleep 600 & echo $! >>"$LEDGER"; (setsid sleep 600 & echo $! >>"$LEDGER"); env -i bash -c "trap \"\" TERM; sleep 600" & echo $! >>"$LEDGER""#;

#[track_caller]
fn assert_all_gone(study: &Study, expected: usize) {
    assert_eq!(study.ledger().len(), expected);
    assert_eq!(
        study.ledger().into_iter().filter(|pid| is_alive(pid.parse().unwrap())).collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
fn a_timeout_ends_the_whole_tree_and_so_does_a_normal_end() {
    let study = Study::new(&format!(
        "run = {{ command = '{SPAWNS}; {{{{{{then}}}}}}', timeout = '3s', matrix.then = ['wait', 'true'] }}"
    ));
    study.scalerun("run study.toml").exits(1).says("exceeded its timeout of 3s");
    assert_eq!(study.states(), "succeeded=1 timed_out=1");
    assert_all_gone(&study, 6);
}

#[test]
fn ctrl_c_ends_the_whole_tree_and_says_how_to_go_on() {
    let study = Study::new(&format!("run = {{ command = '{SPAWNS}; wait', repeat = 3 }}"));
    let run = study.start("run study.toml");
    wait_until("the run has spawned", || study.ledger().len() == 3);
    signal("INT", &[run.pid()]);
    run.finish().exits(130).says("scalerun resume");
    assert_all_gone(&study, 3);
    assert_eq!(study.states(), "cancelled=1 pending=2");
}

#[test]
fn a_list_of_limits_escalates_by_attempt() {
    let study = Study::new(
        r#"run = { command = 'echo x >>"$LEDGER"; (($(wc -l <"$LEDGER") > 2)) || sleep 600', timeout = ["2s", "2.5s", "1m"] }"#,
    );
    study.ok("run study.toml");
    assert_eq!(study.view("runs")[0]["attempts"], 3);

    let study = Study::new(
        r#"run = { command = 'printf -v x "%60000000s" ""; sleep 3; :', memory = ["30M", "2G"] }"#,
    );
    study.ok("run study.toml");
    assert_eq!(study.view("runs")[0]["attempts"], 2);
}

#[test]
fn detach_finishes_with_no_scalerun_alive_and_results_say_what_is_uncollected() {
    let study = Study::new(&format!("build.command = 'sleep 0.3'\n{GATED}"));
    study.ok("run study.toml --detach").says("scalerun status");
    await_gate(&study);
    study.ok("results study.toml").says("uncollected");
    study.write("../ledger.go", "");
    study.ok("status study.toml --watch").says("5 succeeded");
    assert_eq!(ends(&study), ALL_ONCE);
}

#[test]
fn cancel_stops_some_runs_or_all_also_under_a_live_run() {
    let study = Study::new(GATED);
    let run = study.start("run study.toml");
    let waiting = await_gate(&study);
    study.ok("cancel study.toml --only 'repeat in [3, 4]'");
    run.finish().exits(1);
    assert!(!is_alive(waiting));
    assert_eq!(study.states(), "cancelled=2 succeeded=3");

    std::fs::remove_file(study.dir.join("../ledger.pid")).unwrap();
    study.ok("resume study.toml --detach");
    let waiting = await_gate(&study);
    study.ok("cancel study.toml");
    assert!(!is_alive(waiting));
    assert_eq!(study.states(), "cancelled=2 succeeded=3");
    study.write("../ledger.go", "");
    study.ok("resume study.toml");
    assert_eq!(ends(&study), ALL_ONCE);
}

#[test]
fn an_edit_cancels_the_queued_runs_that_it_removed() {
    let study = Study::new(GATED);
    study.ok("run study.toml --detach");
    await_gate(&study);
    study.edit("repeat = 5", "repeat = 4");
    study.ok("run study.toml --detach").says("Cancelling 1 queued step");
    study.write("../ledger.go", "");
    study.ok("resume study.toml");
    assert_eq!(ends(&study), ALL_ONCE[..4]);
}

#[test]
fn max_fails_stops_early_and_leaves_the_rest_pending() {
    let study = Study::new("run = { command = 'false', repeat = 10 }");
    study.scalerun("run study.toml --max-fails 2").exits(1).says("--max-fails 2");
    assert_eq!(study.states(), "failed=2 pending=8");
}

#[test]
fn a_campaign_held_from_another_host_is_taken_only_on_request() {
    let study = Study::new("run.command = 'true'");
    study.ok("run study.toml");
    study.write(
        "campaigns/study/local/lease/holder-1",
        r#"{"host": "login2", "pid": 1, "born": "1", "command": "run"}"#,
    );
    study.scalerun("resume study.toml").exits(3).says("login2").says("--take-over");
    study.ok("resume study.toml --take-over");
}

#[test]
fn status_of_a_campaign_at_rest_says_the_same_from_anywhere_and_follows_a_change() {
    let study =
        Study::new("run = { command = 'echo why >&2; [[ {{n}} == 1 || -e $LEDGER ]]', matrix.n = [1, 2] }");
    study.scalerun("run study.toml").exits(1);
    let status =
        study.ok("status study.toml").says("1 succeeded, 1 failed").says("| why").says("scalerun resume");
    assert!(status.stdout.contains("  in campaigns/study/local/runs/"), "{}", status.stdout);
    std::fs::rename(study.dir.join("campaigns/study/local"), study.dir.join("moved")).unwrap();
    assert_eq!(study.ok("status moved").stdout, status.stdout.replace("campaigns/study/local", "moved"));

    study.write("../ledger", "");
    study.ok("resume moved");
    study.ok("status moved").says("2 succeeded");
}
