//! What holds for every view, and the table that closes a run.

use clap::ValueEnum;

use super::*;
use crate::analysis::closing_table;
use crate::model::state::State;

#[test]
fn awkward_numbers_never_panic_or_print_as_nan() {
    let mut noise = Noise::new(1);
    let awkward = [0.0, -0.0, -1.0, 1.0, 1.0, 2.0, 1e-300, 1e300, f64::MAX, f64::MIN_POSITIVE];
    for trial in 0..150 {
        let mut pick = || awkward[noise.between(0.0, 10.0) as usize];
        let study =
            Study::new().names("flags", &["a", "b"]).numbers("threads", [1, 2, 4, 8]).repeat(1 + trial % 5);
        let mut dataset = study.metric(if trial % 2 == 0 { "wall_time" } else { "fom" }).measure(|_, _| {
            let counter =
                |event, count| Measurement::new("counter", count, None).labelled("event", Value::text(event));
            let thread = Measurement::new("thread_time", pick(), None);
            let values = vec![
                time(pick()),
                rate("fom", pick()),
                counter("cycles", pick()),
                counter("x", pick()),
                thread,
            ];
            if pick() == 2.0 { Vec::new() } else { values }
        });
        if trial % 3 == 0 {
            dataset = in_jobs(dataset, "a", |_, repeat| repeat / 2);
        }
        if trial % 7 < 2 {
            dataset = with_median(dataset);
        }
        annotate(&mut dataset);
        let tables =
            View::value_variants().iter().map(|&view| table(view, &dataset)).chain([closing_table(&dataset)]);
        let text: String = tables
            .map(|table| written(&table, Format::Csv))
            .chain(findings(&dataset))
            .chain(doubts(&dataset))
            .chain([super::text(&compare(&dataset, &dataset, 0.05), Format::Table)])
            .collect();
        assert!(!text.contains("NaN") && !text.contains("inf"), "{text}");
    }
}

#[test]
fn a_view_without_rows_blames_the_runs_when_none_succeeded() {
    let failed = Study::new().numbers("threads", [1, 2]).measure(|_, _| Vec::new());
    let mut waiting = failed.clone();
    waiting.points[0].runs[0].outcome.state = State::Queued;
    waiting.points[1].runs[0].outcome.state = State::Pending;
    for &view in View::value_variants()
        .iter()
        .filter(|view| ![View::Runs, View::Search, View::Importance].contains(view))
    {
        let why = "No run has succeeded: 2 failed. `scalerun logs --failed` shows why.";
        assert_eq!(table(view, &failed).notes, [why], "{view:?}");
        assert_eq!(table(view, &waiting).notes, ["No run has ended yet: 1 pending, 1 queued."], "{view:?}");
    }
}

#[test]
fn a_view_without_rows_advises_a_profiler_only_when_none_has_failed() {
    let dataset = Study::new()
        .names("profiler", &["none", "perf-record"])
        .measure(|point, _| Vec::from_iter(is(point, "profiler", "none").then(|| time(1.0))));
    let why = "No run under perf-record has succeeded: 1 failed. `scalerun logs --failed` shows why.";
    assert_eq!(table(View::Hotspots, &dataset).notes, [why]);
    assert_says(&table(View::Variants, &dataset).notes[..1], "No run at 1 of 2 points has succeeded");
    assert_says(&table(View::Hotspots, &amg()).notes, "add a profiler");
}

#[test]
fn runs_carry_their_provenance() {
    assert_eq!(
        rows(View::Runs, &amg())[0],
        json!({
            "params": { "ranks": 2, "threads": 1 }, "repeat": 1, "attempts": 1, "state": "succeeded", "reason": null,
            "exit_code": 0, "dir": "/campaign/runs/1", "command": "./solver", "env": {}, "modules": [],
            "binary_digest": "b1", "commit": null, "dirty": null, "host": "node1", "cpu_model": "Example 9000", "started": "2023-11-14T22:13:21.000000Z",
            "ended": "2023-11-14T22:13:21.500000Z", "jobs": 1, "facts": {}, "excluded": false, "warnings": [],
        })
    );
}

