//! How far a program scales, and how many cores to use.

mod course;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;

pub use self::course::{ALIKE, Course};
use self::course::{CurveReading, speedup};
use super::{Claim, Finding, Measured};
use crate::analysis::gate::{Decision, Gate};
use crate::analysis::series::SeriesKey;
use crate::analysis::views::fits::{self, Law, Quality};
use crate::analysis::views::scaling::{self, Curve, CurvePoint};
use crate::analysis::{View, sweeps};
use crate::model::dataset::{Dataset, Point};
use crate::model::state::State;
use crate::model::value::{Params, Value};

/// No more curves than this get a finding, so that the variants of a study with many curves still find room.
const MAX_CURVES: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub struct Scaling {
    #[serde(flatten)]
    pub measured: Measured,
    pub course: Course,
    pub is_weak: bool,
    /// The efficiency down to which it counts as scaling well.
    pub wanted_efficiency: f64,
    /// What the sizes count, such as `cores`.
    pub size_name: Arc<str>,
    /// The swept axes that are held fixed.
    pub with: Params,
    pub baseline: Step,
    /// The size that the course is about: the one to use, or the one that shows why none is.
    pub choice: Step,
    /// The smallest and the largest size beyond the baseline.
    pub first: Step,
    pub last: Step,
    /// What larger sizes than the chosen one give.
    pub beyond: Option<Beyond>,
    /// A size on the way to the chosen one that is slower than the size before it.
    pub dip: Option<Step>,
    /// The first and the last of the sizes that are slower than the baseline.
    pub slower: Vec<Step>,
    /// Leaving the baseline has a price, as for starting to communicate, and from there it scales well.
    pub pays_once: bool,
    /// With one run a point, the size that the course turns on is within noise of the wanted efficiency.
    pub borderline: Option<Amount>,
    /// The size after the last, if all its runs failed, with how they ended.
    pub fails_at: Option<(Amount, State)>,
    /// The first size at which a time, and the first at which another metric, is zero.
    pub untimed: Option<Amount>,
    pub zero: Option<Amount>,
    /// How many other curves lead to the same conclusion, and the speedup of the one that is least like this.
    pub alike: usize,
    pub least_alike: Option<f64>,
}

/// A size on a curve, such as `threads` and 16.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Amount {
    pub name: Arc<str>,
    pub value: Value,
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub amount: Amount,
    /// Where several points have that size, the parameters that tell this one from them.
    pub layout: Option<Params>,
    pub mean: f64,
    pub speedup: f64,
    pub interval: Option<(f64, f64)>,
    pub efficiency: f64,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Beyond {
    /// It gains up to this size, and is slower again at the last.
    Peaks(Step),
    Slower,
    NoGain,
    SmallGain,
}

/// What the laws that fit a curve well say of it.
#[derive(Clone, Debug, Serialize)]
pub struct Laws {
    pub with: Params,
    pub is_weak: bool,
    /// Amdahl's, or in weak scaling Gustafson's.
    pub serial_fraction: Option<f64>,
    /// A fit is relative to the baseline, where the parallel part has already shrunk unless that is one core.
    pub is_from_one_core: bool,
    /// Where the universal scalability law peaks, in `size_name`.
    pub peak: Option<f64>,
    pub size_name: Arc<str>,
}

pub struct Curves {
    pub found: Vec<Finding>,
    /// The finding on the law that the first curve follows, for when there is room to spare.
    pub law: Option<Finding>,
    /// The finding on what the first curve's runs cost.
    pub cost: Option<Finding>,
    /// The points that these findings call slower than another.
    pub slower: HashSet<*const Point>,
}

/// Readings that lead to one conclusion, which is told once.
struct Group<'c, 'a> {
    first: CurveReading<'c, 'a>,
    decision: Decision,
    /// The speedups that the other curves reach.
    others: Vec<f64>,
}

