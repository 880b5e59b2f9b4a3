//! Plugins: launchers, profilers, probes, wrappers and parsers, one folder each.

pub mod find;
pub mod launchers;
pub mod manifest;
mod process;
pub mod read;

use std::path::PathBuf;

use crate::model::digest::Digest;
use crate::model::files::Bundle;
use manifest::{Manifest, Parser};

#[derive(Debug)]
pub struct Plugin {
    pub name: String,
    pub manifest: Manifest,
    /// Its folder's contents, which go to the site.
    pub files: Bundle,
    /// `None` for a built-in plugin.
    pub folder: Option<PathBuf>,
}

impl Plugin {
    /// The options that the study's `[plugins.NAME]` sets.
    pub fn options_in(
        &self,
        study: &crate::spec::Study,
    ) -> crate::error::Result<Vec<manifest::PluginOption>> {
        let entry = study.plugin_options.iter().find(|entry| entry.name == self.name);
        entry.map_or(Ok(Default::default()), |entry| self.manifest.chosen(entry.node.table()?))
    }

    /// Covers what can change a run: not the parser, the files that only its command names, or the notes.
    pub fn shaping_digest(&self) -> Digest {
        let parser = match &self.manifest.parser {
            Some(Parser::Command(command)) => command.place.text(),
            _ => "",
        };
        let shapes = |path: &str| {
            let in_a_run = self.manifest.templates().any(|template| template.place.text().contains(path));
            in_a_run || !(path == "plugin.toml" || path.ends_with(".md") || names(parser, path))
        };
        let files = self.files.entries.iter().filter(|entry| shapes(&entry.path)).cloned().collect();
        Digest::of(format!("{} {}", self.manifest.shaping_digest, Bundle::new(files).digest))
    }
}

/// `read_common.sh` does not name `common.sh`, which a run's script may be using.
fn names(command: &str, path: &str) -> bool {
    let is_name = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    command.match_indices(path).any(|(start, _)| {
        !command[..start].ends_with(is_name) && !command[start + path.len()..].starts_with(is_name)
    })
}
