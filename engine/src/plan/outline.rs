//! What a campaign stores of its plan, so that its results open without it.

use super::{Plan, names};
use crate::error::Result;
use crate::model::dataset::{Axis, Question};
use crate::model::digest::Digest;
use crate::model::graph::Node;
use crate::model::measure::shared;
use crate::model::outline::{Outline, PointOutline, PrerequisiteOutline};
use crate::plugin::manifest::Parser;

impl Plan {
    pub fn outline(&self) -> Result<Outline> {
        let prerequisite = |index: u32| {
            let setting = self.prerequisite(index)?;
            Ok(PrerequisiteOutline {
                step: self.graph.prerequisite(index).clone(),
                needs: self.graph.needs(setting.node).collect(),
                source: self.source(&setting)?.map(|files| files.digest),
                params: setting.params,
            })
        };
        let point = |index: u32| {
            let setting = self.point(index)?;
            Ok(PointOutline {
                key: self.graph.point_keys[index as usize],
                needs: self.graph.needs(Node::Point(index)).collect(),
                program: self.program(&setting)?.map(|program| program.digest),
                shape: setting.shape,
                launcher: setting.launcher.to_string(),
                bind: setting.bind.to_string(),
                profiler: setting.profiler.to_string(),
                params: setting.params,
            })
        };
        Ok(Outline {
            name: self.study.name.clone(),
            site: self.study.site.name.clone(),
            spec_text: self.study.run.step.command.place.file.text.clone(),
            question: self.question(),
            axes: self.axes(),
            names: names::of_point(&self.study),
            analysis: self.analysis_key(),
            has_built_in_readers: self.has_built_in_readers(),
            prerequisites: self.graph.prerequisite_indices().map(prerequisite).collect::<Result<_>>()?,
            points: self.points().map(point).collect::<Result<_>>()?,
        })
    }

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

    pub fn has_built_in_readers(&self) -> bool {
        let analyze = &self.study.analyze;
        let mut parsers = self.plugins.values().filter_map(|(plugin, _)| plugin.manifest.parser.as_ref());
        !(analyze.rules.is_empty() && analyze.computed.is_empty() && analyze.checks.is_empty())
            || parsers.any(|parser| !matches!(parser, Parser::Command(_)))
    }

    /// Covers all in a study that can change a reading of the same output.
    pub fn analysis_key(&self) -> Digest {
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
