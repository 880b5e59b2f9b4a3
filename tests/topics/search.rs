//! `[search]` on programs whose time is a formula, so that the right answer is known.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::lab::Lab;
use crate::support::{Study, signal, wait_until};

/// The best is opt=3 unroll=on block=16 with MODE=b: 1000 - 300 - 100 - 50. opt=broken does not build, and
/// `wrong` is quicker still, but fails the check.
const SPEC: &str = r#"
[build]
command = "echo build {{opt}} {{unroll}} >>$LEDGER; test {{opt}} != broken; echo $((-100 * {{gain}} - 100 * {{unroll}})) >gain"
matrix.opt = { 0 = { gain = 0 }, 2 = { gain = 2 }, 3 = { gain = 3 }, broken = { gain = 9 } }
matrix.unroll = [0, 1]

[run]
command = '''
echo run {{opt}} {{unroll}} {{block}} $MODE {{idle}} {{repeat}} >>$LEDGER
gain=$(<{{build_dir}}/gain)
distance=$(({{block}} - 16))
case $MODE in a) mode=0 ;; b) mode=-50 ;; wrong) mode=-400 ;; esac
echo time $((1000 + gain + mode + 3 * ${distance#-} + {{repeat}} * 7 % 5))
[[ $MODE == wrong ]] && echo error 1 || echo error 0
'''
where = "block != 12"
matrix.block = [4, 8, 12, 16, 32, 64]
matrix.env.MODE = ["a", "b", "wrong"]
matrix.idle = ["x", "y", "z"]

[metrics]
time = { regex = 'time (\d+)', unit = "ms" }
error = { regex = 'error (\d)' }

[analyze]
metric = "time"
checks = ["error == 0"]

[search]
budget = { runs = 60 }
"#;

fn is_best(row: &Value) -> bool {
    let params = &row["params"];
    [&params["opt"], &params["unroll"], &params["block"], &params["env.MODE"]]
        == [&json!("3"), &json!(1), &json!(16), &json!("b")]
}

fn assert_nothing_ran_twice(ledger: &[String]) {
    assert_eq!(BTreeSet::from_iter(ledger).len(), ledger.len(), "{ledger:?}");
}

#[test]
fn the_winner_is_confirmed_afresh_and_can_be_pasted() {
    let study = Study::new(SPEC);
    study
        .ok("plan study.toml")
        .says("A search among 432 settings, with a budget of 60 runs in at most 8 rounds");
    assert_eq!(study.ok("plan study.toml --json").json()["pending_runs"], 60);
    let said =
        study.ok("run study.toml").says("1.9× faster").says("most comes from").says("opt.3 = { gain = 3 }");
    assert!(!said.stderr.contains("round 9"), "{}", said.stderr);
    let (ledger, runs) = (study.take_ledger(), study.view("runs"));
    assert_nothing_ran_twice(&ledger);
    assert!(runs.len() <= 60 && runs.iter().all(|run| run["params"]["block"] != 12));

    let finalists = study.view("search");
    assert!(is_best(&finalists[0]) && finalists[0]["verdict"] == "better", "{finalists:?}");
    let baseline = finalists.last().unwrap();
    assert_eq!(
        [&finalists[0]["n"], &finalists[0]["mean"], &baseline["mean"], &baseline["baseline"]],
        [&json!(5), &json!(552.0), &json!(1038.0), &json!(true)]
    );
    let mut by_time = Vec::from_iter(runs.iter().filter(|run| !run["started"].is_null()));
    by_time.sort_by_key(|run| run["started"].as_str());
    for turn in by_time[by_time.len() - 20..].chunks(4) {
        assert_eq!(BTreeSet::from_iter(turn.iter().map(|run| run["params"].to_string())).len(), 4);
    }
    let importance = study.view("importance");
    let share =
        |axis: &str| importance.iter().find(|row| row["axis"] == axis).unwrap()["share"].as_f64().unwrap();
    assert!(share("opt") > 0.3 && share("idle") < 0.02, "{importance:?}");
    for view in ["scaling", "variants", "effects", "ranking"] {
        assert_eq!(
            study
                .ok(&format!("results study.toml --view {view} --format json"))
                .says("no full matrix")
                .json(),
            json!([])
        );
    }
    let report = study.read("campaigns/study/local/report.html");
    assert!(
        ["Best so far by round", "What mattered", "opt.3 = { gain = 3 }"]
            .iter()
            .all(|text| report.contains(text))
    );
    study.ok("plot study.toml -o finalists.svg");
    assert!(study.read("finalists.svg").contains("the baseline"));

    study.ok("run study.toml");
    study.ok("resume study.toml");
    study.ok("plan study.toml").says("Nothing to run");
    assert_eq!(study.take_ledger(), [""; 0], "failed settings get no new try");

    let kept = Vec::from_iter(
        SPEC.lines()
            .filter(|line| !["matrix.", "[search]", "budget"].iter().any(|start| line.starts_with(start))),
    );
    study.write(
        "best.toml",
        &format!("{}\n{}", kept.join("\n"), &said.stdout[said.stdout.find("# The winner").unwrap()..]),
    );
    study.ok("run best.toml").says("552");
}

