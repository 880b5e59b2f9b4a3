//! Finished builds and prepare steps whose folders can no longer be used.
//!
//! A purge takes their files, and `clean` removes them. Others were made before their campaign was moved or copied,
//! and hold their own path, in an RPATH, a wrapper script or a link. After a move such a step's files would fail, and
//! in a copy they would run the original's.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::Path;

use crate::decide::ready::{self, Due};
use crate::error::Result;
use crate::model::ledger::{AttemptId, Batch, Change, Ledger};
use crate::plan::Plan;
use crate::store::layout;
use crate::store::manifest::BatchManifest;
use crate::transport::{Site, files};

/// The changes that set aside the finished steps which the `due` work needs and cannot use. The loop makes them
/// itself, so this only serves to say beforehand what it will do.
pub async fn set_aside(
    plan: &Plan,
    ledger: &Ledger,
    due: &Due,
    site: &Site,
    workplace: impl Future<Output = Result<Option<String>>>,
) -> Result<Vec<Change>> {
    let finished = ready::finished_needs(&plan.graph, ledger, due);
    if finished.is_empty() {
        return Ok(Vec::new());
    }
    let ids = Vec::from_iter(finished.iter().map(|attempt| attempt.id));
    let vanished = among(&ids, ledger, site, workplace.await?.as_deref()).await?;
    Ok(ready::set_aside_unusable(ledger, &finished, &vanished))
}

/// Those of the `finished` attempts whose folders can no longer be used.
pub async fn among(
    finished: &[AttemptId],
    ledger: &Ledger,
    site: &Site,
    workplace: Option<&str>,
) -> Result<HashSet<AttemptId>> {
    let root = site.root(workplace);
    let folders = Vec::from_iter(finished.iter().map(|id| ledger.dir(*id)));
    let broken = HashSet::<String>::from_iter(files::broken(site, &root, &folders).await?);
    let has_vanished =
        |id: &AttemptId| broken.contains(&ledger.dir(*id)) || is_tied_to_old_place(*id, ledger, site, &root);
    Ok(finished.iter().copied().filter(has_vanished).collect())
}

/// Whether a finished step, which is now below `root`, must be made again.
fn is_tied_to_old_place(id: AttemptId, ledger: &Ledger, site: &Site, root: &str) -> bool {
    let batch = &ledger.batches[&id.batch];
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
    // A batch's name is unique, and is the part of an old path that no quoting or link changes.
    let mut makers =
        ledger.attempts[&id].needs.iter().chain([&id]).map(|id| ledger.batches[&id.batch].steps_folder());
    let folder = Path::new(root).join(ledger.dir(id));
    real(&old) != real(root) && makers.any(|name| mentions(&folder, name.as_bytes()).unwrap_or(true))
}

fn root_at_submission(batch: &Batch, campaign_dir: &Path) -> Option<String> {
    let folder = campaign_dir.join(batch.folder());
    BatchManifest::read(&folder).and_then(|manifest| manifest.root).or_else(|| {
        // A campaign of format 1 has it only in the job's script.
        let script = std::fs::read_to_string(folder.join(layout::JOB_SCRIPT)).ok()?;
        shlex::split(script.lines().find_map(|line| line.strip_prefix("sr_root="))?)?.pop()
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
