//! Warnings about how a point's main metric is spread: wide intervals, outliers, drift, skew and two modes.

use std::collections::{BTreeMap, HashMap};

use crate::analysis::series::{self, Series};
use crate::analysis::stats::{self, shape};
use crate::analysis::words;
use crate::model::dataset::{Dataset, Point, Question, Statistic};
use crate::model::measure::{Better, Warning};

const NOISY: &str = "noisy";
/// The half-width that counts as wide when the study names no precision.
const WIDE: f64 = 0.1;
/// An outlier is both this many robust standard deviations and this fraction away from the median.
const OUTLIER_SCORE: f64 = 3.5;
const OUTLIER_GAP: f64 = 0.1;
/// A drift is both this significant and this large from the first repeat to the last.
const DRIFT_LEVEL: f64 = 0.01;
const DRIFT_GAP: f64 = 0.03;

/// Gives each warning with the repeat that it is about, or with `None` if it is about them all.
pub fn warnings(point: &Point, question: &Question) -> Vec<(Option<u32>, Warning)> {
    let all = series::of_metric(point, &question.metric);
    let of_point =
        [wide(&all, question), drifting(&all), misshapen(&all, question.statistic), zero_time(&all)];
    of_point.into_iter().flatten().map(|warning| (None, warning)).chain(outlying(point, &all)).collect()
}

/// Three kinds of warning share the code `noisy`. This gives the kind of each one that the dataset's runs carry.
pub fn kinds(dataset: &Dataset) -> BTreeMap<Warning, &'static str> {
    let is_noisy = |point: &Point| point.samples().flat_map(|run| &run.warnings).any(|it| it.code == NOISY);
    let mut kinds = BTreeMap::new();
    for (_, point) in dataset.current().filter(|(_, point)| is_noisy(point)) {
        let all = series::of_metric(point, &dataset.question.metric);
        kinds.extend(wide(&all, &dataset.question).map(|warning| (warning, "wide interval")));
        kinds.extend(drifting(&all).map(|warning| (warning, "drift")));
        kinds.extend(outlying(point, &all).into_iter().map(|(_, warning)| (warning, "outlier")));
    }
    kinds
}

fn name(series: &Series) -> String {
    words::series(series.metric, series.labels)
}

/// Says which mean a warning is about, since tables of speedups show a rate's harmonic mean instead.
fn mean_of(series: &Series) -> &'static str {
    if series.better == Better::Higher { "arithmetic mean" } else { "mean" }
}

fn wide(all: &[Series], question: &Question) -> Option<Warning> {
    let limit = question.repeat.precision.unwrap_or(WIDE);
    let widths = all.iter().filter_map(|it| Some((it, it.plain_estimate(question.statistic)?.precision()?)));
    let (series, width, others) = worst(widths.filter(|(_, width)| *width > limit).collect())?;
    let centre = if question.statistic == Statistic::Mean { mean_of(series) } else { "median" };
    let width = if width.is_finite() {
        format!("±{} of the {centre}", words::percent(width))
    } else {
        format!("the {centre} is zero")
    };
    let message = format!("the 95% interval of {} is wide: {width}{others}", name(series));
    Some(Warning::new(NOISY, message))
}

fn drifting(all: &[Series]) -> Option<Warning> {
    let (series, change, others) = worst(all.iter().filter_map(|it| Some((it, drift(it)?))).collect())?;
    let (way, change) = (if change > 0.0 { "up" } else { "down" }, words::percent(change.abs()));
    Some(Warning::new(NOISY, format!("{} drifts {way} by {change} over the repeats{others}", name(series))))
}

/// Two modes mislead whatever the statistic. Skew does no harm to a median.
fn misshapen(all: &[Series], statistic: Statistic) -> Option<Warning> {
    if let Some((series, modes)) = all.iter().find_map(|it| Some((it, shape::two_modes(&it.values)?))) {
        let [low, high] =
            modes.map(|mode| format!("{} runs near {}", mode.n, words::quantity(mode.mean, series.unit)));
        let message =
            format!("{} has two modes, so no one figure describes it: {low} and {high}", name(series));
        return Some(Warning::new("two_modes", message));
    }
    if statistic == Statistic::Median {
        return None;
    }
    let (series, gap, others) =
        worst(all.iter().filter_map(|it| Some((it, shape::skew(&it.values)?))).collect())?;
    let (way, gap) = (if gap > 0.0 { "above" } else { "below" }, words::percent(gap.abs()));
    let message = format!(
        "{} is skewed, with its {} {gap} {way} its median{others}; `statistic = \"median\"` in [analyze] allows for that",
        name(series),
        mean_of(series)
    );
    Some(Warning::new("skewed", message))
}

fn zero_time(all: &[Series]) -> Option<Warning> {
    let series = all.iter().find(|series| series.has_zero_time())?;
    let message = format!(
        "{} is 0, so the run is too short for its clock; it gets no speedup, ratio or rank",
        name(series)
    );
    Some(Warning::new("zero_time", message))
}

fn outlying(point: &Point, all: &[Series]) -> Vec<(Option<u32>, Warning)> {
    let mut by_repeat: HashMap<u32, Vec<_>> = HashMap::new();
    for series in all {
        for (repeat, gap) in outliers(series) {
            by_repeat.entry(repeat).or_default().push((series, gap));
        }
    }
    let warnings = point.samples().filter_map(|run| {
        let (series, gap, others) = worst(by_repeat.remove(&run.repeat)?)?;
        let (way, gap) = (if gap > 0.0 { "above" } else { "below" }, words::percent(gap.abs()));
        let hosts = match run.hosts().as_slice() {
            [] => String::new(),
            [host] => format!(" on host {host}"),
            [host, rest @ ..] => format!(" on host {host} and {}", words::count(rest.len(), "other")),
        };
        let message = format!(
            "repeat {}{hosts} is an outlier, and is kept: {} is {gap} {way} the median{others}; `exclude` in [analyze] can leave it out",
            run.repeat,
            name(series),
        );
        Some((Some(run.repeat), Warning::new(NOISY, message)))
    });
    warnings.collect()
}

/// One warning stands for all the sizes of a curve: the worst, and words for the rest.
fn worst<'s, 'a>(cases: Vec<(&'s Series<'a>, f64)>) -> Option<(&'s Series<'a>, f64, String)> {
    let &(series, amount) = cases.iter().max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?;
    let others =
        if cases.len() > 1 { format!(" (the worst of {} such values)", cases.len()) } else { String::new() };
    Some((series, amount, others))
}

/// Each outlier's repeat, and its distance from the median as a fraction of it.
fn outliers(series: &Series) -> Vec<(u32, f64)> {
    if series.values.len() < 4 {
        return Vec::new();
    }
    let Some(median) = stats::median(series.values.iter().copied()).filter(|median| *median != 0.0) else {
        return Vec::new();
    };
    let spread = stats::robust_stddev(series.values.iter().map(|value| value - median)).unwrap_or(0.0);
    let limit = (OUTLIER_SCORE * spread).max(OUTLIER_GAP * median.abs());
    let far = series.origins.iter().zip(&series.values).filter(|(_, value)| (*value - median).abs() > limit);
    far.map(|(origin, value)| (origin.repeat, (value - median) / median.abs())).collect()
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
