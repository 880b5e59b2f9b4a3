//! A plugin's plugin.toml, and its options as a study sets them.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::launchers::Launching;
use crate::error::{Error, Result, SourceFile};
use crate::model::digest::Digest;
use crate::model::value::{Params, Value};
use crate::readings::extract::Rule;
use crate::readings::parsers;
use crate::spec::document::{self, Entry, Node, Table};
use crate::spec::matrix::Layer;
use crate::spec::template::{Template, each_word};
use crate::spec::{Scope, analyze};

/// The keys that shape a run, and so belong to its identity.
const SHAPING: [&str; 8] =
    ["wraps", "command", "before", "after", "env", "modules", "passes_exit_status", "kind"];
const OTHER: [&str; 8] =
    ["needs", "description", "options", "check", "node_check", "large", "parser", "on_by_default"];
const DEFAULT_PARSER_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Launcher,
    Wrapper,
    Probe,
    Profiler,
    Parser,
}

impl Kind {
    const NAMES: [(&str, Self); 5] = [
        ("launcher", Self::Launcher),
        ("wrapper", Self::Wrapper),
        ("probe", Self::Probe),
        ("profiler", Self::Profiler),
        ("parser", Self::Parser),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wraps {
    /// Before the program, on each rank.
    Rank,
    /// Once, before the launcher.
    Launcher,
    /// In the launcher's place, which it gets as `launch`.
    LauncherArgument,
}

#[derive(Debug)]
pub struct Manifest {
    pub kind: Kind,
    pub description: String,
    pub wraps: Wraps,
    /// Shell words, which the rest of the command follows.
    pub command: Option<Template>,
    pub before: Option<Template>,
    pub after: Option<Template>,
    /// Bash that fails, with the remedy on stderr, where the plugin cannot work.
    pub check: Option<Template>,
    /// A check that runs on a compute node, for what the login node may lack.
    pub node_check: Option<Template>,
    pub environment: Layer,
    /// What its command must be told on each rank: `rank` or `local_rank`.
    pub needs: Vec<&'static str>,
    pub launching: Launching,
    /// The plugin returns the program's exit status. Otherwise that status is captured inside it.
    pub passes_exit_status: bool,
    /// A probe that joins every launched run whose profiler it cannot disturb.
    pub on_by_default: bool,
    /// Globs of files that stay on the site until `fetch`.
    pub large: Vec<String>,
    pub options: Vec<PluginOption>,
    pub parser: Option<Parser>,
    /// How long the parser's command may take for one run.
    pub parser_timeout: Duration,
    pub shaping_digest: Digest,
}

#[derive(Debug)]
pub enum Parser {
    Builtin(String),
    /// Bash that prints one JSON value a line.
    Command(Template),
    Rules(Vec<Rule>),
}

#[derive(Clone, Debug)]
pub struct PluginOption {
    pub name: Arc<str>,
    pub help: String,
    pub choices: Vec<String>,
    pub written_default: String,
    form: Form,
    value: Vec<Template>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    Text,
    Integer,
    Number,
    Flag,
    List,
}

impl Manifest {
    pub fn parse(file: &Arc<SourceFile>) -> Result<Self> {
        let table = document::parse(file)?;
        table.only_named(&[&SHAPING[..], &OTHER[..], &Launching::KEYS[..]].concat())?;
        let kind = table.required("kind", "a plugin")?.choice("kind of plugin", &Kind::NAMES)?;
        let places = [
            ("rank", Wraps::Rank),
            ("launcher", Wraps::Launcher),
            ("launcher-argument", Wraps::LauncherArgument),
        ];
        match kind {
            Kind::Launcher => drop(table.required("command", "a launcher")?),
            Kind::Parser => drop(
                table
                    .only_named(&["kind", "description", "options", "parser"])?
                    .required("parser", "a parser")?,
            ),
            _ => {}
        }
        let mut only_for = vec![
            ("wraps", kind != Kind::Launcher),
            ("needs", kind != Kind::Launcher),
            ("on_by_default", kind == Kind::Probe),
        ];
        only_for.extend(Launching::KEYS.map(|key| (key, kind == Kind::Launcher)));
        let facts = [("rank", "rank"), ("local_rank", "local_rank")];
        if let Some(entry) =
            only_for.iter().filter(|(_, allowed)| !allowed).find_map(|(key, _)| table.entry(key))
        {
            return Err(entry.place.error(format!("a {} cannot have `{}`", kind.name(), entry.name)));
        }
        let manifest = Self {
            kind,
            description: table.optional("description", Node::string)?.unwrap_or_default(),
            wraps: table
                .optional("wraps", |node| node.choice("place to wrap", &places))?
                .unwrap_or(Wraps::Rank),
            command: table.optional("command", Template::of)?,
            before: table.optional("before", Template::of)?,
            after: table.optional("after", Template::of)?,
            check: table.optional("check", Template::of)?,
            node_check: table.optional("node_check", Template::of)?,
            environment: Layer::of(&table)?,
            needs: table.list("needs", |node| node.choice("fact about a rank", &facts))?,
            launching: Launching::of(&table)?,
            passes_exit_status: table
                .optional("passes_exit_status", Node::flag)?
                .unwrap_or(kind != Kind::Profiler),
            on_by_default: table.optional("on_by_default", Node::flag)?.unwrap_or(false),
            large: table.list("large", Node::string)?,
            options: table.section("options")?.iter().map(PluginOption::declared).collect::<Result<_>>()?,
            parser: table.optional("parser", |node| parser(node.table()?))?,
            parser_timeout: table
                .optional("parser", |node| parser_timeout(node.table()?))?
                .flatten()
                .unwrap_or(DEFAULT_PARSER_TIMEOUT),
            shaping_digest: Digest::of(
                serde_json::json!(SHAPING.map(|key| table.get(key).map(Node::json))).to_string(),
            ),
        };
        let uses_launch = manifest.command.iter().flat_map(Template::names).any(|name| name == "launch");
        if let Some(wraps) = table.get("wraps")
            && manifest.wraps == Wraps::LauncherArgument
            && !uses_launch
        {
            return Err(wraps
                .place
                .error("the launcher would be left out")
                .help("put {{launch}} into `command`"));
        }
        Ok(manifest)
    }

    /// The templates that are filled in for each run.
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.shaping_templates().chain(&self.check).chain(&self.node_check)
    }

    /// The templates that can change a run.
    pub fn shaping_templates(&self) -> impl Iterator<Item = &Template> {
        [&self.command, &self.before, &self.after].into_iter().flatten().chain(self.environment.templates())
    }

    /// The options that a study's `[plugins.NAME]` sets.
    pub fn chosen(&self, table: &Table) -> Result<Vec<PluginOption>> {
        let choose = |entry: &Entry| {
            let declared = self.options.iter().find(|option| *option.name == entry.name);
            let names = self.options.iter().map(|option| &option.name);
            declared
                .ok_or_else(|| Error::unknown("option", &entry.name, names).at(&entry.place))?
                .set_to(&entry.node)
        };
        table.entries.iter().map(choose).collect()
    }
}

fn parser(table: &Table) -> Result<Parser> {
    table.only_named(&["builtin", "command", "metrics", "timeout"])?;
    match (table.get("builtin"), table.get("command"), table.get("metrics")) {
        (Some(name), None, None) if parsers::NAMES.contains(&name.text()?) => {
            name.string().map(Parser::Builtin)
        }
        (Some(name), None, None) => {
            Err(Error::unknown("built-in parser", name.text()?, parsers::NAMES).at(&name.place))
        }
        (None, Some(command), None) => Template::of(command).map(Parser::Command),
        (None, None, Some(metrics)) => match analyze::metrics(&metrics.table()?.entries)? {
            (rules, computed) if computed.is_empty() => Ok(Parser::Rules(rules)),
            _ => Err(metrics.place.error("a plugin's metrics take `regex` or `json`, not `expr`")),
        },
        _ => Err(table.place.error("[parser] takes exactly one of `builtin`, `command` and `metrics`")),
    }
}

fn parser_timeout(table: &Table) -> Result<Option<Duration>> {
    table.optional("timeout", |node| {
        if table.get("command").is_none() {
            return Err(node.place.error("only a parser with a `command` has a `timeout`"));
        }
        crate::spec::site::duration(node)
    })
}

impl PluginOption {
    fn declared(entry: &Entry) -> Result<Self> {
        let table = entry.node.table()?.only_named(&["type", "default", "choices", "help"])?;
        let forms = [
            ("text", Form::Text),
            ("integer", Form::Integer),
            ("number", Form::Number),
            ("flag", Form::Flag),
            ("list", Form::List),
        ];
        let default = table.required("default", "an option")?;
        let blank = Self {
            name: entry.name.as_str().into(),
            help: table.optional("help", Node::string)?.unwrap_or_default(),
            form: table.required("type", "an option")?.choice("type", &forms)?,
            choices: table.list("choices", Node::string)?,
            written_default: default.json().to_string(),
            value: Vec::new(),
        };
        blank.set_to(default)
    }

