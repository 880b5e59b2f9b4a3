//! The one figure that stands for a point's repeats, with what is needed to tell how sure it is.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::blocks::{self, Draw, Term, Uncertainty};
use super::{Moments, median, t_95};
use crate::model::dataset::{Run, Statistic};
use crate::model::measure::Better;
use crate::model::provenance::JobId;

/// Which run gave a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Origin {
    pub repeat: u32,
    pub job: Option<JobId>,
}

impl Origin {
    pub fn of(run: &Run) -> Self {
        Self { repeat: run.repeat, job: run.job() }
    }
}

/// A baseline's estimate is in the comparison of every other point, so a clone shares its figures.
#[derive(Clone, Debug, PartialEq)]
pub struct Estimate(Arc<Figures>);

impl std::ops::Deref for Estimate {
    type Target = Figures;

    fn deref(&self) -> &Figures {
        &self.0
    }
}

#[derive(Debug, PartialEq)]
pub struct Figures {
    pub value: f64,
    pub n: usize,
    pub statistic: Statistic,
    /// It is a harmonic mean: a rate is averaged as the time that it stands for.
    pub is_harmonic: bool,
    /// The smallest of the values.
    pub least: f64,
    /// There is one draw for each value.
    pub draws: Box<[Draw]>,
    /// The median's distribution-free interval.
    order_interval: Option<(f64, f64)>,
}

impl Estimate {
    pub fn of(values: &[f64], origins: &[Origin], better: Better, statistic: Statistic) -> Option<Self> {
        let least = values.iter().copied().reduce(f64::min)?;
        let is_harmonic = statistic == Statistic::Mean && better == Better::Higher && least > 0.0;
        let (value, deviations) = match statistic {
            Statistic::Mean => around_mean(values, is_harmonic)?,
            Statistic::Median => around_median(values, least)?,
        };
        let draw =
            |(origin, deviation): (&Origin, f64)| Draw { repeat: origin.repeat, job: origin.job, deviation };
        Some(Self(Arc::new(Figures {
            value,
            n: values.len(),
            statistic,
            is_harmonic,
            least,
            draws: origins.iter().zip(deviations).map(draw).collect(),
            order_interval: if statistic == Statistic::Median { median::interval(values) } else { None },
        })))
    }

    /// The estimate as a term of a weighted sum. A single run shows no spread, and gives none.
    pub fn term(&self, weight: f64) -> Option<Term<'_>> {
        (self.n > 1).then(|| Term { weight, draws: &self.draws })
    }

    /// The standard error here is a fraction of the value.
    pub fn uncertainty(&self) -> Option<Uncertainty> {
        blocks::uncertainty(&[self.term(1.0)?], self.statistic)
    }

    /// The scheduler's jobs in which its runs were made; none on a site without a scheduler.
    pub fn jobs(&self) -> BTreeSet<JobId> {
        self.draws.iter().filter_map(|draw| draw.job).collect()
    }

    /// The 95% interval. It stops at zero where no value is negative, and a rate's has no upper end if its
    /// time's reaches zero.
    pub fn interval(&self) -> Option<(f64, f64)> {
        let (below, above) = self.margins()?;
        let (low, high) = if self.is_harmonic {
            (self.value / (1.0 + above), self.value / (1.0 - below).max(0.0))
        } else {
            (self.value - below * scale(self.value), self.value + above * scale(self.value))
        };
        let (low, high) = match self.order_interval {
            Some(exact) if !self.is_in_blocks() => exact,
            Some((least, most)) => (least.min(low), most.max(high)),
            None => (low, high),
        };
        Some((if self.least >= 0.0 { low.max(0.0) } else { low }, high))
    }

    /// Half of the interval's width, before it is cut at zero, as a fraction of the value.
    pub fn precision(&self) -> Option<f64> {
        let (below, above) = self.margins()?;
        let half = below.midpoint(above);
        Some(if half > 0.0 && self.value == 0.0 { f64::INFINITY } else { half })
    }

    /// Whether its runs are in several jobs, and some share one.
    fn is_in_blocks(&self) -> bool {
        (2..self.n).contains(&self.jobs().len())
    }

    /// How far the interval reaches to each side, in the unit of the deviations.
    fn margins(&self) -> Option<(f64, f64)> {
        let Uncertainty { error, degrees, .. } = self.uncertainty()?;
        let student = if error == 0.0 { 0.0 } else { t_95(degrees) * error };
        if self.statistic == Statistic::Mean {
            return Some((student, student));
        }
        // Order statistics take the runs for independent, so with blocks the wider of the two intervals holds.
        let (low, high) = self.order_interval?;
        let margin =
            |gap: f64| (gap / scale(self.value)).max(if self.is_in_blocks() { student } else { 0.0 });
        Some((margin(self.value - low), margin(high - self.value)))
    }
}

/// Deviations are fractions of the estimate, unless that is zero.
fn scale(estimate: f64) -> f64 {
    if estimate == 0.0 { 1.0 } else { estimate.abs() }
}

fn around_mean(values: &[f64], is_harmonic: bool) -> Option<(f64, Vec<f64>)> {
    let averaged = || values.iter().map(|&value| if is_harmonic { value.recip() } else { value });
    let mean = Moments::of(averaged())?.mean;
    let value = match values {
        // Inverting twice would disturb the last digit.
        [first, rest @ ..] if rest.iter().all(|value| value == first) => *first,
        _ if is_harmonic => mean.recip(),
        _ => mean,
    };
    Some((value, averaged().map(|value| (value - mean) / scale(mean)).collect()))
}

fn around_median(values: &[f64], least: f64) -> Option<(f64, Vec<f64>)> {
    let value = super::median(values.iter().copied())?;
    let relative = |own: &f64| if least > 0.0 { own.ln() } else { own / scale(value) };
    Some((value, median::deviations(&Vec::from_iter(values.iter().map(relative)))?))
}
