//! What can be found out before anything is written or queued.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use base64::Engine;

use crate::decide::packing;
use crate::decide::ready::Due;
use crate::error::{Error, Place, Result};
use crate::job;
use crate::job::step::{Step, StepPaths};
use crate::model::allocation::{Allocation, Limits};
use crate::model::files::{Entry, Origin};
use crate::model::graph::Node;
use crate::plan::Plan;
use crate::plan::advice::Surroundings;
use crate::plan::case::Case;
use crate::plan::recipe::Recipe;
use crate::plugin::Plugin;
use crate::plugin::manifest::Manifest;
use crate::scheduler;
use crate::shell::commands::commands;
use crate::spec::Study;
use crate::spec::template::Template;
use crate::transport::{Exchange, Script, Site, Transport};

/// Keeps the wait short in a study whose every point has its own modules.
const MAX_CHECKS: usize = 40;
const SYNTAX_FUNCTIONS: &str = include_str!("../../../templates/site/syntax.sh");
const CHECK_FUNCTIONS: &str = include_str!("../../../templates/site/plugins.sh");
/// Stands for the folder of a step that has not been made yet.
const UNMADE: &str = "unbuilt";
/// The status of `sr_check_syntax` where bash is too old to judge the code.
const BASH_IS_TOO_OLD: i32 = 3;

/// Renders one step of each kind with real paths, where keys have stand-ins, and has bash read the user's code.
pub async fn check_scripts(plan: &Plan, site: &Site, spec_dir: &Path) -> Result<()> {
    for (case, points) in plan.ranges() {
        check_scripts_of(plan, case, points.start, site, spec_dir).await?;
    }
    Ok(())
}

async fn check_scripts_of(
    plan: &Plan,
    case: &Case,
    first_point: u32,
    site: &Site,
    spec_dir: &Path,
) -> Result<()> {
    let root = site.campaign_dir.to_string_lossy();
    let at = StepPaths {
        root: if site.is_in_campaign_dir() { &root } else { "/site" },
        dir: "runs/0",
        dir_of: &|_| "builds/0".to_owned(),
        repeat: 1,
        is_intact: &|_| true,
    };
    let run = Step::new(plan, Node::Point(first_point), &at)?;
    run.text()?;
    let (study, recipe) = (&case.study, &run.recipe);
    check_program(study, recipe, spec_dir)?;
    let mut code = vec![(recipe.command.clone(), &study.run.step.command.place)];
    code.extend(study.run.before.iter().map(|before| (recipe.before.clone(), &before.place)));
    code.extend(study.run.after.iter().map(|after| (recipe.after.clone(), &after.place)));
    code.extend(study.site.setup.first().map(|setup| (recipe.environment.setup.clone(), &setup.place)));
    for definition in &study.definitions.0 {
        let graph = &case.graph;
        let Some(first) =
            graph.prerequisite_indices().find(|index| graph.prerequisite(*index).name == definition.name)
        else {
            continue;
        };
        let step = Step::new(plan, Node::Prerequisite(plan.shared_index(case, first)), &at)?;
        step.text()?;
        code.extend(definition.before.iter().map(|before| (step.recipe.before.clone(), &before.place)));
        code.push((step.recipe.command, &definition.step.command.place));
        if let Some(activate) = &definition.activate {
            let setting = case.prerequisite(first)?;
            code.push((
                activate.shell(&setting.located(&case.symbolic_locations(&setting)))?,
                &activate.place,
            ));
        }
    }
    if plan.header.is_some() {
        scheduler::of(plan)?.header(&Allocation::default(), plan.header.as_ref())?;
    }
    for (text, place) in code.into_iter().filter(|(text, _)| !text.trim().is_empty()) {
        check_syntax(&text, place, site).await?;
    }
    Ok(())
}

