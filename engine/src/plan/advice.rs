//! What is legal in a study but may be a slip.

use std::collections::{BTreeMap, BTreeSet};

use super::case::Case;
use super::names::is_meaningful;
use super::setting::Locations;
use super::shape::{CPUS_PER_RANK, SHAPE_NAMES};
use super::variables::{self, overrides_threads};
use crate::error::Result;
use crate::model::history::COMMIT;
use crate::model::value::Value;
use crate::plugin::launchers;
use crate::plugin::manifest::Kind;
use crate::spec::matrix::Axis;

/// What is known of the machine on which the steps will run.
#[derive(Default)]
pub struct Surroundings {
    pub cpus: Option<u64>,
    /// The variables that the steps will inherit.
    pub variables: BTreeMap<String, String>,
    /// The campaign exists, so the user has already been told of the inherited variables.
    pub is_known: bool,
}

impl Case {
    pub fn advice(&self, surroundings: &Surroundings) -> Result<Vec<String>> {
        let study = &self.study;
        let mut advice = Vec::new();
        for axis in
            study.steps().flat_map(|step| &step.axes).filter(|axis| axis.values.len() > 1 && !self.uses(axis))
        {
            advice.push(format!(
                "nothing uses the axis `{}`, so its values run the same thing (a fair A/A test, or a slip)",
                axis.name
            ));
        }
        let layers = study
            .steps()
            .flat_map(|step| step.variant_layers().chain([&step.environment]))
            .chain([&study.site.environment]);
        for variable in layers.flat_map(|layer| &layer.env) {
            let names_itself = |text: &str| {
                ["$", "${"].iter().any(|sign| text.contains(&format!("{sign}{}", variable.name)))
            };
            if variable.value.as_ref().is_some_and(|value| names_itself(value.place.text())) {
                advice.push(format!("`env` passes ${0} on as those very characters; to extend {0}, export it in `before` or a site's `setup`", variable.name));
            }
        }
        let fields = study
            .steps()
            .flat_map(|step| &step.axes)
            .flat_map(|axis| &axis.variants)
            .flat_map(|variant| &variant.fields);
        let idle: BTreeSet<&str> =
            fields.map(|(name, ..)| &**name).filter(|name| !self.is_used(name)).collect();
        advice
            .extend(idle.iter().map(|name| {
                format!("nothing uses the variants' field `{name}`; it only labels the results")
            }));
        advice.extend(self.growth_advice());
        advice.extend(self.program_advice());
        advice.extend(self.prepare_advice());
        advice.extend(self.glued_options()?);
        advice.extend(self.idle_settings()?);
        let is_set =
            |name: &str| study.steps().flat_map(|step| step.parameters()).any(|(set, _)| &**set == name);
        let may_launch = super::shape::RANK_NAMES.iter().chain(&["launcher"]).any(|name| is_set(name));
        if !may_launch
            && (is_set("bind")
                || study.run.distribution.is_some()
                || !study.run.launcher_args.templates().is_empty())
        {
            advice.push(
                "`bind`, `distribution` and `launcher_args` apply under a launcher, and this study has none: set `ranks`"
                    .to_owned(),
            );
        }
        if study.site.queue.is_some() && study.run.step.timeouts.is_empty() {
            advice.push("no `timeout` is set, so each run gets 1h and a job of its own; a shorter one lets runs share jobs".to_owned());
        }
        advice.extend(self.thread_advice()?);
        advice.extend(self.unfilled_placeholders());
        let names = surroundings.variables.keys().map(String::as_str);
        let inherited: Vec<&str> = names
            .filter(|name| {
                *name != "OMP_NUM_THREADS"
                    && !variables::GPU_LISTS.contains(name)
                    && variables::is_recorded(name)
            })
            .collect();
        if !inherited.is_empty() && !surroundings.is_known {
            advice.push(format!(
                "runs inherit these variables, which are recorded with them: {}",
                inherited.join(", ")
            ));
        }
        if let Some(cpus) = surroundings.cpus
            && SHAPE_NAMES.iter().any(|name| is_set(name))
        {
            let mut widths = Vec::new();
            for point in self.points() {
                let shape = self.point(point)?.shape;
                widths.extend(Some(shape.cores() / u64::from(shape.nodes)).filter(|width| *width > cpus));
            }
            if let Some(widest) = widths.iter().max() {
                let points = crate::error::count(widths.len(), "point");
                advice.push(format!(
                    "oversubscribed: {points} with up to {widest} threads on a machine with {cpus} CPUs"
                ));
            }
        }
        // `run` refuses such points only as their turn comes, since a module may still change the list.
        if let Some(list) = surroundings.cpus.and(surroundings.variables.get("CUDA_VISIBLE_DEVICES"))
            && is_set("gpus")
        {
            let listed = list.split_terminator(',').count();
            let asked = self.points().filter_map(|point| Some(self.point(point).ok()?.shape.gpus)).max();
            advice.extend(asked.filter(|asked| *asked as usize > listed).map(|asked| {
                format!("a point asks for gpus = {asked}, but CUDA_VISIBLE_DEVICES lists {listed} here")
            }));
        }
        advice.extend(self.placement_advice()?);
        advice.extend(self.queue_advice());
        Ok(advice)
    }

