//! What the runs of a curve cost, and what a little more time would save.

use serde::Serialize;

use super::scaling::Amount;
use super::{Claim, Finding, Measured};
use crate::analysis::cost::{Cost, Hours};
use crate::analysis::gate::{Gate, Pair, Proposal, Side};
use crate::analysis::prediction::{self, Prediction, Predictor, Range};
use crate::analysis::stats::ratio::{Ratio, SIGNIFICANCE};
use crate::analysis::views::scaling::{Curve, CurvePoint};
use crate::analysis::views::tradeoffs::{self, Candidate, Front};
use crate::analysis::{gate, sweeps};
use crate::model::dataset::Dataset;
use crate::model::measure::Better;
use crate::model::value::{Params, Value};

/// A point that takes at most this many times as long as the fastest is about as fast.
const NEARLY_AS_FAST: f64 = 1.05;
/// A smaller saving is not worth a sentence.
const WORTHWHILE: f64 = 1.01;
const MAX_TRADEOFFS: usize = 2;

/// The time and cost of single runs along a curve.
#[derive(Clone, Debug, Serialize)]
pub struct Costs {
    pub with: Params,
    pub hours: Hours,
    pub measured: Vec<Priced<f64>>,
    pub predicted: Vec<Priced<Range>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Priced<T> {
    pub amount: Amount,
    pub seconds: T,
    pub cost: T,
}

impl Costs {
    fn new(
        dataset: &Dataset,
        curve: &Curve,
        measured: &[&CurvePoint],
        predicted: &[Prediction],
    ) -> Option<Self> {
        let hours = Hours::charged(dataset);
        let amount = |value: Value| Amount { name: curve.over.clone(), value };
        let of_point = |member: &&CurvePoint| {
            let cost = Cost::of(dataset, member.point);
            let amount = amount(sweeps::parameter(member.point, &curve.over)?);
            Some(Priced { amount, seconds: cost.seconds?, cost: cost.hours(hours)? })
        };
        let of_prediction = |it: &Prediction| {
            Some(Priced {
                amount: amount(prediction::as_value(it.size)),
                seconds: it.seconds?,
                cost: it.hours(hours)?,
            })
        };
        Some(Self {
            with: dataset.swept(&curve.fixed),
            hours,
            measured: measured.iter().map(of_point).collect::<Option<_>>()?,
            predicted: predicted.iter().filter_map(of_prediction).collect(),
        })
    }

    /// The largest measured size, beside these predictions.
    pub fn of_predictions(
        dataset: &Dataset,
        predictor: &Predictor,
        predicted: &[Prediction],
    ) -> Option<Self> {
        Self::new(dataset, &predictor.curve, &[&predictor.largest().1], predicted)
    }
}

/// Prices the size to use on a curve over several nodes or GPUs. Beside it stands the largest that was measured, or
/// if that is the same, the furthest that can be predicted well enough.
pub fn of_curve(dataset: &Dataset, curve: &Curve, choice: &CurvePoint) -> Option<Finding> {
    let last = curve.points.last()?;
    if Hours::charged(dataset) == Hours::Core || Hours::named(curve.metric).is_some() {
        return None;
    }
    let costs = if choice.size < last.size {
        Costs::new(dataset, curve, &[choice, last], &[])
    } else {
        // A size that has failed, or is yet to come, must not be promised.
        let is_open = curve.missing.iter().any(|(size, _)| *size > last.size);
        let predictor = Predictor::of(dataset, curve.clone()).ok().filter(|_| !is_open);
        let predicted = predictor.and_then(|predictor| {
            let at = |reach: f64| predictor.at(reach * predictor.largest().0).ok();
            [4.0, 2.0].into_iter().filter_map(at).find(|it| it.measure_next().is_none())
        });
        Costs::new(dataset, curve, &[choice], predicted.as_slice())
    };
    Some(Finding::plain(Claim::Cost(costs?)))
}

#[derive(Clone, Debug, Serialize)]
pub struct Tradeoff {
    #[serde(flatten)]
    pub measured: Measured,
    pub cost_metric: String,
    pub cost_unit: Option<String>,
    pub fastest: Params,
    pub fastest_mean: f64,
    pub fastest_cost: f64,
    /// The cheapest point that is nearly as fast.
    pub cheaper: Params,
    /// Its main metric and its cost, each over the fastest point's.
    pub ratio: f64,
    pub cost_ratio: f64,
}

/// There are none unless the study names a `cost`.
pub fn tradeoffs(dataset: &Dataset, gate: &Gate) -> Vec<Finding> {
    let Some(cost_metric) = &dataset.question.cost else { return Vec::new() };
    let mut fronts = tradeoffs::fronts(dataset, &dataset.question.metric, cost_metric);
    fronts.sort_by_key(|front| front.fastest().point.is_profiled());
    fronts.iter().filter_map(|front| tradeoff(dataset, gate, front)).take(MAX_TRADEOFFS).collect()
}

fn tradeoff(dataset: &Dataset, gate: &Gate, front: &Front) -> Option<Finding> {
    let fastest = front.fastest();
    let among = front.candidates.len() - 1;
    let ratio = |it: &Candidate| Some(Ratio::of(&it.mean, &fastest.mean)?.value);
    let is_nearly_as_fast = |it: &&Candidate| {
        ratio(it).is_some_and(|ratio| {
            NEARLY_AS_FAST >= if it.series.better == Better::Lower { ratio } else { ratio.recip() }
        })
    };
    let cheaper = front.members().filter(is_nearly_as_fast).last()?;
    let saving = Ratio::of(&fastest.cost, &cheaper.cost).filter(|saving| saving.value > WORTHWHILE)?;
    let is_real = match saving.cautious_p_value().or(saving.p_without_spread()) {
        Some(p_value) => p_value < SIGNIFICANCE / among as f64,
        None => saving.value > gate::single_run_noise(1, among),
    };
    if !is_real {
        return None;
    }
    let [chosen, rival] = [cheaper, fastest].map(|it| Side { point: it.point, mean: &it.cost });
    // The other findings advise by the main metric, so this one only informs.
    let decision = gate.decide(Proposal {
        pairs: vec![Pair { chosen, rival, gain: saving.value, resources: None }],
        lead: saving.value,
        among,
        ..Proposal::default()
    });
    let series = &fastest.series;
    let claim = Tradeoff {
        measured: Measured::new(series.metric, series.labels, series.unit, series.better),
        cost_metric: front.cost_metric.to_owned(),
        cost_unit: front.cost_unit.map(str::to_owned),
        fastest: dataset.coordinates(fastest.point),
        fastest_mean: fastest.mean.value,
        fastest_cost: fastest.cost.value,
        cheaper: dataset.coordinates(cheaper.point),
        ratio: ratio(cheaper)?,
        cost_ratio: saving.value.recip(),
    };
    Some(Finding::new(Claim::Tradeoff(claim), decision, saving.value.ln()))
}
