//! From `[build]` and `[prepare.NAME]` to prerequisites: one for each combination of the parameters that it uses.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;

use super::limits::Totals;
use super::matrix::{self, Matrix};
use super::names;
use super::setting::{NONE, Setting};
use super::shape;
use crate::error::Result;
use crate::model::dataset::Shape;
use crate::model::digest::Digest;
use crate::model::graph::Node;
use crate::model::graph::{Graph, Prerequisite};
use crate::model::step::StepKind;
use crate::model::value::Params;
use crate::spec::matrix::Layer;
use crate::spec::prerequisites::Definition;
use crate::spec::template::Template;
use crate::spec::{Scope, Study};

/// What a launched step takes from its point, whether it names them or not.
const LAUNCH_NAMES: [&str; 4] = ["nodes", "ranks", "ranks_per_node", "launcher"];

#[derive(Debug)]
pub struct Instance {
    /// Its place among the study's definitions.
    pub definition: usize,
    /// The first point that needs it, which stands for all that do.
    pub point: u32,
    /// The parameters that it exists for, and then those that it derives.
    pub params: Params,
}

/// The parameters of a point that decide which instance of a definition it needs.
#[derive(Debug, Default)]
pub struct Uses {
    /// The parameters that the definition names itself.
    pub own: IndexSet<Arc<str>>,
    /// Its own parameters, and those of all steps that it needs.
    pub all: IndexSet<Arc<str>>,
    /// The parameters that only decide whether the step is wanted, and its limits.
    beside: Vec<Arc<str>>,
}

#[derive(Debug, Default)]
pub struct Prerequisites {
    /// The instances are in the graph's order.
    pub instances: Vec<Instance>,
    /// What each definition uses, in the order of the definitions.
    pub uses: Vec<Uses>,
}

impl Prerequisites {
    /// Also returns the graph, whose keys are still to be filled in. `for_launchers` are the parameters that the
    /// study's launcher plugins read.
    pub(super) fn expand(
        study: &Study,
        matrix: &Matrix,
        for_launchers: &[String],
        totals: &mut Totals,
    ) -> Result<(Self, Graph)> {
        let mut uses: Vec<Uses> = Vec::new();
        for definition in &study.definitions.0 {
            let inherited = study.definitions.needed_by(&definition.step).flat_map(|need| &uses[need].all);
            uses.push(Uses::of(study, definition, inherited.cloned().collect(), for_launchers));
        }
        let of_build: Vec<&Arc<str>> =
            study.build().iter().flat_map(|build| build.step.parameters()).map(|(name, _)| name).collect();
        // Working out a point's parameters is most of the cost of a plan, and most studies do not need them here.
        let varies_within_a_build = uses
            .iter()
            .flat_map(|uses| uses.all.iter().chain(&uses.beside))
            .any(|name| !of_build.contains(&name));
        let mut expansion = Expansion {
            study,
            totals,
            found: Self { instances: Vec::new(), uses },
            known: HashMap::new(),
            graph: Graph::default(),
        };
        let mut needs_of_points: Vec<Arc<[u32]>> = Vec::with_capacity(matrix.points.len());
        for (index, point) in matrix.points.iter().enumerate() {
            let needs = match needs_of_points.last() {
                Some(last) if !varies_within_a_build && matrix.points[index - 1].build == point.build => {
                    last.clone()
                }
                _ => expansion
                    .needs_of_point(&Setting::of_point(study, matrix, index as u32)?, index as u32)?,
            };
            needs_of_points.push(needs);
        }
        let Expansion { found, mut graph, .. } = expansion;
        needs_of_points.iter().for_each(|needs| graph.add_point(Digest::default(), needs));
        graph.close(study.analyze.steps.len());
        Ok((found, graph))
    }

