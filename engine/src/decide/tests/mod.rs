//! The real loop on random graphs, against a simulated cluster that misbehaves, with scalerun crashing between any
//! two of its actions.

mod cluster;

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;
use std::rc::Rc;
use std::time::Duration;

use proptest::prelude::*;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use self::cluster::{Cluster, Mishap};
use super::batch::NewBatch;
use super::ready::RunRequest;
use super::standing::Standings;
use super::turn::{Event, Loop, LoopOptions, Order, World};
use crate::error::Error;
use crate::model::allocation::NoLimits;
use crate::model::digest::Digest;
use crate::model::files::Pins;
use crate::model::graph::Node;
use crate::model::ledger::{Attempt, Change, Ledger, Validity};
use crate::model::observation::{Observation, Submission};
use crate::model::state::State;
use crate::model::step::Slot;
use crate::plan::{Draft, Plan};
use crate::testing::{seeded, study};

const REPEATS: u32 = 2;

/// A build among up to four prepare steps, each of which needs some of those before it.
fn random_plan(random: &mut ChaCha8Rng, has_bottlenecks: bool) -> Plan {
    let mut names = Vec::from_iter((0..random.random_range(0..=4)).map(|index| format!("p{index}")));
    names.insert(random.random_range(0..=names.len()), "build".to_owned());
    let mut some_of =
        |names: &[String]| Vec::from_iter(names.iter().filter(|_| random.random_bool(0.6)).cloned());
    let needs = Vec::from_iter((0..=names.len()).map(|index| some_of(&names[..index])));
    let limits = "timeout = ['1m', '2m']\nmemory = ['1G', '2G']";
    let mut spec = format!(
        "[run]\ncommand = 'x'\nrepeat = {REPEATS}\nmatrix.n = [1, 2]\nneeds = {:?}\n{limits}\n",
        needs[names.len()]
    );
    for (name, needs) in names.iter().zip(&needs) {
        let head = match name.as_str() {
            "build" => "[build]\nmatrix.o = [1, 2]".to_owned(),
            _ => format!("[prepare.{name}]\nper = {}", ["[]", "['o']", "['n']"].choose(random).unwrap()),
        };
        let place = if has_bottlenecks && random.random_bool(0.15) { "login" } else { "job" };
        writeln!(spec, "{head}\ncommand = 'x'\nneeds = {needs:?}\non = '{place}'\n{limits}").unwrap();
    }
    let max_jobs = if has_bottlenecks && random.random_bool(0.3) { 2 } else { 1000 };
    writeln!(spec, "[sites.slurm]\npoll = '1s'\npack = {}\nmax_jobs = {max_jobs}", random.random_range(1..6))
        .unwrap();
    let site = if random.random_bool(0.25) { "local" } else { "slurm" };
    Draft::new(vec![study(&spec, site).unwrap()], &[], &[])
        .unwrap()
        .finish(Pins::default(), &Default::default())
        .unwrap()
}

struct Simulation {
    plan: Plan,
    ledger: Ledger,
    cluster: Cluster,
    random: ChaCha8Rng,
    faults: bool,
    clock: Duration,
}

