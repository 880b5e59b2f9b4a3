//! `cancel`: stops a campaign's jobs, or only some of its runs.

use clap::Args;

use super::{CampaignArguments, note, suggestion};
use crate::campaign::commands::cancel::cancel;
use crate::error::{Exit, Result, count};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    campaign: CampaignArguments,
    /// Only the runs for which this expression holds
    #[arg(long, value_name = "EXPR")]
    only: Option<String>,
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let dir = arguments.campaign.locate()?;
    match cancel(&dir, arguments.only.as_deref()).await? {
        0 => note("Nothing was queued or running."),
        stopped => note(format_args!(
            "Cancelled {}. Finished runs are kept; to go on: {}",
            count(stopped, "step"),
            suggestion("resume", &dir)
        )),
    }
    Ok(Exit::Done)
}
