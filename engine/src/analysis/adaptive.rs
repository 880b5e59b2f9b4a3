//! How many repeats a point needs under `repeat = { min, max, precision }`, and whether they need jobs of their own.

use super::series::{self, Series, differs_by_run};
use super::stats::estimate::{Estimate, Origin};
use super::stats::median::RUNS_FOR_AN_INTERVAL;
use super::stats::t_95;
use crate::model::dataset::{Dataset, Point, Question, Repeat, Statistic};
use crate::model::measure::{Measurement, shared};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WantedRepeats {
    /// The number of repeats in all, with those that have ended.
    pub count: u32,
    /// Only more jobs would narrow the interval, so each further repeat should get a new one.
    pub in_separate_jobs: bool,
}

impl WantedRepeats {
    pub fn exactly(count: u32) -> Self {
        Self { count, in_separate_jobs: false }
    }
}

/// Repeats `1..=finished` have ended, and `samples` holds the values of those that succeeded.
/// A count of `finished` means that no more are wanted.
pub fn wanted_repeats(
    question: &Question,
    finished: u32,
    samples: &[(Origin, &[Measurement])],
) -> WantedRepeats {
    let (repeat, metric) = (question.repeat, &question.metric);
    let precision = match repeat.precision {
        Some(precision) if (repeat.min..repeat.max).contains(&finished) => precision,
        _ => return WantedRepeats::exactly(finished.max(repeat.min)),
    };
    let wanted = |value: &Measurement| value.metric == *metric && !differs_by_run(metric, &value.labels);
    let series = series::gather(samples.iter().copied(), wanted);
    // A spread estimated from few runs is often far too large, so a round at most doubles the runs.
    let most = finished.max(2);
    // Without a single sample the point is failing, and more repeats would fail too.
    match series.iter().filter_map(|series| lacking(series, question.statistic, precision, most)).max() {
        None | Some((0, _)) => WantedRepeats::exactly(finished),
        Some((lacking, in_separate_jobs)) => {
            // Each round waits in the queue, so it should be worth the wait.
            let count = finished.saturating_add(lacking.max(2).max(finished / 4)).min(repeat.max);
            let count = count.min(affordable(repeat, samples).max(finished));
            WantedRepeats { count, in_separate_jobs }
        }
    }
}

/// How many runs fit into the time that `repeat` allows a point.
fn affordable(repeat: Repeat, samples: &[(Origin, &[Measurement])]) -> u32 {
    let values = samples.iter().flat_map(|(_, values)| values.iter());
    let spent: f64 = values.filter(|value| value.metric == shared::WALL_TIME).map(|value| value.value).sum();
    repeat.time.map_or(u32::MAX, |time| (time * samples.len() as f64 / spent) as u32)
}

/// The further samples, up to `most`, after which the interval would be tight if the spread stayed as it is;
/// and whether each must come from a job of its own for that.
fn lacking(series: &Series, statistic: Statistic, precision: f64, most: u32) -> Option<(u32, bool)> {
    let estimate = series.plain_estimate(statistic)?;
    let Some(reached) = estimate.precision() else {
        let needed = if statistic == Statistic::Median { RUNS_FOR_AN_INTERVAL } else { 2 };
        return Some((needed.saturating_sub(estimate.n).max(1) as u32, false));
    };
    let jobs = estimate.jobs().len();
    let lacks_jobs = jobs > 1 && lacks_jobs(series, &estimate, precision);
    let units = if lacks_jobs { jobs } else { estimate.n } as f64;
    let width = |units: f64| t_95(units - 1.0) / units.sqrt();
    let is_tight = |more: &u32| reached * (width(units + f64::from(*more)) / width(units)) <= precision;
    Some(((0..most).find(is_tight).unwrap_or(most), lacks_jobs))
}

/// Whether more jobs are needed: the spread lies between jobs, or the runs would be enough if they were not
/// crowded into so few.
fn lacks_jobs(series: &Series, estimate: &Estimate, precision: f64) -> bool {
    let mut independent = series.clone();
    independent.origins.iter_mut().for_each(|origin| origin.job = None);
    let would_reach = independent.plain_estimate(estimate.statistic).and_then(|it| it.precision());
    estimate.jobs().len() == estimate.n
        || estimate.uncertainty().is_some_and(|uncertainty| uncertainty.is_between_jobs)
        || would_reach.is_some_and(|reached| reached <= precision)
}

/// The points that used all their repeats without reaching the precision, with the one they reached.
pub fn exhausted(dataset: &Dataset) -> Vec<(&Point, f64)> {
    let Question { repeat: Repeat { max, precision, .. }, statistic, .. } = dataset.question;
    let Some(wanted) = precision else { return Vec::new() };
    let at_max = dataset.current().filter(|(_, point)| {
        let failed = point.runs.iter().filter(|run| run.outcome.state.is_failure()).count();
        point.samples().count() + point.excluded() + failed >= max as usize
    });
    let reached = at_max.filter_map(|(_, point)| {
        let series = series::of_metric(point, &dataset.question.metric);
        let widths = series.iter().filter_map(|series| series.plain_estimate(statistic)?.precision());
        Some((point, widths.reduce(f64::max)?))
    });
    reached.filter(|(_, reached)| *reached > wanted).collect()
}
