//! The program's own timers as a source of losses.

use super::nesting::Node;
use super::reading::{Reading, seconds};
use super::{Kind, OTHER, Part, Split, launch, runs_with};
use crate::analysis::stats::estimate::Origin;
use crate::analysis::views::scaling::Curve;
use crate::model::dataset::{Dataset, Run};
use crate::model::measure::shared;

/// A timer's loss is large from this part of the largest timer's on.
const LARGE: f64 = 1.0 / 3.0;

pub fn splits(dataset: &Dataset, curve: &Curve) -> Vec<Split> {
    let values = curve.base().point.samples().flat_map(|run| &run.values);
    let metrics =
        indexmap::IndexSet::<&str>::from_iter(values.filter(|it| it.is_phase()).map(|it| it.metric.as_str()));
    metrics.into_iter().flat_map(|metric| of_metric(dataset, curve, metric).unwrap_or_default()).collect()
}

/// The shortest timer that loses much at the end of the curve. Its share is true whatever it holds or is held by.
fn innermost(reading: &Reading, curve: &Curve) -> Option<Node> {
    let baseline = reading.place(curve.base().point)?;
    let (last, member) = curve.points.iter().rev().find_map(|it| Some((reading.place(it.point)?, it)))?;
    let ideal = if curve.is_weak { 1.0 } else { member.p.recip() };
    let own = |timer: &usize| &reading.timers[*timer].seconds;
    let lost = |timer: &usize| own(timer)[last] - ideal * own(timer)[baseline];
    let length = |timer: &usize| own(timer)[last] + own(timer)[baseline];
    let parts = Vec::from_iter((0..reading.timers.len()).filter(|timer| !reading.totals.contains(timer)));
    let most = parts.iter().map(lost).reduce(f64::max)?;
    let large = parts.into_iter().filter(|timer| lost(timer) >= most.min(LARGE * most));
    large.min_by(|a, b| length(a).total_cmp(&length(b))).map(|timer| Node { timer, inside: Vec::new() })
}

fn of_metric(dataset: &Dataset, curve: &Curve, metric: &str) -> Option<Vec<Split>> {
    let reading = Reading::at(dataset, curve.points.iter().map(|member| member.point), metric);
    if reading.timers.len() < 2 || !reading.is_elapsed {
        return None;
    }
    let alone = reading.outer.is_none().then(|| innermost(&reading, curve)).flatten();
    let mut shown = reading.nodes();
    shown.extend(&alone);
    shown.retain(|node| !reading.name(node).eq_ignore_ascii_case(OTHER));
    let whole = reading.whole.as_ref().map(|(name, _)| *name);
    let sum_of =
        |run: &Run, nodes: &[Node]| nodes.iter().map(|node| reading.of(run, node.timer)).sum::<f64>();
    let timed = |run: &Run| match reading.totals.first() {
        Some(total) => reading.of(run, *total),
        None => sum_of(run, reading.outer.as_deref().unwrap_or_default()),
    };
    let splits = curve.beyond_baseline().filter_map(|(place, _)| {
        let runs = runs_with(curve, place, |run| reading.has(run))?;
        let part = |node: &&Node| {
            let own =
                runs.map(|(run, cores)| cores * (reading.of(run, node.timer) - sum_of(run, &node.inside)));
            Part {
                without: node.inside.iter().map(|node| reading.name(node)).collect(),
                ..Part::new(Kind::Phase, reading.name(node), own)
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
                cores * whole.and_then(|name| seconds(run, name)).unwrap_or_else(|| timed(run))
            }),
            parts: shown.iter().map(part).chain(start).collect(),
            has_total: !reading.totals.is_empty(),
            warning: reading.warning(),
        })
    });
    Some(splits.collect())
}
