//! Joining files to those that were imported before, so that no run counts twice.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use super::roles::Note;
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

fn rows(importer: &Importer, file: &ImportedFile) -> RowCounts {
    // A spreadsheet may add figures of its own to a copy.
    let tells_apart =
        |name: &String| !is_remark(name) && matches!(importer.notes.get(name), None | Some(Note::Known));
    let plain = |text: &String| text.parse::<f64>().map_or(text.to_lowercase(), |number| number.to_string());
    let key = |row: &ImportedRow| {
        let given = BTreeMap::from_iter(
            row.given.iter().filter(|(name, _)| tells_apart(name)).map(|(name, text)| (name, plain(text))),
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

/// The tables so far. A new one is compared only with those that have some of its rows.
#[derive(Default)]
struct Tables {
    /// A table that another has replaced leaves its place empty.
    places: Vec<Option<(ImportedFile, RowCounts)>>,
    by_path: HashMap<PathBuf, usize>,
    by_row: HashMap<String, Vec<usize>>,
    by_figures: HashMap<u64, Vec<usize>>,
    by_rounded_figures: HashMap<u64, Vec<usize>>,
}

/// A hash of a table's figures, as they are or as a spreadsheet would show and save them.
fn figures(table: &ImportedFile, decimals: Option<i32>) -> u64 {
    let mut hasher = DefaultHasher::new();
    Vec::from_iter(&table.of_path).hash(&mut hasher);
    let scale = decimals.map(|decimals| 10f64.powi(decimals));
    for value in table.rows.iter().flat_map(|row| &row.reading.values).map(|it| it.value) {
        scale.map_or(value, |scale| (value * scale).round() / scale).to_bits().hash(&mut hasher);
    }
    hasher.finish()
}

fn rounded_figures(table: &ImportedFile) -> impl Iterator<Item = u64> {
    (0..9).map(|decimals| figures(table, Some(decimals)))
}

impl Tables {
    fn put(&mut self, place: Option<usize>, table: ImportedFile, rows: RowCounts) {
        let place = place.unwrap_or(self.places.len());
        self.places.resize_with(self.places.len().max(place + 1), || None);
        self.by_path.insert(table.path.clone(), place);
        rows.keys().for_each(|row| self.by_row.entry(row.clone()).or_default().push(place));
        self.by_figures.entry(figures(&table, None)).or_default().push(place);
        rounded_figures(&table).for_each(|hash| self.by_rounded_figures.entry(hash).or_default().push(place));
        self.places[place] = Some((table, rows));
    }

    /// The places of the tables that have any of these rows. A row that very many have tells nothing, so only the
    /// latest of those count.
    fn sharing(&self, rows: &RowCounts) -> BTreeSet<usize> {
        const MOST_BY_CHANCE: usize = 64;
        let places = rows
            .iter()
            .filter_map(|(row, times)| Some(self.by_row.get(row)?.iter().rev().take(times + MOST_BY_CHANCE)));
        places.flatten().copied().collect()
    }

    fn rounded_copy(&self, table: &ImportedFile) -> Option<&ImportedFile> {
        let finer = self.by_rounded_figures.get(&figures(table, None));
        let coarser = rounded_figures(table).filter_map(|hash| self.by_figures.get(&hash));
        let others =
            finer.into_iter().chain(coarser).flatten().filter_map(|place| self.places[*place].as_ref());
        others
            .map(|(other, _)| other)
            .find(|other| other.path != table.path)
            .filter(|_| table.rows.len() >= MIN_COMMON_ROWS)
    }

    fn add(&mut self, importer: &mut Importer<'_>, mut table: ImportedFile, changes: &mut Changes) {
        let place = self.by_path.get(&table.path).copied().filter(|place| self.places[*place].is_some());
        let mut earlier = Vec::new();
        if let Some((old, _)) = place.and_then(|place| self.places[place].take()) {
            if table.of_path.is_empty() {
                table.set_parameters_of_path(old.of_path.clone());
            }
            earlier.push(old);
        }
        let all = rows(importer, &table);
        let mut own = all.clone();
        for old in &earlier {
            take(&mut own, &rows(importer, old));
        }
        // It may be a copy of an earlier table, or several of them joined.
        let sharing = self.sharing(&all);
        let is_inside = |own: &RowCounts, (other, theirs): &(ImportedFile, RowCounts)| {
            (other.rows.len() >= MIN_COMMON_ROWS || other.digest == table.digest)
                && shared(theirs, own) == other.rows.len()
        };
        let is_original = |other: &(ImportedFile, RowCounts)| {
            other.0.rows.len() == table.rows.len() && is_inside(&all, other)
        };
        if place.is_none() && sharing.iter().filter_map(|other| self.places[*other].as_ref()).any(is_original)
        {
            changes.known += table.rows.len();
            return;
        }
        for other in &sharing {
            if let Some((other, theirs)) = self.places[*other].take_if(|other| is_inside(&own, other)) {
                take(&mut own, &theirs);
                earlier.push(other);
            }
        }
        let others = sharing.iter().filter_map(|other| self.places[*other].as_ref());
        let overlaps = Vec::from_iter(
            others.map(|(other, theirs)| (take(&mut own, theirs), other)).filter(|(common, _)| *common > 0),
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
        } else if let Some(other) = self.rounded_copy(&table) {
            importer.warnings.insert(format!(
                "{name} and {} differ only by rounding; if they are the same runs, they now count twice",
                other.path.display()
            ));
        }
        changes.count(importer, &table, &earlier);
        self.put(place, table, all);
    }
}

impl Changes {
    /// `earlier` are the files that this one takes the place of.
    fn count(&mut self, importer: &Importer, file: &ImportedFile, earlier: &[ImportedFile]) {
        let (mut own, mut known) = (rows(importer, file), 0);
        for old in earlier {
            let is_same = old.digest == file.digest && old.of_path == file.of_path;
            let common = if is_same { old.rows.len() } else { take(&mut own, &rows(importer, old)) };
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
    importer
        .find_notes(tables.iter().chain(&logs).filter(|file| !arriving.contains(&file.path)).chain(&arrived));
    let (mut changes, (new_tables, new_logs)) =
        (Changes::default(), arrived.into_iter().partition::<Vec<_>, _>(is_table));
    let mut known = Tables::default();
    for table in tables {
        let rows = rows(importer, &table);
        known.put(None, table, rows);
    }
    for table in new_tables {
        known.add(importer, table, &mut changes);
    }
    let read = add_logs(importer, &mut logs, new_logs, &arriving, &mut changes);
    for log in logs.iter_mut().filter(|log| !read.contains(&log.path)) {
        importer.read_again(log, is_edited).await?;
    }
    let gone = Vec::from_iter(logs.iter().filter(|log| !log.path.exists()));
    importer.warnings.extend(gone.first().map(|first| {
        let (logs, first) = (count(gone.len(), "log"), first.path.display());
        format!("the runs of {logs} that no longer exist still count, as that of {first}; to drop them, remove the campaign's folder and import again")
    }));
    *files = known.places.into_iter().flatten().map(|(table, _)| table).chain(logs).collect();
    Ok(changes)
}

/// Returns the paths of the logs that have just been read.
fn add_logs(
    importer: &Importer,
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
        changes.count(importer, &log, earlier.map_or(&[], |index| std::slice::from_ref(&logs[index])));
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
