//! Reads a spec's `[metrics]` out of a program's output, whatever its size and encoding.

mod clean;
pub mod files;
mod json;
pub(super) mod number;
mod pattern;
mod tally;
#[cfg(test)]
mod tests;
mod window;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

pub use self::clean::cleaned;
pub use self::pattern::compile;
use self::tally::{Fault, Tally};
use self::window::Window;
pub(super) use self::window::{Line, lines};
use crate::error::Place;
use crate::model::measure::{Better, Measurement, Reading};

const HEAD_BYTES: u64 = 1 << 20;
pub(super) const TAIL_BYTES: u64 = 8 << 10;
const EXCERPT_CHARS: usize = 80;

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    pub source: Source,
    /// The file to read as the spec names it, which may be a glob.
    pub file: String,
    pub pick: Option<Pick>,
    pub unit: Option<String>,
    pub better: Better,
    pub optional: bool,
    pub place: Place,
}

impl Rule {
    /// The file in the run's folder that it reads, unless it reads a log.
    pub fn own_file(&self) -> Option<&str> {
        Some(self.file.as_str()).filter(|file| !matches!(*file, "stdout" | "stderr"))
    }

    pub fn label_names(&self) -> Vec<&str> {
        match &self.source {
            Source::Regex(regex) => pattern::Groups::of(regex).label_names(),
            Source::Json { labels, .. } => labels.iter().map(|(name, _)| name.as_str()).collect(),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Source {
    Regex(Regex),
    /// Each label is a name and a pointer.
    Json {
        pointer: String,
        labels: Vec<(String, String)>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pick {
    /// The number of matches, whatever they hold.
    Count,
    First,
    Last,
    Min,
    Max,
    Sum,
    Mean,
}

/// The rule's values, or one problem and no value. Several files are read as one output.
pub fn read(rule: &Rule, paths: &[impl AsRef<Path>]) -> Reading {
    let Rule { name, file, .. } = rule;
    let problem = match gather(rule, paths) {
        Ok(values) if rule.optional || !values.is_empty() => return Reading { values, ..Reading::default() },
        Ok(_) => match &rule.source {
            Source::Regex(regex) => format!("nothing in {file} matches {}", excerpt(regex.as_str())),
            Source::Json { pointer, .. } => format!("no JSON in {file} has a value at `{pointer}`"),
        },
        Err(problem) => problem,
    };
    Reading { problems: vec![format!("metric `{name}`: {problem}")], ..Reading::default() }
}

fn gather(rule: &Rule, paths: &[impl AsRef<Path>]) -> Result<Vec<Measurement>, String> {
    let mut tally = Tally::new(rule, rule.label_names());
    for path in paths.iter().map(AsRef::as_ref) {
        let file = files::shown(path, &rule.file);
        tally.file = file.as_str().into();
        match gather_file(rule, path, &mut tally) {
            Ok(None) => {}
            Ok(Some(fault)) => return Err(fault.describe(&file)),
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(format!("cannot read {file}: {error}"));
            }
            Err(_) if rule.optional => {}
            Err(_) => return Err(format!("the run left no file {file}")),
        }
    }
    tally.finish().map_err(|fault| fault.describe(&rule.file))
}

fn gather_file(rule: &Rule, path: &Path, tally: &mut Tally) -> io::Result<Option<Fault>> {
    require_ordinary_file(path)?;
    match &rule.source {
        Source::Regex(regex) => {
            let groups = pattern::Groups::of(regex);
            first_fault(path, |window| groups.gather(window, tally))
        }
        Source::Json { pointer, labels } => {
            let pointers = json::Pointers { value: pointer, labels };
            first_fault(path, |window| pointers.gather(window, tally))
        }
    }
}

/// Opening a pipe that the program left behind would wait for ever.
fn require_ordinary_file(path: &Path) -> io::Result<()> {
    if fs::metadata(path)?.is_file() { Ok(()) } else { Err(io::Error::other("it is not an ordinary file")) }
}

fn first_fault(
    path: &Path,
    mut find: impl FnMut(&mut Window) -> Result<usize, Fault>,
) -> io::Result<Option<Fault>> {
    let mut fault = None;
    window::scan(path, |window| find(window).map_err(|found| fault = Some(found)).ok())?;
    Ok(fault)
}

pub fn contains(regex: &Regex, path: &Path) -> io::Result<bool> {
    require_ordinary_file(path)?;
    let mut found = false;
    window::scan(path, |window| {
        let first = regex.find_at(window.text, window.start);
        found = first.is_some_and(|first| window.is_last() || first.start() < window.end);
        (!found).then_some(window.end)
    })?;
    Ok(found)
}

/// The start of a log, where libraries write as they start. It is empty if the log cannot be read.
pub fn head(path: &Path) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The last `lines` lines of a log, safe to print, with no final newline. Empty if there is no log.
pub fn tail(path: &Path, lines: usize) -> String {
    let text = cleaned(&last_bytes(path).unwrap_or_default());
    let mut kept: Vec<_> = text.trim_end().lines().rev().take(lines).collect();
    kept.reverse();
    let shown = kept.iter().map(|line| printable(line.rsplit('\r').next().unwrap_or_default()));
    shown.collect::<Vec<_>>().join("\n")
}

fn last_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let skipped = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    let mut bytes = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    // The first line has lost its start; it stays only if there is no other.
    if skipped > 0
        && let Some(newline) = memchr::memchr(b'\n', bytes.trim_ascii_end())
    {
        bytes.drain(..=newline);
    }
    Ok(bytes)
}

pub(super) fn printable(line: &str) -> String {
    line.chars().filter(|c| *c == '\t' || !c.is_control()).collect()
}

/// Outside text, quoted for a one-line message.
pub fn excerpt(text: &str) -> String {
    let mut rest = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let start: String = rest.by_ref().take(EXCERPT_CHARS).collect();
    format!("`{start}{}`", if rest.next().is_some() { "…" } else { "" })
}
