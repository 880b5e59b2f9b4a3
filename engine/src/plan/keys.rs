//! From identities to keys. A key is its identity's digest, unless the campaign knows the step by an older one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::case::Case;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::graph::Node;

/// The key that stands in for the digest of an identity. It is stored with the study.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Aliases(BTreeMap<Digest, Digest>);

impl Aliases {
    fn key(&self, identity: &str) -> Digest {
        let digest = Digest::of(identity);
        self.0.get(&digest).copied().unwrap_or(digest)
    }
}

/// An identity taken apart: the lines that name axes, and the filled-in recipe.
struct Parts<'a> {
    axes: Box<[(&'a str, &'a str)]>,
    recipe: Digest,
}

impl<'a> Parts<'a> {
    fn of(identity: &'a str) -> Self {
        let (axes, rest): (Vec<&str>, Vec<&str>) =
            identity.lines().partition(|line| line.starts_with("axis "));
        let axes = axes.into_iter().filter_map(|line| line["axis ".len()..].split_once(" = ")).collect();
        Self { axes, recipe: Digest::of(rest.join("\n")) }
    }
}

/// The steps that a campaign has submitted, by their recipes.
struct Known<'a> {
    keys: HashSet<Digest>,
    by_recipe: HashMap<Digest, Vec<(Digest, Parts<'a>)>>,
}

impl Case {
    pub(super) fn make_keys(&mut self) -> Result<()> {
        self.layers().into_iter().try_for_each(|nodes| self.make_keys_of(&nodes))
    }

    pub(super) fn use_aliases(&mut self, aliases: &Aliases) -> Result<()> {
        if self.aliases == *aliases {
            return Ok(());
        }
        self.aliases = aliases.clone();
        self.make_keys()
    }

    /// The steps that run on a site, in groups whose identities hold only the keys of earlier groups.
    fn layers(&self) -> Vec<Vec<Node>> {
        let mut layers: BTreeMap<u32, Vec<Node>> = BTreeMap::new();
        for index in self.graph.prerequisite_indices() {
            layers.entry(self.graph.depth(index)).or_default().push(Node::Prerequisite(index));
        }
        layers.into_values().chain([self.points().map(Node::Point).collect()]).collect()
    }

