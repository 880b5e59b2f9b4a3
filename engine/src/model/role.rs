//! What kind of quantity a metric is. Its unit decides, and its name where the unit says nothing.

use serde::Serialize;

use super::measure::{Better, Measurement, shared};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Time,
    /// Work per time, or another figure of merit that is better when higher.
    Rate,
    /// Something that a run uses up, other than its own time: node-hours, energy, memory or iterations.
    Cost,
    /// The seconds of one part of the program, which it times itself.
    Phase,
    /// Something that the program computes, and that should not depend on how fast it ran.
    Result,
}

const TIME_UNITS: [&str; 21] = [
    "s", "sec", "secs", "second", "seconds", "ms", "msec", "us", "µs", "μs", "usec", "ns", "nsec", "min",
    "minute", "minutes", "h", "hr", "hour", "hours", "day",
];
/// A quantity per one of these is a rate. Nanoseconds are missing, since `hour/ns` is the time of a simulated span.
const PER_UNITS: [&str; 11] = ["s", "sec", "second", "ms", "us", "min", "minute", "h", "hour", "d", "day"];
const RATE_ENDINGS: [&str; 11] =
    ["flop", "flops", "iops", "mops", "bps", "fps", "mpps", "lups", "gteps", "mteps", "gups"];
const RATE_WORDS: [&str; 15] = [
    "bandwidth",
    "bw",
    "throughput",
    "speed",
    "speedup",
    "efficiency",
    "rate",
    "fom",
    "perf",
    "performance",
    "nsday",
    "sypd",
    "teps",
    "gf",
    "tf",
];
/// Fewer of these are better, per second too.
const MISHAPS: [&str; 8] = ["error", "errors", "miss", "misses", "fault", "faults", "stalls", "drops"];
const COST_UNITS: [&str; 22] = [
    "j", "kj", "mj", "wh", "kwh", "w", "kw", "b", "kb", "mb", "gb", "tb", "kib", "mib", "gib", "bytes", "su",
    "$", "€", "£", "usd", "eur",
];
const COST_WORDS: [&str; 9] = ["cost", "price", "rss", "memory", "mem", "iter", "iters", "iterations", "its"];
/// A unit with one of these, as `kJ/mol` or `m/s`, is of the simulated world, and says nothing about the run.
const PHYSICAL_UNITS: [&str; 8] = ["mol", "kg", "atom", "m", "cm", "km", "nm", "rad"];
/// So is a time with one of these in its name.
const SIMULATED: [&str; 3] = ["final", "end", "simulated"];
/// With a unit of time, one of these makes a cost, as in `node-h` and `core_seconds`.
const RESOURCES: [&str; 4] = ["node", "core", "gpu", "cpu"];
/// A time with one of these labels is no phase: it belongs to a place or a message size, or has a view of its own.
const PLACE_LABELS: [&str; 6] = ["rank", "node", "pid", "tid", "size", "function"];

