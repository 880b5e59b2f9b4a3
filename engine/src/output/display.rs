//! What people see of a table: rounded figures, with empty columns dropped and constant ones said once.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use crate::analysis::ViewTable;
use crate::analysis::table::{Cell, Column, Row, STATISTIC};
use crate::analysis::{labels, words};
use crate::model::value::Value;

const DIGITS: usize = 4;
/// A cell has room for a compiler's flags, but not for a C++ function's name, which can run to thousands of letters.
const LONGEST_TEXT: usize = 100;

/// A table as the text that people see. None of it holds control characters.
#[derive(Clone, Serialize, Deserialize)]
pub struct Display {
    /// What all rows share, each as `name: value`.
    pub shared: Vec<String>,
    pub columns: Vec<Shown>,
    pub rows: usize,
    /// Says how many minor rows were left out.
    pub footer: Option<String>,
    /// Its rows are judged by their medians, so a narrow table must keep that column.
    pub is_of_medians: bool,
}

/// One column as people see it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shown {
    pub heading: String,
    pub cells: Vec<String>,
    pub is_numeric: bool,
    /// It says what a row is about.
    pub is_key: bool,
}

impl Display {
    pub fn of(table: &ViewTable) -> Self {
        let rows: Vec<&Row> = table.rows.iter().filter(|row| !row.minor).collect();
        let hidden = table.rows.len() - rows.len();
        let footer = (hidden > 0)
            .then(|| format!("Not shown: {}, which CSV and JSON have.", words::count(hidden, "minor row")));
        let mut display =
            Self { shared: Vec::new(), columns: Vec::new(), rows: rows.len(), footer, is_of_medians: false };
        display.add(
            "campaign",
            rows.iter().map(|row| row.campaign.as_deref().unwrap_or("").to_owned()),
            false,
            true,
        );
        let params: IndexSet<_> = rows.iter().flat_map(|row| row.params.keys()).collect();
        let mut taken = fixed_headings(table);
        for name in &params {
            display.add_values(
                &heading("params", name, &taken),
                rows.iter().map(|row| row.params.get(*name)).collect(),
            );
        }
        taken.extend(params.iter().map(|name| &***name));
        let labels_after = table.columns.iter().position(|column| column.name() == "metric");
        for (index, &column) in table.columns.iter().enumerate() {
            if !repeats_another(table, index, &rows) {
                display.add_field(column, index, &rows);
            }
            if labels_after == Some(index) {
                display.add_labels(&rows, &taken);
            }
        }
        display.name_medians(table, &rows);
        display.add(
            "superseded",
            rows.iter().map(|row| if row.superseded { "yes" } else { "" }.to_owned()),
            false,
            false,
        );
        display.add("warnings", rows.iter().map(|row| warning_codes(row)), false, false);
        display
    }

    pub fn of_texts<const N: usize>(headings: [&str; N], rows: Vec<[String; N]>) -> Self {
        let column = |(index, heading): (usize, &str)| Shown {
            heading: heading.to_owned(),
            cells: rows.iter().map(|row| words::harmless(&row[index])).collect(),
            is_numeric: false,
            is_key: index == 0,
        };
        Self {
            shared: Vec::new(),
            columns: headings.into_iter().enumerate().map(column).collect(),
            rows: rows.len(),
            footer: None,
            is_of_medians: false,
        }
    }

    /// The fields keep their names whatever the statistic, but a heading must say what stands under it.
    fn name_medians(&mut self, table: &ViewTable, rows: &[&Row]) {
        let Some(index) = table.columns.iter().position(|column| *column == STATISTIC) else { return };
        let medians = rows.iter().filter(|row| row.cells[index] == "median").count();
        if medians == 0 {
            return;
        }
        self.is_of_medians = true;
        let lists_both = table.columns.iter().any(|column| column.name() == "median");
        if medians == rows.len() && !lists_both {
            let means =
                self.columns.iter_mut().filter(|it| ["mean", "mean_a", "mean_b"].contains(&&*it.heading));
            means.for_each(|column| column.heading = column.heading.replace("mean", "median"));
        }
        self.add("statistic", rows.iter().map(|row| shown(&row.cells[index])), false, true);
    }

