//! The state that users see of each step: that of its attempt, unless a step before it in the graph has failed.

use super::repeats::Repeats;
use crate::analysis::stopping::Hold;
use crate::model::digest::Digest;
use crate::model::graph::{Graph, Node};
use crate::model::ledger::Ledger;
use crate::model::state::State;
use crate::model::step::{Slot, StepKind};

pub struct Standings<'a> {
    graph: &'a Graph,
    ledger: &'a Ledger,
    /// The key under which runs are read now.
    analysis: Digest,
    /// For each prerequisite, why the steps behind it cannot start, if they cannot.
    obstacles: Vec<Option<String>>,
}

impl<'a> Standings<'a> {
    pub fn new(graph: &'a Graph, ledger: &'a Ledger, analysis: Digest) -> Self {
        let mut standings = Self { graph, ledger, analysis, obstacles: Vec::new() };
        for index in graph.prerequisite_indices() {
            let attempt = ledger.counting(graph.slot_of_prerequisite(index));
            let has_failed =
                attempt.is_some_and(|attempt| attempt.state.is_failure() && attempt.withdrawn.is_none());
            let step = graph.prerequisite(index);
            let own = has_failed.then(|| match step.kind {
                StepKind::Build => "its build did not succeed".to_owned(),
                _ => format!("the step `{}` did not succeed", step.name),
            });
            // The first failure in a chain is the one to mend.
            let obstacle = standings.obstacle(Node::Prerequisite(index)).map(str::to_owned).or(own);
            standings.obstacles.push(obstacle);
        }
        standings
    }

    fn obstacle(&self, node: Node) -> Option<&str> {
        self.graph.needs(node).find_map(|need| self.obstacles[need as usize].as_deref())
    }

    /// The state, with its reason.
    pub fn of(&self, node: Node, slot: Slot) -> (State, Option<&str>) {
        let attempt = self.ledger.counting(slot);
        if attempt.is_none_or(|attempt| attempt.state == State::Queued)
            && let Some(reason) = self.obstacle(node)
        {
            return (State::Blocked, Some(reason));
        }
        attempt.map_or((State::Pending, None), |attempt| attempt.standing(Some(self.analysis)))
    }

    pub fn of_run(&self, point: u32, repeat: u32) -> (State, Option<&str>) {
        self.of(Node::Point(point), self.graph.slot_of_run(point, repeat))
    }

    /// As `of_run`, but a run that `stop_below` leaves out is skipped, and not pending.
    pub fn of_wanted_run(&self, repeats: &Repeats, point: u32, repeat: u32) -> (State, Option<&str>) {
        match repeats.hold_on(self.ledger, point, self.graph.slot_of_run(point, repeat)) {
            Some(Hold::Skipped) => (State::Skipped, Some("a smaller size is under `stop_below`")),
            Some(Hold::Waiting) | None => self.of_run(point, repeat),
        }
    }

    pub fn of_prerequisite(&self, index: u32) -> (State, Option<&str>) {
        self.of(Node::Prerequisite(index), self.graph.slot_of_prerequisite(index))
    }
}
