//! Extrapolating times over sizes: several laws, each continued from the largest size, and an 80% range.

use crate::analysis::stats::linear;

/// What grows along a curve, which decides the laws that may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Growth {
    /// The resources grow, and the problem stays.
    Strong,
    /// Both grow.
    Weak,
    /// The problem grows, and the resources stay.
    Problem,
}

/// A positive value, with the range that holds it four times in five.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Range {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Range {
    pub fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, low: self.low * factor, high: self.high * factor }
    }

    pub fn recip(self) -> Self {
        Self { value: self.value.recip(), low: self.high.recip(), high: self.low.recip() }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub size: f64,
    pub time: f64,
    /// The standard deviation of its repeats, as a fraction of the time.
    pub noise: f64,
}

pub const MIN_SIZES: usize = 3;

/// How far published curves stray from the laws in one doubling, as a logarithm. `tests/benchmark prediction` checks it.
const DRIFT: f64 = 0.3;
/// The drift grows faster than a random walk's, since a curve that has begun to bend goes on bending.
const DRIFT_EXPONENT: f64 = 0.6;
/// A run is more often far slower than predicted than far faster.
const SKEW: f64 = 1.25;
/// A fit that is closer than this says little more about what comes next.
const CLOSE_FIT: f64 = 0.05;
/// No run repeats more closely than this, whatever its few repeats say.
const LEAST_NOISE: f64 = 0.01;
/// The half-width of an 80% range, in standard deviations.
const Z_80: f64 = 1.28;

/// A function of the size, which is counted in units of the smallest one.
type Term = fn(f64) -> f64;

const FIXED: Term = |_| 1.0;
const SHARED: Term = f64::recip;
const LOGARITHMIC: Term = |size| (2.0 * size).log2();
const LINEAR: Term = |size| size;

impl Growth {
    /// Each is a sum of its terms, with coefficients that are not negative. A power law always joins them.
    fn laws(self) -> &'static [&'static [Term]] {
        match self {
            // These are Amdahl's law, the same with a tree of messages, and the USL.
            Self::Strong => &[&[SHARED, FIXED], &[SHARED, FIXED, LOGARITHMIC], &[SHARED, FIXED, LINEAR]],
            Self::Weak => &[&[FIXED, LOGARITHMIC], &[FIXED, f64::sqrt], &[FIXED, LOGARITHMIC, LINEAR]],
            Self::Problem => &[
                &[FIXED, LINEAR, |size| size * size.log2()],
                &[FIXED, LINEAR, |size| size.powi(2)],
                &[FIXED, |size| size.powi(2), |size| size.powi(3)],
            ],
        }
    }

    /// A gain beyond the ideal comes from caches, and ends once the problem fits into them.
    fn least_exponent(self) -> f64 {
        match self {
            Self::Strong | Self::Problem => -1.0,
            Self::Weak => 0.0,
        }
    }
}

#[derive(Clone, Debug)]
enum Law {
    Sum(Vec<(Term, f64)>),
    Power(f64),
}

impl Law {
    /// The logarithm of the time, but for a constant.
    fn at(&self, size: f64) -> f64 {
        match self {
            Self::Sum(terms) => terms.iter().map(|(term, factor)| factor * term(size)).sum::<f64>().ln(),
            Self::Power(exponent) => exponent * size.ln(),
        }
    }
}

#[derive(Clone, Debug)]
struct Fit {
    law: Law,
    /// The typical relative miss.
    residual: f64,
}

#[derive(Clone, Debug)]
pub struct Extrapolation {
    /// Their sizes rise from 1.
    samples: Vec<Sample>,
    smallest: f64,
    fits: Vec<Fit>,
}

impl Extrapolation {
    /// The samples must be in rising order of size. It takes `MIN_SIZES` of them, all positive.
    pub fn new(samples: &[Sample], growth: Growth) -> Option<Self> {
        let is_positive = |number: f64| number > 0.0 && number.is_normal();
        if samples.len() < MIN_SIZES || !samples.iter().all(|it| is_positive(it.size) && is_positive(it.time))
        {
            return None;
        }
        let smallest = samples[0].size;
        let samples = Vec::from_iter(samples.iter().map(|it| Sample { size: it.size / smallest, ..*it }));
        let sums = growth.laws().iter().filter_map(|terms| fit_sum(&samples, terms));
        let fits = sums.chain([fit_power(&samples, growth.least_exponent())]).collect();
        Some(Self { samples, smallest, fits })
    }

