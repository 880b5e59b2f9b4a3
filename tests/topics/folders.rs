//! The user's files are safe, and a campaign works in any folder and from any shell.

use crate::sources::shell;
use crate::support::sshd::{CLIENTS, Sshd};
use crate::support::{Study, in_private_mounts, signal, wait_until};

const CAMPAIGN: &str = "campaigns/study/local";

#[test]
fn an_export_replaces_an_earlier_one_and_nothing_else() {
    let study = Study::new(
        r#"build = { source = "src", command = "true" }
        run = { command = "true", inputs = ["data/*.csv"], files.deck = { template = "deck.txt" } }"#,
    );
    study.write("other.toml", "run.command = 'true'");
    for file in ["src/notes.txt", "data/in.csv", "deck.txt", "plot.py", "../config/scalerun/sites.toml"] {
        study.write(file, "# mine\n");
    }
    study.write("summarize", "#!/bin/sh\n");
    study.write("Makefile", "all:\n");
    study.write("job.slurm", "srun true\n");
    study.ok("run study.toml");
    study.ok("run other.toml");
    study.write("src/newer.txt", "mine");
    shell(&study, "ln -s study.toml soft.html; ln data/in.csv hard.csv; ln -s src alias");
    let own = [
        "study.toml",
        "other.toml",
        "src/notes.txt",
        "alias/newer.txt",
        "data/in.csv",
        "deck.txt",
        "plot.py",
        "summarize",
        "Makefile",
        "job.slurm",
        "soft.html",
        "hard.csv",
        "../config/scalerun/sites.toml",
        "campaigns/study/local/campaign.json",
        "campaigns/other/local/campaign.db",
    ];
    for file in own {
        let before = std::fs::read(study.dir.join(file)).unwrap();
        for command in ["report study.toml", "results study.toml", "compare study.toml study.toml"] {
            study.scalerun(&format!("{command} -o {file}")).exits(2).says("so it is not written");
        }
        assert!(std::fs::read(study.dir.join(file)).unwrap() == before, "{file}");
    }
    for file in
        ["out.csv", "src/out.csv", "campaigns/study/local/out.csv", "campaigns/study/local/report.html"]
    {
        for command in ["results study.toml", "results study.toml --view values", "report study.toml"] {
            study.ok(&format!("{command} -o {file}"));
            study.ok("run study.toml");
        }
    }
    // `clean` would remove the first, and the second is where analyze steps work.
    for (folder, status) in [("replays", 2), ("analysis/plots", 0)] {
        std::fs::create_dir_all(study.dir.join(CAMPAIGN).join(folder)).unwrap();
        study.scalerun(&format!("results study.toml -o {CAMPAIGN}/{folder}/out.csv")).exits(status);
    }
    study.write("mine/files/thesis.tex", "mine");
    study.scalerun("run study.toml --dir mine").exits(2).says("thesis.tex");
}

#[test]
fn an_input_is_safe_from_an_export_however_many_files_its_glob_now_matches() {
    let study = Study::new("run = { command = 'true', inputs = ['data/*.csv'] }");
    study.write("data/z.csv", "mine");
    study.ok("run study.toml");
    // Links are quicker to make than files. A name that is not UTF-8 must not end the search either.
    for number in 0..100_001 {
        std::os::unix::fs::symlink("none", study.dir.join(format!("data/{number}.csv"))).unwrap();
    }
    shell(&study, r"touch $'data/caf\xe9.txt'");
    study.scalerun("results study.toml -o data/z.csv").exits(2).says("an input of the study");
    assert_eq!(study.read("data/z.csv"), "mine");
}

#[test]
fn a_flag_that_contradicts_the_campaign_is_refused() {
    let study = Study::new("run.command = 'true'\n[sites.second]");
    study.write("other.toml", "run.command = 'echo'");
    for words in ["study.toml", "study.toml --site second", "other.toml"] {
        study.ok(&format!("run {words}"));
    }
    for command in ["resume", "status", "logs", "cancel", "fetch", "results", "report", "clean"] {
        study.scalerun(&format!("{command} {CAMPAIGN} --site second")).exits(2).says("on site local");
        study.scalerun(&format!("{command} study.toml --dir {CAMPAIGN} --site second")).exits(2);
        study.scalerun(&format!("{command} campaigns/study/second --dir {CAMPAIGN}")).exits(2);
        study.scalerun(&format!("{command} other.toml --dir {CAMPAIGN}")).exits(2);
        study.ok(&format!("{command} {CAMPAIGN} --site local"));
    }
    study.scalerun(&format!("compare {CAMPAIGN} {CAMPAIGN} --site second")).exits(2);
    study.ok(&format!("results {CAMPAIGN} study.toml --site second"));
}

