//! How far a program scales, and how many cores to use.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::{Finding, limits, with, workload};
use crate::analysis::stats::ratio::Ratio;
use crate::analysis::sweeps;
use crate::analysis::views::fits::{self, Law, Quality};
use crate::analysis::views::functions;
use crate::analysis::views::scaling::{self, Curve, CurvePoint, USEFUL_EFFICIENCY};
use crate::analysis::words::{self, count, factor, percent};
use crate::model::dataset::Dataset;
use crate::model::value::describe;

/// Speedups closer than this factor are the same for the purpose of advice.
const ALIKE: f64 = 1.05;
/// With this efficiency from the second size on, a curve has paid a price once, and does not scale poorly.
const GOOD_AFTER_A_STEP: f64 = 0.8;
/// No more curves than this get a finding, so that the variants of a study with many curves still find room.
const MAX_CURVES: usize = 3;

/// Also returns a sentence on the law that the first curve follows, for when there is room to spare.
pub fn findings(dataset: &Dataset) -> (Vec<Finding>, Option<String>) {
    let mut curves = scaling::curves(dataset);
    // A curve along one axis of several does not say which layout to use.
    let mut overall =
        if dataset.question.over.is_none() { scaling::overall_curves(dataset) } else { Vec::new() };
    overall.retain(|curve| curve.moving_axes > 1);
    curves
        .sort_by_key(|curve| (curve.base().point.profiler != "none", std::cmp::Reverse(curve.points.len())));
    let advising = overall.iter().map(|curve| (curve, true));
    let all = advising.chain(curves.iter().map(|curve| (curve, overall.is_empty())));
    // Curves that lead to one conclusion are told once.
    let mut alike: IndexMap<_, (CurveReading, Vec<f64>)> = IndexMap::new();
    for reading in all.filter_map(|(curve, advises)| CurveReading::of(dataset, curve, advises)) {
        let choice = (reading.course != Course::Unclear).then(|| reading.amount(reading.choice));
        let key = (&reading.curve.over, reading.course, choice);
        let reach = reading.reach();
        alike.entry(key).or_insert((reading, Vec::new())).1.push(reach);
    }
    // Each axis is told of once before any is told of twice.
    let mut seen = HashSet::new();
    let (mut told, further): (Vec<_>, Vec<_>) =
        alike.into_values().partition(|(reading, _)| seen.insert(&reading.curve.over));
    told.extend(further);
    let mut found =
        Vec::from_iter(told.iter().take(MAX_CURVES).map(|(reading, reaches)| reading.finding(&reaches[1..])));
    if told.len() > MAX_CURVES
        && let Some(last) = found.last_mut()
    {
        last.text += " `--view scaling` has more.";
    }
    let profiled = limits::fully_profiled(dataset);
    found.extend(scaling::curves(&profiled).iter().find_map(|curve| stalled_function(&profiled, curve)));
    let model =
        told.first().filter(|(reading, _)| reading.course == Course::Good && reading.growing.is_none());
    (found, model.and_then(|(reading, _)| model_remark(dataset, reading.curve)))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Course {
    /// Some larger size is efficient.
    Good,
    /// Some larger size is faster, but none is efficient.
    Poor,
    Flat,
    Slower,
    /// The intervals allow both a gain and none, or both good and poor scaling.
    Unclear,
    /// The baseline is the largest size, so there is nothing to scale to.
    Downwards,
}

/// What a curve shows.
struct CurveReading<'c, 'a> {
    dataset: &'c Dataset,
    curve: &'c Curve<'a>,
    /// The best point of each size above the baseline's that has a speedup, by size. If there is none, it
    /// holds those below.
    steps: Vec<&'c CurvePoint<'a>>,
    course: Course,
    /// The point to use, or where the course is unclear, the one whose interval makes it so.
    choice: &'c CurvePoint<'a>,
    advises: bool,
    /// A problem size that grows along it, although it is read as strong scaling.
    growing: Option<&'c String>,
}

fn speedup(point: &CurvePoint) -> f64 {
    point.speedup.map_or(0.0, |speedup| speedup.value)
}

/// The first of the fastest.
fn fastest<'c, 'a>(points: impl IntoIterator<Item = &'c CurvePoint<'a>>) -> Option<&'c CurvePoint<'a>> {
    points.into_iter().reduce(|best, point| if speedup(point) > speedup(best) { point } else { best })
}

/// Whether it has a speedup that its interval, if it has one, tells from none.
fn is_sure(point: &CurvePoint) -> bool {
    point.speedup.is_some_and(|speedup| !speedup.may_be_one())
}

/// Twice the cores are half efficient without any gain at all, so a part of the possible gain is asked for too.
fn is_efficient(point: &CurvePoint) -> bool {
    speedup(point) >= efficient_speedup(point)
}

fn efficient_speedup(point: &CurvePoint) -> f64 {
    (USEFUL_EFFICIENCY * point.p).max(1.0 + (point.p - 1.0) / 4.0)
}

/// Whether its interval reaches well to both sides of what counts as efficient.
fn may_go_either_way(point: &CurvePoint) -> bool {
    let (bar, margin) = (efficient_speedup(point), ALIKE.powi(4));
    let interval = point.speedup.and_then(|speedup| speedup.interval());
    interval
        .is_some_and(|(low, high)| if is_efficient(point) { low * margin < bar } else { high > bar * margin })
}

impl<'c, 'a> CurveReading<'c, 'a> {
    fn of(dataset: &'c Dataset, curve: &'c Curve<'a>, advises: bool) -> Option<Self> {
        let base = curve.base();
        let sizes = curve.points.chunk_by(|a, b| a.size == b.size).filter_map(fastest);
        let (steps, smaller): (Vec<_>, Vec<_>) =
            sizes.filter(|point| point.speedup.is_some() && point.p != 1.0).partition(|point| point.p > 1.0);
        let efficient = || steps.iter().copied().filter(|point| is_efficient(point));
        let unsure = fastest(steps.iter().copied().filter(|point| may_go_either_way(point)));
        let (course, choice) = match fastest(efficient()).or(fastest(steps.iter().copied())) {
            None => (Course::Downwards, *smaller.first()?),
            Some(_) if curve.is_weak => {
                efficient().next_back().map_or((Course::Poor, base), |it| (Course::Good, it))
            }
            Some(best)
                if speedup(best) > ALIKE && !steps.iter().any(|it| speedup(it) > 1.0 && is_sure(it)) =>
            {
                (Course::Unclear, best)
            }
            Some(best) if is_efficient(best) && efficient().all(may_go_either_way) => (Course::Unclear, best),
            Some(best) if is_efficient(best) => {
                (Course::Good, efficient().find(|point| speedup(point) * ALIKE >= speedup(best))?)
            }
            Some(best) if speedup(best) > ALIKE => {
                unsure.map_or((Course::Poor, best), |unsure| (Course::Unclear, unsure))
            }
            Some(_) if steps.iter().any(|it| speedup(it) * ALIKE < 1.0 && is_sure(it)) => {
                (Course::Slower, base)
            }
            Some(best) if best.speedup?.interval().is_some_and(|(_, high)| high > ALIKE.powi(4)) => {
                (Course::Unclear, best)
            }
            Some(_) => (Course::Flat, base),
        };
        let steps = if steps.is_empty() { smaller } else { steps };
        let growing =
            workload::growing_size(dataset, &Vec::from_iter(curve.points.iter().map(|it| it.index)));
        Some(Self { dataset, curve, steps, course, choice, advises: advises && growing.is_none(), growing })
    }

    /// The speedup that its sentence rests on.
    fn reach(&self) -> f64 {
        let last = self.steps[self.steps.len() - 1];
        speedup(if self.choice.index == self.curve.base().index { last } else { self.choice })
    }

    /// Ends the sentence on the baseline. `others` are the speedups that further curves with the same
    /// conclusion reach.
    fn likewise(&self, others: &[f64]) -> String {
        let (curves, gap) =
            (count(others.len(), "other curve"), |other: &f64| (other / self.reach()).ln().abs());
        match others.iter().max_by(|a, b| gap(a).total_cmp(&gap(b))) {
            None => ".".to_owned(),
            Some(other) if gap(other) <= 2.0 * ALIKE.ln() || self.course == Course::Unclear => {
                format!("; likewise on {curves}.")
            }
            Some(other) => {
                let extent = if *other < self.reach() { "as little as" } else { "as much as" };
                format!(". The same holds on {curves}, but with {extent} {} the speed.", factor(*other))
            }
        }
    }

    fn finding(&self, others: &[f64]) -> Finding {
        let (curve, base) = (self.curve, self.curve.base());
        let mut text = if curve.is_weak { self.weak() } else { self.strong() };
        if let Some(untimed) = curve.points.iter().find(|point| point.has_zero_time) {
            text += &format!(" Nothing is known at {}, where {} is 0.", self.amount(untimed), curve.metric);
        }
        if let Some(idle) = curve.points.iter().find(|point| !point.has_zero_time && point.mean.value == 0.0)
        {
            text += &format!(" At {}, {} is 0.", self.amount(idle), curve.metric);
        }
        if let Some(name) = self.growing {
            text += &format!(" But {name} grows with the cores, so this may be weak scaling.");
        }
        let labels = if curve.labels.is_empty() {
            String::new()
        } else {
            format!(" [{}]", words::labels(curve.labels))
        };
        let (figure, with) =
            (words::quantity(base.mean.value, curve.unit), with(self.dataset, &curve.fixed, ""));
        let metric = if curve.unit.is_some() { String::new() } else { format!("{} = ", curve.metric) };
        let is_ambiguous = curve.points.iter().filter(|point| point.size == base.size).count() > 1;
        let place = if is_ambiguous { self.layout(base) } else { self.amount(base) };
        text += &format!(" Baseline: {metric}{figure}{labels} at {place}{with}{}", self.likewise(others));
        // A program that fails to speed up is as large a finding as one that does.
        let size = match self.course {
            Course::Unclear => 0.0,
            _ => self
                .steps
                .iter()
                .map(|it| it.p.ln().abs().max((it.p / speedup(it)).ln().abs()))
                .fold(0.0, f64::max),
        };
        Finding { text, size, view: "scaling" }
    }

    fn strong(&self) -> String {
        let (choice, base, last) = (self.choice, self.curve.base(), self.steps[self.steps.len() - 1]);
        let (at, more) = (self.amount(choice), self.more());
        let advice =
            |point| if self.advises { format!(" Use {}.", self.layout(point)) } else { String::new() };
        match self.course {
            Course::Good => {
                let gain = format!("{} faster, {}", factor(speedup(choice)), efficient(choice));
                format!("Scales well to {at} ({gain}).{}{}", self.beyond(), advice(choice))
            }
            Course::Poor => {
                let gain = format!("{} faster at {at} ({})", factor(speedup(choice)), efficient(choice));
                let first = self.steps[0];
                let (further, ideal) = (speedup(choice) / speedup(first), choice.p / first.p);
                // Leaving the baseline can have a price of its own, as for starting to communicate.
                if ideal > 1.0 && further >= GOOD_AFTER_A_STEP * ideal {
                    let (from, further) = (self.amount(first), factor(further));
                    return format!(
                        "Loses most in the step to {from}, and scales well from there: {further} faster at {at}. In all that is {gain}.{}",
                        self.beyond()
                    );
                }
                let advice =
                    advice(base).strip_suffix('.').map(|it| format!("{it}, unless cores are to spare."));
                format!("Scales poorly: at best {gain}.{}{}", self.beyond(), advice.unwrap_or_default())
            }
            Course::Flat => {
                let gain = format!(
                    "{} the speed at {} ({})",
                    factor(speedup(last)),
                    self.amount(last),
                    efficient(last)
                );
                format!("{more} do not make it faster: {gain}.{}", advice(base))
            }
            Course::Slower => {
                let slower = Vec::from_iter(self.steps.iter().filter(|point| speedup(point) * ALIKE < 1.0));
                let loss = |point: &CurvePoint| (factor(speedup(point).recip()), self.amount(point));
                let (times, place) = loss(slower[0]);
                let mut text = format!("{more} make it slower: {times} the time at {place}");
                if let [_, .., last] = slower.as_slice() {
                    let (times, place) = loss(last);
                    text += &format!(", {times} at {place}");
                }
                format!("{text}.{}", advice(base))
            }
            Course::Unclear => {
                let (low, high) = choice.speedup.and_then(|speedup| speedup.interval()).unwrap_or_default();
                let range = format!("{} to {}", factor(low), factor(high));
                format!(
                    "Too noisy to tell how it scales: {range} the speed at {at}. More repeats would tell."
                )
            }
            Course::Downwards => self.downwards(),
        }
    }

    fn downwards(&self) -> String {
        let (from, to) = (self.amount(self.choice), self.amount(self.curve.base()));
        let efficiency = percent(self.choice.p / speedup(self.choice));
        if self.curve.is_weak {
            return format!("From {from} up to {to}, weak scaling is {efficiency} efficient.");
        }
        let times = factor(speedup(self.choice).recip());
        format!("From {from} up to {to} it gets {times} the speed ({efficiency} efficient).")
    }

    /// What larger sizes than the chosen one give.
    fn beyond(&self) -> String {
        let larger = || self.steps.iter().copied().filter(|point| point.size > self.choice.size);
        let Some((best, last)) = fastest(larger()).zip(larger().next_back()) else { return String::new() };
        let reach = |point: &CurvePoint| format!("{} ({})", factor(speedup(point)), efficient(point));
        let falls = |from: &CurvePoint| {
            let is_clear = Ratio::of(&last.mean, &from.mean).is_some_and(|ratio| !ratio.may_be_one());
            is_clear && speedup(last) * ALIKE < speedup(from)
        };
        match (speedup(best) > ALIKE * speedup(self.choice), falls(best), falls(self.choice)) {
            (true, true, _) => {
                let (peak, end) = (self.amount(best), self.amount(last));
                format!(" It peaks at {peak} with {}, and is slower again at {end}.", reach(best))
            }
            (false, _, true) => {
                format!(" Going on to {} makes it slower again: {}.", self.amount(last), reach(last))
            }
            _ if speedup(best) <= speedup(self.choice) => {
                format!(" Going on to {} shows no gain: {}.", self.amount(last), reach(last))
            }
            _ => format!(" Going on to {} gives only {}.", self.amount(last), reach(last)),
        }
    }

    fn weak(&self) -> String {
        let last = self.steps[self.steps.len() - 1];
        let at = |point: &CurvePoint| format!("{} ({})", self.amount(point), efficient(point));
        match self.course {
            Course::Downwards => self.downwards(),
            Course::Good if last.size == self.choice.size => format!("Weak scaling holds to {}.", at(last)),
            Course::Good => format!("Weak scaling holds to {}, but not to {}.", at(self.choice), at(last)),
            _ => format!("Weak scaling is poor, already at {}.", at(self.steps[0])),
        }
    }

    /// What the curve counts, where that has a plain name.
    fn noun(&self) -> Option<&'static str> {
        let nouns =
            [("threads", "thread"), ("ranks", "rank"), ("nodes", "node"), ("cores", "core"), ("gpus", "GPU")];
        nouns.into_iter().find(|(name, _)| **name == *self.curve.over).map(|(_, noun)| noun)
    }

    fn more(&self) -> String {
        format!(
            "More {}",
            self.noun().map_or_else(|| self.curve.size_name.to_string(), |noun| format!("{noun}s"))
        )
    }

    /// The point's size, such as `16 threads` or `workers=16`.
    fn amount(&self, point: &CurvePoint) -> String {
        let number = sweeps::parameter(point.point, &self.curve.over).and_then(|value| value.as_number());
        self.noun().zip(number).map_or_else(|| self.curve.place(point), |(noun, n)| count(n as usize, noun))
    }

    /// The point's size, or where several axes move, all that it takes to name the point.
    fn layout(&self, point: &CurvePoint) -> String {
        if self.curve.moving_axes == 1 {
            return self.amount(point);
        }
        let coordinates = self.dataset.coordinates(point.point);
        describe(coordinates.iter().filter(|(name, _)| !self.curve.fixed.contains_key(*name)))
    }
}

