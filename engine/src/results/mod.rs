//! From what a campaign has stored to a `Dataset`. Nothing here needs the spec, the plan or the site.

mod cases;
mod dataset;
mod failures;
pub mod imported;
mod loader;
pub mod repeats;
pub mod selection;
mod stopping;

use std::collections::HashSet;
use std::path::Path;

pub use self::dataset::StoredCampaign;
use crate::decide::standing::Standings;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::graph::Graph;
use crate::model::ledger::{Attempt, AttemptId, Ledger};
use crate::model::outline::{self, Outline};
use crate::model::state::State;
use crate::readings::READER_VERSION;
use crate::store::Store;
use crate::store::archive::StepFiles;

/// A campaign that is opened only to be read.
pub struct Results {
    pub outline: Outline,
    graph: Graph,
    store: Store,
    ledger: Ledger,
    files: StepFiles,
}

impl Results {
    pub async fn open(dir: &Path) -> Result<Self> {
        let store = Store::open(dir).await?;
        let outline = match store.outline().await? {
            Some(outline) if outline.revision >= outline::REVISION => outline,
            // A spec that can no longer be read must not keep anyone from the stored results.
            Some(older) => store.study().await?.plan().and_then(|plan| plan.outline()).unwrap_or(older),
            // An older campaign has no outline until the next command that holds it stores one.
            None => store.study().await?.plan()?.outline()?,
        };
        Ok(Self {
            graph: outline.graph(),
            ledger: store.ledger().await?,
            files: StepFiles::new(dir),
            outline,
            store,
        })
    }

    pub fn source(&self) -> StoredCampaign<'_> {
        let Self { outline, graph, store, ledger, files } = self;
        StoredCampaign { outline, graph, store, ledger, files }
    }

    /// Returns every run's state, without reading its values.
    pub async fn states(&self) -> Result<Vec<State>> {
        let Self { outline, graph, ledger, .. } = self;
        let repeats = self.source().repeats(&|_| true).await?;
        let standings = Standings::new(graph, ledger, outline.analysis);
        Ok(graph
            .runs(&repeats)
            .map(|(point, slot)| standings.of_wanted_run(&repeats, point, slot.repeat).0)
            .collect())
    }

    /// How many runs were read by code that has since been mended.
    pub fn outdated(&self) -> usize {
        if self.outline.has_built_in_readers {
            outdated(&self.graph, &self.ledger, self.outline.analysis).len()
        } else {
            0
        }
    }
}

/// The runs of the graph's points that an earlier version of the reading code has read.
pub fn outdated(graph: &Graph, ledger: &Ledger, analysis: Digest) -> Vec<AttemptId> {
    let keys: HashSet<&Digest> = graph.point_keys.iter().collect();
    let is_outdated = |attempt: &&Attempt| {
        attempt
            .verdict
            .as_ref()
            .is_some_and(|verdict| verdict.reader < READER_VERSION && verdict.analysis == analysis)
            && keys.contains(&attempt.slot.key)
    };
    ledger.attempts.values().filter(is_outdated).map(|attempt| attempt.id).collect()
}
