//! The text of one step, as a job evaluates it.

mod command;
mod container;
mod folder;
mod placing;
pub(super) mod plugins;

use serde::Serialize;

use super::{EnvironmentLines, render};
use crate::error::Result;
use crate::model::files::Program;
use crate::model::graph::Node;
use crate::model::step::StepKind;
use crate::plan::Plan;
use crate::plan::recipe::{Applied, Recipe};
use crate::plan::setting::{Environment, Locations, Setting};
use crate::readings::extract::Rule;
use crate::shell::{self, Simple, quote};
use plugins::{Hook, is_observer};

/// Where a step's files are, as the site sees them.
pub struct StepPaths<'a> {
    pub root: &'a str,
    /// The step's own folder, and that of each prerequisite that it needs. Both are relative to `root`.
    pub dir: &'a str,
    pub dir_of: &'a dyn Fn(u32) -> String,
    pub repeat: u32,
    /// Whether a prebuilt program is still what it was, and on a disk that the site sees.
    pub is_intact: &'a dyn Fn(&Program) -> bool,
}

/// How the job starts a step's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The lane's timer starts it. It is a `Lone` step whose words no shell need look at.
    Plain,
    /// A fork of the job's shell becomes the timer, with nothing to do before or after it.
    Lone,
    /// A fork of the job's shell evaluates it.
    Fork,
    /// It gets a shell of its own, in which `$$` is not the job's.
    Shell,
    /// Its own shell holds nothing but the command, so GNU time can tell its peak memory where there is no timer.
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

    /// The values of the placeholders that are paths.
    fn locations(&self, plan: &Plan, setting: &Setting<'_>) -> Result<Locations> {
        let case = plan.case_of(setting);
        let (mut locations, own_dir) = (Locations::default(), self.absolute(self.dir));
        for need in case.graph.all_needs([setting.node]) {
            let (step, dir) =
                (case.graph.prerequisite(need), self.absolute(&(self.dir_of)(plan.shared_index(case, need))));
            if step.kind == StepKind::Build {
                locations.binary =
                    case.prerequisite(need)?.product()?.map(|product| format!("{dir}/{product}"));
                locations.build_dir = Some(dir);
            } else {
                locations.prepared.push((step.name.clone(), dir));
            }
        }
        if let Some(definition) = setting.definition {
            locations.binary =
                setting.product()?.map(|product| format!("{own_dir}/{product}")).or(locations.binary);
            locations.prepared.push((definition.name.clone(), own_dir.clone()));
            locations.build_dir.get_or_insert(own_dir);
            return Ok(locations);
        }
        let prebuilt = case.program(setting)?.map(|program| match self.runs_in_place(program) {
            true => program.original.clone(),
            false => format!("{}/{}", self.absolute(&program.files.folder()), program.name),
        });
        let binary = prebuilt.or(locations.binary);
        Ok(Locations { binary, run_dir: Some(own_dir), repeat: Some(self.repeat), ..locations })
    }
}

pub fn text(plan: &Plan, node: Node, at: &StepPaths<'_>) -> Result<Text> {
    Step::new(plan, node, at)?.text()
}

#[derive(Serialize)]
struct PrerequisiteContext {
    #[serde(flatten)]
    environment: EnvironmentLines,
    source: Option<String>,
    product: String,
    before: Vec<Hook>,
    variables: String,
    command: String,
    command_text: String,
    /// The command as it was written, in which its compiler is looked for.
    written: String,
    plugins_after: Vec<Hook>,
}

#[derive(Serialize)]
struct RunContext {
    #[serde(flatten)]
    environment: EnvironmentLines,
    preparation: Vec<String>,
    before: Vec<Hook>,
    threads: u32,
    /// The arguments of `sr_prepare_ranks`, where each rank has its GPUs or cores to take.
    placing: Option<String>,
    /// Lines that choose the words with which each rank enters its container.
    container: Option<String>,
    warmup: u32,
    warmup_command: String,
    metric_files: String,
    observers_before: Vec<Hook>,
    variables: String,
    command: String,
    command_text: String,
    /// The numbers of ranks and of nodes, where each rank has a timer.
    timed_ranks: Option<String>,
    /// The numbers of ranks and of nodes, where each rank leaves its exit status in a file.
    captured_exits: Option<String>,
    has_success_codes: bool,
    plugins_after: Vec<Hook>,
    after: Vec<Hook>,
    checks: Vec<String>,
}

/// One step, with all that its plugins' templates can see.
pub struct Step<'a> {
    setting: Setting<'a>,
    pub recipe: Recipe<'a>,
    locations: Locations,
    at: &'a StepPaths<'a>,
    /// Whether the study switches the default probes off, so that nothing of ours may stand in front of its ranks.
    leaves_ranks_alone: bool,
}

impl<'a> Step<'a> {
    pub fn new(plan: &'a Plan, node: Node, at: &'a StepPaths<'a>) -> Result<Self> {
        let setting = plan.setting(node)?;
        let locations = at.locations(plan, &setting)?;
        let case = plan.case_of(&setting);
        let (recipe, leaves_ranks_alone) =
            (case.recipe(&setting, &locations)?, case.switches_default_probes_off(&setting)?);
        let mut step = Self { recipe, setting, locations, at, leaves_ranks_alone };

        // The study's own variables win over a plugin's.
        let mut added = Environment::default();
        for applied in &step.recipe.plugins {
            added.add(&applied.plugin.manifest.environment, &step.scope(applied, ""))?;
        }
        let environment = &mut step.recipe.environment;
        added.env.append(&mut environment.env);
        environment.env = added.env;
        environment.modules.append(&mut added.modules);
        if step.is_run() || step.setting.is_launched() {
            let threads = step.setting.shape.threads.to_string();
            step.recipe.environment.env.insert("OMP_NUM_THREADS".to_owned(), Some(threads));
        }
        Ok(step)
    }

