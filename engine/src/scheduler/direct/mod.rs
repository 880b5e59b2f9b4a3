//! The scheduler of a machine that has none: a batch is one detached process, known by its id and start time.

use async_trait::async_trait;

use super::{JobRequest, Listing, Scheduler};
use crate::error::Result;
use crate::model::allocation::{Allocation, ComputeNode};
use crate::model::ledger::{Batch, NO_QUEUE};
use crate::model::observation::{Listed, Phase, Submission};
use crate::spec::site::SchedulerRules;
use crate::transport::{Reply, Script, Site};

const FUNCTIONS: &str = include_str!("../../../../templates/schedulers/direct/driver.sh");
/// What `sr_launch` returns on a machine that cannot run steps.
const UNFIT: i32 = 78;

static RULES: SchedulerRules = SchedulerRules {
    name: NO_QUEUE,
    title: "a direct site",
    launcher: "mpirun",
    has_fixed_layout: false,
    options: &[],
    check_argument: |_| Ok(()),
    split_argument: |item| vec![item.to_owned()],
};

pub struct Direct;

#[async_trait(?Send)]
impl Scheduler for Direct {
    fn rules(&self) -> &'static SchedulerRules {
        &RULES
    }

    fn job_functions(&self) -> &'static str {
        include_str!("../../../../templates/schedulers/direct/job.sh")
    }

    async fn nodes(&self, site: &Site, _: &Allocation, _: &[&str]) -> Result<Vec<ComputeNode>> {
        let script = Script::new(&[include_str!("../../../../templates/site/machine.sh")])
            .call("sr_print_machine", [""; 0]);
        let reply = site.ask("ask for the machine's size", &script).await?;
        let text = reply.text();
        let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        let sizes = ["cores", "cpus", "sockets", "numa_nodes", "memory", "gpus"]
            .map(|name| Some((name, field(name)?.parse().ok()?)));
        let name = field("name").unwrap_or_default().to_owned();
        Ok(vec![ComputeNode { name, is_up: true, sizes: sizes.into_iter().flatten().collect() }])
    }

    /// No scheduler orders the batches here, so the job's own script waits for those before it.
    fn submission(&self, site: &Site, request: &JobRequest<'_>) -> Script {
        Script::new(&[FUNCTIONS]).call("sr_launch", [site.batch_folder(request.batch)])
    }

    fn read_submission(&self, reply: &Reply) -> Submission {
        match reply.status {
            0 => Submission::Accepted(reply.text().trim().to_owned(), String::new()),
            UNFIT => Submission::Refused(reply.complaint_or("its bash is too old")),
            _ => Submission::Unknown(reply.complaint_or("the job did not start")),
        }
    }

    async fn list(&self, site: &Site, open: &[&Batch]) -> Result<Listing> {
        let (mut script, mut listing) = (Script::new(&[FUNCTIONS]), Listing::default());
        open.iter().for_each(|batch| script.add("sr_look", [site.batch_folder(batch)]));
        let reply = site.ask("look for running jobs", &script).await?;
        for (batch, line) in open.iter().zip(reply.text().lines()) {
            match line.split_once(' ') {
                Some(("alive", pid)) => {
                    let process = Listed { task: 0, job: pid.to_owned(), phase: Phase::Running };
                    listing.jobs.insert(batch.token.clone(), vec![process]);
                }
                Some(("elsewhere", host)) => {
                    drop(listing.elsewhere.insert(batch.token.clone(), host.to_owned()))
                }
                _ => {}
            }
        }
        Ok(listing)
    }

    async fn cancel(&self, site: &Site, batch: &Batch, _: &[(&str, u32)], _: bool) -> Result<()> {
        let script = Script::new(&[FUNCTIONS]).call("sr_terminate", [site.batch_folder(batch)]);
        site.ask("stop a job", &script).await.map(drop)
    }
}
