//! Which points form curves, and the figures along them.

use super::*;
use crate::model::dataset::Scaling;

fn ideal(point: &Point, _: u32) -> f64 {
    64.0 / point.shape.cores() as f64
}

fn overs(dataset: &Dataset) -> Vec<String> {
    let curves = crate::analysis::views::scaling::curves(dataset);
    curves
        .iter()
        .map(|curve| {
            format!("{} {} {}", curve.over, curve.points.len(), crate::model::value::describe(&curve.fixed))
        })
        .collect()
}

#[test]
fn amg_has_its_published_figures() {
    let scaling = rows(View::Scaling, &amg());
    let speedup = [1.0, 1.826, 3.247, 5.961, 8.835, 10.937, 11.191, 11.729];
    let efficiency = [1.0, 0.913, 0.812, 0.745, 0.552, 0.342, 0.175, 0.122];
    let karp_flatt = [0.0952, 0.0773, 0.0489, 0.0541, 0.0621, 0.0749, 0.0756];
    for index in 0..8 {
        assert_near(scaling[index]["speedup"].clone(), speedup[index], 5e-4);
        assert_near(scaling[index]["efficiency"].clone(), efficiency[index], 5e-4);
    }
    for (row, expected) in scaling[1..].iter().zip(karp_flatt) {
        assert_near(row["karp_flatt"].clone(), expected, 5e-5);
        assert_eq!((&row["baseline"], &row["baseline_mean"]), (&json!("threads=1"), &json!(173.35)));
    }
    assert!(scaling[0]["karp_flatt"].is_null() && scaling[7]["speedup_low"].is_null());
    assert_eq!(scaling[7]["cores"], 192);

    let fits = rows(View::Fits, &amg());
    assert_near(fits[0]["serial_fraction"].clone(), 0.0710, 5e-5);
    assert_near(fits[1]["contention"].clone(), 0.0546, 5e-5);
    assert_near(fits[1]["coherency"].clone(), 0.000248, 5e-7);
    assert_near(fits[1]["peak_cores"].clone(), 2.0 * 61.8, 0.1);
    assert_eq!(field(&fits, "quality"), json!(["good", "good"]));
    assert_eq!(fits[0]["efficient_cores"], 32.0);

    let sentences = findings(&amg());
    assert_eq!(
        sentences[0],
        "Scales well to 8 threads (6.0× faster, 75% efficient). With one run a point, the efficiency at 8 threads \
         may be on either side of 70%. Going on to 96 threads gives only 11.7× (12% efficient). Use 8 threads. \
         Baseline: 173.3 s at 1 thread."
    );
    assert_says(&sentences, "peaks at 124 cores");
}

#[test]
fn each_axis_that_changes_cores_gives_curves() {
    let study = Study::new().numbers("ranks", [1, 2]).numbers("threads", [1, 2, 4]).numbers("n", [5]);
    let dataset = study.derive("nx", |point| Value::Float(8.0 / number(point, "ranks"))).times(ideal);
    let over_ranks = ["ranks 2 threads=1 n=5", "ranks 2 threads=2 n=5", "ranks 2 threads=4 n=5"];
    assert_eq!(
        overs(&dataset),
        [&over_ranks[..], &["threads 3 ranks=1 n=5", "threads 3 ranks=2 n=5"]].concat()
    );
}

#[test]
fn a_variant_that_sets_the_cores_gives_a_curve_from_the_fewest() {
    let threads = |point: &Point| Value::Int(if is(point, "layout", "wide") { 8 } else { 2 });
    let mut dataset =
        Study::new().names("layout", &["wide", "narrow"]).derive("threads", threads).times(ideal);
    assert_eq!(overs(&dataset), ["layout 2 "]);
    assert_eq!(field(&rows(View::Scaling, &dataset), "speedup"), json!([1.0, 4.0]));
    dataset.question.over = Some("threads".into());
    assert_eq!(overs(&dataset), ["threads 2 "]);
}

#[test]
fn a_curve_never_crosses_profilers() {
    let mut dataset =
        Study::new().names("profiler", &["none", "perf"]).numbers("threads", [1, 2]).times(ideal);
    assert_eq!(overs(&dataset), ["threads 2 profiler=none", "threads 2 profiler=perf"]);
    dataset.question.over = Some("profiler".into());
    assert!(overs(&dataset).is_empty());
    let profiler = |point: &Point| Value::text(if number(point, "threads") > 2.0 { "perf" } else { "none" });
    assert_eq!(
        overs(&Study::new().numbers("threads", [1, 2, 4]).derive("profiler", profiler).times(ideal)),
        ["threads 2 "]
    );
}

#[test]
fn an_axis_that_leaves_the_cores_alone_is_its_own_size() {
    let mut dataset = Study::new()
        .numbers("helpers", [2, 8])
        .times(|point, _| if number(point, "helpers") > 2.0 { 1.0 } else { 3.0 });
    assert!(overs(&dataset).is_empty());
    dataset.question.over = Some("helpers".into());
    assert_eq!(field(&rows(View::Scaling, &dataset), "efficiency"), json!([1.0, 0.75]));
}

