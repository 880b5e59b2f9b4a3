//! The shape that every view takes on its way to a format.

use std::sync::Arc;

use super::columns::{Cell, Column, Record, Role};
use crate::model::dataset::{Point, Run};
use crate::model::measure::{Labels, Warning};
use crate::model::sharing::Shared;
use crate::model::value::{Params, Value};

#[derive(Clone, Debug)]
pub struct ViewTable {
    pub name: &'static str,
    /// The fields besides `params`, `labels`, `warnings`, `campaign` and `superseded`.
    pub columns: &'static [Column],
    pub rows: Vec<Row>,
    /// Sentences for stderr that say why rows are missing.
    pub notes: Vec<String>,
    /// How many rows were only counted, beyond the limit of [`Rows`].
    pub dropped_major: usize,
    pub dropped_minor: usize,
}

/// Gathers the rows of a view that may have millions, for a reader who wants only so many.
pub struct Rows {
    kept: Vec<Row>,
    /// The limit holds separately for the rows that are minor and for those that are not.
    most: usize,
    seen_major: usize,
    seen_minor: usize,
}

impl Rows {
    pub fn all() -> Self {
        Self::up_to(usize::MAX)
    }

    pub fn up_to(most: usize) -> Self {
        Self { kept: Vec::new(), most, seen_major: 0, seen_minor: 0 }
    }

    /// Lowers the limit if `count` rows would exceed it: a reader who cannot have all rows shows only the first few.
    pub fn expecting(self, count: usize) -> Self {
        Self { most: if count > self.most { self.most / 8 } else { self.most }, ..self }
    }

    pub fn has_room_for(&self, count: usize) -> bool {
        count <= self.most
    }

    pub fn push(&mut self, row: Row) {
        let seen = if row.minor { &mut self.seen_minor } else { &mut self.seen_major };
        *seen += 1;
        if *seen <= self.most {
            self.kept.push(row);
        }
    }

    pub fn into_table(self, name: &'static str, columns: &'static [Column]) -> ViewTable {
        ViewTable {
            dropped_major: self.seen_major.saturating_sub(self.most),
            dropped_minor: self.seen_minor.saturating_sub(self.most),
            ..ViewTable::new(name, columns, self.kept)
        }
    }
}

impl ViewTable {
    pub fn new(name: &'static str, columns: &'static [Column], rows: Vec<Row>) -> Self {
        debug_assert!(
            rows.iter().all(|row| row.cells.len() == columns.len()),
            "{name} has rows of another type"
        );
        Self { name, columns, rows, notes: Vec::new(), dropped_major: 0, dropped_minor: 0 }
    }

    /// The place of the first column with this role.
    pub fn place_of(&self, role: Role) -> Option<usize> {
        self.columns.iter().position(|column| column.style.role == role)
    }

    pub fn with_notes(mut self, notes: Vec<String>) -> Self {
        self.notes = notes;
        self
    }

    /// Says why there are no rows, unless another note already does.
    pub fn or_note(mut self, note: &str) -> Self {
        if self.rows.is_empty() && self.notes.is_empty() {
            self.notes.push(note.to_owned());
        }
        self
    }

    /// Makes each row and note say which case it is about.
    pub fn name_case(&mut self, case: &Arc<str>) {
        for row in self.rows.iter_mut().filter(|row| !row.params.contains_key("case")) {
            row.params.shift_insert(0, "case".into(), Value::Text(case.clone()));
        }
        self.notes
            .iter_mut()
            .for_each(|note| note.insert_str(0, &format!("{}: ", super::words::printable(case))));
    }

    pub fn has_superseded(&self) -> bool {
        self.rows.iter().any(|row| row.superseded)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Row {
    /// The row's campaign, if the table covers several.
    pub campaign: Option<Arc<str>>,
    pub superseded: bool,
    pub params: Shared<Params>,
    /// The labels of the row's metric, if it has one.
    pub labels: Option<Labels>,
    cells: Vec<Cell>,
    pub warnings: Arc<[Warning]>,
    /// The formats for people leave a minor row out, and only count it.
    pub minor: bool,
}

impl Row {
    /// A row without cells, to be the start of all rows about this point.
    pub fn about(point: &Point) -> Self {
        Self {
            superseded: point.superseded,
            params: point.params.clone(),
            warnings: point.warnings().into(),
            ..Self::default()
        }
    }

    /// Narrows a row about a point to one of its runs.
    pub fn about_run(&self, run: &Run) -> Self {
        Self { warnings: run.warnings.as_slice().into(), ..self.clone() }
    }

    pub fn of(params: Params) -> Self {
        Self { params: params.into(), ..Self::default() }
    }

    pub fn with(&self, record: &impl Record) -> Self {
        Self { cells: record.cells(), ..self.clone() }
    }

    /// There is one cell for each of the table's columns.
    pub fn cells(&self) -> &[Cell] {
        &self.cells
    }

    pub fn minor_if(self, minor: bool) -> Self {
        Self { minor, ..self }
    }

    pub fn labelled(mut self, labels: &Labels) -> Self {
        self.labels = Some(labels.clone());
        self
    }

    /// Adds the warnings of something else that the row's figures rest on, such as a baseline.
    pub fn warned(mut self, more: &[Warning]) -> Self {
        let new: Vec<_> = more.iter().filter(|warning| !self.warnings.contains(warning)).collect();
        if !new.is_empty() {
            self.warnings = self.warnings.iter().chain(new).cloned().collect();
        }
        self
    }
}
