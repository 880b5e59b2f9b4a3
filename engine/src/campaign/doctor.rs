//! `doctor`: can this site run this study?

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use toml::{Table, toml};

use super::drive::Listener;
use super::failures::Cause;
use super::study::{ResolvedStudy, UnresolvedStudy};
use super::{preflight, start};
use crate::decide::packing;
use crate::decide::ready::{self, RunRequest};
use crate::error::{Error, Exit, OnDisk, Result, SourceFile};
use crate::interrupt::unless_interrupted;
use crate::model::ledger::{Ledger, Withdrawal};
use crate::model::state::State;
use crate::plan::recipe::Resources;
use crate::plan::setting::{Locations, Setting};
use crate::scheduler;
use crate::shell::quote;
use crate::transport::{Script, files};

const SITE_CHECKS: &str = include_str!("../../../templates/site/doctor.sh");
const TRIAL_BUILD: &str = include_str!("../../../templates/site/trial.sh");
/// How long a trial may wait in the queue and run.
const PATIENCE: Duration = Duration::from_secs(300);
const MAX_TRIALS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    Ok,
    Note,
    Problem,
}

pub struct Finding {
    pub severity: Severity,
    pub text: String,
    /// Those of a trial, with the folder of its campaign.
    pub failures: Option<(Vec<Cause>, PathBuf)>,
}

/// Passes each finding on as it is made, since a trial may wait in a queue.
struct Findings<'a> {
    show: &'a mut dyn FnMut(Finding) -> Result<()>,
    has_problems: bool,
}

impl Findings<'_> {
    fn add(&mut self, severity: Severity, text: impl std::fmt::Display) -> Result<()> {
        self.has_problems |= severity == Severity::Problem;
        (self.show)(Finding { severity, text: text.to_string(), failures: None })
    }
}

/// Without a `spec`, only the site is checked.
pub async fn examine(
    spec: Option<&Path>,
    site: &str,
    show: &mut dyn FnMut(Finding) -> Result<()>,
    listener: &mut dyn Listener,
) -> Result<()> {
    let unresolved = match spec {
        Some(spec) => UnresolvedStudy::read(spec, site, None)?,
        None => UnresolvedStudy::of(
            &SourceFile::new("doctor", "run.command = 'true'"),
            Path::new("doctor.toml"),
            site,
            None,
        )?,
    };
    let (study, _checkouts) = unresolved.resolve(None).await?;
    let ResolvedStudy { plan, site, .. } = &study;
    let mut findings = Findings { show, has_problems: false };
    if !site.transport.is_local() {
        findings.add(Severity::Ok, format_args!("logged in to {}", site.transport.describe().await?))?;
    }
    let script =
        Script::new(&[SITE_CHECKS]).call("sr_check_site", [site.root(site.workplace("").await?.as_deref())]);
    for line in site.ask("check the site", &script).await?.text().lines() {
        match line.split_once('|') {
            Some(("ok", text)) => findings.add(Severity::Ok, text)?,
            Some(("note", text)) => findings.add(Severity::Note, text)?,
            Some((_, text)) => findings.add(Severity::Problem, text)?,
            None => {}
        }
    }
    let limits = scheduler::of(plan)?.limits(site).await?;
    if let Some(description) = limits.describe() {
        findings.add(Severity::Ok, description)?;
        let request = RunRequest { repeats: vec![1; plan.points().len()], ..RunRequest::default() };
        match packing::pack_all(plan, ready::due(plan, &Ledger::default(), &request, 0)?, &*limits) {
            Ok(_) => findings.add(Severity::Ok, "every job fits its partition")?,
            Err(error) => findings.add(Severity::Problem, error.message)?,
        }
    }
    for check in preflight::check_plugins(plan, site, plan.points()).await? {
        match check.complaint {
            None if let Some(remark) = &check.remark => {
                findings.add(Severity::Note, format_args!("the plugin {}: {remark}", check.plugin))?
            }
            None => {
                findings.add(Severity::Ok, format_args!("the plugin {} passes its check", check.plugin))?
            }
            Some(complaint) => findings.add(
                if check.is_conclusive { Severity::Problem } else { Severity::Note },
                format_args!("the plugin {}: {complaint}", check.plugin),
            )?,
        }
    }
    if spec.is_some() {
        preflight::advice(plan, site)?.iter().try_for_each(|advice| findings.add(Severity::Note, advice))?;
    }
    if !findings.has_problems {
        for trial in trials(&study, spec.is_some())?.into_iter().take(MAX_TRIALS) {
            try_launcher(&study, &trial, &mut findings, listener).await?;
        }
    }
    Ok(())
}

