//! `noisy` warnings about the main metric: wide intervals, outliers and drift. No value is ever dropped.

use crate::analysis::dataset::{Point, Question};
use crate::analysis::series::{self, Series};
use crate::analysis::{stats, words};
use crate::measure::Warning;

const CODE: &str = "noisy";
/// The half-width that counts as wide when the study names no precision.
const WIDE: f64 = 0.1;
/// An outlier is both this many robust standard deviations and this fraction away from the median.
const OUTLIER_SCORE: f64 = 3.5;
const OUTLIER_GAP: f64 = 0.1;
/// A drift is both this significant and this large from the first repeat to the last.
const DRIFT_LEVEL: f64 = 0.01;
const DRIFT_GAP: f64 = 0.03;

/// Warnings with the successful run that they are about (from 0), or none for all of them.
pub fn warnings(point: &Point, question: &Question) -> Vec<(Option<usize>, Warning)> {
    let all = series::of_metric(point, &question.metric);
    let name = |series: &Series| words::series(series.metric, series.labels);
    let mut found = Vec::new();

    let limit = question.repeat.precision.unwrap_or(WIDE);
    let widths = all.iter().filter_map(|series| Some((series, series.moments()?.precision()?)));
    if let Some((series, width, others)) = worst(widths.filter(|(_, width)| *width > limit).collect()) {
        let width =
            if width.is_finite() { format!("±{} of", words::percent(width)) } else { "zero is".into() };
        found.push((None, format!("the 95% interval of {} is wide: {width} the mean{others}", name(series))));
    }
    if let Some((series, change, others)) = worst(all.iter().filter_map(|s| Some((s, drift(s)?))).collect()) {
        let (way, change) = (if change > 0.0 { "up" } else { "down" }, words::percent(change.abs()));
        found.push((None, format!("{} drifts {way} by {change} over the repeats{others}", name(series))));
    }
    let mut by_run = vec![Vec::new(); point.runs.len()];
    for series in &all {
        outliers(series).into_iter().for_each(|(run, gap)| by_run[run].push((series, gap)));
    }
    for ((place, gaps), run) in by_run.into_iter().enumerate().zip(point.successes()) {
        let Some((series, gap, others)) = worst(gaps) else { continue };
        let (way, gap) = (if gap > 0.0 { "above" } else { "below" }, words::percent(gap.abs()));
        let (repeat, name) = (run.repeat, name(series));
        found.push((
            Some(place),
            format!("repeat {repeat} is an outlier, and is kept: {name} is {gap} {way} the median{others}"),
        ));
    }
    found.into_iter().map(|(run, message)| (run, Warning::new(CODE, message))).collect()
}

/// One warning stands for all the sizes of a curve: the worst, and words for the rest.
fn worst<'s, 'a>(cases: Vec<(&'s Series<'a>, f64)>) -> Option<(&'s Series<'a>, f64, String)> {
    let &(series, amount) = cases.iter().max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?;
    let others =
        if cases.len() > 1 { format!(" (the worst of {} such values)", cases.len()) } else { String::new() };
    Some((series, amount, others))
}

/// Each outlier's run, and its distance from the median as a fraction of it.
fn outliers(series: &Series) -> Vec<(usize, f64)> {
    if series.values.len() < 4 {
        return Vec::new();
    }
    let Some(median) = stats::median(series.values.iter().copied()).filter(|median| *median != 0.0) else {
        return Vec::new();
    };
    // The factor makes the median absolute deviation estimate a normal sample's standard deviation.
    let spread =
        1.4826 * stats::median(series.values.iter().map(|value| (value - median).abs())).unwrap_or(0.0);
    let limit = (OUTLIER_SCORE * spread).max(OUTLIER_GAP * median.abs());
    let far = series.runs.iter().zip(&series.values).filter(|(_, value)| (*value - median).abs() > limit);
    far.map(|(&run, value)| (run, (value - median) / median.abs())).collect()
}

/// The change along a straight line through the repeats, as a fraction of the mean.
fn drift(series: &Series) -> Option<f64> {
    let moments = series.moments().filter(|moments| moments.n >= 5)?;
    let n = moments.n as f64;
    let centred =
        series.values.iter().enumerate().map(|(i, y)| (i as f64 - (n - 1.0) / 2.0, y - moments.mean));
    let x_squares = n * (n * n - 1.0) / 12.0;
    let slope = centred.clone().map(|(x, y)| x * y).sum::<f64>() / x_squares;
    let change = slope * (n - 1.0) / moments.mean.abs();
    if !(change.is_finite() && change.abs() > DRIFT_GAP) {
        return None;
    }
    let residual = centred.map(|(x, y)| (y - slope * x).powi(2)).sum::<f64>() / (n - 2.0);
    (stats::t_test(slope / (residual / x_squares).sqrt(), n - 2.0)? < DRIFT_LEVEL).then_some(change)
}
