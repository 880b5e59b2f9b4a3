//! Looking at the site, and doing there what `reconcile` asks.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::FileExt;

use crate::campaign::Campaign;
use crate::campaign::access::Writable;
use crate::decide::reconcile::{self, Action};
use crate::error::{Error, OnDisk, Result};
use crate::job::journal::whole_lines;
use crate::model::ledger::{AttemptId, Batch, Change, Ledger, NO_QUEUE, TaskId};
use crate::model::observation::{Listed, Observation, Phase};
use crate::model::records::{Control, Journal};
use crate::model::state::State;
use crate::readings::outputs;
use crate::scheduler;
use crate::store::layout;
use crate::transport::Site;
use crate::transport::records::{self, Marks, Wanted};

/// The time in seconds since 1970.
pub fn now() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

#[derive(Default)]
pub struct Watcher {
    /// Journals grow from look to look, and the rest is replaced.
    pub seen: Observation,
    /// Why the last look could not ask the scheduler.
    pub trouble: Option<Error>,
    /// Whether a job on another host, which cannot be asked about, is taken for gone.
    take_over: bool,
    /// Whether to keep a copy of a distant site's records in the campaign's folder.
    mirror: bool,
}

impl Watcher {
    pub fn new(take_over: bool) -> Self {
        Self { take_over, ..Self::default() }
    }

    /// Asks each scheduler that has an open batch, and also the one named in `counted`.
    async fn look(&mut self, site: &Site, ledger: &Ledger, counted: Option<&str>) -> Result<()> {
        self.trouble = None;
        self.seen.queue.clear();
        let open = ledger.batches.values().filter(|batch| batch.is_open());
        for name in open.map(|batch| batch.scheduler.as_str()).chain(counted).collect::<BTreeSet<_>>() {
            if let Err(error) = self.list(site, ledger, name).await {
                self.trouble = Some(error);
            }
        }
        self.read_records(site, ledger).await?;
        self.seen.now = now();
        Ok(())
    }

    async fn list(&mut self, site: &Site, ledger: &Ledger, name: &str) -> Result<()> {
        let ours = || ledger.batches.values().filter(|batch| batch.scheduler == name);
        let mut listing = scheduler::named(name)?
            .list(site, &Vec::from_iter(ours().filter(|batch| batch.is_open())))
            .await?;
        if name != NO_QUEUE {
            self.seen.queued_jobs = listing.live;
        }
        let mut outcome = Ok(());
        // A closed batch may still have a copy waiting in a queue.
        for batch in ours().filter(|batch| batch.is_open() || batch.is_queued()) {
            match listing.elsewhere.get(&batch.token) {
                Some(host) if !self.take_over => {
                    let message = format!(
                        "a job of this campaign was started on {host}, and can only be seen from there"
                    );
                    outcome = Err(Error::unavailable(message)
                        .help("resume it on that host; or, if the job is over, add --take-over"));
                }
                _ => {
                    let jobs = listing.jobs.remove(&batch.token).unwrap_or_default();
                    self.seen.queue.insert(batch.number, jobs);
                }
            }
        }
        outcome
    }

