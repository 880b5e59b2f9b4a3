//! The canonical text of a step. Its digest is the key, and its diff says why a step runs again.
//!
//! Stored keys depend on every byte here. A setting at its default adds no line, so a new setting can
//! join without changing the keys of studies that do not use it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::Arc;

use super::case::Case;
use super::names::is_meaningful;
use super::recipe::{Applied, Recipe};
use super::resources::Resources;
use super::setting::{Locations, Setting};
use super::shape::CPUS_PER_RANK;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::graph::Node;
use crate::model::step::StepKind;
use crate::model::value::Value;
use crate::plugin::manifest::Kind;
use crate::spec::prerequisites::Definition;
use crate::spec::template::Template;

struct Identity(String);

impl Identity {
    fn literal(&mut self, kind: &str, name: &str, literal: impl std::fmt::Display) {
        let gap = if name.is_empty() { "" } else { " " };
        let _ = writeln!(self.0, "{kind}{gap}{} = {literal}", name.replace(['\n', '='], "?"));
    }

    fn text(&mut self, kind: &str, text: &str) {
        if !text.is_empty() {
            self.literal(kind, "", serde_json::Value::from(text));
        }
    }

    fn list(&mut self, kind: &str, items: &[String]) {
        if !items.is_empty() {
            self.literal(kind, "", serde_json::json!(items));
        }
    }

    fn variables(&mut self, kind: &str, variables: &BTreeMap<String, Option<String>>) {
        for (name, value) in variables {
            self.literal(kind, name, value.as_ref().map_or(Value::Unset, Value::text).literal());
        }
    }
}

impl Case {
    /// The text that a step's key is the digest of.
    pub fn identity_of(&self, node: Node) -> Result<String> {
        let (setting, site) = (self.setting(node)?, &self.study.site);
        let names_hosts = !(site.launcher_args.templates().is_empty()
            && self.study.run.launcher_args.templates().is_empty());
        if setting.shape.nodes > 1 && site.queue.is_none() && &*setting.launcher == "mpirun" && !names_hosts {
            let message =
                format!("site {} has one node, but this point needs {}", site.name, setting.shape.nodes);
            let help = "choose a cluster with --site, or name the hosts in `launcher_args`";
            return Err(self.study.place_of("nodes").error(message).help(help));
        }
        self.identity(&setting).map_err(|error| error.when(&setting.describe()))
    }

    fn identity(&self, setting: &Setting<'_>) -> Result<String> {
        let mut identity = self.basic_identity(setting, &self.symbolic_locations(setting))?;
        if self.has_extended_identities {
            self.describe_branches(setting, &mut identity)?;
            self.describe_own_plugins(setting, &mut identity)?;
            if setting.cpus_per_rank != setting.shape.threads {
                identity.literal(CPUS_PER_RANK, "", setting.cpus_per_rank);
            }
        }
        Ok(identity.0)
    }

    /// For each point, the digest of its whole identity and that of the basic part.
    pub fn whole_and_basic_digests(&self) -> Result<Vec<(Digest, Digest)>> {
        let digests = |point: u32| {
            let setting = self.point(point)?;
            let basic = self.basic_identity(&setting, &self.symbolic_locations(&setting))?;
            Ok((Digest::of(self.identity(&setting)?), Digest::of(basic.0)))
        };
        self.points().map(digests).collect()
    }

    /// What changes at each repeat where a template may take another branch. It does not depend on how many
    /// repeats are asked for, so that asking for more keeps those that are done.
    fn describe_branches(&self, setting: &Setting<'_>, identity: &mut Identity) -> Result<()> {
        let mut repeats = BTreeSet::new();
        let branching = if setting.kind() == StepKind::Run { self.used.branching.as_slice() } else { &[] };
        for template in branching {
            repeats.extend(template.turning_points(setting)?);
        }
        let mut before = identity.0.clone();
        for repeat in repeats {
            let locations = Locations { repeat: Some(repeat), ..self.symbolic_locations(setting) };
            // A branch that cannot be filled in may lie beyond the last repeat. If not, its run says so.
            let Ok(Identity(now)) = self.basic_identity(setting, &locations) else { continue };
            for (name, _, value) in differences(&before, &now) {
                identity.literal(&format!("from repeat {repeat}:"), name, value.unwrap_or("(not set)"));
            }
            before = now;
        }
        Ok(())
    }

