//! Grid Engine as a scheduler. Every batch is an array, whose tasks count from 1.

mod replies;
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
    name: "gridengine",
    title: "Grid Engine",
    launcher: "mpirun",
    has_fixed_layout: false,
    options: &["partition", "account", "constraint", "reservation"],
    check_argument: |item| DIALECT.check(item),
    split_argument: qsub::options::several_in,
};

static DIALECT: Dialect = Dialect {
    prefix: "#$",
    has_letters: false,
    ours: &[
        "-N",
        "-t",
        "-o",
        "-e",
        "-j",
        "-S",
        "-b",
        "-r",
        "-C",
        "-wd",
        "-cwd",
        "-hold_jid",
        "-hold_jid_ad",
        "-sync",
        "-now",
        "-notify",
        "-verify",
        "-clear",
        "-terse",
    ],
    derived: &[("h_rt", "`timeout` and `job_time`")],
};

pub struct GridEngine;

fn new_script() -> Script {
    Script::new(&[
        qsub::DRIVER_FUNCTIONS,
        include_str!("../../../../templates/schedulers/gridengine/driver.sh"),
    ])
}

/// The settings whose names are the same at every site. `sr_qsub` finds the others.
fn settings(allocation: &Allocation) -> Vec<Setting> {
    let options = [("partition", "-q"), ("account", "-A"), ("constraint", "-l"), ("reservation", "-ar")];
    let given =
        options.into_iter().filter_map(|(key, option)| Some(setting(option, allocation.options.get(key)?)));
    [setting("-l", format!("h_rt={}", allocation.time()))].into_iter().chain(given).collect()
}

/// What `sr_qsub` must know to choose a parallel environment and resources. `stated` are all the job's other settings.
fn needs(allocation: &Allocation, stated: &[Setting]) -> Vec<String> {
    let last =
        |option: &str| stated.iter().rfind(|setting| setting[0] == option).map(|setting| &setting[1..]);
    let mut needs =
        vec![format!("nodes={}", allocation.nodes), format!("cpus={}", allocation.cpus_per_node())];
    needs.extend(allocation.memory.map(|mebibytes| format!("memory={mebibytes}")));
    needs.extend((allocation.gpus > 0).then(|| format!("gpus={}", allocation.gpus)));
    needs.extend(allocation.exclusive.then(|| "exclusive=1".to_owned()));
    needs.extend(last("-q").and_then(<[_]>::first).map(|queue| format!("queue={queue}")));
    match last("-pe") {
        Some([name]) => needs.push(format!("pe={name}")),
        Some([_, slots, ..]) => {
            let on_each = slots.parse::<u64>().map(|slots| slots.div_ceil(allocation.nodes.max(1).into()));
            needs.push(format!("slots={}", on_each.unwrap_or(allocation.cpus_per_node()).max(1)));
        }
        _ => {}
    }
    let resources = stated.iter().filter(|setting| setting[0] == "-l").flat_map(names_of);
    let resources: Vec<&str> = resources.filter(|name| *name != "h_rt").collect();
    needs.extend((!resources.is_empty()).then(|| format!("stated={}", resources.join(" "))));
    needs
}

#[async_trait(?Send)]
impl Scheduler for GridEngine {
    fn rules(&self) -> &'static SchedulerRules {
        &RULES
    }

    fn job_functions(&self) -> &'static str {
        concat!(
            include_str!("../../../../templates/schedulers/qsub/job.sh"),
            include_str!("../../../../templates/schedulers/gridengine/job.sh")
        )
    }

    fn header(&self, allocation: &Allocation, own: Option<&Arc<SourceFile>>) -> Result<String> {
        DIALECT.header(allocation, &settings(allocation), own)
    }

    fn submission(&self, site: &Site, request: &JobRequest<'_>) -> Script {
        let (batch, allocation) = (request.batch, request.allocation);
        let (in_header, extra) = (DIALECT.stated_in(request.header), DIALECT.settings_in(&allocation.extra));
        let stated = [in_header, extra.clone()].concat();
        let mut words = needs(allocation, &[settings(allocation), stated.clone()].concat());
        // Most queues would give the script to csh. The job opens its own log, and retries are ours.
        let fixed = "-- -terse -b n -S /bin/bash -wd / -o /dev/null -j y -r n -N";
        words.extend(fixed.split(' ').chain([batch.token.as_str()]).map(str::to_owned));
        words.extend(setting("-t", format!("1-{}", batch.tasks.len())));
        if !request.after.is_empty() {
            words.extend(setting("-hold_jid", request.after.join(",")));
        }
        words.extend(words_beside(settings(allocation), &stated));
        // `sr_qsub` gives a parallel environment its slots.
        words.extend(extra.into_iter().filter(|setting| setting[0] != "-pe" || setting.len() != 2).flatten());
        words.push(format!("{}/job.sh", site.batch_folder(batch)));
        new_script().call("sr_qsub", words)
    }

    fn read_submission(&self, reply: &Reply) -> Submission {
        replies::ANSWERS.read(reply)
    }

    async fn list(&self, site: &Site, open: &[&Batch]) -> Result<Listing> {
        qsub::list(self, new_script(), site, open, |reply| replies::queue(&reply.text())).await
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
        format!("{}.{}", listed.job, listed.task + 1)
    }

    /// Grid Engine itself sends KILL, so a job that was told to end heard it from a node that is going down.
    fn ending_in_log(&self, log: &str) -> Option<Ending> {
        qsub::ending_in_log(log).filter(|ending| *ending != Ending::Cancelled)
    }

    /// Nothing is learnt where the login node cannot read the accounting file.
    async fn past_endings(&self, site: &Site, batches: &[&Batch]) -> Result<BTreeMap<(String, u32), Ending>> {
        let jobs = batches.iter().filter_map(|batch| Some([batch.job.clone()?, site.batch_folder(batch)]));
        let script = new_script().call("sr_look_back", jobs.flatten());
        Ok(replies::accounts(&site.run("ask how jobs ended", &script).await?.text()))
    }

    /// By default the accounting file is written every 15 s.
    fn accounting_lag(&self) -> f64 {
        17.0
    }

    async fn limits(&self, site: &Site) -> Result<Rc<dyn Limits>> {
        let reply = site.ask("reach Grid Engine", &new_script().call("sr_read_limits", [""; 0])).await?;
        Ok(Rc::new(replies::limits(&reply.text())))
    }
}
