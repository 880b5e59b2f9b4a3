//! Which steps are due, under which limits, and in what order. It all follows from the graph and the ledger.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexSet;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::repeats::Repeats;
use crate::error::Result;
use crate::model::dataset::Shape;
use crate::model::graph::{Graph, Node};
use crate::model::ledger::{Attempt, AttemptId, Change, Ledger, Withdrawal};
use crate::model::search::Tried;
use crate::model::state::State;
use crate::model::step::Slot;
use crate::model::uses::{CHANGED_BEFORE_USE, CHANGED_IN_USE};
use crate::plan::Plan;
use crate::plan::resources::Resources;

/// What one `run` or `resume` has been asked for.
#[derive(Clone, Debug, Default)]
pub struct RunRequest {
    /// `None` selects every run.
    pub selected: Option<HashSet<Slot>>,
    /// The slots that `cancel` has taken out.
    pub declined: HashSet<Slot>,
    /// The failures from before the asking: each earns one new try, and none counts against `retries`.
    pub excused: HashSet<AttemptId>,
    /// Why nothing more is to be submitted.
    pub halted: Option<String>,
    pub repeats: Repeats,
}

#[derive(Clone, Debug)]
pub struct Work {
    pub node: Node,
    pub slot: Slot,
    /// Runs are made in turns, in which each point runs once. It is the repeat, unless a search made earlier ones.
    pub turn: u32,
    pub timeout: Option<Duration>,
    /// Its timeout is a search's limit for settings that are far too slow.
    pub may_be_cut_short: bool,
    pub memory: Option<u64>,
    /// It needs a job of its own.
    pub alone: bool,
    /// It must not share a job with another repeat of its point.
    pub in_separate_jobs: bool,
    /// The runs of a turn that have the same number here follow each other, in one job.
    pub twins: Option<u32>,
    pub demands: Rc<Demands>,
}

/// What a step asks of the site.
#[derive(Debug, PartialEq)]
pub struct Demands {
    /// Its `threads` are the CPUs of each rank.
    pub shape: Shape,
    pub resources: Resources,
}

#[derive(Debug, Default)]
pub struct Due {
    /// They come in waves. A wave holds steps of one kind, and they need only steps of earlier waves.
    pub prerequisites: Vec<Vec<Work>>,
    /// They come in rounds, each of which is shuffled.
    pub runs: Vec<Work>,
}

impl Due {
    pub fn work(&self) -> impl Iterator<Item = &Work> {
        self.prerequisites.iter().flatten().chain(&self.runs)
    }

    pub fn is_empty(&self) -> bool {
        self.work().next().is_none()
    }

    /// The runs are the last wave.
    pub fn into_waves(self) -> impl Iterator<Item = Vec<Work>> {
        self.prerequisites.into_iter().chain([self.runs])
    }
}

impl RunRequest {
    pub fn wants(&self, slot: Slot) -> bool {
        !slot.is_run() || self.selected.as_ref().is_none_or(|selected| selected.contains(&slot))
    }

    /// Whether it would submit this run, once that is due.
    pub fn will_run(&self, slot: Slot) -> bool {
        self.wants(slot) && !self.declined.contains(&slot)
    }

    /// Takes in what `cancel` asked for, which is everything if there are no `slots`. Returns the changes to commit.
    pub fn cancel(&mut self, ledger: &Ledger, slots: Option<HashSet<Slot>>) -> Vec<Change> {
        let is_named = |attempt: &Attempt| slots.as_ref().is_none_or(|slots| slots.contains(&attempt.slot));
        let changes = ledger.withdrawals(Withdrawal::Cancel, is_named);
        match slots {
            Some(slots) => self.declined.extend(slots),
            None => self.halted = Some("it was cancelled".to_owned()),
        }
        changes
    }

