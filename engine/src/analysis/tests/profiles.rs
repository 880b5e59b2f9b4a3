//! Threads, hotspots, counters and the counter model.

use super::*;

fn thread(metric: &str, value: f64, labels: &[(&str, &str)]) -> Measurement {
    labels.iter().fold(Measurement::new(metric, value, Some("s")), |it, (name, text)| {
        it.labelled(name, Value::label(text))
    })
}

fn counter(event: &str, count: f64) -> Measurement {
    Measurement::new("counter", count, None).labelled("event", Value::text(event))
}

#[test]
fn amg_helper_threads_do_not_count_as_active() {
    let times = [vec![173.35, 0.04, 173.13], vec![94.93, 0.01, 85.37, 93.53, 0.02, 91.79]];
    let dataset = Study::new().numbers("threads", [1, 2]).measure(|point, _| {
        let times = times[point.shape.threads as usize - 1].iter().enumerate();
        times.map(|(tid, &time)| thread("thread_time", time, &[("tid", &tid.to_string())])).collect()
    });
    let balance = rows(View::Balance, &dataset);
    assert_eq!(field(&balance, "observed_threads"), json!([3, 6]));
    assert_eq!(field(&balance, "active_threads"), json!([2, 4]));
    assert_near(balance[0]["load_balance"].clone(), 0.999, 5e-4);
    assert_near(balance[1]["load_balance"].clone(), 0.963, 5e-4);
    assert_eq!(balance[0]["warnings"][0]["code"], "spin_wait");
}

#[test]
fn a_thread_beyond_those_asked_for_counts_only_if_it_works_like_the_others() {
    let balance = |third: f64| {
        let dataset = Study::new().numbers("threads", [2]).measure(|_, _| {
            let times = [("1", 0.5), ("2", 0.5), ("3", third)];
            times.map(|(tid, time)| thread("thread_time", time, &[("tid", tid)])).into()
        });
        rows(View::Balance, &dataset).remove(0)
    };
    assert_eq!((&balance(0.02)["load_balance"], codes(&balance(0.02))), (&json!(1.0), vec!["spin_wait"]));
    assert_near(balance(0.35)["load_balance"].clone(), 0.9, 1e-9);
    assert!(codes(&balance(0.35)).contains(&"extra_threads"));
}

#[test]
fn a_probe_and_a_profiler_see_each_thread_once() {
    let dataset = Study::new().measure(|_, _| {
        let mut values = Vec::new();
        for (node, rank, wait) in [("a", "0", 0.0), ("b", "1", 5.0)] {
            let probed = [("node", node), ("rank", rank), ("pid", "7"), ("tid", "7")];
            values.push(thread("thread_time", 10.5, &probed));
            values.push(thread("thread_cpus", 1.0, &probed).labelled("cpus", Value::label(rank)));
            values.push(thread("thread_time", 10.0, &probed[1..]));
            values.push(thread("thread_wait_time", wait, &probed[1..]));
        }
        values
    });
    let threads = rows(View::Threads, &dataset);
    assert_eq!(field(&threads, "node"), json!(["a", "b"]));
    assert_eq!(field(&threads, "time"), json!([10.0, 10.0]));
    assert_eq!(field(&threads, "cpus"), json!(["0", "1"]));
    let balance = &rows(View::Balance, &dataset)[0];
    assert_eq!((&balance["load_balance"], &balance["warnings"]), (&json!(0.75), &json!([])));
}

#[test]
fn a_function_that_a_profile_lacks_took_no_time_in_that_run() {
    let dataset = Study::new().repeat(4).measure(|_, repeat| {
        let pid = repeat.to_string();
        let of = |name, seconds: f64| {
            let labels = [("function", name), ("pid", pid.as_str())];
            [thread("function_time", seconds, &labels), thread("function_share", 10.0 * seconds, &labels)]
        };
        if repeat == 1 { [of("solve", 6.0), of("swap", 4.0)].concat() } else { of("solve", 10.0).into() }
    });
    let hotspots = rows(View::Hotspots, &dataset);
    for (row, time) in hotspots.iter().zip([9.0, 1.0]) {
        assert_near(row["time"].clone(), time, 1e-12);
        assert_near(row["share"].clone(), 10.0 * time, 1e-12);
    }
    assert_eq!(field(&hotspots, "function"), json!(["solve", "swap"]));
}

#[test]
fn a_rate_is_per_cycle_of_the_same_mode() {
    let counts =
        [("cycles:u", 100.0), ("cycles:k", 10.0), ("instructions:u", 200.0), ("instructions:k", 5.0)];
    let dataset = Study::new().measure(|_, _| counts.map(|(event, count)| counter(event, count)).into());
    assert_eq!(field(&rows(View::Counters, &dataset), "per_cycle"), json!([1.0, 1.0, 2.0, 0.5]));
}

