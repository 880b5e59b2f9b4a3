//! From a table's text to rows: which columns are metrics, and which are parameters.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::roles::{self, NOTE, PARAMETER};
use super::workbook::SHEET_MARK;
use super::{Importer, is_among, is_bookkeeping, is_remark, is_summary, long_form, reframe, tools};
use crate::analysis::words::{printable, some_joined};
use crate::error::{Error, Result, count};
use crate::model::measure::{Better, Measurement, Reading, shared};
use crate::model::role::Role;
use crate::plan::shape::SHAPE_NAMES;
use crate::readings::pattern;
use crate::readings::table::{Line, Notation, SavedTable, clock_time, converted, heading, likely_header};
use crate::spec::analyze::MEASURED;
use crate::store::imported::ImportedRow;

#[derive(Clone)]
pub(super) struct KnownMetric {
    /// Its value is set for each row.
    model: Measurement,
    is_optional: bool,
    /// The unit in its heading.
    own_unit: Option<String>,
    unit_column: Option<usize>,
}

type Metrics = IndexMap<String, KnownMetric>;

/// A message lists no more of a file's columns.
const NAMES_SHOWN: usize = 30;

enum ColumnRole {
    Metric(KnownMetric),
    /// A parameter or a note, under this name, and perhaps also under that of a size.
    Given(String, Option<&'static str>),
    LeftOut,
}

/// The column that has the unit of the metric in the column `index`.
fn unit_column(names: &[String], index: usize, metric: &Measurement, is_only_metric: bool) -> Option<usize> {
    let find = |wanted: &str| names.iter().position(|name| name == wanted);
    let name = &names[index];
    let is_plain = |column: &usize| is_among("unit units punit", &names[*column]);
    find(&format!("{}_unit", name.trim_end_matches("_value")))
        .or(find("time_unit").filter(|_| metric.role() == Role::Time))
        .or((index + 1..names.len()).take(1).find(is_plain))
        .or((0..names.len()).find(is_plain).filter(|_| is_only_metric))
}

/// The unit of time with which a heading such as `time_ms` ends.
fn time_unit(name: &str) -> Option<&str> {
    name.rsplit('_').next().filter(|word| is_among("ns nsec us µs usec ms msec s sec secs seconds", word))
}

fn place(file: &str, line: &Line) -> String {
    if line.number == 0 { file.to_owned() } else { format!("{file}:{}", line.number) }
}

impl Importer<'_> {
    pub(super) fn metrics(&self) -> Metrics {
        let analyze = &self.study.analyze;
        let metric = |name: &str, unit: Option<&str>, better, is_optional| {
            (
                heading(name).0,
                KnownMetric {
                    model: Measurement { better, ..Measurement::new(name, 0.0, unit) },
                    is_optional,
                    own_unit: None,
                    unit_column: None,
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

    /// The name in `metrics` of the one that a column holds. ReFrame adds `_value` to a metric's name.
    fn metric_of(&self, name: &str, metrics: &Metrics) -> Option<String> {
        let names = match self.role_given(name) {
            Some(role) => vec![heading(role).0],
            None => vec![name.to_owned(), name.trim_end_matches("_value").to_owned()],
        };
        names.into_iter().find(|name| metrics.contains_key(name))
    }

    /// As `metric_of`, but `time_ms` stands for `time` too, unless another of the `headings` does.
    fn metric_among(&self, name: &str, headings: &[String], metrics: &Metrics) -> Option<String> {
        self.metric_of(name, metrics).or_else(|| {
            let (stem, _) = name
                .rsplit_once('_')
                .filter(|_| time_unit(name).is_some() && self.role_given(name).is_none())?;
            let is_taken = || headings.iter().any(|it| self.metric_of(it, metrics).as_deref() == Some(stem));
            (metrics.get(stem)?.is_time() && !is_taken()).then(|| stem.to_owned())
        })
    }

    /// The metric that figures without a name are of: the main one, else the spec's only one.
    fn usual_metric(&self) -> String {
        let analyze = &self.study.analyze;
        match (&analyze.metric, &analyze.rules[..]) {
            (Some(main), _) => heading(&main.name).0,
            (None, [only]) => heading(&only.name).0,
            _ => shared::WALL_TIME.to_owned(),
        }
    }

    /// A table in long form that has none of the metrics adds the names that it does have to `others`.
    fn find_table(
        &mut self,
        file: &str,
        text: &str,
        metrics: &Metrics,
        others: &mut Vec<String>,
    ) -> Result<Option<SavedTable>> {
        let usual = self.usual_metric();
        let is_metric = |name: &str| {
            self.metric_among(name, &[], metrics).is_some()
                || name == "mean" && text.starts_with(tools::HYPERFINE)
        };
        let old = reframe::without_header(text).map_err(|line| {
            Error::input(format!("{file}:{line}: this is no line of a perflog, as the first one is"))
                .help("nothing was imported; mend or remove this line")
        })?;
        if let Some(long) = long_form::find(old, text).filter(|it| !metrics.contains_key(it.value_heading()))
        {
            if let Some(table) = long.widened(&is_metric) {
                self.headings.insert(long.value_heading().to_owned(), usual);
                return Ok(Some(table));
            }
            others.extend(long.names().into_iter().map(str::to_owned));
        }
        Ok(tools::from_json(text, &usual)
            .or_else(|| SavedTable::find(text, &is_metric))
            .or_else(|| SavedTable::find(text, &|name| tools::repeat_number(name, &usual) == Some(2))))
    }

    /// `file` names the table in messages.
    pub(super) fn rows_of_table(&mut self, file: &str, text: &str) -> Result<Vec<ImportedRow>> {
        let metrics = self.metrics();
        // Excel on a Mac may end its lines with carriage returns alone.
        let text = text.replace('\r', "\n");
        let sheets = match text.strip_prefix(SHEET_MARK) {
            Some(book) => book.split(SHEET_MARK).filter_map(|sheet| sheet.split_once('\n')).collect(),
            None => vec![("", text.as_str())],
        };
        let mut tables = Vec::new();
        let mut others = Vec::new();
        for (sheet, text) in &sheets {
            tables.extend(self.find_table(file, text, &metrics, &mut others)?.map(|table| (*sheet, table)));
        }
        if tables.is_empty() {
            let names =
                Vec::from_iter(metrics.values().rev().map(|metric| metric.model.metric.as_str())).join(", ");
            if others.is_empty() {
                let header = sheets.iter().find_map(|(_, text)| likely_header(text)).unwrap_or_default();
                let separator = if header.contains([',', ';', '\t', '|']) { ",;\t|" } else { " " };
                let cells =
                    header.split(|it| separator.contains(it)).map(|it| it.trim_matches([' ', '"', '#']));
                others.extend(cells.filter(|cell| !cell.is_empty()).map(str::to_owned));
            }
            let seen = match others.is_empty() {
                true => String::new(),
                false => {
                    format!("; it has {}", printable(&some_joined(others.into_iter(), NAMES_SHOWN, ", ")))
                }
            };
            return Err(Error::input(format!("{file} has no header line with a column that is named as a metric: {names}{seen}")).help(
                "say which column it is, as in --column 'Run time=wall_time', or name it in [metrics]; for logs, give the metric a `regex`, and a pattern such as 'logs/{threads}-*.out'",
            ));
        }
        let has_several = tables.len() > 1;
        let mut rows = Vec::new();
        for (sheet, table) in tables {
            let name = if has_several { format!("{file} ({sheet})") } else { file.to_owned() };
            for mut row in self.rows_of(&name, table, &metrics)? {
                row.given.extend(has_several.then(|| ("sheet".to_owned(), sheet.to_owned())));
                rows.push(row);
            }
        }
        Ok(rows)
    }

    fn rows_of(&mut self, file: &str, mut table: SavedTable, metrics: &Metrics) -> Result<Vec<ImportedRow>> {
        let header = place(file, &table.header);
        let in_header = |why: String| Error::input(format!("{header}: {why}"));
        if table.rows.is_empty() {
            return Err(in_header("no row follows this header".to_owned()));
        }
        let usual = self.usual_metric();
        for warning in
            tools::tidy(&mut table, &usual).map_err(|why| Error::input(format!("{file}: {why}")))?
        {
            self.warnings.insert(format!("{file}: {warning}"));
        }
        if table.header.cells.iter().all(|text| self.metric_among(&heading(text).0, &[], metrics).is_none()) {
            for text in tools::stack_repeats(&mut table, &usual).map_err(in_header)? {
                self.headings.insert(heading(&text).0, usual.clone());
            }
        }
        let columns = self.columns(&table, metrics.clone()).map_err(in_header)?;
        let is_metric = |index: &usize| matches!(columns[*index], ColumnRole::Metric(_));
        let metric_columns = Vec::from_iter((0..columns.len()).filter(is_metric));
        if metric_columns.is_empty() {
            return Err(in_header(format!("no metric is among {}", table.header.cells.join(", "))));
        }
        let notation = table.notation(&metric_columns);
        for (index, column) in columns.iter().enumerate() {
            if matches!(column, ColumnRole::Given(name, _) if !is_bookkeeping(name)) {
                table.write_plainly(index, &metric_columns);
            }
        }
        let rows = table.rows.iter().map(|line| {
            row(&columns, notation, line).map_err(|why| {
                Error::input(format!("{}: {why}", place(file, line)))
                    .help("nothing was imported; mend or remove this row")
            })
        });
        rows.collect()
    }

    fn columns(&mut self, table: &SavedTable, mut metrics: Metrics) -> Result<Vec<ColumnRole>, String> {
        let texts = Vec::from_iter(
            table.header.cells.iter().map(|text| text.strip_prefix("params.").unwrap_or(text)),
        );
        let names = Vec::from_iter(texts.iter().map(|text| heading(text).0));
        let filled =
            |index: usize| table.rows.iter().map(move |row| row.cell(index)).filter(|cell| !cell.is_empty());
        let is_ignored = |name: &str| self.ignored.iter().any(|ignored| heading(ignored).0 == name);
        let usable = names.iter().enumerate().filter(|(index, name)| {
            filled(*index).next().is_some()
                && !is_ignored(name)
                && !matches!(self.role_given(name), Some(NOTE | PARAMETER))
        });
        let usable = Vec::from_iter(usable.map(|(_, name)| self.role_given(name).unwrap_or(name).to_owned()));
        let held = Vec::from_iter(names.iter().map(|name| self.metric_among(name, &names, &metrics)));
        let is_only_metric = held.iter().flatten().count() == 1;
        let mut columns = Vec::new();
        let mut targets = Vec::new();
        let mut seen = HashSet::new();
        for (index, name) in names.iter().enumerate() {
            // pandas and R write the rows' numbers in a first column that has no name.
            if is_ignored(name) || name.is_empty() && (index == 0 || filled(index).next().is_none()) {
                targets.push(name.clone());
                columns.push(ColumnRole::LeftOut);
                continue;
            } else if name.is_empty() {
                return Err(format!("column {} has values, but no name", index + 1));
            }
            let metric = held[index].as_ref().and_then(|name| metrics.shift_remove(name));
            let (target, column) = if let Some(mut metric) = metric {
                let ending = time_unit(name).filter(|_| metric.is_time());
                metric.own_unit = heading(texts[index]).1.or(ending).map(str::to_owned);
                metric.unit_column = unit_column(&names, index, &metric.model, is_only_metric);
                let in_column = metric.unit_column.and_then(|column| filled(column).next());
                metric.model.unit =
                    metric.model.unit.or(in_column.or(metric.own_unit.as_deref()).map(Into::into));
                if let Some((own, wanted)) = metric.own_unit.as_deref().zip(metric.model.unit())
                    && converted(1.0, own, wanted).is_none()
                {
                    let (text, name) = (texts[index], &metric.model.metric);
                    return Err(format!(
                        "the column `{text}` is in {own}, but the spec has `{name}` in {wanted}"
                    ));
                }
                (metric.model.metric.to_string(), ColumnRole::Metric(metric))
            } else {
                let own = self.parameter_name(texts[index]);
                let size = roles::size_of(name, &usable).filter(|size| *size != own);
                let given =
                    self.role_given(name).and_then(|role| SHAPE_NAMES.into_iter().find(|it| *it == role));
                // The spec's name for a size stays, so that `over` finds it.
                match given.or(size) {
                    Some(size)
                        if !self.is_named_in_spec(&own)
                            || given.is_some() && SHAPE_NAMES.contains(&&*own) =>
                    {
                        (size.to_owned(), ColumnRole::Given(size.to_owned(), None))
                    }
                    size => (own.clone(), ColumnRole::Given(own, size)),
                }
            };
            if !seen.insert(heading(&target).0) {
                return Err(format!("two columns are named `{target}`; give each run a row of its own"));
            }
            targets.push(target);
            columns.push(column);
        }
        for index in 0..columns.len() {
            if let ColumnRole::Metric(KnownMetric { unit_column: Some(column), .. }) = columns[index] {
                targets[column] = targets[index].clone();
                columns[column] = ColumnRole::LeftOut;
            }
        }
        self.headings.extend(names.into_iter().zip(targets).filter(|(name, _)| !name.is_empty()));
        Ok(columns)
    }
}

impl KnownMetric {
    fn is_time(&self) -> bool {
        self.model.unit().is_some_and(|unit| converted(1.0, unit, "s").is_some())
    }

    /// A cell's unit stands in the cell, in a column of its own, or in the heading.
    fn read(&self, cell: &str, line: &Line, notation: Notation) -> Result<f64, String> {
        let name = &self.model.metric;
        let Some(wanted) = self.model.unit() else {
            return notation.read(cell).map_err(|why| format!("in the column `{name}`, {why}"));
        };
        let in_column = self.unit_column.map(|column| line.cell(column)).filter(|unit| !unit.is_empty());
        let own = in_column.or(self.own_unit.as_deref()).unwrap_or(wanted);
        let with_unit = || {
            let bare = cell.strip_suffix(wanted).and_then(|bare| notation.read(bare.trim_end()).ok());
            let digits = cell.trim_end_matches(char::is_alphabetic);
            bare.or_else(|| converted(clock_time(cell)?, "s", wanted))
                .or_else(|| converted(notation.read(digits.trim_end()).ok()?, &cell[digits.len()..], wanted))
        };
        match notation.read(cell) {
            Ok(value) => converted(value, own, wanted)
                .ok_or(format!("this row's `{name}` is in {own}, and not in {wanted}")),
            Err(_) if self.is_time() && pattern!(r"^\d+:\d\d$").is_match(cell) => Err(format!(
                "in the column `{name}`, `{cell}` may begin with minutes or with hours; write 0:{cell:0>5} or {cell}:00"
            )),
            Err(why) => with_unit().ok_or(format!("in the column `{name}`, {why}")),
        }
    }
}

fn row(columns: &[ColumnRole], notation: Notation, line: &Line) -> Result<ImportedRow, String> {
    let lacks_metric =
        |column: &ColumnRole| matches!(column, ColumnRole::Metric(KnownMetric { is_optional: false, .. }));
    if line.cells.iter().skip(columns.len()).any(|cell| !cell.is_empty())
        || columns.iter().skip(line.cells.len()).any(lacks_metric)
    {
        return Err(format!(
            "this row has {}, and the header {}",
            count(line.cells.len(), "cell"),
            columns.len()
        ));
    }
    let mut row = ImportedRow {
        line: Some(line.number).filter(|number| *number > 0),
        given: IndexMap::new(),
        reading: Reading::default(),
    };
    for (index, column) in columns.iter().enumerate() {
        let cell = line.cell(index);
        match column {
            ColumnRole::LeftOut => {}
            ColumnRole::Given(name, _)
                if is_bookkeeping(name)
                    && !is_remark(name)
                    && (is_summary(cell) || is_among("sum min max", cell)) =>
            {
                return Err(format!("`{cell}` looks like a row that sums up others"));
            }
            ColumnRole::Given(name, size) => {
                // A spreadsheet puts an apostrophe before text that could be taken for a formula, as `-O2` could.
                let text = cell
                    .strip_prefix('\'')
                    .filter(|rest| rest.starts_with(['-', '+', '=', '@']))
                    .unwrap_or(cell);
                row.given.extend(size.map(|size| (size.to_owned(), text.to_owned())));
                row.given.insert(name.clone(), text.to_owned());
            }
            ColumnRole::Metric(KnownMetric { is_optional: true, .. })
                if ["", "na", "n/a", "#n/a", "nan", "-"].contains(&&*cell.to_lowercase()) => {}
            ColumnRole::Metric(KnownMetric { model, .. }) if cell.is_empty() => {
                return Err(format!(
                    "`{}` is empty, which only a metric with optional = true may be",
                    model.metric
                ));
            }
            ColumnRole::Metric(metric @ KnownMetric { model, .. }) => {
                let value = metric.read(cell, line, notation)?;
                if value < 0.0 && model.role() == Role::Time {
                    return Err(format!("`{}` is {cell}, which no time can be", model.metric));
                }
                row.reading.values.push(Measurement { value, ..model.clone() });
            }
        }
    }
    Ok(row)
}