    /// Returns `None` below the smallest size, about which the laws say nothing.
    pub fn at(&self, size: f64) -> Option<Range> {
        let size = size / self.smallest;
        let place = self.samples.iter().rposition(|sample| sample.size <= size)?;
        let below = self.samples[place];
        let beyond_below = (size / below.size).log2();
        let (change, disagreement, doublings) = match self.samples.get(place + 1) {
            Some(above) => {
                let gap = (above.size / below.size).log2();
                let change = (above.time / below.time).ln() * beyond_below / gap;
                // The drift is pinned at both ends, as in a Brownian bridge.
                (change, 0.0, beyond_below * (gap - beyond_below) / gap)
            }
            None => {
                let (change, disagreement) = self.change(below.size, size);
                (change, disagreement, beyond_below)
            }
        };
        let residual = self.fits.iter().map(|fit| fit.residual).fold(f64::INFINITY, f64::min);
        let parts = [
            DRIFT * doublings.powf(DRIFT_EXPONENT),
            disagreement,
            2.0 * residual,
            Z_80 * below.noise.max(LEAST_NOISE),
        ];
        let width = parts.into_iter().fold(0.0, f64::hypot);
        let value = below.time * change.exp();
        let range = Range { value, low: value / (width / SKEW).exp(), high: value * (width * SKEW).exp() };
        (range.low.is_normal() && range.high.is_finite()).then_some(range)
    }

    /// The mean and the standard deviation of what the laws say about the logarithm of the time's change.
    fn change(&self, from: f64, to: f64) -> (f64, f64) {
        let changes = self.fits.iter().map(|fit| {
            (fit.law.at(to) - fit.law.at(from), (fit.residual.powi(2) + CLOSE_FIT.powi(2)).recip())
        });
        let mean = weighted_mean(changes.clone());
        let variance = weighted_mean(changes.map(|(change, weight)| ((change - mean).powi(2), weight)));
        (mean, variance.sqrt())
    }
}

fn weighted_mean(values: impl Iterator<Item = (f64, f64)> + Clone) -> f64 {
    values.clone().map(|(value, weight)| value * weight).sum::<f64>()
        / values.map(|(_, weight)| weight).sum::<f64>()
}

/// Each sample counts in proportion to its size, since the large ones tell most about larger ones.
fn mean_over(samples: &[Sample], value: impl Fn(&Sample) -> f64) -> f64 {
    weighted_mean(samples.iter().map(|sample| (value(sample), sample.size)))
}

fn fit_power(samples: &[Sample], least_exponent: f64) -> Fit {
    let mean_size = mean_over(samples, |it| it.size.ln());
    let mean_time = mean_over(samples, |it| it.time.ln());
    let x = |it: &Sample| it.size.ln() - mean_size;
    let y = |it: &Sample| it.time.ln() - mean_time;
    let exponent = mean_over(samples, |it| x(it) * y(it)) / mean_over(samples, |it| x(it).powi(2));
    let residual = mean_over(samples, |it| (y(it) - exponent * x(it)).powi(2)).sqrt();
    Fit { law: Law::Power(exponent.max(least_exponent)), residual }
}

/// Non-negative least squares on the relative misses. With three terms at most, every subset of them can be tried.
fn fit_sum(samples: &[Sample], terms: &[Term]) -> Option<Fit> {
    let subsets = (1..1u32 << terms.len()).map(|chosen| {
        Vec::from_iter((0..terms.len()).filter(|place| chosen >> place & 1 == 1).map(|place| terms[place]))
    });
    let fits = subsets.filter_map(|terms| {
        let factors = least_squares(samples, &terms)?;
        let law = Law::Sum(terms.into_iter().zip(factors.iter().copied()).collect());
        let residual = mean_over(samples, |it| (law.at(it.size).exp() / it.time - 1.0).powi(2)).sqrt();
        (factors.iter().all(|factor| *factor > 0.0) && residual.is_finite()).then_some(Fit { law, residual })
    });
    fits.min_by(|a, b| a.residual.total_cmp(&b.residual))
}

