//! The bash that a site executes, rendered from the templates. Pure: paths are arguments.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use handlebars::Handlebars;
use serde::Serialize;

use self::step::plugins::Hook;
use crate::error::{Error, Result};
use crate::model::files::Search;
use crate::plan::setting::Environment;
use crate::shell::{self, quote};

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../../templates/", $name))
    };
}

pub mod journal;
pub mod script;
pub mod step;
pub mod timer;

pub const MODULE_FUNCTIONS: &str = template!("job/modules.sh");
pub const CONTAINER_FUNCTIONS: &str = template!("job/container.sh");
pub const STAMP_FUNCTION: &str = template!("job/stamp.sh");
const STEP_FUNCTIONS: &str = concat!(
    template!("job/shell.sh"),
    "\n",
    template!("job/scheduler.sh"),
    "\n",
    template!("job/clock.sh"),
    "\n",
    template!("job/modules.sh"),
    "\n",
    template!("job/stamp.sh"),
    "\n",
    template!("job/step.sh"),
    "\n",
    template!("job/build.sh"),
    "\n",
    template!("job/nodes.sh"),
    "\n",
    template!("job/container.sh"),
    "\n",
    template!("job/placement.sh"),
    "\n",
    template!("job/launch.sh")
);
const PACK_FUNCTIONS: &str = concat!(
    template!("job/processes.sh"),
    "\n",
    template!("job/timer.sh"),
    "\n",
    template!("job/watchdog.sh"),
    "\n",
    template!("job/plain.sh"),
    "\n",
    template!("job/lane.sh"),
    "\n",
    template!("job/pack.sh")
);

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
        ("prerequisite", template!("prerequisite.sh.hbs")),
        ("run", template!("run.sh.hbs")),
        ("lone", template!("lone.sh.hbs")),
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

#[derive(Serialize)]
struct EnvironmentLines {
    /// As one quoted word.
    setup: Option<String>,
    site_env: Vec<String>,
    modules: String,
    site_modules: usize,
    activations: Vec<Hook>,
    env: Vec<String>,
}

impl EnvironmentLines {
    fn of(environment: &Environment) -> Self {
        Self {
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
pub fn search_path(search: &Search) -> String {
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
    let library = format!("{STEP_FUNCTIONS}\n{scheduler}");
    render("replay", &serde_json::json!({ "dir": quote(dir), "library": library, "body": body }))
}

/// Bash that runs `code` in a step's environment, outside any job and with nothing recorded.
pub fn in_environment(environment: &Environment, code: &str) -> Result<String> {
    let mut context = serde_json::json!(EnvironmentLines::of(environment));
    (context["library"], context["code"]) = (STEP_FUNCTIONS.into(), code.into());
    render("check", &context)
}
