//! Nothing half-made is used: what a purge has taken files from, or what was being removed when scalerun was killed.

use crate::sources::shell;
use crate::support::sshd::{CLIENTS, Sshd};
use crate::support::{Study, in_private_mounts};

/// Each run counts what it finds of a source, an input, a frozen program's files and a prepared folder.
const USES_ALL: &str = r#"
prepare.mesh = { source = "src", command = 'echo mesh >>"$LEDGER"; cat n >mesh; touch more' }
run.needs = ["mesh"]
run.inputs = ["data", { remote = "there" }]
run.binary = "./tool"
run.snapshot = ["lib.txt"]
run.command = '{{binary}} {{prepare.mesh}} {{x}}'
run.matrix.x = [1, 2, 3]
metrics.n.regex = 'n=(\d+)'
"#;

fn furnish(study: &Study) {
    study.write("src/n", "7\n");
    study.write("lib.txt", "100\n");
    study.write(
        "tool",
        "#!/bin/bash\necho n=$(($(cat data/* there/* \"$1/mesh\" \"${0%/*}/lib.txt\" | paste -sd+)))\n",
    );
    ["data/a", "data/b", "there/a", "there/b"].iter().for_each(|file| study.write(file, "10\n"));
}

#[test]
fn what_a_purge_took_files_from_is_made_again() {
    let purges = [
        "find scratch -type f -delete",
        "find scratch campaigns/*/*/files -type f ! -path '*/files/*.built' -delete",
        "find scratch campaigns -type f \\( -name b -o -name n -o -name lib.txt \\) -delete; rm -f scratch/*/prepared/*/*.built",
    ];
    for (purge, command) in purges.into_iter().zip(["run", "resume", "resume"]) {
        let study = Study::new(&format!("sites.local.workdir = 'scratch'{USES_ALL}"));
        furnish(&study);
        study.ok("run study.toml --only 'x == 1'");
        study.ok("run study.toml --only 'x == 2'");
        assert_eq!(study.take_ledger(), ["mesh"]);
        shell(&study, purge);
        study.ok(&format!("{command} study.toml"));
        assert_eq!((study.values("n"), study.ledger().len()), (vec![147.0; 3], 1), "{purge}");
    }
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_purge_over_ssh_is_mended_too() {
    let sshd = Sshd::up("");
    let study = sshd.study(CLIENTS[0], USES_ALL);
    furnish(&study);
    ["home/there/a", "home/there/b"].iter().for_each(|file| sshd.write(file, "10\n"));
    study.ok("run study.toml --site far --only 'x == 1'");
    let manifest = shell(&study, "cat campaigns/*/*/batches/0001*/manifest.json");
    let manifest: serde_json::Value = serde_json::from_str(&manifest).unwrap();
    let root = shlex::try_quote(manifest["root"].as_str().unwrap()).unwrap();
    shell(&study, &format!("find {root} -type f \\( -name b -o -name n -o -name '*.built' \\) -delete"));
    study.ok("resume study.toml");
    assert_eq!(study.values("n"), [147.0; 3]);
}

#[test]
fn a_prepared_folder_is_whole_if_it_has_all_that_its_mark_lists() {
    // The first two marks are those of earlier versions, which list nothing.
    for (mark, made) in [("\\n", 1), ("0123abcd\\n", 1), ("./a b\\0./link\\0", 1), ("./a b\\0./purged\\0", 2)]
    {
        let study = Study::new(
            r#"prepare.mesh.command = 'echo >>"$LEDGER"; touch "a b"; ln -s nowhere link'
            run = { needs = ["mesh"], command = "true", matrix.x = [1, 2] }"#,
        );
        study.ok("run study.toml --only 'x == 1'");
        shell(&study, &format!("printf '{mark}' >campaigns/*/*/prepared/*/0.built"));
        study.ok("resume study.toml");
        assert_eq!(study.ledger().len(), made, "{mark}");
    }
}

#[test]
fn a_damaged_copy_whose_original_has_changed_is_refused_until_the_spec_is_run() {
    let study = Study::new("run = { inputs = ['data'], command = 'cat data/* >>\"$LEDGER\"', repeat = 2 }");
    study.write("data/a", "old\n");
    study.ok("run study.toml --only 'repeat == 1'");
    shell(&study, "rm campaigns/*/*/files/*/data/a");
    study.write("data/a", "new\n");
    study.scalerun("resume study.toml").exits(2).says("its original has changed since");
    study.ok("run study.toml --yes");
    assert_eq!(study.ledger(), ["old", "new", "new"]);
}

/// Kills the process that is about to remove its second `part.*`.
const KILLER: &str = r#"#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <string.h>
int unlinkat(int dir, const char *name, int flags) {
    static int seen;
    if (strstr(name, "part.") && ++seen == 2) raise(SIGKILL);
    return ((int (*)(int, const char *, int))dlsym(RTLD_NEXT, "unlinkat"))(dir, name, flags);
}
"#;

fn killed_while_removing(study: &mut Study, command: &str) {
    study.write("killer.c", KILLER);
    shell(study, "cc -shared -fPIC killer.c -o killer.so -ldl");
    study.wrapper = vec!["env".into(), format!("LD_PRELOAD={}/killer.so", study.dir.display())];
    study.scalerun(command).exits(-1);
    study.wrapper.clear();
}

#[test]
fn a_killed_archiving_is_read_from_the_archive_and_finished_later() {
    let mut study = Study::in_folder(
        "study",
        r#"sites.local.archive = true
        run = { command = 'for i in {1..50}; do echo a=1 b=1 >part.$i; done', repeat = 2 }
        metrics.n = { regex = 'a=(\d+)', file = "part.*", pick = "sum" }"#,
    );
    killed_while_removing(&mut study, "run study.toml");
    study.edit("'a=(", "'b=(");
    study.ok("run study.toml");
    assert_eq!(study.values("n"), [50.0; 2]);
    assert_eq!(shell(&study, "ls campaigns/*/*/runs/*/"), "job-0.tar\n");
    // What the user unpacks is no leftover.
    shell(&study, "cd campaigns/study/local; tar -xf runs/*/job-0.tar");
    study.ok("run study.toml");
    assert_eq!(shell(&study, "ls campaigns/*/*/runs/*/"), "0\n1\njob-0.tar\n");
}

#[test]
fn what_a_killed_clean_was_removing_is_not_used_and_goes_with_the_next() {
    let mut study = Study::in_folder(
        "study",
        r#"prepare.mesh.command = 'touch part.{1..50}'
        run = { needs = ["mesh"], command = 'ls {{prepare.mesh}}/part.* | wc -l >>"$LEDGER"', repeat = 2 }"#,
    );
    study.ok("run study.toml --only 'repeat == 1'");
    killed_while_removing(&mut study, "clean study.toml");
    study.ok("resume study.toml");
    assert_eq!(study.ledger(), ["50", "50"]);
    study.ok("clean study.toml");
    assert_eq!(shell(&study, "find campaigns -name 'part.*'"), "");
}

/// Runs bash with a disk of 12 MB at `disk`, where `$1` is scalerun. Returns what it printed.
pub fn on_a_small_disk(study: &Study, script: &str) -> String {
    let words = in_private_mounts("mkdir disk; mount -t tmpfs -o size=12m none disk");
    let mut command = study.program(&words[0]);
    let output = command.args(&words[1..]).args(["bash", "-c", script, "bash", crate::support::binary()]);
    let output = output.output().unwrap();
    eprintln!("{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs mounts of its own; run tests/run"]
fn an_archive_that_finds_no_room_is_removed_and_the_runs_stay() {
    for (site, dir) in [("", "disk/c"), (", workdir = 'disk'", "c")] {
        let study = Study::new(&format!(
            "sites.local = {{ archive = true{site} }}\nrun = {{ command = 'head -c 1800K /dev/zero >big', repeat = 4 }}"
        ));
        // A site that fails is asked again for a while, which the test does not wait for.
        let script = format!(
            r#""$1" run study.toml --dir {dir} --detach
            for _ in {{1..600}}; do "$1" status {dir} 2>&1 | grep -qE 'No space|Wrote only' && break; sleep 0.1; done
            find disk \( -name 'job-*tar*' -o -name big \) -printf '%f '"#
        );
        assert_eq!(on_a_small_disk(&study, &script), "big big big big ");
    }
}

#[test]
fn a_shared_step_that_fails_for_a_while_does_not_end_a_search() {
    let study = Study::new(
        r#"prepare.lib.command = 'test ! -e "$LEDGER.down"'
        prepare.own.command = 'echo {{a}} >>"$LEDGER"; (({{a}} != 2))'
        run.needs = ["lib", "own"]
        run.command = 'echo v=$((100 + 30 * {{a}} + 10 * {{b}} + {{c}} + {{repeat}} % 2))'
        run.matrix = { a = [3, 2, 1, 0], b = [3, 2, 1, 0], c = [3, 2, 1, 0] }
        metrics.v.regex = 'v=(\d+)'
        analyze.metric = "v"
        search.budget.runs = 40"#,
    );
    study.ok("run study.toml --detach");
    crate::support::wait_until("the first round", || study.scalerun("clean study.toml").status == 0);
    study.write("../ledger.down", "");
    study.scalerun("resume study.toml").exits(1).says("Search round 2");
    shell(&study, "rm ../ledger.down");
    study.ok("resume study.toml");
    assert_eq!(study.view("search")[0]["verdict"], "better");
    // A step that fails for its own setting is still tried only once.
    assert_eq!(study.ledger().iter().filter(|line| *line == "2").count(), 1);
}
