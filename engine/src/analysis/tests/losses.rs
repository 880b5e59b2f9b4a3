//! Where the scaling is lost, on times whose right shares follow by hand.

use super::{assert_says, jitter};
use crate::analysis::View;
use crate::analysis::testing::*;
use crate::model::dataset::{Dataset, Scaling};
use crate::model::measure::Measurement;
use crate::model::value::Value;
use crate::output::findings::sentences;

fn timer(name: &str, seconds: f64) -> Measurement {
    Measurement::new("timer", seconds, Some("s")).labelled("phase", Value::text(name))
}

/// A curve from 1 to 4 ranks. A timer is its name, its seconds that scale, and those that do not.
fn timed(whole: [f64; 2], timers: &[(&str, f64, f64)]) -> Dataset {
    Study::new().numbers("ranks", [1, 2, 4]).measure(|point, _| {
        let at = |parallel: f64, serial: f64| parallel / number(point, "ranks") + serial;
        let timers = timers.iter().map(|(name, parallel, serial)| timer(name, at(*parallel, *serial)));
        timers.chain([time(at(whole[0], whole[1]))]).collect()
    })
}

/// The rows at the last point, as each name with its rounded share.
fn shares(dataset: &Dataset) -> String {
    let last = rows(View::Losses, dataset).into_iter().filter(|row| row["cores"] != 2);
    let share = |row: serde_json::Value| {
        format!("{} {}", row["name"].as_str().unwrap(), row["share"].as_f64().unwrap().round() + 0.0)
    };
    Vec::from_iter(last.map(share)).join(", ")
}

#[test]
fn the_timer_that_does_not_scale_has_the_loss_and_the_longest_has_none() {
    let dataset = timed([80.0, 10.0], &[("force", 80.0, 0.0), ("output", 0.0, 8.0)]);
    assert_eq!(shares(&dataset), "output 80, force 0, other 20");
    let row = &rows(View::Losses, &dataset)[3];
    // The point takes 30 s, and would take 24 s if the output's 8 s fell to 2 s.
    assert_near(row["gain"].clone(), 1.25, 1e-9);
    assert_near(row["lost"].clone(), 24.0, 1e-9);
    assert_eq!((&row["kind"], &row["share_low"]), (&"phase".into(), &serde_json::Value::Null));
}

#[test]
fn the_table_says_how_much_its_minor_rows_hold() {
    let names = Vec::from_iter((0..40).map(|number| format!("loop{number}")));
    let timers =
        Vec::from_iter(names.iter().zip(1..).map(|(name, rank)| (name.as_str(), 1.0, f64::from(rank))));
    let notes = |dataset: &Dataset| table(View::Losses, dataset).notes.join(" ");
    assert!(notes(&timed([40.0, 820.0], &timers)).contains("The minor rows together hold up to 64%"));
    assert!(!notes(&timed([3.0, 6.0], &timers[..3])).contains("minor"));
}

#[test]
fn many_larger_effects_do_not_crowd_out_the_loss() {
    let study =
        Study::new().names("flags", &["a", "b", "c", "d", "e", "f"]).numbers("ranks", [1, 4]).repeat(3);
    let dataset = study.measure(|point, repeat| {
        let slowness = ["a", "b", "c", "d", "e", "f"].iter().position(|name| is(point, "flags", name));
        let factor = jitter(repeat) * (1 << slowness.unwrap()) as f64;
        let force = factor * 80.0 / number(point, "ranks");
        vec![timer("force", force), timer("output", factor * 8.0), time(force + factor * 8.0)]
    });
    assert_says(&sentences(&dataset), "is in the timer output.");
    assert_says(&sentences(&dataset), "`--view effects` has more.");
}

#[test]
fn in_weak_scaling_a_timer_loses_what_it_grows() {
    let mut dataset = Study::new().numbers("ranks", [1, 4]).measure(|point, _| {
        let halo = number(point, "ranks");
        vec![timer("force", 9.0), timer("halo", halo), time(9.0 + halo)]
    });
    dataset.question.scaling = Scaling::Weak;
    assert_eq!(shares(&dataset), "halo 100, force 0, other 0");
    assert_near(rows(View::Losses, &dataset)[0]["gain"].clone(), 1.3, 1e-9);
}

#[test]
fn a_point_that_loses_nothing_has_no_shares() {
    let dataset = timed([90.0, 0.0], &[("force", 80.0, 0.0), ("output", 7.0, 0.0)]);
    let found = rows(View::Losses, &dataset);
    assert!(found.len() == 6 && found.iter().all(|row| row["share"].is_null()), "{found:?}");
}

