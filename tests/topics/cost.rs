//! Costs, predictions, trade-offs and `stop_below`.

use serde_json::Value;

use crate::support::lab::Lab;
use crate::support::{Study, wait_until};

/// `rows` gives the lines of a table that has these columns.
fn imported(spec: &str, columns: &str, rows: impl IntoIterator<Item = String>) -> Study {
    let study = Study::new(spec);
    study.write("t.csv", &format!("{columns}\n{}\n", Vec::from_iter(rows).join("\n")));
    study.ok("import study.toml t.csv");
    study
}

fn minutes_on(nodes: f64) -> f64 {
    3.0 + 1216.0 / nodes
}

/// 32 nodes take 41 minutes.
fn proposal() -> Study {
    let rows = [2.0, 4.0, 8.0, 16.0, 32.0].map(|nodes| format!("{nodes},128,4,{}", minutes_on(nodes)));
    imported("metrics.time.unit = 'min'", "nodes,ranks_per_node,gpus,time", rows)
}

fn predicted(study: &Study, at: &str) -> Vec<Value> {
    study.ok(&format!("predict study.toml --at {at} --format json")).json().as_array().unwrap().clone()
}

fn number(row: &Value, field: &str) -> f64 {
    row[field].as_f64().unwrap_or_else(|| panic!("no {field} in {row}"))
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found / expected - 1.0).abs() <= tolerance, "{found} is not {expected}");
}

fn finding(study: &Study, kind: &str) -> Option<Value> {
    study.view("findings").into_iter().find(|row| row["kind"] == kind)
}

#[test]
fn a_prediction_has_its_range_and_its_costs() {
    let study = proposal();
    let rows = predicted(&study, "nodes=128,64");
    for (row, nodes) in rows.iter().zip([64.0, 128.0]) {
        assert_eq!((number(&row["params"], "nodes"), number(row, "reach")), (nodes, nodes / 32.0));
        assert_near(number(row, "predicted"), minutes_on(nodes), 0.08);
        assert!(number(row, "low") < minutes_on(nodes) && minutes_on(nodes) < number(row, "high"));
        assert_near(number(row, "node_hours"), nodes * number(row, "predicted") / 60.0, 1e-9);
        assert_near(number(row, "node_hours_high"), nodes * number(row, "high") / 60.0, 1e-9);
        assert_near(number(row, "core_hours"), 128.0 * number(row, "node_hours"), 1e-9);
        assert_near(number(row, "gpu_hours"), 4.0 * number(row, "node_hours"), 1e-9);
        assert_eq!(row["measure_next"], Value::Null);
    }
    assert_near(
        number(&predicted(&study, "ranks=16384")[0], "node_hours"),
        number(&rows[1], "node_hours"),
        1e-9,
    );
    assert_near(number(study.view("scaling").last().unwrap(), "node_hours"), 32.0 * 41.0 / 60.0, 1e-9);

    let sentence = "32 nodes take 41 min and 87 GPU-hours; 128 nodes would take ";
    assert!(finding(&study, "cost").unwrap()["text"].as_str().unwrap().starts_with(sentence));
    assert!(study.ok("predict study.toml --at nodes=128").stdout.contains(sentence));
    study.ok("predict study.toml --at nodes=128 -o cost.tex");
    let table = study.read("cost.tex");
    assert!(table.starts_with(r"\begin{tabular}{rrrr") && table.contains(r"& node\_hours &"), "{table}");
}

#[test]
fn a_prediction_that_cannot_be_made_or_used_says_so() {
    let study = proposal();
    study.ok("predict study.toml --at nodes=2048").says("too wide to use. Measure nodes=256 next");
    for (arguments, why) in [
        ("nodes=64,2049", "measure 33 or more first"),
        ("nodes=1", "begins at nodes=2"),
        ("nodes=64 --only 'nodes < 8'", "has results at 2 sizes"),
        ("nodes=6.5", "whole number"),
        ("nodes=nan", "not a positive number"),
        ("node=64", "nodes"),
        ("threads=4", "no curve along threads"),
    ] {
        study.scalerun(&format!("predict study.toml --at {arguments}")).exits(2).says(why);
    }
}

