//! The text of one build or run.

mod folder;

use serde::Serialize;

use super::{EnvironmentLines, render};
use crate::error::Result;
use crate::plan::Plan;
use crate::plan::recipe::{Applied, Recipe};
use crate::plan::setting::{Environment, Locations, Setting};
use crate::plugin::manifest::{Kind, Wraps};
use crate::shell::{self, Simple, quote};
use crate::snapshot::Program;
use crate::spec::Scope;
use crate::spec::template::Template;
use crate::value::Value;

/// Stands innermost under a profiler, and leaves the program's own status in a file.
const CAPTURE_EXIT: &str = r#"bash -c '"$@"; status=$?; echo "$status" >"$0.$(</proc/sys/kernel/hostname).$$"; exit "$status"' "$sr_dir.exit""#;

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
    Fork,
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
struct Hook {
    phase: String,
    code: String,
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
    /// It cannot end or change the step's shell, so it needs no subshell inside the timed part.
    is_one_program: bool,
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

/// A command line, split around the launcher's words.
#[derive(Default)]
struct Line {
    outer: String,
    launcher: String,
    inner: String,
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

    fn out_dir(&self, applied: &Applied<'_>) -> String {
        format!("{}/{}", self.at.absolute(self.at.dir), applied.plugin.name)
    }

    fn scope<'s>(&'s self, applied: &'s Applied<'_>, launch: &'s str) -> impl Scope + 's {
        fn list(items: Vec<&str>) -> Value {
            Value::List(items.into_iter().map(Value::text).collect())
        }
        move |name: &str| {
            let program = self.recipe.program;
            Ok(Some(match name {
                "plugin_dir" => Value::text(self.at.absolute(&applied.plugin.files.folder())),
                "out_dir" => Value::text(self.out_dir(applied)),
                "launch" => Value::text(launch),
                "launcher_args" => Value::text(&self.recipe.launcher_args),
                "command_words" => {
                    let words = shlex::split(&self.recipe.command).unwrap_or_default();
                    list(words.iter().map(String::as_str).collect())
                }
                "variables" => list(variable_names(&self.recipe.environment, true)),
                "unset_variables" => list(variable_names(&self.recipe.environment, false)),
                "libraries" => {
                    let files = program.iter().flat_map(|program| {
                        program.files.entries.iter().filter(|entry| entry.path != program.name)
                    });
                    list(
                        files
                            .filter(|entry| entry.digest().is_some())
                            .map(|entry| entry.path.as_str())
                            .collect(),
                    )
                }
                "program" => {
                    let words = shlex::split(&self.recipe.command).unwrap_or_default();
                    let is_preamble = |word: &&String| {
                        ["exec", "env"].contains(&word.as_str()) || shell::is_assignment(word)
                    };
                    Value::text(words.iter().find(|word| !is_preamble(word)).map_or("", String::as_str))
                }
                "binary" | "build_dir" => {
                    self.setting.located(&self.locations).get(name)?.unwrap_or(Value::Unset)
                }
                _ => match name.strip_prefix("options.") {
                    Some(option) => return Ok(applied.options.get(option).cloned()),
                    None => return self.setting.located(&self.locations).get(name),
                },
            }))
        }
    }

    pub fn fill(&self, applied: &Applied<'_>, template: &Template) -> Result<String> {
        Ok(template.shell(&self.scope(applied, ""))?.trim().to_owned())
    }

    fn hooks<'s>(&self, plugins: impl Iterator<Item = &'s Applied<'s>>, after: bool) -> Result<Vec<Hook>> {
        let mut hooks = Vec::new();
        for applied in plugins {
            let manifest = &applied.plugin.manifest;
            let mut code = Vec::new();
            if !after
                && is_observer(applied)
                && manifest.templates().any(|template| template.names().iter().any(|name| name == "out_dir"))
            {
                code.push(format!("mkdir -p -- {}", quote(&self.out_dir(applied))));
            }
            if let Some(check) =
                manifest.node_check.as_ref().filter(|_| !after && self.setting.study.site.slurm.is_some())
            {
                code.push(format!("sr_node_check() {{\n{}\n}}\nsr_check_node", self.fill(applied, check)?));
            }
            code.extend(
                if after { &manifest.after } else { &manifest.before }
                    .as_ref()
                    .map(|hook| self.fill(applied, hook))
                    .transpose()?,
            );
            if !code.is_empty() {
                hooks.push(Hook {
                    phase: quote(&format!("plugin {}", applied.plugin.name)).into_owned(),
                    code: code.join("\n"),
                });
            }
        }
        Ok(hooks)
    }

