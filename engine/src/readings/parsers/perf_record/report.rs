//! Reads one rank's text from `perf report` or `perf script` into a period for each thread and function.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use crate::model::code::Category;
use crate::readings::extract::{Line, excerpt, number};
use crate::readings::parsers::findings::{Findings, name_of};

/// Stands for every address without a symbol, so that a stripped library is one hotspot and not hundreds.
const UNKNOWN: &str = "[unknown]";
/// Below this part of the total, rows are missing; above it, the gap may be the rounding of percentages.
const COMPLETE: f64 = 0.99;

/// Where samples fell. Each part is there if the report has its column.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SamplePlace {
    pub tid: Option<i64>,
    pub module: Option<String>,
    pub function: Option<String>,
}

impl SamplePlace {
    pub fn category(&self) -> Option<Category> {
        Some(Category::of(self.module.as_ref()?, self.function.as_deref().unwrap_or_default()))
    }
}

#[derive(Default)]
pub struct Profile {
    pub periods: BTreeMap<SamplePlace, f64>,
    /// The sum of all samples, also those that a percent limit kept out of the rows.
    pub total: f64,
    /// The event is a clock, so its periods are nanoseconds.
    pub is_timed: bool,
    /// The process of each thread.
    pub processes: HashMap<i64, i64>,
}

#[derive(Default)]
struct Reader {
    profile: Profile,
    event: Option<String>,
    header: String,
    /// Each column's heading, and where it starts if the columns are aligned rather than tab-separated.
    columns: Vec<(String, Option<usize>)>,
    /// The file opens with the table of tasks, as the plugin's does, whose report leaves no row out.
    has_tasks: bool,
    last_line: u64,
    abandoned: bool,
}

impl Profile {
    pub fn read(path: &Path, findings: &mut Findings) -> Option<Self> {
        let (mut reader, file) = (Reader::default(), name_of(path));
        findings.each_line(path, |line, findings| reader.line(line, findings));
        let Reader { mut profile, event, has_tasks, last_line, abandoned, .. } = reader;
        let listed: f64 = profile.periods.values().sum();
        if listed <= 0.0 {
            if !abandoned {
                findings.problem(format!("{file}: no samples; run for longer, or sample more often"));
            }
            return None;
        }
        if has_tasks && listed < profile.total {
            findings.problem_at(
                &file,
                last_line,
                "the report is cut off: its rows do not add up to its total",
            );
        } else if listed < COMPLETE * profile.total {
            let message = "the report leaves out its smallest rows, so threads and categories get too little";
            findings.warn("partial_profile", message.to_owned());
        }
        profile.total = profile.total.max(listed);
        profile.is_timed =
            event.as_ref().is_none_or(|event| event.contains("cpu-clock") || event.contains("task-clock"));
        if event.is_none() {
            findings.warn(
                "assumed_event",
                "the samples name no event; their times are right for cpu-clock".to_owned(),
            );
        }
        Some(profile)
    }
}

impl Reader {
    fn line(&mut self, line: &Line, findings: &mut Findings) -> Result<(), String> {
        self.last_line = line.number;
        if self.abandoned || line.text.trim().is_empty() {
            return Ok(());
        }
        if line.text.starts_with('#') {
            return self.comment(line.text, findings).inspect_err(|_| self.abandoned = true);
        }
        let read =
            if self.columns.is_empty() { self.task_or_sample(line.text)? } else { self.row(line.text)? };
        let Some((place, period)) = read else { return Ok(()) };
        if !line.complete {
            return Err(format!("the row {} is cut off", excerpt(line.text)));
        }
        *self.profile.periods.entry(place).or_default() += period;
        Ok(())
    }

