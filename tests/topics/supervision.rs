//! What every step gets from its job, be it a prepare step, a warm-up or a run: limits, clean-up and one judgement.

use crate::mpi::with_mpi;
use crate::support::lab::Lab;
use crate::support::{Study, in_private_mounts, is_alive, signal, wait_until};
use crate::timer::without_compiler;

/// On its first execution only, this kills the process that is its `$1`th ancestor among those called `timer`.
const KILLS_A_TIMER: &str = r#"#!/bin/bash
echo ran >>"$LEDGER"
mkdir "$LEDGER.once" 2>/dev/null || exit 0
echo $$ >"$LEDGER.pid"
pid=$$ seen=0
until ((seen == $1)); do
    read -r _ _ _ pid _ </proc/$pid/stat
    [[ $(</proc/$pid/comm) != timer ]] || ((++seen))
done
kill -KILL $pid
exec sleep 600
"#;

#[test]
fn a_step_whose_timer_or_watchdog_is_killed_is_tried_again() {
    for (ancestor, reason) in [(1, "its timer was killed"), (2, "its watchdog was killed")] {
        for (spec, executions) in [
            ("run.command = 'KILL'", 2),
            ("run = { command = 'KILL', before = 'true', after = 'true', warmup = 1 }", 3),
            ("prepare.mesh.command = 'KILL'\nrun = { command = 'true', needs = 'mesh' }", 2),
        ] {
            let study = Study::in_folder("study", "");
            study.write("kill", KILLS_A_TIMER);
            let command = format!("{} {ancestor}", study.dir.join("kill").display());
            study.write("study.toml", &spec.replace("KILL", &command));
            study.ok("run study.toml");
            assert_eq!((study.ledger().len(), study.values("wall_time").len()), (executions, 1), "{spec}");
            assert!(!is_alive(study.read("../ledger.pid").trim().parse().unwrap()));
        }
        let study =
            Study::new(&format!("run = {{ command = './kill {ancestor}', inputs = 'kill', retries = 0 }}"));
        study.write("kill", KILLS_A_TIMER);
        study.scalerun("run study.toml").exits(1).says(&format!("1 run lost: {reason}"));
    }
}

#[test]
#[ignore = "needs Open MPI and MPICH; run tests/run"]
fn a_run_is_tried_again_when_a_ranks_timer_is_killed_but_not_when_its_rank_is() {
    for mpi in ["openmpi", "mpich"] {
        let study =
            with_mpi(Study::new("run = { command = './kill 1', inputs = 'kill', matrix.ranks = 2 }"), mpi);
        study.write("kill", KILLS_A_TIMER);
        study.ok("run study.toml");
        assert_eq!(study.view("runs")[0]["attempts"], 2, "{mpi}");

        study.write("kill", "#!/bin/sh\nkill -KILL $$\n");
        study.scalerun("run study.toml --yes").exits(1);
        assert_eq!(study.states(), "failed=1", "{mpi}");
    }
}

#[test]
fn a_program_that_is_killed_itself_has_failed() {
    let study = Study::new("run = { command = './die', inputs = 'die' }");
    study.write("die", "#!/bin/sh\necho ran >>\"$LEDGER\"\nkill -KILL $$\n");
    study.scalerun("run study.toml").exits(1).says("exit status 137");
    assert_eq!(study.ledger().len(), 1);
}

#[test]
fn limits_and_an_interrupt_end_a_step_with_or_without_a_compiler() {
    for site in [std::convert::identity, without_compiler] {
        let study =
            site(Study::new("run = { command = 'sleep {{time}}', timeout = '3s', matrix.time = [0, 100] }"));
        study.scalerun("run study.toml").exits(1);
        assert_eq!(study.states(), "succeeded=1 timed_out=1");

        site(Study::new("run = { command = 'exit 3', success_codes = [3], before = 'echo $$' }"))
            .ok("run study.toml");
        site(Study::new("run.command = 'kill -9 $$; sleep 60'"))
            .scalerun("run study.toml")
            .exits(1)
            .says("SIGKILL");
        site(Study::new("run.command = 'sleep 60 & sleep 0.5'")).ok("run study.toml").says("left_running");

        let hog =
            r#"run = { command = 'printf -v x "%60000000s" ""; sleep 100; :', memory = "30M", retries = 0 }"#;
        site(Study::new(hog)).scalerun("run study.toml").exits(1).says("ran out of memory");

        let study = site(Study::new("run = { command = './long', inputs = 'long' }"));
        study.write("long", "#!/bin/bash\necho $$ >>\"$LEDGER\"\nexec env -i sleep 100\n");
        let run = study.start("run study.toml");
        wait_until("the start", || !study.ledger().is_empty());
        signal("INT", &[run.pid()]);
        run.finish().exits(130);
        assert!(!is_alive(study.ledger()[0].parse().unwrap()));
    }
}

