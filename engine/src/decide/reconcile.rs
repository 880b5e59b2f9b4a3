//! From what we believe and what the site shows, to what we now believe and what to do. Pure.
//!
//! The changes are committed before the actions are taken, and an action is asked for again until its
//! effect is seen, so a crash between any two loses nothing.

use std::collections::BTreeMap;

use super::outcome::describe_ending;
use crate::model::ledger::{Attempt, AttemptId, Batch, Change, Ledger, Task, TaskId, Withdrawal};
use crate::model::observation::{Ending, Listed, Observation, Phase};
use crate::model::records::{Control, Journal};
use crate::model::state::State;
use crate::plan::Plan;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    /// Make sure that a task which seems gone can start nothing more.
    Fence(TaskId),
    /// End a task whose remaining steps nobody wants.
    Stop(TaskId, String),
    /// Take a copy of a task out of the queue, if it is still waiting there.
    Dequeue(TaskId, String),
    /// Keep one step from starting, or end it.
    Drop(AttemptId),
}

/// How many seconds the last records of a fenced job from a queue may take to show on a shared disk.
pub fn grace(plan: &Plan) -> f64 {
    (plan.study.site.poll * 2).as_secs_f64().clamp(2.0, 20.0)
}

pub fn reconcile(ledger: &Ledger, seen: &Observation, grace: f64) -> (Vec<Change>, Vec<Action>) {
    let (mut changes, mut actions) = (Vec::new(), Vec::new());
    let (no_journal, no_control) = (Journal::default(), Control::default());
    for batch in ledger.batches.values() {
        let queue = seen.by_task(batch.number);
        let first_listed = seen.queue.get(&batch.number).and_then(|listed| listed.first());
        let mut updated =
            Batch { job: batch.job.clone().or_else(|| Some(first_listed?.job.clone())), ..batch.clone() };
        for (index, task) in (0..).zip(&mut updated.tasks) {
            let id = (batch.number, index);
            let mut review = Review {
                ledger,
                id,
                is_queued: batch.is_queued(),
                journal: seen.journals.get(&id).unwrap_or(&no_journal),
                control: seen.controls.get(&batch.number).unwrap_or(&no_control),
                attempts: BTreeMap::new(),
                changes: &mut changes,
                actions: &mut actions,
            };
            review.take_records();
            if let Some(queue) = &queue {
                let listed = queue.get(&index).map(Vec::as_slice).unwrap_or_default();
                review.dequeue_copies(task, listed);
                if !task.closed
                    && review.is_over(task, listed, seen, if batch.is_queued() { grace } else { 0.0 })
                {
                    review.close(task, batch.job.is_some() || first_listed.is_some());
                }
            }
            review.finish(task);
        }
        if updated != *batch {
            changes.push(Change::Batch(updated));
        }
    }
    (changes, actions)
}

/// What one look changes about one task.
struct Review<'a> {
    ledger: &'a Ledger,
    id: TaskId,
    is_queued: bool,
    journal: &'a Journal,
    control: &'a Control,
    /// The attempts changed so far, by step; `None` for one that is released.
    attempts: BTreeMap<u32, Option<Attempt>>,
    changes: &'a mut Vec<Change>,
    actions: &'a mut Vec<Action>,
}

