//! Each reason for which the gate withholds advice, beside the case in which it gives it.

use super::*;
use crate::model::dataset::Tolerance;
use crate::model::dataset::{DeclaredMetric, Reference};
use crate::model::measure::Warning;
use crate::model::state::State;

/// All the advice of a study in one map, and the codes of all that is withheld.
fn decided(dataset: &Dataset) -> (Json, Vec<String>) {
    let rows = rows(View::Findings, dataset);
    let advice = rows.iter().filter_map(|row| row["advice"].as_object()).flatten();
    let withheld = rows.iter().flat_map(|row| row["withheld"].as_array().unwrap());
    (
        advice.map(|(name, value)| (name.clone(), value.clone())).collect(),
        withheld.map(|code| code.as_str().unwrap().into()).collect(),
    )
}

#[track_caller]
fn assert_advises(dataset: &Dataset, advice: Json) {
    assert_eq!(decided(dataset), (advice, Vec::new()), "{:#?}", findings(dataset));
}

#[track_caller]
fn assert_withholds(dataset: &Dataset, code: &str, part: &str) {
    assert_eq!(decided(dataset), (json!({}), vec![code.to_owned()]), "{:#?}", findings(dataset));
    assert_says(&findings(dataset), part);
    assert!(!findings(dataset).concat().contains("Use "), "{:#?}", findings(dataset));
}

/// `b` takes this part of the time of `a`.
fn two(repeat: u32, part: f64) -> Dataset {
    let study = Study::new().names("v", &["a", "b"]).repeat(repeat);
    study.times(|point, repeat| 10.0 * jitter(repeat) * if is(point, "v", "a") { 1.0 } else { part })
}

fn curve(repeat: u32, times: &[f64]) -> Dataset {
    let study = Study::new().numbers("threads", (0..times.len()).map(|step| 1 << step)).repeat(repeat);
    study.times(|point, repeat| jitter(repeat) * times[point.shape.threads.ilog2() as usize])
}

fn with_result(mut dataset: Dataset, value: impl Fn(usize, u32) -> f64) -> Dataset {
    for (index, point) in dataset.points.iter_mut().enumerate() {
        point
            .runs
            .iter_mut()
            .for_each(|run| run.values.push(Measurement::new("total", value(index, run.repeat), None)));
    }
    dataset
}

fn end(dataset: &mut Dataset, point: usize, repeats: std::ops::Range<usize>, state: State) {
    dataset.points[point].runs[repeats]
        .iter_mut()
        .for_each(|run| (run.outcome.state, run.values) = (state, Vec::new()));
}

#[test]
fn what_fails_sometimes_is_not_advised() {
    assert_advises(&two(5, 0.6), json!({ "v": "b" }));
    let mut racy = two(5, 0.6);
    end(&mut racy, 1, 2..5, State::Invalid);
    assert_withholds(&racy, "fails", "but 3 of 5 executions failed with v=b.");
    let mut retried = two(5, 0.6);
    retried.points[1].runs[0].outcome.earlier_failures = 2;
    assert_withholds(&retried, "fails", "2 of 7 executions failed");
    let mut lost = two(5, 0.6);
    end(&mut lost, 1, 4..5, State::Lost);
    assert_advises(&lost, json!({ "v": "b" }));
    let mut sizes = curve(3, &[8.0, 4.0, 2.0]);
    sizes.points[2].runs[0].outcome.earlier_failures = 1;
    assert_withholds(&sizes, "fails", "It has 4.0× the speed at 4 threads, but 1 of 4 executions failed");
}

