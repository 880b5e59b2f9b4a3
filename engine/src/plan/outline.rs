//! What a campaign stores of its plan, so that its results open without it.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexSet;

use super::Plan;
use super::case::Case;
use crate::error::Result;
use crate::model::dataset::{Axis, Question, Reference};
use crate::model::digest::Digest;
use crate::model::graph::Node;
use crate::model::history::HistoryOutline;
use crate::model::kind::StudyKind;
use crate::model::measure::shared;
use crate::model::outline::{CaseOutline, Outline, PointOutline, PrerequisiteOutline};
use crate::model::sharing::Name;
use crate::plugin::manifest::Parser;
use crate::spec::{Design, Study};

impl Plan {
    pub fn outline(&self) -> Result<Outline> {
        let prerequisite = |index: u32| {
            let setting = self.prerequisite(index)?;
            Ok(PrerequisiteOutline {
                step: self.graph.prerequisite(index).clone(),
                needs: self.graph.needs(Node::Prerequisite(index)).collect(),
                source: self.case_of(&setting).source(&setting)?.map(|files| files.digest),
                revision: setting
                    .source_request()?
                    .and_then(|(request, _)| self.pins.0.get(&request)?.revision()),
                params: setting.params,
            })
        };
        let mut names = IndexSet::<Name>::new();
        let mut shared = |name: &str| {
            let (index, _) = names.insert_full(name.into());
            names[index].clone()
        };
        let mut point = |index: u32| -> Result<_> {
            let mut setting = self.point(index)?;
            setting.params.shrink_to_fit();
            Ok(PointOutline {
                key: self.graph.point_keys[index as usize],
                needs: self.graph.needs(Node::Point(index)).collect(),
                program: self.case_of(&setting).program(&setting)?.map(|program| program.digest),
                shape: setting.shape,
                launcher: shared(&setting.launcher),
                bind: shared(&setting.bind),
                profiler: shared(&setting.profiler),
                params: setting.params.into(),
            })
        };
        // `collect` cannot know how many will succeed, and would leave up to as much again unused.
        let mut points = Vec::with_capacity(self.graph.point_keys.len());
        for index in self.points() {
            points.push(point(index)?);
        }
        let case = |(case, points): (&Case, Range<u32>)| {
            Some(CaseOutline {
                name: case.study.case.clone()?,
                question: case.question(),
                axes: case.axes(),
                points,
            })
        };
        let first = &self.cases[0];
        Ok(Outline {
            revision: crate::model::outline::REVISION,
            name: self.study.name.clone(),
            site: self.study.site.name.clone(),
            spec_text: first.study.document.place.file.text.clone(),
            more_spec: self.further_sources(),
            question: first.question(),
            axes: first.axes(),
            cases: self.ranges().filter_map(case).collect(),
            names: self.names_of_points(),
            analysis: self.analysis_key(),
            has_built_in_readers: self.has_built_in_readers(),
            prerequisites: self.graph.prerequisite_indices().map(prerequisite).collect::<Result<_>>()?,
            points,
        })
    }

    /// The included files and `--set`s that have left something in the study, each with its name.
    fn further_sources(&self) -> Vec<(String, String)> {
        let (mut tables, mut found) =
            (Vec::from_iter(self.studies().map(|study| &study.document)), IndexSet::new());
        let own = &tables[0].place.file.clone();
        while let Some(table) = tables.pop() {
            let files = table.entries.iter().map(|entry| &entry.place.file);
            found.extend(files.filter(|file| !Arc::ptr_eq(file, own)).map(|file| (&file.name, &file.text)));
            tables.extend(table.entries.iter().filter_map(|entry| entry.node.table().ok()));
        }
        let short = |name: &str| name.rsplit('/').next().unwrap_or_default().to_owned();
        found.into_iter().map(|(name, text)| (short(name), text.clone())).collect()
    }

    pub fn has_built_in_readers(&self) -> bool {
        self.cases.iter().any(Case::has_built_in_readers)
    }

    /// Covers all in a study that can change a reading of the same output.
    pub fn analysis_key(&self) -> Digest {
        let keys = self.cases.iter().map(Case::analysis_key);
        keys.reduce(|earlier, key| Digest::of(format!("{earlier} {key}"))).unwrap_or_default()
    }
}

impl Case {
    /// The spec's axes, with the values that added points brought.
    fn axes(&self) -> Vec<Axis> {
        let with_added = |axis: &crate::spec::matrix::Axis| {
            let mut values = axis.values.clone();
            for value in self.matrix.added.iter().filter_map(|point| point.get(&axis.name)) {
                if !values.contains(value) {
                    values.push(value.clone());
                }
            }
            Axis { name: axis.name.clone(), values }
        };
        self.study.steps().flat_map(|step| &step.axes).map(with_added).collect()
    }

