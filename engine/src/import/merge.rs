//! Joining files to those that were imported before, so that no run counts twice.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use super::{Importer, is_remark};
use crate::error::{Result, count};
use crate::store::imported::{ImportedFile, ImportedRow, ImportedRun};

/// Fewer equal rows may be chance, where a clock is coarse.
const MIN_COMMON_ROWS: usize = 2;

#[derive(Default)]
pub struct Changes {
    /// How many runs are new, were there already, and have gone with an earlier version of their file.
    pub added: usize,
    pub known: usize,
    pub replaced: usize,
    /// The files that now have a later version.
    outdated: HashSet<PathBuf>,
}

/// How often each row is there, whatever its line and the way in which it was written.
type RowCounts = HashMap<String, usize>;

fn rows(file: &ImportedFile) -> RowCounts {
    let plain = |text: &String| text.parse::<f64>().map_or(text.to_lowercase(), |number| number.to_string());
    let key = |row: &ImportedRow| {
        let given = BTreeMap::from_iter(
            row.given.iter().filter(|(name, _)| !is_remark(name)).map(|(name, text)| (name, plain(text))),
        );
        let values = BTreeMap::from_iter(
            row.reading.values.iter().map(|it| (format!("{} {:?}", it.metric, it.labels), it.value)),
        );
        format!("{given:?} {values:?}")
    };
    let mut rows = RowCounts::new();
    file.rows.iter().for_each(|row| *rows.entry(key(row)).or_default() += 1);
    rows
}

/// Counts the rows that both have.
fn shared(one: &RowCounts, other: &RowCounts) -> usize {
    one.iter().map(|(row, times)| other.get(row).map_or(0, |others| *others.min(times))).sum()
}

/// Takes the other's rows out, and returns how many those were.
fn take(own: &mut RowCounts, other: &RowCounts) -> usize {
    let common = shared(own, other);
    own.iter_mut()
        .for_each(|(row, times)| *times = times.saturating_sub(other.get(row).copied().unwrap_or(0)));
    common
}

/// A spreadsheet saves its figures as it shows them.
fn is_rounded_copy(one: &ImportedFile, other: &ImportedFile) -> bool {
    let values = |file: &ImportedFile| {
        Vec::from_iter(file.rows.iter().flat_map(|row| &row.reading.values).map(|it| it.value))
    };
    let (one, other) = (values(one), values(other));
    let round_to = |exact: &[f64], rounded: &[f64], scale: f64| {
        exact.iter().zip(rounded).all(|(a, b)| ((a * scale).round() - b * scale).abs() < 1e-6)
    };
    let mut scales = (0..9).map(|decimals| 10f64.powi(decimals));
    one.len() == other.len()
        && one.len() >= MIN_COMMON_ROWS
        && scales.any(|scale| round_to(&one, &other, scale) || round_to(&other, &one, scale))
}

impl Changes {
    /// `earlier` are the files that this one takes the place of.
    fn count(&mut self, file: &ImportedFile, earlier: &[ImportedFile]) {
        let (mut own, mut known) = (rows(file), 0);
        for old in earlier {
            let is_same = old.digest == file.digest && old.of_path == file.of_path;
            let common = if is_same { old.rows.len() } else { take(&mut own, &rows(old)) };
            known += common;
            self.replaced += old.rows.len() - common;
            self.outdated.extend((common < old.rows.len()).then(|| old.path.clone()));
        }
        self.known += known;
        self.added += file.rows.len().saturating_sub(known);
    }
}

pub(super) async fn merge(
    importer: &mut Importer<'_>,
    files: &mut Vec<ImportedFile>,
    arrived: Vec<ImportedFile>,
    is_edited: bool,
) -> Result<Changes> {
    let arriving = HashSet::<PathBuf>::from_iter(arrived.iter().map(|file| file.path.clone()));
    let is_table = |file: &ImportedFile| file.table.is_some();
    let (mut tables, mut logs): (Vec<_>, Vec<_>) = std::mem::take(files).into_iter().partition(is_table);
    for table in &mut tables {
        // A table that arrives again may have been mended to fit the spec.
        importer
            .read_again(table, is_edited)
            .await
            .or_else(|error| if arriving.contains(&table.path) { Ok(()) } else { Err(error) })?;
    }
    let (mut changes, (new_tables, new_logs)) =
        (Changes::default(), arrived.into_iter().partition::<Vec<_>, _>(is_table));
    for table in new_tables {
        add_table(importer, &mut tables, table, &mut changes);
    }
    let read = add_logs(&mut logs, new_logs, &arriving, &mut changes);
    for log in logs.iter_mut().filter(|log| !read.contains(&log.path)) {
        importer.read_again(log, is_edited).await?;
    }
    let gone = Vec::from_iter(logs.iter().filter(|log| !log.path.exists()));
    importer.warnings.extend(gone.first().map(|first| {
        let (logs, first) = (count(gone.len(), "log"), first.path.display());
        format!("the runs of {logs} that no longer exist still count, as that of {first}; to drop them, remove the campaign's folder and import again")
    }));
    *files = [tables, logs].into_iter().flatten().collect();
    Ok(changes)
}

