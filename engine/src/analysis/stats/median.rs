//! The median's interval and standard error, from order statistics alone.

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, Normal};

use super::Moments;

/// With fewer runs, even the least and the greatest do not enclose the median 95% of the time.
pub const RUNS_FOR_AN_INTERVAL: usize = 6;

pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_unstable_by(f64::total_cmp);
    sorted
}

/// The chance that at most `count` of `n` runs fall below the true median.
fn at_most_below(count: usize, n: usize) -> Option<f64> {
    Some(Binomial::new(0.5, n as u64).ok()?.cdf(count as u64))
}

/// The narrowest pair of order statistics that encloses the median at least 95% of the time, whatever the noise.
pub fn interval(values: &[f64]) -> Option<(f64, f64)> {
    let (sorted, n) = (sorted(values.iter().copied()), values.len());
    let outside = (0..n / 2).rfind(|&count| at_most_below(count, n).is_some_and(|chance| chance <= 0.025))?;
    Some((sorted[outside], sorted[n - 1 - outside]))
}

/// Stand-ins for the values, whose mean is zero and has the median's standard error after Price and Bonett.
/// They keep each run's side of the median, so that the runs of a slow job still stand together.
pub fn deviations(values: &[f64]) -> Option<Vec<f64>> {
    let (sorted, n) = (sorted(values.iter().copied()), values.len());
    let outside = ((n as f64 + 1.0) / 2.0 - (n as f64).sqrt()).round().max(1.0) as usize - 1;
    let (low, high) = (*sorted.get(outside)?, sorted[n - 1 - outside]);
    let error = (high - low) / (2.0 * Normal::standard().inverse_cdf(1.0 - at_most_below(outside, n)?));
    let clipped = || values.iter().map(|value| value.max(low).min(high));
    let moments = Moments::of(clipped())?;
    let scale = if high > low { error / moments.standard_error()? } else { 0.0 };
    Some(clipped().map(|value| (value - moments.mean) * scale).collect())
}
