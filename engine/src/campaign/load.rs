//! A campaign's results for `results`, `report` and `compare`, without asking its site.

use std::path::{Path, PathBuf};

use super::{Campaign, lease_if_free};
use crate::error::{Result, SourceFile};
use crate::model::dataset::Dataset;
use crate::results::selection::Selection;
use crate::results::{Results, Source};
use crate::store::study::StoredStudy;

pub struct Loaded {
    /// One for each case.
    pub datasets: Vec<Dataset>,
    /// Runs that were read by code which has since been mended, and could not be read again.
    pub outdated: usize,
    /// The spec's file, if it no longer is what these results came from.
    pub edited_spec: Option<PathBuf>,
}

pub async fn load(dir: &Path, (only, cases): (Option<&str>, &[String]), history: bool) -> Result<Loaded> {
    let (mut results, mut outdated) = (Results::open(dir).await?, 0);
    if results.outdated() > 0 {
        // A full disk, or a spec that can no longer be read, must not keep anyone from the stored results.
        let was_corrected = correct(dir).await.unwrap_or(false);
        results = Results::open(dir).await?;
        outdated = if was_corrected { 0 } else { results.outdated() };
    }
    let only = Selection::with_cases(only, cases, results.outline.cases.iter().map(|case| &*case.name))?;
    let only = Selection::parse("--only", only.as_deref(), &results.outline.names)?;
    let datasets = results.source().datasets(only.as_ref(), history).await?;
    let edited_spec = StoredStudy::read_copy(dir).ok().and_then(|stored| {
        let (spec_dir, own) = (stored.spec_dir(dir), stored.spec_path.file_name()?);
        let included = stored.included.iter().map(|(path, text)| (spec_dir.join(path), text));
        let mut files = [(spec_dir.join(own), &results.outline.spec_text)].into_iter().chain(included);
        Some(files.find(|(path, text)| SourceFile::read(path).is_ok_and(|file| file.text != **text))?.0)
    });
    Ok(Loaded { datasets, outdated, edited_spec })
}

/// Returns false if the campaign cannot be written to now.
async fn correct(dir: &Path) -> Result<bool> {
    let Some(lease) = lease_if_free(dir, "results") else { return Ok(false) };
    Campaign::open(dir, Some(lease)).await?.reread().await.map(|()| true)
}

impl Campaign {
    pub async fn datasets(&self) -> Result<Vec<Dataset>> {
        let Self { plan, store, ledger, files, .. } = self;
        Source { outline: &plan.outline()?, graph: &plan.graph, store, ledger, files }
            .datasets(None, false)
            .await
    }
}