    pub fn setting<'a>(&self, study: &'a Study, matrix: &Matrix, index: u32) -> Result<Setting<'a>> {
        let instance = &self.instances[index as usize];
        let (definition, uses) =
            (&study.definitions.0[instance.definition], &self.uses[instance.definition].all);
        let variants = matrix.layers(study, matrix.points[instance.point as usize]).into_iter().flatten();
        let layers = variants.filter(|(axis, _)| uses.contains(&axis.name)).map(|(_, layer)| layer);
        let none: Arc<str> = NONE.into();
        let mut setting = Setting {
            study,
            node: Node::Prerequisite(index),
            step: &definition.step,
            definition: Some(definition),
            params: instance.params.clone(),
            shape: Shape { threads: definition.cores.unwrap_or(1), ..Shape::default() },
            cpus_per_rank: definition.cores.unwrap_or(1),
            launcher: none.clone(),
            bind: none.clone(),
            profiler: none,
            layers: layers.chain([&definition.step.environment]).collect(),
        };
        if definition.launch {
            // What the step does not use may differ between the points that share it.
            let point = Setting::of_point(study, matrix, instance.point)?;
            let own = shape::of(&definition.own_shape)?;
            let has_layout = definition.own_shape.contains_key("nodes");
            let has_threads = definition.own_shape.contains_key("threads");
            let threads = match uses.contains("threads") {
                _ if has_threads => own.threads,
                true => point.shape.threads,
                false => setting.shape.threads,
            };
            let gpus = match uses.contains("gpus") || uses.contains(shape::TOTAL_GPUS) {
                _ if own.gpus > 0 => own.gpus,
                true => point.shape.gpus,
                false => 0,
            };
            setting.shape = Shape { threads, gpus, ..if has_layout { own } else { point.shape } };
            // Points that have no ranks choose no launcher.
            setting.launcher = match &study.site.launcher {
                _ if !has_layout || point.params.contains_key("launcher") => point.launcher,
                Some(named) => named.name.as_str().into(),
                None => study.site.scheduler.launcher.into(),
            };
            setting.cpus_per_rank = if uses.contains(shape::CPUS_PER_RANK) && !has_threads {
                point.cpus_per_rank
            } else {
                threads
            };
            if uses.contains("bind") {
                setting.bind = point.bind;
            }
        }
        Ok(setting)
    }
}

impl Uses {
    fn of(
        study: &Study,
        definition: &Definition,
        inherited: Vec<Arc<str>>,
        for_launchers: &[String],
    ) -> Self {
        let step = &definition.step;
        let mut named: Vec<&str> = Vec::new();
        if definition.kind == StepKind::Build {
            named.extend(step.parameters().into_iter().map(|(name, _)| &**name));
        } else {
            named.extend(definition.per.iter().map(|named| named.name.as_str()));
            named.extend(step.derived.iter().flat_map(|derived| derived.expr.names()).map(String::as_str));
            named.extend(
                shaping_templates(study, definition).flat_map(Template::mentioned).map(String::as_str),
            );
        }
        if definition.cores.is_some() {
            named.retain(|name| *name != "cores");
        }
        if definition.launch {
            let threads = named.contains(&"cores").then_some("threads");
            named.extend(
                LAUNCH_NAMES.into_iter().chain(threads).chain(for_launchers.iter().map(String::as_str)),
            );
        }
        let has_own = |name: &str| definition.own_shape.contains_key(name);
        named.retain(|name| match *name {
            "nodes" | "ranks" | "ranks_per_node" => !has_own("nodes"),
            "threads" | shape::CPUS_PER_RANK => !has_own("threads"),
            "cores" => !has_own("nodes") && !has_own("threads"),
            "gpus" | shape::TOTAL_GPUS => !has_own("gpus"),
            _ => true,
        });
        // A variant's variables come along with its axis, and may have placeholders of their own.
        for axis in study.steps().flat_map(|step| &step.axes) {
            if definition.kind == StepKind::Prepare && named.contains(&&*axis.name) {
                let templates = axis.variants.iter().flat_map(|variant| variant.environment.templates());
                named.extend(templates.flat_map(Template::mentioned).map(String::as_str));
            }
        }
        let known = names::of_point(study);
        let in_order = |names: &[&str]| -> IndexSet<Arc<str>> {
            known.iter().map(String::as_str).filter(|name| names.contains(name)).map(Arc::from).collect()
        };
        let own = in_order(&named);
        named.extend(inherited.iter().map(|name| &**name));
        let mut beside: Vec<&str> = Vec::new();
        if definition.kind == StepKind::Prepare {
            beside.extend(step.filter.iter().flat_map(|filter| filter.names()).map(String::as_str));
            beside.extend(
                step.timeouts.iter().chain(&step.memories).flat_map(Template::mentioned).map(String::as_str),
            );
        }
        Self { own, all: in_order(&named), beside: in_order(&beside).into_iter().collect() }
    }
}