#[test]
fn the_serial_function_is_the_one_that_stops_scaling() {
    let dataset = Study::new().numbers("threads", [1, 2, 4, 8]).measure(|point, _| {
        let (solve, setup) = (80.0 / number(point, "threads"), 20.0);
        let function =
            |name, seconds| thread("function_time", seconds, &[("module", "app"), ("function", name)]);
        vec![time(solve + setup), function("setup", setup), function("solve", solve)]
    });
    let hotspots = rows(View::Hotspots, &dataset);
    assert_eq!((&hotspots[0]["function"], &hotspots[0]["share"]), (&json!("solve"), &json!(80.0)));
    let functions = rows(View::Functions, &dataset);
    assert_eq!(field(&functions, "stops_at_cores"), json!([4, 4, 4, 4, null, null, null, null]));
    assert_near(functions[3]["speedup"].clone(), 1.0, 1e-12);
    assert_near(functions[7]["speedup"].clone(), 8.0, 1e-12);
    assert_says(
        &findings(&dataset),
        "All of the loss at 8 threads is in setup (app). If that scaled, the run would be 2.4× faster.",
    );
}

#[test]
fn a_function_that_stops_scaling_is_found_behind_curves_without_a_profile() {
    let study = Study::new().names("profiler", &["none", "perf"]).numbers("case", 0..5);
    let dataset = study.numbers("threads", [1, 4]).measure(|point, _| {
        let profile =
            is(point, "profiler", "perf").then(|| thread("function_time", 1.0, &[("function", "f")]));
        [time(1.0)].into_iter().chain(profile).collect()
    });
    assert_says(&findings(&dataset), "at 4 threads with profiler=perf case=0 is in f.");
}

#[test]
fn a_serial_function_shows_although_cpu_times_summed_over_threads_stay_the_same() {
    let dataset = Study::new().numbers("threads", [1, 4]).measure(|point, _| {
        let parallel = 8.0 / number(point, "threads");
        let of = |metric, name, seconds| thread(metric, seconds, &[("function", name)]);
        let sums = [of("function_time", "serial", 8.0), of("function_time", "parallel", 8.0)];
        let longest =
            [of("function_longest_time", "serial", 8.0), of("function_longest_time", "parallel", parallel)];
        [vec![time(8.0 + parallel)], sums.into(), longest.into()].concat()
    });
    assert_eq!(field(&rows(View::Functions, &dataset), "speedup"), json!([1.0, 1.0, 1.0, 4.0]));
}

#[test]
fn a_balance_over_other_threads_than_were_asked_for_says_so() {
    let dataset = Study::new().numbers("threads", [2]).measure(|_, _| {
        vec![
            time(1.0),
            thread("thread_time", 1.0, &[("tid", "1")]),
            thread("thread_time", 0.0, &[("tid", "2")]),
        ]
    });
    assert!(rows(View::Balance, &dataset)[0]["warnings"].to_string().contains("only 1 of 2 threads worked"));
}

#[test]
fn mummi_has_its_recorded_rates() {
    let recorded = [
        ("PAPI_TOT_CYC", 165_647_573_390.0, 1.0),
        ("PAPI_TOT_INS", 52_212_008_168.0, 0.3151993542644434),
        ("PAPI_L2_TCM", 1_038_680_670.0, 0.0062704249087616),
        ("PAPI_RES_STL", 70_040_551_023.0, 0.4228287175593127),
    ];
    let dataset = Study::new()
        .measure(|_, _| recorded.iter().map(|(event, count, _)| counter(event, *count)).collect());
    let counters = rows(View::Counters, &dataset);
    for (index, (_, _, per_cycle)) in recorded.into_iter().enumerate() {
        // The record's counts are whole numbers, and its rates agree with them to within one count.
        assert_near(counters[index]["per_cycle"].clone(), per_cycle, 1.0 / recorded[0].1);
    }
    assert!(rows(View::Model, &dataset).is_empty());
    let without_cycles = Study::new().measure(|_, _| vec![counter("page-faults", 9.0)]);
    assert!(rows(View::Counters, &without_cycles)[0]["per_cycle"].is_null());
}

fn planted(points: i64, spread: f64) -> Dataset {
    let mut noise = Noise::new(1);
    Study::new().numbers("case", 0..points).measure(|_, _| {
        let (cycles, rates) = (noise.between(1e9, 1e10), [(); 8].map(|()| noise.between(0.01, 0.1)));
        let mut values = vec![
            time(noise.around(2.0 + 90.0 * rates[1] + 30.0 * rates[4], spread)),
            thread("power", noise.around(50.0 + 400.0 * rates[6], spread), &[("domain", "dram")]),
            counter("cycles:u", cycles),
            counter("constant", 0.5 * cycles),
        ];
        values.extend(
            rates.iter().enumerate().map(|(event, rate)| counter(&format!("e{event}"), rate * cycles)),
        );
        values
    })
}

#[test]
fn a_planted_counter_model_is_recovered() {
    for (points, spread) in [(8, 0.0), (24, 0.005)] {
        let model = rows(View::Model, &planted(points, spread));
        assert_eq!(field(&model, "term"), json!(["e1", "e4", "intercept", "e6", "intercept"]));
        assert_eq!((&model[0]["target"], &model[3]["target"]), (&json!("wall_time"), &json!("power:dram")));
        for (row, expected) in model.iter().zip([90.0, 30.0, 2.0, 400.0, 50.0]) {
            assert_near(row["coefficient"].clone(), expected, expected * (1e-6 + 10.0 * spread));
            assert_near(row["cv_error"].clone(), spread, 1e-6 + 0.6 * spread);
        }
    }
    let too_few = table(View::Model, &planted(5, 0.0));
    assert!(too_few.rows.is_empty());
    assert_says(&too_few.notes, "Too little data for a model of wall_time");
}
