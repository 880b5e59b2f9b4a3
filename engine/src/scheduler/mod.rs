//! Who starts the jobs: the interface, and the list of schedulers behind it.
//!
//! A scheduler is a folder here, a folder in templates/schedulers/, and a line in `ALL`. Nothing else names it.

mod direct;
mod gridengine;
mod pbs;
mod qsub;
pub mod request;
mod slurm;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;

use crate::error::{Error, Result, SourceFile};
use crate::model::allocation::{Allocation, ComputeNode, Limits, NoLimits};
use crate::model::ledger::Batch;
use crate::model::observation::{Ending, Listed, Submission};
use crate::plan::Plan;
use crate::spec::site::SchedulerRules;
use crate::transport::{Reply, Script, Site};

static ALL: &[&dyn Scheduler] = &[&direct::Direct, &slurm::Slurm, &pbs::Pbs, &gridengine::GridEngine];

/// What the header of a user's own job script asks for, if it has one that can be read.
pub fn read_request(script: &str) -> Option<request::JobRequest> {
    slurm::request::read(script).or_else(|| pbs::request::read(script))
}

pub fn rules() -> Vec<&'static SchedulerRules> {
    ALL.iter().map(|scheduler| scheduler.rules()).collect()
}

pub fn named(name: &str) -> Result<&'static dyn Scheduler> {
    let found = ALL.iter().copied().find(|scheduler| scheduler.rules().name == name);
    found.ok_or_else(|| Error::unknown("scheduler", name, rules().iter().map(|rules| rules.name)))
}

/// The scheduler of the plan's site.
pub fn of(plan: &Plan) -> Result<&'static dyn Scheduler> {
    named(plan.study.site.scheduler.name)
}

/// A batch that is ready on the site. Its script is `job.sh` in its folder, and task N must log to `log.N` there.
pub struct JobRequest<'a> {
    pub batch: &'a Batch,
    /// What each job asks for. It is empty on a site without a queue.
    pub allocation: &'a Allocation,
    pub header: &'a str,
    /// The ids of the jobs that must end first, with or without success.
    pub after: &'a [&'a str],
}

/// What one look at a queue shows.
#[derive(Debug, Default)]
pub struct Listing {
    /// The jobs of each batch, by the batch's token.
    pub jobs: BTreeMap<String, Vec<Listed>>,
    /// The batches that cannot be seen from here, each with the host or the account that can see it.
    pub elsewhere: BTreeMap<String, String>,
    /// How many unfinished jobs are known to count against a limit on submissions.
    pub live: usize,
}

/// What scalerun needs of a scheduler.
///
/// An error from any method means that nothing was learnt, never that a job is gone.
#[async_trait(?Send)]
pub trait Scheduler: Sync {
    fn rules(&self) -> &'static SchedulerRules;

    /// Bash that replaces the defaults of templates/job/scheduler.sh in each job.
    fn job_functions(&self) -> &'static str;

    /// The directives at the top of a job's script. `own` is the site's replacement for them.
    fn header(&self, _: &Allocation, _own: Option<&Arc<SourceFile>>) -> Result<String> {
        Ok(String::new())
    }

    /// The script that submits all of a batch's tasks under its token, by which `list` finds them even if
    /// the reply is lost.
    fn submission(&self, site: &Site, request: &JobRequest<'_>) -> Script;

    fn read_submission(&self, reply: &Reply) -> Submission;

    /// Must show every job of the `open` batches that waits or runs.
    async fn list(&self, site: &Site, open: &[&Batch]) -> Result<Listing>;

    /// Cancels `tasks`, each of which is a job's id and a task. The next look at the queue tells whether it worked.
    async fn cancel(
        &self,
        site: &Site,
        batch: &Batch,
        tasks: &[(&str, u32)],
        only_waiting: bool,
    ) -> Result<()>;

    /// Removes what `submission` left on the site for the jobs of this batch, none of which will do any more.
    async fn release(&self, _: &Site, _: &Batch) -> Result<()> {
        Ok(())
    }

    /// What users would give the scheduler's own commands to name this job.
    fn job_name(&self, listed: &Listed) -> String {
        listed.job.clone()
    }

    /// Why a job ended, from the end of its log.
    fn ending_in_log(&self, _log: &str) -> Option<Ending> {
        None
    }

    /// Why jobs ended that have left the queue, by token and task.
    async fn past_endings(&self, _: &Site, _: &[&Batch]) -> Result<BTreeMap<(String, u32), Ending>> {
        Ok(BTreeMap::new())
    }

    /// How many seconds after a job's end `past_endings` may still know nothing of it.
    fn accounting_lag(&self) -> f64 {
        0.0
    }

    /// The nodes that such a job could get. A size that is not known is left out, and one that is not `wanted` may be.
    async fn nodes(&self, _: &Site, _: &Allocation, _wanted: &[&str]) -> Result<Vec<ComputeNode>> {
        Ok(Vec::new())
    }

    async fn limits(&self, _: &Site) -> Result<Rc<dyn Limits>> {
        Ok(Rc::new(NoLimits))
    }
}

/// The numbers that `7`, `3-9` or `3-9:2` stands for, as far as `max`.
fn task_range(text: &str, max: u32) -> Option<impl Iterator<Item = u32>> {
    let (range, step) = text.split_once(':').unwrap_or((text, "1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
    Some((first..=last.min(max)).step_by(step.parse().ok().filter(|step| *step > 0)?))
}

/// How a scheduler reads this reply to a submission: the job's id, or one word for the other outcomes.
#[cfg(test)]
fn outcome(scheduler: &dyn Scheduler, status: i32, stdout: &str, stderr: &str) -> String {
    match scheduler.read_submission(&Reply { status, stdout: stdout.into(), stderr: stderr.into() }) {
        Submission::Accepted(id, _) => id,
        Submission::Deferred(_) => "deferred".to_owned(),
        Submission::Refused(_) => "refused".to_owned(),
        Submission::Unknown(_) => "unknown".to_owned(),
    }
}
