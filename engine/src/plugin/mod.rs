//! Plugins: launchers, profilers, probes, wrappers and parsers, one folder each.

pub mod find;
pub mod manifest;
pub mod parsers;
pub mod read;

use std::path::PathBuf;

use crate::digest::Digest;
use crate::snapshot::Bundle;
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
    /// Of what can change a run: not the parser, the files that only its command names, or the notes.
    pub fn shaping_digest(&self) -> Digest {
        let parser = match &self.manifest.parser {
            Some(Parser::Command(command)) => command.place.text(),
            _ => "",
        };
        let shapes = |path: &str| {
            let in_a_run = self.manifest.templates().any(|template| template.place.text().contains(path));
            in_a_run || !(path == "plugin.toml" || path.ends_with(".md") || parser.contains(path))
        };
        let files = self.files.entries.iter().filter(|entry| shapes(&entry.path)).cloned().collect();
        Digest::of(format!("{} {}", self.manifest.shaping_digest, Bundle::new(files).digest))
    }
}
