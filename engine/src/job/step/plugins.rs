//! What plugins add to a run: the words around its command, and the code before and after it.

use serde::Serialize;

use super::placing::PRELUDE_WORDS;
use super::{Step, variable_names};
use crate::error::Result;
use crate::job::quoted_code;
use crate::model::value::Value;
use crate::plan::recipe::Applied;
use crate::plugin::manifest::{Kind, Wraps};
use crate::shell::{self, Simple, quote};
use crate::spec::Scope;
use crate::spec::template::Template;

/// These words stand innermost under a profiler, and leave the program's own status in a file.
const CAPTURE_EXIT: &str = r#"bash -c '"$@"; status=$?; echo "$status" >"$0.$(</proc/sys/kernel/hostname).$$"; exit "$status"' "$sr_dir.exit""#;

/// How built-in plugins start their scripts on a rank.
pub const OWN_SCRIPT: &str = "bash -p ";

/// Code that runs before or after a step's command, as templates/hook.sh.hbs takes it.
#[derive(Serialize)]
pub struct Hook {
    phase: String,
    /// scalerun's own code, which comes first and runs in a plain shell.
    ours: String,
    /// The code of the study or of a plugin that is not built in, as one quoted word.
    theirs: Option<String>,
}

impl Hook {
    pub fn of_study(phase: &str, code: &str) -> Option<Self> {
        Some(Self { phase: phase.to_owned(), ours: String::new(), theirs: Some(quoted_code(code)?) })
    }

    /// `ours` comes before the plugin's own `code`. Returns `None` where there is nothing to run.
    fn of_plugin(applied: &Applied<'_>, mut ours: Vec<String>, code: Option<String>) -> Option<Self> {
        let mut theirs = None;
        match applied.plugin.folder {
            Some(_) => theirs = code.as_deref().and_then(quoted_code),
            None => ours.extend(code),
        }
        (!ours.is_empty() || theirs.is_some()).then(|| Self {
            phase: quote(&format!("plugin {}", applied.plugin.name)).into_owned(),
            ours: ours.join("\n"),
            theirs,
        })
    }
}

/// A command line, split around the launcher's words.
#[derive(Default)]
pub struct CommandLine {
    pub outer: String,
    pub launcher: String,
    pub inner: String,
}

impl Step<'_> {
    fn out_dir(&self, applied: &Applied<'_>) -> String {
        format!("{}/{}", self.at.absolute(self.at.dir), applied.plugin.name)
    }

    /// The names that a plugin's templates can use. `launch` is the command for a tool that starts the launcher itself.
    pub(super) fn scope<'s>(&'s self, applied: &'s Applied<'_>, launch: &'s str) -> impl Scope + 's {
        fn list(items: Vec<&str>) -> Value {
            Value::List(items.into_iter().map(Value::text).collect())
        }
        move |name: &str| {
            let program = self.recipe.program;
            Ok(Some(match name {
                "plugin_dir" => Value::text(self.at.absolute(&applied.plugin.files.folder())),
                "out_dir" => Value::text(self.out_dir(applied)),
                "launch" => Value::text(launch),
                // The ranks then bind themselves, and need the whole node to choose from.
                "bind"
                    if applied.plugin.manifest.kind == Kind::Launcher
                        && self.recipe.distribution.is_some() =>
                {
                    Value::text("none")
                }
                "rank_layout" => Value::text(match self.setting.shape {
                    shape if shape.is_even() => "even",
                    shape if shape.ranks_per_node > shape.ranks.div_ceil(shape.nodes) => "filled",
                    _ => "balanced",
                }),
                "cpus_per_rank" if applied.plugin.folder.is_none() => {
                    Value::Int(self.setting.cpus_per_rank.into())
                }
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

    pub(super) fn hooks_before<'s>(
        &self,
        plugins: impl IntoIterator<Item = &'s Applied<'s>>,
    ) -> Result<Vec<Hook>> {
        let mut hooks = Vec::new();
        for applied in plugins {
            let (manifest, mut ours) = (&applied.plugin.manifest, Vec::new());
            if is_observer(applied)
                && manifest.templates().any(|template| template.names().iter().any(|name| name == "out_dir"))
            {
                ours.push(format!("mkdir -p -- {}", quote(&self.out_dir(applied))));
            }
            if self.setting.study.site.queue.is_some()
                && let Some(check) = &manifest.node_check
            {
                ours.push(format!("sr_node_check() {{\n{}\n}}\nsr_check_node", self.fill(applied, check)?));
            }
            let code = manifest.before.as_ref().map(|code| self.fill(applied, code)).transpose()?;
            hooks.extend(Hook::of_plugin(applied, ours, code));
        }
        Ok(hooks)
    }

    pub(super) fn hooks_after<'s>(
        &self,
        plugins: impl IntoIterator<Item = &'s Applied<'s>>,
    ) -> Result<Vec<Hook>> {
        let mut hooks = Vec::new();
        for applied in plugins {
            if let Some(code) = &applied.plugin.manifest.after {
                hooks.extend(Hook::of_plugin(applied, Vec::new(), Some(self.fill(applied, code)?)));
            }
        }
        Ok(hooks)
    }

    /// The words come in this order: launcher, prefix, prelude, wrappers, probes, profiler, program. A warm-up is not
    /// `observed`, and so has no probes or profiler.
    pub(super) fn line(&self, program: &Simple<'_>, observed: bool) -> Result<CommandLine> {
        let mut line = CommandLine::default();
        let add = |words: &mut String, more: &str| {
            if !more.is_empty() {
                words.extend([more, " "]);
            }
        };
        add(
            &mut line.inner,
            &Simple::of(&self.recipe.prefix)
                .map(|prefix| prefix.as_arguments())
                .unwrap_or_else(|| self.recipe.prefix.clone()),
        );
        let mut has_prelude = false;
        for applied in self.recipe.plugins.iter().filter(|applied| observed || !is_observer(applied)) {
            let manifest = &applied.plugin.manifest;
            let Some(command) = &manifest.command else { continue };
            if !has_prelude && self.gets_prelude(applied) {
                has_prelude = true;
                let words = self.fill(applied, command)?;
                // The clock is running, so a script of ours goes on in the prelude's bash rather than start another.
                match words.strip_prefix(OWN_SCRIPT).filter(|_| applied.plugin.folder.is_none()) {
                    Some(script) => add(&mut line.inner, &format!("{PRELUDE_WORDS}. {script}")),
                    None => add(&mut line.inner, &format!("{PRELUDE_WORDS}{words}")),
                }
                continue;
            }
            match (manifest.kind, manifest.wraps) {
                (Kind::Launcher, _) => {
                    add(&mut line.launcher, &self.fill(applied, command)?);
                    add(&mut line.launcher, self.placing().map_or("", |_| r#""${sr_placer[@]}""#));
                }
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
        // Probes and timers stay outside, so the image needs neither bash nor their files.
        add(&mut line.inner, self.recipe.container.as_ref().map_or("", |_| r#""${sr_container[@]}""#));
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

    pub(super) fn hides_exit_status(&self) -> bool {
        self.recipe.plugins.iter().any(|applied| {
            applied.plugin.manifest.command.is_some() && !applied.plugin.manifest.passes_exit_status
        })
    }
}

pub fn is_observer(applied: &Applied<'_>) -> bool {
    matches!(applied.plugin.manifest.kind, Kind::Probe | Kind::Profiler)
}
