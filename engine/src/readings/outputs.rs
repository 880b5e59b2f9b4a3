//! Where a step's output is, in the campaign's folder.
//!
//! A job writes `N.stdout` and `N.stderr` beside the folder `N`, so that the step starts in an empty
//! folder and cannot remove its own logs. Once the job is over they are moved in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::extract;
use super::parsers::ucx;
use crate::model::measure::Warning;

const STREAMS: [&str; 2] = ["stdout", "stderr"];

pub struct Outputs {
    pub dir: PathBuf,
    pub stdout: PathBuf,
    pub stderr: PathBuf,
    /// Keeps the folder and the logs alive, if they came out of an archive.
    pub unpacked: Option<tempfile::TempDir>,
}

impl Outputs {
    pub fn of(dir: PathBuf) -> Self {
        let [stdout, stderr] = STREAMS.map(|stream| {
            let beside = dir.with_extension(stream);
            if beside.exists() { beside } else { dir.join(stream) }
        });
        Self { dir, stdout, stderr, unpacked: None }
    }

    /// The settings that UCX or Intel MPI said they could not follow.
    pub fn complaints(&self) -> BTreeSet<Warning> {
        [&self.stdout, &self.stderr]
            .into_iter()
            .flat_map(|path| ucx::complaints(&extract::head(path)))
            .collect()
    }

    /// Whether `text` is in the part of stderr where an MPI writes as it starts.
    pub fn says_at_start(&self, text: &str) -> bool {
        extract::head(&self.stderr).contains(text)
    }

    /// Explains a failure in about `lines` lines: those that report an error, and the end of each stream.
    pub fn excerpt(&self, lines: usize) -> String {
        super::excerpt::of(&self.stdout, &self.stderr, lines)
    }
}

/// A step's folder and logs, as a job names them.
pub fn paths(dir: &str) -> [String; 3] {
    [dir.to_owned(), format!("{dir}.stdout"), format!("{dir}.stderr")]
}

/// A log that cannot be moved, or whose name the step used itself, is still found where it is.
pub fn move_logs_in(dir: &Path) {
    for stream in STREAMS.into_iter().filter(|stream| dir.join(stream).symlink_metadata().is_err()) {
        let _ = std::fs::rename(dir.with_extension(stream), dir.join(stream));
    }
}
