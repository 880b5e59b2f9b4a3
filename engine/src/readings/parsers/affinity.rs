//! Checks what each rank noted about itself against what the run asked for.
//!
//! `ranks.tsv` has a line `cores` with each core's CPUs, a line `sockets` likewise, and a line `rank` for each start of the program.

mod gpus;
mod sockets;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::findings::Findings;
use super::{BuiltIn, Context};
use crate::error::count;
use crate::model::cpu_set::CpuSet;
use crate::model::dataset::Shape;

pub const PARSER: BuiltIn = BuiltIn { read, metrics: &[], subject: "record of a rank" };

/// A fact lists no more ranks than this. The whole record stays in the run's folder.
const MAX_RANKS_LISTED: usize = 256;

/// The ranks of each node, by its name.
type Nodes<'a> = BTreeMap<String, Vec<&'a PlacedRank>>;

struct PlacedRank {
    number: Option<u32>,
    /// How many ranks the whole job has, as the launcher told this rank.
    size: Option<u32>,
    host: String,
    /// Slurm's name and number for the node, as `n1/0`. Hydra hands the first node's name to every rank.
    slurm_node: String,
    cpus: CpuSet,
    threads: Option<u32>,
    /// `OMP_PROC_BIND`, or `true` where only `OMP_PLACES` is set.
    pinning: String,
    /// Its number on its node, unless srun started it.
    local_number: Option<u32>,
    /// The devices that it could see, with commas between them.
    gpus: String,
}

impl PlacedRank {
    fn of(fields: &[&str]) -> Option<Self> {
        let [number, size, host, slurm_node, cpus, threads, pinning, ref newer @ ..] = *fields else {
            return None;
        };
        Some(Self {
            number: number.parse().ok(),
            size: size.parse().ok(),
            host: host.to_owned(),
            slurm_node: slurm_node.to_owned(),
            cpus: CpuSet::parse(cpus)?,
            threads: threads.split(',').next().and_then(|outermost| outermost.parse().ok()),
            pinning: pinning.split(',').next().unwrap_or_default().to_lowercase(),
            local_number: newer.first().and_then(|number| number.parse().ok()),
            gpus: newer.get(1).copied().unwrap_or_default().to_owned(),
        })
    }

    fn thread_count(&self) -> usize {
        self.threads.unwrap_or(1) as usize
    }
}

fn read(path: &Path, context: &Context, findings: &mut Findings) {
    let file = if path.is_file() { path.to_owned() } else { path.join("ranks.tsv") };
    if !file.exists() {
        if context.shape.is_some() {
            findings.warn("unchecked_placement", "no rank left a record of its host and CPUs".to_owned());
        }
        return;
    }
    let (mut ranks, mut cores, mut sockets) = (Vec::new(), Vec::new(), Vec::new());
    findings.each_line(&file, |line, _| {
        match line.text.split('\t').collect::<Vec<_>>().as_slice() {
            ["cores", lists] => cores = lists.split(' ').filter_map(CpuSet::parse).collect(),
            ["sockets", lists] => sockets = lists.split(' ').filter_map(CpuSet::parse).collect(),
            ["rank", fields @ ..] => ranks.push(PlacedRank::of(fields).ok_or("this is not a rank's record")?),
            _ => {}
        }
        Ok(())
    });
    if ranks.is_empty() {
        return;
    }
    ranks.sort_by_key(|rank| rank.number);
    let nodes = by_node(&ranks);
    findings.fact("ranks", &ranks.len().to_string());
    findings.fact("placement", &placement(&nodes));
    if let Some(shape) = context.shape {
        check_counts(&ranks, &nodes, shape, findings);
    }
    sockets::check(&nodes, &cores, &sockets, findings);
    gpus::check(&ranks, &nodes, context.shape, findings);
    // Without a node's name, the same fault reads the same in every run.
    if let Some(message) = nodes.values().find_map(|ranks| crowding(ranks, &cores)) {
        findings.warn("oversubscribed", message);
    }
}

/// Groups the ranks by host name, except where one kernel plays several of Slurm's nodes.
fn by_node(ranks: &[PlacedRank]) -> Nodes<'_> {
    let grouped = |name: &mut dyn FnMut(&PlacedRank) -> String| {
        let mut nodes = Nodes::new();
        ranks.iter().for_each(|rank| nodes.entry(name(rank)).or_default().push(rank));
        nodes
    };
    let hosts = grouped(&mut |rank| rank.host.clone());
    if hosts.len() > 1 || ranks.iter().any(|rank| rank.slurm_node.is_empty()) {
        return hosts;
    }
    let named = grouped(&mut |rank| rank.slurm_node.split('/').next().unwrap_or_default().to_owned());
    let numbered = grouped(&mut |rank| rank.slurm_node.clone());
    // Hydra may hand on the first node's number too. Each node still counts its own ranks from zero.
    let mut seen: BTreeMap<u32, u32> = BTreeMap::new();
    let counted = grouped(&mut |rank| {
        let turn = rank
            .local_number
            .map_or(1, |number| *seen.entry(number).and_modify(|turn| *turn += 1).or_insert(1));
        format!("{}#{turn}", rank.host)
    });
    [counted, numbered, named].into_iter().max_by_key(Nodes::len).unwrap_or(hosts)
}

