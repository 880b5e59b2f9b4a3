//! The statistical promises, by seeded simulation. `--nocapture` prints the figures of docs/methods.md.

use super::*;
use crate::analysis::adaptive::wanted_repeats;
use crate::analysis::stats::estimate::{Estimate, Origin};
use crate::analysis::stats::ratio::{Ratio, Verdict};
use crate::analysis::stats::regression;
use crate::analysis::views::{ranking, variants};
use crate::model::dataset::{Question, Repeat};
use crate::model::measure::Better;

fn estimate(values: &[f64], better: Better, statistic: Statistic) -> Estimate {
    let origins = Vec::from_iter((1..=values.len() as u32).map(|repeat| Origin { repeat, job: None }));
    Estimate::of(values, &origins, better, statistic).unwrap()
}

fn interval(values: &[f64], statistic: Statistic) -> Option<(f64, f64)> {
    estimate(values, Better::Lower, statistic).interval()
}

#[test]
fn intervals_cover_93_to_97_percent() {
    let mut noise = Noise::new(1);
    for n in [3, 5, 10, 30] {
        let mut sample = |mean, spread| Vec::from_iter((0..n).map(|_| noise.around(mean, spread)));
        let mean = frequency(&format!("mean, n = {n}"), 10_000, || {
            covers(interval(&sample(10.0, 0.05), Statistic::Mean), 10.0)
        });
        let mut ratio = |better, what: &str| {
            frequency(&format!("ratio of {what}, n = {n}"), 10_000, || {
                let [slow, fast] = [(10.0, 0.03), (2.5, 0.06)].map(|(mean, spread)| {
                    let values = sample(mean, spread)
                        .into_iter()
                        .map(|t| if better == Better::Lower { t } else { 1.0 / t });
                    estimate(&Vec::from_iter(values), better, Statistic::Mean)
                });
                covers(
                    Ratio::of(&slow, &fast).unwrap().interval(),
                    if better == Better::Lower { 4.0 } else { 0.25 },
                )
            })
        };
        for coverage in [mean, ratio(Better::Lower, "times"), ratio(Better::Higher, "rates")] {
            assert!((0.93..=0.97).contains(&coverage), "{coverage} at n = {n}");
        }
    }
}

fn identical_variants(noise: &mut Noise, repeat: u32) -> Dataset {
    let study = Study::new().names("flags", &["a", "b", "c"]).numbers("threads", [1, 2]).repeat(repeat);
    study.measure(|point, _| {
        let seconds = time(noise.around(8.0 / number(point, "threads"), 0.03));
        let curve = rate("bandwidth", noise.around(100.0, 0.03)).labelled("size", Value::Int(8));
        vec![seconds, curve, Measurement::new("max_rss", noise.around(100.0, 0.01), None)]
    })
}

#[test]
fn identical_variants_differ_in_at_most_5_percent_of_studies() {
    let mut noise = Noise::new(2);
    for repeat in [3, 5, 10] {
        let wrong = frequency(&format!("false difference, n = {repeat}"), 2000, || {
            shows_a_difference(&identical_variants(&mut noise, repeat))
        });
        assert!(wrong <= 0.05, "{wrong} at n = {repeat}");
    }
}

#[test]
fn unequal_repeats_give_no_more_false_differences() {
    let mut noise = Noise::new(9);
    for (few, many) in [(2, 10), (3, 10), (5, 30)] {
        let wrong = frequency(&format!("false difference, {few} runs against {many}"), 2000, || {
            let dataset =
                Study::new().numbers("runs", [few, many]).repeat(many as u32).measure(|point, repeat| {
                    let ran = f64::from(repeat) <= number(point, "runs");
                    Vec::from_iter(ran.then(|| time(noise.around(1.0, 0.03))))
                });
            shows_a_difference(&dataset)
        });
        assert!(wrong <= 0.05, "{wrong} at {few} against {many}");
    }
}

#[test]
fn rounding_makes_no_difference_between_identical_variants() {
    let mut noise = Noise::new(8);
    for repeat in [2, 3, 5] {
        let wrong = frequency(&format!("false difference by rounding, n = {repeat}"), 2000, || {
            let study = Study::new().names("flags", &["a", "b"]).repeat(repeat);
            let dataset = study.times(|_, _| noise.around(15.5, 0.01).round() / 100.0);
            shows_a_difference(&dataset)
        });
        assert!(wrong <= 0.05, "{wrong} at n = {repeat}");
    }
}

