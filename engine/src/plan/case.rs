//! The plan of one case, or of a study that has none: its prerequisites and points, each with its key.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::matrix::Matrix;
use super::names;
use super::prerequisites::Prerequisites;
use super::setting::Setting;
use crate::error::{Error, Result, SourceFile};
use crate::model::aliases::Aliases;
use crate::model::files::Pins;
use crate::model::graph::{Graph, Node};
use crate::model::search::{Search, Tried};
use crate::plugin::{Plugin, manifest};
use crate::spec::Study;
use crate::spec::prerequisites::Definition;
use crate::spec::template::Template;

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
    /// Its identities may have lines beyond the basic ones. Finding out takes a look at every variant, so it is done once.
    pub(super) has_extended_identities: bool,
}

impl Case {
    pub fn prerequisite(&self, index: u32) -> Result<Setting<'_>> {
        self.prerequisites.setting(&self.study, &self.matrix, index)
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
}
