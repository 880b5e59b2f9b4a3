//! Records which GPUs the ranks could see, and warns if the run asked for another number.

use std::collections::BTreeSet;

use super::{MAX_RANKS_LISTED, Nodes, PlacedRank};
use crate::error::count;
use crate::model::dataset::Shape;
use crate::readings::parsers::findings::Findings;

pub fn check(ranks: &[PlacedRank], nodes: &Nodes, shape: Option<Shape>, findings: &mut Findings) {
    if ranks.iter().all(|rank| rank.gpus.is_empty()) {
        return;
    }
    let word = |rank: &PlacedRank| format!("{}:{}", rank.number.unwrap_or(0), rank.gpus);
    findings.fact("visible_gpus", &Vec::from_iter(ranks.iter().take(MAX_RANKS_LISTED).map(word)).join(" "));
    let Some(asked @ 1..) = shape.map(|shape| shape.gpus as usize) else { return };
    let devices = |ranks: &[&PlacedRank]| {
        BTreeSet::from_iter(ranks.iter().flat_map(|rank| rank.gpus.split_terminator(','))).len()
    };
    // Where a cgroup gives each rank its own device, they all call it 0. The ranks of an mpirun, which have a
    // local number, never get such a cgroup.
    let may_each_have_one = |ranks: &[&PlacedRank]| {
        ranks.len() >= asked && ranks.iter().all(|rank| rank.local_number.is_none() && rank.gpus == "0")
    };
    let mut counts = nodes.values().filter(|ranks| !may_each_have_one(ranks)).map(|ranks| devices(ranks));
    if let Some(seen) = counts.find(|seen| *seen != asked) {
        let message =
            format!("the run asked for {} on each node, but its ranks saw {seen}", count(asked, "GPU"));
        findings.warn("wrong_gpu_count", message);
    }
}
