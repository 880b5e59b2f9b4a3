//! What is said about jobs and hosts.

use super::*;

fn nodes(repeats: u32, job: impl Fn(&Point, u32) -> u32, luck: impl Fn(u32) -> f64) -> Dataset {
    let study = Study::new().numbers("nodes", [1, 2]).derive("ranks", |point| point.params["nodes"].clone());
    let time = |point: &Point, repeat| jitter(repeat) * luck(job(point, repeat)) / number(point, "nodes");
    let mut dataset = in_jobs(study.repeat(repeats).times(time), "a", &job);
    annotate(&mut dataset);
    dataset
}

#[test]
fn a_ratio_of_two_lone_jobs_warns_in_every_view_that_has_it() {
    let lone = nodes(4, |point, _| point.shape.nodes, |_| 1.0);
    assert_eq!(codes(&rows(View::Scaling, &lone)[0]), [""; 0]);
    for view in [View::Scaling, View::Ranking] {
        assert_eq!(codes(&rows(view, &lone)[1]), ["one_allocation"], "{view:?}");
    }
    assert_says(&doubts(&lone), "one_allocation at nodes=2");
    let later = in_jobs(lone.clone(), "b", |point, _| point.shape.nodes);
    assert_eq!(compare(&lone, &later, 0.05).withheld[0].code(), "one_allocation");
    for spread in
        [nodes(4, |_, _| 1, |_| 1.0), nodes(4, |point, repeat| 10 * point.shape.nodes + repeat / 2, |_| 1.0)]
    {
        assert!(!doubts(&spread).concat().contains("one_allocation"));
    }
}

#[test]
fn the_spread_between_jobs_is_reported() {
    let job = |point: &Point, repeat: u32| 10 * point.shape.nodes + (repeat - 1) / 2;
    let uneven = nodes(6, job, |job| 1.0 + 0.03 * f64::from(job % 10));
    let summary = &rows(View::Summary, &uneven)[0];
    assert_eq!(summary["allocations"], 3);
    assert_near(summary["between_jobs"].clone(), 1.0, 0.01);
    assert_says(&findings(&uneven), "Jobs seem to differ more than repeats do");
    let even = in_jobs(sample(&[1.0, 1.1, 1.0, 1.1]), "a", |_, repeat| (repeat - 1) / 2);
    assert_says(&findings(&even), "Jobs seem to differ less than repeats do");
    assert!(rows(View::Summary, &sample(&[1.0, 1.1]))[0]["between_jobs"].is_null());
}

#[test]
fn a_host_that_is_always_slow_is_named_and_can_be_left_out() {
    let mut dataset = nodes(5, |_, repeat| repeat, |job| if job == 4 { 1.3 } else { 1.0 });
    assert_says(
        &doubts(&dataset),
        "host node4 is slow in both runs that can be set against other hosts, by 30%",
    );
    assert_eq!(doubts(&dataset).concat().matches("is slow in").count(), 1);
    dataset.question.exclude = Some("'node4' in hosts".into());
    dataset.points.iter_mut().flat_map(|point| &mut point.runs).for_each(|run| run.warnings.clear());
    annotate(&mut dataset);
    assert_eq!(doubts(&dataset), ["2 of 10 runs are excluded by `'node4' in hosts`."]);
}
