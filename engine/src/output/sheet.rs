//! A table as a flat grid with a column for each parameter and label: CSV and xlsx.

use std::borrow::Cow;
use std::io::{self, Write};

use indexmap::IndexSet;
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};

use crate::analysis::ViewTable;
use crate::analysis::columns::Cell;
use crate::analysis::table::Row;
use crate::model::value::Value;

const XLSX_ROWS: usize = 1_048_575;
const XLSX_COLUMNS: usize = 16_384;
const XLSX_LETTERS: usize = 32_767;
/// A spreadsheet keeps fifteen digits of a number.
const XLSX_WHOLE: u64 = 1_000_000_000_000_000;

struct Sheet<'a> {
    table: &'a ViewTable,
    has_campaign: bool,
    has_superseded: bool,
    params: IndexSet<&'a str>,
    labels: IndexSet<&'a str>,
}

impl<'a> Sheet<'a> {
    fn new(table: &'a ViewTable) -> Self {
        let rows = || table.rows.iter();
        Self {
            table,
            has_campaign: rows().any(|row| row.campaign.is_some()),
            has_superseded: table.has_superseded(),
            params: rows().flat_map(|row| row.params.keys()).map(|name| &**name).collect(),
            labels: rows()
                .flat_map(|row| &row.labels)
                .flat_map(|labels| labels.keys())
                .map(String::as_str)
                .collect(),
        }
    }

    fn header(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.has_campaign.then(|| "campaign".to_owned()));
        names.extend(self.params.iter().map(|name| format!("params.{name}")));
        names.extend(self.labels.iter().map(|name| format!("labels.{name}")));
        names.extend(self.table.columns.iter().map(|column| column.name.to_owned()));
        names.extend(self.has_superseded.then(|| "superseded".to_owned()));
        names.push("warnings".to_owned());
        names
    }

    fn cells<'r>(&self, row: &'r Row) -> Vec<Cow<'r, Cell>> {
        let of_value = |value: Option<&Value>| match value {
            // An empty cell would read as the empty string.
            Some(unset @ Value::Unset) => Cow::Owned(unset.shown().into()),
            other => Cow::Owned(serde_json::json!(other)),
        };
        let mut cells = Vec::from_iter(self.has_campaign.then(|| Cow::Owned(row.campaign.as_deref().into())));
        cells.extend(self.params.iter().map(|name| of_value(row.params.get(*name))));
        cells.extend(
            self.labels.iter().map(|name| of_value(row.labels.as_ref().and_then(|own| own.get(*name)))),
        );
        cells.extend(row.cells().iter().map(Cow::Borrowed));
        cells.extend(self.has_superseded.then(|| Cow::Owned(row.superseded.into())));
        let warnings: Vec<_> =
            row.warnings.iter().map(|warning| format!("{}: {}", warning.code, warning.message)).collect();
        cells.push(Cow::Owned(warnings.join(" | ").into()));
        cells
    }
}

pub fn write_csv(table: &ViewTable, out: &mut impl Write) -> io::Result<()> {
    let sheet = Sheet::new(table);
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(sheet.header()).map_err(io_error)?;
    for row in &table.rows {
        let fields = sheet.cells(row).into_iter().map(|cell| match &*cell {
            Cell::Null => String::new(),
            Cell::String(text) if is_formula(text) => format!("'{text}"),
            Cell::String(text) => text.clone(),
            other => other.to_string(),
        });
        csv.write_record(fields).map_err(io_error)?;
    }
    csv.flush()
}

/// Keeps the kind of an I/O error, so that the caller can tell a closed pipe.
fn io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => io::Error::other(error),
    }
}

fn is_formula(text: &str) -> bool {
    let text = text.trim_start();
    text.starts_with(['=', '+', '@']) || (text.starts_with('-') && text.contains(['(', '|', '!']))
}

pub fn write_xlsx(table: &ViewTable, out: &mut impl Write) -> io::Result<()> {
    let sheet = Sheet::new(table);
    let (rows, columns) = (table.rows.len(), sheet.header().len());
    if rows > XLSX_ROWS || columns > XLSX_COLUMNS {
        return Err(io::Error::other(format!(
            "{rows} rows of {columns} columns do not fit a spreadsheet, which holds {XLSX_ROWS} of {XLSX_COLUMNS}; \
             use `--format csv`, or narrow them with `--only`"
        )));
    }
    let mut book = Workbook::new();
    fill(book.add_worksheet(), &sheet).map_err(io::Error::other)?;
    out.write_all(&book.save_to_buffer().map_err(io::Error::other)?)
}

fn fill(page: &mut Worksheet, sheet: &Sheet) -> Result<(), XlsxError> {
    let (header, bold) = (sheet.header(), Format::new().set_bold());
    page.set_name(sheet.table.name)?.set_freeze_panes(1, 0)?;
    for (column, name) in (0..).zip(&header) {
        page.write_string_with_format(0, column, name, &bold)?;
        page.set_column_width(column, (name.len() as f64 + 4.0).clamp(12.0, 40.0))?;
    }
    for (line, row) in (1..).zip(&sheet.table.rows) {
        for (column, cell) in (0..).zip(sheet.cells(row)) {
            let too_long = cell.as_i64().is_some_and(|whole| whole.unsigned_abs() >= XLSX_WHOLE);
            match (&*cell, cell.as_f64()) {
                (Cell::Null, _) => continue,
                (Cell::Bool(flag), _) => page.write_boolean(line, column, *flag),
                (_, Some(number)) if !too_long => page.write_number(line, column, number),
                (Cell::String(text), _) => page.write_string(line, column, within_cell(text)),
                (other, _) => page.write_string(line, column, within_cell(&other.to_string())),
            }?;
        }
    }
    page.autofilter(0, 0, sheet.table.rows.len() as u32, (header.len() - 1) as u16)?;
    Ok(())
}

fn within_cell(text: &str) -> String {
    match text.chars().nth(XLSX_LETTERS) {
        Some(_) => text.chars().take(XLSX_LETTERS - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}
