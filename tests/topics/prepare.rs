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
    study.ok("run study.toml --site far --detach").says(": 6 prepare steps, 2 builds, 8 runs.");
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
