//! ReFrame's perflogs. Version 3 writes a line for each figure and no header, and version 4 a table.

use super::roles;
use super::tools::{Record, table_of};
use crate::readings::pattern;
use crate::readings::table::{SavedTable, heading};

/// Reads `TIME|reframe 3.9|INFO|jobid=7|triad=9.5|ref=0 (l=null, u=null)|MB/s`. Sites move the unit, and add settings
/// such as `num_tasks=4`, alone or in a list of tags.
fn record(line: &str) -> Option<Record> {
    let cells = Vec::from_iter(line.split('|').map(str::trim));
    let [time, version, info, rest @ ..] = &cells[..] else { return None };
    // Two lines that have run together name the version twice.
    let reference = rest
        .iter()
        .position(|cell| cell.starts_with("ref="))
        .filter(|_| line.matches("|reframe ").count() == 1)?;
    let figure = rest[..reference].iter().rposition(|cell| cell.contains('='))?;
    let (name, value) = rest[figure].rsplit_once('=').filter(|_| version.starts_with("reframe "))?;
    let unit = rest[figure..].iter().find(|cell| !cell.contains('=')).unwrap_or(&"");
    let others = rest.iter().enumerate().filter(|(place, _)| ![figure, reference].contains(place));
    let settings = others.flat_map(|(_, cell)| cell.split(',')).filter_map(|it| it.split_once('='));
    let fields = [
        ("job_completion_time", *time),
        ("info", info),
        ("perf_var", name),
        ("perf_value", value),
        ("perf_unit", unit),
    ];
    Some(fields.into_iter().chain(settings).map(|(name, text)| (name.to_owned(), text.to_owned())).collect())
}

/// The table of a perflog that has no header, if this is one. The error is the number of a line that does not fit.
pub fn without_header(text: &str) -> Result<Option<SavedTable>, u64> {
    let lines = || (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    if lines().next().and_then(|(_, line)| record(line)).is_none() {
        return Ok(None);
    }
    let mut table =
        table_of(lines().map(|(number, line)| record(line).ok_or(number)).collect::<Result<_, u64>>()?);
    table.rows.iter_mut().zip(lines()).for_each(|(row, (number, _))| row.number = number);
    Ok(Some(table))
}

/// The name and the settings in `Solver %tasks=2 /1a2b3c4d @daint:mc+gnu` or `Solver_2 on daint:mc using gnu`.
fn parts(whole: &str) -> (&str, Vec<(&str, &str)>) {
    let place =
        pattern!(r"(?: /[0-9a-f]{8})?(?: @| on )([^\s:]+):([^\s+]+)(?:\+| using )(\S+)$").captures(whole);
    let mut parts = whole[..place.as_ref().map_or(whole.len(), |it| it.get_match().start())].split(" %");
    let name = parts.next().unwrap_or_default();
    let place = place
        .into_iter()
        .flat_map(|it| ["system", "partition", "environ"].into_iter().zip(it.extract::<3>().1));
    (name, parts.filter_map(|part| part.split_once('=')).chain(place).collect())
}

/// ReFrame takes figures only from a run that passed its sanity check, so a failed run that has some was merely slower
/// than its reference. Leaving it out would flatter the mean.
fn keep_missed_references(table: &mut SavedTable) {
    let Some(result) = table.column("result") else { return };
    let names = Vec::from_iter(table.header.cells.iter().map(|text| heading(text).0));
    let is_figure = |name: &String| name.ends_with("_value") || names.contains(&format!("{name}_unit"));
    for row in table.rows.iter_mut().filter(|row| row.cell(result) == "fail") {
        if names.iter().zip(&row.cells).any(|(name, cell)| is_figure(name) && !cell.is_empty()) {
            row.set(result, "pass".to_owned());
        }
    }
}

/// Gives each parameter in a test's name a column.
pub fn tidy(table: &mut SavedTable) {
    if table.column("job_completion_time").or(table.column("sysenv")).is_none() {
        return;
    }
    let cells = table.rows.iter_mut().flat_map(|row| &mut row.cells);
    cells.filter(|cell| ["null", "None"].contains(&cell.as_str())).for_each(String::clear);
    keep_missed_references(table);
    // ReFrame's own version is no parameter, and 4.0 has shorter headings for a reference's bounds.
    if table.column("version") == Some(1) {
        table.header.cells[1] = "reframe_version".to_owned();
    }
    for column in 0..table.header.cells.len() {
        let name = heading(&table.header.cells[column]).0;
        let figure = name.strip_suffix("_lower").or(name.strip_suffix("_upper"));
        if figure.is_some_and(|figure| table.column(&format!("{figure}_ref")).is_some()) {
            table.header.cells[column] += "_thres";
        }
    }
    let Some(name) = ["display_name", "name", "info"].into_iter().find_map(|it| table.column(it)) else {
        return;
    };
    // Different tests do different work, and this name keeps them from being ranked as variants.
    table.header.cells[name] = "testcase".to_owned();
    let own_columns = table.header.cells.len();
    let headings = Vec::from_iter(table.header.cells.iter().map(|text| heading(text).0));
    let size = ["ranks", "nodes", "threads"].into_iter().find_map(|size| {
        Some((size, headings.iter().position(|it| roles::size_of(it, &headings) == Some(size))?))
    });
    for index in 0..table.rows.len() {
        let whole = table.rows[index].cell(name).to_owned();
        let (test, settings) = parts(&whole);
        let mut words = Vec::from_iter(test.split('_').map(str::to_owned));
        // Version 3 puts the parameters' values into the name, and a name for each size would leave no curve.
        if let Some((size, column)) = size.filter(|_| !whole.contains(" %"))
            && let Some(word) =
                words.iter_mut().find(|it| !it.is_empty() && **it == table.rows[index].cell(column))
        {
            *word = format!("{{{size}}}");
        }
        table.rows[index].set(name, words.join("_"));
        for (parameter, value) in settings {
            let column = table.column(&heading(parameter).0).unwrap_or_else(|| table.add_column(parameter));
            if column >= own_columns {
                table.rows[index].set(column, value.to_owned());
            }
        }
    }
    for row in &mut table.rows {
        for column in own_columns..table.header.cells.len() {
            if row.cell(column).is_empty() {
                row.set(column, "(unset)".to_owned());
            }
        }
    }
}
