//! What PBS and Grid Engine have in common: the form of qsub's options and replies, and what a job leaves in its log.

pub mod limits;
pub mod options;

use super::Scheduler;
use crate::error::Result;
use crate::model::ledger::Batch;
use crate::model::observation::{Ending, Phase, Submission};
use crate::transport::{Reply, Script, Site};

pub const DRIVER_FUNCTIONS: &str = include_str!("../../../../templates/schedulers/qsub/driver.sh");

/// How one scheduler's qsub answers.
pub struct Answers {
    /// The job's id, if this line gives one.
    pub id: fn(&str) -> Option<&str>,
    /// In lower case: signs of a limit that may lift, and of a server that may not have been heard.
    pub full: &'static [&'static str],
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

/// From the lines of templates/schedulers/qsub/job.sh.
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

#[cfg(test)]
pub fn outcome(answers: &Answers, status: i32, stdout: &str, stderr: &str) -> String {
    match answers.read(&Reply { status, stdout: stdout.into(), stderr: stderr.into() }) {
        Submission::Accepted(id, _) => id,
        Submission::Deferred(_) => "deferred".to_owned(),
        Submission::Refused(_) => "refused".to_owned(),
        Submission::Unknown(_) => "unknown".to_owned(),
    }
}
