//! Finds the file that a profiler wrote for each rank, named `rank-RANK.NODE.EXTENSION`, and misses none.

use std::fs;
use std::path::{Path, PathBuf};

use super::findings::{Findings, name_of};
use crate::model::dataset::Shape;
use crate::model::measure::Labels;
use crate::model::value::Value;

const MAX_RANKS_NAMED: usize = 8;

pub struct RankFile {
    pub path: PathBuf,
    pub rank: Option<u32>,
    pub node: Option<String>,
}

impl RankFile {
    /// This also knows names that others choose, such as `stat-rank1.csv` and PAPI's `rank_000001.json`.
    fn at(path: &Path) -> Self {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let found = pattern!(r"rank[-_]?([0-9]+)(?:\.(.+))?$").captures(&stem);
        let group = |index| Some(found.as_ref()?.get(index)?.as_str());
        let rank = group(1).and_then(|rank| rank.parse().ok());
        Self { path: path.to_owned(), rank, node: group(2).map(str::to_owned) }
    }

    pub fn name(&self) -> String {
        name_of(&self.path)
    }

    /// The labels `node` and `rank`, as far as they are known.
    pub fn labels(&self) -> Labels {
        let node = self.node.as_ref().map(|node| ("node".to_owned(), Value::text(node)));
        node.into_iter().chain(self.rank.map(|rank| ("rank".to_owned(), Value::Int(rank.into())))).collect()
    }
}

/// A folder's entries in order; none if it is not a folder.
pub fn entries(folder: &Path, findings: &mut Findings) -> Vec<PathBuf> {
    if !folder.is_dir() {
        return Vec::new();
    }
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        listed.map_err(|error| findings.unreadable(&name_of(folder), &error)).unwrap_or_default();
    paths.sort();
    paths
}

/// The ranks' files in a folder, or the one file that `path` is.
pub fn list(path: &Path, extension: &str, findings: &mut Findings) -> Vec<RankFile> {
    if !path.is_dir() {
        return vec![RankFile::at(path)];
    }
    let paths = entries(path, findings);
    let of_kind = paths.iter().filter(|path| path.extension().is_some_and(|own| own == extension));
    let mut files: Vec<_> =
        of_kind.map(|path| RankFile::at(path)).filter(|file| file.rank.is_some()).collect();
    files.sort_by_key(|file| file.rank);
    files
}

/// Reports ranks that have two files, and, if the run's shape is known, ranks that are missing or extra.
pub fn check(files: &mut Vec<RankFile>, shape: Option<Shape>, findings: &mut Findings) {
    files.dedup_by(|file, kept| {
        let is_twin = file.rank == kept.rank;
        if is_twin {
            let (first, second) = (kept.name(), file.name());
            findings.problem(format!(
                "{first} and {second} have the same rank; does the launcher match the MPI?"
            ));
        }
        is_twin
    });
    let Some(shape) = shape else { return };
    let ranks: Vec<_> = files.iter().map(|file| file.rank.unwrap_or_default()).collect();
    let mut missing = (0..shape.ranks).filter(|rank| ranks.binary_search(rank).is_err());
    let named: Vec<_> = missing.by_ref().take(MAX_RANKS_NAMED).map(|rank| rank.to_string()).collect();
    if !named.is_empty() {
        let more = if missing.next().is_some() { ", …" } else { "" };
        let (named, all) = (named.join(", "), shape.ranks);
        findings.problem(format!(
            "the profiler left no file for rank {named}{more} of {all}; see the run's stderr"
        ));
    }
    if let Some(extra) = files.iter().find(|file| file.rank.is_some_and(|rank| rank >= shape.ranks)) {
        findings.problem(format!("{}: the run should have had only {} ranks", extra.name(), shape.ranks));
    }
}