fn efficient(point: &CurvePoint) -> String {
    format!("{} efficient", percent(speedup(point) / point.p))
}

/// Quotes a fit only if it is good, and finds something in the way of ideal scaling.
fn model_remark(dataset: &Dataset, curve: &Curve) -> Option<String> {
    let (largest, with) = (curve.points.last()?, with(dataset, &curve.fixed, ""));
    // A fit is relative to the baseline, where the parallel part has already shrunk.
    let is_one_core = curve.base().point.shape.cores() == 1;
    let whole = if is_one_core { "the work" } else { "the time at the baseline" };
    let usable = fits::fit(curve).into_iter().filter(|fit| fit.quality == Quality::Good);
    let remarks = Vec::from_iter(usable.filter_map(|fit| {
        let serial = |fraction: f64, law: &str| {
            let matters = fit.law.speedup(largest.p) * ALIKE < largest.p;
            matters.then(|| format!("About {} of {whole} is serial{with}, by {law} law.", percent(fraction)))
        };
        match (fit.law, curve.is_weak) {
            (Law::Amdahl { serial_fraction }, false) => serial(serial_fraction, "Amdahl's"),
            (Law::Gustafson { serial_fraction }, true) => serial(serial_fraction, "Gustafson's"),
            (Law::Usl { .. }, false) => {
                let peak = fit.peak.filter(|peak| (curve.base().size..=largest.size).contains(peak))?;
                Some(format!("The USL fit peaks at {peak:.0} {}.", curve.size_name))
            }
            _ => None,
        }
    }));
    (!remarks.is_empty()).then(|| remarks.join(" "))
}

fn stalled_function(dataset: &Dataset, curve: &Curve) -> Option<Finding> {
    let functions = if curve.labels.is_empty() { functions::along(curve) } else { Vec::new() };
    functions.iter().find_map(|function| {
        let (stop, last) = (function.stops_at()?, function.points.last().filter(|last| last.share >= 5.0)?);
        let name = match (function.function.name.as_str(), &function.function.module) {
            ("[unknown]", Some(module)) => format!("The nameless code in {module}"),
            (name, _) => name.to_owned(),
        };
        let (verb, start) = if stop.has_grown {
            ("grows", format!("not in the profile at {}", curve.place(curve.base())))
        } else {
            let from = curve.place(&curve.points[stop.place]);
            ("stops scaling", format!("under {} efficient from {from}", percent(USEFUL_EFFICIENCY)))
        };
        let text = format!(
            "{name} is the largest function that {verb}{}: {start}, and {} of the time at {}.",
            with(dataset, &curve.fixed, ""),
            percent(last.share / 100.0),
            curve.place(&curve.points[last.place]),
        );
        Some(Finding { text, size: (last.share / 100.0).ln_1p(), view: "functions" })
    })
}
