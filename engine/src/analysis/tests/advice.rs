//! Advice that would mislead if it looked only at the baseline, or only at the means.

use super::*;
use crate::model::dataset::Reference;
use crate::model::dataset::Tolerance;

fn blocks(seconds: impl Fn(&str, bool) -> Option<f64>) -> Vec<String> {
    let study = Study::new().names("v", &["a", "b", "c"]).names("case", &["small", "large"]).repeat(5);
    findings(&study.measure(|point, repeat| {
        let seconds = seconds(&point.params["v"].to_string(), is(point, "case", "large"));
        Vec::from_iter(seconds.map(|seconds| time(seconds * jitter(repeat))))
    }))
}

fn threads(counts: &[i64], mut seconds: impl FnMut(f64, u32) -> f64) -> Dataset {
    let study = Study::new().numbers("threads", counts.iter().copied()).repeat(3);
    half_efficient(study.times(|point, repeat| seconds(number(point, "threads"), repeat)))
}

fn half_efficient(mut dataset: Dataset) -> Dataset {
    dataset.question.efficiency = Some(0.5);
    dataset
}

#[test]
fn a_variant_that_fails_somewhere_is_not_advised() {
    let said = blocks(|variant, is_large| match (variant, is_large) {
        ("c", true) => None,
        ("c", false) => Some(0.5),
        ("b", false) => Some(0.5),
        ("b", true) => Some(0.9),
        _ => Some(1.0),
    });
    assert_says(&said, "but every run fails with v=c case=large.");
    assert_says(&said, "Use v=b.");
    assert!(!said.concat().contains("Use v=c"), "{said:#?}");
}

#[test]
fn a_variant_that_a_rival_beats_at_one_size_is_not_advised() {
    let said = blocks(|variant, is_large| {
        Some(match (variant, is_large) {
            ("a", _) => 1.0,
            ("b", false) => 0.45,
            ("c", true) => 0.2,
            _ => 0.9,
        })
    });
    assert_says(&said, "but v=b is 2.0× faster than that with case=small.");
    assert!(!said.concat().contains("Use v="), "{said:#?}");
}

#[test]
fn poor_scaling_is_not_claimed_where_the_intervals_allow_good_scaling() {
    let said = |spread: f64| {
        let noise = |repeat: u32| 1.0 + spread * (f64::from(repeat) - 2.0);
        findings(&threads(
            &[1, 8],
            |n, repeat| if n == 1.0 { 10.0 * jitter(repeat) } else { 3.0 * noise(repeat) },
        ))
    };
    assert_says(&said(0.001), "Scales poorly");
    assert_says(&said(0.25), "Too noisy to tell");
}

#[test]
fn a_price_that_is_paid_once_is_not_called_poor_scaling() {
    let said = findings(&threads(&[1, 2, 8, 32], |n, repeat| {
        jitter(repeat) * if n == 1.0 { 12.0 } else { 32.0 / n }
    }));
    assert_says(
        &said,
        "Loses most in the step to 2 threads, and scales well from there: 16× faster at 32 threads.",
    );
    assert!(!said.concat().contains("Use 1"), "{said:#?}");
}

#[test]
fn layouts_are_measured_against_the_best_with_the_fewest_cores() {
    let layouts = |cores: &[u64]| {
        let study = Study::new().numbers("ranks", [1, 2, 4, 8]).numbers("threads", [1, 2, 4]).repeat(3);
        let mut dataset = study.times(|point, repeat| {
            jitter(repeat) * if point.shape.threads == 2 { 8.0 } else { 12.0 } / point.shape.cores() as f64
        });
        dataset.points.retain(|point| cores.contains(&point.shape.cores()));
        findings(&dataset)
    };
    assert_says(&layouts(&[4]), "The best point is ranks=2 threads=2");
    assert_says(&layouts(&[4, 8]), "Scales well to 8 cores (2.0× faster, 100% efficient)");
    assert_says(&layouts(&[4, 8]), "Baseline: 2.000 s at ranks=2 threads=2");
}

#[test]
fn a_baseline_of_many_cores_is_named_in_what_rests_on_it() {
    let mut dataset = threads(&[1, 2, 4, 8], |n, repeat| jitter(repeat) / n);
    dataset.question.baseline.insert("threads".into(), Value::Int(8));
    assert_says(
        &findings(&dataset),
        "From 1 thread up to 8 threads it gets 8.0× the speed (100% efficient).",
    );
    assert_says(
        &findings(&threads(&[2, 4, 8, 16], |n, r| jitter(r) * (0.05 + 0.95 / n))),
        "of the time at the baseline is serial",
    );
}

