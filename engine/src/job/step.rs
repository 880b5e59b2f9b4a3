//! The text of one build or run.

mod command;
mod folder;
mod plugins;

use serde::Serialize;

use super::{EnvironmentLines, render};
use crate::error::Result;
use crate::model::files::Program;
use crate::plan::Plan;
use crate::plan::recipe::{Applied, Recipe};
use crate::plan::setting::{Environment, Locations, Setting};
use crate::readings::extract::Rule;
use crate::shell::{self, Simple, quote};
use plugins::{Hook, is_observer};

/// Where a step's files are, as the site sees them.
pub struct StepPaths<'a> {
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
    /// A fork of the job's shell becomes the timer, with nothing to do before or after it.
    Lone,
    /// A fork of the job's shell.
    Fork,
    /// A shell of its own.
    Shell,
    /// The shell holds nothing but the command, so GNU time can tell its peak memory where there is no timer.
    MeasuredShell,
}

pub struct Text {
    pub mode: Mode,
    pub body: String,
}

impl StepPaths<'_> {
    fn absolute(&self, relative: &str) -> String {
        format!("{}/{relative}", self.root)
    }

    fn runs_in_place(&self, program: &Program) -> bool {
        !program.frozen && (program.files.on_site || (self.is_intact)(program))
    }
}

/// `index` is that of a build where `at.repeat` is 0, and otherwise that of a point.
pub fn text(plan: &Plan, index: u32, at: &StepPaths<'_>) -> Result<Text> {
    if at.repeat == 0 { build(plan, index, at) } else { Run::new(plan, index, at)?.text() }
}

pub fn build(plan: &Plan, build: u32, at: &StepPaths<'_>) -> Result<Text> {
    #[derive(Serialize)]
    struct Context {
        #[serde(flatten)]
        environment: EnvironmentLines,
        source: Option<String>,
        product: String,
        variables: String,
        command: String,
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
        command: quote(&command::timed_code(&command::strict(recipe.command.trim()))).into_owned(),
        command_text: quote(recipe.command.trim()).into_owned(),
    };
    Ok(Text { mode: Mode::Shell, body: render("build", &context)? })
}

#[derive(Serialize)]
struct RunContext {
    #[serde(flatten)]
    environment: EnvironmentLines,
    preparation: Vec<String>,
    before: Vec<Hook>,
    threads: u32,
    warmup: u32,
    warmup_command: String,
    metric_files: String,
    observers_before: Vec<Hook>,
    variables: String,
    command: String,
    command_text: String,
    /// The numbers of ranks and of nodes, where each rank has a timer.
    timed_ranks: Option<String>,
    captured_exits: Option<u32>,
    plugins_after: Vec<Hook>,
    after: Vec<Hook>,
    checks: Vec<String>,
}

/// One run, with all that its plugins' templates can see.
pub struct Run<'a> {
    setting: Setting<'a>,
    pub recipe: Recipe<'a>,
    locations: Locations,
    at: &'a StepPaths<'a>,
    leaves_ranks_alone: bool,
}

impl<'a> Run<'a> {
    pub fn new(plan: &'a Plan, point: u32, at: &'a StepPaths<'a>) -> Result<Self> {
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
        let (recipe, leaves_ranks_alone) =
            (plan.recipe(&setting, &locations)?, plan.switches_default_probes_off(&setting)?);
        let mut run = Self { recipe, setting, locations, at, leaves_ranks_alone };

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
        let command = self.command()?;
        let (observers, starters): (Vec<&Applied<'_>>, Vec<&Applied<'_>>) =
            recipe.plugins.iter().partition(|applied| is_observer(applied));
        let shape = self.setting.shape;
        let context = RunContext {
            environment: EnvironmentLines::of(&recipe.environment),
            preparation,
            before: Hook::of_study("before", &recipe.before)
                .into_iter()
                .chain(self.hooks(starters.into_iter(), false)?)
                .collect(),
            threads: shape.threads,
            warmup,
            warmup_command: quote(&command.warm_up).into_owned(),
            metric_files: shell::words(self.setting.study.analyze.rules.iter().filter_map(Rule::own_file)),
            observers_before: self.hooks(observers.into_iter(), false)?,
            variables: variable_names(&recipe.environment, true).join(" "),
            command: if mode == Mode::Lone { command.timed } else { quote(&command.timed).into_owned() },
            command_text: command.noted,
            timed_ranks: command.times_ranks.then(|| format!("{} {}", shape.ranks, shape.nodes)),
            captured_exits: self.hides_exit_status().then_some(if self.setting.is_launched() {
                shape.ranks
            } else {
                1
            }),
            plugins_after: self.hooks(recipe.plugins.iter().rev(), true)?,
            after: Hook::of_study("after", &recipe.after).into_iter().collect(),
            checks: self.checks(),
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