#[test]
fn what_changes_a_steady_result_is_not_advised_unless_a_check_covers_it() {
    let changed = || with_result(two(5, 0.6), |index, _| [-18.75, -11.25][index]);
    assert_withholds(
        &changed(),
        "changes_result",
        "but that changes total from -18.75 to -11.25. Add a check",
    );
    let first = with_result(two(5, 1.7), |index, _| [-11.25, -18.75][index]);
    assert_withholds(&first, "changes_result", "v=a is 1.7× faster than v=b");
    let racy = with_result(two(5, 0.6), |index, repeat| if (index, repeat) == (1, 4) { 7.0 } else { 5.0 });
    assert_withholds(&racy, "changes_result", "total from 5 to 7");
    let sizes = with_result(curve(3, &[8.0, 4.0]), |index, _| [123456789.0, 123456788.0][index]);
    assert_withholds(&sizes, "changes_result", "total from 1.23456789e8 to 1.23456788e8");

    let mut checked = changed();
    checked.question.metrics = vec![DeclaredMetric {
        name: "total".into(),
        is_rate: false,
        has_direction: false,
        is_unchecked_result: false,
    }];
    assert_advises(&checked, json!({ "v": "b" }));
    for (within, advice) in [(0.5, json!({ "v": "b" })), (0.01, json!({}))] {
        let mut referenced = changed();
        let [below, above] = [within; 2].map(|it| Some(Tolerance::Fixed(it)));
        referenced.question.references =
            vec![Reference { metric: "total".into(), value: "-18.75".into(), below, above }];
        assert_eq!(decided(&referenced).0, advice);
    }
    for rounded in [[-18.75, -18.750001], [1e-15, 3e-15], [0.15, 0.16]] {
        assert_advises(&with_result(two(5, 0.6), |index, _| rounded[index]), json!({ "v": "b" }));
    }
    let noisy = with_result(two(5, 0.6), |index, repeat| (index as f64 + 1.0) * jitter(repeat));
    assert_advises(&noisy, json!({ "v": "b" }));
    for echo in [[1.0, 2.0], [500.0, 250.0]] {
        assert_advises(&with_result(curve(3, &[8.0, 4.0]), |index, _| echo[index]), json!({ "threads": 2 }));
    }
}

#[test]
fn the_next_best_is_advised_in_place_of_one_that_is_ruled_out() {
    let study = Study::new().names("opt", &["O1", "O3", "Ofast"]).repeat(5);
    let times = study.times(|point, repeat| {
        jitter(repeat)
            * [("O1", 10.0), ("O3", 8.0), ("Ofast", 5.0)].iter().find(|it| is(point, "opt", it.0)).unwrap().1
    });
    let dataset = with_result(times, |index, _| if index == 2 { 1.5 } else { 2.5 });
    assert_eq!(decided(&dataset), (json!({ "opt": "O3" }), vec!["changes_result".to_owned()]));
    assert!(!findings(&dataset).concat().contains("best point"));
}

#[test]
fn a_speedup_far_beyond_caches_is_doubted() {
    assert_withholds(&curve(3, &[100.0, 0.2]), "implausible", "500× the speed on 2.0× the resources");
    assert!(!findings(&curve(3, &[100.0, 0.2])).concat().contains("Scales well"));
    assert_withholds(
        &curve(3, &[100.0, 90.0, 80.0, 5.0]),
        "implausible",
        "16× the speed on 2.0× the resources",
    );
    assert_withholds(&curve(3, &[100.0, 15.0, 13.0]), "implausible", "6.7× the speed on 2.0× the resources");
    assert_advises(&curve(3, &[100.0, 45.0, 12.0]), json!({ "threads": 4 }));
    let mut variant = two(3, 0.001);
    assert_withholds(&variant, "implausible", "left its work undone");
    variant.question.checks_output = true;
    assert_advises(&variant, json!({ "v": "b" }));
}

fn waiting(mut dataset: Dataset, shares: &[f64]) -> Dataset {
    for (point, share) in dataset.points.iter_mut().zip(shares).filter(|(_, share)| **share > 0.0) {
        for run in &mut point.runs {
            run.outcome.provenance.as_mut().unwrap().waiting = *share;
            run.warnings.push(Warning::new("disturbed", "it waited"));
        }
    }
    dataset
}

#[test]
fn a_difference_that_waiting_could_explain_gives_no_advice() {
    assert_withholds(&waiting(two(5, 0.85), &[0.15, 0.0]), "cpu_wait", "with v=a waited for a CPU for 15%");
    assert_advises(&waiting(two(5, 0.85), &[0.0, 0.15]), json!({ "v": "b" }));
    assert_advises(&waiting(two(5, 0.85), &[0.15, 0.15]), json!({ "v": "b" }));
    assert_advises(&waiting(two(5, 0.4), &[0.15, 0.0]), json!({ "v": "b" }));
    assert_withholds(
        &waiting(curve(3, &[8.0, 4.0, 3.1]), &[0.0, 0.0, 0.18]),
        "cpu_wait",
        "with threads=4 waited",
    );
    assert_advises(&curve(3, &[8.0, 4.0, 3.1]), json!({ "threads": 2 }));
}

#[test]
fn a_single_job_on_one_side_could_explain_a_small_difference() {
    let apart = |part: f64| in_jobs(two(3, part), "c", |point, _| u32::from(is(point, "v", "b")));
    assert_withholds(&apart(0.85), "one_job", "single job");
    assert_advises(&apart(0.4), json!({ "v": "b" }));
    assert_advises(&in_jobs(two(3, 0.85), "c", |_, _| 1), json!({ "v": "b" }));
}