    fn set_to(&self, node: &Node) -> Result<Self> {
        let items = if self.form == Form::List { node.items() } else { std::slice::from_ref(node) };
        let set =
            Self { value: items.iter().map(Template::of_scalar).collect::<Result<_>>()?, ..self.clone() };
        if set.value.iter().all(|template| template.names().is_empty()) {
            set.value(&Params::new())?;
        }
        Ok(set)
    }

    pub fn templates(&self) -> &[Template] {
        &self.value
    }

    fn allowed(&self, text: String, template: &Template) -> Result<String> {
        if !self.choices.is_empty() && !self.choices.contains(&text) {
            return Err(Error::unknown(&format!("`{}`", self.name), &text, &self.choices).at(&template.place));
        }
        Ok(text)
    }

    pub fn value(&self, scope: &dyn Scope) -> Result<Value> {
        let ([template], false) = (self.value.as_slice(), self.form == Form::List) else {
            let mut items = Vec::new();
            for template in &self.value {
                for word in each_word([template], scope)? {
                    items.push(Value::text(self.allowed(word, template)?));
                }
            }
            return Ok(Value::List(items.into()));
        };
        let text = self.allowed(template.text(scope)?, template)?;
        let (value, wanted) = match self.form {
            Form::Integer => (text.parse().ok().map(Value::Int), "a whole number"),
            Form::Number => {
                (text.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float), "a number")
            }
            Form::Flag => (text.parse().ok().map(Value::Bool), "true or false"),
            Form::Text | Form::List => (Some(Value::text(&text)), "text"),
        };
        value.ok_or_else(|| template.place.error(format!("`{}` takes {wanted}, not `{text}`", self.name)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const PAPI: &str = include_str!("../../../plugins/papi/plugin.toml");

    proptest! {
        #![proptest_config(seeded(128))]

        #[test]
        fn an_option_gives_its_default_in_its_own_type(
            (text, whole, real, flag) in ("[ -zé]{0,8}", any::<i64>(), prop::num::f64::NORMAL, any::<bool>()),
        ) {
            let defaults = [
                ("text", Value::text(&text)),
                ("integer", Value::Int(whole)),
                ("number", Value::Float(real)),
                ("flag", Value::Bool(flag)),
                ("list", Value::List([Value::text(&text), Value::text("b")].into())),
            ];
            for (form, default) in defaults {
                let text = format!("kind = 'probe'\noptions.x = {{ type = '{form}', default = {} }}", default.literal());
                let manifest = Manifest::parse(&SourceFile::new("plugin.toml", &text)).unwrap();
                prop_assert_eq!(manifest.options[0].value(&Params::new()).unwrap(), default);
            }
        }

        #[test]
        fn a_damaged_manifest_is_read_or_refused_with_its_place(at in 0..PAPI.len(), cut in 0..20usize, text in "[ -~é\n]{0,4}") {
            let damaged = format!("{}{text}{}", &PAPI[..at], PAPI.get(at + cut..).unwrap_or_default());
            if let Err(error) = Manifest::parse(&SourceFile::new("plugin.toml", &damaged)) {
                prop_assert!(error.to_string().contains("plugin.toml:"), "{}", error);
            }
        }
    }
}
