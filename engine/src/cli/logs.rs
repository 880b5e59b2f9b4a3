//! `logs`.

use std::collections::BTreeSet;
use std::path::Path;

use clap::Args;

use super::{CampaignArguments, note, print, say, status, warn};
use crate::campaign::Campaign;
use crate::campaign::staging::Intact;
use crate::error::{Error, Exit, Result};
use crate::job;
use crate::job::step::{self, StepPaths};
use crate::model::ledger::{Attempt, Slot};
use crate::model::state::State;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    campaign: CampaignArguments,
    /// Only the runs for which this expression holds, and their builds
    #[arg(long, value_name = "EXPR")]
    only: Option<String>,
    /// Only the steps that ended without a result
    #[arg(long)]
    failed: bool,
    /// Print a stand-alone script that repeats the first such run, or failed build
    #[arg(long)]
    script: bool,
}

struct Step<'a> {
    /// Of the build or the point.
    index: u32,
    attempt: &'a Attempt,
    state: State,
    reason: Option<&'a str>,
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let (mut campaign, watcher) = status::refreshed(&arguments.campaign.locate()?, "logs").await?;
    campaign.release();
    watcher.trouble.iter().for_each(|trouble| warn(&trouble.message));
    let (plan, ledger) = (&campaign.plan, &campaign.ledger);
    let only = campaign.select(arguments.only.as_deref())?;
    let repeats = campaign.repeats().await?;
    let runs: Vec<(u32, Slot)> = campaign
        .runs(&repeats)
        .filter(|(_, slot)| only.as_ref().is_none_or(|only| only.contains(slot)))
        .collect();
    let builds: BTreeSet<u32> =
        runs.iter().filter_map(|(point, _)| plan.graph.prerequisite(*point)).collect();
    let slots =
        builds.into_iter().map(|build| (build, Slot::build(plan.build_keys[build as usize]))).chain(runs);
    let step = |(index, slot): (u32, Slot)| {
        let attempt = ledger.counting(slot).filter(|attempt| attempt.state != State::Queued)?;
        let (state, reason) = attempt.standing(Some(campaign.analysis));
        (state.is_failure() || !arguments.failed).then_some(Step { index, attempt, state, reason })
    };
    let steps: Vec<Step<'_>> = slots.filter_map(step).collect();
    if arguments.script {
        let first = steps.iter().find(|step| !step.attempt.slot.is_build() || step.state.is_failure());
        return replay(
            &campaign,
            first.ok_or_else(|| Error::input("no such run has started, so there is nothing to repeat"))?,
        )
        .await;
    }
    if steps.is_empty() {
        note(if arguments.failed { "Nothing has failed." } else { "Nothing has started." });
    }
    for step in &steps {
        show(&campaign, step)?;
    }
    Ok(Exit::Done)
}

fn title(campaign: &Campaign, step: &Step<'_>) -> Result<String> {
    let words = match step.attempt.slot.repeat {
        0 => format!("build {}", campaign.plan.build(step.index)?.describe()),
        repeat => format!("run {} repeat={repeat}", campaign.plan.point(step.index)?.describe()),
    };
    Ok(words.trim_end().replace("run  ", "run "))
}

fn show(campaign: &Campaign, step: &Step<'_>) -> Result<()> {
    let outputs = campaign.outputs_to_read(step.attempt.id)?;
    let reason = step.reason.map(|reason| format!(", {reason}")).unwrap_or_default();
    say(format_args!(
        "==> {}: {}{reason}\n    {}",
        title(campaign, step)?,
        step.state,
        super::shown(&campaign.step_dir(step.attempt.id))
    ))?;
    let batch = &campaign.ledger.batches[&step.attempt.id.batch];
    let job_log = campaign.dir.join(batch.folder()).join(format!("log.{}", step.attempt.task));
    let of_job = (step.state == State::Lost).then_some(("the job's log", &job_log));
    for (name, path) in [("stdout", &outputs.stdout), ("stderr", &outputs.stderr)].into_iter().chain(of_job) {
        match std::fs::File::open(path) {
            Ok(file) if file.metadata().is_ok_and(|metadata| metadata.len() == 0) => {}
            Ok(mut file) => print(|out| {
                writeln!(out, "--- {name}")
                    .and_then(|()| std::io::copy(&mut file, out))
                    .and_then(|_| writeln!(out))
            })?,
            Err(_) if step.state == State::Running => {
                say(format_args!("--- {name} stays on the site until the step ends"))?
            }
            Err(_) => say(format_args!("--- {name} is not there"))?,
        }
    }
    Ok(())
}

async fn replay(campaign: &Campaign, step: &Step<'_>) -> Result<Exit> {
    let (slot, intact) = (step.attempt.slot, Intact::default());
    let root = campaign.site.root(campaign.ledger.workplace(step.attempt.id));
    let dir = format!("replays/{:.12}-{}", slot.key, slot.repeat);
    let build = campaign.plan.graph.prerequisite(step.index).filter(|_| !slot.is_build());
    let build = build
        .and_then(|build| campaign.ledger.counting(Slot::build(campaign.plan.build_keys[build as usize])));
    let build_dir = build.map(|build| build.id).or(step.attempt.build).map(|id| campaign.ledger.dir(id));
    if let Some(dir) = build_dir.as_ref().filter(|_| campaign.site.transport.is_local())
        && !Path::new(&root).join(dir).exists()
    {
        warn(
            "this run's build has been removed, so the script will fail; `--redo` on the run builds it again",
        );
    }
    let is_intact = &|program: &_| intact.check(&campaign.site, program);
    let at =
        StepPaths { root: &root, dir: &dir, build_dir: build_dir.as_deref(), repeat: slot.repeat, is_intact };
    let text = step::text(&campaign.plan, step.index, &at)?;
    note(format_args!("This repeats the {}, on site {}.", title(campaign, step)?, campaign.site.name));
    say(job::replay(&format!("{root}/{dir}"), &text.body)?).map(|()| Exit::Done)
}
