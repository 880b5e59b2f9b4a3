//! A campaign and its copies share one folder on the site. Each removes there only what it made itself, and nothing
//! while another is at work.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use crate::campaign::Campaign;
use crate::error::Result;
use crate::model::ledger::Batch;
use crate::store::layout::CAMPAIGNS;
use crate::store::lease;
use crate::store::manifest::{BatchManifest, Home};
use crate::store::study::StoredStudy;
use crate::transport::files;

/// What a campaign may remove on its site.
#[derive(Default)]
pub struct Rights {
    /// The numbers of the batches whose steps it may remove.
    pub batches: HashSet<u32>,
    /// The folders in which it may also remove copies and leftovers.
    pub roots: Vec<String>,
}

impl Rights {
    pub async fn of(campaign: &Campaign, remarks: &mut Vec<String>) -> Result<Self> {
        let mut by_root: BTreeMap<&str, Vec<&Batch>> = BTreeMap::new();
        for batch in campaign.ledger.batches.values() {
            if let Some(root) = &batch.workplace {
                by_root.entry(root).or_default().push(batch);
            }
        }
        let mut rights = Self::default();
        for (root, batches) in by_root {
            let known = HashSet::<String>::from_iter(batches.iter().map(|batch| batch.folder()));
            let unended = files::unended_batches(&campaign.site, root).await?;
            if let Some(batch) = unended.iter().filter(|batch| !known.contains(*batch)).min() {
                remarks.push(format!(
                    "Nothing goes in {root}, since another copy of this campaign has not ended its jobs in {batch}."
                ));
                continue;
            }
            let mut original = None;
            for batch in batches {
                match campaign.other_owner(batch) {
                    Some(owner) => original = Some(owner),
                    None => drop(rights.batches.insert(batch.number)),
                }
            }
            match original {
                Some(original) => remarks.push(format!(
                    "This campaign is a copy of {}, whose files in {root} stay.",
                    original.display()
                )),
                None => rights.roots.push(root.to_owned()),
            }
        }
        Ok(rights)
    }
}

impl Campaign {
    /// The campaign that submitted a batch, unless that is this one, here or before it was moved.
    fn other_owner(&self, batch: &Batch) -> Option<PathBuf> {
        let recorded = BatchManifest::read(&self.dir.join(batch.folder())).and_then(|manifest| manifest.home);
        // Earlier versions did not record it, and most campaigns are in the usual place.
        let Home { host, dir } = recorded.unwrap_or_else(|| Home {
            host: lease::host(),
            dir: self
                .stored
                .spec_path
                .with_file_name(CAMPAIGNS)
                .join(&self.plan.study.name)
                .join(&self.stored.site),
        });
        let is_here = |dir: &Path| dir.canonicalize().ok() == self.dir.canonicalize().ok();
        let is_still_there = || StoredStudy::read_copy(&dir).is_ok_and(|other| other.id == self.stored.id);
        // A folder on another machine cannot be seen to be gone.
        (!is_here(&dir) && (host != lease::host() || is_still_there())).then_some(dir)
    }
}
