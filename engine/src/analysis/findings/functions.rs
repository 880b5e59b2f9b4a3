//! The largest function that stops scaling.

use serde::Serialize;

use super::{Claim, Finding};
use crate::analysis::gate::Decision;
use crate::analysis::views::scaling::{self, Curve};
use crate::analysis::views::{efficiency, functions};
use crate::model::dataset::Dataset;
use crate::model::value::Params;

/// A function with a smaller share of the time, in percent, is not worth naming.
const NOTABLE: f64 = 5.0;

#[derive(Clone, Debug, Serialize)]
pub struct StalledFunction {
    pub function: String,
    pub module: Option<String>,
    pub with: Params,
    /// The baseline's profile lacks it, and `from` is the baseline. Otherwise `from` is where it stops scaling.
    pub has_grown: bool,
    pub from: Params,
    /// Its percent of the time at the point `at`.
    pub share: f64,
    pub at: Params,
}

pub fn finding(dataset: &Dataset) -> Option<Finding> {
    if dataset.current().all(|(_, point)| {
        point.samples().all(|run| run.values.iter().all(|it| !it.labels.contains_key("function")))
    }) {
        return None;
    }
    scaling::curves(dataset).iter().find_map(|curve| along(dataset, curve))
}

fn along(dataset: &Dataset, curve: &Curve) -> Option<Finding> {
    // Where the program as a whole loses nothing, no function is to blame.
    curve.points.last()?.efficiency().filter(|whole| *whole < efficiency::GOOD && curve.labels.is_empty())?;
    functions::along(curve).iter().find_map(|function| {
        let stop = function.stops_at()?;
        let last = function.points.last().filter(|last| last.share >= NOTABLE)?;
        let claim = StalledFunction {
            function: function.function.name.clone(),
            module: function.function.module.clone(),
            with: dataset.swept(&curve.fixed),
            has_grown: stop.has_grown,
            from: curve.position(if stop.has_grown { curve.base() } else { &curve.points[stop.place] }),
            share: last.share,
            at: curve.position(&curve.points[last.place]),
        };
        Some(Finding::new(Claim::Function(claim), Decision::default(), (last.share / 100.0).ln_1p()))
    })
}