#[test]
fn an_orphan_without_group_or_environment_is_still_ended() {
    let study = Study::new(r#"run.command = '(env -i setsid sleep 600 & echo $! >>"$LEDGER")'"#);
    study.ok("run study.toml").says("left_running");
    assert!(!is_alive(study.ledger()[0].parse().unwrap()));
}

#[test]
fn work_in_the_background_is_in_the_time_and_an_idle_daemon_is_not() {
    let work = r#"(timeout 1 sh -c "while :; do :; done" || echo done >>"$LEDGER") &"#;
    let study = Study::new(&format!("run.command = 'sleep 600 & {work}'"));
    study.ok("run study.toml");
    assert_eq!(study.ledger(), ["done"]);
    assert!((0.9..100.0).contains(&study.values("wall_time")[0]), "{:?}", study.values("wall_time"));

    let study = Study::new("run.command = 'while :; do :; done &'");
    study.scalerun("run study.toml").exits(1).says("end the command with `wait`");
    without_compiler(Study::new("run.command = 'sh -c \"while :; do :; done\" &'"))
        .scalerun("run study.toml")
        .exits(1)
        .says("left work in the background");
}

#[test]
fn each_step_that_names_its_shell_has_one_of_its_own() {
    let study = Study::new("run = { before = '. ./hook', command = 'true', inputs = 'hook', repeat = 3 }");
    study.write("hook", "echo $$ >>\"$LEDGER\"\n");
    study.ok("run study.toml");
    let mut shells = study.take_ledger();
    shells.dedup();
    assert_eq!(shells.len(), 3);
}

/// The first attempt's mesh is cut short by `TROUBLE`, which its program does not notice.
const HALF_A_MESH: &str = r#"
[prepare.mesh]
command = '''
if mkdir "$LEDGER.once" 2>/dev/null; then seq 10 >mesh; TROUBLE; else seq 100 >mesh; fi'''
timeout = "2m"
[run]
needs = "mesh"
command = 'wc -l <{{prepare.mesh}}/mesh >>"$LEDGER"'
timeout = "1m"
"#;

#[test]
#[ignore = "needs to mount a small disk; run tests/run"]
fn no_detached_run_uses_a_prepared_folder_that_met_a_full_disk() {
    let fill = "until [[ -e $LEDGER.go ]]; do sleep 0.1; done; cat /dev/zero >../../../filler || true; sleep 2; rm ../../../filler";
    let mut study = Study::new(&HALF_A_MESH.replace("TROUBLE", fill));
    study.wrapper = in_private_mounts(
        r#"mkdir disk; mount -t tmpfs -o size=12m tmpfs disk
        "$1" run study.toml --dir disk/c --detach; touch "$LEDGER.go"
        until [ -e disk/c/batches/0002*/done.0 ]; do sleep 0.1; done"#,
    );
    study.ok("resume disk/c");
    assert_eq!(study.ledger(), ["100"]);
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn no_detached_run_uses_a_prepared_folder_whose_ranks_were_cancelled() {
    let cancel = r#"srun -n 1 bash -c 'trap "exit 0" TERM; scancel -s TERM $SLURM_JOB_ID.$SLURM_STEP_ID; sleep 60 & wait'"#;
    let lab = Lab::up(&[]);
    let study = lab.serve(Study::new(&HALF_A_MESH.replace("TROUBLE", cancel)));
    study.ok("run study.toml --site slurm --detach");
    wait_until("the jobs end", || study.program("squeue").arg("-h").output().unwrap().stdout.is_empty());
    assert!(study.ledger().is_empty());
    study.ok("resume study.toml");
    assert_eq!(study.ledger(), ["100"]);
}

#[test]
fn what_a_purge_takes_while_a_job_waits_is_put_right_before_it_is_used() {
    // The last step before the run stands in for the purge, since both are submitted at once.
    let study = Study::new(
        r#"prepare.mesh.command = 'touch a b'
        prepare.purge.needs = "mesh"
        prepare.purge.command = '! mkdir "$LEDGER.once" || rm -f {{prepare.mesh}}/a ../../../files/*/data/x'
        [run]
        needs = ["mesh", "purge"]
        inputs = "data"
        command = 'echo $(ls data/; cd {{prepare.mesh}}; echo [ab]) >>"$LEDGER"'"#,
    );
    study.write("data/x", "");
    study.ok("run study.toml --detach");
    let has_ended = |batch: std::fs::DirEntry| batch.path().join("done.0").exists();
    wait_until("the jobs end", || {
        std::fs::read_dir(study.dir.join("campaigns/study/local/batches")).unwrap().flatten().all(has_ended)
    });
    study.ok("resume study.toml");
    assert_eq!(study.ledger(), ["x a b"]);
}

#[test]
fn a_purge_of_an_input_in_use_or_of_output_not_yet_read_gives_no_wrong_value() {
    let purge = r#"! mkdir "$LEDGER.once" || rm -f data/b"#;
    let study = Study::new(&format!(
        "run = {{ inputs = 'data', repeat = 2, command = '{purge}; ls data/ | wc -l' }}\nmetrics.n.regex = '(.)'"
    ));
    study.write("data/a", "");
    study.write("data/b", "");
    study.ok("run study.toml");
    assert_eq!(study.values("n"), [2.0, 2.0]);

    let study = Study::new(
        "run.command = 'echo 1 >a.log; echo 2 >b.log'\nmetrics.n = { regex = '(.)', file = '*.log', pick = 'sum' }",
    );
    study.ok("run study.toml --detach");
    let purge =
        "until [ -e campaigns/*/*/batches/*/done.0 ]; do sleep 0.1; done; rm campaigns/*/*/runs/*/0/b.log";
    crate::sources::shell(&study, purge);
    study.scalerun("resume study.toml").exits(1).says("some of its files `*.log` are gone");
}

#[test]
fn a_hooks_trap_and_server_outlast_the_command() {
    let study = Study::new(r#"run = { before = 'trap "echo cleaned >>\$LEDGER" EXIT', command = 'true' }"#);
    study.ok("run study.toml");
    assert_eq!(study.ledger(), ["cleaned"]);
    let study = Study::new("run = { before = 'while :; do :; done &', command = 'true' }");
    assert!(!study.ok("run study.toml").stderr.contains("background"));
}

#[test]
fn a_run_finds_its_folder_as_it_was_before_the_warm_up() {
    let study = Study::new(
        r#"[run]
        before = 'mkdir data; echo cold >data/state; touch gone; ln -s data link'
        command = 'echo $(find . | sort) $(cat link/state) >>"$LEDGER"; echo warm >data/state; rm gone link; mkdir -p out/deep; touch out/deep/x .checkpoint'
        warmup = 1"#,
    );
    study.ok("run study.toml");
    assert_eq!(study.ledger(), [". ./data ./data/state ./gone ./link cold"; 2]);

    study.take_ledger();
    study.edit("warmup = 1", "warmup = { runs = 1, keep = ['out/*/x'] }");
    study.ok("run study.toml --yes");
    assert_eq!(study.ledger()[1], ". ./data ./data/state ./gone ./link ./out ./out/deep ./out/deep/x cold");
}

const OTHER_LAUNCHER: &str = r#"kind = "launcher"
command = "bash -c 'for rank in 0 1; do MY_RANK=$rank \"$@\" & done; wait' launcher"
"#;

#[test]
fn a_launcher_declares_how_ranks_know_their_numbers_or_plugins_that_need_them_refuse() {
    let study = Study::new(
        "[run]\ncommand = 'printenv CUDA_VISIBLE_DEVICES >>\"$LEDGER\"'\nmatrix = { launcher = 'other', ranks = 2, gpus = 2 }",
    )
    .with_env("CUDA_VISIBLE_DEVICES", "0,1");
    study.write("plugins/other/plugin.toml", OTHER_LAUNCHER);
    study.ok("run study.toml");
    assert_eq!(study.take_ledger(), ["0,1", "0,1"]);
    study.edit("[run]", "[run]\nwrappers = ['gpu-per-rank']");
    study.scalerun("run study.toml --yes").exits(1).says("declare rank_variables");
    study.write(
        "plugins/other/plugin.toml",
        &format!("{OTHER_LAUNCHER}rank_variables = [{{ rank = 'MY_RANK' }}]"),
    );
    study.ok("run study.toml --yes");
    assert_eq!(study.take_ledger(), ["0", "1"]);
}