#[test]
fn identical_campaigns_rarely_regress_and_identical_points_tie() {
    let mut noise = Noise::new(3);
    let regressed = frequency("false regression at threshold 0", 500, || {
        compare(&identical_variants(&mut noise, 5), &identical_variants(&mut noise, 5), 0.0).regressed()
    });
    let untied = frequency("broken tie", 2000, || {
        let dataset = Study::new().numbers("block", 1..=6).repeat(5).times(|_, _| noise.around(1.0, 0.03));
        ranking::rankings(&dataset)[0].places.iter().any(|place| place.rank > 1)
    });
    assert!(regressed <= 0.05 && untied <= 0.05);
}

#[test]
fn a_real_difference_is_found() {
    let mut noise = Noise::new(4);
    let found = frequency("10% difference found at 2% noise, n = 5", 1000, || {
        let study = Study::new().names("flags", &["a", "b"]).repeat(5);
        let dataset =
            study.times(|point, _| noise.around(if is(point, "flags", "a") { 1.0 } else { 1.1 }, 0.02));
        shows_a_difference(&dataset)
    });
    assert!(found > 0.95);
}

/// Two compilers at seven thread counts with three repeats and 3% noise.
fn seven_points(noise: &mut Noise, slowdown: f64) -> Dataset {
    let study = Study::new().names("cc", &["a", "b"]).numbers("threads", [1, 2, 4, 8, 16, 32, 64]).repeat(3);
    study.times(|point, _| {
        noise.around(if is(point, "cc", "a") { 1.0 } else { slowdown } / number(point, "threads"), 0.03)
    })
}

#[test]
fn pooling_finds_a_small_uniform_slowdown_and_invents_none() {
    let mut noise = Noise::new(10);
    let found = frequency("5% over 7 points found when pooled", 1000, || {
        variants::decisive(&seven_points(&mut noise, 1.05)).effects[0].verdict == Verdict::Worse
    });
    let wrong = frequency("false difference over 7 points", 2000, || {
        shows_a_difference(&seven_points(&mut noise, 1.0))
    });
    assert!(found >= 0.9 && wrong <= 0.05);
}

#[test]
fn busy_spells_that_slow_whole_rounds_rarely_pass_for_a_regression() {
    let mut noise = Noise::new(14);
    let mut campaign = || {
        let rounds = [(); 5].map(|()| noise.around(1.0, 0.05));
        Study::new()
            .numbers("block", 1..=6)
            .repeat(5)
            .times(|_, round| noise.around(rounds[round as usize - 1], 0.02))
    };
    let wrong = frequency("false regression at threshold 0, rounds 5% apart", 1000, || {
        compare(&campaign(), &campaign(), 0.0).regressed()
    });
    assert!(wrong <= 0.05);
}

type Sampler = fn(&mut Noise) -> f64;

