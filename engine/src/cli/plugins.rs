//! `plugins`: the list of plugins, or one plugin's options.

use std::fmt::Write;
use std::path::Path;

use clap::Args;

use super::{note, say, shown};
use crate::error::{Exit, Result};
use crate::plugin::{Plugin, find};
use crate::snapshot::resolve::pin_plugin;

#[derive(Args)]
pub struct Arguments {
    /// Show this plugin and its options
    name: Option<String>,
}

pub fn execute(arguments: &Arguments) -> Result<Exit> {
    if let Some(name) = &arguments.name {
        return say(describe(&named(name)?)).map(|()| Exit::Done);
    }
    let (mut plugins, mut exit) = (Vec::new(), Exit::Done);
    for name in find::names(Path::new("")) {
        // One broken manifest does not hide the others.
        match named(&name) {
            Ok(plugin) => plugins.push(plugin),
            Err(error) => {
                note(&error);
                exit = error.exit;
            }
        }
    }
    plugins.sort_by_key(|plugin| plugin.manifest.kind);
    let width = plugins.iter().map(|plugin| plugin.name.chars().count()).max().unwrap_or_default();
    for plugin in &plugins {
        let (kind, description) = (plugin.manifest.kind.name(), &plugin.manifest.description);
        say(format!("{:width$}  {kind:8}  {description}{}", plugin.name, origin(plugin)).trim_end())?;
    }
    Ok(exit)
}

/// Finds a plugin as a study in the working folder would.
pub fn named(name: &str) -> Result<Plugin> {
    find::load(name, &pin_plugin(name, Path::new(""))?)
}

fn origin(plugin: &Plugin) -> String {
    plugin.folder.as_ref().map(|folder| format!(" [{}]", shown(folder))).unwrap_or_default()
}

/// The options are TOML, ready to paste into a study.
fn describe(plugin: &Plugin) -> String {
    let (name, manifest) = (&plugin.name, &plugin.manifest);
    let mut text =
        format!("# {name}, a {}{}\n# {}", manifest.kind.name(), origin(plugin), manifest.description);
    if !manifest.options.is_empty() {
        let _ = write!(text, "\n\n[plugins.{name}]");
    }
    for option in &manifest.options {
        if !option.help.is_empty() {
            let _ = write!(text, "\n# {}", option.help);
        }
        if !option.choices.is_empty() {
            let _ = write!(text, "\n# One of {}", option.choices.join(", "));
        }
        let _ = write!(text, "\n{} = {}", option.name, option.written_default);
    }
    text
}
