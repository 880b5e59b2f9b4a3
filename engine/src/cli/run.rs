//! `run` and `resume`: drive a campaign until it ends, is detached or is interrupted.

use std::path::Path;

use clap::Args;
use serde_json::json;

use super::compare::Strictness;
use super::history::AgainstFlags;
use super::progress::Progress;
use super::{CampaignArguments, CaseFlag, StudyArguments, closing, note, suggestion};
use crate::campaign::commands::start;
use crate::campaign::driver::Driver;
use crate::error::{Exit, Result};
use crate::interrupt::unless_interrupted;

#[derive(Args)]
pub struct RunArguments {
    #[command(flatten)]
    study: StudyArguments,
    #[command(flatten)]
    flags: DriveFlags,
    #[command(flatten)]
    against: AgainstFlags,
    /// Run again the runs for which this expression holds, even if they succeeded
    #[arg(long, value_name = "EXPR")]
    redo: Option<String>,
    /// Keep the finished steps, although a program, library or variable that they used has changed
    #[arg(long)]
    keep: bool,
    /// Do not ask before an edit makes finished runs run again
    #[arg(long, short)]
    yes: bool,
}

#[derive(Args)]
pub struct ResumeArguments {
    #[command(flatten)]
    campaign: CampaignArguments,
    #[command(flatten)]
    flags: DriveFlags,
    /// Add a point that the spec does not list, as in 'threads = 6, size = 100'; may be given several times
    #[arg(long, value_name = "POINT")]
    add: Vec<String>,
}

#[derive(Args)]
struct DriveFlags {
    /// Submit, and leave the jobs to finish on their own
    #[arg(long)]
    detach: bool,
    /// Steps side by side on a direct site; more than 1 disturbs timings [default: 1; for resume, as before]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    jobs: Option<u32>,
    #[command(flatten)]
    cases: CaseFlag,
    /// Only the runs for which this expression holds, as in 'threads <= 8'
    #[arg(long, value_name = "EXPR")]
    only: Option<String>,
    /// Stop after this many failures
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_fails: Option<u32>,
    /// Claim a campaign that is held from another login node
    #[arg(long)]
    take_over: bool,
    #[command(flatten)]
    strictness: Strictness,
}

impl DriveFlags {
    fn with_redo(self, redo: Option<String>) -> start::Flags {
        let Self { detach, jobs, cases, only, max_fails, take_over, .. } = self;
        start::Flags {
            detach,
            jobs,
            cases: cases.names,
            only,
            redo,
            max_fails,
            take_over,
            ..Default::default()
        }
    }
}

pub async fn run(arguments: RunArguments) -> Result<Exit> {
    let RunArguments { mut study, flags, against, redo, keep, yes } = arguments;
    study
        .settings
        .set
        .extend(against.metric.as_ref().map(|name| format!("analyze.metric = {}", json!(name))));
    let strictness = flags.strictness;
    let flags = start::Flags { keep, history: against.asked(), ..flags.with_redo(redo) };
    let mut progress = Progress::new(flags.detach, yes);
    let driver = start::run(study.choice(), &flags, &mut progress).await?;
    Ok(strictness.apply(
        follow(driver, progress, Ending { detach: flags.detach, comment: against.output.as_deref() }).await?,
    ))
}

pub async fn resume(ResumeArguments { campaign, flags, add }: ResumeArguments) -> Result<Exit> {
    let dir = campaign.locate()?;
    let strictness = flags.strictness;
    let flags = flags.with_redo(None);
    let mut progress = Progress::new(flags.detach, true);
    let driver = start::resume(&dir, &add, &flags, &mut progress).await?;
    Ok(strictness.apply(follow(driver, progress, Ending { detach: flags.detach, comment: None }).await?))
}

pub struct Ending<'a> {
    pub detach: bool,
    /// The file for the verdict of `--against`.
    pub comment: Option<&'a Path>,
}

pub async fn follow(mut driver: Driver, mut progress: Progress, ending: Ending<'_>) -> Result<Exit> {
    let dir = driver.campaign.dir.clone();
    let work = async {
        let driven = driver.drive(&mut progress).await;
        drop(progress);
        if driven.is_err() && !driver.campaign.ledger.is_idle() {
            note(format_args!("Jobs that were submitted go on. Next: {}", suggestion("resume", &dir)));
        }
        driven?;
        if ending.detach
            && (driver.campaign.ledger.live().next().is_some() || driver.decisions.held_back.steps > 0)
        {
            closing::detached(&driver);
            return Ok(Exit::Done);
        }
        match driver.campaign.plan.history() {
            Some(_) => super::history::close(&mut driver, ending.comment).await,
            None => closing::close(&mut driver).await,
        }
    };
    if let Some(exit) = unless_interrupted(work).await? {
        return Ok(exit);
    }
    if unless_interrupted(driver.stop_local_work(&mut Progress::quiet())).await?.is_some() {
        if driver.campaign.ledger.live().next().is_some() {
            let (site, cancel) = (&driver.campaign.site.name, suggestion("cancel", &dir));
            note(format_args!("Interrupted: the jobs on site {site} go on. To stop them: {cancel}"));
        }
        note(format_args!("Finished runs are kept. To go on: {}", suggestion("resume", &dir)));
    }
    Ok(Exit::Interrupted)
}
