//! Which steps' files may go.

use std::collections::{HashMap, HashSet};

use crate::campaign::Campaign;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::ledger::Attempt;
use crate::model::state::State;
use crate::model::value::describe;
use crate::paths::shown;
use crate::plan::Plan;
use crate::study::copies;
use crate::study::{StudyChoice, UnresolvedStudy};

/// The points and copies that the stored study or the spec on disk asks for. The two differ after a trial with
/// `--set`, and after an edit that was undone.
#[derive(Default)]
pub struct Wanted {
    points: HashSet<Digest>,
    copies: HashSet<String>,
    /// The spec cannot be planned now, so it may ask for anything.
    is_unknown: bool,
}

impl Wanted {
    pub async fn of(campaign: &Campaign, remarks: &mut Vec<String>) -> Self {
        let Campaign { dir, stored, store, .. } = campaign;
        let mut wanted = Self::default();
        wanted.add(&campaign.plan);
        let spec = &stored.spec_dir(dir).join(stored.spec_path.file_name().unwrap_or_default());
        if spec.try_exists().unwrap_or(true) {
            let choice = StudyChoice { spec, site: &stored.site, dir: Some(dir), settings: &[] };
            match async { UnresolvedStudy::read(choice).await?.resolve(Some((stored, store))).await }.await {
                Ok((on_disk, _checkouts)) => wanted.add(&on_disk.plan),
                Err(error) => {
                    wanted.is_unknown = true;
                    remarks.push(format!(
                        "The runs and copies of earlier edits stay, since there is no telling what {} asks for: {}",
                        shown(spec),
                        error.message
                    ));
                }
            }
        }
        wanted
    }

    fn add(&mut self, plan: &Plan) {
        self.points.extend(&plan.graph.point_keys);
        self.copies.extend(copies::bundles(plan).into_keys());
    }

    pub fn has_copy(&self, folder: &str) -> bool {
        self.is_unknown || self.copies.contains(folder)
    }
}

/// Returns the attempts whose files may go, and each point's parameters in words by its key.
pub async fn attempts<'a>(
    campaign: &'a Campaign,
    wanted: &Wanted,
) -> Result<(Vec<&'a Attempt>, HashMap<Digest, String>)> {
    let records = campaign.store.keys().await?.into_iter();
    let points: HashMap<Digest, String> =
        records.map(|record| (record.key, describe(&record.params))).collect();
    let all = || campaign.ledger.attempts.values();
    // An edit gives a point a new key, so the last good run of each repeat is found by the point's parameters.
    let mut last_good = HashMap::new();
    for attempt in
        all().filter(|attempt| attempt.slot.is_run() && attempt.standing(None).0 == State::Succeeded)
    {
        last_good.insert((points.get(&attempt.slot.key), attempt.slot.repeat), attempt.id);
    }
    let last_good: HashSet<_> = last_good.into_values().collect();
    let stays = |attempt: &Attempt| {
        let is_wanted = wanted.is_unknown || wanted.points.contains(&attempt.slot.key);
        let is_unread = attempt.standing(None).0.is_live();
        last_good.contains(&attempt.id)
            || (!attempt.superseded || attempt.stands_in) && (is_wanted || is_unread)
    };
    // Builds and prepare steps are made again when a run needs them.
    Ok((all().filter(|attempt| !attempt.slot.is_run() || !stays(attempt)).collect(), points))
}