#[test]
fn weak_scaling_rates_and_problem_sizes_follow_their_own_laws() {
    let sizes = [1.0, 2.0, 4.0, 8.0, 16.0];
    let curve = |spec: &str, columns: &str, law: fn(f64) -> f64| {
        imported(spec, columns, sizes.map(|size| format!("{size},{}", law(size))))
    };
    let weak =
        curve("metrics.time.unit = 's'\nanalyze.scaling = 'weak'", "ranks,time", |p| 100.0 + 5.0 * p.log2());
    let row = &predicted(&weak, "ranks=64")[0];
    assert_near(number(row, "predicted"), 130.0, 0.08);
    // The table does not say on how many nodes the ranks were.
    assert_eq!(row["node_hours"], Value::Null);
    assert_near(number(row, "core_hours"), 64.0 * number(row, "predicted") / 3600.0, 1e-9);

    for scaling in ["weak", "strong"] {
        let spec = format!("metrics.speed.unit = 'GFLOP/s'\nanalyze.scaling = '{scaling}'");
        let row = &predicted(&curve(&spec, "nodes,speed", |p| 50.0 * p), "nodes=64")[0];
        assert_near(number(row, "predicted"), 3200.0, 0.01);
        assert!(number(row, "low") < 3200.0 && row["node_hours"].is_null());
    }

    let cubic = curve("metrics.time.unit = 's'\nanalyze.workload = ['n']", "n,time", |n| n.powi(3));
    assert_near(number(&predicted(&cubic, "n=32")[0], "predicted"), 32768.0, 0.1);
    let tuned = curve("metrics.time.unit = 's'", "block,time", |block| 10.0 / block);
    tuned.scalerun("predict study.toml --at block=32").exits(2).says("neither a resource nor a workload");
}

#[test]
fn costs_follow_the_whole_run_and_only_known_resources() {
    let rows = |more: &'static str| [1.0, 2.0, 4.0].map(move |size| format!("{size},{}{more}", 8.0 / size));
    let study =
        imported("metrics.time.unit = 's'\nanalyze.metric = 'time'", "threads,time,wall_time", rows(",100"));
    let row = &predicted(&study, "threads=8")[0];
    assert!(number(row, "high") < 2.0 && number(row, "seconds_high") > 100.0);
    let measured = &predicted(&study, "threads=4")[0];
    assert!(number(measured, "low") < 2.0 && 2.0 < number(measured, "high"));

    let days = imported("metrics.time.unit = 'days'", "nodes,time", rows(""));
    assert_near(number(&days.view("scaling")[0], "node_hours"), 8.0 * 24.0, 1e-9);
    let own = imported("metrics.time.unit = 's'\nanalyze.over = 'p'", "p,time", rows(""));
    assert_eq!(predicted(&own, "p=8")[0]["core_hours"], Value::Null);

    let slip = Study::new("metrics.time.unit = 's'\nanalyze.cost = 'tme'");
    slip.write("t.csv", "nodes,time\n1,8\n2,4\n");
    slip.scalerun("import study.toml t.csv").exits(2).says("tme");
}

#[test]
fn a_figure_goes_on_inside_its_range_and_takes_its_axes_titles() {
    let study = proposal();
    for y in ["time", "node_hours", "speedup", "efficiency"] {
        study.ok(&format!(
            "plot study.toml --y {y} --predict nodes=128 --x-title Knoten --y-title Wert -o a.svg"
        ));
        let figure = study.read("a.svg");
        for text in ["Knoten", "Wert", "predicted", ">128<", "fill-opacity=\"0.16\""] {
            assert!(figure.contains(text), "{y} lacks {text}");
        }
    }
    study.ok("plot study.toml --y node_hours -o b.svg");
    assert!(!study.read("b.svg").contains("predicted"));
    study.scalerun("plot study.toml --predict nodes=16 -o c.svg").exits(2).says("measured up to nodes=32");
}

