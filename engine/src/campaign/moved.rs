//! Builds that were made before their campaign was moved or copied.
//!
//! A build may hold its own path, in an RPATH, a wrapper script or a link. After a move it would then fail, and
//! in a copy it would run the original's files.

use std::io::{self, Read};
use std::path::Path;

use super::staging::Manifest;
use crate::model::ledger::{Attempt, Batch, Ledger};
use crate::transport::Site;

/// Whether a finished build, which is now below `root`, must be made again.
pub fn is_tied_to_old_place(build: &Attempt, ledger: &Ledger, site: &Site, root: &str) -> bool {
    let batch = &ledger.batches[&build.id.batch];
    let Some(old) = batch.workplace.clone().or_else(|| root_at_submission(batch, &site.campaign_dir)) else {
        return false;
    };
    if old == root {
        return false;
    }
    if !site.transport.is_local() {
        return true;
    }
    let real = |path: &str| Path::new(path).canonicalize().ok();
    // The batch's name is unique, and is the part of the old path that no quoting or link changes.
    let name = batch.steps_folder();
    real(&old) != real(root)
        && mentions(&Path::new(root).join(ledger.dir(build.id)), name.as_bytes()).unwrap_or(true)
}

fn root_at_submission(batch: &Batch, campaign_dir: &Path) -> Option<String> {
    let read = |name: &str| std::fs::read_to_string(campaign_dir.join(batch.folder()).join(name)).ok();
    let manifest = read("manifest.json").and_then(|text| serde_json::from_str::<Manifest>(&text).ok());
    // Version 0.1 wrote it only in the job's script.
    manifest.and_then(|manifest| manifest.root).or_else(|| {
        shlex::split(read("job.sh")?.lines().find_map(|line| line.strip_prefix("sr_root="))?)?.pop()
    })
}

/// Whether any file or link in a build's folder holds `text`. Its logs do not count.
fn mentions(folder: &Path, text: &[u8]) -> io::Result<bool> {
    for found in ignore::WalkBuilder::new(folder).standard_filters(false).build() {
        let found = found.map_err(io::Error::other)?;
        let is_log = found.depth() == 1 && (found.file_name() == "stdout" || found.file_name() == "stderr");
        let holds = if found.path_is_symlink() {
            memchr::memmem::find(found.path().read_link()?.as_os_str().as_encoded_bytes(), text).is_some()
        } else {
            !is_log && found.path().is_file() && file_holds(found.path(), text)?
        };
        if holds {
            return Ok(true);
        }
    }
    Ok(false)
}

fn file_holds(path: &Path, text: &[u8]) -> io::Result<bool> {
    let (mut file, mut window) = (std::fs::File::open(path)?, Vec::new());
    while (&mut file).take(1 << 20).read_to_end(&mut window)? > 0 {
        if memchr::memmem::find(&window, text).is_some() {
            return Ok(true);
        }
        window.drain(..window.len().saturating_sub(text.len()));
    }
    Ok(false)
}
