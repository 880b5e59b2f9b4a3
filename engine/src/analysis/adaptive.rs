//! How many repeats a point needs under `repeat = { min, max, precision }`.

use super::dataset::{Dataset, Point, Repeat};
use super::series::{self, Series, differs_by_run};
use super::stats::{self, Moments};
use crate::measure::Measurement;

/// How many repeats the point should have in all, given that repeats `1..=finished` have ended and
/// `samples` holds the values of those that succeeded. `finished` means that no more are wanted.
pub fn wanted_repeats(repeat: Repeat, finished: u32, samples: &[&[Measurement]], metric: &str) -> u32 {
    let Some(precision) = repeat.precision.filter(|_| (repeat.min..repeat.max).contains(&finished)) else {
        return finished.max(repeat.min);
    };
    let wanted = |value: &Measurement| value.metric == metric && !differs_by_run(metric, &value.labels);
    let series = series::gather(samples.iter().copied(), wanted);
    // A spread estimated from few runs is often far too large, so a round at most doubles the runs.
    let most = finished.max(2);
    // Without a single sample the point is failing, and more repeats would fail too.
    let lacking = series.iter().filter_map(Series::moments).map(|moments| lacking(moments, precision, most));
    match lacking.max() {
        None | Some(0) => finished,
        // Each round waits in the queue, so it should be worth the wait.
        Some(lacking) => finished.saturating_add(lacking.max(2).max(finished / 4)).min(repeat.max),
    }
}

/// The further samples, up to `most`, after which the interval would be tight if the spread stayed as it is.
fn lacking(moments: Moments, precision: f64, most: u32) -> u32 {
    let Some(stddev) = moments.stddev else { return 1 };
    let is_tight = |more: &u32| {
        let n = moments.n as f64 + f64::from(*more);
        stats::t_95(n - 1.0) * stddev / n.sqrt() <= precision * moments.mean.abs()
    };
    (0..most).find(is_tight).unwrap_or(most)
}

/// The points that used all their repeats without reaching the precision, with the one they reached.
pub fn exhausted(dataset: &Dataset) -> Vec<(&Point, f64)> {
    let Repeat { max, precision: Some(wanted), .. } = dataset.question.repeat else { return Vec::new() };
    let at_max = dataset.current().filter(|(_, point)| {
        point.successes().count() + point.runs.iter().filter(|run| run.outcome.state.is_failure()).count()
            >= max as usize
    });
    let reached = at_max.filter_map(|(_, point)| {
        let series = series::of_metric(point, &dataset.question.metric);
        Some((point, series.iter().filter_map(|series| series.moments()?.precision()).reduce(f64::max)?))
    });
    reached.filter(|(_, reached)| *reached > wanted).collect()
}
