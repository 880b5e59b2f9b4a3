//! How a campaign stands: its steps by state, its failures and its jobs.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::failures::Cause;
use crate::campaign::Campaign;
use crate::campaign::access::Access;
use crate::campaign::driver::collect::Collector;
use crate::campaign::driver::watch::Watcher;
use crate::decide::repeats::Repeats;
use crate::error::Result;
use crate::model::observation::{Listed, Phase};
use crate::model::state::State;
use crate::model::step::{Slot, StepKind};
use crate::readings::READER_VERSION;
use crate::store::imported::{self, Imported};
use crate::store::{STATUS_CACHE, Store, Writes};
use crate::{results, scheduler};

/// How many steps are in each state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts(pub BTreeMap<State, usize>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CountsByKind {
    pub prepared: Counts,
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

    /// Gives a text such as `3 succeeded, 1 failed`, with the successes first.
    pub fn describe(&self) -> String {
        let mut counts = Vec::from_iter(&self.0);
        counts.sort_by_key(|(state, _)| **state != State::Succeeded);
        Vec::from_iter(counts.iter().map(|(state, count)| format!("{count} {}", state.in_words()))).join(", ")
    }
}

impl FromIterator<State> for Counts {
    fn from_iter<I: IntoIterator<Item = State>>(states: I) -> Self {
        let mut counts = BTreeMap::new();
        states.into_iter().for_each(|state| *counts.entry(state).or_default() += 1);
        Self(counts)
    }
}

/// What `status` says of a campaign's steps.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    #[serde(flatten)]
    pub tally: CountsByKind,
    pub failures: Vec<Cause>,
    /// Whether a search has rounds to come. It is `None` for a study without one.
    pub search_goes_on: Option<bool>,
}

/// A summary as it is stored. It holds only while runs are read as they were then.
#[derive(Serialize, Deserialize)]
struct Cached<S> {
    reader: u32,
    #[serde(flatten)]
    summary: S,
}

/// A job that had not ended at the last look.
#[derive(Serialize)]
pub struct Job {
    pub id: String,
    pub state: State,
    pub reason: Option<String>,
}

/// A summary that cannot be read, as another version may have left it, is only worked out again.
async fn cached(store: &Store) -> Option<Summary> {
    let stored: Cached<Summary> = store.setting(STATUS_CACHE).await.ok()??;
    (stored.reader >= READER_VERSION).then_some(stored.summary)
}

/// The name of a campaign's site, and its summary if it is at rest. It need not be loaded to tell those.
pub async fn at_a_glance(dir: &Path) -> Result<(String, Option<Summary>)> {
    if imported::is_imported(dir) {
        let runs = Imported::read(dir)?.runs.iter().map(results::imported::state).collect();
        return Ok((
            imported::SITE.to_owned(),
            Some(Summary {
                tally: CountsByKind { runs, ..CountsByKind::default() },
                failures: Vec::new(),
                search_goes_on: None,
            }),
        ));
    }
    let store = Store::open(dir).await?;
    let glance = (store.study().await?.site, cached(&store).await);
    store.close().await.map(|()| glance)
}

impl Campaign {
    /// The campaign as it stands on its site. While another process holds it, or it is read-only, nothing is stored.
    pub async fn refreshed(dir: &Path, command: &str) -> Result<(Self, Watcher)> {
        let mut campaign = Self::open(dir, Access::best_available(dir, command)).await?;
        let mut watcher = Watcher::default();
        let mut outcome = campaign.settle(&mut watcher).await;
        if outcome.is_ok() {
            outcome = Collector::default().collect(&mut campaign, false).await;
        }
        watcher.trouble = outcome.err().or(watcher.trouble);
        Ok((campaign, watcher))
    }

    pub fn jobs(&self, watcher: &Watcher) -> Vec<Job> {
        let mut jobs = Vec::new();
        for batch in self.ledger.batches.values().filter(|batch| batch.is_open()) {
            let Ok(scheduler) = scheduler::named(&batch.scheduler) else { continue };
            let job = |listed: &Listed| {
                let (state, reason) = match &listed.phase {
                    Phase::Waiting(reason) => (State::Queued, reason.clone()),
                    Phase::Running => (State::Running, None),
                    Phase::Suspended => (State::Running, Some("suspended".to_owned())),
                    Phase::Ended(_) => return None,
                };
                Some(Job { id: scheduler.job_name(listed), state, reason })
            };
            jobs.extend(watcher.seen.queue.get(&batch.number).into_iter().flatten().filter_map(job));
        }
        jobs
    }

    /// Counts all prerequisites, and the `counted` runs.
    pub fn tally(&self, repeats: &Repeats, counted: impl Fn(Slot) -> bool) -> CountsByKind {
        let (graph, standings) = (&self.plan.graph, self.standings());
        let of_kind = |kind: StepKind| {
            let indices =
                graph.prerequisite_indices().filter(|index| graph.prerequisite(*index).kind == kind);
            indices.map(|index| standings.of_prerequisite(index).0).collect()
        };
        let runs = graph.runs(repeats).filter(|(_, slot)| counted(*slot));
        CountsByKind {
            prepared: of_kind(StepKind::Prepare),
            builds: of_kind(StepKind::Build),
            runs: runs.map(|(point, slot)| standings.of_wanted_run(repeats, point, slot.repeat).0).collect(),
        }
    }

    /// The summary is also stored, if no look at the site could change it. Any later change removes it.
    pub async fn summarize(&self, repeats: &Repeats) -> Result<Summary> {
        let summary = Summary {
            tally: self.tally(repeats, |_| true),
            failures: self.failures(repeats, |_| true)?,
            search_goes_on: match self.plan.history() {
                Some(history) => history.tracking().map(|tracking| !tracking.inquiry.is_finished),
                None => {
                    self.plan.has_search().then(|| !self.stored.searches.iter().all(|it| it.is_confirming()))
                }
            },
        };
        let CountsByKind { prepared, builds, runs } = &summary.tally;
        // A lost attempt may yet turn out to have finished.
        let may_change = |state: State| state.is_live() || state == State::Lost;
        let is_at_rest = [prepared, builds, runs].iter().all(|counts| counts.of(may_change) == 0)
            && self.ledger.is_idle()
            && !self.ledger.attempts.values().any(|attempt| self.ledger.is_away(attempt));
        if is_at_rest
            && let Some(writable) = self.writable()
            && cached(&self.store).await.as_ref() != Some(&summary)
        {
            let text = serde_json::to_string(&Cached { reader: READER_VERSION, summary: &summary }).ok();
            writable.write(Writes { settings: &[(STATUS_CACHE, text)], ..Writes::default() }).await?;
        }
        Ok(summary)
    }
}
