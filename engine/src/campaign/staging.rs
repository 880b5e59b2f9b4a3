//! From a proposal to a batch: its attempts, its scripts, and the command that submits it.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::decide::packing::{self, BatchPlan};
use crate::decide::ready::Work;
use crate::error::{OnDisk, Result};
use crate::job::script::{self, Entry, Job};
use crate::job::step::{self, StepPaths};
use crate::model::dataset::Shape;
use crate::model::digest::Digest;
use crate::model::files::Program;
use crate::model::ledger::{Attempt, AttemptId, Batch, Ledger, Slot, Task};
use crate::model::state::State;
use crate::model::value::Params;
use crate::plan::Plan;
use crate::scheduler::{direct, slurm};
use crate::transport::Site;

/// All that the database knows of a batch when it is submitted, so that the database can be made again.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub batch: Batch,
    pub attempts: Vec<Attempt>,
    pub subjects: Vec<Subject>,
    /// The campaign's folder on the site at that time.
    #[serde(default)]
    pub root: Option<String>,
}

/// A build or point as it was when it was first submitted. It outlives edits of the spec.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subject {
    pub key: Digest,
    pub params: Params,
    pub shape: Shape,
    pub profiler: String,
    pub identity: String,
}

pub struct Stage<'a> {
    pub plan: &'a Plan,
    pub ledger: &'a Ledger,
    pub site: &'a Site,
    pub campaign_id: &'a str,
    pub workplace: Option<&'a str>,
    pub lanes: u32,
    pub max_fails: Option<u32>,
}

pub struct Staged {
    pub batch: Batch,
    pub attempts: Vec<Attempt>,
    pub script: String,
    pub command: String,
}

/// Hashes each prebuilt program once.
#[derive(Default)]
pub struct Intact(RefCell<HashMap<Digest, bool>>);

impl Intact {
    pub fn check(&self, site: &Site, program: &Program) -> bool {
        let unchanged =
            || Digest::of_file(Path::new(&program.original)).is_ok_and(|digest| digest == program.digest);
        site.transport.is_local()
            && *self.0.borrow_mut().entry(Digest::of(&program.original)).or_insert_with(unchanged)
    }
}

