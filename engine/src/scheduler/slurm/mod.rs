//! Slurm as a scheduler. Its replies are read as delimited text, since the JSON changes with every release.

mod address;
mod cluster;
mod limits;
mod nodes;
mod options;
mod replies;
pub(super) mod request;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;

use super::{JobRequest, Listing, Scheduler};
use crate::error::{Result, SourceFile};
use crate::job::script;
use crate::model::allocation::{Allocation, ComputeNode, Limits};
use crate::model::ledger::Batch;
use crate::model::observation::{Ending, Listed, Submission};
use crate::spec::site::{ON_NODE, SchedulerRules};
use crate::transport::{Reply, Script, Site};
use address::Address;
use cluster::Cluster;
use options::Sbatch;

static RULES: SchedulerRules = SchedulerRules {
    name: "slurm",
    title: "Slurm",
    launcher: "srun",
    has_fixed_layout: false,
    options: &["partition", "account", "qos", "constraint", "reservation", ON_NODE],
    check_argument: options::check,
    split_argument: options::words_of,
};

/// What templates/schedulers/slurm/driver.sh takes for the cluster that `SBATCH_CLUSTERS` names.
const CLUSTER_FOR_NEW_JOBS: &str = "?";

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
        let log = format!("--output={}/log", folder.replace('%', "%%"));
        if request.allocation.is_single_job {
            words.push(format!("{log}.0"));
        } else {
            words.extend([format!("--array=0-{}", batch.tasks.len().saturating_sub(1)), format!("{log}.%a")]);
        }
        if !request.after.is_empty() {
            let numbers = Vec::from_iter(request.after.iter().map(|job| Address::of(job).number));
            words.push(format!("--dependency=afterany:{}", numbers.join(":")));
        }
        words.extend(sbatch.arguments_beside(request.header));
        words.push(format!("{folder}/job.sh"));
        new_script().call("sr_prepare_submission", sbatch.overriding_variables()).call("sbatch", words)
    }

    fn read_submission(&self, reply: &Reply) -> Submission {
        replies::submission(reply)
    }

    /// Asks each cluster once. A submission whose reply was lost may be on the default one, or on that for new jobs.
    async fn list(&self, site: &Site, open: &[&Batch]) -> Result<Listing> {
        let clusters = open.iter().flat_map(|batch| match &batch.job {
            Some(job) => vec![Address::of(job).cluster],
            None => vec!["", CLUSTER_FOR_NEW_JOBS],
        });
        let clusters =
            String::from_iter(BTreeSet::from_iter(clusters).into_iter().flat_map(|name| [name, ","]));
        let script =
            new_script().call("sr_find_users", open.iter().map(|batch| site.batch_folder(batch))).call(
                "sr_for_users",
                [&clusters, "squeue", "-a", "-r", "-h", "-t", "all", "-o", "%F|%K|%T|%r|%j|%o"],
            );
        Ok(replies::queue(&site.ask("ask Slurm for the queue", &script).await?.text(), open))
    }

    /// The ids come from the last look at the queue, so none is one that Slurm has reused. The status is ignored,
    /// since scancel also complains of a job that has just ended.
    async fn cancel(&self, site: &Site, _: &Batch, tasks: &[(&str, u32)], only_waiting: bool) -> Result<()> {
        let mut script = new_script();
        for tasks in tasks.chunk_by(|a, b| Address::of(a.0).cluster == Address::of(b.0).cluster) {
            let mut words =
                [Address::of(tasks[0].0).cluster, "scancel", "--quiet"].map(str::to_owned).to_vec();
            words.extend(only_waiting.then(|| "--state=PENDING".to_owned()));
            words.extend(tasks.iter().map(|(job, task)| Address::of(job).name(*task)));
            script = script.call("sr_on_cluster", words);
        }
        site.run("cancel jobs", &script).await.map(drop)
    }

    fn job_name(&self, listed: &Listed) -> String {
        Address::of(&listed.job).name(listed.task)
    }

    fn ending_in_log(&self, log: &str) -> Option<Ending> {
        replies::ending_in_log(log)
    }

    /// Nothing is learnt where there is no accounting.
    async fn past_endings(&self, site: &Site, batches: &[&Batch]) -> Result<BTreeMap<(String, u32), Ending>> {
        let (mut script, mut by_cluster) = (new_script(), BTreeMap::<&str, Vec<&str>>::new());
        for job in batches.iter().filter_map(|batch| batch.job.as_deref()).map(Address::of) {
            by_cluster.entry(job.cluster).or_default().push(job.number);
        }
        for (cluster, numbers) in by_cluster {
            let query =
                ["sr_in_full", "sacct", "-nXP", "-o", "JobID,State,JobName", "-j", &numbers.join(",")];
            script = script.call("sr_on_cluster", [cluster].into_iter().chain(query));
        }
        Ok(replies::accounts(&site.run("ask how jobs ended", &script).await?.text()))
    }

    async fn nodes(&self, site: &Site, allocation: &Allocation, wanted: &[&str]) -> Result<Vec<ComputeNode>> {
        nodes::find(site, allocation, wanted.contains(&"numa_nodes")).await
    }

    async fn limits(&self, site: &Site) -> Result<Rc<dyn Limits>> {
        let reply = site.ask("reach Slurm", &new_script().call("sr_read_limits", [""; 0])).await?;
        Ok(Rc::new(Cluster::parse(&reply.text())))
    }
}
