//! Where campaigns are on this machine, and which files scalerun must not write over.

pub mod locate;
pub mod protected;

use std::path::Path;

use crate::error::{Error, OnDisk, Result};
use crate::store;
use crate::store::lease::Lease;

/// Makes the folder of a new campaign, and takes its lease.
pub async fn take_new_folder(dir: &Path, command: &str) -> Result<Lease> {
    std::fs::create_dir_all(dir).on("create", dir)?;
    let lease = Lease::take(dir, command, false).await?;
    if store::is_campaign(dir) {
        return Err(Error::unavailable("another process has just created this campaign").help("try again"));
    }
    Ok(lease)
}

/// A path as short as the working folder allows.
pub fn shown(path: &Path) -> String {
    let here = std::env::current_dir().and_then(|dir| dir.canonicalize()).unwrap_or_default();
    match path.strip_prefix(here) {
        Ok(relative) if relative.as_os_str().is_empty() => ".".to_owned(),
        relative => relative.unwrap_or(path).display().to_string(),
    }
}
