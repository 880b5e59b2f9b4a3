//! The one reading of a program's timers that all views use: what they divide, and which hold which.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::nesting::{self, Nesting, Node, Timer};
use super::{mean, plain};
use crate::analysis::series::SeriesKey;
use crate::analysis::views::phases;
use crate::model::dataset::{Dataset, Point, Run};
use crate::model::measure::{Warning, shared};
use crate::model::role::Role;

/// Timers that come to this part of a time at every point fill it.
const FILLING: f64 = 0.9;
/// Timers keep step with a time if their ratio to it changes by no more than this factor.
const IN_STEP: f64 = 1.25;
pub const OVERLAP: &str = "the timers add up to more than the run, and neither their names nor their sums show \
                           which holds which";

/// The timers of one metric at some points.
pub struct Reading<'a> {
    pub keys: IndexSet<SeriesKey<'a>>,
    pub timers: Vec<Timer>,
    /// Each run's elapsed seconds on each timer. One that a run did not print took no time.
    by_run: HashMap<*const Run, Vec<f64>>,
    /// The points that have timers.
    pub points: Vec<&'a Point>,
    /// What the printed seconds were divided by at each of them, which is 1 unless they are sums.
    pub divisors: Vec<f64>,
    /// The metric that holds the timers, with its mean at each point.
    pub whole: Option<(&'a str, Vec<f64>)>,
    /// Timers that outlast the run, and are no sums that can be divided, say nothing of its time.
    pub is_elapsed: bool,
    /// The timers that are the whole run over again, outermost first.
    pub totals: Vec<usize>,
    /// The outermost of the rest. Absent if they overlap in a way that cannot be told.
    pub outer: Option<Vec<Node>>,
}

