//! `reconcile` and `dispatch` against a simulated scheduler that misbehaves, with scalerun
//! crashing between any two of its actions.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::packing;
use super::ready::{self, RunRequest};
use super::reconcile::*;
use crate::campaign::staging::Stage;
use crate::error::SourceFile;
use crate::model::files::Pins;
use crate::model::ledger::*;
use crate::model::observation::*;
use crate::model::state::State;
use crate::plan::{Draft, Plan};
use crate::scheduler::slurm::limits::Limits;
use crate::spec::Study;
use crate::transport::Site;

const SPEC: &str = "build = { command = 'make {{o}}', matrix.o = [1, 2] }
run = { command = 'x {{n}}', repeat = 2, timeout = '1m', matrix.n = [1, 2, 3] }
sites.slurm.pack = 4";

struct Job {
    id: String,
    task: TaskId,
    phase: Phase,
    /// It has claimed its task, and goes on even if the scheduler forgets it.
    working: bool,
    listed: bool,
    next: usize,
    current: Option<Attempt>,
}

#[derive(Default)]
struct Cluster {
    jobs: Vec<Job>,
    tables: BTreeMap<TaskId, Vec<Attempt>>,
    claimed: BTreeSet<TaskId>,
    stopped: BTreeSet<TaskId>,
    taken: BTreeSet<AttemptId>,
    built: BTreeSet<AttemptId>,
    journals: BTreeMap<TaskId, String>,
    controls: BTreeMap<u32, String>,
    /// Submissions that timed out, and land later.
    in_flight: Vec<Batch>,
    finished: HashMap<Slot, u32>,
    clock: f64,
}

impl Cluster {
    fn land(&mut self, batch: &Batch) -> String {
        let id = self.jobs.len().to_string();
        for task in 0..batch.tasks.len() as u32 {
            let phase = Phase::Waiting("Priority".to_owned());
            self.jobs.push(Job {
                id: id.clone(),
                task: (batch.number, task),
                phase,
                working: false,
                listed: true,
                next: 0,
                current: None,
            });
        }
        id
    }

    /// One job takes one step, or with `faults` something goes wrong with it.
    fn tick(&mut self, random: &mut ChaCha8Rng, faults: bool) {
        if let Some(batch) = self.in_flight.pop_if(|_| random.random_bool(0.1)) {
            self.land(&batch);
        }
        let active: Vec<usize> = (0..self.jobs.len())
            .filter(|index| self.jobs[*index].listed || self.jobs[*index].working)
            .collect();
        let Some(index) = (!active.is_empty()).then(|| active[random.random_range(0..active.len())]) else {
            return;
        };
        let job = &mut self.jobs[index];
        match (random.random_range(0..if faults { 40 } else { 1 }), &job.phase) {
            (1, Phase::Running | Phase::Waiting(_)) => {
                (job.phase, job.working) = (Phase::Ended(Ending::Preempted), false)
            }
            (2, Phase::Running) => job.phase = Phase::Ended(Ending::NodeFailure),
            (3, Phase::Running) => (job.phase, job.working) = (Phase::Waiting("BeginTime".to_owned()), false),
            (4, _) => (job.listed, job.phase) = (false, Phase::Ended(Ending::Failed)),
            (5, Phase::Running | Phase::Waiting(_)) => {
                (job.phase, job.working) = (Phase::Ended(Ending::Cancelled), false)
            }
            _ if job.working => self.work(index),
            (_, Phase::Waiting(_)) if self.claimed.insert(job.task) => {
                (job.phase, job.working) = (Phase::Running, true);
                self.journals.insert(job.task, "hello - node\n".to_owned());
            }
            (_, Phase::Waiting(_) | Phase::Running) => job.phase = Phase::Ended(Ending::Completed),
            (_, Phase::Ended(_)) => job.listed = random.random_bool(0.7),
        }
    }

    /// As templates/job/pack.sh does.
    fn work(&mut self, index: usize) {
        let job = &mut self.jobs[index];
        let (journal, is_stopped) =
            (self.journals.get_mut(&job.task).unwrap(), self.stopped.contains(&job.task));
        if let Some(attempt) = job.current.take() {
            let step = attempt.id.step;
            if is_stopped {
                return writeln!(journal, "end {step} 2.0 143 cancelled 0 .").unwrap();
            }
            *self.finished.entry(attempt.slot).or_default() += 1;
            self.built.insert(attempt.id);
            return writeln!(journal, "timed {step} 1.0 2.0 0\nend {step} 2.0 0 exited 0 .").unwrap();
        }
        let Some(attempt) = self.tables[&job.task].get(job.next).filter(|_| !is_stopped) else {
            job.working = false;
            return journal.push_str("bye - \n");
        };
        job.next += 1;
        if attempt.build.is_some_and(|build| !self.built.contains(&build)) {
            writeln!(journal, "unbuilt {} ", attempt.id.step).unwrap();
        } else if self.taken.insert(attempt.id) {
            writeln!(journal, "start {} 1.0", attempt.id.step).unwrap();
            job.current = Some(attempt.clone());
        }
    }

    fn act(&mut self, action: &Action) {
        match action {
            Action::Fence(task) => {
                self.stopped.insert(*task);
                let outcome = if self.claimed.insert(*task) { "unclaimed" } else { "claimed" };
                writeln!(self.controls.entry(task.0).or_default(), "fenced {} {outcome}", task.1).unwrap();
            }
            Action::Drop(id) if self.taken.insert(*id) => {
                writeln!(self.controls.entry(id.batch).or_default(), "dropped {}", id.step).unwrap()
            }
            Action::Drop(_) => {}
            Action::Stop(task, id) | Action::Dequeue(task, id) => {
                let stops = matches!(action, Action::Stop(..));
                self.stopped.extend(stops.then_some(*task));
                let hit = |job: &&mut Job| {
                    job.task == *task
                        && job.id == *id
                        && (matches!(job.phase, Phase::Waiting(_)) || stops && job.phase == Phase::Running)
                };
                self.jobs
                    .iter_mut()
                    .filter(hit)
                    .for_each(|job| (job.phase, job.working) = (Phase::Ended(Ending::Cancelled), false));
            }
        }
    }

