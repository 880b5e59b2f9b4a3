//! The small study with which `doctor` tries a launcher.

use toml::{Table, Value, toml};

use crate::error::{Error, Result};
use crate::model::value::Params;
use crate::plan::resources::Resources;
use crate::plan::setting::{Locations, Setting};
use crate::shell::quote;
use crate::spec::site::ON_NODE;
use crate::study::ResolvedStudy;

const FUNCTIONS: &str = include_str!("../../../../../templates/site/trial.sh");
const PROGRAM: &str = include_str!("../../../../../templates/site/trial.c");
/// No study would give a prepare step this name.
const STEP: &str = "doctor-trial";

/// One way in which the study launches.
pub struct LauncherTrial<'a> {
    pub study: &'a ResolvedStudy,
    /// The first point that launches in this way.
    pub setting: &'a Setting<'a>,
    /// The options that the study gives its launcher.
    pub options: Params,
    pub nodes: u32,
    pub ranks: u32,
    pub threads: u32,
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("cannot set up the launcher's trial: {cause}"))
}

/// Text that is already filled in, as a template that gives just that text.
fn plain(text: &str) -> String {
    text.replace("{{", r"\{{")
}

fn variables<'a>(pairs: impl Iterator<Item = (&'a String, &'a Option<String>)>) -> Table {
    pairs.filter_map(|(name, value)| Some((name.clone(), plain(value.as_ref()?).into()))).collect()
}

impl LauncherTrial<'_> {
    pub fn has_own_program(&self) -> bool {
        let study = self.setting.study;
        study.run.program.is_some() || study.build().is_some()
    }

    /// Writes the trial's spec. With `own_program`, it loads the MPI library of the study's binary, which it builds if it must.
    pub fn spec(&self, own_program: bool) -> Result<String> {
        let (setting, launcher) = (self.setting, self.setting.launcher.to_string());
        let original: Table = Table::try_from(setting.study.document.json()).map_err(broken)?;
        let locations = Locations::symbolic(setting.study);
        let scope = setting.located(&locations);
        let mut environment = setting.environment(&scope)?;
        let modules = environment.modules.split_off(environment.site_modules);
        let env = variables(environment.env.iter());

        let site =
            original.get("sites").and_then(|sites| sites.get(&self.study.site.name)?.as_table().cloned());
        let mut site = site.unwrap_or_default();
        let (setup, site_modules, site_env) =
            (plain(&environment.setup), environment.modules, variables(environment.site_env.iter()));
        let site_args = plain(&setting.study.site.launcher_args.shell(&scope)?);
        site.extend(
            toml! { setup = setup  modules = site_modules  env = site_env  launcher_args = site_args },
        );
        if setting.study.site.queue.is_some() {
            let resources = Resources::of(self.study.plan.case_of(setting), setting)?;
            site.extend(
                resources
                    .options
                    .into_iter()
                    .filter(|(key, _)| *key != ON_NODE)
                    .map(|(key, value)| (key.to_owned(), value.into())),
            );
            let submit_args = resources.submit_args;
            site.extend(toml! { exclusive = false  submit_args = submit_args });
        }

        // mpirun.mpich goes with mpicc.mpich.
        let compiler = self.options.get("program").map_or("mpicc".to_owned(), |program| {
            program.to_string().replace("mpirun", "mpicc").replace("mpiexec", "mpicc")
        });
        let compile = plain(&format!("{FUNCTIONS}\nsr_build_trial {} {}", quote(&compiler), quote(PROGRAM)));
        let (step_modules, step_env) = (modules.clone(), env.clone());
        let mut steps = Table::from_iter([(
            STEP.to_owned(),
            toml! { command = compile  on = "login"  modules = step_modules  env = step_env }.into(),
        )]);

        let has_binary = setting.study.run.program.is_some()
            || setting.study.build().is_some_and(|build| build.binary.is_some());
        let binary = if own_program && has_binary { " {{binary}}" } else { "" };
        let before = format!("{}\nsr_choose_trial {{{{prepare.{STEP}}}}}{binary}", plain(FUNCTIONS));
        let (nodes, ranks, threads, bind) = (self.nodes, self.ranks, self.threads, setting.bind.to_string());
        let (launcher_args, launcher_name) =
            (plain(&setting.study.run.launcher_args.shell(&scope)?), launcher.clone());
        let mut matrix =
            toml! { nodes = nodes  ranks = ranks  threads = threads  launcher = launcher_name  bind = bind };
        if setting.shape.gpus > 0 {
            matrix.insert("gpus".to_owned(), setting.shape.gpus.into());
        }
        let mut run = toml! {
            needs = [STEP]
            before = before
            command = "./trial \"$sr_trial_library\""
            timeout = "1m"
            retries = 0
            launcher_args = launcher_args
            modules = modules
            env = env
            matrix = matrix
        };
        run.extend(setting.distribution()?.map(|name| ("distribution".to_owned(), name.into())));
        if !setting.is_launched() {
            run = toml! { command = "true"  timeout = "1m" };
            steps.clear();
        }
        let mut spec = toml! { name = "doctor" };
        if own_program {
            match &setting.study.run.program {
                Some(program) => {
                    let path = plain(&program.path.text(setting)?);
                    run.insert(
                        "binary".to_owned(),
                        if program.remote { toml! { remote = path }.into() } else { path.into() },
                    );
                }
                None => {
                    spec.insert("build".to_owned(), self.one_build(&original).into());
                    steps.extend(self.steps_before_build(&original));
                }
            }
        }
        let options = Value::try_from(&self.options).map_err(broken)?;
        let plugins = Table::from_iter(setting.is_launched().then_some((launcher, options)));
        let sites = Table::from_iter([(self.study.site.name.clone(), site.into())]);
        spec.extend(toml! { plugins = plugins  sites = sites  prepare = steps  run = run });
        Ok(spec.to_string())
    }

    /// The study's own table, narrowed to the build that the point uses.
    fn one_build(&self, original: &Table) -> Table {
        let mut build = original.get("build").and_then(Value::as_table).cloned().unwrap_or_default();
        let axes = self.setting.study.build().into_iter().flat_map(|build| &build.step.axes);
        let tests = axes.filter_map(|axis| {
            Some(format!("{} == {}", axis.name, self.setting.params.get(&axis.name)?.literal()))
        });
        let tests = Vec::from_iter(tests);
        if !tests.is_empty() {
            build.insert("where".to_owned(), tests.join(" and ").into());
        }
        build
    }

    fn steps_before_build(&self, original: &Table) -> Table {
        let study = self.setting.study;
        let needed = study.build().into_iter().flat_map(|build| study.definitions.all_needed_by(&build.step));
        needed
            .filter_map(|step| {
                Some((step.name.to_string(), original.get("prepare")?.get(&*step.name)?.clone()))
            })
            .collect()
    }
}
