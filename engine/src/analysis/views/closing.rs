//! The short table with which `run` ends: the main metric at each point.

use std::collections::HashMap;

use super::listing;
use super::scaling::{self, Curve, CurvePoint, Overall};
use crate::analysis::columns::{Record, columns};
use crate::analysis::cost::{Cost, Hours};
use crate::analysis::series::{self, Series};
use crate::analysis::stats::estimate::Estimate;
use crate::analysis::table::{Row, ViewTable};
use crate::analysis::words;
use crate::model::dataset::{Dataset, Point, Question, Statistic};
use crate::model::measure::Better;
use crate::model::role::Role;

const MAX_ROWS: usize = 48;

/// The main metric at a point, which may have no result.
struct Line<'a> {
    about: Row,
    question: &'a Question,
    unit: Option<&'a str>,
    better: Option<Better>,
    estimate: Option<Estimate>,
    member: Option<&'a CurvePoint<'a>>,
    overall_efficiency: Option<f64>,
    baseline: Option<String>,
    /// Only a curve over several nodes or GPUs has its cost shown.
    cost: Cost,
}

columns!(Line<'_>, |line| {
    "metric", METRIC => line.question.metric;
    "unit", KEY => line.unit;
    "better", KEY => line.better;
    "mean", PLAIN.centre("median") => line.estimate.as_ref().map(|estimate| estimate.value);
    "ci_low" to "ci_high", PLAIN => line.estimate.as_ref().and_then(Estimate::interval);
    "n", PLAIN => line.estimate.as_ref().map_or(0, |estimate| estimate.n);
    "speedup", PLAIN => line.member.and_then(|member| member.speedup).map(|speedup| speedup.value);
    "efficiency", FRACTION => line.member.and_then(CurvePoint::efficiency);
    "overall_efficiency", FRACTION.unless_same_as("efficiency") => line.overall_efficiency;
    "node_hours", PLAIN.spare(1) => line.cost.hours(Hours::Node);
    "gpu_hours", PLAIN.spare(1) => line.cost.hours(Hours::Gpu);
    "baseline", KEY => line.baseline;
    "statistic", STATISTIC => line.question.statistic;
});

pub fn closing_table(dataset: &Dataset) -> ViewTable {
    if dataset.question.kind.is_search() {
        return super::search::finalists(dataset).with_notes(Vec::new());
    }
    let metric = &dataset.question.metric;
    let (curves, mut notes) = scaling::curves_and_notes(dataset);
    let mut overall = scaling::overall_curves(dataset);
    overall.retain(|curve| curve.moving_axes > 1);
    // A cost has no speedup.
    let is_cost = series::main_role(dataset) == Role::Cost;
    let overall = Overall::of(if is_cost { &[] } else { &overall });
    let shown: Vec<_> = dataset.current().take(MAX_ROWS).collect();
    let on_curves =
        longest_curves(if is_cost { &[] } else { &curves }, shown.last().map_or(0, |(index, _)| *index));
    let series: Vec<_> = shown.iter().map(|(_, point)| series::of_metric(point, metric)).collect();
    let crowded = series.iter().map(|series| series.len().max(1)).sum::<usize>() > MAX_ROWS;
    let mut lines = Vec::new();
    for (&(index, point), series) in shown.iter().zip(&series) {
        let kept = if crowded { extremes(series, MAX_ROWS / shown.len()) } else { series.iter().collect() };
        if kept.is_empty() {
            lines.push(line(dataset, point, None, None, None));
        }
        for series in kept {
            let mut places = on_curves.get(&index).into_iter().flatten();
            let place = places.find(|(curve, _)| curve.labels == series.labels);
            let overall = overall.at(index, series.key()).and_then(|(_, member)| member.efficiency());
            lines.push(line(dataset, point, Some(series), place.copied(), overall));
        }
    }
    fill_failed(&mut lines, |line| &mut line.unit);
    fill_failed(&mut lines, |line| &mut line.better);
    fill_failed(&mut lines, |line| &mut line.baseline);
    let points = dataset.current().count();
    if points > shown.len() {
        notes.push(format!(
            "These are the first {} of {points} points; `scalerun results` lists all.",
            shown.len()
        ));
    }
    if crowded {
        notes.push(format!(
            "Only some values of {} are shown; `scalerun results` lists all.",
            words::printable(metric)
        ));
    }
    if curves.iter().any(|curve| curve.over != curves[0].over) {
        notes.push(
            "Speedup and efficiency are along the point's longest curve, and the overall efficiency is against \
             the fewest cores of any layout."
                .into(),
        );
    }
    let is_asked_for = dataset.question.over.is_some() || dataset.question.is_weak();
    let size = |point: &Point| (point.shape.cores(), point.shape.total_gpus());
    let is_one_size = dataset.current().all(|(_, point)| size(point) == size(shown[0].1));
    if dataset.question.over.as_deref() == Some("cores") && is_one_size {
        notes.push("No scaling curve: all points have the same number of cores.".into());
    } else if is_asked_for && curves.is_empty() && points > 1 {
        notes.push(
            "No scaling curve: it joins points that differ in one axis only. \
             A size that grows along it belongs in [run.derive]."
                .into(),
        );
    }
    let is_repeated_rate = |series: &Series| series.better == Better::Higher && series.values.len() > 1;
    if dataset.question.statistic == Statistic::Mean && series.iter().flatten().any(is_repeated_rate) {
        notes.push("A rate has its harmonic mean here; `scalerun results` lists the arithmetic one.".into());
    }
    notes.extend(listing::too_few_for_a_median(dataset));
    let rows = lines.iter().map(|line| line.about.with(line)).collect();
    ViewTable::new("results", Line::COLUMNS, rows).with_notes(notes)
}

