//! One study for every machine: a site's values, included files, `--set` and references.

use serde_json::json;

use crate::support::Study;
use crate::support::lab::Lab;

fn column(study: &Study, view: &str, pointer: &str) -> serde_json::Value {
    study.view(view).iter().map(|row| row.pointer(pointer).cloned().unwrap_or_default()).collect()
}

const SIZED: &str = r#"
[run]
command = "echo v={{n}}"
timeout = "1m"
matrix.threads = { from = 1, to = "site.cores // 2", factor = 2 }
derive.n = "site.base.size * threads"

[metrics]
v.regex = 'v=(\d+)'

[sites.local.params]
cores = 9
base.size = 10
"#;

#[test]
fn declared_values_reach_ranges_expressions_and_placeholders() {
    let study = Study::new(SIZED);
    study.ok("plan study.toml").says("site.cores = 9, site.base.size = 10");
    study.ok("run study.toml");
    assert_eq!(study.values("v"), [10.0, 20.0, 40.0]);
    study.edit("base.size = 10", "");
    study
        .scalerun("plan study.toml")
        .exits(2)
        .says("site local has no value `base.size`")
        .says("[sites.local.params]")
        .says("study.toml:6");
    study.write("../config/scalerun/sites.toml", "sites.local.params = { cores = 2, base.size = 10 }");
    study.ok("plan study.toml").says("Nothing to run");
    study.edit("site.cores", "site.coers");
    study.scalerun("plan study.toml").exits(2).says("did you mean `site.cores`");
}

