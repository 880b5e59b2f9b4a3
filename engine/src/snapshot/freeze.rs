//! Keeping a read-only copy of a bundle in the campaign's folder. A copy appears whole or not at all.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::error::{Error, OnDisk, Result};
use crate::model::digest::Digest;
use crate::model::files::{Bundle, Content, Entry, Origin};

pub fn freeze(bundle: &Bundle, campaign_dir: &Path) -> Result<()> {
    let target = campaign_dir.join(bundle.folder());
    if bundle.on_site || target.is_dir() {
        return Ok(());
    }
    let partial = target.with_extension("partial");
    if partial.exists() {
        fs::remove_dir_all(&partial).on("remove", &partial)?;
    }
    fs::create_dir_all(&partial).on("create", &partial)?;
    let now = SystemTime::now() - Duration::from_secs(60);
    for entry in &bundle.entries {
        let path = partial.join(&entry.path);
        fs::create_dir_all(path.parent().unwrap_or(&partial)).on("create", &path)?;
        match &entry.content {
            Content::Folder => fs::create_dir_all(&path).on("create", &path)?,
            Content::Link(to) => std::os::unix::fs::symlink(to, &path).on("create", &path)?,
            Content::File(digest) => copy(entry, *digest, &path, 0o444, now)?,
            Content::Executable(digest) => copy(entry, *digest, &path, 0o555, now)?,
        }
    }
    fs::rename(&partial, &target).on("create", &target)
}

/// Every file gets one time, so that make regenerates nothing for the order of copying.
fn copy(entry: &Entry, digest: Digest, path: &Path, mode: u32, time: SystemTime) -> Result<()> {
    // A mode that is given at creation follows the umask.
    let mut file =
        fs::File::options().write(true).create_new(true).mode(mode).open(path).on("create", path)?;
    match &entry.origin {
        Origin::Path(origin) => {
            io::copy(&mut fs::File::open(origin).on("read", origin)?, &mut file).on("copy", origin)?;
        }
        Origin::Embedded(bytes) => file.write_all(bytes).on("write", path)?,
        Origin::Unknown => {
            let error = Error::input(format!("the campaign's copy of `{}` is gone", entry.path));
            return Err(error.help("`scalerun run` on the spec takes it again"));
        }
    }
    if Digest::of_file(path).on("read", path)? != digest {
        return Err(
            Error::input(format!("`{}` changed while it was being copied", entry.path)).help("try again")
        );
    }
    file.set_modified(time).on("write", path)
}
