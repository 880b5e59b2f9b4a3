//! Collects what a parser reads, and keeps its promises: values finite and unique, problems few.

use std::collections::HashSet;
use std::fmt::Display;
use std::io;
use std::path::Path;

use crate::model::measure::{Measurement, Reading, Warning};
use crate::readings::extract::{self, Line};

const MAX_PROBLEMS: usize = 50;
/// Limits the files that must be held whole, such as JSON.
const MAX_TEXT_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub struct Findings {
    reading: Reading,
    keys: HashSet<String>,
    problems_left_out: usize,
    absence_explained: bool,
}

impl Findings {
    pub fn has(&self, value: &Measurement) -> bool {
        self.keys.contains(&key(value))
    }

    pub fn value(&mut self, file: &str, value: Measurement) {
        if !value.value.is_finite() {
            self.problem(format!("{file}: {} is not a finite number", key(&value)));
        } else if self.keys.insert(key(&value)) {
            self.reading.values.push(value);
        } else {
            self.problem(format!("{file}: {} is given twice", key(&value)));
        }
    }

    pub fn fact(&mut self, name: &str, text: &str) {
        self.reading.facts.insert(name.to_owned(), text.to_owned());
    }

    pub fn warn(&mut self, code: &str, message: String) {
        let warning = Warning::new(code, message);
        if !self.reading.warnings.contains(&warning) {
            self.reading.warnings.push(warning);
        }
    }

    /// Warns why there are no values, so that their absence is not reported as a problem.
    pub fn explain_absence(&mut self, code: &str, message: &str) {
        self.absence_explained = true;
        self.warn(code, message.to_owned());
    }

    pub fn problem(&mut self, message: String) {
        if self.reading.problems.len() < MAX_PROBLEMS {
            self.reading.problems.push(message);
        } else {
            self.problems_left_out += 1;
        }
    }

    pub fn problem_at(&mut self, file: &str, line: u64, message: impl Display) {
        self.problem(format!("{file}:{line}: {message}"));
    }

    pub fn unreadable(&mut self, file: &str, error: &io::Error) {
        self.problem(format!("cannot read {file}: {error}"));
    }

    /// Reports a file of a probe that lacks the line with which the probe ends it.
    pub fn cut_off(&mut self, path: &Path, last_line: &str) {
        self.problem(format!("{}: cut off before its last line, `{last_line}`", name_of(path)));
    }

    /// Shows each line to `visit`; its error becomes a problem at that line.
    pub fn each_line(&mut self, path: &Path, mut visit: impl FnMut(&Line, &mut Self) -> Result<(), String>) {
        let file = name_of(path);
        let read = extract::lines(path, |line| {
            if let Err(message) = visit(line, self) {
                self.problem_at(&file, line.number, message);
            }
        });
        if let Err(error) = read {
            self.unreadable(&file, &error);
        }
    }

    pub fn whole_text(&mut self, path: &Path) -> Option<String> {
        let mut text = String::new();
        let read = path.metadata().and_then(|metadata| {
            if metadata.len() > MAX_TEXT_BYTES {
                return Err(io::Error::other(format!(
                    "it is over the limit of {} MiB",
                    MAX_TEXT_BYTES >> 20
                )));
            }
            extract::lines(path, |line| text.extend([line.text, "\n"]))
        });
        read.map_err(|error| self.unreadable(&name_of(path), &error)).ok().map(|()| text)
    }

    pub fn is_empty(&self) -> bool {
        self.reading.values.is_empty() && self.reading.problems.is_empty() && !self.absence_explained
    }

    pub fn has_remarks(&self) -> bool {
        !self.reading.facts.is_empty() || !self.reading.warnings.is_empty()
    }

    pub fn into_reading(mut self) -> Reading {
        if self.problems_left_out > 0 {
            self.reading.problems.push(format!("and {} more problems", self.problems_left_out));
        }
        self.reading
    }
}

fn key(value: &Measurement) -> String {
    let labels: String =
        value.labels.iter().map(|(name, label)| format!(" {name}={}", label.literal())).collect();
    format!("`{}`{labels}", value.metric)
}

/// A file's name for messages. It leaves out the folder, so that the same fault in many runs reads the
/// same and is grouped.
pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}
