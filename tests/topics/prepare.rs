//! Steps that prepare: what exists, what runs again and what is blocked, on every kind of site.

use crate::support::lab::Lab;
use crate::support::sshd::site;
use crate::support::{Study, wait_until};

/// Four deep: a library for each compiler, the build, a mesh for each size, and the runs.
const SPEC: &str = r#"
[prepare.lib]
source = "lib"
per = ["compiler"]
command = '''
echo "lib $CC" >>"$LEDGER"
until [[ ! -e $LEDGER.hold ]]; do sleep 0.1; done
[[ ! -e $LEDGER.break-$CC ]]
cp factor installed
'''
timeout = "2m"

[build]
needs = ["lib"]
matrix.compiler = { a.env.CC = "a", b.env.CC = "b" }
command = '''
echo "build $CC" >>"$LEDGER"
printf '#!/bin/bash\necho $(($1 * %s))\n' "$(<{{prepare.lib}}/installed)" >app
chmod +x app
'''
binary = "app"
timeout = "1m"

[prepare.mesh]
needs = ["build"]
command = 'echo "mesh $CC {{n}}" >>"$LEDGER"; {{binary}} {{n}} >mesh'
timeout = "1m"

[prepare.table]
command = 'echo "table {{n}}" >>"$LEDGER"; echo {{n}}00 >table'
timeout = "1m"

[run]
needs = ["mesh", "table"]
command = 'echo "run $CC {{n}}" >>"$LEDGER"; m=$(<{{prepare.mesh}}/mesh) t=$(<{{prepare.table}}/table); echo v=$((m + t))'
repeat = 2
timeout = "1m"
matrix.n = [1, 2]

[metrics]
v.regex = 'v=(\d+)'
"#;

fn behind_the_library(compilers: &[&str]) -> Vec<String> {
    let steps =
        ["lib CC", "build CC", "mesh CC 1", "mesh CC 2", "run CC 1", "run CC 1", "run CC 2", "run CC 2"];
    let mut lines =
        Vec::from_iter(compilers.iter().flat_map(|name| steps.map(|step| step.replace("CC", name))));
    lines.sort();
    lines
}

fn tables() -> Vec<String> {
    vec!["table 1".to_owned(), "table 2".to_owned()]
}

fn graph_on(lab: Option<&Lab>, over_ssh: bool, scheduler: &str) {
    let mut study = Study::new("");
    let ssh = lab.filter(|_| over_ssh).map(|lab| ("lab-login", &*lab.dir, "builtin"));
    let table = site(&study, &study.dir.with_file_name("scratch"), ssh);
    study.write("study.toml", &format!("{SPEC}\n{table}scheduler = {scheduler:?}\n"));
    study.write("lib/factor", "3\n");
    if let (Some(lab), false) = (lab, over_ssh) {
        study = lab.serve(study);
    }

    // A failed step blocks only what needs it.
    study.write("../ledger.break-b", "");
    let failed = study.scalerun("run study.toml --site far").exits(1);
    failed.says("1 prepare step `lib` failed").says("4 runs blocked: the step `lib` did not succeed");
    let mut expected = [behind_the_library(&["a"]), tables(), vec!["lib b".to_owned()]].concat();
    expected.sort();
    assert_eq!((study.take_ledger(), study.states()), (expected, "blocked=4 succeeded=4".to_owned()));
    let status = study.ok("status study.toml --json").json();
    assert_eq!(status["prepared"], serde_json::json!({ "succeeded": 5, "failed": 1, "blocked": 2 }));
    study.ok("logs study.toml --failed").says("prepare lib compiler=b: failed");
    assert!(study.read("campaigns/study/far/report.html").contains("prepare lib"));

    std::fs::remove_file(study.dir.with_file_name("ledger.break-b")).unwrap();
    study.ok("resume study.toml");
    assert_eq!(study.take_ledger(), behind_the_library(&["b"]));
    assert_eq!(study.values("v"), [103.0, 103.0, 206.0, 206.0].repeat(2));
    study.ok("plan study.toml --site far").says("Nothing to run");

    // One byte of the library reruns what lies behind it, and no scalerun need be there for that.
    study.write("lib/factor", "4\n");
    let plan =
        study.ok("plan study.toml --site far").says("2 prepare steps `lib` to do, source changed: factor");
    assert!(!plan.says("`mesh` changed: lib → build → mesh → run").stdout.contains("`table`"));
    study.write("../ledger.hold", "");
    study.ok("run study.toml --site far --detach").says("6 prepare steps, 2 builds and 8 runs are under way");
    assert!(study.ledger().iter().all(|line| line.starts_with("lib")));
    std::fs::remove_file(study.dir.with_file_name("ledger.hold")).unwrap();
    wait_until("the whole graph has run", || study.ledger().len() == 16);
    study.ok("resume study.toml");
    assert_eq!(study.take_ledger(), behind_the_library(&["a", "b"]));
    assert_eq!(study.values("v"), [104.0, 104.0, 208.0, 208.0].repeat(2));
}

