//! `clean`: removing the files of steps that no longer count. Results are in the database, and stay.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::Campaign;
use super::collect::Collector;
use super::watch::Watcher;
use crate::error::{Error, OnDisk, Result};
use crate::model::ledger::Attempt;
use crate::model::step::StepKind;
use crate::readings::outputs;
use crate::store::layout;
use crate::store::lease::Lease;
use crate::transport::files;

/// Returns how many steps of each kind lost their files.
pub async fn clean(dir: &Path) -> Result<BTreeMap<StepKind, usize>> {
    let mut campaign = Campaign::open(dir, Some(Lease::take(dir, "clean", false).await?)).await?;
    campaign.settle(&mut Watcher::default()).await?;
    if !campaign.ledger.is_idle() {
        let error = Error::unavailable("jobs of this campaign are still using its files");
        return Err(error.help("wait, or stop them with `scalerun cancel`"));
    }
    Collector::default().collect(&mut campaign, false).await?;

    let ledger = &campaign.ledger;
    // Builds and prepare steps are made again when a run needs them.
    let is_spare = |attempt: &&Attempt| attempt.superseded || campaign.point_of(attempt.slot).is_none();
    let has_files =
        |attempt: &&Attempt| campaign.step_dir(attempt.id).exists() || ledger.workplace(attempt.id).is_some();
    // The paths to remove in each folder on the site, and under `None` those in the campaign's own.
    let mut spare: BTreeMap<Option<&str>, Vec<String>> = BTreeMap::new();
    let mut counts = BTreeMap::new();
    for attempt in ledger.attempts.values().filter(is_spare).filter(has_files) {
        *counts.entry(attempt.slot.kind).or_default() += 1;
        let step_dir = ledger.dir(attempt.id);
        // A build's mark goes first, so that a half-removed build is never taken for a whole one.
        let paths = [layout::built_mark(&step_dir)].into_iter().chain(outputs::paths(&step_dir));
        for place in BTreeSet::from([None, ledger.workplace(attempt.id)]) {
            spare.entry(place).or_default().extend(paths.clone());
        }
    }
    let kept: BTreeSet<String> = campaign.bundles().iter().map(|bundle| bundle.folder()).collect();
    let names_in = |folder: &str| {
        layout::children(&dir.join(folder)).filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()))
    };
    let copies = names_in(layout::FILES).map(|name| format!("{}/{name}", layout::FILES));
    let stale: Vec<String> = copies.filter(|folder| !kept.contains(folder)).collect();
    let downloads = names_in(layout::DOWNLOADS)
        .filter(|name| hex::decode(name.trim_end_matches(".partial")).is_ok_and(|digest| digest.len() == 32))
        .map(|name| format!("{}/{name}", layout::DOWNLOADS));
    spare.entry(None).or_default().extend(downloads.chain([layout::REPLAYS.to_owned()]));
    spare.values_mut().for_each(|paths| paths.extend(stale.iter().cloned()));

    for (root, paths) in spare.iter().rev() {
        match root {
            Some(root) => files::remove(&campaign.site, root, paths).await?,
            None => paths.iter().try_for_each(|path| remove(&dir.join(path)))?,
        }
    }
    Ok(counts)
}

/// Removes a file or a whole folder, if it is there.
pub(super) fn remove(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => std::fs::remove_dir_all(path).on("remove", path),
        Ok(_) => std::fs::remove_file(path).on("remove", path),
        Err(_) => Ok(()),
    }
}