/// A two-rank study for each way in which this one launches.
fn trials(study: &ResolvedStudy, has_study: bool) -> Result<BTreeSet<String>> {
    let plan = &study.plan;
    let mut settings = plan.points().take(2000).map(|point| plan.point(point)).collect::<Result<Vec<_>>>()?;
    let nodes = settings.iter().map(|setting| setting.shape.nodes.min(2)).max().unwrap_or(1);
    match (has_study, &plan.study.site.launcher, &plan.study.site.queue) {
        (false, Some(launcher), _) => settings[0].launcher = launcher.name.as_str().into(),
        (false, None, Some(_)) => settings[0].launcher = plan.study.site.scheduler.launcher.into(),
        _ => {}
    }
    let mut seen = BTreeSet::new();
    let mut specs = BTreeSet::new();
    // A launcher that `activate` provides is not there before its step has been prepared.
    let mut needs = plan.study.definitions.needed_by(&plan.study.run.step);
    if needs.any(|need| plan.study.definitions.0[need].activate.is_some()) {
        return Ok(specs);
    }
    for setting in settings.iter().filter(|setting| setting.is_launched()) {
        let options = plan
            .plugins_of(setting)
            .ok()
            .and_then(|applied| Some(applied.into_iter().next()?.chosen))
            .unwrap_or_default();
        let modules = setting.environment(&setting.located(&Locations::symbolic(setting.study)))?.modules;
        if seen.insert(format!("{} {options:?} {modules:?}", setting.launcher)) {
            specs.insert(trial(study, setting, nodes, &options)?);
        }
    }
    Ok(specs)
}

fn trial(
    study: &ResolvedStudy,
    setting: &Setting<'_>,
    nodes: u32,
    options: &crate::model::value::Params,
) -> Result<String> {
    let broken = |cause: String| Error::input(format!("cannot set up the launcher's trial: {cause}"));
    let plain = |text: &str| text.replace("{{", r"\{{");
    let (locations, launcher) = (Locations::symbolic(setting.study), setting.launcher.to_string());
    let scope = setting.located(&locations);
    let environment = setting.environment(&scope)?;
    let variables = environment
        .site_env
        .iter()
        .chain(&environment.env)
        .filter_map(|(name, value)| Some((name.clone(), plain(value.as_ref()?).into())));
    let env: Table = variables.collect();
    // mpirun.mpich goes with mpicc.mpich.
    let compiler = options.get("program").map_or("mpicc".to_owned(), |program| {
        program.to_string().replace("mpirun", "mpicc").replace("mpiexec", "mpicc")
    });
    let (build, modules) = (format!("set -- {}\n{TRIAL_BUILD}", quote(&compiler)), environment.modules);
    let (launcher_args, setup) = (setting.study.run.launcher_args.shell(&scope)?, plain(&environment.setup));
    let site_args = plain(&setting.study.site.launcher_args.shell(&scope)?);

    let original: Table =
        study.stored.spec_text.parse().map_err(|cause: toml::de::Error| broken(cause.to_string()))?;
    let mut site = original
        .get("sites")
        .and_then(|sites| sites.get(&study.site.name)?.as_table().cloned())
        .unwrap_or_default();
    site.extend(toml! { setup = setup  modules = modules  env = env  launcher_args = site_args });
    if setting.study.site.queue.is_some() {
        let resources = Resources::of(&study.plan, setting)?;
        site.extend(resources.options.into_iter().map(|(key, value)| (key.to_owned(), value.into())));
        let submit_args = resources.submit_args;
        site.remove("sbatch_args");
        site.extend(toml! { exclusive = false  submit_args = submit_args });
    }
    let plugin = Table::from_iter([(
        launcher.clone(),
        toml::Value::try_from(options).map_err(|cause| broken(cause.to_string()))?,
    )]);
    let sites = Table::from_iter([(study.site.name.clone(), site.into())]);
    let spec = toml! {
        name = "doctor"
        plugins = plugin
        sites = sites
        [build]
        command = build
        binary = "trial"
        on = "login"
        [run]
        command = "{{binary}}"
        timeout = "1m"
        retries = 0
        launcher_args = launcher_args
        matrix = { nodes = nodes, ranks = 2, launcher = launcher, bind = "none" }
    };
    Ok(spec.to_string())
}

