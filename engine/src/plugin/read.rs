//! Running a plugin's parser over a run's output, here where the CLI runs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Map, Value as Json};

use super::manifest::Parser;
use super::{Plugin, parsers};
use crate::error::Result;
use crate::extract;
use crate::measure::{Reading, Warning};
use crate::spec::template::Template;
use crate::value::Value;

/// The placeholders of a parser's command, beside `options.NAME`.
pub const PLACEHOLDERS: [&str; 4] = ["path", "stdout", "stderr", "plugin_dir"];

/// The kinds of line that such a command prints, each known by its first key.
const LINE_KEYS: [&[&str]; 4] = [
    &["metric", "value", "unit", "labels", "better"],
    &["warning", "message"],
    &["fact", "text"],
    &["problem"],
];
const MAX_PROBLEMS: usize = 50;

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
        if let Err(why) = add_line(line, &mut reading)
            && reading.problems.len() < MAX_PROBLEMS
        {
            reading
                .problems
                .push(format!("line {} from the parser of {name}: {why}: {line:.100}", index + 1));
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

fn add_line(line: &str, reading: &mut Reading) -> Result<(), String> {
    let object: Map<String, Json> = serde_json::from_str(line).map_err(|_| "not a JSON object")?;
    let keys = LINE_KEYS.into_iter().find(|keys| object.contains_key(keys[0]));
    let keys = keys.ok_or("it has none of `metric`, `warning`, `fact` and `problem`")?;
    if let Some(unknown) = object.keys().find(|key| !keys.contains(&key.as_str())) {
        return Err(format!("`{unknown}` is not one of {}", keys.join(", ")));
    }
    let text = |key: &str| {
        object.get(key).and_then(Json::as_str).map(str::to_owned).ok_or(format!("`{key}` must be text"))
    };
    match keys[0] {
        "warning" => reading.warnings.push(Warning::new(&text("warning")?, text("message")?)),
        "fact" => drop(reading.facts.insert(text("fact")?, text("text")?)),
        "problem" => reading.problems.push(text("problem")?),
        _ => reading.values.push(serde_json::from_value(object.into()).map_err(|cause| cause.to_string())?),
    }
    Ok(())
}