/// Only the curves that keep to `advised`, the variants to use, advise a size.
pub fn findings(dataset: &Dataset, gate: &Gate, advised: &Params) -> Curves {
    let mut curves = scaling::curves(dataset);
    // A curve along one axis of several does not say which layout to use.
    let mut overall =
        if dataset.question.over.is_none() { scaling::overall_curves(dataset) } else { Vec::new() };
    overall.retain(|curve| curve.moving_axes > 1);
    let has_plain_runs = curves.iter().any(|curve| !curve.base().point.is_profiled());
    let is_preferred = |curve: &Curve| {
        advised.iter().all(|(name, value)| curve.fixed.get(name).is_none_or(|own| own == value))
            && !(has_plain_runs && curve.base().point.is_profiled())
    };
    curves.sort_by_key(|curve| (!is_preferred(curve), std::cmp::Reverse(curve.points.len())));
    overall.sort_by_key(|curve| !is_preferred(curve));
    // Where all the layouts differ in one axis alone, that axis's curve says the same, and in the plainer words.
    let twins = HashMap::<_, _>::from_iter(curves.iter().map(|curve| (identity(curve), curve)));
    let advising = overall.iter().map(|curve| (twins.get(&identity(curve)).copied().unwrap_or(curve), true));
    let wholes = HashSet::<_>::from_iter(overall.iter().map(identity));
    let others = curves.iter().filter(|curve| !wholes.contains(&identity(curve)));
    let all = advising.chain(others.map(|curve| (curve, overall.is_empty())));
    let mut groups: IndexMap<_, Group> = IndexMap::new();
    let mut slower = HashSet::new();
    let readings =
        Vec::from_iter(all.filter_map(|(curve, advises)| Some((CurveReading::of(dataset, curve)?, advises))));
    // The advised variant may have been measured on fewer sizes than another, which is faster on more.
    let mut furthest: HashMap<&str, &CurvePoint> = HashMap::new();
    for (reading, _) in readings.iter().filter(|(it, _)| it.course == Course::Good && !is_preferred(it.curve))
    {
        let known = furthest.entry(&reading.curve.over).or_insert(reading.choice);
        *known = if reading.choice.size > known.size { reading.choice } else { known };
    }
    for (reading, advises) in readings {
        let curve = reading.curve;
        let is_cut_short = |other: &&&CurvePoint| {
            reading.course == Course::Good && other.size > reading.last().size && curve.missing.is_empty()
        };
        let unmeasured = furthest
            .get(&*curve.over)
            .filter(is_cut_short)
            .map(|other| dataset.swept(&curve.fixed).into_iter().chain(curve.position(other)).collect());
        let decision = reading.decide(gate, advises && is_preferred(curve), unmeasured);
        slower.extend(reading.called_slower().map(|step| std::ptr::from_ref(step.point)));
        let choice = (reading.course != Course::Unclear).then(|| reading.choice.size.to_bits());
        let codes = Vec::from_iter(decision.withheld.iter().map(|obstacle| obstacle.code().to_owned()));
        let reach = reading.reach();
        groups
            .entry((&curve.over, reading.course, choice, codes))
            .and_modify(|group| group.others.push(reach))
            .or_insert(Group { first: reading, decision, others: Vec::new() });
    }
    // Each axis is told of once before any is told of twice.
    let mut seen = HashSet::new();
    let (mut told, further): (Vec<_>, Vec<_>) =
        groups.into_values().partition(|group| seen.insert(&group.first.curve.over));
    told.extend(further);
    qualify_advice(dataset, &mut told);
    let mut found = Vec::from_iter(told.iter().take(MAX_CURVES).map(Group::finding));
    if let Some(last) = found.last_mut().filter(|_| told.len() > MAX_CURVES) {
        last.more = Some(View::Scaling);
    }
    let sound =
        told.first().filter(|group| group.first.course == Course::Good && group.decision.withheld.is_empty());
    let priced = told
        .first()
        .filter(|group| group.first.course != Course::Unclear && !group.decision.is_disqualified());
    let cost = priced.and_then(|group| super::cost::of_curve(dataset, group.first.curve, group.first.choice));
    Curves { cost, law: sound.and_then(|group| laws(dataset, group.first.curve)), found, slower }
}

/// What two curves share if they have the same figures.
fn identity<'a>(curve: &Curve<'a>) -> (SeriesKey<'a>, usize, Vec<usize>) {
    (curve.key(), curve.base().index, curve.points.iter().map(|point| point.index).collect())
}

