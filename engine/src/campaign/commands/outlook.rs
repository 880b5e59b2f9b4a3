//! What a campaign is running now, and about how long its jobs have left.

use std::collections::HashMap;

use crate::campaign::Campaign;
use crate::campaign::driver::watch::{Watcher, now};
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::ledger::Attempt;
use crate::model::state::State;
use crate::model::value::{Params, describe};

/// The latest finished runs tell enough, and a large campaign's records take long to load.
const RECORDS_READ: usize = 2000;
const POINTS_NAMED: usize = 3;

pub struct Outlook {
    pub running: Vec<Params>,
    /// The time that the submitted runs still need, without any wait in a queue. It is unknown until one has succeeded.
    pub seconds_left: Option<f64>,
}

impl Outlook {
    pub const AT_REST: Self = Self { running: Vec::new(), seconds_left: Some(0.0) };
}

/// Gives `running threads=2; threads=4`, or nothing where there is no point to name.
pub fn in_words(running: &[Params]) -> Option<String> {
    let names = running.iter().filter(|params| !params.is_empty()).map(describe);
    let names = crate::analysis::words::some_of(Vec::from_iter(names).into_iter(), POINTS_NAMED);
    (!names.is_empty()).then(|| crate::analysis::words::printable(&format!("running {names}")))
}

fn mean(times: &[f64]) -> Option<f64> {
    (!times.is_empty()).then(|| times.iter().sum::<f64>() / times.len() as f64)
}

impl Campaign {
    fn live_runs(&self) -> impl Iterator<Item = &Attempt> {
        self.ledger.live().filter(|attempt| attempt.slot.is_run() && attempt.withdrawn.is_none())
    }

    /// The parameters of each run that has started and not ended.
    pub fn running(&self) -> Vec<Params> {
        let started = self.live_runs().filter(|attempt| attempt.state == State::Running);
        let points = started.filter_map(|attempt| self.plan.point(*self.points.get(&attempt.slot.key)?).ok());
        points.map(|setting| setting.params.clone()).collect()
    }

    /// A run is expected to take as long as its point's finished runs did, or else as long as the others.
    pub async fn outlook(&self, watcher: &Watcher) -> Result<Outlook> {
        if self.ledger.live().next().is_none() {
            return Ok(Outlook::AT_REST);
        }
        let has_succeeded =
            |it: &&Attempt| it.state == State::Succeeded && self.points.contains_key(&it.slot.key);
        let finished =
            Vec::from_iter(self.ledger.attempts.values().rev().filter(has_succeeded).take(RECORDS_READ));
        let stored = self.store.records(&Vec::from_iter(finished.iter().map(|attempt| attempt.id))).await?;
        let mut times: HashMap<Digest, Vec<f64>> = HashMap::new();
        for attempt in finished {
            let record = stored.get(&attempt.id).or(self.unstored.get(&attempt.id));
            let seconds = record.and_then(|record| Some(record.end.as_ref()?.time - record.started));
            times.entry(attempt.slot.key).or_default().extend(seconds);
        }
        let usual = mean(&Vec::from_iter(times.values().filter_map(|own| mean(own))));
        let mut by_job: HashMap<_, f64> = HashMap::new();
        for attempt in self.live_runs() {
            let job = (attempt.id.batch, attempt.task);
            let expected = times.get(&attempt.slot.key).and_then(|own| mean(own)).or(usual).unwrap_or(0.0);
            let record = watcher.seen.journals.get(&job).and_then(|it| it.records.get(&attempt.id.step));
            let spent = record.map_or(0.0, |record| now() - record.started).max(0.0);
            let lanes = self.ledger.batches.get(&job.0).map_or(1, |batch| batch.lanes.max(1));
            *by_job.entry(job).or_default() += (expected - spent).max(0.0) / f64::from(lanes);
        }
        // As many jobs are taken to run side by side as do now.
        let has_started = |job: &&(u32, u32)| watcher.seen.journals.get(*job).is_some_and(|it| it.progressed);
        let side_by_side = by_job.keys().filter(has_started).count().max(1) as f64;
        let longest = by_job.values().copied().fold(0.0, f64::max);
        let left = longest.max(by_job.values().sum::<f64>() / side_by_side);
        Ok(Outlook { running: self.running(), seconds_left: usual.map(|_| left.ceil()) })
    }
}
