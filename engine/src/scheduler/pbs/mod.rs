//! PBS Professional and OpenPBS as a scheduler. A batch is an array, or a plain job if it has only one task.

mod replies;
pub(super) mod request;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;

use super::qsub::options::{Dialect, Setting, names_of, setting, words_beside};
use super::{JobRequest, Listing, Scheduler, qsub};
use crate::error::{Result, SourceFile};
use crate::model::allocation::{Allocation, Limits};
use crate::model::ledger::Batch;
use crate::model::observation::{Ending, Listed, Submission};
use crate::spec::site::SchedulerRules;
use crate::transport::{Reply, Script, Site};

static RULES: SchedulerRules = SchedulerRules {
    name: "pbs",
    title: "PBS",
    launcher: "mpirun",
    has_fixed_layout: true,
    options: &["partition", "account", "constraint"],
    check_argument: |item| DIALECT.check(item),
    split_argument: qsub::options::several_in,
};

/// The keys of a study from which a job's `select` follows.
const SHAPE: &str =
    "`nodes`, `ranks`, `threads`, `gpus` and `memory`; `constraint` adds resources to each node";

static DIALECT: Dialect = Dialect {
    prefix: "#PBS",
    has_letters: true,
    ours: &["-N", "-J", "-o", "-e", "-j", "-S", "-r", "-C", "-v", "-I", "-z", "depend", "block"],
    derived: &[
        ("walltime", "`timeout` and `job_time`"),
        ("select", SHAPE),
        ("nodes", SHAPE),
        ("ncpus", SHAPE),
    ],
};

pub struct Pbs;

fn new_script() -> Script {
    Script::new(&[qsub::DRIVER_FUNCTIONS, include_str!("../../../../templates/schedulers/pbs/driver.sh")])
}

fn settings(allocation: &Allocation) -> Vec<Setting> {
    let Allocation { nodes, tasks_per_node, cpus_per_task, .. } = allocation;
    let cpus = allocation.cpus_per_node();
    let mut chunk =
        vec![format!("select={nodes}:ncpus={cpus}:mpiprocs={tasks_per_node}:ompthreads={cpus_per_task}")];
    chunk.extend(allocation.memory.map(|mebibytes| format!("mem={mebibytes}mb")));
    chunk.extend((allocation.gpus > 0).then(|| format!("ngpus={}", allocation.gpus)));
    chunk.extend(allocation.options.get("constraint").cloned());
    let mut settings =
        vec![setting("-l", chunk.join(":")), setting("-l", format!("walltime={}", allocation.time()))];
    // Without `scatter`, PBS may put several chunks on one host.
    match (allocation.exclusive, nodes) {
        (true, _) => settings.push(setting("-l", "place=scatter:exclhost")),
        (false, 2..) => settings.push(setting("-l", "place=scatter")),
        _ => {}
    }
    let options = [("partition", "-q"), ("account", "-A")];
    settings.extend(
        options.into_iter().filter_map(|(key, option)| Some(setting(option, allocation.options.get(key)?))),
    );
    settings
}

