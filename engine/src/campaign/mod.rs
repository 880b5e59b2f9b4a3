//! A study on one site, with all its history, and the loop that brings it up to date.

pub mod analyze;
pub mod archive;
pub mod cancel;
pub mod closing;
pub mod collect;
pub mod drive;
pub mod explain;
mod moved;
pub mod preflight;
pub mod protected;
pub mod reading;
pub mod staging;
pub mod study;
pub mod submit;
pub mod tally;
pub mod watch;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::decide::reconcile::{self, Action};
use crate::error::{Error, OnDisk, Result};
use crate::model::digest::Digest;
use crate::model::ledger::{self, Attempt, AttemptId, Change, Ledger, Slot};
use crate::model::measure::Reading;
use crate::model::state::State;
use crate::plan::Plan;
use crate::readings::outputs::{self, Outputs};
use crate::snapshot::{freeze, on_site};
use crate::store::lease::Lease;
use crate::store::{self, Store, Writes};
use crate::transport::Site;
pub use reading::analysis_key;
pub use reading::reread::lease_if_free;
use study::{ResolvedStudy, StoredStudy};
use watch::Watcher;

pub const STUDY: &str = "study";
/// The summary for `status`, kept only while it cannot change.
const TALLY: &str = "tally";
/// What `run` last closed with, kept likewise.
const ANSWER: &str = "answer";

pub struct Campaign {
    pub dir: PathBuf,
    pub stored: StoredStudy,
    pub plan: Plan,
    pub site: Site,
    pub store: Store,
    pub ledger: Ledger,
    pub analysis: Digest,
    /// Without it, changes stay in memory and nothing is done on the site.
    lease: Option<Lease>,
    points: HashMap<Digest, u32>,
    archives: archive::Indexes,
    /// The records that were seen without the lease.
    unstored: HashMap<AttemptId, crate::model::records::Record>,
}

/// What one look at the site brought.
#[derive(Default)]
pub struct Polled {
    pub changed: bool,
    pub closed_a_job: bool,
    /// A job seems gone, and the next look will tell.
    pub fencing: bool,
}

/// Opens the database, first making it again from the jobs' records if it is gone.
pub async fn open_store(dir: &Path) -> Result<(Store, StoredStudy)> {
    let path = dir.join(store::DATABASE);
    if path.metadata().map_or(true, |metadata| metadata.len() == 0) {
        store::rebuild::rebuild(dir).await?;
    }
    let store = Store::open(&path).await?;
    let stored = store.setting(STUDY).await?;
    let stored = stored.ok_or_else(|| {
        Error::unavailable(format!("{} holds no study", path.display()))
            .help("remove it, and it is made again")
    })?;
    Ok((store, stored))
}

impl Campaign {
    /// With the stored study, whatever was edited since.
    pub async fn open(dir: &Path, lease: Option<Lease>) -> Result<Self> {
        let (store, stored) = open_store(dir).await?;
        Self::assemble(ResolvedStudy::of_stored(dir, stored)?, store, lease).await
    }

    pub async fn assemble(prospect: ResolvedStudy, store: Store, lease: Option<Lease>) -> Result<Self> {
        let ResolvedStudy { dir, stored, plan, site } = prospect;
        let points = plan.point_keys.iter().copied().zip(0..).collect();
        Ok(Self {
            ledger: store.ledger().await?,
            analysis: analysis_key(&plan),
            dir,
            stored,
            plan,
            site,
            store,
            lease,
            points,
            archives: Default::default(),
            unstored: HashMap::new(),
        })
    }

    /// The study's copy comes first: with it alone the folder is a campaign that has run nothing.
    pub async fn create(prospect: ResolvedStudy) -> Result<Self> {
        let dir = prospect.dir.clone();
        std::fs::create_dir_all(&dir).on("create", &dir)?;
        let lease = Lease::take(&dir, "run", false).await?;
        if store::is_campaign(&dir) {
            return Err(
                Error::unavailable("another process has just created this campaign").help("try again")
            );
        }
        prospect.plan.pins.kept().into_iter().try_for_each(|bundle| freeze::freeze(bundle, &dir))?;
        prospect.stored.write_copy(&dir)?;
        Self::assemble(prospect, open_store(&dir).await?.0, Some(lease)).await
    }

    /// Makes this the study that `resume` and `results` use, once its files are safe from edits.
    pub async fn store_study(&mut self) -> Result<()> {
        self.plan.pins.kept().into_iter().try_for_each(|bundle| freeze::freeze(bundle, &self.dir))?;
        let copies: String = self
            .plan
            .pins
            .kept()
            .into_iter()
            .filter(|bundle| bundle.on_site)
            .filter_map(on_site::freeze_script)
            .collect();
        if !copies.is_empty() {
            let root = self.site.root(self.workplace().await?.as_deref());
            self.site
                .ask(
                    "copy files",
                    &format!(
                        "set -eo pipefail\nmkdir -p -- {0}\ncd -- {0}\n{copies}",
                        crate::shell::quote(&root)
                    ),
                )
                .await?;
        }
        if self
            .store
            .setting::<StoredStudy>(STUDY)
            .await?
            .is_none_or(|before| before.json() != self.stored.json())
        {
            self.stored.write_copy(&self.dir)?;
            self.store
                .write(Writes {
                    settings: &[(STUDY, Some(self.stored.json())), (TALLY, None), (ANSWER, None)],
                    ..Writes::default()
                })
                .await?;
        }
        Ok(())
    }

