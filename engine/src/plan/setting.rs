//! One prerequisite or point with its parameters worked out: what its placeholders mean, and what it needs.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::matrix::{self, Matrix};
use super::shape::{self, RANK_NAMES};
use crate::error::{Error, Place, Result};
use crate::model::dataset::Shape;
use crate::model::files::{self, PathLookup, Request};
use crate::model::graph::Node;
use crate::model::history::{COMMIT, WORKING_TREE};
use crate::model::migration::Language;
use crate::model::step::StepKind;
use crate::model::value::{self, Params, Value};
use crate::spec::matrix::Layer;
use crate::spec::prerequisites::{Definition, Source};
use crate::spec::steps::{Download, InputOrigin, Step, stays_inside};
use crate::spec::template::{Template, each_word};
use crate::spec::{Scope, Study};

pub const NONE: &str = "none";

pub struct Setting<'a> {
    pub study: &'a Study,
    pub node: Node,
    pub step: &'a Step,
    /// A point has no definition.
    pub definition: Option<&'a Definition>,
    pub params: Params,
    /// Unless it is launched, a prerequisite has one rank with a thread for each of its `cores`.
    pub shape: Shape,
    pub cpus_per_rank: u32,
    pub launcher: Arc<str>,
    pub bind: Arc<str>,
    pub profiler: Arc<str>,
    /// The layers of the environment. Later ones win, and the site's comes before them all.
    pub layers: Vec<&'a Layer>,
}

/// The values of the placeholders that depend on where and when a step runs.
#[derive(Clone, Debug, Default)]
pub struct Locations {
    pub binary: Option<String>,
    pub build_dir: Option<String>,
    pub run_dir: Option<String>,
    pub repeat: Option<u32>,
    /// The folders of prepare steps, by name.
    pub prepared: Vec<(Arc<str>, String)>,
}

/// A step's environment, in the order in which it is applied.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub setup: String,
    pub site_env: BTreeMap<String, Option<String>>,
    pub modules: Vec<String>,
    /// How many of the first modules are the site's, which the study may replace.
    pub site_modules: usize,
    /// The `activate` of each step that this one needs, with that step's name.
    pub activations: Vec<(Arc<str>, String)>,
    pub env: BTreeMap<String, Option<String>>,
}

impl Environment {
    pub fn add(&mut self, layer: &Layer, scope: &dyn Scope) -> Result<()> {
        for module in each_word(&layer.modules, scope)? {
            self.modules.extend(module.split_whitespace().map(str::to_owned));
        }
        for variable in &layer.env {
            let value = variable.value.as_ref().map(|template| template.value(scope)).transpose()?;
            self.env.insert(
                variable.name.clone(),
                value.filter(|value| *value != Value::Unset).map(|value| value.to_string()),
            );
        }
        Ok(())
    }
}

