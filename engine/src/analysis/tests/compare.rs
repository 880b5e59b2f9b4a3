//! Two campaigns against each other.

use super::*;
use crate::analysis::compare::compare_cases;
use crate::analysis::compare::undecided::Needed;
use crate::model::measure::Warning;

fn campaign(threads: &[i64], repeat: u32, factor: f64) -> Dataset {
    let study = Study::new().numbers("threads", threads.to_vec()).repeat(repeat);
    study.times(|point, repeat| factor * jitter(repeat) / number(point, "threads"))
}

#[test]
fn a_regression_is_significant_and_beyond_the_threshold() {
    let regressed = |repeat, factor, threshold| {
        compare(&campaign(&[1], repeat, 1.0), &campaign(&[1], repeat, factor), threshold).regressed()
    };
    assert!(regressed(5, 1.1, 0.05) && regressed(5, 1.03, 0.02));
    assert!(!regressed(5, 1.03, 0.05) && !regressed(5, 0.5, 0.05) && !regressed(1, 2.0, 0.05));
    let noisy = |mean: f64| Study::new().repeat(3).times(|_, repeat| mean + f64::from(repeat));
    assert!(!compare(&noisy(1.0), &noisy(2.0), 0.05).regressed());
}

#[test]
fn rates_regress_downwards_and_side_metrics_do_not_decide() {
    let campaign = |fom: f64, seconds: f64| {
        Study::new()
            .metric("fom")
            .repeat(5)
            .measure(|_, repeat| vec![rate("fom", fom * jitter(repeat)), time(seconds * jitter(repeat))])
    };
    assert!(compare(&campaign(10.0, 1.0), &campaign(9.0, 1.0), 0.05).regressed());
    let comparison = compare(&campaign(10.0, 1.0), &campaign(11.0, 2.0), 0.05);
    assert!(!comparison.regressed());
    let rows: Vec<Json> = serde_json::from_str(&text(&comparison, Format::Json)).unwrap();
    assert_eq!(field(&rows, "verdict"), json!(["better", "worse"]));
}

#[test]
fn points_match_whatever_the_order_of_their_axes_but_not_across_units() {
    let a = Study::new().numbers("ranks", [1, 2]).numbers("n", [3, 4]).times(|point, _| number(point, "n"));
    let study = Study::new().numbers("n", [4, 3]).numbers("ranks", [2, 1]).derive("new", |_| Value::Int(0));
    let comparison = compare(&a, &study.times(|point, _| number(point, "n")), 0.05);
    let rows: Vec<Json> = serde_json::from_str(&text(&comparison, Format::Json)).unwrap();
    assert_eq!(field(&rows, "ratio"), json!([1.0, 1.0, 1.0, 1.0]));
    let in_unit = |unit| Study::new().measure(|_, _| vec![Measurement::new("wall_time", 1.0, Some(unit))]);
    let comparison = compare(&in_unit("s"), &in_unit("ms"), 0.05);
    assert_says(
        &output::comparison_notes(&comparison, Format::Csv),
        "wall_time (ms) only in B; wall_time (s) only in A",
    );
    assert!(text(&comparison, Format::Table).starts_with("Nothing to compare"));
}

#[test]
fn markdown_gives_the_verdict_the_unmatched_and_what_differed() {
    let mut b = campaign(&[2, 4, 8], 5, 1.2);
    b.points[1].runs.clear();
    for origin in b.points[0].runs.iter_mut().filter_map(|run| run.outcome.provenance.as_mut()) {
        origin.env.insert("UCX_TLS".into(), "<tcp>".into());
    }
    let comparison = compare(&campaign(&[1, 2, 4], 5, 1.0), &b, 0.05);
    let expected = r"### 1 regression beyond 5% in 1 comparison

A is study/local\#1 and B is study/local\#2; each ratio is B over A.

threads: 2, metric: wall_time, unit: s

| mean_a | mean_b | ratio |   95% interval | verdict | regression |
| -----: | -----: | ----: | -------------: | ------- | ---------- |
| 0.5000 | 0.6000 | 1.200 | 1.197 to 1.203 | worse   | yes        |

### Unmatched

- threads=4: no successful run in B
- threads=8: only in B
- threads=1: only in A

### What differed

- env.UCX_TLS: (unset) → \<tcp\>
";
    assert_eq!(text(&comparison, Format::Markdown), expected);
    assert_says(&output::comparison_notes(&comparison, Format::Json), "Unmatched: threads=8: only in B");
}

