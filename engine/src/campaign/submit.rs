//! Submitting due work: commit the intent, put the files on the site, submit, commit the answer.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::drive::Options;
use super::staging::Stage;
use super::{Campaign, moved};
use crate::decide::packing::{self, BatchPlan};
use crate::decide::ready::{self, Due, RunRequest};
use crate::error::{Error, OnDisk, Result};
use crate::job::timer;
use crate::model::files::Bundle;
use crate::model::ledger::{Attempt, Batch, Change, Ledger, Slot, Task};
use crate::model::observation::Submission;
use crate::model::state::State;
use crate::plan::Plan;
use crate::scheduler::slurm::limits::Limits;
use crate::scheduler::{direct, slurm};
use crate::snapshot::{freeze, on_site};
use crate::transport::{Site, files};

/// After this many submissions in a row with no clear answer, the site counts as unreachable.
const MAX_UNANSWERED: u32 = 6;
/// Under `archive`, the most runs in one job on a direct site. A job's folders are packed only once it has ended.
const MAX_UNARCHIVED: usize = 2000;

#[derive(Default)]
pub struct Submitter {
    pub limits: Limits,
    pub lanes: u32,
    pub max_fails: Option<u32>,
    /// Nobody will be there to submit later what is held back now.
    pub detach: bool,
    /// The user's jobs in the queue, as far as we know.
    pub queued_jobs: usize,
    /// What a limit that Slurm did not tell us about has been found to allow in one array.
    learned_size: Option<usize>,
    unanswered: u32,
    is_prepared: bool,
}

#[derive(Default)]
pub struct Submitted {
    pub batches: usize,
    /// Runs that are due but not queued.
    pub held_back: usize,
    /// The limit that held them back. Without one, they wait for a build that no job can wait for, or for an archive.
    pub limit: Option<String>,
    /// The last submission got no clear answer, so nothing more was tried.
    pub is_in_doubt: bool,
    pub remarks: Vec<String>,
}

impl Submitter {
    pub fn new(limits: Limits, options: &Options) -> Self {
        let Options { detach, jobs: lanes, max_fails } = *options;
        Self { limits, lanes, max_fails, detach, ..Self::default() }
    }

    pub async fn submit_due(&mut self, campaign: &mut Campaign, wishes: &RunRequest) -> Result<Submitted> {
        let mut outcome = Submitted::default();
        let mut due = ready::due(&campaign.plan, &campaign.ledger, wishes, campaign.stored.seed)?;
        if due.runs.is_empty() {
            return Ok(outcome);
        }
        let workplace = campaign.workplace().await?;
        if !self.is_prepared {
            self.prepare(campaign, workplace.as_deref()).await?;
        }
        let vanished =
            vanished_builds(&campaign.plan, &campaign.ledger, &campaign.site, &due, workplace.as_deref())
                .await?;
        if !vanished.is_empty() {
            campaign.commit(vanished).await?;
            due = ready::due(&campaign.plan, &campaign.ledger, wishes, campaign.stored.seed)?;
        }
        outcome.held_back = due.runs.len();
        for proposal in packing::pack(&campaign.plan, due.builds, &self.limits)? {
            self.submit_within_limits(campaign, proposal, workplace.as_deref(), &mut outcome).await?;
        }
        let stage = self.stage(campaign, workplace.as_deref());
        due.runs.retain(|work| stage.can_follow_build(work));
        let site = &campaign.plan.study.site;
        if site.archive && site.slurm.is_none() && !self.detach {
            due.runs.truncate(
                MAX_UNARCHIVED.saturating_sub(
                    campaign.ledger.live().filter(|attempt| !attempt.slot.is_build()).count(),
                ),
            );
        }
        for proposal in packing::pack(&campaign.plan, due.runs, &self.limits)? {
            self.submit_within_limits(campaign, proposal, workplace.as_deref(), &mut outcome).await?;
        }
        Ok(outcome)
    }

    fn stage<'a>(&self, campaign: &'a Campaign, workplace: Option<&'a str>) -> Stage<'a> {
        let Campaign { plan, ledger, site, stored, .. } = campaign;
        Stage {
            plan,
            ledger,
            site,
            campaign_id: &stored.id,
            workplace,
            lanes: self.lanes,
            max_fails: self.max_fails,
        }
    }

