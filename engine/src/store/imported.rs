//! A campaign of runs that were made without scalerun. It is one file, so an import is stored whole or not at all.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::layout::IMPORTED;
use crate::error::{Error, OnDisk, Result};
use crate::model::dataset::{Axis, Question, Shape};
use crate::model::digest::Digest;
use crate::model::measure::Reading;
use crate::model::value::Params;

/// A column of this name is never taken for the GPUs of all nodes, as one named `gpus` may be.
pub const GPUS_PER_NODE: &str = "gpus_per_node";

pub const SITE: &str = "imported";
pub const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Imported {
    pub format: u32,
    pub name: String,
    pub case: Option<Arc<str>>,
    pub spec_path: PathBuf,
    pub spec_text: String,
    pub question: Question,
    pub axes: Vec<Axis>,
    /// Covers all in the spec that decides how a log is read.
    pub analysis: Digest,
    /// The columns that `--ignore` has named.
    pub ignored: Vec<String>,
    /// The columns that look measured, and that the spec does not name.
    pub unnamed: IndexSet<String>,
    /// The roles that `--column` has given.
    #[serde(default)]
    pub columns: IndexMap<String, String>,
    /// The regex of `--split`.
    #[serde(default)]
    pub split: Option<String>,
    pub files: Vec<ImportedFile>,
    /// They are in the matrix's order, with each point's repeats together.
    pub runs: Vec<ImportedRun>,
    /// The runs that a later version of their file no longer has.
    pub replaced: Vec<ImportedRun>,
}

/// What it takes to bring a file in again under an edited spec.
#[derive(Clone, Serialize, Deserialize)]
pub struct ImportedFile {
    pub path: PathBuf,
    pub digest: Digest,
    /// A table's whole text. A log is not copied.
    pub table: Option<String>,
    /// The parameters that its path gives.
    pub of_path: IndexMap<String, String>,
    pub rows: Vec<ImportedRow>,
}

/// One run, as its file gives it.
#[derive(Clone, Serialize, Deserialize)]
pub struct ImportedRow {
    /// Its line in a table, or in a log of several runs.
    pub line: Option<u64>,
    /// The text of each column or placeholder that is no metric.
    pub given: IndexMap<String, String>,
    pub reading: Reading,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ImportedRun {
    pub params: Params,
    pub shape: Shape,
    pub file: PathBuf,
    pub reading: Reading,
}

pub fn is_imported(dir: &Path) -> bool {
    dir.join(IMPORTED).is_file()
}

/// Refuses a campaign of imported runs, for the commands that are about steps on a site.
pub fn refuse(dir: &Path) -> Result<()> {
    if !is_imported(dir) {
        return Ok(());
    }
    Err(Error::input(format!("{} holds imported data, and has no jobs or logs of its own", dir.display()))
        .help("`results`, `plot`, `report` and `compare` work on it, and `import` adds to it"))
}

impl Imported {
    pub fn read(dir: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let path = dir.join(IMPORTED);
        let bytes = std::fs::read(&path).on("read", &path)?;
        let damaged = |cause| {
            Error::unavailable(format!("{} is damaged: {cause}", path.display()))
                .help("remove it, and import again")
        };
        if serde_json::from_slice::<Head>(&bytes).map_err(damaged)?.format > FORMAT {
            return Err(Error::input(format!("{} was written by a newer scalerun", path.display()))
                .help("upgrade scalerun"));
        }
        serde_json::from_slice(&bytes).map_err(damaged)
    }

    pub fn write(&self, dir: &Path) -> Result<()> {
        crate::disk::write(&dir.join(IMPORTED), super::json(self).as_bytes())
    }
}

impl ImportedFile {
    /// Gives each row these parameters, unless the table has a column of the same name.
    pub fn set_parameters_of_path(&mut self, given: IndexMap<String, String>) {
        for row in &mut self.rows {
            row.given = given.clone().into_iter().chain(std::mem::take(&mut row.given)).collect();
        }
        self.of_path = given;
    }
}
