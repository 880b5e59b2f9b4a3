//! A study on one site, with all its history. This file opens it and commits changes to it.

mod access;
pub mod commands;
pub mod driver;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::decide::repeats::Repeats;
use crate::decide::standing::Standings;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::ledger::{AttemptId, Change, Ledger};
use crate::model::measure::Reading;
use crate::model::records::Record;
use crate::model::step::Slot;
use crate::paths::take_new_folder;
use crate::plan::Plan;
use crate::readings::outputs::Outputs;
use crate::results::selection::Selection;
use crate::results::{StoredCampaign, repeats};
use crate::snapshot::freeze;
use crate::stale;
use crate::store::archive::StepFiles;
use crate::store::manifest::KeyRecord;
use crate::store::study::StoredStudy;
use crate::store::{NO_CACHES, STUDY, Store, Writes};
use crate::study::ResolvedStudy;
use crate::transport::Site;
use access::Access;

pub struct Campaign {
    pub dir: PathBuf,
    pub stored: StoredStudy,
    pub plan: Plan,
    pub site: Site,
    pub ledger: Ledger,
    store: Store,
    /// The key under which runs are read.
    analysis: Digest,
    access: Access,
    /// Each point's index, by its key.
    points: HashMap<Digest, u32>,
    files: StepFiles,
    /// The records that were seen without the lease.
    unstored: HashMap<AttemptId, Record>,
    /// What the steps use, as of the last look. Only `run` and `resume` look.
    review: stale::Review,
    /// Checkouts from git, which must stay until the study is stored.
    checkouts: Vec<tempfile::TempDir>,
}

fn points_by_key(plan: &Plan) -> HashMap<Digest, u32> {
    plan.graph.point_keys.iter().copied().zip(0..).collect()
}

impl Campaign {
    /// Opens it with the stored study, whatever was edited since.
    async fn open(dir: &Path, access: Access) -> Result<Self> {
        let store = Store::open(dir).await?;
        let mut stored = store.study().await?;
        let was_migrated = stored.migrate()?;
        let campaign = Self::assemble(ResolvedStudy::of_stored(dir, stored)?, store, access).await?;
        if let Some(writable) = campaign.writable() {
            if was_migrated {
                campaign.stored.write_copy(dir)?;
                let settings = &[(STUDY, Some(campaign.stored.json()))];
                writable.write(Writes { settings, ..Writes::default() }).await?;
            }
            if !campaign.store.has_outline().await? {
                writable
                    .write(Writes { outline: Some(&campaign.plan.outline()?), ..Writes::default() })
                    .await?;
            }
        }
        Ok(campaign)
    }

    async fn assemble(study: ResolvedStudy, mut store: Store, access: Access) -> Result<Self> {
        let ResolvedStudy { dir, stored, plan, site } = study;
        if let Access::Exclusive(_) = access {
            store.upgrade().await?;
        }
        Ok(Self {
            ledger: store.ledger().await?,
            analysis: plan.analysis_key(),
            points: points_by_key(&plan),
            files: StepFiles::new(&dir),
            unstored: HashMap::new(),
            review: stale::Review::default(),
            checkouts: Vec::new(),
            dir,
            stored,
            plan,
            site,
            store,
            access,
        })
    }

    /// The study's copy comes first: with it alone the folder is a campaign that has run nothing.
    async fn create(study: ResolvedStudy) -> Result<Self> {
        let dir = study.dir.clone();
        let lease = take_new_folder(&dir, "run").await?;
        let mut from_here = study.plan.pins.kept().into_iter().filter(|bundle| !bundle.on_site);
        from_here.try_for_each(|bundle| freeze::freeze(bundle, &dir))?;
        study.stored.write_copy(&dir)?;
        let mut campaign = Self::assemble(study, Store::open(&dir).await?, Access::Exclusive(lease)).await?;
        campaign.keep_copies().await?;
        campaign.store_study().await.map(|()| campaign)
    }

    /// Makes this the study that `resume` and `results` use, once its files are safe from edits.
    async fn store_study(&mut self) -> Result<()> {
        let writable = self.must_be_writable()?;
        let text = self.stored.json();
        let is_edited = self.store.study().await?.json() != text;
        if is_edited {
            self.keep_copies().await?;
            self.stored.write_copy(&self.dir)?;
        }
        if is_edited || !self.store.has_outline().await? {
            let settings = [&[(STUDY, Some(text))], &NO_CACHES[..]].concat();
            let outline = self.plan.outline()?;
            writable
                .write(Writes { settings: &settings, outline: Some(&outline), ..Writes::default() })
                .await?;
        }
        Ok(())
    }

