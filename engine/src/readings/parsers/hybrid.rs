//! perf's counts on a CPU with several kinds of core.
//!
//! perf counts an event once for each kind, as `cpu_core/cycles/` and `cpu_atom/cycles/`. It takes the time that
//! the program spent on the other kind for time without a counter, and scales each count up to the whole run.

/// The kinds' percentages add up to 100 only roughly, because perf rounds them and reads them one after another.
const TOLERANCE: f64 = 1.0;

/// What perf printed for one kind of core.
pub struct Part {
    pub count: f64,
    /// The percentage of the run for which it was counted.
    pub running: f64,
    /// That time in nanoseconds, which the plain form leaves out.
    pub run_time: Option<f64>,
}

pub struct Unscaled {
    /// What happened on each kind. They add up to the event's total.
    pub counts: Vec<f64>,
    /// For some of the run no kind had a counter, so the counts are estimates.
    pub is_multiplexed: bool,
}

/// The name that an event has on every kind, such as `cycles:u` for `cpu_core/cycles/u`. A raw code has none, since it
/// means something else on each kind.
pub fn common_name(event: &str) -> Option<String> {
    let found = pattern!(r"^(?:cpu_(?:core|atom|lowpower)|armv[0-9]_\w+|apple_\w+_pmu)/([\w.:-]+)/:?(\w*)$")
        .captures(event)
        .filter(|found| !pattern!(r"^r[0-9a-fA-F]+(:|$)").is_match(&found[1]))?;
    Some(if found[2].is_empty() { found[1].to_owned() } else { format!("{}:{}", &found[1], &found[2]) })
}

/// Undoes perf's scaling of one event. `ranks` is how many ranks' rows are among the parts.
pub fn unscale(parts: &[Part], ranks: usize, is_system_wide: bool) -> Unscaled {
    let running: f64 = parts.iter().map(|part| part.running).sum();
    let covered = running / ranks as f64;
    // Some versions of perf cut each percentage down to a whole number, so that 0.9 is printed as 0.00.
    let is_cut_down = parts.iter().all(|part| part.running.fract() == 0.0);
    let shortfall = if is_cut_down { parts.len() as f64 / ranks as f64 } else { TOLERANCE };
    // When perf watches CPUs and not a program, the kinds count side by side, and each count is right as it is.
    if is_system_wide || covered > 100.0 + TOLERANCE || running == 0.0 {
        return Unscaled {
            counts: parts.iter().map(|part| part.count).collect(),
            is_multiplexed: parts.iter().any(|part| part.count > 0.0 && part.running < 100.0),
        };
    }
    let run_time: Option<f64> = parts.iter().map(|part| part.run_time).sum();
    let share = |part: &Part| {
        let rounded = part.running / running;
        // The times have more digits, but are no shares of one whole if they are from several ranks.
        let exact = part.run_time.zip(run_time).map(|(own, all)| own / all);
        exact.filter(|exact| ranks == 1 && (is_cut_down || (exact - rounded).abs() < 1e-3)).unwrap_or(rounded)
    };
    Unscaled {
        counts: parts.iter().map(|part| (part.count * share(part) * ranks as f64).round()).collect(),
        is_multiplexed: covered < 100.0 - shortfall,
    }
}
