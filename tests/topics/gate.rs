//! The exit statuses that a pipeline acts on: those of `compare`, and of a study with references.

use crate::slurm::SITE;
use crate::support::lab::Lab;
use crate::support::{Study, signal};

fn timed(command: &str, run: &str) -> Study {
    Study::new(&format!(
        "[run]\ncommand = '''{command}'''\n{run}\n[metrics]\nt = {{ regex = 't=(\\S+)', unit = 's' }}\n[analyze]\nmetric = 't'\n"
    ))
}

fn two_points() -> Study {
    let study = timed("echo t=$((100 / {{n}})).0{{repeat}}", "repeat = 5\nmatrix.n = [1, 2]");
    study.ok("run study.toml --dir a");
    study
}

#[test]
fn a_crash_in_b_fails_the_gate_in_every_format() {
    let study = two_points();
    study.edit("echo", "(({{n}} != 2)) || exit 139; echo");
    study.scalerun("run study.toml --dir b").exits(1);
    study.scalerun("compare a b --no-strict").exits(1).says("B fails at 1 point").says("logs b --failed");
    for format in ["csv", "json", "xlsx"] {
        study.scalerun(&format!("compare a b --format {format} -o out")).exits(1).says("n=2: 5 failed");
    }
    study.edit("!= 2", "== 0");
    study.scalerun("run study.toml --dir c").exits(1);
    study.scalerun("compare a c").exits(1).says("B fails at 2 points");
}

#[test]
fn an_unfinished_b_passes_only_once_it_is_finished() {
    let study = two_points();
    study.ok("run study.toml --dir b --only 'n == 1'");
    let said = study.scalerun("compare a b").exits(4).says("n=2: no successful run in B");
    assert!(said.stdout.starts_with("Inconclusive"), "{}", said.stdout);
    study.ok("compare a b --no-strict");
    study.ok("resume b");
    study.ok("compare a b").says("No regression");
}

#[test]
fn single_runs_do_not_pass() {
    let study = timed("echo t=$((100 / {{n}}))", "matrix.n = [1, 2]");
    study.ok("run study.toml --dir a");
    study.edit("100", "300");
    study.ok("run study.toml --dir b");
    study.scalerun("compare a b").exits(4).says("Untested");
}

#[test]
fn a_busier_machine_is_no_regression() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim();
    let cpu = allowed.split([',', '-']).next().unwrap();
    // The wait is real, and the time that it costs is made up.
    let work = format!("taskset -c {cpu} awk 'BEGIN {{ for (i = 0; i < 10000000; i++) s += i }}'");
    let study = timed(&format!("{work}; echo t=$(<\"$LEDGER\").{{{{repeat}}}}"), "repeat = 3");
    study.write(&study.env["LEDGER"], "100");
    study.ok("run study.toml --dir a");
    study.write(&study.env["LEDGER"], "120");
    let spin = ["-c", cpu, "bash", "-c", "while ((SECONDS < 100)); do :; done"];
    let mut rivals = [0, 1].map(|_| study.program("taskset").args(spin).spawn().unwrap());
    let outcome = study.scalerun("run study.toml --dir b");
    for rival in &mut rivals {
        signal("KILL", &[rival.id()]);
        rival.wait().unwrap();
    }
    outcome.exits(0);
    study.scalerun("compare a b").exits(4).says("waiting for a CPU");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn the_luck_of_a_job_is_no_regression() {
    let lab = Lab::up(&[]);
    let command = "echo t=$((SLURM_JOB_ID % 2 ? 100 : 110)).{{repeat}}";
    let study = lab.serve(timed(command, "repeat = 5\ntimeout = '1m'"));
    study.edit("metric = 't'\n", &format!("metric = 't'\n{SITE}"));
    for flags in ["--dir a", "--dir b", "--dir c --set run.allocations=1", "--dir d --set run.allocations=1"]
    {
        study.ok(&format!("run study.toml --site slurm {flags}"));
    }
    study.ok("compare a b --no-strict");
    study.ok("compare b a --no-strict");
    study.scalerun("compare c d").exits(4).says("a single job");
    study.scalerun("compare d c").exits(4).says("a single job");
}

#[test]
fn a_study_with_references_ends_in_one_table_of_pass_and_fail() {
    let study = Study::new(
        r#"
        [run]
        command = 't=({{{times}}}); echo latency=${t[{{{repeat}}} - 1]:?}'
        repeat = 3
        [metrics]
        latency = { regex = 'latency=(\S+)', unit = "us", reference = { value = 1, above = "20%" } }
        [cases]
        good.run.matrix.times = "1.0 1.01 0.99"
        jumpy.run.matrix.times = "1.0 1.5 0.9"
        erratic.run.matrix.times = "8.1 310.4 215.9"
        dead.run.matrix.times = ""
        "#,
    );
    let said = study.scalerun("run study.toml").exits(1).stdout;
    let (_, table) = said.split_once("== references ==").unwrap();
    let rows = table
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace().filter(|word| *word != "us").take(2)).join(" "));
    let rows =
        Vec::from_iter(rows.filter(|row| ["pass", "fail", "unsure"].iter().any(|end| row.ends_with(end))));
    assert_eq!(rows, ["erratic fail", "dead fail", "jumpy unsure", "good pass"], "{table}");
    study.ok("run study.toml --case good");
    study.scalerun("run study.toml --case erratic --no-strict").exits(1);
    study.scalerun("resume study.toml --case jumpy").exits(4);
    study.ok("resume study.toml --case jumpy --no-strict");
    let report = study.read("campaigns/study/local/report.html");
    assert!(report.split("<section ").nth(1).unwrap().contains("Pass and fail"));
}
