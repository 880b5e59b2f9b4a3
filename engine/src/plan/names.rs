//! Checks that every name in a spec means something, before anything is expanded or run.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::shape::{CPUS_PER_RANK, SHAPE_NAMES, TOTAL_GPUS};
use crate::error::{Error, Place, Result};
use crate::model::measure::shared;
use crate::model::step::StepKind;
use crate::plugin::manifest::{Parser, PluginOption};
use crate::plugin::{Plugin, read};
use crate::readings::parsers;
use crate::spec::Study;
use crate::spec::analyze::MEASURED;
use crate::spec::expr::Expr;
use crate::spec::matrix::Layer;
use crate::spec::prerequisites::{Definition, Source};
use crate::spec::site_values::SiteValues;
use crate::spec::steps::{Deck, Input, Step};
use crate::spec::template::Template;

/// The axes that choose how a run is started.
pub const CHOICE_NAMES: [&str; 3] = ["launcher", "bind", "profiler"];
/// What a plugin's templates see beside a run's placeholders and `options.NAME`.
pub const PLUGIN_PLACEHOLDERS: [&str; 10] = [
    "rank_layout",
    "plugin_dir",
    "out_dir",
    "launch",
    "launcher_args",
    "command_words",
    "program",
    "libraries",
    "variables",
    "unset_variables",
];

/// The names that a spec uses, gathered while they are checked.
#[derive(Default)]
pub struct Used {
    pub names: BTreeSet<String>,
    /// The axes that a `per` names.
    pub for_prepare_steps: BTreeSet<String>,
    /// The templates in which the repeat's number decides what is written.
    pub branching: Vec<Template>,
    /// The names of the study's prepare steps, to tell a forgotten `needs` from a slip.
    prepare_steps: Vec<String>,
    site_values: Option<Arc<SiteValues>>,
}

impl Used {
    fn names(&mut self, what: &str, names: &[String], place: &Place, known: &[String]) -> Result<()> {
        for name in names.iter().filter(|name| !known.contains(name)) {
            if self.site_values.as_ref().map_or(Ok(false), |values| values.check(name, place))? {
                continue;
            }
            let error = Error::unknown(what, name, known).at(&place.narrowed(name));
            return Err(match name.as_str() {
                "binary" => error.help(
                    "it needs `binary` in [build] or [run], and is not known before a step starts; \
                     a prepare step knows only its own, or that of the build if it needs the build",
                ),
                "build_dir" | "run_dir" | "repeat" => error.help("it is not known in this place"),
                _ if let Some(step) = name.strip_prefix("prepare.")
                    && self.prepare_steps.iter().any(|other| other == step) =>
                {
                    error.help(format!("it is known in the commands, hooks, files and `env` of a step with needs = [\"{step}\"]"))
                }
                _ => error,
            });
        }
        self.names.extend(names.iter().cloned());
        Ok(())
    }

    pub fn templates<'a>(
        &mut self,
        templates: impl IntoIterator<Item = &'a Template>,
        known: &[String],
    ) -> Result<()> {
        for template in templates {
            self.names("placeholder", template.names(), &template.place, known)?;
            if template.branches_on("repeat") {
                self.branching.push(template.clone());
            }
        }
        Ok(())
    }

    pub fn expressions<'a>(
        &mut self,
        expressions: impl IntoIterator<Item = &'a Expr>,
        known: &[String],
    ) -> Result<()> {
        expressions.into_iter().try_for_each(|expr| self.names("name", expr.names(), &expr.place, known))
    }
}

fn with(known: &[String], more: &[&str]) -> Vec<String> {
    known.iter().cloned().chain(more.iter().map(|name| (*name).to_owned())).collect()
}

fn parameters(step: &Step) -> impl Iterator<Item = String> {
    step.parameters().into_iter().map(|(name, _)| name.to_string())
}

/// Whether a run's parameter has a meaning of its own to scalerun.
pub fn is_meaningful(name: &str) -> bool {
    SHAPE_NAMES.contains(&name) && name != TOTAL_GPUS || CHOICE_NAMES.contains(&name)
}

/// The names that have a value at a point before it runs.
pub fn of_point(study: &Study) -> Vec<String> {
    with(
        &study.steps().flat_map(parameters).collect::<Vec<_>>(),
        &[&SHAPE_NAMES[..], &CHOICE_NAMES[..], &[CPUS_PER_RANK]].concat(),
    )
}

/// The names of a point, and those that say where and when it runs.
pub fn of_run(study: &Study) -> Vec<String> {
    let has_binary = study.run.program.is_some() || study.build().is_some_and(|build| build.binary.is_some());
    let located =
        [("binary", has_binary), ("build_dir", study.build().is_some()), ("run_dir", true), ("repeat", true)];
    let located: Vec<&str> = located.iter().filter(|entry| entry.1).map(|entry| entry.0).collect();
    with(&[of_point(study), folders_known_to(study, &study.run.step)].concat(), &located)
}

