//! Slurm as a scheduler: submit, query, cancel. Replies are read as delimited text, since the JSON
//! changes with every release.

pub mod limits;
pub mod options;
mod replies;

use std::collections::BTreeMap;

use crate::error::Result;
use crate::model::ledger::Batch;
use crate::model::observation::{Ending, Listed, Submission};
use crate::shell;
use crate::transport::Site;
use options::Allocation;
pub use replies::ending_in_log;

/// Variables of the caller's own job would leak into ours, and those of the query commands hide jobs.
const CLEAN_ENVIRONMENT: &str = r#"for name in "${!SLURM_@}" "${!SRUN_@}" "${!SQUEUE_@}" "${!SCANCEL_@}" "${!SACCT_@}" "${!SINFO_@}" "${!SCONTROL_@}"; do
    case $name in SLURM_CONF | SLURM_CONF_SERVER | SLURM_CLUSTERS | SLURM_JWT | SLURM_MPI_TYPE) ;; *) unset "$name" ;; esac
done
"#;

const QUEUE_FUNCTION: &str = include_str!("../../../../templates/site/queue.sh");

#[derive(Debug, Default)]
pub struct Queue {
    /// By job name.
    pub jobs: BTreeMap<String, Vec<Listed>>,
    /// The user's unfinished jobs, ours and others', as submit limits count them.
    pub live: usize,
}

/// `after` are the ids of unfinished jobs.
pub fn submit_command(
    site: &Site,
    batch: &Batch,
    allocation: &Allocation,
    header: &str,
    after: &[String],
) -> String {
    let folder = format!("{}/{}", site.root(batch.workplace.as_deref()), batch.folder());
    // As arguments, because SBATCH_* variables beat the header. Requeueing would run a script again
    // in the same folders, so retries are ours.
    let mut words = ["sbatch", "--parsable", "--no-requeue", "--open-mode=append", "--chdir=/"]
        .map(str::to_owned)
        .to_vec();
    words.push(format!("--job-name={}", batch.token));
    words.push(format!("--array=0-{}", batch.tasks.len().saturating_sub(1)));
    words.push(format!("--output={}/log.%a", folder.replace('%', "%%")));
    if !after.is_empty() {
        words.push(format!("--dependency=afterany:{}", after.join(":")));
    }
    words.extend(allocation.arguments_beside(header));
    words.push(format!("{folder}/job.sh"));
    shell::words(words)
}

pub async fn submit(site: &Site, allocation: &Allocation, command: &str) -> Submission {
    let script = format!(
        "{CLEAN_ENVIRONMENT}unset {}\n{command} </dev/null",
        allocation.overriding_variables().join(" ")
    );
    match site.run(&script).await {
        Ok(reply) => replies::submission(&reply),
        Err(error) => Submission::Unknown(error.message),
    }
}

/// One call for all jobs. Only a query that succeeds can show that a job is gone.
pub async fn query(site: &Site, open: impl Iterator<Item = &Batch>) -> Result<Queue> {
    let folders: Vec<String> = open.map(|batch| site.batch_folder(batch)).collect();
    let script = format!("{CLEAN_ENVIRONMENT}{QUEUE_FUNCTION}sr_queue {}", folders.join(" "));
    Ok(replies::queue(&site.ask("ask Slurm for the queue", &script).await?.text()))
}

/// How jobs ended that have left the queue, by name and task. Empty where there is no accounting.
pub async fn accounts(site: &Site, jobs: &[&str]) -> Result<BTreeMap<(String, u32), Ending>> {
    let script = format!(
        "{CLEAN_ENVIRONMENT}SLURM_BITSTR_LEN=0 sacct -nXP -o JobID,State,JobName -j {}",
        shell::quote(&jobs.join(","))
    );
    Ok(replies::accounts(&site.run(&script).await?.text()))
}

/// `tasks` pairs a job's id with a task. The name must match too, because Slurm can reuse an id.
pub async fn cancel(site: &Site, token: &str, tasks: &[(&str, u32)], only_waiting: bool) -> Result<()> {
    let ids = shell::words(tasks.iter().map(|(job, task)| format!("{job}_{task}")));
    let state = if only_waiting { "--state=PENDING" } else { "" };
    // scancel also complains of a job that has just ended. The next look at the queue tells.
    site.run(&format!("{CLEAN_ENVIRONMENT}scancel --quiet --name={token} {state} {ids}")).await.map(drop)
}
