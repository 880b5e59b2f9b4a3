//! The plan of one case, or of a study that has none: its prerequisites and points, each with its key.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::keys::Aliases;
use super::limits::Totals;
use super::matrix::Matrix;
use super::prerequisites::Prerequisites;
use super::search::{self, Tried};
use super::setting::{self, NONE, Setting};
use super::{conflicts, is_meaningful, names, shape};
use crate::error::{Error, Place, Result, SourceFile};
use crate::model::files::{Pin, Pins, Request};
use crate::model::graph::{Graph, Node};
use crate::model::search::Search;
use crate::model::value::Params;
use crate::plugin::manifest::{self, Kind};
use crate::plugin::{Plugin, find};
use crate::spec::Study;
use crate::spec::prerequisites::Definition;
use crate::spec::steps::Deck;
use crate::spec::template::Template;

/// A study whose names are checked and whose matrix is expanded, but whose files are not yet known.
pub struct CaseDraft {
    pub study: Study,
    matrix: Matrix,
    prerequisites: Prerequisites,
    graph: Graph,
    searches: Vec<Search>,
    used: names::Used,
}

/// One planned case. Its graph has only its own steps, and numbers them in its own way.
pub struct Case {
    pub study: Study,
    pub matrix: Matrix,
    pub pins: Arc<Pins>,
    pub graph: Arc<Graph>,
    pub aliases: Aliases,
    pub searches: Vec<Search>,
    /// What the searches ask of each point. It is empty in a study without a search.
    pub(super) tried: Vec<Tried>,
    /// The plugins by name, each with the options that the study sets.
    pub plugins: BTreeMap<String, (Plugin, Vec<manifest::PluginOption>)>,
    /// The site's replacement for the batch script's header.
    pub header: Option<Arc<SourceFile>>,
    pub(super) prerequisites: Prerequisites,
    pub(super) decks: Vec<(String, Template)>,
    pub(super) default_probes: Vec<String>,
    pub(super) used: names::Used,
    /// Its identities may have lines that format 1 left out. Finding out takes a look at every variant, so it is done once.
    pub(super) may_exceed_format_1: bool,
}

