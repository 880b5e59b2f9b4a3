//! `clean`: removing the files that can be made again or no longer count. Results are in the database, and stay.

mod sharing;
mod spare;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use crate::campaign::Campaign;
use crate::campaign::access::Access;
use crate::campaign::driver::collect::Collector;
use crate::campaign::driver::watch::Watcher;
use crate::disk;
use crate::error::{Error, Result};
use crate::model::ledger::{Attempt, AttemptId};
use crate::model::step::StepKind;
use crate::readings::outputs;
use crate::store::layout;
use crate::store::lease::Lease;
use crate::transport::files;

/// What `clean` takes away.
#[derive(Default)]
pub struct Removal {
    /// How many steps of each kind lose their files.
    pub steps: BTreeMap<StepKind, usize>,
    /// How many runs of each point are among them.
    pub runs_by_point: BTreeMap<String, usize>,
    /// The copies of sources, inputs and plugins that nothing asks for.
    pub copies: usize,
    pub downloads: usize,
    /// Why something stays that would otherwise go.
    pub remarks: Vec<String>,
    /// The paths in the campaign's own folder, and in each of its folders on a site.
    here: Vec<String>,
    there: BTreeMap<String, Vec<String>>,
    /// The folders on a site that no other campaign has a part in.
    own_roots: Vec<String>,
}

/// With `is_dry_run`, it only tells what would go.
pub async fn clean(dir: &Path, is_dry_run: bool) -> Result<Removal> {
    let (campaign, lease) = open_idle(dir).await?;
    let removal = Removal::of(&campaign).await?;
    if !is_dry_run {
        // Another process may have found room for the lease meanwhile.
        let _late_lease =
            if lease.is_none() && campaign.writable().is_none() { take_lease(dir).await? } else { None };
        removal.carry_out(&campaign).await?;
    }
    Ok(removal)
}

/// Returns `None` if the lease is free but the disk has no room for it. Nobody else can then take it either.
async fn take_lease(dir: &Path) -> Result<Option<Lease>> {
    unless_out_of_room(Lease::take(dir, "clean", false).await)
}

fn unless_out_of_room<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is_out_of_room => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// On a full disk nothing can be stored, so what has happened on the site is then learnt only in memory.
/// Such a campaign does not hold the lease itself, which is returned beside it.
async fn open_idle(dir: &Path) -> Result<(Campaign, Option<Lease>)> {
    let in_use = || {
        Error::unavailable("jobs of this campaign are still using its files")
            .help("wait, or stop them with `scalerun cancel`")
    };
    let up_to_date = async {
        let mut campaign = Campaign::open(dir, Access::exclusive(dir, "clean", false).await?).await?;
        campaign.settle(&mut Watcher::default()).await?;
        if !campaign.ledger.is_idle() {
            return Err(in_use());
        }
        Collector::default().collect(&mut campaign, false).await.map(|()| campaign)
    };
    match up_to_date.await {
        Ok(campaign) => return Ok((campaign, None)),
        // A site whose disk is full tells it only by a script that fails.
        Err(error) if error.is_out_of_room || error.is_transient => {}
        Err(error) => return Err(error),
    }
    let lease = take_lease(dir).await?;
    let mut campaign = Campaign::open(dir, Access::ReadOnly).await?;
    let mut watcher = Watcher::default();
    campaign.settle(&mut watcher).await?;
    match watcher.trouble.take() {
        Some(trouble) => Err(trouble),
        // A job that the full disk ended has no last line, and cannot be fenced. So the scheduler's word must do.
        None if campaign.jobs(&watcher).is_empty() => Ok((campaign, lease)),
        None => Err(in_use()),
    }
}

/// The folders that hold the steps' folders, one for each batch.
fn steps_folders(dir: &Path) -> impl Iterator<Item = PathBuf> {
    StepKind::ALL.into_iter().flat_map(|kind| layout::children(&dir.join(kind.folder())))
}

