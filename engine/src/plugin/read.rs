//! Running a plugin's parser over a run's output, here where the CLI runs.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Map, Value as Json};

use super::manifest::Parser;
use super::{Plugin, process};
use crate::error::Result;
use crate::model::measure::{Better, Measurement, Reading};
use crate::model::value::{Params, Value};
use crate::readings::parsers::findings::Findings;
use crate::readings::{extract, parsers};
use crate::shell::bash;
use crate::spec::template::Template;

/// The placeholders of a parser's command, beside `options.NAME`.
pub const PLACEHOLDERS: [&str; 4] = ["path", "stdout", "stderr", "plugin_dir"];

/// The kinds of line that such a command prints, each known by its first key.
const LINE_KEYS: [&[&str]; 4] = [
    &["metric", "value", "unit", "labels", "better"],
    &["warning", "message"],
    &["fact", "text"],
    &["problem"],
];

#[derive(Clone)]
pub struct OutputToRead {
    /// The run's stdout for a plugin of kind `parser`; for any other, the folder that it wrote into.
    pub path: PathBuf,
    pub stdout: PathBuf,
    pub stderr: PathBuf,
    /// Where the `file` of a rule is looked up.
    pub folder: PathBuf,
}

impl OutputToRead {
    /// The file that has a built-in parser's figures: stdout, else the program's own file if that is clear, else stderr.
    fn path_for(&self, parser: &str) -> PathBuf {
        // A lone log stands for both streams, and the files beside it may be of other runs.
        let own = parsers::own_files(parser).filter(|_| self.stdout != self.stderr);
        let Some((sign, globs)) = own.and_then(|(sign, globs)| Some((extract::compile(sign).ok()?, globs)))
        else {
            return self.path.clone();
        };
        let has_sign = |path: &PathBuf| extract::contains(&sign, path).unwrap_or(false);
        let mut files = Vec::from_iter(globs.iter().flat_map(|glob| self.files(glob)).filter(has_sign));
        // A link is an input, as the log of an earlier run may be.
        files.retain(|path| !path.is_symlink());
        let only = files.first().filter(|first| files.iter().all(|other| other == *first));
        let found =
            [Some(&self.stdout), only, Some(&self.stderr)].into_iter().flatten().find(|path| has_sign(path));
        found.unwrap_or(&self.stdout).clone()
    }

    /// What a rule's `file` stands for.
    pub fn files(&self, name: &str) -> Vec<PathBuf> {
        match name {
            "stdout" => vec![self.stdout.clone()],
            "stderr" => vec![self.stderr.clone()],
            _ => extract::files::matching(&self.folder, name),
        }
    }
}

pub async fn read(
    plugin: &Plugin,
    plugin_dir: &Path,
    output: &OutputToRead,
    context: &parsers::Context,
) -> Reading {
    let mut reading = Reading::default();
    match &plugin.manifest.parser {
        None => {}
        Some(Parser::Builtin(name)) => reading = parsers::parse(name, &output.path_for(name), context),
        Some(Parser::Rules(rules)) => {
            rules.iter().for_each(|rule| reading.merge(extract::read(rule, &output.files(&rule.file))))
        }
        Some(Parser::Command(command)) => match script(command, plugin_dir, output, context) {
            Ok(script) => reading = run_parser(&plugin.name, &script, plugin.manifest.parser_timeout).await,
            Err(error) => reading.problems.push(error.message),
        },
    }
    reading
}

/// Refuses a parser's command that bash cannot read. Nothing of it is run.
pub async fn check_syntax(command: &Template, options: Params) -> Result<()> {
    let path = PathBuf::from("/path");
    let output =
        OutputToRead { path: path.clone(), stdout: path.clone(), stderr: path.clone(), folder: path.clone() };
    let script = script(command, &path, &output, &parsers::Context { options, ..Default::default() })?;
    // The command may turn extglob on for its later lines.
    match tokio::process::Command::new("bash").args(["-O", "extglob", "-nc", &script]).output().await {
        Ok(output) if output.status.code() == Some(2) => {
            Err(command.place.error(bash::syntax_error(&extract::cleaned(&output.stderr))))
        }
        _ => Ok(()),
    }
}

fn script(
    command: &Template,
    plugin_dir: &Path,
    output: &OutputToRead,
    context: &parsers::Context,
) -> Result<String> {
    let paths = [output.path.as_path(), &output.stdout, &output.stderr, plugin_dir];
    command.shell(&|name: &str| {
        let path = PLACEHOLDERS.iter().zip(paths).find(|(placeholder, _)| **placeholder == name);
        let option = || context.options.get(name.strip_prefix("options.")?).cloned();
        Ok(path.map(|(_, path)| Value::text(path.to_string_lossy())).or_else(option))
    })
}

async fn run_parser(name: &str, script: &str, limit: Duration) -> Reading {
    let (parser, mut findings) = (format!("the parser of {name}"), Findings::default());
    match process::run(script, limit).await {
        Err(why) => findings.problem(format!("{parser} {why}")),
        Ok(output) => {
            add_lines(&parser, &output.stdout, &mut findings);
            if !output.status.success() {
                let said = extract::cleaned(&output.stderr);
                let last = said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
                findings.problem(format!("{parser} failed ({}): {last:.300}", output.status));
            } else if findings.is_empty() && !findings.has_remarks() {
                findings.problem(format!("{parser} found nothing"));
            }
        }
    }
    findings.into_reading()
}

fn add_lines(parser: &str, printed: &[u8], findings: &mut Findings) {
    let text = extract::cleaned(printed);
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let place = format!("line {number} from {parser}");
        if let Err(why) = add_line(&place, line, findings) {
            findings.problem(format!("{place}: {why}: {line:.100}"));
        }
    }
}

fn add_line(place: &str, line: &str, findings: &mut Findings) -> Result<(), String> {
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
        "warning" => findings.warn(&text("warning")?, text("message")?),
        "fact" => findings.fact(&text("fact")?, &text("text")?),
        "problem" => findings.problem(text("problem")?),
        _ => {
            let has_direction = object.contains_key("better");
            let mut value: Measurement =
                serde_json::from_value(object.into()).map_err(|cause| cause.to_string())?;
            if !has_direction {
                value.better = Better::usual(&value.metric, value.unit());
            }
            findings.value(place, value);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::measure::Measurement;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(128))]

        #[test]
        fn a_printed_value_is_read_back_once(value in prop::num::f64::NORMAL, name in "[ -~é]{0,8}", size: i64) {
            let printed = Measurement::new("m", value, Some("s"))
                .labelled("name", Value::text(name))
                .labelled("size", Value::Int(size));
            let (line, mut findings) = (serde_json::json!(printed), Findings::default());
            add_lines("p", format!("\u{feff}{line}\r\n\n{line}\n").as_bytes(), &mut findings);
            let reading = findings.into_reading();
            prop_assert_eq!(reading.values, [printed]);
            prop_assert!(reading.problems[0].starts_with("line 3 from p") && reading.problems[0].ends_with("twice"));
        }
    }
}