    /// Launcher, prefix, wrappers, probes, profiler, program. A warm-up goes unobserved.
    fn line(&self, program: &Simple<'_>, observed: bool) -> Result<Line> {
        let mut line = Line::default();
        let add = |words: &mut String, more: &str| {
            words.extend([more, " "].into_iter().filter(|_| !more.is_empty()))
        };
        add(
            &mut line.inner,
            &Simple::of(&self.recipe.prefix)
                .map(|prefix| prefix.as_arguments())
                .unwrap_or_else(|| self.recipe.prefix.clone()),
        );
        for applied in self.recipe.plugins.iter().filter(|applied| observed || !is_observer(applied)) {
            let manifest = &applied.plugin.manifest;
            let Some(command) = &manifest.command else { continue };
            match (manifest.kind, manifest.wraps) {
                (Kind::Launcher, _) => add(&mut line.launcher, &self.fill(applied, command)?),
                (_, Wraps::Rank) => add(&mut line.inner, &self.fill(applied, command)?),
                (_, Wraps::Launcher) => add(&mut line.outer, &self.fill(applied, command)?),
                (_, Wraps::LauncherArgument) => {
                    let launch = std::mem::take(&mut line.launcher) + &std::mem::take(&mut line.inner);
                    add(&mut line.outer, self.around_launcher(applied, command, launch.trim())?.trim());
                }
            }
        }
        if observed && self.hides_exit_status() {
            add(&mut line.inner, CAPTURE_EXIT);
        }
        line.inner.push_str(&program.as_arguments());
        Ok(line)
    }

    /// `launch` is text for another shell, so what only this one can expand is expanded as the command starts.
    fn around_launcher(&self, applied: &Applied<'_>, command: &Template, launch: &str) -> Result<String> {
        const STAND_IN: &str = "$sr_launch";
        if !launch.contains(['$', '`']) {
            return command.shell(&self.scope(applied, launch));
        }
        let expansion = format!("$(sr_words {launch})");
        // Its `$` comes out escaped if it stood in double quotes, and otherwise in single ones.
        let text = command.shell(&self.scope(applied, STAND_IN))?;
        let parts = text
            .split(&format!("\\{STAND_IN}"))
            .map(|part| part.replace(STAND_IN, &format!("'\"{expansion}\"'")))
            .collect::<Vec<_>>();
        Ok(parts.join(&expansion))
    }

    fn hides_exit_status(&self) -> bool {
        self.recipe.plugins.iter().any(|applied| {
            applied.plugin.manifest.command.is_some() && !applied.plugin.manifest.passes_exit_status
        })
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
        let mode = match (&simple, needs_own_pid) {
            (Some(_), false) => Mode::Fork,
            _ if stands_alone && !recipe.is_wrapped() => Mode::MeasuredShell,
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
                    .map(|simple| format!("\"${{sr_rss[@]}}\" {}", simple.text));
                (measured.unwrap_or_else(|| plain.clone()), plain, format!("'' {}", quote(written)))
            }
        };
        let (observers, starters): (Vec<&Applied<'_>>, Vec<&Applied<'_>>) =
            recipe.plugins.iter().partition(|applied| is_observer(applied));
        let own_before = (!recipe.before.trim().is_empty())
            .then(|| Hook { phase: "before".to_owned(), code: recipe.before.trim().to_owned() });
        let context = RunContext {
            environment: EnvironmentLines::of(&recipe.environment),
            preparation: self.preparation(),
            before: own_before.into_iter().chain(self.hooks(starters.into_iter(), false)?).collect(),
            threads: self.setting.shape.threads,
            warmup: self.setting.study.run.warmup,
            observers_before: self.hooks(observers.into_iter(), false)?,
            variables: variable_names(&recipe.environment, true)
                .into_iter()
                .filter(|name| *name != "OMP_NUM_THREADS")
                .collect::<Vec<_>>()
                .join(" "),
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
            is_one_program: simple
                .as_ref()
                .is_some_and(|simple| recipe.is_wrapped() || simple.starts_a_program()),
            maybe_function: simple
                .as_ref()
                .map(|simple| simple.first_word)
                .filter(|word| !stands_alone && shell::quote(word) == *word && !word.starts_with('-')),
            metric_files: shell::words(
                self.setting
                    .study
                    .analyze
                    .rules
                    .iter()
                    .map(|rule| &rule.file)
                    .filter(|file| !["stdout", "stderr"].contains(&file.as_str())),
            ),
            command_text,
        };
        Ok(Text { mode, body: render("run", &context)? })
    }
}

fn is_observer(applied: &Applied<'_>) -> bool {
    matches!(applied.plugin.manifest.kind, Kind::Probe | Kind::Profiler)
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
