//! `status`: collects what has ended, and shows how a campaign stands.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use serde_json::json;

use super::{LocationFlags, failures, note, say, suggestion, warn};
use crate::campaign::Campaign;
use crate::campaign::commands::list;
use crate::campaign::commands::outlook::{self, Outlook};
use crate::campaign::commands::status::{Job, Summary, at_a_glance};
use crate::error::{Exit, Result, count};
use crate::model::state::State;
use crate::spec::units;

const JOBS_SHOWN: usize = 12;

#[derive(Args)]
pub struct Arguments {
    /// A campaign's folder, or its spec [default: the only campaign below the working folder]
    campaign: Option<PathBuf>,
    #[command(flatten)]
    location: LocationFlags,
    /// Counts by state, the live jobs, what is running and the seconds left, as JSON
    #[arg(long)]
    json: bool,
    /// Keep looking until no job is left
    #[arg(long)]
    watch: bool,
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let target = arguments.campaign.clone().or(arguments.location.dir.clone());
    let target = target.map_or_else(|| list::the_only_one(arguments.location.site.as_deref()), Ok)?;
    let dir = arguments.location.locate(&[target])?.remove(0);
    let (site, at_rest) = at_a_glance(&dir).await?;
    let advise = |summary: &Summary| {
        if arguments.json || crate::store::imported::is_imported(&dir) {
            return;
        }
        if let Some(goes_on) = summary.search_goes_on {
            let is_owed = |state: State| matches!(state, State::Pending | State::Cancelled | State::Lost);
            let command = if goes_on || summary.tally.runs.of(is_owed) > 0 { "resume" } else { "results" };
            return note(format_args!("Next: {}", suggestion(command, &dir)));
        }
        failures::advise_on_invalid(&summary.tally.runs);
        if summary.tally.runs.of(|state| !state.is_done() && state != State::Invalid) > 0 {
            note(format_args!("Next: {}", suggestion("resume", &dir)));
        }
    };
    if let Some(summary) = at_rest {
        say(text(&arguments, &dir, &site, &summary, &[], &Outlook::AT_REST))?;
        advise(&summary);
        return Ok(Exit::Done);
    }
    let (began, mut last) = (Instant::now(), String::new());
    loop {
        let (campaign, mut watcher) = Campaign::refreshed(&dir, "status").await?;
        let summary = campaign.summarize(&campaign.repeats().await?).await?;
        let outlook = campaign.outlook(&watcher).await?;
        let text = text(&arguments, &dir, &site, &summary, &campaign.jobs(&watcher), &outlook);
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
        let is_idle = campaign.ledger.is_idle();
        if is_idle && campaign.writable().is_some() {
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

fn text(
    arguments: &Arguments,
    dir: &Path,
    site: &str,
    summary: &Summary,
    jobs: &[Job],
    outlook: &Outlook,
) -> String {
    let Summary { tally, failures, search_goes_on } = summary;
    if arguments.json {
        let mut counts = json!({ "builds": tally.builds, "runs": tally.runs, "jobs": jobs });
        counts["running"] = json!(outlook.running);
        counts["seconds_left"] = json!(outlook.seconds_left);
        if tally.prepared.total() > 0 {
            counts["prepared"] = json!(tally.prepared);
        }
        return counts.to_string();
    }
    let mut lines = Vec::new();
    for (noun, counts) in [("prepare step", &tally.prepared), ("build", &tally.builds)] {
        if counts.total() > 0 {
            lines.push(format!("{}: {}", count(counts.total(), noun), counts.describe()));
        }
    }
    lines.push(format!("{} on site {site}: {}", count(tally.runs.total(), "run"), tally.runs.describe()));
    lines.extend(
        (*search_goes_on == Some(true))
            .then(|| "The search has rounds to come, which `resume` submits.".to_owned()),
    );
    lines.extend(outlook::in_words(&outlook.running));
    if let Some(seconds) = outlook.seconds_left.filter(|seconds| *seconds > 0.0) {
        let waits = if jobs.iter().any(|job| job.state == State::Queued) {
            ", and the wait in the queue"
        } else {
            ""
        };
        lines.push(format!("about {} left{waits}", units::show(Duration::from_secs(seconds as u64))));
    }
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
