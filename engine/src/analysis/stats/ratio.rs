//! One mean against another: the ratio, its interval, and a verdict that allows for how many are made.

use serde::Serialize;

use crate::analysis::series::Series;
use crate::analysis::stats::{self, Moments};
use crate::measure::Better;

/// The chance of any false difference in a study.
pub const SIGNIFICANCE: f64 = 0.05;

/// A series' mean as comparisons use it: rates are averaged as the times they stand for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub n: usize,
    /// The standard error as a fraction of the value.
    error: Option<f64>,
}

pub fn is_rate(values: &[f64], better: Better) -> bool {
    better == Better::Higher && values.iter().all(|value| *value > 0.0)
}

impl Estimate {
    pub fn of(values: &[f64], better: Better) -> Option<Self> {
        let is_rate = is_rate(values, better);
        let moments = Moments::of(values.iter().map(|&value| if is_rate { value.recip() } else { value }))?;
        let value = match values.first() {
            // Inverting twice would disturb the last digit.
            Some(&only) if moments.stddev.is_none_or(|spread| spread == 0.0) && is_rate => only,
            _ if is_rate => moments.mean.recip(),
            _ => moments.mean,
        };
        let error = moments.standard_error().map(|error| error / moments.mean.abs());
        Some(Self { value, n: moments.n, error: error.filter(|error| error.is_finite()) })
    }

    /// Absent unless both values are positive.
    pub fn over(&self, baseline: &Self) -> Option<Ratio> {
        let value = self.value / baseline.value;
        if !(self.value > 0.0 && baseline.value > 0.0 && value.is_normal()) {
            return None;
        }
        let spread = self.error.zip(baseline.error).map(|(own, other)| {
            let error = own.hypot(other);
            let weight = |part: f64, n: usize| (part / error).powi(4) / (n - 1) as f64;
            let degrees = (weight(own, self.n) + weight(other, baseline.n)).recip();
            Spread { error, degrees, fewest: self.n.min(baseline.n) }
        });
        // A quantity on the edge between two roundings falls to either side as a coin does.
        let coins = 0.5f64.powf((self.n + baseline.n - 1) as f64);
        let by_rounding = if are_neighbours(self.value, baseline.value) { coins } else { 0.0 };
        Some(Ratio { value, spread, by_rounding })
    }
}

/// One step of the last decimal apart, as 0.15 and 0.16. Whole numbers are taken for counts, which are exact.
fn are_neighbours(a: f64, b: f64) -> bool {
    let is_near = |x: f64, y: f64| (x - y).abs() < 1e-6;
    let mut in_steps = (1..=9).map(|decimals| [a, b].map(|value| value * 10f64.powi(decimals)));
    in_steps.any(|[a, b]| is_near(a, a.round()) && is_near((a - b).abs(), 1.0))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub value: f64,
    spread: Option<Spread>,
    /// The most that the chance can be of equal quantities giving these two values in every repeat.
    by_rounding: f64,
}

/// The standard error of the ratio's logarithm, with Welch's degrees of freedom.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Spread {
    error: f64,
    /// Meaningless when there is no error.
    degrees: f64,
    /// The runs of the side that has fewer.
    fewest: usize,
}

impl Ratio {
    /// A value over itself.
    pub fn unity(of: &Estimate) -> Self {
        Self {
            value: 1.0,
            spread: of.error.map(|_| Spread { error: 0.0, degrees: 0.0, fewest: of.n }),
            by_rounding: 0.0,
        }
    }

    pub fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, ..self }
    }

    /// At 95%, for this ratio taken alone.
    pub fn interval(&self) -> Option<(f64, f64)> {
        let Spread { error, degrees, .. } = self.spread?;
        let factor = if error == 0.0 { 1.0 } else { (stats::t_95(degrees) * error).exp() };
        (self.value * factor).is_finite().then(|| (self.value / factor, self.value * factor))
    }

    /// Of the hypothesis that the ratio is 1. Absent without any spread to test against.
    pub fn p_value(&self) -> Option<f64> {
        let spread = self.spread.filter(|spread| spread.error > 0.0)?;
        stats::t_test(self.value.ln() / spread.error, spread.degrees)
    }

    /// For verdicts. Two runs that agree by luck would borrow the other side's many degrees of freedom,
    /// so these are held to what equal repeats could give.
    pub fn cautious_p_value(&self) -> Option<f64> {
        let Spread { error, degrees, fewest } = self.spread.filter(|spread| spread.error > 0.0)?;
        stats::t_test(self.value.ln() / error, degrees.min(2.0 * (fewest - 1) as f64))
    }

    /// Stands in for the p-value where both sides were repeated and never varied.
    pub fn p_without_spread(&self) -> Option<f64> {
        self.spread.filter(|spread| spread.error == 0.0).map(|_| self.by_rounding)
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

/// Comparisons that are corrected together. Each family has a fixed share of the allowed false alarms, so
/// that a thousand profiled functions cannot hide a difference in the main metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Main,
    Curves,
    Others,
}

impl Family {
    pub fn of(series: &Series, main_metric: &str) -> Self {
        match series.size() {
            _ if series.metric == main_metric => Self::Main,
            Some(_) => Self::Curves,
            None => Self::Others,
        }
    }

    /// Whether `compare` can call it a regression.
    pub fn decides(self) -> bool {
        self != Self::Others
    }

    fn share(self) -> f64 {
        if self == Self::Main { 0.8 } else { 0.1 }
    }
}

/// A series against its counterpart in a baseline.
#[derive(Clone, Debug)]
pub struct Contrast {
    pub family: Family,
    pub better: Better,
    pub this: Estimate,
    pub baseline: Estimate,
    pub ratio: Option<Ratio>,
    /// Set, with the verdict, by [`judge`].
    pub p_adjusted: Option<f64>,
    pub verdict: Verdict,
}

impl Contrast {
    pub fn new(family: Family, better: Better, this: Estimate, baseline: Estimate) -> Self {
        let ratio = this.over(&baseline);
        Self { family, better, this, baseline, ratio, p_adjusted: None, verdict: Verdict::Untested }
    }

    pub fn value(&self) -> Option<f64> {
        self.ratio.map(|ratio| ratio.value)
    }

    pub fn interval(&self) -> Option<(f64, f64)> {
        self.ratio?.interval()
    }
}

/// Gives verdicts to all the comparisons of a study at once.
pub fn judge<'a>(contrasts: impl Iterator<Item = &'a mut Contrast>) {
    let mut families: [Vec<(&mut Contrast, Ratio, f64)>; 3] = Default::default();
    for contrast in contrasts {
        let Some(ratio) = contrast.ratio else { continue };
        // Outside the main metric, equal repeats mostly mean a coarse clock or few samples, and prove nothing.
        let steady = ratio.p_without_spread().filter(|_| contrast.family == Family::Main);
        if steady == Some(0.0) {
            contrast.verdict = ratio.verdict(steady, SIGNIFICANCE, contrast.better);
        } else if let Some(p_value) = ratio.cautious_p_value().or(steady) {
            families[contrast.family as usize].push((contrast, ratio, p_value));
        }
    }
    for family in families {
        let adjusted = stats::holm(&family.iter().map(|(_, _, p_value)| *p_value).collect::<Vec<_>>());
        for ((contrast, ratio, _), p_value) in family.into_iter().zip(adjusted) {
            contrast.p_adjusted = Some((p_value / contrast.family.share()).min(1.0));
            contrast.verdict = ratio.verdict(contrast.p_adjusted, SIGNIFICANCE, contrast.better);
        }
    }
}
