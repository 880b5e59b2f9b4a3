//! The part of a plan that comes from a history: how many repeats each commit's points have, and which run side by side.

use std::collections::HashMap;

use super::Plan;
use super::case::Case;
use super::matrix::{Matrix, address_in};
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::history::{COMMIT, History};
use crate::model::search::Tried;
use crate::spec::Study;

/// What the history asks of each point, in the matrix's order.
pub(super) fn tried(study: &Study, matrix: &Matrix, history: &History) -> Result<Vec<Tried>> {
    let latest = history.latest_trials();
    let is_tracked = history.tracking().is_some();
    let is_paired = !is_tracked || history.rounds.last().is_some_and(|round| !round.suspects.is_empty());
    let most = if is_tracked { u32::MAX } else { study.run.repeat.max };
    let mut first_twins = HashMap::new();
    let of_point = |(index, point): (u32, &super::matrix::Point)| {
        let mut params = matrix.params(study, *point)?;
        let commit = params.shift_remove(COMMIT).map(|commit| commit.to_string()).unwrap_or_default();
        let twins = *first_twins.entry(address_in(study, &params)).or_insert(index);
        Ok(latest.get(commit.as_str()).map_or_else(Tried::default, |trial| Tried {
            repeats: (trial.repeats.end - 1).min(most),
            earlier: trial.repeats.start - 1,
            limit: None,
            twins: is_paired.then_some(twins),
        }))
    };
    (0..).zip(&matrix.points).map(of_point).collect()
}

impl Case {
    /// What a history adds to its runs' identity. A run that is held against another counts only beside that one.
    pub(super) fn occasion(&self) -> Option<String> {
        Some(match self.study.design.history()?.tracking() {
            Some(tracking) => format!("history {}", tracking.epoch),
            None => {
                let keys = self.graph.prerequisites.iter().map(|step| step.key.to_string());
                format!("side by side {}", Digest::of(keys.collect::<String>()).short())
            }
        })
    }
}

impl Plan {
    pub fn history(&self) -> Option<&History> {
        self.cases[0].study.design.history()
    }
}