    /// Keys take most of the time of a large plan. Two threads share them, and no more, since this is often a login node.
    fn keys_of(&self, nodes: &[Node]) -> Result<Vec<Digest>> {
        const WORTH_A_THREAD: usize = 10_000;
        /// As much as the main thread has, for long chains of derived values.
        const STACK_BYTES: usize = 8 << 20;
        let keys = |nodes: &[Node]| -> Result<Vec<Digest>> {
            nodes.iter().map(|node| Ok(self.aliases.key(&self.identity_of(*node)?))).collect()
        };
        if nodes.len() < WORTH_A_THREAD {
            return keys(nodes);
        }
        let (first, second) = nodes.split_at(nodes.len() / 2);
        std::thread::scope(|scope| {
            let helper =
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || keys(second));
            let mut all = keys(first)?;
            all.extend(helper.ok().and_then(|helper| helper.join().ok()).unwrap_or_else(|| keys(second))?);
            Ok(all)
        })
    }

    fn make_keys_of(&mut self, nodes: &[Node]) -> Result<()> {
        for (node, key) in nodes.iter().zip(self.keys_of(nodes)?) {
            match *node {
                Node::Prerequisite(index) => {
                    Arc::make_mut(&mut self.graph).prerequisites[index as usize].key = key
                }
                Node::Point(index) => Arc::make_mut(&mut self.graph).point_keys[index as usize] = key,
                Node::Results | Node::Analyze(_) => {}
            }
        }
        Ok(())
    }

    pub fn key(&self, node: Node) -> Digest {
        match node {
            Node::Prerequisite(index) => self.graph.prerequisite(index).key,
            Node::Point(index) => self.graph.point_keys[index as usize],
            Node::Results | Node::Analyze(_) => Digest::default(),
        }
    }

    /// Format 1 left some text out of a point's identity. The points of a study that was stored then keep their
    /// keys, and a later point whose whole identity happens to be that shorter text must not inherit their runs.
    pub(super) fn keep_keys_of_format_1(&mut self) -> Result<()> {
        if !self.may_exceed_format_1 {
            return Ok(());
        }
        for point in self.points() {
            let (whole, then) = (self.graph.point_keys[point as usize], self.key_in_format_1(point)?);
            if whole != then {
                self.aliases.0.extend([(whole, then), (then, Digest::of(format!("whole {then}")))]);
                Arc::make_mut(&mut self.graph).point_keys[point as usize] = then;
            }
        }
        Ok(())
    }

    /// Lets each new step take over the finished work of one that differs only in which of its values
    /// are axes. `known` has the key and the identity of all that the campaign ever submitted.
    pub fn adopt<'a>(&mut self, known: impl IntoIterator<Item = (Digest, &'a str)>) -> Result<()> {
        let mut index = Known { keys: HashSet::new(), by_recipe: HashMap::new() };
        for (key, identity) in known {
            index.keys.insert(key);
            // The identity of such a key is from format 1, and does not tell its whole recipe.
            if !self.aliases.0.contains_key(&key) {
                let parts = Parts::of(identity);
                index
                    .by_recipe
                    .entry(parts.recipe)
                    .or_insert_with(|| Vec::with_capacity(1))
                    .push((key, parts));
            }
        }
        for nodes in self.layers() {
            let adopted = self.adoptions(&index, &nodes)?;
            if !adopted.is_empty() {
                // Two identities with one key would be twins if a later edit had both.
                self.aliases.0.retain(|_, key| !adopted.contains_key(key));
                self.aliases.0.extend(adopted.into_iter().map(|(key, digest)| (digest, key)));
                self.make_keys()?;
            }
        }
        Ok(())
    }

    /// For each old key, the digest of the identity that takes it over. Where there is a choice, nothing is taken.
    fn adoptions(&self, known: &Known<'_>, nodes: &[Node]) -> Result<HashMap<Digest, Digest>> {
        let in_use: HashSet<Digest> = nodes.iter().map(|node| self.key(*node)).collect();
        let mut claims: HashMap<Digest, Vec<Digest>> = HashMap::new();
        for node in nodes.iter().filter(|node| !known.keys.contains(&self.key(**node))) {
            let identity = self.identity_of(*node)?;
            let new = Parts::of(&identity);
            let is_same = |old: &Parts<'_>| {
                new.axes.iter().all(|(axis, value)| match old.axes.iter().find(|(name, _)| name == axis) {
                    Some((_, old_value)) => old_value == value,
                    None => self.has_effect(axis),
                })
            };
            let mut matches =
                known.by_recipe.get(&new.recipe).into_iter().flatten().filter(|old| is_same(&old.1));
            if let (Some((key, _)), None) = (matches.next(), matches.next())
                && !in_use.contains(key)
            {
                claims.entry(*key).or_default().push(Digest::of(&identity));
            }
        }
        let sole =
            |(key, claimants): (Digest, Vec<Digest>)| (claimants.len() == 1).then(|| (key, claimants[0]));
        Ok(claims.into_iter().filter_map(sole).collect())
    }

    /// An axis that nothing uses asks for the same runs again, as a test of the noise.
    fn has_effect(&self, name: &str) -> bool {
        let mut axes = self.study.steps().flat_map(|step| &step.axes);
        axes.find(|axis| &*axis.name == name).is_none_or(|axis| {
            let mut fields = axis.variants.iter().flat_map(|variant| &variant.fields);
            self.used.names.contains(name)
                || axis.name.starts_with("env.")
                || fields.any(|(field, ..)| self.used.names.contains(&**field) || super::is_meaningful(field))
                || axis.variants.iter().any(|variant| variant.environment.templates().next().is_some())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Aliases;
    use crate::model::digest::Digest;
    use crate::model::files::Pins;
    use crate::plan::{Draft, Plan};

    fn plan(command: &str, aliases: Option<Aliases>) -> Plan {
        let study = crate::testing::study(&format!("run.command = '{command}'"), "local").unwrap();
        Draft::new(vec![study], &[], &[]).unwrap().finish(Pins::default(), aliases).unwrap()
    }

    #[test]
    fn a_point_from_format_1_keeps_its_key_and_lends_it_to_no_other() {
        let released = [Digest::of("scalerun point = 1\ncommand = \"echo 2\"\n")];
        let branching = "echo {{#if (lt repeat 3)}}1{{else}}2{{/if}}";
        let stored = plan(branching, None);
        assert_eq!(stored.graph.point_keys, released);
        let later = |command: &str| plan(command, Some(stored.aliases().clone())).graph.point_keys.clone();
        assert_eq!(later(branching), released);
        assert_ne!(later(&branching.replace('1', "5")), released);
        assert_ne!(later("echo 2"), released);
        assert_eq!(plan("echo 2", Some(Aliases::default())).graph.point_keys, released);
    }
}