async fn try_launcher(
    study: &ResolvedStudy,
    spec: &str,
    findings: &mut Findings<'_>,
    listener: &mut dyn Listener,
) -> Result<()> {
    let spec_path = &study.stored.spec_path;
    // Beside the study, because a job's nodes must see it.
    let beside = spec_path.parent().unwrap_or(&study.dir);
    let scratch =
        tempfile::Builder::new().prefix(".scalerun-doctor").tempdir_in(beside).on("write in", beside)?;
    let unresolved = UnresolvedStudy::of(
        &SourceFile::new("the launcher's trial", spec),
        spec_path,
        &study.site.name,
        Some(scratch.path()),
    )?;
    let mut driver =
        match start::create(unresolved.resolve(None).await?.0, &start::Flags::default(), listener).await {
            Err(error) if error.exit == Exit::BadInput => {
                return findings.add(Severity::Problem, error.message);
            }
            begun => begun?,
        };
    let driven = unless_interrupted(async {
        tokio::time::timeout(PATIENCE, driver.drive(listener)).await.ok().transpose()
    })
    .await;
    let mut campaign = driver.campaign;
    let launcher = campaign.plan.point(0)?.launcher;
    campaign.ledger = campaign.store.ledger().await?;
    if campaign.ledger.live().next().is_some() {
        campaign.commit(campaign.ledger.withdrawals(Withdrawal::Release, |_| true)).await?;
        campaign.await_withdrawals().await?;
    }
    let run = campaign.ledger.attempts.values().find(|attempt| attempt.slot.is_run());
    let output = run
        .map(|run| crate::readings::extract::tail(&campaign.outputs(run.id).stdout, 50))
        .unwrap_or_default();
    let ranks: BTreeSet<&str> =
        output.lines().filter(|line| line.starts_with("rank ") && !line.ends_with(" of 1")).collect();
    let failures = Some((campaign.failures(&[1], |_| true)?, campaign.dir.clone()));
    if let Some(root) = campaign.workplace().await? {
        // What cannot be removed is small, and must not hide the result.
        let _ = files::remove(&campaign.site, "/", &[root]).await;
    }
    match driven {
        Err(error) => findings.add(Severity::Problem, error.message),
        Ok(None) => Err(Error::new(Exit::Interrupted, "interrupted")),
        Ok(Some(None)) => findings.add(Severity::Note, format_args!("the trial of {launcher} did not get through the queue in time, and was cancelled")),
        _ if campaign.standings().of_run(0, 1).0 != State::Succeeded => {
            (findings.show)(Finding { severity: Severity::Problem, text: format!("the trial of {launcher} failed:"), failures })
        }
        _ if ranks.len() == 2 => findings.add(Severity::Ok, format_args!("{launcher} really started two ranks: {}", Vec::from_iter(ranks).join("; "))),
        _ => findings.add(Severity::Problem, format_args!("{launcher} did not start one job of two ranks; it may belong to another MPI than mpicc:\n{output}")),
    }
}