    fn comment(&mut self, text: &str, findings: &mut Findings) -> Result<(), String> {
        if let Some(samples) = pattern!(r"^# Samples: .* of events? '(.*)'").captures(text) {
            if self.event.replace(samples[1].to_owned()).is_some() {
                return Err("a second event is not read; record one event at a time".to_owned());
            }
        } else if let Some(total) = text.strip_prefix("# Event count (approx.): ") {
            self.profile.total = number::parse(total)?;
        } else if pattern!(r"^# Total Lost Samples: [1-9]").is_match(text) {
            findings.warn(
                "lost_samples",
                "perf lost samples, so times are too low; sample less often".to_owned(),
            );
        } else if pattern!(r"^# +pid +tid +ppid").is_match(text) {
            self.has_tasks = true;
        } else if pattern!(r"^#\s+Children\s").is_match(text) {
            return Err("callers' rows count samples again; run perf report with --no-children".to_owned());
        } else if pattern!(r"^#\s+(Overhead|Period)\s").is_match(text) {
            self.header = text.to_owned();
            if text.contains('\t') {
                self.columns = text[1..].split('\t').map(|name| (name.trim().to_owned(), None)).collect();
            }
        } else if text.starts_with("# ....") && self.columns.is_empty() {
            let column = |dots: regex::Match| {
                let name =
                    self.header.get(dots.start()..dots.end().min(self.header.len())).unwrap_or_default();
                (name.trim().to_owned(), Some(dots.start()))
            };
            self.columns = pattern!(r"\.+").find_iter(text).map(column).collect();
        }
        Ok(())
    }

    /// Before a report's header, any other line is one of perf's messages.
    fn task_or_sample(&mut self, text: &str) -> Result<Option<(SamplePlace, f64)>, String> {
        if let Some(task) = pattern!(r"^ *(\d+) +(\d+) +-?\d+ \|").captures(text) {
            self.profile.processes.insert(id(&task[2])?, id(&task[1])?);
        } else if pattern!(r"^ *\d+/\d+ ").is_match(text) {
            let sample =
                pattern!(r"^ *(\d+)/(\d+) +[\d.]+: +(\d+) +[0-9a-f]+ (.+) \((?:.*/)?(.+)\)$").captures(text);
            let sample = sample.ok_or_else(|| format!("cannot read the sample {}", excerpt(text)))?;
            let tid = id(&sample[2])?;
            self.profile.processes.insert(tid, id(&sample[1])?);
            let place = SamplePlace {
                tid: Some(tid),
                module: Some(sample[5].into()),
                function: Some(sample[4].into()),
            };
            return Ok(Some((place, number::parse(&sample[3])?)));
        }
        Ok(None)
    }

    fn row(&self, text: &str) -> Result<Option<(SamplePlace, f64)>, String> {
        // Call chains are drawn, indented, below their row.
        if text.starts_with("           ") && !pattern!(r"^\s*\d[\d.,]*%?\s").is_match(text) {
            return Ok(None);
        }
        let (mut place, mut period, mut percent) = (SamplePlace::default(), None, None);
        for (index, (heading, _)) in self.columns.iter().enumerate() {
            let cell =
                || self.cell(text, index).ok_or_else(|| format!("the row {} is cut off", excerpt(text)));
            match heading.as_str() {
                "Overhead" => percent = Some(number::parse(cell()?.trim_end_matches('%'))?),
                "Period" => period = Some(number::parse(cell()?)?),
                "Pid:Command" | "Tid:Command" => {
                    place.tid = Some(id(cell()?.split(':').next().unwrap_or_default())?)
                }
                "Shared Object" => place.module = Some(cell()?.to_owned()),
                "Symbol" => {
                    let symbol = pattern!(r"^\[.\] ").replace(cell()?, "");
                    let is_address = pattern!(r"^(0x[0-9a-f]+|0+)$").is_match(&symbol);
                    place.function = Some(if is_address { UNKNOWN.to_owned() } else { symbol.into_owned() });
                }
                _ => {}
            }
        }
        let period = period.or(percent.map(|percent| percent / 100.0 * self.profile.total));
        Ok(period.map(|period| (place, period)))
    }

    fn cell<'a>(&self, text: &'a str, index: usize) -> Option<&'a str> {
        let start = |index: usize| self.columns.get(index).and_then(|(_, start)| *start);
        let cell = match start(index) {
            Some(from) => text.get(from..start(index + 1).unwrap_or(text.len()).min(text.len())),
            None => text.split('\t').nth(index),
        };
        cell.map(str::trim).filter(|cell| !cell.is_empty())
    }
}

fn id(text: &str) -> Result<i64, String> {
    text.parse().map_err(|_| format!("{} is not the id of a thread or process", excerpt(text)))
}
