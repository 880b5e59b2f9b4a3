//! The DAG of a study's steps. What is ready, what is blocked and what a job waits for all follow from its edges.

use std::collections::BTreeSet;
use std::sync::Arc;

use petgraph::Direction::Incoming;
use petgraph::algo::toposort;
use petgraph::dot::{Config, Dot};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Reversed, Walker};
use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::step::{Slot, StepKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Node {
    Prerequisite(u32),
    /// All repeats of a point.
    Point(u32),
    /// The statistics and the report, which follow from whatever runs have succeeded.
    Results,
    /// One of `[analyze.steps]`.
    Analyze(u32),
}

/// A build or a prepare step: one whose folder other steps use.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prerequisite {
    pub kind: StepKind,
    /// `build`, or the NAME of `[prepare.NAME]`. There may be many prerequisites of one name.
    pub name: Arc<str>,
    pub key: Digest,
}

/// Nodes are added in this order: prerequisites, each after those that it needs; points; then `close`.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    edges: DiGraph<Node, ()>,
    pub prerequisites: Vec<Prerequisite>,
    pub point_keys: Vec<Digest>,
    /// For each prerequisite, itself and all that it needs, directly or through others.
    lineages: Vec<Vec<u32>>,
    /// For each prerequisite, the length of the longest chain of steps before it.
    depths: Vec<u32>,
}

impl Graph {
    pub fn add_prerequisite(&mut self, prerequisite: Prerequisite, needs: &[u32]) {
        let added = self.add(Node::Prerequisite(self.prerequisites.len() as u32), needs);
        let backwards = Reversed(&self.edges);
        let lineage = match needs.is_empty() {
            // A search costs as much as the graph is large, and most studies have only builds.
            true => vec![added.index() as u32],
            false => Dfs::new(backwards, added).iter(backwards).map(|index| index.index() as u32).collect(),
        };
        self.lineages.push(lineage);
        self.depths.push(needs.iter().map(|need| self.depths[*need as usize] + 1).max().unwrap_or(0));
        self.prerequisites.push(prerequisite);
    }

    pub fn add_point(&mut self, key: Digest, needs: &[u32]) {
        self.add(Node::Point(self.point_keys.len() as u32), needs);
        self.point_keys.push(key);
    }

    /// Adds the results, and then the analyze steps in a row, so that each can use what the one before it wrote.
    pub fn close(&mut self, analyze_steps: usize) {
        let mut last = self.edges.add_node(Node::Results);
        for point in self.points() {
            self.edges.add_edge(self.index(Node::Point(point)), last, ());
        }
        for step in 0..analyze_steps as u32 {
            let node = self.edges.add_node(Node::Analyze(step));
            self.edges.add_edge(std::mem::replace(&mut last, node), node, ());
        }
    }

    fn add(&mut self, node: Node, needs: &[u32]) -> NodeIndex {
        let added = self.edges.add_node(node);
        // petgraph lists a node's edges newest first.
        for need in needs.iter().rev() {
            self.edges.add_edge(self.index(Node::Prerequisite(*need)), added, ());
        }
        added
    }

    fn index(&self, node: Node) -> NodeIndex {
        let (prerequisites, points) = (self.prerequisites.len(), self.point_keys.len());
        NodeIndex::new(match node {
            Node::Prerequisite(index) => index as usize,
            Node::Point(index) => prerequisites + index as usize,
            Node::Results => prerequisites + points,
            Node::Analyze(index) => prerequisites + points + 1 + index as usize,
        })
    }

    pub fn points(&self) -> std::ops::Range<u32> {
        0..self.point_keys.len() as u32
    }

    /// Each prerequisite comes after those that it needs.
    pub fn prerequisite_indices(&self) -> std::ops::Range<u32> {
        0..self.prerequisites.len() as u32
    }

    pub fn prerequisite(&self, index: u32) -> &Prerequisite {
        &self.prerequisites[index as usize]
    }

    pub fn count(&self, kind: StepKind) -> usize {
        self.prerequisites.iter().filter(|prerequisite| prerequisite.kind == kind).count()
    }

    pub fn depth(&self, prerequisite: u32) -> u32 {
        self.depths[prerequisite as usize]
    }

    /// The nodes with an edge to this one.
    pub fn before(&self, node: Node) -> impl Iterator<Item = Node> + '_ {
        self.edges.neighbors_directed(self.index(node), Incoming).map(|index| self.edges[index])
    }

    /// The prerequisites that a step names itself.
    pub fn needs(&self, node: Node) -> impl Iterator<Item = u32> + '_ {
        self.before(node)
            .filter_map(|node| if let Node::Prerequisite(index) = node { Some(index) } else { None })
    }

    /// The prerequisites that any of these steps needs, directly or through others.
    pub fn all_needs(&self, nodes: impl IntoIterator<Item = Node>) -> BTreeSet<u32> {
        let direct: BTreeSet<u32> = nodes.into_iter().flat_map(|node| self.needs(node)).collect();
        direct.into_iter().flat_map(|need| self.lineages[need as usize].iter().copied()).collect()
    }

    pub fn build_of(&self, node: Node) -> Option<u32> {
        let mut all = self.needs(node).flat_map(|need| &self.lineages[need as usize]);
        all.find(|need| self.prerequisite(**need).kind == StepKind::Build).copied()
    }

    pub fn slot_of_prerequisite(&self, index: u32) -> Slot {
        let Prerequisite { kind, key, .. } = *self.prerequisite(index);
        Slot { kind, key, repeat: 0 }
    }

    pub fn slot_of_run(&self, point: u32, repeat: u32) -> Slot {
        Slot::run(self.point_keys[point as usize], repeat)
    }

    /// Every wanted run, as its point and its slot. `repeats` has a count for each point.
    pub fn runs<'a>(&'a self, repeats: &'a [u32]) -> impl Iterator<Item = (u32, Slot)> + 'a {
        let of_point = move |(point, count): (u32, &u32)| {
            (1..=*count).map(move |repeat| (point, self.slot_of_run(point, repeat)))
        };
        self.points().zip(repeats).flat_map(of_point)
    }

    /// The analyze steps, each after all that it depends on.
    pub fn analyze_order(&self) -> Vec<u32> {
        let order = toposort(&self.edges, None).unwrap_or_default().into_iter();
        order
            .filter_map(|node| if let Node::Analyze(step) = self.edges[node] { Some(step) } else { None })
            .collect()
    }

    pub fn dot(&self, label: impl Fn(Node) -> String) -> String {
        let labelled = self.edges.map(|_, node| label(*node), |_, ()| "");
        Dot::with_config(&labelled, &[Config::EdgeNoLabel]).to_string()
    }
}
