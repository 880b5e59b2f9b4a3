//! `each = "node"`: the nodes that stand out from the rest of their partition.

use indexmap::IndexMap;
use serde::Serialize;

use super::{Claim, Finding, Measured};
use crate::analysis::gate::{Decision, Gate, Obstacle, Pair, Proposal, Side, Subject};
use crate::analysis::grid::Grid;
use crate::analysis::series::{self, SeriesKey};
use crate::analysis::stats::estimate::Estimate;
use crate::analysis::stats::ratio::Ratio;
use crate::analysis::stats::{self, robust_stddev};
use crate::model::dataset::{Dataset, Point};
use crate::model::measure::{Better, Labels};

/// A node stands out only if it is this far from the usual node, as a logarithm.
const MIN_GAP: f64 = 0.05;
/// A node stands out only if it is further from that than so many robust standard deviations.
const DEVIATIONS: f64 = 3.5;

#[derive(Clone, Debug, Serialize)]
pub struct Nodes {
    #[serde(flatten)]
    pub measured: Measured,
    pub nodes: usize,
    /// The largest ratio between any node and the usual one.
    pub widest: f64,
    /// The nodes that are shown to differ, furthest first.
    pub apart: Vec<Node>,
    /// The nodes that seem to differ, but whose runs do not show it.
    pub unsure: Vec<Node>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Node {
    pub host: String,
    /// Its ratio to the usual node: the geometric mean over its results, and the one furthest from 1.
    pub ratio: f64,
    pub widest: f64,
    pub results: usize,
}

/// One result of a node, beside that of the usual node.
struct Standing<'a> {
    own: (&'a Point, Estimate),
    usual: (&'a Point, Estimate),
    ratio: Ratio,
}

fn gap(standings: &[Standing]) -> f64 {
    stats::mean(standings.iter().map(|it| it.ratio.value.ln())).unwrap_or(0.0)
}

fn standings(dataset: &Dataset) -> Option<(IndexMap<String, Vec<Standing<'_>>>, Measured)> {
    let axis = dataset.axes.iter().position(|axis| &*axis.name == "host")?;
    let mut by_host: IndexMap<String, Vec<Standing>> = IndexMap::new();
    let mut measured = None;
    for line in Grid::new(dataset).lines(&[axis], true) {
        let mut by_labels: IndexMap<SeriesKey, Vec<(&Point, Estimate)>> = IndexMap::new();
        for point in line.iter().map(|&index| &dataset.points[index]) {
            for series in series::of_metric(point, &dataset.question.metric) {
                measured.get_or_insert_with(|| {
                    Measured::new(series.metric, &Labels::default(), series.unit, series.better)
                });
                let mean = series.estimate(dataset.question.statistic).filter(|mean| mean.value > 0.0);
                by_labels.entry(series.key()).or_default().extend(mean.map(|mean| (point, mean)));
            }
        }
        for mut nodes in by_labels.into_values().filter(|nodes| nodes.len() > 1) {
            nodes.sort_by(|a, b| a.1.value.total_cmp(&b.1.value));
            // Of two in the middle, the better is taken for the usual one.
            let middle = (nodes.len() - usize::from(measured.as_ref()?.better == Better::Lower)) / 2;
            let usual = nodes[middle].clone();
            for own in nodes {
                let (host, ratio) = (own.0.params.get("host")?.to_string(), Ratio::of(&own.1, &usual.1)?);
                by_host.entry(host).or_default().push(Standing { own, usual: usual.clone(), ratio });
            }
        }
    }
    Some((by_host, measured?))
}

/// What stands against saying that this node differs.
fn obstacles(gate: &Gate, standings: &[Standing], better: Better) -> Vec<Obstacle> {
    let pairs = standings.iter().map(|it| {
        let [own, usual] = [&it.own, &it.usual].map(|(point, mean)| Side { point, mean });
        let (chosen, rival) = if better.is_gain(gap(standings).exp()) { (own, usual) } else { (usual, own) };
        Pair { chosen, rival, gain: it.ratio.value.ln().abs().exp(), resources: None }
    });
    let lead = gap(standings).abs().exp();
    gate.decide(Proposal { subject: Subject::Node, pairs: pairs.collect(), lead, ..Proposal::default() })
        .withheld
}

pub fn finding(dataset: &Dataset) -> Option<Finding> {
    if !dataset.question.is_for_each_node {
        return None;
    }
    let (by_host, measured) = standings(dataset)?;
    let spread = if by_host.len() > 3 { robust_stddev(by_host.values().map(|it| gap(it)))? } else { 0.0 };
    let mut far =
        Vec::from_iter(by_host.iter().filter(|(_, it)| gap(it).abs() > MIN_GAP.max(DEVIATIONS * spread)));
    far.sort_by(|a, b| gap(b.1).abs().total_cmp(&gap(a.1).abs()));
    let widest = |ratios: &mut dyn Iterator<Item = &Standing>| {
        ratios.map(|it| it.ratio.value).max_by(|a, b| a.ln().abs().total_cmp(&b.ln().abs()))
    };
    let mut claim = Nodes {
        nodes: by_host.len(),
        widest: widest(&mut by_host.values().flatten())?,
        apart: Vec::new(),
        unsure: Vec::new(),
        measured,
    };
    let gate = Gate::new(dataset);
    let mut decision = Decision::default();
    for (host, standings) in far {
        let ratio = gap(standings).exp();
        let node = Node {
            host: host.clone(),
            ratio,
            widest: widest(&mut standings.iter())?,
            results: standings.len(),
        };
        let is_sure =
            standings.iter().any(|it| !it.ratio.may_be_one() && it.ratio.value.ln() * ratio.ln() > 0.0);
        let against = obstacles(&gate, standings, claim.measured.better);
        if is_sure && against.is_empty() { &mut claim.apart } else { &mut claim.unsure }.push(node);
        if decision.withheld.is_empty() {
            decision.withheld = against;
        }
    }
    Some(Finding::new(Claim::Node(claim), decision, 0.0))
}
