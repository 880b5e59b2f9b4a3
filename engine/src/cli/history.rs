//! `track`, and what it and `run --against` end with.

use std::path::{Path, PathBuf};

use clap::Args;

use super::progress::Progress;
use super::run::{Ending, follow};
use super::{StudyArguments, closing, compare, failures, fitted, note, say, shown, suggestion, warn};
use crate::analysis::findings::{Claim, Finding};
use crate::analysis::history::{self, Change};
use crate::analysis::stats::ratio::Verdict;
use crate::campaign::Campaign;
use crate::campaign::commands::closing::replace_report;
use crate::campaign::commands::start;
use crate::campaign::driver::Driver;
use crate::decide;
use crate::error::{Exit, Result, count};
use crate::model::dataset::Dataset;
use crate::output::{self, Format};
use crate::spec::units;
use crate::study::history::{Asked, Range};

#[derive(Args)]
pub struct TrackArguments {
    #[command(flatten)]
    study: StudyArguments,
    /// The commits, along first parents, as v1.0..main [default: on from the last time, or else the last 100]
    range: Option<String>,
    /// The most runs to make [default: up to 100 for each point]
    #[arg(long, value_name = "RUNS")]
    budget: Option<u32>,
    /// The least change that counts
    #[arg(long, default_value = "1%", value_parser = units::percentage)]
    threshold: f64,
    /// Begin with every commit, or every Nth, instead of a spread of them
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "1", value_parser = clap::value_parser!(u32).range(1..))]
    every: Option<u32>,
    /// Submit the next round, and leave; the next `track` or `resume` goes on
    #[arg(long)]
    detach: bool,
    /// Claim a campaign that is held from another login node
    #[arg(long)]
    take_over: bool,
}

#[derive(Args)]
pub struct AgainstFlags {
    /// Measure the working tree and this revision side by side, and end as `compare` does
    #[arg(long, value_name = "REV")]
    against: Option<String>,
    /// With --against, the least change that counts [default: 5%]
    #[arg(long, requires = "against", value_parser = units::percentage)]
    threshold: Option<f64>,
    /// With --against, the metric that decides, in place of the main one
    #[arg(long, value_name = "NAME", requires = "against")]
    pub metric: Option<String>,
    /// With --against, also write the verdict to this file, as Markdown unless it ends in .csv, .json or .xlsx
    #[arg(long, short, value_name = "FILE", requires = "against")]
    pub output: Option<PathBuf>,
}

impl AgainstFlags {
    pub fn asked(&self) -> Option<Asked> {
        Some(Asked::Against { revision: self.against.clone()?, threshold: self.threshold.unwrap_or(0.05) })
    }
}

pub async fn track(arguments: TrackArguments) -> Result<Exit> {
    let TrackArguments { study, range, budget, threshold, every, detach, take_over } = arguments;
    let range = Range { text: range, budget, every: every.map(|every| every as usize), threshold };
    let flags = start::Flags { detach, take_over, history: Some(Asked::Track(range)), ..Default::default() };
    let mut progress = Progress::new(detach, true);
    let driver = start::run(study.choice(), &flags, &mut progress).await?;
    follow(driver, progress, Ending { detach, comment: None }).await
}

pub async fn close(driver: &mut Driver, comment: Option<&Path>) -> Result<Exit> {
    let request = &driver.decisions.request;
    let campaign = &mut driver.campaign;
    let datasets = campaign.datasets().await?;
    let comparison =
        campaign.plan.history().and_then(|history| decide::history::comparison(history, &datasets));
    let has_results = datasets.iter().flat_map(Dataset::current).any(|(_, point)| point.has_result());
    let failed = campaign.failures(&request.repeats, |slot| comparison.is_none() || request.wants(slot))?;
    // A history's old failures would come back every night.
    if !failed.is_empty() && (comparison.is_some() || !has_results) {
        note(format_args!("{}\n", failures::show(&failed, &campaign.dir)));
    }
    let mut exit = match &comparison {
        Some(comparison) => {
            compare::deliver(comparison, None, Format::Table, &[])?;
            if let Some(path) = comment {
                let is_data = path.extension().is_some_and(|it| it == "csv" || it == "json" || it == "xlsx");
                let format = if is_data { super::results::format_of(comment) } else { Format::Markdown };
                compare::deliver(comparison, comment, format, std::slice::from_ref(&campaign.dir))?;
            }
            compare::status(comparison)
        }
        None => report_changes(campaign, &datasets).await?,
    };
    match &request.halted {
        Some(why) => {
            note(format_args!("Stopped because {why}. Next: {}", suggestion("resume", &campaign.dir)))
        }
        None if has_results && !closing::analyze(campaign, &datasets).await? => exit = Exit::Failed,
        None => {}
    }
    match replace_report(&campaign.dir, &datasets) {
        Ok(path) => note(format_args!("\nReport: {}", shown(&path))),
        Err(error) => warn(format_args!("no report: {}", error.message)),
    }
    if !failed.is_empty() {
        note(format_args!("Next: {}   # what failed", suggestion("logs --failed", &campaign.dir)));
    }
    if comparison.is_none() {
        note(format_args!(
            "Next: {}   # all changes so far",
            suggestion("results --view changes", &campaign.dir)
        ));
    }
    Ok(exit)
}

/// Prints the changes that have not been reported before, and how the last range stands.
async fn report_changes(campaign: &mut Campaign, cases: &[Dataset]) -> Result<Exit> {
    let mut all: Vec<Change> = Vec::new();
    let mut is_worse = false;
    let mut is_known = true;
    for dataset in cases {
        if let Some(case) = &dataset.case {
            say(format_args!("== case {case} =="))?;
        }
        let changes = history::changes(dataset);
        let progress = history::progress(dataset, &changes);
        is_known &= progress.as_ref().is_some_and(|it| match it.rounds {
            0 => it.unreached == 0,
            _ => it.is_finished && it.measured > it.commits.min(1),
        });
        let (old, own): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|change| campaign.has_reported(change));
        if !old.is_empty() {
            say(format_args!("Reported before: {}.", count(old.len(), "change")))?;
        }
        for claim in own.iter().cloned().map(Claim::Change).chain(progress.map(Claim::History)) {
            say(fitted(&output::findings::sentence(&Finding::plain(claim))))?;
        }
        is_worse |= own.iter().any(|change| change.verdict == Verdict::Worse);
        all.extend(old.into_iter().chain(own));
    }
    // They are marked only once they have been printed, so a kill can repeat a report but not lose one.
    campaign.mark_reported(&all).await?;
    Ok(match is_worse {
        true => Exit::Failed,
        false if is_known => Exit::Done,
        false => Exit::Inconclusive,
    })
}