/// The placeholders for the folders of the prepare steps that a step needs, directly or through others.
fn folders_known_to(study: &Study, step: &Step) -> Vec<String> {
    let needed = study.definitions.all_needed_by(step).into_iter();
    needed.filter(|definition| definition.kind == StepKind::Prepare).map(Definition::placeholder).collect()
}

fn check_definition(study: &Study, definition: &Definition, used: &mut Used) -> Result<()> {
    let (step, site) = (&definition.step, &study.site);
    let mut params: Vec<String> = parameters(step).collect();
    let mut folders = folders_known_to(study, step);
    if definition.kind == StepKind::Prepare {
        let of_point = of_point(study);
        if let Some(derived) =
            step.derived.iter().find(|derived| of_point.iter().any(|name| **name == *derived.name))
        {
            let message =
                format!("`{}` is a parameter of the runs, which a prepare step cannot change", derived.name);
            let help =
                "give this one another name; for ranks of its own, start the launcher in the step's command";
            return Err(derived.place.error(message).help(help));
        }
        for named in &definition.per {
            if !of_point.contains(&named.name) {
                return Err(Error::unknown("axis", &named.name, &of_point).at(&named.place));
            }
            used.for_prepare_steps.insert(named.name.clone());
        }
        params.extend(of_point);
        folders.push(definition.placeholder());
    }
    used.expressions(expressions(step), &params)?;
    let fixed = with(&params, &["cores"]);
    let source = definition.source.iter().flat_map(Source::templates);
    used.templates(source.chain(&definition.binary).chain(&step.timeouts).chain(&step.memories), &fixed)?;
    let with_folders = [fixed, folders].concat();
    used.templates(&definition.activate, &with_folders)?;
    let needed = study.definitions.all_needed_by(step);
    let build = needed.iter().find(|other| other.kind == StepKind::Build);
    let has_binary = definition.binary.is_some() || build.is_some_and(|build| build.binary.is_some());
    let located = with(&with_folders, if has_binary { &["build_dir", "binary"] } else { &["build_dir"] });
    let layers =
        step.variant_layers().chain([&step.environment, &site.environment]).flat_map(Layer::templates);
    used.templates(layers.chain([&step.command]).chain(&definition.before).chain(&site.setup), &located)
}

fn expressions(step: &Step) -> impl Iterator<Item = &Expr> {
    step.filter.iter().chain(step.derived.iter().map(|derived| &derived.expr))
}

pub fn check(study: &Study) -> Result<Used> {
    let prepare_steps = study.definitions.0.iter().map(|definition| definition.name.to_string()).collect();
    let mut used = Used { prepare_steps, site_values: Some(study.site_values.clone()), ..Used::default() };
    let (site, run) = (&study.site, &study.run);
    let (of_point, of_run) = (of_point(study), of_run(study));
    let site_templates = || site.setup.iter().chain(site.environment.templates());
    for definition in &study.definitions.0 {
        check_definition(study, definition, &mut used)?;
    }
    let step = &run.step;
    let of_combination: Vec<String> = with(
        &study.steps().flat_map(parameters).collect::<Vec<_>>(),
        &[&SHAPE_NAMES[..], &[CPUS_PER_RANK]].concat(),
    );
    used.expressions(expressions(step), &of_combination)?;
    let paths =
        run.program.iter().map(|program| &program.path).chain(run.inputs.iter().flat_map(Input::templates));
    let job_options = site.queue.iter().flat_map(|queue| queue.templates());
    used.templates(
        paths
            .chain(run.snapshot.iter().flatten())
            .chain(&run.distribution)
            .chain(&step.timeouts)
            .chain(&step.memories)
            .chain(job_options),
        &of_point,
    )?;
    let words = [&run.prefix, &run.launcher_args, &site.launcher_args]
        .into_iter()
        .flat_map(|words| words.templates());
    let layers = step.variant_layers().chain([&step.environment]).flat_map(Layer::templates);
    let decks = run
        .files
        .iter()
        .filter_map(|(_, deck)| if let Deck::Inline(text) = deck { Some(text) } else { None });
    let shell = [&step.command].into_iter().chain(&run.before).chain(&run.after).chain(site_templates());
    used.templates(shell.chain(words).chain(layers).chain(decks), &of_run)?;
    if let Some(container) = &run.container {
        used.templates([&container.image], if container.is_made_by_a_step() { &of_run } else { &of_point })?;
        used.templates(container.args.templates(), &of_run)?;
    }
    used.templates(study.analyze.steps.iter().map(|step| &step.1), &with(&[], &["results", "spec_dir"]))?;
    Ok(used)
}

pub fn check_plugin(study: &Study, plugin: &Plugin, chosen: &[PluginOption], used: &mut Used) -> Result<()> {
    let manifest = &plugin.manifest;
    used.templates(
        manifest.options.iter().chain(chosen).flat_map(PluginOption::templates),
        &of_point(study),
    )?;
    let options: Vec<String> =
        manifest.options.iter().map(|option| format!("options.{}", option.name)).collect();
    if let Some(Parser::Command(command)) = &manifest.parser {
        used.templates([command], &with(&options, &read::PLACEHOLDERS))?;
    }
    let known = with(
        &[of_run(study), options].concat(),
        &[&PLUGIN_PLACEHOLDERS[..], &["binary", "build_dir"]].concat(),
    );
    used.templates(manifest.templates(), &known)
}

