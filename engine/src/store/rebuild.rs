//! Making a database from the study's copy and the batches' manifests.
//!
//! Every batch comes back as it was submitted. The next poll then reads the journals as it would
//! after any long absence, so nothing here knows how an attempt ends.

use std::collections::HashMap;
use std::path::Path;

use super::layout::{self, DATABASE};
use super::manifest::BatchManifest;
use super::study::StoredStudy;
use super::{STUDY, Store, Writes, archive};
use crate::error::{OnDisk, Result};
use crate::model::ledger::{Attempt, Change};
use crate::model::step::Slot;

pub async fn rebuild(dir: &Path) -> Result<()> {
    let stored = StoredStudy::read_copy(dir)?;
    let folders = layout::children(&dir.join(layout::BATCHES));
    // A manifest that is not whole was never submitted.
    let mut manifests: Vec<BatchManifest<'_>> =
        folders.filter_map(|folder| BatchManifest::read(&folder)).collect();
    // A process that died before it committed leaves a number that the next batch takes again.
    let has_journal = |manifest: &BatchManifest<'_>| {
        (0..manifest.batch.tasks.len() as u32)
            .any(|task| dir.join(manifest.batch.folder()).join(layout::journal(task)).exists())
    };
    manifests.sort_by_cached_key(|manifest| (manifest.batch.number, !has_journal(manifest)));
    manifests.dedup_by_key(|manifest| manifest.batch.number);

    let mut generations: HashMap<Slot, u32> = HashMap::new();
    for attempt in manifests.iter().flat_map(|manifest| manifest.attempts.iter()) {
        generations.insert(attempt.slot, attempt.generation);
    }
    let (mut changes, mut keys) = (Vec::new(), Vec::new());
    for manifest in manifests {
        let batch = &manifest.batch;
        changes.push(Change::Batch(batch.clone()));
        // Logs are moved into a step's folder, or archived, only once all of it has come back.
        let is_here = |attempt: &Attempt| {
            dir.join(batch.step_dir(attempt.id.step)).join("stdout").exists()
                || dir.join(archive::path(batch, attempt.task)).exists()
        };
        let restore = |attempt: Attempt| {
            let superseded = attempt.generation < generations[&attempt.slot];
            Change::Attempt(Attempt {
                superseded,
                // Reading the later runs will tell whether one of them has replaced it.
                stands_in: superseded && attempt.slot.is_run(),
                // The next `run` brings it back if it is the last that fits what the site has.
                stale: superseded.then(|| "to be done again".into()),
                fetched: batch.workplace.is_some() && is_here(&attempt),
                ..attempt
            })
        };
        changes.extend(manifest.attempts.iter().cloned().map(restore));
        keys.extend(manifest.keys);
    }
    let partial = tempfile::Builder::new().prefix(".database").tempdir_in(dir).on("write in", dir)?;
    let (made, path) = (partial.path().join(DATABASE), dir.join(DATABASE));
    let store = Store::create(&made).await?;
    store
        .write(Writes {
            changes: &changes,
            keys: &keys,
            settings: &[(STUDY, Some(stored.json()))],
            ..Writes::default()
        })
        .await?;
    store.close().await?;
    if path.metadata().is_ok_and(|metadata| metadata.len() > 0) {
        // Another process was quicker.
        return Ok(());
    }
    // The journal of the database that is gone would be played back onto this one.
    let _ = std::fs::remove_file(dir.join(format!("{DATABASE}-journal")));
    std::fs::rename(&made, &path).on("write", &path)
}
