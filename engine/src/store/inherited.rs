//! Lets a later login hide the secrets that a campaign's jobs inherited, and may have printed.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::layout;
use crate::error::{OnDisk, Result};
use crate::secrets;

/// Each user has a file, since the others of a group may not read it.
fn path(dir: &Path) -> PathBuf {
    dir.join(format!("{}.{}", layout::SECRETS, rustix::process::getuid().as_raw()))
}

pub fn note(dir: &Path) -> Result<()> {
    let path = path(dir);
    let noted = fs::read_to_string(&path).unwrap_or_default();
    let new: String = secrets::fingerprints()
        .into_iter()
        .filter(|line| !noted.contains(line))
        .map(|line| line + "\n")
        .collect();
    if new.is_empty() {
        return Ok(());
    }
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
    file.and_then(|mut file| file.write_all(new.as_bytes())).on("write", &path)
}

pub(super) fn remember(dir: &Path) {
    secrets::remember_fingerprints(&fs::read_to_string(path(dir)).unwrap_or_default());
}