#[test]
fn a_graph_on_this_machine() {
    graph_on(None, false, "direct");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_graph_through_slurm() {
    graph_on(Some(&Lab::up(&[])), false, "slurm");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_graph_over_ssh() {
    graph_on(Some(&Lab::up(&[])), true, "direct");
}

#[test]
#[ignore = "needs Slurm and sshd; run tests/run"]
fn a_graph_through_slurm_over_ssh() {
    graph_on(Some(&Lab::up(&[])), true, "slurm");
}

#[test]
#[ignore = "needs Grid Engine; run tests/run"]
fn a_graph_through_gridengine() {
    graph_on(Some(&Lab::with("gridengine")), false, "gridengine");
}

#[test]
#[ignore = "needs Grid Engine and sshd; run tests/run"]
fn a_graph_through_gridengine_over_ssh() {
    graph_on(Some(&Lab::with("gridengine")), true, "gridengine");
}

#[test]
#[ignore = "needs the PBS that TEST_PBS names"]
fn a_graph_through_real_pbs() {
    graph_on(Some(&Lab::with("pbs")), false, "pbs");
}

#[test]
#[ignore = "needs the PBS that TEST_PBS names"]
fn a_graph_through_real_pbs_over_ssh() {
    graph_on(Some(&Lab::with("pbs")), true, "pbs");
}

fn local() -> Study {
    let study = Study::new(SPEC);
    study.write("lib/factor", "3\n");
    study
}

#[test]
fn the_drawn_graph_is_the_real_one() {
    let dot = local().ok("plan study.toml --dot").stdout;
    let node = |line: &str| {
        let (number, label) = line.trim().split_once(" [ label = \"")?;
        Some((number.to_owned(), label.split('"').next()?.replace("\\l", " ").trim().to_owned()))
    };
    let labels: std::collections::HashMap<String, String> = dot.lines().filter_map(node).collect();
    let edge = |line: &str| {
        let (from, to) = line.trim().split_once(" -> ")?;
        Some(format!("{} > {}", labels[from], labels[to.split(' ').next()?]))
    };
    let edges = Vec::from_iter(dot.lines().filter_map(edge));
    for expected in [
        "prepare lib compiler=b > build compiler=b",
        "build compiler=a > prepare mesh compiler=a n=2",
        "prepare mesh compiler=a n=2 > run × 2 compiler=a n=2",
        "prepare table n=1 > run × 2 compiler=b n=1",
    ] {
        assert!(edges.iter().any(|edge| edge == expected), "no {expected} in {edges:#?}");
    }
    // Two libraries, four meshes, three needs of each point, and each point's results.
    assert_eq!(edges.len(), 2 + 4 + 4 * 3 + 4);
}

#[test]
fn removed_folders_are_made_again_only_when_a_run_needs_them() {
    let study = local();
    study.ok("run study.toml");
    study.ok("clean study.toml").says("8 prepare steps, 2 builds");
    study.take_ledger();
    study.ok("run study.toml");
    assert_eq!(study.take_ledger(), [""; 0]);
    study.ok("run study.toml --redo \"compiler == 'a' and n == 2 and repeat == 1\"");
    assert_eq!(study.take_ledger(), ["build a", "lib a", "mesh a 2", "run a 2", "table 2"]);
    let script = study.ok("logs study.toml --script --only \"compiler == 'a' and n == 2\"").stdout;
    assert_eq!(study.program("bash").args(["-c", &script]).output().unwrap().stdout, b"v=206\n");
}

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
        command = "sh -c 'echo v=$(($(paste -sd+ $0)))' {{prepare.split}}/case/parts"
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
fn an_added_point_runs_with_what_it_needs_and_outlives_an_edit() {
    let study = local();
    study.ok("run study.toml");
    study.take_ledger();
    study.write("lib/factor", "9\n");
    study.scalerun("resume study.toml --add 'n = 5'").exits(2).says("needs a value for this axis");
    study.scalerun("resume study.toml --add \"n = 5, compiler = 'c'\"").exits(2).says("no variant");
    for expected in [vec!["mesh b 5", "run b 5", "run b 5", "table 5"], vec![]] {
        study.ok("resume study.toml --add \"n = 5, compiler = 'b'\"");
        assert_eq!(study.take_ledger(), expected);
    }
    study.write("lib/factor", "3\n");
    study.edit("repeat = 2", "repeat = 1");
    study.ok("run study.toml");
    assert_eq!((study.take_ledger(), study.values("v")), (vec![], vec![103.0, 206.0, 103.0, 206.0, 515.0]));
}

#[test]
fn a_folder_that_is_made_again_is_announced_and_marks_the_curve_that_used_both() {
    let study = Study::new(
        "[prepare.mesh]\ncommand = 'echo $RANDOM >m'\n[run]\nneeds = ['mesh']\ncommand = 'true'\nmatrix.threads = [1, 2]",
    );
    assert!(!study.ok("run study.toml --only threads==1").stderr.contains("mixed_provenance"));
    study.ok("clean study.toml");
    study
        .ok("resume study.toml")
        .says("1 prepare step `mesh` to do, its folder, or one that it needs, was removed or moved");
    assert!(
        study.view("runs")[0]["warnings"]
            .to_string()
            .contains("the folder of `mesh`, which was made more than once")
    );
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
