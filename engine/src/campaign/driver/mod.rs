//! Carrying out the orders of the loop in `decide::turn`.

mod archive;
pub mod collect;
mod copies;
mod history;
mod points;
mod reread;
mod review;
mod search;
pub mod staging;
mod submit;
pub mod watch;

use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use self::collect::Collector;
use self::submit::Submitter;
use self::watch::Watcher;
use super::Campaign;
use super::commands::cancel;
use crate::decide::ready::RunRequest;
use crate::decide::turn::{Event, Loop, LoopOptions, Order, World};
use crate::error::Result;
use crate::model::allocation::Limits;
use crate::model::ledger::{TaskId, Withdrawal};
use crate::store::layout;

/// How the user is told what is going on.
pub trait Listener {
    fn progress(&mut self, campaign: &Campaign, request: &RunRequest, watcher: &Watcher);
    fn warn(&mut self, text: &str);
    fn note(&mut self, text: &str);
    /// Asks whether an edit may make this many finished runs run again.
    fn may_repeat(&mut self, runs: usize) -> bool;
}

pub struct Driver {
    pub campaign: Campaign,
    pub decisions: Loop,
    /// The expression of `--only` and `--case`, which also selects among the points that a search adds.
    only: Option<String>,
    watcher: Watcher,
    collector: Collector,
    submitter: Submitter,
    /// How many of the watched jobs had said that they were done when they were last looked at.
    finished_jobs: usize,
}

impl Driver {
    pub fn new(
        campaign: Campaign,
        watcher: Watcher,
        request: RunRequest,
        only: Option<String>,
        limits: Option<Rc<dyn Limits>>,
        options: LoopOptions,
    ) -> Self {
        let submitter = Submitter::new(limits, options.max_fails);
        let decisions = Loop::new(&campaign.ledger, request, submitter.known_limits(), options);
        Self {
            campaign,
            decisions,
            only,
            watcher,
            collector: Collector::default(),
            submitter,
            finished_jobs: 0,
        }
    }

    /// The future may be dropped at any moment, just as the process may be killed.
    pub async fn drive(&mut self, listener: &mut dyn Listener) -> Result<()> {
        let first_batch = self.campaign.ledger.next_batch();
        let was_idle = self.campaign.ledger.is_idle();
        self.drive_rounds(listener).await?;
        let has_run = !was_idle || self.campaign.ledger.next_batch() > first_batch;
        if has_run
            && self.campaign.ledger.is_idle()
            && let Err(error) = self.campaign.look_again().await
        {
            listener.warn(&crate::stale::unseen(&error));
        }
        self.campaign.review.warnings().for_each(|warning| listener.warn(&warning));
        Ok(())
    }

    async fn drive_rounds(&mut self, listener: &mut dyn Listener) -> Result<()> {
        let mut news = self.campaign.restart_outdated_history(&self.decisions.request).await?;
        loop {
            if let Some(news) = news {
                listener.note(&news);
                self.campaign.look_again().await?;
                let selected = self.campaign.select(self.only.as_deref())?;
                let selected = selected.or(crate::decide::history::open_runs(&self.campaign.plan)?);
                self.decisions.take_new_points(self.campaign.repeats().await?, selected);
                self.submitter.expect_new_files();
            }
            self.drive_round(listener).await?;
            if !self.campaign.ledger.is_idle() || self.decisions.request.halted.is_some() {
                return Ok(());
            }
            news = match self.campaign.plan.has_search() {
                true => self.campaign.advance_searches().await?,
                false => self.campaign.advance_history().await?,
            };
            if news.is_none() {
                return Ok(());
            }
        }
    }

