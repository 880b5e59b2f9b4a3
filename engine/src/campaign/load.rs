//! A campaign's results for `results`, `report` and `compare`, without asking its site.

use std::path::{Path, PathBuf};

use super::{Campaign, lease_if_free};
use crate::error::{Result, SourceFile};
use crate::model::dataset::Dataset;
use crate::results::selection::Selection;
use crate::results::{Results, Source};
use crate::store::study::StoredStudy;

pub struct Loaded {
    pub dataset: Dataset,
    /// Runs that were read by code which has since been mended, and could not be read again.
    pub outdated: usize,
    /// The spec's file, if it no longer is what these results came from.
    pub edited_spec: Option<PathBuf>,
}

pub async fn load(dir: &Path, only: Option<&str>, history: bool) -> Result<Loaded> {
    let (mut results, mut outdated) = (Results::open(dir).await?, 0);
    if results.outdated() > 0 {
        // A full disk, or a spec that can no longer be read, must not keep anyone from the stored results.
        let was_corrected = correct(dir).await.unwrap_or(false);
        results = Results::open(dir).await?;
        outdated = if was_corrected { 0 } else { results.outdated() };
    }
    let only = Selection::parse("--only", only, &results.outline.names)?;
    let dataset = results.source().dataset(only.as_ref(), history).await?;
    let spec = StoredStudy::read_copy(dir)
        .ok()
        .map(|stored| stored.spec_dir(dir).join(stored.spec_path.file_name().unwrap_or_default()));
    let edited_spec =
        spec.filter(|spec| SourceFile::read(spec).is_ok_and(|file| file.text != dataset.spec_text));
    Ok(Loaded { dataset, outdated, edited_spec })
}

/// Returns false if the campaign cannot be written to now.
async fn correct(dir: &Path) -> Result<bool> {
    let Some(lease) = lease_if_free(dir, "results") else { return Ok(false) };
    Campaign::open(dir, Some(lease)).await?.reread().await.map(|()| true)
}

impl Campaign {
    pub async fn dataset(&self) -> Result<Dataset> {
        let Self { plan, store, ledger, files, .. } = self;
        Source { outline: &plan.outline()?, graph: &plan.graph, store, ledger, files }
            .dataset(None, false)
            .await
    }
}
