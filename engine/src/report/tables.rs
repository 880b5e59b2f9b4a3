//! A view of `results` as a table that sorts, with the same CSV as a download.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::page;
use super::section::Section;
use crate::analysis::{View, ViewTable, words};
use crate::output::display::{Display, Shown};
use crate::output::{self, Format};

const MAX_ROWS: usize = 500;
/// The rows beyond those that are shown travel as text, for the page's script to sort and filter.
const MAX_CARRIED_ROWS: usize = 20_000;
const MAX_CARRIED_BYTES: usize = 1_000_000;
const MAX_HTML_BYTES: usize = 150_000;
const MAX_CSV_BYTES: usize = 900_000;
/// A longer table starts folded.
const OPEN_ROWS: usize = 24;

impl Section<'_> {
    /// Adds a view's table, unless it has no rows.
    pub fn table(&mut self, view: View, title: &str) -> Result<(), String> {
        self.table_of(output::views::start_of_view(view, self.report.dataset, MAX_CARRIED_ROWS), title)
    }

    pub fn table_of(&mut self, mut table: ViewTable, title: &str) -> Result<(), String> {
        let all = table.rows.len() + table.dropped_major + table.dropped_minor;
        if all == 0 {
            return Ok(());
        }
        // Each table takes only a fraction of the room that is left, so that later ones get some too.
        let left = self.report.bytes_left.get();
        let major = table.rows.iter().filter(|row| !row.minor);
        let all_major = major.clone().count() + table.dropped_major;
        let wanted = if all_major > MAX_CARRIED_ROWS { MAX_ROWS } else { all_major };
        let tags = Vec::from_iter(major.clone().take(wanted).map(|row| self.report.filter.tag(&row.params)));
        let display = match wanted == table.rows.len() {
            true => Display::of(&table),
            false => {
                Display::of(&ViewTable::new(table.name, table.columns, major.take(wanted).cloned().collect()))
            }
        };
        let csv = csv(&mut table, MAX_CSV_BYTES.min(left / 6))?;
        let classes = Vec::from_iter(display.columns.iter().map(class));
        let mut room = MAX_HTML_BYTES.min(left / 6);
        // Handlebars takes several times as long over thousands of cells as all the rest of the page.
        let cells = |row: usize| -> String {
            let cell = |(column, class): (&Shown, &Option<&str>)| {
                let class = class.map(|class| format!(r#" class="{class}""#)).unwrap_or_default();
                format!("<td{class}>{}</td>", page::escape(&column.cells[row]))
            };
            display.columns.iter().zip(&classes).map(cell).collect()
        };
        let fitting = tags.iter().take(MAX_ROWS).enumerate().map_while(|(index, tag)| {
            let cells = cells(index);
            room = room.checked_sub(cells.len() + 30)?;
            Some(json!({ "at": tag, "cells": cells }))
        });
        let rows = Vec::from_iter(fitting);
        let mut room = MAX_CARRIED_BYTES.min(left / 4);
        let further = tags.iter().enumerate().skip(rows.len()).map(|(index, tag)| {
            let cells = Vec::from_iter(display.columns.iter().map(|column| column.cells[index].as_str()));
            let line = format!("{tag}\t{}\n", cells.join("\t"));
            room = room.checked_sub(line.len())?;
            Some(line)
        });
        // All further rows are carried or none, since sorting only some would give a wrong order.
        let further = if all_major > display.rows { None } else { further.collect::<Option<String>>() };
        let columns = display
            .columns
            .iter()
            .zip(&classes)
            .map(|(column, class)| json!({ "text": page::line(&column.heading, 60), "class": class }));
        let (count, in_csv) = (rows.len(), table.rows.len());
        let mut notes = table.notes;
        if further.is_none() {
            notes.push(format!("This page has only the first {count} of these rows, so it cannot sort them, and the filter misses the others. `scalerun report --only` makes a page of fewer runs."));
        }
        if in_csv < all {
            let command = format!("scalerun results CAMPAIGN --view {} --format csv", table.name);
            notes.push(format!(
                "Left out: the CSV has the first {in_csv} of {all} rows. `{command}` has all."
            ));
        } else if all_major < all {
            notes.push(format!("Left out: {}. The CSV has all.", words::count(all - all_major, "minor row")));
        }
        let data = json!({
            "title": title,
            "size": if count < all_major { format!("the first {count} of {all_major} rows") } else { words::count(count, "row") },
            "is_cut": further.is_none(),
            "further": further,
            "id": format!("{}view-{}", self.report.prefix, table.name),
            "is_open": count <= OPEN_ROWS,
            "shared": page::line(&display.shared.join(", "), 2000),
            "columns": Vec::from_iter(columns),
            "rows": rows,
            "notes": Vec::from_iter(notes.iter().rev().take(8).rev().map(|note| page::sentence(note))),
            "file": if in_csv < all { format!("{}-first-{in_csv}-rows", table.name) } else { table.name.to_owned() },
            "csv": STANDARD.encode(csv),
        });
        self.push(&page::part("table", &data)?);
        Ok(())
    }
}

/// On paper a short text stays on one line, and a long one breaks between words. Only a word that would push the table
/// off the page is broken.
fn class(column: &Shown) -> Option<&'static str> {
    const SHORT_TEXT: usize = 24;
    const LONGEST_WORD: usize = 40;
    let longest_word =
        column.cells.iter().flat_map(|cell| cell.split(' ')).map(|word| word.chars().count()).max();
    match longest_word {
        _ if column.is_numeric => Some("n"),
        Some(letters) if letters > LONGEST_WORD => Some("unbroken"),
        _ => (column.width() > SHORT_TEXT).then_some("long"),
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
