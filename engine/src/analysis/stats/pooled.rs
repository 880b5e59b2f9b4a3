//! One effect from the ratios at many points: their geometric mean, and whether they agree.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::blocks::{self, Draw, Term, VariancePart};
use super::estimate::Estimate;
use super::ratio::{Ratio, Spread, Verdict};
use super::verdicts::Contrast;
use super::{Moments, f_test};

/// Ratios disagree only if they differ by more than chance at this level.
const DISAGREEMENT_LEVEL: f64 = 0.01;
/// Ratios disagree only if the greatest is more than this many times the least.
const DISAGREEMENT_GAP: f64 = 1.02;

/// A contrast, after the number of its pair of points. Those of one pair, such as a curve's sizes, come from
/// the same runs.
pub type Member<'a> = (usize, &'a Contrast);

/// The members that can be pooled. Those without repeats would leave the error unknown, and count only among themselves.
pub fn usable<'a, T>(mut members: Vec<T>, contrast: impl Fn(&T) -> &'a Contrast) -> Vec<T> {
    let is_repeated = |member: &T| contrast(member).ratio.is_some_and(|ratio| ratio.spread.is_some());
    let any_is_repeated = members.iter().any(is_repeated);
    members.retain(
        |member| if any_is_repeated { is_repeated(member) } else { contrast(member).ratio.is_some() },
    );
    members
}

/// The geometric mean of the ratios. Every member weighs the same, since weights from a few repeats' spread
/// would mostly follow chance. `is_across_campaigns` says that the two sides were not measured in the same
/// rounds.
pub fn ratio(members: &[Member], is_across_campaigns: bool) -> Option<Ratio> {
    if let [(_, only)] = members {
        return only.ratio;
    }
    let logarithm = super::mean(members.iter().filter_map(|(_, member)| Some(member.value()?.ln())))?;
    // Effects that cancel must not leave a difference in the last digit.
    let value = if logarithm.abs() < 1e-12 { 1.0 } else { logarithm.exp() };
    Some(Ratio { value, spread: spread(members, is_across_campaigns), by_rounding: 0.0 })
}

fn spread(members: &[Member], is_across_campaigns: bool) -> Option<Spread> {
    let share = (members.len() as f64).recip();
    let mut pairs: IndexMap<usize, Vec<&Contrast>> = IndexMap::new();
    members.iter().for_each(|(pair, member)| pairs.entry(*pair).or_default().push(member));
    let (mut sides, mut most_degrees, mut by_rounding) = (Vec::new(), 0.0, Vec::new());
    for pair in pairs.values() {
        let weight = share * pair.len() as f64;
        sides.push((weight, by_run(pair.iter().map(|member| &member.this))));
        sides.push((-weight, by_run(pair.iter().map(|member| &member.baseline))));
        most_degrees += pair.first()?.ratio?.spread?.most_degrees;
    }
    for ratio in members.iter().filter_map(|(_, member)| member.ratio) {
        // Steady values one last decimal apart may differ by rounding alone, which their repeats do not show.
        if ratio.p_without_spread().is_some_and(|chance| chance > 0.0) {
            let degrees = ratio.spread?.most_degrees;
            by_rounding.push(VariancePart { variance: (share * ratio.value.ln()).powi(2), degrees });
        }
    }
    let terms = Vec::from_iter(sides.iter().map(|(weight, draws)| Term { weight: *weight, draws }));
    let mut uncertainty = blocks::uncertainty(&terms, members.first()?.1.this.statistic)?;
    if is_across_campaigns && pairs.len() > 1 {
        uncertainty = blocks::allowing_for_rounds(&terms, uncertainty);
    }
    Some(Spread { uncertainty: uncertainty.plus(&by_rounding), most_degrees })
}

/// A run's values are not independent of each other, so each run gives one deviation: their mean.
pub fn by_run<'a>(estimates: impl ExactSizeIterator<Item = &'a Estimate>) -> Vec<Draw> {
    let count = estimates.len() as f64;
    let mut runs: BTreeMap<u32, Draw> = BTreeMap::new();
    for estimate in estimates {
        for draw in estimate.draws.iter() {
            let run = runs.entry(draw.repeat).or_insert(Draw { deviation: 0.0, ..*draw });
            run.deviation += draw.deviation / estimate.n as f64 / count;
        }
    }
    let n = runs.len() as f64;
    runs.into_values().map(|run| Draw { deviation: run.deviation * n, ..run }).collect()
}

/// Whether one ratio could hold at all points. Without repeats there is no answer.
pub fn is_consistent(members: &[Member]) -> Option<bool> {
    let ratios = Vec::from_iter(members.iter().filter_map(|(_, member)| member.ratio));
    let errors = ratios.iter().map(|ratio| {
        let own = ratio.spread?.uncertainty;
        Some(VariancePart { variance: own.error.powi(2), degrees: own.degrees })
    });
    let errors: Vec<VariancePart> = errors.collect::<Option<_>>()?;
    let any = |verdict| members.iter().any(|(_, member)| member.verdict == verdict);
    if any(Verdict::Better) && any(Verdict::Worse) {
        return Some(false);
    }
    let values = || ratios.iter().map(|ratio| ratio.value);
    if values().reduce(f64::max)? <= DISAGREEMENT_GAP * values().reduce(f64::min)? {
        return Some(true);
    }
    Some(chance_of_disagreement(&Vec::from_iter(values().map(f64::ln)), &errors)? >= DISAGREEMENT_LEVEL)
}

/// The p-value of the Brown–Forsythe test with Mehrotra's degrees of freedom, which allows for unequal spreads.
/// `errors` has the variance of each of the `values`.
pub fn chance_of_disagreement(values: &[f64], errors: &[VariancePart]) -> Option<f64> {
    let (count, noise) = (values.len() as f64, blocks::combined(errors));
    if noise.variance == 0.0 {
        return Some(0.0);
    }
    let observed = Moments::of(values.iter().copied())?.stddev?.powi(2);
    let unevenness: f64 = errors.iter().map(|part| (part.variance / noise.variance).powi(2)).sum();
    let degrees = (count - 1.0).powi(2) / (1.0 + count * (count - 2.0) * unevenness);
    f_test(observed * count / noise.variance, degrees, noise.degrees)
}
