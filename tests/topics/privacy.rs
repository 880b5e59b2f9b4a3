//! No copy is more readable than its original.

use crate::sources::shell;
use crate::support::Study;
use crate::support::sshd::{CLIENTS, Sshd};

const STUDY: &str = r#"
include = ["more.toml"]
build = { source = "src", command = "cp code program" }
run = { inputs = ["data/in", { remote = "there" }], files.deck.template = "deck", command = "true" }
"#;
const MODES: &str = "stat -c %a campaigns/study/local scratch/* | paste -sd' '";

fn furnish(study: &mut Study) {
    ["src/code", "data/in", "there", "deck"].iter().for_each(|file| study.write(file, "text"));
    shell(study, "chmod -R u=rwX,go=rX . ; chmod go=rx ..");
    study.wrapper = ["sh", "-c", "umask 022; exec \"$@\"", "sh"].map(str::to_owned).to_vec();
}

fn with_workdir() -> Study {
    let mut study = Study::new(STUDY);
    study.write("more.toml", "sites.local.workdir = 'scratch'");
    study.write("../config/scalerun/sites.toml", "sites.local.env.LICENSE = 'key'");
    furnish(&mut study);
    study
}

#[test]
fn the_folders_that_hold_a_copy_are_closed_to_those_who_may_not_read_its_original() {
    for (change, modes) in [
        ("chmod 700 ../config ../config/scalerun", "755 755"),
        ("chmod 600 src/code", "700 700"),
        ("chmod 700 src", "700 700"),
        ("chmod 750 data", "750 750"),
        ("chmod 640 data/in", "750 750"),
        ("chmod 600 deck", "700 700"),
        ("chmod 600 study.toml", "700 700"),
        ("chmod 600 more.toml", "700 700"),
        ("chmod 600 ../config/scalerun/sites.toml", "700 700"),
        ("chmod 600 there", "700 700"),
        ("chmod 640 there", "750 750"),
    ] {
        let study = with_workdir();
        shell(&study, change);
        let outcome = study.ok("run study.toml");
        assert_eq!(shell(&study, MODES).trim(), modes, "{change}");
        let is_named = !modes.starts_with("755") && !change.ends_with("there");
        assert_eq!(outcome.stderr.contains("is closed to those"), is_named, "{change}");
    }
}

#[test]
fn a_campaign_is_closed_when_a_later_run_finds_an_original_private() {
    let study = with_workdir();
    study.ok("run study.toml");
    shell(&study, "chmod 600 data/in");
    study.ok("run study.toml --redo true").says("may not read data/in");
    assert_eq!(shell(&study, MODES), "700 700\n");
}

#[test]
fn a_private_list_of_sites_that_the_study_does_not_use_is_not_stored() {
    let study = with_workdir();
    study.write("../config/scalerun/sites.toml", "sites.other.env.LICENSE = 'made-up-key'");
    shell(&study, "chmod 600 ../config/scalerun/sites.toml");
    study.ok("run study.toml");
    assert_eq!(shell(&study, &format!("{MODES}; grep -rl made-up-key . || true")), "755 755\n");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn the_folder_on_another_machine_is_closed_if_the_campaign_is_in_a_private_folder() {
    let sshd = Sshd::up("");
    let study = sshd.study(CLIENTS[0], r#"run.command = 'stat -c %a ../../.. >>"$LEDGER"'"#);
    shell(&study, "chmod 750 .");
    study.ok("run study.toml --site far");
    assert_eq!(study.ledger(), ["700"]);
}

#[test]
fn a_private_remote_input_closes_both_folders_however_it_is_placed() {
    for (copy, mode, is_open) in [("true", "600", false), ("false", "600", false), ("true", "644", true)] {
        let mut study = Study::in_folder("study", "");
        study.wrapper = ["sh", "-c", "umask 022; exec \"$@\"", "sh"].map(str::to_owned).to_vec();
        let top = study.dir.display().to_string();
        study.write(
            "study.toml",
            &format!("sites.w.workdir = '{top}/work'\nrun = {{ command = 'cat key', inputs = [{{ remote = '{top}/key', copy = {copy} }}] }}"),
        );
        shell(&study, &format!("echo text >key; chmod {mode} key; chmod 644 study.toml"));
        study.ok("run study.toml --site w");
        let count_open =
            "find campaigns work -name batches -printf '%h\\0' | xargs -0 stat -c %A | grep -c 'x$'";
        let said = study.program("sh").args(["-c", count_open]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(said).unwrap().trim(), if is_open { "2" } else { "0" }, "{copy} {mode}");
    }
}