fn names_in(dir: &Path, folder: &str) -> impl Iterator<Item = String> + use<> {
    let finished = layout::children(&dir.join(folder)).filter(|path| !disk::is_unfinished(path));
    finished.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()))
}

impl Removal {
    async fn of(campaign: &Campaign) -> Result<Self> {
        let mut removal = Self::default();
        let wanted = spare::Wanted::of(campaign, &mut removal.remarks).await;
        let rights = sharing::Rights::of(campaign, &mut removal.remarks).await?;
        removal.own_roots = rights.roots;
        let (spare, points) = spare::attempts(campaign, &wanted).await?;
        let ledger = &campaign.ledger;

        let ids = spare.iter().map(|attempt| attempt.id).filter(|id| rights.batches.contains(&id.batch));
        let mut on_site: HashSet<AttemptId> = HashSet::new();
        for (root, ids) in ledger.by_workplace(&Vec::from_iter(ids)) {
            let dirs = Vec::from_iter(ids.iter().map(|id| ledger.dir(*id)));
            let missing = files::missing(&campaign.site, root, &dirs).await?;
            on_site.extend(ids.into_iter().filter(|id| !missing.contains(&ledger.dir(*id))));
        }
        for Attempt { id, slot, .. } in spare {
            let step_dir = ledger.dir(*id);
            let paths = [layout::built_mark(&step_dir)]
                .into_iter()
                .chain(layout::listings(&step_dir))
                .chain(outputs::paths(&step_dir));
            let root = ledger.workplace(*id).filter(|_| on_site.contains(id));
            if root.is_none() && !campaign.step_dir(*id).exists() {
                continue;
            }
            removal.here.extend(paths.clone());
            if let Some(root) = root {
                removal.there.entry(root.to_owned()).or_default().extend(paths);
            }
            // Of a build or prepare step that ran elsewhere, only the logs are here.
            if slot.is_run() || root.is_some() || ledger.workplace(*id).is_none() {
                *removal.steps.entry(slot.kind).or_default() += 1;
            }
            if slot.is_run() {
                *removal
                    .runs_by_point
                    .entry(points.get(&slot.key).cloned().unwrap_or_default())
                    .or_default() += 1;
            }
        }
        removal.add_copies(campaign, &wanted);
        Ok(removal)
    }

    fn add_copies(&mut self, campaign: &Campaign, wanted: &spare::Wanted) {
        let names = names_in(&campaign.dir, layout::FILES).filter(|name| !name.ends_with(".stamp"));
        let folders = names.map(|name| format!("{}/{}", layout::FILES, name.trim_end_matches(disk::MARK)));
        let stale = BTreeSet::from_iter(folders.filter(|folder| !wanted.has_copy(folder)));
        self.copies = stale.len();
        let stale =
            Vec::from_iter(stale.into_iter().flat_map(|folder| [layout::built_mark(&folder), folder]));
        for root in &self.own_roots {
            self.there.entry(root.clone()).or_default().extend(stale.iter().cloned());
        }
        let downloads = names_in(&campaign.dir, layout::DOWNLOADS)
            .filter(|name| hex::decode(name).is_ok_and(|digest| digest.len() == 32));
        let downloads = Vec::from_iter(downloads.map(|name| format!("{}/{name}", layout::DOWNLOADS)));
        self.downloads = downloads.len();
        self.here.extend(stale.into_iter().chain(downloads).chain([layout::REPLAYS.to_owned()]));
    }

    async fn carry_out(&self, campaign: &Campaign) -> Result<()> {
        // The site comes first, since a stale copy there is known only by its mark here.
        for (root, paths) in &self.there {
            files::remove(&campaign.site, root, paths, self.own_roots.contains(root)).await?;
        }
        let dir = &campaign.dir;
        let folders = [layout::FILES, layout::DOWNLOADS].map(|folder| dir.join(folder));
        steps_folders(dir).chain(folders).try_for_each(|folder| disk::sweep(&folder))?;
        disk::take_away(&Vec::from_iter(self.here.iter().map(|path| dir.join(path))))
    }
}
