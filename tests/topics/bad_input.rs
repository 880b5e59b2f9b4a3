//! A mistake in a spec or on the command line exits 2, points at its place, and writes nothing.

use crate::support::Study;

#[track_caller]
fn refused(spec: &str, command: &str, expected: &[&str]) {
    let study = Study::new(spec);
    let mut outcome = study.scalerun(command).exits(2);
    for text in expected {
        outcome = outcome.says(text);
    }
    assert_eq!(std::fs::read_dir(&study.dir).unwrap().count(), 1, "{spec}: something was written");
}

#[track_caller]
fn run_refused(rest: &str, expected: &[&str]) {
    refused(&format!("[run]\ncommand = 'true'\n{rest}\n"), "run study.toml", expected);
}

#[test]
fn a_misspelt_name_of_any_kind_gets_its_place_and_the_nearest_name() {
    run_refused("repaet = 3", &["study.toml:3:1", "repaet = 3", "did you mean `repeat`"]);
    run_refused("[analyse]", &["study.toml:3:2", "`analyze`"]);
    run_refused("before = 'echo {{thraeds}}'", &["study.toml:3:18", "did you mean `threads`"]);
    run_refused("env.A = '{{#if gpu}}x{{/if}}'", &["study.toml:3:", "`gpus`"]);
    run_refused("matrix.size = [1]\nwhere = 'sise > 0'", &["study.toml:4:10", "`size`"]);
    run_refused("derive.a = 'rank * 2'", &["study.toml:3:13", "`ranks`"]);
    run_refused("matrix.launcher = ['mpirnu']", &["study.toml:3:21", "`mpirun`"]);
    run_refused("matrix.bind = 'core'", &["study.toml:3:", "`cores`"]);
    run_refused(
        "[metrics]\nfom = { regex = '(.)' }\n[analyze]\nmetric = 'fmo'",
        &["study.toml:6:10", "`fom`"],
    );
    run_refused("[metrics]\nfom = { regex = '(.)', pick = 'lsat' }", &["study.toml:4:", "`last`"]);
    run_refused("[analyze]\nchecks = ['wal_time < 1']", &["study.toml:4:12", "`wall_time`"]);
    run_refused("matrix.n = [1, 2]\n[analyze]\nbaseline = { n = 3 }", &["study.toml:5:14"]);
    run_refused("[plugins.mpirun]\nprogramm = 'x'", &["study.toml:4:1", "`program`"]);
    run_refused("[sites.big]\nscheduler = 'slurm'\npartiton = 'x'", &["study.toml:5:1", "`partition`"]);
    refused("run.command = 'true'\nsites.cluster = {}", "run study.toml --site clustr", &["`cluster`"]);
    refused(
        "run = { command = 'true', matrix.size = 1 }",
        "run study.toml --only 'sise == 1'",
        &["--only:1:1", "`size`"],
    );
}

