//! From a study to its builds and points, each with its key. Pure: files arrive as pins.

pub mod advice;
pub mod graph;
mod growth;
pub mod identity;
pub mod keys;
pub mod matrix;
pub mod names;
mod placement;
pub mod recipe;
pub mod setting;
pub mod shape;
pub mod variables;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::{Error, Place, Result, SourceFile};
use crate::model::dataset::{Axis, Question};
use crate::model::digest::Digest;
use crate::model::files::{Pin, Pins, Request};
use crate::model::measure::shared;
use crate::plugin::manifest::{self, Kind};
use crate::plugin::{Plugin, find};
use crate::spec::Study;
use crate::spec::steps::Deck;
use crate::spec::template::Template;
use graph::Graph;
use keys::Aliases;
use matrix::Matrix;
use setting::{NONE, Setting};

/// A study whose names are checked and whose matrix is expanded, but whose files are not yet known.
pub struct Draft {
    pub study: Study,
    matrix: Matrix,
    used: names::Used,
}

pub struct Plan {
    pub study: Study,
    pub matrix: Matrix,
    pub pins: Pins,
    pub graph: Graph,
    pub build_keys: Vec<Digest>,
    pub point_keys: Vec<Digest>,
    pub aliases: Aliases,
    /// Each with the options that the study sets.
    pub plugins: BTreeMap<String, (Plugin, Vec<manifest::Setting>)>,
    /// The site's replacement for the batch script's header.
    pub header: Option<Arc<SourceFile>>,
    decks: Vec<(String, Template)>,
    default_probes: Vec<String>,
    used: names::Used,
}

impl Draft {
    pub fn new(study: Study) -> Result<Self> {
        Ok(Self { used: names::check(&study)?, matrix: Matrix::expand(&study)?, study })
    }

    pub fn requests(&self) -> Result<BTreeMap<Request, Place>> {
        let Self { study, matrix, .. } = self;
        let mut requests = BTreeMap::new();
        let mut need = |request: Request, place: &Place| {
            requests.entry(request).or_insert_with(|| place.clone());
        };
        for (_, deck) in &study.run.files {
            if let Deck::File(file) = deck {
                need(Request::Deck(file.name.clone()), &file.place);
            }
        }
        if let Some(header) = study.site.slurm.as_ref().and_then(|slurm| slurm.header.as_ref()) {
            need(Request::Header, &header.written.place);
        }
        for named in [&study.run.probes, &study.run.wrappers, &study.analyze.parsers]
            .into_iter()
            .flatten()
            .chain(&study.site.launcher)
        {
            need(Request::Plugin(named.name.clone()), &named.place);
        }
        study.plugin_options.iter().for_each(|entry| need(Request::Plugin(entry.name.clone()), &entry.place));
        for build in
            (0..matrix.builds.len() as u32).filter_map(|build| Setting::of_build(study, matrix, build))
        {
            build.source_request()?.into_iter().for_each(|(request, place)| need(request, place));
        }
        let mut plugins: Vec<Arc<str>> = vec![NONE.into()];
        let chooses_plugins =
            |name: &str| shape::RANK_NAMES.contains(&name) || setting::CHOICE_NAMES.contains(&name);
        let points_ask = !study.run.inputs.is_empty()
            || study.run.program.is_some()
            || study.steps().flat_map(|step| step.parameters()).any(|(name, _)| chooses_plugins(name));
        for point in matrix.points.iter().filter(|_| points_ask) {
            let setting = Setting::of_point(study, matrix, *point)?;
            let at_point = |error: Error| error.when(&setting.describe());
            setting
                .input_requests()
                .map_err(at_point)?
                .into_iter()
                .for_each(|(request, place, _)| need(request, place));
            setting
                .program_request()
                .map_err(at_point)?
                .into_iter()
                .for_each(|(request, place)| need(request, place));
            for name in [&setting.launcher, &setting.profiler] {
                if !plugins.contains(name) {
                    plugins.push(name.clone());
                    need(Request::Plugin(name.to_string()), &study.place_of_plugin(name));
                }
            }
        }
        Ok(requests)
    }

    /// A study that was stored in format 1 has no `aliases`.
    pub fn finish(self, pins: Pins, aliases: Option<Aliases>) -> Result<Plan> {
        let is_format_1 = aliases.is_none();
        let Self { study, matrix, mut used } = self;
        let text = |request: &Request| match pins.0.get(request) {
            Some(Pin::Text { name, text }) => Some(SourceFile::new(name, text)),
            _ => None,
        };
        let mut decks = Vec::new();
        for (name, deck) in &study.run.files {
            let template = match deck {
                Deck::Inline(template) => template.clone(),
                Deck::File(file) => {
                    let file = text(&Request::Deck(file.name.clone()))
                        .ok_or_else(|| file.place.error("this file was not stored"))?;
                    Template::new(&file.text, &file.whole())?
                }
            };
            used.templates([&template], &names::of_run(&study))?;
            decks.push((name.clone(), template));
        }
        let default_probes = find::default_probes();
        let plugins = load_plugins(&study, &pins, &default_probes, &mut used)?;
        names::check_analysis(&study, plugins.values().map(|(plugin, _)| plugin), &mut used)?;
        names::refuse_misplaced_keys(&study, &used)?;
        let mut plan = Plan {
            graph: Graph::new(&matrix, study.analyze.steps.len()),
            header: text(&Request::Header),
            build_keys: Vec::new(),
            point_keys: Vec::new(),
            aliases: aliases.unwrap_or_default(),
            study,
            matrix,
            pins,
            plugins,
            decks,
            default_probes,
            used,
        };
        let first = plan.point(0)?;
        plan.study
            .analyze
            .parsers
            .iter()
            .try_for_each(|parser| plan.apply(&parser.name, Kind::Parser, &first).map(drop))?;
        plan.make_keys()?;
        if is_format_1 {
            plan.keep_keys_of_format_1()?;
        }
        plan.refuse_twins()?;
        Ok(plan)
    }
}