    /// Excuses all failures so far. A job that is fenced off has ended, even if the grace for its records has not.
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
        (node, slot): (Node, Slot),
        (retries, tried): (u32, Tried),
        demands: impl FnOnce() -> Result<Rc<Demands>>,
    ) -> Result<Option<Work>> {
        let attempts = ledger.current(slot);
        if self.halted.is_some()
            || !self.will_run(slot)
            || attempts.clone().any(|attempt| !attempt.state.is_failure())
        {
            return Ok(None);
        }
        let demands = demands()?;
        let highest = |state: State, limit: fn(&Attempt) -> Option<u64>| {
            attempts.clone().filter(|attempt| attempt.state == state).filter_map(limit).max()
        };
        let (timeout, longer) = next_limit(
            &demands.resources.timeouts,
            highest(State::TimedOut, |attempt| attempt.timeout_ms).map(Duration::from_millis),
        );
        let (memory, larger) =
            next_limit(&demands.resources.memories, highest(State::OutOfMemory, |attempt| attempt.memory));
        let is_fault = |attempt: &&Attempt| {
            attempt.state == State::Lost && !attempt.suspect && !self.excused.contains(&attempt.id)
        };
        let is_an_edit =
            |reason: &str| reason.ends_with(CHANGED_IN_USE) || reason.ends_with(CHANGED_BEFORE_USE);
        let is_due = match attempts.clone().last() {
            None => true,
            Some(last) if self.excused.contains(&last.id) => true,
            Some(last) => match last.state {
                // A retry would be checked against the same old contents.
                State::Lost if last.reason.as_deref().is_some_and(is_an_edit) => false,
                State::Lost => attempts.clone().filter(is_fault).count() <= retries as usize,
                State::TimedOut => longer && !last.may_be_cut_short,
                State::OutOfMemory => larger && last.memory.is_some(),
                _ => false,
            },
        };
        let alone = attempts.clone().any(|attempt| attempt.suspect || attempt.state == State::OutOfMemory);
        let in_separate_jobs =
            matches!(node, Node::Point(point) if self.repeats.in_separate_jobs.contains(&point));
        let limit = tried.limit.filter(|limit| timeout.is_none_or(|timeout| *limit < timeout));
        let (turn, may_be_cut_short) = (slot.repeat.saturating_sub(tried.earlier), limit.is_some());
        Ok(is_due.then_some(Work {
            node,
            slot,
            turn,
            timeout: limit.or(timeout),
            may_be_cut_short,
            memory,
            alone,
            in_separate_jobs,
            twins: tried.twins,
            demands,
        }))
    }
}

/// The first limit above the one that proved too small, else the last; and whether it is above.
fn next_limit<T: PartialOrd + Copy>(ladder: &[T], too_small: Option<T>) -> (Option<T>, bool) {
    let above = ladder.iter().find(|limit| too_small.is_none_or(|too_small| **limit > too_small));
    (above.or(ladder.last()).copied(), above.is_some())
}

/// Works out a step's demands once for all its repeats. Neighbours mostly have the same, and then share one value.
#[derive(Default)]
struct LastDemands(Option<(Node, Rc<Demands>)>);

impl LastDemands {
    fn of(&mut self, plan: &Plan, node: Node) -> Result<Rc<Demands>> {
        if let Some((last, demands)) = &self.0
            && *last == node
        {
            return Ok(demands.clone());
        }
        let setting = plan.setting(node)?;
        let own = Demands {
            shape: Shape { threads: setting.cpus_per_rank, ..setting.shape },
            resources: Resources::of(plan.case_of(&setting), &setting)?,
        };
        let demands = match self.0.take() {
            Some((_, last)) if *last == own => last,
            _ => Rc::new(own),
        };
        Ok(self.0.insert((node, demands)).1.clone())
    }
}

