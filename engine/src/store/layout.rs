//! The names of what a campaign's folder holds. `StepKind::folder` has those of the steps' folders.

use std::path::{Path, PathBuf};

use crate::model::step::StepKind;

/// Beside a spec. It holds a folder for each study, and in that a campaign for each site.
pub const CAMPAIGNS: &str = "campaigns";

pub const DATABASE: &str = "campaign.db";
/// The lease on the database itself, where the file system has no locks.
pub const DATABASE_TURN: &str = "campaign.db.turn";
/// A copy of the stored study, from which a lost database is made again.
pub const STUDY_COPY: &str = "campaign.json";
/// A campaign of imported runs has this file in place of all the others.
pub const IMPORTED: &str = "imported.json";
/// The digests of exports that were written into a source folder, which may be written over.
pub const EXPORTS: &str = "exports.sha256";
/// The digests of the secrets that jobs have inherited. Only its owner may read it, since a weak one could be guessed from that.
pub const SECRETS: &str = "secrets.sha256";
pub const REPORT: &str = "report.html";

pub const ANALYSIS: &str = "analysis";
/// The results that analyze steps are given.
pub const ANALYSIS_VALUES: &str = "analysis/values.csv";
pub const BATCHES: &str = "batches";
pub const DOWNLOADS: &str = "downloads";
pub const FILES: &str = "files";
pub const LEASE: &str = "lease";
pub const REPLAYS: &str = "replays";
pub const REQUESTS: &str = "requests";
pub const TOOLS: &str = "tools";

/// These two, and the four names that depend on a job's number, are in a batch's folder.
pub const JOB_SCRIPT: &str = "job.sh";
pub const MANIFEST: &str = "manifest.json";

pub fn steps(task: u32) -> String {
    format!("steps.{task}")
}

pub fn journal(task: u32) -> String {
    format!("journal.{task}")
}

pub fn log(task: u32) -> String {
    format!("log.{task}")
}

pub fn done_mark(task: u32) -> String {
    format!("done.{task}")
}

/// The mark beside a copy, or beside the folder of a build or prepare step that has succeeded.
pub fn built_mark(folder: &str) -> String {
    format!("{folder}{}", crate::disk::MARK)
}

/// The other lists of a prerequisite's files: the one that never became its mark, and those that runs found in it.
pub fn listings(folder: &str) -> [String; 2] {
    [format!("{folder}.made"), format!("{folder}.in-use")]
}

/// Whether only scalerun may write at this path below a campaign's folder. The report is an export like any other,
/// and an analyze step may well export into its own folder.
pub fn is_reserved(path: &Path) -> bool {
    let folders = [BATCHES, DOWNLOADS, FILES, LEASE, REPLAYS, REQUESTS, TOOLS];
    let name = path.to_string_lossy();
    folders.into_iter().chain(StepKind::ALL.map(StepKind::folder)).any(|folder| path.starts_with(folder))
        || name.starts_with(DATABASE)
        || name.starts_with(SECRETS)
        || [STUDY_COPY, IMPORTED, EXPORTS, ANALYSIS_VALUES].contains(&&*name)
}

/// A folder that is missing or cannot be read has none.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
