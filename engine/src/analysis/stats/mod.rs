//! The statistics behind the views. This file has those of one sample, and the distributions.

pub mod blocks;
pub mod estimate;
pub mod linear;
pub mod median;
pub mod pooled;
pub mod ratio;
pub mod regression;
pub mod shape;
mod variance;
pub mod verdicts;

use statrs::distribution::{ContinuousCDF, FisherSnedecor, Normal, StudentsT};

use crate::model::measure::Better;

/// statrs loses digits at far more degrees of freedom. Stopping here widens an interval by 0.012% at most.
const MAX_DEGREES: f64 = 1e4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moments {
    pub n: usize,
    pub mean: f64,
    /// A single value has no standard deviation.
    pub stddev: Option<f64>,
}

impl Moments {
    /// Uses Welford's method, under which equal values give exactly that mean and no spread.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let (mut n, mut mean, mut squares) = (0, 0.0, 0.0);
        for value in values {
            n += 1;
            let step = value - mean;
            mean += step / n as f64;
            squares += step * (value - mean);
        }
        let stddev = (n > 1).then(|| (squares / (n - 1) as f64).sqrt()).filter(|spread| spread.is_finite());
        (n > 0 && f64::is_finite(mean)).then_some(Self { n, mean, stddev })
    }

    /// The sum of the squared deviations from the mean.
    pub fn squares(&self) -> f64 {
        self.stddev.unwrap_or(0.0).powi(2) * (self.n - 1) as f64
    }

    pub fn standard_error(&self) -> Option<f64> {
        Some(self.stddev? / (self.n as f64).sqrt())
    }
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    Moments::of(values).map(|moments| moments.mean)
}

/// Whether the least-squares slope of the second numbers on the first is above `bound`, by a t-test at 0.01%.
pub fn is_steeper(pairs: &[(f64, f64)], bound: f64) -> bool {
    let centre_x = mean(pairs.iter().map(|pair| pair.0)).unwrap_or(0.0);
    let centre_y = mean(pairs.iter().map(|pair| pair.1)).unwrap_or(0.0);
    let centred = || pairs.iter().map(|(x, y)| (x - centre_x, y - centre_y));
    let squares: f64 = centred().map(|(x, _)| x * x).sum();
    if pairs.len() < 3 || squares < 1e-12 {
        return false;
    }
    let slope = centred().map(|(x, y)| x * y).sum::<f64>() / squares;
    let degrees = (pairs.len() - 2) as f64;
    let variance = centred().map(|(x, y)| (y - slope * x).powi(2)).sum::<f64>() / degrees;
    let error = (variance / squares).sqrt().max(1e-12);
    slope > bound && t_test((slope - bound) / error, degrees).is_some_and(|p| p < 2e-4)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let sorted = median::sorted(values);
    let upper = *sorted.get(sorted.len() / 2)?;
    Some(sorted[(sorted.len() - 1) / 2].midpoint(upper))
}

/// Estimates a normal sample's standard deviation from the median size of these deviations, which outliers hardly move.
pub fn robust_stddev(deviations: impl IntoIterator<Item = f64>) -> Option<f64> {
    Some(1.4826 * median(deviations.into_iter().map(f64::abs))?)
}

/// The value with the sign that makes less of it better, so that the best sorts first.
pub fn objective(value: f64, better: Better) -> f64 {
    if better == Better::Lower { value } else { -value }
}

/// The multiple of the standard error that spans a two-sided 95% interval.
pub fn t_95(degrees: f64) -> f64 {
    t_quantile(0.975, degrees)
}

fn t_quantile(probability: f64, degrees: f64) -> f64 {
    let student = StudentsT::new(0.0, 1.0, degrees.clamp(0.0, MAX_DEGREES));
    student.map_or(f64::INFINITY, |student| student.inverse_cdf(probability))
}

pub fn normal_quantile(probability: f64) -> f64 {
    Normal::standard().inverse_cdf(probability)
}

/// The two-sided p-value of a t statistic.
pub fn t_test(statistic: f64, degrees: f64) -> Option<f64> {
    if statistic.is_nan() {
        return None;
    }
    let student = StudentsT::new(0.0, 1.0, degrees).ok()?;
    Some(if statistic.abs() > 1e100 { 0.0 } else { 2.0 * student.sf(statistic.abs()) })
}

/// The chance of a ratio of two variances that is at least this large.
pub fn f_test(ratio: f64, upper_degrees: f64, lower_degrees: f64) -> Option<f64> {
    let fisher = FisherSnedecor::new(upper_degrees, lower_degrees).ok()?;
    (ratio >= 0.0).then(|| if ratio > 1e100 { 0.0 } else { fisher.sf(ratio) })
}

/// Holm's step-down adjustment: the chance of any false alarm stays at the level that the results are held to.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_unstable_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let mut adjusted = vec![1.0; p_values.len()];
    let mut floor: f64 = 0.0;
    for (place, index) in order.into_iter().enumerate() {
        floor = floor.max(p_values[index] * (p_values.len() - place) as f64).min(1.0);
        adjusted[index] = floor;
    }
    adjusted
}

/// How much wider than a 95% interval each of so many must be, if all are to hold together with that chance.
pub fn widening(degrees: f64, intervals: usize) -> f64 {
    let ratio = t_quantile(1.0 - 0.025 / intervals.max(1) as f64, degrees) / t_95(degrees);
    if ratio.is_nan() { 1.0 } else { ratio }
}