    /// Sources, inputs and plugins go to the site once, by digest.
    async fn prepare(&mut self, campaign: &Campaign, workplace: Option<&str>) -> Result<()> {
        let plan = &campaign.plan;
        if plan.study.site.slurm.is_some() && self.limits.version.is_empty() {
            self.limits = Limits::read(&campaign.site).await?;
        }
        let bundles: Vec<&Bundle> = plan
            .pins
            .kept()
            .into_iter()
            .chain(plan.plugins.values().map(|(plugin, _)| &plugin.files))
            .chain([&*timer::SOURCE])
            .collect();
        bundles.iter().try_for_each(|bundle| freeze::freeze(bundle, &campaign.dir))?;
        if let Some(root) = workplace {
            let folders: BTreeSet<String> =
                bundles.iter().filter(|bundle| !bundle.on_site).map(|bundle| bundle.folder()).collect();
            let missing = files::missing(&campaign.site, root, &Vec::from_iter(folders)).await?;
            if !missing.is_empty() {
                files::upload(&campaign.site, root, &missing, &[]).await?;
            }
        }
        if plan.study.site.slurm.is_some() {
            campaign.site.run(&timer::build_script(&campaign.site.root(workplace))).await?;
        }
        if let Some(input) = plan.study.run.inputs.iter().find(|input| input.location.remote) {
            on_site::stamp_inputs(
                &campaign.site,
                &plan.pins,
                &campaign.site.root(workplace),
                &input.location.path.place,
            )
            .await?;
        }
        self.is_prepared = true;
        Ok(())
    }

    /// How many more jobs may be queued, and the limit that says so.
    fn room(&self, campaign: &Campaign, proposal: &BatchPlan) -> Option<(usize, String)> {
        let (allocation, slurm) =
            proposal.allocation.as_ref().zip(campaign.plan.study.site.slurm.as_ref())?;
        let ours = campaign
            .ledger
            .open_tasks()
            .filter(|(batch, _)| campaign.ledger.batches[batch].under_slurm)
            .count();
        let own_limit =
            slurm.max_jobs.map(|most| ((most as usize).saturating_sub(ours), format!("max_jobs = {most}")));
        let slurms = self.limits.most_submitted(allocation).map(|most| {
            (most.saturating_sub(self.queued_jobs), format!("Slurm's limit of {most} submitted jobs"))
        });
        own_limit.into_iter().chain(slurms).min()
    }

    async fn submit_within_limits(
        &mut self,
        campaign: &mut Campaign,
        mut proposal: BatchPlan,
        workplace: Option<&str>,
        outcome: &mut Submitted,
    ) -> Result<()> {
        while !proposal.packs.is_empty() && outcome.limit.is_none() && !outcome.is_in_doubt {
            let room = self.room(campaign, &proposal);
            let size = [room.as_ref().map(|room| room.0), self.learned_size]
                .into_iter()
                .flatten()
                .fold(proposal.packs.len(), usize::min);
            if size == 0 {
                outcome.limit = room.map(|room| room.1);
                break;
            }
            let part = BatchPlan {
                allocation: proposal.allocation.clone(),
                packs: proposal.packs.drain(..size).collect(),
            };
            match self.submit(campaign, &part, workplace).await? {
                Submission::Refused(why) if part.allocation.is_none() => {
                    return Err(Error::input(format!("site {} cannot run jobs: {why}", campaign.site.name))
                        .help("put a newer bash first on its PATH, or choose another --site"));
                }
                Submission::Refused(why) => {
                    return Err(Error::input(format!("Slurm refused a job:\n{why}"))
                        .help("mend the site's keys, and `run` again"));
                }
                Submission::Deferred(why) => {
                    // Every task counts against the limit, so the same array would be refused for ever.
                    self.learned_size = Some(size.div_ceil(2));
                    proposal.packs.splice(..0, part.packs);
                    outcome.limit = (size == 1).then(|| {
                        format!("Slurm's submit limit ({})", why.lines().next().unwrap_or_default())
                    });
                    continue;
                }
                Submission::Accepted(_, remark) => {
                    self.unanswered = 0;
                    outcome.remarks.extend((!remark.is_empty()).then_some(remark));
                }
                Submission::Unknown(why) => {
                    self.unanswered += 1;
                    if self.unanswered >= MAX_UNANSWERED {
                        return Err(Error::unavailable(format!(
                            "submitting to site {} keeps failing: {why}",
                            campaign.site.name
                        )));
                    }
                    outcome.remarks.extend((!why.is_empty()).then(|| {
                        format!("a submission may not have landed, so the queue will be asked: {why}")
                    }));
                    outcome.is_in_doubt = true;
                }
            }
            self.queued_jobs += size;
            outcome.batches += 1;
            outcome.held_back -= part.work().filter(|work| !work.slot.is_build()).count();
        }
        Ok(())
    }