    /// Goes on until nothing is due among the points that the campaign has.
    async fn drive_round(&mut self, listener: &mut dyn Listener) -> Result<()> {
        let Self { campaign, decisions, watcher, collector, submitter, finished_jobs, .. } = self;
        let (began, mut event) = (Instant::now(), Event::Done);
        loop {
            let world = World {
                plan: &campaign.plan,
                ledger: &campaign.ledger,
                analysis: campaign.analysis,
                campaign_id: &campaign.stored.id,
                seed: campaign.stored.seed,
                now: began.elapsed(),
                nonce: rand::random(),
            };
            let order = decisions.next(&world, event);
            decisions.remarks.drain(..).for_each(|remark| listener.warn(&remark));
            let outcome = match order? {
                Order::Look { counts_jobs } => match campaign.take_requests(&mut decisions.request).await {
                    Ok(()) => {
                        campaign.look(watcher, counts_jobs).await.map(|()| Event::Looked(&watcher.seen))
                    }
                    Err(error) => Err(error),
                },
                Order::Apply(changes, actions) => {
                    // What a look could learn of one scheduler is kept, even if another did not answer.
                    let applied = campaign.apply(watcher, changes, &actions).await;
                    applied.and(watcher.trouble.take().map_or(Ok(Event::Done), Err))
                }
                Order::Collect => {
                    let collected = collector.collect(campaign, false).await;
                    collected.map(|()| Event::Collected { awaits_output: collector.is_waiting() })
                }
                Order::CountRepeats => {
                    let will_run = |slot| decisions.request.will_run(slot);
                    campaign.repeats_for(&campaign.ledger, &will_run).await.map(Event::Counted)
                }
                Order::Check(finished) => submitter.check(campaign, &finished).await,
                Order::Submit(new) => {
                    campaign.review.admit(new.plan.work())?;
                    submitter.submit(campaign, &new).await.map(Event::Answered)
                }
                Order::TakeBack(batch, changes) => {
                    campaign.take_back(batch, changes).await.map(|()| Event::Done)
                }
                Order::Wait(longest) => {
                    listener.progress(campaign, &decisions.request, watcher);
                    Ok(wait(campaign, longest, finished_jobs).await)
                }
                Order::Finish => return Ok(()),
            };
            event = outcome.unwrap_or_else(Event::Failed);
        }
    }

    /// Ends the work on this machine after an interruption. Jobs elsewhere took a queue to get, and stay.
    pub async fn stop_local_work(&mut self, listener: &mut dyn Listener) -> Result<()> {
        let campaign = &mut self.campaign;
        campaign.ledger = campaign.store.ledger().await?;
        let is_local = campaign.site.transport.is_local();
        let ledger = &campaign.ledger;
        let changes = ledger.withdrawals(Withdrawal::Release, |attempt| {
            is_local && !ledger.batches[&attempt.id.batch].is_queued()
        });
        if changes.is_empty() {
            return Ok(());
        }
        campaign.commit(changes).await?;
        listener.note("Interrupted: ending the work on this machine.");
        campaign.await_withdrawals().await?;
        // A parser's command may be the very thing that was interrupted.
        if campaign.has_parser_command() {
            Ok(())
        } else {
            Collector::default().collect(campaign, false).await
        }
    }
}

/// Sleeps until the time is up, `cancel` leaves a request, or the jobs on a disk that we see say that they are done.
async fn wait(campaign: &Campaign, longest: Duration, finished_before: &mut usize) -> Event<'static> {
    const WATCHED_JOBS: usize = 16;
    let batches = &campaign.ledger.batches;
    let is_here = |(batch, _): &TaskId| campaign.site.transport.is_local() && batches[batch].job.is_some();
    let mark = |(batch, task): TaskId| {
        format!("{}/{}", campaign.site.batch_folder(&batches[&batch]), layout::done_mark(task))
    };
    let marks: Vec<String> =
        campaign.ledger.open_tasks().filter(is_here).take(WATCHED_JOBS).map(mark).collect();
    // Waits grow with the time since anything happened, and so may the pauses within one.
    let pause = (longest / 100).clamp(Duration::from_millis(4), Duration::from_millis(250));
    let deadline = Instant::now() + longest;
    while Instant::now() < deadline && cancel::requests(&campaign.dir).is_empty() {
        let finished = marks.iter().filter(|mark| Path::new(mark).exists()).count();
        if std::mem::replace(finished_before, finished) < finished && finished == marks.len() {
            return Event::JobsEnded;
        }
        tokio::time::sleep(pause.min(deadline.saturating_duration_since(Instant::now()))).await;
    }
    Event::Done
}
