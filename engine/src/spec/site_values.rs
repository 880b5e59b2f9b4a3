//! `site.X`: what a study knows about its site, detected there or declared in `params`.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use regex::regex;

use super::Scope;
use super::document::{Content, Node, Table};
use super::expr::Expr;
use crate::error::{Error, Place, Result, nearest};
use crate::model::value::{Params, Value};

/// The names of the partition's nodes that are up.
pub const HOSTS: &str = "hosts";
/// What a site can be asked for.
pub const DETECTED: [&str; 8] = ["cores", "cpus", "sockets", "numa_nodes", "memory", "gpus", "nodes", HOSTS];
const PREFIX: &str = "site.";
const FEWEST_NODES: &str = "ceil(ranks / max(1, site.cores // cpus_per_rank))";

#[derive(Clone, Debug, Default)]
pub struct SiteValues {
    pub site: String,
    /// The values by their whole names, such as `site.cores`.
    pub values: Params,
}

impl SiteValues {
    pub fn new(site: &str, detected: &Params, declared: &Params) -> Self {
        let name: Params = [("name".into(), Value::text(site))].into_iter().collect();
        let all = name.iter().chain(detected).chain(declared);
        Self {
            site: site.to_owned(),
            values: all.map(|(name, value)| (format!("{PREFIX}{name}").into(), value.clone())).collect(),
        }
    }

    /// Refuses a name such as `site.triad` that has no value here. Returns whether it is a site's value at all.
    pub fn check(&self, name: &str, place: &Place) -> Result<bool> {
        let Some(key) = name.strip_prefix(PREFIX) else { return Ok(false) };
        if self.values.contains_key(name) {
            return Ok(true);
        }
        let known = self.values.keys().map(|name| &name[PREFIX.len()..]).chain(DETECTED);
        let others = Vec::from_iter(known.filter(|known| *known != key).map(str::to_owned));
        let slip = nearest(key, &others)
            .map(|known| format!("did you mean `site.{known}`? If not, "))
            .unwrap_or_default();
        let error = place.narrowed(name).error(format!("site {} has no value `{key}`", self.site));
        Err(error.help(format!(
            "{slip}add {key} = … to [sites.{}.params], in the study or in sites.toml",
            self.site
        )))
    }

    /// An axis's values, with the site's in place of their names. Any other text stays, since `site.dat` may be a file.
    pub fn put_in(&self, listed: Vec<Value>, place: &Place) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for value in listed {
            match self.values.get(value.to_string().as_str()) {
                Some(Value::List(several)) => values.extend(several.iter().cloned()),
                own => values.push(own.cloned().unwrap_or(value)),
            }
        }
        // [1, "site.sockets"] has only one value on a machine with one socket.
        let mut seen = HashSet::new();
        values.retain(|value| seen.insert(value.literal()));
        if values.is_empty() {
            Err(place.error("the site's list for this axis is empty"))
        } else {
            Ok(values)
        }
    }

    /// Works out an expression that is needed before any parameter has a value.
    pub fn evaluate(&self, node: &Node) -> Result<Value> {
        let expr = Expr::of(node)?;
        for name in expr.names() {
            if !self.check(name, &expr.place)? {
                let error = Error::unknown("name", name, self.values.keys()).at(&expr.place.narrowed(name));
                return Err(error.help(
                    "a range can use only the site's values, as site.cores; `where` can cut it by other axes",
                ));
            }
        }
        expr.value(&self.values)
    }
}

impl Scope for SiteValues {
    fn get(&self, name: &str) -> Result<Option<Value>> {
        Ok(self.values.get(name).cloned())
    }
}

/// `[sites.NAME.params]`. A table inside it gives names with dots.
pub fn declared(table: &Table) -> Result<Params> {
    let mut params = Params::new();
    for entry in &table.entries {
        match &entry.node.content {
            Content::Table(inner) => {
                let named =
                    |(name, value): (Arc<str>, Value)| (format!("{}.{name}", entry.name).into(), value);
                params.extend(declared(inner)?.into_iter().map(named));
            }
            _ => drop(params.insert(entry.name.as_str().into(), entry.node.value()?)),
        }
    }
    Ok(params)
}

/// The X of each `site.X` in a text.
pub fn mentioned_in(text: &str) -> BTreeSet<String> {
    let mention = regex!(r"(?:^|[^\w./]|\\[nt])site\.(\w+(?:\.\w+)*)");
    mention.captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// Rewrites `nodes = "auto"` as the parameter that it stands for.
pub fn derive_auto_nodes(root: &mut Table) -> Result<()> {
    const AXIS: [&str; 3] = ["run", "matrix", "nodes"];
    let is_auto = root
        .at(&AXIS)
        .is_some_and(|node| matches!(node.items(), [only] if only.text().is_ok_and(|text| text == "auto")));
    let Some(entry) = is_auto.then(|| root.take_at(&AXIS)).flatten() else { return Ok(()) };
    let is_set =
        |name: &str| ["matrix", "derive"].iter().any(|table| root.at(&["run", table, name]).is_some());
    let fewest = if is_set("ranks_per_node") { "ceil(ranks / ranks_per_node)" } else { FEWEST_NODES };
    root.put(&["run", "derive", "nodes"], Content::Scalar(Value::text(fewest)), &entry.node.place);
    Ok(())
}

/// Rewrites `each = "node"` as an axis over the site's hosts.
pub fn add_axis_of_hosts(root: &mut Table, values: &SiteValues) -> Result<()> {
    let Some(each) = root.at(&["run", "each"]).cloned() else { return Ok(()) };
    each.choice("thing to run on", &[("node", ())])?;
    if let Some(axis) = root.at(&["run", "matrix", "host"]) {
        return Err(axis
            .place
            .error("with each = \"node\", `host` is the node's name")
            .help("rename this axis"));
    }
    let name = format!("{PREFIX}{HOSTS}");
    values.check(&name, &each.place)?;
    let hosts = match &values.values[name.as_str()] {
        Value::List(hosts) => hosts.to_vec(),
        one => vec![one.clone()],
    };
    let node = |host: Value| Node { place: each.place.clone(), content: Content::Scalar(host) };
    root.put(&["run", "matrix", "host"], Content::Array(hosts.into_iter().map(node).collect()), &each.place);
    Ok(())
}