#[test]
fn runs_on_unlike_machines_give_no_advice() {
    let mut mixed = two(3, 0.5);
    mixed.points[1]
        .runs
        .iter_mut()
        .for_each(|run| run.outcome.provenance.as_mut().unwrap().cpu_model = "Other".into());
    annotate(&mut mixed);
    assert_withholds(&mixed, "mixed_provenance", "Nothing is concluded");
}

#[test]
fn one_run_a_point_concludes_only_what_survives_noise() {
    assert_withholds(&two(1, 0.9), "one_run", "Set `repeat`");
    assert_withholds(&two(1, 1.1), "one_run", "v=a seems 9.1% faster than v=b");
    assert_advises(&two(1, 0.6), json!({ "v": "b" }));
    assert_withholds(&curve(1, &[10.0, 10.9]), "one_run", "It has 0.92× the speed at 2 threads, but");
    assert_advises(&curve(1, &[10.0, 20.0]), json!({ "threads": 1 }));
    assert_advises(&curve(1, &[10.0, 10.2, 9.9, 10.4]), json!({ "threads": 1 }));
    assert_advises(&curve(1, &[10.0, 5.2, 2.7, 2.4]), json!({ "threads": 4 }));
    let unknown = with_result(two(1, 0.6), |index, _| [-18.75, -11.25][index]);
    assert_withholds(&unknown, "changes_result", "Set `repeat` to see");
    assert_advises(
        &with_result(curve(1, &[10.0, 5.2]), |index, _| [3.7, 9.1][index]),
        json!({ "threads": 2 }),
    );
}

#[test]
fn a_workload_is_not_advised() {
    let mut inputs = two(3, 0.5);
    inputs.question.input_axes = vec!["v".into()];
    assert_withholds(&inputs, "workload", "v selects the input");
    inputs.question.has_no_workload = true;
    assert_advises(&inputs, json!({ "v": "b" }));

    let jobs = |large: i64| {
        let of = |small: i64, large: i64| {
            move |point: &Point| Value::Int(if is(point, "job", "small") { small } else { large })
        };
        let study = Study::new()
            .names("job", &["small", "large"])
            .derive("threads", of(1, 2))
            .derive("n", of(1000, large));
        study.repeat(3).times(|point, repeat| jitter(repeat) * number(point, "n") / number(point, "threads"))
    };
    assert_withholds(&jobs(2000), "workload", "n grows along the curve, so this may be weak scaling");
    assert_advises(&jobs(1000), json!({ "job": "large" }));
    assert_eq!(findings(&jobs(1000)).concat().matches("Use ").count(), 1);
}

#[test]
fn a_size_may_grow_with_a_count_of_the_studys_own() {
    let study = |power: u32| {
        let size = move |point: &Point| Value::Int(1000 * (number(point, "workers") as i64).pow(power));
        let study = Study::new().numbers("workers", [1, 2, 4]).derive("n", size).repeat(3);
        study.times(|point, repeat| jitter(repeat) * number(point, "n") / number(point, "workers"))
    };
    assert_withholds(&study(1), "workload", "this may be weak scaling");
    assert_advises(&study(0), json!({ "workers": 4 }));
}

#[test]
fn a_gain_within_noise_is_not_called_none() {
    assert_says(&findings(&curve(1, &[10.0, 8.8, 7.8])), "More threads gain little: 1.3× the speed");
    assert_says(&findings(&curve(1, &[10.0, 9.9, 9.8])), "More threads do not make it faster");
}

#[test]
fn profiled_runs_do_not_decide_between_variants() {
    let study = || Study::new().names("v", &["a", "b"]).repeat(5);
    let seconds = |point: &Point, repeat| {
        jitter(repeat)
            * if is(point, "v", "a") {
                1.0
            } else if point.is_profiled() {
                0.3
            } else {
                1.2
            }
    };
    assert_advises(&study().names("profiler", &["none", "perf"]).times(seconds), json!({ "v": "a" }));
    assert_withholds(
        &study().names("profiler", &["perf"]).times(seconds),
        "profiled",
        "without the profiler",
    );
}

#[test]
fn advice_says_when_the_next_size_is_pending_or_has_crashed() {
    let ended = |state| {
        let mut dataset = curve(3, &[8.0, 4.0, 2.0]);
        end(&mut dataset, 2, 0..3, state);
        dataset
    };
    assert_withholds(&ended(State::Queued), "unfinished", "threads=4 has no result to go by yet");
    assert_advises(&ended(State::OutOfMemory), json!({ "threads": 2 }));
    assert_says(
        &findings(&ended(State::OutOfMemory)),
        "Use 2 threads. Every run at 4 threads ended as out_of_memory.",
    );
}

