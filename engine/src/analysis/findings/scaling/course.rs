//! What one curve shows, and the size that it proposes.

use serde::Serialize;

use super::{Beyond, Step, amount};
use crate::analysis::findings::{limits, workload};
use crate::analysis::gate::{self, Decision, Gate, Obstacle, Pair, Proposal, Side, Subject};
use crate::analysis::stats::ratio::Ratio;
use crate::analysis::views::scaling::{Curve, CurvePoint};
use crate::model::dataset::{Dataset, Point};
use crate::model::role::Role;
use crate::model::state::State;
use crate::model::value::Params;

/// Speedups closer than this factor are the same for the purpose of advice.
pub const ALIKE: f64 = 1.05;
/// An interval leaves a question open if it reaches this factor beyond the line that decides it.
const WELL_BEYOND: f64 = 1.215;
/// With this efficiency from the second size on, a curve has paid a price once, and does not scale poorly.
const GOOD_AFTER_A_STEP: f64 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Course {
    /// Some larger size is efficient.
    Good,
    /// Some larger size is faster, but none is efficient.
    Poor,
    Flat,
    Slower,
    /// The runs allow both a gain and none, or both good and poor scaling.
    Unclear,
    /// The baseline is the largest size, so there is nothing to scale to.
    Downwards,
    /// The metric is a cost, which has no speedup. The choice is the cheapest size.
    Cost,
}

pub struct CurveReading<'c, 'a> {
    pub dataset: &'c Dataset,
    pub curve: &'c Curve<'a>,
    /// The best point of each size above the baseline's that has a speedup, by size. If there is none, it
    /// holds those below.
    pub steps: Vec<&'c CurvePoint<'a>>,
    pub course: Course,
    pub choice: &'c CurvePoint<'a>,
}

pub fn speedup(point: &CurvePoint) -> f64 {
    point.speedup.map_or(0.0, |speedup| speedup.value)
}

/// The first of the fastest.
fn fastest<'c, 'a>(points: impl IntoIterator<Item = &'c CurvePoint<'a>>) -> Option<&'c CurvePoint<'a>> {
    points.into_iter().reduce(|best, point| if speedup(point) > speedup(best) { point } else { best })
}

/// Whether a ratio differs from 1 by more than its repeats allow, or by more than single runs may.
fn differs(ratio: Ratio) -> bool {
    match ratio.spread {
        Some(_) => !ratio.may_be_one(),
        None => ratio.value.ln().abs() > gate::single_run_noise(1, 1).ln(),
    }
}

fn is_sure(point: &CurvePoint) -> bool {
    point.speedup.is_some_and(differs)
}

fn is_untested(point: &CurvePoint) -> bool {
    point.speedup.is_some_and(|speedup| speedup.spread.is_none())
}

impl<'c, 'a> CurveReading<'c, 'a> {
    pub fn of(dataset: &'c Dataset, curve: &'c Curve<'a>) -> Option<Self> {
        let sizes = curve.points.chunk_by(|a, b| a.size == b.size).filter_map(fastest);
        let (larger, smaller): (Vec<_>, Vec<_>) =
            sizes.filter(|point| point.speedup.is_some() && point.p != 1.0).partition(|point| point.p > 1.0);
        let is_downwards = larger.is_empty();
        let steps = if is_downwards { smaller } else { larger };
        let mut reading = Self { dataset, curve, choice: *steps.first()?, steps, course: Course::Downwards };
        if Role::of(curve.metric, curve.unit, curve.better) == Role::Cost {
            reading.course = Course::Cost;
            reading.choice = curve.points.iter().min_by(|a, b| a.mean.value.total_cmp(&b.mean.value))?;
        } else if !is_downwards {
            (reading.course, reading.choice) = reading.course()?;
        }
        Some(reading)
    }

    /// The speedup from which a size is efficient. On 2 cores no speedup at all is already 50% efficient, so a
    /// part of the ideal gain is required too.
    fn bar(&self, point: &CurvePoint) -> f64 {
        let wanted = self.dataset.question.efficiency();
        (wanted * point.p).max(1.0 + (point.p - 1.0) * wanted / 2.0)
    }

    fn is_efficient(&self, point: &CurvePoint) -> bool {
        speedup(point) >= self.bar(point)
    }

    /// Whether its interval reaches well to both sides of what counts as efficient.
    fn may_go_either_way(&self, point: &CurvePoint) -> bool {
        let bar = self.bar(point);
        point.speedup.and_then(|speedup| speedup.interval()).is_some_and(|(low, high)| {
            if self.is_efficient(point) { low * WELL_BEYOND < bar } else { high > bar * WELL_BEYOND }
        })
    }

