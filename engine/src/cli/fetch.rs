//! `fetch`.

use clap::Args;

use super::{CampaignArguments, note, shown, warn};
use crate::campaign::Campaign;
use crate::error::{Exit, Result, count};
use crate::model::ledger::AttemptId;
use crate::store::lease::Lease;
use crate::transport::files;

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
    let campaign = Campaign::open(&dir, Some(Lease::take(&dir, "fetch", false).await?)).await?;
    let (ledger, only) = (&campaign.ledger, campaign.select(arguments.only.as_deref())?);
    let repeats = campaign.repeats().await?;
    let slots = campaign
        .runs(&repeats)
        .map(|(_, slot)| slot)
        .filter(|slot| only.as_ref().is_none_or(|only| only.contains(slot)));
    let ended = slots.filter_map(|slot| ledger.counting(slot)).filter(|attempt| !attempt.state.is_live());
    let away: Vec<AttemptId> =
        ended.map(|attempt| attempt.id).filter(|id| ledger.workplace(*id).is_some()).collect();
    campaign.download(&away, true).await?;

    let mut purged = 0;
    for (root, ids) in ledger.by_workplace(&away) {
        let dirs: Vec<String> = ids.into_iter().map(|id| ledger.dir(id)).collect();
        purged += files::missing(&campaign.site, root, &dirs).await?.len();
    }
    if purged > 0 {
        warn(format_args!("site {} no longer has the files of {}", campaign.site.name, count(purged, "run")));
    }
    match away.len() - purged {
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