#[test]
fn a_point_that_fails_in_b_is_a_regression_and_shows_in_every_format() {
    let b = Study::new()
        .numbers("threads", [1, 2])
        .repeat(5)
        .measure(|point, repeat| Vec::from_iter((point.shape.threads == 1).then(|| time(jitter(repeat)))));
    let comparison = compare(&campaign(&[1, 2], 5, 1.0), &b, 0.05);
    assert_eq!(comparison.conclusion(), Conclusion::Regression);
    let headline = "B fails at 1 point where A succeeded";
    for format in [Format::Table, Format::Markdown] {
        let text = text(&comparison, format);
        assert!(text.lines().next().unwrap().ends_with(headline), "{text}");
        assert!(text.contains("Failing in B\n\n- threads=2: 5 failed\n"), "{text}");
    }
    assert_says(&output::comparison_notes(&comparison, Format::Csv), headline);
    let rows: Vec<Json> = serde_json::from_str(&text(&comparison, Format::Json)).unwrap();
    assert_eq!(field(&rows, "n_b"), json!([0, 5]));
    assert_eq!((&rows[0]["mean_b"], &rows[0]["warnings"][0]["code"]), (&Json::Null, &json!("fails_in_b")));
    assert!(compare(&b, &b, 0.05).failing.is_empty());
}

#[test]
fn among_many_rows_people_see_only_the_changes() {
    let campaign = |slow: f64| {
        let study = Study::new().numbers("block", 0..200).repeat(5);
        study.times(|point, repeat| jitter(repeat) * if number(point, "block") == 150.0 { slow } else { 1.0 })
    };
    let markdown = text(&compare(&campaign(1.0), &campaign(1.5), 0.05), Format::Markdown);
    assert!(markdown.contains("block: 150") && markdown.contains("Not shown: 199 minor rows"), "{markdown}");
}

#[test]
fn a_slowdown_that_no_single_point_proves_is_a_regression_when_pooled() {
    let campaign = |factor: f64| {
        let study = Study::new().numbers("threads", [1, 2, 4, 8, 16, 32, 64]).repeat(2);
        study.times(|point, repeat| factor * (1.0 + 0.03 * f64::from(repeat)) / number(point, "threads"))
    };
    let comparison = compare(&campaign(1.0), &campaign(1.3), 0.05);
    assert!(comparison.regressed() && comparison.counts.regressions == 0);
    let said = text(&comparison, Format::Table);
    assert!(said.starts_with("A regression beyond 5%") && said.contains("B is 30% slower than A"), "{said}");
    let rows: Vec<Json> = serde_json::from_str(&text(&comparison, Format::Json)).unwrap();
    assert_eq!((&rows[0]["regression"], &rows[0]["pooled_regression"]), (&json!(false), &json!(true)));
    assert!(!compare(&campaign(1.0), &campaign(1.3), 0.4).regressed());
}