#[test]
fn kills_change_nothing_and_a_larger_budget_goes_on() {
    let calm = Study::new(SPEC);
    calm.ok("run study.toml");
    let study = Study::new(SPEC);
    for lines in [1, 9, 14, 20, 27, 33, 50] {
        let running = study.start("run study.toml");
        wait_until("more has run", || study.ledger().len() >= lines);
        signal("KILL", &[running.pid()]);
        running.finish();
    }
    study.ok("resume study.toml");
    let first = study.take_ledger();
    assert_eq!(
        (&first, study.view("search")[0]["params"].clone()),
        (&calm.take_ledger(), calm.view("search")[0]["params"].clone())
    );

    let raised_by =
        |more: usize| format!("study.toml --set search.budget.runs={}", study.view("runs").len() + more);
    let planned = |more| study.ok(&format!("plan {} --json", raised_by(more))).json()["pending_runs"].clone();
    assert_eq!([planned(6), planned(7)], [0, 7]);
    study.ok(&format!("run {}", raised_by(6)));
    assert_eq!(study.take_ledger(), [""; 0]);

    study.ok("run study.toml --set search.budget.runs=90").says("to confirm the finalists");
    let second = study.take_ledger();
    assert!(!second.is_empty() && study.view("runs").len() <= 90);
    assert_nothing_ran_twice(&[first, second].concat());
    assert!(is_best(&study.view("search")[0]));

    study.edit("1000 +", "2000 +");
    study.ok("run study.toml").says("1552 ms");
    study.take_ledger();
    study.edit("2000 +", "1000 +");
    study.ok("run study.toml --set search.budget.runs=90").says(" 552");
    assert_eq!(study.take_ledger(), [""; 0]);
}

/// Only the baseline's run in the first round is far from the formula.
const ONE_OUTLIER: &str = r#"
[run]
command = "echo time $((1000 - 100 * {{a}} - 30 * {{b}} + 10 * {{c}} + ({{repeat}} == 1 && {{a}} + {{b}} + {{c}} == 0 ? 900 : {{repeat}} % 2)))"
matrix = { a = [0, 1, 2, 3], b = [0, 1, 2, 3], c = [0, 1, 2, 3] }
[metrics]
time = { regex = 'time (\d+)' }
[analyze]
metric = "time"
[search]
budget.runs = 60
"#;

#[test]
fn the_answer_is_about_the_fresh_runs_and_says_what_a_selection_leaves_out() {
    let study = Study::new(ONE_OUTLIER);
    assert!(!study.ok("run study.toml").stderr.contains("noisy"));
    assert!(study.view("search").iter().all(|row| row["warnings"] == json!([])));
    assert!(
        study.ok("results study.toml --view summary --metric time --format json").stdout.contains("noisy")
    );

    let selected = |only: &str| study.ok(&format!("results study.toml --only '{only}'"));
    let without_baseline = selected("a + b + c > 0").says("leaves out the fresh runs of the baseline");
    assert!(!without_baseline.stdout.contains("# The winner"));
    let only_baseline = selected("a + b + c == 0").says("`--only` leaves out 3 finalists");
    assert!(!only_baseline.stdout.contains("Nothing was shown"));
    study.ok("results study.toml --metric wall_time").says("chose its finalists by time");
}

