//! What PBS and Grid Engine have in common: the form of qsub's options and replies, and what a job leaves in its log.

pub mod limits;
pub mod options;

use super::Scheduler;
use crate::error::{Error, Result};
use crate::model::ledger::Batch;
use crate::model::observation::{Ending, Phase, Submission};
use crate::transport::{Reply, Script, Site};

pub const DRIVER_FUNCTIONS: &str = include_str!("../../../../templates/schedulers/qsub/driver.sh");

/// How one scheduler's qsub answers.
pub struct Answers {
    /// The job's id, if this line gives one.
    pub id: fn(&str) -> Option<&str>,
    /// The words, in lower case, that tell of a limit which may lift.
    pub full: &'static [&'static str],
    /// Those that tell of a broken exchange, after which the server may have the job or not.
    pub unheard: &'static [&'static str],
}

impl Answers {
    pub fn read(&self, reply: &Reply) -> Submission {
        let text = reply.text();
        let said = reply.complaint_or(if reply.status == 0 { "" } else { text.trim() });
        let everything = format!("{text}\n{}", reply.stderr).to_lowercase();
        let mentions = |signs: &[&str]| signs.iter().any(|sign| everything.contains(sign));
        let ids: Vec<&str> = text.lines().filter_map(|line| (self.id)(line.trim())).collect();
        match (reply.status, ids.as_slice()) {
            (0, [id]) => Submission::Accepted((*id).to_owned(), said),
            // The queue will show the job under its name.
            (0, _) | (_, [_, ..]) => Submission::Unknown(reply.complaint_or(text.trim())),
            _ if mentions(self.full) => Submission::Deferred(said),
            // The last two statuses are those of a qsub that was killed.
            (status, _) if mentions(self.unheard) || said.is_empty() || status == 137 || status == 143 => {
                Submission::Unknown(reply.complaint_or(&format!("qsub ended with status {status}")))
            }
            _ => Submission::Refused(said),
        }
    }
}

/// Has `sr_list_jobs` describe the jobs of the `open` batches' owners. `script` has the scheduler's own functions, and
/// `read` returns `None` for an answer that is not whole.
pub async fn list<T>(
    scheduler: &dyn Scheduler,
    script: Script,
    site: &Site,
    open: &[&Batch],
    read: impl FnOnce(&Reply) -> Option<T>,
) -> Result<T> {
    let script = script
        .call("sr_find_users", open.iter().map(|batch| site.batch_folder(batch)))
        .call("sr_list_jobs", open.iter().filter_map(|batch| batch.job.as_deref()));
    let action = format!("ask {} for the queue", scheduler.rules().title);
    let reply = site.ask(&action, &script).await?;
    read(&reply).ok_or_else(|| {
        let why = reply.complaint_or("qstat's answer is not a whole list of jobs");
        Error::transient(format!("cannot {action} on site {}: {why}", site.name))
    })
}

pub async fn release(site: &Site, batch: &Batch) -> Result<()> {
    let script = Script::new(&[DRIVER_FUNCTIONS]).call("sr_remove_environment", [site.batch_folder(batch)]);
    site.run("remove a batch's environment", &script).await.map(drop)
}

/// Reads the lines that templates/schedulers/qsub/job.sh leaves in a job's log.
pub fn ending_in_log(log: &str) -> Option<Ending> {
    let has = |end: &str| log.lines().any(|line| line.strip_prefix("scalerun: the job ") == Some(end));
    let signs = [
        ("is complete", Ending::Completed),
        ("ran out of time", Ending::TimeLimit),
        ("was started again", Ending::Requeued),
        ("was told to end", Ending::Cancelled),
    ];
    signs.into_iter().find(|(sign, _)| has(sign)).map(|(_, ending)| ending)
}

/// Cancels those of `tasks` that a fresh listing shows under the batch's name. qdel itself can check neither that an id
/// has not been reused, nor that a job still waits.
pub async fn cancel(
    scheduler: &dyn Scheduler,
    script: Script,
    site: &Site,
    batch: &Batch,
    tasks: &[(&str, u32)],
    only_waiting: bool,
) -> Result<()> {
    // Whatever is not cancelled now is asked for again after the next look.
    let Ok(listing) = scheduler.list(site, &[batch]).await else { return Ok(()) };
    let listed = listing.jobs.get(&batch.token).into_iter().flatten();
    let names: Vec<String> = listed
        .filter(|listed| listed.is_alive() && tasks.contains(&(listed.job.as_str(), listed.task)))
        .filter(|listed| !only_waiting || matches!(listed.phase, Phase::Waiting(_)))
        .map(|listed| scheduler.job_name(listed))
        .collect();
    if !names.is_empty() {
        site.run("cancel jobs", &script.call("qdel", names)).await?;
    }
    Ok(())
}
