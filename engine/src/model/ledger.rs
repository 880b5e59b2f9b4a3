//! All that is known of a campaign's batches and attempts: the database's contents, in memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::migration;
use super::observation::Ending;
use super::provenance::JobId;
use super::records::{JobRecord, Record};
use super::state::State;
use super::step::{Slot, StepKind};

/// The name of the scheduler that has no queue, and starts a batch at once on the machine that it is asked on.
pub const NO_QUEUE: &str = "direct";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    pub batch: u32,
    pub step: u32,
}

/// A batch's number and a task's index: one job.
pub type TaskId = (u32, u32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub id: AttemptId,
    pub task: u32,
    pub slot: Slot,
    /// Never `Pending`, `Invalid` or `Blocked`, which are derived. `Succeeded` says only that it returned 0.
    pub state: State,
    /// How many times `--redo` had set this slot's attempts aside before this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub generation: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub superseded: bool,
    /// What has changed that it used. If it is superseded, it comes back once that is undone. If not, it was kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stale: Option<Arc<str>>,
    /// `--redo` has superseded this run, but results keep it until a later one has succeeded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stands_in: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout_ms: Option<u64>,
    /// Its timeout is a search's limit for settings that are far too slow.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_be_cut_short: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory: Option<u64>,
    /// The attempts whose folders it uses, directly or through others.
    #[serde(
        default,
        skip_serializing_if = "is_default",
        alias = "build",
        deserialize_with = "migration::needs"
    )]
    pub needs: Vec<AttemptId>,
    /// All that it needs had already succeeded when it was submitted.
    #[serde(default, skip_serializing_if = "is_default", alias = "prebuilt")]
    pub needs_were_met: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub withdrawn: Option<Withdrawal>,
    /// It shared a job that ran out of memory, and is to run again alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspect: bool,
    /// Its outputs have come back from a site with a folder of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fetched: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub verdict: Option<Validity>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Why a live attempt is no longer wanted. Either way, one that is running ends as cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Withdrawal {
    /// If it has not started, it ends as cancelled too.
    Cancel,
    /// If it has not started, it is forgotten.
    Release,
}

/// Whether the output of a run that returned 0 passed its reading.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Validity {
    /// The analysis key under which the output was read.
    pub analysis: Digest,
    /// The version of the code that read it.
    #[serde(default)]
    pub reader: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub number: u32,
    /// Unique among all campaigns. It is the job's name, by which a lost submission is found again.
    pub token: String,
    #[serde(alias = "of_builds", deserialize_with = "migration::kind")]
    pub kind: StepKind,
    #[serde(alias = "under_slurm", deserialize_with = "migration::scheduler")]
    pub scheduler: String,
    /// The campaign's folder on the site, unless that is its folder here.
    pub workplace: Option<String>,
    /// Absent while nobody knows whether the submission landed.
    pub job: Option<String>,
    pub lanes: u32,
    pub tasks: Vec<Task>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub steps: std::ops::Range<u32>,
    /// Its journal has been seen to begin.
    pub started: bool,
    /// When it was first seen to be fenced off, in seconds since 1970.
    pub fenced_at: Option<f64>,
    pub ending: Option<Ending>,
    /// It is over, and none of its attempts is live.
    pub closed: bool,
}

impl Batch {
    /// How many steps it has.
    pub fn size(&self) -> u32 {
        self.tasks.last().map_or(0, |task| task.steps.end)
    }

    fn name(&self) -> String {
        format!("{:04}-{}", self.number, self.token.rsplit('-').next().unwrap_or_default())
    }

    pub fn folder(&self) -> String {
        format!("batches/{}", self.name())
    }

    pub fn steps_folder(&self) -> String {
        format!("{}/{}", self.kind.folder(), self.name())
    }

    pub fn step_dir(&self, step: u32) -> String {
        format!("{}/{step}", self.steps_folder())
    }

    /// Its jobs wait in a scheduler's queue, and run on other machines than the one that reads their records.
    pub fn is_queued(&self) -> bool {
        self.scheduler != NO_QUEUE
    }

    pub fn is_open(&self) -> bool {
        self.tasks.iter().any(|task| !task.closed)
    }
}

