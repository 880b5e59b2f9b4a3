//! A mark in the page's head by which an up-to-date report is known without drawing it again.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::analysis;
use crate::analysis::series::ValueKey;
use crate::model::dataset::{AttemptDir, Dataset, Outcome};

/// Hashes all that a report is made from. The hash may change with the compiler, which costs no more than one report drawn anew.
pub fn of(datasets: &[Dataset]) -> String {
    let mut hasher = DefaultHasher::new();
    datasets.iter().for_each(|dataset| add_all(dataset, &mut hasher));
    format!("scalerun {} {:016x}", env!("CARGO_PKG_VERSION"), hasher.finish())
}

fn add_all(dataset: &Dataset, hasher: &mut DefaultHasher) {
    (&dataset.more_spec, serde_json::json!(dataset.question).to_string()).hash(hasher);
    (analysis::REVISION, &dataset.name, &dataset.site, &dataset.spec_text, dataset.provisos()).hash(hasher);
    dataset.prepared.iter().for_each(|(_, step)| add(&step.outcome, hasher));
    dataset.builds.iter().for_each(|build| add(&build.outcome, hasher));
    for run in dataset.points.iter().flat_map(|point| &point.runs) {
        add(&run.outcome, hasher);
        run.facts.hash(hasher);
        run.warnings.iter().for_each(|warning| warning.message.hash(hasher));
        for value in &run.values {
            (&value.metric, &value.unit, value.better as u8, value.value.to_bits()).hash(hasher);
            value.labels.iter().for_each(|(name, label)| (name, ValueKey(label)).hash(hasher));
        }
    }
}

/// An attempt's folder and times stand for all that was recorded of it.
fn add(outcome: &Outcome, hasher: &mut DefaultHasher) {
    let dir = outcome.dir.as_ref().map(AttemptDir::path);
    (outcome.state, outcome.attempts, &outcome.reason, dir, &outcome.log_tail).hash(hasher);
    let origin = outcome.provenance.as_ref();
    origin.map(|origin| (origin.started.to_bits(), origin.nodes.len())).hash(hasher);
}
