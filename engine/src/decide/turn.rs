//! The loop of `run` and `resume`, without its I/O: an event goes in, and the next order comes out.
//!
//! A turn is: look, reconcile, collect, submit what is due, wait. It is repeated until nothing is live and nothing is
//! due. All that matters is in the ledger, so the loop may be dropped between any two orders and begun afresh.

use std::collections::HashSet;
use std::mem;
use std::rc::Rc;
use std::time::Duration;

use super::batch::{Batcher, NewBatch};
use super::ready::{self, Due, RunRequest};
use super::reconcile::{self, Action};
use super::repeats::Repeats;
use super::submitting::{Consequence, HeldBack, QueueKnowledge, SubmissionRound};
use crate::error::{Error, Result, count};
use crate::model::allocation::Limits;
use crate::model::digest::Digest;
use crate::model::ledger::{Attempt, AttemptId, Change, Ledger, Withdrawal};
use crate::model::observation::{Observation, Submission};
use crate::model::state::State;
use crate::model::step::Slot;
use crate::plan::Plan;
use crate::spec::units;

#[derive(Clone, Copy)]
pub struct LoopOptions {
    /// Finish as soon as all is queued.
    pub detach: bool,
    /// How many steps run side by side where there is no queue.
    pub lanes: u32,
    pub max_fails: Option<u32>,
    /// Stop if a study's first runs all fail in the same way.
    pub gives_up: bool,
}

/// All that a decision may depend on, beside the loop's own state and the event.
pub struct World<'a> {
    pub plan: &'a Plan,
    pub ledger: &'a Ledger,
    pub analysis: Digest,
    pub campaign_id: &'a str,
    /// Seeds the order of runs within each round.
    pub seed: u64,
    /// The time since the loop began.
    pub now: Duration,
    /// A fresh random number.
    pub nonce: u32,
}

/// Each says which event answers it. Any may also be answered by `Failed`.
pub enum Order {
    /// Take in what `cancel` asked for, and look at the site: `Looked`. `counts_jobs` asks for the queue even if no
    /// job of ours is in it.
    Look {
        counts_jobs: bool,
    },
    /// Commit the changes, and then take the actions: `Done`.
    Apply(Vec<Change>, Vec<Action>),
    /// Fetch and read the output of what has ended: `Collected`.
    Collect,
    /// Work out how many repeats each point should have: `Counted`.
    CountRepeats,
    /// Make the site ready for jobs, and see whether the folders of these attempts are still there: `Checked`.
    Check(Vec<AttemptId>),
    /// Commit the batch's intent, put its files on the site, and submit it: `Answered`.
    Submit(Rc<NewBatch>),
    /// Commit the changes, and remove the files of this batch: `Done`.
    TakeBack(u32, Vec<Change>),
    /// Sleep for at most this long: `Done`, or `JobsEnded`.
    Wait(Duration),
    Finish,
}

pub enum Event<'a> {
    /// This also begins the loop.
    Done,
    Looked(&'a Observation),
    Collected {
        awaits_output: bool,
    },
    Counted(Repeats),
    Checked {
        vanished: HashSet<AttemptId>,
        limits: Rc<dyn Limits>,
        workplace: Option<String>,
    },
    Answered(Submission),
    /// The jobs have said that they are done, which cut a wait short.
    JobsEnded,
    Failed(Error),
}

/// What the last order was for, where its event alone does not tell.
enum Stage {
    Waiting,
    Reconciling,
    Halting,
    Checking(Due),
    SettingAside,
    Submitting(Rc<NewBatch>),
    /// Committing the answer to a submission, after which an error may end the loop.
    Recording(Option<Error>),
}

/// What this turn's look brought.
#[derive(Default)]
struct News {
    changed: bool,
    closed_a_job: bool,
    /// A job seems gone, and the next look will tell.
    fencing: bool,
    /// Output was still on its way when the turn began.
    awaited_output: bool,
}

