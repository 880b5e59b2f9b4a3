//! What the `energy` probe read: `NODE.powercap` for each node, and `slurm.joules` for a whole step.
//!
//! ```text
//! zone RANGE NAME                        for each zone; its counter wraps around at RANGE microjoules
//! reading MICROSECONDS MICROJOULES...    a counter for each zone
//! end                                    more readings may follow, from a rank that started late
//! ```

use std::collections::BTreeMap;
use std::path::Path;

use super::findings::{Findings, name_of};
use super::{BuiltIn, Context, ranks};
use crate::model::measure::{Measurement, shared};
use crate::model::value::Value;
use crate::readings::extract::{Line, excerpt};

const NODE_ENERGY: &str = "node_energy";
const MICRO: f64 = 1e-6;
/// No zone draws this many watts. A counter that seems to was reset, and did not wrap around.
const IMPOSSIBLE_WATTS: f64 = 1e5;
/// Slurm's marks for "no value" are just below the largest integer.
const NO_VALUE: u64 = u64::MAX - 1;

pub const PARSER: BuiltIn = BuiltIn {
    read,
    metrics: &[shared::ENERGY, shared::POWER, NODE_ENERGY],
    subject: "file from the energy probe (NODE.powercap or slurm.joules)",
};

struct Zone {
    domain: String,
    range: u64,
    last: u64,
    joules: f64,
}

#[derive(Default)]
struct NodeCounters {
    zones: Vec<Zone>,
    /// When the first reading and the latest were taken, in microseconds.
    times: Option<(u64, u64)>,
    ended: bool,
}

/// One domain's sums over the nodes that counted it.
#[derive(Default)]
struct Domain {
    joules: f64,
    watts: f64,
    nodes: usize,
}

fn read(path: &Path, context: &Context, findings: &mut Findings) {
    let paths = if path.is_dir() { ranks::entries(path, findings) } else { vec![path.to_owned()] };
    let (mut domains, mut nodes) = (BTreeMap::<String, Domain>::new(), 0);
    for file in &paths {
        let name = name_of(file);
        if name == "slurm.joules" {
            accounted(file, context, findings);
        } else if !path.is_dir() || name.ends_with(".powercap") {
            nodes += 1;
            for (domain, joules, seconds) in NodeCounters::read(file, findings) {
                let own = figure(NODE_ENERGY, joules, "J", &domain);
                findings.value(&name, own.labelled("node", Value::text(name.trim_end_matches(".powercap"))));
                let sum = domains.entry(domain).or_default();
                sum.joules += joules;
                sum.watts += joules / seconds;
                sum.nodes += 1;
            }
        }
    }
    let expected = context.shape.map_or(nodes, |shape| shape.nodes as usize);
    if nodes < expected {
        findings.problem(format!(
            "the energy probe left a file for {nodes} of {expected} nodes; see the run's stderr"
        ));
    }
    for (domain, sum) in &domains {
        // A sum over only some nodes would pass for the whole run's.
        if sum.nodes < nodes.max(expected) {
            findings.warn("no_energy", format!("`{domain}` was not counted on every node, and got no total"));
            continue;
        }
        findings.value(&name_of(path), figure(shared::ENERGY, sum.joules, "J", domain));
        findings.value(&name_of(path), figure(shared::POWER, sum.watts, "W", domain));
    }
    if nodes > 0 && findings.is_empty() {
        findings.explain_absence("no_energy", "no energy counter could be read, or none moved");
    }
}

fn figure(metric: &str, value: f64, unit: &str, domain: &str) -> Measurement {
    Measurement::new(metric, value, Some(unit)).labelled("domain", Value::text(domain))
}

/// Reads Slurm's `ConsumedEnergyRaw` for the run's step, which is one figure for all of its nodes.
fn accounted(path: &Path, context: &Context, findings: &mut Findings) {
    findings.each_line(path, |line, findings| {
        let text = if line.text.is_empty() { "0" } else { line.text };
        let joules = if line.complete { text.parse::<u64>().ok() } else { None };
        let joules = joules.ok_or_else(|| format!("{} is not a whole number of joules", excerpt(text)))?;
        if (1..NO_VALUE).contains(&joules) {
            let watts =
                context.wall_time.map(|seconds| figure(shared::POWER, joules as f64 / seconds, "W", "node"));
            for value in [figure(shared::ENERGY, joules as f64, "J", "node")].into_iter().chain(watts) {
                findings.value(&name_of(path), value);
            }
        }
        Ok(())
    });
}

impl NodeCounters {
    /// Each domain whose counters moved, with its joules over all sockets and the seconds that took.
    fn read(path: &Path, findings: &mut Findings) -> Vec<(String, f64, f64)> {
        let (mut node, mut sound) = (Self::default(), true);
        findings.each_line(path, |line, _| node.line(line).inspect_err(|_| sound = false));
        if sound && !node.ended {
            findings.cut_off(path, "end");
        }
        let (Some((first, last)), true) = (node.times, sound && node.ended) else { return Vec::new() };
        let mut joules = BTreeMap::<String, f64>::new();
        for zone in node.zones.into_iter().filter(|zone| zone.joules > 0.0) {
            *joules.entry(zone.domain).or_default() += zone.joules;
        }
        joules.into_iter().map(|(domain, joules)| (domain, joules, (last - first) as f64 * MICRO)).collect()
    }

    fn line(&mut self, line: &Line) -> Result<(), String> {
        let unreadable = || format!("cannot read {}", excerpt(line.text));
        let number = |text: &str| text.parse::<u64>().map_err(|_| unreadable());
        match line.text.split(' ').collect::<Vec<_>>()[..] {
            ["zone", range, name] if self.times.is_none() => {
                let domain = pattern!(r"-[0-9]+(-die-[0-9]+)?$").replace(name, "").into_owned();
                self.zones.push(Zone { domain, range: number(range)?, last: 0, joules: 0.0 });
            }
            ["reading", time, ref counters @ ..] if counters.len() == self.zones.len() && line.complete => {
                let counters =
                    counters.iter().map(|counter| number(counter)).collect::<Result<Vec<_>, _>>()?;
                self.advance(number(time)?, &counters)?;
                self.ended = false;
            }
            ["end"] => self.ended = true,
            _ => return Err(unreadable()),
        }
        Ok(())
    }

    fn advance(&mut self, time: u64, counters: &[u64]) -> Result<(), String> {
        for (zone, &counter) in self.zones.iter_mut().zip(counters) {
            let last = std::mem::replace(&mut zone.last, counter);
            let Some((_, then)) = self.times else { continue };
            let seconds = time.checked_sub(then).ok_or("the clock was set back")? as f64 * MICRO;
            let wrapped = || zone.range.checked_sub(last)?.checked_add(counter);
            let joules = counter.checked_sub(last).or_else(wrapped).map(|used| used as f64 * MICRO);
            let possible = joules.filter(|joules| counter >= last || *joules < IMPOSSIBLE_WATTS * seconds);
            zone.joules += possible.ok_or_else(|| format!("the counter of `{}` was reset", zone.domain))?;
        }
        self.times = Some((self.times.map_or(time, |(first, _)| first), time));
        Ok(())
    }
}
