//! `fetch`: bringing back the large files that stayed on the site.

use std::path::Path;

use crate::campaign::Campaign;
use crate::campaign::access::Access;
use crate::error::Result;
use crate::model::ledger::AttemptId;
use crate::transport::files;

pub struct Fetched {
    pub site: String,
    /// How many runs had their files brought back.
    pub runs: usize,
    /// How many runs have no files on the site any more.
    pub purged: usize,
}

pub async fn fetch(dir: &Path, only: Option<&str>) -> Result<Fetched> {
    let campaign = Campaign::open(dir, Access::exclusive(dir, "fetch", false).await?).await?;
    let (ledger, only, repeats) = (&campaign.ledger, campaign.select(only)?, campaign.repeats().await?);
    let slots = campaign.plan.graph.runs(&repeats).map(|(_, slot)| slot);
    let slots = slots.filter(|slot| only.as_ref().is_none_or(|only| only.contains(slot)));
    let ended = slots.filter_map(|slot| ledger.counting(slot)).filter(|attempt| !attempt.state.is_live());
    let away: Vec<AttemptId> =
        ended.map(|attempt| attempt.id).filter(|id| ledger.workplace(*id).is_some()).collect();
    campaign.download(&away, true).await?;

    let mut purged = 0;
    for (root, ids) in ledger.by_workplace(&away) {
        let dirs: Vec<String> = ids.into_iter().map(|id| ledger.dir(id)).collect();
        purged += files::missing(&campaign.site, root, &dirs).await?.len();
    }
    Ok(Fetched { site: campaign.site.name.clone(), runs: away.len().saturating_sub(purged), purged })
}