#[test]
fn a_little_more_time_for_much_less_energy_is_named_and_noise_is_not() {
    let clocks = |saving: f64| {
        let points =
            [(3.0, 100.0, 1000.0), (2.5, 102.0, 1000.0 - saving), (2.0, 120.0, 700.0), (1.5, 160.0, 750.0)];
        let rows = points.into_iter().flat_map(|(ghz, time, joules)| {
            [-1.0, 0.0, 1.0].map(|noise| format!("{ghz},{},{}", time + noise / 10.0, joules + 20.0 * noise))
        });
        let spec = "metrics = { time.unit = 's', joules.unit = 'J' }\nanalyze = { metric = 'time', cost = 'joules' }";
        imported(spec, "ghz,time,joules", rows)
    };
    let study = clocks(200.0);
    let front = study.view("tradeoffs");
    assert_eq!(Vec::from_iter(front.iter().map(|row| number(&row["params"], "ghz"))), [3.0, 2.5, 2.0]);
    assert_near(number(&front[1], "ratio"), 1.02, 1e-9);
    assert_near(number(&front[1], "cost_ratio"), 0.8, 1e-9);
    let text = finding(&study, "tradeoff").unwrap()["text"].to_string();
    assert!(text.contains("ghz=2.5 is 2% slower and saves 20%"), "{text}");
    study.ok("plot study.toml --x joules -o front.svg");
    assert!(
        ["joules (J)", "time (s)", "ghz=2.5", "front"].iter().all(|it| study.read("front.svg").contains(it))
    );
    study.ok("report study.toml -o r.html");
    assert!(study.read("r.html").contains("time against joules"));

    assert_eq!(finding(&clocks(20.0), "tradeoff"), None);
    let slip = Study::new("run.command = 'true'\nanalyze.cost = 'node_hour'");
    slip.scalerun("plan study.toml").exits(2).says("node_hours");
}

/// `times` has the seconds that 1, 2, 4, 8 and 16 workers report. Their efficiency is 120 s ÷ workers ÷ that.
fn collapsing(times: &str, more: &str) -> Study {
    Study::new(&format!(
        r#"[run]
command = '''echo {{{{workers}}}} >>"$LEDGER"; r={{{{repeat}}}}; t=({times}); i=0; while ((1 << i < {{{{workers}}}})); do i=$((i + 1)); done; echo t=${{t[i]}}'''
stop_below = "30%"
matrix.workers = [16, 8, 4, 2, 1]
{more}
[metrics]
t = {{ regex = 't=(\S+)', unit = "s" }}
[analyze]
metric = "t"
over = "workers"
"#
    ))
}

#[test]
fn the_sizes_beyond_a_collapse_are_skipped_until_the_limit_is_lowered() {
    let study = collapsing("120 60 120 120 120", "repeat = 2");
    study.ok("run study.toml").says("4 skipped").says("A lower `stop_below` runs them");
    assert_eq!(study.ledger()[4..], ["4", "4"]);
    assert_eq!(study.take_ledger(), ["1", "1", "2", "2", "4", "4"]);
    assert_eq!(study.states(), "skipped=4 succeeded=6");
    let skipped = study.ok("results study.toml --view runs --format json --only 'workers == 16'").json();
    assert_eq!(skipped[0]["state"], "skipped");
    study.ok("resume study.toml");
    assert_eq!(study.ok("plan study.toml --json").json()["pending_runs"], 0);

    study.edit("30%", "20%");
    study.ok("run study.toml");
    assert_eq!(study.take_ledger(), ["8", "8"]);
    study.edit("20%", "90%");
    study.ok("run study.toml");
    assert_eq!(study.states(), "skipped=2 succeeded=8");
    study.edit("90%", "100%");
    study.scalerun("run study.toml").exits(2).says("under 100%");
}

