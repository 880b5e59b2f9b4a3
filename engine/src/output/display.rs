//! What people see of a table: rounded figures, with empty columns dropped and constant ones said once.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use crate::analysis::ViewTable;
use crate::analysis::columns::{Cell, Column, Notation, Role};
use crate::analysis::table::Row;
use crate::analysis::{labels, words};
use crate::model::dataset::Statistic;
use crate::model::history::short;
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
}

/// One column as people see it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Shown {
    pub heading: String,
    pub cells: Vec<String>,
    pub is_numeric: bool,
    /// A key says what a row is about.
    pub is_key: bool,
    /// A narrow table may drop the columns that have one, the lowest first.
    pub drop_order: Option<u8>,
    /// The cells are lists of warnings' codes, for which a narrow table has numbers.
    pub lists_warnings: bool,
}

impl Shown {
    fn new(heading: &str, cells: impl Iterator<Item = String>) -> Self {
        let cells = cells.map(|cell| words::printable(&cell)).collect();
        Self { heading: words::printable(heading), cells, ..Self::default() }
    }

    fn key(heading: &str, cells: impl Iterator<Item = String>) -> Self {
        Self { is_key: true, ..Self::new(heading, cells) }
    }

    fn of_values(heading: &str, values: Vec<Option<&Value>>) -> Self {
        let is_numeric = values.iter().flatten().all(|value| value.as_number().is_some());
        let cells = values.iter().map(|value| value.map(Value::shown).unwrap_or_default());
        Self { is_numeric, ..Self::key(heading, cells) }
    }

    /// `medians` counts the rows whose statistic is the median.
    fn of_field(column: &Column, index: usize, rows: &[&Row], medians: usize) -> Self {
        let style = column.style;
        let text = |row: &&Row| match &row.cells()[index..] {
            [low @ Cell::Number(_), Cell::Null, ..] if column.starts_interval => {
                format!("{} or more", shown(low, style.notation))
            }
            [low @ Cell::Number(_), high, ..] if column.starts_interval => {
                format!("{} to {}", shown(low, style.notation), shown(high, style.notation))
            }
            _ => shown(&row.cells()[index], style.notation),
        };
        // A field keeps its name whatever the statistic, but a heading must say what stands under it.
        let median_heading = style.median_heading.filter(|_| medians > 0);
        let heading = match median_heading {
            _ if column.starts_interval => "95% interval",
            Some(heading) if medians == rows.len() => heading,
            _ => column.name,
        };
        Self {
            is_numeric: rows.iter().all(|row| matches!(row.cells()[index], Cell::Number(_) | Cell::Null)),
            is_key: style.role != Role::Figure,
            drop_order: style.drop_order.filter(|_| median_heading.is_none()),
            ..Self::new(heading, rows.iter().map(text))
        }
    }
}

impl Display {
    pub fn of(table: &ViewTable) -> Self {
        let rows: Vec<&Row> = table.rows.iter().filter(|row| !row.minor).collect();
        let hidden = table.rows.len() - rows.len();
        let footer = (hidden > 0)
            .then(|| format!("Not shown: {}, which CSV and JSON have.", words::count(hidden, "minor row")));
        let mut display = Self { shared: Vec::new(), columns: Vec::new(), rows: rows.len(), footer };
        display
            .add(Shown::key("campaign", rows.iter().map(|row| row.campaign.as_deref().unwrap_or("").into())));
        let params: IndexSet<_> = rows.iter().flat_map(|row| row.params.keys()).collect();
        let mut taken = fixed_headings(table);
        for name in &params {
            let values = rows.iter().map(|row| row.params.get(*name)).collect();
            display.add(Shown::of_values(&heading("params", name, &taken), values));
        }
        taken.extend(params.iter().map(|name| &***name));
        if table.place_of(Role::Metric).is_none() {
            display.add_labels(&rows, &taken);
        }
        let statistic = table.place_of(Role::Statistic);
        let median = serde_json::json!(Statistic::Median);
        let medians =
            statistic.map_or(0, |index| rows.iter().filter(|row| row.cells()[index] == median).count());
        let counted = counted(table, &rows);
        for (index, column) in table.columns.iter().enumerate() {
            let role = column.style.role;
            let is_shown = match role {
                Role::Detail | Role::Statistic => false,
                Role::Resource => counted.is_none(),
                _ => !repeats_its_twin(table, index, &rows),
            };
            if is_shown {
                let mut shown = Shown::of_field(column, index, &rows, medians);
                shown.heading = shown.heading.replace("_cores", counted.unwrap_or("_size"));
                display.add(shown);
            }
            if role == Role::Metric {
                display.add_labels(&rows, &taken);
            }
        }
        if let Some(index) = statistic.filter(|_| medians > 0) {
            display.add(Shown::of_field(&table.columns[index], index, &rows, medians));
        }
        display.add(Shown::new(
            "superseded",
            rows.iter().map(|row| if row.superseded { "yes" } else { "" }.into()),
        ));
        display.add(Shown {
            lists_warnings: true,
            ..Shown::new("warnings", rows.iter().map(|row| warning_codes(row)))
        });
        display
    }

