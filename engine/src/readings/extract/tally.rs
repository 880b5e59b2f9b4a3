//! Gathers a metric's matches into one value per label set, in memory that does not grow with their number.

use std::rc::Rc;

use indexmap::IndexMap;

use super::{Pick, Rule, number};
use crate::model::measure::Measurement;
use crate::model::value::Value;
use crate::readings::table::{clock_time, converted};

pub const MAX_LABEL_SETS: usize = 100_000;
pub const MAX_LABEL_BYTES: usize = 1_000;

/// Why a metric has no value.
pub struct Fault {
    /// `None` stands for the file that is being read.
    file: Option<Rc<str>>,
    line: u64,
    message: String,
}

impl Fault {
    pub fn at(line: u64, message: String) -> Self {
        Self { file: None, line, message }
    }

    pub fn describe(&self, current_file: &str) -> String {
        format!("{}:{}: {}", self.file.as_deref().unwrap_or(current_file), self.line, self.message)
    }
}

/// A match's labels as they were printed, in the order of the rule's label names.
pub type LabelTexts = Vec<Option<String>>;

struct Entry {
    /// Under `first` and `last`, a malformed number counts only if it is the one picked.
    value: Result<f64, String>,
    file: Rc<str>,
    line: u64,
    count: u64,
}

pub struct Tally<'a> {
    /// The file that the next matches come from.
    pub file: Rc<str>,
    rule: &'a Rule,
    label_names: Vec<&'a str>,
    entries: IndexMap<LabelTexts, Entry>,
}

impl<'a> Tally<'a> {
    pub fn new(rule: &'a Rule, label_names: Vec<&'a str>) -> Self {
        Self { file: rule.file.as_str().into(), rule, label_names, entries: IndexMap::new() }
    }

    pub fn add(&mut self, text: &str, labels: LabelTexts, line: u64) -> Result<(), Fault> {
        let fault = |message| Fault::at(line, message);
        let on_a_clock = || converted(clock_time(text.trim())?, "s", self.rule.unit.as_deref()?);
        let value = match self.rule.pick {
            Some(Pick::Count) => Ok(1.0),
            _ => number::parse(text).or_else(|why| on_a_clock().ok_or(why)),
        };
        let Some(entry) = self.entries.get_mut(&labels) else {
            if self.entries.len() == MAX_LABEL_SETS {
                return Err(fault(format!("more than {MAX_LABEL_SETS} label sets; use fewer labels")));
            }
            if labels.iter().flatten().any(|label| label.len() > MAX_LABEL_BYTES) {
                return Err(fault(format!("a label is longer than {MAX_LABEL_BYTES} bytes")));
            }
            self.entries.insert(labels, Entry { value, file: self.file.clone(), line, count: 1 });
            return Ok(());
        };
        let combine: fn(f64, f64) -> f64 = match self.rule.pick {
            Some(Pick::First) => return Ok(()),
            Some(Pick::Last) => {
                *entry = Entry { value, file: self.file.clone(), line, count: 1 };
                return Ok(());
            }
            Some(Pick::Min) => f64::min,
            Some(Pick::Max) => f64::max,
            Some(Pick::Sum | Pick::Mean | Pick::Count) => |sum, next| sum + next,
            None => |same, _| same,
        };
        let (earlier, next) = (entry.number()?, value.map_err(fault)?);
        if self.rule.pick.is_none() && earlier != next {
            let elsewhere =
                if entry.file == self.file { String::new() } else { format!(" of {}", entry.file) };
            return Err(fault(format!(
                "found {next}, but {earlier} on line {}{elsewhere}; match only one of them, tell them apart with a label, \
                 or set `pick` to first, last, min, max, sum or mean",
                entry.line
            )));
        }
        entry.value = Ok(combine(earlier, next));
        entry.count += 1;
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<Measurement>, Fault> {
        let measure = |(labels, entry): (LabelTexts, Entry)| {
            let divisor = if self.rule.pick == Some(Pick::Mean) { entry.count as f64 } else { 1.0 };
            let value = entry.number()? / divisor;
            if !value.is_finite() {
                return Err(entry.fault("the sum is too large".to_owned()));
            }
            let mut measurement = Measurement::new(&self.rule.name, value, self.rule.unit.as_deref());
            measurement.better = self.rule.better;
            for (name, text) in self.label_names.iter().zip(labels) {
                measurement.labels.extend(text.map(|text| ((*name).to_owned(), Value::label(&text))));
            }
            Ok(measurement)
        };
        self.entries.into_iter().map(measure).collect()
    }
}

impl Entry {
    fn number(&self) -> Result<f64, Fault> {
        self.value.clone().map_err(|message| self.fault(message))
    }

    fn fault(&self, message: String) -> Fault {
        Fault { file: Some(self.file.clone()), line: self.line, message }
    }
}
