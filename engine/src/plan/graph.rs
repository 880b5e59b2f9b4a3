//! The DAG of a study's steps: each build before its points' runs, and every run before the analysis.

use petgraph::Direction::Incoming;
use petgraph::algo::toposort;
use petgraph::dot::{Config, Dot};
use petgraph::graph::{DiGraph, NodeIndex};

use super::matrix::Matrix;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Node {
    Build(u32),
    /// All repeats of a point.
    Runs(u32),
    /// Statistics and the report.
    Results,
    /// One of `[analyze.steps]`.
    Analyze(u32),
}

#[derive(Debug, Default)]
pub struct Graph {
    graph: DiGraph<Node, ()>,
    builds: u32,
}

impl Graph {
    pub fn new(matrix: &Matrix, analyze_steps: usize) -> Self {
        let mut graph = DiGraph::new();
        let builds: Vec<NodeIndex> =
            (0..matrix.builds.len() as u32).map(|build| graph.add_node(Node::Build(build))).collect();
        let runs: Vec<NodeIndex> =
            (0..matrix.points.len() as u32).map(|point| graph.add_node(Node::Runs(point))).collect();
        let mut last = graph.add_node(Node::Results);
        for (point, node) in matrix.points.iter().zip(runs) {
            if let Some(build) = point.build {
                graph.add_edge(builds[build as usize], node, ());
            }
            graph.add_edge(node, last, ());
        }
        // In the spec's order, so that a step can use what the one before it wrote.
        for step in 0..analyze_steps as u32 {
            let node = graph.add_node(Node::Analyze(step));
            graph.add_edge(std::mem::replace(&mut last, node), node, ());
        }
        Self { graph, builds: builds.len() as u32 }
    }

    /// The build that a point's runs wait for, and that blocks them if it fails.
    pub fn prerequisite(&self, point: u32) -> Option<u32> {
        let before = self.graph.neighbors_directed(NodeIndex::new((self.builds + point) as usize), Incoming);
        before
            .into_iter()
            .find_map(|node| if let Node::Build(build) = self.graph[node] { Some(build) } else { None })
    }

    /// The analyze steps, each after all that it depends on.
    pub fn analyze_order(&self) -> Vec<u32> {
        let order = toposort(&self.graph, None).unwrap_or_default();
        order
            .into_iter()
            .filter_map(|node| if let Node::Analyze(step) = self.graph[node] { Some(step) } else { None })
            .collect()
    }

    pub fn dot(&self, label: impl Fn(Node) -> String) -> String {
        let labelled = self.graph.map(|_, node| label(*node), |_, ()| "");
        Dot::with_config(&labelled, &[Config::EdgeNoLabel]).to_string()
    }
}