    fn course(&self) -> Option<(Course, &'c CurvePoint<'a>)> {
        let base = self.curve.base();
        let steps = || self.steps.iter().copied();
        let efficient = || steps().filter(|point| self.is_efficient(point));
        if self.curve.is_weak {
            return Some(
                efficient().next_back().map_or((Course::Poor, self.steps[0]), |it| (Course::Good, it)),
            );
        }
        let best = fastest(efficient()).or(fastest(steps()))?;
        let gains = speedup(best) > ALIKE;
        let is_gain_sure = steps().any(|it| speedup(it) > 1.0 && is_sure(it));
        Some(if self.is_efficient(best) {
            match is_gain_sure && !efficient().all(|point| self.may_go_either_way(point)) {
                true => (Course::Good, efficient().find(|point| speedup(point) * ALIKE >= speedup(best))?),
                false => (Course::Unclear, best),
            }
        } else if gains && is_gain_sure {
            let unsure = fastest(steps().filter(|point| self.may_go_either_way(point)));
            unsure.map_or((Course::Poor, best), |unsure| (Course::Unclear, unsure))
        } else if gains && !is_untested(best) {
            (Course::Unclear, best)
        } else if !gains && steps().any(|it| speedup(it) * ALIKE < 1.0 && is_sure(it)) {
            (Course::Slower, base)
        } else if best.speedup?.interval().is_some_and(|(_, high)| high > WELL_BEYOND)
            // One run that shows nothing may have been unlucky, which several are not.
            || is_untested(best) && self.steps.len() == 1
        {
            (Course::Unclear, best)
        } else {
            (Course::Flat, base)
        })
    }

    pub fn last(&self) -> &'c CurvePoint<'a> {
        self.steps[self.steps.len() - 1]
    }

    /// The speedup that its conclusion rests on.
    pub fn reach(&self) -> f64 {
        speedup(if self.choice.index == self.curve.base().index { self.last() } else { self.choice })
    }

    pub fn pays_once(&self) -> bool {
        let first = self.steps[0];
        let ideal = self.choice.p / first.p;
        self.course == Course::Poor
            && ideal > 1.0
            && speedup(self.choice) / speedup(first) >= GOOD_AFTER_A_STEP * ideal
    }

    pub fn borderline(&self) -> Option<&'c CurvePoint<'a>> {
        let is_near =
            |point: &CurvePoint| is_untested(point) && (speedup(point) / self.bar(point)).ln().abs() < 0.1;
        match self.course {
            Course::Good => Some(self.choice).filter(|point| is_near(point)),
            Course::Poor => self.steps.iter().copied().find(|point| is_near(point)),
            _ => None,
        }
    }

    /// A size on the way to the chosen one that is surely slower than the size before it.
    pub fn dip(&self) -> Option<&'c CurvePoint<'a>> {
        let on_the_way = self.steps.iter().copied().take_while(|point| point.size < self.choice.size);
        let mut pairs = [self.curve.base()].into_iter().chain(on_the_way.clone()).zip(on_the_way);
        let falls = |(from, to): &(&CurvePoint, &CurvePoint)| {
            speedup(to) * ALIKE < speedup(from) && Ratio::of(&to.mean, &from.mean).is_some_and(differs)
        };
        pairs.find(falls).filter(|_| self.course == Course::Good && !self.curve.is_weak).map(|(_, to)| to)
    }

    pub fn called_slower(&self) -> impl Iterator<Item = &'c CurvePoint<'a>> {
        let is_faster = matches!(self.course, Course::Good | Course::Poor) && !self.curve.is_weak;
        let slower = self
            .steps
            .iter()
            .copied()
            .filter(|it| self.course == Course::Slower && speedup(it) * ALIKE < 1.0);
        is_faster.then(|| self.curve.base()).into_iter().chain(slower)
    }

    pub fn beyond(&self) -> Option<Beyond> {
        let larger = || self.steps.iter().copied().filter(|point| point.size > self.choice.size);
        let (best, last) = fastest(larger()).zip(larger().next_back())?;
        let falls = |from: &CurvePoint| {
            Ratio::of(&last.mean, &from.mean).is_some_and(differs) && speedup(last) * ALIKE < speedup(from)
        };
        Some(match (speedup(best) > ALIKE * speedup(self.choice), falls(best), falls(self.choice)) {
            (true, true, _) => Beyond::Peaks(self.step(best)),
            (false, _, true) => Beyond::Slower,
            _ if speedup(best) <= speedup(self.choice) => Beyond::NoGain,
            _ => Beyond::SmallGain,
        })
    }

