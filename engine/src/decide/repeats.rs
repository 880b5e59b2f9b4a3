//! How many runs each point should have, and which of them must not start.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;

use crate::analysis::adaptive::WantedRepeats;
use crate::analysis::stopping::Hold;
use crate::model::ledger::Ledger;
use crate::model::step::Slot;

/// As a slice, it has the count of each point.
#[derive(Clone, Debug, Default)]
pub struct Repeats {
    counts: Vec<u32>,
    /// The points whose further adaptive repeats each need a new job.
    pub in_separate_jobs: HashSet<u32>,
    /// The points that `stop_below` holds back.
    pub holds: HashMap<u32, Hold>,
}

impl Repeats {
    pub fn of(wanted: &[WantedRepeats]) -> Self {
        let separate = (0..).zip(wanted).filter(|(_, wanted)| wanted.in_separate_jobs);
        Self {
            in_separate_jobs: separate.map(|(point, _)| point).collect(),
            ..wanted.iter().map(|wanted| wanted.count).collect()
        }
    }

    /// A run that has been tried is not held, so that it can be tried again.
    pub fn hold_on(&self, ledger: &Ledger, point: u32, slot: Slot) -> Option<Hold> {
        let is_untried = || ledger.history(slot).all(|attempt| attempt.superseded && !attempt.stands_in);
        self.holds.get(&point).copied().filter(|_| is_untried())
    }
}

impl Deref for Repeats {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.counts
    }
}

impl FromIterator<u32> for Repeats {
    fn from_iter<I: IntoIterator<Item = u32>>(counts: I) -> Self {
        Self { counts: counts.into_iter().collect(), ..Self::default() }
    }
}