/// Where curves disagree on the size to use, each piece of advice names the points for which it holds.
fn qualify_advice(dataset: &Dataset, groups: &mut [Group]) {
    if groups.iter().filter(|group| group.decision.advice.is_some()).count() > 1 {
        for group in groups {
            let held = dataset.swept(&group.first.curve.fixed);
            group.decision.advice.iter_mut().for_each(|advice| advice.extend(held.clone()));
        }
    }
}

impl Group<'_, '_> {
    fn finding(&self) -> Finding {
        let reading = &self.first;
        let curve = reading.curve;
        let step = |point: &CurvePoint| reading.step(point);
        let slower = Vec::from_iter(reading.steps.iter().filter(|point| speedup(point) * ALIKE < 1.0));
        let ends = slower.first().into_iter().chain(slower.last().filter(|_| slower.len() > 1));
        let gap = |other: &f64| (other / reading.reach()).ln().abs();
        let least_alike = self.others.iter().copied().max_by(|a, b| gap(a).total_cmp(&gap(b)));
        let amount_where = |holds: fn(&CurvePoint) -> bool| {
            curve.points.iter().find(|point| holds(point)).map(|point| amount(curve, point.point))
        };
        let claim = Scaling {
            measured: Measured::new(curve.metric, curve.labels, curve.unit, curve.better),
            course: reading.course,
            is_weak: curve.is_weak,
            wanted_efficiency: reading.dataset.question.efficiency(),
            size_name: curve.size_name.clone(),
            with: reading.dataset.swept(&curve.fixed),
            baseline: step(curve.base()),
            choice: step(reading.choice),
            first: step(reading.steps[0]),
            last: step(reading.last()),
            beyond: reading.beyond(),
            dip: reading.dip().map(step),
            slower: ends.map(|point| step(point)).collect(),
            pays_once: reading.pays_once(),
            borderline: reading.borderline().map(|point| amount(curve, point.point)),
            fails_at: reading.next_failure().map(|(point, state)| (amount(curve, point), state)),
            untimed: amount_where(|point| point.has_zero_time),
            zero: amount_where(|point| !point.has_zero_time && point.mean.value == 0.0),
            alike: self.others.len(),
            least_alike: least_alike
                .filter(|other| gap(other) > 2.0 * ALIKE.ln() && reading.course != Course::Unclear),
        };
        // A program that fails to speed up is as large a finding as one that does.
        let of_step = |it: &&CurvePoint| it.p.ln().abs().max((it.p / speedup(it)).ln().abs());
        let size = reading.steps.iter().map(of_step).fold(0.0, f64::max);
        Finding::new(
            Claim::Scaling(claim),
            self.decision.clone(),
            if reading.course == Course::Unclear { 0.0 } else { size },
        )
    }
}

pub(super) fn amount(curve: &Curve, point: &Point) -> Amount {
    Amount { name: curve.over.clone(), value: sweeps::parameter(point, &curve.over).unwrap_or(Value::Unset) }
}

/// Quotes a fit only if it is good, and finds something in the way of ideal scaling.
fn laws(dataset: &Dataset, curve: &Curve) -> Option<Finding> {
    let largest = curve.points.last()?;
    let mut claim = Laws {
        with: dataset.swept(&curve.fixed),
        is_weak: curve.is_weak,
        serial_fraction: None,
        is_from_one_core: match &*curve.size_name {
            "total_gpus" => curve.base().size == 1.0,
            _ => curve.base().point.shape.cores() == 1,
        },
        peak: None,
        size_name: curve.size_name.clone(),
    };
    if let Some(fit) = fits::best(curve).filter(|fit| fit.quality == Quality::Good) {
        match (fit.law, curve.is_weak) {
            (Law::Amdahl { serial_fraction }, false) | (Law::Gustafson { serial_fraction }, true) => {
                claim.serial_fraction =
                    (fit.law.speedup(largest.p) * ALIKE < largest.p).then_some(serial_fraction);
            }
            (Law::Usl { .. }, false) => {
                claim.peak = fit.peak.filter(|peak| (curve.base().size..=largest.size).contains(peak));
            }
            _ => {}
        }
    }
    claim.serial_fraction.or(claim.peak).map(|_| Finding::plain(Claim::Law(claim)))
}