#[test]
fn what_cannot_be_meant_is_refused() {
    run_refused("timeout = 90", &["study.toml:3:11", "ambiguous"]);
    run_refused("timeout = '10:00'", &["ambiguous"]);
    run_refused("memory = '90'", &["ambiguous"]);
    run_refused("timeout = ['2m', '1m']", &["above the one before"]);
    run_refused("[run.matrix]\nthreads = [1]\ntimeout = '1s'", &["study.toml:5:1", "move it up"]);
    run_refused("[run.env]\nrepeat = 5", &["study.toml:4:1", "move it up"]);
    let nested = format!("before = '{}x{}'", "{{#if threads}}".repeat(3000), "{{/if}}".repeat(3000));
    run_refused(&nested, &["nested more than 32 deep"]);
    run_refused("repeat = 0", &["study.toml:3:10"]);
    run_refused("matrix.n = []", &["at least one value"]);
    run_refused("matrix.n = [1, 2, 1]", &["study.toml:3:19", "twice"]);
    run_refused("matrix.threads = [1, 1.0]", &["the same point"]);
    run_refused("matrix.n = { from = 1, to = 9, factor = 1 }", &["never ends"]);
    run_refused("matrix.threads = [0]", &["study.toml:3:", "whole number"]);
    run_refused("matrix = { nodes = 3, ranks = 2 }", &["inconsistent"]);
    run_refused("matrix.nodes = 2", &["has one node"]);
    run_refused("matrix.n = [1]\nwhere = 'n > 1'", &["keeps no combination"]);
    run_refused("matrix.n = ['1']\nwhere = 'n == 1'", &["cannot compare"]);
    run_refused("derive = { a = 'b', b = 'a' }", &["depends on itself"]);
    run_refused("matrix = { n = 1, v.a = { n = 2 } }", &["set in two places"]);
    run_refused("env.OMP_NUM_THREADS = 2", &["`threads` axis"]);
    run_refused("matrix.env.OMP_NUM_THREADS = [1, 2]", &["`threads` axis"]);
    run_refused("before = 'export OMP_NUM_THREADS=2'", &["`threads` axis"]);
    run_refused("before = 'if true; then'", &["study.toml:3:10", "bash cannot read this"]);
    run_refused("before = 'echo `echo {{s}}`'\nmatrix.s = ['a', 'a b']", &["backticks", "s=\"a b\""]);
    run_refused("before = 'echo -x{{s}}'\nmatrix.s = [['a', 'b']]", &["glued"]);
    run_refused("inputs = ['nowhere.dat']", &["study.toml:3:11", "nothing is at"]);
    run_refused("binary = 'no-such-program'", &["no program `no-such-program`"]);
    run_refused("files.'../up' = 'x'", &["not inside"]);
    run_refused("[metrics]\nx = { regex = '(' }", &["study.toml:4:15", "malformed regex"]);
    run_refused("[metrics]\nx = { regex = 'no group' }", &["no group"]);
    run_refused("[sites.x]\npartition = 'p'", &["is for Slurm"]);
    refused("[run]\ncommand = 'a | b'\nprefix = 'nice'", "run study.toml", &["one simple command"]);
    refused("[run]\ncommand = “true”", "run study.toml", &["study.toml:2:", "typographic"]);
    refused("", "run study.toml", &["needs the key `run`"]);
    refused("run.command = 'true'", "run study.toml --only 'repeat > 1'", &["selects no run"]);
    refused("run.command = 'true'", "status study.toml", &["no campaign"]);
}

#[test]
fn sbatch_options_that_scalerun_depends_on_are_refused_at_their_line() {
    for option in [
        "--job-name=x",
        "-Jx",
        "--array=1-3",
        "--out=x",
        "-o",
        "--dependency=afterok:1",
        "--time=5",
        "-d afterok:1",
    ] {
        let spec =
            format!("run.command = 'true'\n[sites.slurm]\nsubmit_args = ['--comment=fine',\n  '{option}']");
        refused(&spec, "plan study.toml --site slurm", &["study.toml:4:3", "would replace"]);
    }
    refused(
        "run.command = 'true'\nsites.slurm.account = \"a\\nb\"",
        "plan study.toml --site slurm",
        &["line break"],
    );
}

#[test]
fn a_matrix_past_the_limits_is_refused_without_being_expanded() {
    let axes: String =
        ["a", "b", "c"].map(|axis| format!("matrix.{axis} = {{ from = 1, to = 1000 }}\n")).concat();
    run_refused(&axes, &["1000000000 combinations", "the limit is 20000000"]);
    run_refused("matrix.a = { from = 1, to = 1000000000 }", &["the limit is 20000000"]);
    run_refused("repeat = 1000000000", &["the limit is 5000000"]);
}

#[test]
fn a_spec_as_editors_save_it_works() {
    let spec = "\u{feff}name = 'étude 1'\r\n[run]\r\ncommand = '''\r\necho {{größe}} >>\"$LEDGER\"\r\ntrue\r\n'''\r\nmatrix.'größe' = ['ü']\r\n";
    let study = Study::in_folder("Mes études", spec);
    study.ok("run study.toml");
    assert_eq!(study.ledger(), ["ü"]);
    std::fs::write(study.dir.join("study.toml"), b"\xff\xfe[\0r\0").unwrap();
    study.scalerun("plan study.toml").exits(2).says("not UTF-8");
}
