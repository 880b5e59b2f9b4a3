//! What sampling profilers share: the hottest functions or loops, and each thread's time.

use indexmap::IndexMap;

use crate::model::measure::{Labels, Measurement, shared};
use crate::model::value::Value;

pub const MAX_HOTSPOTS: usize = 100;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub percent: f64,
    pub seconds: Option<f64>,
}

/// The cost of each function or loop, by the texts of its labels.
pub struct Hotspots<const LABELS: usize>(IndexMap<[String; LABELS], Cost>);

impl<const LABELS: usize> Hotspots<LABELS> {
    pub fn new() -> Self {
        Self(IndexMap::new())
    }

    /// Costs of one name add up: static functions in different files can share it.
    pub fn add(&mut self, labels: [&str; LABELS], cost: Cost) {
        let sum = self.0.entry(labels.map(str::to_owned)).or_default();
        sum.percent += cost.percent;
        sum.seconds = cost.seconds.map(|seconds| seconds + sum.seconds.unwrap_or_default()).or(sum.seconds);
    }

    /// The figures of the hottest, under the metrics `[time, share]`.
    pub fn values(mut self, [time, share]: [&str; 2], label_names: [&str; LABELS]) -> Vec<Measurement> {
        self.0.sort_by(|_, left, _, right| right.percent.total_cmp(&left.percent));
        let mut values = Vec::new();
        for (texts, cost) in self.0.iter().take(MAX_HOTSPOTS) {
            let named = label_names.iter().zip(texts).filter(|(_, text)| !text.is_empty());
            let labels: Labels = named.map(|(name, text)| ((*name).to_owned(), Value::label(text))).collect();
            let seconds = cost.seconds.map(|seconds| Measurement::new(time, seconds, Some("s")));
            let figures = seconds.into_iter().chain([Measurement::new(share, cost.percent, Some("%"))]);
            values.extend(figures.map(|value| Measurement { labels: labels.clone(), ..value }));
        }
        values
    }
}

impl Hotspots<2> {
    pub fn functions(self) -> Vec<Measurement> {
        self.values([shared::FUNCTION_TIME, shared::FUNCTION_SHARE], ["module", "function"])
    }
}

pub fn category(name: &str, percent: f64) -> Measurement {
    Measurement::new(shared::TIME_SHARE, percent, Some("%")).labelled("category", Value::text(name))
}

/// One thread's figures. `waiting` is the part of `seconds` inside MPI and OpenMP, if the profile tells.
pub fn thread(labels: &Labels, seconds: f64, waiting: Option<f64>) -> Vec<Measurement> {
    let timed = |metric, seconds| Measurement {
        labels: labels.clone(),
        ..Measurement::new(metric, seconds, Some("s"))
    };
    let waiting = waiting.map(|seconds| timed(shared::THREAD_WAIT_TIME, seconds));
    [timed(shared::THREAD_TIME, seconds)].into_iter().chain(waiting).collect()
}