    /// Adds a column unless it is empty. With `may_fold`, one whose cells are all the same moves above the table.
    fn add(&mut self, heading: &str, cells: impl Iterator<Item = String>, is_numeric: bool, may_fold: bool) {
        let cells: Vec<String> = cells.map(|cell| words::harmless(&cell)).collect();
        let heading = words::harmless(heading);
        let Some(first) = cells.iter().find(|cell| !cell.is_empty()) else { return };
        if may_fold && cells.iter().all(|cell| cell == first) {
            self.shared.push(format!(
                "{heading}: {}",
                labels::within(vec![first.clone()], 4 * LONGEST_TEXT).concat()
            ));
        } else {
            self.columns.push(Shown {
                heading,
                cells: labels::within(cells, LONGEST_TEXT),
                is_numeric,
                is_key: may_fold,
            });
        }
    }

    fn add_values(&mut self, name: &str, values: Vec<Option<&Value>>) {
        let is_numeric = values.iter().flatten().all(|value| value.as_number().is_some());
        self.add(
            name,
            values.iter().map(|value| value.map(Value::shown).unwrap_or_default()),
            is_numeric,
            true,
        );
    }

    /// Adds a column for each label while they are few. Several metrics' labels would make a sparse grid, and
    /// share one.
    fn add_labels(&mut self, rows: &[&Row], taken: &[&str]) {
        let all = || rows.iter().map(|row| row.labels.as_ref());
        let names: IndexSet<_> = all().flatten().flat_map(|labels| labels.keys()).collect();
        if names.len() > 2 {
            let joined = all().map(|labels| labels.map(words::labels).unwrap_or_default());
            return self.add("labels", joined, false, true);
        }
        for name in names {
            self.add_values(&heading("labels", name, taken), all().map(|labels| labels?.get(name)).collect());
        }
    }

    fn add_field(&mut self, column: Column, index: usize, rows: &[&Row]) {
        let cells = || rows.iter().map(|row| &row.cells[index]);
        let is_numeric = cells().all(|cell| cell.is_number() || cell.is_null());
        match column {
            Column::Detail(_) => {}
            Column::Key(name) => self.add(name, cells().map(shown), is_numeric, true),
            Column::Plain(name) => self.add(name, cells().map(shown), is_numeric, false),
            Column::Flag(name) => {
                let word = |flag| if flag { "yes" } else { "no" }.to_owned();
                self.add(
                    name,
                    cells().map(|cell| cell.as_bool().map(word).unwrap_or_default()),
                    false,
                    false,
                );
            }
            Column::Percent(name) => {
                let percents = cells().map(|cell| cell.as_f64().map(|part| format!("{:.1}%", part * 100.0)));
                self.add(name, percents.map(Option::unwrap_or_default), true, false);
            }
            Column::Interval(_) => {
                let ends = rows.iter().map(|row| match &row.cells[index..] {
                    [low @ Cell::Number(_), Cell::Null, ..] => format!("{} or more", shown(low)),
                    [low @ Cell::Number(_), high, ..] => format!("{} to {}", shown(low), shown(high)),
                    _ => String::new(),
                });
                self.add("95% interval", ends, true, false);
            }
        }
    }
}

/// With one axis of cores, `overall_speedup` and `overall_efficiency` only say the same again.
fn repeats_another(table: &ViewTable, index: usize, rows: &[&Row]) -> bool {
    let Some(name) = table.columns[index].name().strip_prefix("overall_") else { return false };
    let other = table.columns.iter().position(|column| column.name() == name);
    other.is_some_and(|other| rows.iter().all(|row| row.cells[index] == row.cells[other]))
}

fn fixed_headings(table: &ViewTable) -> Vec<&str> {
    let shown =
        table.columns.iter().filter(|column| !matches!(column, Column::Detail(_) | Column::Interval(_)));
    shown.map(|column| column.name()).chain(["campaign", "labels", "superseded", "warnings"]).collect()
}

/// A name that another column has is written as in CSV.
fn heading(group: &str, name: &str, taken: &[&str]) -> String {
    if taken.contains(&name) { format!("{group}.{name}") } else { name.to_owned() }
}

fn shown(cell: &Cell) -> String {
    match (cell, cell.as_f64()) {
        (Cell::Null | Cell::Bool(false), _) => String::new(),
        (Cell::Bool(true), _) => "yes".to_owned(),
        (Cell::String(text), _) => text.clone(),
        (_, Some(number)) if cell.is_f64() => words::digits(number, DIGITS),
        (other, _) => other.to_string(),
    }
}

fn warning_codes(row: &Row) -> String {
    let codes: IndexSet<&str> = row.warnings.iter().map(|warning| warning.code.as_str()).collect();
    Vec::from_iter(codes).join(", ")
}