/// Whether a run's parameter has a meaning of its own to scalerun.
fn is_meaningful(name: &str) -> bool {
    shape::SHAPE_NAMES.contains(&name) || setting::CHOICE_NAMES.contains(&name)
}

fn load_plugins(
    study: &Study,
    pins: &Pins,
    defaults: &[String],
    used: &mut names::Used,
) -> Result<BTreeMap<String, (Plugin, Vec<manifest::Setting>)>> {
    let mut wanted: BTreeMap<&String, &Pin> =
        defaults.iter().map(|name| (name, &Pin::BuiltInPlugin)).collect();
    wanted.extend(pins.0.iter().filter_map(|(request, pin)| {
        if let Request::Plugin(name) = request { Some((name, pin)) } else { None }
    }));
    let load = |(name, pin): (&String, &Pin)| {
        let plugin = find::load(name, pin)?;
        let options = study.plugin_options.iter().find(|entry| entry.name == *name);
        let chosen =
            options.map(|entry| plugin.manifest.chosen(entry.node.table()?)).transpose()?.unwrap_or_default();
        names::check_plugin(study, &plugin, &chosen, used)?;
        Ok((name.clone(), (plugin, chosen)))
    };
    wanted.into_iter().map(load).collect()
}

impl Plan {
    pub fn build(&self, build: u32) -> Result<Setting<'_>> {
        Setting::of_build(&self.study, &self.matrix, build)
            .ok_or_else(|| Error::input("this study has no such build"))
    }

    pub fn point(&self, point: u32) -> Result<Setting<'_>> {
        Setting::of_point(&self.study, &self.matrix, self.matrix.points[point as usize])
    }

    pub fn step(&self, index: u32, is_build: bool) -> Result<Setting<'_>> {
        if is_build { self.build(index) } else { self.point(index) }
    }

    pub fn step_identity(&self, index: u32, is_build: bool) -> Result<String> {
        if is_build { self.build_identity(index) } else { self.point_identity(index) }
    }

    pub fn points(&self) -> std::ops::Range<u32> {
        0..self.matrix.points.len() as u32
    }

    fn build_identity(&self, build: u32) -> Result<String> {
        let setting = self.build(build)?;
        self.identity(&setting, None).map_err(|error| error.when(&setting.describe()))
    }

    fn point_identity(&self, point: u32) -> Result<String> {
        let setting = self.point(point)?;
        let site = &self.study.site;
        let names_hosts = !(site.launcher_args.templates().is_empty()
            && self.study.run.launcher_args.templates().is_empty());
        if setting.shape.nodes > 1 && site.slurm.is_none() && &*setting.launcher == "mpirun" && !names_hosts {
            let error = self.study.place_of("nodes").error(format!(
                "site {} has one node, but this point needs {}",
                site.name, setting.shape.nodes
            ));
            return Err(error.help("choose a Slurm site with --site, or name the hosts in `launcher_args`"));
        }
        self.identity(&setting, self.build_key_of(point)).map_err(|error| error.when(&setting.describe()))
    }

    fn build_key_of(&self, point: u32) -> Option<Digest> {
        self.graph.prerequisite(point).map(|build| self.build_keys[build as usize])
    }

    /// Two points with one key would share their runs, and count each twice.
    fn refuse_twins(&self) -> Result<()> {
        let mut order: Vec<u32> = self.points().collect();
        order.sort_unstable_by_key(|point| &self.point_keys[*point as usize]);
        match order
            .windows(2)
            .find(|pair| self.point_keys[pair[0] as usize] == self.point_keys[pair[1] as usize])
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

    pub fn axes(&self) -> Vec<Axis> {
        self.study
            .steps()
            .flat_map(|step| &step.axes)
            .map(|axis| Axis { name: axis.name.clone(), values: axis.values.clone() })
            .collect()
    }

    pub fn question(&self) -> Question {
        let analyze = &self.study.analyze;
        Question {
            metric: analyze.metric.as_ref().map_or(shared::WALL_TIME, |metric| &metric.name).to_owned(),
            scaling: analyze.scaling,
            over: analyze.over.as_ref().map(|over| over.name.clone()),
            baseline: analyze
                .baseline
                .iter()
                .map(|(axis, value)| (axis.name.as_str().into(), value.clone()))
                .collect(),
            repeat: self.study.run.repeat,
            statistic: analyze.statistic,
            workload: analyze.workload.iter().map(|axis| axis.name.clone()).collect(),
            exclude: analyze.exclude.as_ref().map(|expr| expr.text.clone()),
            growing_sizes: self.growing_sizes(),
        }
    }
}
