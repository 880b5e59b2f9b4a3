//! How a step keeps the key under which its work was done, although its identity has changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::digest::Digest;

/// The key that stands in for the digest of an identity. It is stored with the study.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Aliases(pub BTreeMap<Digest, Digest>);

impl Aliases {
    pub fn key(&self, identity: &str) -> Digest {
        let digest = Digest::of(identity);
        self.0.get(&digest).copied().unwrap_or(digest)
    }
}