#[derive(Clone, Debug)]
pub enum Change {
    Batch(Batch),
    Attempt(Attempt),
    /// The attempt never started, and leaves no trace.
    Release(AttemptId),
    Record(AttemptId, Box<Record>),
    Job(TaskId, JobRecord),
}

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub batches: BTreeMap<u32, Batch>,
    pub attempts: BTreeMap<AttemptId, Attempt>,
    by_slot: HashMap<Slot, Vec<AttemptId>>,
}

impl Ledger {
    /// The scheduler's job in which it ran. Without a scheduler, all runs share the one machine.
    pub fn job_of(&self, attempt: &Attempt) -> Option<JobId> {
        let batch = self.batches.get(&attempt.id.batch)?;
        batch.is_queued().then(|| JobId::new(&batch.token, attempt.task))
    }

    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            match change {
                Change::Batch(batch) => drop(self.batches.insert(batch.number, batch)),
                Change::Attempt(attempt) => {
                    let (slot, id) = (attempt.slot, attempt.id);
                    if self.attempts.insert(id, attempt).is_none() {
                        self.by_slot.entry(slot).or_insert_with(|| Vec::with_capacity(1)).push(id);
                    }
                }
                Change::Release(id) => {
                    if let Some(ids) =
                        self.attempts.remove(&id).and_then(|attempt| self.by_slot.get_mut(&attempt.slot))
                    {
                        ids.retain(|other| *other != id);
                    }
                }
                Change::Record(..) | Change::Job(..) => {}
            }
        }
    }

    /// Saves memory: a tree that was filled in order has its nodes half empty, and one that is built in one go has them full.
    /// Nothing else then lies between the nodes, so that they leave one large space when the ledger is dropped.
    pub fn compact(&mut self) {
        self.by_slot.clear();
        self.attempts = std::mem::take(&mut self.attempts).into_iter().collect();
        for attempt in self.attempts.values() {
            self.by_slot.entry(attempt.slot).or_insert_with(|| Vec::with_capacity(1)).push(attempt.id);
        }
    }

    pub fn next_batch(&self) -> u32 {
        self.batches.keys().next_back().map_or(1, |last| last + 1)
    }

    /// No job of the campaign is open.
    pub fn is_idle(&self) -> bool {
        !self.batches.values().any(Batch::is_open)
    }

    /// All attempts at a slot, oldest first, with the superseded ones.
    pub fn history(&self, slot: Slot) -> impl Iterator<Item = &Attempt> + Clone {
        self.by_slot.get(&slot).into_iter().flatten().filter_map(|id| self.attempts.get(id))
    }

    pub fn current(&self, slot: Slot) -> impl Iterator<Item = &Attempt> + Clone {
        self.history(slot).filter(|attempt| !attempt.superseded)
    }

    /// The attempt that stands for the slot. If a lost one turns out to have finished beside its retry,
    /// only the earlier counts.
    pub fn counting(&self, slot: Slot) -> Option<&Attempt> {
        let mut last = None;
        self.current(slot).find(|attempt| last.insert(*attempt).state == State::Succeeded).or(last)
    }

    /// The run from before a `--redo` that gives the slot its result, for lack of a later one.
    pub fn stand_in(&self, slot: Slot, analysis: Digest) -> Option<&Attempt> {
        let is_good = |attempt: &&Attempt| attempt.standing(Some(analysis)).0 == State::Succeeded;
        let last = self.history(slot).filter(|attempt| attempt.stands_in).filter(is_good).last()?;
        self.counting(slot).filter(is_good).is_none().then_some(last)
    }

    /// The changes that move runs to the history for good, now that their `--redo` has succeeded.
    pub fn replacements(&self) -> Vec<Change> {
        let is_replaced = |old: &&Attempt| {
            let mut later = self.history(old.slot).filter(|new| new.generation > old.generation);
            later.any(|new| new.standing(None).0 == State::Succeeded)
        };
        let replaced = self.attempts.values().filter(|attempt| attempt.stands_in).filter(is_replaced);
        replaced.map(|old| Change::Attempt(Attempt { stands_in: false, ..old.clone() })).collect()
    }

    pub fn of_task(&self, (batch, task): TaskId) -> impl Iterator<Item = &Attempt> + Clone {
        let steps = self
            .batches
            .get(&batch)
            .and_then(|batch| batch.tasks.get(task as usize))
            .map_or(0..0, |task| task.steps.clone());
        self.attempts
            .range(AttemptId { batch, step: steps.start }..AttemptId { batch, step: steps.end })
            .map(|(_, attempt)| attempt)
    }

    pub fn live(&self) -> impl Iterator<Item = &Attempt> {
        self.open_tasks().flat_map(|task| self.of_task(task)).filter(|attempt| attempt.state.is_live())
    }

    pub fn open_tasks(&self) -> impl Iterator<Item = TaskId> {
        let open = |batch: &Batch| {
            (0..)
                .zip(&batch.tasks)
                .filter(|(_, task)| !task.closed)
                .map(|(index, _)| (batch.number, index))
                .collect::<Vec<_>>()
        };
        self.batches.values().flat_map(open)
    }

    /// The open jobs that these changes close.
    pub fn closed_by(&self, changes: &[Change]) -> Vec<TaskId> {
        let mut closed = Vec::new();
        for change in changes {
            if let Change::Batch(new) = change
                && let Some(old) = self.batches.get(&new.number)
            {
                let tasks = (0..).zip(old.tasks.iter().zip(&new.tasks));
                closed.extend(
                    tasks
                        .filter(|(_, (old, new))| new.closed && !old.closed)
                        .map(|(task, _)| (new.number, task)),
                );
            }
        }
        closed
    }

    /// The attempt's folder, relative to the campaign's.
    pub fn dir(&self, id: AttemptId) -> String {
        self.batches.get(&id.batch).map(|batch| batch.step_dir(id.step)).unwrap_or_default()
    }

    pub fn workplace(&self, id: AttemptId) -> Option<&str> {
        self.batches.get(&id.batch)?.workplace.as_deref()
    }

    /// Its outputs are still only in a folder of the site's own.
    pub fn is_away(&self, attempt: &Attempt) -> bool {
        !attempt.fetched && self.workplace(attempt.id).is_some()
    }

    /// Those of `ids` that ran in a folder of the site's own, by that folder.
    pub fn by_workplace(&self, ids: &[AttemptId]) -> BTreeMap<&str, Vec<AttemptId>> {
        let mut groups: BTreeMap<&str, Vec<AttemptId>> = BTreeMap::new();
        for (id, root) in ids.iter().filter_map(|id| Some((*id, self.workplace(*id)?))) {
            groups.entry(root).or_default().push(id);
        }
        groups
    }

    /// It waits in a job for a step that has ended without success, or that is doomed itself.
    pub fn is_doomed(&self, attempt: &Attempt) -> bool {
        // `needs` also lists what is needed through others, so one look at each is enough.
        let is_lost = |id: &AttemptId| self.attempts.get(id).is_none_or(|need| need.state.is_failure());
        attempt.state == State::Queued && attempt.needs.iter().any(is_lost)
    }

    /// The changes that mark these live attempts as no longer wanted. The next look at the site acts on them.
    pub fn withdrawals(&self, how: Withdrawal, is_unwanted: impl Fn(&Attempt) -> bool) -> Vec<Change> {
        let marked = self.live().filter(|attempt| attempt.withdrawn.is_none() && is_unwanted(attempt));
        marked.map(|attempt| Change::Attempt(Attempt { withdrawn: Some(how), ..attempt.clone() })).collect()
    }
}

impl Attempt {
    /// The change that makes its slot due again. It stays in the history.
    pub fn set_aside(&self) -> Change {
        Change::Attempt(Self { stale: None, ..self.superseded() })
    }

    pub fn superseded(&self) -> Self {
        let stands_in = self.slot.is_run() && self.state == State::Succeeded;
        let withdrawn = self.withdrawn.or(self.state.is_live().then_some(Withdrawal::Release));
        Self { superseded: true, stands_in, withdrawn, ..self.clone() }
    }

    /// The state that users see, with its reason. Without an analysis key, any verdict will do.
    pub fn standing(&self, analysis: Option<Digest>) -> (State, Option<&str>) {
        if self.state != State::Succeeded || !self.slot.is_run() {
            return (self.state, self.reason.as_deref());
        }
        match self
            .verdict
            .as_ref()
            .filter(|verdict| analysis.is_none_or(|analysis| verdict.analysis == analysis))
        {
            None => (State::Running, Some("it has ended, and its output is still to be read")),
            Some(Validity { problem: Some(problem), .. }) => (State::Invalid, Some(problem)),
            Some(_) => (State::Succeeded, None),
        }
    }
}
