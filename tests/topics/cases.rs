//! Cases: parts of one study that share its builds and are analysed alone.

use serde_json::json;

use crate::support::Study;

const SPEC: &str = r#"
[prepare.lib]
command = 'echo lib >>"$LEDGER"'

[build]
needs = ["lib"]
command = 'echo build {{opt}} >>"$LEDGER"; echo {{opt}} >opt'
matrix.opt = 2

[run]
command = "echo t=$(({{n}} / {{cores}})) opt=$(cat {{build_dir}}/opt)"
derive.n = "800"
matrix.threads = [1, 8]

[metrics]
t = { regex = 't=(\d+) ', unit = "s" }

[analyze]
metric = "t"

[cases.strong]

[cases.weak]
run.derive.n = "100 * cores"
run.repeat = 2
analyze.scaling = "weak"

[cases.flags]
build.matrix.opt = [2, 3]
run.matrix.threads = 1
metrics.level = { regex = 'opt=(\d)', better = "higher" }
analyze.metric = "level"
"#;

#[test]
fn cases_share_their_builds_and_each_gets_its_own_answer() {
    let study = Study::new(SPEC);
    study.ok("plan study.toml").says("6 points, 1 prepare step, 2 builds, 8 runs");
    let said = study.ok("run study.toml").says("== case weak ==");
    said.says("Scales well to 8 threads (8.0× faster")
        .says("Weak scaling holds to 8 threads (100% efficient)");
    assert_eq!(study.take_ledger(), ["build 2", "build 3", "lib"]);
    let scaling = Vec::from_iter(
        study.view("scaling").iter().map(|row| json!([row["params"]["case"], row["efficiency"]])),
    );
    assert_eq!(json!(scaling), json!([["strong", 1.0], ["strong", 1.0], ["weak", 1.0], ["weak", 1.0]]));
    assert_eq!(study.values("level"), [2.0, 3.0]);
    let effects = study.view("effects");
    assert_eq!(
        json!([effects[0]["params"]["case"], effects[0]["metric"], effects[0].get("campaign")]),
        json!(["flags", "level", null])
    );
    let report = study.read("campaigns/study/local/report.html");
    assert!(
        ["Case strong", "Case weak", "Case flags", "id=\"case2-scaling\""]
            .iter()
            .all(|part| report.contains(part))
    );
    study.ok("plan study.toml").says("Nothing to run");
}

#[test]
fn one_case_can_be_run_read_and_edited_alone() {
    let study = Study::new(SPEC);
    assert_eq!(study.ok("plan study.toml --case weak --json").json()["pending_runs"], 4);
    assert!(!study.ok("run study.toml --case weak").stdout.contains("case strong"));
    assert_eq!((study.take_ledger().len(), study.states()), (2, "pending=4 succeeded=4".to_owned()));
    study.ok("resume study.toml --add 'case = \"strong\", threads = 4'");
    assert_eq!(
        study
            .ok("results study.toml --case strong --view runs --format json")
            .json()
            .as_array()
            .unwrap()
            .len(),
        3
    );
    study.edit("100 * cores", "200 * cores");
    assert_eq!(study.ok("plan study.toml --json").json()["pending_runs"], 4);
    study.scalerun("results study.toml --case waek").exits(2).says("did you mean `weak`");
}

#[test]
fn two_campaigns_are_compared_case_by_case() {
    let study = Study::new(
        &SPEC.replace("{{cores}}))", "{{cores}} + {{repeat}}))").replace("repeat = 2", "repeat = 3"),
    );
    study.ok("run study.toml --dir a");
    study.ok("run study.toml --dir b --set 'cases.weak.run.command=\"echo t=20{{repeat}} .\"'");
    study.scalerun("compare a b").exits(1).says("2 regressions").says("in t of case weak");
    study.ok("compare a b --case strong --no-strict");
}

#[test]
fn a_slip_in_a_case_names_its_line_and_its_case() {
    for (old, new, words) in [
        ("analyze.scaling", "analyse.scaling", "did you mean `analyze`"),
        ("100 * cores", "100 * core", "in case weak: "),
        ("run.repeat = 2", "sites.x.poll = '1s'", "for the whole study"),
        ("matrix.threads = [1, 8]", "matrix.case = 1", "`case` is the case's name"),
    ] {
        Study::new(&SPEC.replace(old, new))
            .scalerun("plan study.toml")
            .exits(2)
            .says(words)
            .says("study.toml:");
    }
}