#[test]
fn the_wanted_efficiency_chooses_the_size() {
    let mut dataset = amg();
    assert_advises(&dataset, json!({ "threads": 8 }));
    dataset.question.efficiency = Some(0.5);
    assert_advises(&dataset, json!({ "threads": 16 }));
}

#[test]
fn a_cost_is_not_called_a_time() {
    let study = Study::new().numbers("nodes", [1, 4]).derive("ranks", |point| point.params["nodes"].clone());
    let dataset = study.metric("node_hours").repeat(3).measure(|point, repeat| {
        vec![Measurement::new("node_hours", jitter(repeat) * number(point, "nodes").sqrt(), Some("node-h"))]
    });
    assert_says(
        &findings(&dataset),
        "node_hours is lowest at 1 node (1.000 node-h), and 2.0× that at 4 nodes",
    );
    assert!(!["slower", "faster", "speed"].iter().any(|word| findings(&dataset).concat().contains(word)));
}

#[test]
fn later_findings_keep_to_the_advice_of_earlier_ones() {
    let study = Study::new().names("cc", &["slow", "fast"]).numbers("threads", [1, 2, 4]).repeat(5);
    let dataset = study.times(|point, repeat| match is(point, "cc", "slow") {
        true => jitter(repeat) * 40.0 / number(point, "threads"),
        false => jitter(repeat) * 8.0 / number(point, "threads").min(2.0),
    });
    assert_advises(&dataset, json!({ "cc": "fast", "threads": 2 }));
    assert_eq!(findings(&dataset).concat().matches("Use ").count(), 2);
}

#[test]
fn a_tie_has_no_point_that_is_called_slower() {
    let names =
        Vec::from_iter(["slow".to_owned()].into_iter().chain((12..24).map(|mean| format!("v{mean}"))));
    let study = Study::new().axis("v", names.iter().map(Value::text)).repeat(3);
    let dataset = study.times(|point, repeat| {
        point.params["v"].to_string()[1..].parse().unwrap_or(41.4) + [0.0, 0.1, 2.2][repeat as usize - 1]
    });
    assert_says(&findings(&dataset), "faster than v=slow");
    let last = rows(View::Ranking, &dataset).pop().unwrap();
    assert_eq!((&last["params"]["v"], &last["rank"]), (&json!("slow"), &json!(13)));
}

#[test]
fn a_node_is_named_only_if_its_runs_show_it() {
    let nodes = |second: &[f64]| {
        let study = Study::new().names("host", &["n1", "n2"]).metric("triad").repeat(second.len() as u32);
        let mut dataset = study.measure(|point, repeat| {
            let own = if is(point, "host", "n1") { &[5400.0, 5440.0, 5480.0] } else { second };
            vec![rate("triad", own[repeat as usize - 1])]
        });
        (dataset.question.is_for_each_node, dataset.question.workload) = (true, vec!["host".into()]);
        findings(&dataset)
    };
    assert_says(&nodes(&[11250.0, 5700.0, 5220.0]), "The nodes cannot be told apart yet in triad: n1 may be");
    assert_says(&nodes(&[6500.0, 6510.0, 6490.0]), "1 of 2 nodes stands out in triad: n1 is 16% slower.");
    assert_says(&nodes(&[6000.0]), "n1 may be 10% slower, but with one run a point");
    assert_says(&nodes(&[9000.0]), "1 of 2 nodes stands out");
    assert_says(&nodes(&[5410.0, 5450.0, 5400.0]), "No node stands out");
}

fn of_unit(unit: Option<&str>, values: [f64; 2], axis: &str) -> Dataset {
    let study = Study::new().numbers(axis, [1, 2]).metric("x").repeat(3);
    study.measure(|point, repeat| {
        vec![Measurement::new("x", jitter(repeat) * values[number(point, axis) as usize - 1], unit)]
    })
}

