//! PBS where there is none: its commands repeat what OpenPBS 23.06.06 answered. qsub.rs has the tests for a real one.

use crate::support::sshd::find;
use crate::support::{Study, repository};

/// `qsub` notes its words in the ledger. `qstat` answers for the server and the queues, and `jobs` is the rest of it.
fn study(spec: &str, qsub: &str, jobs: &str) -> Study {
    let samples = repository().join("tests/data/samples/pbs");
    let mut study = Study::new(&format!("{spec}\n[sites.s]\nscheduler = 'pbs'\npoll = '1s'\npack = 1"))
        .with_env("SAMPLES", samples.to_str().unwrap());
    study.stand_in("pbsnodes", r#"cat "$SAMPLES/pbsnodes-av.txt""#);
    study.stand_in("qselect", ":");
    study.stand_in("qdel", r#"echo "qdel $*" >>"$LEDGER""#);
    study.stand_in("qsub", &format!("echo \"qsub $*\" >>\"$LEDGER\"\n{qsub}"));
    study.stand_in("qstat", &format!("[[ $1 != -[BQ] ]] || exec cat \"$SAMPLES/qstat$1-f.txt\"\n{jobs}"));
    study
}

const UNKNOWN: &str = r#"{ echo "qstat: Unknown Job Id ${!#}" >&2; exit 153; }"#;

/// Five runs, which become the recorded array: two subjobs have ended, two run and one waits.
fn array() -> Study {
    let spec = "run = { command = 'true', timeout = '1m', repeat = 5, memory = '1G', matrix = { threads = 2, gpus = 1 } }";
    let jobs = format!(
        r#"! grep -q ^qdel "$LEDGER" || {UNKNOWN}
        sed "s/scalerun-array/$(grep -o 'scalerun-[^ ]*' "$LEDGER" | head -n 1)/" "$SAMPLES/qstat-f-t.txt""#
    );
    let study = study(spec, "echo '24[].pbs1'", &jobs);
    study.ok("run study.toml --site s --detach");
    study
}

#[test]
fn an_array_is_submitted_shown_and_cancelled() {
    let study = array();
    let asked = "-r y -J 0-4 -l select=1:ncpus=2:mpiprocs=1:ompthreads=2:mem=1024mb:ngpus=1 -l walltime=00:02:00 -l place=scatter:exclhost";
    assert!(study.ledger()[0].contains(asked), "{:?}", study.ledger());
    study.ok("status study.toml --json").says("24[1].pbs1").says("24[3].pbs1");
    study.ok("cancel study.toml");
    assert_eq!(study.ledger()[1..], ["qdel 24[1].pbs1 24[2].pbs1 24[3].pbs1"]);
}

#[test]
fn a_server_that_does_not_answer_has_lost_no_job() {
    let mut study = array();
    let silences = [
        "echo 'qstat: cannot connect to server pbs1 (errno=15010)' >&2; exit 255",
        "exit 0",
        r#"head -n 3 "$SAMPLES/qstat-f-t.txt"; kill -KILL $$"#,
    ];
    for silence in silences {
        study.stand_in("qstat", silence);
        study.scalerun("status study.toml").says("cannot ask PBS for the queue");
    }
    assert_eq!(find(&study.dir, "stop.[123]").len(), 0);
}

#[test]
fn the_limits_of_its_queues_are_read() {
    let study = study("run = { command = 'true', timeout = '5m' }", "", "");
    study.scalerun("doctor study.toml --site s").says("PBS 23.06.06 answers, without job history");
    study.edit("pack = 1", "partition = 'short'");
    study.scalerun("run study.toml --site s").exits(2).says("a job here may last at most 2m");
    assert_eq!(study.ledger(), [""; 0]);
}

/// PBS accepts such a job, and then deletes it without a word.
#[test]
fn a_job_whose_build_ends_during_its_submission_is_submitted_without_the_wait() {
    let jobs = format!(
        r#"(($(wc -l <"$LEDGER") < 2)) || {UNKNOWN}; printf 'Job Id: 1.pbs1\n    Job_Name = x\n    job_state = R\n'"#
    );
    let study =
        study("build.command = 'true'\nrun.command = 'true'", r#"echo "$(wc -l <"$LEDGER").pbs1""#, &jobs);
    study.ok("run study.toml --site s --detach");
    let submissions = study.ledger().into_iter().filter(|line| line.starts_with("qsub"));
    let waits = submissions.map(|line| line.contains("-W depend=afterany:1.pbs1 "));
    assert_eq!(Vec::from_iter(waits.take(3)), [false, true, false]);
}

/// As in PBS, the job gets only the variables that `-v` sets, and a stderr of its own.
#[test]
fn a_job_that_pbs_kills_at_its_walltime_is_a_timeout_without_any_history() {
    let qsub = r#"env -i ${2//,/ } PBS_JOBID=1.pbs1 /bin/bash "${!#}" &>>"$LEDGER.spool" &
        until [[ -e $LEDGER.began ]]; do sleep 0.1; done
        echo '=>> PBS: job killed: walltime 3 exceeded limit 2' >>"$LEDGER.spool"; rm "$LEDGER.spool"
        kill $!; wait; echo 1.pbs1"#;
    let study =
        study(r#"run = { command = ': >"$LEDGER.began"; sleep 100', timeout = "2m" }"#, qsub, UNKNOWN);
    study.scalerun("run study.toml --site s").exits(1);
    assert_eq!(study.states(), "timed_out=1");
}

/// NCAR's qstat is a cache, which complains on stdout of a job that it has not yet seen.
#[test]
fn a_cached_qstat_is_bypassed() {
    let jobs = r#"[[ $QSCACHE_BYPASS ]] || { echo "qstat: Unknown Job Id ${!#}"; exit 153; }
        printf 'Job Id: %s\n    Job_Name = x\n    job_state = Q\n' "${!#}""#;
    let study =
        study("build.command = 'true'\nrun.command = 'true'", r#"echo "$(wc -l <"$LEDGER").pbs1""#, jobs);
    study.ok("run study.toml --site s --detach");
    assert!(study.ledger()[1].contains("-W depend=afterany:1.pbs1 "), "{:?}", study.ledger());
}

#[test]
fn a_short_job_gets_the_queues_least_time_and_a_large_array_a_throttle() {
    let spec = "run = { command = 'true', timeout = '10s', repeat = 3 }";
    let study = study(spec, "echo '1[].pbs1'", UNKNOWN);
    let folder = study.dir.display().to_string();
    let study = study.with_env("SAMPLES", &folder);
    study.write("qstat-B-f.txt", "Server: pbs1\n");
    study.write(
        "qstat-Q-f.txt",
        "Queue: prod\n    route_destinations = small\n\
         Queue: small\n    resources_min.walltime = 00:05:00\n    max_queued = [p:PBS_GENERIC=2]\n",
    );
    study.edit("pack = 1", "pack = 1\npartition = 'prod@pbs1'");
    study.ok("run study.toml --site s --detach");
    let words = &study.ledger()[0];
    assert!(
        ["-J 0-2%2 ", "walltime=00:05:00", "-q prod@pbs1"].iter().all(|it| words.contains(it)),
        "{words}"
    );
}

/// As in its source, pbs_tmrsh takes the number of a host's first line for an index into the job's own tasks.
#[test]
fn a_command_that_starts_its_own_ranks_reaches_every_node() {
    let spec = r#"[run]
        command = 'echo {{ranks}}: $(for host in $(<"$PBS_NODEFILE"); do pbs_tmrsh $host printenv ON; done) >>"$LEDGER.ranks"'
        matrix = { nodes = 2, ranks = [2, 3, 8], launcher = "none" }
        timeout = "1m""#;
    let qsub = r#"[[ $* =~ mpiprocs=([0-9]+) ]]; tasks=$LEDGER.tasks.$$
        for host in a b; do yes $host | head -n ${BASH_REMATCH[1]}; done >"$tasks"
        env ${2//,/ } PBS_JOBID=$$.pbs1 PBS_NODEFILE="$tasks" TASKS="$tasks" /bin/bash "${!#}" &>/dev/null; echo $$.pbs1"#;
    let all_unknown = r#"printf 'qstat: Unknown Job Id %s\n' "$@" >&2; exit 153"#;
    let mut study = study(spec, qsub, all_unknown);
    let tmrsh = r#"line=$(grep -nxm1 "$1" "$PBS_NODEFILE"); ON=$(sed -n "${line%%:*}p" "$TASKS") "${@:2}""#;
    study.stand_in("pbs_tmrsh", tmrsh);
    study.edit("pack = 1", "");
    study.ok("run study.toml --site s");
    let text = study.read("../ledger.ranks");
    let lines = std::collections::BTreeSet::from_iter(text.lines());
    assert_eq!(Vec::from_iter(lines), ["2: a b", "3: a a b", "8: a a a a b b b b"]);
}

/// As in its source, qselect asks the default server unless `-q` names another. That has a job 7 too, which has ended.
#[test]
fn a_job_on_a_peer_server_is_found_after_a_lost_answer_and_cancelled() {
    let qsub = "echo 'qsub: cannot connect to server peer (errno=15010)' >&2; exit 1";
    let mut study = study("run = { command = 'true', timeout = '1m' }", qsub, "");
    let qstat = format!(
        r#"[[ $3 != nowhere ]] || exit 1
        [[ $1 != -[BQ] ]] || exec cat "$SAMPLES/qstat$1-f.txt"
        [[ ${{!#}} == 7.peer ]] && ! grep -q ^qdel "$LEDGER" || {UNKNOWN}
        [[ ! -e $LEDGER.down ]] || {{ echo 'qstat: cannot connect to server pbs1 (errno=15010)' >&2; exit 255; }}
        printf 'Job Id: 7.peer\n    Job_Name = %s\n    job_state = Q\n' "$(grep -om1 'scalerun-[^ ]*' "$LEDGER" | head -n 1)""#
    );
    study.stand_in("qstat", &qstat);
    study.stand_in("qselect", r#"[[ $* != *'-q @peer' ]] || printf '7.peer\n7.zother\n'"#);
    study.edit("pack = 1", "partition = 'casper@nowhere'");
    study.scalerun("run study.toml --site s --detach").exits(2).says("server nowhere does not answer");
    study.edit("@nowhere", "@peer");
    study.ok("run study.toml --site s --detach");
    study.ok("status study.toml --json").says("7.peer");
    study.write("../ledger.down", "");
    study.scalerun("status study.toml").says("cannot ask PBS for the queue");
    std::fs::remove_file(study.dir.join("../ledger.down")).unwrap();
    study.ok("cancel study.toml");
    let ledger = study.ledger();
    assert!(ledger[0].contains("-q casper@peer") && ledger[1..] == ["qdel 7.peer"], "{ledger:?}");
}

#[test]
fn a_whole_node_costs_all_of_its_gpus() {
    let mut study = study("run = { command = 'true', timeout = '29m', matrix.gpus = 1 }", "", "");
    study.stand_in("pbsnodes", "printf '%s\\n' resources_available.{'host = a','ngpus = 4'}");
    let hours = |more: &str| study.ok(&format!("plan study.toml --site s --json {more}")).json();
    assert_eq!(hours("")["gpu_hours_max"], 2.0);
    assert_eq!(hours("--set sites.s.exclusive=false")["gpu_hours_max"], 0.5);
}
