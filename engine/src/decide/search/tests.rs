//! The proposer on made-up landscapes. tests/benchmark has many more, beside other tools.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::posterior::normal;
use super::propose::{Evaluation, Proposer};
use super::surface::{Dimension, SearchSetting};

type Filter<'a> = &'a dyn Fn(&[u32]) -> bool;

/// A first round and three of twelve, with 1% of noise. Returns the best finalist, the axes' shares and all that was tried.
fn search(
    dimensions: &[Dimension],
    filter: Filter,
    cost: impl Fn(&[u32]) -> Option<f64>,
) -> (SearchSetting, Vec<f64>, Vec<Evaluation>) {
    let (mut noise, mut seen) = (ChaCha8Rng::seed_from_u64(1), Vec::new());
    let baseline =
        Proposer::new(dimensions, filter, &[], 0).nearest_allowed(&vec![0; dimensions.len()]).unwrap();
    for round in 0..4 {
        let mut proposer = Proposer::new(dimensions, filter, &seen, round as u64);
        let settings = if round == 0 {
            proposer.first_round(&baseline, 22)
        } else {
            proposer.next_round(12).unwrap().settings
        };
        for setting in settings {
            seen.push(Evaluation {
                value: cost(&setting).map(|cost| cost + 0.01 * normal(&mut noise)),
                setting,
                round,
            });
        }
    }
    let mut proposal = Proposer::new(dimensions, filter, &seen, 9).finalists(&baseline, 3).unwrap();
    (proposal.settings.remove(0), proposal.shares, seen)
}

#[test]
fn it_finds_the_few_flags_that_matter_and_a_pair_that_helps_only_together() {
    let dimensions = Vec::from_iter((0..12).map(|_| Dimension::new(2, false)));
    let cost = |flags: &[u32]| {
        Some(0.3 * f64::from(flags[3]) - 0.2 * f64::from(flags[7]) - 0.2 * f64::from(flags[1] * flags[10]))
    };
    let (best, shares, _) = search(&dimensions, &|_| true, cost);
    assert_eq!([1, 3, 7, 10].map(|flag| best[flag]), [1, 0, 1, 1]);
    // The variances are 0.0225, 0.01, and 0.0075 for the pair.
    let expected = [(3, 0.5625), (7, 0.25), (1, 0.09375), (10, 0.09375), (0, 0.0)];
    assert!(expected.iter().all(|(flag, share)| (shares[*flag] - share).abs() < 0.05), "{shares:?}");
}

#[test]
fn it_follows_a_long_axis_of_numbers_under_a_tight_filter() {
    let dimensions = [Dimension::new(1000, true), Dimension::new(7, true), Dimension::new(7, true)];
    let cost = |at: &[u32]| {
        Some((f64::from(at[0]) / 1000.0 - 0.7).powi(2) * 4.0 + 0.1 * (f64::from(at[1]) - 2.0).abs())
    };
    let (best, _, seen) = search(&dimensions, &|at| at[1] + at[2] == 6, cost);
    assert!((630..770).contains(&best[0]) && best[1] == 2, "{best:?}");
    assert!(seen.iter().all(|it| it.setting[1] + it.setting[2] == 6));
}

#[test]
fn it_learns_to_avoid_a_value_that_looks_good_and_fails() {
    let dimensions = Vec::from_iter((0..6).map(|_| Dimension::new(3, false)));
    let (best, _, seen) =
        search(&dimensions, &|_| true, |at| (at[0] != 2).then(|| -0.1 * f64::from(at.iter().sum::<u32>())));
    assert_eq!(best, [1, 2, 2, 2, 2, 2]);
    assert_eq!(seen.iter().filter(|it| it.round > 0 && it.value.is_none()).count(), 0);
}