/// The templates that can change what a prepare step makes, or what the steps behind it get.
fn shaping_templates<'a>(study: &'a Study, definition: &'a Definition) -> impl Iterator<Item = &'a Template> {
    let (site, step) = (&study.site, &definition.step);
    let mut templates: Vec<&Template> =
        definition.source.iter().flat_map(|source| source.templates()).collect();
    templates.extend([&step.command].into_iter().chain(&definition.binary).chain(&definition.activate));
    templates.extend([&step.environment, &site.environment].into_iter().flat_map(Layer::templates));
    templates.extend(definition.before.iter().chain(&site.setup));
    if definition.launch {
        templates.extend(site.launcher_args.templates().iter().chain(study.run.launcher_args.templates()));
        templates.extend(site.queue.iter().flat_map(|queue| queue.templates()));
    }
    templates.into_iter()
}

/// Collects the instances that points need, one point after another.
struct Expansion<'a> {
    study: &'a Study,
    totals: &'a mut Totals,
    found: Prerequisites,
    /// Each instance by its definition, the values that it exists for, and the instances that it needs.
    known: HashMap<(usize, String, Vec<u32>), u32>,
    graph: Graph,
}

impl Expansion<'_> {
    fn needs_of_point(&mut self, point: &Setting<'_>, index: u32) -> Result<Arc<[u32]>> {
        let mut visited = vec![None; self.study.definitions.0.len()];
        let mut needs = Vec::new();
        for definition in self.study.definitions.needed_by(&self.study.run.step) {
            let found = self.instance(definition, (point, index), &mut visited);
            needs.extend(found.map_err(|error| error.when(&point.describe()))?);
        }
        Ok(needs.into())
    }

    /// The instance of a definition that a point needs. There is none where the definition's `where` does not hold.
    fn instance(
        &mut self,
        position: usize,
        (point, index): (&Setting<'_>, u32),
        visited: &mut [Option<Option<u32>>],
    ) -> Result<Option<u32>> {
        if let Some(answer) = visited[position] {
            return Ok(answer);
        }
        let (definitions, uses) = (&self.study.definitions, &self.found.uses[position]);
        let definition = &definitions.0[position];
        let is_prepare = definition.kind == StepKind::Prepare;
        if is_prepare
            && !matrix::keeps(&definition.step, &values(point, uses.all.iter().chain(&uses.beside))?)?
        {
            return Ok(*visited[position].insert(None));
        }
        let params = values(point, uses.all.iter())?;
        let mut needs = Vec::new();
        for need in definitions.needed_by(&definition.step) {
            needs.extend(self.instance(need, (point, index), visited)?);
        }
        let address = (position, serde_json::json!(params).to_string(), needs);
        if !self.known.contains_key(&address) {
            self.totals.add_prerequisite()?;
            let mut params = params;
            // What it inherits from the steps that it needs is their size, and not its own.
            if definition.own_shape.contains_key("nodes") {
                params.retain(|name, _| !["ranks_per_node", "cores"].contains(&&**name));
            }
            if definition.own_shape.contains_key("gpus") {
                params.shift_remove(shape::TOTAL_GPUS);
            }
            params.extend(definition.own_shape.clone());
            let params = if is_prepare { matrix::derive(&definition.step, &params)? } else { params };
            let (kind, name) = (definition.kind, definition.name.clone());
            self.graph.add_prerequisite(Prerequisite { kind, name, key: Digest::default() }, &address.2);
            self.known.insert(address.clone(), self.found.instances.len() as u32);
            self.found.instances.push(Instance { definition: position, point: index, params });
        }
        Ok(*visited[position].insert(self.known.get(&address).copied()))
    }
}

/// A field that the point's variant lacks is left out.
fn values<'a>(point: &Setting<'_>, names: impl Iterator<Item = &'a Arc<str>>) -> Result<Params> {
    let mut params = Params::new();
    for name in names {
        let value = match point.params.get(name) {
            Some(value) => Some(value.clone()),
            None => point.get(name)?,
        };
        params.extend(value.map(|value| (name.clone(), value)));
    }
    // The order of the point's own parameters is the one that users see elsewhere.
    params.sort_by_cached_key(|name, _| point.params.get_index_of(name).unwrap_or(usize::MAX));
    Ok(params)
}
