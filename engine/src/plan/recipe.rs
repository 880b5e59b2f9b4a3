//! A setting with every template filled in: all that a script, or an identity, is made from.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::case::Case;
use super::setting::{Environment, Locations, NONE, Setting};
use crate::error::{Error, Result};
use crate::model::files::{Bundle, Image, Input, Pin, Program, Request};
use crate::model::step::StepKind;
use crate::model::value::{Params, Value};
use crate::plugin::Plugin;
use crate::plugin::manifest::{Kind, Wraps};
use crate::shell::Simple;
use crate::spec::Scope;
use crate::spec::prerequisites::Definition;
use crate::spec::template::Template;

#[derive(Default)]
pub struct Recipe<'a> {
    pub environment: Environment,
    pub command: String,
    pub before: String,
    pub after: String,
    pub prefix: String,
    pub launcher_args: String,
    pub distribution: Option<&'static str>,
    pub container: Option<Contained<'a>>,
    pub source: Option<&'a Bundle>,
    /// A prerequisite's product, relative to its folder.
    pub product: Option<String>,
    pub program: Option<&'a Program>,
    pub inputs: Vec<Placed<'a>>,
    pub decks: BTreeMap<&'a str, String>,
    /// Outermost first: the launcher, wrappers, probes, the profiler.
    pub plugins: Vec<Applied<'a>>,
}

pub struct Contained<'a> {
    pub runtime: &'static str,
    /// Its path on the site.
    pub image: String,
    /// `None` for an image that a step of the study makes.
    pub pinned: Option<&'a Image>,
    pub args: String,
}

pub struct Placed<'a> {
    pub input: &'a Input,
    pub copy: bool,
    /// Its paths in the run's folder: the one that the spec gave, then its bare name unless that is taken.
    pub paths: Vec<&'a str>,
}

pub struct Applied<'a> {
    pub plugin: &'a Plugin,
    /// The options that the study sets.
    pub chosen: Params,
    /// The chosen options, and the defaults of the others.
    pub options: Params,
}

impl Case {
    pub fn pin(&self, request: &Request) -> Result<&Pin> {
        let unguarded = || match request {
            // A study that an earlier version stored has bare links to all its inputs on the site.
            Request::GuardedInput(path) => self.pins.0.get(&Request::RemoteInput(path.clone())),
            _ => None,
        };
        self.pins.0.get(request).or_else(unguarded).ok_or_else(|| {
            Error::input("the campaign has no record of a file that its spec names")
                .help("`scalerun run` on the spec takes it again")
        })
    }

    pub fn program(&self, setting: &Setting<'_>) -> Result<Option<&Program>> {
        match setting.program_request()?.map(|(request, _)| self.pin(&request)).transpose()? {
            Some(Pin::Program(program)) => Ok(Some(program)),
            _ => Ok(None),
        }
    }

    pub fn recipe<'a>(&'a self, setting: &Setting<'a>, locations: &Locations) -> Result<Recipe<'a>> {
        let scope = &setting.located(locations);
        let mut recipe = Recipe {
            environment: setting.environment(scope)?,
            command: setting.step.command.shell(scope)?,
            ..Recipe::default()
        };
        recipe.environment.activations = self.activations(setting, locations)?;
        recipe.plugins = self.plugins_of(setting)?;
        let run = &self.study.run;
        if setting.is_launched() {
            let both = [self.study.site.launcher_args.shell(scope)?, run.launcher_args.shell(scope)?];
            recipe.launcher_args = both.join(" ").trim().to_owned();
        }
        let shell = |template: &Option<Template>| {
            template.as_ref().map_or(Ok(String::new()), |template| template.shell(scope))
        };
        recipe.before = shell(setting.definition.map_or(&run.before, |definition| &definition.before))?;
        if setting.kind() == StepKind::Run {
            recipe.after = shell(&run.after)?;
            recipe.prefix = run.prefix.shell(scope)?;
            recipe.distribution = setting.distribution()?;
            recipe.container = self.container(setting, scope)?;
            recipe.program = self.program(setting)?;
            let deck = |(name, deck): &'a (String, Template)| Ok((name.as_str(), deck.text(scope)?));
            recipe.decks = self.decks.iter().map(deck).collect::<Result<_>>()?;
            recipe.inputs = self.inputs(setting)?;
        } else {
            (recipe.source, recipe.product) = (self.source(setting)?, setting.product()?);
        }
        if recipe.is_wrapped() && Simple::of(&recipe.command).is_none() {
            let message = "under a launcher, prefix, container, wrapper or profiler the command must be one simple command";
            return Err(setting.step.command.place.error(message).help(match setting.kind() {
                StepKind::Run => "move the rest to `before` and `after`, or into a script",
                _ => "move the rest to `before`, into a step of its own, or into a script",
            }));
        }
        // The first command that fails ends the code, and its status would pass for the program's.
        if setting.kind() == StepKind::Run
            && run.success_codes != [0]
            && Simple::of(&recipe.command).is_none()
        {
            let message = "with `success_codes`, the run's `command` must be a single command";
            let help = "move the others to `before` and `after`, or put all of them in a script";
            return Err(setting.step.command.place.error(message).help(help));
        }
        Ok(recipe)
    }

