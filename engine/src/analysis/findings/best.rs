//! The best point, where the other findings leave a choice.

use std::collections::HashSet;

use serde::Serialize;

use super::workload::Suspect;
use super::{Claim, Finding, Measured};
use crate::analysis::gate::{Decision, Gate, Pair, Proposal, Side};
use crate::analysis::stats::ratio::Verdict;
use crate::analysis::views::ranking::{self, RankedPoint};
use crate::analysis::{series, sweeps};
use crate::model::dataset::{Dataset, Point};
use crate::model::value::Params;

#[derive(Clone, Debug, Serialize)]
pub struct BestPoint {
    #[serde(flatten)]
    pub measured: Measured,
    pub point: Params,
    pub mean: f64,
    /// The other findings' advice, if a point that goes against it has a better value.
    pub given: Params,
    /// How many others cannot be told from it, and the first of those.
    pub tied: usize,
    pub tied_with: Option<Params>,
    /// The tie's means are far apart, so that more repeats may break it.
    pub is_weak_tie: bool,
}

/// `slower` has the points that a finding on a curve calls slower, which therefore tie with nothing.
pub fn finding(
    dataset: &Dataset,
    gate: &Gate,
    suspects: &[Suspect],
    others: &[Finding],
    slower: &HashSet<*const Point>,
) -> Option<Finding> {
    // Where advice is withheld, the best point would give it after all.
    let is_open =
        |finding: &Finding| !finding.decision.withheld.is_empty() && !finding.decision.is_disqualified();
    let advised = super::advised(others);
    let is_settled =
        dataset.axes.iter().all(|axis| axis.values.len() < 2 || advised.contains_key(&axis.name));
    // A curve has a ranking for each label, which takes long to work out and gives no one best point.
    let first =
        dataset.current().map(|(_, point)| point).find(|point| !point.is_profiled() && point.has_result());
    if is_settled
        || others.iter().any(is_open)
        || first.is_some_and(|point| series::of_metric(point, &dataset.question.metric).len() > 1)
    {
        return None;
    }
    let apart = dataset.question.workload.iter().cloned().chain(suspects.iter().map(|it| it.axis.clone()));
    let mut rankings = ranking::for_each_workload(dataset, &Vec::from_iter(apart), |_| true);
    if rankings.len() > 1 {
        rankings.retain(|ranking| !ranking.places[0].point.is_profiled());
    }
    let mut ranking = rankings.pop().filter(|_| rankings.is_empty())?;
    let overall_best = std::ptr::from_ref(ranking.places[0].point);
    let refused = Vec::from_iter(others.iter().filter_map(refused_value));
    let count = ranking.places.len();
    ranking.places.retain(|place| {
        advised.iter().all(|(name, value)| sweeps::has_value(place.point, name, value))
            && refused.iter().all(|(name, value)| !sweeps::has_value(place.point, name, value))
            && !slower.contains(&std::ptr::from_ref(place.point))
    });
    if ranking.places.len() < count {
        ranking::rank_again(dataset, &mut ranking);
    }
    let [best, second, ..] = ranking.places.as_slice() else { return None };
    let tie = ranking.ties().next()?;
    let is_overall_best = std::ptr::eq(overall_best, best.point);
    let mut given = if is_overall_best { Params::new() } else { advised };
    given.retain(|name, _| dataset.axes.iter().any(|axis| axis.name == *name));
    if !is_overall_best && given.is_empty() {
        return None;
    }
    let claim = BestPoint {
        measured: Measured::new(&dataset.question.metric, ranking.labels, ranking.unit, ranking.better),
        point: dataset.coordinates(best.point),
        mean: best.mean.value,
        given,
        tied: tie.len() - 1,
        tied_with: tie.get(1).map(|place| dataset.coordinates(place.point)),
        is_weak_tie: ranking::weak_tie(tie).is_some(),
    };
    let is_ahead = tie.len() == 1 && second.verdict != Some(Verdict::Indistinguishable);
    let mut decision = propose(dataset, gate, best, second, ranking.places.len());
    if !is_ahead {
        // A tie advises nothing, but the reader will still take its first point.
        decision.withheld.retain(|obstacle| obstacle.disqualifies());
        decision.advice = None;
    }
    Some(Finding::new(Claim::Best(claim), decision, 0.0))
}

/// The value of an axis that this finding rules out.
fn refused_value(finding: &Finding) -> Option<(&str, &crate::model::value::Value)> {
    match &finding.claim {
        Claim::Effect(effect) if finding.decision.is_disqualified() => {
            Some((&effect.axis, effect.favoured()))
        }
        _ => None,
    }
}

fn propose(
    dataset: &Dataset,
    gate: &Gate,
    best: &RankedPoint,
    second: &RankedPoint,
    places: usize,
) -> Decision {
    let gain = (second.mean.value / best.mean.value).ln().abs().exp();
    let [chosen, rival] = [best, second].map(|place| Side { point: place.point, mean: &place.mean });
    gate.decide(Proposal {
        params: Some(dataset.coordinates(best.point)),
        pairs: vec![Pair { chosen, rival, gain, resources: None }],
        lead: gain,
        among: places - 1,
        ..Proposal::default()
    })
}