    pub fn of_texts<const N: usize>(headings: [&str; N], rows: Vec<[String; N]>) -> Self {
        let column = |(index, heading): (usize, &str)| Shown {
            is_key: index == 0,
            ..Shown::new(heading, rows.iter().map(|row| row[index].clone()))
        };
        let columns = headings.into_iter().enumerate().map(column).collect();
        Self { shared: Vec::new(), columns, rows: rows.len(), footer: None }
    }

    /// Adds a column unless it is empty. A key whose cells are all the same moves above the table.
    fn add(&mut self, column: Shown) {
        let Some(first) = column.cells.iter().find(|cell| !cell.is_empty()) else { return };
        if column.is_key && column.cells.iter().all(|cell| cell == first) {
            let value = labels::within(vec![first.clone()], 4 * LONGEST_TEXT).concat();
            self.shared.push(format!("{}: {value}", column.heading));
        } else {
            self.columns.push(Shown { cells: labels::within(column.cells, LONGEST_TEXT), ..column });
        }
    }

    /// Adds a column for each label while they are few. Several metrics' labels would make a sparse grid, and
    /// share one.
    fn add_labels(&mut self, rows: &[&Row], taken: &[&str]) {
        let all = || rows.iter().map(|row| row.labels.as_ref());
        let names: IndexSet<_> = all().flatten().flat_map(|labels| labels.keys()).collect();
        if names.len() > 2 {
            let joined = all().map(|labels| labels.map(words::labels).unwrap_or_default());
            return self.add(Shown::key("labels", joined));
        }
        for name in names {
            let values = all().map(|labels| labels?.get(name)).collect();
            self.add(Shown::of_values(&heading("labels", name, taken), values));
        }
    }
}

/// The ending for the headings of sizes, if all rows count cores or all count GPUs.
fn counted(table: &ViewTable, rows: &[&Row]) -> Option<&'static str> {
    let is_of_all = |name: &str| match table.place_of(Role::Resource) {
        Some(index) => rows.iter().all(|row| row.cells()[index] == name),
        None => name == "cores",
    };
    [("cores", "_cores"), ("total_gpus", "_gpus")]
        .into_iter()
        .find(|(name, _)| is_of_all(name))
        .map(|it| it.1)
}

fn repeats_its_twin(table: &ViewTable, index: usize, rows: &[&Row]) -> bool {
    let twin = table.columns[index].style.twin;
    let other = table.columns.iter().position(|column| Some(column.name) == twin);
    other.is_some_and(|other| rows.iter().all(|row| row.cells()[index] == row.cells()[other]))
}

fn fixed_headings(table: &ViewTable) -> Vec<&str> {
    let is_headed = |column: &&Column| column.style.role != Role::Detail && !column.starts_interval;
    let own = table.columns.iter().filter(is_headed).map(|column| column.name);
    own.chain(["campaign", "labels", "superseded", "warnings"]).collect()
}

/// A name that another column has is written as in CSV.
fn heading(group: &str, name: &str, taken: &[&str]) -> String {
    if taken.contains(&name) { format!("{group}.{name}") } else { name.to_owned() }
}

fn shown(cell: &Cell, notation: Notation) -> String {
    match (cell, cell.as_f64(), notation) {
        (Cell::Bool(false), _, Notation::Flag) => "no".to_owned(),
        (Cell::Null | Cell::Bool(false), ..) => String::new(),
        (Cell::Bool(true), ..) => "yes".to_owned(),
        (Cell::String(hash), _, Notation::Hash) => short(hash).to_owned(),
        (Cell::String(text), ..) => text.clone(),
        (_, _, Notation::Extent) => {
            let extent = serde_json::from_value(cell.clone()).ok();
            extent.as_ref().and_then(super::findings::history::extent).unwrap_or_default()
        }
        (_, Some(fraction), Notation::Fraction) => percent(100.0 * fraction),
        (_, Some(number), Notation::Percent) => percent(number),
        (_, Some(number), _) if cell.is_f64() => words::digits(number, DIGITS),
        (other, ..) => other.to_string(),
    }
}

/// What rounds to zero has no sign.
fn percent(number: f64) -> String {
    format!("{:.1}%", if number.abs() < 0.05 { 0.0 } else { number })
}

fn warning_codes(row: &Row) -> String {
    let codes: IndexSet<&str> = row.warnings.iter().map(|warning| warning.code.as_str()).collect();
    Vec::from_iter(codes).join(", ")
}
