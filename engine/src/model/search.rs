//! What a search has decided so far. Each round is stored before any of it is submitted, so that a resumed search is the
//! same search.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::value::{Params, Value};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Budget {
    Runs(u32),
    CoreHours(f64),
}

/// There is one search for each combination of the axes that are not searched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Search {
    pub case: Option<Arc<str>>,
    /// The values of the axes that are not searched.
    pub held: Params,
    pub baseline: Params,
    /// Covers the space and the question. When either changes, the search starts again.
    pub fingerprint: Digest,
    /// The key of the baseline's point. It changes with the program or the command, and the search then starts again too.
    pub baseline_key: Option<Digest>,
    pub rounds: Vec<Round>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub trials: Vec<Trial>,
    /// It runs the finalists afresh, and so ends the search under this budget.
    pub confirms: Option<Budget>,
    /// A run that takes longer is cut short.
    pub limit_ms: Option<u64>,
    /// How much each searched axis seemed to matter, before this round.
    pub shares: Vec<f64>,
}

/// Some repeats of one setting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// A value for each searched axis.
    pub setting: Params,
    pub first_repeat: u32,
    pub runs: u32,
}

/// What the latest round to name a point asks of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tried {
    pub repeats: u32,
    /// How many of these repeats earlier rounds made.
    pub earlier: u32,
    pub limit: Option<Duration>,
    /// The first of the points that differ from it only in their commit, if those are to run side by side.
    pub twins: Option<u32>,
}

/// A case's searches, with what their results need of the spec.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Searches {
    pub axes: Vec<SearchedAxis>,
    pub metric: String,
    pub each: Vec<Search>,
    /// How many repeats each of the case's points has been given.
    pub repeats: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SearchedAxis {
    pub name: Arc<str>,
    pub is_of_build: bool,
    /// For an axis of variants, each one's name and its table as TOML.
    pub variants: Vec<(Value, String)>,
}

impl Trial {
    pub fn repeats(&self) -> std::ops::Range<u32> {
        self.first_repeat..self.first_repeat + self.runs
    }
}

impl Search {
    pub fn point(&self, setting: &Params) -> Params {
        self.held.iter().chain(setting).map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    pub fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.rounds.iter().flat_map(|round| &round.trials)
    }

    pub fn runs(&self) -> u32 {
        self.trials().map(|trial| trial.runs).sum()
    }

    pub fn is_confirming(&self) -> bool {
        self.rounds.last().is_some_and(|round| round.confirms.is_some())
    }
}

/// Tells a point from all others that have these axes, whatever else is among its parameters.
pub fn address<'a>(axes: impl Iterator<Item = &'a Arc<str>>, params: &Params) -> String {
    serde_json::json!(Vec::from_iter(axes.map(|name| params.get(name)))).to_string()
}
