//! Effects pooled over points, and the sentences about them.

use super::*;

/// `factor` gives clang's time over gcc's. The repeats are 3% apart.
fn compilers(factor: impl Fn(u32) -> f64) -> Dataset {
    let study = Study::new().names("cc", &["gcc", "clang"]).numbers("threads", [1, 2, 4, 8, 16, 32, 64]);
    study.repeat(3).times(|point, repeat| {
        let own = if is(point, "cc", "clang") { factor(point.shape.threads) } else { 1.0 };
        own * (0.94 + 0.03 * f64::from(repeat)) * 100.0 / number(point, "threads")
    })
}

#[test]
fn a_difference_that_no_point_proves_shows_when_pooled() {
    let dataset = compilers(|_| 1.1);
    assert!(rows(View::Variants, &dataset).iter().all(|row| row["verdict"] == "indistinguishable"));
    let effects = rows(View::Effects, &dataset);
    let fields =
        ["axis", "value", "metric", "points", "verdict", "consistent"].map(|name| field(&effects, name));
    assert_eq!(json!(fields), json!([["cc"], ["clang"], ["wall_time"], [7], ["worse"], [true]]));
    assert_near(effects[0]["ratio"].clone(), 1.1, 1e-12);
    assert_says(
        &findings(&dataset),
        "cc=clang is 10% slower than cc=gcc (7.9% to 12%), over all 7 points. Use cc=gcc.",
    );
}

#[test]
fn effects_that_cancel_are_not_taken_for_none_and_give_no_advice() {
    let dataset = compilers(|threads| match threads {
        1 => 0.5,
        64 => 2.0,
        _ => 1.0,
    });
    let effect = &rows(View::Effects, &dataset)[0];
    assert_eq!((&effect["verdict"], &effect["consistent"]), (&json!("indistinguishable"), &json!(false)));
    let sentences = findings(&dataset);
    for part in ["is not consistent", "2.0× slower with threads=64", "2.0× faster with threads=1"] {
        assert_says(&sentences, part);
    }
    assert!(!sentences.concat().contains("Use cc"), "{sentences:#?}");
}

#[test]
fn the_largest_effect_comes_first_among_at_most_five_findings() {
    let study = Study::new().names("flags", &["a", "b", "c", "d", "e", "f", "g"]).repeat(5);
    let mut factors = [1.0, 1.1, 3.0, 1.2, 0.8, 1.3, 1.4].into_iter().flat_map(|factor| [factor; 5]);
    let sentences = findings(&study.times(|_, repeat| jitter(repeat) * factors.next().unwrap()));
    assert_eq!(sentences.len(), 5, "{sentences:#?}");
    assert!(sentences[0].starts_with("flags=c is 3.0× slower"), "{sentences:#?}");
    assert!(sentences[1].starts_with("flags=g is 40% slower"), "{sentences:#?}");
    assert_says(&sentences, "`--view effects` has more.");
    assert_says(&sentences, "Use flags=e.");
}

#[test]
fn curves_that_differ_everywhere_do_not_part_at_a_hiccup() {
    let mut dataset = Study::new().names("net", &["a", "b"]).repeat(3).measure(|point, repeat| {
        let latency = |size| match is(point, "net", "a") {
            true if (size, repeat) == (6, 2) => 30.0,
            true => jitter(repeat),
            false => 100.0 * jitter(repeat),
        };
        (0..15).map(|size| time(latency(size)).labelled("size", Value::Int(1 << size))).collect()
    });
    dataset.question.checks_output = true;
    assert!(rows(View::Variants, &dataset).iter().all(|row| row["parts_at"].is_null()));
    assert_says(&findings(&dataset), "net=b is slower than net=a at every size, by 100×.");
}

#[test]
fn the_others_are_still_compared_when_the_baseline_fails() {
    let dataset = Study::new().names("cc", &["gcc", "clang", "icx"]).repeat(5).measure(|point, repeat| {
        let seconds = jitter(repeat) * if is(point, "cc", "icx") { 2.0 } else { 1.0 };
        if is(point, "cc", "gcc") { Vec::new() } else { vec![time(seconds)] }
    });
    assert_eq!(codes(&rows(View::Effects, &dataset)[0]), ["moved_baseline"]);
    assert_says(&findings(&dataset), "cc=icx is 2.0× slower than cc=clang");
    assert_says(
        &doubts(&dataset),
        "the baseline cc=gcc has no result, so the others are compared with cc=clang",
    );
}

#[test]
fn untested_effects_are_summed_up_with_their_own_range_and_count() {
    let dataset = Study::new().names("cc", &["a", "b"]).measure(|point, _| {
        let slowdown = |test: i32| if is(point, "cc", "b") { 1.0 + 0.1 * f64::from(test) } else { 1.0 };
        (1..=3).map(|test| time(slowdown(test)).labelled("test", Value::Int(test.into()))).collect()
    });
    assert_says(
        &findings(&dataset),
        "1 variant of cc is untested, for lack of repeats that vary. It seems 10% slower to 30% slower than cc=a.",
    );
}
