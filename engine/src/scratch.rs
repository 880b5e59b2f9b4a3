//! Temporary folders on this machine. A `TMPDIR` that is missing or full is passed over, and is never taken for
//! a fault of what was to be put there.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::error::{Error, Result};

fn candidates() -> impl Iterator<Item = PathBuf> {
    let chosen = std::path::absolute(std::env::temp_dir()).ok();
    chosen.into_iter().chain(["/tmp", "/var/tmp"].map(PathBuf::from))
}

/// Whether the place that was written to is at fault.
pub fn is_out_of_room(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
}

/// Calls `write` on a new folder, and on one in the next place whenever it fails. `spare` is the last place to try.
pub fn fill<T>(spare: Option<&Path>, mut write: impl FnMut(&Path) -> io::Result<T>) -> Result<(TempDir, T)> {
    let mut complaints = Vec::new();
    for place in candidates().chain(spare.map(Path::to_owned)) {
        let folder = tempfile::Builder::new().prefix(".scalerun").tempdir_in(&place);
        match folder.and_then(|folder| write(folder.path()).map(|made| (folder, made))) {
            Ok(filled) => return Ok(filled),
            Err(cause) => complaints.push(format!("{}: {}", place.display(), cause.kind())),
        }
    }
    complaints.dedup();
    Err(Error::unavailable(format!("cannot write temporary files ({})", complaints.join("; ")))
        .help("set TMPDIR to a folder with room"))
}

/// A new folder that takes data.
pub fn folder() -> Result<TempDir> {
    let probe = |folder: &Path| {
        let file = folder.join("probe");
        std::fs::write(&file, "x").and_then(|()| std::fs::remove_file(&file))
    };
    fill(None, probe).map(|(folder, ())| folder)
}

/// What another program should get as `TMPDIR`, if the one that is set cannot be used.
pub fn replacement() -> Option<PathBuf> {
    let chosen = std::env::var_os("TMPDIR")?;
    let usable = folder().ok()?.path().parent()?.to_owned();
    (usable != chosen).then_some(usable)
}
