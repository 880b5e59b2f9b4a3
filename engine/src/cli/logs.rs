//! `logs`: shows the output of steps, or a script that repeats one.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read, Write};

use clap::Args;

use super::{CampaignArguments, note, print, say, shown, warn};
use crate::campaign::Campaign;
use crate::campaign::commands::logs::StartedStep;
use crate::error::{Error, Exit, Result};
use crate::model::state::State;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    campaign: CampaignArguments,
    /// Only the runs for which this expression holds, and the steps that they need
    #[arg(long, value_name = "EXPR")]
    only: Option<String>,
    /// Only the steps that ended without a result
    #[arg(long)]
    failed: bool,
    /// Print a stand-alone script that repeats the first such run, or a failed step before it
    #[arg(long)]
    script: bool,
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let (mut campaign, watcher) = Campaign::refreshed(&arguments.campaign.locate()?, "logs").await?;
    campaign.release();
    watcher.trouble.iter().for_each(|trouble| warn(&trouble.message));
    let mut steps = campaign.started_steps(arguments.only.as_deref()).await?;
    steps.retain(|step| step.state.is_failure() || !arguments.failed);
    if arguments.script {
        let first = steps.iter().find(|step| step.is_run() || step.state.is_failure());
        let step =
            first.ok_or_else(|| Error::input("no such run has started, so there is nothing to repeat"))?;
        let replay = step.replay()?;
        if replay.lacks_a_folder {
            warn(
                "a build or prepare step that this needs has been removed, so the script will fail; `--redo` on the run makes it again",
            );
        }
        note(format_args!("This repeats the {}, on site {}.", step.title()?, campaign.site.name));
        // The script must work, so it is the one output that keeps its secrets.
        return print(|out| writeln!(out, "{}", replay.script)).map(|()| Exit::Done);
    }
    if steps.is_empty() {
        note(if arguments.failed { "Nothing has failed." } else { "Nothing has started." });
    }
    steps.iter().try_for_each(show).map(|()| Exit::Done)
}

fn show(step: &StartedStep<'_>) -> Result<()> {
    let (outputs, job_log) = (step.outputs()?, step.job_log());
    let reason = step.reason.map(|reason| format!(", {reason}")).unwrap_or_default();
    say(format_args!("==> {}: {}{reason}\n    {}", step.title()?, step.state, shown(&step.dir())))?;
    let of_job = (step.state == State::Lost).then_some(("the job's log", &job_log));
    for (name, path) in [("stdout", &outputs.stdout), ("stderr", &outputs.stderr)].into_iter().chain(of_job) {
        match std::fs::File::open(path) {
            Ok(file) if file.metadata().is_ok_and(|metadata| metadata.len() == 0) => {}
            Ok(file) => print(|out| {
                writeln!(out, "--- {name}")
                    .and_then(|()| copy_without_secrets(file, out))
                    .and_then(|()| writeln!(out))
            })?,
            Err(_) if step.state == State::Running => {
                say(format_args!("--- {name} stays on the site until the step ends"))?
            }
            Err(_) => say(format_args!("--- {name} is not there"))?,
        }
    }
    Ok(())
}

/// A line without a secret keeps its bytes, whatever their encoding.
fn copy_without_secrets(file: std::fs::File, out: &mut dyn Write) -> io::Result<()> {
    const MAX_LINE_BYTES: u64 = 1 << 20;
    let mut file = BufReader::new(file);
    let mut line = Vec::new();
    while file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        match crate::secrets::hide(&String::from_utf8_lossy(&line)) {
            Cow::Owned(hidden) => out.write_all(hidden.as_bytes())?,
            Cow::Borrowed(_) => out.write_all(&line)?,
        }
        line.clear();
    }
    Ok(())
}
