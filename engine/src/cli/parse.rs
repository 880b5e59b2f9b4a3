//! `parse`: one plugin's parser on output that is already there.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::{note, plugins, print, warn};
use crate::error::{Error, Exit, Result};
use crate::model::value::Params;
use crate::plugin::manifest::{Parser, PluginOption};
use crate::plugin::read::{self, OutputToRead};
use crate::readings::parsers::Context;
use crate::snapshot::freeze::freeze;

#[derive(Args)]
pub struct Arguments {
    /// A plugin that has a parser; `scalerun plugins` lists them
    plugin: String,
    /// What its tool wrote: a file or a folder
    path: PathBuf,
}

pub async fn execute(arguments: &Arguments) -> Result<Exit> {
    let (plugin, path) = (plugins::named(&arguments.plugin)?, &arguments.path);
    let Some(parser) = &plugin.manifest.parser else {
        return Err(Error::input(format!(
            "the {} `{}` has no parser",
            plugin.manifest.kind.name(),
            plugin.name
        )));
    };
    path.metadata().map_err(|cause| Error::input(format!("cannot read {}: {cause}", path.display())))?;

    let mut context = Context::default();
    let scratch = crate::scratch::folder()?;
    // A built-in parser would take the default options for what the run had asked for.
    if matches!(parser, Parser::Command(_)) {
        let default = |option: &PluginOption| Some((option.name.clone(), option.value(&Params::new()).ok()?));
        context.options = plugin.manifest.options.iter().filter_map(default).collect();
        freeze(&plugin.files, scratch.path())?;
    }
    let reading =
        read::read(&plugin, &scratch.path().join(plugin.files.folder()), &output(path), &context).await;

    // Facts are the answer of a parser that gives no numbers, and remarks beside those of any other.
    let answers_in_facts = reading.values.is_empty() && reading.problems.is_empty();
    let values = reading
        .values
        .iter()
        .map(|it| json!({ "metric": it.metric, "value": it.value, "unit": it.unit, "labels": it.labels }));
    let facts = reading.facts.iter().map(|(name, text)| json!({ "fact": name, "text": text }));
    let lines: Vec<_> = if answers_in_facts { facts.collect() } else { values.collect() };
    print(|out| lines.iter().try_for_each(|line| writeln!(out, "{line}")))?;
    if !answers_in_facts {
        reading.facts.iter().for_each(|(name, text)| note(format_args!("{name}: {text}")));
    }
    reading.warnings.iter().for_each(|warning| warn(format_args!("{} [{}]", warning.message, warning.code)));
    reading.problems.iter().for_each(|problem| note(format_args!("error: {problem}")));
    Ok(if reading.problems.is_empty() { Exit::Done } else { Exit::Failed })
}

/// A lone file stands for both of a run's streams, and a folder for the run's or the plugin's.
fn output(path: &Path) -> OutputToRead {
    let stream = |name| if path.is_dir() { path.join(name) } else { path.to_owned() };
    let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    OutputToRead {
        path: path.to_owned(),
        stdout: stream("stdout"),
        stderr: stream("stderr"),
        folder: folder.to_owned(),
    }
}