pub struct Loop {
    pub request: RunRequest,
    /// What the last round of submissions left undone.
    pub held_back: HeldBack,
    /// The caller takes these out, and shows them to the user.
    pub remarks: Vec<String>,
    options: LoopOptions,
    stage: Stage,
    news: News,
    round: SubmissionRound,
    queue: QueueKnowledge,
    workplace: Option<String>,
    /// Failures in earlier batches do not count towards `--max-fails`.
    first_batch: u32,
    may_be_due: bool,
    awaits_output: bool,
    last_round: Duration,
    /// When something last happened. The longer ago that is, the longer the loop waits between looks.
    last_event: Duration,
    failing_since: Option<Duration>,
}

impl Loop {
    pub fn new(ledger: &Ledger, request: RunRequest, limits: Rc<dyn Limits>, options: LoopOptions) -> Self {
        Self {
            request,
            held_back: HeldBack::default(),
            remarks: Vec::new(),
            options,
            stage: Stage::Waiting,
            news: News::default(),
            round: SubmissionRound::default(),
            queue: QueueKnowledge::new(limits),
            workplace: None,
            first_batch: ledger.open_tasks().next().map_or(ledger.next_batch(), |(batch, _)| batch),
            may_be_due: true,
            awaits_output: false,
            last_round: Duration::ZERO,
            last_event: Duration::ZERO,
            failing_since: None,
        }
    }

    /// Begins again, with its clock at zero, after it has finished and the campaign has got more points.
    pub fn take_new_points(&mut self, repeats: Repeats, selected: Option<HashSet<Slot>>) {
        self.request.repeats = repeats;
        (self.request.selected, self.may_be_due) = (selected, true);
        (self.last_round, self.last_event) = (Duration::ZERO, Duration::ZERO);
    }

    pub fn next(&mut self, world: &World<'_>, event: Event<'_>) -> Result<Order> {
        match (event, mem::replace(&mut self.stage, Stage::Waiting)) {
            (Event::Failed(error), _) => self.wait_or_give_up(world, error),
            (Event::Looked(seen), _) => Ok(self.reconcile(world, seen)),
            (Event::Done, Stage::Reconciling)
                if self.news.changed || self.awaits_output || self.may_be_due =>
            {
                Ok(Order::Collect)
            }
            (Event::Collected { awaits_output }, _) => {
                self.awaits_output = awaits_output;
                self.consider_halting(world)
            }
            (Event::Done, Stage::Reconciling | Stage::Halting) => self.consider_submitting(world),
            (Event::Counted(repeats), _) => {
                self.request.repeats = repeats;
                self.find_due(world)
            }
            (Event::Checked { vanished, limits, workplace }, Stage::Checking(due)) => {
                (self.queue.limits, self.workplace) = (limits, workplace);
                self.replace_vanished(world, due, &vanished)
            }
            (Event::Done, Stage::SettingAside) => self.begin_round(world, self.due(world)?),
            (Event::Answered(answer), Stage::Submitting(new)) => self.take_answer(world, new, answer),
            (Event::Done, Stage::Recording(refusal)) => refusal.map_or_else(|| self.submit_next(world), Err),
            (Event::JobsEnded, _) => {
                self.last_event = world.now;
                Ok(self.look())
            }
            // An answer to nothing that was asked does no harm: every turn starts from the ledger.
            (Event::Done | Event::Checked { .. } | Event::Answered(_), _) => Ok(self.look()),
        }
    }

    fn look(&self) -> Order {
        let counts_jobs =
            self.held_back.limit.is_some() || (self.may_be_due && self.queue.limits.counts_jobs());
        Order::Look { counts_jobs }
    }

    fn reconcile(&mut self, world: &World<'_>, seen: &Observation) -> Order {
        let (changes, actions) = reconcile::reconcile(world.ledger, seen, reconcile::grace(world.plan));
        self.news = News {
            changed: !changes.is_empty(),
            closed_a_job: !world.ledger.closed_by(&changes).is_empty(),
            fencing: actions.iter().any(|action| matches!(action, Action::Fence(_))),
            awaited_output: self.awaits_output,
        };
        (self.queue.queued_jobs, self.stage) = (seen.queued_jobs, Stage::Reconciling);
        Order::Apply(changes, actions)
    }

