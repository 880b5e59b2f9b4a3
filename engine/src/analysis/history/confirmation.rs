//! Whether fresh runs of two commits, made side by side, bear out a suspected step.

use super::steps::{Effect, Line, Sample};
use crate::analysis::stats::ratio::SIGNIFICANCE;
use crate::analysis::stats::{t_95, t_test};

/// A change against the suspected direction, as at other points, must be this many times less likely by chance.
const UNEXPECTED: f64 = 10.0;

#[derive(Clone, Debug)]
pub struct Confirmed {
    /// The points at which it shows. There is at least one.
    pub points: Vec<usize>,
    /// The mean over those points of the logarithm of how much worse the later commit is.
    pub size: f64,
    /// Half the width of its 95% interval.
    pub margin: f64,
}

/// `fresh` are the samples of the two commits from the round that was to confirm `suspects` steps. There may be a change
/// in each direction, at different points.
pub fn confirm(fresh: &[Sample], is_worse: bool, suspects: usize, threshold: f64) -> Vec<Confirmed> {
    let Some(step) = Line::new(fresh).step_beside(&[]) else { return Vec::new() };
    let level = SIGNIFICANCE / suspects as f64;
    let sign = if is_worse { 1.0 } else { -1.0 };
    let both = [(sign, level), (-sign, level / UNEXPECTED)].into_iter();
    both.filter_map(|(sign, level)| in_direction(&step.effects, sign, level, threshold.ln_1p())).collect()
}

fn in_direction(effects: &[Effect], sign: f64, level: f64, least: f64) -> Option<Confirmed> {
    let p_value = |some: &[Effect]| {
        let Mean { size, error, degrees } = mean(some);
        if size * sign > 0.0 { t_test(size / error, degrees).map_or(1.0, |p| p / 2.0) } else { 1.0 }
    };
    let level = if effects.len() > 1 { level / 2.0 } else { level };
    let shown_at = |level: f64| {
        Vec::from_iter(effects.iter().copied().filter(|it| p_value(&[*it]) < level && it.size.abs() > least))
    };
    let is_overall = p_value(effects) < level && mean(effects).size.abs() > least;
    let surely = shown_at(level / effects.len() as f64);
    if !is_overall && surely.is_empty() {
        return None;
    }
    // A point is spared only if it differs from those that show the change, and not for mere noise.
    let clear = mean(if surely.is_empty() { effects } else { &surely });
    let is_alike =
        |it: &Effect| is_overall && (it.size - clear.size).abs() < 2.0 * it.error.hypot(clear.error);
    let shown = shown_at(SIGNIFICANCE / 4.0);
    let is_shown = |it: &Effect| shown.iter().chain(&surely).any(|other| other.point == it.point);
    let mut changed = Vec::from_iter(effects.iter().copied().filter(|it| is_shown(it) || is_alike(it)));
    if changed.is_empty() {
        changed = effects.to_vec();
    }
    let Mean { size, error, degrees } = mean(&changed);
    let points = changed.iter().map(|effect| effect.point).collect();
    (size * sign > 0.0).then(|| Confirmed { points, size, margin: t_95(degrees) * error })
}

struct Mean {
    size: f64,
    error: f64,
    degrees: f64,
}

/// The degrees of freedom are Satterthwaite's.
fn mean(effects: &[Effect]) -> Mean {
    let count = effects.len() as f64;
    let variance: f64 = effects.iter().map(|effect| effect.error.powi(2)).sum();
    let shares: f64 = effects.iter().map(|it| (it.error.powi(2) / variance).powi(2) / it.degrees).sum();
    Mean {
        size: effects.iter().map(|effect| effect.size).sum::<f64>() / count,
        error: variance.sqrt() / count,
        degrees: shares.recip(),
    }
}