    /// The points without a result that the conclusion would have had to pass: those beyond the chosen size, and
    /// before the next one that has a result.
    fn gaps(&self) -> impl Iterator<Item = &'a Point> {
        let sizes = self.curve.points.iter().map(|point| point.size);
        let from = if self.course == Course::Good { self.choice.size } else { self.curve.base().size };
        let to = sizes.filter(|size| *size > from).fold(f64::INFINITY, f64::min);
        self.curve.missing.iter().filter(move |(size, _)| from < *size && *size < to).map(|(_, point)| *point)
    }

    /// The next size, if its runs all failed, with how the first of them ended.
    pub fn next_failure(&self) -> Option<(&'a Point, State)> {
        self.gaps().filter(|point| !limits::is_open(point)).find_map(|point| {
            Some((point, point.runs.iter().map(|run| run.outcome.state).find(|state| state.is_failure())?))
        })
    }

    pub fn step(&self, point: &CurvePoint) -> Step {
        let is_ambiguous = self.curve.points.iter().filter(|other| other.size == point.size).count() > 1;
        Step {
            amount: amount(self.curve, point.point),
            layout: (is_ambiguous && self.curve.moving_axes > 1).then(|| self.moving_params(point)),
            mean: point.mean.value,
            speedup: speedup(point),
            interval: point.speedup.and_then(|speedup| speedup.interval()),
            efficiency: speedup(point) / point.p,
        }
    }

    /// The values of the axes that move along the curve.
    fn moving_params(&self, point: &CurvePoint) -> Params {
        let mut params = self.dataset.coordinates(point.point);
        params.retain(|name, _| !self.curve.fixed.contains_key(name));
        params
    }

    /// `unmeasured` is a larger size to which other curves scale, and that this one lacks.
    pub fn decide(&self, gate: &Gate, advises: bool, unmeasured: Option<Params>) -> Decision {
        let indices = Vec::from_iter(self.curve.points.iter().map(|point| point.index));
        if let Some(name) = workload::growing_size(self.dataset, &indices) {
            return Decision::withheld_by(Obstacle::Workload { name: name.to_owned(), grows: true });
        }
        let mut proposal = match self.course {
            Course::Unclear if is_untested(self.choice) => return Decision::withheld_by(Obstacle::OneRun),
            Course::Unclear => return Decision::default(),
            Course::Good => self.of_gain(self.choice),
            Course::Downwards => self.of_gain(self.curve.base()),
            Course::Cost => self.of_cost(),
            Course::Poor | Course::Flat | Course::Slower => self.of_loss(),
        };
        let advises = advises && !self.curve.is_weak && self.course != Course::Downwards && !self.pays_once();
        proposal.params = proposal.params.filter(|_| advises);
        let open = self.gaps().find(|point| limits::is_open(point));
        proposal.known.extend(open.map(|point| Obstacle::Unfinished { at: self.dataset.coordinates(point) }));
        proposal
            .known
            .extend(unmeasured.filter(|_| advises && open.is_none()).map(|at| Obstacle::Unfinished { at }));
        gate.decide(Proposal { subject: Subject::Size, ..proposal })
    }

    /// Proposes a size for its gain over the smallest.
    fn of_gain(&self, chosen: &'c CurvePoint<'a>) -> Proposal<'c> {
        let smaller = || self.curve.points.iter().filter(|it| it.size < chosen.size && it.speedup.is_some());
        let from = if chosen.p > 1.0 { self.curve.base() } else { self.choice };
        // A program that gives up at this size may still be within the ideal speedup over the baseline.
        let jump = fastest(smaller().filter(|it| it.size > from.size)).map(|it| pair(chosen, it));
        let jump = jump.filter(|it| it.resources.is_some_and(|more| it.gain > more));
        // A baseline that is far too slow shows at the sizes next to it, and flatters all the others.
        let leap = smaller()
            .find(|it| it.size > from.size && speedup(it) / speedup(from) > gate::CACHE_GAIN * it.p / from.p);
        let larger = self.steps.iter().filter(|point| point.size > chosen.size);
        let short = |point: &CurvePoint| self.bar(point).max(ALIKE * speedup(chosen)) / speedup(point);
        Proposal {
            params: Some(self.moving_params(chosen)),
            pairs: [pair(chosen, from)]
                .into_iter()
                .chain(jump)
                .chain(leap.map(|it| pair(it, from)))
                .collect(),
            lead: pair(chosen, from).gain,
            runners_up: larger.map(|point| (pair(chosen, point), short(point))).collect(),
            ..Proposal::default()
        }
    }

    /// Proposes the baseline, for how far the largest size is from its ideal.
    fn of_loss(&self) -> Proposal<'c> {
        let base = self.curve.base();
        let short = |point: &CurvePoint| self.bar(point) / speedup(point);
        Proposal {
            params: Some(self.moving_params(base)),
            pairs: vec![pair(base, self.last())],
            lead: self.last().p / speedup(self.last()),
            runners_up: self.steps.iter().map(|point| (pair(base, point), short(point))).collect(),
            ..Proposal::default()
        }
    }

    /// Proposes the cheapest size, if the next cheapest surely costs more.
    fn of_cost(&self) -> Proposal<'c> {
        let others = self.curve.points.iter().filter(|point| point.index != self.choice.index);
        let next = others.min_by(|a, b| a.mean.value.total_cmp(&b.mean.value));
        let Some(next) = next.filter(|next| Ratio::of(&next.mean, &self.choice.mean).is_some_and(differs))
        else {
            return Proposal::default();
        };
        let lead = next.mean.value / self.choice.mean.value;
        Proposal {
            params: Some(self.moving_params(self.choice)),
            pairs: vec![Pair { gain: lead, ..pair(self.choice, next) }],
            lead,
            ..Proposal::default()
        }
    }
}

fn pair<'c>(chosen: &'c CurvePoint, rival: &'c CurvePoint) -> Pair<'c> {
    let side = |it: &'c CurvePoint| Side { point: it.point, mean: &it.mean };
    Pair {
        chosen: side(chosen),
        rival: side(rival),
        gain: speedup(chosen) / speedup(rival),
        resources: Some(chosen.p / rival.p),
    }
}
