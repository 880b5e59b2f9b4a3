//! `clean`.

use std::collections::{BTreeMap, BTreeSet};

use clap::Args;

use super::{CampaignArguments, note, suggestion};
use crate::campaign::Campaign;
use crate::campaign::collect::Collector;
use crate::campaign::watch::Watcher;
use crate::error::{Error, Exit, OnDisk, Result, count};
use crate::model::ledger::Attempt;
use crate::readings::outputs;
use crate::shell::{self, quote};
use crate::store::lease::Lease;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    campaign: CampaignArguments,
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let dir = arguments.campaign.locate()?;
    let mut campaign = Campaign::open(&dir, Some(Lease::take(&dir, "clean", false).await?)).await?;
    campaign.settle(&mut Watcher::default()).await?;
    if campaign.ledger.open_tasks().next().is_some() {
        return Err(Error::unavailable("jobs of this campaign are still using its files")
            .help(format!("wait, or: {}", suggestion("cancel", &dir))));
    }
    Collector::default().collect(&mut campaign, false).await?;

    let ledger = &campaign.ledger;
    let is_spare = |attempt: &&Attempt| attempt.superseded || campaign.point_of(attempt.slot).is_none();
    let mut spare: BTreeMap<Option<&str>, Vec<String>> = BTreeMap::new();
    let (mut builds, mut runs) = (0, 0);
    for attempt in
        ledger.attempts.values().filter(is_spare).filter(|attempt| {
            campaign.step_dir(attempt.id).exists() || ledger.workplace(attempt.id).is_some()
        })
    {
        *if attempt.slot.is_build() { &mut builds } else { &mut runs } += 1;
        let step_dir = ledger.dir(attempt.id);
        // A build's proof goes first, so that a half-removed build is never taken for a whole one.
        let paths = [format!("{step_dir}.built")].into_iter().chain(outputs::paths(&step_dir));
        BTreeSet::from([None, ledger.workplace(attempt.id)])
            .into_iter()
            .for_each(|place| spare.entry(place).or_default().extend(paths.clone()));
    }
    let kept = campaign
        .plan
        .pins
        .kept()
        .into_iter()
        .chain(campaign.plan.plugins.values().map(|(plugin, _)| &plugin.files))
        .chain([&*crate::job::timer::SOURCE]);
    let kept: BTreeSet<String> = kept.map(|bundle| bundle.folder()).collect();
    let copies = std::fs::read_dir(dir.join("files"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| format!("files/{}", entry.file_name().to_string_lossy()));
    let stale: Vec<String> = copies.filter(|folder| !kept.contains(folder)).collect();
    spare.entry(None).or_default().push("replays".to_owned());
    spare.values_mut().for_each(|paths| paths.extend(stale.iter().cloned()));

    for (root, paths) in spare.iter().rev() {
        match root {
            Some(root) => {
                let removals: String =
                    paths.chunks(500).map(|paths| format!("rm -rf -- {}\n", shell::words(paths))).collect();
                campaign
                    .site
                    .ask(
                        "remove files",
                        &format!("cd -- {} 2>/dev/null || exit 0\nset -e\n{removals}", quote(root)),
                    )
                    .await?;
            }
            None => {
                for path in
                    paths.iter().map(|path| dir.join(path)).filter(|path| path.symlink_metadata().is_ok())
                {
                    if path.is_dir() { std::fs::remove_dir_all(&path) } else { std::fs::remove_file(&path) }
                        .on("remove", &path)?;
                }
            }
        }
    }
    note(format_args!(
        "Removed the files of {} and {}. All results are kept.",
        count(builds, "build"),
        count(runs, "superseded run")
    ));
    Ok(Exit::Done)
}
