//! The first half of planning, which needs no files, and the step from there to a plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::case::Case;
use super::limits::{self, Totals};
use super::matrix::Matrix;
use super::names::{self, CHOICE_NAMES, is_meaningful};
use super::prerequisites::Prerequisites;
use super::setting::{NONE, Setting};
use super::{Plan, conflicts, in_case, search, shape};
use crate::error::{Error, Place, Result, SourceFile};
use crate::model::aliases::Aliases;
use crate::model::files::{Pin, Pins, Request};
use crate::model::graph::Graph;
use crate::model::search::Search;
use crate::model::step::StepKind;
use crate::model::value::Params;
use crate::plugin::manifest::{self, Kind};
use crate::plugin::{Plugin, find};
use crate::spec::steps::Deck;
use crate::spec::template::Template;
use crate::spec::{Design, Study};

/// A study whose names are checked and whose matrices are expanded, but whose files are not yet known.
pub struct Draft(Vec<CaseDraft>);

struct CaseDraft {
    study: Study,
    matrix: Matrix,
    prerequisites: Prerequisites,
    graph: Graph,
    searches: Vec<Search>,
    used: names::Used,
}

impl Draft {
    /// `studies` has one for each case. `added` are the points that the campaign got beside those of its spec.
    pub fn new(studies: Vec<Study>, added: &[Params], searches: &[Search]) -> Result<Self> {
        limits::check_combinations(&studies)?;
        let mut totals = Totals::default();
        let draft = |study: Study| {
            let case = study.case.clone();
            CaseDraft::new(study, added, searches, &mut totals)
                .map_err(|error| in_case(error, case.as_deref()))
        };
        studies.into_iter().map(draft).collect::<Result<_>>().map(Self)
    }

    /// The first case, which serves for what all cases have in common.
    pub fn first_study(&self) -> &Study {
        &self.0[0].study
    }

    pub fn studies(&self) -> impl Iterator<Item = &Study> {
        self.0.iter().map(|case| &case.study)
    }

    /// How many points all cases have together.
    pub fn points(&self) -> u32 {
        self.0.iter().map(|case| case.matrix.points.len() as u32).sum()
    }

    pub fn build_sources(&self) -> Result<BTreeMap<Request, Place>> {
        let mut sources = BTreeMap::new();
        for CaseDraft { study, matrix, prerequisites, graph, .. } in &self.0 {
            for index in graph.prerequisite_indices() {
                let setting = prerequisites.setting(study, matrix, index)?;
                let source = setting.source_request()?.filter(|_| setting.kind() == StepKind::Build);
                sources.extend(source.map(|(request, place)| (request, place.clone())));
            }
        }
        Ok(sources)
    }

    pub fn into_studies(self) -> Vec<Study> {
        self.0.into_iter().map(|case| case.study).collect()
    }

    pub fn requests(&self) -> Result<BTreeMap<Request, Place>> {
        let mut requests = BTreeMap::new();
        for case in self.0.iter().rev() {
            requests.extend(case.requests()?);
        }
        Ok(requests)
    }

    pub fn finish(self, pins: Pins, aliases: &Aliases) -> Result<Plan> {
        let pins = Arc::new(pins);
        let mut totals = Totals::default();
        let finish = |draft: CaseDraft| {
            let case = draft.study.case.clone();
            draft.finish(pins.clone(), aliases, &mut totals).map_err(|error| in_case(error, case.as_deref()))
        };
        Ok(Plan::join(self.0.into_iter().map(finish).collect::<Result<_>>()?))
    }
}

impl CaseDraft {
    /// `added` are the points that the campaign got beside those of its spec.
    fn new(study: Study, added: &[Params], searches: &[Search], totals: &mut Totals) -> Result<Self> {
        conflicts::refuse(&study)?;
        let used = names::check(&study)?;
        let searches = Vec::from_iter(searches.iter().filter(|search| search.case == study.case).cloned());
        let matrix = match study.design {
            Design::Matrix | Design::History(_) => Matrix::expand(&study, added)?,
            Design::Search(_) => Matrix::of_searches(&study, &searches)?,
        };
        totals.add_matrix(&study, &matrix)?;
        let (prerequisites, graph) = Prerequisites::expand(&study, &matrix, &[], totals)?;
        Ok(Self { study, matrix, prerequisites, graph, searches, used })
    }

    fn requests(&self) -> Result<BTreeMap<Request, Place>> {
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
            let setting = self.prerequisites.setting(study, matrix, index)?;
            setting.source_request()?.into_iter().for_each(|(request, place)| need(request, place));
            // A step with ranks of its own may be all that needs the launcher.
            if setting.is_launched() && setting.definition.is_some_and(|own| !own.own_shape.is_empty()) {
                need(Request::Plugin(setting.launcher.to_string()), &setting.step.command.place);
            }
        }
        let mut plugins: Vec<Arc<str>> = vec![NONE.into()];
        let chooses_plugins = |name: &str| shape::RANK_NAMES.contains(&name) || CHOICE_NAMES.contains(&name);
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

    fn finish(self, pins: Arc<Pins>, aliases: &Aliases, totals: &mut Totals) -> Result<Case> {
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
        let has_extended_identities =
            study.steps().flat_map(|step| step.parameters()).any(|(name, _)| &**name == shape::CPUS_PER_RANK)
                || !used.branching.is_empty()
                || plugins.values().any(|(plugin, _)| plugin.folder.is_some());
        let mut plan = Case {
            has_extended_identities,
            graph: Arc::new(graph),
            tried: match study.design.history() {
                Some(history) => super::history::tried(&study, &matrix, history)?,
                None => search::tried(&study, &matrix, &searches)?,
            },
            searches,
            prerequisites,
            header: text(&Request::Header),
            aliases: aliases.clone(),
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
        count_files(&plan, totals)?;
        plan.make_keys()?;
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

fn count_files(case: &Case, totals: &mut Totals) -> Result<()> {
    let repeats = u64::from(case.study.run.repeat.max);
    let runs = case.points().len() as u64 * repeats;
    let bytes: usize = case.decks.iter().map(|(_, deck)| deck.place.text().len()).sum();
    totals.add_deck_bytes(runs * bytes as u64)?;

    // Most studies stay far below the limit even if each run had every input, and need no look at their points.
    let inputs: usize = case.pins.0.values().map(|pin| pin.inputs().len()).sum();
    if runs * inputs as u64 <= limits::MAX_PLACED_INPUTS / 1000 {
        return Ok(());
    }
    for point in case.points() {
        for (request, ..) in case.point(point)?.input_requests()? {
            let placed = repeats * case.pin(&request)?.inputs().len() as u64;
            totals.add_placed_inputs(placed)?;
        }
    }
    Ok(())
}
