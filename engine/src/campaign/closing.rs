//! The analysis that `run` closes with. It is stored, so that a `run` with nothing to do need not load every value.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{ANSWER, Campaign};
use crate::analysis;
use crate::error::{Error, Result};
use crate::model::dataset::Dataset;
use crate::output::{self, Format};
use crate::report;
use crate::store::Writes;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub table: String,
    pub notes: Vec<String>,
    pub findings: Vec<String>,
    pub doubts: Vec<String>,
    /// Of the report that goes with it.
    pub stamp: String,
    /// It holds for these three only, and until the next change to the campaign removes it.
    version: String,
    #[serde(default)]
    revision: u32,
    dir: PathBuf,
}

impl Campaign {
    pub async fn answer(&self, dataset: &Dataset) -> Result<Answer> {
        let (table, mut text) = (analysis::closing_table(dataset), Vec::new());
        output::write(&table, Format::Table, &mut text)
            .map_err(|cause| Error::unavailable(format!("cannot make the table: {cause}")))?;
        let answer = Answer {
            table: String::from_utf8_lossy(&text).into_owned(),
            notes: table.notes,
            findings: analysis::findings(dataset),
            doubts: analysis::doubts(dataset),
            stamp: report::stamp(dataset),
            version: VERSION.to_owned(),
            revision: analysis::REVISION,
            dir: self.dir.clone(),
        };
        if self.is_writable() {
            let settings = &[(ANSWER, serde_json::to_string(&answer).ok())];
            self.store.write(Writes { settings, ..Writes::default() }).await?;
        }
        Ok(answer)
    }

    /// One that cannot be read, as another version may have left it, is only worked out again.
    pub async fn remembered_answer(&self) -> Option<Answer> {
        let answer: Answer = self.store.setting(ANSWER).await.ok()??;
        (answer.version == VERSION && answer.revision == analysis::REVISION && answer.dir == self.dir)
            .then_some(answer)
    }
}
