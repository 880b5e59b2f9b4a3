//! The part of a plan that comes from a search: how many repeats each tried point has, and under what limit.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::Plan;
use super::case::Case;
use super::matrix::{Matrix, address_in};
use crate::error::Result;
use crate::model::graph::Node;
use crate::model::search::{Search, SearchedAxis, Searches, Tried};
use crate::spec::Study;
use crate::spec::search::SearchSpec;

/// What the searches ask of each point, in the matrix's order.
pub(super) fn tried(study: &Study, matrix: &Matrix, searches: &[Search]) -> Result<Vec<Tried>> {
    let mut by_address = HashMap::new();
    for search in searches {
        for (round, trial) in
            search.rounds.iter().flat_map(|round| round.trials.iter().map(move |trial| (round, trial)))
        {
            let tried = Tried {
                repeats: trial.repeats().end - 1,
                earlier: trial.first_repeat - 1,
                limit: round.limit_ms.map(Duration::from_millis),
                twins: None,
            };
            by_address.insert(address_in(study, &search.point(&trial.setting)), tried);
        }
    }
    let of_point = |point| {
        Ok(by_address.get(&address_in(study, &matrix.params(study, point)?)).copied().unwrap_or_default())
    };
    if study.design.is_search() {
        matrix.points.iter().copied().map(of_point).collect()
    } else {
        Ok(Vec::new())
    }
}

impl Case {
    pub(super) fn searches_outline(&self, spec: &SearchSpec, metric: &str) -> Arc<Searches> {
        let study = &self.study;
        let axis = |name: &Arc<str>| {
            let written = ["build", "run"]
                .iter()
                .find_map(|step| study.document.at(&[step, "matrix", name])?.table().ok());
            let own = study
                .steps()
                .flat_map(|step| &step.axes)
                .find(|axis| axis.name == *name && !name.starts_with("env."));
            let variants = own.filter(|axis| !axis.variants.is_empty()).zip(written).map(|(axis, table)| {
                axis.values
                    .iter()
                    .cloned()
                    .zip(table.entries.iter().map(|entry| crate::model::value::toml(&entry.node.json())))
                    .collect()
            });
            let is_of_build =
                study.build().is_some_and(|build| build.step.axes.iter().any(|axis| axis.name == *name));
            SearchedAxis { name: name.clone(), is_of_build, variants: variants.unwrap_or_default() }
        };
        Arc::new(Searches {
            axes: spec.over.iter().map(axis).collect(),
            metric: metric.to_owned(),
            each: self.searches.clone(),
            repeats: self.tried.iter().map(|tried| tried.repeats).collect(),
        })
    }
}

impl Plan {
    /// Absent unless the step is a point that a search or a history has chosen.
    pub fn tried(&self, node: Node) -> Option<Tried> {
        match self.locate(node) {
            (case, Node::Point(own)) if let Node::Point(point) = node => {
                let tried = *case.tried.get(own as usize)?;
                Some(Tried { twins: tried.twins.map(|first| first + point - own), ..tried })
            }
            _ => None,
        }
    }

    /// The most repeats that a point may get.
    pub fn max_repeats(&self, point: u32) -> u32 {
        let node = Node::Point(point);
        self.tried(node).map_or(self.study_of(node).run.repeat.max, |tried| tried.repeats)
    }

    pub fn has_search(&self) -> bool {
        self.studies().any(|study| study.design.is_search())
    }
}
