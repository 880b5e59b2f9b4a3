//! The loop: look, collect, submit what is due, wait; until nothing is live and nothing is due.

use std::time::{Duration, Instant};

use super::collect::Collector;
use super::submit::{Submitted, Submitter};
use super::watch::Watcher;
use super::{Campaign, cancel};
use crate::decide::ready::RunRequest;
use crate::error::{Error, Result, count};
use crate::model::ledger::{Attempt, Withdrawal};
use crate::model::state::State;
use crate::scheduler::slurm::limits::Limits;

pub struct Options {
    pub detach: bool,
    pub jobs: u32,
    pub max_fails: Option<u32>,
}

/// How the loop tells people what is going on.
pub trait Listener {
    fn progress(&mut self, campaign: &Campaign, wishes: &RunRequest, watcher: &Watcher);
    fn remark(&mut self, text: &str);
}

pub struct Driver {
    pub wishes: RunRequest,
    pub watcher: Watcher,
    /// Of the last attempt to submit.
    pub held_back: usize,
    collector: Collector,
    submitter: Submitter,
    /// Failures in earlier batches do not count towards `--max-fails`.
    first_batch: u32,
    may_be_due: bool,
    held_by_limit: bool,
    last_submission: Instant,
    /// Polls slow down with the time since this.
    last_event: Instant,
    finished_jobs: usize,
}

impl Driver {
    pub fn new(
        campaign: &Campaign,
        watcher: Watcher,
        wishes: RunRequest,
        limits: Limits,
        options: &Options,
    ) -> Self {
        let next_batch = campaign.ledger.batches.keys().next_back().map_or(0, |last| last + 1);
        Self {
            wishes,
            watcher,
            held_back: 0,
            collector: Collector::default(),
            submitter: Submitter::new(limits, options),
            first_batch: campaign.ledger.open_tasks().next().map_or(next_batch, |(batch, _)| batch),
            may_be_due: true,
            held_by_limit: false,
            last_submission: Instant::now(),
            last_event: Instant::now(),
            finished_jobs: 0,
        }
    }

