//! What steps use beyond what their spec names, as scalerun saw it on the site, and how that has changed over time.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::digest::Digest;

/// The value of something that could not be seen. It agrees with every other.
pub const UNKNOWN: &str = "?";
/// The value of a file that changed while a batch was using it. It agrees with no other.
pub const UNSETTLED: &str = "unsettled";

/// How the reasons end that speak of a file which changed under a job. templates/job/used.sh gives both.
pub const CHANGED_IN_USE: &str = "changed while it was in use";
pub const CHANGED_BEFORE_USE: &str = "changed after the run was planned";

/// What one dependency was found to be: a value for each label, such as a digest for `library libsolver.so`.
pub type Facts = BTreeMap<String, String>;

/// It is stored with the study.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UseLog {
    /// The first batch that was submitted with this log. Earlier ones are taken to have used what was first seen.
    pub since: u32,
    /// The `--jobs` of that time.
    pub first_jobs: u32,
    /// For each dependency, its facts from a batch onwards. The first entry starts at batch 0.
    pub history: BTreeMap<String, Vec<(u32, Facts)>>,
    /// The files of the last look, by their paths on the site.
    pub files: BTreeMap<String, SeenFile>,
    /// The time of a look that saw them so, in seconds since 1970 by the site's clock.
    pub looked: f64,
    /// The number of the next batch at that look, if all before it had ended.
    pub ended_batches: Option<u32>,
    /// The files that the steps themselves write.
    pub outputs: BTreeSet<String>,
    /// The files that have changed once while a step was running. A second time makes them outputs.
    pub suspects: BTreeSet<String>,
    /// Tells what `run` last saw from what was first seen, if they differ. A search holds only for one of these.
    pub variant: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenFile {
    /// Seconds since 1970.
    pub modified: f64,
    pub digest: Digest,
    /// Its digest at the last `run`.
    pub accepted: Digest,
}

pub struct Difference<'a> {
    pub label: &'a str,
    pub old: &'a str,
    pub new: &'a str,
}

impl UseLog {
    pub fn at(&self, dependency: &str, batch: u32) -> Option<&Facts> {
        let entries = self.history.get(dependency)?;
        entries.iter().rev().find(|(from, _)| *from <= batch).map(|(_, facts)| facts)
    }

    /// Notes that the batches from `batch` onwards have these facts.
    pub fn record(&mut self, dependency: &str, batch: u32, facts: &Facts) {
        let entries = self.history.entry(dependency.to_owned()).or_default();
        if let Some(first_outdated) = entries.iter().skip(1).position(|(from, _)| *from >= batch) {
            entries.truncate(first_outdated + 1);
        }
        match entries.last_mut() {
            None => entries.push((0, facts.clone())),
            Some((_, last)) if differences(last, facts).next().is_some() => {
                entries.push((batch, facts.clone()))
            }
            Some((_, last)) => last.extend(facts.clone().into_iter().filter(|(_, value)| value != UNKNOWN)),
        }
    }

    /// Corrects one fact for the batches from `batch` onwards.
    pub fn amend(&mut self, dependency: &str, batch: u32, label: &str, value: &str) {
        let then = self.at(dependency, batch).cloned();
        let Some((entries, then)) = self.history.get_mut(dependency).zip(then) else { return };
        let first = entries.partition_point(|(from, _)| *from < batch);
        if entries.get(first).is_none_or(|(from, _)| *from != batch) {
            entries.insert(first, (batch, then));
        }
        for (_, facts) in &mut entries[first..] {
            facts.insert(label.to_owned(), value.to_owned());
        }
    }

    /// The digest of all that now differs from what was first seen.
    pub fn current_variant(&self) -> Option<Digest> {
        let ends = self.history.values().filter_map(|entries| entries.first().zip(entries.last()));
        let changed = ends.flat_map(|((_, first), (_, last))| differences(first, last));
        let lines = BTreeSet::from_iter(changed.map(|change| format!("{} = {}\n", change.label, change.new)));
        (!lines.is_empty()).then(|| Digest::of(String::from_iter(lines)))
    }
}

/// The one comparison, which both decides that a step is stale and says why.
pub fn differences<'a>(old: &'a Facts, new: &'a Facts) -> impl Iterator<Item = Difference<'a>> {
    let labels = new.keys().chain(old.keys().filter(|label| !new.contains_key(*label)));
    labels.filter_map(move |label| {
        // Any other thing that is absent was not seen, as a file that has been purged since.
        let absent = match label.split(' ').next() {
            Some("variable") => "(not set)",
            Some("library") => "none of its own",
            _ => UNKNOWN,
        };
        let [old, new] = [old, new].map(|facts| facts.get(label).map_or(absent, String::as_str));
        (old != new && old != UNKNOWN && new != UNKNOWN).then_some(Difference { label, old, new })
    })
}

impl std::fmt::Display for Difference<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.old == UNSETTLED {
            return write!(out, "{} {CHANGED_IN_USE}", self.label);
        }
        let short = |value: &str| match value.parse::<Digest>() {
            Ok(digest) => format!("{digest:.8}"),
            Err(_) => format!("{value:.200}"),
        };
        write!(out, "{} changed: {} → {}", self.label, short(self.old), short(self.new))
    }
}
