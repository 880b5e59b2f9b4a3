//! The text of one step, as a job evaluates it.

mod command;
mod container;
mod folder;
mod placing;
pub(super) mod plugins;

use std::collections::BTreeSet;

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
use crate::readings::extract::files::is_glob;
use crate::shell::{self, quote};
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

pub fn text(plan: &Plan, node: Node, at: &StepPaths<'_>) -> Result<String> {
    Step::new(plan, node, at)?.text()
}

/// The values for templates/step.sh.hbs.
#[derive(Serialize)]
struct Context {
    #[serde(flatten)]
    environment: EnvironmentLines,
    is_prerequisite: bool,
    needs_own_shell: bool,
    /// Whether the step is nothing but code that the shell runs, so that the shell's memory is the command's.
    is_bare_code: bool,
    folders_read: Option<String>,
    /// The prepared folders and the build that a run must leave as it found them.
    prepared: String,
    /// Lines that furnish the step's folder.
    preparation: Vec<String>,
    before: Vec<Hook>,
    /// Lines that choose the words with which each rank starts.
    launch_setup: Vec<String>,
    /// The arguments of `sr_warm_up`.
    warmup: Option<String>,
    observers_before: Vec<Hook>,
    variables: String,
    command: String,
    command_note: String,
    /// The command as it was written, in which a build's compiler is looked for.
    written: String,
    /// The numbers of ranks and of nodes, where each rank has a timer.
    timed_ranks: Option<String>,
    /// The numbers of ranks and of nodes, where each rank leaves its exit status in a file.
    captured_exits: Option<String>,
    has_success_codes: bool,
    plugins_after: Vec<Hook>,
    after: Vec<Hook>,
    checks: Vec<String>,
    product: String,
    /// Whether the step's text has nothing to do after the command.
    ends_with_command: bool,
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

    /// The code that the user wrote to run around the command, that of the user's own plugins included.
    fn hook_code(&self) -> impl Iterator<Item = &str> {
        let Recipe { environment, before, after, plugins, .. } = &self.recipe;
        let own_plugins = plugins.iter().filter(|applied| applied.plugin.folder.is_some());
        [&environment.setup, before, after]
            .into_iter()
            .chain(environment.activations.iter().map(|(_, code)| code))
            .map(String::as_str)
            .chain(
                own_plugins
                    .flat_map(|applied| applied.plugin.manifest.templates())
                    .map(|code| code.place.text()),
            )
            .filter(|code| !code.trim().is_empty())
    }

    pub fn text(&self) -> Result<String> {
        let recipe = &self.recipe;
        let run = &self.setting.study.run;
        let shape = self.setting.shape;
        let is_run = self.is_run();
        let command = self.command()?;
        let (observers, starters): (Vec<&Applied<'_>>, Vec<&Applied<'_>>) =
            recipe.plugins.iter().partition(|applied| is_observer(applied));
        let has_hooks = self.hook_code().next().is_some();
        let needs_own_shell = self.hook_code().chain([recipe.command.as_str()]).any(shell::may_use_its_pid);
        let has_success_codes = is_run && run.success_codes != [0];
        let mut checks = self.checks();
        let globs: BTreeSet<&str> = self
            .setting
            .study
            .analyze
            .rules
            .iter()
            .filter_map(Rule::own_file)
            .filter(|file| is_glob(file))
            .collect();
        checks.extend(
            (is_run && !globs.is_empty()).then(|| format!("sr_count_matches {}", shell::words(globs))),
        );
        let prepared = shell::words(self.named_prerequisites());
        let is_alone = is_run && !has_hooks && recipe.plugins.is_empty();
        let context = Context {
            environment: EnvironmentLines {
                has_hooks,
                thread_count: (is_run || self.setting.is_launched()).then_some(shape.threads),
                ..EnvironmentLines::of(&recipe.environment)
            },
            is_prerequisite: !is_run,
            needs_own_shell,
            is_bare_code: is_alone && command.is_code,
            ends_with_command: is_run
                && recipe.plugins.is_empty()
                && recipe.after.trim().is_empty()
                && !needs_own_shell
                && !has_success_codes
                && checks.is_empty()
                && prepared.is_empty(),
            prepared,
            folders_read: self.folders_read(),
            preparation: if is_run {
                self.preparation()
            } else {
                self.copy_of_source().into_iter().chain(self.taking_of_gpus()).collect()
            },
            before: Hook::of_study("before", &recipe.before)
                .into_iter()
                .chain(self.hooks_before(starters)?)
                .collect(),
            launch_setup: self.launch_setup(),
            warmup: (is_run && run.warmup > 0).then(|| {
                format!("{} {} {}", run.warmup, quote(&command.warm_up), shell::words(&run.kept_from_warmup))
            }),
            observers_before: self.hooks_before(observers)?,
            variables: variable_names(&recipe.environment, true).join(" "),
            command: quote(&command.timed).into_owned(),
            command_note: command.noted,
            written: quote(recipe.command.trim()).into_owned(),
            timed_ranks: command.times_ranks.then(|| format!("{} {}", shape.ranks, shape.nodes)),
            captured_exits: self.hides_exit_status().then(|| match self.setting.is_launched() {
                true => format!("{} {}", shape.ranks, shape.nodes),
                false => "1 1".to_owned(),
            }),
            has_success_codes,
            plugins_after: self.hooks_after(recipe.plugins.iter().rev())?,
            after: Hook::of_study("after", &recipe.after).into_iter().collect(),
            checks,
            product: shell::words(&recipe.product),
        };
        render("step", &context)
    }

    /// The folders into which a run may write: its build's, and the prepared ones that it names.
    fn named_prerequisites(&self) -> Vec<&String> {
        let Recipe { environment, command, before, after, prefix, decks, .. } = &self.recipe;
        let mut texts = vec![command, before, after, prefix];
        texts.extend(decks.values().chain(environment.env.values().flatten()));
        texts.extend(environment.activations.iter().map(|(_, code)| code));
        // Quoting may have changed the rest of a path, but not its end, which is ours.
        let is_named = |folder: &&String| {
            let own_end = folder.strip_prefix(self.at.root).unwrap_or(folder);
            texts.iter().any(|text| text.contains(own_end))
        };
        let prepared = self.locations.prepared.iter().map(|(_, folder)| folder).filter(is_named);
        prepared.chain(&self.locations.build_dir).filter(|_| self.is_run()).collect()
    }

    fn copy_of_source(&self) -> Option<String> {
        let source = self.at.absolute(&self.recipe.source?.folder());
        Some(format!("sr_copy_source {}", shell::words([&source].into_iter().chain(&self.recipe.product))))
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