    pub fn question(&self) -> Question {
        let question = question_of(&self.study);
        Question {
            growing_sizes: self.growing_sizes(),
            kind: match &self.study.design {
                Design::Matrix => StudyKind::Matrix,
                Design::History(history) => StudyKind::History(Arc::new(HistoryOutline {
                    history: (**history).clone(),
                    repeats: self.tried.iter().map(|tried| tried.repeats).collect(),
                })),
                Design::Search(spec) => StudyKind::Search(self.searches_outline(spec, &question.metric)),
            },
            ..question
        }
    }

    pub fn has_built_in_readers(&self) -> bool {
        let analyze = &self.study.analyze;
        let mut parsers = self.plugins.values().filter_map(|(plugin, _)| plugin.manifest.parser.as_ref());
        !(analyze.rules.is_empty() && analyze.computed.is_empty() && analyze.checks.is_empty())
            || parsers.any(|parser| !matches!(parser, Parser::Command(_)))
    }

    fn analysis_key(&self) -> Digest {
        let study = &self.study;
        let mut text = format!("scalerun analysis 1\n{}\n", study.analyze.digest);
        // Expressions may use parameters that are no part of a point's identity.
        if !study.analyze.computed.is_empty() || !study.analyze.checks.is_empty() {
            for step in study.steps() {
                text.extend(
                    step.derived.iter().map(|derived| format!("{}={}\n", derived.name, derived.expr.text)),
                );
                let fields =
                    step.axes.iter().flat_map(|axis| &axis.variants).flat_map(|variant| &variant.fields);
                text.extend(fields.map(|(name, value, _)| format!("{name}={}\n", value.literal())));
            }
        }
        let read = study.site_values.values.iter().filter(|(name, _)| self.used.names.contains(&***name));
        text.extend(read.map(|(name, value)| format!("{name}={}\n", value.literal())));
        text.extend(
            self.plugins
                .values()
                .filter(|(plugin, _)| plugin.folder.is_some())
                .map(|(plugin, _)| format!("{}\n", plugin.files.digest)),
        );
        text.extend(
            study.plugin_options.iter().map(|entry| format!("{}={}\n", entry.name, entry.node.json())),
        );
        Digest::of(text)
    }
}

pub fn question_of(study: &Study) -> Question {
    let analyze = &study.analyze;
    let run = &study.run;
    // Nodes are no alternatives to choose from, so they are not compared as variants are.
    let of_hosts = run.is_for_each_node.then(|| "host".to_owned());
    let reference = |own: &crate::spec::reference::Reference| Reference {
        metric: own.metric.clone(),
        value: own.value.text.clone(),
        below: own.below.clone(),
        above: own.above.clone(),
    };
    let references = || analyze.references.iter().filter(|own| own.holds_on(&study.site_values));
    let expressions = || references().flat_map(|own| own.expressions()).chain(&analyze.exclude);
    let mut site_values = study.site_values.values.clone();
    site_values.retain(|name, _| expressions().any(|expr| expr.names().iter().any(|used| **used == **name)));
    Question {
        references: references().map(reference).collect(),
        site_values,
        is_for_each_node: run.is_for_each_node,
        has_binary_per_point: run.program.as_ref().is_some_and(|program| !program.path.names().is_empty()),
        metric: analyze.metric.as_ref().map_or(shared::WALL_TIME, |metric| &metric.name).to_owned(),
        scaling: analyze.scaling,
        over: analyze.over.as_ref().map(|over| over.name.clone()),
        baseline: analyze
            .baseline
            .iter()
            .map(|(axis, value)| (axis.name.as_str().into(), value.clone()))
            .collect(),
        repeat: study.run.repeat,
        statistic: analyze.statistic,
        workload: analyze.workload.iter().map(|axis| axis.name.clone()).chain(of_hosts).collect(),
        cost: analyze.cost.as_ref().map(|cost| cost.name.clone()),
        stop_below: run.stop_below,
        exclude: analyze.exclude.as_ref().map(|expr| expr.text.clone()),
        has_no_workload: analyze.has_no_workload,
        input_axes: super::workload::input_axes(study),
        efficiency: analyze.efficiency,
        metrics: analyze.declared.clone(),
        checks_output: !(analyze.expect.is_empty()
            && analyze.checks.is_empty()
            && analyze.parsers.is_empty()),
        growing_sizes: Vec::new(),
        kind: StudyKind::Matrix,
    }
}