#[test]
fn timers_that_hold_one_another_count_once() {
    let check = |whole: [f64; 2], timers: &[(&str, f64, f64)], expected: &str| {
        assert_eq!(shares(&timed(whole, timers)), expected)
    };
    let whole = [100.0, 10.0];
    let named = |[setup, solve, spmv, dot]: [&'static str; 4]| {
        [(setup, 20.0, 1.0), (solve, 80.0, 9.0), (spmv, 60.0, 0.0), (dot, 5.0, 7.0)]
    };
    check(
        whole,
        &named(["setup", "solve", "solve/spmv", "solve/dot"]),
        "solve/dot 70, solve 20, setup 10, solve/spmv 0, other 0",
    );
    check(
        whole,
        &named(["setup", "solve", "  spmv", "  dot"]),
        "dot 70, solve 20, setup 10, spmv 0, other 0",
    );
    // Here only the sums tell: setup and solve make up the run, and nothing but solve can hold the others.
    let plain = named(["setup", "solve", "spmv", "dot"]);
    check(whole, &plain, "dot 70, solve 20, setup 10, spmv 0, other 0");
    check(
        whole,
        &[&[("run", 100.0, 10.0)], &plain[..]].concat(),
        "dot 70, solve 20, setup 10, spmv 0, other 0",
    );
    // The run is far longer than its timers, so their sum shows no overlap.
    check(
        [400.0, 20.0],
        &[&plain[..], &[("Total time", 100.0, 10.0)]].concat(),
        "dot 35, solve 10, setup 5, spmv 0, other 50",
    );
    check(
        [400.0, 20.0],
        &[("spmv", 60.0, 0.0), ("dot", 5.0, 7.0), ("cg", 65.0, 7.0)],
        "dot 35, cg 0, spmv 0, other 65",
    );
}

#[test]
fn of_timers_that_overlap_in_an_unknown_way_only_the_most_telling_is_listed() {
    let layers = Vec::from_iter((1..=20).map(|depth| (format!("layer{depth}"), 3.0 * f64::from(depth), 6.0)));
    let mut timers =
        Vec::from_iter(layers.iter().map(|(name, parallel, serial)| (name.as_str(), *parallel, *serial)));
    timers.push(("alltoall", 0.0, 6.0));
    let dataset = timed([100.0, 10.0], &timers);
    assert_eq!(shares(&dataset), "alltoall 60, other 40");
    assert_eq!(rows(View::Losses, &dataset)[0]["warnings"][0]["code"], "nested_timers");
}

/// A timer is its name and its seconds at 1 and at 16 ranks. As in imported logs, there is no `wall_time`.
fn logged(elapsed: [f64; 2], timers: &[(&str, f64, f64)]) -> Dataset {
    Study::new().numbers("ranks", [1, 16]).metric("elapsed").measure(|point, _| {
        let at = |one: f64, sixteen: f64| if number(point, "ranks") == 1.0 { one } else { sixteen };
        let timers = timers.iter().map(|(name, one, sixteen)| timer(name, at(*one, *sixteen)));
        timers.chain([Measurement::new("elapsed", at(elapsed[0], elapsed[1]), Some("s"))]).collect()
    })
}

const ELAPSED: [f64; 2] = [106.0, 12.25];

/// The shares of the phases at the first point.
fn phase_shares(dataset: &Dataset) -> Vec<Option<f64>> {
    let first = rows(View::Phases, dataset).into_iter().filter(|row| row["cores"] == 1);
    first.map(|row| row["share"].as_f64().map(f64::round)).collect()
}

fn said_of_loss(dataset: &Dataset) -> String {
    String::from_iter(sentences(dataset).into_iter().filter(|text| text.contains("of the loss")))
}

#[test]
fn timers_that_are_summed_over_ranks_are_divided_or_give_no_rows() {
    let summed = [("compute", 100.0, 100.0), ("comm", 5.0, 80.0), ("io", 1.0, 16.0)];
    let dataset = logged(ELAPSED, &summed);
    assert_eq!(shares(&dataset), "comm 83, io 17, compute 0, other 0");
    assert_near(rows(View::Losses, &dataset)[0]["lost"].clone(), 75.0, 1e-9);
    let with_total = [&summed[..], &[("main", 106.0, 196.0)]].concat();
    assert_eq!(shares(&logged(ELAPSED, &with_total)), "comm 83, io 17, compute 0, other 0");
    assert_eq!(shares(&logged(ELAPSED, &summed[1..])), "");
    // Timers also exceed the time of one step, but they keep in step with it.
    let elapsed = [("compute", 100.0, 6.25), ("comm", 6.0, 6.0)];
    assert_eq!(shares(&logged([1.06, 0.1225], &elapsed)), "comm 100, compute 0, other 0");
}

#[test]
fn the_total_of_a_part_holds_no_other_timer() {
    let timers = [("Total compute", 100.0, 6.25), ("Total comm", 5.0, 5.0), ("Total io", 1.0, 1.0)];
    assert_eq!(shares(&logged(ELAPSED, &timers)), "Total comm 83, Total io 17, Total compute 0, other 0");
    assert_eq!(shares(&logged(ELAPSED, &timers[..2])), "Total comm 83, Total compute 0, other 17");
}