/// A run's value of a metric in seconds, if it is a time.
pub fn seconds(run: &Run, metric: &str) -> Option<f64> {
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

fn fills(part: &[f64], whole: &[f64]) -> bool {
    nesting::fits(part, whole) && nesting::coverage(part, whole) >= FILLING
}

fn divided(seconds: &[f64], divisors: &[f64]) -> Vec<f64> {
    seconds.iter().zip(divisors).map(|(seconds, divisor)| seconds / divisor).collect()
}

impl<'a> Reading<'a> {
    pub fn at(dataset: &'a Dataset, points: impl IntoIterator<Item = &'a Point>, metric: &str) -> Self {
        let mut reading = Self::gathered(points, metric);
        let times = [dataset.question.metric.as_str(), shared::WALL_TIME]
            .map(|name| Some((name, reading.means(|run| seconds(run, name))?)));
        if let Some(divisors) = times.iter().flatten().find_map(|(_, time)| reading.summed_over(time)) {
            reading.divide(divisors);
        }
        let sum = reading.sum();
        let [main, wall] = times.clone().map(|time| {
            time.filter(|(_, time)| reading.timers.iter().all(|timer| nesting::fits(&timer.seconds, time)))
        });
        // Timers that fill `wall_time` side by side reach beyond the main metric, rather than overlap within it.
        let fills_wall = wall.as_ref().is_some_and(|(_, wall)| fills(&sum, wall));
        reading.whole = main.filter(|(_, main)| nesting::fits(&sum, main) || !fills_wall).or(wall);
        reading.is_elapsed = reading.whole.is_some()
            || match &times {
                [_, Some(_)] => false,
                // The main metric may be the time of one step.
                [Some((_, main)), None] => {
                    nesting::coverage(&sum, main) * nesting::coverage(main, &sum) * IN_STEP >= 1.0
                }
                [None, None] => true,
            };
        reading.nest();
        reading
    }

    fn gathered(points: impl IntoIterator<Item = &'a Point>, metric: &str) -> Self {
        let mut keys = IndexSet::new();
        let mut by_run: HashMap<*const Run, Vec<f64>> = HashMap::new();
        let mut timed = Vec::new();
        for point in points {
            let known = by_run.len();
            for run in point.samples() {
                for value in run.values.iter().filter(|value| value.metric == metric && value.is_phase()) {
                    let (timer, _) =
                        keys.insert_full(SeriesKey { metric: &value.metric, labels: &value.labels });
                    let own = by_run.entry(run).or_default();
                    own.resize(own.len().max(timer + 1), 0.0);
                    own[timer] = value.value;
                }
            }
            timed.extend((by_run.len() > known).then_some(point));
        }
        let mut reading = Self {
            keys,
            timers: Vec::new(),
            by_run,
            divisors: vec![1.0; timed.len()],
            points: timed,
            whole: None,
            is_elapsed: true,
            totals: Vec::new(),
            outer: None,
        };
        let timer = |(index, key): (usize, &SeriesKey)| Timer {
            name: phases::name(key.labels),
            seconds: reading.means(|run| Some(reading.of(run, index))).unwrap_or_default(),
        };
        reading.timers = reading.keys.iter().enumerate().map(timer).collect();
        reading
    }

    pub fn has(&self, run: &Run) -> bool {
        self.by_run.contains_key(&std::ptr::from_ref(run))
    }

    pub fn of(&self, run: &Run, timer: usize) -> f64 {
        self.by_run.get(&std::ptr::from_ref(run)).and_then(|own| own.get(timer)).copied().unwrap_or(0.0)
    }

    /// The place of a point among those that have timers.
    pub fn place(&self, point: &Point) -> Option<usize> {
        self.points.iter().position(|own| std::ptr::eq(*own, point))
    }

    /// A figure's mean at each point, if every run with timers has it.
    fn means(&self, figure: impl Fn(&Run) -> Option<f64>) -> Option<Vec<f64>> {
        let at = |point: &&Point| {
            let runs = point.samples().filter(|run| self.has(run));
            Some(mean(&runs.map(&figure).collect::<Option<Vec<_>>>()?))
        };
        self.points.iter().map(at).collect()
    }

    /// The sum at each point of the timers that no name puts inside another.
    fn sum(&self) -> Vec<f64> {
        let nesting = Nesting::new(&self.timers);
        nesting.sum(&nesting.by_names())
    }

    /// The ranks or cores at each point, if the timers exceed the time and come to so many times it. The count must
    /// change between points, since timers that hold one another come to a constant multiple.
    fn summed_over(&self, time: &[f64]) -> Option<Vec<f64>> {
        let sum = self.sum();
        let ranks = Vec::from_iter(self.points.iter().map(|point| f64::from(point.shape.ranks)));
        let cores = Vec::from_iter(self.points.iter().map(|point| point.shape.cores() as f64));
        [ranks, cores].into_iter().find(|counts| {
            let mut covering = self.timers.iter().map(|timer| &timer.seconds).chain([&sum]);
            !nesting::fits(&sum, time)
                && counts.windows(2).any(|pair| pair[0] != pair[1])
                && covering.any(|seconds| fills(&divided(seconds, counts), time))
        })
    }

    fn divide(&mut self, divisors: Vec<f64>) {
        for (point, divisor) in self.points.iter().zip(&divisors) {
            for run in point.samples() {
                let own = self.by_run.get_mut(&std::ptr::from_ref(run));
                own.into_iter().flatten().for_each(|seconds| *seconds /= divisor);
            }
        }
        self.timers.iter_mut().for_each(|timer| timer.seconds = divided(&timer.seconds, &divisors));
        self.divisors = divisors;
    }

    fn nest(&mut self) {
        let nesting = Nesting::new(&self.timers);
        let whole = self.whole.as_ref().map(|(_, whole)| whole.as_slice());
        let Some(mut outer) = nesting.within(nesting.by_names(), whole) else {
            self.totals = (0..self.timers.len()).filter(|timer| nesting.is_whole(*timer, whole)).collect();
            return;
        };
        while outer.len() == 1 && nesting.is_whole(outer[0].timer, whole) {
            let total = outer.remove(0);
            self.totals.push(total.timer);
            outer = total.inside;
        }
        self.outer = Some(outer);
    }

    /// All timers whose place is known, but for the totals, each before those inside it.
    pub fn nodes(&self) -> Vec<&Node> {
        let mut all = Vec::new();
        let mut left = Vec::from_iter(self.outer.iter().flatten().rev());
        while let Some(node) = left.pop() {
            all.push(node);
            left.extend(node.inside.iter().rev());
        }
        all
    }

    pub fn name(&self, node: &Node) -> String {
        self.timers[node.timer].name.trim().to_owned()
    }

    pub fn warning(&self) -> Option<Warning> {
        let message =
            || format!("{OVERLAP}, so a timer counts with all that it holds; read self times instead");
        self.outer.is_none().then(|| Warning::new("nested_timers", message()))
    }
}