#[test]
#[ignore = "needs Slurm and sshd; run tests/run"]
fn a_curve_stops_in_a_queue_too_and_its_plan_has_node_hours() {
    let lab = Lab::up(&[]);
    let study = lab.serve(collapsing("120 600 600 600 600", "repeat = 2\ntimeout = '1m'"));
    assert!(number(&study.ok("plan study.toml --site slurm --json").json(), "node_hours_max") >= 10.0 / 60.0);
    study.ok("run study.toml --site slurm").says("6 skipped");
    assert_eq!(study.take_ledger(), ["1", "1", "2", "2"]);
}

#[test]
fn one_unlucky_run_stops_no_curve() {
    for (times, repeat, states) in [
        ("120 60 $((r == 1 ? 9000 : 30)) 15 8", 2, "succeeded=10"),
        ("120 60 9000 15 8", 1, "succeeded=5"),
        ("120 60 120 120 120", 1, "skipped=1 succeeded=4"),
    ] {
        let study = collapsing(times, &format!("repeat = {repeat}"));
        study.ok("run study.toml");
        assert_eq!(study.states(), states, "{times}");
    }
}

#[test]
fn a_stopped_curve_resumes_and_waits_only_for_what_is_selected() {
    let study = collapsing("120 60 120 120 120", "repeat = 2");
    study.ok("run study.toml --detach").says("each further size");
    wait_until("the first two sizes have ended", || study.states() == "pending=6 succeeded=4");
    study.ok("resume study.toml");
    assert_eq!(study.take_ledger(), ["1", "1", "2", "2", "4", "4"]);

    let alone = collapsing("120 60 120 120 120", "");
    alone.ok("run study.toml --only 'workers == 8'");
    assert_eq!(alone.ledger(), ["8"]);
}

#[test]
fn each_curve_stops_for_itself() {
    let study = collapsing("120 60 $(({{slow}} ? 120 : 30)) 15 8", "repeat = 2\nmatrix.slow = [0, 1]");
    study.ok("run study.toml");
    let runs = study.view("runs");
    let skipped =
        Vec::from_iter(runs.iter().filter(|run| run["state"] == "skipped").map(|run| &run["params"]));
    assert!(skipped.len() == 4 && skipped.iter().all(|it| it["slow"] == 1 && number(it, "workers") > 4.0));
}

#[test]
fn a_plan_gives_the_likely_cost_from_finished_runs() {
    let study = Study::new(
        r#"run = { command = 'echo t=$((3600 * {{n}}))', timeout = "10h", matrix.n = [1, 2, 3] }
metrics.t = { regex = 't=(\S+)', unit = "s" }
analyze = { metric = "t", workload = ["n"] }"#,
    );
    assert_eq!(study.ok("plan study.toml --json").json().get("core_hours_likely"), None);
    study.ok("run study.toml");
    study.edit("matrix.n = [1, 2, 3]", "repeat = 2, matrix.n = [1, 2, 3, 6]");
    let plan = study.ok("plan study.toml --json").json();
    assert_eq!((number(&plan, "core_hours_max"), number(&plan, "estimated_runs")), (50.0, 5.0));
    assert_near(number(&plan, "core_hours_likely"), 1.0 + 2.0 + 3.0 + 2.0 * 6.0, 0.05);
    assert!(study.ok("plan study.toml").stdout.contains("Likely 18."));

    let capped = study.ok("plan study.toml --json --set \"run.timeout='1h'\"").json();
    assert_eq!(number(&capped, "core_hours_likely"), 5.0);

    study.edit("repeat = 2", "matrix.gpus = [4], repeat = 2");
    assert_eq!(study.ok("plan study.toml --json").json()["gpu_hours_max"], 8.0 * 10.0 * 4.0);
}

#[test]
fn a_prediction_over_all_gpus_is_that_over_their_nodes() {
    let study = proposal();
    let hours = |size: &str| number(&predicted(&study, size)[0], "gpu_hours");
    assert_near(hours("total_gpus=256"), hours("nodes=64"), 0.01);
}
