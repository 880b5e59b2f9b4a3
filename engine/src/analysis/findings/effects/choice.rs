//! Which value of an axis to propose to the gate: the largest gain that no point contradicts, or the baseline if every
//! other value loses to it.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;

use super::{Effect, ratio};
use crate::analysis::findings::limits;
use crate::analysis::gate::{self, Decision, Gate, Obstacle, Pair, Proposal, Side};
use crate::analysis::grid::Grid;
use crate::analysis::series::{ValueKey, labels_but_size, size_of};
use crate::analysis::stats::ratio::{Ratio, Verdict};
use crate::analysis::views::variants::Variant;
use crate::model::dataset::Point;
use crate::model::value::{Params, Value};

/// A rival must win by this factor for its lead to matter.
const CLEAR_LEAD: f64 = 1.05;
/// No more values than this are named as ruled out, which keeps a study that went wholly wrong short.
const MAX_REFUSED: usize = 2;

/// The decisions on an axis, each under the place of the effect that is to tell it.
pub fn decide(gate: &Gate, grid: &Grid, axis: usize, effects: &[Effect]) -> BTreeMap<usize, Decision> {
    let mut main = Vec::from_iter(effects.iter().enumerate().filter(|(_, effect)| effect.is_main()));
    main.sort_by(|a, b| b.1.pooled_size().total_cmp(&a.1.pooled_size()));
    let Some(&(largest, first)) = main.first() else { return BTreeMap::new() };
    let is_one_question = main.iter().all(|(_, it)| {
        labels_but_size(it.first.labels) == labels_but_size(first.first.labels)
            && it.first.baseline_value() == first.first.baseline_value()
    });
    if !is_one_question || &*first.first.axis.name == "profiler" {
        return BTreeMap::new();
    }
    let chooser = Chooser::new(gate, grid, axis, first, main.len());
    if main.iter().all(|(_, effect)| effect.leans(Verdict::Worse, Verdict::Better)) {
        // The baseline must beat its nearest rival. It keeps the result if any one rival has the same.
        let keeps_result =
            |it: &Decision| !it.withheld.iter().any(|it| matches!(it, Obstacle::ChangesResult(_)));
        let mut decisions = main.iter().rev().map(|(place, it)| (*place, chooser.propose(it, true, None)));
        let fails = |it: &Decision| matches!(it.withheld[..], [Obstacle::Fails { .. }]);
        let nearest = decisions.clone().next();
        let told = decisions.find(|(_, it)| keeps_result(it)).or(nearest);
        return told
            .map(|(place, it)| (if it.advice.is_some() || fails(&it) { largest } else { place }, it))
            .into_iter()
            .collect();
    }
    let mut decisions = BTreeMap::new();
    let mut fit = Vec::new();
    for &(place, effect) in main.iter().filter(|(_, effect)| effect.leans(Verdict::Better, Verdict::Worse)) {
        let decision = chooser.propose(effect, false, None);
        if !decision.is_disqualified() {
            fit.push((place, effect));
        } else if fit.is_empty() && decisions.len() < MAX_REFUSED {
            decisions.insert(place, decision);
        }
    }
    // A value that is worse somewhere is not proposed, but still speaks against one that it beats.
    let mixed = main.iter().filter(|(_, effect)| effect.has(Verdict::Better) && effect.has(Verdict::Worse));
    let leaders = Leaders::of(fit.iter().chain(mixed).map(|(_, effect)| *effect));
    let chosen = fit.iter().find(|(_, effect)| leaders.ahead_of(effect).is_none()).or(fit.first());
    decisions.extend(
        chosen.map(|(place, effect)| (*place, chooser.propose(effect, false, leaders.ahead_of(effect)))),
    );
    decisions
}

impl Effect<'_, '_> {
    /// Whether it has this verdict when pooled, and nowhere the opposite. For single runs, the gate decides how much counts.
    fn leans(&self, verdict: Verdict, opposite: Verdict) -> bool {
        let pool = self.pool;
        let seems_so = pool.verdict == Verdict::Untested
            && pool.ratio.value != 1.0
            && pool.better.is_gain(pool.ratio.value) == (verdict == Verdict::Better);
        (pool.verdict == verdict || seems_so) && !self.has(opposite)
    }
}

struct Chooser<'c, 'g> {
    gate: &'c Gate<'g>,
    rivals: usize,
    /// For each value, its points with failures, beside which some value has a result. Where all fail, none is to blame.
    points: HashMap<ValueKey<'c>, Vec<&'c Point>>,
    /// A point of a value that has no result anywhere, and may yet get one.
    unfinished: Option<Params>,
}

