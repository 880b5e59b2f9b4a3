//! The formats for people: aligned columns for a terminal, and Markdown.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::display::{Display, Shown};
use crate::analysis::ViewTable;

/// Without a width, nothing is cut or wrapped.
pub fn write_fitted(mut display: Display, width: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
    let sentence = |text: &str| width.map_or_else(|| text.to_owned(), |width| super::wrapped(text, width));
    if !display.shared.is_empty() {
        writeln!(out, "{}\n", sentence(&display.shared.join(", ")))?;
    }
    let remarks = width.map(|width| display.fit(width)).unwrap_or_default();
    let blocks = if display.rows > 0 { display.blocks(width.unwrap_or(usize::MAX / 4)) } else { Vec::new() };
    for (number, columns) in blocks.iter().enumerate() {
        let widths = widths(columns);
        write!(out, "{}", if number > 0 { "\n" } else { "" })?;
        let mut line = |cells: Vec<String>| writeln!(out, "{}", cells.join("  ").trim_end());
        line(aligned(columns, &widths, None))?;
        line(widths.iter().map(|width| "-".repeat(*width)).collect())?;
        (0..display.rows).try_for_each(|row| line(aligned(columns, &widths, Some(row))))?;
    }
    let footer = Vec::from_iter(remarks.iter().chain(&display.footer).map(|text| sentence(text)));
    if footer.is_empty() { Ok(()) } else { writeln!(out, "\n{}", footer.join("\n")) }
}

pub fn write_markdown(table: &ViewTable, out: &mut impl Write) -> io::Result<()> {
    let mut display = Display::of(table);
    if !display.shared.is_empty() {
        writeln!(out, "{}\n", markdown_text(&display.shared.join(", ")))?;
    }
    for column in &mut display.columns {
        column.cells.iter_mut().chain([&mut column.heading]).for_each(|text| *text = markdown_text(text));
    }
    if display.rows > 0 {
        let widths: Vec<_> = widths(&display.columns).into_iter().map(|width| width.max(3)).collect();
        let mut line = |cells: Vec<String>| writeln!(out, "| {} |", cells.join(" | "));
        line(aligned(&display.columns, &widths, None))?;
        let rule = |(column, width): (&Shown, &usize)| {
            "-".repeat(width - 1) + if column.is_numeric { ":" } else { "-" }
        };
        line(display.columns.iter().zip(&widths).map(rule).collect())?;
        (0..display.rows).try_for_each(|row| line(aligned(&display.columns, &widths, Some(row))))?;
    }
    display.footer.map_or(Ok(()), |footer| writeln!(out, "\n{footer}"))
}

/// Escapes what Markdown would take for markup. An underscore inside a word is none.
pub fn markdown_text(text: &str) -> String {
    let letters: Vec<char> = text.chars().collect();
    let in_word = |at: Option<usize>| at.and_then(|at| letters.get(at)).is_some_and(|c| c.is_alphanumeric());
    let mut escaped = String::with_capacity(text.len());
    for (at, &letter) in letters.iter().enumerate() {
        let marks_up = match letter {
            '_' => !(in_word(at.checked_sub(1)) && in_word(Some(at + 1))),
            other => "\\`*[]<>|&~$#".contains(other),
        };
        escaped.extend(marks_up.then_some('\\'));
        escaped.push(letter);
    }
    escaped
}

fn widths(columns: &[Shown]) -> Vec<usize> {
    columns.iter().map(Shown::width).collect()
}

/// A row's cells, or the headings, padded to their columns' widths.
fn aligned(columns: &[Shown], widths: &[usize], row: Option<usize>) -> Vec<String> {
    let pad = |(column, width): (&Shown, &usize)| {
        let text = row.map_or(&column.heading, |row| &column.cells[row]);
        let padding = " ".repeat(width - text.width());
        if column.is_numeric { padding + text } else { format!("{text}{padding}") }
    };
    columns.iter().zip(widths).map(pad).collect()
}
