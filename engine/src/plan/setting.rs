//! One build or point with its parameters worked out: what its placeholders mean, and what it needs.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::matrix::{self, Matrix, Point};
use super::shape::{self, RANK_NAMES};
use crate::error::{Error, Place, Result};
use crate::model::dataset::Shape;
use crate::model::files::{Request, Search};
use crate::model::value::{self, Params, Value};
use crate::spec::matrix::Layer;
use crate::spec::steps::{Source, Step};
use crate::spec::template::{Template, each_word};
use crate::spec::{Scope, Study};

/// The axes that choose how a run is started.
pub const CHOICE_NAMES: [&str; 3] = ["launcher", "bind", "profiler"];
pub const NONE: &str = "none";

pub struct Setting<'a> {
    pub study: &'a Study,
    pub step: &'a Step,
    pub params: Params,
    /// A build's is one rank with a thread for each of its `cores`.
    pub shape: Shape,
    pub launcher: Arc<str>,
    pub bind: Arc<str>,
    pub profiler: Arc<str>,
    /// Later layers win. The site's comes before them all.
    pub layers: Vec<&'a Layer>,
    is_build: bool,
}

/// The values of the placeholders that depend on where and when a step runs.
#[derive(Clone, Debug, Default)]
pub struct Locations {
    pub binary: Option<String>,
    pub build_dir: Option<String>,
    pub run_dir: Option<String>,
    pub repeat: Option<u32>,
}

/// A step's environment, in the order in which it is applied.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub setup: String,
    pub site_env: BTreeMap<String, Option<String>>,
    pub modules: Vec<String>,
    /// How many of the first modules are the site's, which the study may replace.
    pub site_modules: usize,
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
    pub fn of_build(study: &'a Study, matrix: &Matrix, index: u32) -> Option<Self> {
        let build = study.build.as_ref()?;
        let mut layers: Vec<&Layer> = matrix.build_layers(study, index).collect();
        layers.push(&build.step.environment);
        let none: Arc<str> = NONE.into();
        Some(Self {
            study,
            step: &build.step,
            params: matrix.builds.get(index as usize)?.params.clone(),
            shape: Shape { threads: build.cores, ..Shape::default() },
            launcher: none.clone(),
            bind: none.clone(),
            profiler: none,
            layers,
            is_build: true,
        })
    }

    pub fn of_point(study: &'a Study, matrix: &Matrix, point: Point) -> Result<Self> {
        let params = matrix.params(study, point)?;
        let blame = |error: Error| {
            let name = error.message.split('`').nth(1).unwrap_or_default().to_owned();
            error.at(study.place_of(&name)).when(&value::describe(&params))
        };
        let choice = |name: &str, default: &str| match params.get(name) {
            None => Ok(default.into()),
            Some(Value::Text(text)) => Ok(text.clone()),
            Some(other) => {
                Err(blame(Error::input(format!("`{name}` must be a name, not {}", other.literal()))))
            }
        };
        let site_launcher = match (&study.site.launcher, &study.site.slurm) {
            (Some(launcher), _) => launcher.name.as_str(),
            (None, Some(_)) => "srun",
            (None, None) => "mpirun",
        };
        let has_ranks = RANK_NAMES.iter().any(|name| params.contains_key(*name));
        let bind: Arc<str> = choice("bind", "cores")?;
        const BINDINGS: [&str; 3] = ["cores", "none", "launcher"];
        if !BINDINGS.contains(&&*bind) {
            return Err(Error::unknown("binding", &bind, BINDINGS).at(study.place_of("bind")));
        }
        let build_layers = point.build.into_iter().flat_map(|build| matrix.build_layers(study, build));
        Ok(Self {
            study,
            step: &study.run.step,
            shape: shape::of(&params).map_err(blame)?,
            launcher: choice("launcher", if has_ranks { site_launcher } else { NONE })?,
            profiler: choice("profiler", NONE)?,
            bind,
            layers: build_layers
                .chain([&study.run.step.environment])
                .chain(matrix.run_layers(study, point))
                .collect(),
            params,
            is_build: false,
        })
    }

    pub fn is_build(&self) -> bool {
        self.is_build
    }

    pub fn is_launched(&self) -> bool {
        &*self.launcher != NONE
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

    pub fn source_request(&self) -> Result<Option<(Request, &'a Place)>> {
        let Some(source) = self.study.build.as_ref().and_then(|build| build.source.as_ref()) else {
            return Ok(None);
        };
        Ok(match source {
            Source::Paths(paths) => match paths.first() {
                Some(first) => Some((Request::Source(each_word(paths, self)?), &first.place)),
                None => None,
            },
            Source::Git { url, rev } => {
                Some((Request::GitSource { url: url.text(self)?, rev: rev.text(self)? }, &url.place))
            }
            Source::Remote(path) => Some((Request::RemoteSource(path.text(self)?), &path.place)),
        })
    }

    /// Each with whether the run gets a writable copy.
    pub fn input_requests(&self) -> Result<Vec<(Request, &'a Place, bool)>> {
        let mut requests = Vec::new();
        for input in &self.study.run.inputs {
            let kind = if input.location.remote { Request::RemoteInput } else { Request::Input };
            let paths = each_word([&input.location.path], self)?;
            requests
                .extend(paths.into_iter().map(|path| (kind(path), &input.location.path.place, input.copy)));
        }
        Ok(requests)
    }

    pub fn program_request(&self) -> Result<Option<(Request, &'a Place)>> {
        let run = &self.study.run;
        let Some(program) = &run.program else { return Ok(None) };
        let path = program.path.text(self)?;
        let mut search = Search::default();
        if !path.contains('/') {
            let nowhere = Locations::symbolic();
            let Environment { setup, site_env, modules, mut env, .. } =
                self.environment(&self.located(&nowhere))?;
            search = Search { setup, site_env, modules, path: env.remove("PATH").flatten() };
        }
        let libraries =
            run.snapshot.as_ref().map(|libraries: &Vec<Template>| each_word(libraries, self)).transpose()?;
        Ok(Some((Request::Program { path, remote: program.remote, libraries, search }, &program.path.place)))
    }
}

impl Scope for Setting<'_> {
    fn get(&self, name: &str) -> Result<Option<Value>> {
        let choice = match name {
            _ if self.is_build => {
                return Ok(self.params.get(name).cloned().or_else(|| shape::field(&self.shape, name)));
            }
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
    pub fn symbolic() -> Self {
        let symbol = |name: &str| Some(format!("@{name}@"));
        Self {
            binary: symbol("binary"),
            build_dir: symbol("build_dir"),
            run_dir: symbol("run_dir"),
            repeat: Some(u32::MAX),
        }
    }
}
