//! From a plan for a batch to the batch itself: its attempts, and the jobs that it must wait for.

use std::collections::BTreeSet;

use super::packing::BatchPlan;
use super::ready::Work;
use crate::model::ledger::{Attempt, AttemptId, Batch, Change, Ledger, NO_QUEUE, Task};
use crate::model::state::State;
use crate::model::step::StepKind;
use crate::plan::Plan;

/// A batch that is about to be submitted.
#[derive(Clone, Debug)]
pub struct NewBatch {
    pub batch: Batch,
    /// There is one for each piece of the plan's work, in its order.
    pub attempts: Vec<Attempt>,
    pub plan: BatchPlan,
    /// The numbers of the batches that must end before it starts.
    pub after: BTreeSet<u32>,
}

impl NewBatch {
    /// What must be committed before it is submitted.
    pub fn intent(&self) -> Vec<Change> {
        let attempts = self.attempts.iter().cloned().map(Change::Attempt);
        [Change::Batch(self.batch.clone())].into_iter().chain(attempts).collect()
    }
}

pub struct Batcher<'a> {
    pub plan: &'a Plan,
    pub ledger: &'a Ledger,
    pub campaign_id: &'a str,
    /// The campaign's folder on the site, unless that is its folder here.
    pub workplace: Option<&'a str>,
    /// How many steps run side by side where there is no queue.
    pub lanes: u32,
}

impl Batcher<'_> {
    fn scheduler(&self, work: &Work) -> &'static str {
        if self.plan.is_queued(work.node) { self.plan.study.site.scheduler.name } else { NO_QUEUE }
    }

    /// The attempt that stands for each step that this one needs, directly or through others.
    fn needs(&self, work: &Work) -> impl Iterator<Item = Option<&Attempt>> {
        let graph = &self.plan.graph;
        graph
            .all_needs([work.node])
            .into_iter()
            .map(|need| self.ledger.counting(graph.slot_of_prerequisite(need)))
    }

    /// Whether a step can be submitted now: all that it needs is done, or is in a job that its own can wait for.
    pub fn can_submit(&self, work: &Work) -> bool {
        let can_be_awaited = |need: &Attempt| {
            let batch = &self.ledger.batches[&need.id.batch];
            need.state.is_live()
                && need.withdrawn.is_none()
                && !self.ledger.is_doomed(need)
                && batch.job.is_some()
                && batch.scheduler == self.scheduler(work)
                && batch.workplace.as_deref() == self.workplace
        };
        self.needs(work)
            .all(|need| need.is_some_and(|need| need.state == State::Succeeded || can_be_awaited(need)))
    }

    /// `nonce` is random, and tells the batch from one of the same number in a copy of the campaign.
    pub fn make(&self, plan: BatchPlan, nonce: u32) -> NewBatch {
        let number = self.ledger.next_batch();
        let first = plan.work().next();
        let mut batch = Batch {
            number,
            token: format!("scalerun-{}-{number}-{:06x}", self.campaign_id, nonce >> 8),
            kind: first.map_or(StepKind::Run, |work| work.slot.kind),
            scheduler: first.map_or(NO_QUEUE, |work| self.scheduler(work)).to_owned(),
            workplace: self.workplace.map(str::to_owned),
            job: None,
            lanes: if plan.allocation.is_some() { 1 } else { self.lanes },
            tasks: Vec::new(),
        };
        let mut attempts = Vec::new();
        for (task, pack) in (0..).zip(&plan.packs) {
            let start = attempts.len() as u32;
            let attempt = |(step, work)| self.attempt(AttemptId { batch: number, step }, task, work);
            attempts.extend((start..).zip(pack).map(attempt));
            batch.tasks.push(Task { steps: start..attempts.len() as u32, ..Task::default() });
        }
        let after = if batch.is_queued() {
            let needs = attempts.iter().flat_map(|attempt| &attempt.needs);
            needs.filter(|need| self.ledger.attempts[need].state.is_live()).map(|need| need.batch).collect()
        } else {
            // Without a queue, only this keeps measured runs away from builds and from each other.
            let earlier =
                self.ledger.batches.values().filter(|earlier| earlier.is_open() && !earlier.is_queued());
            earlier.map(|earlier| earlier.number).collect()
        };
        NewBatch { batch, attempts, plan, after }
    }

    /// Has a batch wait for those before it. They wait for each other, unless they were queued at once, of which there are
    /// at most `links`. A few more are named in case one is cancelled.
    pub fn chain(&self, new: &mut NewBatch, links: usize) {
        const SPARE: usize = 8;
        let is_before = |earlier: &&Batch| earlier.is_open() && earlier.scheduler == new.batch.scheduler;
        let latest = self.ledger.batches.values().rev().filter(is_before).take(links + SPARE);
        new.after.extend(Vec::from_iter(latest.map(|earlier| earlier.number)));
    }

    fn attempt(&self, id: AttemptId, task: u32, work: &Work) -> Attempt {
        let needs: Vec<&Attempt> = self.needs(work).flatten().collect();
        let generations =
            self.ledger.history(work.slot).map(|earlier| earlier.generation + u32::from(earlier.superseded));
        Attempt {
            id,
            task,
            slot: work.slot,
            state: State::Queued,
            generation: generations.max().unwrap_or(0),
            superseded: false,
            stale: None,
            stands_in: false,
            reason: None,
            exit_code: None,
            timeout_ms: work.timeout.map(|timeout| timeout.as_millis() as u64),
            may_be_cut_short: work.may_be_cut_short,
            memory: work.memory,
            needs: needs.iter().map(|need| need.id).collect(),
            needs_were_met: !needs.is_empty() && needs.iter().all(|need| need.state == State::Succeeded),
            withdrawn: None,
            suspect: false,
            fetched: false,
            verdict: None,
        }
    }
}