#[test]
fn weak_scaling_of_times_and_rates() {
    let mut dataset = Study::new().numbers("ranks", [2, 8]).measure(|point, _| match point.shape.ranks {
        2 => vec![time(3.0), rate("fom", 10.0)],
        _ => vec![time(4.0), rate("fom", 30.0)],
    });
    dataset.question.scaling = Scaling::Weak;
    for metric in ["wall_time", "fom"] {
        dataset.question.metric = metric.into();
        let row = &rows(View::Scaling, &dataset)[1];
        assert_eq!((&row["speedup"], &row["efficiency"]), (&json!(3.0), &json!(0.75)), "{metric}");
    }
}

#[test]
fn a_named_baseline_is_used_and_another_stands_in_if_it_has_no_result() {
    let mut dataset = Study::new().numbers("threads", [1, 2, 4]).times(ideal);
    dataset.question.baseline.insert("threads".into(), Value::Int(2));
    let scaling = rows(View::Scaling, &dataset);
    assert_eq!(field(&scaling, "speedup"), json!([0.5, 1.0, 2.0]));
    assert_eq!(field(&scaling, "efficiency"), json!([1.0, 1.0, 1.0]));
    dataset.points[1].runs.clear();
    assert_eq!(field(&rows(View::Scaling, &dataset), "speedup"), json!([1.0, 4.0]));
    assert_says(&doubts(&dataset), "the baseline threads=2 has no result, so speedup is from cores=1");
}

#[test]
fn a_default_baseline_without_result_moves_with_a_warning() {
    let study = Study::new().numbers("threads", [1, 2, 4]);
    let dataset =
        study.measure(|point, _| Vec::from_iter((point.shape.threads > 1).then(|| time(ideal(point, 1)))));
    let row = &rows(View::Scaling, &dataset)[1];
    assert_eq!((&row["speedup"], &row["baseline"]), (&json!(2.0), &json!("threads=2")));
    assert_eq!(row["warnings"][0]["code"], "moved_baseline");
}

#[test]
fn few_points_give_no_fit_and_erratic_ones_a_poor_fit() {
    let models = |threads: &[i64]| {
        field(&rows(View::Fits, &Study::new().numbers("threads", threads.to_vec()).times(ideal)), "model")
    };
    assert_eq!(models(&[1, 2]), json!([]));
    assert_eq!(models(&[1, 2, 4]), json!(["amdahl"]));
    let mut times = [10.0, 2.0, 9.0, 1.5, 12.0].into_iter();
    let erratic = Study::new().numbers("threads", [1, 2, 4, 8, 16]).times(|_, _| times.next().unwrap());
    assert_eq!(field(&rows(View::Fits, &erratic), "quality"), json!(["poor", "poor"]));
    assert!(!findings(&erratic).concat().contains("fit"));
    let perfect = rows(View::Fits, &Study::new().numbers("threads", [1, 2, 4, 8]).times(ideal));
    assert!(perfect.iter().all(|row| row["peak_cores"].is_null() && row["half_efficiency_cores"].is_null()));
}

#[test]
fn efficiency_is_against_all_gpus_with_a_rank_for_each_node_or_for_each_gpu() {
    for has_rank_for_each_gpu in [false, true] {
        let ranks = |point: &Point| {
            let each = if has_rank_for_each_gpu { number(point, "gpus") } else { 1.0 };
            crate::model::value::Value::Int((number(point, "nodes") * each) as i64)
        };
        let study =
            Study::new().numbers("nodes", [1, 2, 4]).numbers("gpus", [1, 2, 4]).derive("ranks", ranks);
        let mut dataset = study.times(|point, _| 64.0 / point.shape.total_gpus() as f64);
        for over in [None, Some("total_gpus"), Some("cores")] {
            dataset.question.over = over.map(Into::into);
            let scaling = rows(View::Scaling, &dataset);
            assert_eq!(scaling.last().unwrap()["total_gpus"], 16);
            assert!(over.is_none_or(|over| scaling[0]["over"] == over));
            for row in scaling {
                assert_near(row["efficiency"].clone(), 1.0, 1e-9);
                assert_near(row["overall_efficiency"].clone(), 1.0, 1e-9);
            }
        }
    }
}

#[test]
fn a_run_without_gpus_is_not_on_their_curve() {
    let seconds = |point: &Point, _| [900.0, 100.0, 90.0, 0.0, 85.0][point.shape.gpus as usize];
    let dataset = Study::new().numbers("gpus", [0, 1, 2, 4]).times(seconds);
    assert_eq!(overs(&dataset), ["gpus 3 "]);
    assert_near(rows(View::Scaling, &dataset)[2]["efficiency"].clone(), 0.294, 5e-4);
    assert_eq!(overs(&Study::new().numbers("gpus", [0, 1]).times(seconds)), [""; 0]);
}
