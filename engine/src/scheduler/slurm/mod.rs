//! Slurm as a scheduler. Its replies are read as delimited text, since the JSON changes with every release.

mod limits;
mod options;
mod replies;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;

use super::{JobRequest, Listing, Scheduler};
use crate::error::{Result, SourceFile};
use crate::job::script;
use crate::model::allocation::{Allocation, Limits};
use crate::model::ledger::Batch;
use crate::model::observation::{Ending, Listed, Submission};
use crate::spec::site::{JOB_OPTIONS, SchedulerRules};
use crate::transport::{Reply, Script, Site};
use limits::ClusterLimits;
use options::Sbatch;

static RULES: SchedulerRules = SchedulerRules {
    name: "slurm",
    is_a_site: true,
    title: "Slurm",
    launcher: "srun",
    options: &JOB_OPTIONS,
    check_argument: options::check,
};

pub struct Slurm;

fn new_script() -> Script {
    Script::new(&[include_str!("../../../../templates/schedulers/slurm/driver.sh")])
}

#[async_trait(?Send)]
impl Scheduler for Slurm {
    fn rules(&self) -> &'static SchedulerRules {
        &RULES
    }

    fn job_functions(&self) -> &'static str {
        include_str!("../../../../templates/schedulers/slurm/job.sh")
    }

    fn header(&self, allocation: &Allocation, own: Option<&Arc<SourceFile>>) -> Result<String> {
        let directives = Sbatch(allocation).directives();
        let Some(file) = own else {
            return Ok(directives.iter().map(|directive| format!("#SBATCH {directive}\n")).collect());
        };
        let header = script::own_header(file, allocation, &directives, options::quoted)?;
        for word in options::stated_in(&header) {
            let place = file.whole().narrowed(word.split('=').next().unwrap_or_default());
            options::refuse_ours(&word).map_err(|error| error.at(&place))?;
        }
        Ok(header)
    }

    fn submission(&self, site: &Site, request: &JobRequest<'_>) -> Script {
        let (batch, sbatch) = (request.batch, Sbatch(request.allocation));
        let folder = site.batch_folder(batch);
        // These are arguments, because SBATCH_* variables beat the header. Requeueing would run a script again
        // in the same folders, so retries are ours.
        let mut words =
            ["--parsable", "--no-requeue", "--open-mode=append", "--chdir=/"].map(str::to_owned).to_vec();
        words.push(format!("--job-name={}", batch.token));
        words.push(format!("--array=0-{}", batch.tasks.len().saturating_sub(1)));
        words.push(format!("--output={}/log.%a", folder.replace('%', "%%")));
        if !request.after.is_empty() {
            words.push(format!("--dependency=afterany:{}", request.after.join(":")));
        }
        words.extend(sbatch.arguments_beside(request.header));
        words.push(format!("{folder}/job.sh"));
        new_script().call("unset", sbatch.overriding_variables()).call("sbatch", words)
    }

    fn read_submission(&self, reply: &Reply) -> Submission {
        replies::submission(reply)
    }

    /// One call for all jobs.
    async fn list(&self, site: &Site, open: &[&Batch]) -> Result<Listing> {
        let script = new_script()
            .call("sr_find_users", open.iter().map(|batch| site.batch_folder(batch)))
            .call("sr_for_users", ["squeue", "-a", "-r", "-h", "-t", "all", "-o", "%F|%K|%T|%r|%j"]);
        Ok(replies::queue(&site.ask("ask Slurm for the queue", &script).await?.text()))
    }

    /// The name must match too, because Slurm can reuse an id. scancel also complains of a job that has just ended.
    async fn cancel(
        &self,
        site: &Site,
        batch: &Batch,
        tasks: &[(&str, u32)],
        only_waiting: bool,
    ) -> Result<()> {
        let mut words = vec!["--quiet".to_owned(), format!("--name={}", batch.token)];
        words.extend(only_waiting.then(|| "--state=PENDING".to_owned()));
        words.extend(tasks.iter().map(|(job, task)| format!("{job}_{task}")));
        site.run("cancel jobs", &new_script().call("scancel", words)).await.map(drop)
    }

    fn job_name(&self, listed: &Listed) -> String {
        format!("{}_{}", listed.job, listed.task)
    }

    fn ending_in_log(&self, log: &str) -> Option<Ending> {
        replies::ending_in_log(log)
    }

    /// There are none where there is no accounting.
    async fn past_endings(&self, site: &Site, jobs: &[&str]) -> Result<BTreeMap<(String, u32), Ending>> {
        let script = new_script()
            .call("sr_in_full", ["sacct", "-nXP", "-o", "JobID,State,JobName", "-j", &jobs.join(",")]);
        Ok(replies::accounts(&site.run("ask how jobs ended", &script).await?.text()))
    }

    async fn limits(&self, site: &Site) -> Result<Rc<dyn Limits>> {
        let reply = site.ask("reach Slurm", &new_script().call("sr_read_limits", [""; 0])).await?;
        Ok(Rc::new(ClusterLimits::parse(&reply.text())))
    }
}
