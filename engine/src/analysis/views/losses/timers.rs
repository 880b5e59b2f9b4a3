//! The program's own timers as a source of losses.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::nesting::{self, Nesting, Node, Timer};
use super::{Kind, OTHER, Part, Split, launch, mean, plain, runs_with};
use crate::analysis::series::SeriesKey;
use crate::analysis::stats::estimate::Origin;
use crate::analysis::views::phases;
use crate::analysis::views::scaling::Curve;
use crate::model::dataset::{Dataset, Run};
use crate::model::measure::{Warning, shared};
use crate::model::role::Role;

/// Timers that fill this much of `wall_time` side by side reach beyond the main metric, rather than overlap within it.
const FILLS_THE_RUN: f64 = 0.9;
const UNSURE: &str = "the timers add up to more than the time that holds them, and neither their names nor their sums \
                      show which holds which, so only the most telling is listed; read each timer's self time";

/// The timers of one metric along a curve.
struct Timed<'a> {
    timers: Vec<Timer>,
    /// Each run's seconds on each timer. One that a run did not print took no time.
    by_run: HashMap<*const Run, Vec<f64>>,
    /// The runs that have timers, for each point that has any.
    points: Vec<Vec<&'a Run>>,
    /// For each of those points, what is left of a time at the baseline if it scales perfectly.
    ideals: Vec<f64>,
    /// The baseline's place among them.
    baseline: usize,
}

pub fn splits(dataset: &Dataset, curve: &Curve) -> Vec<Split> {
    let values = curve.base().point.samples().flat_map(|run| &run.values);
    let metrics =
        indexmap::IndexSet::<&str>::from_iter(values.filter(|it| it.is_phase()).map(|it| it.metric.as_str()));
    metrics.into_iter().flat_map(|metric| of_metric(dataset, curve, metric).unwrap_or_default()).collect()
}

/// A run's value of a metric in seconds, if it is a time.
fn seconds(run: &Run, metric: &str) -> Option<f64> {
    let value = plain(run, metric).filter(|value| value.role() == Role::Time)?;
    let per_unit = match value.unit() {
        Some("s" | "sec" | "secs" | "second" | "seconds") => 1.0,
        Some("ms" | "msec") => 1e-3,
        Some("us" | "µs" | "μs" | "usec") => 1e-6,
        Some("min") => 60.0,
        Some("h") => 3600.0,
        None => 1.0,
        _ => return None,
    };
    Some(per_unit * value.value)
}

impl<'a> Timed<'a> {
    fn along(curve: &Curve<'a>, metric: &str) -> Self {
        let mut found: IndexMap<SeriesKey, String> = IndexMap::new();
        let mut timed = Self {
            timers: Vec::new(),
            by_run: HashMap::new(),
            points: Vec::new(),
            ideals: Vec::new(),
            baseline: 0,
        };
        for member in &curve.points {
            let mut runs = Vec::new();
            for run in member.point.samples() {
                for value in run.values.iter().filter(|value| value.metric == metric && value.is_phase()) {
                    let entry = found.entry(SeriesKey { metric: &value.metric, labels: &value.labels });
                    let timer = entry.index();
                    entry.or_insert_with(|| phases::name(&value.labels));
                    let own = timed.by_run.entry(run).or_default();
                    own.resize(own.len().max(timer + 1), 0.0);
                    own[timer] = value.value;
                }
                runs.extend(timed.by_run.contains_key(&std::ptr::from_ref(run)).then_some(run));
            }
            if member.index == curve.base().index {
                timed.baseline = timed.points.len();
            }
            if !runs.is_empty() {
                timed.points.push(runs);
                timed.ideals.push(if curve.is_weak { 1.0 } else { member.p.recip() });
            }
        }
        let timer = |(index, name)| Timer {
            name,
            seconds: timed.means(|run| Some(timed.of(run, index))).unwrap_or_default(),
        };
        timed.timers = found.into_values().enumerate().map(timer).collect();
        timed
    }

    fn of(&self, run: &Run, timer: usize) -> f64 {
        self.by_run.get(&std::ptr::from_ref(run)).and_then(|own| own.get(timer)).copied().unwrap_or(0.0)
    }

    /// A figure's mean at each point, if every run has it.
    fn means(&self, figure: impl Fn(&Run) -> Option<f64>) -> Option<Vec<f64>> {
        let at =
            |runs: &Vec<&Run>| Some(mean(&runs.iter().map(|run| figure(run)).collect::<Option<Vec<_>>>()?));
        self.points.iter().map(at).collect()
    }

