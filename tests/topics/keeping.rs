//! Nothing of the user's is lost to `clean`, to `--redo`, or to a program that writes to its input.

use crate::sources::shell;
use crate::support::{Study, wait_until};
use crate::whole::on_a_small_disk;

const STUDY: &str = r#"
run.command = 'test ! -e "$LEDGER.broken"; echo first {{x}} >result; echo >>"$LEDGER"; echo t=$(wc -l <"$LEDGER") u=7'
run.matrix.x = [1, 2]
metrics.t.regex = 't=(\d+)'
"#;

fn results(study: &Study) -> String {
    shell(study, "find campaigns -name result -exec cat {} + | sort | paste -sd,")
}

fn sorted(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_by(f64::total_cmp);
    values
}

#[test]
fn clean_keeps_what_the_spec_on_disk_asks_for_and_says_what_goes() {
    let study = Study::new(STUDY);
    study.ok("run study.toml");
    for word in ["second", "third"] {
        study.ok(&format!(
            r#"run study.toml --yes --set 'run.command="echo {word} {{{{x}}}} >result; echo t=1"'"#
        ));
    }
    study.ok("run study.toml --yes --set 'run.matrix.x=[1]'");
    let all = results(&study);
    study.ok("clean study.toml --dry-run").says("Would remove").says("2 superseded runs");
    study.edit("run.matrix", "slip = 1\nrun.matrix");
    study.ok("clean study.toml").says("0 superseded runs").says("no telling what study.toml asks for");
    assert_eq!(results(&study), all);
    study.edit("slip = 1\n", "");
    study.ok("clean study.toml").says("2 superseded runs").says("1 run at x=2");
    assert_eq!(results(&study), "first 1,first 2,third 1,third 2\n");
    study.ok("clean study.toml").says("0 superseded runs");
}

#[test]
fn clean_keeps_the_last_good_runs_of_a_point_until_an_edit_has_given_it_others() {
    let study = Study::new(STUDY);
    study.ok("run study.toml");
    study.edit("echo first", "(({{x}} == 1)); echo second");
    study.scalerun("run study.toml --yes").exits(1);
    study.ok("clean study.toml").says("1 run at x=1");
    assert_eq!(results(&study), "first 2,second 1\n");
}

#[test]
fn a_redo_replaces_a_run_only_once_the_new_one_has_succeeded() {
    let study = Study::new(STUDY);
    study.ok("run study.toml");
    study.write("../ledger.broken", "");
    study.scalerun("run study.toml --redo true").exits(1).says("2 earlier runs");
    study.ok("clean study.toml").says("0 superseded runs");
    assert_eq!(sorted(study.values("t")), [1.0, 2.0]);
    assert!(study.view("runs")[0]["warnings"].to_string().contains("not_redone"));

    // The earlier runs also outlast a lost database, and are read under an edited metric.
    shell(&study, "rm campaigns/*/*/campaign.db");
    study.edit("metrics.t", "metrics.u.regex = 'u=(.)'\nmetrics.t");
    study.scalerun("run study.toml").exits(1);
    assert_eq!(study.values("u"), [7.0; 2]);

    shell(&study, "rm ../ledger.broken");
    study.ok("resume study.toml");
    assert_eq!(sorted(study.values("t")), [3.0, 4.0]);
    // A run that was replaced does not come back when an edit makes its successor invalid.
    study.edit("t=(\\d+)", "t=([12])");
    study.scalerun("run study.toml").exits(1);
    assert!(study.view("runs").iter().all(|run| run["state"] == "invalid"));
}

const SHARED: &str = r#"
sites.local = { workdir = "scratch", poll = "1s" }
prepare.mesh.command = "touch part.{1..10}"
run.needs = ["mesh"]
run.command = '''
if (({{x}} == 2)); then touch "$LEDGER.began"; until [[ -e $LEDGER.go ]]; do sleep 0.05; done; fi
ls {{prepare.mesh}}/part.* | wc -l >>"$LEDGER"'''
run.matrix.x = [1, 2]
"#;

