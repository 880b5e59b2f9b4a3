//! Which builds and runs are due, under which limits, and in what order. Pure.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;
use std::time::Duration;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::analysis::adaptive::WantedRepeats;
use crate::error::Result;
use crate::model::dataset::Shape;
use crate::model::ledger::{Attempt, AttemptId, Ledger, Slot};
use crate::model::state::State;
use crate::plan::Plan;
use crate::plan::recipe::Resources;
use crate::plan::setting::Setting;

/// What one `run` or `resume` has been asked for.
#[derive(Clone, Debug, Default)]
pub struct RunRequest {
    /// `None` selects every run.
    pub selected: Option<HashSet<Slot>>,
    /// Taken out by `cancel`.
    pub declined: HashSet<Slot>,
    /// The failures from before the asking: each earns one new try, and none counts against `retries`.
    pub excused: HashSet<AttemptId>,
    /// Why nothing more is to be submitted.
    pub halted: Option<String>,
    /// How many repeats each point should have.
    pub repeats: Vec<u32>,
    /// The points whose further adaptive repeats each need a new job.
    pub in_separate_jobs: HashSet<u32>,
}

#[derive(Clone, Debug)]
pub struct Work {
    /// Of the build or the point.
    pub index: u32,
    pub slot: Slot,
    pub timeout: Option<Duration>,
    pub memory: Option<u64>,
    /// It needs a job of its own.
    pub alone: bool,
    /// It must not share a job with another repeat of its point.
    pub in_separate_jobs: bool,
    pub needs: Rc<Needs>,
}

#[derive(Debug, PartialEq)]
pub struct Needs {
    pub shape: Shape,
    pub resources: Resources,
}

#[derive(Debug, Default)]
pub struct Due {
    pub builds: Vec<Work>,
    /// In rounds, each shuffled.
    pub runs: Vec<Work>,
}

impl RunRequest {
    /// `wanted` has an entry for each point.
    pub fn set_repeats(&mut self, wanted: &[WantedRepeats]) {
        self.repeats = wanted.iter().map(|wanted| wanted.count).collect();
        let separate = (0..).zip(wanted).filter(|(_, wanted)| wanted.in_separate_jobs);
        self.in_separate_jobs = separate.map(|(point, _)| point).collect();
    }

    pub fn wants(&self, slot: Slot) -> bool {
        slot.is_build() || self.selected.as_ref().is_none_or(|selected| selected.contains(&slot))
    }

    /// A job that is fenced off has ended, even if the grace for its records has not.
    pub fn excuse(&mut self, ledger: &Ledger) {
        let is_fenced = |attempt: &Attempt| {
            ledger.batches[&attempt.id.batch].tasks[attempt.task as usize].fenced_at.is_some()
        };
        let over = ledger
            .attempts
            .values()
            .filter(|attempt| attempt.state.is_failure() || (attempt.state.is_live() && is_fenced(attempt)));
        self.excused = over.map(|attempt| attempt.id).collect();
    }

    /// The next attempt at a slot, if one is due.
    fn work(
        &self,
        ledger: &Ledger,
        index: u32,
        slot: Slot,
        retries: u32,
        needs: &mut impl FnMut() -> Result<Rc<Needs>>,
    ) -> Result<Option<Work>> {
        let attempts = ledger.current(slot);
        if self.halted.is_some()
            || !self.wants(slot)
            || self.declined.contains(&slot)
            || attempts.clone().any(|attempt| !attempt.state.is_failure())
        {
            return Ok(None);
        }
        let needs = needs()?;
        let highest = |state: State, limit: fn(&Attempt) -> Option<u64>| {
            attempts.clone().filter(|attempt| attempt.state == state).filter_map(limit).max()
        };
        let (timeout, longer) = rung(
            &needs.resources.timeouts,
            highest(State::TimedOut, |attempt| attempt.timeout_ms).map(Duration::from_millis),
        );
        let (memory, larger) =
            rung(&needs.resources.memories, highest(State::OutOfMemory, |attempt| attempt.memory));
        let is_fault = |attempt: &&Attempt| {
            attempt.state == State::Lost && !attempt.suspect && !self.excused.contains(&attempt.id)
        };
        let is_due = match attempts.clone().last() {
            None => true,
            Some(last) if self.excused.contains(&last.id) => true,
            Some(last) => match last.state {
                State::Lost => attempts.clone().filter(is_fault).count() <= retries as usize,
                State::TimedOut => longer,
                State::OutOfMemory => larger && last.memory.is_some(),
                _ => false,
            },
        };
        let alone = attempts.clone().any(|attempt| attempt.suspect || attempt.state == State::OutOfMemory);
        let in_separate_jobs = !slot.is_build() && self.in_separate_jobs.contains(&index);
        Ok(is_due.then_some(Work { index, slot, timeout, memory, alone, in_separate_jobs, needs }))
    }
}

/// The first limit above the one that proved too small, else the last; and whether it is above.
fn rung<T: PartialOrd + Copy>(ladder: &[T], too_small: Option<T>) -> (Option<T>, bool) {
    let above = ladder.iter().find(|limit| too_small.is_none_or(|too_small| **limit > too_small));
    (above.or(ladder.last()).copied(), above.is_some())
}

/// Neighbouring points mostly need the same, and then share one value.
fn needs_of(setting: &Setting<'_>, previous: &mut Option<Rc<Needs>>) -> Result<Rc<Needs>> {
    let needs = Needs { shape: setting.shape, resources: Resources::of(setting)? };
    Ok(previous
        .insert(previous.clone().filter(|previous| **previous == needs).unwrap_or_else(|| Rc::new(needs)))
        .clone())
}

pub fn due(plan: &Plan, ledger: &Ledger, wishes: &RunRequest, seed: u64) -> Result<Due> {
    let mut due = Due::default();
    let mut previous = None;
    for point in plan.points() {
        let mut known = None;
        let mut needs = || match known.clone() {
            Some(needs) => Ok(needs),
            None => Ok(known.insert(needs_of(&plan.point(point)?, &mut previous)?).clone()),
        };
        for repeat in 1..=wishes.repeats[point as usize] {
            let slot = Slot { key: plan.point_keys[point as usize], repeat };
            due.runs.extend(wishes.work(ledger, point, slot, plan.study.run.step.retries, &mut needs)?);
        }
    }
    let needed: BTreeSet<u32> =
        due.runs.iter().filter_map(|run| plan.graph.prerequisite(run.index)).collect();
    let mut failed = BTreeSet::new();
    for build in needed {
        let (slot, setting) = (Slot::build(plan.build_keys[build as usize]), plan.build(build)?);
        match wishes
            .work(ledger, build, slot, setting.step.retries, &mut || needs_of(&setting, &mut previous))?
        {
            Some(work) => due.builds.push(work),
            None if ledger.counting(slot).is_none_or(|attempt| attempt.state.is_failure()) => {
                failed.insert(build);
            }
            None => {}
        }
    }
    due.runs.retain(|run| plan.graph.prerequisite(run.index).is_none_or(|build| !failed.contains(&build)));

    // So that drift, and differences between nodes, do not look like effects of the parameters.
    due.runs.sort_by_key(|run| run.slot.repeat);
    for round in due.runs.chunk_by_mut(|a, b| a.slot.repeat == b.slot.repeat) {
        let mut random = ChaCha8Rng::seed_from_u64(seed ^ u64::from(round[0].slot.repeat));
        round.shuffle(&mut random);
    }
    Ok(due)
}
