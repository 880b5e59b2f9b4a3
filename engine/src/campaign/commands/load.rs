//! A campaign's results for `results`, `report` and `compare`, without asking its site.

use std::path::{Path, PathBuf};

use crate::analysis;
use crate::campaign::Campaign;
use crate::campaign::access::Access;
use crate::error::{Result, SourceFile};
use crate::model::dataset::Dataset;
use crate::results::selection::Selection;
use crate::results::{self, Results, StoredCampaign};
use crate::stale;
use crate::store::imported::{self, Imported};
use crate::store::study::StoredStudy;

pub struct Loaded {
    /// There is one for each case.
    pub datasets: Vec<Dataset>,
    /// Runs that were read by code which has since been mended, and could not be read again.
    pub outdated: usize,
    /// The spec's file, if it no longer is what these results came from.
    pub edited_spec: Option<PathBuf>,
    /// The other files that have changed since, in words.
    pub changed: Vec<String>,
}

/// What a command wants of a campaign's results.
#[derive(Clone, Copy, Default)]
pub struct Wanted<'a> {
    pub only: Option<&'a str>,
    pub cases: &'a [String],
    /// The metric that takes the place of the main one.
    pub metric: Option<&'a str>,
    pub history: bool,
}

pub async fn load(dir: &Path, wanted: Wanted<'_>) -> Result<Loaded> {
    let mut loaded =
        if imported::is_imported(dir) { of_import(dir, wanted)? } else { of_runs(dir, wanted).await? };
    for dataset in &mut loaded.datasets {
        dataset.only = wanted.only.map(str::to_owned);
        wanted.metric.into_iter().for_each(|metric| analysis::cost::add_metric(dataset, metric));
        if let Some(metric) = wanted.metric.filter(|metric| *metric != dataset.question.metric) {
            // The precision was asked of the main metric alone.
            (dataset.question.metric, dataset.question.repeat.precision) = (metric.to_owned(), None);
        }
        analysis::annotate(dataset);
    }
    Ok(loaded)
}

fn of_import(dir: &Path, Wanted { only, cases, history, .. }: Wanted<'_>) -> Result<Loaded> {
    let stored = Imported::read(dir)?;
    let only = Selection::with_cases(only, cases, stored.case.as_deref().into_iter())?;
    let only = Selection::parse("--only", only.as_deref(), &results::imported::names(&stored))?;
    let datasets = vec![results::imported::dataset(&stored, only.as_ref(), history)?];
    let is_edited = SourceFile::read(&stored.spec_path).is_ok_and(|file| file.text != stored.spec_text);
    Ok(Loaded {
        datasets,
        outdated: 0,
        edited_spec: is_edited.then_some(stored.spec_path),
        changed: Vec::new(),
    })
}

async fn of_runs(dir: &Path, Wanted { only, cases, history, .. }: Wanted<'_>) -> Result<Loaded> {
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
    let stored = StoredStudy::read_copy(dir).ok();
    let edited_spec = stored.as_ref().and_then(|stored| {
        let (spec_dir, own) = (stored.spec_dir(dir), stored.spec_path.file_name()?);
        let included = stored.included.iter().map(|(path, text)| (spec_dir.join(path), text));
        let mut files = [(spec_dir.join(own), &results.outline.spec_text)].into_iter().chain(included);
        Some(files.find(|(path, text)| SourceFile::read(path).is_ok_and(|file| file.text != **text))?.0)
    });
    let changed = match stored.filter(|_| edited_spec.is_none()) {
        // A spec that can no longer be read must not keep anyone from the stored results.
        Some(stored) => stale::changed_files(&stored, dir, results.source()).await.unwrap_or_default(),
        None => Vec::new(),
    };
    Ok(Loaded { datasets, outdated, edited_spec, changed })
}

/// Reads the outdated runs again. Returns false if the campaign cannot be written to now.
async fn correct(dir: &Path) -> Result<bool> {
    let access @ Access::Exclusive(_) = Access::best_available(dir, "results") else { return Ok(false) };
    Campaign::open(dir, access).await?.reread().await.map(|()| true)
}

impl Campaign {
    pub async fn datasets(&self) -> Result<Vec<Dataset>> {
        let Self { plan, store, ledger, files, .. } = self;
        let source = StoredCampaign { outline: &plan.outline()?, graph: &plan.graph, store, ledger, files };
        let mut datasets = source.datasets(None, false).await?;
        datasets.iter_mut().for_each(analysis::annotate);
        Ok(datasets)
    }
}
