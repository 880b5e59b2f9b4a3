//! `fetch`: brings back the large files that stayed on the site.

use clap::Args;

use super::{CampaignArguments, note, shown, warn};
use crate::campaign::commands::fetch::{Fetched, fetch};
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
    let Fetched { site, runs, purged } = fetch(&dir, arguments.only.as_deref()).await?;
    if purged > 0 {
        warn(format_args!("site {site} no longer has the files of {}", count(purged, "run")));
    }
    match runs {
        0 if purged > 0 => {}
        0 => note("No finished run has files anywhere but in the campaign's folder."),
        runs => note(format_args!(
            "Fetched the files of {} into {}",
            count(runs, "run"),
            shown(&dir.join("runs"))
        )),
    }
    Ok(Exit::Done)
}
