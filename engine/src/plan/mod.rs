//! From a study to the graph of its steps, in which its cases share all that is the same. Pure: files arrive as pins.

pub mod advice;
pub mod case;
mod conflicts;
pub mod dependencies;
mod draft;
mod growth;
mod history;
pub mod identity;
mod keys;
mod limits;
pub mod matrix;
mod mentions;
pub mod names;
mod outline;
mod placement;
mod prerequisites;
mod queue_advice;
pub mod recipe;
pub mod resources;
mod search;
pub mod setting;
pub mod shape;
pub mod variables;
mod workload;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexSet;

use crate::error::{Error, Result, SourceFile};
use crate::model::aliases::Aliases;
use crate::model::dataset::Question;
use crate::model::digest::Digest;
use crate::model::files::Pins;
use crate::model::graph::{Graph, Node};
use crate::plugin::Plugin;
use crate::spec::Study;
use crate::spec::prerequisites::Definition;
use crate::spec::site::Site;
use advice::Surroundings;
use case::Case;
pub use draft::Draft;
pub use outline::question_of;
use setting::Setting;

/// What is the same in all of a study's cases.
pub struct Common {
    pub name: String,
    pub site: Arc<Site>,
}

pub struct Plan {
    pub study: Common,
    /// A study without cases counts as one case.
    pub cases: Vec<Case>,
    pub pins: Arc<Pins>,
    /// The points of each case follow those of the one before.
    pub graph: Arc<Graph>,
    /// The site's replacement for the batch script's header.
    pub header: Option<Arc<SourceFile>>,
    /// For each case, the index that each of its prerequisites has in the whole graph.
    shared_indices: Vec<Vec<u32>>,
    /// For each prerequisite, the first case that has it, and its index there.
    owners: Vec<(usize, u32)>,
}

/// Names the case in an error, since the line at fault may be one that other cases use without harm.
pub fn in_case(mut error: Error, case: Option<&str>) -> Error {
    if let Some(case) = case {
        error.message.insert_str(0, &format!("in case {case}: "));
    }
    error
}

impl Plan {
    fn join(cases: Vec<Case>) -> Self {
        let (mut graph, mut by_key) = (Graph::default(), HashMap::new());
        let (mut shared_indices, mut owners) = (Vec::new(), Vec::new());
        let needs = |case: &Case, node: Node, indices: &[u32]| {
            Vec::from_iter(case.graph.needs(node).map(|need| indices[need as usize]))
        };
        for (number, case) in cases.iter().enumerate() {
            let (mut indices, of_earlier_cases) = (Vec::new(), by_key.clone());
            for own in case.graph.prerequisite_indices() {
                let step = case.graph.prerequisite(own);
                let index = of_earlier_cases.get(&step.key).copied().unwrap_or_else(|| {
                    graph.add_prerequisite(step.clone(), &needs(case, Node::Prerequisite(own), &indices));
                    owners.push((number, own));
                    owners.len() as u32 - 1
                });
                by_key.insert(step.key, index);
                indices.push(index);
            }
            shared_indices.push(indices);
        }
        let first = &cases[0];
        let graph = if cases.len() == 1 {
            first.graph.clone()
        } else {
            for (case, indices) in cases.iter().zip(&shared_indices) {
                for (point, key) in (0..).zip(&case.graph.point_keys) {
                    graph.add_point(*key, &needs(case, Node::Point(point), indices));
                }
            }
            graph.close(first.study.analyze.steps.len());
            Arc::new(graph)
        };
        let study = Common { name: first.study.name.clone(), site: first.study.site.clone() };
        Self {
            study,
            pins: first.pins.clone(),
            header: first.header.clone(),
            graph,
            cases,
            shared_indices,
            owners,
        }
    }

    /// Each case with the indices of its points.
    pub fn ranges(&self) -> impl Iterator<Item = (&Case, Range<u32>)> {
        self.cases.iter().scan(0, |start, case| {
            let range = *start..*start + case.graph.point_keys.len() as u32;
            *start = range.end;
            Some((case, range))
        })
    }

    /// The case that a step belongs to, and the step's node there.
    pub fn locate(&self, node: Node) -> (&Case, Node) {
        match node {
            Node::Prerequisite(index) => {
                let (case, own) = self.owners[index as usize];
                (&self.cases[case], Node::Prerequisite(own))
            }
            Node::Point(point)
                if let Some((case, range)) = self.ranges().find(|(_, range)| range.contains(&point)) =>
            {
                (case, Node::Point(point - range.start))
            }
            _ => (&self.cases[0], node),
        }
    }

    fn number_of(&self, study: &Study) -> usize {
        self.cases.iter().position(|case| std::ptr::eq(&case.study, study)).unwrap_or(0)
    }

