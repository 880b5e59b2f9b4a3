//! `noisy`, `mixed_provenance`, and the doubts that gather them.

use std::sync::Arc;

use super::*;
use crate::model::dataset::Build;
use crate::model::provenance::{NodeRecord, Provenance};
use crate::model::state::State;

/// Each run's messages.
fn annotated(mut dataset: Dataset) -> Vec<String> {
    annotate(&mut dataset);
    let runs = dataset.points.iter().flat_map(|point| &point.runs);
    runs.map(|run| run.warnings.iter().map(|it| format!("{}: {}\n", it.code, it.message)).collect()).collect()
}

#[test]
fn wide_intervals_outliers_and_drift_are_noisy() {
    assert_eq!(annotated(sample(&[1.0, 1.01, 0.99, 1.0, 1.02])).concat(), "");
    assert_says(
        &annotated(sample(&[1.0, 1.5, 0.7])),
        "noisy: the 95% interval of wall_time is wide: ±94% of the mean",
    );
    assert_says(
        &annotated(sample(&[1.0, 1.011, 1.02, 1.029, 1.04, 1.05])),
        "noisy: wall_time drifts up by 4.8%",
    );
    let spiked = sample(&[1.0, 1.01, 1.2, 0.99, 1.0, 1.0, 1.01, 0.99]);
    assert_eq!(rows(View::Summary, &spiked)[0]["n"], 8);
    let messages = annotated(spiked);
    assert_eq!(messages.concat().matches("outlier").count(), 1);
    assert_says(
        &messages[2..3],
        "noisy: repeat 3 on host node1 is an outlier, and is kept: wall_time is 20% above the median",
    );
}

#[test]
fn points_that_hit_max_are_named() {
    let study = Study::new().numbers("block", [1, 2]).repeat(5);
    let mut dataset = study.times(|point, repeat| jitter(repeat).powf(number(point, "block").powi(6)));
    dataset.question.repeat.precision = Some(0.02);
    assert_says(&doubts(&dataset), "1 point hit max = 5 repeats before a precision of 2%: block=2 (±13%).");
    dataset.question.repeat.max = 30;
    assert!(!doubts(&dataset).concat().contains("hit max"));
}

/// Two curves over threads, with the last point's run changed.
fn changed(change: impl Fn(&mut Provenance)) -> Dataset {
    let mut dataset =
        Study::new().names("cc", &["gcc", "clang"]).numbers("threads", [1, 2]).times(|_, _| 1.0);
    change(dataset.points[3].runs[0].outcome.provenance.as_mut().unwrap());
    dataset
}

#[test]
fn a_curve_of_unlike_runs_is_mixed() {
    let node = |sockets: &str| {
        Arc::new(NodeRecord { facts: [("sockets".into(), sockets.into())].into(), ..NodeRecord::default() })
    };
    for (dataset, what) in [
        (changed(|it| it.cpu_model = "Other".into()), "cpu (Example 9000, Other)"),
        (changed(|it| it.binary_digest = Some("b2".into())), "the binary"),
        (changed(|it| it.inherited = [("UCX_TLS".into(), "tcp".into())].into()), "UCX_TLS (tcp, unset)"),
        (changed(|it| it.nodes = vec![node("1"), node("2")]), "sockets (1, 2)"),
        (changed(|it| it.jobs = 4), "how many ran side by side (--jobs)"),
    ] {
        let message = format!("mixed_provenance: the runs of this curve over threads differ in {what}\n");
        assert_eq!(annotated(dataset), ["", "", &message, &message]);
    }
}

#[test]
fn variants_that_ran_on_different_processors_are_mixed() {
    let mut dataset = Study::new().names("cc", &["gcc", "clang"]).times(|_, _| 1.0);
    dataset.points[1].runs[0].outcome.provenance.as_mut().unwrap().cpu_model = "Other".into();
    let message = "mixed_provenance: the runs compared along cc differ in cpu (Example 9000, Other)\n";
    assert_eq!(annotated(dataset), [message, message]);
}

#[test]
fn host_names_and_intended_binaries_are_not_mixed() {
    assert_eq!(annotated(changed(|it| it.host = "node2".into())).concat(), "");
    let other_binary = || changed(|it| it.binary_digest = Some("b2".into()));
    let mut built_per_size = other_binary();
    let point = &built_per_size.points[0];
    built_per_size.builds =
        vec![Build { params: (*point.params).clone(), outcome: point.runs[0].outcome.clone() }];
    assert_eq!(annotated(built_per_size).concat(), "");
    let mut named_per_size = other_binary();
    named_per_size.question.has_binary_per_point = true;
    assert_eq!(annotated(named_per_size).concat(), "");
}

#[test]
fn doubts_count_what_is_missing_and_group_warnings() {
    assert_eq!(doubts(&sample(&[1.0, 1.0])), [""; 0]);
    let mut dataset = Study::new()
        .numbers("threads", [1, 2, 4])
        .repeat(2)
        .measure(|point, repeat| Vec::from_iter((point.shape.threads < 4).then(|| time(f64::from(repeat)))));
    dataset.points[2].runs[1].outcome.state = State::Queued;
    annotate(&mut dataset);
    assert_eq!(
        doubts(&dataset),
        [
            "1 of 6 runs gave no result: 1 failed.",
            "1 of 6 runs did not end yet: 1 queued.",
            "No successful run at 1 point: threads=4.",
            "noisy (wide interval) at 2 points, first threads=1: the 95% interval of wall_time is wide: ±424% of the mean.",
        ]
    );
    for view in [View::Summary, View::Runs, View::Values, View::Scaling, View::Ranking] {
        assert_eq!(rows(view, &dataset)[0]["warnings"][0]["code"], "noisy", "{view:?}");
    }
}

#[test]
fn each_kind_of_noise_is_a_doubt_of_its_own() {
    let times = [[1.0, 1.2, 1.41, 1.6, 1.8, 2.0], [1.0, 1.01, 3.0, 0.99, 1.0, 1.0]];
    let study = Study::new().numbers("block", [0, 1]).repeat(6);
    let mut dataset =
        study.times(|point, repeat| times[number(point, "block") as usize][repeat as usize - 1]);
    annotate(&mut dataset);
    let doubts = doubts(&dataset);
    for start in [
        "noisy (wide interval) at 2 points, first block=0: the 95% interval",
        "noisy (drift) at block=0: wall_time drifts up",
        "noisy (outlier) at block=1: repeat 3",
    ] {
        assert_says(&doubts, start);
    }
}