fn flags(count: usize, command: &str, rest: &str) -> Study {
    let axes = String::from_iter((0..count).map(|flag| format!("matrix.f{flag} = [0, 1]\n")));
    Study::new(&format!(
        "[run]\ncommand = '{command}'\n{axes}{rest}\n[metrics]\ntime = {{ regex = 'time (\\d+)' }}\n[analyze]\nmetric = 'time'"
    ))
}

#[test]
fn a_space_beyond_any_matrix_is_searched_once_for_each_swept_value() {
    let over = Vec::from_iter((0..40).map(|flag| format!("f{flag}")));
    let command = "echo time $((1000 - 300 * ({{f7}} == {{kind}}) - 200 * {{f33}} + {{repeat}}))";
    let study =
        flags(40, command, &format!("matrix.kind = [0, 1]\n[search]\nover = {over:?}\nbudget.runs = 50"));
    study.ok("run study.toml --only 'kind == 1'").says("with kind=1 is 2.0× faster");
    assert!(study.ok("status").stdout.contains("rounds to come"));
    study.ok("run study.toml").says("# The winner with kind=0");
    for kind in [0, 1] {
        let best = study.view("search").into_iter().find(|row| row["params"]["kind"] == kind).unwrap();
        assert_eq!([&best["params"]["f7"], &best["params"]["f33"]], [kind, 1]);
    }
    assert_eq!(study.view("runs").len(), 100);
}

#[test]
fn without_a_gain_it_says_so_and_a_finalist_that_fails_afresh_does_not_win() {
    let study =
        flags(6, "echo time $((1000 + 100 * {{f0}} + {{repeat}} * 7 % 5))", "[search]\nbudget.runs = 30");
    assert!(
        !study
            .ok("run study.toml")
            .says("Nothing was shown to beat the baseline")
            .stdout
            .contains("# The winner")
    );

    let study = flags(
        1,
        "echo time $((1000 - 500 * {{f0}} + {{repeat}})); (({{f0}} == 0 || {{repeat}} != 5))",
        "[search]\nbudget.runs = 30",
    );
    study.ok("run study.toml").says("Every finalist but the baseline failed");
    assert_eq!(study.view("search")[1]["verdict"], "failed");

    let study =
        flags(3, "test -e $LEDGER.mended && echo time $((9 + {{repeat}}))", "[search]\nbudget.runs = 30");
    study.scalerun("run study.toml").exits(1);
    std::fs::write(format!("{}.mended", study.env["LEDGER"]), "").unwrap();
    study.ok("run study.toml");
}

#[test]
fn a_setting_that_is_far_too_slow_is_cut_short() {
    // The first round has seven runs, and the one after them hangs.
    let command = "echo >>$LEDGER; (($(wc -l <$LEDGER) != 8)) || sleep 100; echo time $((10 + {{repeat}}))";
    let study = flags(7, command, "[search]\nbudget.runs = 24");
    study.edit("metric = 'time'", "metric = 'wall_time'");
    study.ok("run study.toml").says("cut short by the search");
    assert_eq!(study.states(), "succeeded=23 timed_out=1");
}

#[test]
fn a_budget_in_core_hours_is_kept() {
    // 0.002 core-hours are 7.2 core-seconds, of which each run takes at least 0.2.
    let study = flags(
        8,
        "sleep 0.05; echo time $((10 - {{f1}}))",
        "matrix.threads = 4\n[search]\nbudget.core_hours = 0.002",
    );
    study.ok("run study.toml");
    assert!((12..=36).contains(&study.view("runs").len()));
}

#[test]
fn a_search_whose_first_round_spends_its_core_hours_still_confirms_a_winner() {
    let study =
        flags(8, "sleep 0.01; echo time $((1000 - 500 * {{f1}}))", "[search]\nbudget.core_hours = 0.000001");
    study.ok("run study.toml").says("Search round 2: 4 runs, to confirm the finalists");
    assert_eq!(study.view("search")[0]["mean"], 500.0);
    study.ok("resume study.toml");
    assert_eq!(study.states(), "succeeded=12");
}