#[test]
fn a_metric_whose_direction_is_unknown_gives_no_advice_and_passes_no_gate() {
    assert_withholds(
        &of_unit(Some("zorks"), [1.0, 1.9], "threads"),
        "no_direction",
        "x is 1.900 zorks at 2 threads, but",
    );
    assert_withholds(&of_unit(None, [1.0, 1.9], "threads"), "no_direction", "Give it `better");
    assert_advises(&of_unit(None, [1.9, 1.0], "threads"), json!({ "threads": 2 }));
    let mut told = of_unit(Some("zorks"), [2.0, 1.0], "v");
    assert_withholds(&told, "no_direction", "whether more x is better or worse");
    let halved = text(&compare(&told, &of_unit(Some("zorks"), [1.0, 0.5], "v"), 0.05), Format::Table);
    assert!(halved.starts_with("Inconclusive") && halved.contains("x has changed, but"), "{halved}");
    assert!(text(&compare(&told, &told, 0.05), Format::Table).starts_with("No regression"));
    told.question.metrics = vec![DeclaredMetric {
        name: "x".into(),
        is_rate: false,
        has_direction: true,
        is_unchecked_result: false,
    }];
    assert_advises(&told, json!({ "v": 2 }));
}

#[test]
fn a_bare_number_that_is_higher_where_runs_are_shorter_is_not_taken_for_a_time() {
    let with_wall_times = |seconds: [f64; 2]| {
        Study::new().numbers("v", [1, 2]).metric("score").repeat(3).measure(|point, repeat| {
            let variant = number(point, "v") as usize - 1;
            vec![
                Measurement::new("score", jitter(repeat) * [900.0, 600.0][variant], None),
                Measurement::new("wall_time", jitter(repeat) * seconds[variant], Some("s")),
            ]
        })
    };
    assert_advises(&with_wall_times([10.0, 7.0]), json!({ "v": 2 }));
    assert_withholds(&with_wall_times([7.0, 10.0]), "no_direction", "whether more score is better");
    assert_advises(&with_wall_times([9.9, 10.0]), json!({ "v": 2 }));
    let by_chance = Study::new().numbers("v", [1, 2]).metric("score").repeat(3).measure(|point, repeat| {
        let variant = number(point, "v") as usize - 1;
        let seconds = [[1.0, 4.0, 2.0], [9.0, 1.0, 5.0]][variant][repeat as usize - 1];
        vec![
            Measurement::new("score", jitter(repeat) * [900.0, 600.0][variant], None),
            Measurement::new("wall_time", seconds, Some("s")),
        ]
    });
    assert_advises(&by_chance, json!({ "v": 2 }));
}

#[test]
fn a_result_that_is_missing_or_far_off_counts_although_it_scatters() {
    let residuals = with_result(two(3, 0.5), |index, repeat| f64::from(repeat) * [1e-9, 100.0][index]);
    assert_withholds(&residuals, "changes_result", "total from 1.000e-9 to 100");
    let mut silent = with_result(two(3, 0.1), |_, _| 5.0);
    assert_advises(&silent, json!({ "v": "b" }));
    silent.points[1].runs.iter_mut().for_each(|run| run.values.truncate(1));
    assert_withholds(&silent, "implausible", "left its work undone");
    let [a, b] = [5.0, 7.0].map(|total| with_result(two(3, 0.5), |_, _| total));
    assert!(text(&compare(&a, &b, 0.05), Format::Table).contains("it changes total from 5 to 7."));
}

#[test]
fn options_that_set_the_work_and_other_names_of_resources_are_known() {
    let of_args = |args: [&str; 2]| {
        let study = Study::new().names("args", &args).repeat(3);
        study.times(|point, repeat| jitter(repeat) * if is(point, "args", args[0]) { 4.0 } else { 1.0 })
    };
    assert_withholds(&of_args(["--size 4096 -v", "--size 1024 -v"]), "workload", "args sets --size");
    assert_advises(&of_args(["--size 64 -b 1", "--size 64 -b 8"]), json!({ "args": "--size 64 -b 8" }));
    let np = Study::new().numbers("np", [1, 2, 32]).times(|point, _| 1.0 / number(point, "np").min(8.0));
    assert_advises(&np, json!({ "np": 2 }));
}

#[test]
fn a_curve_tells_of_a_dip_and_of_sizes_that_only_another_variant_has() {
    assert_says(
        &findings(&curve(3, &[100.0, 50.0, 25.0, 40.0, 6.6])),
        "On the way it slows down at 8 threads (31%",
    );
    let study = Study::new().names("cc", &["gcc", "icx"]).numbers("threads", [1, 2, 32]).repeat(3);
    let mut dataset = study.times(|point, repeat| {
        jitter(repeat) * if is(point, "cc", "icx") { 0.8 } else { 1.0 } / number(point, "threads")
    });
    dataset.points.pop();
    assert_eq!(decided(&dataset), (json!({ "cc": "icx" }), vec!["unfinished".to_owned()]));
    assert_says(&findings(&dataset), "cc=icx threads=32 has no result to go by yet");
}
