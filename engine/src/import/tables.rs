//! From a table's text to rows: which columns are metrics, and which are parameters.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::{Importer, is_among, is_bookkeeping, is_remark, is_summary};
use crate::error::{Error, Result};
use crate::model::measure::{Better, Measurement, Reading, shared};
use crate::model::role::Role;
use crate::readings::table::{Line, Notation, SavedTable, clock_time, heading};
use crate::spec::analyze::MEASURED;
use crate::store::imported::ImportedRow;

struct KnownMetric {
    /// Its value is set for each row.
    model: Measurement,
    is_optional: bool,
}

enum ColumnRole {
    Metric(KnownMetric),
    /// A parameter or a fact, under this name.
    Given(String),
    LeftOut,
}

fn same_unit(one: &str, other: &str) -> bool {
    let usual = |unit: &str| match unit.to_lowercase().replace(['µ', 'μ'], "u").as_str() {
        "sec" | "secs" | "second" | "seconds" => "s".to_owned(),
        "msec" => "ms".to_owned(),
        "usec" => "us".to_owned(),
        other => other.to_owned(),
    };
    usual(one) == usual(other)
}

impl Importer<'_> {
    fn metrics(&self) -> IndexMap<String, KnownMetric> {
        let analyze = &self.study.analyze;
        let metric = |name: &str, unit: Option<&str>, better, is_optional| {
            (
                heading(name).0,
                KnownMetric {
                    model: Measurement { better, ..Measurement::new(name, 0.0, unit) },
                    is_optional,
                },
            )
        };
        let measured = MEASURED.map(|name| {
            metric(
                name,
                Some(if name == shared::MAX_RSS { "MiB" } else { "s" }),
                Better::Lower,
                name != shared::WALL_TIME,
            )
        });
        let read =
            analyze.rules.iter().map(|it| metric(&it.name, it.unit.as_deref(), it.better, it.optional));
        let computed =
            analyze.computed.iter().map(|it| metric(&it.name, it.unit.as_deref(), it.better, it.optional));
        measured.into_iter().chain(read).chain(computed).collect()
    }

    /// `file` names the table in messages.
    pub(super) fn rows_of_table(&mut self, file: &str, text: &str) -> Result<Vec<ImportedRow>> {
        // Excel on a Mac may end its lines with carriage returns alone.
        let (metrics, text) = (self.metrics(), text.replace('\r', "\n"));
        let table = SavedTable::find(&text, &|name| metrics.contains_key(name)).ok_or_else(|| {
            let names = Vec::from_iter(metrics.values().rev().map(|metric| metric.model.metric.as_str())).join(", ");
            Error::input(format!("{file} has no header line with a column that is named as a metric: {names}")).help(
                "name its column in [metrics], as in time = { unit = \"s\" }; for logs, give a pattern such as 'logs/{threads}-*.out'",
            )
        })?;
        let at = |line: &Line, why: String| Error::input(format!("{file}:{}: {why}", line.number));
        let columns = self.columns(file, &table, metrics).map_err(|why| at(&table.header, why))?;
        let is_metric = |index: &usize| matches!(columns[*index], ColumnRole::Metric(_));
        let notation = table.notation(&Vec::from_iter((0..columns.len()).filter(is_metric)));
        if table.rows.is_empty() {
            return Err(at(&table.header, "no row follows this header".to_owned()));
        }
        let rows = table.rows.iter().map(|line| {
            row(&table, &columns, notation, line)
                .map_err(|why| at(line, why).help("nothing was imported; mend or remove this row"))
        });
        rows.collect()
    }

    fn columns(
        &mut self,
        file: &str,
        table: &SavedTable,
        mut metrics: IndexMap<String, KnownMetric>,
    ) -> Result<Vec<ColumnRole>, String> {
        let (mut columns, mut seen) = (Vec::new(), HashSet::new());
        let cells = |index: usize| {
            table.rows.iter().filter_map(move |row| row.cells.get(index)).filter(|cell| !cell.is_empty())
        };
        for (index, text) in table.header.cells.iter().enumerate() {
            let bare = text.strip_prefix("params.").unwrap_or(text);
            let (name, unit) = heading(bare);
            // pandas and R write the rows' numbers in a first column that has no name.
            if self.ignored.iter().any(|ignored| heading(ignored).0 == name)
                || name.is_empty() && (index == 0 || cells(index).next().is_none())
            {
                columns.push(ColumnRole::LeftOut);
            } else if name.is_empty() {
                return Err(format!("column {} has values, but no name", index + 1));
            } else if !seen.insert(name.clone()) {
                return Err(format!("two columns are named `{name}`; give each run a row of its own"));
            } else if let Some(mut metric) = metrics.shift_remove(&name) {
                if let Some((own, wanted)) =
                    unit.zip(metric.model.unit()).filter(|(own, wanted)| !same_unit(own, wanted))
                {
                    return Err(format!(
                        "the column `{text}` is in {own}, but the spec has `{}` in {wanted}",
                        metric.model.metric
                    ));
                }
                metric.model.unit = metric.model.unit.or(unit.map(Into::into));
                columns.push(ColumnRole::Metric(metric));
            } else {
                columns.push(ColumnRole::Given(self.parameter_name(bare)));
            }
        }
        // A measurement that the spec does not name would make each row a point of its own.
        let looks_measured = |index: usize| {
            let notation = table.notation(&[index]);
            let numbers: Option<Vec<f64>> = cells(index)
                .map(|cell| {
                    cell.strip_suffix('%')
                        .map_or(notation.read(cell), |it| Ok(notation.read(it.trim())? / 100.0))
                        .ok()
                })
                .collect();
            let distinct = HashSet::<&String>::from_iter(cells(index)).len();
            numbers.is_some_and(|all| all.iter().any(|it| it.fract() != 0.0))
                && 5 * distinct > 4 * table.rows.len()
                && distinct > 1
        };
        let is_parameter =
            |column: &ColumnRole| matches!(column, ColumnRole::Given(name) if !is_bookkeeping(name));
        let varies = |index: usize| cells(index).any(|cell| Some(cell) != cells(index).next());
        let has_another = (0..columns.len())
            .any(|index| is_parameter(&columns[index]) && varies(index) && !looks_measured(index));
        for (index, column) in columns.iter_mut().enumerate() {
            if let ColumnRole::Given(name) = column
                && !is_bookkeeping(name)
                && !self.is_named_in_spec(name)
                && (has_another && looks_measured(index)
                    || self.unnamed.contains(name)
                    || ["speedup", "efficiency"].contains(&name.as_str()))
            {
                self.unnamed.insert(name.clone());
                self.warnings.insert(format!(
                    "left out the column `{name}` of {file}, which looks measured; name it in [metrics], or in [run.matrix] if it is a parameter"
                ));
                *column = ColumnRole::LeftOut;
            }
        }
        Ok(columns)
    }
}