/// Lists each rank's node and CPUs, as in `0@n1:0-3 1@n1:4-7`.
fn placement(nodes: &Nodes) -> String {
    let mut all: Vec<_> =
        nodes.iter().flat_map(|(node, ranks)| ranks.iter().map(move |rank| (rank, node))).collect();
    all.sort_by_key(|(rank, _)| rank.number);
    let listed = all.iter().take(MAX_RANKS_LISTED);
    let words = listed.map(|(rank, node)| format!("{}@{node}:{}", rank.number.unwrap_or(0), rank.cpus));
    words.chain((all.len() > MAX_RANKS_LISTED).then(|| "…".to_owned())).collect::<Vec<_>>().join(" ")
}

fn check_counts(ranks: &[PlacedRank], nodes: &Nodes, shape: Shape, findings: &mut Findings) {
    let wanted = count(shape.ranks as usize, "rank");
    let numbers: Vec<u32> = ranks.iter().filter_map(|rank| rank.number).collect();
    let wrong_count = if ranks.len() != shape.ranks as usize {
        Some(format!("the run asked for {wanted} and got {}", ranks.len()))
    } else if let Some(size) = ranks.iter().filter_map(|rank| rank.size).find(|size| *size != shape.ranks) {
        Some(format!("the run asked for {wanted}, but a rank was told that there are {size}"))
    } else {
        let twins = numbers.windows(2).find(|pair| pair[0] == pair[1]);
        twins.map(|pair| {
            format!("the run asked for {wanted}, but several were told that they are rank {}", pair[0])
        })
    };
    if let Some(message) = wrong_count {
        findings.problem(message.clone());
        findings.warn("wrong_rank_count", message);
    } else if nodes.len() != shape.nodes as usize
        || nodes.values().any(|ranks| ranks.len() > shape.ranks_per_node as usize)
    {
        let fullest = nodes.values().map(Vec::len).max().unwrap_or_default();
        let (asked, got) = (count(shape.nodes as usize, "node"), count(nodes.len(), "node"));
        let message = format!(
            "the run asked for {asked} with {}{} on each, and got {got} with up to {fullest}",
            if shape.is_even() { "" } else { "up to " },
            count(shape.ranks_per_node as usize, "rank")
        );
        findings.warn("wrong_node_count", message);
    }
    if let Some(rank) = ranks.iter().find(|rank| rank.threads != Some(shape.threads)) {
        let seen =
            rank.threads.map_or("no OMP_NUM_THREADS".to_owned(), |seen| format!("OMP_NUM_THREADS={seen}"));
        let message =
            format!("the run asked for {}, but a rank had {seen}", count(shape.threads as usize, "thread"));
        findings.problem(message.clone());
        findings.warn("wrong_thread_count", message);
    }
}

/// Why some threads on this node must share a CPU or a core, if they must.
fn crowding(ranks: &[&PlacedRank], cores: &[CpuSet]) -> Option<String> {
    let masks: BTreeSet<&CpuSet> = ranks.iter().map(|rank| &rank.cpus).collect();
    // Masks nest or overlap, so each is tried, widened to whole cores, and then all together.
    let whole_cores =
        |mask: &CpuSet| CpuSet::union(cores.iter().filter(|core| core.meets(mask)).chain([mask]));
    let widened: BTreeSet<CpuSet> = masks.iter().map(|mask| whole_cores(mask)).collect();
    let all = CpuSet::union(masks.iter().copied());
    let confined = |cpus: &CpuSet| {
        let within: Vec<_> = ranks.iter().filter(|rank| cpus.holds(&rank.cpus)).collect();
        let threads: usize = within.iter().map(|rank| rank.thread_count()).sum();
        (threads, format!("{} of {}", count(threads, "thread"), count(within.len(), "rank")))
    };
    let too_few_cpus = masks.iter().copied().chain([&all]).find_map(|cpus| {
        let (threads, who) = confined(cpus);
        (threads > cpus.count()).then(|| format!("{who} share {} ({cpus})", count(cpus.count(), "CPU")))
    });
    let too_few_cores = || {
        widened.iter().chain([&all]).find_map(|cpus| {
            let (threads, who) = confined(cpus);
            let cores = cores.iter().filter(|core| core.meets(cpus)).count();
            (cores > 0 && threads > cores)
                .then(|| format!("{who} share {} (CPUs {cpus})", count(cores, "core")))
        })
    };
    too_few_cpus.or_else(too_few_cores).or_else(|| stacking(ranks))
}

/// Why OpenMP's pinning puts threads on the same CPU, if it does. It places each rank's threads as if the rank
/// were alone on its CPUs.
fn stacking(ranks: &[&PlacedRank]) -> Option<String> {
    let is_on_first_place = |rank: &&&PlacedRank| ["master", "primary"].contains(&rank.pinning.as_str());
    if let Some(rank) = ranks.iter().filter(is_on_first_place).find(|rank| rank.thread_count() > 1) {
        return Some(format!("OMP_PROC_BIND={} puts all of a rank's threads in one place", rank.pinning));
    }
    let mut masks = BTreeSet::new();
    let mut pinned = ranks.iter().filter(|rank| !["", "false"].contains(&rank.pinning.as_str()));
    let twin = pinned.find(|rank| !masks.insert(&rank.cpus))?;
    Some(format!(
        "several ranks may use CPUs {}, and OMP_PROC_BIND or OMP_PLACES pins the threads of each to the same ones",
        twin.cpus
    ))
}
