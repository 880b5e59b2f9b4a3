//! Variants against their baselines, curves that part, and the ranking.

use super::*;

fn flags(repeat: u32, a: f64, b: f64) -> Dataset {
    let study = Study::new().names("flags", &["a", "b"]).repeat(repeat);
    study.times(|point, repeat| jitter(repeat) * if is(point, "flags", "a") { a } else { b })
}

#[test]
fn ucx_curves_part_at_32_kib() {
    let variants = rows(View::Variants, &ucx());
    assert!(variants.iter().all(|row| row["parts_at"] == 32768 && row["verdict"] == "untested"));
    assert_eq!(variants[5]["labels"], json!({ "size": 4_194_304, "test": "bibw" }));
    assert_near(variants[5]["ratio"].clone(), 0.545, 5e-4);
    assert_says(
        &findings(&ucx()),
        "ucx=one-rail is slower than ucx=default in bandwidth [test=bibw] from size 32 KiB on, by up to 1.8× (untested)",
    );
}

#[test]
fn one_odd_size_is_a_parting_only_when_repeats_prove_it() {
    let parts_at = |repeat| {
        let dataset = Study::new().names("ucx", &["a", "b"]).repeat(repeat).measure(|point, repeat| {
            let value = |size| jitter(repeat) * if size == 3 && is(point, "ucx", "b") { 50.0 } else { 100.0 };
            (1..=6).map(|size| rate("bandwidth", value(size)).labelled("size", Value::Int(size))).collect()
        });
        rows(View::Variants, &dataset)[0]["parts_at"].clone()
    };
    assert_eq!((parts_at(1), parts_at(5)), (Json::Null, json!(3)));
}

#[test]
fn verdicts() {
    for (repeat, a, b, verdict) in [
        (5, 2.0, 1.0, "better"),
        (5, 1.0, 2.0, "worse"),
        (5, 1.0, 1.0, "indistinguishable"),
        (1, 1.0, 2.0, "untested"),
        (5, 0.0, 2.0, "untested"),
        (5, -1.0, -2.0, "untested"),
    ] {
        let row = &rows(View::Variants, &flags(repeat, a, b))[0];
        assert_eq!(row["verdict"], verdict, "{a} and {b}");
        assert_eq!(row["ratio"].is_null(), a <= 0.0);
    }
    assert_says(
        &findings(&flags(5, 2.0, 1.0)),
        "flags=b is 2.0× faster than flags=a: 1.000 s against 2.000 s. Use flags=b.",
    );
}

#[test]
fn repeats_that_never_vary_decide_only_the_main_metric() {
    let dataset = Study::new().numbers("block", [1, 2]).repeat(3).measure(|point, _| {
        vec![time(number(point, "block")), Measurement::new("user_time", 0.01 * number(point, "block"), None)]
    });
    let variants = rows(View::Variants, &dataset);
    assert_eq!(field(&variants, "verdict"), json!(["worse", "untested"]));
    assert_eq!(field(&variants, "p_value"), json!([null, null]));
}

#[test]
fn steady_values_a_last_digit_apart_take_more_repeats() {
    for (repeat, b, verdict) in [(2, 0.16, "indistinguishable"), (3, 0.16, "worse"), (2, 0.17, "worse")] {
        let study = Study::new().names("flags", &["a", "b"]).repeat(repeat);
        let dataset = study.times(|point, _| if is(point, "flags", "a") { 0.15 } else { b });
        assert_eq!(rows(View::Variants, &dataset)[0]["verdict"], verdict, "{repeat} of {b}");
    }
}

#[test]
fn axes_are_compared_one_at_a_time_and_thread_ids_never() {
    let study = Study::new().names("cc", &["gcc", "clang"]).names("profiler", &["none", "perf"]);
    let mut dataset = study.numbers("threads", [1, 2]).repeat(3).measure(|point, repeat| {
        let overhead = if is(point, "profiler", "perf") { 1.25 } else { 1.0 };
        vec![
            time(overhead * jitter(repeat)),
            Measurement::new("faults", 1.0, None).labelled("tid", Value::Int(7)),
        ]
    });
    dataset.question.baseline.insert("cc".into(), Value::text("clang"));
    let variants = rows(View::Variants, &dataset);
    assert_eq!(field(&variants, "baseline"), json!([["cc=clang"; 4], ["profiler=none"; 4]].concat()));
    let sentences = findings(&dataset);
    assert_says(&sentences, "Profiler overhead: profiler=perf is 25% slower than profiler=none");
    assert_says(&sentences, "cc=gcc cannot be told from cc=clang");
}

#[test]
fn the_ranking_shows_ties_as_ties() {
    let means = [2.0, 1.0005, 1.0, 2.0, 3.0];
    let dataset = Study::new()
        .numbers("block", 0..5)
        .repeat(5)
        .times(|point, repeat| means[number(point, "block") as usize] * jitter(repeat));
    let ranking = rows(View::Ranking, &dataset);
    assert_eq!(field(&ranking, "rank"), json!([1, 1, 3, 3, 5]));
    assert_eq!(field(&ranking, "tied"), json!([true, true, true, true, false]));
    assert_eq!(findings(&dataset).concat().matches("block=2").count(), 2, "the advice is not repeated");
    let rates = Study::new()
        .numbers("block", 1..=3)
        .metric("fom")
        .measure(|point, _| vec![rate("fom", number(point, "block"))]);
    assert_eq!(field(&rows(View::Ranking, &rates), "mean"), json!([3.0, 2.0, 1.0]));
    assert_says(
        &findings(&rates),
        "block=3 seems 3.0× faster than block=1 (untested): 3 MB/s against 1 MB/s. Use block=3.",
    );
    let many = Study::new().numbers("block", [1, 2, 3, 4, 5, 6, 7]).measure(|_, _| vec![time(1.0)]);
    assert_says(&findings(&many), "6 variants of block are untested");
}

#[test]
fn a_tie_of_unequal_means_asks_for_more_repeats_and_they_separate_it() {
    let study = |repeat| {
        let study = Study::new().numbers("block", 0..100).repeat(repeat);
        study.times(|point, repeat| (1.0 + number(point, "block") / 198.0) * jitter(repeat).powi(5))
    };
    let advice = "66 points tie although their means differ by up to 33%: more than 2 repeats would separate";
    assert_says(&table(View::Ranking, &study(2)).notes, advice);
    assert_eq!(table(View::Ranking, &study(20)).notes, [""; 0]);
    let unclear = Study::new().names("v", &["a", "b", "c"]).repeat(2);
    let unclear = unclear.times(|point, repeat| f64::from(repeat) + f64::from(is(point, "v", "b")));
    assert_says(&findings(&unclear), "tied with 2 others. More repeats may separate them.");
}
