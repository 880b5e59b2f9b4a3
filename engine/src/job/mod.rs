//! The bash that a site executes, rendered from the templates. Nothing here touches a file: paths come as arguments.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use handlebars::Handlebars;
use serde::Serialize;

use self::step::plugins::Hook;
use crate::error::{Error, Result};
use crate::model::files::PathLookup;
use crate::plan::setting::Environment;
use crate::plan::variables::{GPU_LISTS, THREAD_COUNTS, THREAD_LIMITS, TUNING_PREFIXES};
use crate::plugin::launchers;
use crate::shell::{self, quote};

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../../templates/", $name))
    };
}

/// Several templates in a row, with an empty line after each.
macro_rules! templates {
    ($($name:literal),*) => {
        concat!($(template!($name), "\n"),*)
    };
}

pub mod journal;
pub mod script;
pub mod step;
pub mod timer;

pub const MODULE_FUNCTIONS: &str = template!("job/modules.sh");
pub const STAMP_FUNCTIONS: &str = template!("job/stamp.sh");
/// What a step's text calls, in a job or outside one.
const STEP_FUNCTIONS: &str = templates!(
    "job/shell.sh",
    "job/scheduler.sh",
    "job/compile.sh",
    "job/clock.sh",
    "job/fallback.sh",
    "job/modules.sh",
    "job/stamp.sh",
    "job/step.sh",
    "job/used.sh",
    "job/build.sh",
    "job/prepared.sh",
    "job/nodes.sh",
    "job/container.sh",
    "job/rank.sh",
    "job/gpus.sh",
    "job/placement.sh",
    "job/launch.sh"
);
/// What a job needs beside those, to execute a table of steps.
const PACK_FUNCTIONS: &str = templates!("job/processes.sh", "job/lane.sh", "job/pack.sh");

/// The functions that steps call, and the lists that those take from the engine. `sr_watched` has the variables that the
/// program must get unchanged.
fn step_library() -> String {
    let by_prefix = TUNING_PREFIXES.iter().map(|prefix| format!("\"${{!{prefix}@}}\""));
    let has_no_prefix = |name: &&&str| !TUNING_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    let by_name = THREAD_COUNTS.iter().chain(&THREAD_LIMITS).filter(has_no_prefix);
    let tuning = Vec::from_iter(by_prefix.chain(by_name.map(|name| format!("${{{name}+\"{name}\"}}"))));
    format!(
        "{STEP_FUNCTIONS}sr_find_tuning() {{ sr_tuning=({}); }}\n\
         sr_thread_counts=' {} '\nsr_thread_limits=' {} '\nsr_watched=OMP_NUM_THREADS,{}\nsr_gpu_variables=({})\nsr_helpers={}\n\n",
        tuning.join(" "),
        THREAD_COUNTS.join(" "),
        THREAD_LIMITS.join(" "),
        THREAD_COUNTS.join(","),
        GPU_LISTS.join(" "),
        quote(&format!(" {} ", launchers::KNOWN.helpers.join(" "))),
    )
}

/// Nothing is escaped here: what goes into a template is already shell text.
fn engine() -> Handlebars<'static> {
    let mut engine = Handlebars::new();
    engine.set_strict_mode(true);
    engine.register_escape_fn(handlebars::no_escape);
    engine
}

static ENGINE: LazyLock<Result<Handlebars<'static>, String>> = LazyLock::new(|| {
    let mut engine = engine();
    let templates = [
        ("job", template!("job.sh.hbs")),
        ("environment", template!("environment.sh.hbs")),
        ("hook", template!("hook.sh.hbs")),
        ("step", template!("step.sh.hbs")),
        ("check", template!("check.sh.hbs")),
        ("replay", template!("replay.sh.hbs")),
    ];
    templates
        .into_iter()
        .try_for_each(|(name, text)| engine.register_template_string(name, text))
        .map_err(|cause| cause.to_string())?;
    Ok(engine)
});

fn render(name: &str, context: &impl Serialize) -> Result<String> {
    let rendered = ENGINE
        .as_ref()
        .map_err(String::clone)
        .and_then(|engine| engine.render(name, context).map_err(|cause| cause.to_string()));
    rendered.map_err(|cause| Error::input(format!("cannot render the {name} script: {cause}")))
}

/// The values for templates/environment.sh.hbs.
#[derive(Serialize)]
struct EnvironmentLines {
    /// Whether code of the user's runs before or after the command.
    has_hooks: bool,
    /// The site's `setup`, as one quoted word.
    setup: Option<String>,
    site_env: Vec<String>,
    modules: String,
    /// How many of the modules, from the first, are the site's.
    site_modules: usize,
    activations: Vec<Hook>,
    /// The number of threads that libraries are told, where the step has one.
    thread_count: Option<u32>,
    env: Vec<String>,
    /// Whether bash itself heeds one of the variables in `env`.
    env_alters_bash: bool,
}

impl EnvironmentLines {
    fn of(environment: &Environment) -> Self {
        const OF_BASH: [&str; 6] =
            ["EXECIGNORE", "GLOBIGNORE", "IFS", "PATH", "POSIXLY_CORRECT", "SHELLOPTS"];
        let is_of_bash = |name: &String| name.starts_with("BASH") || OF_BASH.contains(&name.as_str());
        Self {
            has_hooks: !environment.setup.trim().is_empty() || !environment.activations.is_empty(),
            thread_count: None,
            env_alters_bash: environment.env.keys().any(is_of_bash),
            setup: quoted_code(&environment.setup),
            site_env: exports(&environment.site_env),
            modules: shell::words(&environment.modules),
            site_modules: environment.site_modules,
            activations: Vec::from_iter(
                environment.activations.iter().filter_map(|(name, code)| {
                    Hook::of_study(&quote(&format!("the activate of {name}")), code)
                }),
            ),
            env: exports(&environment.env),
        }
    }
}

fn quoted_code(code: &str) -> Option<String> {
    Some(code.trim()).filter(|code| !code.is_empty()).map(|code| quote(code).into_owned())
}

fn exports(variables: &BTreeMap<String, Option<String>>) -> Vec<String> {
    let line = |(name, value): (&String, &Option<String>)| match value {
        Some(value) => format!("export {name}={}", quote(value)),
        None => format!("unset {name}"),
    };
    variables.iter().map(line).collect()
}

/// Bash that gives a shell the `PATH` that a run would have. It needs `MODULE_FUNCTIONS`.
pub fn search_path(search: &PathLookup) -> String {
    let mut lines = vec!["sr_offer_module".to_owned(), search.setup.clone()];
    lines.extend(exports(&search.site_env));
    if !search.modules.is_empty() {
        lines.push(format!("sr_load_modules {} || exit", shell::words(&search.modules)));
    }
    lines.extend(search.path.iter().map(|path| format!("PATH={}", quote(path))));
    lines.join("\n") + "\n"
}

/// A script that needs no job around it, and runs `body` in `dir`. `scheduler` is the scheduler's part of a job.
pub fn replay(dir: &str, body: &str, scheduler: &str) -> Result<String> {
    let library = step_library() + scheduler;
    render("replay", &serde_json::json!({ "dir": quote(dir), "library": library, "body": body }))
}

/// Bash that runs `code` in a step's environment, outside any job and with nothing recorded.
pub fn in_environment(environment: &Environment, code: &str) -> Result<String> {
    let mut context = serde_json::json!(EnvironmentLines::of(environment));
    context["library"] = step_library().into();
    context["code"] = code.into();
    render("check", &context)
}
