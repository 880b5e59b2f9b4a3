//! The tables that communication benchmarks print: a title, columns, and a row for each message size.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::findings::{Findings, name_of};
use super::tags::Tags;
use crate::model::measure::{Better, Labels, Measurement};
use crate::model::value::Value;
use crate::readings::extract::{Line, excerpt, number};

/// Limits the tables and figures of one log together.
const MAX_ENTRIES: usize = 200_000;
const UNTITLED: &str = "a table has no title above it";

#[derive(Clone, Copy, PartialEq)]
pub struct Metric {
    pub name: &'static str,
    pub unit: Option<&'static str>,
    pub better: Better,
}

impl Metric {
    pub const fn cost(name: &'static str, unit: &'static str) -> Self {
        Self { name, unit: Some(unit), better: Better::Lower }
    }

    const fn gain(name: &'static str, unit: &'static str) -> Self {
        Self { name, unit: Some(unit), better: Better::Higher }
    }
}

pub const LATENCY: Metric = Metric::cost("latency", "us");
pub const LATENCY_MIN: Metric = Metric::cost("latency_min", "us");
pub const LATENCY_MAX: Metric = Metric::cost("latency_max", "us");
pub const LATENCY_PERCENTILE: Metric = Metric::cost("latency_percentile", "us");
pub const COMM_TIME: Metric = Metric::cost("comm_time", "us");
pub const COMPUTE_TIME: Metric = Metric::cost("compute_time", "us");
pub const BANDWIDTH: Metric = Metric::gain("bandwidth", "MB/s");
pub const BANDWIDTH_PERCENTILE: Metric = Metric::gain("bandwidth_percentile", "MB/s");
pub const MESSAGE_RATE: Metric = Metric::gain("message_rate", "msg/s");
pub const OVERLAP: Metric = Metric::gain("overlap", "%");

