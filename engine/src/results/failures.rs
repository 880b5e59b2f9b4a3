//! The failures that a run had before the attempt that counts. A retry that succeeds does not make a program reliable.

use std::collections::{HashMap, HashSet};

use crate::model::digest::Digest;
use crate::model::ledger::{Attempt, Ledger};
use crate::model::state::State;

pub struct EarlierFailures {
    /// The batches in which several points ran and none succeeded. Their cause, such as a missing file, is no one point's.
    outages: HashSet<u32>,
}

impl EarlierFailures {
    pub fn new(ledger: &Ledger) -> Self {
        let mut succeeded = HashSet::new();
        let mut first_failed: HashMap<u32, Digest> = HashMap::new();
        let mut outages = HashSet::new();
        for attempt in ledger.attempts.values() {
            let batch = attempt.id.batch;
            if attempt.standing(None).0 == State::Succeeded {
                succeeded.insert(batch);
            } else if *first_failed.entry(batch).or_insert(attempt.slot.key) != attempt.slot.key {
                outages.insert(batch);
            }
        }
        Self { outages: &outages - &succeeded }
    }

    pub fn before(&self, ledger: &Ledger, last: &Attempt) -> u32 {
        let counts = |earlier: &&Attempt| {
            // A limit that was raised since was the study's own mistake.
            let had_less = match earlier.state {
                State::TimedOut => earlier.timeout_ms != last.timeout_ms,
                State::OutOfMemory => earlier.memory != last.memory || earlier.suspect,
                _ => false,
            };
            earlier.id < last.id
                && earlier.generation == last.generation
                && earlier.superseded == last.superseded
                && earlier.standing(None).0.is_fault_of_the_program()
                && earlier.state != State::Blocked
                && !had_less
                && !self.outages.contains(&earlier.id.batch)
        };
        ledger.history(last.slot).filter(counts).count() as u32
    }
}
