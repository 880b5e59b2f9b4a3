//! Running a plugin's parser over a run's output, here where the CLI runs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;

use super::manifest::Parser;
use super::{Plugin, parsers};
use crate::error::Result;
use crate::extract;
use crate::measure::{Measurement, Reading, Warning};
use crate::spec::template::Template;
use crate::value::Value;

/// The placeholders of a parser's command, beside `options.NAME`.
pub const PLACEHOLDERS: [&str; 4] = ["path", "stdout", "stderr", "plugin_dir"];

#[derive(Clone)]
pub struct Subject {
    /// The run's stdout for a plugin of kind `parser`; for any other, the folder that it wrote into.
    pub path: PathBuf,
    pub stdout: PathBuf,
    pub stderr: PathBuf,
    /// Where the `file` of a rule is looked up.
    pub folder: PathBuf,
}

impl Subject {
    pub fn file(&self, name: &str) -> PathBuf {
        match name {
            "stdout" => self.stdout.clone(),
            "stderr" => self.stderr.clone(),
            _ => self.folder.join(name),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    Value(Measurement),
    Warning { warning: String, message: String },
    Fact { fact: String, text: String },
}

pub fn read(plugin: &Plugin, plugin_dir: &Path, subject: &Subject, context: &parsers::Context) -> Reading {
    let mut reading = Reading::default();
    match &plugin.manifest.parser {
        None => {}
        Some(Parser::Builtin(name)) => reading = parsers::parse(name, &subject.path, context),
        Some(Parser::Rules(rules)) => {
            rules.iter().for_each(|rule| reading.merge(extract::read(rule, &subject.file(&rule.file))))
        }
        Some(Parser::Command(command)) => match script(command, plugin_dir, subject, context) {
            Ok(script) => reading = run_parser(&plugin.name, &script),
            Err(error) => reading.problems.push(error.message),
        },
    }
    reading
}

fn script(
    command: &Template,
    plugin_dir: &Path,
    subject: &Subject,
    context: &parsers::Context,
) -> Result<String> {
    let paths = [subject.path.as_path(), &subject.stdout, &subject.stderr, plugin_dir];
    command.shell(&|name: &str| {
        let path = PLACEHOLDERS.iter().zip(paths).find(|(placeholder, _)| **placeholder == name);
        let option = || context.options.get(name.strip_prefix("options.")?).cloned();
        Ok(path.map(|(_, path)| Value::text(path.to_string_lossy())).or_else(option))
    })
}

fn run_parser(name: &str, script: &str) -> Reading {
    let mut reading = Reading::default();
    let output =
        match Command::new("bash").args(["-eo", "pipefail", "-c", script]).stdin(Stdio::null()).output() {
            Ok(output) => output,
            Err(cause) => {
                return Reading {
                    problems: vec![format!("cannot start the parser of {name}: {cause}")],
                    ..reading
                };
            }
        };
    for (index, line) in String::from_utf8_lossy(&output.stdout)
        .lines()
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty())
    {
        match serde_json::from_str(line) {
            Ok(Line::Value(value)) => reading.values.push(value),
            Ok(Line::Warning { warning, message }) => reading.warnings.push(Warning::new(&warning, message)),
            Ok(Line::Fact { fact, text }) => drop(reading.facts.insert(fact, text)),
            Err(_) => reading.problems.push(format!(
                "line {} from the parser of {name} is not a JSON object with `metric` and a number as `value`: {line:.100}",
                index + 1
            )),
        }
    }
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let last = said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
        reading.problems.push(format!("the parser of {name} failed ({}): {last:.300}", output.status));
    } else if reading == Reading::default() {
        reading.problems.push(format!("the parser of {name} found nothing"));
    }
    reading
}