/// `spoil` gives the study a TMPDIR that cannot be used, in which an archived run would be read again.
fn names_the_tmpdir_and_loses_nothing(spoil: impl Fn(&mut Study)) {
    let mut study = Study::new("run.command = 'seq 9999; echo v=1'\nsites.local.archive = true\n");
    study.ok("run study.toml");
    study.edit("true\n", "true\nmetrics.v.regex = 'v=(.+)'");
    spoil(&mut study);
    study.scalerun("run study.toml").exits(3).says("cannot write temporary files in /").says("set TMPDIR");
    study.env.remove("TMPDIR");
    study.ok("run study.toml");
    assert_eq!(study.values("v"), [1.0]);
}

#[test]
fn a_missing_tmpdir_is_named() {
    names_the_tmpdir_and_loses_nothing(|study| {
        drop(study.env.insert("TMPDIR".into(), "/nonexistent".into()))
    });
}

#[test]
#[ignore = "needs mounts of its own; run tests/run"]
fn a_tmpdir_with_too_little_room_is_named() {
    names_the_tmpdir_and_loses_nothing(|study| {
        study.env.insert("TMPDIR".into(), "/mnt".into());
        study.wrapper = in_private_mounts("mount -t tmpfs -o size=8k none /mnt");
    });
}

const NO_LOCKS: &str = r"#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#define WRAP(name) int name(int fd, int command, ...) { \
    va_list rest; va_start(rest, command); void *argument = va_arg(rest, void *); va_end(rest); \
    if (command == F_SETLK || command == F_SETLKW || command == F_GETLK) { errno = CAUSE; return -1; } \
    return ((int (*)(int, int, void *))dlsym(RTLD_NEXT, #name))(fd, command, argument); }
WRAP(fcntl) WRAP(fcntl64)
";

#[test]
fn without_file_locks_readers_and_a_killed_writer_do_no_harm() {
    for cause in ["ENOSYS", "ENOLCK", "EOPNOTSUPP"] {
        let study = Study::in_folder(
            "study",
            r#"run = { command = 'echo {{repeat}} >>$LEDGER; sleep 0.02', repeat = 40 }"#,
        );
        study.write("shim.c", NO_LOCKS);
        shell(&study, &format!("cc -shared -fPIC -DCAUSE={cause} shim.c -o shim.so -ldl"));
        let shim = study.dir.join("shim.so").display().to_string();
        let study = study.with_env("LD_PRELOAD", &shim);
        let first = study.start("run study.toml");
        wait_until("a run", || !study.ledger().is_empty());
        signal("KILL", &[first.pid()]);
        let holder = serde_json::json!({ "host": shell(&study, "uname -n").trim(), "pid": first.pid(), "born": "", "command": "" });
        first.finish();
        study.write(&format!("{CAMPAIGN}/campaign.db.turn/holder-0"), &holder.to_string());
        let second = study.start("resume study.toml");
        wait_until("all runs", || {
            study.ok("status study.toml");
            study.ok("results study.toml");
            study.ledger().len() >= 40
        });
        second.finish().exits(0);
        assert_eq!((study.states().as_str(), study.ledger().len()), ("succeeded=40", 40), "{cause}");
        assert!(!study.dir.join(CAMPAIGN).join("campaign.db.turn").exists());
    }
}

#[test]
#[ignore = "needs to act as two users; run tests/run"]
fn members_of_a_group_take_turns_and_see_each_others_work() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("only root can act as two users");
    }
    for site in ["", "sites.local = { workdir = 'scratch', archive = true }"] {
        let mut study = Study::new(&format!(
            r#"{site}
            build = {{ source = "src", command = "mkdir sub/made; touch sub/made/x" }}
            run = {{ command = 'echo >>"$LEDGER"; while [[ -e $LEDGER.hold ]]; do sleep 0.05; done', inputs = ["src"] }}
            analyze.steps.copy = "cp {{{{results}}}} .""#
        ));
        study.write("src/sub/file", "");
        std::fs::copy(env!("CARGO_BIN_EXE_scalerun"), study.dir.join("../scalerun")).unwrap();
        shell(&study, "chgrp 61000 . ..; chmod 2775 . ..");
        let become_user = |study: &mut Study, user: u32| {
            study.wrapper = in_private_mounts(&format!(
                "mount -t proc -o hidepid=2 proc /proc; umask 002; shift
                set -- setpriv --reuid={user} --regid={user} --groups=61000 ../scalerun \"$@\""
            ));
        };
        become_user(&mut study, 61001);
        study.ok("run study.toml");
        become_user(&mut study, 61002);
        for command in
            ["run study.toml --redo true", "status study.toml", "report study.toml", "clean study.toml"]
        {
            study.ok(command);
        }
        study.write("../ledger.hold", "");
        let held = study.start("run study.toml --redo true");
        wait_until("the third run", || study.ledger().len() == 3);
        become_user(&mut study, 61001);
        study.scalerun("resume study.toml").exits(3).says("holds this campaign");
        signal("KILL", &[held.pid()]);
        held.finish();
        assert_eq!(study.states(), "running=1");
        study.ok("cancel study.toml").says("Cancelled 1 step");
        shell(&study, "rm ../ledger.hold");
        study.ok("resume study.toml");
        let closed =
            "find . -uid +61000 ! -type l \\( ! -gid 61000 -o ! -perm -g=r -o -perm -u=w ! -perm -g=w \\)";
        assert_eq!(shell(&study, closed), "");
    }
}

