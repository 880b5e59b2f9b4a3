//! `clean`: removes the files that can be made again, and keeps all results.

use clap::Args;

use super::{CampaignArguments, note};
use crate::campaign::clean::clean;
use crate::error::{Exit, Result, count};
use crate::model::step::StepKind;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    campaign: CampaignArguments,
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let removed = clean(&arguments.campaign.locate()?).await?;
    let number = |kind: StepKind| removed.get(&kind).copied().unwrap_or(0);
    note(format_args!(
        "Removed the files of {} and {}. All results are kept.",
        super::prerequisites(number(StepKind::Prepare), number(StepKind::Build)),
        count(number(StepKind::Run), "superseded run")
    ));
    Ok(Exit::Done)
}