impl<'a> Setting<'a> {
    pub fn of_point(study: &'a Study, matrix: &Matrix, index: u32) -> Result<Self> {
        let point = matrix.points[index as usize];
        let params = matrix.params(study, point)?;
        let blame = |error: Error| {
            let place = study.place_of(error.parameter.unwrap_or_default());
            error.at(place).when(&value::describe(&params))
        };
        let choice = |name: &'static str, default: &str| match params.get(name) {
            None => Ok(default.into()),
            Some(Value::Text(text)) => Ok(text.clone()),
            Some(other) => Err(blame(
                Error::input(format!("`{name}` must be a name, not {}", other.literal())).about(name),
            )),
        };
        let site_launcher =
            study.site.launcher.as_ref().map_or(study.site.scheduler.launcher, |named| &named.name);
        let has_ranks = RANK_NAMES.iter().any(|name| params.contains_key(*name));
        let bind: Arc<str> = choice("bind", "cores")?;
        const BINDINGS: [&str; 3] = ["cores", "none", "launcher"];
        if !BINDINGS.contains(&&*bind) {
            return Err(Error::unknown("binding", &bind, BINDINGS).at(study.place_of("bind")));
        }
        let [of_build, of_run] =
            matrix.layers(study, point).map(|layers| layers.into_iter().map(|(_, layer)| layer));
        let shape = shape::of(&params).map_err(blame)?;
        Ok(Self {
            study,
            node: Node::Point(index),
            step: &study.run.step,
            definition: None,
            shape,
            cpus_per_rank: match shape::cpus_per_rank(&params, shape.threads) {
                Err(_) if study.language == Language::First => shape.threads,
                cpus => cpus.map_err(blame)?,
            },
            launcher: choice("launcher", if has_ranks { site_launcher } else { NONE })?,
            profiler: choice("profiler", NONE)?,
            bind,
            layers: of_build.chain([&study.run.step.environment]).chain(of_run).collect(),
            params,
        })
    }

    pub fn kind(&self) -> StepKind {
        self.definition.map_or(StepKind::Run, |definition| definition.kind)
    }

    /// The step in a few words, as `build opt=-O2` or `prepare mesh ranks=4`.
    pub fn title(&self) -> String {
        let kind = match self.definition {
            None => "run".to_owned(),
            Some(Definition { kind: StepKind::Prepare, name, .. }) => format!("prepare {name}"),
            Some(_) => "build".to_owned(),
        };
        format!("{kind} {}", self.describe()).trim_end().to_owned()
    }

    pub fn is_launched(&self) -> bool {
        &*self.launcher != NONE
    }

    /// How scalerun itself places this run's ranks. `None` leaves it to the launcher.
    pub fn distribution(&self) -> Result<Option<&'static str>> {
        const DISTRIBUTIONS: [&str; 2] = ["spread", "compact"];
        let (Some(template), StepKind::Run) = (&self.study.run.distribution, self.kind()) else {
            return Ok(None);
        };
        let written = template.text(self)?;
        let known = DISTRIBUTIONS.into_iter().find(|name| *name == written);
        let known = known
            .ok_or_else(|| Error::unknown("distribution", &written, DISTRIBUTIONS).at(&template.place))?;
        Ok((self.is_launched() && &*self.bind == "cores").then_some(known))
    }

    pub fn describe(&self) -> String {
        value::describe(&self.params)
    }

    pub fn located<'s>(&'s self, locations: &'s Locations) -> impl Scope + 's {
        move |name: &str| {
            let text = |text: &Option<String>| text.as_ref().map(Value::text);
            match name {
                "binary" => Ok(text(&locations.binary)),
                "build_dir" => Ok(text(&locations.build_dir)),
                "run_dir" => Ok(text(&locations.run_dir)),
                "repeat" => Ok(locations.repeat.map(|repeat| Value::Int(repeat.into()))),
                _ if let Some(step) = name.strip_prefix("prepare.") => Ok(locations
                    .prepared
                    .iter()
                    .find(|(name, _)| &**name == step)
                    .map(|(_, dir)| Value::text(dir))),
                _ => self.get(name),
            }
        }
    }

    pub fn environment(&self, scope: &dyn Scope) -> Result<Environment> {
        let site = &self.study.site;
        let setup = site.setup.iter().map(|lines| lines.shell(scope)).collect::<Result<Vec<_>>>()?;
        let mut environment = Environment { setup: setup.join("\n"), ..Environment::default() };
        environment.add(&site.environment, scope)?;
        environment.site_modules = environment.modules.len();
        environment.site_env = std::mem::take(&mut environment.env);
        self.layers.iter().try_for_each(|layer| environment.add(layer, scope))?;
        Ok(environment)
    }

    /// The file that a prerequisite must make, relative to its folder.
    pub fn product(&self) -> Result<Option<String>> {
        let Some(binary) = self.definition.and_then(|definition| definition.binary.as_ref()) else {
            return Ok(None);
        };
        match binary.text(self)? {
            path if stays_inside(&path) => Ok(Some(path.trim_start_matches("./").to_owned())),
            path => {
                let message = format!("`{path}` is not inside the {}'s folder", self.kind().noun());
                Err(binary.place.error(message).help("give a relative path"))
            }
        }
    }

    pub fn source_request(&self) -> Result<Option<(Request, &'a Place)>> {
        let Some((definition, Some(source))) =
            self.definition.map(|definition| (definition, &definition.source))
        else {
            return Ok(None);
        };
        let (request, place) = match source {
            Source::Paths(paths) => match paths.first() {
                Some(first) => (Request::Source(each_word(paths, self)?), &first.place),
                None => return Ok(None),
            },
            Source::Git { url, rev } => {
                (Request::GitSource { url: url.text(self)?, rev: rev.text(self)? }, &url.place)
            }
            Source::Remote(path) => (Request::RemoteSource(path.text(self)?), &path.place),
            Source::Download(download) => {
                (Request::DownloadedSource(self.download(download)?), &download.url.place)
            }
        };
        let is_of_a_history = definition.kind == StepKind::Build && self.study.design.history().is_some();
        let request = match self.params.get(COMMIT).filter(|_| is_of_a_history).map(ToString::to_string) {
            Some(commit) if commit != WORKING_TREE => {
                Request::Committed { source: Box::new(request), commit }
            }
            _ => request,
        };
        Ok(Some(match definition.kind {
            // Each case may have an `exclude` of its own.
            StepKind::Build if self.study.case.is_none() => (request, place),
            _ => {
                (Request::Excluding { source: Box::new(request), exclude: definition.exclude.clone() }, place)
            }
        }))
    }

    fn download(&self, Download { url, sha256, name }: &Download) -> Result<files::Download> {
        let written = sha256.text(self)?;
        let digest = written.trim().trim_start_matches("sha256:").parse().map_err(|_| {
            sha256
                .place
                .error(format!("`{written}` is not a SHA-256 digest"))
                .help("it has 64 hexadecimal digits")
        })?;
        let plain = |template: &Template| match template.text(self)? {
            name if matches!(name.as_str(), "" | "." | "..") || name.contains(['/', '\0']) => {
                Err(template.place.error(format!("`{name}` is not a file's name")))
            }
            name => Ok(name),
        };
        Ok(files::Download {
            url: url.text(self)?,
            sha256: digest,
            name: name.as_ref().map(plain).transpose()?,
        })
    }

    /// The run's inputs, each with whether it gets a writable copy.
    pub fn input_requests(&self) -> Result<Vec<(Request, &'a Place, bool)>> {
        let mut requests = Vec::new();
        for input in &self.study.run.inputs {
            let copy = input.copy == Some(true);
            match &input.origin {
                InputOrigin::Path(located) => {
                    let kind = match (located.remote, input.copy) {
                        (true, None) => Request::GuardedInput,
                        (true, Some(_)) => Request::RemoteInput,
                        (false, _) => Request::Input,
                    };
                    let paths = each_word([&located.path], self)?.into_iter();
                    requests.extend(paths.map(|path| (kind(path), &located.path.place, copy)));
                }
                InputOrigin::Download(download) => {
                    requests.push((
                        Request::DownloadedInput(self.download(download)?),
                        &download.url.place,
                        copy,
                    ));
                }
            }
        }
        Ok(requests)
    }

    pub fn image_request(&self) -> Result<Option<(Request, &'a Place)>> {
        let container = self.study.run.container.as_ref().filter(|container| !container.is_made_by_a_step());
        container
            .map(|container| Ok((Request::Image(container.image.text(self)?), &container.image.place)))
            .transpose()
    }

    pub fn program_request(&self) -> Result<Option<(Request, &'a Place)>> {
        let run = &self.study.run;
        let Some(program) = &run.program else { return Ok(None) };
        let path = program.path.text(self)?;
        let mut search = PathLookup::default();
        if !path.contains('/') {
            let nowhere = Locations::symbolic(self.study);
            let Environment { setup, site_env, modules, mut env, .. } =
                self.environment(&self.located(&nowhere))?;
            search = PathLookup { setup, site_env, modules, path: env.remove("PATH").flatten() };
        }
        let libraries =
            run.snapshot.as_ref().map(|libraries: &Vec<Template>| each_word(libraries, self)).transpose()?;
        Ok(Some((Request::Program { path, remote: program.remote, libraries, search }, &program.path.place)))
    }
}