impl Simulation {
    fn new(seed: u64, has_bottlenecks: bool) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let plan = random_plan(&mut random, has_bottlenecks);
        Self {
            plan,
            ledger: Ledger::default(),
            cluster: Cluster::default(),
            random,
            faults: false,
            clock: Duration::ZERO,
        }
    }

    fn steps(&self) -> Vec<(Node, Slot)> {
        let graph = &self.plan.graph;
        let prerequisites = graph
            .prerequisite_indices()
            .map(|index| (Node::Prerequisite(index), graph.slot_of_prerequisite(index)));
        let repeats = vec![REPEATS; graph.point_keys.len()];
        prerequisites.chain(graph.runs(&repeats).map(|(point, slot)| (Node::Point(point), slot))).collect()
    }

    /// All that a step needs, found without the code under test.
    fn needs(&self, node: Node) -> BTreeSet<Slot> {
        let with_its_own = |need: u32| {
            self.needs(Node::Prerequisite(need))
                .into_iter()
                .chain([self.plan.graph.slot_of_prerequisite(need)])
        };
        self.plan.graph.needs(node).flat_map(with_its_own).collect()
    }

    fn happens(&mut self, chance: f64) -> bool {
        self.faults && self.random.random_bool(chance)
    }

    /// Time passes, and scalerun may die here.
    fn survive(&mut self) -> Option<()> {
        for _ in 0..self.random.random_range(0..4) {
            self.cluster.tick(&mut self.random, self.faults);
        }
        (!self.happens(0.02)).then_some(())
    }

    /// One `resume`, as campaign/driver/ carries it out. `None` if it was killed or gave up.
    fn resume(&mut self, detach: bool) -> Option<()> {
        let mut request =
            RunRequest { repeats: self.plan.points().map(|_| REPEATS).collect(), ..RunRequest::default() };
        request.excuse(&self.ledger);
        let max_fails = self.happens(0.1).then_some(1);
        let mut decisions = Loop::new(
            &self.ledger,
            request,
            Rc::new(NoLimits),
            LoopOptions { detach, lanes: 1, max_fails, gives_up: false },
        );
        let (mut seen, mut event): (Observation, _);
        event = Event::Done;
        for _ in 0..20_000 {
            let (plan, ledger, analysis) = (&self.plan, &self.ledger, Digest::default());
            let world =
                World { plan, ledger, analysis, campaign_id: "id", seed: 0, now: self.clock, nonce: 0 };
            let order = decisions.next(&world, event).ok()?;
            self.survive()?;
            event = match order {
                Order::Look { .. } if self.happens(0.05) => Event::Failed(Error::transient("no answer")),
                Order::Look { .. } => {
                    self.maybe_cancel(&mut decisions.request);
                    seen = self.cluster.observe(
                        &self.ledger,
                        self.clock.as_secs_f64(),
                        &mut self.random,
                        self.faults,
                    );
                    Event::Looked(&seen)
                }
                Order::Apply(changes, actions) => {
                    self.ledger.apply(changes);
                    for action in &actions {
                        self.survive()?;
                        self.cluster.act(action);
                    }
                    Event::Done
                }
                Order::Collect => self.collect(),
                Order::CountRepeats => Event::Counted(self.plan.points().map(|_| REPEATS).collect()),
                Order::Check(finished) => {
                    let vanished =
                        finished.into_iter().filter(|id| !self.cluster.built.contains(id)).collect();
                    Event::Checked { vanished, limits: Rc::new(NoLimits), workplace: None }
                }
                Order::Submit(new) => Event::Answered(self.submit(new)?),
                Order::TakeBack(_, changes) => {
                    self.ledger.apply(changes);
                    Event::Done
                }
                Order::Wait(time) => {
                    self.clock += time.max(Duration::from_millis(500));
                    Event::Done
                }
                Order::Finish => return Some(()),
            };
        }
        panic!("the campaign never came to rest");
    }

    fn maybe_cancel(&mut self, request: &mut RunRequest) {
        if self.happens(0.02) {
            let runs = self.steps().into_iter().map(|(_, slot)| slot).filter(Slot::is_run);
            let some: HashSet<Slot> =
                Vec::from_iter(runs).into_iter().filter(|_| self.random.random_bool(0.4)).collect();
            let slots = self.random.random_bool(0.7).then_some(some);
            self.ledger.apply(request.cancel(&self.ledger, slots));
        }
    }

    fn collect(&mut self) -> Event<'static> {
        let verdict = Some(Validity { analysis: Digest::default(), reader: 0, problem: None });
        let unread = self
            .ledger
            .attempts
            .values()
            .filter(|attempt| attempt.state == State::Succeeded && attempt.verdict.is_none());
        let changes = Vec::from_iter(
            unread.map(|attempt| Change::Attempt(Attempt { verdict: verdict.clone(), ..attempt.clone() })),
        );
        self.ledger.apply(changes);
        Event::Collected { awaits_output: false }
    }

    fn submit(&mut self, new: Rc<NewBatch>) -> Option<Submission> {
        self.ledger.apply(new.intent());
        self.survive()?;
        if self.happens(0.05) {
            return Some(Submission::Deferred("too many jobs".to_owned()));
        }
        if self.happens(0.1) {
            self.cluster.in_flight.extend(self.random.random_bool(0.7).then_some(new));
            return Some(Submission::Unknown(String::new()));
        }
        Some(Submission::Accepted(self.cluster.land(&new), String::new()))
    }

    fn successes(&self, slot: Slot) -> usize {
        self.cluster.history.iter().filter(|event| **event == (slot, true)).count()
    }

    /// Each step has succeeded once, unless it is broken or behind one that is. None began before all that it needs.
    fn check(&self) -> Result<(), TestCaseError> {
        let (standings, history) =
            (Standings::new(&self.plan.graph, &self.ledger, Digest::default()), &self.cluster.history);
        for (node, slot) in self.steps() {
            let (needs, state) = (self.needs(node), standings.of(node, slot).0);
            if let Some(start) = history.iter().position(|event| event.0 == slot) {
                prop_assert!(
                    needs.iter().all(|need| history[..start].contains(&(*need, true))),
                    "{:?} began early",
                    node
                );
            }
            if !needs.is_disjoint(&self.cluster.broken) {
                prop_assert!(
                    matches!(state, State::Blocked | State::Cancelled | State::Lost),
                    "{:?} is {}",
                    node,
                    state
                );
                prop_assert_eq!(self.successes(slot), 0);
            } else if self.cluster.broken.contains(&slot) {
                prop_assert_eq!((self.successes(slot), state), (0, State::Failed), "{:?}", node);
            } else {
                prop_assert_eq!((self.successes(slot), state), (1, State::Succeeded), "{:?}", node);
            }
        }
        Ok(())
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn whatever_goes_wrong_every_step_finishes_exactly_once(seed: u64) {
        let mut simulation = Simulation::new(seed, true);
        let kinds = [Mishap::Fails, Mishap::TimesOut, Mishap::RunsOutOfMemory, Mishap::IsKilledForMemory];
        for (_, slot) in simulation.steps() {
            let Simulation { random, cluster, .. } = &mut simulation;
            cluster.broken.extend(random.random_bool(0.04).then_some(slot));
            // A job that is killed for memory casts doubt on the runs that it had finished, which then run again.
            let possible = if slot.is_run() { &kinds[..3] } else { &kinds[..] };
            let count = [0, 0, 0, 0, 1, 2].choose(random).unwrap();
            cluster.mishaps.insert(slot, Vec::from_iter((0..*count).map(|_| *possible.choose(random).unwrap())));
        }
        simulation.faults = true;
        for _ in 0..12 {
            let detach = simulation.happens(0.2);
            simulation.resume(detach);
        }
        // The first calm resume may meet the damage of earlier faults, which the second mends.
        simulation.faults = false;
        simulation.cluster.mishaps.clear();
        prop_assert!(simulation.resume(false).and_then(|()| simulation.resume(false)).is_some());
        simulation.check()?;
    }

    #[test]
    fn a_limit_that_proves_too_small_is_raised_without_being_asked(seed: u64) {
        let mut simulation = Simulation::new(seed, true);
        for (_, slot) in simulation.steps() {
            let choices = [vec![], vec![], vec![Mishap::TimesOut], vec![Mishap::RunsOutOfMemory, Mishap::TimesOut]];
            simulation.cluster.mishaps.insert(slot, choices.choose(&mut simulation.random).unwrap().clone());
        }
        prop_assert!(simulation.resume(false).is_some());
        simulation.check()?;
    }

    #[test]
    fn one_detached_run_queues_the_whole_graph(seed: u64) {
        let mut simulation = Simulation::new(seed, false);
        prop_assert!(simulation.resume(true).is_some());
        while simulation.cluster.is_busy() {
            simulation.cluster.tick(&mut simulation.random, false);
        }
        prop_assert!(simulation.steps().iter().all(|(_, slot)| simulation.successes(*slot) == 1));
    }

    #[test]
    fn a_folder_that_vanished_is_made_again_with_those_made_from_it(seed: u64) {
        let mut simulation = Simulation::new(seed, false);
        prop_assert!(simulation.resume(false).is_some());
        let (steps, graph) = (simulation.steps(), &simulation.plan.graph);
        let gone = graph.slot_of_prerequisite(simulation.random.random_range(graph.prerequisite_indices()));
        simulation.cluster.built.remove(&simulation.ledger.counting(gone).unwrap().id);
        let redone = Vec::from_iter(simulation.ledger.attempts.values().filter(|old| old.slot.is_run()).map(Attempt::set_aside));
        simulation.ledger.apply(redone);
        prop_assert!(simulation.resume(false).is_some());
        for (node, slot) in steps {
            let is_repeated = slot.is_run() || slot == gone || simulation.needs(node).contains(&gone);
            prop_assert_eq!(simulation.successes(slot), 1 + usize::from(is_repeated), "{:?}", node);
        }
    }
}