    fn consider_halting(&mut self, world: &World<'_>) -> Result<Order> {
        let has_failed = |attempt: &&Attempt| {
            let (state, _) = attempt.standing(Some(world.analysis));
            attempt.id.batch >= self.first_batch
                && matches!(state, State::Failed | State::Invalid | State::TimedOut | State::OutOfMemory)
        };
        let why = match self.options.max_fails {
            _ if self.request.halted.is_some() => None,
            Some(max) => (world.ledger.attempts.values().filter(has_failed).count() >= max as usize)
                .then(|| format!("--max-fails {max} was reached")),
            None => self
                .first_failures(world)
                .map(|runs| format!("the first {runs} runs all failed in the same way")),
        };
        if why.is_some() {
            self.request.halted = why;
            (self.last_event, self.stage) = (world.now, Stage::Halting);
            return Ok(Order::Apply(world.ledger.withdrawals(Withdrawal::Release, |_| true), Vec::new()));
        }
        self.consider_submitting(world)
    }

    /// Counts the study's first runs if they have all failed alike, and more are to come. Whoever has seen runs of
    /// this study end before, and starts it again, means it to go on. A search expects some settings to fail.
    fn first_failures(&self, world: &World<'_>) -> Option<usize> {
        const ENOUGH: usize = 6;
        let runs = || world.ledger.attempts.values().filter(|attempt| attempt.slot.is_run());
        let is_own = |attempt: &&Attempt| attempt.id.batch >= self.first_batch;
        let mut ended = runs().filter(is_own).filter(|attempt| !attempt.state.is_live());
        let first = ended.next().filter(|first| first.state == State::Failed && self.options.gives_up)?;
        let is_alike = |other: &Attempt| other.state == first.state && other.reason == first.reason;
        let failures = ended.try_fold(1, |count, other| is_alike(other).then_some(count + 1))?;
        let to_come = runs().filter(|attempt| attempt.state == State::Queued).count() + self.held_back.runs;
        if failures < ENOUGH || to_come < ENOUGH || world.plan.has_search() {
            return None;
        }
        let points = HashSet::<&Digest>::from_iter(&world.plan.graph.point_keys);
        runs().all(|attempt| is_own(&attempt) || !points.contains(&attempt.slot.key)).then_some(failures)
    }

    fn consider_submitting(&mut self, world: &World<'_>) -> Result<Order> {
        let limit_may_have_lifted = self.held_back.limit.is_some()
            && world.now - self.last_round >= self.delay(world).max(Duration::from_secs(2));
        let has_reason = self.news.closed_a_job || self.news.awaited_output || limit_may_have_lifted;
        if !(mem::take(&mut self.may_be_due) || has_reason) {
            Ok(self.end_turn(world))
        } else if world.ledger.is_idle() {
            // Adaptive repeats and the sizes under `stop_below` go in rounds, and the next starts only when this one is over.
            Ok(Order::CountRepeats)
        } else {
            self.find_due(world)
        }
    }

    fn due(&self, world: &World<'_>) -> Result<Due> {
        ready::due(world.plan, world.ledger, &self.request, world.seed)
    }

    fn find_due(&mut self, world: &World<'_>) -> Result<Order> {
        let due = self.due(world)?;
        if due.is_empty() {
            return self.begin_round(world, due);
        }
        let finished = ready::finished_needs(&world.plan.graph, world.ledger, &due);
        self.stage = Stage::Checking(due);
        Ok(Order::Check(finished.iter().map(|attempt| attempt.id).collect()))
    }

    fn replace_vanished(
        &mut self,
        world: &World<'_>,
        due: Due,
        vanished: &HashSet<AttemptId>,
    ) -> Result<Order> {
        let finished = ready::finished_needs(&world.plan.graph, world.ledger, &due);
        let changes = ready::set_aside_unusable(world.ledger, &finished, vanished);
        if changes.is_empty() {
            return self.begin_round(world, due);
        }
        self.stage = Stage::SettingAside;
        Ok(Order::Apply(changes, Vec::new()))
    }

    fn begin_round(&mut self, world: &World<'_>, due: Due) -> Result<Order> {
        self.round = SubmissionRound::new(world.plan, world.ledger, due, self.options.detach);
        self.submit_next(world)
    }

