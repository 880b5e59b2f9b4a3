//! `cancel` leaves a request in the campaign's folder, and whoever holds the lease carries it out.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::campaign::Campaign;
use crate::campaign::access::Access;
use crate::campaign::driver::collect::Collector;
use crate::campaign::driver::watch::Watcher;
use crate::decide::ready::RunRequest;
use crate::disk;
use crate::error::{Error, OnDisk, Result};
use crate::model::ledger::{Attempt, AttemptId};
use crate::model::state::State;
use crate::model::step::Slot;
use crate::store::layout;
use crate::store::lease::Lease;

/// How long the process that holds the campaign may take to notice a request.
const PATIENCE_WITH_HOLDER: Duration = Duration::from_secs(90);
/// How long jobs may take to end once they are told to.
const PATIENCE_WITH_JOBS: Duration = Duration::from_secs(120);

/// Cancels the runs for which `only` holds, or else everything. Returns how many steps that stopped.
pub async fn cancel(dir: &Path, only: Option<&str>) -> Result<usize> {
    let (campaign, _) = Campaign::refreshed(dir, "cancel").await?;
    let slots = campaign.select(only)?;
    let is_named = |attempt: &&Attempt| slots.as_ref().is_none_or(|slots| slots.contains(&attempt.slot));
    let live: Vec<AttemptId> = campaign.ledger.live().filter(is_named).map(|attempt| attempt.id).collect();
    drop(campaign);

    let (request, began) = (request(dir, slots.as_ref())?, Instant::now());
    let access = loop {
        match Lease::try_take(dir, "cancel", false)? {
            Ok(lease) => break Access::Exclusive(lease),
            Err(_) if !request.exists() => break Access::ReadOnly,
            Err(holder) if began.elapsed() > PATIENCE_WITH_HOLDER => {
                return Err(holder.refusal().help("the request stays, for whoever holds the campaign next"));
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    };
    let mut campaign = Campaign::open(dir, access).await?;
    if campaign.writable().is_some() {
        campaign.take_requests(&mut RunRequest::default()).await?;
        campaign.await_withdrawals().await?;
        Collector::default().collect(&mut campaign, false).await?;
    }
    while campaign.ledger.live().any(|attempt| attempt.withdrawn.is_some())
        && began.elapsed() < PATIENCE_WITH_HOLDER
    {
        tokio::time::sleep(Duration::from_millis(200)).await;
        campaign.ledger = campaign.store.ledger().await?;
    }
    let ended = live.iter().filter_map(|id| campaign.ledger.attempts.get(id));
    Ok(ended.filter(|attempt| attempt.state == State::Cancelled).count())
}

/// Leaves a request to cancel the `slots`, or else everything. Its file is gone once the request is in the database.
fn request(dir: &Path, slots: Option<&HashSet<Slot>>) -> Result<PathBuf> {
    let path = dir.join(layout::REQUESTS).join(format!("cancel-{:016x}", rand::random::<u64>()));
    disk::write(&path, serde_json::json!(slots).to_string().as_bytes())?;
    Ok(path)
}

pub fn requests(dir: &Path) -> Vec<PathBuf> {
    layout::children(&dir.join(layout::REQUESTS)).filter(|path| !disk::is_unfinished(path)).collect()
}

impl Campaign {
    /// Marks what `cancel` asked for as withdrawn, and keeps `request` from submitting it again.
    pub async fn take_requests(&mut self, request: &mut RunRequest) -> Result<()> {
        for path in requests(&self.dir) {
            if let Ok(slots) = serde_json::from_slice(&std::fs::read(&path).on("read", &path)?) {
                self.commit(request.cancel(&self.ledger, slots)).await?;
            }
            std::fs::remove_file(&path).on("remove", &path)?;
        }
        Ok(())
    }

    /// Looks until no withdrawn attempt is live, and the jobs that held only such attempts have ended.
    pub async fn await_withdrawals(&mut self) -> Result<()> {
        let (began, mut watcher) = (Instant::now(), Watcher::default());
        while began.elapsed() < PATIENCE_WITH_JOBS {
            self.settle(&mut watcher).await?;
            if let Some(trouble) = watcher.trouble.take() {
                return Err(
                    trouble.help("the request is stored: `scalerun cancel` again once the site answers")
                );
            }
            let is_leaving = |task| {
                let attempts = || self.ledger.of_task(task);
                let is_wanted = |attempt: &Attempt| attempt.state.is_live() && attempt.withdrawn.is_none();
                attempts().any(|attempt| attempt.withdrawn.is_some() && attempt.state.is_live())
                    || (attempts().any(|attempt| attempt.withdrawn.is_some()) && !attempts().any(is_wanted))
            };
            if !self.ledger.open_tasks().any(is_leaving) {
                return Ok(());
            }
            tokio::time::sleep(
                (began.elapsed() / 3).clamp(Duration::from_millis(100), Duration::from_secs(5)),
            )
            .await;
        }
        Err(Error::unavailable("some jobs were told to stop but have not ended yet")
            .help("`scalerun status` shows them"))
    }
}