    /// Reads what is new in the journals and control files, and the logs of the jobs that have left a queue.
    async fn read_records(&mut self, site: &Site, ledger: &Ledger) -> Result<()> {
        let listed: BTreeMap<u32, BTreeMap<u32, Vec<&Listed>>> =
            self.seen.queue.keys().filter_map(|batch| Some((*batch, self.seen.by_task(*batch)?))).collect();
        let lines = |(batch, task): TaskId| {
            listed.get(&batch).map(|tasks| tasks.get(&task).map(Vec::as_slice).unwrap_or_default())
        };
        // A lost attempt may yet turn out to have finished.
        let lost =
            ledger.attempts.values().filter(|attempt| attempt.state == State::Lost && !attempt.superseded);
        let unresolved = lost.filter(|attempt| {
            ledger.counting(attempt.slot).is_some_and(|counting| counting.state != State::Succeeded)
        });
        let tasks: BTreeSet<TaskId> =
            ledger.open_tasks().chain(unresolved.map(|attempt| (attempt.id.batch, attempt.task))).collect();
        let is_waiting = |listed: &&Listed| matches!(listed.phase, Phase::Waiting(_));
        let only_waits =
            |id: &TaskId| lines(*id).is_some_and(|lines| !lines.is_empty() && lines.iter().all(is_waiting));
        let journals: Vec<TaskId> = tasks
            .iter()
            .copied()
            .filter(|id| !only_waits(id) || !self.seen.journals.contains_key(id))
            .collect();
        let is_over = |id: &TaskId| {
            ledger.batches[&id.0].is_queued()
                && lines(*id).is_some_and(|lines| !lines.iter().any(|listed| listed.is_alive()))
        };
        let over: Vec<TaskId> = ledger.open_tasks().filter(is_over).collect();
        let purged: Vec<TaskId> =
            over.iter().copied().filter(|id| lines(*id).is_some_and(<[_]>::is_empty)).collect();
        let controls: BTreeSet<u32> = tasks.iter().map(|id| id.0).collect();

        // A journal is read after the fence that closed it, so nothing can be added unseen.
        let (seen, batches) = (&mut self.seen, &ledger.batches);
        let mut wanted = Vec::new();
        for batch in controls.iter().map(|batch| &batches[batch]) {
            let file = "control".to_owned();
            let control = seen.controls.entry(batch.number).or_insert_with(|| {
                let mut control = Control::default();
                control.extend(&mirrored(site, batch, &file));
                control
            });
            wanted.push(Wanted { batch, file, offset: Some(control.offset) });
        }
        for id in &journals {
            let (batch, file) = (&batches[&id.0], layout::journal(id.1));
            let journal = seen.journals.entry(*id).or_insert_with(|| {
                let mut journal = Journal::default();
                journal.extend(&mirrored(site, batch, &file));
                journal
            });
            wanted.push(Wanted { batch, file, offset: Some(journal.offset) });
        }
        wanted.extend(over.iter().map(|id| Wanted {
            batch: &batches[&id.0],
            file: layout::log(id.1),
            offset: None,
        }));
        let contents = records::read(site, &wanted).await?;
        if self.mirror {
            wanted.iter().zip(&contents).try_for_each(|(wanted, bytes)| mirror(site, wanted, bytes))?;
        }
        // The contents come in the order in which they were asked for.
        let mut contents = contents.iter();
        for (batch, bytes) in controls.iter().zip(&mut contents) {
            seen.controls.entry(*batch).or_default().extend(bytes);
        }
        for (id, bytes) in journals.iter().zip(&mut contents) {
            seen.journals.entry(*id).or_default().extend(bytes);
        }
        seen.endings.clear();
        for (id, log) in over.iter().zip(contents) {
            let ending =
                scheduler::named(&batches[&id.0].scheduler)?.ending_in_log(&String::from_utf8_lossy(log));
            seen.endings.extend(ending.map(|ending| (*id, ending)));
        }
        self.explain(site, ledger, &purged).await
    }

    /// Asks why jobs ended that the queue no longer shows, where nothing else has told.
    async fn explain(&mut self, site: &Site, ledger: &Ledger, purged: &[TaskId]) -> Result<()> {
        let mut unexplained: BTreeMap<&str, Vec<(&Batch, u32)>> = BTreeMap::new();
        for id @ (batch, task) in purged {
            let batch = &ledger.batches[batch];
            if !self.seen.endings.contains_key(id)
                && batch.tasks[*task as usize].ending.is_none()
                && batch.job.is_some()
            {
                unexplained.entry(&batch.scheduler).or_default().push((batch, *task));
            }
        }
        for (name, tasks) in unexplained {
            let batches = BTreeMap::from_iter(tasks.iter().map(|(batch, _)| (batch.number, *batch)));
            let scheduler = scheduler::named(name)?;
            let endings = scheduler.past_endings(site, &Vec::from_iter(batches.into_values())).await?;
            self.seen.accounting_lag = scheduler.accounting_lag();
            let ending = |(batch, task): (&Batch, u32)| {
                Some(((batch.number, task), *endings.get(&(batch.token.clone(), task))?))
            };
            self.seen.endings.extend(tasks.into_iter().filter_map(ending));
        }
        Ok(())
    }

    /// Drops the records that the database now holds, so that memory follows the news and not the history.
    fn forget_settled(&mut self, ledger: &Ledger) {
        for ((batch, _), journal) in &mut self.seen.journals {
            let state = |step: &u32| {
                ledger.attempts.get(&AttemptId { batch: *batch, step: *step }).map(|attempt| attempt.state)
            };
            journal.records.retain(|step, record| {
                state(step)
                    .is_some_and(|state| state.is_live() || (state == State::Lost && record.end.is_none()))
            });
            journal.unbuilt.retain(|step| state(step).is_some_and(State::is_live));
        }
    }
}

/// Adds what was read from a site's own folder to the copy in the campaign's.
fn mirror(site: &Site, wanted: &Wanted, bytes: &[u8]) -> Result<()> {
    if wanted.batch.workplace.is_none() || bytes.is_empty() {
        return Ok(());
    }
    let path = site.campaign_dir.join(wanted.batch.folder()).join(&wanted.file);
    let file =
        std::fs::File::options().create(true).write(true).truncate(wanted.offset.is_none()).open(&path);
    file.and_then(|file| file.write_all_at(whole_lines(bytes), wanted.offset.unwrap_or(0))).on("write", &path)
}