#[async_trait(?Send)]
impl Scheduler for Pbs {
    fn rules(&self) -> &'static SchedulerRules {
        &RULES
    }

    fn job_functions(&self) -> &'static str {
        concat!(
            include_str!("../../../../templates/schedulers/qsub/job.sh"),
            include_str!("../../../../templates/schedulers/pbs/job.sh")
        )
    }

    fn header(&self, allocation: &Allocation, own: Option<&Arc<SourceFile>>) -> Result<String> {
        DIALECT.header(allocation, &settings(allocation), own)
    }

    fn submission(&self, site: &Site, request: &JobRequest<'_>) -> Script {
        let (batch, allocation) = (request.batch, request.allocation);
        let (folder, extra) = (site.batch_folder(batch), DIALECT.settings_in(&allocation.extra));
        let mut stated = [DIALECT.stated_in(request.header), extra.clone()].concat();
        // PBS refuses `select` beside the older ways to ask for nodes.
        if stated.iter().flat_map(names_of).any(|name| name == "nodes" || name == "ncpus") {
            stated.push(setting("-l", "select,place"));
        }
        // Without -f, qsub leaves a process behind. The job opens its own log.
        let fixed = "-- -f -S /bin/bash -o /dev/null -e /dev/null -j oe -N".split(' ');
        let start = [folder.as_str()].into_iter().chain(request.after.iter().copied()).chain(fixed);
        let mut words: Vec<String> = start.chain([batch.token.as_str()]).map(str::to_owned).collect();
        // An array must have two tasks, and must be one that PBS may run again. A second start does nothing.
        match batch.tasks.len() {
            tasks @ 2.. => {
                let throttle = allocation.at_once.filter(|most| tasks > *most);
                let throttle = throttle.map_or(String::new(), |most| format!("%{most}"));
                words.extend(
                    [setting("-r", "y"), setting("-J", format!("0-{}{throttle}", tasks - 1))].concat(),
                )
            }
            _ => words.extend(setting("-r", "n")),
        }
        words.extend(words_beside(settings(allocation), &stated));
        words.extend(extra.concat());
        words.push(format!("{folder}/job.sh"));
        // Our own queue counts only where the study states none.
        let all = [settings(allocation), stated].concat();
        let queue = all.iter().rfind(|setting| setting[0] == "-q").and_then(|setting| setting.get(1));
        let mut script = new_script();
        if let Some((_, server)) = queue.and_then(|queue| queue.split_once('@')) {
            script.add("sr_note_server", [folder.as_str(), server]);
        }
        script.call("sr_qsub", words)
    }

    fn read_submission(&self, reply: &Reply) -> Submission {
        replies::ANSWERS.read(reply)
    }

    async fn list(&self, site: &Site, open: &[&Batch]) -> Result<Listing> {
        let read = |reply: &Reply| {
            let text = reply.text();
            Some((replies::queue(&text, &reply.stderr)?, replies::stranded(&text)))
        };
        let script = new_script().call("sr_find_servers", open.iter().map(|batch| site.batch_folder(batch)));
        let (listing, all_stranded) = qsub::list(self, script, site, open, read).await?;
        // When a plain job is deleted before it starts, PBS holds those that wait for it for ever, and no user may
        // release them. Once they are gone too, their steps are blocked or tried again.
        let mut script = new_script();
        for stranded in all_stranded {
            if open.iter().any(|batch| batch.token == stranded.name) {
                script.add("sr_delete_if_stranded", [stranded.job, stranded.awaited]);
            }
        }
        if script.has_calls() {
            site.run("delete jobs that can never start", &script).await?;
        }
        Ok(listing)
    }

    async fn cancel(
        &self,
        site: &Site,
        batch: &Batch,
        tasks: &[(&str, u32)],
        only_waiting: bool,
    ) -> Result<()> {
        qsub::cancel(self, new_script(), site, batch, tasks, only_waiting).await
    }

    async fn release(&self, site: &Site, batch: &Batch) -> Result<()> {
        qsub::release(site, batch).await
    }

    fn job_name(&self, listed: &Listed) -> String {
        listed.job.replacen("[]", &format!("[{}]", listed.task), 1)
    }

    fn ending_in_log(&self, log: &str) -> Option<Ending> {
        replies::ending_in_log(log).or_else(|| qsub::ending_in_log(log))
    }

    /// Nothing is learnt where the server keeps no history.
    async fn past_endings(&self, site: &Site, batches: &[&Batch]) -> Result<BTreeMap<(String, u32), Ending>> {
        let jobs = batches.iter().filter_map(|batch| batch.job.as_deref());
        let script = new_script().call("sr_describe_jobs", ["-x"].into_iter().chain(jobs));
        Ok(replies::history(&site.run("ask how jobs ended", &script).await?.text()))
    }

    async fn limits(&self, site: &Site) -> Result<Rc<dyn Limits>> {
        let reply = site.ask("reach PBS", &new_script().call("sr_read_limits", [""; 0])).await?;
        Ok(Rc::new(replies::limits(&reply.text())))
    }
}
