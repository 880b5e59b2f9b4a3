//! The analysis that `run` closes with. It is stored, so that a `run` with nothing to do need not load every value.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::analysis::views::acceptance::{self, Grade};
use crate::analysis::{self, search};
use crate::campaign::Campaign;
use crate::error::{Error, Result};
use crate::model::dataset::Dataset;
use crate::model::ledger::Ledger;
use crate::output;
use crate::output::display::Display;
use crate::paths::protected::start_of;
use crate::report;
use crate::store::layout::REPORT;
use crate::store::{CLOSING_CACHE, Writes};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
pub struct ClosingPart {
    pub case: Option<String>,
    /// Absent if the table of pass and fail has all that it would say.
    pub table: Option<Display>,
    pub notes: Vec<String>,
    pub findings: Vec<String>,
    pub doubts: Vec<String>,
    /// The indices of the points that miss a reference.
    pub missed: Vec<u32>,
    /// The indices of the points at which a reference is neither met nor missed.
    pub undecided: Vec<u32>,
    /// The winners of its searches, as TOML.
    pub winners: Vec<String>,
    /// For each search that has no final answer, the index of its baseline.
    pub unanswered: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct ClosingSummary {
    /// There is one for each case.
    pub parts: Vec<ClosingPart>,
    /// The table of pass and fail over all cases, in a study with references.
    pub acceptance: Option<Display>,
    /// Identifies the report that goes with it.
    pub stamp: String,
    /// A stored summary holds only for this version, revision and folder. Any change to the campaign removes it.
    version: String,
    revision: u32,
    dir: PathBuf,
}

impl Campaign {
    /// Returns the summary, and the datasets if the report or an analyze step needs them.
    ///
    /// The analysis takes over the memory of the ledger and of the points' index, so nothing may use those afterwards.
    pub async fn close(&mut self) -> Result<(ClosingSummary, Option<Vec<Dataset>>)> {
        if self.plan.analyze_steps().is_empty()
            && let Some(summary) = self.cached_summary().await
            && current_report(&self.dir, &summary.stamp).is_some()
        {
            return Ok((summary, None));
        }
        self.points = HashMap::new();
        self.ledger.compact();
        let datasets = self.datasets().await?;
        self.ledger = Ledger::default();
        Ok((self.closing_summary(&datasets).await?, Some(datasets)))
    }

    async fn closing_summary(&self, datasets: &[Dataset]) -> Result<ClosingSummary> {
        let mut parts = Vec::new();
        for (dataset, (_, points)) in datasets.iter().zip(self.plan.ranges()) {
            let table = analysis::closing_table(dataset);
            let in_plan =
                |indices: Vec<usize>| indices.into_iter().map(|index| points.start + index as u32).collect();
            let checks = acceptance::checks(dataset);
            let graded =
                |grade: Grade| checks.iter().filter(|it| it.grade() == grade).map(|it| it.index).collect();
            parts.push(ClosingPart {
                case: dataset.case.as_deref().map(str::to_owned),
                table: (!acceptance::says_all(dataset, &checks)).then(|| Display::of(&table)),
                notes: table.notes,
                winners: output::winners::lines_to_paste(dataset),
                unanswered: in_plan(search::unanswered(dataset)),
                findings: output::findings::sentences(dataset),
                doubts: output::doubts(dataset),
                missed: in_plan(checks.iter().filter(|it| it.is_missed()).map(|it| it.index).collect()),
                undecided: in_plan(graded(Grade::Unsure)),
            });
        }
        let acceptance = acceptance::table(datasets, acceptance::ROWS_IN_A_TERMINAL);
        let summary = ClosingSummary {
            parts,
            acceptance: (!acceptance.rows.is_empty()).then(|| Display::of(&acceptance)),
            stamp: report::stamp(datasets),
            version: VERSION.to_owned(),
            revision: analysis::REVISION,
            dir: self.dir.clone(),
        };
        if let Some(writable) = self.writable() {
            let settings = &[(CLOSING_CACHE, serde_json::to_string(&summary).ok())];
            writable.write(Writes { settings, ..Writes::default() }).await?;
        }
        Ok(summary)
    }

    /// A summary that cannot be read, as another version may have left it, is only worked out again.
    async fn cached_summary(&self) -> Option<ClosingSummary> {
        let summary: ClosingSummary = self.store.setting(CLOSING_CACHE).await.ok()??;
        (summary.version == VERSION && summary.revision == analysis::REVISION && summary.dir == self.dir)
            .then_some(summary)
    }
}

/// The campaign's own report, if it has this stamp.
pub fn current_report(dir: &Path, stamp: &str) -> Option<PathBuf> {
    let path = dir.join(REPORT);
    memchr::memmem::find(&start_of(&path), stamp.as_bytes()).map(|_| path)
}

/// Replaces the campaign's report in one step, since half a file would pass for an up-to-date one.
pub fn replace_report(dir: &Path, datasets: &[Dataset]) -> Result<PathBuf> {
    let (path, page) = (dir.join(REPORT), render_report(&[datasets])?);
    crate::disk::write(&path, page.as_bytes()).map(|()| path)
}

pub fn render_report(campaigns: &[&[Dataset]]) -> Result<String> {
    report::render(campaigns).map_err(|cause| {
        Error::unavailable(format!("cannot make the report: {cause}"))
            .help("`scalerun results` has the same figures")
    })
}
