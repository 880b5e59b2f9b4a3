//! What a bug report needs: the nodes, their software, how each point was started, and the spec.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::json;

use super::section::{Html, Limit, Section};
use super::{Report, page};
use crate::analysis::words;
use crate::model::dataset::{Dataset, Point, Run};
use crate::model::provenance::{NodeRecord, Provenance};

const NODES: Limit =
    Limit { max_items: 8, max_bytes: 900_000, noun: "node record", command: "results --view runs" };
const POINTS: Limit =
    Limit { max_items: 120, max_bytes: 300_000, noun: "command", command: "results --view runs" };
const MAX_LISTINGS: usize = 400_000;
const MAX_SPEC: usize = 100_000;

pub fn section<'r>(report: &'r Report) -> Result<Section<'r>, String> {
    let dataset = report.dataset;
    let mut section = Section::new(report, "machine", "Machine and spec", "");
    let kinds = kinds_of_node(dataset);
    section.list("records", NODES, kinds.iter().map(|(facts, kind)| nodes(facts, kind)))?;
    let started = Vec::from_iter(dataset.current().filter_map(|(_, point)| {
        let run = point.samples().chain(&point.runs).find(|run| run.outcome.provenance.is_some())?;
        Some((point, run, run.outcome.provenance.as_ref()?))
    }));
    let facts = kinds.keys().flatten();
    let varying: HashSet<&str> = facts.filter(|(_, texts)| texts.len() > 1).map(|(name, _)| *name).collect();
    let commands = started
        .iter()
        .map(|(point, run, origin)| command(report, (point, run, origin), &varying, started.len() == 1));
    section.fold("Command, environment and digests of each point", |section| {
        section.list("records", POINTS, commands)
    })?;
    let spec = json!({ "name": "", "text": page::head(&dataset.spec_text, MAX_SPEC) });
    let more = dataset
        .more_spec
        .iter()
        .map(|(name, text)| json!({ "name": name, "text": page::head(text, MAX_SPEC) }));
    section.push(&record("Spec", "", true, [], [spec].into_iter().chain(more).collect())?);
    Ok(section)
}

pub fn variables(env: &BTreeMap<String, String>) -> String {
    let quoted = |value: &String| shlex::try_quote(value).map_or_else(|_| value.clone(), Into::into);
    Vec::from_iter(env.iter().map(|(name, value)| format!("{name}={}", quoted(value)))).join("\n")
}

fn record<'f>(
    title: &str,
    tag: &str,
    is_open: bool,
    facts: impl IntoIterator<Item = (&'f str, String)>,
    listings: Vec<serde_json::Value>,
) -> Html {
    let facts = facts.into_iter().filter(|(_, text)| !text.is_empty()).take(100);
    let facts =
        facts.map(|(name, text)| json!({ "name": page::line(name, 100), "text": page::head(&text, 16_000) }));
    let (title, facts) = (page::line(title, 1000), Vec::from_iter(facts));
    page::part(
        "record",
        &json!({ "title": title, "at": tag, "is_open": is_open, "facts": facts, "listings": listings }),
    )
}

/// The values that each fact takes. A node has several compilers if the builds use several.
type Facts<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// Nodes with the same facts; the first one's listings stand for all.
struct NodeKind<'a> {
    first: &'a NodeRecord,
    hosts: Vec<&'a str>,
}

fn kinds_of_node(dataset: &Dataset) -> IndexMap<Facts<'_>, NodeKind<'_>> {
    let runs = dataset.current().flat_map(|(_, point)| &point.runs).map(|run| &run.outcome);
    let origins = runs.filter_map(|outcome| outcome.provenance.as_ref());
    let mut seen = HashSet::new();
    let mut hosts: BTreeMap<&str, (&NodeRecord, Facts)> = BTreeMap::new();
    for node in origins.flat_map(|origin| &origin.nodes).filter(|node| seen.insert(Arc::as_ptr(node))) {
        let (fullest, facts) = hosts.entry(&node.host).or_insert((node, Facts::new()));
        if node.listings.len() > fullest.listings.len() {
            *fullest = node;
        }
        for (name, text) in &node.facts {
            facts.entry(name).or_default().insert(text);
        }
    }
    let mut kinds = IndexMap::new();
    for (host, (first, facts)) in hosts {
        kinds.entry(facts).or_insert(NodeKind { first, hosts: Vec::new() }).hosts.push(host);
    }
    kinds
}

fn nodes(facts: &Facts, NodeKind { first, hosts }: &NodeKind) -> Html {
    let each = MAX_LISTINGS / first.listings.len().max(4);
    let listings = first.listings.iter().map(|(name, text)| {
        json!({ "name": page::line(&format!("{name} on {}", first.host), 200), "text": page::head(text, each) })
    });
    let names = words::some_of(hosts.iter().map(|host| (*host).to_owned()), 8).replace("; ", ", ");
    let title = format!("{} {names}", if hosts.len() == 1 { "Node" } else { "Nodes" });
    let facts = facts.iter().map(|(name, texts)| (*name, Vec::from_iter(texts.iter().copied()).join("\n")));
    record(&title, "", true, facts, listings.collect())
}

/// `varying` names the facts of which a node has several values, so that the point must say which it had.
fn command(
    report: &Report,
    (point, run, origin): (&Point, &Run, &Provenance),
    varying: &HashSet<&str>,
    is_open: bool,
) -> Html {
    let facts = [
        ("command", origin.command.clone()),
        ("environment", variables(&origin.env)),
        ("modules", origin.modules.join(" ")),
        ("host", origin.host.clone()),
        ("cpu", origin.cpu_model.clone()),
        (
            "commit",
            origin
                .revision
                .as_ref()
                .map(|it| it.commit.clone() + if it.is_dirty { " (dirty)" } else { "" })
                .unwrap_or_default(),
        ),
        ("binary SHA-256", origin.binary_digest.clone().unwrap_or_default()),
        ("source SHA-256", origin.source_digest.clone().unwrap_or_default()),
    ];
    let own = origin
        .nodes
        .iter()
        .take(1)
        .flat_map(|node| &node.facts)
        .filter(|(name, _)| varying.contains(name.as_str()));
    let observed = own.chain(&run.facts).map(|(name, text)| (name.as_str(), text.clone()));
    let title = format!("How {} ran (repeat {})", words::point(report.dataset, point), run.repeat);
    record(&title, &report.filter.tag(&point.params), is_open, facts.into_iter().chain(observed), Vec::new())
}
