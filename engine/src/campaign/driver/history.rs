//! Giving a history its next round, and remembering which of its changes have been reported.

use crate::analysis::history::Change;
use crate::campaign::Campaign;
use crate::decide::history;
use crate::decide::ready::RunRequest;
use crate::error::{Result, count};
use crate::model::history::{Commit, History};

impl Campaign {
    async fn take_history(&mut self, history: History) -> Result<()> {
        let mut stored = self.stored.clone();
        stored.history = Some(history);
        self.take_in(stored).await
    }

    /// Returns a sentence if the history had to start anew.
    pub async fn restart_outdated_history(&mut self, request: &RunRequest) -> Result<Option<String>> {
        let Some(history) = history::restarted(&self.plan, &self.ledger, request)? else { return Ok(None) };
        self.take_history(history).await?;
        Ok(Some("The earlier rounds measured something else, so this starts with the first.".to_owned()))
    }

    /// Stores what follows from the round that has ended. Returns a sentence about the next one, if there is one.
    pub async fn advance_history(&mut self) -> Result<Option<String>> {
        let Some(before) = self.plan.history().filter(|it| it.closed_and_open().1.is_some()) else {
            return Ok(None);
        };
        let Some(history) = history::advanced(before, &self.datasets().await?) else { return Ok(None) };
        let news = history.closed_and_open().1.map(|round| {
            let number = history.rounds.len() - history.tracking().map_or(0, |it| it.inquiry.first_round);
            let repeats = count(round.trials.iter().map(|trial| trial.repeats.len()).sum(), "run");
            let purpose = match round.suspects.len() {
                0 => String::new(),
                steps => format!(", to confirm {}", count(steps, "step")),
            };
            format!(
                "Round {number}: {repeats} of each point, over {}{purpose}.",
                count(round.trials.len(), "commit")
            )
        });
        self.take_history(history).await.map(|()| news)
    }

    /// A commit that a rebase or a new message has given another hash is still the one that was reported.
    fn is_same_commit(&self, old: &Commit, new: &Commit) -> bool {
        let tracking = self.stored.history.as_ref().and_then(History::tracking);
        let is_gone = tracking.and_then(|it| it.commit(&old.hash)).is_none_or(|known| known.is_gone);
        let is_alike = (old.date == new.date && old.subject == new.subject) || old.tree == new.tree;
        old.hash == new.hash || (is_gone && is_alike)
    }

    pub fn has_reported(&self, change: &Change) -> bool {
        self.stored.reported.iter().any(|old| self.is_same_commit(old, &change.commit))
    }

    /// A rewritten commit takes its original's place, so that the original excuses no later commit with those files.
    pub async fn mark_reported(&mut self, changes: &[Change]) -> Result<()> {
        let mut reported = self.stored.reported.clone();
        for change in changes {
            reported.retain(|old| !self.is_same_commit(old, &change.commit));
            reported.push(change.commit.clone());
        }
        self.stored.reported = reported;
        self.store_study().await
    }
}
