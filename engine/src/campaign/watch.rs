//! Looking at the site, and doing there what `reconcile` asks.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::FileExt;

use crate::decide::reconcile::Action;
use crate::error::{Error, OnDisk, Result};
use crate::job::journal::whole_lines;
use crate::model::ledger::{AttemptId, Batch, Ledger, TaskId};
use crate::model::observation::{Listed, Observation, Phase};
use crate::model::records::{Control, Journal};
use crate::model::state::State;
use crate::scheduler::{direct, slurm};
use crate::transport::Site;
use crate::transport::records::{self, Marks, Wanted};

pub fn now() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

#[derive(Default)]
pub struct Watcher {
    /// Journals grow from look to look, and the rest is replaced.
    pub seen: Observation,
    /// Why the last look could not ask the scheduler.
    pub trouble: Option<Error>,
    /// The user's unfinished Slurm jobs at the last look.
    pub queued_jobs: usize,
    /// Take a job on another host, which cannot be asked about, for gone.
    pub take_over: bool,
    /// Keep a copy of a distant site's records in the campaign's folder.
    pub mirror: bool,
}

impl Watcher {
    /// `ask_slurm` asks for the queue even when no batch of ours is in it.
    pub async fn look(&mut self, site: &Site, ledger: &Ledger, ask_slurm: bool) -> Result<()> {
        self.trouble = None;
        self.seen.queue.clear();
        let open = |under_slurm: bool| {
            ledger.batches.values().filter(move |batch| batch.under_slurm == under_slurm && batch.is_open())
        };
        if ask_slurm || open(true).next().is_some() {
            match slurm::query(site, open(true)).await {
                Ok(mut queue) => {
                    self.queued_jobs = queue.live;
                    let ours = ledger.batches.values().filter(|batch| batch.under_slurm);
                    self.seen.queue.extend(
                        ours.map(|batch| (batch.number, queue.jobs.remove(&batch.token).unwrap_or_default())),
                    );
                }
                Err(error) => self.trouble = Some(error),
            }
        }
        let direct: Vec<&Batch> = open(false).collect();
        if !direct.is_empty() {
            for (batch, sighting) in direct.iter().zip(direct::query(site, &direct).await?) {
                match sighting {
                    Err(host) if !self.take_over => {
                        let error = Error::unavailable(format!(
                            "a job of this campaign was started on {host}, and can only be seen from there"
                        ));
                        self.trouble = Some(
                            error.help("resume it on that host; or, if the job is over, add --take-over"),
                        );
                    }
                    sighting => {
                        drop(self.seen.queue.insert(batch.number, sighting.into_iter().flatten().collect()))
                    }
                }
            }
        }
        self.read_records(site, ledger).await?;
        self.seen.now = now();
        Ok(())
    }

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
            ledger.batches[&id.0].under_slurm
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
            let (batch, file) = (&batches[&id.0], format!("journal.{}", id.1));
            let journal = seen.journals.entry(*id).or_insert_with(|| {
                let mut journal = Journal::default();
                journal.extend(&mirrored(site, batch, &file));
                journal
            });
            wanted.push(Wanted { batch, file, offset: Some(journal.offset) });
        }
        wanted.extend(over.iter().map(|id| Wanted {
            batch: &batches[&id.0],
            file: format!("log.{}", id.1),
            offset: None,
        }));
        let contents = records::read(site, &wanted).await?;
        for (wanted, bytes) in wanted
            .iter()
            .zip(&contents)
            .filter(|(wanted, bytes)| self.mirror && wanted.batch.workplace.is_some() && !bytes.is_empty())
        {
            let path = site.campaign_dir.join(wanted.batch.folder()).join(&wanted.file);
            let file = std::fs::File::options()
                .create(true)
                .write(true)
                .truncate(wanted.offset.is_none())
                .open(&path);
            file.and_then(|file| file.write_all_at(whole_lines(bytes), wanted.offset.unwrap_or(0)))
                .on("write", &path)?;
        }
        let mut contents = contents.iter();
        controls
            .iter()
            .zip(&mut contents)
            .for_each(|(batch, bytes)| seen.controls.entry(*batch).or_default().extend(bytes));
        journals
            .iter()
            .zip(&mut contents)
            .for_each(|(id, bytes)| seen.journals.entry(*id).or_default().extend(bytes));
        seen.endings = over
            .iter()
            .zip(contents)
            .filter_map(|(id, log)| Some((*id, slurm::ending_in_log(&String::from_utf8_lossy(log))?)))
            .collect();

        let unexplained = purged.into_iter().filter(|id| {
            !seen.endings.contains_key(id) && batches[&id.0].tasks[id.1 as usize].ending.is_none()
        });
        let unexplained: Vec<TaskId> = unexplained.collect();
        let jobs: BTreeSet<&str> =
            unexplained.iter().filter_map(|id| batches[&id.0].job.as_deref()).collect();
        if !jobs.is_empty() {
            let accounts = slurm::accounts(site, &jobs.into_iter().collect::<Vec<_>>()).await?;
            seen.endings.extend(
                unexplained
                    .into_iter()
                    .filter_map(|id| Some((id, *accounts.get(&(batches[&id.0].token.clone(), id.1))?))),
            );
        }
        Ok(())
    }

    /// Drops the records that the database now holds, so that memory follows the news and not the history.
    pub fn forget_settled(&mut self, ledger: &Ledger) {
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

/// What earlier looks copied of a record from a site's own folder, which may have been purged since.
fn mirrored(site: &Site, batch: &Batch, file: &str) -> Vec<u8> {
    let path = site.campaign_dir.join(batch.folder()).join(file);
    batch.workplace.as_ref().and_then(|_| std::fs::read(path).ok()).unwrap_or_default()
}

pub async fn act(site: &Site, ledger: &Ledger, actions: &[Action]) -> Result<()> {
    let mut marks = Marks::default();
    let mut cancels: BTreeMap<(u32, bool), Vec<(&str, u32)>> = BTreeMap::new();
    for action in actions {
        match action {
            Action::Fence((batch, task)) => marks.fence(site, &ledger.batches[batch], *task),
            Action::Drop(id) => marks.drop_step(site, &ledger.batches[&id.batch], id.step),
            Action::Stop((batch, task), job) => {
                marks.stop(site, &ledger.batches[batch], *task);
                cancels.entry((*batch, false)).or_default().push((job, *task));
            }
            Action::Dequeue((batch, task), job) => {
                cancels.entry((*batch, true)).or_default().push((job, *task))
            }
        }
    }
    marks.leave(site).await?;
    for ((batch, only_waiting), tasks) in cancels {
        match &ledger.batches[&batch] {
            batch if batch.under_slurm => slurm::cancel(site, &batch.token, &tasks, only_waiting).await?,
            batch => direct::cancel(site, batch).await?,
        }
    }
    Ok(())
}
