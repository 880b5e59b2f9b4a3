//! Samples that are not normal: the median, warnings of their shape, and `exclude`.

use super::*;
use crate::analysis::closing_table;

fn warned(mut dataset: Dataset) -> Vec<String> {
    annotate(&mut dataset);
    doubts(&dataset)
}

#[test]
fn skew_is_warned_of_unless_the_median_is_used() {
    let skewed = sample(&[1.0, 1.02, 1.6, 1.01, 1.05, 1.03, 1.15, 1.0]);
    assert_says(&warned(skewed.clone()), "wall_time is skewed, with its mean 8% above its median");
    assert!(!warned(with_median(skewed)).concat().contains("skewed"));
}

#[test]
fn two_modes_are_named_but_not_those_of_a_coarse_clock() {
    let split = sample(&[1.0, 2.01, 1.01, 1.99, 0.99, 2.0]);
    assert_says(&warned(split), "has two modes, so no one figure describes it: 3 runs near 1");
    assert!(!warned(sample(&[0.05, 0.06, 0.05, 0.06, 0.06, 0.05])).concat().contains("two_modes"));
}

#[test]
fn the_median_stands_for_a_point_in_speedups_tables_and_sentences() {
    let study = Study::new().numbers("threads", [1, 2]).repeat(7);
    let spiked = |point: &Point, repeat| if (point.shape.threads, repeat) == (1, 3) { 80.0 } else { 8.0 };
    let dataset = with_median(study.times(|point, repeat| spiked(point, repeat) / number(point, "threads")));
    let row = &rows(View::Scaling, &dataset)[1];
    assert_eq!((&row["speedup"], &row["statistic"]), (&json!(2.0), &json!("median")));
    assert!(written(&closing_table(&dataset), Format::Table).contains("threads  median"));
    assert_says(&findings(&dataset), "Baseline: 8 s");
    assert_near(rows(View::Summary, &dataset)[0]["mean"].clone(), 128.0 / 7.0, 1e-9);
    let few = with_median(sample(&[1.0, 2.0, 3.0, 4.0, 5.0]));
    assert!(rows(View::Summary, &few)[0]["ci_low"].is_null());
    assert_says(&table(View::Summary, &few).notes, "from 6 repeats");
}

#[test]
fn only_a_quantity_that_can_be_negative_has_an_interval_below_zero() {
    let low = |values: &[f64]| rows(View::Summary, &sample(values))[0]["ci_low"].as_f64().unwrap();
    assert_eq!(low(&[1.0, 1.0, 9.0]), 0.0);
    assert!(low(&[-1.0, 1.0, 9.0]) < -1.0);
}

#[test]
fn excluded_runs_leave_every_view_but_runs_and_are_counted() {
    for expression in ["repeat == 3", "wall_time > 5", "host == 'node3'"] {
        let mut dataset = in_jobs(sample(&[1.0, 1.0, 8.0, 1.0]), "a", |_, repeat| repeat);
        dataset.question.exclude = Some(expression.into());
        annotate(&mut dataset);
        let summary = &rows(View::Summary, &dataset)[0];
        assert_eq!(json!([summary["n"], summary["max"], summary["excluded"]]), json!([3, 1.0, 1]));
        assert_eq!(field(&rows(View::Values, &dataset), "repeat"), json!([1, 2, 4]));
        assert_eq!(field(&rows(View::Runs, &dataset), "excluded"), json!([false, false, true, false]));
        let note = "1 of 4 runs is excluded";
        assert_says(&table(View::Ranking, &dataset).notes, note);
        assert_says(&doubts(&dataset), note);
        assert!(text(&compare(&dataset, &dataset, 0.05), Format::Markdown).contains(note));
    }
}

#[test]
fn a_run_for_which_exclude_cannot_be_evaluated_is_kept_with_a_warning() {
    let mut dataset = sample(&[1.0, 1.0]);
    dataset.question.exclude = Some("absent > 1".into());
    annotate(&mut dataset);
    let summary = &rows(View::Summary, &dataset)[0];
    assert_eq!((&summary["n"], codes(summary)), (&json!(2), vec!["exclude_failed"]));
}
