//! `list`: the campaigns below a folder, as their databases last knew them. No site is asked.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::status::{Counts, at_a_glance};
use crate::error::{Error, Result};
use crate::results::Results;
use crate::store;
use crate::store::imported::{self, Imported};
use crate::store::layout::{self, CAMPAIGNS, children};
use crate::store::study::StoredStudy;

/// A home folder can hold millions of others.
const MAX_FOLDERS: usize = 200_000;

#[derive(Serialize)]
pub struct Listed {
    #[serde(rename = "campaign")]
    pub dir: PathBuf,
    pub name: Option<String>,
    pub site: Option<String>,
    pub runs: Counts,
    /// A time in UTC, as RFC 3339 writes it.
    pub last_activity: Option<String>,
    /// Why it cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Finds the campaigns below `top`, in the order of their paths. Hidden folders are passed over, and so are links,
/// unless campaigns lie behind them.
pub fn find(top: &Path) -> Result<Vec<PathBuf>> {
    top.read_dir().map_err(|cause| Error::input(format!("cannot list {}: {cause}", top.display())))?;
    let (mut waiting, mut found, mut seen) = (vec![top.to_owned()], Vec::new(), HashSet::new());
    while let Some(dir) = waiting.pop() {
        if !seen.insert(dir.canonicalize().unwrap_or(dir.clone())) {
            continue;
        }
        if seen.len() > MAX_FOLDERS {
            return Err(Error::input(format!("{} has over {MAX_FOLDERS} folders below it", top.display()))
                .help("name one that is nearer to the campaigns"));
        }
        if store::is_campaign(&dir) {
            found.push(dir);
            continue;
        }
        for entry in dir
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter(|it| !it.file_name().to_string_lossy().starts_with('.'))
        {
            let path = entry.path();
            let leads_to_campaigns = || {
                path.is_dir()
                    && (path.ancestors().take(3).any(|it| it.ends_with(CAMPAIGNS))
                        || store::is_campaign(&path))
            };
            if entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink() && leads_to_campaigns())
            {
                waiting.push(path);
            }
        }
    }
    found.sort();
    let without_dot = |dir: PathBuf| match dir.strip_prefix(".") {
        Ok(below) if below != "" => below.to_owned(),
        _ => dir,
    };
    Ok(found.into_iter().map(without_dot).collect())
}

pub async fn describe(dir: PathBuf) -> Listed {
    // A look at the campaign writes to its database, so that file's time says nothing.
    let files = children(&dir.join(layout::BATCHES))
        .flat_map(|batch| children(&batch))
        .chain([layout::STUDY_COPY, layout::IMPORTED].map(|name| dir.join(name)));
    let latest = files.filter_map(|path| path.metadata().ok()?.modified().ok()).max();
    let last_activity =
        latest.and_then(|time| jiff::Timestamp::try_from(time).ok()).map(|time| format!("{time:.0}"));
    match stored(&dir).await {
        Ok((name, site, runs)) => {
            Listed { dir, name: Some(name), site: Some(site), runs, last_activity, error: None }
        }
        Err(error) => Listed {
            dir,
            name: None,
            site: None,
            runs: Counts::default(),
            last_activity,
            error: Some(error.message),
        },
    }
}

/// Returns the study's name, its site, and how its runs stand.
async fn stored(dir: &Path) -> Result<(String, String, Counts)> {
    let (site, summary) = at_a_glance(dir).await?;
    let name = match imported::is_imported(dir) {
        true => Imported::read(dir)?.name,
        false => StoredStudy::read_copy(dir)?.name()?,
    };
    let runs = match summary {
        Some(summary) => summary.tally.runs,
        None => Results::open(dir).await?.states().await?.into_iter().collect(),
    };
    Ok((name, site, runs))
}

/// The campaign that a command without an argument is about: the only one below the working folder, on this site.
pub fn the_only_one(site: Option<&str>) -> Result<PathBuf> {
    let mut found = find(Path::new("."))?;
    let site_of =
        |dir: &Path| StoredStudy::read_copy(dir).map_or(imported::SITE.to_owned(), |stored| stored.site);
    found.retain(|dir| site.is_none_or(|site| site == site_of(dir)));
    match found.as_slice() {
        [only] => Ok(only.clone()),
        [] => Err(Error::input("there is no campaign below the working folder")
            .help("name one, or start one with `scalerun run STUDY`")),
        several => {
            let names =
                crate::analysis::words::some_of(several.iter().map(|dir| dir.display().to_string()), 5);
            Err(Error::input(format!("there are several campaigns here: {names}"))
                .help("name one; `scalerun list` shows all"))
        }
    }
}