    async fn submit(
        &self,
        campaign: &mut Campaign,
        proposal: &BatchPlan,
        workplace: Option<&str>,
    ) -> Result<Submission> {
        let stage = self.stage(campaign, workplace);
        let staged = stage.stage(proposal)?;
        let command = staged.command.clone();
        let (batch, ids): (Batch, Vec<_>) =
            (staged.batch.clone(), staged.attempts.iter().map(|attempt| attempt.id).collect());
        let dirs: Vec<String> = ids.iter().map(|id| batch.step_dir(id.step)).collect();
        // This takes as long as writing the steps and committing them, so it goes on beside both.
        let here: Vec<PathBuf> =
            dirs.iter().filter(|_| workplace.is_none()).map(|dir| campaign.dir.join(dir)).collect();
        let making_folders = tokio::task::spawn_blocking(move || {
            here.iter().try_for_each(|dir| std::fs::create_dir_all(dir).on("create", dir))
        });
        let manifest = stage.write(staged, proposal)?;
        let intent = [Change::Batch(manifest.batch)]
            .into_iter()
            .chain(manifest.attempts.into_iter().map(Change::Attempt));
        campaign.commit_with(intent.collect(), &manifest.subjects, &[]).await?;

        making_folders
            .await
            .map_err(|cause| Error::unavailable(format!("cannot create the steps' folders: {cause}")))??;
        if let Some(root) = workplace {
            files::upload(&campaign.site, root, &[batch.folder()], &dirs).await?;
        }
        let submission = match &proposal.allocation {
            Some(allocation) => slurm::submit(&campaign.site, allocation, &command).await,
            None => direct::submit(&campaign.site, &batch).await,
        };
        match &submission {
            Submission::Accepted(job, _) => {
                campaign.commit(vec![Change::Batch(Batch { job: Some(job.clone()), ..batch })]).await?
            }
            Submission::Deferred(_) | Submission::Refused(_) => {
                let tasks = batch.tasks.iter().map(|task| Task { closed: true, ..task.clone() }).collect();
                let folders = [batch.folder(), batch.steps_folder()];
                campaign
                    .commit(
                        ids.into_iter()
                            .map(Change::Release)
                            .chain([Change::Batch(Batch { tasks, ..batch })])
                            .collect(),
                    )
                    .await?;
                folders.iter().for_each(|folder| drop(std::fs::remove_dir_all(campaign.dir.join(folder))));
            }
            Submission::Unknown(_) => {}
        }
        Ok(submission)
    }
}

/// A scratch folder gets purged, `clean` removes builds, and a move breaks some. Sets aside those that due runs
/// still need, so that they are made again.
pub async fn vanished_builds(
    plan: &Plan,
    ledger: &Ledger,
    site: &Site,
    due: &Due,
    workplace: Option<&str>,
) -> Result<Vec<Change>> {
    let needed: BTreeSet<u32> =
        due.runs.iter().filter_map(|work| plan.graph.prerequisite(work.index)).collect();
    let slots = needed.into_iter().map(|build| Slot::build(plan.build_keys[build as usize]));
    let built: Vec<&Attempt> = slots
        .filter_map(|slot| ledger.counting(slot))
        .filter(|attempt| attempt.state == State::Succeeded)
        .collect();
    let proofs = |attempt: &Attempt| [format!("{}.built", ledger.dir(attempt.id)), ledger.dir(attempt.id)];
    let root = site.root(workplace);
    let missing =
        files::missing(site, &root, &built.iter().flat_map(|attempt| proofs(attempt)).collect::<Vec<_>>())
            .await?;
    let vanished = built.into_iter().filter(|attempt| {
        proofs(attempt).iter().any(|path| missing.contains(path))
            || moved::is_tied_to_old_place(attempt, ledger, site, &root)
    });
    Ok(vanished
        .flat_map(|attempt| ledger.current(attempt.slot))
        .map(|attempt| Change::Attempt(Attempt { superseded: true, ..attempt.clone() }))
        .collect())
}
