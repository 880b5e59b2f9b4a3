//! The files on this machine that have changed since a campaign's last `run`.
//!
//! This serves commands that only read results, so it asks no site and executes none of the study's code.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::error::Result;
use crate::model::files::{Bundle, Input, Pin, Request};
use crate::model::uses::SeenFile;
use crate::paths::shown;
use crate::results::StoredCampaign;
use crate::snapshot::remembered;
use crate::snapshot::resolve::Resolver;
use crate::store::study::StoredStudy;
use crate::study::never_in_a_source;
use crate::transport::Site;

/// Each change in words. A file that is gone is none, since results are often read far from their sources.
pub async fn changed_files(
    stored: &StoredStudy,
    dir: &Path,
    campaign: StoredCampaign<'_>,
) -> Result<Vec<String>> {
    let mut changed = changed_pins(stored, dir).await?;
    let is_local = stored.parse()?.first().is_some_and(|study| study.site.ssh.is_none());
    let mut last_end = None;
    for (path, SeenFile { digest, accepted, .. }) in stored.uses.iter().flat_map(|log| &log.files) {
        let path = Path::new(path);
        let now = if is_local { remembered::digest(path).ok() } else { Some(*digest) };
        if now.is_none_or(|now| now == *accepted) {
            continue;
        }
        if now != Some(*digest) {
            // Only the next `run` or `resume` can tell whether the steps wrote it themselves.
            if last_end.is_none() {
                let ends = campaign.store.times().await?.into_values().map(|(_, ended)| ended);
                last_end = Some(if campaign.ledger.is_idle() { ends.fold(0.0, f64::max) } else { f64::MAX });
            }
            let time = path.metadata().map(|file| file.ctime() as f64 + file.ctime_nsec() as f64 / 1e9).ok();
            if time <= last_end {
                continue;
            }
        }
        changed.push(format!("{} changed", shown(path)));
    }
    Ok(changed)
}

/// The changes to what the spec itself names, such as `binary`, `source` and `inputs`.
pub async fn changed_pins(stored: &StoredStudy, dir: &Path) -> Result<Vec<String>> {
    let studies = stored.parse()?;
    let Some(study) = studies.first() else { return Ok(Vec::new()) };
    let spec_dir = stored.spec_dir(dir);
    let site = Site::new(&study.site, &spec_dir, dir);
    let mut resolver = Resolver {
        study,
        spec_dir: &spec_dir,
        never: never_in_a_source(stored, study, &spec_dir, dir)?,
        previous: Some(&stored.pins),
        has_copies: true,
        checkouts: Vec::new(),
    };
    let mut changed = Vec::new();
    for (request, old) in stored.pins.0.iter().filter(|(request, _)| is_here(request, &spec_dir)) {
        let one = BTreeMap::from([(request.clone(), stored.spec_file().whole())]);
        if let Some(new) = resolver.resolve(one, &site).await.ok().and_then(|mut pins| pins.0.remove(request))
        {
            changed.extend(changes(old, &new));
        }
    }
    Ok(changed)
}

/// Whether the request is answered from this machine's disk alone.
fn is_here(request: &Request, spec_dir: &Path) -> bool {
    match request.with_exclusions(&[]).0 {
        Request::Deck(_) | Request::Header | Request::Plugin(_) | Request::Source(_) | Request::Input(_) => {
            true
        }
        Request::Program { path, remote, .. } => {
            !remote && (path.contains('/') || spec_dir.join(path).is_file())
        }
        _ => false,
    }
}

fn changes(old: &Pin, new: &Pin) -> Vec<String> {
    match (old, new) {
        (Pin::Text { text: old, .. }, Pin::Text { name, text }) if old != text => {
            vec![format!("{name} changed")]
        }
        (Pin::Source { files: old, .. }, Pin::Source { files: new, .. })
        | (Pin::Plugin { files: old, .. }, Pin::Plugin { files: new, .. })
            if old.digest != new.digest =>
        {
            new.changes_since(old)
        }
        (Pin::Program(old), Pin::Program(new)) => new.files.changes_since(&old.files),
        (Pin::Inputs(old), Pin::Inputs(new)) => {
            let all = |inputs: &[Input]| {
                Bundle::new(inputs.iter().flat_map(|it| it.files.entries.clone()).collect())
            };
            all(new).changes_since(&all(old))
        }
        _ => Vec::new(),
    }
}