/// Refuses a `./program` that is beside the spec, where nothing could bring it into the run's folder.
fn check_program(study: &Study, recipe: &Recipe, spec_dir: &Path) -> Result<()> {
    let code = commands(&format!("{}\n{}", recipe.before, recipe.command));
    let mut calls = code.iter().filter_map(|call| {
        let words = call.words.iter().map(|word| word.as_ref().map_or("?", |word| word.text()));
        Some(Vec::from_iter(words.skip_while(|word| crate::shell::is_assignment(word))))
            .filter(|words| !words.is_empty())
    });
    let brings_no_program = |words: &Vec<&str>| {
        ["export", "module", "ulimit", "set", "unset", "echo", "mkdir", "rm"].contains(&words[0])
    };
    let Some(words) = calls.find(|words| !brings_no_program(words)) else { return Ok(()) };
    let starts_another =
        ["time", "exec", "env", "mpirun", "mpiexec", "srun", "numactl", "taskset"].contains(&words[0]);
    let program =
        words.iter().take(if starts_another { words.len() } else { 1 }).find(|word| word.contains('/'));
    let Some(program) = program.filter(|word| !word.starts_with('/') && spec_dir.join(word).is_file()) else {
        return Ok(());
    };
    let path = Path::new(program.trim_start_matches("./"));
    let mut placed = recipe.inputs.iter().flat_map(|input| &input.paths).chain(recipe.decks.keys());
    if placed.any(|own| path.starts_with(own.trim_start_matches("./")))
        || !recipe.environment.activations.is_empty()
    {
        return Ok(());
    }
    let quoted = serde_json::json!(program);
    let remedy = match recipe.program.is_some() || study.build().is_some() {
        true => format!(
            "write {{{{binary}}}} in its place if it is that program, and otherwise add {quoted} to `inputs` in [run]"
        ),
        false => format!("add binary = {quoted} to [run], and write {{{{binary}}}} in its place"),
    };
    let place = study.run.step.command.place.narrowed(program);
    Err(place.error(format!("a run starts in an empty folder, which does not have {program}")).help(remedy))
}

async fn check_syntax(code: &str, place: &Place, site: &Site) -> Result<()> {
    let mut script = Script::new(&[SYNTAX_FUNCTIONS]);
    script.add_private("sr_check_syntax", [code]);
    let mut reply =
        Transport::Local.exchange(Exchange { script: script.text(), ..Exchange::default() }).await?;
    // The code is meant for the site's bash. If that is out of reach too, the step itself will tell.
    if reply.status == BASH_IS_TOO_OLD && !site.transport.is_local() {
        reply = site.run("check the study's bash", &script).await.unwrap_or(reply);
    }
    if reply.status == 1 && reply.stderr.contains("line ") {
        return Err(place.error(crate::shell::bash::syntax_error(&reply.stderr)));
    }
    Ok(())
}

/// What is odd about a study without being wrong.
pub fn advice(plan: &Plan, site: &Site, has_campaign: bool) -> Result<Vec<String>> {
    let mut surroundings = Surroundings { is_known: has_campaign, ..Surroundings::default() };
    if site.transport.is_local() {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        surroundings.variables = std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        if plan.study.site.queue.is_none() {
            surroundings.cpus = std::thread::available_parallelism().ok().map(|cpus| cpus.get() as u64);
        }
    }
    plan.advice(&surroundings)
}

pub struct PluginCheck {
    pub plugin: String,
    /// What it said if it failed, which should be the remedy.
    pub complaint: Option<String>,
    /// What it said if it passed, such as which counters will be absent.
    pub remark: Option<String>,
    /// It is false if the run's own `before`, the steps that it needs or its nodes may supply what the check missed.
    pub is_conclusive: bool,
}

/// A plugin's checks, each with whether it is about the nodes where runs execute.
fn checks(manifest: &Manifest) -> impl Iterator<Item = (&Template, bool)> {
    manifest
        .check
        .iter()
        .map(|check| (check, false))
        .chain(manifest.node_check.iter().map(|check| (check, true)))
}

