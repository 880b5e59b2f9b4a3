//! Whether the data rule a regression out, and if they do not, how many repeats would.

use crate::analysis::stats::ratio::independent_units;
use crate::analysis::stats::t_95;
use crate::analysis::stats::verdicts::Contrast;
use crate::model::measure::Better;

/// Nobody would run more repeats than this, so no more are advised.
pub const MAX_REPEATS: usize = 1000;
/// The normal quantile that gives the advised repeats a chance of 90% at each point.
const MARGIN_OF_LUCK: f64 = 1.2816;

/// What it would take to rule a regression out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needed {
    /// There is no spread yet to reckon with.
    Unknown,
    Repeats(usize),
    /// The spread lies between jobs, so each repeat needs its own.
    Jobs(usize),
    /// B is shown to be worse, by about the threshold itself.
    Borderline,
    TooMany,
}

impl Needed {
    /// What it would take to decide both rows.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Repeats(repeats), Self::Jobs(jobs)) | (Self::Jobs(jobs), Self::Repeats(repeats)) => {
                Self::Jobs(jobs.max(repeats))
            }
            _ => self.max(other),
        }
    }
}

/// The ratio as a factor by which B is worse, and the most that the threshold allows, both as logarithms.
fn worsening(ratio: f64, better: Better, threshold: f64) -> (f64, f64) {
    match better {
        Better::Lower => (ratio.ln(), (1.0 + threshold).ln()),
        Better::Higher => (-ratio.ln(), -(1.0 - threshold).max(0.0).ln()),
    }
}

/// Nothing is needed if the whole interval is within the threshold, or better. Each row must pass, so this
/// needs no correction.
pub fn needed(contrast: &Contrast, threshold: f64) -> Option<Needed> {
    let Some(ratio) = contrast.ratio else {
        // Values that are not positive have no ratio, but may plainly be the same in every run.
        let is_steady = [&contrast.this, &contrast.baseline].iter().all(|side| side.precision() == Some(0.0));
        let is_same = is_steady && contrast.this.value == contrast.baseline.value && !contrast.has_zero_time;
        return if is_same { None } else { Some(Needed::Unknown) };
    };
    let Some(spread) = ratio.spread else { return Some(Needed::Unknown) };
    let Some((low, high)) = ratio.interval() else { return Some(Needed::TooMany) };
    let worst_end = if contrast.better == Better::Lower { high } else { low };
    let (worst, limit) = worsening(worst_end, contrast.better, threshold);
    if worst <= limit + 1e-12 {
        return None;
    }
    let uncertainty = spread.uncertainty;
    if uncertainty.error == 0.0 {
        return Some(Needed::Unknown);
    }
    // B is taken to be as good as A, unless it is already shown to be a little worse.
    let (seen, _) = worsening(ratio.value, contrast.better, threshold);
    let room = if (0.0..limit).contains(&seen) && !ratio.may_be_one() { limit - seen } else { limit };
    let runs = contrast.this.n.min(contrast.baseline.n);
    let units = if uncertainty.is_between_jobs {
        independent_units(&contrast.this, &contrast.baseline)
    } else {
        runs
    };
    let is_enough = |more: &usize| {
        let error = uncertainty.error * (units as f64 / *more as f64).sqrt();
        (t_95(2.0 * (*more - 1) as f64) + MARGIN_OF_LUCK) * error <= room
    };
    Some(match (units + 1..=MAX_REPEATS).find(is_enough) {
        Some(count) if uncertainty.is_between_jobs || units < runs => Needed::Jobs(count),
        Some(count) => Needed::Repeats(count),
        None if room < limit => Needed::Borderline,
        None => Needed::TooMany,
    })
}
