//! What a batch's folder says of the batch, so that a lost database can be made again.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::layout::MANIFEST;
use crate::model::dataset::Shape;
use crate::model::digest::Digest;
use crate::model::ledger::{Attempt, Batch};
use crate::model::value::Params;

/// All that the database knows of a batch when it is submitted.
#[derive(Serialize, Deserialize)]
pub struct BatchManifest<'a> {
    pub batch: Batch,
    pub attempts: Cow<'a, [Attempt]>,
    #[serde(rename = "subjects")]
    pub keys: Vec<KeyRecord>,
    /// The campaign's folder on the site at that time.
    #[serde(default)]
    pub root: Option<String>,
    #[serde(default)]
    pub home: Option<Home>,
}

/// Where the campaign was when it submitted a batch. That tells the campaign from a later copy of it.
#[derive(Serialize, Deserialize)]
pub struct Home {
    pub host: String,
    pub dir: PathBuf,
}

/// What a key stood for when it was first submitted. It outlives edits of the spec.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyRecord {
    pub key: Digest,
    pub params: Params,
    pub shape: Shape,
    pub profiler: String,
    pub identity: String,
}

impl BatchManifest<'static> {
    /// Returns `None` if it is missing or not whole.
    pub fn read(batch_folder: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(batch_folder.join(MANIFEST)).ok()?).ok()
    }
}
