//! Asking a site for the values that a study uses and does not declare.

use std::collections::BTreeSet;
use std::path::Path;

use indexmap::IndexSet;

use crate::error::{Error, Result, SourceFile};
use crate::model::allocation::{Allocation, ComputeNode};
use crate::model::value::{Params, Value};
use crate::scheduler;
use crate::spec::Spec;
use crate::spec::site::local_path;
use crate::spec::site_values::{self, DETECTED, HOSTS, SiteValues};
use crate::spec::template::{Words, each_word};
use crate::store::study::Detected;
use crate::transport::Site;

/// Finds the X of each `site.X` in the spec and in its templates.
pub fn mentioned(spec: &Spec, spec_dir: &Path) -> BTreeSet<String> {
    // A template that cannot be read is reported once the study's files are gathered.
    let decks =
        spec.deck_paths().into_iter().filter_map(|path| SourceFile::read(&local_path(spec_dir, path)).ok());
    decks.flat_map(|deck| site_values::mentioned_in(&deck.text)).chain(spec.mentioned_values()).collect()
}

/// What the campaign has stored stands while the same nodes are meant, so that a node's repair changes no study.
/// Only the list of hosts grows.
pub async fn detect(
    spec: &Spec,
    site: &Site,
    spec_dir: &Path,
    earlier: Option<Detected>,
) -> Result<Option<Detected>> {
    let mentioned = mentioned(spec, spec_dir);
    let wanted = Vec::from_iter(
        DETECTED
            .into_iter()
            .filter(|name| mentioned.contains(*name) && !spec.site.params.contains_key(*name)),
    );
    if wanted.is_empty() {
        return Ok(None);
    }
    let allocation = choice_of_nodes(spec, spec_dir).map_err(|error| {
        error.help(format!(
            "the nodes must be known before site.{0} is; add {0} = … to [sites.{1}.params]",
            wanted[0], site.name
        ))
    })?;
    let chosen_by = serde_json::json!([
        allocation.options.get("partition"),
        allocation.options.get("constraint"),
        allocation.extra
    ])
    .to_string();
    let mut values = earlier.filter(|earlier| earlier.chosen_by == chosen_by).unwrap_or_default().values;
    values.retain(|name, _| wanted.contains(&&**name));
    let missing =
        Vec::from_iter(wanted.iter().copied().filter(|name| *name == HOSTS || !values.contains_key(*name)));
    if !missing.is_empty() {
        match scheduler::named(spec.site.scheduler.name)?.nodes(site, &allocation, &missing).await {
            Ok(nodes) => missing.iter().try_for_each(|name| add(name, &nodes, &site.name, &mut values))?,
            Err(_) if missing.iter().all(|name| values.contains_key(*name)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(Some(Detected { chosen_by, values }))
}

/// A job with only the site's keys that decide where it runs.
fn choice_of_nodes(spec: &Spec, spec_dir: &Path) -> Result<Allocation> {
    let mut allocation = Allocation::default();
    let Some(queue) = &spec.site.queue else { return Ok(allocation) };
    let declared = SiteValues::new(&spec.site.name, &Params::new(), &spec.site.params);
    for (key, template) in &queue.options {
        match template.text(&declared) {
            Ok(text) => allocation.options.extend((!text.is_empty()).then_some((*key, text))),
            Err(error) if ["partition", "constraint"].contains(key) => {
                return Err(Error::input(format!(
                    "the site's `{key}` differs between runs: {}",
                    error.message
                ))
                .at(&template.place));
            }
            Err(_) => {}
        }
    }
    // A word that needs a run's parameter is about that run, as a count of licences is.
    for template in queue.submit_args.templates() {
        allocation.extra.extend(match &queue.submit_args {
            Words::Items(_) => each_word([template], &declared).unwrap_or_default(),
            text => text.shell(&declared).ok().and_then(|text| shlex::split(&text)).unwrap_or_default(),
        });
    }
    let header = queue.header.as_ref().map(|header| SourceFile::read(&header.local(spec_dir))).transpose()?;
    Ok(Allocation { own_header: header.map(|file| file.text.as_str().into()), ..allocation })
}

/// Works out one value from the nodes. One that they do not tell is left out, and its use then gives the error.
fn add(name: &str, nodes: &[ComputeNode], site: &str, values: &mut Params) -> Result<()> {
    let sizes = BTreeSet::from_iter(nodes.iter().filter_map(|node| node.sizes.get(name).copied()));
    let value = match (name, sizes.first().zip(sizes.last())) {
        ("nodes", _) if !nodes.is_empty() => Value::Int(nodes.len() as i64),
        (HOSTS, _) if !nodes.is_empty() => {
            let known =
                if let Some(Value::List(known)) = values.get(HOSTS) { known.to_vec() } else { Vec::new() };
            let up = nodes.iter().filter(|node| node.is_up).map(|node| node.name.clone());
            let hosts = IndexSet::<String>::from_iter(known.iter().map(Value::to_string).chain(up));
            if hosts.is_empty() {
                return Err(Error::unavailable(format!("no node of site {site} is up")));
            }
            Value::List(hosts.iter().map(Value::text).collect())
        }
        // Nodes of one kind differ a little in memory, and every node has the least.
        (_, Some((least, most))) if least == most || name == "memory" => Value::Int(*least),
        (_, Some((least, most))) => {
            return Err(Error::input(format!("the nodes of site {site} have from {least} to {most} {name}"))
                .help(format!("choose one kind with `partition` or `constraint`, or add {name} = … to [sites.{site}.params]")));
        }
        _ => return Ok(()),
    };
    values.insert(name.into(), value);
    Ok(())
}
