//! One of MAQAO's CSV files. Columns are found by name: their set and order change with the version.

use std::path::Path;

use csv::StringRecord;

use crate::readings::extract::number;
use crate::readings::parsers::findings::{Findings, name_of};

pub struct Sheet {
    pub name: String,
    pub header: StringRecord,
    rows: Vec<StringRecord>,
}

pub struct Row<'a>(&'a StringRecord);

impl Sheet {
    pub fn read(path: &Path, findings: &mut Findings) -> Option<Self> {
        let (text, name) = (findings.whole_text(path)?, name_of(path));
        let mut format = csv::ReaderBuilder::new();
        format.delimiter(b';').flexible(true).has_headers(false).trim(csv::Trim::All);
        // With valid text in memory and rows of any length, the reader has nothing to fail on.
        let mut records = format.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
        let Some(header) = records.next() else {
            findings.problem(format!("{name}: the file is empty"));
            return None;
        };
        Some(Self { name, header, rows: records.collect() })
    }

    /// The first of these names that the sheet has.
    pub fn find(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.header.iter().position(|heading| heading == *name))
    }

    pub fn column(&self, names: &[&str]) -> Result<usize, String> {
        self.find(names).ok_or_else(|| format!("there is no column `{}`", names.join("` or `")))
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.rows.iter().map(Row)
    }

    /// Shows each whole row to `visit`; its error becomes a problem at that line.
    pub fn each_row<'a>(
        &'a self,
        findings: &mut Findings,
        mut visit: impl FnMut(Row<'a>) -> Result<(), String>,
    ) {
        for row in &self.rows {
            let (found, expected) = (row.len(), self.header.len());
            let read = if found < expected || row.iter().skip(expected).any(|field| !field.is_empty()) {
                Err(format!(
                    "the row is cut off or damaged: it has {found} fields, and the header {expected}"
                ))
            } else {
                visit(Row(row))
            };
            if let Err(message) = read {
                findings.problem_at(&self.name, row.position().map_or(0, csv::Position::line), message);
            }
        }
    }
}

impl<'a> Row<'a> {
    pub fn text(&self, column: usize) -> &'a str {
        self.0.get(column).unwrap_or_default()
    }

    pub fn number(&self, column: usize) -> Result<Option<f64>, String> {
        match self.text(column) {
            "" | "NA" | "Not Available" => Ok(None),
            text => number::parse(text).map(Some),
        }
    }
}