/// `seed` decides the order of runs within each round.
pub fn due(plan: &Plan, ledger: &Ledger, request: &RunRequest, seed: u64) -> Result<Due> {
    let (graph, mut demands) = (&plan.graph, LastDemands::default());
    let mut runs = Vec::new();
    for (point, slot) in graph.runs(&request.repeats) {
        if request.repeats.hold_on(ledger, point, slot).is_some() {
            continue;
        }
        let node = Node::Point(point);
        runs.extend(request.work(
            ledger,
            (node, slot),
            (plan.study_of(node).run.step.retries, plan.tried(node).unwrap_or_default()),
            || demands.of(plan, node),
        )?);
    }

    // A prerequisite is hopeless if it, or one before it, has failed and gets no further try.
    let mut hopeless = HashSet::new();
    let mut waves: BTreeMap<_, Vec<Work>> = BTreeMap::new();
    for index in graph.all_needs(runs.iter().map(|run| run.node)) {
        let (node, slot) = (Node::Prerequisite(index), graph.slot_of_prerequisite(index));
        if graph.needs(node).any(|need| hopeless.contains(&need)) {
            hopeless.insert(index);
            continue;
        }
        let retries = plan.prerequisite(index)?.step.retries;
        match request.work(ledger, (node, slot), (retries, Tried::default()), || demands.of(plan, node))? {
            Some(work) => {
                waves.entry((graph.depth(index), slot.kind, plan.is_queued(node))).or_default().push(work)
            }
            None if ledger.counting(slot).is_none_or(|attempt| attempt.state.is_failure()) => {
                hopeless.insert(index);
            }
            None => {}
        }
    }
    runs.retain(|run| !graph.needs(run.node).any(|need| hopeless.contains(&need)));

    // Runs are shuffled so that drift, and differences between nodes, do not look like effects of the parameters.
    runs.sort_by_key(|run| run.turn);
    for round in runs.chunk_by_mut(|a, b| a.turn == b.turn) {
        round.shuffle(&mut ChaCha8Rng::seed_from_u64(seed ^ u64::from(round[0].turn)));
        if round[0].twins.is_some() {
            let order = IndexSet::<_>::from_iter(round.iter().map(|run| run.twins));
            round.sort_by_cached_key(|run| order.get_index_of(&run.twins));
        }
    }
    Ok(Due { prerequisites: waves.into_values().collect(), runs })
}

/// The finished prerequisites whose folders the due work would use.
pub fn finished_needs<'a>(graph: &Graph, ledger: &'a Ledger, due: &Due) -> Vec<&'a Attempt> {
    let needs = graph.all_needs(due.work().map(|work| work.node)).into_iter();
    let attempts = needs.filter_map(|need| ledger.counting(graph.slot_of_prerequisite(need)));
    attempts.filter(|attempt| attempt.state == State::Succeeded).collect()
}

/// Sets aside those of the `finished` whose folders have `vanished`, so that they are made again. So it does with the
/// ones that were made from a folder which no longer counts, since they may hold its path.
pub fn set_aside_unusable(
    ledger: &Ledger,
    finished: &[&Attempt],
    vanished: &HashSet<AttemptId>,
) -> Vec<Change> {
    let is_gone = |id: &AttemptId| {
        let is_disowned = |need: &Attempt| need.superseded || need.state == State::OutOfMemory;
        vanished.contains(id) || ledger.attempts.get(id).is_some_and(is_disowned)
    };
    let unusable =
        finished.iter().filter(|attempt| is_gone(&attempt.id) || attempt.needs.iter().any(is_gone));
    unusable.flat_map(|attempt| ledger.current(attempt.slot)).map(Attempt::set_aside).collect()
}

/// The next analyze step whose predecessors have all `succeeded`. The results count as there.
pub fn next_analyze_step(graph: &Graph, succeeded: &[u32], failed: &[u32]) -> Option<u32> {
    let has_succeeded = |node: Node| !matches!(node, Node::Analyze(step) if !succeeded.contains(&step));
    let untried =
        graph.analyze_order().into_iter().filter(|step| !succeeded.contains(step) && !failed.contains(step));
    untried.into_iter().find(|step| graph.before(Node::Analyze(*step)).all(has_succeeded))
}