#[test]
fn of_inclusive_timers_the_innermost_that_loses_much_is_named_and_no_remainder() {
    let dataset = logged(
        [109.0, 15.25],
        &[
            ("CP2K", 109.0, 15.25),
            ("scf", 88.5, 13.5),
            ("ks", 60.1, 3.85),
            ("diag", 14.0, 4.625),
            ("fft", 30.0, 1.875),
            ("mp_sum", 4.0, 4.0),
        ],
    );
    assert_eq!(shares(&dataset), "mp_sum 44, other 56");
    let said = said_of_loss(&dataset);
    assert!(said.starts_with("44% of the loss at 16 ranks is in the timer mp_sum. If"), "{said}");
    assert!(said.ends_with("which holds which (`nested_timers`).") && !said.contains("outside"), "{said}");
    assert_eq!(phase_shares(&dataset), [None, Some(81.0), Some(55.0), Some(13.0), Some(28.0), Some(4.0)]);
    assert_eq!(rows(View::Phases, &dataset)[1]["warnings"][0]["code"], "nested_timers");
}

#[test]
fn a_loss_that_no_timer_covers_is_said_to_be_outside_them() {
    let check = |timers: &[(&str, f64, f64)], start: &str| {
        let said = said_of_loss(&logged(ELAPSED, timers));
        assert!(said.starts_with(start) && !said.contains("nested_timers"), "{said}");
    };
    let calc = ("calc", 100.0, 6.25);
    check(&[calc, ("io", 1.0, 1.0)], "83% of the loss at 16 ranks is outside the program's timers. If");
    check(&[calc, ("io", 1.0, 0.0625)], "All of the loss at 16 ranks is outside the program's timers. If");
    check(&[calc, ("io", 5.0, 5.0)], "83% of the loss at 16 ranks is in the timer io. If");
    // The sum of these two is close to the run as well, but one of them is closer.
    check(
        &[("main", 106.0, 12.25), ("io", 0.3, 0.3)],
        "95% of the loss at 16 ranks is outside the program's timers, but for that of the whole run.",
    );
}

#[test]
fn phases_count_each_second_once_as_losses_do() {
    let flat = [("forces", 90.0, 5.625), ("total_energy", 15.0, 5.625), ("io", 1.0, 1.0)];
    assert_eq!(phase_shares(&logged(ELAPSED, &flat)), [85.0, 14.0, 1.0].map(Some));
    let nested = logged(
        [100.0, 10.0],
        &[("run", 100.0, 10.0), ("  solve", 80.0, 8.0), ("    dot", 30.0, 5.0), ("  setup", 20.0, 2.0)],
    );
    assert_eq!(phase_shares(&nested), [None, Some(50.0), Some(30.0), Some(20.0)]);
    assert_eq!(rows(View::Phases, &nested)[1]["without"], "dot");
    assert_eq!(shares(&nested), "dot 83, setup 20, solve -3, other 0");
}

#[test]
fn the_interval_of_a_share_holds_the_truth_19_times_in_20() {
    let mut noise = Noise::new(26);
    let holds = (0..400).filter(|_| {
        let dataset = Study::new().numbers("ranks", [1, 4]).repeat(5).measure(|point, _| {
            let parts = [80.0 / number(point, "ranks"), 15.0, 5.0].map(|seconds| noise.around(seconds, 0.04));
            vec![timer("force", parts[0]), timer("output", parts[1]), time(parts.iter().sum())]
        });
        let row = rows(View::Losses, &dataset).remove(0);
        (row["share_low"].as_f64().unwrap()..=row["share_high"].as_f64().unwrap()).contains(&75.0)
    });
    let holds = holds.count();
    assert!((368..=394).contains(&holds), "{holds}");
}

/// A function's seconds summed over the threads, and on its longest.
fn sampled(module: &str, name: &str, [summed, longest]: [f64; 2]) -> [Measurement; 2] {
    [("function_time", summed), ("function_longest_time", longest)].map(|(metric, seconds)| {
        Measurement::new(metric, seconds, Some("s"))
            .labelled("module", Value::text(module))
            .labelled("function", Value::text(name))
    })
}

/// Half of the baseline is serial. The other threads wait for it, spinning or asleep.
fn half_serial(is_spinning: bool) -> Dataset {
    Study::new().numbers("threads", [1, 4]).measure(|point, _| {
        let threads = number(point, "threads");
        let spin = if is_spinning { 8.0 } else { 0.0 };
        let [_, line] = sampled("app", "void app::mix<double>(int)", [0.0, 30.0]);
        let line = Measurement { metric: "line_share".into(), ..line }
            .labelled("location", Value::text("mix.cpp:40"));
        [
            sampled("app", "void app::mix<double>(int)", [8.0, 8.0]),
            sampled("app", "relax", [8.0, 8.0 / threads]),
            sampled("libgomp.so.1", "[unknown]", [spin * (threads - 1.0), spin * (threads - 1.0).min(1.0)]),
            [time(8.0 + 8.0 / threads), line],
        ]
        .concat()
    })
}