/// What earlier looks copied of a record from a site's own folder, which may have been purged since.
fn mirrored(site: &Site, batch: &Batch, file: &str) -> Vec<u8> {
    let path = site.campaign_dir.join(batch.folder()).join(file);
    batch.workplace.as_ref().and_then(|_| std::fs::read(path).ok()).unwrap_or_default()
}

async fn act(campaign: &Writable<'_>, actions: &[Action]) -> Result<()> {
    let Campaign { site, ledger, .. } = &**campaign;
    let mut marks = Marks::new(site);
    let mut cancels: BTreeMap<(u32, bool), Vec<(&str, u32)>> = BTreeMap::new();
    let mut fences: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
    for action in actions {
        match action {
            Action::Fence((batch, task)) => fences.entry(*batch).or_default().push(*task),
            Action::Drop(id) => marks.drop_step(&ledger.batches[&id.batch], id.step),
            Action::Stop((batch, task), job) => {
                marks.stop(&ledger.batches[batch], *task);
                cancels.entry((*batch, false)).or_default().push((job, *task));
            }
            Action::Dequeue((batch, task), job) => {
                cancels.entry((*batch, true)).or_default().push((job, *task))
            }
        }
    }
    fences.iter().for_each(|(batch, tasks)| marks.fence(&ledger.batches[batch], tasks));
    marks.leave().await?;
    for ((batch, only_waiting), tasks) in cancels {
        let batch = &ledger.batches[&batch];
        scheduler::named(&batch.scheduler)?.cancel(site, batch, &tasks, only_waiting).await?;
    }
    Ok(())
}

impl Campaign {
    /// `counts_jobs` asks for the site's queue even when no batch of ours is in it.
    pub async fn look(&self, watcher: &mut Watcher, counts_jobs: bool) -> Result<()> {
        watcher.mirror = self.writable().is_some();
        watcher
            .look(&self.site, &self.ledger, counts_jobs.then_some(self.plan.study.site.scheduler.name))
            .await
    }

    /// Commits the changes first, since an action is asked for again until its effect is seen.
    pub async fn apply(
        &mut self,
        watcher: &mut Watcher,
        changes: Vec<Change>,
        actions: &[Action],
    ) -> Result<()> {
        let closed = self.ledger.closed_by(&changes);
        if let Some(writable) = self.writable() {
            writable.release_closed(&changes).await?;
        }
        self.commit(changes).await?;
        watcher.forget_settled(&self.ledger);
        if let Some(writable) = self.writable() {
            act(&writable, actions).await?;
            closed.into_iter().for_each(|task| writable.tidy(task));
        }
        Ok(())
    }

    /// Learns what has happened on the site, and submits nothing. It looks again while that would settle a doubt.
    pub async fn settle(&mut self, watcher: &mut Watcher) -> Result<()> {
        for _ in 0..3 {
            self.look(watcher, false).await?;
            let (changes, actions) =
                reconcile::reconcile(&self.ledger, &watcher.seen, reconcile::grace(&self.plan));
            self.apply(watcher, changes, &actions).await?;
            if self.writable().is_none() || !actions.iter().any(|action| matches!(action, Action::Fence(_))) {
                break;
            }
        }
        Ok(())
    }
}

impl Writable<'_> {
    /// Has the scheduler let go of each batch that these changes close. It comes before they are committed, so that a
    /// crash cannot leave a batch's environment on the site for good.
    pub async fn release_closed(&self, changes: &[Change]) -> Result<()> {
        for change in changes {
            if let Change::Batch(batch) = change
                && !batch.is_open()
                && self.ledger.batches.get(&batch.number).is_some_and(Batch::is_open)
            {
                scheduler::named(&batch.scheduler)?.release(&self.site, batch).await?;
            }
        }
        Ok(())
    }

    /// Moves the logs of an ended job into its steps' folders, and removes the folders that were never used.
    fn tidy(&self, (batch, task): TaskId) {
        let batch = &self.ledger.batches[&batch];
        if batch.workplace.is_some() {
            return;
        }
        for step in batch.tasks[task as usize].steps.clone() {
            let dir = self.dir.join(batch.step_dir(step));
            match self.ledger.attempts.get(&AttemptId { batch: batch.number, step }) {
                Some(_) => outputs::move_logs_in(&dir),
                None => drop(std::fs::remove_dir(dir)),
            }
        }
    }
}
