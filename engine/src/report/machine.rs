//! What a bug report needs: the nodes, their software, how each point was started, and the spec.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::json;

use super::section::{Html, Limit, Section};
use super::{Report, page};
use crate::analysis::dataset::{Dataset, NodeRecord, Point, Provenance, Run};
use crate::analysis::words;

const NODES: Limit = Limit { most: 8, bytes: 900_000, noun: "node record", rest: "results --view runs" };
const POINTS: Limit = Limit { most: 120, bytes: 300_000, noun: "command", rest: "results --view runs" };
const MOST_LISTINGS: usize = 400_000;
const MOST_SPEC: usize = 100_000;

pub fn section<'r>(report: &'r Report) -> Result<Section<'r>, String> {
    let dataset = report.dataset;
    let mut section = Section::new(report, "machine", "Machine and spec", "");
    let kinds = kinds_of_node(dataset);
    section.list("records", NODES, kinds.iter().map(|(record, hosts)| node(record, hosts)))?;
    let started = Vec::from_iter(dataset.current().filter_map(|(_, point)| {
        let run = point.successes().chain(&point.runs).find(|run| run.outcome.provenance.is_some())?;
        Some((point, run, run.outcome.provenance.as_ref()?))
    }));
    let commands =
        started.iter().map(|(point, run, origin)| command(report, point, run, origin, started.len() == 1));
    section.fold("Command, environment and digests of each point", |section| {
        section.list("records", POINTS, commands)
    })?;
    let spec = json!({ "name": "", "text": page::head(&dataset.spec_text, MOST_SPEC) });
    section.push(&record("Spec", "", true, [], vec![spec])?);
    Ok(section)
}

pub fn variables(env: &BTreeMap<String, String>) -> String {
    let quoted = |value: &String| shlex::try_quote(value).map_or_else(|_| value.clone(), Into::into);
    Vec::from_iter(env.iter().map(|(name, value)| format!("{name}={}", quoted(value)))).join("\n")
}

fn record<'f>(
    title: &str,
    at: &str,
    is_open: bool,
    facts: impl IntoIterator<Item = (&'f str, String)>,
    listings: Vec<serde_json::Value>,
) -> Html {
    let facts = facts.into_iter().filter(|(_, text)| !text.is_empty()).take(100);
    let facts =
        facts.map(|(name, text)| json!({ "name": page::line(name, 100), "text": page::head(&text, 16_000) }));
    let (title, facts) = (page::line(title, 300), Vec::from_iter(facts));
    page::part(
        "record",
        &json!({ "title": title, "at": at, "is_open": is_open, "facts": facts, "listings": listings }),
    )
}

/// Nodes with the same facts are one kind, shown by its first node.
fn kinds_of_node(dataset: &Dataset) -> Vec<(&NodeRecord, BTreeSet<&str>)> {
    let outcomes = dataset.current().flat_map(|(_, point)| &point.runs).map(|run| &run.outcome);
    let origins = outcomes
        .chain(dataset.builds.iter().map(|build| &build.outcome))
        .filter_map(|outcome| outcome.provenance.as_ref());
    let mut seen = HashSet::new();
    let mut kinds: IndexMap<_, (&NodeRecord, BTreeSet<&str>)> = IndexMap::new();
    for node in origins.flat_map(|origin| &origin.nodes).filter(|node| seen.insert(Arc::as_ptr(node))) {
        kinds.entry(&node.facts).or_insert((node, BTreeSet::new())).1.insert(&node.host);
    }
    kinds.into_values().collect()
}

fn node(node: &NodeRecord, hosts: &BTreeSet<&str>) -> Html {
    let each = MOST_LISTINGS / node.listings.len().max(4);
    let listings = node.listings.iter().map(|(name, text)| json!({ "name": page::line(&format!("{name} on {}", node.host), 200), "text": page::head(text, each) }));
    let names = words::some_of(hosts.iter().map(|host| (*host).to_owned()), 8).replace("; ", ", ");
    let title = format!("{} {names}", if hosts.len() == 1 { "Node" } else { "Nodes" });
    record(
        &title,
        "",
        true,
        node.facts.iter().map(|(name, text)| (name.as_str(), text.clone())),
        listings.collect(),
    )
}

fn command(report: &Report, point: &Point, run: &Run, origin: &Provenance, is_open: bool) -> Html {
    let facts = [
        ("command", origin.command.clone()),
        ("environment", variables(&origin.env)),
        ("modules", origin.modules.join(" ")),
        ("host", origin.host.clone()),
        ("cpu", origin.cpu_model.clone()),
        ("binary SHA-256", origin.binary_digest.clone().unwrap_or_default()),
        ("source SHA-256", origin.source_digest.clone().unwrap_or_default()),
    ];
    let observed = run.facts.iter().map(|(name, text)| (name.as_str(), text.clone()));
    let title = format!("How {} ran (repeat {})", words::point(report.dataset, point), run.repeat);
    record(&title, &report.filter.tag(&point.params), is_open, facts.into_iter().chain(observed), Vec::new())
}
