//! From identities to keys. A key is its identity's digest, unless the campaign knows the step by an older one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::case::Case;
use super::names::is_meaningful;
use crate::error::Result;
use crate::model::aliases::Aliases;
use crate::model::digest::Digest;
use crate::model::graph::Node;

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

    /// Two points with one key would share their runs, and count each twice.
    pub(super) fn refuse_twins(&self) -> Result<()> {
        let mut order: Vec<u32> = self.points().collect();
        order.sort_unstable_by_key(|point| &self.graph.point_keys[*point as usize]);
        match order
            .windows(2)
            .find(|pair| self.graph.point_keys[pair[0] as usize] == self.graph.point_keys[pair[1] as usize])
        {
            Some(pair) => {
                let (first, second) = (self.point(pair[0])?, self.point(pair[1])?);
                let differing =
                    first.params.iter().find(|(name, value)| second.params.get(*name) != Some(value));
                let place = self.study.place_of(differing.map_or("", |(name, _)| name));
                Err(place.error(format!("{} and {} are the same point", first.describe(), second.describe())))
            }
            None => Ok(()),
        }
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
                || fields.any(|(field, ..)| self.used.names.contains(&**field) || is_meaningful(field))
                || axis.variants.iter().any(|variant| variant.environment.templates().next().is_some())
        })
    }
}
