//! The promises where jobs differ by 5% and the repeats within a job by 1%, by seeded simulation.

use super::*;
use crate::analysis::adaptive::wanted_repeats;
use crate::analysis::stats::estimate::{Estimate, Origin};
use crate::analysis::stats::ratio::Verdict;
use crate::analysis::views::{scaling, variants};
use crate::model::dataset::{Question, Repeat};
use crate::model::measure::Better;
use crate::model::provenance::JobId;

const BETWEEN: f64 = 0.05;
const WITHIN: f64 = 0.01;

/// Each node count has `jobs` jobs of its own, among which its rounds are divided as `allocations` divides them.
fn run(
    noise: &mut Noise,
    study: Study,
    campaign: &str,
    [repeats, jobs]: [u32; 2],
    time: fn(&Point) -> f64,
) -> Dataset {
    let job = |point: &Point, repeat: u32| (point.shape.nodes - 1) * jobs + (repeat - 1) * jobs / repeats;
    let luck = Vec::from_iter((0..4 * jobs).map(|_| noise.around(1.0, BETWEEN)));
    let study = study.derive("ranks", |point| point.params["nodes"].clone()).repeat(repeats);
    let times =
        study.times(|point, repeat| noise.around(time(point) * luck[job(point, repeat) as usize], WITHIN));
    in_jobs(times, campaign, job)
}

fn ideal(point: &Point) -> f64 {
    8.0 / point.shape.cores() as f64
}

#[test]
fn speedups_across_node_counts_are_covered_with_three_jobs_and_not_with_one() {
    let mut noise = Noise::new(20);
    let mut coverage = |repeats, jobs| {
        frequency(&format!("speedup, {repeats} repeats in {jobs} jobs"), 2000, || {
            let dataset = run(&mut noise, Study::new().numbers("nodes", [1, 2]), "a", [repeats, jobs], ideal);
            covers(scaling::curves(&dataset)[0].points[1].speedup.unwrap().interval(), 2.0)
        })
    };
    for repeats in [3, 5, 10] {
        assert!(coverage(repeats, 3) >= 0.92);
    }
    assert!(coverage(5, 1) < 0.5);
}

#[test]
fn a_study_in_three_jobs_rarely_regresses_against_itself() {
    let mut noise = Noise::new(21);
    for (nodes, repeats) in [(&[1][..], 3), (&[1], 10), (&[1, 2, 4], 5)] {
        for threshold in [0.0, 0.05] {
            let what =
                format!("false regression at {threshold}, nodes {nodes:?}, {repeats} repeats in 3 jobs");
            let wrong = frequency(&what, 500, || {
                let [a, b] = ["a", "b"].map(|campaign| {
                    let study = Study::new().numbers("nodes", nodes.to_vec()).numbers("threads", [1, 2, 4]);
                    run(&mut noise, study, campaign, [repeats, 3], ideal)
                });
                compare(&a, &b, threshold).regressed()
            });
            assert!(wrong <= 0.05, "{what}: {wrong}");
        }
    }
}

#[test]
fn variants_that_share_their_jobs_are_not_blurred_by_them() {
    let mut noise = Noise::new(22);
    let study = || Study::new().names("cc", &["a", "b"]).numbers("nodes", [1, 2]);
    for repeats in [3, 6] {
        let slower = |point: &Point| ideal(point) * if is(point, "cc", "b") { 1.04 } else { 1.0 };
        let found = frequency(&format!("4% found, {repeats} repeats in 3 shared jobs"), 500, || {
            variants::decisive(&run(&mut noise, study(), "a", [repeats, 3], slower)).effects[0].verdict
                == Verdict::Worse
        });
        let wrong = frequency(&format!("false difference, {repeats} repeats in 3 shared jobs"), 2000, || {
            shows_a_difference(&run(&mut noise, study(), "a", [repeats, 3], ideal))
        });
        assert!(found >= 0.75 && wrong <= 0.05);
    }
}

#[test]
fn adaptive_repeats_add_jobs_and_keep_their_coverage() {
    let repeat = Repeat { min: 6, max: 40, precision: Some(0.03), time: None };
    let question = Question { repeat, ..Question::default() };
    let (mut noise, trials, mut all_jobs) = (Noise::new(23), 1000, 0);
    let coverage = frequency("adaptive coverage in jobs", trials, || {
        let (mut origins, mut values, mut jobs) = (Vec::new(), Vec::new(), 0);
        let mut round = vec![2; 3];
        while !round.is_empty() {
            for runs in round {
                let (job, luck) = (Some(JobId::new("a", jobs)), noise.around(1.0, BETWEEN));
                for _ in 0..runs {
                    values.push([time(noise.around(luck, WITHIN))]);
                    origins.push(Origin { repeat: values.len() as u32, job });
                }
                jobs += 1;
            }
            let samples = Vec::from_iter(origins.iter().copied().zip(values.iter().map(|run| &run[..])));
            let wanted = wanted_repeats(&question, values.len() as u32, &samples);
            round = match wanted.count as usize - values.len() {
                0 => Vec::new(),
                more if wanted.in_separate_jobs => vec![1; more],
                more => vec![more],
            };
        }
        all_jobs += jobs;
        let times = Vec::from_iter(values.iter().map(|[time]| time.value));
        covers(Estimate::of(&times, &origins, Better::Lower, Statistic::Mean).unwrap().interval(), 1.0)
    });
    let jobs = f64::from(all_jobs) / f64::from(trials);
    println!("adaptive: {jobs:.1} jobs");
    assert!(coverage >= 0.88 && jobs > 8.0);
}

#[test]
fn hosts_that_differ_by_chance_are_rarely_named() {
    let mut noise = Noise::new(24);
    let named = frequency("a slow host among 6 alike", 1000, || {
        let study = Study::new().numbers("nodes", [1]).numbers("threads", [1, 2, 4]);
        !crate::analysis::jobs::slow_hosts(&run(&mut noise, study, "a", [6, 6], ideal)).is_empty()
    });
    assert!(named <= 0.05);
}
