//! Notices ranks that may wait for MPI inside the kernel, as they do over TCP or when MPI yields the CPU.
//!
//! A sample without its call stack does not say who made the system call. Booking it as MPI would be a guess, which
//! is wrong for a program with sockets or polling of its own, so the run gets a warning instead.

use std::collections::HashMap;

use super::report::{Profile, SamplePlace};
use crate::model::code::Category;

/// A thread's suspect samples may come to this share of all samples of the longest thread.
const MAX_SUSPECT_SHARE: f64 = 0.1;

pub const WARNING: &str = "a rank spends over 10% of its time in system calls that may be MPI's waiting, which \
                           perf cannot book as MPI, so the balance may be worse than shown; the efficiency probe \
                           measures it";

/// Page faults, copying and file access are left out, since a program has those without any waiting.
fn may_be_waiting(place: &SamplePlace) -> bool {
    let waits = pattern!(r"yield|poll|sched|switch|select|futex|sleep|tcp_|sock|syscall|SYSCALL|sysret|fget");
    let in_kernel = place.module.as_deref().is_some_and(|module| module.starts_with("[kernel"));
    let function = place.function.as_deref().unwrap_or("[unknown]");
    // Where the kernel's names are hidden, any of its samples may be.
    waits.is_match(function) || (in_kernel && function == "[unknown]")
}

pub fn is_hidden_in(profile: &Profile) -> bool {
    #[derive(Default)]
    struct Thread {
        all: f64,
        suspect: f64,
        uses_mpi: bool,
    }
    let mut threads: HashMap<Option<i64>, Thread> = HashMap::new();
    for (place, period) in &profile.periods {
        let thread = threads.entry(place.tid).or_default();
        thread.all += period;
        match place.category() {
            Some(Category::Mpi) => thread.uses_mpi = true,
            Some(Category::System) if may_be_waiting(place) => thread.suspect += period,
            _ => {}
        }
    }
    // MPI's helper threads do little else, but take too few samples to matter.
    let longest = threads.values().map(|thread| thread.all).fold(0.0, f64::max);
    threads.values().any(|thread| thread.uses_mpi && thread.suspect > MAX_SUSPECT_SHARE * longest)
}