fn add_table(
    importer: &mut Importer<'_>,
    tables: &mut Vec<ImportedFile>,
    mut table: ImportedFile,
    changes: &mut Changes,
) {
    let place = tables.iter().position(|other| other.path == table.path);
    let mut earlier = Vec::from_iter(place.map(|place| tables.remove(place)));
    if let Some(old) = earlier.first()
        && table.of_path.is_empty()
    {
        table.set_parameters_of_path(old.of_path.clone());
    }
    let mut own = rows(&table);
    for old in &earlier {
        take(&mut own, &rows(old));
    }
    // It may be a copy of an earlier table, or several of them joined.
    let is_inside = |other: &mut ImportedFile| {
        let theirs = rows(other);
        let is_telling = other.rows.len() >= MIN_COMMON_ROWS || other.digest == table.digest;
        is_telling && shared(&own, &theirs) == other.rows.len() && take(&mut own, &theirs) > 0
    };
    let copied = |other: &&ImportedFile| {
        other.rows.len() == table.rows.len() && shared(&rows(other), &rows(&table)) == table.rows.len()
    };
    if place.is_none()
        && tables
            .iter()
            .find(copied)
            .is_some_and(|other| other.rows.len() >= MIN_COMMON_ROWS || other.digest == table.digest)
    {
        changes.known += table.rows.len();
        return;
    }
    earlier.extend(tables.extract_if(.., is_inside));
    let overlaps = Vec::from_iter(
        tables.iter().map(|other| (take(&mut own, &rows(other)), other)).filter(|(common, _)| *common > 0),
    );
    let common: usize = overlaps.iter().map(|(common, _)| common).sum();
    if common >= MIN_COMMON_ROWS && common == table.rows.len() && earlier.is_empty() {
        changes.known += common;
        return;
    }
    let name = table.path.display();
    if let Some((_, other)) = overlaps.first()
        && common >= MIN_COMMON_ROWS
    {
        let (rows, other) = (count(common, "row"), other.path.display());
        importer.warnings.insert(format!(
            "{name} has {rows} that {other} has too; if they are the same runs, they now count twice"
        ));
    } else if let Some(other) =
        tables.iter().find(|other| other.of_path == table.of_path && is_rounded_copy(other, &table))
    {
        importer.warnings.insert(format!(
            "{name} and {} differ only by rounding; if they are the same runs, they now count twice",
            other.path.display()
        ));
    }
    changes.count(&table, &earlier);
    tables.insert(place.map_or(tables.len(), |place| place.min(tables.len())), table);
}

/// Returns the paths of the logs that have just been read.
fn add_logs(
    logs: &mut Vec<ImportedFile>,
    arrived: Vec<ImportedFile>,
    arriving: &HashSet<PathBuf>,
    changes: &mut Changes,
) -> HashSet<PathBuf> {
    let mut by_path = HashMap::<PathBuf, usize>::from_iter(logs.iter().map(|log| log.path.clone()).zip(0..));
    let mut elsewhere: HashMap<_, Vec<usize>> = HashMap::new();
    for (index, log) in logs.iter().enumerate().filter(|(_, log)| !arriving.contains(&log.path)) {
        elsewhere.entry(log.digest).or_default().push(index);
    }
    let mut read = HashSet::new();
    for log in arrived {
        // Repeats may print the very same, so a log under another path is an earlier one only if that had its name or
        // is gone, and each earlier one is found only once.
        let mut twin = || {
            let twins = elsewhere.get_mut(&log.digest)?;
            let is_copy = |index: &usize| {
                logs[*index].path.file_name() == log.path.file_name() && logs[*index].of_path == log.of_path
            };
            let place = twins
                .iter()
                .position(is_copy)
                .or_else(|| twins.iter().position(|index| !logs[*index].path.exists()))?;
            Some(twins.swap_remove(place))
        };
        let earlier = by_path.get(&log.path).copied().or_else(&mut twin);
        changes.count(&log, earlier.map_or(&[], |index| std::slice::from_ref(&logs[index])));
        by_path.insert(log.path.clone(), earlier.unwrap_or(logs.len()));
        read.insert(log.path.clone());
        match earlier {
            None => logs.push(log),
            // The original is the one that may be corrected later.
            Some(index) if logs[index].path != log.path && logs[index].path.exists() => {}
            Some(index) => logs[index] = log,
        }
    }
    read
}

/// The earlier runs that the later versions of their files no longer have.
pub(super) fn vanished(old: Vec<ImportedRun>, new: &[ImportedRun], changes: &Changes) -> Vec<ImportedRun> {
    let key = |run: &ImportedRun| format!("{:?} {:?}", run.params, run.reading.values);
    let kept =
        HashSet::<String>::from_iter(new.iter().filter(|run| changes.outdated.contains(&run.file)).map(key));
    old.into_iter().filter(|run| changes.outdated.contains(&run.file) && !kept.contains(&key(run))).collect()
}