#[test]
fn slips_are_named() {
    for (search, message) in [
        ("over = ['f00']\nbudget.runs = 30", "did you mean `f0`?"),
        ("budget = 120", "write budget = { runs = 120 }"),
        ("budget.runs = 5", "from 12 to 10000 runs"),
        ("budget.hours = 5", "unknown key `hours`"),
        ("over = []\nbudget.runs = 30", "nothing to search"),
    ] {
        flags(3, "true", &format!("[search]\n{search}"))
            .scalerun("plan study.toml")
            .exits(2)
            .says(message)
            .says("study.toml:");
    }
    flags(3, "true", "where = 'f0 > 1'\n[search]\nbudget.runs = 30")
        .scalerun("plan study.toml")
        .exits(2)
        .says("that `where` keeps");
    flags(3, "true", "where = 'fo > 1'\n[search]\nbudget.runs = 30")
        .scalerun("plan study.toml")
        .exits(2)
        .says("did you mean `f0`?");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn under_slurm_each_resume_submits_a_round_and_the_finalists_share_a_job() {
    let lab = Lab::up(&[]);
    let spec = "[run]\ncommand = 'echo time $((90 - 9 * {{a}} - {{b}} + {{repeat}} % 2))'\ntimeout = '20s'\nmatrix.a = [0, 1, 2, 3]\nmatrix.b = [0, 1, 2, 3, 4]\n\
                [metrics]\ntime.regex = 'time (\\d+)'\n[analyze]\nmetric = 'time'\n[search]\nbudget.runs = 27\n[sites.lab]\nscheduler = 'slurm'\npoll = '1s'";
    let study = lab.serve(Study::new(spec));
    study.ok("run study.toml --site lab --detach").says("each further round of the search");
    study.ok("status study.toml --watch").says("rounds to come");
    study.ok("resume study.toml --detach").says("Search round 2");
    study.ok("resume study.toml").says("a = 3");
    assert!(
        study.view("search").iter().all(|row| row["warnings"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["code"] != "one_allocation"))
    );
    assert!(std::fs::read_dir(study.dir.join("campaigns/study/lab/batches")).unwrap().count() <= 8);
}

fn formula(command: &str, regex: &str, budget: u32) -> Study {
    Study::new(&format!(
        "[run]\ncommand = '{command}'\nmatrix = {{ a = [3, 1, 2, 4], b = [1, 2, 3] }}\n[metrics]\n\
         v = {{ regex = '{regex}' }}\n[analyze]\nmetric = 'v'\n[search]\nbudget.runs = {budget}"
    ))
}

#[test]
fn a_setting_that_prints_only_the_cheap_end_of_a_curve_cannot_win() {
    let command =
        "echo s 1 $((10 + {{a}})); (({{a}} == 4)) || echo s 1000 $((1000 + 100 * {{a}} + 10 * {{b}}))";
    let study = formula(command, r"s (?<size>\d+) (?<value>\d+)", 24);
    study
        .ok("run study.toml")
        .says("lacks a value for some of the baseline's labels")
        .says("It changes a=1.");
}

#[test]
fn the_winner_may_be_zero_or_below() {
    for offset in [0, -12, -100] {
        let command = format!("echo v $(({offset} + 10 * (4 - {{{{a}}}}) + 5 * (3 - {{{{b}}}})))");
        let study = formula(&command, r"v (\S+)", 30);
        study.ok("run study.toml").says("It changes a=4 b=3.");
        assert_eq!(study.view("search")[0]["mean"], f64::from(offset));
    }
}

#[test]
fn a_budget_that_leaves_no_room_to_confirm_is_refused() {
    let study = formula("echo v {{a}}", r"v (\S+)", 40);
    study.ok("run study.toml --detach");
    study.scalerun("run study.toml --set search.budget.runs=12").exits(2).says("at least 16 runs");
    study.ok("run study.toml --set search.budget.runs=20").says("It changes a=1");
}
