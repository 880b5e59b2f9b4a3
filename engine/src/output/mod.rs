//! Writes tables and comparisons in each format.

mod comparison;
pub mod display;
mod doubts;
pub mod extrap;
pub mod findings;
mod fit;
mod json;
mod latex;
pub mod predictions;
mod sheet;
#[cfg(test)]
mod tests;
mod text;
pub mod views;
pub mod winners;

use std::io::{self, BufWriter, Write};

pub use comparison::{comparison_notes, write_comparison};
pub use doubts::doubts;
pub use text::write_fitted;

use crate::analysis::ViewTable;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned and rounded, for a terminal
    #[default]
    Table,
    /// Every field at full precision, for pandas or R
    Csv,
    /// An array of rows
    Json,
    /// Rounded, for a pull request or a wiki
    Markdown,
    /// Rounded, as a tabular for a paper or a proposal
    Latex,
    /// A spreadsheet in which text stays text
    Xlsx,
}

/// Breaks a sentence between words, and indents what it carries over.
pub fn wrapped(sentence: &str, width: usize) -> String {
    let options = textwrap::Options::new(width)
        .subsequent_indent("  ")
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(sentence, options)
}

/// Writes the rows; the notes are left to the caller.
pub fn write(table: &ViewTable, format: Format, out: &mut dyn Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    match format {
        Format::Table => write_fitted(display::Display::of(table), None, &mut out),
        Format::Csv => sheet::write_csv(table, &mut out),
        Format::Json => json::write(table, &mut out),
        Format::Markdown => text::write_markdown(table, &mut out),
        Format::Latex => latex::write(table, &mut out),
        Format::Xlsx => sheet::write_xlsx(table, &mut out),
    }?;
    out.flush()
}
