//! A simulated scheduler and its jobs, which misbehave in all the ways that real ones do.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;
use std::rc::Rc;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::decide::batch::NewBatch;
use crate::decide::reconcile::Action;
use crate::model::ledger::{Attempt, AttemptId, Ledger, TaskId};
use crate::model::observation::{Ending, Listed, Observation, Phase};
use crate::model::step::Slot;

/// How one try at a step goes wrong by itself.
#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    Fails,
    TimesOut,
    RunsOutOfMemory,
    /// The scheduler ends the whole job, and only it knows why.
    IsKilledForMemory,
}

struct SimulatedJob {
    id: String,
    task: TaskId,
    new: Rc<NewBatch>,
    phase: Phase,
    /// It has claimed its task, and goes on even if the scheduler forgets it.
    working: bool,
    listed: bool,
    next: u32,
    current: Option<Attempt>,
}

#[derive(Default)]
pub struct Cluster {
    jobs: Vec<SimulatedJob>,
    claimed: BTreeSet<TaskId>,
    stopped: BTreeSet<TaskId>,
    taken: BTreeSet<AttemptId>,
    cancelled: BTreeSet<AttemptId>,
    pub built: BTreeSet<AttemptId>,
    journals: BTreeMap<TaskId, String>,
    controls: BTreeMap<u32, String>,
    /// Submissions that timed out, and land later.
    pub in_flight: Vec<Rc<NewBatch>>,
    /// What each step's next tries meet. A step with none left succeeds, unless it is `broken`.
    pub mishaps: HashMap<Slot, Vec<Mishap>>,
    pub broken: BTreeSet<Slot>,
    /// What really happened, in order: each start (`false`), and each success (`true`).
    pub history: Vec<(Slot, bool)>,
}

impl Cluster {
    pub fn land(&mut self, new: &Rc<NewBatch>) -> String {
        let id = self.jobs.len().to_string();
        for (task, steps) in (0..).zip(&new.batch.tasks) {
            self.jobs.push(SimulatedJob {
                id: id.clone(),
                task: (new.batch.number, task),
                new: new.clone(),
                phase: Phase::Waiting(None),
                working: false,
                listed: true,
                next: steps.steps.start,
                current: None,
            });
        }
        id
    }

    pub fn is_busy(&self) -> bool {
        self.jobs.iter().any(|job| job.working || (job.listed && !matches!(job.phase, Phase::Ended(_))))
    }

    fn may_start(&self, job: &SimulatedJob) -> bool {
        let is_over = |other: &SimulatedJob| matches!(other.phase, Phase::Ended(_));
        self.jobs.iter().filter(|other| job.new.after.contains(&other.task.0)).all(is_over)
    }

    /// One job takes one step, or with `faults` something goes wrong with it.
    pub fn tick(&mut self, random: &mut ChaCha8Rng, faults: bool) {
        if let Some(new) = self.in_flight.pop_if(|_| random.random_bool(0.1)) {
            self.land(&new);
        }
        let active = Vec::from_iter(
            (0..self.jobs.len()).filter(|index| self.jobs[*index].listed || self.jobs[*index].working),
        );
        if active.is_empty() {
            return;
        }
        let index = active[random.random_range(0..active.len())];
        let may_start = self.may_start(&self.jobs[index]);
        let job = &mut self.jobs[index];
        match (random.random_range(0..if faults { 80 } else { 1 }), &job.phase) {
            (1, Phase::Running | Phase::Waiting(_)) => {
                (job.phase, job.working) = (Phase::Ended(Ending::Preempted), false)
            }
            (2, Phase::Running) => job.phase = Phase::Ended(Ending::NodeFailure),
            (3, Phase::Running) => (job.phase, job.working) = (Phase::Waiting(None), false),
            (4, _) => (job.listed, job.phase) = (false, Phase::Ended(Ending::Failed)),
            (5, Phase::Running | Phase::Waiting(_)) => {
                (job.phase, job.working) = (Phase::Ended(Ending::Cancelled), false)
            }
            _ if job.working => self.work(index),
            (_, Phase::Waiting(_)) if !may_start => {}
            (_, Phase::Waiting(_)) if self.claimed.insert(job.task) => {
                (job.phase, job.working) = (Phase::Running, true);
                self.journals.insert(job.task, "hello - node\n".to_owned());
            }
            (_, Phase::Waiting(_) | Phase::Running | Phase::Suspended) => {
                job.phase = Phase::Ended(Ending::Completed)
            }
            (_, Phase::Ended(_)) => job.listed = random.random_bool(0.7),
        }
    }