fn row(
    table: &SavedTable,
    columns: &[ColumnRole],
    notation: Notation,
    line: &Line,
) -> Result<ImportedRow, String> {
    if line.cells.iter().skip(columns.len()).any(|cell| !cell.is_empty()) {
        return Err(format!("this row has {} cells, and the header {}", line.cells.len(), columns.len()));
    }
    let mut row =
        ImportedRow { line: Some(line.number), given: IndexMap::new(), reading: Reading::default() };
    for (index, column) in columns.iter().enumerate() {
        let cell = line.cells.get(index).map_or("", String::as_str);
        match column {
            ColumnRole::LeftOut => {}
            ColumnRole::Given(name)
                if is_bookkeeping(name)
                    && !is_remark(name)
                    && (is_summary(cell) || is_among("sum min max", cell)) =>
            {
                return Err(format!("`{cell}` looks like a row that sums up others"));
            }
            ColumnRole::Given(name) => {
                // A spreadsheet puts an apostrophe before text that could be taken for a formula, as `-O2` could.
                let text = cell
                    .strip_prefix('\'')
                    .filter(|rest| rest.starts_with(['-', '+', '=', '@']))
                    .unwrap_or(cell);
                let has_decimal_comma =
                    text.matches(',').count() == 1 && (table.has_semicolons() || notation.has_commas());
                let number =
                    if has_decimal_comma { text.replace(',', ".").parse::<f64>().ok() } else { None };
                row.given
                    .insert(name.clone(), number.map_or(text.to_owned(), |number| format!("{number:?}")));
            }
            ColumnRole::Metric(KnownMetric { is_optional: true, .. })
                if ["", "na", "n/a", "#n/a", "nan", "-"].contains(&&*cell.to_lowercase()) => {}
            ColumnRole::Metric(KnownMetric { model, .. }) if cell.is_empty() => {
                return Err(format!(
                    "`{}` is empty, which only a metric with optional = true may be",
                    model.metric
                ));
            }
            ColumnRole::Metric(KnownMetric { model, .. }) => {
                let bare = model.unit().and_then(|unit| cell.strip_suffix(unit)).map(str::trim_end);
                let is_in_seconds = model.unit().is_some_and(|unit| same_unit(unit, "s"));
                let other = || {
                    let on_a_clock = if is_in_seconds { clock_time(cell) } else { None };
                    bare.and_then(|bare| notation.read(bare).ok()).or(on_a_clock)
                };
                let value = notation
                    .read(cell)
                    .or_else(|why| other().ok_or(format!("in the column `{}`, {why}", model.metric)))?;
                if value < 0.0 && model.role() == Role::Time {
                    return Err(format!("`{}` is {cell}, which no time can be", model.metric));
                }
                row.reading.values.push(Measurement { value, ..model.clone() });
            }
        }
    }
    Ok(row)
}
