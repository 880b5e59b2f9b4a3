//! What sampling profilers share: the hottest functions or loops, and each thread's time.

use indexmap::IndexMap;

use crate::model::code::{Category, Compiled, source_name};
use crate::model::measure::{Labels, Measurement, shared};
use crate::model::value::Value;

pub const MAX_HOTSPOTS: usize = 100;
/// A smaller percentage is mostly chance, and gets no figure about its build or its vectors.
pub const NOTABLE: f64 = 0.5;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub percent: f64,
    pub seconds: Option<f64>,
    /// The seconds on the thread that spent longest there.
    pub longest: Option<f64>,
}

/// The cost of each function or loop, by the texts of its labels.
pub struct Hotspots<const LABELS: usize>(IndexMap<[String; LABELS], Cost>);

impl<const LABELS: usize> Hotspots<LABELS> {
    pub fn new() -> Self {
        Self(IndexMap::new())
    }

    /// Costs of one name add up: static functions in different files can share it. So do the longest times of a
    /// function's OpenMP regions, since the threads wait for one another after each.
    pub fn add(&mut self, labels: [&str; LABELS], cost: Cost) {
        let sum = self.0.entry(labels.map(str::to_owned)).or_default();
        sum.percent += cost.percent;
        let plus = |own: Option<f64>, more: Option<f64>| own.into_iter().chain(more).reduce(|a, b| a + b);
        sum.seconds = plus(sum.seconds, cost.seconds);
        sum.longest = plus(sum.longest, cost.longest);
    }

    /// The figures of the hottest, under the metrics `[time, share]`.
    pub fn values(mut self, [time, share]: [&str; 2], label_names: [&str; LABELS]) -> Vec<Measurement> {
        self.0.sort_by(|_, left, _, right| right.percent.total_cmp(&left.percent));
        let mut values = Vec::new();
        for (texts, cost) in self.0.iter().take(MAX_HOTSPOTS) {
            let named = label_names.iter().zip(texts).filter(|(_, text)| !text.is_empty());
            let labels: Labels = named.map(|(name, text)| ((*name).to_owned(), Value::label(text))).collect();
            let seconds = cost.seconds.map(|seconds| Measurement::new(time, seconds, Some("s")));
            let longest = cost
                .longest
                .map(|seconds| Measurement::new(shared::FUNCTION_LONGEST_TIME, seconds, Some("s")));
            let figures =
                seconds.into_iter().chain([Measurement::new(share, cost.percent, Some("%"))]).chain(longest);
            values.extend(figures.map(|value| Measurement { labels: labels.clone(), ..value }));
        }
        values
    }
}

impl Hotspots<2> {
    pub fn add_function(&mut self, module: &str, symbol: &str, cost: Cost) {
        self.add([module, &source_name(symbol)], cost);
    }

    pub fn functions(self) -> Vec<Measurement> {
        self.values([shared::FUNCTION_TIME, shared::FUNCTION_SHARE], ["module", "function"])
    }
}

/// The hottest line of each function.
#[derive(Default)]
pub struct Lines(IndexMap<[String; 2], (String, f64)>);

impl Lines {
    pub fn add(&mut self, module: &str, symbol: &str, location: &str, percent: f64) {
        let hottest = self.0.entry([module.to_owned(), source_name(symbol)]).or_default();
        if percent > hottest.1 {
            *hottest = (location.to_owned(), percent);
        }
    }

    pub fn values(mut self) -> Vec<Measurement> {
        self.0.sort_by(|_, left, _, right| right.1.total_cmp(&left.1));
        let hottest = self.0.into_iter().take(MAX_HOTSPOTS).filter(|(_, (_, percent))| *percent > 0.0);
        let value = |([module, function], (location, percent)): ([String; 2], (String, f64))| {
            let named = [("module", module), ("function", function), ("location", location)];
            let labels = named.into_iter().filter(|(_, text)| !text.is_empty());
            let labels = labels.map(|(name, text)| (name.to_owned(), Value::label(&text))).collect();
            Measurement { labels, ..Measurement::new(shared::LINE_SHARE, percent, Some("%")) }
        };
        hottest.map(value).collect()
    }
}

/// The share of the program's own modules by how they were compiled, from each module, compiler's record and percentage.
pub fn builds<'a>(parts: impl Iterator<Item = (&'a str, &'a str, f64)>) -> Vec<Measurement> {
    let mut sums: std::collections::BTreeMap<(&str, Compiled), f64> = Default::default();
    for (module, record, percent) in
        parts.filter(|(module, ..)| Category::of(module, "") == Category::Program)
    {
        *sums.entry((module, Compiled::by(record))).or_default() += percent;
    }
    let value = |((module, compiled), percent): ((&str, Compiled), f64)| {
        Measurement::new(shared::BUILD_SHARE, percent, Some("%"))
            .labelled("module", Value::label(module))
            .labelled("build", Value::text(compiled.name()))
    };
    sums.into_iter().filter(|(_, percent)| *percent >= NOTABLE).map(value).collect()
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
