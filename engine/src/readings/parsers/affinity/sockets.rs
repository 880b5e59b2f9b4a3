//! Records which sockets the ranks were bound to, and warns of a rank that spans several without need.

use super::{MAX_RANKS_LISTED, Nodes, PlacedRank};
use crate::model::cpu_set::CpuSet;
use crate::readings::parsers::findings::Findings;

pub fn check(nodes: &Nodes, cores: &[CpuSet], sockets: &[CpuSet], findings: &mut Findings) {
    if sockets.len() < 2 {
        return;
    }
    let cores_in = |cpus: &CpuSet| cores.iter().filter(|core| core.meets(cpus)).count();
    let sockets_of = |rank: &PlacedRank| {
        Vec::from_iter((0..sockets.len()).filter(|socket| sockets[*socket].meets(&rank.cpus)))
    };
    let first_node = nodes.values().min_by_key(|ranks| ranks[0].number).into_iter().flatten();
    let word = |rank: &&PlacedRank| Vec::from_iter(sockets_of(rank).iter().map(usize::to_string)).join("+");
    findings.fact("rank_sockets", &Vec::from_iter(first_node.take(MAX_RANKS_LISTED).map(word)).join(" "));
    for ranks in nodes.values() {
        // A rank that is not bound may go anywhere, which is not the launcher's slip.
        let is_bound = |rank: &PlacedRank| cores_in(&rank.cpus) <= rank.thread_count();
        let Some(rank) = ranks.iter().find(|rank| is_bound(rank) && sockets_of(rank).len() > 1) else {
            continue;
        };
        let room: usize = sockets.iter().map(|socket| cores_in(socket) / rank.thread_count().max(1)).sum();
        if room >= ranks.len() {
            let (number, cpus) = (rank.number.unwrap_or(0), &rank.cpus);
            let message = format!(
                "rank {number} spans sockets (CPUs {cpus}), although each rank would fit in one; set `distribution`"
            );
            return findings.warn("spans_sockets", message);
        }
    }
}
