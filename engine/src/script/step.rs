//! The text of one build or run.

mod folder;
mod plugins;

use serde::Serialize;

use super::{EnvironmentLines, render};
use crate::error::Result;
use crate::extract::Rule;
use crate::plan::Plan;
use crate::plan::recipe::{Applied, Recipe};
use crate::plan::setting::{Environment, Locations, Setting};
use crate::shell::{self, Simple, quote};
use crate::snapshot::Program;
use plugins::{Hook, Line, is_observer};

/// Where a step's files are, as the site sees them.
pub struct Whereabouts<'a> {
    pub root: &'a str,
    /// These two are relative to `root`.
    pub dir: &'a str,
    pub build_dir: Option<&'a str>,
    pub repeat: u32,
    /// Whether a prebuilt program is still what it was, and on a disk that the site sees.
    pub is_intact: &'a dyn Fn(&Program) -> bool,
}

/// How the pack starts a step's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// A fork of the job's shell becomes the command, with nothing to do before or after it.
    Lone,
    /// A fork of the job's shell.
    Fork,
    /// A shell of its own.
    Shell,
    /// The shell holds nothing but the command, so its peak memory is the command's.
    MeasuredShell,
}

pub struct Text {
    pub mode: Mode,
    pub body: String,
}

impl Whereabouts<'_> {
    fn absolute(&self, relative: &str) -> String {
        format!("{}/{relative}", self.root)
    }

    fn runs_in_place(&self, program: &Program) -> bool {
        !program.frozen && (program.files.on_site || (self.is_intact)(program))
    }
}

/// `index` is that of a build where `at.repeat` is 0, and otherwise that of a point.
pub fn text(plan: &Plan, index: u32, at: &Whereabouts<'_>) -> Result<Text> {
    if at.repeat == 0 { build(plan, index, at) } else { Run::new(plan, index, at)?.text() }
}

pub fn build(plan: &Plan, build: u32, at: &Whereabouts<'_>) -> Result<Text> {
    #[derive(Serialize)]
    struct Context<'a> {
        #[serde(flatten)]
        environment: EnvironmentLines<'a>,
        source: Option<String>,
        product: String,
        variables: String,
        command: &'a str,
        command_text: String,
    }
    let setting = plan.build(build)?;
    let dir = at.absolute(at.dir);
    let binary = plan.product(&setting)?.map(|product| format!("{dir}/{product}"));
    let recipe =
        plan.recipe(&setting, &Locations { binary, build_dir: Some(dir), ..Locations::default() })?;
    let context = Context {
        environment: EnvironmentLines::of(&recipe.environment),
        source: recipe.source.map(|source| quote(&at.absolute(&source.folder())).into_owned()),
        product: shell::words(&recipe.product),
        variables: variable_names(&recipe.environment, true).join(" "),
        command: recipe.command.trim(),
        command_text: quote(recipe.command.trim()).into_owned(),
    };
    Ok(Text { mode: Mode::Shell, body: render("build", &context)? })
}

#[derive(Serialize)]
struct RunContext<'a> {
    #[serde(flatten)]
    environment: EnvironmentLines<'a>,
    preparation: Vec<String>,
    before: Vec<Hook>,
    threads: u32,
    warmup: u32,
    warmup_command: String,
    metric_files: String,
    observers_before: Vec<Hook>,
    variables: String,
    /// GNU time can start a program, but not a function that the code before it may have defined.
    maybe_function: Option<&'a str>,
    command: String,
    command_text: String,
    captured_exits: Option<u32>,
    plugins_after: Vec<Hook>,
    after: &'a str,
    checks: Vec<String>,
}

/// One run, with all that its plugins' templates can see.
pub struct Run<'a> {
    setting: Setting<'a>,
    pub recipe: Recipe<'a>,
    locations: Locations,
    at: &'a Whereabouts<'a>,
}

impl<'a> Run<'a> {
    pub fn new(plan: &'a Plan, point: u32, at: &'a Whereabouts<'a>) -> Result<Self> {
        let setting = plan.point(point)?;
        let build_dir = at.build_dir.map(|dir| at.absolute(dir));
        let product = plan
            .graph
            .prerequisite(point)
            .map(|build| plan.product(&plan.build(build)?))
            .transpose()?
            .flatten();
        let binary = match plan.program(&setting)? {
            Some(program) if at.runs_in_place(program) => Some(program.original.clone()),
            Some(program) => Some(format!("{}/{}", at.absolute(&program.files.folder()), program.name)),
            None => build_dir.as_ref().zip(product).map(|(dir, product)| format!("{dir}/{product}")),
        };
        let locations =
            Locations { binary, build_dir, run_dir: Some(at.absolute(at.dir)), repeat: Some(at.repeat) };
        let mut run = Self { recipe: plan.recipe(&setting, &locations)?, setting, locations, at };

        // The study's own variables win over a plugin's.
        let mut added = Environment::default();
        for applied in &run.recipe.plugins {
            added.add(&applied.plugin.manifest.environment, &run.scope(applied, ""))?;
        }
        let environment = &mut run.recipe.environment;
        added.env.append(&mut environment.env);
        environment.env = added.env;
        environment.modules.append(&mut added.modules);
        environment.env.insert("OMP_NUM_THREADS".to_owned(), Some(run.setting.shape.threads.to_string()));
        Ok(run)
    }

