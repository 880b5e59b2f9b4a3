//! How often advice is given, in simulated studies whose truth is known. Caution must not become silence.

use super::*;

const TRIALS: u32 = 1000;

/// Whether any finding advises a value of the axis `v`, and which.
fn advised(dataset: &Dataset) -> Option<Value> {
    let mut dataset = dataset.clone();
    annotate(&mut dataset);
    crate::analysis::findings(&dataset)
        .into_iter()
        .find_map(|finding| finding.decision.advice?.get("v").cloned())
}

/// Three variants at these thread counts, of which `b` takes `part` of the others' time.
fn variants(noise: &mut Noise, spread: f64, repeat: u32, threads: &[i64], part: f64) -> Dataset {
    let study =
        Study::new().names("v", &["a", "b", "c"]).numbers("threads", threads.iter().copied()).repeat(repeat);
    study.times(|point, _| {
        noise.around(if is(point, "v", "b") { part } else { 1.0 } / number(point, "threads"), spread)
    })
}

#[test]
fn a_clear_gain_is_advised_and_noise_is_not() {
    let mut noise = Noise::new(25);
    for (spread, repeat, threads) in [(0.01, 3, &[1][..]), (0.02, 5, &[1]), (0.03, 3, &[1, 2, 4, 8])] {
        let study = format!("{spread} noise, {repeat} runs, {} points", threads.len());
        let found = frequency(&format!("A 10% gain is advised, {study}"), TRIALS, || {
            advised(&variants(&mut noise, spread, repeat, threads, 0.9)) == Some(Value::text("b"))
        });
        let false_advice = frequency(&format!("Noise is advised, {study}"), TRIALS, || {
            advised(&variants(&mut noise, spread, repeat, threads, 1.0)).is_some()
        });
        assert!(found >= 0.95 && false_advice <= 0.05, "{study}: {found} and {false_advice}");
    }
}

#[test]
fn single_runs_with_much_noise_are_seldom_advised() {
    let mut noise = Noise::new(26);
    for threads in [&[1][..], &[1, 2, 4, 8]] {
        let false_advice =
            frequency(&format!("10% noise is advised, one run, {} points", threads.len()), TRIALS, || {
                advised(&variants(&mut noise, 0.1, 1, threads, 1.0)).is_some()
            });
        assert!(false_advice <= 0.05, "{false_advice}");
    }
}