#[test]
fn no_regression_is_said_only_where_the_data_rule_one_out() {
    let noisy = |repeat| Study::new().repeat(repeat).times(|_, repeat| jitter(repeat).powi(25));
    let few = compare(&noisy(3), &noisy(3), 0.05);
    let said = text(&few, Format::Table);
    assert!(few.conclusion() == Conclusion::Inconclusive && said.starts_with("Inconclusive"), "{said}");
    let Some(Needed::Repeats(advised)) = few.needed else { panic!("{said}") };
    assert!(said.contains(&format!("About {advised} repeats a side would rule one out")), "{said}");
    let enough = compare(&noisy(advised as u32), &noisy(advised as u32), 0.05);
    assert!(
        enough.conclusion() == Conclusion::NoRegression
            && text(&enough, Format::Table).starts_with("No regression")
    );
    assert_eq!(compare(&noisy(1), &noisy(1), 0.05).conclusion(), Conclusion::Inconclusive);
}

#[test]
fn times_of_zero_neither_show_a_regression_nor_rule_one_out() {
    for (a, b) in [([0.0; 4], [0.0; 4]), ([0.0, 0.01, 0.01, 0.01], [0.09; 4])] {
        let comparison = compare(&sample(&a), &sample(&b), 0.05);
        assert!(comparison.conclusion() == Conclusion::Inconclusive, "{}", text(&comparison, Format::Table));
    }
}

#[test]
fn disturbed_runs_are_counted_under_the_verdict() {
    let (quiet, mut busy) = (campaign(&[1], 5, 1.0), campaign(&[1], 5, 1.2));
    assert_eq!(compare(&quiet, &busy, 0.05).caveats, []);
    busy.points[0].runs[1].warnings.push(Warning::new("disturbed", "it waited for a CPU"));
    let said = text(&compare(&quiet, &busy, 0.05), Format::Table);
    assert!(said.contains("0 of 5 runs in A and 1 of 5 in B were disturbed"), "{said}");
}

#[test]
fn people_see_both_values_of_an_ignored_parameter() {
    let [a, b] = [1, 2].map(|version| [Study::new().numbers("version", [version]).times(|_, _| 1.0)]);
    let comparison = compare_cases(
        &a,
        &b,
        Options { threshold: 0.05, ignored: &["version".into()], is_side_by_side: false },
    )
    .unwrap();
    for format in [Format::Table, Format::Markdown] {
        let said = text(&comparison, format);
        assert!(said.ends_with("- version: 1 → 2\n") && !said.contains("version: 2"), "{said}");
    }
    assert!(text(&comparison, Format::Json).contains(r#""params":{"version":2}"#));
}

#[test]
fn points_that_ignored_parameters_make_the_same_are_not_matched() {
    let study = Study::new().numbers("n", [1, 8]).derive("cells", |point| point.params["n"].clone());
    let same = [study.repeat(5).times(|point, repeat| jitter(repeat) * number(point, "n"))];
    let comparison = compare_cases(
        &same,
        &same,
        Options { threshold: 0.05, ignored: &["n".into(), "cells".into()], is_side_by_side: false },
    )
    .unwrap();
    assert_eq!((comparison.counts.compared, comparison.unmatched.len()), (0, 2));
    assert_says(
        &output::comparison_notes(&comparison, Format::Csv),
        "n=8 cells=8: several points of one campaign match it",
    );
}

#[test]
fn the_advised_repeats_suffice_for_every_row() {
    assert_eq!(Needed::Jobs(4).and(Needed::Repeats(200)), Needed::Jobs(200));
    assert_eq!(Needed::Repeats(4).and(Needed::Jobs(9)), Needed::Jobs(9));
    assert_eq!(Needed::Repeats(4).and(Needed::TooMany), Needed::TooMany);
}

#[test]
fn a_pooled_regression_is_the_headline_even_if_no_row_could_be_tested() {
    let curve = |latency: f64| {
        let at = |size| Measurement::new("latency", latency, None).labelled("size", Value::Int(size));
        Study::new().repeat(5).measure(|_, _| (1..=40).map(at).collect())
    };
    let comparison = compare(&curve(0.15), &curve(0.16), 0.05);
    let said = text(&comparison, Format::Table);
    assert!(comparison.counts.untested == 40 && said.starts_with("A regression beyond 5%"), "{said}");
}
