//! `cancel`.

use std::time::{Duration, Instant};

use clap::Args;

use super::{CampaignArguments, note, suggestion};
use crate::campaign::collect::Collector;
use crate::campaign::watch::Watcher;
use crate::campaign::{Campaign, cancel};
use crate::decide::ready::RunRequest;
use crate::error::{Exit, Result, count};
use crate::model::state::State;
use crate::store::lease::Lease;

/// How long the process that holds the campaign may take to notice the request.
const PATIENCE: Duration = Duration::from_secs(90);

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
    let (campaign, _) = super::status::refreshed(&dir, "cancel").await?;
    let slots = campaign.select(arguments.only.as_deref())?;
    let live: Vec<_> = campaign
        .ledger
        .live()
        .filter(|attempt| slots.as_ref().is_none_or(|slots| slots.contains(&attempt.slot)))
        .map(|attempt| attempt.id)
        .collect();
    drop(campaign);

    let (request, began) = (cancel::request(&dir, slots.as_ref())?, Instant::now());
    let lease = loop {
        match Lease::try_take(&dir, "cancel", false)? {
            Ok(lease) => break Some(lease),
            Err(_) if !request.exists() => break None,
            Err(holder) if began.elapsed() > PATIENCE => {
                return Err(holder.refusal().help("the request stays, for whoever holds the campaign next"));
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    };
    let mut campaign = Campaign::open(&dir, lease).await?;
    if campaign.is_writable() {
        campaign.take_requests(&mut RunRequest::default()).await?;
        campaign.await_withdrawals(&mut Watcher::default()).await?;
        Collector::default().collect(&mut campaign, false).await?;
    }
    while campaign.ledger.live().any(|attempt| attempt.withdrawn.is_some()) && began.elapsed() < PATIENCE {
        tokio::time::sleep(Duration::from_millis(200)).await;
        campaign.ledger = campaign.store.ledger().await?;
    }
    let was_stopped =
        |id: &&_| campaign.ledger.attempts.get(*id).is_some_and(|attempt| attempt.state == State::Cancelled);
    match live.iter().filter(was_stopped).count() {
        0 => note("Nothing was queued or running."),
        stopped => note(format_args!(
            "Cancelled {}. Finished runs are kept; to go on: {}",
            count(stopped, "step"),
            suggestion("resume", &dir)
        )),
    }
    Ok(Exit::Done)
}
