//! Whether a sample is lopsided or falls into two groups, so that its mean describes it badly.

use super::ratio::are_neighbours;
use super::{Moments, median};

/// A sample is skewed only if its skewness is this many standard errors from zero.
const SKEW_SCORE: f64 = 2.0;
/// A sample is skewed only if its mean is this fraction away from its median.
const SKEW_GAP: f64 = 0.02;
/// Two modes are at least this fraction apart.
const MODE_GAP: f64 = 0.05;

/// The adjusted Fisher–Pearson coefficient.
pub fn skewness(values: &[f64]) -> Option<f64> {
    let Moments { n, mean, stddev } = Moments::of(values.iter().copied()).filter(|moments| moments.n > 2)?;
    let (n, stddev) = (n as f64, stddev?);
    let cubes: f64 = values.iter().map(|value| ((value - mean) / stddev).powi(3)).sum();
    Some(cubes * n / ((n - 1.0) * (n - 2.0))).filter(|skewness| skewness.is_finite())
}

/// For a skewed sample of five or more, how far its mean is from its median, as a fraction of that.
pub fn skew(values: &[f64]) -> Option<f64> {
    if values.len() < 5 {
        return None;
    }
    let n = values.len() as f64;
    let error = (6.0 * n * (n - 1.0) / ((n - 2.0) * (n + 1.0) * (n + 3.0))).sqrt();
    if skewness(values)?.abs() <= SKEW_SCORE * error {
        return None;
    }
    let middle = super::median(values.iter().copied())?;
    let gap = (super::mean(values.iter().copied())? - middle) / middle.abs();
    (gap.is_finite() && gap.abs() > SKEW_GAP).then_some(gap)
}

/// The lower and the upper group, if the values fall into two that are far apart for their own spread.
pub fn two_modes(values: &[f64]) -> Option<[Moments; 2]> {
    let n = values.len();
    if n < 6 {
        return None;
    }
    let (sorted, fewest) = (median::sorted(values.iter().copied()), (n / 5).max(2));
    let gap_before = |place: &usize| sorted[*place] - sorted[place - 1];
    let split = (fewest..=n - fewest).max_by(|a, b| gap_before(a).total_cmp(&gap_before(b)))?;
    let (lower, upper) = sorted.split_at(split);
    let (lower, upper) = (Moments::of(lower.iter().copied())?, Moments::of(upper.iter().copied())?);
    let within = ((lower.squares() + upper.squares()) / (n - 2) as f64).sqrt();
    let distance = upper.mean - lower.mean;
    // The halves of any sample are some three of their standard deviations apart, and those of a small one by
    // chance far more. Two neighbouring readings of a coarse clock are one mode.
    let are_apart = distance > (4.0 + 24.0 / n as f64) * within && !are_neighbours(lower.mean, upper.mean);
    (are_apart && distance > MODE_GAP * lower.mean.abs()).then_some([lower, upper])
}