impl Stage<'_> {
    /// The build attempt that a run would use.
    pub fn build_of(&self, work: &Work) -> Option<&Attempt> {
        let build = self.plan.graph.prerequisite(work.index).filter(|_| !work.slot.is_build())?;
        self.ledger.counting(Slot::build(self.plan.build_keys[build as usize]))
    }

    /// Whether a run can be queued now: its build is done, or is a job that the run's job can wait for.
    pub fn can_follow_build(&self, work: &Work) -> bool {
        let Some(build) = self.build_of(work) else {
            return self.plan.graph.prerequisite(work.index).is_none();
        };
        let batch = &self.ledger.batches[&build.id.batch];
        let same_scheduler = batch.under_slurm == self.plan.study.site.slurm.is_some()
            && batch.workplace.as_deref() == self.workplace;
        build.state == State::Succeeded
            || (build.state.is_live() && build.withdrawn.is_none() && same_scheduler && batch.job.is_some())
    }

    pub fn stage(&self, proposal: &BatchPlan) -> Result<Staged> {
        let number = self.ledger.batches.keys().next_back().map_or(1, |last| last + 1);
        let mut batch = Batch {
            number,
            token: format!("scalerun-{}-{number}-{:06x}", self.campaign_id, rand::random::<u32>() >> 8),
            of_builds: proposal.of_builds(),
            under_slurm: proposal.allocation.is_some(),
            workplace: self.workplace.map(str::to_owned),
            job: None,
            lanes: if proposal.allocation.is_some() { 1 } else { self.lanes },
            tasks: Vec::new(),
        };
        let mut attempts = Vec::new();
        for (task, pack) in (0..).zip(&proposal.packs) {
            let first = attempts.len() as u32;
            attempts.extend(
                (first..)
                    .zip(pack)
                    .map(|(step, work)| self.attempt(AttemptId { batch: number, step }, task, work)),
            );
            batch.tasks.push(Task { steps: first..attempts.len() as u32, ..Task::default() });
        }
        let header = proposal
            .allocation
            .as_ref()
            .map(|allocation| script::header(allocation, self.plan.header.as_ref()))
            .transpose()?
            .unwrap_or_default();
        let earlier = self
            .ledger
            .batches
            .values()
            .filter(|earlier| earlier.is_open() && !earlier.under_slurm && !batch.under_slurm);
        let script = script::script(&Job {
            root: &self.site.root(self.workplace),
            folder: &batch.folder(),
            token: &batch.token,
            header: &header,
            allocation: proposal.allocation.as_ref(),
            lanes: batch.lanes.min(attempts.len() as u32),
            has_runs: !batch.of_builds,
            max_fails: self.max_fails.filter(|_| !batch.of_builds),
            after: &earlier
                .map(|earlier| {
                    format!("{}/{}", self.site.root(earlier.workplace.as_deref()), earlier.folder())
                })
                .collect::<Vec<_>>(),
        })?;
        let command = match &proposal.allocation {
            Some(allocation) => {
                let builds =
                    attempts.iter().filter(|attempt| !attempt.prebuilt).filter_map(|attempt| attempt.build);
                let jobs: BTreeSet<&String> =
                    builds.filter_map(|build| self.ledger.batches[&build.batch].job.as_ref()).collect();
                slurm::submit_command(
                    self.site,
                    &batch,
                    allocation,
                    &header,
                    &jobs.into_iter().cloned().collect::<Vec<_>>(),
                )
            }
            None => direct::submit_command(self.site, &batch),
        };
        Ok(Staged { batch, attempts, script, command })
    }

    fn attempt(&self, id: AttemptId, task: u32, work: &Work) -> Attempt {
        let build = self.build_of(work);
        let generations =
            self.ledger.history(work.slot).map(|earlier| earlier.generation + u32::from(earlier.superseded));
        Attempt {
            id,
            task,
            slot: work.slot,
            state: State::Queued,
            generation: generations.max().unwrap_or(0),
            superseded: false,
            reason: None,
            exit_code: None,
            timeout_ms: work.timeout.map(|timeout| timeout.as_millis() as u64),
            memory: work.memory,
            build: build.map(|build| build.id),
            prebuilt: build.is_some_and(|build| build.state == State::Succeeded),
            withdrawn: None,
            suspect: false,
            fetched: false,
            verdict: None,
        }
    }

    /// The entries of one task's table.
    pub fn entries<'s>(
        &'s self,
        staged: &'s Staged,
        proposal: &'s BatchPlan,
        task: usize,
        intact: &'s Intact,
    ) -> impl Iterator<Item = Result<String>> + 's {
        let root = self.site.root(self.workplace);
        staged.batch.tasks[task].steps.clone().zip(&proposal.packs[task]).map(move |(number, work)| {
            let dir = staged.batch.step_dir(number);
            let build_dir = staged.attempts[number as usize].build.map(|build| self.ledger.dir(build));
            let is_intact = &|program: &Program| intact.check(self.site, program);
            let at = StepPaths {
                root: &root,
                dir: &dir,
                build_dir: build_dir.as_deref(),
                repeat: work.slot.repeat,
                is_intact,
            };
            let text = step::text(self.plan, work.index, &at)?;
            let memory = work.memory.filter(|_| !staged.batch.under_slurm);
            let budget = packing::budget(self.plan, work);
            Ok(script::entry(
                &Entry { number, dir: &dir, timeout: work.timeout, memory, budget, build_dir: at.build_dir },
                &text,
            ))
        })
    }

    /// Writes the batch's folder in the campaign.
    pub fn write(&self, staged: Staged, proposal: &BatchPlan) -> Result<Manifest> {
        let folder = self.site.campaign_dir.join(staged.batch.folder());
        fs::create_dir_all(&folder).on("create", &folder)?;
        let intact = Intact::default();
        for task in 0..proposal.packs.len() {
            write_file(&folder.join(format!("steps.{task}")), |out, path| {
                self.entries(&staged, proposal, task, &intact)
                    .try_for_each(|entry| out.write_all(entry?.as_bytes()).on("write", path))
            })?;
        }
        write_file(&folder.join("job.sh"), |out, path| {
            out.write_all(staged.script.as_bytes()).on("write", path)
        })?;
        let indices: BTreeSet<u32> = proposal.work().map(|work| work.index).collect();
        let subjects = indices
            .into_iter()
            .map(|index| self.subject(index, staged.batch.of_builds))
            .collect::<Result<_>>()?;
        let root = Some(self.site.root(self.workplace));
        let manifest = Manifest { batch: staged.batch, attempts: staged.attempts, subjects, root };
        write_file(&folder.join("manifest.json"), |out, path| {
            serde_json::to_writer(out, &manifest).map_err(std::io::Error::from).on("write", path)
        })?;
        Ok(manifest)
    }

    fn subject(&self, index: u32, is_build: bool) -> Result<Subject> {
        let (setting, identity) =
            (self.plan.step(index, is_build)?, self.plan.step_identity(index, is_build)?);
        Ok(Subject {
            key: if is_build { &self.plan.build_keys } else { &self.plan.point_keys }[index as usize],
            shape: setting.shape,
            profiler: setting.profiler.to_string(),
            params: setting.params,
            identity,
        })
    }
}

fn write_file(path: &Path, fill: impl FnOnce(&mut BufWriter<File>, &Path) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::new(File::create(path).on("create", path)?);
    fill(&mut out, path)?;
    out.flush().on("write", path)
}
