//! Joining files to those that were imported before, so that no run counts twice.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use super::Importer;
use crate::error::{Result, count};
use crate::store::imported::{ImportedFile, ImportedRun, Row};

/// So few equal rows may be chance, where a clock is coarse.
const FEW: usize = 3;

#[derive(Default)]
pub struct Changes {
    /// These three count runs.
    pub added: usize,
    pub known: usize,
    pub replaced: usize,
    /// The files that now have a later version.
    outdated: HashSet<PathBuf>,
}

/// How often each row is there, whatever its line and the way in which it was written.
type Rows = HashMap<String, usize>;

fn rows(file: &ImportedFile) -> Rows {
    let plain = |text: &String| text.parse::<f64>().map_or(text.to_lowercase(), |number| number.to_string());
    let key = |row: &Row| {
        let given = BTreeMap::from_iter(row.given.iter().map(|(name, text)| (name, plain(text))));
        let values = BTreeMap::from_iter(
            row.reading.values.iter().map(|it| (format!("{} {:?}", it.metric, it.labels), it.value)),
        );
        format!("{given:?} {values:?}")
    };
    let mut rows = Rows::new();
    file.rows.iter().for_each(|row| *rows.entry(key(row)).or_default() += 1);
    rows
}

fn shared(one: &Rows, other: &Rows) -> usize {
    one.iter().map(|(row, times)| other.get(row).map_or(0, |others| *others.min(times))).sum()
}

pub(super) async fn merge(
    importer: &mut Importer<'_>,
    files: &mut Vec<ImportedFile>,
    arrived: Vec<ImportedFile>,
    is_edited: bool,
) -> Result<Changes> {
    let arriving = HashSet::<PathBuf>::from_iter(arrived.iter().map(|file| file.path.clone()));
    let mut by_path =
        HashMap::<PathBuf, usize>::from_iter(files.iter().map(|file| file.path.clone()).zip(0..));
    // Repeats may print the very same, so a log is known again in another folder only by its name as well, and once.
    let identity = |file: &ImportedFile| {
        (file.digest, file.path.file_name().map(ToOwned::to_owned), format!("{:?}", file.of_path))
    };
    let mut elsewhere: HashMap<_, Vec<usize>> = HashMap::new();
    for (index, file) in
        files.iter().enumerate().filter(|(_, file)| file.table.is_none() && !arriving.contains(&file.path))
    {
        elsewhere.entry(identity(file)).or_default().push(index);
    }
    for file in files.iter_mut().filter(|file| file.table.is_some()) {
        // A table that arrives again may have been mended to fit the spec.
        importer
            .read_again(file, is_edited)
            .await
            .or_else(|error| if arriving.contains(&file.path) { Ok(()) } else { Err(error) })?;
    }
    let (mut changes, mut fresh) = (Changes::default(), HashSet::new());
    for file in arrived {
        let own = rows(&file);
        let mut earlier =
            by_path.get(&file.path).copied().or_else(|| elsewhere.get_mut(&identity(&file))?.pop());
        if earlier.is_none() && file.table.is_some() {
            let tables = files.iter().enumerate().filter(|(_, other)| other.table.is_some());
            let closest = tables.map(|(index, other)| (shared(&own, &rows(other)), index)).max();
            if let Some((common, index)) = closest.filter(|(common, _)| *common > 0) {
                let (theirs, name) = (files[index].rows.len(), files[index].path.display());
                if common == file.rows.len() && (common == theirs || common >= FEW) {
                    changes.known += common;
                    continue;
                } else if common == theirs && common >= FEW {
                    earlier = Some(index);
                } else if common >= FEW {
                    let rows = count(common, "row");
                    importer.warnings.insert(format!(
                        "{} has {rows} that {name} has too; if they are the same runs, they now count twice",
                        file.path.display()
                    ));
                }
            }
        }
        let index = earlier.unwrap_or(files.len());
        let (common, before) = match files.get(index) {
            Some(old) if old.digest == file.digest => (file.rows.len(), file.rows.len()),
            Some(old) => (shared(&own, &rows(old)), old.rows.len()),
            None => (0, 0),
        };
        changes.known += common;
        changes.added += file.rows.len() - common;
        changes.replaced += before - common;
        changes.outdated.extend((before > common).then(|| files[index].path.clone()));
        by_path.insert(file.path.clone(), index);
        fresh.insert(index);
        if earlier.is_some() { files[index] = file } else { files.push(file) }
    }
    for (_, file) in
        files.iter_mut().enumerate().filter(|(index, file)| file.table.is_none() && !fresh.contains(index))
    {
        importer.read_again(file, is_edited).await?;
    }
    Ok(changes)
}

/// The earlier runs that the later versions of their files no longer have.
pub(super) fn vanished(old: Vec<ImportedRun>, new: &[ImportedRun], changes: &Changes) -> Vec<ImportedRun> {
    let key = |run: &ImportedRun| format!("{:?} {:?}", run.params, run.reading.values);
    let kept =
        HashSet::<String>::from_iter(new.iter().filter(|run| changes.outdated.contains(&run.file)).map(key));
    old.into_iter().filter(|run| changes.outdated.contains(&run.file) && !kept.contains(&key(run))).collect()
}
