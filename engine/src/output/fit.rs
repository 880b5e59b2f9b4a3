//! Fitting a table to a terminal's width. It gives up what a reader misses least, and never cuts a figure.

use unicode_width::UnicodeWidthStr;

use super::display::{Display, Shown};
use crate::analysis::labels;

const NARROWEST_TEXT: usize = 14;
const GAP: usize = 2;

impl Shown {
    pub fn width(&self) -> usize {
        self.cells.iter().map(|cell| cell.width()).fold(self.heading.width(), usize::max)
    }
}

fn side_by_side(widths: impl Iterator<Item = usize>) -> usize {
    widths.map(|width| width + GAP).sum::<usize>().saturating_sub(GAP)
}

fn width_of(columns: &[Shown]) -> usize {
    side_by_side(columns.iter().map(Shown::width))
}

impl Display {
    fn width(&self) -> usize {
        width_of(&self.columns)
    }

    /// Narrows the table to the width as far as it can, and returns the lines that explain what it did.
    pub(super) fn fit(&mut self, width: usize) -> Vec<String> {
        let (mut remarks, mut dropped) = (Vec::new(), Vec::new());
        if self.width() > width {
            remarks.extend(self.number_warnings());
        }
        while self.width() > width {
            let spare =
                self.columns.iter().enumerate().filter_map(|(place, it)| Some((it.drop_order?, place)));
            let Some((_, place)) = spare.min() else { break };
            dropped.push(self.columns.remove(place).heading);
        }
        let widths = Vec::from_iter(
            self.columns.iter().map(|column| (column.width(), column.is_numeric, column.heading.width())),
        );
        let total = |most: usize| {
            let narrowed = |(own, is_numeric, heading): &(usize, bool, usize)| {
                if *is_numeric { *own } else { (*own).min(most.max(*heading)) }
            };
            side_by_side(widths.iter().map(narrowed))
        };
        let most =
            (NARROWEST_TEXT..=width).rev().find(|most| total(*most) <= width).unwrap_or(NARROWEST_TEXT);
        for column in self.columns.iter_mut().filter(|column| !column.is_numeric) {
            let most = most.max(column.heading.width());
            column.cells = labels::shortened(std::mem::take(&mut column.cells), &|cell| cell.width() <= most);
        }
        if !dropped.is_empty() {
            remarks.push(format!("No room for {}; CSV and JSON have all.", dropped.join(", ")));
        }
        remarks
    }

    /// Puts a number in place of each warning's code.
    fn number_warnings(&mut self) -> Option<String> {
        let column = self.columns.last_mut().filter(|column| column.lists_warnings)?;
        let mut codes = indexmap::IndexSet::new();
        for cell in column.cells.iter_mut().filter(|cell| !cell.is_empty()) {
            *cell = Vec::from_iter(
                cell.split(", ").map(|code| (codes.insert_full(code.to_owned()).0 + 1).to_string()),
            )
            .join(",");
        }
        "warn".clone_into(&mut column.heading);
        Some(format!(
            "Warnings: {}.",
            Vec::from_iter((1..).zip(&codes).map(|(number, code)| format!("{number} {code}"))).join(", ")
        ))
    }

    /// The columns in groups that each fit. Every group starts with those that say what a row is about.
    pub(super) fn blocks(&self, width: usize) -> Vec<Vec<Shown>> {
        let keys = self.columns.iter().take_while(|column| column.is_key).count();
        let (mut keys, mut rest) = (self.columns[..keys].to_vec(), self.columns[keys..].to_vec());
        if self.width() > width && 3 * width_of(&keys) > 2 * width {
            let cells = (1..=self.rows).map(|row| row.to_string()).collect();
            rest = self.columns.clone();
            keys = vec![Shown {
                heading: "#".to_owned(),
                cells,
                is_numeric: true,
                is_key: true,
                ..Shown::default()
            }];
        }
        let mut blocks = vec![keys.clone()];
        for column in rest {
            match blocks.last_mut() {
                Some(block)
                    if block.len() == keys.len() || width_of(block) + GAP + column.width() <= width =>
                {
                    block.push(column)
                }
                _ => blocks.push([keys.clone(), vec![column]].concat()),
            }
        }
        blocks
    }
}