    /// Safe to drop at any moment, as it is safe to be killed.
    pub async fn drive(&mut self, campaign: &mut Campaign, listener: &mut dyn Listener) -> Result<()> {
        let poll = campaign.plan.study.site.poll;
        let patience = (poll * 10).clamp(Duration::from_secs(45), Duration::from_secs(600));
        let mut failing_since: Option<Instant> = None;
        loop {
            match self.turn(campaign, listener).await {
                Ok(true) => return Ok(()),
                Ok(false) => failing_since = None,
                // A site that cannot be asked says nothing about its jobs, so just ask again.
                Err(error)
                    if error.is_transient && failing_since.is_none_or(|since| since.elapsed() < patience) =>
                {
                    if failing_since.is_none() {
                        listener.remark(&format!(
                            "{}; trying again for {}",
                            error.message,
                            crate::spec::units::show(patience)
                        ));
                    }
                    let pause = failing_since.get_or_insert_with(Instant::now).elapsed() / 2;
                    self.may_be_due = true;
                    tokio::time::sleep(pause.min(poll).max(Duration::from_millis(500))).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Returns whether there is nothing left to wait for.
    async fn turn(&mut self, campaign: &mut Campaign, listener: &mut dyn Listener) -> Result<bool> {
        campaign.take_requests(&mut self.wishes).await?;
        let counts_queue = self.may_be_due && self.submitter.limits.accounting;
        let polled = campaign.poll(&mut self.watcher, counts_queue || self.held_by_limit).await?;
        if let Some(trouble) = self.watcher.trouble.take() {
            return Err(trouble);
        }
        let was_waiting = self.collector.is_waiting();
        if polled.changed || was_waiting || self.may_be_due {
            self.collector.collect(campaign, false).await?;
            self.enforce_max_fails(campaign).await?;
        }
        let is_idle = campaign.ledger.open_tasks().next().is_none();
        let limit_may_have_lifted = self.held_by_limit
            && self.last_submission.elapsed() >= self.delay(campaign).max(Duration::from_secs(2));
        if std::mem::take(&mut self.may_be_due) || polled.closed_a_job || was_waiting || limit_may_have_lifted
        {
            // Rounds stay rounds: the next one starts when this one is over.
            if is_idle {
                self.wishes.set_repeats(&campaign.wanted_repeats().await?);
            }
            self.submitter.queued_jobs = self.watcher.queued_jobs;
            let submitted = self.submitter.submit_due(campaign, &self.wishes).await?;
            self.note(submitted, listener);
        }
        listener.progress(campaign, &self.wishes, &self.watcher);

        let mut open = campaign
            .ledger
            .open_tasks()
            .map(|(batch, task)| (&campaign.ledger.batches[&batch], task as usize))
            .peekable();
        let is_done = match self.submitter.detach {
            true => {
                !polled.fencing
                    && (self.held_back == 0 || self.held_by_limit)
                    && open.all(|(batch, task)| batch.job.is_some() && batch.tasks[task].fenced_at.is_none())
            }
            false => open.peek().is_none() && self.held_back == 0 && !self.collector.is_waiting(),
        };
        let has_orders = self.submitter.detach
            && campaign.ledger.live().any(|attempt| attempt.withdrawn.is_some())
            && self.wishes.halted.is_some();
        if !is_done || has_orders {
            self.wait(campaign, polled.fencing).await;
        }
        Ok(is_done && !has_orders)
    }

    fn note(&mut self, submitted: Submitted, listener: &mut dyn Listener) {
        submitted.remarks.iter().for_each(|remark| listener.remark(remark));
        if let Some(limit) = submitted.limit.as_ref().filter(|_| !self.held_by_limit) {
            listener
                .remark(&format!("{} must wait for room under {limit}", count(submitted.held_back, "run")));
        }
        self.last_submission = Instant::now();
        if submitted.batches > 0 {
            self.last_event = Instant::now();
        }
        (self.held_back, self.held_by_limit, self.may_be_due) =
            (submitted.held_back, submitted.limit.is_some(), submitted.is_in_doubt);
    }

    async fn enforce_max_fails(&mut self, campaign: &mut Campaign) -> Result<()> {
        let Some(most) = self.submitter.max_fails.filter(|_| self.wishes.halted.is_none()) else {
            return Ok(());
        };
        let has_failed = |attempt: &&Attempt| {
            let (state, _) = attempt.standing(Some(campaign.analysis));
            attempt.id.batch >= self.first_batch
                && matches!(state, State::Failed | State::Invalid | State::TimedOut | State::OutOfMemory)
        };
        if campaign.ledger.attempts.values().filter(has_failed).count() >= most as usize {
            self.wishes.halted = Some(format!("--max-fails {most} was reached"));
            campaign.withdraw(Withdrawal::Release, |_| true).await?;
            self.last_event = Instant::now();
        }
        Ok(())
    }

    fn delay(&self, campaign: &Campaign) -> Duration {
        let site = &campaign.plan.study.site;
        // A look costs a shared controller more than it costs this machine, where it only must not disturb the runs.
        let (shortest, longest) = if site.slurm.is_some() || site.ssh.is_some() {
            (250, site.poll)
        } else {
            (500, site.poll.min(Duration::from_secs(2)))
        };
        (self.last_event.elapsed() / 4).max(Duration::from_millis(shortest)).min(longest)
    }

    /// Sleeps until the next poll is due, a request arrives, or a job on a disk that we see says that it is done.
    async fn wait(&mut self, campaign: &Campaign, briefly: bool) {
        const WATCHED_JOBS: usize = 16;
        let is_here = |(batch, _): &(u32, u32)| {
            campaign.site.transport.is_local() && campaign.ledger.batches[batch].job.is_some()
        };
        let mark = |(batch, task): (u32, u32)| {
            let batch = &campaign.ledger.batches[&batch];
            format!("{}/{}/done.{task}", campaign.site.root(batch.workplace.as_deref()), batch.folder())
        };
        let marks: Vec<String> =
            campaign.ledger.open_tasks().filter(is_here).take(WATCHED_JOBS).map(mark).collect();
        let deadline =
            Instant::now() + if briefly { Duration::from_millis(20) } else { self.delay(campaign) };
        while Instant::now() < deadline && cancel::requests(&campaign.dir).is_empty() {
            let finished = marks.iter().filter(|mark| std::path::Path::new(mark).exists()).count();
            if std::mem::replace(&mut self.finished_jobs, finished) < finished && finished == marks.len() {
                self.last_event = Instant::now();
                break;
            }
            let slice =
                (self.last_event.elapsed() / 100).clamp(Duration::from_millis(4), Duration::from_millis(250));
            tokio::time::sleep(slice.min(deadline.saturating_duration_since(Instant::now()))).await;
        }
    }
}

impl Campaign {
    /// Polls until no withdrawn attempt is live and the jobs that held only such attempts have ended.
    pub async fn await_withdrawals(&mut self, watcher: &mut Watcher) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < Duration::from_secs(120) {
            self.settle(watcher).await?;
            if let Some(trouble) = watcher.trouble.take() {
                return Err(
                    trouble.help("the request is stored: `scalerun cancel` again once the site answers")
                );
            }
            let is_leaving = |task| {
                let attempts = self.ledger.of_task(task);
                let is_wanted = |attempt: &Attempt| attempt.state.is_live() && attempt.withdrawn.is_none();
                attempts.clone().any(|attempt| attempt.withdrawn.is_some() && attempt.state.is_live())
                    || (attempts.clone().any(|attempt| attempt.withdrawn.is_some())
                        && !attempts.clone().any(is_wanted))
            };
            if !self.ledger.open_tasks().any(is_leaving) {
                return Ok(());
            }
            tokio::time::sleep(
                (began.elapsed() / 3).clamp(Duration::from_millis(100), Duration::from_secs(5)),
            )
            .await;
        }
        Err(Error::unavailable("some jobs were told to stop but have not ended yet")
            .help("`scalerun status` shows them"))
    }
}