fn words(text: &str) -> Vec<String> {
    let parts = text.split(|letter: char| !letter.is_alphabetic() && !"$€£".contains(letter));
    parts.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn is_among(word: &str, known: &[&str]) -> bool {
    known.contains(&word)
}

fn has_any(words: &[String], known: &[&str]) -> bool {
    words.iter().any(|word| is_among(word, known))
}

/// The role that a unit or a name shows, if it shows one.
fn shown_by(text: &str, is_unit: bool) -> Option<Role> {
    let words = words(&text.replace('/', " per "));
    let (above, below) = words.split_at(words.iter().position(|word| word == "per").unwrap_or(words.len()));
    let is_resource_time =
        |pair: &[String]| is_among(&pair[0], &RESOURCES) && is_among(&pair[1], &TIME_UNITS);
    let is_cost =
        if is_unit { above.len() == 1 && has_any(above, &COST_UNITS) } else { has_any(above, &COST_WORDS) };
    let is_time = match is_unit {
        true => above.len() == 1 && has_any(above, &TIME_UNITS),
        false => {
            above
                .iter()
                .any(|word| ["time", "latency", "seconds", "elapsed"].iter().any(|it| word.contains(it)))
                || has_any(above, &["t", "secs", "duration"])
        }
    };
    let is_rate = has_any(&words, &RATE_WORDS)
        || above.iter().any(|word| RATE_ENDINGS.iter().any(|ending| word.ends_with(ending)));
    // An `M` stands for millions.
    let is_physical = is_unit && has_any(&words, &PHYSICAL_UNITS) && !text.starts_with('M');
    if is_physical || is_time && has_any(&words, &SIMULATED) && above.len() == 2 {
        Some(Role::Result)
    } else if above.windows(2).any(is_resource_time) {
        Some(Role::Cost)
    } else if below.get(1).is_some_and(|word| is_among(word, &PER_UNITS)) {
        Some(if has_any(above, &["j", "kj"]) { Role::Cost } else { Role::Rate })
    } else if is_time {
        Some(Role::Time)
    } else if is_rate {
        Some(Role::Rate)
    } else {
        is_cost.then_some(Role::Cost)
    }
}

fn shown(metric: &str, unit: Option<&str>) -> Role {
    let by_name = shown_by(metric, false);
    let is_in_hours = unit.is_some_and(|unit| unit.starts_with('h'));
    match unit.and_then(|unit| shown_by(unit, true)).or(by_name) {
        // `node_hours` may well be given in `h`.
        Some(Role::Time) if by_name == Some(Role::Cost) && is_in_hours => Role::Cost,
        Some(Role::Rate) if has_any(&[words(metric), words(unit.unwrap_or(""))].concat(), &MISHAPS) => {
            Role::Cost
        }
        role => role.unwrap_or(Role::Result),
    }
}

impl Role {
    pub fn of(metric: &str, unit: Option<&str>, better: Better) -> Self {
        // Nearly all values are plain seconds, and are asked about often.
        if unit == Some("s") && better == Better::Lower {
            return Self::Time;
        }
        match (shown(metric, unit), better) {
            (_, Better::Higher) => Self::Rate,
            (Self::Rate, Better::Lower) => Self::Cost,
            (role, Better::Lower) => role,
        }
    }
}

impl Better {
    /// The direction of a metric that does not state one.
    pub fn usual(metric: &str, unit: Option<&str>) -> Self {
        if is_plain_rate(metric, unit) { Self::Higher } else { Self::Lower }
    }

    /// Whether a value that is so many times another is the better one.
    pub fn is_gain(self, ratio: f64) -> bool {
        (ratio < 1.0) == (self == Self::Lower)
    }
}

/// Whether the unit or name shows work per time, so that more of it is faster.
pub fn is_plain_rate(metric: &str, unit: Option<&str>) -> bool {
    shown(metric, unit) == Role::Rate
}

impl Measurement {
    pub fn role(&self) -> Role {
        if self.is_phase() { Role::Phase } else { Role::of(&self.metric, self.unit(), self.better) }
    }

    /// The same as a role of `Phase`, and quick enough to ask of every value.
    pub fn is_phase(&self) -> bool {
        !self.labels.is_empty()
            && self.better == Better::Lower
            && matches!(self.unit(), Some("s" | "sec" | "secs" | "second" | "seconds"))
            && ![
                shared::CORE_TIME,
                shared::MPI_CALL_TIME,
                shared::PLACE_TIME,
                shared::PLACE_CAUSE,
                "loop_time",
            ]
            .contains(&self.metric.as_str())
            && !PLACE_LABELS.iter().any(|label| self.labels.contains_key(*label))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_unit_decides_and_then_the_name() {
        use Role::{Cost, Rate, Result, Time};
        for (metric, unit, role) in [
            ("x", "GFLOP/s", Rate),
            ("x", "Gflops", Rate),
            ("performance", "ns/day", Rate),
            ("x", "MB/s", Rate),
            ("x", "zones per second", Rate),
            ("x", "Gbps", Rate),
            ("x", "MLUPS", Rate),
            ("bandwidth", "", Rate),
            ("triad_bw", "", Rate),
            ("timesteps_per_second", "", Rate),
            ("ns_per_day", "", Rate),
            ("memory_bandwidth", "", Rate),
            ("performance", "hour/ns", Time),
            ("x", "s/step", Time),
            ("fom", "s", Time),
            ("bandwidth_time", "", Time),
            ("walltime", "", Time),
            ("t", "", Time),
            ("time_per_iteration", "", Time),
            ("cpu_time", "", Time),
            ("node_hours", "", Cost),
            ("node_hours", "h", Cost),
            ("x", "node-h", Cost),
            ("x", "core*s", Cost),
            ("energy", "J", Cost),
            ("peak", "MiB", Cost),
            ("iterations", "", Cost),
            ("page_faults", "1/s", Cost),
            ("total_energy", "", Result),
            ("total_energy", "eV", Result),
            ("residual", "", Result),
            ("energy", "kJ/mol", Result),
            ("max_speed", "m/s", Result),
            ("final_time", "", Result),
            ("x", "M/s", Rate),
            ("x", "SYPD", Rate),
            ("error_rate", "", Cost),
            ("steps", "", Result),
            ("loops", "", Result),
        ] {
            let unit = Some(unit).filter(|unit| !unit.is_empty());
            let better = Better::usual(metric, unit);
            assert_eq!(Role::of(metric, unit, better), role, "{metric} in {unit:?}");
            assert_eq!(better == Better::Higher, role == Rate, "{metric} in {unit:?}");
        }
        assert_eq!(Role::of("score", None, Better::Higher), Rate);
        assert_eq!(Role::of("traffic", Some("MB/s"), Better::Lower), Cost);
    }
}