    pub async fn workplace(&self) -> Result<Option<String>> {
        self.site.workplace(&self.stored.folder_on_site(&self.plan.study.name)).await
    }

    pub fn is_writable(&self) -> bool {
        self.lease.is_some()
    }

    /// For a command that has stored what it learnt, and may now sit behind a pager.
    pub fn release(&mut self) {
        self.lease = None;
    }

    pub fn point_of(&self, slot: Slot) -> Option<u32> {
        self.points.get(&slot.key).copied()
    }

    pub fn step_dir(&self, id: AttemptId) -> PathBuf {
        self.dir.join(self.ledger.dir(id))
    }

    /// For showing. Output that cannot be had now is simply not there.
    pub fn outputs(&self, id: AttemptId) -> Outputs {
        self.outputs_to_read(id).unwrap_or_else(|_| Outputs::of(self.step_dir(id)))
    }

    /// Fails if archived output cannot be had now, which says nothing about the run.
    pub fn outputs_to_read(&self, id: AttemptId) -> Result<Outputs> {
        let outputs = Outputs::of(self.step_dir(id));
        match self.ledger.attempts.get(&id) {
            Some(attempt) if !outputs.stdout.exists() => Ok(self.unarchived(attempt)?.unwrap_or(outputs)),
            _ => Ok(outputs),
        }
    }

    pub async fn commit(&mut self, changes: Vec<Change>) -> Result<()> {
        self.commit_with(changes, &[], &[]).await
    }

    async fn commit_with(
        &mut self,
        changes: Vec<Change>,
        subjects: &[staging::Subject],
        readings: &[(AttemptId, Reading)],
    ) -> Result<()> {
        if let Some(lease) = self.lease.as_ref().filter(|_| !changes.is_empty()) {
            lease.confirm()?;
            self.store
                .write(Writes {
                    changes: &changes,
                    subjects,
                    readings: Some((self.analysis, readings)),
                    settings: &[(TALLY, None), (ANSWER, None)],
                })
                .await?;
        }
        for change in changes.iter().filter(|_| self.lease.is_none()) {
            if let Change::Record(id, record) = change {
                self.unstored.insert(*id, (**record).clone());
            }
        }
        self.ledger.apply(changes);
        Ok(())
    }

    /// Looks at the site once, commits what it shows, and then acts on it.
    pub async fn poll(&mut self, watcher: &mut Watcher, ask_slurm: bool) -> Result<Polled> {
        watcher.mirror = self.is_writable();
        watcher.look(&self.site, &self.ledger, ask_slurm).await?;
        let grace = (self.plan.study.site.poll * 2).clamp(Duration::from_secs(2), Duration::from_secs(20));
        let (changes, actions) = reconcile::reconcile(&self.ledger, &watcher.seen, grace.as_secs_f64());
        let (changed, was_open): (bool, Vec<_>) = (!changes.is_empty(), self.ledger.open_tasks().collect());
        self.commit(changes).await?;
        watcher.forget_settled(&self.ledger);
        let closed: Vec<_> = was_open
            .into_iter()
            .filter(|(batch, task)| self.ledger.batches[batch].tasks[*task as usize].closed)
            .collect();
        if self.is_writable() {
            watch::act(&self.site, &self.ledger, &actions).await?;
            closed.iter().for_each(|task| self.tidy(*task));
        }
        Ok(Polled {
            changed,
            closed_a_job: !closed.is_empty(),
            fencing: actions.iter().any(|action| matches!(action, Action::Fence(_))),
        })
    }

    fn tidy(&self, (batch, task): ledger::TaskId) {
        let batch = &self.ledger.batches[&batch];
        for step in batch.tasks[task as usize].steps.clone().filter(|_| batch.workplace.is_none()) {
            let dir = self.dir.join(batch.step_dir(step));
            match self.ledger.attempts.get(&AttemptId { batch: batch.number, step }) {
                Some(_) => outputs::move_logs_in(&dir),
                None => drop(std::fs::remove_dir(dir)),
            }
        }
    }

    /// Polls until no job is in doubt that a second look would settle.
    pub async fn settle(&mut self, watcher: &mut Watcher) -> Result<()> {
        for _ in 0..3 {
            if !self.poll(watcher, false).await?.fencing || !self.is_writable() {
                break;
            }
        }
        Ok(())
    }

    /// Marks live attempts as no longer wanted; the next poll acts on it.
    pub async fn withdraw(
        &mut self,
        how: ledger::Withdrawal,
        unwanted: impl Fn(&Attempt) -> bool,
    ) -> Result<usize> {
        let marked = self.ledger.live().filter(|attempt| attempt.withdrawn.is_none() && unwanted(attempt));
        let changes: Vec<Change> = marked
            .map(|attempt| Change::Attempt(Attempt { withdrawn: Some(how), ..attempt.clone() }))
            .collect();
        let count = changes.len();
        self.commit(changes).await.map(|()| count)
    }

    pub fn standing(&self, point: u32, repeat: u32) -> (State, Option<&str>) {
        standing(&self.plan, &self.ledger, self.analysis, point, repeat)
    }
}

pub fn standing<'a>(
    plan: &Plan,
    ledger: &'a Ledger,
    analysis: Digest,
    point: u32,
    repeat: u32,
) -> (State, Option<&'a str>) {
    let build = plan.graph.prerequisite(point).map(|build| plan.build_keys[build as usize]);
    ledger.standing(Slot { key: plan.point_keys[point as usize], repeat }, build, analysis)
}