/// Runs the `check` of each plugin that `points` use, in their environment on the site, in one command.
pub async fn check_plugins(
    plan: &Plan,
    site: &Site,
    points: impl IntoIterator<Item = u32>,
) -> Result<Vec<PluginCheck>> {
    let root = format!("/tmp/scalerun-check-{:016x}", rand::random::<u64>());
    let at = StepPaths {
        root: &root,
        dir: "run",
        dir_of: &|_| UNMADE.to_owned(),
        repeat: 1,
        is_intact: &|_| false,
    };
    // A check is run once for all points that give it the same code and environment.
    let mut wanted = BTreeMap::new();
    for point in points {
        let setting = plan.point(point)?;
        if wanted.len() >= MAX_CHECKS
            || plan
                .case_of(&setting)
                .plugins_of(&setting)?
                .iter()
                .all(|applied| checks(&applied.plugin.manifest).next().is_none())
        {
            continue;
        }
        let mut run = Step::new(plan, Node::Point(point), &at)?;
        // Nothing has been prepared yet, so there is nothing to activate.
        let lacks_activations = !std::mem::take(&mut run.recipe.environment.activations).is_empty();
        let environment = &run.recipe.environment;
        for (applied, (check, is_for_nodes)) in run
            .recipe
            .plugins
            .iter()
            .flat_map(|applied| checks(&applied.plugin.manifest).map(move |check| (applied, check)))
        {
            let code = run.fill(applied, check)?;
            let key = (
                applied.plugin.name.clone(),
                code.clone(),
                environment.setup.clone(),
                environment.modules.clone(),
                environment.env.get("PATH").cloned(),
            );
            if let std::collections::btree_map::Entry::Vacant(entry) = wanted.entry(key) {
                let script = job::in_environment(environment, &code)?;
                let needs_unmade_step =
                    format!("{code}{:?}", environment.env.get("PATH")).contains(&format!("/{UNMADE}"));
                let is_for_other_nodes = is_for_nodes && plan.study.site.queue.is_some();
                let is_conclusive = run.recipe.before.is_empty()
                    && !(lacks_activations || is_for_other_nodes || needs_unmade_step);
                entry.insert((script, is_conclusive));
            }
        }
    }
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let mut script = Script::new(&[CHECK_FUNCTIONS]).call("sr_begin_checks", [&root]);
    let names: BTreeSet<&String> = wanted.keys().map(|key| &key.0).collect();
    let plugins = plan.plugins();
    for plugin in names.into_iter().filter_map(|name| plugins.get(name.as_str())) {
        for entry in plugin.files.entries.iter().filter(|entry| entry.digest().is_some()) {
            let path = format!("{root}/{}/{}", plugin.files.folder(), entry.path);
            script.add_private(
                "sr_install",
                [path, base64::prelude::BASE64_STANDARD.encode(contents(plugin, entry, site))],
            );
        }
    }
    wanted.values().for_each(|(check, _)| script.add_private("sr_check", [check]));
    let reply = site.ask("check the plugins", &script).await?;
    let text = reply.text();
    let mut fields = text.split('\0');
    let check = |((plugin, ..), (_, is_conclusive)): ((String, _, _, _, _), (_, bool))| {
        let (said, status) = (fields.next().unwrap_or_default().trim(), fields.next());
        let complaint =
            (status != Some("0")).then(|| if said.is_empty() { "its check failed" } else { said }.to_owned());
        let remark = (complaint.is_none() && !said.is_empty()).then(|| said.to_owned());
        PluginCheck { plugin, complaint, remark, is_conclusive }
    };
    Ok(wanted.into_iter().map(check).collect())
}

/// A file that cannot be read is empty, and the check that needs it fails.
fn contents(plugin: &Plugin, entry: &Entry, site: &Site) -> Vec<u8> {
    match &entry.origin {
        Origin::Embedded(bytes) => bytes.to_vec(),
        Origin::Path(path) => std::fs::read(path).unwrap_or_default(),
        Origin::Unknown => {
            std::fs::read(site.campaign_dir.join(plugin.files.folder()).join(&entry.path)).unwrap_or_default()
        }
    }
}

/// Refuses work that the site can never do. Returns the site's limits if they were needed, and a warning for each
/// obstacle that is not certain.
pub async fn admit(plan: &Plan, site: &Site, due: Due) -> Result<(Option<Rc<dyn Limits>>, Vec<String>)> {
    if due.is_empty() {
        return Ok(Default::default());
    }
    let limits = scheduler::of(plan)?.limits(site).await?;
    let point = |node: Node| if let Node::Point(point) = node { Some(point) } else { None };
    let points: BTreeSet<u32> = due.runs.iter().filter_map(|work| point(work.node)).collect();
    let mut doubts = Vec::from_iter(packing::doubts(&packing::pack_all(plan, due, &*limits)?, &*limits));
    for PluginCheck { plugin, complaint, is_conclusive, .. } in check_plugins(plan, site, points).await? {
        let Some(complaint) = complaint else { continue };
        let verb = if is_conclusive { "cannot" } else { "may not" };
        let message = format!("the plugin {plugin} {verb} work on site {}: {complaint}", site.name);
        if is_conclusive {
            return Err(Error::input(message));
        }
        doubts.push(message);
    }
    Ok((Some(limits), doubts))
}