    /// The parameters that the templates of the user's own plugins name, and their copy of a default probe.
    fn describe_own_plugins(&self, setting: &Setting<'_>, identity: &mut Identity) -> Result<()> {
        let mut names = BTreeSet::new();
        for applied in self.plugins_of(setting)?.iter().filter(|applied| applied.plugin.folder.is_some()) {
            names.extend(applied.plugin.manifest.shaping_templates().flat_map(Template::mentioned));
            if self.default_probes.contains(&applied.plugin.name) {
                describe_plugin(applied, identity);
            }
        }
        for (name, value) in
            names.iter().filter_map(|name| self.study.site_values.values.get_key_value(name.as_str()))
        {
            identity.literal("for plugins", name, value.literal());
        }
        for (name, value) in names.into_iter().filter_map(|name| setting.params.get_key_value(name.as_str()))
        {
            if !is_meaningful(name) {
                identity.literal("for plugins", name, value.literal());
            }
        }
        Ok(())
    }

    /// The part of an identity that every step has.
    fn basic_identity(&self, setting: &Setting<'_>, locations: &Locations) -> Result<Identity> {
        let recipe = self.recipe(setting, locations)?;
        let mut identity = Identity(String::with_capacity(512));
        // Derived parameters follow from the axes, and count by what they change. So do a point's
        // meaningful axes, which may then be added to a study at their default value at no cost.
        let own_axes = setting.step.axes.iter().map(|axis| &axis.name);
        let (kind, mut axes): (&str, Vec<&Arc<str>>) = match setting.kind() {
            StepKind::Run => ("point", own_axes.filter(|name| !is_meaningful(name)).collect()),
            StepKind::Build => ("build", own_axes.collect()),
            StepKind::Prepare => ("prepare", self.own_uses(setting).collect()),
        };
        identity.literal("scalerun", kind, 1);
        axes.sort_unstable();
        for (name, value) in axes.into_iter().filter_map(|name| setting.params.get_key_value(name)) {
            identity.literal("axis", name, value.literal());
        }
        identity.text("command", recipe.command.trim());
        identity.text("site setup", &recipe.environment.setup);
        identity.variables("site env", &recipe.environment.site_env);
        identity.list("modules", &recipe.environment.modules);
        identity.variables("env", &recipe.environment.env);
        let mut needs: Vec<_> =
            self.graph.needs(setting.node).map(|need| self.graph.prerequisite(need)).collect();
        needs.sort_by_key(|need| &need.name);
        for need in needs {
            match need.kind {
                StepKind::Build => identity.literal("build", "", need.key),
                _ => identity.literal("needs", &need.name, need.key),
            }
        }
        for (name, code) in &recipe.environment.activations {
            identity.text(&format!("activate {name}"), code.trim());
        }
        match setting.definition {
            Some(definition) => describe_prerequisite(definition, setting, &recipe, &mut identity),
            None => self.describe_run(setting, &recipe, &mut identity),
        }
        self.describe_allocation(setting, &Resources::of(self, setting)?, &mut identity);
        Ok(identity)
    }