    /// Takes a job one step further, as templates/job/lane.sh does.
    fn work(&mut self, index: usize) {
        if let Some(attempt) = self.jobs[index].current.take() {
            return self.end_step(index, &attempt);
        }
        let job = &mut self.jobs[index];
        let journal = self.journals.get_mut(&job.task).unwrap();
        if self.stopped.contains(&job.task) || job.next == job.new.batch.tasks[job.task.1 as usize].steps.end
        {
            job.working = false;
            return journal.push_str("bye - \n");
        }
        let attempt = &job.new.attempts[job.next as usize];
        job.next += 1;
        if !attempt.needs.iter().all(|need| self.built.contains(need)) {
            writeln!(journal, "unbuilt {} ", attempt.id.step).unwrap();
        } else if self.taken.insert(attempt.id) {
            writeln!(journal, "start {} 1.0", attempt.id.step).unwrap();
            self.history.push((attempt.slot, false));
            job.current = Some(attempt.clone());
        }
    }

    fn end_step(&mut self, index: usize, attempt: &Attempt) {
        let (job, step) = (&mut self.jobs[index], attempt.id.step);
        let mishap = self.mishaps.get_mut(&attempt.slot).and_then(Vec::pop);
        let (status, how) = match mishap.or(self.broken.contains(&attempt.slot).then_some(Mishap::Fails)) {
            _ if self.stopped.contains(&job.task) || self.cancelled.contains(&attempt.id) => {
                (143, "cancelled")
            }
            Some(Mishap::Fails) => (1, "exited"),
            Some(Mishap::TimesOut) => (143, "timeout"),
            Some(Mishap::RunsOutOfMemory) => (137, "memory"),
            Some(Mishap::IsKilledForMemory) => {
                (job.phase, job.working, job.listed) = (Phase::Ended(Ending::OutOfMemory), false, true);
                return;
            }
            None => {
                self.history.push((attempt.slot, true));
                self.built.insert(attempt.id);
                (0, "exited")
            }
        };
        let journal = self.journals.get_mut(&job.task).unwrap();
        writeln!(journal, "timed {step} 1.0 2.0 {status}\nend {step} 2.0 {status} {how} 0 .").unwrap();
    }

    pub fn act(&mut self, action: &Action) {
        match action {
            Action::Fence(task) => {
                self.stopped.insert(*task);
                let outcome = if self.claimed.insert(*task) { "unclaimed" } else { "claimed" };
                writeln!(self.controls.entry(task.0).or_default(), "fenced {} {outcome}", task.1).unwrap();
            }
            Action::Drop(id) if self.taken.insert(*id) => {
                writeln!(self.controls.entry(id.batch).or_default(), "dropped {}", id.step).unwrap()
            }
            Action::Drop(id) => drop(self.cancelled.insert(*id)),
            Action::Stop(task, id) | Action::Dequeue(task, id) => {
                let stops = matches!(action, Action::Stop(..));
                self.stopped.extend(stops.then_some(*task));
                for job in self.jobs.iter_mut().filter(|job| job.task == *task && job.id == *id) {
                    if matches!(job.phase, Phase::Waiting(_)) || stops && job.phase == Phase::Running {
                        (job.phase, job.working) = (Phase::Ended(Ending::Cancelled), false);
                    }
                }
            }
        }
    }

    /// Jobs go on between the look at the queue and the reading of the records.
    pub fn observe(
        &mut self,
        ledger: &Ledger,
        now: f64,
        random: &mut ChaCha8Rng,
        faults: bool,
    ) -> Observation {
        let mut seen = Observation { now, ..Observation::default() };
        seen.queue.extend(ledger.batches.keys().map(|batch| (*batch, Vec::new())));
        for job in self.jobs.iter().filter(|job| job.listed) {
            let listed = Listed { task: job.task.1, job: job.id.clone(), phase: job.phase.clone() };
            seen.queue.entry(job.task.0).or_default().push(listed);
        }
        self.tick(random, faults);
        for (batch, text) in &self.controls {
            seen.controls.entry(*batch).or_default().extend(text.as_bytes());
        }
        for (task, text) in &self.journals {
            seen.journals.entry(*task).or_default().extend(text.as_bytes());
        }
        seen
    }
}