    /// Jobs go on between the look at the queue and the reading of the records.
    fn observe(&mut self, ledger: &Ledger, random: &mut ChaCha8Rng, faults: bool) -> Observation {
        self.clock += 1.0;
        let mut seen = Observation { now: self.clock, ..Observation::default() };
        if !(faults && random.random_bool(0.1)) {
            for batch in ledger.batches.keys() {
                let ours = self.jobs.iter().filter(|job| job.listed && job.task.0 == *batch);
                seen.queue.insert(
                    *batch,
                    ours.map(|job| Listed {
                        task: job.task.1,
                        job: job.id.clone(),
                        phase: job.phase.clone(),
                    })
                    .collect(),
                );
            }
        }
        self.tick(random, faults);
        self.controls
            .iter()
            .for_each(|(batch, text)| seen.controls.entry(*batch).or_default().extend(text.as_bytes()));
        self.journals
            .iter()
            .for_each(|(task, text)| seen.journals.entry(*task).or_default().extend(text.as_bytes()));
        seen
    }
}

struct Simulation<'a> {
    plan: &'a Plan,
    site: &'a Site,
    ledger: Ledger,
    cluster: Cluster,
    random: ChaCha8Rng,
    faults: bool,
}

impl Simulation<'_> {
    /// Time passes, and scalerun may die here.
    fn survive(&mut self) -> Option<()> {
        for _ in 0..self.random.random_range(0..4) {
            self.cluster.tick(&mut self.random, self.faults);
        }
        (!(self.faults && self.random.random_bool(0.08))).then_some(())
    }

    /// One `resume`. `None` if it was killed.
    fn resume(&mut self) -> Option<()> {
        let mut wishes = RunRequest { repeats: vec![2; self.plan.point_keys.len()], ..RunRequest::default() };
        wishes.excuse(&self.ledger);
        for _ in 0..2000 {
            let seen = self.cluster.observe(&self.ledger, &mut self.random, self.faults);
            let (changes, actions) = reconcile(&self.ledger, &seen, 2.0);
            self.survive()?;
            self.ledger.apply(changes);
            for action in &actions {
                self.survive()?;
                self.cluster.act(action);
            }
            if seen.queue.len() == self.ledger.batches.len() {
                self.submit(&wishes)?;
                if self.ledger.open_tasks().next().is_none() && actions.is_empty() {
                    return Some(());
                }
            }
        }
        panic!("the campaign never came to rest");
    }

    fn submit(&mut self, wishes: &RunRequest) -> Option<()> {
        let due = ready::due(self.plan, &self.ledger, wishes, 0).unwrap();
        for mut work in [due.builds, due.runs] {
            let stage = Stage {
                plan: self.plan,
                ledger: &self.ledger,
                site: self.site,
                campaign_id: "id",
                workplace: None,
                lanes: 1,
                max_fails: None,
            };
            work.retain(|work| work.slot.is_build() || stage.can_follow_build(work));
            let Some(proposal) = packing::pack(self.plan, work, &Limits::default()).unwrap().pop() else {
                continue;
            };
            let staged = stage.stage(&proposal).unwrap();
            let batch = staged.batch;
            self.ledger.apply(
                [Change::Batch(batch.clone())]
                    .into_iter()
                    .chain(staged.attempts.iter().cloned().map(Change::Attempt)),
            );
            self.survive()?;
            staged.attempts.into_iter().for_each(|attempt| {
                self.cluster.tables.entry((batch.number, attempt.task)).or_default().push(attempt)
            });
            if self.faults && self.random.random_bool(0.2) {
                self.cluster.in_flight.push(batch);
                return Some(());
            }
            let job = Some(self.cluster.land(&batch));
            self.survive()?;
            self.ledger.apply([Change::Batch(Batch { job, ..batch })]);
        }
        Some(())
    }
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_goes_wrong_every_step_finishes_exactly_once(seed: u64) {
        let study = Study::parse(&SourceFile::new("study.toml", SPEC), None, "slurm").unwrap();
        let site = Site::new(&study.site, "/".as_ref(), "/campaign".as_ref());
        let plan = Draft::new(study).unwrap().finish(Pins::default(), None).unwrap();
        let random = ChaCha8Rng::seed_from_u64(seed);
        let mut simulation = Simulation { plan: &plan, site: &site, ledger: Ledger::default(), cluster: Cluster::default(), random, faults: true };
        for _ in 0..25 {
            simulation.resume();
        }
        // The first calm resume may meet the damage of earlier faults, which the second mends.
        simulation.faults = false;
        prop_assert!(simulation.resume().and_then(|()| simulation.resume()).is_some());

        let Simulation { ledger, cluster, .. } = simulation;
        let runs = plan.point_keys.iter().flat_map(|key| [1, 2].map(|repeat| Slot { key: *key, repeat }));
        for slot in runs.chain(plan.build_keys.iter().map(|key| Slot::build(*key))) {
            prop_assert_eq!(cluster.finished.get(&slot), Some(&1));
            prop_assert_eq!(ledger.current(slot).filter(|attempt| attempt.state == State::Succeeded).count(), 1);
        }
        prop_assert!(cluster.jobs.iter().all(|job| job.current.is_none() || !job.working || cluster.stopped.contains(&job.task)));
    }
}