    fn container(&self, setting: &Setting<'_>, scope: &dyn Scope) -> Result<Option<Contained<'_>>> {
        let Some(container) = &self.study.run.container else { return Ok(None) };
        if container.runtime == "pyxis" && &*setting.launcher != "srun" {
            let error = container.image.place.error("Pyxis starts containers only through srun");
            return Err(error.help("add `launcher = \"srun\"` to [run.matrix]"));
        }
        let (image, pinned) =
            match setting.image_request()?.map(|(request, _)| self.pin(&request)).transpose()? {
                Some(Pin::Image(image)) => (image.path.clone(), Some(image)),
                _ => (container.image.text(scope)?, None),
            };
        Ok(Some(Contained { runtime: container.runtime, image, pinned, args: container.args.shell(scope)? }))
    }

    pub fn source(&self, setting: &Setting<'_>) -> Result<Option<&Bundle>> {
        match setting.source_request()?.map(|(request, _)| self.pin(&request)).transpose()? {
            Some(Pin::Source { files, .. }) => Ok(Some(files)),
            _ => Ok(None),
        }
    }

    /// Stand-ins for the paths that a step knows. It knows no folder of a step that `where` has left out.
    pub fn symbolic_locations(&self, setting: &Setting<'_>) -> Locations {
        let mut locations = Locations::symbolic(&self.study);
        if !locations.prepared.is_empty() {
            let needs = self.graph.all_needs([setting.node]);
            let known = needs.iter().map(|need| &self.graph.prerequisite(*need).name);
            let known: Vec<_> = known.chain(setting.definition.map(|definition| &definition.name)).collect();
            locations.prepared.retain(|(name, _)| known.contains(&name));
        }
        locations
    }

    /// Each `activate` is filled in with the parameters of its own step.
    fn activations(&self, setting: &Setting<'_>, locations: &Locations) -> Result<Vec<(Arc<str>, String)>> {
        let mut activations = Vec::new();
        if self.study.definitions.0.iter().all(|definition| definition.activate.is_none()) {
            return Ok(activations);
        }
        for need in self.graph.needs(setting.node) {
            let need = self.prerequisite(need)?;
            if let Some(Definition { name, activate: Some(code), .. }) = need.definition {
                activations.push((name.clone(), code.shell(&need.located(locations))?));
            }
        }
        Ok(activations)
    }

    fn inputs<'a>(&'a self, setting: &Setting<'a>) -> Result<Vec<Placed<'a>>> {
        let mut found = BTreeMap::new();
        for (request, place, copy) in setting.input_requests()? {
            for input in self.pin(&request)?.inputs() {
                let path = input.relative.as_deref().unwrap_or(&input.name);
                let earlier = found.insert(path, (input, copy));
                if earlier.is_some_and(|(other, _)| other.files.digest != input.files.digest)
                    || self.decks.iter().any(|deck| deck.0 == path)
                {
                    return Err(place
                        .error(format!("two files of the run would both be called `{path}`"))
                        .help("rename one of them; a download takes a `name`"));
                }
            }
        }
        // A file inside a folder that is an input too is there already.
        let covered = |path: &str| path.match_indices('/').any(|(end, _)| found.contains_key(&path[..end]));
        let mut claims: BTreeMap<&str, usize> = BTreeMap::new();
        let tops = found
            .keys()
            .copied()
            .chain(self.decks.iter().map(|deck| deck.0.as_str()))
            .filter_map(|path| path.split('/').next());
        let aliases = found
            .values()
            .filter(|(input, _)| input.relative.is_some())
            .map(|(input, _)| input.name.as_str());
        tops.chain(aliases).for_each(|name| *claims.entry(name).or_default() += 1);
        if let Some((deck, template)) = self.decks.iter().find(|deck| covered(&deck.0)) {
            return Err(template
                .place
                .error(format!("`{deck}` would be written into an input folder, which all runs share")));
        }
        let place = |(path, (input, copy)): (&&'a str, &(&'a Input, bool))| {
            let alias = (input.relative.is_some() && claims.get(input.name.as_str()) == Some(&1))
                .then_some(input.name.as_str());
            Placed {
                input,
                copy: *copy,
                paths: (!covered(path)).then_some(*path).into_iter().chain(alias).collect(),
            }
        };
        Ok(found.iter().map(place).collect())
    }