    /// Points out prepare steps that multiply the build, or that take a variant's field without its variables.
    fn prepare_advice(&self) -> Vec<String> {
        let (study, mut advice) = (&self.study, Vec::new());
        let before_build =
            study.build().map(|build| study.definitions.all_needed_by(&build.step)).unwrap_or_default();
        let of_build = Vec::from_iter(
            study.build().iter().flat_map(|build| build.step.parameters()).map(|(name, _)| name),
        );
        for (definition, uses) in study.definitions.0.iter().zip(&self.prerequisites.uses) {
            let name = &definition.name;
            if before_build.iter().any(|other| other.name == *name)
                && let Some(of_runs) = uses.own.iter().find(|used| !of_build.contains(used))
            {
                let help =
                    if &**of_runs == "cores" { "; for the step's own cores, set `cores` in it" } else { "" };
                advice.push(format!(
                    "the step `{name}` uses the runs' `{of_runs}`, so it and the build are made for each value of that{help}"
                ));
            }
            for axis in
                study.steps().flat_map(|step| &step.axes).filter(|axis| !uses.all.contains(&axis.name))
            {
                let mut fields =
                    axis.variants.iter().flat_map(|variant| &variant.fields).map(|(field, ..)| field);
                let has_software =
                    axis.variants.iter().any(|variant| variant.environment.templates().next().is_some());
                if let Some(field) =
                    fields.find(|field| has_software && uses.own.contains(*field) && !is_meaningful(field))
                {
                    advice.push(format!(
                        "the step `{name}` uses `{field}`, but does not get the `env` and `modules` of its variant; for those, add per = [\"{}\"]",
                        axis.name
                    ));
                }
            }
        }
        advice
    }

    /// Variables that make a library ignore `threads`, as far as they are known before the site has had its say.
    fn thread_advice(&self) -> Result<Vec<String>> {
        let study = &self.study;
        let layers = study.steps().flat_map(|step| step.variant_layers());
        let set = layers.chain([&study.run.step.environment]).flat_map(|layer| &layer.env);
        let mut suspects: BTreeSet<&String> = set.map(|variable| &variable.name).collect();
        // One that is swept on purpose is what the study is about.
        suspects.retain(|name| {
            variables::is_about_threads(name)
                && !study
                    .steps()
                    .flat_map(|step| &step.axes)
                    .any(|axis| axis.name.strip_prefix("env.") == Some(name))
        });
        let mut advice = Vec::new();
        for point in self.points() {
            if suspects.is_empty() {
                break;
            }
            let setting = self.point(point)?;
            let environment = setting.environment(&setting.located(&Locations::symbolic(&self.study)))?;
            suspects.retain(|name| {
                let value = environment.env.get(*name).and_then(Option::as_ref);
                let threads = setting.shape.threads;
                let Some(value) = value.filter(|value| overrides_threads(name, value, threads)) else {
                    return true;
                };
                advice.push(format!(
                    "{name}={value} is set, and its library obeys that instead of threads = {threads}; to follow `threads`, write env.{name} = \"{{{{threads}}}}\""
                ));
                false
            });
        }
        Ok(advice)
    }

    /// A parameter's value is data, so braces in it reach the program as they are.
    fn unfilled_placeholders(&self) -> BTreeSet<String> {
        let axes = || self.study.steps().flat_map(|step| &step.axes);
        let plain = axes().filter(|axis| axis.variants.is_empty());
        let values = plain.flat_map(|axis| axis.values.iter().map(move |value| (&axis.name, value)));
        let fields = axes().flat_map(|axis| &axis.variants).flat_map(|variant| &variant.fields);
        let known = super::names::of_run(&self.study);
        let advise = |(name, value): (&std::sync::Arc<str>, &Value)| {
            let text = matches!(value, Value::Text(_) | Value::List(_)).then(|| value.to_string())?;
            let mut inside = text.split("{{").skip(1).filter_map(|rest| rest.split_once("}}"));
            let (other, _) =
                inside.find(|(other, _)| known.iter().any(|name| name == other.trim_matches(['{', ' '])))?;
            Some(format!(
                "the value of `{name}` holds {{{{{}}}}}, which is not filled in; put the placeholder in the command, or use `derive`",
                other.trim_matches(['{', ' '])
            ))
        };
        values.chain(fields.map(|(name, value, _)| (name, value))).filter_map(advise).collect()
    }