#[test]
fn this_machines_values_are_detected_and_stored() {
    let study =
        Study::new("[run]\ncommand = 'cat deck >>\"$LEDGER\"'\nfiles.deck.template = 'deck'\nmatrix.n = 1");
    study.write("deck", "{{site.name}} {{site.sockets}} {{site.nodes}} {{site.gpus}} {{site.numa_nodes}}\n");
    study.write("sys/devices/system/node/node0/x", "");
    study.write("sys/devices/system/node/node1/x", "");
    let sysfs = study.dir.join("sys").display().to_string();
    let study = study.with_env("SCALERUN_SYSFS", &sysfs).with_env("CUDA_VISIBLE_DEVICES", "4,5,6");
    study.ok("run study.toml");
    let study = study.with_env("CUDA_VISIBLE_DEVICES", "4");
    study.ok("resume study.toml --add n=2");
    study.ok("plan study.toml").says("site.gpus = 3 (detected)").says("Nothing to run");
    assert_eq!(study.ledger(), ["local 1 1 3 2"; 2]);
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn under_slurm_the_values_are_those_of_the_partitions_nodes() {
    let lab = Lab::up(&["--gpus", "--set", "PartitionName=thin Nodes=n1,n2"]);
    let mut study = lab.serve(Study::new(
        "[run]\ncommand = 'echo {{site.cores}} {{site.memory}} {{site.gpus}} {{site.nodes}} {{site.numa_nodes}}'\ntimeout = '1m'\n\
         matrix = { ranks = [8, 9], threads = [1, 2], nodes = 'auto' }\nwhere = 'nodes <= site.nodes'\n\
         [sites.lab]\nscheduler = 'slurm'\npartition = 'thin'",
    ));
    let values = &study.ok("plan study.toml --site lab --json").json()["site_values"];
    assert_eq!(
        json!(["cores", "memory", "gpus", "nodes"].map(|name| &values[format!("site.{name}")])),
        json!([8, 8192, 4, 2])
    );
    assert!(values["site.numa_nodes"].as_u64().unwrap() >= 1);
    let plan = study.ok("plan study.toml --site lab").says("3 points");
    plan.says("ranks=8 threads=1 nodes=1")
        .says("ranks=8 threads=2 nodes=2")
        .says("ranks=9 threads=1 nodes=2");
    // The lab's nodes are all alike, so this one stands in for another kind.
    study.stand_in(
        "sinfo",
        r#"/usr/bin/sinfo "$@"; [[ $* != *Host* ]] || echo 'Host|fat|thin|2|3|1|99|(null)|idle|big'"#,
    );
    study.scalerun("plan study.toml --site lab").exits(2).says("from 6 to 8 cores");
}

const COMMON: &str = r#"
name = "common"

[build]
source = ["make.sh", "parts/value"]
command = "sh make.sh"

[run]
command = "made=$(cat {{build_dir}}/made); echo v=$((made + $(cat data/offset) + {{n}}))"
inputs = "data/offset"
matrix.n = [1, 2]

[metrics]
v.regex = 'v=(\d+)'
"#;

fn including() -> Study {
    let study = Study::new("include = ['../group/common.toml']\nrun.matrix.n = [3, 4]");
    study.write("../group/common.toml", COMMON);
    study.write("../group/make.sh", "cp parts/value made");
    study.write("../group/parts/value", "100");
    study.write("../group/data/offset", "10");
    study.write("data/offset", "90");
    study
}

#[test]
fn an_included_file_brings_its_own_paths_and_resume_needs_neither_it_nor_set() {
    let study = including();
    study.ok("run study.toml --set 'run.matrix.n=[5, 6]' --set run.repeat=2 --only n==5");
    std::fs::remove_dir_all(study.dir.with_file_name("group")).unwrap();
    study.ok("resume study.toml");
    assert_eq!(study.values("v"), [115.0, 115.0, 116.0, 116.0]);
    let report = study.read("campaigns/study/local/report.html");
    assert!(report.contains("run.repeat=2") && report.contains("parts/value"));
}

#[test]
fn errors_point_into_the_included_file_or_at_the_flag() {
    let study = including();
    study
        .scalerun("plan study.toml --set run.repaet=2")
        .exits(2)
        .says("--set:1")
        .says("did you mean `repeat`");
    study.scalerun("plan study.toml --set run.timeout=2h").exits(2).says("text needs quotes");
    study.write("../group/common.toml", &COMMON.replace("inputs", "imputs"));
    study.scalerun("plan study.toml").exits(2).says("common.toml:10").says("did you mean `inputs`");
    study.write("../group/common.toml", "include = 'more/other.toml'");
    study.write("../group/more/other.toml", "include = '../common.toml'");
    study
        .scalerun("plan study.toml")
        .exits(2)
        .says("cycle: study.toml → ../group/common.toml → ../group/more/other.toml → ../group/common.toml");
    study.edit("common", "absent");
    study.scalerun("plan study.toml").exits(2).says("study.toml:1").says("cannot read");
}

#[test]
fn a_reference_judges_each_points_interval_and_drops_no_run() {
    let study = Study::new(
        r#"
        [run]
        command = "echo bw=$(({{mean}} + {{spread}} * ({{repeat}} - 2)))"
        repeat = 3
        matrix.kind = { good = { mean = 1000, spread = 1 }, noisy = { mean = 1000, spread = 40 }, slow = { mean = 900, spread = 1 } }
        [metrics]
        bw = { regex = 'bw=(\d+)', better = "higher", unit = "MB/s", reference = { value = "site.bw", within = "5%" } }
        wall_time.reference = { value = "60 if kind == 'good' else none", above = "0%" }
        [sites.local.params]
        bw = 1000
        "#,
    );
    study
        .scalerun("run study.toml")
        .exits(1)
        .says("1 of 4 references is missed: bw is 900.0 MB/s at kind=slow, 10% below 1000 MB/s");
    assert_eq!(column(&study, "references", "/verdict"), json!(["met", "inconclusive", "missed", "met"]));
    assert_eq!((study.states(), study.values("bw").len()), ("succeeded=9".to_owned(), 9));
    study.scalerun("run study.toml").exits(1);
    study.scalerun("run study.toml --only 'mean == 1000'").exits(4);
    study.ok("run study.toml --only 'mean == 1000' --no-strict");
    study.ok("run study.toml --only \"kind == 'good'\"");
    study.edit("within = \"5%\"", "below = \"25%\"");
    study.ok("run study.toml").says("The references are met by all 4 results.");
    study.edit("wall_time.reference", "wall_tmie.reference");
    study.scalerun("plan study.toml").exits(2).says("did you mean `wall_time`");
}

#[test]
fn other_exit_statuses_and_a_line_in_a_file_can_mean_success() {
    let study = Study::new(
        r#"
        [run]
        command = "sh -c 'echo {{word}} >rsl.$$; exit {{status}}'"
        success_codes = [2, 3]
        warmup = 1
        matrix.end = { a = { status = 2, word = "DONE" }, b = { status = 3, word = "no" }, c = { status = 0, word = "DONE" }, d = { status = 4, word = "DONE" } }
        [analyze]
        expect = [{ regex = "^DONE$", file = "rsl.*" }]
        "#,
    );
    study
        .scalerun("run study.toml")
        .exits(1)
        .says("rsl.* does not contain `^DONE$`")
        .says("not among success_codes");
    assert_eq!(column(&study, "runs", "/state"), json!(["succeeded", "invalid", "failed", "failed"]));
    study.edit("sh -c", "grep -q x /absent; sh -c");
    study.scalerun("plan study.toml").exits(2).says("must be a single command").says("study.toml:3");
}

#[test]
#[ignore = "needs Slurm and MPI; run tests/run"]
fn the_portable_experiment_runs_unchanged_here_and_in_the_lab() {
    let lab = Lab::up(&["--cpus", "2"]);
    let study = lab.serve(Study::experiment("portable"));
    for site in ["local", "slurm"] {
        // Whether a busy machine meets its reference is not for a test to say.
        study
            .scalerun(&format!("run study.toml --site {site} --set run.repeat=1"))
            .says("== case bandwidth ==")
            .says("== case weak ==");
        let runs = study.ok(&format!("results study.toml --site {site} --view runs --format json")).json();
        assert!(runs.as_array().unwrap().iter().all(|run| run["state"] == "succeeded"), "{runs}");
        let references =
            study.ok(&format!("results study.toml --site {site} --view references --format json")).json();
        assert_eq!(references.as_array().unwrap().len(), 1);
    }
}

#[test]
fn matches_can_be_counted() {
    let study = Study::new(
        "run.command = 'echo step a; echo step b'\nmetrics.steps = { regex = '^(step)', pick = 'count' }",
    );
    study.ok("run study.toml");
    assert_eq!(study.values("steps"), [2.0]);
}

#[test]
fn a_sites_value_can_be_an_axis_or_one_of_its_values() {
    let study = Study::new(
        r#"
        [run]
        command = "echo v={{a}}{{b}}"
        matrix = { a = [1, "site.one", "site.two"], b = "site.sizes" }
        [metrics]
        v = { regex = 'v=(\d+)', reference = { value = "1 if a == 9 else none", within = "1%" } }
        [sites.local.params]
        one = 1
        two = 2
        sizes = [3, 4]
        "#,
    );
    study
        .ok("plan study.toml --set sites.local.params.sizes=[1,2,3,4,5,6,7,8,9,10]")
        .says("[1,2,3,4,5,6,7,8] and 2 more");
    study.ok("run study.toml").says("The reference of v is judged at no point");
    assert_eq!(study.values("v"), [13.0, 14.0, 23.0, 24.0]);
}