#[test]
fn sizes_are_also_known_by_a_falling_rate_and_when_they_count_from_zero() {
    let levels = Study::new().numbers("level", [0, 1, 2]).times(|point, _| 8f64.powf(number(point, "level")));
    assert_says(
        &findings(&levels),
        "level looks like a problem size (its largest measured value takes 64× as long",
    );
    let study = Study::new().numbers("beads", [100, 400]).metric("speed");
    let beads = study.measure(|point, _| vec![rate("speed", 1e3 / number(point, "beads"))]);
    assert_says(&findings(&beads), "beads looks like a problem size");
}

#[test]
fn curves_with_one_conclusion_and_unlike_speedups_are_not_called_alike() {
    let study = Study::new().names("cc", &["a", "b"]).numbers("threads", [1, 16]).repeat(3);
    let dataset = study.times(|point, repeat| match (point.shape.threads, is(point, "cc", "a")) {
        (1, _) => jitter(repeat),
        (_, is_a) => jitter(repeat) / if is_a { 16.0 } else { 12.0 },
    });
    assert_says(&findings(&dataset), "on 1 other curve, but with as little as 12× the speed.");
}

#[test]
fn curves_that_change_places_say_where() {
    let dataset = Study::new().names("net", &["a", "b"]).repeat(5).measure(|point, repeat| {
        let latency = |size: i32| {
            if is(point, "net", "a") {
                1.0
            } else if size < 4 {
                2.0
            } else {
                0.5
            }
        };
        (0..8)
            .map(|size| time(latency(size) * jitter(repeat)).labelled("size", Value::Int(1 << size)))
            .collect()
    });
    assert_says(&findings(&dataset), "They cross between size 8 and 16.");
}

#[test]
fn a_rate_that_falls_to_zero_is_a_regression() {
    let bandwidth = |last: f64| {
        let study = Study::new().numbers("threads", [1, 2, 4]).metric("bw").repeat(3);
        study.measure(|point, repeat| {
            vec![rate(
                "bw",
                jitter(repeat) * if point.shape.threads == 4 { last } else { number(point, "threads") },
            )]
        })
    };
    assert_says(&findings(&bandwidth(0.0)), "At 4 threads, bw is 0.");
    assert_eq!(compare(&bandwidth(4.0), &bandwidth(0.0), 0.05).counts.regressions, 1);
}

#[test]
fn a_comparison_tells_of_runs_that_failed_and_of_a_change_at_the_threshold() {
    let a = sample(&[1.0, 1.01, 0.99, 1.0]);
    let b = Study::new()
        .repeat(4)
        .measure(|_, repeat| Vec::from_iter((repeat < 3).then(|| time(jitter(repeat)))));
    assert!(text(&compare(&a, &b, 0.05), Format::Table).contains("the only point: 2 succeeded, 2 failed"));
    let borderline = sample(&[1.0499, 1.0599, 1.0399, 1.0499]);
    assert!(text(&compare(&a, &borderline, 0.05), Format::Table).contains("by about the threshold itself"));
}

#[test]
fn unclear_scaling_is_told_of_the_size_whose_interval_is_unclear() {
    let study = Study::new().numbers("threads", [1, 8, 64]).repeat(3);
    let dataset = study.measure(|point, repeat| match point.shape.threads {
        1 => vec![time(10.0 * jitter(repeat))],
        8 => vec![time(1.5 + 0.75 * f64::from(repeat))],
        _ => Vec::from_iter((repeat == 1).then(|| time(2.0))),
    });
    assert_says(
        &findings(&half_efficient(dataset)),
        "Too noisy to tell how it scales: 1.8× to 6.2× the speed at 8 threads.",
    );
}

#[test]
fn a_reference_of_zero_or_without_a_value_is_told_plainly() {
    let said = |value: &str| {
        let mut dataset = sample(&[2.0]);
        let (metric, value) = ("wall_time".into(), value.into());
        dataset.question.references =
            vec![Reference { metric, value, below: None, above: Some(Tolerance::Fixed(0.1)) }];
        findings(&dataset).remove(0)
    };
    assert_eq!(
        said("0"),
        "The reference is missed: wall_time is 2 s at the only point, where 0 is expected."
    );
    let unknown = said("1 / 0");
    assert!(
        unknown.starts_with("The reference cannot be judged: ") && !unknown.contains("repeats"),
        "{unknown}"
    );
}