/// Each kind of noise with its name and its median. A spike triples one run in ten.
fn kinds_of_noise() -> [(&'static str, Sampler, f64); 3] {
    let spiky =
        |noise: &mut Noise| noise.around(1.0, 0.02) * if noise.between(0.0, 1.0) < 0.1 { 3.0 } else { 1.0 };
    // Half of all runs are the lowest five ninths of those without a spike, and Φ(0.13971) is 5/9.
    [
        ("normal", |noise| noise.around(1.0, 0.05), 1.0),
        ("log-normal", |noise| noise.log_normal(0.5), 1.0),
        ("spiky", spiky, 1.0 + 0.02 * 0.13971),
    ]
}

#[test]
fn the_median_is_covered_whatever_the_noise() {
    let mut noise = Noise::new(11);
    for (kind, draw, median) in kinds_of_noise() {
        for n in [6, 7, 10, 17, 30] {
            let coverage = frequency(&format!("median, {kind} noise, n = {n}"), 4000, || {
                covers(interval(&Vec::from_iter((0..n).map(|_| draw(&mut noise))), Statistic::Median), median)
            });
            assert!(coverage >= 0.94, "{coverage} under {kind} noise at n = {n}");
        }
    }
}

#[test]
fn medians_of_identical_variants_rarely_differ() {
    let mut noise = Noise::new(12);
    for (kind, draw, _) in kinds_of_noise() {
        for n in [3, 6, 15] {
            let wrong =
                frequency(&format!("false difference of medians, {kind} noise, n = {n}"), 1000, || {
                    let study = Study::new().names("cc", &["a", "b"]).numbers("threads", [1, 2, 4]).repeat(n);
                    shows_a_difference(&with_median(study.times(|_, _| draw(&mut noise))))
                });
            assert!(wrong <= 0.05, "{wrong} under {kind} noise at n = {n}");
        }
    }
}

#[test]
fn skew_and_two_modes_are_told_from_normal_noise() {
    let mut noise = Noise::new(13);
    let mut warned = |what: &str, wanted: &[&str], draw: Sampler| {
        frequency(&format!("{wanted:?} at {what}, n = 20"), 1000, || {
            let mut dataset = Study::new().repeat(20).times(|_, _| draw(&mut noise));
            annotate(&mut dataset);
            dataset.points[0].warnings().iter().any(|warning| wanted.contains(&&*warning.code))
        })
    };
    let [(_, normal, _), (_, log_normal, _), _] = kinds_of_noise();
    let split =
        |noise: &mut Noise| noise.around(1.0, 0.01) * if noise.between(0.0, 1.0) < 0.5 { 1.2 } else { 1.0 };
    assert!(warned("normal noise", &["skewed", "two_modes"], normal) < 0.02);
    assert!(warned("log-normal noise", &["skewed"], log_normal) > 0.4);
    assert!(warned("modes 20% apart", &["two_modes"], split) > 0.95);
}

const ADAPTIVE: Repeat = Repeat { min: 5, max: 30, precision: Some(0.02), time: None };

fn wanted(finished: u32, runs: &[Vec<Measurement>]) -> u32 {
    let samples = (1..).zip(runs).map(|(repeat, run)| (Origin { repeat, job: None }, run.as_slice()));
    wanted_repeats(&Question { repeat: ADAPTIVE, ..Question::default() }, finished, &Vec::from_iter(samples))
        .count
}

#[test]
fn adaptive_repeats_cover_90_percent_with_under_half_the_runs() {
    let (mut noise, trials, mut total, mut rounds) = (Noise::new(5), 10_000, 0, 0);
    let coverage = frequency("adaptive coverage", trials, || {
        let (spread, mut runs) = (noise.between(0.005, 0.05), Vec::new());
        while let target = wanted(runs.len() as u32, &runs) as usize
            && target > runs.len()
        {
            runs.resize_with(target, || vec![time(noise.around(10.0, spread))]);
            rounds += 1;
        }
        total += runs.len() as u32;
        covers(interval(&Vec::from_iter(runs.iter().map(|run| run[0].value)), Statistic::Mean), 10.0)
    });
    let (runs, rounds) = (f64::from(total) / f64::from(trials), f64::from(rounds) / f64::from(trials));
    println!("adaptive: {runs:.1} runs in {rounds:.1} rounds");
    assert!(coverage >= 0.9 && runs < 15.0 && rounds < 3.0);
}

#[test]
fn adaptive_repeats_at_the_edges() {
    let runs = |values: &[f64]| Vec::from_iter(values.iter().map(|&value| vec![time(value)]));
    assert_eq!(wanted(2, &runs(&[1.0, 1.0])), 5);
    assert_eq!(wanted(5, &runs(&[0.0; 5])), 5);
    assert_eq!(wanted(5, &[]), 5, "a failing point is not repeated");
    assert_eq!(wanted(5, &runs(&[1.0])), 7);
    assert_eq!(wanted(5, &runs(&[-1.0, 1.0, 0.0])), 10);
    assert_eq!(wanted(20, &runs(&[1.0, 9.0])), 30);
    assert_eq!(wanted(31, &runs(&[1.0, 9.0])), 31);
    let sized = |size, value| time(value).labelled("size", Value::Int(size));
    let curves = Vec::from_iter((1..=5).map(|repeat| vec![sized(1, 1.0), sized(2, f64::from(repeat))]));
    assert_eq!(wanted(5, &curves), 10, "the loosest size of a curve decides");
}

#[test]
fn planted_terms_are_recovered_and_noise_is_not_modelled() {
    let mut noise = Noise::new(6);
    let mut terms = |planted: f64| {
        // The shared part makes the counters correlate, as real ones do.
        let shared = Vec::from_iter((0..24).map(|_| noise.between(0.0, 1.0)));
        let columns = Vec::from_iter(
            (0..12).map(|_| Vec::from_iter(shared.iter().map(|it| it + noise.between(0.0, 1.0)))),
        );
        let truth = |row: usize| 20.0 + planted * (5.0 * columns[2][row] - 3.0 * columns[7][row]);
        let target = Vec::from_iter((0..24).map(|row| noise.around(truth(row), 0.01)));
        let mut found =
            Vec::from_iter(regression::fit(&columns, &target).terms.iter().map(|term| term.candidate));
        found.sort_unstable();
        found
    };
    assert!(frequency("exactly the planted counters", 200, || terms(1.0) == [2, 7]) >= 0.85);
    assert!(frequency("a model of pure noise", 200, || !terms(0.0).is_empty()) <= 0.12);
}

#[test]
fn steady_points_are_rarely_called_noisy() {
    let mut noise = Noise::new(7);
    let warned = frequency("noisy at 2% noise, n = 10", 2000, || {
        let mut dataset = Study::new().repeat(10).times(|_, _| noise.around(1.0, 0.02));
        annotate(&mut dataset);
        !dataset.points[0].warnings().is_empty()
    });
    assert!(warned < 0.03);
}