    pub fn case_of(&self, setting: &Setting<'_>) -> &Case {
        &self.cases[self.number_of(setting.study)]
    }

    /// The index in the whole graph of one of a case's prerequisites.
    pub fn shared_index(&self, case: &Case, own: u32) -> u32 {
        self.shared_indices[self.number_of(&case.study)][own as usize]
    }

    /// The study, or the case, that a step belongs to.
    pub fn study_of(&self, node: Node) -> &Study {
        &self.locate(node).0.study
    }

    pub fn studies(&self) -> impl Iterator<Item = &Study> + Clone {
        self.cases.iter().map(|case| &case.study)
    }

    pub fn setting(&self, node: Node) -> Result<Setting<'_>> {
        let (case, node) = self.locate(node);
        case.setting(node)
    }

    pub fn prerequisite(&self, index: u32) -> Result<Setting<'_>> {
        self.setting(Node::Prerequisite(index))
    }

    pub fn point(&self, point: u32) -> Result<Setting<'_>> {
        self.setting(Node::Point(point))
    }

    pub fn points(&self) -> Range<u32> {
        self.graph.points()
    }

    /// The prerequisites and the points: all that runs on the site.
    pub fn nodes(&self) -> impl Iterator<Item = Node> + use<> {
        self.graph.prerequisite_indices().map(Node::Prerequisite).chain(self.points().map(Node::Point))
    }

    /// Whether a step goes through the site's queue, as opposed to running on the machine that scalerun logs in to.
    pub fn is_queued(&self, node: Node) -> bool {
        let (case, node) = self.locate(node);
        case.is_queued(node)
    }

    pub fn definition_of(&self, node: Node) -> Option<&Definition> {
        let (case, node) = self.locate(node);
        case.definition_of(node)
    }

    pub fn key(&self, node: Node) -> Digest {
        let (case, node) = self.locate(node);
        case.key(node)
    }

    /// The text that a step's key is the digest of.
    pub fn identity_of(&self, node: Node) -> Result<String> {
        let (case, node) = self.locate(node);
        case.identity_of(node)
    }

    pub fn aliases(&self) -> &Aliases {
        &self.cases[0].aliases
    }

    /// See [`Case::adopt`]. All cases end with the same aliases, or a shared step could get two keys.
    pub fn adopt(self, known: &[(Digest, &str)]) -> Result<Self> {
        let (mut aliases, Self { mut cases, graph, .. }) = (self.aliases().clone(), self);
        // Each case can then change its graph without copying it.
        drop(graph);
        for case in &mut cases {
            case.use_aliases(&aliases)?;
            case.adopt(known.iter().copied())?;
            aliases = case.aliases.clone();
        }
        cases.iter_mut().try_for_each(|case| case.use_aliases(&aliases))?;
        Ok(Self::join(cases))
    }

    pub fn plugins(&self) -> BTreeMap<&str, &Plugin> {
        self.cases
            .iter()
            .flat_map(|case| &case.plugins)
            .map(|(name, (plugin, _))| (name.as_str(), plugin))
            .collect()
    }

    /// `[analyze.steps]`, which no case can change.
    pub fn analyze_steps(&self) -> &[(String, crate::spec::template::Template)] {
        &self.cases[0].study.analyze.steps
    }

    /// The names that `--only` may use.
    pub fn names_of_points(&self) -> Vec<String> {
        IndexSet::<String>::from_iter(self.studies().flat_map(names::of_point)).into_iter().collect()
    }

    pub fn has_stop_below(&self) -> bool {
        self.studies().any(|study| study.run.stop_below.is_some())
    }

    pub fn questions(&self) -> Vec<(Range<u32>, Question)> {
        self.ranges().map(|(case, points)| (points, case.question())).collect()
    }

    /// What is legal but may be a slip. What holds for only some cases names them.
    pub fn advice(&self, surroundings: &Surroundings) -> Result<Vec<String>> {
        let all = self.cases.iter().map(|case| case.advice(surroundings)).collect::<Result<Vec<_>>>()?;
        let mut advice = IndexSet::new();
        for (case, own) in self.cases.iter().zip(&all) {
            advice.extend(own.iter().map(|text| match &case.study.case {
                Some(name) if !all.iter().all(|other| other.contains(text)) => {
                    format!("in case {name}: {text}")
                }
                _ => text.clone(),
            }));
        }
        let needed = self.studies().flat_map(|study| study.definitions.all_needed_by(&study.run.step));
        let needed = Vec::from_iter(needed.map(|step| &step.name));
        for step in
            self.studies().flat_map(|study| &study.definitions.0).filter(|step| !needed.contains(&&step.name))
        {
            advice.insert(format!(
                "nothing needs the step `{}`, so it is never done; add it to the `needs` of [build] or [run]",
                step.name
            ));
        }
        Ok(advice.into_iter().collect())
    }
}