    fn is_run(&self) -> bool {
        self.setting.kind() == StepKind::Run
    }

    pub fn text(&self) -> Result<Text> {
        if self.is_run() { self.text_of_run() } else { self.text_of_prerequisite() }
    }

    fn text_of_prerequisite(&self) -> Result<Text> {
        let (recipe, command) = (&self.recipe, self.command()?);
        let context = PrerequisiteContext {
            environment: EnvironmentLines::of(&recipe.environment),
            source: recipe.source.map(|source| quote(&self.at.absolute(&source.folder())).into_owned()),
            product: shell::words(&recipe.product),
            before: Hook::of_study("before", &recipe.before)
                .into_iter()
                .chain(self.hooks_before(&recipe.plugins)?)
                .collect(),
            variables: variable_names(&recipe.environment, true).join(" "),
            command: quote(&command.timed).into_owned(),
            command_text: command.noted,
            written: quote(recipe.command.trim()).into_owned(),
            plugins_after: self.hooks_after(&recipe.plugins)?,
        };
        Ok(Text { mode: Mode::Shell, body: render("prerequisite", &context)? })
    }

    /// The cheapest way to start a run, short of `Plain`. `needs_preparing` tells of work before the command.
    fn mode_of_run(&self, needs_preparing: bool) -> Mode {
        let recipe = &self.recipe;
        let written = recipe.command.trim();
        let mut around = vec![recipe.environment.setup.trim(), recipe.before.trim(), recipe.after.trim()];
        around.extend(recipe.environment.activations.iter().map(|(_, code)| code.trim()));
        let simple = Simple::of(written);
        let needs_own_pid =
            around.iter().chain([&written]).any(|code| code.contains("$$") || code.contains("PPID"));
        let stands_alone = around.iter().all(|code| code.is_empty())
            && recipe.environment.modules.is_empty()
            && recipe.plugins.is_empty();
        let is_bare = stands_alone && !recipe.is_wrapped();
        match (&simple, needs_own_pid) {
            (Some(simple), _) if is_bare && simple.hides_its_program() => Mode::MeasuredShell,
            (Some(_), false) if is_bare && !needs_preparing => Mode::Lone,
            (Some(_), false) => Mode::Fork,
            _ if is_bare => Mode::MeasuredShell,
            _ => Mode::Shell,
        }
    }

    fn text_of_run(&self) -> Result<Text> {
        let (recipe, preparation, warmup) = (&self.recipe, self.preparation(), self.setting.study.run.warmup);
        let mode = self.mode_of_run(!preparation.is_empty() || warmup > 0);
        if mode == Mode::Lone
            && let Some(body) = self.plain_call()
        {
            return Ok(Text { mode: Mode::Plain, body });
        }
        let command = self.command()?;
        let (observers, starters): (Vec<&Applied<'_>>, Vec<&Applied<'_>>) =
            recipe.plugins.iter().partition(|applied| is_observer(applied));
        let shape = self.setting.shape;
        let context = RunContext {
            environment: EnvironmentLines::of(&recipe.environment),
            preparation,
            before: Hook::of_study("before", &recipe.before)
                .into_iter()
                .chain(self.hooks_before(starters)?)
                .collect(),
            threads: shape.threads,
            placing: self.placing(),
            container: self.container_setup(),
            has_success_codes: self.setting.study.run.success_codes != [0],
            warmup,
            warmup_command: quote(&command.warm_up).into_owned(),
            metric_files: shell::words(self.setting.study.analyze.rules.iter().filter_map(Rule::own_file)),
            observers_before: self.hooks_before(observers)?,
            variables: variable_names(&recipe.environment, true).join(" "),
            command: if mode == Mode::Lone { command.timed } else { quote(&command.timed).into_owned() },
            command_text: command.noted,
            timed_ranks: command.times_ranks.then(|| format!("{} {}", shape.ranks, shape.nodes)),
            captured_exits: self.hides_exit_status().then(|| match self.setting.is_launched() {
                true => format!("{} {}", shape.ranks, shape.nodes),
                false => "1 1".to_owned(),
            }),
            plugins_after: self.hooks_after(recipe.plugins.iter().rev())?,
            after: Hook::of_study("after", &recipe.after).into_iter().collect(),
            checks: self.checks(),
        };
        Ok(Text { mode, body: render(if mode == Mode::Lone { "lone" } else { "run" }, &context)? })
    }
}

/// The variables that the study sets or, if `set` is false, those that it removes.
fn variable_names(environment: &Environment, set: bool) -> Vec<&str> {
    let from_site = environment.site_env.iter().filter(|(name, _)| !environment.env.contains_key(*name));
    from_site
        .chain(&environment.env)
        .filter(|(_, value)| value.is_some() == set)
        .map(|(name, _)| name.as_str())
        .collect()
}
