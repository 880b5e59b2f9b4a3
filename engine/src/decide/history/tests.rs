//! Seeded histories, tracked by the code that `track` runs. tests/benchmarks/history.py runs more of them, beside Otava.

use super::bisect::{self, Evidence, MAX_ROUNDS, Terms};
use crate::analysis::history::confirmation::confirm;
use crate::analysis::history::steps::Sample;
use crate::analysis::testing::Noise;

const COMMITS: usize = 100;
const JOBS: u32 = 3;
const NOISE: f64 = 0.02;
const TERMS: Terms = Terms { commits: COMMITS, budget: 100, threshold: 0.01, every: None };

#[derive(Debug, PartialEq)]
struct Found {
    after: usize,
    commit: usize,
    points: Vec<usize>,
}

/// `time` gets a commit, a point and how many runs came before, and gives nothing for a run that fails.
fn track(
    points: usize,
    noise: &mut Noise,
    spread: f64,
    time: impl Fn(usize, usize, u32) -> Option<f64>,
) -> Vec<Found> {
    let mut evidence = Evidence::default();
    let mut round = bisect::first_round(&TERMS);
    loop {
        // As under a scheduler, the turns of a round are divided among three jobs.
        let turns = round.runs.values().copied().max().unwrap();
        let mut runs = Vec::new();
        for (&commit, &count) in &round.runs {
            runs.extend((0..count).map(|turn| {
                (f64::from(turn) + noise.between(0.0, 1.0), commit, turn * JOBS / turns.max(JOBS))
            }));
        }
        runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut fresh = Vec::new();
        for (_, commit, job) in runs {
            for point in 0..points {
                let value = time(commit, point, evidence.spent).map(|time| noise.around(time, spread).ln());
                let block = evidence.rounds * 3 + job as usize;
                fresh.extend(value.map(|value| Sample { commit, point, block, value }));
            }
            evidence.spent += 1;
        }
        evidence.rounds += 1;
        evidence.tried.extend(round.runs.keys());
        evidence.samples.extend(&fresh);
        assert!(evidence.spent <= 100 && evidence.rounds <= MAX_ROUNDS && evidence.tried.len() <= 40);
        if !round.confirms.is_empty() {
            let mut found = Vec::new();
            for &bisect::Bracket { after, commit, is_worse, ref points } in &round.confirms {
                let is_own = |it: &Sample| [after, commit].contains(&it.commit) && points.contains(&it.point);
                let own = Vec::from_iter(fresh.iter().copied().filter(is_own));
                let confirmed = confirm(&own, is_worse, round.confirms.len(), TERMS.threshold);
                found.extend(confirmed.into_iter().map(|it| Found { after, commit, points: it.points }));
            }
            found.sort_by_key(|found| found.commit);
            return found;
        }
        let Some(next) = bisect::next_round(&TERMS, &evidence) else { return Vec::new() };
        round = next;
    }
}

/// How often `holds` does for the steps that are found in histories with one step of this size, at a random commit.
/// With `HISTORIES` set to a number, it takes that many and prints each, with one run of every commit.
fn frequency(name: &str, step: f64, slowdown: f64, holds: impl Fn(&[Found], usize) -> bool) -> f64 {
    let asked = std::env::var("HISTORIES").ok().map(|count| count.parse().unwrap());
    let count = asked.unwrap_or(400);
    let hits = (0..count).filter(|seed| {
        let mut noise = Noise::new(*seed);
        let planted = noise.between(1.0, COMMITS as f64) as usize;
        let time = |commit: usize, before: u32| {
            (if commit >= planted { 1.0 + step } else { 1.0 })
                * if before >= 50 { 1.0 + slowdown } else { 1.0 }
        };
        let found = track(1, &mut noise, NOISE, |commit, _, before| Some(time(commit, before)));
        if asked.is_some() {
            let times =
                Vec::from_iter((0..COMMITS).map(|commit| noise.around(time(commit, commit as u32), NOISE)));
            let found = Vec::from_iter(found.iter().map(|it| [it.after, it.commit]));
            println!("history [{name:?}, {planted}, {found:?}, {times:?}]");
        }
        holds(&found, planted)
    });
    hits.count() as f64 / count as f64
}

#[test]
fn simulated_steps_are_pinned_and_nothing_else_is_blamed() {
    let exact =
        |found: &[Found], planted| found.iter().any(|it| it.after + 1 == planted && it.commit == planted);
    let among = |found: &[Found], planted| found.iter().any(|it| it.after < planted && planted <= it.commit);
    let any = |found: &[Found], _| !found.is_empty();
    let rates = [
        frequency("A 5% step", 0.05, 0.0, exact),
        frequency("A 2% step", 0.02, 0.0, among),
        frequency("No step", 0.0, 0.0, any),
        frequency("A slower machine", 0.0, 0.15, any),
    ];
    println!("{rates:?}");
    assert!(rates[0] >= 0.9 && rates[1] >= 0.75 && rates[2] <= 0.05 && rates[3] <= 0.05, "{rates:?}");
}

fn mostly(expected: &[(usize, usize, &[usize])], points: usize, time: impl Fn(usize, usize) -> Option<f64>) {
    let expected = Vec::from_iter(expected.iter().map(|&(after, commit, points)| Found {
        after,
        commit,
        points: points.to_vec(),
    }));
    let found = (0..20)
        .map(|seed| track(points, &mut Noise::new(seed), 0.01, |commit, point, _| time(commit, point)));
    let wrong = Vec::from_iter(found.filter(|found| *found != expected));
    assert!(wrong.len() <= 3, "{wrong:?}");
}

#[test]
fn several_steps_are_found_and_one_that_is_undone() {
    let time = |commit| {
        [(23, 1.1), (47, 1.0 / 1.1), (81, 1.2)].iter().filter(|it| commit >= it.0).map(|it| it.1).product()
    };
    mostly(&[(22, 23, &[0]), (46, 47, &[0]), (80, 81, &[0])], 1, |commit, _| Some(time(commit)));
    mostly(&[(39, 40, &[0]), (51, 52, &[0])], 1, |commit, _| {
        Some(if (40..52).contains(&commit) { 1.1 } else { 1.0 })
    });
}

#[test]
fn a_step_is_told_at_its_own_points() {
    mostly(&[(59, 60, &[2, 3])], 4, |commit, point| Some(if commit >= 60 && point >= 2 { 1.1 } else { 1.0 }));
    mostly(&[(59, 60, &[0, 1, 2, 3])], 4, |commit, _| Some(if commit >= 60 { 1.04 } else { 1.0 }));
}

#[test]
fn commits_that_fail_widen_the_candidates_and_hide_no_step() {
    let time = |commit, planted| if commit >= planted { 1.1 } else { 1.0 };
    mostly(&[(57, 62, &[0])], 1, |commit, _| (!(58..62).contains(&commit)).then(|| time(commit, 60)));
    mostly(&[(95, 96, &[0])], 1, |commit, _| (commit < 98).then(|| time(commit, 96)));
    mostly(&[(3, 4, &[0])], 1, |commit, _| (commit > 1).then(|| time(commit, 4)));
    mostly(&[], 1, |_, _| None);
}
