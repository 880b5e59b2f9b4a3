//! One estimate against another: the ratio, its interval and its test.

use serde::Serialize;

use super::blocks::{self, Uncertainty};
use super::estimate::Estimate;
use super::{t_95, t_test};
use crate::model::measure::Better;

/// The chance of any false difference in a study.
pub const SIGNIFICANCE: f64 = 0.05;

/// Whether two values are one step of their last decimal apart, as 0.15 and 0.16 are. Whole numbers are taken
/// for counts, which are exact.
pub fn are_neighbours(a: f64, b: f64) -> bool {
    let is_near = |x: f64, y: f64| (x - y).abs() < 1e-6;
    let mut in_steps = (1..=9).map(|decimals| [a, b].map(|value| value * 10f64.powi(decimals)));
    in_steps.any(|[a, b]| is_near(a, a.round()) && is_near((a - b).abs(), 1.0))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub value: f64,
    /// There is a spread only if both sides were repeated.
    pub spread: Option<Spread>,
    /// An upper bound on the chance that equal quantities are rounded to these two values in every repeat.
    pub(super) by_rounding: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    /// The uncertainty of the ratio's logarithm.
    pub uncertainty: Uncertainty,
    /// The degrees of freedom that two sides would have if both were as small as the smaller.
    pub(super) most_degrees: f64,
}

impl Ratio {
    /// There is a ratio only if both values are positive.
    pub fn of(this: &Estimate, baseline: &Estimate) -> Option<Self> {
        let value = this.value / baseline.value;
        if !(this.value > 0.0 && baseline.value > 0.0 && value.is_normal()) {
            return None;
        }
        let terms = this.term(1.0).zip(baseline.term(-1.0));
        let uncertainty = terms.and_then(|(own, other)| blocks::uncertainty(&[own, other], this.statistic));
        let most_degrees = 2.0 * (independent_units(this, baseline) - 1) as f64;
        let spread = uncertainty.map(|uncertainty| Spread { uncertainty, most_degrees });
        // A quantity on the edge between two roundings falls to either side as a coin does.
        let coins = 0.5f64.powf((this.n + baseline.n - 1) as f64);
        let by_rounding = if are_neighbours(this.value, baseline.value) { coins } else { 0.0 };
        Some(Self { value, spread, by_rounding })
    }

    /// A value over itself, if it is positive.
    pub fn unity(of: &Estimate) -> Option<Self> {
        let exact = |spread| Spread { uncertainty: Uncertainty::NONE, ..spread };
        Self::of(of, of).map(|ratio| Self { spread: ratio.spread.map(exact), ..ratio })
    }

    pub fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, ..self }
    }

    /// The 95% interval of this ratio, without any correction for other comparisons.
    pub fn interval(&self) -> Option<(f64, f64)> {
        let Uncertainty { error, degrees, .. } = self.spread?.uncertainty;
        let factor = if error == 0.0 { 1.0 } else { (t_95(degrees) * error).exp() };
        let (low, high) = (self.value / factor, self.value * factor);
        (low.is_normal() && high.is_finite()).then_some((low, high))
    }

    /// Whether it has an interval, and that interval holds 1.
    pub fn may_be_one(&self) -> bool {
        self.interval().is_some_and(|(low, high)| (low..=high).contains(&1.0))
    }

    /// Tests the hypothesis that the ratio is 1. Absent without any spread to test against.
    pub fn p_value(&self) -> Option<f64> {
        self.test(f64::INFINITY)
    }

    /// The p-value for verdicts. Two runs that agree by luck would borrow the other side's many degrees of
    /// freedom, so these are held to what equal repeats could give.
    pub fn cautious_p_value(&self) -> Option<f64> {
        self.test(self.spread?.most_degrees)
    }

    fn test(&self, most_degrees: f64) -> Option<f64> {
        let Uncertainty { error, degrees, .. } = self.spread?.uncertainty;
        if error == 0.0 { None } else { t_test(self.value.ln() / error, degrees.min(most_degrees)) }
    }

    /// Stands in for the p-value where both sides were repeated and never varied.
    pub fn p_without_spread(&self) -> Option<f64> {
        (self.spread?.uncertainty.error == 0.0).then_some(self.by_rounding)
    }

    /// `level` is what the p-value must stay under.
    pub fn verdict(&self, p_value: Option<f64>, level: f64, better: Better) -> Verdict {
        match p_value {
            None => Verdict::Untested,
            Some(p) if p >= level || self.value == 1.0 => Verdict::Indistinguishable,
            Some(_) if (self.value < 1.0) == (better == Better::Lower) => Verdict::Better,
            Some(_) => Verdict::Worse,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Better,
    Worse,
    Indistinguishable,
    Untested,
}

impl Verdict {
    pub fn is_difference(self) -> bool {
        matches!(self, Self::Better | Self::Worse)
    }
}

/// How many independent observations the smaller side has: its jobs where each side has several of its own, else its runs.
pub fn independent_units(this: &Estimate, baseline: &Estimate) -> usize {
    let (own, other) = (this.jobs(), baseline.jobs());
    let jobs = own.len().min(other.len());
    if jobs > 1 && own.is_disjoint(&other) { jobs } else { this.n.min(baseline.n) }
}

/// Whether the two ran in different jobs and one of them in a single job, whose luck cannot be told from a
/// true difference.
pub fn rests_on_one_job(this: &Estimate, baseline: &Estimate) -> bool {
    let (own, other) = (this.jobs(), baseline.jobs());
    own.is_disjoint(&other) && (own.len() == 1 || other.len() == 1)
}
