//! `status`.

use std::io::IsTerminal;
use std::path::Path;
use std::time::{Duration, Instant};

use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::{CampaignArguments, failures, note, say, suggestion, warn};
use crate::campaign::collect::Collector;
use crate::campaign::tally::Summary;
use crate::campaign::watch::Watcher;
use crate::campaign::{self, Campaign};
use crate::error::{Exit, Result, count};
use crate::model::observation::Phase;
use crate::model::state::State;

const JOBS_SHOWN: usize = 12;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    campaign: CampaignArguments,
    /// Counts by state and the live jobs, as JSON
    #[arg(long)]
    json: bool,
    /// Keep looking until no job is left
    #[arg(long)]
    watch: bool,
}

#[derive(Serialize)]
pub struct Job {
    id: String,
    state: State,
    pub reason: Option<String>,
}

/// The jobs that had not ended at the last look.
pub fn jobs(campaign: &Campaign, watcher: &Watcher) -> Vec<Job> {
    let mut jobs = Vec::new();
    for batch in campaign.ledger.batches.values().filter(|batch| batch.is_open()) {
        for listed in
            watcher.seen.queue.get(&batch.number).into_iter().flatten().filter(|listed| listed.is_alive())
        {
            let id = if batch.under_slurm {
                format!("{}_{}", listed.job, listed.task)
            } else {
                listed.job.clone()
            };
            jobs.push(match &listed.phase {
                Phase::Waiting(reason) => Job {
                    id,
                    state: State::Queued,
                    reason: Some(reason.clone()).filter(|reason| reason != "None"),
                },
                _ => Job { id, state: State::Running, reason: None },
            });
        }
    }
    jobs
}

/// The campaign as it stands on its site. While another process holds it, or it is read-only, nothing is stored.
pub async fn refreshed(dir: &Path, command: &str) -> Result<(Campaign, Watcher)> {
    let lease = campaign::lease_if_free(dir, command);
    let (mut campaign, mut watcher) = (Campaign::open(dir, lease).await?, Watcher::default());
    let mut outcome = campaign.settle(&mut watcher).await;
    if outcome.is_ok() {
        outcome = Collector::default().collect(&mut campaign, false).await;
    }
    watcher.trouble = outcome.err().or(watcher.trouble);
    Ok((campaign, watcher))
}

pub async fn summarize(campaign: &Campaign, repeats: &[u32]) -> Result<Summary> {
    let summary = Summary {
        tally: campaign.tally(repeats, |_| true),
        failures: failures::describe(campaign, repeats, |_| true)?,
    };
    campaign.remember(&summary).await.map(|()| summary)
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let dir = arguments.campaign.locate()?;
    let (store, stored) = campaign::open_store(&dir).await?;
    let at_rest = Summary::remembered(&store).await?;
    store.close().await?;
    let advise = |summary: &Summary| {
        if arguments.json {
            return;
        }
        failures::advise_on_invalid(&summary.tally.runs);
        if summary.tally.runs.of(|state| state != State::Succeeded && state != State::Invalid) > 0 {
            note(format_args!("Next: {}", suggestion("resume", &dir)));
        }
    };
    if let Some(summary) = at_rest {
        say(text(&arguments, &dir, &stored.site, &summary, &[]))?;
        advise(&summary);
        return Ok(Exit::Done);
    }
    let (began, mut last) = (Instant::now(), String::new());
    loop {
        let (campaign, mut watcher) = refreshed(&dir, "status").await?;
        let summary = summarize(&campaign, &campaign.repeats().await?).await?;
        let text = text(&arguments, &dir, &stored.site, &summary, &jobs(&campaign, &watcher));
        if text != last {
            let clear = if arguments.watch && !arguments.json && std::io::stdout().is_terminal() {
                "\x1b[H\x1b[2J"
            } else {
                ""
            };
            say(format_args!("{clear}{text}"))?;
        }
        if let Some(trouble) = watcher.trouble.take() {
            warn("this is what was last known");
            return Err(trouble);
        }
        let is_idle = campaign.ledger.open_tasks().next().is_none();
        if is_idle && campaign.is_writable() {
            advise(&summary);
        }
        if is_idle || !arguments.watch {
            return Ok(Exit::Done);
        }
        let pause = (began.elapsed() / 4).max(Duration::from_secs(1)).min(campaign.plan.study.site.poll);
        drop(campaign);
        last = text;
        tokio::time::sleep(pause).await;
    }
}

fn text(arguments: &Arguments, dir: &Path, site: &str, summary: &Summary, jobs: &[Job]) -> String {
    let Summary { tally, failures } = summary;
    if arguments.json {
        return json!({ "builds": tally.builds, "runs": tally.runs, "jobs": jobs }).to_string();
    }
    let mut lines = Vec::new();
    lines.extend(
        (tally.builds.total() > 0)
            .then(|| format!("{}: {}", count(tally.builds.total(), "build"), tally.builds.describe())),
    );
    lines.push(format!("{} on site {site}: {}", count(tally.runs.total(), "run"), tally.runs.describe()));
    let job = |job: &Job| {
        format!(
            "job {} {}{}",
            job.id,
            job.state,
            job.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default()
        )
    };
    lines.extend(jobs.iter().take(JOBS_SHOWN).map(job));
    lines.extend(
        (jobs.len() > JOBS_SHOWN).then(|| format!("and {}", count(jobs.len() - JOBS_SHOWN, "further job"))),
    );
    lines.extend((!failures.is_empty()).then(|| format!("\n{}", failures::show(failures, dir))));
    lines.join("\n")
}