impl Review<'_> {
    fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.ledger
            .of_task(self.id)
            .filter_map(|attempt| self.attempts.get(&attempt.id.step).map_or(Some(attempt), Option::as_ref))
    }

    fn stored(&self, step: u32) -> Option<Attempt> {
        self.ledger
            .attempts
            .get(&AttemptId { batch: self.id.0, step })
            .filter(|attempt| attempt.task == self.id.1)
            .cloned()
    }

    fn set(&mut self, attempt: Attempt) {
        self.attempts.insert(attempt.id.step, Some(attempt));
    }

    /// Cancels or releases an attempt that can no longer start.
    fn let_go(&mut self, attempt: &Attempt) {
        let cancelled = attempt.withdrawn == Some(Withdrawal::Cancel);
        self.attempts
            .insert(attempt.id.step, cancelled.then(|| attempt.ended(State::Cancelled, "cancelled")));
    }

    fn take_records(&mut self) {
        for (step, record) in &self.journal.records {
            let Some(attempt) = self.stored(*step) else { continue };
            match attempt.concluded(record) {
                Some(concluded) if attempt.state.is_live() => self.set(concluded),
                Some(late)
                    if attempt.state == State::Lost && !attempt.suspect && late.state == State::Succeeded =>
                {
                    let retries = self
                        .ledger
                        .current(attempt.slot)
                        .filter(|retry| retry.state.is_live() && !attempt.superseded);
                    self.changes.extend(retries.map(|retry| {
                        Change::Attempt(Attempt { withdrawn: Some(Withdrawal::Release), ..retry.clone() })
                    }));
                    self.set(Attempt { fetched: false, ..late });
                }
                None if attempt.state == State::Queued => {
                    self.set(Attempt { state: State::Running, ..attempt })
                }
                _ => {}
            }
        }
        for step in self.journal.unbuilt.union(&self.control.dropped) {
            match self.stored(*step).filter(|attempt| attempt.state == State::Queued) {
                Some(attempt) if attempt.needs_were_met && attempt.withdrawn.is_none() => {
                    self.set(attempt.ended(State::Lost, "the folder of a step that it needs is gone"))
                }
                Some(attempt) => self.let_go(&attempt),
                None => {}
            }
        }
    }

    /// A task runs once. A copy that still waits, requeued or submitted twice, would only waste its nodes.
    fn dequeue_copies(&mut self, task: &mut Task, listed: &[&Listed]) {
        let is_waiting = |listed: &&&Listed| matches!(listed.phase, Phase::Waiting(_));
        if !task.started && !task.closed {
            return;
        }
        for copy in listed.iter().filter(is_waiting) {
            self.actions.push(Action::Dequeue(self.id, copy.job.clone()));
            if listed.len() == 1 && !task.closed {
                task.ending = task.ending.max(Some(Ending::Requeued));
            }
        }
    }

    /// Whether the task can do nothing more. While it can, this asks for the actions that it needs.
    fn is_over(&mut self, task: &mut Task, listed: &[&Listed], seen: &Observation, grace: f64) -> bool {
        let alive: Vec<&&Listed> = listed.iter().filter(|listed| listed.is_alive()).collect();
        if !alive.is_empty() {
            self.withdraw(alive.into_iter().map(|listed| listed.job.clone()).collect());
            return false;
        }
        let ended = listed
            .iter()
            .filter_map(|listed| if let Phase::Ended(ending) = listed.phase { Some(ending) } else { None });
        // Beside a copy that did the work, one that we took out of the queue says nothing.
        let ended = ended.filter(|ending| listed.len() == 1 || *ending != Ending::Cancelled);
        task.ending = ended.chain(seen.endings.get(&self.id).copied()).max().max(task.ending);
        if self.journal.complete {
            return true;
        }
        let Some(claimed) = self.control.fenced.get(&self.id.1) else {
            self.actions.push(Action::Fence(self.id));
            return false;
        };
        let fenced_at = *task.fenced_at.get_or_insert(seen.now);
        // Only a step that was cut short against our will has a verdict to wait for.
        let awaits_verdict = self.is_queued
            && task.ending.is_none()
            && self.attempts().any(|attempt| attempt.state == State::Running && attempt.withdrawn.is_none());
        let grace = if awaits_verdict { grace.max(seen.accounting_lag) } else { grace };
        !claimed || (seen.now - fenced_at).abs() >= grace
    }

    /// Stops the jobs if nobody wants any of their remaining steps, and else drops the withdrawn ones.
    fn withdraw(&mut self, jobs: Vec<String>) {
        let live = || self.attempts().filter(|attempt| attempt.state.is_live());
        let is_unwanted = |attempt: &Attempt| attempt.withdrawn.is_some() || self.ledger.is_doomed(attempt);
        let actions: Vec<Action> = if live().next().is_some() && live().all(is_unwanted) {
            jobs.into_iter().map(|job| Action::Stop(self.id, job)).collect()
        } else {
            live()
                .filter(|attempt| attempt.withdrawn.is_some())
                .map(|attempt| Action::Drop(attempt.id))
                .collect()
        };
        self.actions.extend(actions);
    }

    fn close(&mut self, task: &mut Task, was_accepted: bool) {
        task.closed = true;
        let ending = task.ending.or((self.journal.signalled && !self.is_queued).then_some(Ending::Cancelled));
        let attempts: Vec<Attempt> = self.attempts().cloned().collect();
        let (waiting, began): (Vec<Attempt>, Vec<Attempt>) =
            attempts.into_iter().partition(|attempt| attempt.state == State::Queued);
        for attempt in began.iter().filter(|attempt| attempt.state == State::Running) {
            self.set(attempt.cut_short(ending, began.len() == 1));
        }
        for attempt in waiting {
            match ending {
                _ if attempt.withdrawn.is_some() || self.ledger.is_doomed(&attempt) => self.let_go(&attempt),
                Some(Ending::Cancelled) => self.set(attempt.ended(State::Cancelled, describe_ending(ending))),
                // A job that achieves nothing must use up retries, or it would be submitted for ever.
                _ if was_accepted
                    && !self.journal.progressed
                    && !self.control.dropped.iter().any(|step| task.steps.contains(step)) =>
                {
                    self.set(attempt.ended(State::Lost, describe_ending(ending)));
                }
                _ => self.let_go(&attempt),
            }
        }
        if ending == Some(Ending::OutOfMemory)
            && self.attempts().all(|attempt| attempt.state != State::OutOfMemory)
        {
            self.blame_memory(&began);
        }
    }

    /// A scheduler blames the job, and a step may return 0 although one of its processes was killed.
    fn blame_memory(&mut self, began: &[Attempt]) {
        let suspects: Vec<&Attempt> = began
            .iter()
            .filter(|attempt| matches!(attempt.state, State::Succeeded | State::Failed))
            .collect();
        match suspects.as_slice() {
            [only] => self.set(only.out_of_memory()),
            several => several.iter().for_each(|attempt| {
                self.set(Attempt {
                    suspect: true,
                    verdict: None,
                    ..attempt.ended(State::Lost, "it shared a job that ran out of memory")
                });
            }),
        }
    }

    fn finish(self, task: &mut Task) {
        let has_news = !self.attempts.is_empty() || !task.started;
        if has_news && let Some(job) = &self.journal.job {
            task.started = true;
            self.changes.push(Change::Job(self.id, job.clone()));
        }
        for (step, attempt) in self.attempts {
            let id = AttemptId { batch: self.id.0, step };
            self.changes.extend(
                self.journal.records.get(&step).map(|record| Change::Record(id, Box::new(record.clone()))),
            );
            self.changes.push(attempt.map_or(Change::Release(id), Change::Attempt));
        }
    }
}
