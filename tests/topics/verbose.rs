//! `-v` and `-vv`.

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