    /// Several options in one string reach a program as one argument, which a compiler refuses.
    fn glued_options(&self) -> Result<Vec<String>> {
        const MAX_LOOKED_AT: usize = 200;
        let builds =
            self.graph.prerequisite_indices().take(MAX_LOOKED_AT).map(|index| self.prerequisite(index));
        let mut advice = BTreeMap::new();
        for setting in builds.chain(self.points().take(MAX_LOOKED_AT).map(|point| self.point(point))) {
            let setting = setting?;
            let command = &setting.step.command;
            for (name, value) in &setting.params {
                let Value::Text(text) = value else { continue };
                if !(text.starts_with('-')
                    && text.contains(" -")
                    && command.place.text().contains(&format!(" {{{{{name}}}}}")))
                {
                    continue;
                }
                let words =
                    shlex::split(&command.shell(&setting.located(&Locations::symbolic(&self.study)))?)
                        .unwrap_or_default();
                if words.iter().any(|word| **word == **text) {
                    advice.entry(name.clone()).or_insert_with(|| {
                        format!("{{{{{name}}}}} passes {text:?} as one argument; for several, write {{{{{{{name}}}}}}} or make each value an array of words")
                    });
                }
            }
        }
        Ok(advice.into_values().collect())
    }

    /// Ranks that nothing starts, and options of plugins that no run uses.
    fn idle_settings(&self) -> Result<Vec<String>> {
        let (study, mut advice) = (&self.study, Vec::new());
        let command = study.run.step.command.place.text();
        let mut may_lack_ranks =
            study.steps().flat_map(|step| step.parameters()).any(|(name, _)| &**name == "launcher")
                && !["ranks", "nodes"].iter().any(|word| command.contains(word))
                && !launchers::KNOWN.is_named_in(command);
        let mut idle: Vec<&str> = study.plugin_options.iter().map(|entry| entry.name.as_str()).collect();
        let listed = [&study.analyze.parsers, &study.run.probes, &study.run.wrappers]
            .into_iter()
            .flatten()
            .map(|named| &named.name);
        let listed: Vec<&String> = listed.chain(&self.default_probes).collect();
        // A launcher's options may be meant for another site.
        idle.retain(|name| {
            !listed.iter().any(|other| other == name)
                && self.plugins.get(*name).is_some_and(|(plugin, _)| plugin.manifest.kind != Kind::Launcher)
        });
        for point in self.points() {
            if idle.is_empty() && !may_lack_ranks {
                break;
            }
            let setting = self.point(point)?;
            idle.retain(|name| **name != *setting.profiler);
            if may_lack_ranks && !setting.is_launched() && setting.shape.ranks > 1 {
                may_lack_ranks = false;
                advice.push(format!(
                    "with launcher = \"none\" the command runs once, yet counts as {} ranks",
                    setting.shape.ranks
                ));
            }
        }
        advice.extend(
            idle.iter()
                .map(|name| format!("no run uses the plugin {name}, so [plugins.{name}] has no effect")),
        );
        Ok(advice)
    }

    /// The first word of the run's command, before placeholders are filled in.
    pub(super) fn first_word(&self) -> Option<&str> {
        self.study.run.step.command.place.text().trim_start_matches(['"', '\'']).split_whitespace().next()
    }

    fn program_advice(&self) -> Option<String> {
        let run = &self.study.run;
        let program = self.first_word()?.trim_end_matches(['"', '\'']);
        let is_furnished = !run.inputs.is_empty() || !run.files.is_empty() || run.before.is_some();
        (program.starts_with("./") && !is_furnished).then(|| {
            format!("a run starts in an empty folder, without {program}: name it as `binary` and write {{{{binary}}}}")
        })
    }

    fn is_used(&self, name: &str) -> bool {
        self.used.names.contains(name)
            || self.used.for_prepare_steps.contains(name)
            || is_meaningful(name)
            || name == CPUS_PER_RANK
            || (name == "host" && self.study.run.is_for_each_node)
    }

    fn uses(&self, axis: &Axis) -> bool {
        let acts = |variant: &crate::spec::matrix::Variant| {
            let layer = &variant.environment;
            !layer.env.is_empty()
                || !layer.modules.is_empty()
                || variant.fields.iter().any(|(name, ..)| self.is_used(name))
        };
        let chooses_the_source = &*axis.name == COMMIT && self.study.design.history().is_some();
        chooses_the_source || self.is_used(&axis.name) || axis.variants.iter().any(acts)
    }
}
