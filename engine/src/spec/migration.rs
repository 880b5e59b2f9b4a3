//! The specs that campaigns stored in an earlier language. Their text stays as it was written, and is migrated as it is read.

use super::document::{Content, Table};
use crate::model::ledger::NO_QUEUE;
use crate::model::value::Value;

/// The version of the spec's language, which is stored with a study.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Language {
    /// That of formats 1 and 2, which stored no version. A parameter could have the name of a step's key, and
    /// `cpus_per_rank` could be text. Both stay as they are, because the names are in the keys of finished runs.
    #[default]
    #[serde(rename = "0.1")]
    First,
    #[serde(rename = "0.3")]
    Current,
}

impl Language {
    /// A site's table, with its keys under today's names.
    pub(super) fn with_current_keys(self, site: &Table) -> Table {
        let mut site = site.clone();
        for entry in &mut site.entries {
            if self == Self::First && entry.name == "sbatch_args" {
                entry.name = "submit_args".to_owned();
            }
        }
        site
    }

    /// States the scheduler of a site that was direct unless it named one. Only the name `slurm` chose a scheduler.
    pub(super) fn state_scheduler(self, name: &str, site: &mut Table) {
        if self == Self::First && name != "slurm" && site.get("scheduler").is_none() {
            site.put(&["scheduler"], Content::Scalar(Value::text(NO_QUEUE)), &site.place.clone());
        }
    }
}