    fn submit_next(&mut self, world: &World<'_>) -> Result<Order> {
        let batcher = Batcher {
            plan: world.plan,
            ledger: world.ledger,
            campaign_id: world.campaign_id,
            workplace: self.workplace.as_deref(),
            lanes: self.options.lanes,
        };
        if let Some(batch) = self.round.next(&batcher, &self.queue)? {
            let mut new = batcher.make(batch, world.nonce);
            if let Some(links) = self.round.links {
                batcher.chain(&mut new, links);
            }
            let new = Rc::new(new);
            self.stage = Stage::Submitting(new.clone());
            return Ok(Order::Submit(new));
        }
        let held_back = mem::take(&mut self.round).held_back;
        if let (Some(limit), None) = (&held_back.limit, &self.held_back.limit) {
            self.remarks.push(format!("{} must wait for room under {limit}", count(held_back.runs, "run")));
        }
        (self.may_be_due, self.last_round, self.held_back) = (held_back.is_in_doubt, world.now, held_back);
        Ok(self.end_turn(world))
    }

    fn take_answer(&mut self, world: &World<'_>, new: Rc<NewBatch>, answer: Submission) -> Result<Order> {
        let number = new.batch.number;
        match self.round.take_answer(world.plan, &mut self.queue, Rc::unwrap_or_clone(new), answer)? {
            Consequence::Keep(changes, remark) => {
                self.remarks.extend(remark);
                (self.last_event, self.stage) = (world.now, Stage::Recording(None));
                Ok(Order::Apply(changes, Vec::new()))
            }
            Consequence::TakeBack(changes, refusal) => {
                self.stage = Stage::Recording(refusal);
                Ok(Order::TakeBack(number, changes))
            }
        }
    }

    fn end_turn(&mut self, world: &World<'_>) -> Order {
        self.failing_since = None;
        if self.is_finished(world.ledger) {
            Order::Finish
        } else {
            Order::Wait(if self.news.fencing { Duration::from_millis(20) } else { self.delay(world) })
        }
    }

    fn is_finished(&self, ledger: &Ledger) -> bool {
        if !self.options.detach {
            return ledger.is_idle() && self.held_back.steps == 0 && !self.awaits_output;
        }
        let is_certain = |(batch, task): (u32, u32)| {
            let batch = &ledger.batches[&batch];
            batch.job.is_some() && batch.tasks[task as usize].fenced_at.is_none()
        };
        let is_stopping =
            self.request.halted.is_some() && ledger.live().any(|attempt| attempt.withdrawn.is_some());
        (self.held_back.steps == 0 || self.held_back.limit.is_some())
            && !self.news.fencing
            && !is_stopping
            && ledger.open_tasks().all(is_certain)
    }

    fn delay(&self, world: &World<'_>) -> Duration {
        let site = &world.plan.study.site;
        // A look costs a shared controller more than it costs this machine, where it only must not disturb the runs.
        let (shortest, longest) = if site.queue.is_some() || site.ssh.is_some() {
            (250, site.poll)
        } else {
            (500, site.poll.min(Duration::from_secs(2)))
        };
        ((world.now - self.last_event) / 4).max(Duration::from_millis(shortest)).min(longest)
    }

    /// A site that cannot be asked says nothing about its jobs, so it is just asked again.
    fn wait_or_give_up(&mut self, world: &World<'_>, error: Error) -> Result<Order> {
        let poll = world.plan.study.site.poll;
        let patience = (poll * 10).clamp(Duration::from_secs(45), Duration::from_secs(600));
        if !error.is_transient || self.failing_since.is_some_and(|since| world.now - since >= patience) {
            return Err(error);
        }
        if self.failing_since.is_none() {
            self.remarks.push(format!("{}; trying again for {}", error.message, units::show(patience)));
        }
        let failing_for = world.now - *self.failing_since.get_or_insert(world.now);
        self.may_be_due = true;
        Ok(Order::Wait((failing_for / 2).min(poll).max(Duration::from_millis(500))))
    }
}
