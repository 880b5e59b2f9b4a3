//! Whether the points are what they were expected to be.

use serde::Serialize;

use super::{Claim, Finding};
use crate::analysis::views::references::{self, Judged, Judgement};
use crate::model::dataset::Dataset;
use crate::model::measure::Labels;
use crate::model::value::Params;

#[derive(Clone, Debug, Serialize)]
pub struct References {
    pub judged: usize,
    pub missed: usize,
    pub inconclusive: usize,
    /// Of those that are missed, or else of the inconclusive ones, the one that is furthest off.
    pub furthest: Option<Deviation>,
    /// More repeats could decide one of the inconclusive ones.
    pub needs_repeats: bool,
    /// The metrics whose reference is judged at no point. Silence about one would pass for its being met.
    pub unjudged: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Deviation {
    pub metric: String,
    pub labels: Labels,
    pub unit: Option<String>,
    pub at: Params,
    pub mean: f64,
    /// The reference's value, or why it has none.
    pub expected: Result<f64, String>,
    /// How far the mean is above that, as a fraction of it.
    pub gap: f64,
}

fn gap(judged: &Judged) -> f64 {
    let off = |expected: &f64| (judged.mean.value - expected) / expected.abs().max(f64::MIN_POSITIVE);
    judged.expected.as_ref().map_or(0.0, off)
}

pub fn finding(dataset: &Dataset) -> Option<Finding> {
    if dataset.question.references.is_empty() {
        return None;
    }
    let all = references::judge(dataset);
    let with =
        |wanted: Judgement| all.iter().filter(move |(_, own)| *own == wanted).map(|(judged, _)| judged);
    let furthest = |wanted| with(wanted).max_by(|a, b| gap(a).abs().total_cmp(&gap(b).abs()));
    let deviation = |judged: &Judged| Deviation {
        metric: judged.reference.metric.clone(),
        labels: judged.labels.clone(),
        unit: judged.unit.map(str::to_owned),
        at: dataset.coordinates(&dataset.points[judged.index]),
        mean: judged.mean.value,
        expected: judged.expected.clone(),
        gap: gap(judged),
    };
    let metrics = dataset.question.references.iter().map(|reference| reference.metric.clone());
    Some(Finding::plain(Claim::Reference(References {
        judged: all.len(),
        missed: with(Judgement::Missed).count(),
        inconclusive: with(Judgement::Inconclusive).count(),
        furthest: furthest(Judgement::Missed).or(furthest(Judgement::Inconclusive)).map(deviation),
        needs_repeats: with(Judgement::Inconclusive).any(|judged| judged.expected.is_ok()),
        unjudged: metrics
            .filter(|metric| all.iter().all(|(judged, _)| judged.reference.metric != *metric))
            .collect(),
    })))
}
