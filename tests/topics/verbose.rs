//! `-v` and `-vv`, and the secrets that neither they nor any other output may show.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::Study;
use crate::support::lab::Lab;

#[test]
fn the_log_shows_commands_then_replies_and_only_when_asked() {
    let study = Study::new("run.command = 'true'");
    assert!(!study.ok("run study.toml").stderr.contains("sr_launch"));
    let once = study.ok("run study.toml -v --redo true").says("local <- submit a job: sr_launch");
    assert!(!once.says("local -> submit a job: status 0 after 0.").stderr.contains("| hello"));
    let twice = study.ok("-vv run study.toml --redo true").says("| hello - ");
    assert!(!twice.stdout.contains("hello"));
}

#[test]
#[ignore = "needs Slurm and sshd; run tests/run"]
fn no_secret_is_logged() {
    let lab = Lab::up(&[]);
    let study = Study::new(&format!(
        r#"[sites.far]
        scheduler = "slurm"
        ssh = "lab-login"
        ssh_config = "{}/ssh_config"
        setup = "set -x; export LICENSE=hunter2; set +x"
        env.OMPI_LICENSE = "hunter2"
        submit_args = ["--export=ALL,SERVER=hunter2"]
        [run]
        binary = "echo"
        before = "echo hunter2 >&2"
        command = "{{{{binary}}}} hunter2"
        env.PLAIN = "hunter2"
        timeout = "1m"
        matrix.ranks = 1"#,
        lab.dir.display()
    ));
    study.write("header", "#SBATCH --nodes={{nodes}}\necho hunter2 hunter2 hunter2\n");
    study.edit("submit_args", "template = 'header'\nsubmit_args");
    let log = study
        .ok("run study.toml --site far -vv")
        .says("sbatch --parsable")
        .says("squeue")
        .says("| end 0 ")
        .stderr;
    assert!(log.contains("SERVER=***") && !log.contains("hunter2"), "{log}");
}

/// Each secret has the word `madeup`. The second run fails, and prints them all bare.
const SECRETS: &str = r#"[run]
command = """
echo --data https://me:madeup-password@example.invalid/set {{mirror}} >/dev/null
echo "said $HF_TOKEN, $CLOUD_SECRET, $SITE_KEY and madeup-password"; (({{tokens}} == 1))"""
env.HF_TOKEN = "madeup token"
matrix.tokens = [1, 2]
matrix.mirror = ["https://example.invalid/?sig=madeup1", "https://example.invalid/?sig=madeup2"]
[analyze]
baseline.mirror = "https://example.invalid/?sig=madeup2"
"#;

fn with_secrets() -> Study {
    let study = Study::new(SECRETS).with_env("CLOUD_SECRET", "madeup-cloud");
    study.write("../config/scalerun/sites.toml", "sites.local.setup = 'export SITE_KEY=madeup-site'");
    study
}

#[track_caller]
fn shown(study: &Study, command: &str) -> String {
    let outcome = study.scalerun(command);
    let text = outcome.stdout + &outcome.stderr;
    assert!(!text.contains("madeup"), "{command}:\n{text}");
    text
}

#[test]
fn no_command_shows_a_secret() {
    let study = with_secrets();
    assert!(shown(&study, "plan study.toml --scripts").contains("https://***@example.invalid/set"));
    assert!(shown(&study, "run study.toml").contains("said ***, ***, *** and ***"));
    for command in ["logs study.toml", "status study.toml", "results study.toml --view runs --format json"] {
        assert!(shown(&study, command).contains("***"), "{command}");
    }
    for command in ["plan study.toml --dot", "status study.toml --json", "results study.toml --format extrap"]
    {
        shown(&study, command);
    }
    let page = study.read("campaigns/study/local/report.html");
    let downloads =
        page.split("base64,").skip(1).map(|rest| STANDARD.decode(rest.split('"').next().unwrap()));
    let downloads =
        String::from_iter(downloads.flatten().map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
    assert!(page.contains("said ***, ***, *** and ***") && !page.contains("madeup"));
    assert!(downloads.contains("https://***@example.invalid/set") && !downloads.contains("madeup"));
    // A script that repeats a run must work.
    study.ok("logs study.toml --script").says("madeup token");

    study.edit("madeup token", "another madeup token");
    assert!(shown(&study, "plan study.toml").contains("HF_TOKEN changed"));
    shown(&study, "run study.toml");
    shown(&study, "results study.toml --history --view runs --format csv");
    // The error's line is cut short in the middle of the secret.
    study.edit("[run]", &format!("[run]\nbefore = 'TOKEN={} {{{{nothing}}}}'", "madeup".repeat(40)));
    assert!(shown(&study, "plan study.toml").contains("nothing"));
}

#[test]
fn a_secret_that_a_run_inherited_stays_hidden_after_the_login_that_had_it() {
    let mut study = Study::new("run.command = 'echo login with $HF_TOKEN, not madeu, failed; false'");
    study.env.insert("HF_TOKEN".to_owned(), "madeup-token".to_owned());
    study.scalerun("run study.toml").exits(1);
    study.env.remove("HF_TOKEN");
    for command in ["status study.toml", "logs study.toml --failed"] {
        assert!(shown(&study, command).contains("login with ***, not madeu, failed"), "{command}");
    }
    study.ok("report study.toml -o report.html");
    assert!(!study.read("report.html").contains("madeup"));
}

#[test]
fn points_that_differ_only_in_a_secret_stay_apart() {
    let study = with_secrets();
    study.edit("[1, 2]", "[1]\nrepeat = 2");
    study.ok("run study.toml");
    study.ok("run study.toml --dir other");
    let rows = study.view("ranking");
    assert_eq!((rows.len(), &rows[0]["params"]["tokens"]), (2, &1.into()));
    assert_ne!(rows[0]["params"]["mirror"], rows[1]["params"]["mirror"]);
    assert_eq!(study.view("variants")[0]["baseline"], "mirror=https://example.invalid/?***895");
    let comment = shown(&study, "compare campaigns/study/local other --no-strict --format csv");
    assert!(comment.contains("?***7b1") && comment.contains("?***895"), "{comment}");
    shown(&study, "compare campaigns/study/local other --no-strict --format markdown");
}