    /// Of timers that may hold one another, the one whose share of the loss most exceeds its share of the baseline.
    fn most_telling(&self, candidates: &[usize]) -> usize {
        let last = self.points.len() - 1;
        let before = |timer: usize| self.timers[timer].seconds[self.baseline];
        let lost = |timer: usize| self.timers[timer].seconds[last] - self.ideals[last] * before(timer);
        let most =
            |of: &dyn Fn(usize) -> f64| (0..self.timers.len()).map(of).fold(f64::MIN_POSITIVE, f64::max);
        let [most_lost, longest] = [most(&lost), most(&before)];
        let excess = |timer: &usize| lost(*timer) / most_lost - before(*timer) / longest;
        candidates.iter().copied().max_by(|a, b| excess(a).total_cmp(&excess(b))).unwrap_or(0)
    }
}

fn of_metric(dataset: &Dataset, curve: &Curve, metric: &str) -> Option<Vec<Split>> {
    let timed = Timed::along(curve, metric);
    if timed.timers.len() < 2 {
        return None;
    }
    let pick = |candidates: &[usize]| timed.most_telling(candidates);
    let mut nesting = Nesting::new(&timed.timers, &pick);
    let roots = nesting.by_names();
    let sum = nesting.sum(&roots);
    let [main, wall] = [dataset.question.metric.as_str(), shared::WALL_TIME].map(|name| {
        let whole = timed.means(|run| seconds(run, name))?;
        timed.timers.iter().all(|timer| nesting::fits(&timer.seconds, &whole)).then_some((name, whole))
    });
    let fills = |(_, wall): &(_, Vec<f64>)| {
        nesting::fits(&sum, wall) && nesting::coverage(&sum, wall) >= FILLS_THE_RUN
    };
    let whole = match main {
        Some(main) if nesting::fits(&sum, &main.1) || !wall.as_ref().is_some_and(fills) => Some(main),
        _ => wall,
    };
    // A timer that outlasts the run is no elapsed time, as a sum over ranks is not.
    if whole.is_none() && timed.means(|run| seconds(run, shared::WALL_TIME)).is_some() {
        return None;
    }
    let roots = nesting.within(roots, whole.as_ref().map(|(_, whole)| whole.as_slice()));
    let whole = whole.map(|(name, _)| name);
    let mut shown = Vec::new();
    // A timer that holds all others is the whole over again, and its own time is part of `other`.
    let tops = match roots.as_slice() {
        [only] if !only.inside.is_empty() && phases::is_total(&timed.timers[only.timer].name) => &only.inside,
        _ => &roots,
    };
    flatten(tops, &mut shown);
    shown.retain(|node| !timed.timers[node.timer].name.eq_ignore_ascii_case(OTHER));
    let name = |node: &Node| timed.timers[node.timer].name.trim().to_owned();
    let sum_of = |run: &Run, nodes: &[Node]| nodes.iter().map(|node| timed.of(run, node.timer)).sum::<f64>();
    let splits = curve.beyond_baseline().filter_map(|(place, _)| {
        let runs = runs_with(curve, place, |run| timed.by_run.contains_key(&std::ptr::from_ref(run)))?;
        let part = |node: &&Node| {
            let own =
                runs.map(|(run, cores)| cores * (timed.of(run, node.timer) - sum_of(run, &node.inside)));
            Part {
                without: node.inside.iter().map(name).collect(),
                ..Part::new(Kind::Phase, name(node), own)
            }
        };
        let start = launch(&runs).filter(|_| whole == Some(shared::WALL_TIME));
        Some(Split {
            place,
            source: metric.to_owned(),
            metric: whole.unwrap_or(metric).to_owned(),
            kind: Kind::Phase,
            runs: runs.map(|(run, _)| Origin::of(run)),
            whole: runs.map(|(run, cores)| {
                cores * whole.and_then(|name| seconds(run, name)).unwrap_or_else(|| sum_of(run, &roots))
            }),
            parts: shown.iter().map(part).chain(start).collect(),
            warning: nesting.is_unsure.then(|| Warning::new("nested_timers", UNSURE)),
        })
    });
    Some(splits.collect())
}

fn flatten<'n>(nodes: &'n [Node], all: &mut Vec<&'n Node>) {
    for node in nodes {
        all.push(node);
        flatten(&node.inside, all);
    }
}