    pub fn text(&self) -> Result<Text> {
        let recipe = &self.recipe;
        let written = recipe.command.trim();
        let around = [recipe.environment.setup.trim(), recipe.before.trim(), recipe.after.trim()];
        let simple = Simple::of(written);
        let needs_own_pid =
            around.iter().chain([&written]).any(|code| code.contains("$$") || code.contains("PPID"));
        let stands_alone = around.iter().all(|code| code.is_empty())
            && recipe.environment.modules.is_empty()
            && recipe.plugins.is_empty();
        let (preparation, warmup) = (self.preparation(), self.setting.study.run.warmup);
        let is_bare = stands_alone && !recipe.is_wrapped();
        let mode = match (&simple, needs_own_pid) {
            (Some(simple), _) if is_bare && simple.hides_its_program() => Mode::MeasuredShell,
            (Some(_), false) if is_bare && preparation.is_empty() && warmup == 0 => Mode::Lone,

            (Some(_), false) => Mode::Fork,
            _ if is_bare => Mode::MeasuredShell,
            _ => Mode::Shell,
        };
        let (command, warmup_command, command_text) = match &simple {
            Some(simple) if recipe.is_wrapped() => {
                let (line, warmup) = (self.line(simple, true)?, self.line(simple, false)?);
                let whole = |line: &Line| format!("{}{}{}", line.outer, line.launcher, line.inner);
                (
                    whole(&line),
                    whole(&warmup),
                    format!("{} {} {}", quote(&line.outer), quote(&line.inner), line.launcher),
                )
            }
            _ => {
                let plain = if simple.is_some() {
                    written.to_owned()
                } else {
                    format!("set -eo pipefail\n{written}")
                };
                let measured = simple
                    .as_ref()
                    .filter(|simple| simple.starts_a_program())
                    .map(|simple| format!("\"${{sr_become[@]}}\" {}", simple.text));
                (measured.unwrap_or_else(|| plain.clone()), plain, format!("'' {}", quote(written)))
            }
        };
        let (observers, starters): (Vec<&Applied<'_>>, Vec<&Applied<'_>>) =
            recipe.plugins.iter().partition(|applied| is_observer(applied));
        let own_before = (!recipe.before.trim().is_empty())
            .then(|| Hook { phase: "before".to_owned(), code: recipe.before.trim().to_owned() });
        let context = RunContext {
            environment: EnvironmentLines::of(&recipe.environment),
            preparation,
            before: own_before.into_iter().chain(self.hooks(starters.into_iter(), false)?).collect(),
            threads: self.setting.shape.threads,
            warmup,
            observers_before: self.hooks(observers.into_iter(), false)?,
            variables: variable_names(&recipe.environment, true).join(" "),
            captured_exits: self.hides_exit_status().then_some(if self.setting.is_launched() {
                self.setting.shape.ranks
            } else {
                1
            }),
            plugins_after: self.hooks(recipe.plugins.iter().rev(), true)?,
            after: recipe.after.trim(),
            checks: self.checks(),
            command,
            warmup_command,
            maybe_function: simple
                .as_ref()
                .map(|simple| simple.first_word)
                .filter(|word| !stands_alone && shell::quote(word) == *word && !word.starts_with('-')),
            metric_files: shell::words(self.setting.study.analyze.rules.iter().filter_map(Rule::own_file)),
            command_text,
        };
        Ok(Text { mode, body: render(if mode == Mode::Lone { "lone" } else { "run" }, &context)? })
    }
}

/// The variables that the study sets, or those that it removes.
fn variable_names(environment: &Environment, set: bool) -> Vec<&str> {
    let from_site = environment.site_env.iter().filter(|(name, _)| !environment.env.contains_key(*name));
    from_site
        .chain(&environment.env)
        .filter(|(_, value)| value.is_some() == set)
        .map(|(name, _)| name.as_str())
        .collect()
}
