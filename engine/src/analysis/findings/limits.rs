//! Keeps the points whose warnings limit what may be concluded out of the findings, and says so in their place.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::Serialize;

use super::{Claim, Finding};
use crate::analysis::gate::{Decision, Obstacle, limits_of};
use crate::model::conditions::Consequence;
use crate::model::dataset::{Dataset, Point, Run};
use crate::model::measure::Warning;
use crate::model::state::State;
use crate::model::value::Params;

const MAX_NAMED: usize = 3;

/// Points that one condition keeps out of the findings.
#[derive(Clone, Debug, Serialize)]
pub struct Limit {
    pub points: usize,
    /// The first few of them.
    pub at: Vec<Params>,
    pub warning: Warning,
    pub remedy: &'static str,
}

fn without<'a>(dataset: &'a Dataset, is_left_out: impl Fn(&Point) -> bool) -> Cow<'a, Dataset> {
    let mut rest = Cow::Borrowed(dataset);
    for (index, _) in dataset.current().filter(|(_, point)| is_left_out(point)) {
        rest.to_mut().points[index].runs.iter_mut().for_each(|run| run.is_excluded = true);
    }
    rest
}

/// The dataset with only the samples on which a finding may rest.
pub fn sound(dataset: &Dataset) -> Cow<'_, Dataset> {
    without(dataset, |point| limits_of(point).next().is_some())
}

/// The dataset without the points whose profiles are incomplete.
pub fn fully_profiled(dataset: &Dataset) -> Cow<'_, Dataset> {
    without(dataset, |point| {
        point
            .samples()
            .flat_map(|run| &run.warnings)
            .any(|warning| warning.consequence() == Consequence::NoCause)
    })
}

/// A finding for each condition that keeps points out of the others. One point alone leads to no finding anyway.
pub fn findings(dataset: &Dataset) -> Vec<Finding> {
    let mut by_code = IndexMap::new();
    for (_, point) in dataset.current().filter(|_| dataset.points.len() > 1) {
        let Some((warning, remedy)) = limits_of(point).next() else { continue };
        let new = || Limit { points: 0, at: Vec::new(), warning: warning.clone(), remedy };
        let limit = by_code.entry(&warning.code).or_insert_with(new);
        limit.points += 1;
        limit.at.extend((limit.points <= MAX_NAMED).then(|| dataset.coordinates(point)));
    }
    let finding = |limit: Limit| {
        let decision = Decision::withheld_by(Obstacle::Condition { condition: limit.warning.code.clone() });
        Finding::new(Claim::Limit(limit), decision, 0.0)
    };
    by_code.into_values().map(finding).collect()
}

/// Whether a point without samples may yet get some that count: its runs have not ended, were lost, or were left out here.
pub fn is_open(point: &Point) -> bool {
    let is_open = |run: &Run| {
        let is_limited = |warning: &Warning| {
            matches!(
                warning.consequence(),
                Consequence::NoSample(_) | Consequence::NoConclusion(_) | Consequence::NoConclusionIfMost(_)
            )
        };
        match run.outcome.state {
            State::Succeeded => run.warnings.iter().any(is_limited),
            State::Skipped => false,
            state => !state.is_fault_of_the_program(),
        }
    };
    !point.has_result() && point.runs.iter().any(is_open)
}
