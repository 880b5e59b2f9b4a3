//! Adds the ranks' event counts up to the run's, and says which events were not counted.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::findings::Findings;
use crate::model::measure::{Measurement, shared};
use crate::model::value::Value;

/// Elapsed time passes for all ranks at once, so the run's is the longest rank's and not their sum.
pub fn is_elapsed_time(event: &str) -> bool {
    event.starts_with("duration_time")
}

struct Total {
    count: f64,
    unit: Option<String>,
    ranks: usize,
}

#[derive(Default)]
pub struct Totals {
    events: IndexMap<String, Total>,
    /// Events that were asked for. Those that some rank did not count are reported.
    pub wanted: IndexSet<String>,
    /// For an event of one kind of core, how many ranks never ran on that kind.
    elsewhere: HashMap<String, usize>,
    /// How many ranks could be read.
    pub ranks: usize,
}

impl Totals {
    /// Call this once for each rank and event.
    pub fn add(&mut self, event: &str, count: f64, unit: Option<&str>) {
        let empty = || Total { count: 0.0, unit: unit.map(str::to_owned), ranks: 0 };
        let total = self.events.entry(event.to_owned()).or_insert_with(empty);
        total.count = if is_elapsed_time(event) { total.count.max(count) } else { total.count + count };
        total.ranks += 1;
        self.wanted.insert(event.to_owned());
    }

    /// Takes the place of `add` for a rank that never ran on the kind of core that counts this event.
    pub fn add_nothing(&mut self, event: &str) {
        *self.elsewhere.entry(event.to_owned()).or_default() += 1;
    }

    pub fn finish(self, file: &str, findings: &mut Findings) {
        let mut absent = Vec::new();
        for event in &self.wanted {
            let elsewhere = self.elsewhere.get(event).copied().unwrap_or_default();
            // A sum over only some ranks would pass for the whole run's.
            match self.events.get(event).filter(|total| total.ranks + elsewhere == self.ranks) {
                Some(total) => {
                    findings.value(file, count(shared::COUNTER, event, total.count, total.unit.as_deref()))
                }
                None => absent.push(event.as_str()),
            }
        }
        if !absent.is_empty() && self.events.is_empty() {
            findings.problem(format!(
                "{file}: none of {} could be counted; choose other events",
                absent.join(", ")
            ));
        } else if !absent.is_empty() {
            let message =
                format!("{} could not be counted on every rank, and got no total", absent.join(", "));
            findings.warn("unsupported_counter", message);
        }
    }
}

pub fn count(metric: &str, event: &str, count: f64, unit: Option<&str>) -> Measurement {
    Measurement::new(metric, count, unit).labelled("event", Value::text(event))
}
