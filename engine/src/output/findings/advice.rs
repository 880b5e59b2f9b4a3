//! The words for what the gate decided: the advice, or why there is none and what to do about it.

use super::{place, with};
use crate::analysis::gate::results::ChangedResult;
use crate::analysis::gate::{Decision, Obstacle};
use crate::analysis::words::{self, Wording, count, factor, whole_percent};
use crate::model::value::describe;

/// No more obstacles than this are told. The view `findings` has them all.
const MAX_TOLD: usize = 2;

/// Ends a statement that has no full stop yet, with the advice or with what stands against it.
pub fn ending(decision: &Decision, wording: Wording) -> String {
    match &decision.advice {
        Some(params) => format!(". Use {}.", describe(params)),
        None => objections(decision, wording),
    }
}

/// Ends a statement that has no full stop yet, with what stands against it.
pub fn objections(decision: &Decision, wording: Wording) -> String {
    let mut text = String::new();
    for (number, obstacle) in decision.withheld.iter().take(MAX_TOLD).enumerate() {
        let start = if number == 0 { ", but" } else { " Also," };
        text += &format!(
            "{start} {}. {}",
            reason(obstacle, wording),
            remedy(obstacle, decision.is_of_imported_runs)
        );
    }
    if text.is_empty() { ".".to_owned() } else { text }
}

/// Whether the measurement itself is in doubt, so that a difference only seems to be there.
pub fn is_in_doubt(decision: &Decision) -> bool {
    use Obstacle::{CpuWait, NoDirection, OneJob, OneRun, Profiled};
    decision
        .withheld
        .iter()
        .any(|obstacle| matches!(obstacle, CpuWait { .. } | NoDirection { .. } | OneJob | OneRun | Profiled))
}

/// Gives `total_energy from -18.75 to -11.25`, with as many digits as it takes to tell the two apart.
pub fn change(change: &ChangedResult) -> String {
    let shown = |digits: usize| [change.from, change.to].map(|value| words::digits(value, digits));
    let [from, to] = shown((4..17).find(|digits| shown(*digits)[0] != shown(*digits)[1]).unwrap_or(17));
    format!("{} from {from} to {to}", words::series(&change.metric, &change.labels))
}

pub const SET_BETTER: &str = "Give it `better = \"higher\"` or `\"lower\"` in [metrics].";
pub const ADD_A_CHECK: &str = "Add a check to `checks` in [analyze] that says what is close enough.";

fn reason(obstacle: &Obstacle, wording: Wording) -> String {
    match obstacle {
        Obstacle::Fails { failed, executions, at } if failed == executions => {
            format!("every run fails{}", with(at))
        }
        Obstacle::Fails { failed, executions, at } => {
            format!("{failed} of {} failed{}", count(*executions, "execution"), with(at))
        }
        Obstacle::ChangesResult(result) if result.is_steady => format!("that changes {}", change(result)),
        Obstacle::ChangesResult(result) => format!("that may be what changes {}", change(result)),
        Obstacle::Implausible { speedup, ideal: Some(ideal) } => {
            format!(
                "{} the speed on {} the resources is far beyond what caches give",
                factor(*speedup),
                factor(*ideal)
            )
        }
        Obstacle::Implausible { speedup, ideal: None } => {
            format!("a factor of {} suggests that one side left its work undone", words::digits(*speedup, 2))
        }
        Obstacle::Beaten { by, ratio, at } => {
            format!("{} is {} than that{}", describe(by), wording.change(*ratio), place(at))
        }
        Obstacle::Profiled => {
            "these runs were profiled, which slows some variants more than others".to_owned()
        }
        Obstacle::CpuWait { share, at } => format!(
            "the runs{} waited for a CPU for {} of their time, which could explain that",
            with(at),
            whole_percent(*share)
        ),
        Obstacle::OneJob => {
            "one side ran in a single job of its own, whose nodes could explain that".to_owned()
        }
        Obstacle::OneRun => "with one run a point, noise could explain that".to_owned(),
        Obstacle::Workload { name, grows: true } => {
            format!("{name} grows along the curve, so this may be weak scaling")
        }
        Obstacle::Workload { name, grows: false } => format!("{name} changes the amount of work"),
        Obstacle::NoDirection { metric } => format!("nothing says whether more {metric} is better or worse"),
        Obstacle::Unfinished { at } => format!("{} has no result to go by yet", describe(at)),
        Obstacle::Condition { condition } => format!("its runs warn `{condition}`"),
    }
}

fn remedy(obstacle: &Obstacle, is_imported: bool) -> &'static str {
    match obstacle {
        Obstacle::Fails { .. } if is_imported => "See `--view runs`.",
        Obstacle::ChangesResult(result) if is_imported && !result.is_steady => {
            "Import more runs to see whether it does, or add a check on it."
        }
        Obstacle::OneRun if is_imported => {
            "Import more runs, or if a column only numbers the repeats, import it with --column NAME=note."
        }
        Obstacle::Fails { .. } => "Mend that, or if the cause lay elsewhere, run it again with --redo.",
        Obstacle::ChangesResult(result) if result.is_steady => ADD_A_CHECK,
        Obstacle::ChangesResult(_) => "Set `repeat` to see whether it does, or add a check on it.",
        Obstacle::Implausible { ideal: Some(_), .. } => {
            "See that it did all its work; if the baseline was short of memory, name another in [analyze]."
        }
        Obstacle::Implausible { ideal: None, .. } => {
            "Let `expect` or `checks` in [analyze] prove that both finish."
        }
        Obstacle::Beaten { .. } => "Choose for each point from `--view variants`.",
        Obstacle::Profiled => "Run them without the profiler too.",
        Obstacle::CpuWait { .. } => "Run it again on a quiet machine, with --redo.",
        Obstacle::OneJob => "Set `repeat` and `allocations` in [run] to 3 or more.",
        Obstacle::OneRun => "Set `repeat` in [run] to 3 or more.",
        Obstacle::NoDirection { .. } => SET_BETTER,
        Obstacle::Workload { grows: false, .. } => "Leave it out of `over` in [search].",
        Obstacle::Workload { grows: true, .. } => {
            "If so, add `scaling = \"weak\"` to [analyze]; if not, `workload = []`."
        }
        Obstacle::Unfinished { .. } => "Measure that first.",
        Obstacle::Condition { .. } => "See `--view runs`.",
    }
}
