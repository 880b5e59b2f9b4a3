//! The scheduler of a machine that has none: a batch is one detached process, known by its id and start time.

use std::fmt::Write;

use crate::error::Result;
use crate::model::ledger::Batch;
use crate::model::observation::{Listed, Phase, Submission};
use crate::transport::Site;

const FUNCTIONS: &str = include_str!("../../../../templates/site/direct.sh");
/// What `sr_launch` returns on a machine that cannot run steps.
const UNFIT: i32 = 78;

pub fn submit_command(site: &Site, batch: &Batch) -> String {
    format!("sr_launch {}", site.batch_folder(batch))
}

pub async fn submit(site: &Site, batch: &Batch) -> Submission {
    match site.run(&format!("{FUNCTIONS}\n{}", submit_command(site, batch))).await {
        Ok(reply) if reply.status == 0 => Submission::Accepted(reply.text().trim().to_owned(), String::new()),
        Ok(reply) if reply.status == UNFIT => Submission::Refused(reply.complaint_or("its bash is too old")),
        Ok(reply) => Submission::Unknown(reply.complaint_or("the job did not start")),
        Err(error) => Submission::Unknown(error.message),
    }
}

/// For each batch its process, if it lives, or the other host on which alone that can be told.
pub async fn query(site: &Site, batches: &[&Batch]) -> Result<Vec<Result<Option<Listed>, String>>> {
    let mut script = FUNCTIONS.to_owned();
    for batch in batches {
        let _ = writeln!(script, "sr_look {}", site.batch_folder(batch));
    }
    let sighting = |line: &str| match line.split_once(' ') {
        Some(("alive", pid)) => Ok(Some(Listed { task: 0, job: pid.to_owned(), phase: Phase::Running })),
        Some(("elsewhere", host)) => Err(host.to_owned()),
        _ => Ok(None),
    };
    Ok(site.ask("look for running jobs", &script).await?.text().lines().map(sighting).collect())
}

pub async fn cancel(site: &Site, batch: &Batch) -> Result<()> {
    site.ask("stop a job", &format!("{FUNCTIONS}\nsr_terminate {}", site.batch_folder(batch))).await.map(drop)
}
