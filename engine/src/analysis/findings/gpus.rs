//! What the `gpu` probe saw that wastes an allocation.

use serde::Serialize;

use super::{Claim, Finding};
use crate::model::dataset::{Dataset, Point};
use crate::model::value::Params;

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Waste {
    Shared,
    Idle,
    Throttled,
}

#[derive(Clone, Debug, Serialize)]
pub struct WastedGpus {
    pub waste: Waste,
    /// The point with the most GPUs that has it, and what the probe said there.
    pub at: Params,
    pub seen: String,
    pub other_points: usize,
}

/// The warning's message, if most of the point's samples have it.
fn usual<'a>(point: &'a Point, code: &str) -> Option<&'a str> {
    let found =
        Vec::from_iter(point.samples().filter_map(|run| run.warnings.iter().find(|it| it.code == code)));
    found
        .first()
        .filter(|_| 2 * found.len() > point.samples().count())
        .map(|warning| warning.message.as_str())
}

pub fn findings(dataset: &Dataset) -> Vec<Finding> {
    let finding = |(code, waste): (&str, Waste)| {
        let points =
            Vec::from_iter(dataset.current().filter_map(|(_, point)| Some((point, usual(point, code)?))));
        let (point, seen) = points.iter().max_by_key(|(point, _)| point.shape.total_gpus())?;
        let at = dataset.coordinates(point);
        let claim = WastedGpus { waste, at, seen: (*seen).to_owned(), other_points: points.len() - 1 };
        Some(Finding::plain(Claim::Gpu(claim)))
    };
    let kinds =
        [("shared_gpu", Waste::Shared), ("idle_gpu", Waste::Idle), ("throttled_gpu", Waste::Throttled)];
    kinds.into_iter().filter_map(finding).collect()
}