#[test]
fn rows_name_their_campaign_and_superseded_points_stay_off_curves() {
    let mut edited = Dataset { site: "cluster".into(), ..amg() };
    edited.points[7].superseded = true;
    assert_eq!(rows(View::Scaling, &edited).len(), 7);
    let rows: Vec<Json> = serde_json::from_str(&written(
        &crate::output::views::view_of_campaigns(View::Summary, &[vec![amg()], vec![edited]]),
        Format::Json,
    ))
    .unwrap();
    assert_eq!((&rows[0]["campaign"], &rows[0]["superseded"]), (&json!("study/local"), &json!(false)));
    assert_eq!((&rows[15]["campaign"], &rows[15]["superseded"]), (&json!("study/cluster"), &json!(true)));
}

#[test]
fn the_closing_table_has_a_line_for_each_point() {
    let dataset = Study::new().numbers("threads", [1, 2, 4]).repeat(5).measure(|point, repeat| {
        Vec::from_iter(
            (point.shape.threads < 4).then(|| time(jitter(repeat) * (0.25 + 1.0 / number(point, "threads")))),
        )
    });
    let expected = "\
metric: wall_time, unit: s, better: lower, baseline: threads=1

threads    mean      95% interval  n  speedup  efficiency
-------  ------  ----------------  -  -------  ----------
      1   1.250    1.248 to 1.252  5        1      100.0%
      2  0.7500  0.7485 to 0.7515  5    1.667       83.3%
      4                            0
";
    assert_eq!(written(&closing_table(&dataset), Format::Table), expected);
}

#[test]
fn a_rate_has_one_mean_in_the_closing_table_and_the_findings() {
    let study = Study::new().numbers("threads", [1, 2]).metric("fom").repeat(2);
    let dataset = study.measure(|point, repeat| {
        vec![rate("fom", number(point, "threads") * if repeat == 1 { 120.0 } else { 80.0 })]
    });
    let table = written(&closing_table(&dataset), Format::Table);
    assert!(table.contains(" 96") && !table.contains(" 100 "), "{table}");
    assert_says(&findings(&dataset), "Baseline: 96");
}

#[test]
fn the_closing_table_says_when_ratios_use_another_mean() {
    let notes = |repeat| {
        let study = Study::new().names("flags", &["a", "b"]).metric("fom").repeat(repeat);
        closing_table(&study.measure(|_, repeat| vec![rate("fom", jitter(repeat))])).notes
    };
    assert_says(&notes(2), "harmonic mean");
    assert_eq!(notes(1), [""; 0]);
}

#[test]
fn the_closing_table_and_the_findings_stay_short() {
    let many = Study::new()
        .numbers("block", 0..50)
        .numbers("threads", 1..=20)
        .times(|point, _| 1.0 / number(point, "threads"));
    let table = closing_table(&many);
    assert_eq!(table.rows.len(), 48);
    assert_says(&table.notes, "first 48 of 1000 points");
    assert!(findings(&many).len() <= 5);
    let curves = Study::new().names("ucx", &["a", "b"]).metric("bandwidth");
    let curves = curves.measure(|_, _| {
        (0..30).map(|size| rate("bandwidth", 1.0).labelled("size", Value::Int(size))).collect()
    });
    let table = closing_table(&curves);
    assert_eq!(table.rows.len(), 4);
    assert_says(&table.notes, "Only some values of bandwidth");
}

#[test]
fn the_closing_table_sees_a_curve_beyond_the_points_that_it_shows() {
    let mut dataset = Study::new().numbers("threads", [1, 2]).numbers("block", 0..50).times(|_, _| 1.0);
    dataset.question.over = Some("cores".into());
    let notes = closing_table(&dataset).notes;
    assert!(!notes.concat().contains("No scaling curve"), "{notes:?}");
}
