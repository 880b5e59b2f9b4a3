//! The words for why a program stops scaling.

use super::scaling::amount;
use super::{point, with};
use crate::analysis::findings::causes::{Cause, Onset};
use crate::analysis::gate::{Decision, Obstacle};
use crate::analysis::views::efficiency::{Factor, GOOD};
use crate::analysis::words::{factor, percent, whole_percent};

pub fn cause(claim: &Cause, decision: &Decision) -> String {
    let start = match &claim.onset {
        Onset::Beyond(size) => format!("Beyond {}", amount(size)),
        Onset::Already(size) => format!("Already at {}", amount(size)),
        Onset::At(size) => format!("At {}", amount(size)),
        Onset::AtPoint(params) => format!("At {}", point(params)),
    } + &with(&claim.with);
    let at = claim.at.as_ref().map(|size| format!(" at {}", amount(size))).unwrap_or_default();
    if let Some(obstacle) = decision.withheld.first() {
        return format!("{start} the cause of the loss cannot be told: {}", cannot_be_told(obstacle, &at));
    }
    let extent = match (claim.are_all_known, claim.is_most) {
        (false, _) => "the largest loss that could be measured",
        (true, true) => "most of the loss",
        (true, false) => "the largest loss",
    };
    let (subject, hint) = subject_and_hint(claim.factor);
    let mut text = format!("{start} {extent} is {subject}: {}{at}. {hint}", evidence(claim));
    if !claim.also_poor.is_empty() {
        let poor =
            claim.also_poor.iter().map(|(factor, value)| format!("{} ({})", factor.name(), percent(*value)));
        text += &format!(" Also under {}: {}.", percent(GOOD), Vec::from_iter(poor).join(", "));
    }
    text
}

fn evidence(claim: &Cause) -> String {
    let lost = percent(1.0 - claim.value);
    let times = factor(claim.value.recip());
    match claim.factor {
        Factor::MpiBalance => match &claim.busiest_rank {
            Some((rank, ratio)) => format!("rank {rank} works {} the mean", factor(*ratio)),
            None => format!("the busiest rank, not always the same, works {times} the mean"),
        },
        Factor::MpiCommunication => {
            let longest = claim.longest_call.as_ref().map(|call| format!("{call} takes longest, and "));
            format!("{}even the busiest rank is in MPI for {lost} of the time", longest.unwrap_or_default())
        }
        Factor::OpenMpSerial => format!("threads idle outside parallel regions for {lost} of their time"),
        Factor::OpenMpBalance => format!("threads wait inside parallel regions for {lost} of their time"),
        Factor::OffCpu => format!("it sleeps for {lost} of its time outside MPI"),
        Factor::Contention => format!("it is ready to run but has no CPU for {lost} of its time outside MPI"),
        Factor::Computation if claim.is_weak => {
            format!("each core computes {times} as long as in the baseline")
        }
        Factor::Computation => format!("the cores together compute {times} as long as in the baseline"),
    }
}

fn subject_and_hint(factor: Factor) -> (&'static str, &'static str) {
    match factor {
        Factor::MpiBalance => ("imbalance between ranks", "Look at the decomposition."),
        Factor::MpiCommunication => ("communication", "Look at the calls in `--view mpi`."),
        Factor::OpenMpSerial => ("serial code", "Look for code that only one thread runs."),
        Factor::OpenMpBalance => ("imbalance between threads", "Look at loop schedules, barriers and locks."),
        Factor::OffCpu => (
            "waiting for files or devices",
            "Look at input and output, waits for a GPU, and locks that sleep.",
        ),
        Factor::Contention => ("waiting for a CPU", "Run it again on a quiet node."),
        Factor::Computation => (
            "computation that grows with the cores",
            "That may be repeated work, cores that share memory bandwidth or a cache, or a wait that spins.",
        ),
    }
}

/// Says why no cause is named, and what to do.
pub fn cannot_be_told(obstacle: &Obstacle, at: &str) -> String {
    match obstacle {
        Obstacle::CpuWait { share, .. } => format!(
            "other work took {} of its time{at}. Run it again on a quiet node.",
            whole_percent(*share)
        ),
        _ => format!("it has more threads than CPUs{at}. Give each a CPU of its own."),
    }
}