#[test]
fn the_jobs_of_a_colleague_are_asked_for_too() {
    let mut study = Study::new("");
    study.stand_in("squeue", "echo $1");
    let script = format!(
        "{}\nask() {{ sr_find_users \"$@\"; sr_for_users , squeue; }}; ask . missing; ask /",
        include_str!("../../templates/schedulers/slurm/driver.sh")
    );
    // The test's own folder is its user's. Root is given another's, and to anyone else the root folder is that.
    let (script, users) = match rustix::process::geteuid().as_raw() {
        0 => (format!("mkdir theirs; chown 61001 theirs\n{script} theirs"), "0,61001".to_owned()),
        user => (script, format!("{user},0")),
    };
    assert_eq!(shell(&study, &script), format!("Cluster|\n--me\nCluster|\n--user={users}\n"));
}

/// Of bash 3.2 it has only this: it knows neither `read -N` nor the syntax of bash 4.
const OLD_BASH: &str = r#"[[ $* != *'read -r -N'* ]] || exit 2
if [[ $1 == -n ]]; then
    code=$(cat)
    [[ $code != *'|&'* ]] || { echo "bash: line 2: syntax error near unexpected token" >&2; exit 2; }
    exec /bin/bash -n <<<"$code"
fi
exec -a "$0" /bin/bash "$@""#;

#[test]
#[ignore = "needs sshd; run tests/run"]
fn an_old_bash_drives_a_site_whose_bash_judges_the_syntax() {
    let sshd = Sshd::up("");
    let mut study =
        sshd.study(CLIENTS[0], "run.command = 'echo a |& cat'\nanalyze.steps.count = 'wc {{results}}'");
    study.stand_in("bash", OLD_BASH);
    study.ok("run study.toml --site far");
    study.edit("|& cat", "|& fi");
    study.scalerun("plan study.toml --site far").exits(2).says("`fi'");
}

const CARELESS: &str = r#"echo chatter; echo noise >&2; read -r line; cd /; IFS=:; set -euCf; shopt -s failglob expand_aliases
alias mkdir=false; trap 'echo bye' EXIT; export FROM_FILE=yes"#;
const ALL_SCRIPTS: &str = r#"
build = { source = { remote = "src" }, command = "cat file >out", binary = "out" }
run.command = 'echo "$(module) $FROM_FILE $TAR_OPTIONS" >>"$LEDGER"'
analyze.steps.note = 'cd .; ls stdout >>"$LEDGER"; echo $FROM_FILE >>"$LEDGER"'
"#;

#[test]
fn the_callers_shell_does_not_harm_the_scripts() {
    let mut study =
        Study::new(&format!("sites.local = {{ workdir = 'scratch', archive = true }}{ALL_SCRIPTS}"));
    study.write("src/file", "");
    // Jobs guard themselves, so this file spares them.
    study.write("../env", &format!("[[ $BASH_EXECUTION_STRING ]] || return 0\n{CARELESS}"));
    let mut set = |name: &str, value: &str| drop(study.env.insert(name.to_owned(), value.to_owned()));
    for name in ["cd", "ls", "read", "printf", "tar", "mkdir"] {
        set(&format!("BASH_FUNC_{name}%%"), "() { echo mine; return 1; }");
    }
    set("BASH_FUNC_module%%", "() { echo loaded; }");
    set("SHELLOPTS", "errexit:nounset:noclobber:xtrace:noglob:posix");
    set("BASHOPTS", "failglob:nullglob");
    set("POSIXLY_CORRECT", "1");
    set("CDPATH", "/");
    set("TAR_OPTIONS", "--bogus");
    set("BASH_ENV", "${LEDGER%/*}/env");
    study.ok("run study.toml");
    assert_eq!(study.ledger(), ["loaded yes --bogus", "stdout", "yes"]);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_sites_profile_does_not_harm_the_scripts() {
    let sshd = Sshd::up("");
    sshd.write("home/src/file", "");
    sshd.write("home/env", &format!("[[ $BASH_EXECUTION_STRING ]] || return 0\n{CARELESS}"));
    sshd.write(
        "home/.bash_profile",
        "module() { echo loaded; }; for name in cd read head cat; do eval \"$name() { return 1; }\"; export -f $name; done
        export -f module; export BASH_ENV=~/env TAR_OPTIONS=--bogus CDPATH=/ POSIXLY_CORRECT=1
        set -euCf; shopt -s failglob; export SHELLOPTS BASHOPTS",
    );
    let study = sshd.study(CLIENTS[0], ALL_SCRIPTS);
    study.ok("run study.toml --site far");
    assert_eq!(study.ledger()[0], "loaded yes --bogus");
}
