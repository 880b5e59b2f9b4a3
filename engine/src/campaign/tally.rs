//! How many builds and runs are in each state, and how many repeats each point should have.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::reading::READER_VERSION;
use super::{Campaign, TALLY};
use crate::analysis::adaptive::{WantedRepeats, wanted_repeats};
use crate::analysis::stats::estimate::Origin;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::ledger::{AttemptId, Ledger, Slot};
use crate::model::state::State;
use crate::plan::Plan;
use crate::store::{Store, Writes};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts(pub BTreeMap<State, usize>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub builds: Counts,
    pub runs: Counts,
}

impl Counts {
    pub fn of(&self, wanted: impl Fn(State) -> bool) -> usize {
        self.0.iter().filter(|(state, _)| wanted(**state)).map(|(_, count)| count).sum()
    }

    pub fn total(&self) -> usize {
        self.of(|_| true)
    }

    /// `3 succeeded, 1 failed`
    pub fn describe(&self) -> String {
        let order = self
            .0
            .iter()
            .filter(|(state, _)| **state == State::Succeeded)
            .chain(self.0.iter().filter(|(state, _)| **state != State::Succeeded));
        order
            .map(|(state, count)| format!("{count} {}", state.name().replace('_', " ")))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

impl FromIterator<State> for Counts {
    fn from_iter<I: IntoIterator<Item = State>>(states: I) -> Self {
        let mut counts = BTreeMap::new();
        states.into_iter().for_each(|state| *counts.entry(state).or_default() += 1);
        Self(counts)
    }
}

/// Failures that are alike, in words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub text: String,
    /// Of an example, relative to the campaign's folder.
    pub dir: Option<String>,
}

/// What `status` says of a campaign's steps.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    #[serde(flatten)]
    pub tally: Tally,
    #[serde(default)]
    pub failures: Vec<Cause>,
}

/// A summary as it is stored. It holds only while runs are read as they were then.
#[derive(Serialize, Deserialize)]
struct Remembered<S> {
    #[serde(default)]
    reader: u32,
    #[serde(flatten)]
    summary: S,
}

impl Summary {
    /// That of a campaign at rest, which need not be loaded to tell it.
    pub async fn remembered(store: &Store) -> Result<Option<Self>> {
        let stored: Option<Remembered<Self>> = store.setting(TALLY).await?;
        Ok(stored.filter(|stored| stored.reader >= READER_VERSION).map(|stored| stored.summary))
    }
}

/// Adaptive rounds follow from the samples alone, so every process works out the same ones.
pub async fn repeats(
    plan: &Plan,
    ledger: &Ledger,
    analysis: Digest,
    store: Option<&Store>,
) -> Result<Vec<WantedRepeats>> {
    let question = plan.question();
    let rule = question.repeat;
    let mut repeats = vec![WantedRepeats::exactly(rule.min); plan.point_keys.len()];
    let Some(store) = store.filter(|_| rule.precision.is_some()) else { return Ok(repeats) };
    for (point, wanted) in (0..).zip(&mut repeats) {
        let counting = |repeat: u32| ledger.counting(Slot { key: plan.point_keys[point as usize], repeat });
        let state = |repeat: u32| super::standing(plan, ledger, analysis, point, repeat).0;
        let sample = |repeat: u32| {
            counting(repeat).filter(|_| state(repeat) == State::Succeeded).map(|attempt| attempt.id)
        };
        let ids: Vec<AttemptId> = (1..=rule.max).filter_map(sample).collect();
        let readings =
            if ids.is_empty() { Default::default() } else { store.readings(&ids, analysis).await? };
        // Runs that exist count, whatever asked for them.
        wanted.count = (rule.min..=rule.max).rfind(|repeat| counting(*repeat).is_some()).unwrap_or(rule.min);
        if (1..=wanted.count).all(|repeat| state(repeat) == State::Succeeded || state(repeat).is_failure()) {
            let samples = Vec::from_iter(ids.iter().filter_map(|id| {
                let attempt = ledger.attempts.get(id)?;
                let origin = Origin { repeat: attempt.slot.repeat, job: ledger.job_of(attempt) };
                Some((origin, readings.get(id)?.values.as_slice()))
            }));
            *wanted = wanted_repeats(&question, wanted.count, &samples);
        }
    }
    Ok(repeats)
}

impl Campaign {
    pub async fn repeats(&self) -> Result<Vec<u32>> {
        Ok(self.wanted_repeats().await?.iter().map(|wanted| wanted.count).collect())
    }

    pub async fn wanted_repeats(&self) -> Result<Vec<WantedRepeats>> {
        repeats(&self.plan, &self.ledger, self.analysis, Some(&self.store)).await
    }

    /// Every wanted run, as point and slot.
    pub fn runs<'a>(&'a self, repeats: &'a [u32]) -> impl Iterator<Item = (u32, Slot)> + 'a {
        let of_point = move |point: u32| {
            (1..=repeats[point as usize])
                .map(move |repeat| (point, Slot { key: self.plan.point_keys[point as usize], repeat }))
        };
        self.plan.points().flat_map(of_point)
    }

    pub fn tally(&self, repeats: &[u32], counted: impl Fn(Slot) -> bool) -> Tally {
        let runs = self.runs(repeats).filter(|(_, slot)| counted(*slot));
        Tally {
            builds: self
                .plan
                .build_keys
                .iter()
                .map(|key| self.ledger.standing(Slot::build(*key), None, self.analysis).0)
                .collect(),
            runs: runs.map(|(point, slot)| self.standing(point, slot.repeat).0).collect(),
        }
    }

    /// Stores the summary if no look at the site could change it. Any later change removes it.
    pub async fn remember(&self, summary: &Summary) -> Result<()> {
        let Tally { builds, runs } = &summary.tally;
        // A lost attempt may yet turn out to have finished.
        let may_change = |state: State| state.is_live() || state == State::Lost;

        let is_at_rest = runs.of(may_change) + builds.of(may_change) == 0
            && self.ledger.open_tasks().next().is_none()
            && !self.ledger.attempts.values().any(|attempt| self.ledger.is_away(attempt));
        if is_at_rest
            && self.is_writable()
            && Summary::remembered(&self.store).await?.as_ref() != Some(summary)
        {
            self.store
                .write(Writes {
                    settings: &[(
                        TALLY,
                        serde_json::to_string(&Remembered { reader: READER_VERSION, summary }).ok(),
                    )],
                    ..Writes::default()
                })
                .await?;
        }
        Ok(())
    }
}
