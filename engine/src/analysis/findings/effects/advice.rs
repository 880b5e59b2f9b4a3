//! Which value of an axis to use, and what speaks against one that is better than its baseline.

use std::collections::HashMap;

use super::{Effect, with};
use crate::analysis::series::{ValueKey, size_of};
use crate::analysis::stats::ratio::{Ratio, Verdict};
use crate::analysis::views::variants::Variant;
use crate::model::dataset::Point;
use crate::model::value::Value;

/// A rival must win by this factor for its lead to matter.
const CLEAR_LEAD: f64 = 1.05;
/// Each is held against all points, so a large study that went wholly wrong would be slow to sum up.
const MAX_FAILURES_LOOKED_AT: usize = 100;

/// The value to use, with the effect whose sentence is to say so. It takes a gain that no point contradicts,
/// or losses for all the alternatives.
pub fn choose(effects: &[Effect]) -> Option<(usize, String)> {
    let mut main = Vec::from_iter(effects.iter().enumerate().filter(|(_, effect)| effect.is_main()));
    main.sort_by(|a, b| b.1.pooled_size().total_cmp(&a.1.pooled_size()));
    let &(largest, first) = main.first()?;
    let is_one_question =
        main.iter().all(|(_, it)| it.metric() == first.metric() && it.baseline() == first.baseline());
    if !is_one_question || &*first.first.axis.name == "profiler" {
        return None;
    }
    let is = |effect: &Effect, verdict, opposite| effect.pool.verdict == verdict && !effect.has(opposite);
    if main.iter().all(|(_, it)| is(it, Verdict::Worse, Verdict::Better)) {
        return failure(first, first.first.baseline_value()).is_none().then(|| (largest, first.baseline()));
    }
    let is_sound = |it: &Effect| is(it, Verdict::Better, Verdict::Worse) && objection(it, effects).is_none();
    main.iter().find(|(_, it)| is_sound(it)).map(|(place, best)| (*place, best.this()))
}

/// A sentence on a point at which the value fails, or at which another of its axis beats it.
pub fn objection(effect: &Effect, all: &[Effect]) -> Option<String> {
    if let Some(point) = failure(effect, effect.first.value()) {
        let place = with(effect.dataset, &point.params, &effect.first.axis.name);
        return Some(format!(" But it fails{place}."));
    }
    let rivals =
        all.iter().filter(|rival| rival.metric() == effect.metric() && rival.this() != effect.this());
    let leads = rivals.filter_map(|rival| Some((rival, largest_lead(rival, effect)?)));
    let (rival, (ratio, member)) =
        leads.max_by(|(_, a), (_, b)| a.0.ln().abs().total_cmp(&b.0.ln().abs()))?;
    Some(format!(
        " But {} is {} than that{}.",
        rival.this(),
        effect.wording.change(ratio),
        rival.place(member)
    ))
}

/// A point with this value of the effect's axis whose runs gave no result, although another value has one there.
pub fn failure<'e>(effect: &Effect<'e, '_>, value: &Value) -> Option<&'e Point> {
    let (dataset, axis) = (effect.dataset, &effect.first.axis.name);
    let points = || dataset.current().map(|(_, point)| point);
    let is_beside = |point: &Point, other: &Point| {
        let mut held = dataset.axes.iter().filter(|held| held.name != *axis);
        held.all(|held| point.params.get(&held.name) == other.params.get(&held.name))
    };
    points()
        .filter(|point| point.params.get(axis).map(ValueKey) == Some(ValueKey(value)))
        .filter(|point| !point.has_result() && point.runs.iter().any(|run| run.outcome.state.is_failure()))
        .take(MAX_FAILURES_LOOKED_AT)
        .find(|point| points().any(|other| other.has_result() && is_beside(point, other)))
}

/// The ratio by which `rival` is furthest ahead of `effect`, and where.
fn largest_lead<'e, 'a>(rival: &Effect<'e, 'a>, effect: &Effect) -> Option<(f64, &'e Variant<'a>)> {
    let place =
        |member: &Variant| (std::ptr::from_ref(member.baseline), size_of(member.labels).map(f64::to_bits));
    let own: HashMap<_, _> = effect.members.iter().map(|member| (place(member), *member)).collect();
    let leads = rival.members.iter().filter_map(|member| {
        let ratio = Ratio::of(&member.contrast.this, &own.get(&place(member))?.contrast.this)?;
        let (low, high) = ratio.interval().unwrap_or((ratio.value, ratio.value));
        let is_clear = effect.wording.is_gain(ratio.value) && (low > CLEAR_LEAD || high < CLEAR_LEAD.recip());
        is_clear.then_some((ratio.value, *member))
    });
    leads.max_by(|a, b| a.0.ln().abs().total_cmp(&b.0.ln().abs()))
}