    pub fn plugins_of<'a>(&'a self, setting: &Setting<'_>) -> Result<Vec<Applied<'a>>> {
        if setting.kind() != StepKind::Run {
            let launcher =
                setting.is_launched().then(|| self.apply(&setting.launcher, Kind::Launcher, setting));
            return launcher.into_iter().collect();
        }
        let run = &self.study.run;
        let mut probes: Vec<&str> = run.probes.iter().map(|probe| probe.name.as_str()).collect();
        // A profiler that starts on each rank comes after the probes, and never sees them.
        let is_undisturbed = |(profiler, _): &(Plugin, _)| {
            let manifest = &profiler.manifest;
            manifest.wraps == Wraps::Rank && manifest.command.is_some() && manifest.environment.env.is_empty()
        };
        if setting.is_launched()
            && (&*setting.profiler == NONE
                || self.plugins.get(&*setting.profiler).is_some_and(is_undisturbed))
        {
            probes.extend(self.default_probes.iter().map(String::as_str));
        }
        probes.sort_unstable();
        probes.dedup();
        let names = [(&*setting.launcher, Kind::Launcher)].into_iter();
        let names = names.chain(run.wrappers.iter().map(|wrapper| (wrapper.name.as_str(), Kind::Wrapper)));
        let names = names
            .chain(probes.into_iter().map(|probe| (probe, Kind::Probe)))
            .chain([(&*setting.profiler, Kind::Profiler)]);
        let mut applied: Vec<Applied<'a>> = names
            .filter(|(name, _)| *name != NONE)
            .map(|(name, kind)| self.apply(name, kind, setting))
            .collect::<Result<_>>()?;
        applied.retain(|applied| !applied.is_switched_off());
        if applied.iter().filter(|applied| applied.plugin.manifest.wraps == Wraps::LauncherArgument).count()
            > 1
        {
            return Err(run
                .step
                .command
                .place
                .error("two of this run's plugins each want to start the launcher themselves"));
        }
        Ok(applied)
    }

    /// Whether the study says `enabled = false` for a probe that would otherwise join each rank.
    pub fn switches_default_probes_off(&self, setting: &Setting<'_>) -> Result<bool> {
        if !setting.is_launched() || setting.kind() != StepKind::Run {
            return Ok(false);
        }
        for name in &self.default_probes {
            if self.apply(name, Kind::Probe, setting)?.is_switched_off() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn apply<'a>(&'a self, name: &str, kind: Kind, setting: &Setting<'_>) -> Result<Applied<'a>> {
        let (plugin, chosen) =
            self.plugins.get(name).ok_or_else(|| Error::unknown("plugin", name, self.plugins.keys()))?;
        if plugin.manifest.kind != kind {
            let error =
                Error::input(format!("`{name}` is a {}, not a {}", plugin.manifest.kind.name(), kind.name()));
            return Err(error.at(&self.study.place_of_plugin(name)));
        }
        let values = |options: &[crate::plugin::manifest::PluginOption]| {
            options
                .iter()
                .map(|option| Ok((option.name.clone(), option.value(setting)?)))
                .collect::<Result<Params>>()
        };
        let (mut options, chosen) = (values(&plugin.manifest.options)?, values(chosen)?);
        options.extend(chosen.clone());
        Ok(Applied { plugin, chosen, options })
    }
}

impl Applied<'_> {
    /// Probes and wrappers are no axes, so an option called `enabled` is how a point does without one.
    fn is_switched_off(&self) -> bool {
        matches!(self.plugin.manifest.kind, Kind::Probe | Kind::Wrapper)
            && self.options.get("enabled") == Some(&Value::Bool(false))
    }
}

impl Recipe<'_> {
    /// Something stands between the shell and the program.
    pub fn is_wrapped(&self) -> bool {
        !self.prefix.is_empty()
            || self.container.is_some()
            || self.plugins.iter().any(|applied| applied.plugin.manifest.command.is_some())
    }
}
