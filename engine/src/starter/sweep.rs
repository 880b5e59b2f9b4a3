//! The spec that `sweep` writes for a command line.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::files::{Gatherer, output_folders};
use super::{SpecText, launch};
use crate::error::{Error, Result};
use crate::plan::names::is_meaningful;
use crate::plan::shape::SHAPE_NAMES;
use crate::readings::pattern;
use crate::shell::{is_variable_name, quote};

pub struct Sweep<'a> {
    /// One word is shell code, and several are a program and its arguments.
    pub command: &'a [String],
    /// The counts of nodes, ranks, threads and GPUs. Those that were not given are empty.
    pub sizes: [(&'static str, &'a [u32]); 4],
    /// Each is `NAME=A,B`.
    pub params: &'a [String],
    pub variables: &'a [String],
    pub repeat: Option<u32>,
}

/// Quotes a word, but not its placeholders.
pub(super) fn shell_word(word: &str) -> String {
    let bare = pattern!(r"\{\{\w+\}\}").replace_all(word, "x");
    if quote(&bare) == bare { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Words such as `NAME=VALUE` before the program set variables, as they would in the shell.
fn command_line(words: &[String]) -> String {
    let assignments =
        words.iter().map_while(|word| word.split_once('=').filter(|(name, _)| is_variable_name(name)));
    let mut line = Vec::from_iter(assignments.map(|(name, value)| format!("{name}={}", shell_word(value))));
    line.extend(words[line.len()..].iter().map(|word| shell_word(word)));
    line.join(" ")
}

/// A number, if it would be written just so, and otherwise text.
fn typed(text: &str) -> Json {
    let number = text.parse::<serde_json::Number>().ok();
    number
        .filter(|number| number.to_string() == text && !number.is_u64() | number.is_i64())
        .map_or(json!(text), Json::Number)
}

impl Sweep<'_> {
    fn axes(&self) -> Result<IndexMap<String, Vec<Json>>> {
        let sizes = self.sizes.iter().filter(|(_, counts)| !counts.is_empty());
        let mut axes = IndexMap::from_iter(
            sizes.map(|(name, counts)| (name.to_string(), counts.iter().map(|it| json!(it)).collect())),
        );
        for (flag, prefix, settings) in [("--param", "", self.params), ("--env", "env.", self.variables)] {
            for setting in settings {
                let (name, values) =
                    setting.split_once('=').filter(|(name, _)| is_variable_name(name)).ok_or_else(|| {
                        Error::input(format!("{flag} {setting} is not a name and its values"))
                            .help(format!("write {flag} NAME=A,B"))
                    })?;
                let name =
                    if name == "OMP_NUM_THREADS" { "threads".to_owned() } else { format!("{prefix}{name}") };
                let mut all = Vec::from_iter(values.split(',').map(typed));
                if !all.iter().all(Json::is_number) {
                    all = values.split(',').map(|text| json!(text)).collect();
                }
                if axes.insert(name.clone(), all).is_some() {
                    return Err(Error::input(format!("`{name}` is given twice"))
                        .help("list all its values at once, as A,B"));
                }
            }
        }
        Ok(axes)
    }

    /// `folder` is the working folder, and `file` the spec's name in it.
    pub fn spec(&self, folder: &Path, file: &str) -> Result<String> {
        let axes = self.axes()?;
        // hyperfine's users write a parameter in single braces.
        let doubled = |word: &str| {
            let double = |found: &regex::Captures| match axes.contains_key(&found[2])
                || SHAPE_NAMES.contains(&&found[2])
            {
                true if &found[1] == "{" => format!("{{{}}}", &found[0]),
                _ => found[0].to_owned(),
            };
            pattern!(r"(\$?\{+)(\w+)\}").replace_all(word, double).into_owned()
        };
        let command = match self.command {
            [code] if !folder.join(code).is_file() => doubled(code),
            words => command_line(&Vec::from_iter(words.iter().map(|word| doubled(word)))),
        };
        let is_idle = |name: &&String| {
            !is_meaningful(name) && !name.starts_with("env.") && !command.contains(&format!("{{{name}}}"))
        };
        if let Some(name) = axes.keys().find(is_idle) {
            return Err(Error::input(format!(
                "the command does not use `{name}`, so all its values would run the same"
            ))
            .help(format!("write {{{name}}} where its value goes")));
        }
        let has_ranks = ["nodes", "ranks"].iter().any(|name| axes.contains_key(*name));
        if let Some(launcher) = launch::launcher_of(&command).filter(|_| has_ranks) {
            return Err(Error::input(format!(
                "the command starts with {launcher}, but scalerun starts the ranks itself"
            ))
            .help(format!("leave {launcher} and its options out")));
        }
        let first = |(name, values): (&String, &Vec<Json>)| {
            (name.clone(), values[0].as_str().map_or(values[0].to_string(), str::to_owned))
        };
        let mut files = Gatherer {
            folder,
            spec_folder: folder,
            examples: axes.iter().map(first).collect(),
            binary: None,
            inputs: IndexMap::new(),
        };
        let command = files.take_program(&command);
        let command = files.take_inputs(&command);

        let mut spec = SpecText::default();
        spec.line(&format!(
            "# After an edit, `scalerun run {}` runs only what the edit affects.",
            quote(file)
        ));
        spec.table("run");
        spec.key("binary", json!(files.binary), "");
        spec.key("command", json!(command), "");
        spec.key(
            "inputs",
            json!(Vec::from_iter(files.inputs.keys())),
            "read-only; each run has its own folder",
        );
        let folders = output_folders(folder, &command);
        if !folders.is_empty() {
            spec.key("before", json!(format!("mkdir -p -- {}", crate::shell::words(folders))), "");
        }
        match self.repeat {
            Some(count) => spec.key("repeat", json!(count), ""),
            None => spec.key("repeat", json!({ "min": 3, "max": 30, "precision": "2%", "time": "10s" }), ""),
        }
        spec.line("# timeout = \"10m\"                       # under a scheduler, lets runs share a job");
        if !axes.is_empty() {
            spec.table("run.matrix");
        }
        for (name, values) in axes {
            spec.key(&name, json!(values), "");
        }
        Ok(spec.finish())
    }
}