/// The names in `[metrics]` and `[analyze]`, which may come from plugins.
pub fn check_analysis<'a>(
    study: &Study,
    plugins: impl Iterator<Item = &'a Plugin>,
    used: &mut Used,
) -> Result<()> {
    let analyze = &study.analyze;
    let mut metrics = with(&[], &MEASURED);
    metrics.extend(
        analyze
            .rules
            .iter()
            .map(|rule| rule.name.clone())
            .chain(analyze.computed.iter().map(|metric| metric.name.clone())),
    );
    let mut open_ended = false;
    for plugin in plugins {
        match &plugin.manifest.parser {
            Some(Parser::Builtin(name)) => metrics = with(&metrics, parsers::metrics(name)),
            Some(Parser::Rules(rules)) => metrics.extend(rules.iter().map(|rule| rule.name.clone())),
            Some(Parser::Command(_)) => open_ended = true,
            None => {}
        }
    }
    let params = of_point(study);
    let of_ranks = [shared::TOTAL_RSS, shared::LAUNCH_TIME].map(str::to_owned);
    metrics.extend(of_ranks.into_iter().filter(|name| !params.contains(name)));
    let expressions = || analyze.computed.iter().map(|metric| &metric.expr).chain(&analyze.checks);
    if let Some((expr, name)) = expressions().chain(&analyze.exclude).find_map(|expr| {
        Some((expr, expr.names().iter().find(|name| metrics.contains(name) && params.contains(name))?))
    }) {
        return Err(expr
            .place
            .narrowed(name)
            .error(format!("`{name}` is both a metric and a parameter"))
            .help("rename the metric"));
    }
    // Only running a parser's command tells which metrics it gives.
    if !open_ended {
        used.expressions(expressions(), &[&metrics[..], &params[..]].concat())?;
        // Choosing runs by a parameter is no use of it: its values still run the same thing.
        let of_runs = with(&[&metrics[..], &params[..]].concat(), &["repeat", "host", "hosts"]);
        Used { site_values: used.site_values.clone(), ..Used::default() }
            .expressions(&analyze.exclude, &of_runs)?;
        let costs = with(&metrics, &["node_hours", "core_hours", "gpu_hours"]);
        if let Some(cost) = analyze.cost.as_ref().filter(|cost| !costs.contains(&cost.name)) {
            return Err(Error::unknown("metric", &cost.name, &costs).at(&cost.place));
        }
        if let Some(main) = analyze.metric.as_ref().filter(|main| !metrics.contains(&main.name)) {
            return Err(Error::unknown("metric", &main.name, &metrics).at(&main.place));
        }
    }
    for reference in analyze.references.iter().filter(|own| own.holds_on(&study.site_values)) {
        if !open_ended && !metrics.contains(&reference.metric) {
            return Err(Error::unknown("metric", &reference.metric, &metrics).at(&reference.place));
        }
        // Which labels a plugin's metric has is known only once it is read, but `size` is the one of every curve.
        let labels = analyze.rules.iter().flat_map(|rule| rule.label_names()).chain(["size", "test"]);
        let mut of_reference = Used { site_values: used.site_values.clone(), ..Used::default() };
        of_reference.expressions(reference.expressions(), &with(&params, &Vec::from_iter(labels)))?;
        used.names.extend(of_reference.names.into_iter().filter(|name| name.starts_with("site.")));
    }
    let written = with(&study.steps().flat_map(parameters).collect::<Vec<_>>(), &["cores", TOTAL_GPUS]);
    if let Some(over) = analyze.over.as_ref().filter(|over| !written.contains(&over.name)) {
        return Err(Error::unknown("axis", &over.name, &written).at(&over.place));
    }
    let axes = || study.steps().flat_map(|step| &step.axes);
    if let Some(named) = analyze.workload.iter().find(|named| axes().all(|axis| *axis.name != named.name)) {
        return Err(Error::unknown("axis", &named.name, axes().map(|axis| &axis.name)).at(&named.place));
    }
    for (named, value) in &analyze.baseline {
        match axes().find(|axis| *axis.name == named.name) {
            Some(axis) if axis.values.contains(value) => {}
            Some(axis) => {
                let values = axis.values.iter().map(|value| value.literal());
                return Err(Error::unknown(&format!("value of {}:", named.name), &value.literal(), values)
                    .at(&named.place));
            }
            None if analyze.over.as_ref().is_some_and(|over| over.name == named.name) => {}
            None => {
                return Err(
                    Error::unknown("axis", &named.name, axes().map(|axis| &axis.name)).at(&named.place)
                );
            }
        }
    }
    Ok(())
}