/// Gives points without a result the value that all others share, so that it is said once.
fn fill_failed<'a, T: Clone + PartialEq>(
    lines: &mut [Line<'a>],
    field: impl for<'l> Fn(&'l mut Line<'a>) -> &'l mut T,
) {
    let mut known = lines.iter_mut().filter(|line| line.estimate.is_some()).map(|line| field(line).clone());
    if let Some(shared) = known.next().filter(|first| known.all(|other| other == *first)) {
        lines.iter_mut().for_each(|line| *field(line) = shared.clone());
    }
}

type OnCurve<'c, 'a> = (&'c Curve<'a>, &'c CurvePoint<'a>);

/// For each point up to `last`, the curves through it, longest first and then the latest axis first.
fn longest_curves<'c, 'a>(curves: &'c [Curve<'a>], last: usize) -> HashMap<usize, Vec<OnCurve<'c, 'a>>> {
    let mut through: HashMap<usize, Vec<OnCurve>> = HashMap::new();
    for curve in curves.iter().rev() {
        for member in curve.points.iter().filter(|member| member.index <= last) {
            through.entry(member.index).or_default().push((curve, member));
        }
    }
    through
        .values_mut()
        .for_each(|curves| curves.sort_by_key(|(curve, _)| std::cmp::Reverse(curve.points.len())));
    through
}

/// The last series and, if there is room, the first: on a curve, where bandwidth and latency show.
fn extremes<'s, 'a>(series: &'s [Series<'a>], room: usize) -> Vec<&'s Series<'a>> {
    match series {
        [first, .., last] if room > 1 => vec![first, last],
        _ => Vec::from_iter(series.last()),
    }
}

fn line<'a>(
    dataset: &'a Dataset,
    point: &Point,
    series: Option<&Series<'a>>,
    place: Option<OnCurve<'a, 'a>>,
    overall_efficiency: Option<f64>,
) -> Line<'a> {
    let mut about = Row::of(dataset.coordinates(point))
        .warned(&point.warnings())
        .warned(&place.map(|(curve, member)| curve.warnings(member)).unwrap_or_default());
    about.labels = Some(series.map(|series| series.labels.clone()).unwrap_or_default());
    Line {
        about,
        question: &dataset.question,
        unit: series.and_then(|series| series.unit),
        better: series.map(|series| series.better),
        estimate: series.and_then(|series| series.estimate(dataset.question.statistic)),
        member: place.map(|(_, member)| member),
        overall_efficiency,
        cost: match place {
            Some((curve, _))
                if curve.points.iter().any(|it| it.point.shape.nodes > 1 || it.point.shape.gpus > 0) =>
            {
                Cost::of(dataset, point)
            }
            _ => Cost::default(),
        },
        baseline: place.map(|(curve, _)| curve.place(curve.base())),
    }
}
