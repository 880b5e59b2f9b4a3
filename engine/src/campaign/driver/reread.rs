//! Corrects the stored values of runs that an earlier scalerun read, once a built-in parser has been mended.
//!
//! The version of the reading code is no part of the analysis key. So a run stands as it was read until its
//! output has been read again, and stays so for good if that output is gone.

use std::collections::HashMap;

use super::collect::{self, AT_ONCE};
use crate::campaign::Campaign;
use crate::error::Result;
use crate::model::ledger::{Attempt, Change};
use crate::model::measure::{Reading, Warning};
use crate::results;

const NOT_READ_AGAIN: &str = "not_read_again";

impl Campaign {
    /// This does nothing without the lease.
    pub async fn reread(&mut self) -> Result<()> {
        if self.writable().is_none() || !self.plan.has_built_in_readers() {
            return Ok(());
        }
        for ids in results::outdated(&self.plan.graph, &self.ledger, self.analysis).chunks(AT_ONCE) {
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
                let fresh =
                    crate::evaluation::read_output(&self.plan, point, record, &outputs, &self.dir).await?;
                let reading = match stored.remove(id) {
                    Some(stored) if stored.problems.is_empty() => unless_values_are_lost(fresh, stored),
                    _ => fresh,
                };
                let verdict = Some(collect::verdict(self.analysis, &reading));
                changes.push(Change::Attempt(Attempt { verdict, ..attempt.clone() }));
                readings.push((*id, reading));
            }
            self.commit_with(changes, Vec::new(), &readings).await?;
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
    let unreadable = fresh.problems.iter().find(|problem| !fresh.failed_checks.contains(problem));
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
