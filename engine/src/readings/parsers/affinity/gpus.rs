//! Which GPUs the ranks could see.

use std::collections::BTreeSet;

use super::{MAX_RANKS_LISTED, Nodes, Rank};
use crate::error::count;
use crate::model::dataset::Shape;
use crate::readings::parsers::findings::Findings;

pub fn check(ranks: &[Rank], nodes: &Nodes, shape: Option<Shape>, findings: &mut Findings) {
    if ranks.iter().all(|rank| rank.gpus.is_empty()) {
        return;
    }
    let word = |rank: &Rank| format!("{}:{}", rank.number.unwrap_or(0), rank.gpus);
    findings.fact("visible_gpus", &Vec::from_iter(ranks.iter().take(MAX_RANKS_LISTED).map(word)).join(" "));
    let Some(asked @ 1..) = shape.map(|shape| shape.gpus as usize) else { return };
    // Fewer is no sign of a fault: where a cgroup gives each rank its own device, they all call it 0.
    let devices = |ranks: &Vec<&Rank>| {
        BTreeSet::from_iter(ranks.iter().flat_map(|rank| rank.gpus.split_terminator(','))).len()
    };
    if let Some(seen) = nodes.values().map(devices).max().filter(|seen| *seen > asked) {
        let message =
            format!("the run asked for {} on each node, but its ranks saw {seen}", count(asked, "GPU"));
        findings.warn("wrong_gpu_count", message);
    }
}