#[test]
fn cleaning_a_campaign_takes_nothing_from_its_original_or_from_a_copy_that_is_at_work() {
    let study = Study::new(SHARED);
    let parts = || shell(&study, "find scratch -name 'part.*'").lines().count();
    study.ok("run study.toml --dir original --only 'x == 1'");
    shell(&study, "cp -a original copy");
    study.ok("clean copy").says("is a copy of");
    assert_eq!(parts(), 10);

    let copy = study.start("resume copy");
    wait_until("the copy's run", || study.dir.with_file_name("ledger.began").exists());
    study.ok("clean original").says("another copy of this campaign");
    study.write("../ledger.go", "");
    copy.finish().exits(0);
    assert_eq!(study.ledger(), ["10", "10"]);

    // A campaign that was only moved is still the owner.
    shell(&study, "mv original moved");
    study.ok("clean moved").says("1 prepare step");
    assert_eq!(parts(), 0);
}

#[test]
#[ignore = "needs mounts of its own; run tests/run"]
fn clean_frees_a_full_disk_also_when_a_job_has_ended_since_the_last_look() {
    // The disk has no room at all, and then room for the lease but not for the database.
    for (flags, room) in [("", 0), ("--detach", 0), ("--detach", 4096)] {
        let study = Study::new(
            "prepare.mesh.command = 'head -c 8M /dev/zero >mesh'\nrun = { needs = ['mesh'], command = 'true' }",
        );
        let script = format!(
            r#""$1" run study.toml --dir disk/c {flags} >&2
            for process in disk/c/batches/*/process.0; do
                read -r _ job _ <"$process"
                while grep -qs '^State:.[^Z]' /proc/$job/status; do sleep 0.05; done
            done
            cat /dev/zero >disk/other; truncate -s -{room} disk/other
            "$1" clean disk/c; echo $?; find disk -name mesh; "$1" resume disk/c >&2; echo $?"#
        );
        assert_eq!(on_a_small_disk(&study, &script), "0\n0\n", "{flags} {room}");
    }
}

#[test]
fn a_program_cannot_overwrite_the_original_of_a_remote_input() {
    let study = Study::new(
        r#"run.inputs = [{ remote = "restart" }]
        run.command = 'cat restart/a >>"$LEDGER"; rm -f restart/b; echo more >restart/a'"#,
    );
    study.write("restart/a", "spin-up\n");
    study.write("restart/b", "");
    study.scalerun("run study.toml").exits(1);
    study.edit("\"restart\" }", "\"restart\", copy = true }");
    study.ok("run study.toml");
    assert_eq!(shell(&study, "cat restart/*; ls restart"), "spin-up\na\nb\n");
    assert_eq!(study.ledger(), ["spin-up", "spin-up"]);
}

#[test]
fn a_remote_input_is_copied_once_unless_the_spec_says_otherwise_and_keeps_its_key() {
    let study = Study::new(
        r#"run = { inputs = [{ remote = "mesh" }], command = 'realpath mesh >>"$LEDGER"', repeat = 2 }"#,
    );
    study.write("mesh", "x");
    study.ok("run study.toml");
    let paths = study.take_ledger();
    assert!(paths[0] == paths[1] && paths[0].contains("/files/"), "{paths:?}");
    study.edit("\"mesh\" }", "\"mesh\", copy = false }");
    study.edit("repeat = 2", "repeat = 3");
    study.ok("run study.toml");
    assert_eq!(study.ledger(), [study.dir.join("mesh").canonicalize().unwrap().display().to_string()]);
}

#[test]
fn a_writable_remote_input_over_a_gibibyte_is_refused_before_it_is_read() {
    let mut study = Study::new(
        "run = { inputs = [{ remote = 'big.*' }], command = 'test -L big.1 -a big.1 -ef \"$BIG\"' }",
    );
    study.env.insert("BIG".into(), study.dir.join("big.1").display().to_string());
    // Really hashing these files would be most of the test's time.
    study.stand_in("sha256sum", r#"for file in "${@:2}"; do echo >>"$LEDGER"; printf '%064d  x\n' 1; done"#);
    shell(&study, "truncate -s 600M big.1 big.2");
    study.scalerun("plan study.toml").exits(2).says("over the limit of 1 GiB").says("copy = false");
    assert!(study.ledger().is_empty());
    study.edit("'big.*' }", "'big.*', copy = false }");
    study.ok("plan study.toml");
    study.edit(", copy = false", "");
    shell(&study, "chmod a-w big.*");
    study.ok("run study.toml");
}
