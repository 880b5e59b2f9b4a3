//! A view of `results` as a table that sorts, with the same CSV as a download.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::page;
use super::section::Section;
use crate::analysis::{self, View, ViewTable, words};
use crate::output::display::{Display, Shown};
use crate::output::{self, Format};

const MAX_ROWS: usize = 500;
const MAX_HTML: usize = 150_000;
const MAX_CSV: usize = 900_000;
/// A longer table starts folded.
const OPEN_ROWS: usize = 24;

impl Section<'_> {
    /// Adds nothing for a view without rows.
    pub fn table(&mut self, view: View, title: &str) -> Result<(), String> {
        let mut table = analysis::view(view, self.report.dataset);
        let all = table.rows.len();
        if all == 0 {
            return Ok(());
        }
        let left = self.report.bytes_left.get();
        let major = table.rows.iter().filter(|row| !row.minor).take(MAX_ROWS).cloned().collect();
        let shown = ViewTable::new(table.name, table.columns, major);
        let csv = csv(&mut table, MAX_CSV.min(left / 6))?;
        let display = Display::of(&shown);
        let mut room = MAX_HTML.min(left / 6);
        // Handlebars takes several times as long over thousands of cells as all the rest of the page.
        let cells = |row: usize| -> String {
            let cell = |column: &Shown| {
                let class = if column.is_numeric { r#" class="n""# } else { "" };
                format!("<td{class}>{}</td>", page::escape(&page::line(&column.cells[row], 200)))
            };
            display.columns.iter().map(cell).collect()
        };
        let fitting = shown.rows.iter().take(display.rows).enumerate().map_while(|(index, row)| {
            let cells = cells(index);
            room = room.checked_sub(cells.len() + 30)?;
            Some(json!({ "at": self.report.filter.tag(&row.params), "cells": cells }))
        });
        let rows = Vec::from_iter(fitting);
        let columns = display.columns.iter().map(
            |column| json!({ "text": page::line(&column.heading, 60), "is_numeric": column.is_numeric }),
        );
        let (count, in_csv) = (rows.len(), table.rows.len());
        let mut notes = table.notes;
        if in_csv < all {
            let command = format!("scalerun results CAMPAIGN --view {} --format csv", table.name);
            notes.push(format!("Left out: the table has {count} of {all} rows, and its CSV the first {in_csv}. `{command}` has all."));
        } else if count < all {
            notes.push(format!("Left out: {} of {all} rows. The CSV has all.", all - count));
        }
        let data = json!({
            "title": title,
            "view": table.name,
            "size": if count < all { format!("{count} of {all} rows") } else { words::count(all, "row") },
            "is_open": count <= OPEN_ROWS,
            "shared": page::line(&display.shared.join(", "), 1000),
            "columns": Vec::from_iter(columns),
            "rows": rows,
            "notes": Vec::from_iter(notes.iter().take(8).map(|note| page::sentence(note))),
            "file": if in_csv < all { format!("{}-first-{in_csv}-rows", table.name) } else { table.name.to_owned() },
            "csv": STANDARD.encode(csv),
        });
        self.push(&page::part("table", &data)?);
        Ok(())
    }
}

/// Drops rows from the table's end until it fits.
fn csv(table: &mut ViewTable, room: usize) -> Result<Vec<u8>, String> {
    const SHORTEST_ROW: usize = 30;
    table.rows.truncate(room / SHORTEST_ROW);
    loop {
        let mut csv = Vec::new();
        output::write(table, Format::Csv, &mut csv).map_err(|cause| cause.to_string())?;
        if csv.len() <= room || table.rows.is_empty() {
            return Ok(csv);
        }
        table.rows.truncate((0.95 * table.rows.len() as f64 * room as f64 / csv.len() as f64) as usize);
    }
}
