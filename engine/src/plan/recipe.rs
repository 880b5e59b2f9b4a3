//! A setting with every template filled in: all that a script, or an identity, is made from.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Plan;
use super::setting::{Environment, Locations, NONE, Setting};
use crate::error::{Error, Result};
use crate::model::files::{Bundle, Input, Pin, Program, Request};
use crate::model::value::{Params, Value};
use crate::plugin::Plugin;
use crate::plugin::manifest::{Kind, Wraps};
use crate::shell::Simple;
use crate::spec::template::{Template, each_word};
use crate::spec::{Scope, units};

#[derive(Default)]
pub struct Recipe<'a> {
    pub environment: Environment,
    pub command: String,
    pub before: String,
    pub after: String,
    pub prefix: String,
    pub launcher_args: String,
    pub source: Option<&'a Bundle>,
    /// A build's product, relative to its folder.
    pub product: Option<String>,
    pub program: Option<&'a Program>,
    pub inputs: Vec<Placed<'a>>,
    pub decks: BTreeMap<&'a str, String>,
    /// Outermost first: the launcher, wrappers, probes, the profiler.
    pub plugins: Vec<Applied<'a>>,
}

pub struct Placed<'a> {
    pub input: &'a Input,
    pub copy: bool,
    /// Its names in the run's folder: its own, unless that is taken, and the path that the spec gave.
    pub paths: Vec<&'a str>,
}

pub struct Applied<'a> {
    pub plugin: &'a Plugin,
    /// The options that the study sets.
    pub chosen: Params,
    /// Those and the defaults.
    pub options: Params,
}

/// What a step asks of the scheduler.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    /// Each is tried after the one before it proved too small.
    pub timeouts: Vec<Duration>,
    /// In MiB per node, likewise.
    pub memories: Vec<u64>,
    pub slurm_options: BTreeMap<&'static str, String>,
    pub sbatch_args: Vec<String>,
}

impl Plan {
    pub fn pin(&self, request: &Request) -> Result<&Pin> {
        self.pins.0.get(request).ok_or_else(|| {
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
        if setting.is_build() {
            if let Some(Pin::Source { files, .. }) =
                setting.source_request()?.map(|(request, _)| self.pin(&request)).transpose()?
            {
                recipe.source = Some(files);
            }
            recipe.product = self.product(setting)?;
            return Ok(recipe);
        }
        let run = &self.study.run;
        let shell = |template: &Option<Template>| {
            template.as_ref().map_or(Ok(String::new()), |template| template.shell(scope))
        };
        recipe.before = shell(&run.before)?;
        recipe.after = shell(&run.after)?;
        recipe.prefix = run.prefix.shell(scope)?;
        if setting.is_launched() {
            let both = [self.study.site.launcher_args.shell(scope)?, run.launcher_args.shell(scope)?];
            recipe.launcher_args = both.join(" ").trim().to_owned();
        }
        recipe.program = self.program(setting)?;
        recipe.decks = self
            .decks
            .iter()
            .map(|(name, deck)| Ok((name.as_str(), deck.text(scope)?)))
            .collect::<Result<_>>()?;
        recipe.inputs = self.inputs(setting)?;
        recipe.plugins = self.plugins_of(setting)?;
        if recipe.is_wrapped() && Simple::of(&recipe.command).is_none() {
            let error = run.step.command.place.error(
                "under a launcher, prefix, wrapper or profiler the command must be one simple command",
            );
            return Err(error.help("move the rest to `before` and `after`, or into a script"));
        }
        Ok(recipe)
    }

    pub fn product(&self, build: &Setting<'_>) -> Result<Option<String>> {
        let binary = self.study.build.as_ref().and_then(|build| build.binary.as_ref());
        let product = |binary: &Template| match binary.text(build)? {
            path if crate::spec::steps::stays_inside(&path) => Ok(path.trim_start_matches("./").to_owned()),
            path => Err(binary
                .place
                .error(format!("`{path}` is not inside the build's folder"))
                .help("give a relative path")),
        };
        binary.map(product).transpose()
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
                    return Err(place.error(format!("two files of the run would both be called `{path}`")));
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
        for name in self.default_probes.iter().filter(|_| setting.is_launched()) {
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
        let values = |options: &[crate::plugin::manifest::Setting]| {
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
            || self.plugins.iter().any(|applied| applied.plugin.manifest.command.is_some())
    }
}

impl Resources {
    pub fn of(setting: &Setting<'_>) -> Result<Self> {
        let mut resources = Self {
            timeouts: ladder(&setting.step.timeouts, setting, units::duration)?,
            memories: ladder(&setting.step.memories, setting, units::memory)?,
            ..Self::default()
        };
        let Some(slurm) = &setting.study.site.slurm else { return Ok(resources) };
        let one_line =
            |template: &Template, text: &str| match text.contains(|c: char| c.is_control() || c == '\\') {
                true => Err(template
                    .place
                    .error(format!("{text:?} cannot be a Slurm option: it holds a line break or backslash"))),
                false => Ok(()),
            };
        for (key, template) in slurm.options.iter().filter(|(_, template)| applies(template, setting)) {
            let text = template.text(setting)?;
            one_line(template, &text)?;
            resources.slurm_options.extend((!text.is_empty()).then_some((*key, text)));
        }
        for template in slurm.sbatch_args.templates().iter().filter(|template| applies(template, setting)) {
            let words = match &slurm.sbatch_args {
                crate::spec::template::Words::Items(_) => each_word([template], setting)?,
                text => shlex::split(&text.shell(setting)?).unwrap_or_default(),
            };
            for word in &words {
                one_line(template, word)?;
                crate::scheduler::slurm::options::check(word).map_err(|error| error.at(&template.place))?;
            }
            resources.sbatch_args.extend(words);
        }
        Ok(resources)
    }
}

/// A Slurm key that names a run's parameter says nothing about builds.
fn applies(template: &Template, setting: &Setting<'_>) -> bool {
    !setting.is_build() || template.names().iter().all(|name| matches!(setting.get(name), Ok(Some(_))))
}

fn ladder<T: PartialOrd>(
    templates: &[Template],
    scope: &dyn Scope,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Vec<T>> {
    let mut rungs = Vec::new();
    for template in templates {
        for text in each_word([template], scope)? {
            let rung = parse(&text).map_err(|why| template.place.error(why))?;
            if rungs.last().is_some_and(|last| *last >= rung) {
                return Err(template.place.error("each limit in the list must be above the one before it"));
            }
            rungs.push(rung);
        }
    }
    Ok(rungs)
}
