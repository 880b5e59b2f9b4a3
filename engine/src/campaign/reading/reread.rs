//! Corrects the stored values of runs that an earlier scalerun read, once a built-in parser has been mended.
//!
//! The version of the reading code is no part of the analysis key. So a run stands as it was read until its
//! output has been read again, and stays so for good if that output is gone.

use std::collections::HashMap;
use std::path::Path;

use super::{READER_VERSION, compute};
use crate::campaign::Campaign;
use crate::campaign::collect::{self, AT_ONCE};
use crate::error::Result;
use crate::model::ledger::{Attempt, AttemptId, Change};
use crate::model::measure::{Reading, Warning};
use crate::plugin::manifest::Parser;
use crate::store;
use crate::store::lease::Lease;

/// `None` if another process holds the campaign, or it is read-only.
pub fn lease_if_free(dir: &Path, command: &str) -> Option<Lease> {
    let database = dir.join(store::DATABASE);
    if database.exists() && rustix::fs::access(&database, rustix::fs::Access::WRITE_OK).is_err() {
        return None;
    }
    Lease::try_take(dir, command, false).ok()?.ok()
}

impl Campaign {
    /// Opens a campaign to show its results, which are corrected first if need be. Also returns how many runs
    /// could not be looked at again because the campaign cannot be written to.
    pub async fn open_corrected(dir: &Path) -> Result<(Self, usize)> {
        let campaign = Self::open(dir, None).await?;
        let outdated = campaign.outdated().len();
        if outdated == 0 {
            return Ok((campaign, 0));
        }
        let Some(lease) = lease_if_free(dir, "results") else { return Ok((campaign, outdated)) };
        // Another process may have written between the first look and the lease.
        let mut campaign = Self::open(dir, Some(lease)).await?;
        // A full disk must not keep anyone from the stored results.
        let left = if campaign.reread().await.is_ok() { 0 } else { campaign.outdated().len() };
        campaign.release();
        Ok((campaign, left))
    }

    fn outdated(&self) -> Vec<AttemptId> {
        let analyze = &self.plan.study.analyze;
        let mut parsers =
            self.plan.plugins.values().filter_map(|(plugin, _)| plugin.manifest.parser.as_ref());
        let is_read_by_scalerun =
            !(analyze.rules.is_empty() && analyze.computed.is_empty() && analyze.checks.is_empty())
                || parsers.any(|parser| !matches!(parser, Parser::Command(_)));
        if !is_read_by_scalerun {
            return Vec::new();
        }
        let is_outdated = |attempt: &&Attempt| {
            let verdict = attempt.verdict.as_ref();
            verdict
                .is_some_and(|verdict| verdict.reader < READER_VERSION && verdict.analysis == self.analysis)
                && self.point_of(attempt.slot).is_some()
        };
        self.ledger.attempts.values().filter(is_outdated).map(|attempt| attempt.id).collect()
    }

    /// Does nothing without the lease.
    pub async fn reread(&mut self) -> Result<()> {
        if !self.is_writable() {
            return Ok(());
        }
        for ids in self.outdated().chunks(AT_ONCE) {
            let records = self.store.records(ids).await?;
            let mut stored = self.store.readings(ids, self.analysis).await?;
            let (mut changes, mut readings) = (Vec::new(), Vec::new());
            for id in ids {
                let (attempt, outputs) = (&self.ledger.attempts[id], self.outputs(*id));
                let Some((point, record)) = self.point_of(attempt.slot).zip(records.get(id)) else {
                    continue;
                };
                if collect::shortfall(&outputs, record).is_some() {
                    continue;
                }
                let fresh = super::read_output(&self.plan, point, record, &outputs, &self.dir).await?;
                let reading = match stored.remove(id) {
                    Some(stored) if stored.problems.is_empty() => unless_values_are_lost(fresh, stored),
                    _ => fresh,
                };
                let verdict = Some(collect::verdict(self.analysis, &reading));
                changes.push(Change::Attempt(Attempt { verdict, ..attempt.clone() }));
                readings.push((*id, reading));
            }
            self.commit_with(changes, &[], &readings).await?;
        }
        Ok(())
    }
}

/// A valid run keeps its values if some can no longer be read, since files may have been removed meanwhile.
fn unless_values_are_lost(fresh: Reading, mut stored: Reading) -> Reading {
    let mut surplus: HashMap<&str, isize> = HashMap::new();
    fresh.values.iter().for_each(|value| *surplus.entry(&value.metric).or_default() += 1);
    stored.values.iter().for_each(|value| *surplus.entry(&value.metric).or_default() -= 1);
    let lost = stored.values.iter().find(|value| surplus[value.metric.as_str()] < 0);
    let unreadable = fresh.problems.iter().find(|problem| !compute::is_failed_check(problem));
    let why = match (unreadable, lost) {
        (Some(problem), _) => problem.clone(),
        (None, Some(value)) => format!("values of `{}` are missing", value.metric),
        (None, None) => return fresh,
    };
    let message = format!("an earlier scalerun read these values, and they could not be read again: {why}");
    stored.warnings.retain(|warning| warning.code != NOT_READ_AGAIN);
    stored.warnings.push(Warning::new(NOT_READ_AGAIN, message));
    Reading { reader: fresh.reader, ..stored }
}

const NOT_READ_AGAIN: &str = "not_read_again";
