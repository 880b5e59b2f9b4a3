//! What was not the same between the matched points of two campaigns: source, software, variables, hardware.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;

use crate::analysis::provenance::{GPU_HARDWARE, HARDWARE, node_facts, origins, rank_sockets};
use crate::analysis::series::ValueKey;
use crate::model::dataset::Point;
use crate::model::value::Value;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Difference {
    /// An ignored parameter, `commit`, a digest, `modules`, `jobs`, `env.VAR`, or a node's fact such as `compiler` or `cpu`.
    pub what: String,
    pub a: String,
    pub b: String,
}

/// Each distinct difference once, however many points show it.
pub fn between(pairs: &[(&Point, &Point)], ignored: &[String]) -> Vec<Difference> {
    let mut found = IndexSet::new();
    for (old, new) in pairs {
        for name in ignored {
            let [a, b] = [old, new].map(|point| point.params.get(name.as_str()));
            if a.map(ValueKey) != b.map(ValueKey) {
                let [a, b] = [a, b].map(|value| value.map_or_else(|| absent(name).to_owned(), Value::shown));
                found.insert(Difference { what: name.clone(), a, b });
            }
        }
        let (a, b) = (settings(old), settings(new));
        if a.is_empty() || b.is_empty() {
            continue;
        }
        for what in a.keys().chain(b.keys()).filter(|what| a.get(*what) != b.get(*what)) {
            let listed = |side: &RunSettings| {
                side.get(what)
                    .map_or(absent(what).to_owned(), |values| Vec::from_iter(values.clone()).join(", "))
            };
            found.insert(Difference { what: what.clone(), a: listed(&a), b: listed(&b) });
        }
    }
    let mut found = Vec::from_iter(found);
    found.sort_by(|x, y| x.what.cmp(&y.what));
    found
}

/// The facts of the hardware that both points record, and in which they differ.
pub fn in_hardware(old: &Point, new: &Point) -> Vec<String> {
    let [a, b] = [old, new].map(settings);
    let differs = |what: &&str| a.get(*what).zip(b.get(*what)).is_some_and(|(a, b)| a != b);
    let of_gpus = GPU_HARDWARE.into_iter().filter(|_| new.shape.gpus > 0);
    HARDWARE.into_iter().chain(of_gpus).filter(differs).map(str::to_owned).collect()
}

fn absent(what: &str) -> &'static str {
    if what.starts_with("env.") { "(unset)" } else { "(none)" }
}

/// For each thing that can differ, the values that it takes in a point's runs.
type RunSettings = BTreeMap<String, BTreeSet<String>>;

fn settings(point: &Point) -> RunSettings {
    let mut settings = RunSettings::new();
    let mut add =
        |what: &str, value: &str| settings.entry(what.to_owned()).or_default().insert(value.to_owned());
    let facts = node_facts(origins(point));
    for origin in origins(point) {
        for (what, digest) in
            [("source digest", &origin.source_digest), ("binary digest", &origin.binary_digest)]
        {
            if let Some(digest) = digest {
                add(what, &format!("sha256:{digest:.12}"));
            }
        }
        if let Some(revision) = &origin.revision {
            add("commit", &revision.shown());
        }
        for (name, value) in &origin.env {
            add(&format!("env.{name}"), value);
        }
        if !origin.modules.is_empty() {
            add("modules", &origin.modules.join(" "));
        }
        if !origin.cpu_model.is_empty() && !facts.contains_key("cpu") {
            add("cpu", &origin.cpu_model);
        }
        add("jobs", &origin.jobs.to_string());
    }
    if let Some(sockets) = rank_sockets(point) {
        add("rank_sockets", sockets);
    }
    for (what, value) in facts.iter().flat_map(|(what, values)| values.iter().map(move |value| (what, value)))
    {
        add(what, value);
    }
    settings
}