#[derive(Clone, PartialEq)]
pub enum Column {
    /// A whole number that labels the row's figures.
    Label(&'static str),
    Figure(Metric),
    /// A figure with a label of its own, such as a percentile.
    Labelled(Metric, &'static str, Value),
    /// The benchmark's check of the data that it moved.
    Validation,
    /// A setting, such as the number of iterations.
    Ignored,
}

#[derive(Default)]
pub struct CurveTable {
    pub title: String,
    pub line: u64,
    /// These become labels only where they differ between tables of one title.
    pub settings: Labels,
    pub labels: Labels,
    columns: Vec<Column>,
    /// The columns are those of the table before, and hold unless this one gets a header of its own.
    borrows_columns: bool,
    pub has_rows: bool,
    values: Vec<Measurement>,
}

#[derive(Default)]
pub struct Curves {
    pub tables: Vec<CurveTable>,
    file: String,
    entries: usize,
}

impl Curves {
    /// Reads a run's standard output, or the `stdout` of a run's folder.
    pub fn read(
        path: &Path,
        findings: &mut Findings,
        mut visit: impl FnMut(&mut Self, &Line, &mut Findings) -> Result<(), String>,
    ) -> Self {
        let path = if path.is_dir() { path.join("stdout") } else { path.to_owned() };
        let mut curves = Self { file: name_of(&path), ..Self::default() };
        let mut tags = Tags::default();
        findings.each_line(&path, |line, findings| {
            if curves.entries > MAX_ENTRIES {
                return Ok(());
            }
            visit(&mut curves, &Line { text: tags.remove(line.text).trim(), ..*line }, findings)?;
            if curves.entries > MAX_ENTRIES {
                return Err(format!("over the limit of {MAX_ENTRIES} figures; the rest is not read"));
            }
            Ok(())
        });
        curves
    }

    pub fn begin(&mut self, title: &str, line: u64) {
        self.entries += 1;
        self.tables.push(CurveTable { title: title.to_owned(), line, ..CurveTable::default() });
    }

    /// The table that is still being introduced. Once one has its columns, another follows under its title.
    fn upcoming(&mut self, line: u64) -> Option<&mut CurveTable> {
        let last = self.tables.last()?;
        if last.has_rows || !(last.columns.is_empty() || last.borrows_columns) {
            let (title, settings) = (last.title.clone(), last.settings.clone());
            self.entries += 1;
            self.tables.push(CurveTable { title, line, settings, ..CurveTable::default() });
        }
        self.tables.last_mut()
    }

    pub fn setting(&mut self, name: &str, value: &str, line: u64) {
        if let Some(table) = self.upcoming(line) {
            table.settings.insert(name.to_owned(), Value::label(value));
        }
    }

    /// Notes a setting that may also stand below the header, and then again between the rows, with no new header.
    pub fn setting_of_rows(&mut self, name: &str, value: &str, line: u64) {
        let Some(last) = self.tables.last_mut() else { return };
        if !last.has_rows && !last.settings.contains_key(name) {
            last.settings.insert(name.to_owned(), Value::label(value));
            return;
        }
        let columns = last.columns.clone();
        self.setting(name, value, line);
        if let Some(table) = self.tables.last_mut() {
            (table.columns, table.borrows_columns) = (columns, true);
        }
    }

    pub fn columns(&mut self, columns: Vec<Column>, line: u64) -> Result<(), String> {
        let table = self.upcoming(line).ok_or(UNTITLED)?;
        (table.columns, table.borrows_columns) = (columns, false);
        Ok(())
    }

    /// Gives the current table these columns, and forgets its rows so far.
    pub fn replace_rows(&mut self, columns: Vec<Column>) -> Result<(), String> {
        let table = self.tables.last_mut().ok_or(UNTITLED)?;
        self.entries -= std::mem::take(&mut table.values).len();
        table.columns = columns;
        Ok(())
    }

    /// Takes the line as a row if it looks like one; any other line is another program's.
    pub fn offer(&mut self, line: &Line) -> Result<(), String> {
        let is_row = pattern!(r"^-?(\d[\d.,]*|nan|inf)($|\s\s|\s-?(\d[\d.,]*|nan|inf)(\s|$)|\s\S+\.;)");
        let open = self.tables.last().is_some_and(|table| {
            let has_many_rows = table.columns.iter().any(|column| matches!(column, Column::Label(_)));
            has_many_rows || !(table.has_rows || table.columns.is_empty())
        });
        if !open || !is_row.is_match(line.text) {
            return Ok(());
        }
        // Figures have two decimals, so a row that was pasted without its newline can be told from a cut one.
        let complete = line.complete || pattern!(r"\.\d\d$").is_match(line.text);
        self.row(&line.text.split_whitespace().collect::<Vec<_>>(), complete)
    }

    pub fn row(&mut self, cells: &[&str], complete: bool) -> Result<(), String> {
        let Some(table) = self.tables.last_mut() else { return Ok(()) };
        table.has_rows = true;
        let row = || excerpt(&cells.join(" "));
        let values = match cells.len().cmp(&table.columns.len()) {
            std::cmp::Ordering::Equal if complete => figures(&table.columns, cells),
            std::cmp::Ordering::Greater => Err(format!("the row {} does not fit the columns", row())),
            _ => Err(format!("the row {} is cut off", row())),
        };
        let values = values.map_err(|why| format!("{}: {why}", table.title))?;
        self.entries += values.len();
        table.values.extend(values);
        Ok(())
    }

    pub fn file(&self) -> &str {
        &self.file
    }

    pub fn finish(self, findings: &mut Findings) {
        let varying = self.varying_settings();
        let mut tables_seen = HashMap::new();
        for CurveTable { title, line, mut settings, labels, has_rows, mut values, .. } in self.tables {
            if !has_rows {
                findings.problem_at(&self.file, line, format!("{title} has no rows; it may have crashed"));
            }
            settings.retain(|name, _| varying.contains(&(title.clone(), name.clone())));
            for value in &mut values {
                value.labels.extend((*settings).clone().into_iter().chain((*labels).clone()));
                value.labels.insert("test".to_owned(), Value::text(&title));
            }
            let repeats = values.iter().any(|value| findings.has(value));
            let place = format!("{}:{line}", self.file);
            let ordinal = *tables_seen.entry(title).and_modify(|count| *count += 1).or_insert(1);
            for value in values {
                findings.value(
                    &place,
                    if repeats { value.labelled("table", Value::Int(ordinal)) } else { value },
                );
            }
        }
    }

    /// The settings that differ between tables of one title, each as that title and the setting's name.
    fn varying_settings(&self) -> HashSet<(String, String)> {
        let (mut first, mut varying) = (HashMap::new(), HashSet::new());
        for table in &self.tables {
            for (name, value) in &table.settings {
                if *first.entry((&table.title, name)).or_insert(value) != value {
                    varying.insert((table.title.clone(), name.clone()));
                }
            }
        }
        varying
    }
}

/// The problem with a heading that the parser does not know.
pub fn unknown_column(heading: &str) -> String {
    format!("unknown column {}; read it with a regex in [metrics]", excerpt(heading))
}

fn figures(columns: &[Column], cells: &[&str]) -> Result<Vec<Measurement>, String> {
    let (mut labels, mut values) = (Labels::default(), Vec::new());
    let measure = |metric: &Metric, cell| {
        let value = number::parse(cell)?;
        Ok::<_, String>(Measurement {
            better: metric.better,
            ..Measurement::new(metric.name, value, metric.unit)
        })
    };
    for (column, &cell) in columns.iter().zip(cells) {
        match column {
            Column::Label(name) => {
                let whole =
                    cell.parse().map_err(|_| format!("{name} {} is not a whole number", excerpt(cell)))?;
                labels.insert((*name).to_owned(), Value::Int(whole));
            }
            Column::Figure(metric) => values.push(measure(metric, cell)?),
            Column::Labelled(metric, name, label) => {
                values.push(measure(metric, cell)?.labelled(name, label.clone()))
            }
            // OSU prints a word, and IMB a count of defects.
            Column::Validation
                if ["Pass", "passed", "skipped"].contains(&cell) || number::parse(cell) == Ok(0.0) => {}
            Column::Validation => {
                return Err(format!("validation failed in the row {}", excerpt(&cells.join(" "))));
            }
            Column::Ignored => {}
        }
    }
    values.iter_mut().for_each(|value| {
        value.labels.extend(labels.iter().map(|(name, label)| (name.clone(), label.clone())))
    });
    Ok(values)
}
