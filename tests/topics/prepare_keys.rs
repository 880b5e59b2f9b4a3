//! The keys of `[prepare.NAME]`, one by one, and the slips that are made with them.

use crate::support::Study;
use crate::support::lab::Lab;

#[test]
fn where_and_derive_decide_which_steps_exist() {
    let study = Study::new(
        r#"[prepare.big]
        where = "n > 1"
        derive.cells = "n * 10"
        command = 'echo "big {{cells}}" >>"$LEDGER"'
        [run]
        needs = ["big"]
        command = "true"
        matrix = { n = [1, 2, 3], threads = [1, 2] }"#,
    );
    study.ok("run study.toml");
    assert_eq!(study.take_ledger(), ["big 20", "big 30"]);
}

#[test]
#[ignore = "needs Python's venv; run tests/run"]
fn activate_reaches_the_steps_that_name_it_and_no_others() {
    let study = Study::new(
        r#"[prepare.python]
        command = "python3 -m venv --without-pip venv"
        activate = ". {{prepare.python}}/venv/bin/activate"
        [prepare.mesh]
        needs = ["python"]
        command = '''python3 -c 'import sys; print("mesh", sys.prefix != sys.base_prefix)' >>"$LEDGER"'''
        [run]
        needs = ["mesh"]
        command = '''python3 -c 'import sys; print("run", sys.prefix != sys.base_prefix)' >>"$LEDGER"'''"#,
    );
    study.ok("run study.toml");
    assert_eq!(study.take_ledger(), ["mesh True", "run False"]);
    study.edit("[\"mesh\"]", "[\"mesh\", \"python\"]");
    study.ok("run study.toml");
    assert_eq!(study.take_ledger(), ["run True"]);
    study.edit("bin/activate", "bin/missing; true");
    study.scalerun("run study.toml").exits(1).says("in the activate of python, at line 1");
    assert_eq!(study.take_ledger(), [""; 0]);
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_launched_step_gets_its_points_nodes_and_ranks() {
    let lab = Lab::up(&[]);
    let study = lab.serve(Study::new(
        r#"[prepare.split]
        launch = true
        command = '''bash -c 'echo "split $SLURM_PROCID/$SLURM_NTASKS on $SLURM_JOB_NUM_NODES" >>"$LEDGER"' '''
        [prepare.fetch]
        on = "login"
        command = 'echo "fetch ${SLURM_JOB_ID:-outside}" >>"$LEDGER"'
        [run]
        needs = ["split", "fetch"]
        command = "true"
        timeout = "1m"
        matrix = { nodes = [1, 2], threads = [1, 2] }"#,
    ));
    study.ok("run study.toml --site slurm");
    assert_eq!(study.take_ledger(), ["fetch outside", "split 0/1 on 1", "split 0/2 on 2", "split 1/2 on 2"]);
}

#[test]
#[ignore = "needs Open MPI; run tests/run"]
fn a_launched_step_sets_its_folder_up_once_before_its_ranks_start() {
    let study = Study::new(
        r#"[prepare.mesh]
        command = 'echo mesh >>"$LEDGER"; mkdir case; echo 10 >case/cells'
        [prepare.split]
        needs = ["mesh"]
        launch = true
        before = 'echo "before {{parts}}" >>"$LEDGER"; cp -r {{prepare.mesh}}/. .; cd case'
        command = "sh -c 'cat cells >>parts'"
        binary = "case/parts"
        [run]
        needs = ["split"]
        command = "sh -c 'echo v=$(($(paste -sd+ <\"$0\")))' {{prepare.split}}/case/parts"
        matrix.ranks = [1, 2]
        derive.parts = "ranks"
        [metrics]
        v.regex = 'v=(\d+)'"#,
    );
    let study = crate::mpi::with_mpi(study, "openmpi");
    study.ok("run study.toml");
    assert_eq!(study.take_ledger(), ["before 1", "before 2", "mesh"]);
    assert_eq!(study.values("v"), [10.0, 20.0]);
    study.edit("cd case", "cd nowhere");
    study.scalerun("run study.toml").exits(1).says("in before, at line 1");
}

#[test]
#[ignore = "needs Open MPI and clang; run tests/run"]
fn the_pipeline_experiment_makes_each_library_and_mesh_once() {
    let study = crate::mpi::with_mpi(Study::experiment("pipeline"), "openmpi");
    study.edit("cells = 2000000", "cells = 1000");
    study.edit("repeat = 5", "repeat = 1");
    study.ok("run study.toml");
    let status = study.ok("status study.toml --json").json();
    assert_eq!((&status["prepared"]["succeeded"], &status["builds"]["succeeded"]), (&4.into(), &2.into()));
    assert_eq!(study.values("cells_read"), [1000.0; 4]);
}

#[test]
fn slips_are_refused_with_their_place() {
    let cases = [
        (
            "prepare.a = { command = 'x', needs = ['b'] }\nprepare.b = { command = 'x', needs = ['a'] }",
            "a → b → a",
        ),
        (
            "prepare.a = { command = 'x', needs = ['build'] }\nbuild = { command = 'x', needs = ['a'] }",
            "a → build → a",
        ),
        ("prepare.mesh.command = 'x'\nrun.needs = ['mash']", "did you mean `mesh`?"),
        ("prepare.mesh.command = 'x'\nrun.before = 'ls {{prepare.mesh}}'", "needs = [\"mesh\"]"),
        ("prepare.a = { command = 'x', per = ['nn'] }\nrun.matrix.n = [1]", "did you mean `n`?"),
        ("prepare.a = { command = 'x', matrix.n = [1] }", "no axes of its own"),
        (
            "prepare.a = { command = '{{binary}}' }\nbuild = { command = 'x', binary = 'b' }",
            "unknown placeholder `binary`",
        ),
        ("prepare.a = { command = 'x', activate = 'if' }\nrun.needs = ['a']", "bash cannot read this"),
        (
            "prepare.a = { command = 'x', source = { url = 'https://example.org/a.tgz' } }",
            "needs its `sha256`",
        ),
    ];
    for (text, message) in cases {
        let study = Study::new(&format!("run.command = 'true'\n{text}"));
        study.scalerun("run study.toml").exits(2).says(message).says("study.toml:");
        assert!(!study.dir.join("campaigns").exists());
    }
}

#[test]
fn a_library_that_multiplies_the_build_is_pointed_out() {
    let study = Study::new(
        "[prepare.lib]\ncommand = 'make -j{{cores}}'\n[build]\nneeds = ['lib']\ncommand = 'true'\n\
         [run]\ncommand = 'true'\nmatrix.threads = [1, 2]",
    );
    study.ok("plan study.toml").says("2 builds").says("set `cores` in it");
    study.edit("[build]", "cores = 4\n[build]");
    assert!(!study.ok("plan study.toml").says("1 build").stderr.contains("`lib`"));
}

#[test]
fn a_step_may_only_hand_on_a_source_or_an_environment_and_the_report_hides_passwords() {
    let study = Study::new(
        "# From https://me:hunter2@example.org/data?private_token=abc123\n\
         [prepare.data]\nsource = 'data'\n[prepare.tools]\nactivate = 'export X=5'\n\
         [run]\nneeds = ['data', 'tools']\ncommand = 'echo v=$X$(cat {{prepare.data}}/n)'\n[metrics]\nv.regex = 'v=(.+)'",
    );
    study.write("data/n", "7");
    study.ok("run study.toml");
    assert_eq!(study.values("v"), [57.0]);
    let report = study.read("campaigns/study/local/report.html");
    assert!(report.contains("example.org") && !report.contains("hunter2") && !report.contains("abc123"));
}

#[test]
fn the_folder_of_a_step_that_is_left_out_asks_for_a_guard() {
    for command in ["cat {{prepare.b}}", "cat {{#if n}}{{prepare.b}}{{/if}}"] {
        let study = Study::new(&format!(
            "[prepare.b]\nwhere = 'n > 1'\ncommand = 'true'\n[run]\nneeds = ['b']\ncommand = '{command}'\nmatrix.n = [1, 2]"
        ));
        study.scalerun("plan study.toml").exits(2).says("guard it with {{#if prepare.b}}");
    }
}