    fn own_uses<'a>(&'a self, setting: &Setting<'_>) -> impl Iterator<Item = &'a Arc<str>> + use<'a> {
        let instance = match setting.node {
            Node::Prerequisite(index) => self.prerequisites.instances.get(index as usize),
            _ => None,
        };
        instance.into_iter().flat_map(|instance| &self.prerequisites.uses[instance.definition].own)
    }

    fn describe_run(&self, setting: &Setting<'_>, recipe: &Recipe<'_>, identity: &mut Identity) {
        let shape = setting.shape;
        let counts = [
            ("nodes", shape.nodes, 1),
            ("ranks", shape.ranks, 1),
            ("threads", shape.threads, 1),
            ("gpus", shape.gpus, 0),
        ];
        for (name, count, _) in counts
            .into_iter()
            .chain([("warmup", self.study.run.warmup, 0)])
            .filter(|entry| entry.1 != entry.2)
        {
            identity.literal(name, "", count);
        }
        identity.text("occasion", &self.occasion().unwrap_or_default());
        identity.list("warmup keep", &self.study.run.kept_from_warmup);
        identity.text("bind", if &*setting.bind == "cores" { "" } else { &setting.bind });
        if !shape.is_even() {
            identity.literal("ranks_per_node", "", shape.ranks_per_node);
        }
        if self.study.run.success_codes != [0] {
            identity.literal("success_codes", "", serde_json::json!(self.study.run.success_codes));
        }
        if let Some(container) = &recipe.container {
            identity.text("container", container.runtime);
            identity.text(
                "image",
                &container.pinned.map_or(container.image.clone(), |image| image.digest.to_string()),
            );
            identity.text("container args", &container.args);
        }
        identity.text("distribution", recipe.distribution.unwrap_or_default());
        identity.text("before", recipe.before.trim());
        identity.text("after", recipe.after.trim());
        identity.text("prefix", &recipe.prefix);
        identity.text("launcher_args", &recipe.launcher_args);
        if let Some(program) = recipe.program {
            identity.literal(
                if program.frozen { "frozen program" } else { "program" },
                "",
                program.files.digest,
            );
        }
        for placed in &recipe.inputs {
            let name = placed.input.relative.as_ref().unwrap_or(&placed.input.name);
            identity.literal(
                if placed.copy { "copied input" } else { "input" },
                name,
                placed.input.files.digest,
            );
        }
        for (name, text) in &recipe.decks {
            identity.literal("file", name, Digest::of(text));
        }
        let asked_for =
            recipe.plugins.iter().filter(|applied| !self.default_probes.contains(&applied.plugin.name));
        asked_for.for_each(|applied| describe_plugin(applied, identity));
    }

    fn describe_allocation(&self, setting: &Setting<'_>, resources: &Resources, identity: &mut Identity) {
        let Some(queue) = &self.study.site.queue else { return };
        identity.text("scheduler", self.study.site.scheduler.name);
        for key in ["partition", "constraint"] {
            identity.text(key, resources.options.get(key).map_or("", String::as_str));
        }
        identity.list("sbatch_args", &resources.submit_args);
        self.header.iter().for_each(|header| identity.literal("template", "", Digest::of(&header.text)));
        if !queue.exclusive && setting.kind() == StepKind::Run {
            identity.literal("exclusive", "", false);
        }
    }
}

fn describe_prerequisite(
    definition: &Definition,
    setting: &Setting<'_>,
    recipe: &Recipe<'_>,
    identity: &mut Identity,
) {
    recipe.source.iter().for_each(|source| identity.literal("source", "", source.digest));
    identity.text("binary", recipe.product.as_deref().unwrap_or_default());
    identity.text("before", recipe.before.trim());
    identity.text("on", if definition.on_login_node { "login" } else { "" });
    identity.literal("cores", "", setting.shape.threads);
    if definition.kind == StepKind::Prepare {
        // Two steps with the same recipe still have a folder each.
        identity.text("name", &definition.name);
    }
    if setting.is_launched() {
        identity.literal("launch", "", serde_json::json!([setting.shape.nodes, setting.shape.ranks]));
        if !setting.shape.is_even() {
            identity.literal("ranks_per_node", "", setting.shape.ranks_per_node);
        }
        identity.text("launcher_args", &recipe.launcher_args);
        recipe.plugins.iter().for_each(|applied| describe_plugin(applied, identity));
    }
    if definition.own_shape.contains_key("gpus") {
        identity.literal("gpus", "", setting.shape.gpus);
    }
}

fn describe_plugin(applied: &Applied<'_>, identity: &mut Identity) {
    let plugin = applied.plugin;
    let mut options: BTreeMap<_, _> = applied.chosen.iter().collect();
    // A built-in plugin's text, defaults included, may improve without making runs stale.
    let mut version = String::new();
    if plugin.folder.is_some() {
        options.extend(&applied.options);
        version = format!(" {:.16}", plugin.shaping_digest());
    }
    let name =
        if matches!(plugin.manifest.kind, Kind::Wrapper | Kind::Probe) { plugin.name.as_str() } else { "" };
    identity.literal(
        plugin.manifest.kind.name(),
        name,
        format_args!("{}{version} {}", plugin.name, serde_json::json!(options)),
    );
}

/// The lines that differ, as name, old value and new value.
pub fn differences<'a>(old: &'a str, new: &'a str) -> Vec<(&'a str, Option<&'a str>, Option<&'a str>)> {
    let lines = |text: &'a str| {
        text.lines().filter_map(|line| line.split_once(" = ")).collect::<indexmap::IndexMap<_, _>>()
    };
    let (old, new) = (lines(old), lines(new));
    let names = new.keys().chain(old.keys().filter(|name| !new.contains_key(*name)));
    names
        .map(|name| (*name, old.get(name).copied(), new.get(name).copied()))
        .filter(|(_, old, new)| old != new)
        .collect()
}