impl Scope for Setting<'_> {
    fn get(&self, name: &str) -> Result<Option<Value>> {
        if name.starts_with("site.") {
            return self.study.site_values.get(name);
        }
        if let Some(definition) = self.definition {
            let value = match (name, definition.cores) {
                ("cores", Some(cores)) => Some(Value::Int(cores.into())),
                _ => self.params.get(name).cloned(),
            };
            if value.is_some() || !definition.launch {
                return Ok(value.or_else(|| shape::field(&self.shape, name)));
            }
        }
        let choice = match name {
            "launcher" => &self.launcher,
            "bind" => &self.bind,
            "profiler" => &self.profiler,
            _ => return Ok(matrix::look_up(&self.params, &self.shape, name)),
        };
        Ok(Some(Value::Text(choice.clone())))
    }
}

impl Locations {
    /// Stand-ins for what identity leaves out. They are part of every key, so they never change.
    pub fn symbolic(study: &Study) -> Self {
        let prepares = study.definitions.0.iter().filter(|definition| definition.kind == StepKind::Prepare);
        let symbol = |name: &str| Some(format!("@{name}@"));
        Self {
            binary: symbol("binary"),
            build_dir: symbol("build_dir"),
            run_dir: symbol("run_dir"),
            repeat: Some(u32::MAX),
            prepared: prepares.map(|step| (step.name.clone(), format!("@{}@", step.placeholder()))).collect(),
        }
    }
}