#[test]
fn a_serial_function_is_charged_with_the_idle_threads() {
    for is_spinning in [true, false] {
        let dataset = half_serial(is_spinning);
        assert_eq!(shares(&dataset), "app::mix<…> 100, relax 0, the OpenMP runtime 0, other 0");
        let row = &rows(View::Losses, &dataset)[0];
        assert_eq!((&row["kind"], &row["location"]), (&"function".into(), &"mix.cpp:40".into()));
        assert_near(row["gain"].clone(), 2.5, 1e-9);
    }
}

#[test]
fn the_finding_names_the_place_and_the_gain_but_only_where_something_is_lost() {
    let about_loss = |dataset: &Dataset| {
        Vec::from_iter(sentences(dataset).into_iter().filter(|text| text.contains("of the loss")))
    };
    assert_eq!(
        about_loss(&half_serial(true)),
        [
            "All of the loss at 4 threads is in app::mix<…> (mix.cpp:40). If that scaled, the run would be 2.5× faster."
        ]
    );
    let with_output = |seconds: f64| {
        about_loss(&timed([80.0, seconds], &[("force", 80.0, 0.0), ("output", 0.0, 0.8 * seconds)]))
    };
    assert_eq!(
        with_output(20.0),
        ["80% of the loss at 4 ranks is in the timer output. If that scaled, the run would be 1.4× faster."]
    );
    assert_eq!(with_output(1.0), [""; 0]);
}

#[test]
fn noise_alone_is_seldom_blamed_on_a_timer() {
    let mut noise = Noise::new(27);
    let blamed = (0..200).filter(|_| {
        let dataset = Study::new().numbers("ranks", [1, 4]).repeat(3).measure(|point, _| {
            let parts = [60.0, 40.0].map(|seconds| noise.around(seconds / number(point, "ranks"), 0.1));
            vec![timer("force", parts[0]), timer("output", parts[1]), time(parts.iter().sum())]
        });
        sentences(&dataset).concat().contains("in the timer")
    });
    assert!(blamed.count() <= 10);
}

#[test]
fn a_poor_build_is_named_unless_the_study_is_about_it() {
    let said = |flags: &[&str], build: fn(&str) -> &'static str| {
        let dataset = Study::new().names("cc", flags).measure(|point, _| {
            let share =
                Measurement::new("build_share", 90.0, Some("%")).labelled("module", Value::text("app"));
            vec![time(1.0), share.labelled("build", Value::text(build(&point.params["cc"].to_string())))]
        });
        String::from_iter(sentences(&dataset).into_iter().filter(|text| text.contains("compiled")))
    };
    let first_is_plain = |cc: &str| if cc == "icx" { "tuned" } else { "unoptimised" };
    assert!(
        said(&["gcc", "icx"], first_is_plain)
            .starts_with("90% of the time with cc=gcc is in code of app that was compiled without")
    );
    assert_eq!(said(&["-O0", "icx"], first_is_plain), "");
    assert!(said(&["gcc", "icx"], |_| "generic").contains("for a generic CPU"));
    assert_eq!(said(&["gcc", "icx"], |cc| if cc == "icx" { "tuned" } else { "generic" }), "");
}

#[test]
fn functions_that_run_side_by_side_on_different_threads_lose_nothing() {
    let dataset = Study::new().numbers("threads", [1, 4]).measure(|point, _| {
        let threads = number(point, "threads");
        let stages = ["a", "b", "c", "d"].map(|name| sampled("app", name, [2.0, 2.0])).concat();
        let waiting = sampled("libmpi.so.40", "progress", [threads - 1.0, 1.0]);
        [&stages[..], &waiting, &[time(8.0 / threads)]].concat()
    });
    assert!(rows(View::Losses, &dataset).iter().all(|row| row["lost"] == 0.0));
}

#[test]
fn the_launch_is_a_part_of_its_own() {
    let dataset = Study::new().numbers("ranks", [1, 4]).measure(|point, _| {
        vec![time(2.0 + 8.0 / number(point, "ranks")), Measurement::new("launch_time", 2.0, Some("s"))]
    });
    assert_eq!(shares(&dataset), "launch and exit 100, other 0");
    assert_eq!(rows(View::Losses, &dataset)[0]["kind"], "start");
    assert!(sentences(&dataset).concat().contains("All of the loss at 4 ranks is the launcher's start"));
}