impl CaseDraft {
    /// `added` are the points that the campaign got beside those of its spec.
    pub(super) fn new(
        study: Study,
        added: &[Params],
        searches: &[Search],
        totals: &mut Totals,
    ) -> Result<Self> {
        conflicts::refuse(&study)?;
        let used = names::check(&study)?;
        let searches = Vec::from_iter(searches.iter().filter(|search| search.case == study.case).cloned());
        let matrix = if study.search.is_some() {
            Matrix::of_searches(&study, &searches)
        } else {
            Matrix::expand(&study, added)
        }?;
        totals.add_matrix(&study, &matrix)?;
        let (prerequisites, graph) = Prerequisites::expand(&study, &matrix, &[], totals)?;
        Ok(Self { study, matrix, prerequisites, graph, searches, used })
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
        if let Some(header) = study.site.queue.as_ref().and_then(|queue| queue.header.as_ref()) {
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
        for index in self.graph.prerequisite_indices() {
            let setting = Setting::of_prerequisite(study, matrix, &self.prerequisites, index)?;
            setting.source_request()?.into_iter().for_each(|(request, place)| need(request, place));
        }
        let mut plugins: Vec<Arc<str>> = vec![NONE.into()];
        let chooses_plugins =
            |name: &str| shape::RANK_NAMES.contains(&name) || setting::CHOICE_NAMES.contains(&name);
        let points_ask = !study.run.inputs.is_empty()
            || study.run.program.is_some()
            || study.run.container.is_some()
            || study.steps().flat_map(|step| step.parameters()).any(|(name, _)| chooses_plugins(name));
        for point in if points_ask { self.graph.points() } else { 0..0 } {
            let setting = Setting::of_point(study, matrix, point)?;
            let at_point = |error: Error| error.when(&setting.describe());
            for (request, place, _) in setting.input_requests().map_err(at_point)? {
                need(request, place);
            }
            let (program, image) = (setting.program_request(), setting.image_request());
            for (request, place) in program.map_err(at_point)?.into_iter().chain(image.map_err(at_point)?) {
                need(request, place);
            }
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
    pub(super) fn finish(
        self,
        pins: Arc<Pins>,
        aliases: Option<Aliases>,
        totals: &mut Totals,
    ) -> Result<Case> {
        let is_format_1 = aliases.is_none();
        let Self { study, matrix, mut prerequisites, mut graph, searches, mut used } = self;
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
        conflicts::refuse_misplaced_keys(&study, &used)?;
        if study.definitions.0.iter().any(|definition| definition.launch) {
            (prerequisites, graph) =
                Prerequisites::expand(&study, &matrix, &read_by_launchers(&plugins), totals)?;
        }
        let may_exceed_format_1 =
            study.steps().flat_map(|step| step.parameters()).any(|(name, _)| &**name == shape::CPUS_PER_RANK)
                || !used.branching.is_empty()
                || plugins.values().any(|(plugin, _)| plugin.folder.is_some());
        let mut plan = Case {
            may_exceed_format_1,
            graph: Arc::new(graph),
            tried: search::tried(&study, &matrix, &searches)?,
            searches,
            prerequisites,
            header: text(&Request::Header),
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
        totals.add_files(&plan)?;
        plan.make_keys()?;
        if is_format_1 {
            plan.keep_keys_of_format_1()?;
        }
        plan.refuse_twins()?;
        Ok(plan)
    }
}

/// The parameters that the options and templates of launchers name, beside the shape that every launcher is given.
fn read_by_launchers(plugins: &BTreeMap<String, (Plugin, Vec<manifest::PluginOption>)>) -> Vec<String> {
    let mut names = Vec::new();
    for (plugin, chosen) in plugins.values().filter(|(plugin, _)| plugin.manifest.kind == Kind::Launcher) {
        let options =
            plugin.manifest.options.iter().chain(chosen).flat_map(manifest::PluginOption::templates);
        let own = plugin
            .manifest
            .shaping_templates()
            .flat_map(Template::mentioned)
            .filter(|name| !is_meaningful(name) && *name != shape::CPUS_PER_RANK);
        names.extend(options.flat_map(Template::mentioned).chain(own).cloned());
    }
    names
}

fn load_plugins(
    study: &Study,
    pins: &Pins,
    defaults: &[String],
    used: &mut names::Used,
) -> Result<BTreeMap<String, (Plugin, Vec<manifest::PluginOption>)>> {
    let mut wanted: BTreeMap<&String, &Pin> =
        defaults.iter().map(|name| (name, &Pin::BuiltInPlugin)).collect();
    wanted.extend(pins.0.iter().filter_map(|(request, pin)| {
        if let Request::Plugin(name) = request { Some((name, pin)) } else { None }
    }));
    let load = |(name, pin): (&String, &Pin)| {
        let plugin = find::load(name, pin)?;
        let chosen = plugin.options_in(study)?;
        names::check_plugin(study, &plugin, &chosen, used)?;
        Ok((name.clone(), (plugin, chosen)))
    };
    wanted.into_iter().map(load).collect()
}

impl Case {
    pub fn prerequisite(&self, index: u32) -> Result<Setting<'_>> {
        Setting::of_prerequisite(&self.study, &self.matrix, &self.prerequisites, index)
    }

    pub fn point(&self, point: u32) -> Result<Setting<'_>> {
        Setting::of_point(&self.study, &self.matrix, point)
    }

    pub fn setting(&self, node: Node) -> Result<Setting<'_>> {
        match node {
            Node::Prerequisite(index) => self.prerequisite(index),
            Node::Point(index) => self.point(index),
            Node::Results | Node::Analyze(_) => Err(Error::input("this step does not run on a site")),
        }
    }

    pub fn points(&self) -> std::ops::Range<u32> {
        self.graph.points()
    }

    /// The first point that needs a prerequisite.
    pub fn first_user(&self, prerequisite: u32) -> u32 {
        self.prerequisites.instances[prerequisite as usize].point
    }

    /// Whether a step goes through the site's queue, as opposed to running on the machine that scalerun logs in to.
    pub fn is_queued(&self, node: Node) -> bool {
        self.study.site.queue.is_some() && !self.definition_of(node).is_some_and(|step| step.on_login_node)
    }

    /// The table of the spec behind a build or a prepare step.
    pub fn definition_of(&self, node: Node) -> Option<&Definition> {
        let Node::Prerequisite(index) = node else { return None };
        Some(&self.study.definitions.0[self.prerequisites.instances[index as usize].definition])
    }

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

    /// Two points with one key would share their runs, and count each twice.
    fn refuse_twins(&self) -> Result<()> {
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
}