    async fn workplace(&self) -> Result<Option<String>> {
        self.site.workplace(&self.stored.folder_on_site(&self.plan.study.name)).await
    }

    fn point_of(&self, slot: Slot) -> Option<u32> {
        self.points.get(&slot.key).copied()
    }

    /// Whether the study still has this step, or an edit has removed it.
    fn step_exists(&self) -> impl Fn(Slot) -> bool {
        let prerequisites: HashSet<Digest> =
            self.plan.graph.prerequisites.iter().map(|step| step.key).collect();
        move |slot| self.points.contains_key(&slot.key) || prerequisites.contains(&slot.key)
    }

    fn standings(&self) -> Standings<'_> {
        Standings::new(&self.plan.graph, &self.ledger, self.analysis)
    }

    /// How many repeats each point should have.
    pub async fn repeats(&self) -> Result<Repeats> {
        self.repeats_for(&self.ledger, &|_| true).await
    }

    /// The same by another ledger. Under `stop_below`, a size waits only for the runs that `will_run`.
    async fn repeats_for(&self, ledger: &Ledger, will_run: &dyn Fn(Slot) -> bool) -> Result<Repeats> {
        repeats_of(&self.plan, ledger, Some((&self.store, &self.files)), will_run).await
    }

    /// How many runs in the results are from before a `--redo` that has yet to succeed.
    pub fn stand_ins(&self, repeats: &[u32]) -> usize {
        self.plan
            .graph
            .runs(repeats)
            .filter_map(|(_, slot)| self.ledger.stand_in(slot, self.analysis))
            .count()
    }

    /// The runs that `--only` selects, if it was given.
    fn select(&self, only: Option<&str>) -> Result<Option<HashSet<Slot>>> {
        let only = Selection::parse("--only", only, &self.plan.names_of_points())?;
        only.map(|only| only.slots(&self.plan, &self.ledger, self.analysis)).transpose()
    }

    fn step_dir(&self, id: AttemptId) -> PathBuf {
        self.files.dir(&self.ledger, id)
    }

    fn outputs(&self, id: AttemptId) -> Outputs {
        self.files.outputs(&self.ledger, id)
    }

    async fn commit(&mut self, changes: Vec<Change>) -> Result<()> {
        self.commit_with(changes, Vec::new(), &[]).await
    }

    /// Applies the changes to the ledger. With the lease they are first stored, in one transaction with the rest.
    async fn commit_with(
        &mut self,
        changes: Vec<Change>,
        keys: Vec<KeyRecord>,
        readings: &[(AttemptId, Reading)],
    ) -> Result<()> {
        match self.writable() {
            _ if changes.is_empty() => {}
            Some(writable) => {
                let readings = Some((self.analysis, readings));
                writable
                    .write(Writes {
                        changes: &changes,
                        keys: &keys,
                        readings,
                        settings: &NO_CACHES,
                        outline: None,
                    })
                    .await?;
            }
            None => {
                for change in &changes {
                    if let Change::Record(id, record) = change {
                        self.unstored.insert(*id, (**record).clone());
                    }
                }
            }
        }
        // The ledger can then grow into the memory that the keys took.
        drop(keys);
        self.ledger.apply(changes);
        Ok(())
    }
}

/// Only `stop_below` takes an outline and all values, which are costly in a large campaign.
async fn repeats_of(
    plan: &Plan,
    ledger: &Ledger,
    stored: Option<(&Store, &StepFiles)>,
    will_run: &dyn Fn(Slot) -> bool,
) -> Result<Repeats> {
    match stored {
        Some((store, files)) if plan.has_stop_below() => {
            StoredCampaign { outline: &plan.outline()?, graph: &plan.graph, store, ledger, files }
                .repeats(will_run)
                .await
        }
        _ => {
            repeats::wanted(
                &plan.graph,
                &plan.questions(),
                ledger,
                plan.analysis_key(),
                stored.map(|it| it.0),
            )
            .await
        }
    }
}
