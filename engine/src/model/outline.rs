//! A study as its results need it: every step with its key and parameters, and the question that it asks.
//!
//! It is stored with the campaign, so that results open without the spec being parsed again.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::dataset::{Axis, Question, Shape};
use super::digest::Digest;
use super::graph::{Graph, Prerequisite};
use super::provenance::Revision;
use super::sharing::{Name, Shared};
use super::value::Params;

/// Goes up when an outline holds more of its spec than before. An older one is made anew when it is opened.
pub const REVISION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    #[serde(default)]
    pub revision: u32,
    pub name: String,
    pub site: String,
    pub spec_text: String,
    /// The included files and `--set`s, each with its name.
    #[serde(default)]
    pub more_spec: Vec<(String, String)>,
    /// In a study with cases, these two are the first one's.
    pub question: Question,
    pub axes: Vec<Axis>,
    #[serde(default)]
    pub cases: Vec<CaseOutline>,
    /// The names that `--only` may use.
    pub names: Vec<String>,
    /// The key under which runs are read.
    pub analysis: Digest,
    /// Some of the reading is done by scalerun's own code, which a later version may mend.
    pub has_built_in_readers: bool,
    pub prerequisites: Vec<PrerequisiteOutline>,
    /// The points are stored apart, with a row of the database for each.
    #[serde(skip)]
    pub points: Vec<PointOutline>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CaseOutline {
    pub name: Arc<str>,
    pub question: Question,
    pub axes: Vec<Axis>,
    pub points: Range<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PrerequisiteOutline {
    pub step: Prerequisite,
    pub needs: Vec<u32>,
    pub params: Params,
    pub source: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PointOutline {
    pub key: Digest,
    pub needs: Vec<u32>,
    pub params: Shared<Params>,
    pub shape: Shape,
    pub launcher: Name,
    pub bind: Name,
    pub profiler: Name,
    /// The digest of a prebuilt program.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<Digest>,
}

impl Outline {
    /// Each step needs only prerequisites that come before it.
    pub fn is_whole(&self) -> bool {
        let are_below = |needs: &[u32], count: usize| needs.iter().all(|need| (*need as usize) < count);
        self.prerequisites.iter().enumerate().all(|(index, entry)| are_below(&entry.needs, index))
            && self.cases.iter().all(|case| case.points.end as usize <= self.points.len())
            && self.points.iter().all(|point| are_below(&point.needs, self.prerequisites.len()))
    }

    /// Each case's question, with the indices of the points that it is asked of.
    pub fn questions(&self) -> Vec<(Range<u32>, Question)> {
        match self.cases.as_slice() {
            [] => vec![(0..self.points.len() as u32, self.question.clone())],
            cases => cases.iter().map(|case| (case.points.clone(), case.question.clone())).collect(),
        }
    }

    pub fn graph(&self) -> Graph {
        let mut graph = Graph::default();
        self.prerequisites.iter().for_each(|entry| graph.add_prerequisite(entry.step.clone(), &entry.needs));
        self.points.iter().for_each(|entry| graph.add_point(entry.key, &entry.needs));
        graph.close(0);
        graph
    }
}
