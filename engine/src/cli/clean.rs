//! `clean`: removes the files that can be made again, and keeps all results.

use clap::Args;

use super::{CampaignArguments, note};
use crate::campaign::commands::clean::clean;
use crate::error::{Exit, Result, count};
use crate::model::step::StepKind;

const MAX_POINTS_SHOWN: usize = 10;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    campaign: CampaignArguments,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let removal = clean(&arguments.campaign.locate()?, arguments.dry_run).await?;
    let number = |kind: StepKind| removal.steps.get(&kind).copied().unwrap_or(0);
    note(format_args!(
        "{} the files of {} and {}. All results are kept.",
        if arguments.dry_run { "Would remove" } else { "Removed" },
        super::prerequisites(number(StepKind::Prepare), number(StepKind::Build)),
        count(number(StepKind::Run), "superseded run")
    ));
    for (point, runs) in removal.runs_by_point.iter().filter(|it| !it.0.is_empty()).take(MAX_POINTS_SHOWN) {
        note(format_args!("  {} at {point}", count(*runs, "run")));
    }
    if let more @ 1.. = removal.runs_by_point.len().saturating_sub(MAX_POINTS_SHOWN) {
        note(format_args!("  and runs at {}", count(more, "further point")));
    }
    for (number, noun) in [(removal.copies, "unused snapshot"), (removal.downloads, "cached download")] {
        if number > 0 {
            note(format_args!("  also {}", count(number, noun)));
        }
    }
    removal.remarks.iter().for_each(note);
    Ok(Exit::Done)
}
