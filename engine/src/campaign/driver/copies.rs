//! The copies of sources, inputs, plugins and programs: keeping them whole and private, here and on the site.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::campaign::Campaign;
use crate::error::{Error, Result};
use crate::model::files::{Bundle, Pin};
use crate::paths::shown;
use crate::snapshot::resolve::Resolver;
use crate::snapshot::{freeze, on_site, privacy};
use crate::store::layout;
use crate::study::copies::bundles;
use crate::study::never_in_a_source;
use crate::transport::files;

impl Campaign {
    /// Makes the copies that are missing or not whole, each where its originals are.
    pub async fn keep_copies(&self) -> Result<()> {
        let mut lacking = BTreeMap::new();
        let mut on_the_site = BTreeMap::new();
        for (folder, bundle) in bundles(&self.plan) {
            if !freeze::is_frozen(bundle, &self.dir)? {
                if bundle.on_site { &mut on_the_site } else { &mut lacking }.insert(folder, bundle);
            }
        }
        if !on_the_site.is_empty() {
            let workplace = self.workplace().await?;
            let mut broken = Vec::from_iter(on_the_site.keys().cloned());
            if let Some(root) = &workplace {
                broken = files::broken(&self.site, root, &broken).await?;
                if !broken.is_empty() {
                    self.send(root, broken.iter().map(|folder| layout::built_mark(folder))).await?;
                    broken = files::broken(&self.site, root, &broken).await?;
                }
            }
            lacking.extend(broken.iter().filter_map(|folder| on_the_site.remove_entry(folder)));
        }
        let (fresh, stored): (Vec<&Bundle>, Vec<&Bundle>) =
            lacking.into_values().partition(|bundle| bundle.knows_its_originals());
        self.freeze(&fresh).await?;
        self.freeze_again(stored.iter().map(|bundle| bundle.folder()).collect()).await
    }

    /// Sends the copies that a site's own folder lacks, or of which it has lost files.
    pub async fn send_copies(&self, root: &str) -> Result<()> {
        let from_here = bundles(&self.plan).into_iter().filter(|(_, bundle)| !bundle.on_site);
        let broken = files::broken(&self.site, root, &Vec::from_iter(from_here.map(|it| it.0))).await?;
        if broken.is_empty() {
            return privacy::close_workplace(&self.site, root).await;
        }
        self.send(root, broken.into_iter().flat_map(|folder| [layout::built_mark(&folder), folder])).await
    }

    async fn send(&self, root: &str, paths: impl Iterator<Item = String>) -> Result<()> {
        privacy::close_workplace(&self.site, root).await?;
        files::upload(&self.site, root, &Vec::from_iter(paths), &[]).await
    }

    async fn freeze(&self, bundles: &[&Bundle]) -> Result<()> {
        let (there, here): (Vec<&Bundle>, Vec<&Bundle>) = bundles.iter().partition(|bundle| bundle.on_site);
        here.into_iter().try_for_each(|bundle| freeze::freeze(bundle, &self.dir))?;
        if there.is_empty() {
            return Ok(());
        }
        on_site::freeze(&self.site, &there, &self.site.root(self.workplace().await?.as_deref())).await
    }

    /// Makes these copies from originals that an earlier process listed. Those must still be the same.
    async fn freeze_again(&self, mut folders: BTreeSet<String>) -> Result<()> {
        if folders.is_empty() {
            return Ok(());
        }
        let draft = self.stored.draft(self.stored.parse()?)?;
        let spec_dir = self.stored.spec_dir(&self.dir);
        let mut resolver = Resolver {
            study: draft.first_study(),
            spec_dir: &spec_dir,
            never: never_in_a_source(&self.stored, draft.first_study(), &spec_dir, &self.dir)?,
            previous: Some(&self.stored.pins),
            has_copies: false,
            checkouts: Vec::new(),
        };
        for (request, place) in draft.requests()? {
            let lacking = |pin: &Pin, folders: &BTreeSet<String>| {
                pin.kept().iter().any(|bundle| folders.contains(&bundle.folder()))
            };
            let Some(pin) = self.stored.pins.0.get(&request).filter(|pin| lacking(pin, &folders)) else {
                continue;
            };
            let found = resolver.resolve([(request, place.clone())].into(), &self.site).await?;
            let mut same = found.kept();
            same.retain(|bundle| folders.remove(&bundle.folder()));
            self.freeze(&same).await?;
            if lacking(pin, &folders) {
                return Err(cannot_be_made_again(&self.dir).at(&place));
            }
        }
        if folders.is_empty() { Ok(()) } else { Err(cannot_be_made_again(&self.dir)) }
    }
}

fn cannot_be_made_again(dir: &Path) -> Error {
    Error::input(format!(
        "a copy that {} needs has lost files, and its original has changed since",
        shown(dir)
    ))
    .help("put the original back, or `scalerun run` the spec to measure with the new one")
}