/// Solves the normal equations. It fails for terms that follow from each other.
fn least_squares(samples: &[Sample], terms: &[Term]) -> Option<Vec<f64>> {
    let scaled = |term: usize, sample: &Sample| terms[term](sample.size) / sample.time;
    let left = linear::triangle(terms.len(), |a, b| mean_over(samples, |it| scaled(a, it) * scaled(b, it)));
    let right = Vec::from_iter((0..terms.len()).map(|term| mean_over(samples, |it| scaled(term, it))));
    Some(linear::solve(&linear::cholesky(left, terms.len(), 0.0)?, &right))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(growth: Growth, law: impl Fn(f64) -> f64) -> Extrapolation {
        let samples = [1.0, 2.0, 4.0, 8.0, 16.0].map(|size| Sample { size, time: law(size), noise: 0.0 });
        Extrapolation::new(&samples, growth).unwrap()
    }

    #[test]
    fn known_laws_are_continued_closely_and_inside_a_range_that_widens() {
        let cases: [(Growth, Term); 9] = [
            (Growth::Strong, |p| 100.0 / p),
            (Growth::Strong, |p| 5.0 + 95.0 / p),
            (Growth::Strong, |p| 1e-9 * (1.0 + 100.0 / p + 0.5 * p.log2())),
            (Growth::Weak, |_| 7.0),
            (Growth::Weak, |p| 10.0 + p.log2()),
            (Growth::Problem, |n| 3.0 * n),
            (Growth::Problem, |n| n * (1000.0 * n).log2()),
            (Growth::Problem, |n| 2.0 + n * n),
            (Growth::Problem, |n| 1e6 * n.powi(3)),
        ];
        for (number, (growth, law)) in cases.into_iter().enumerate() {
            let extrapolation = fitted(growth, law);
            let ranges = [32.0, 64.0].map(|size| (extrapolation.at(size).unwrap(), law(size)));
            for (range, truth) in ranges {
                assert!((range.value / truth - 1.0).abs() < 0.15, "{number}: {range:?} {truth}");
                assert!(range.low < truth && truth < range.high, "{number}: {range:?} {truth}");
            }
            let [near, far] = ranges.map(|(range, _)| range.high / range.low);
            assert!(near < 2.5 && near < far && far < 4.0, "{number}: {near} {far}");
        }
    }

    #[test]
    fn a_curve_that_has_turned_goes_on_rising() {
        let law = |p: f64| 100.0 / p + 2.0 * p;
        let range = fitted(Growth::Strong, law).at(32.0).unwrap();
        assert!(range.value > law(16.0) && range.high > law(32.0), "{range:?}");
    }

    #[test]
    fn scatter_widens_the_range() {
        let width = |law: Term| fitted(Growth::Strong, law).at(32.0).map(|it| it.high / it.low).unwrap();
        assert!(width(|p| 100.0 / p * if p == 8.0 { 1.6 } else { 1.0 }) > 1.3 * width(|p| 100.0 / p));
    }

    #[test]
    fn measured_sizes_keep_their_values_and_nothing_is_said_below_them() {
        let extrapolation = fitted(Growth::Strong, |p| 100.0 / p);
        assert!((extrapolation.at(4.0).unwrap().value - 25.0).abs() < 1e-6);
        assert!((extrapolation.at(5.0).unwrap().value - 20.0).abs() < 1e-6);
        assert_eq!(extrapolation.at(0.5), None);
        let sample = |size, time| Sample { size, time, noise: 0.0 };
        assert!(Extrapolation::new(&[sample(1.0, 2.0), sample(2.0, 1.0)], Growth::Strong).is_none());
        assert!(
            Extrapolation::new(&[sample(1.0, 2.0), sample(2.0, 1.0), sample(4.0, 0.0)], Growth::Strong)
                .is_none()
        );
    }
}
