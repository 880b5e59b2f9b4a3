//! Submitting a batch: commit the intent, put the files on the site, and ask the scheduler.

use std::path::PathBuf;
use std::rc::Rc;

use super::staging::Staged;
use crate::campaign::Campaign;
use crate::decide::batch::NewBatch;
use crate::decide::turn::Event;
use crate::disk;
use crate::error::{Error, OnDisk, Result};
use crate::job::timer;
use crate::model::allocation::{Limits, NoLimits};
use crate::model::ledger::{AttemptId, Change};
use crate::model::observation::Submission;
use crate::scheduler;
use crate::snapshot::{on_site, privacy};
use crate::spec::steps::InputOrigin;
use crate::stale::vanished;
use crate::store::inherited;
use crate::transport::{Script, files};

pub struct Submitter {
    /// They are unknown until the scheduler has been asked.
    limits: Option<Rc<dyn Limits>>,
    max_fails: Option<u32>,
    has_sent_files: bool,
}

impl Submitter {
    pub fn new(limits: Option<Rc<dyn Limits>>, max_fails: Option<u32>) -> Self {
        Self { limits, max_fails, has_sent_files: false }
    }

    /// A search's new points may need sources and inputs that the site does not have yet.
    pub fn expect_new_files(&mut self) {
        self.has_sent_files = false;
    }

    pub fn known_limits(&self) -> Rc<dyn Limits> {
        self.limits.clone().unwrap_or_else(|| Rc::new(NoLimits))
    }

    /// Makes the site ready for jobs, and sees which of the `finished` prerequisites can no longer be used.
    pub async fn check(&mut self, campaign: &Campaign, finished: &[AttemptId]) -> Result<Event<'static>> {
        let (site, workplace) = (&campaign.site, campaign.workplace().await?);
        if self.limits.is_none() {
            self.limits = Some(scheduler::of(&campaign.plan)?.limits(site).await?);
        }
        // A purge may come at any time, so the copies are looked at before each round.
        campaign.keep_copies().await?;
        if let Some(root) = &workplace {
            campaign.send_copies(root).await?;
        }
        if !self.has_sent_files {
            prepare_site(campaign, workplace.as_deref()).await?;
            self.has_sent_files = true;
        }
        let vanished = vanished::among(finished, &campaign.ledger, site, workplace.as_deref()).await?;
        Ok(Event::Checked { vanished, limits: self.known_limits(), workplace })
    }

    pub async fn submit(&self, campaign: &mut Campaign, new: &NewBatch) -> Result<Submission> {
        let batch = &new.batch;
        let dirs: Vec<String> = new.attempts.iter().map(|attempt| batch.step_dir(attempt.id.step)).collect();
        let here: Vec<PathBuf> = match batch.workplace {
            None => dirs.iter().map(|dir| campaign.dir.join(dir)).collect(),
            Some(_) => Vec::new(),
        };
        let staged = Staged::new(
            &campaign.plan,
            &campaign.ledger,
            &campaign.site,
            new,
            &campaign.review.survey,
            self.max_fails,
        )?;
        // This takes as long as writing the steps and committing them, so it goes on beside both.
        let making_folders = tokio::task::spawn_blocking(move || {
            here.iter().try_for_each(|dir| std::fs::create_dir_all(dir).on("create", dir))
        });
        let (keys, submission) = (staged.write()?, staged.submission);
        campaign.commit_with(new.intent(), keys, &[]).await?;
        making_folders
            .await
            .map_err(|cause| Error::unavailable(format!("cannot create the steps' folders: {cause}")))??;
        if let Some(root) = &batch.workplace {
            files::upload(&campaign.site, root, &[batch.folder()], &dirs).await?;
        }
        Ok(match campaign.site.run("submit a job", &submission).await {
            Ok(reply) => scheduler::named(&batch.scheduler)?.read_submission(&reply),
            Err(error) => Submission::Unknown(error.message),
        })
    }
}

/// Sees to what is private, builds the timer, and notes the state of the inputs that stay where they are.
async fn prepare_site(campaign: &Campaign, workplace: Option<&str>) -> Result<()> {
    let Campaign { plan, site, .. } = campaign;
    let root = site.root(workplace);
    inherited::note(&campaign.dir)?;
    privacy::close_like_remote(site, &plan.pins, &root).await?;
    if plan.study.site.queue.is_some() {
        // Compute nodes often have no compiler.
        let script = Script::new(&[timer::FUNCTIONS]).call("sr_find_timer", [&root, &timer::SOURCE.folder()]);
        site.run("build the timer", &script).await?;
    }
    let remote_input =
        plan.studies().flat_map(|study| &study.run.inputs).find_map(|input| match &input.origin {
            InputOrigin::Path(located) if located.remote => Some(&located.path.place),
            _ => None,
        });
    match remote_input {
        Some(place) => on_site::stamp_inputs(site, &plan.pins, &root, place).await,
        None => Ok(()),
    }
}

impl Campaign {
    /// Undoes the intent and removes the files of a batch that did not land.
    pub async fn take_back(&mut self, batch: u32, changes: Vec<Change>) -> Result<()> {
        self.must_be_writable()?.release_closed(&changes).await?;
        self.commit(changes).await?;
        let batch = &self.ledger.batches[&batch];
        let _ = disk::take_away(&[batch.folder(), batch.steps_folder()].map(|folder| self.dir.join(folder)));
        Ok(())
    }
}
