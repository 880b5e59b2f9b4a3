//! What other tools write, such as Google Benchmark and hyperfine, made into a plain table with a row for each run.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value as Json;

use super::{is_among, jobs, reframe};
use crate::readings::pattern;
use crate::readings::table::{Line, SavedTable, heading};

/// The start of the header of hyperfine's CSV.
pub const HYPERFINE: &str = "command,mean,stddev,median,user,system,min,max";

pub type Record = IndexMap<String, String>;

pub fn table_of(records: Vec<Record>) -> SavedTable {
    let names = IndexSet::<String>::from_iter(records.iter().flat_map(|record| record.keys().cloned()));
    let row = |record: &Record| Line {
        number: 0,
        cells: names.iter().map(|name| record.get(name).cloned().unwrap_or_default()).collect(),
    };
    let rows = records.iter().map(row).collect();
    SavedTable::new(Line { number: 0, cells: names.into_iter().collect() }, rows)
}

fn cell(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Reads the JSON of Google Benchmark or hyperfine. `time` is the metric that hyperfine's times become.
pub fn from_json(text: &str, time: &str) -> Option<SavedTable> {
    let json: Json = serde_json::from_str(text).ok()?;
    let mut records = Vec::new();
    if let Some(benchmarks) = json["benchmarks"].as_array() {
        // These fields only count the benchmarks, or repeat what the name has.
        const SPARE: &str = "family_index per_family_instance_index run_name run_type repetitions threads \
                             aggregate_name aggregate_unit big_o cpu_coefficient real_coefficient rms";
        for benchmark in benchmarks {
            let fields = benchmark.as_object()?.iter().filter(|(name, _)| !is_among(SPARE, name));
            records.push(fields.map(|(name, value)| (name.clone(), cell(value))).collect());
        }
        return Some(table_of(records));
    }
    for result in json["results"].as_array()? {
        for (run, seconds) in result["times"].as_array()?.iter().enumerate() {
            let mut record = Record::from([("command".to_owned(), cell(&result["command"]))]);
            let parameters = result["parameters"].as_object().into_iter().flatten();
            record.extend(parameters.map(|(name, value)| (format!("parameter_{name}"), cell(value))));
            record.insert(format!("{time} (s)"), cell(seconds));
            record.extend(result["exit_codes"].get(run).map(|code| ("exit_code".to_owned(), cell(code))));
            records.push(record);
        }
    }
    Some(table_of(records))
}

/// Returns warnings about what it left out. `time` is as for `from_json`.
pub fn tidy(table: &mut SavedTable, time: &str) -> Result<Vec<String>, String> {
    let mut warnings = Vec::new();
    if table.header.cells.join(",").starts_with(HYPERFINE) {
        table.header.cells[1] = format!("{time} (s)");
        warnings.push(
            "each row is a mean, and counts as one run; hyperfine's --export-json has every run".to_owned(),
        );
    }
    hyperfine_commands(table);
    google_benchmark(table);
    reframe::tidy(table);
    warnings.extend(jobs::keep_good_runs(table));
    jobs::spell_out_counts(table)?;
    Ok(warnings)
}

/// Puts `{threads}` back where hyperfine put a value, so that one command is one value of `command`.
fn hyperfine_commands(table: &mut SavedTable) {
    let Some(command) = table.column("command") else { return };
    let mut parameters = Vec::new();
    for (index, name) in table.header.cells.iter_mut().enumerate() {
        if let Some(own) = name.strip_prefix("parameter_").map(str::to_owned) {
            parameters.push((index, format!("{{{own}}}")));
            *name = own;
        }
    }
    let filled = |template: &str, row: &Line| {
        parameters
            .iter()
            .fold(template.to_owned(), |text, (index, name)| text.replace(name, row.cell(*index)))
    };
    let guess = |row: &Line| {
        let given = parameters.iter().filter(|(index, _)| !row.cell(*index).is_empty());
        given.fold(row.cell(command).to_owned(), |text, (index, name)| text.replace(row.cell(*index), name))
    };
    if parameters.is_empty() {
        return;
    }
    // A value may also stand in the command by chance, as 1 does in `sleep 0.1`. The true template fits the most rows.
    let mut templates = Vec::from_iter(IndexSet::<String>::from_iter(table.rows.iter().map(guess)));
    let fits = |template: &str, row: &Line| filled(template, row) == row.cell(command);
    templates.sort_by_cached_key(|template| table.rows.iter().filter(|row| !fits(template, row)).count());
    for row in &mut table.rows {
        if let Some(template) = templates.iter().find(|template| fits(template, row)) {
            row.set(command, template.clone());
        }
    }
}

/// Leaves out the statistics of repetitions, and takes the threads out of the names.
fn google_benchmark(table: &mut SavedTable) {
    let [Some(name), Some(_), Some(_)] = ["name", "real_time", "time_unit"].map(|it| table.column(it)) else {
        return;
    };
    let names = HashSet::<String>::from_iter(table.rows.iter().map(|row| row.cell(name).to_owned()));
    table.rows.retain_mut(|row| match row.cell(name).rsplit_once('_') {
        // The mean stands for the runs where only the statistics were saved.
        Some((own, "mean")) if !names.contains(own) && names.contains(&format!("{own}_stddev")) => {
            row.set(name, own.to_owned());
            true
        }
        Some((own, "mean" | "median" | "stddev" | "cv")) => !names.contains(&format!("{own}_stddev")),
        Some((_, "BigO" | "RMS")) => false,
        _ => true,
    });
    let threads = pattern!(r"/threads:(\d+)");
    if table.column("threads").is_none() && names.iter().any(|name| threads.is_match(name)) {
        let column = table.add_column("threads");
        for row in &mut table.rows {
            row.set(column, threads.captures(row.cell(name)).map_or("1".to_owned(), |it| it[1].to_owned()));
            row.set(name, threads.replace(row.cell(name), "").into_owned());
        }
    }
}

/// The number in a heading such as `Run 2` or `time_2`.
pub fn repeat_number(name: &str, metric: &str) -> Option<usize> {
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let word = stem.trim_end_matches(['_', '#']);
    (word == metric || is_among("run rep repeat trial sample try", word))
        .then(|| name[stem.len()..].parse().ok())?
}

/// Gives each of the repeats that stand side by side a row, and returns their headings.
pub fn stack_repeats(table: &mut SavedTable, metric: &str) -> Result<Vec<String>, String> {
    let numbered = |(index, text): (usize, &String)| Some((index, repeat_number(&heading(text).0, metric)?));
    let repeats = Vec::from_iter(table.header.cells.iter().enumerate().filter_map(numbered));
    let headings = Vec::from_iter(repeats.iter().map(|(index, _)| table.header.cells[*index].clone()));
    let Some(&(first, start)) = repeats.first() else { return Ok(headings) };
    let unit = heading(&headings[0]).1;
    if start > 1
        || repeats.windows(2).any(|pair| pair[1].1 != pair[0].1 + 1)
        || headings.iter().any(|text| heading(text).1 != unit)
    {
        return Err(format!(
            "{} do not look like repeats; give each run a row of its own",
            headings.join(", ")
        ));
    }
    let mut rows = Vec::new();
    for row in &table.rows {
        for (index, _) in repeats.iter().filter(|(index, _)| !row.cell(*index).is_empty()) {
            let mut run = row.clone();
            repeats.iter().for_each(|(other, _)| run.set(*other, String::new()));
            run.set(first, row.cell(*index).to_owned());
            rows.push(run);
        }
    }
    table.rows = rows;
    repeats.iter().for_each(|(index, _)| table.header.cells[*index].clear());
    table.header.cells[first] = unit.map_or(metric.to_owned(), |unit| format!("{metric} ({unit})"));
    Ok(headings)
}