impl<'c, 'g> Chooser<'c, 'g> {
    fn new(gate: &'c Gate<'g>, grid: &Grid, axis: usize, effect: &Effect<'c, '_>, rivals: usize) -> Self {
        let dataset = effect.dataset;
        let name = &dataset.axes[axis].name;
        let value = |point: &'c Point| ValueKey(point.params.get(name).unwrap_or(&Value::Unset));
        let has_failure = |point: &&Point| {
            point.runs.iter().any(|run| run.outcome.state.is_failure() || run.outcome.earlier_failures > 0)
        };
        let mut points: HashMap<ValueKey, Vec<&Point>> = HashMap::new();
        let mut open: IndexMap<ValueKey, &Point> = IndexMap::new();
        for line in grid.lines(&[axis], false) {
            let line = || line.iter().map(|&index| &dataset.points[index]);
            if line().any(Point::has_result) {
                // A profiler's crash is not the variant's.
                let own = || line().filter(|point| !point.is_profiled() || effect.first.point.is_profiled());
                own()
                    .filter(has_failure)
                    .for_each(|point| points.entry(value(point)).or_default().push(point));
                open.extend(own().filter(|point| limits::is_open(point)).map(|point| (value(point), point)));
            }
        }
        for (_, point) in dataset.current().filter(|(_, point)| point.has_result()) {
            open.swap_remove(&value(point));
        }
        let unfinished = open.first().map(|(_, point)| dataset.coordinates(point));
        Self { gate, rivals, points, unfinished }
    }

    fn propose(&self, effect: &Effect, is_for_baseline: bool, beaten: Option<Obstacle>) -> Decision {
        let value = if is_for_baseline { effect.first.baseline_value() } else { effect.first.value() };
        let pairs = effect.members().map(|member| {
            let this = Side { point: member.point, mean: &member.contrast.this };
            let baseline = Side { point: member.baseline, mean: &member.contrast.baseline };
            let (chosen, rival) = if is_for_baseline { (baseline, this) } else { (this, baseline) };
            Pair { chosen, rival, gain: ratio(member).ln().abs().exp(), resources: None }
        });
        let unfinished = self.unfinished.clone().map(|at| Obstacle::Unfinished { at });
        self.gate.decide(Proposal {
            params: Some(Params::from([(effect.first.axis.name.clone(), value.clone())])),
            pairs: pairs.collect(),
            // Two curves may be far apart at many sizes, and level at all others.
            lead: if effect.along_sizes().is_some() { effect.size() } else { effect.pooled_size() }.exp(),
            among: self.rivals,
            also_at: self.points.get(&ValueKey(value)).cloned().unwrap_or_default(),
            known: beaten.into_iter().chain(unfinished).collect(),
            ..Proposal::default()
        })
    }
}

/// The best comparison at each baseline point and message size.
struct Leaders<'e, 'a>(HashMap<(*const Point, Option<u64>), &'e Variant<'a>>);

fn place(member: &Variant) -> (*const Point, Option<u64>) {
    (std::ptr::from_ref(member.baseline), size_of(member.labels).map(f64::to_bits))
}

impl<'e, 'a> Leaders<'e, 'a> {
    fn of<'x>(effects: impl Iterator<Item = &'x Effect<'e, 'a>>) -> Self
    where
        'e: 'x,
        'a: 'e,
    {
        let mut leaders = HashMap::new();
        for member in effects.flat_map(Effect::members) {
            let leader: &mut &Variant = leaders.entry(place(member)).or_insert(member);
            if member.contrast.better.is_gain(ratio(member) / ratio(leader)) {
                *leader = member;
            }
        }
        Self(leaders)
    }

    /// The largest clear lead that another value has over this one.
    fn ahead_of(&self, effect: &Effect) -> Option<Obstacle> {
        let leads = effect.members().filter_map(|own| {
            let leader = *self.0.get(&place(own)).filter(|leader| leader.index != own.index)?;
            let lead = Ratio::of(&leader.contrast.this, &own.contrast.this)?;
            let (low, high) = lead.interval().unwrap_or_else(|| {
                let noise = gate::single_run_noise(1, 1);
                (lead.value / noise, lead.value * noise)
            });
            (low > CLEAR_LEAD || high < CLEAR_LEAD.recip()).then_some((lead.value, leader))
        });
        let (ratio, leader) = leads.max_by(|a, b| a.0.ln().abs().total_cmp(&b.0.ln().abs()))?;
        let by = Params::from([(leader.axis.name.clone(), leader.value().clone())]);
        Some(Obstacle::Beaten { by, ratio, at: effect.place(leader) })
    }
}
