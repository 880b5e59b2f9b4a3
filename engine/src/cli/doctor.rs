//! `doctor`: can this site run this study?

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use toml::{Table, toml};

use super::progress::Progress;
use super::{failures, run, say};
use crate::campaign::preflight;
use crate::campaign::study::{ResolvedStudy, UnresolvedStudy};
use crate::campaign::watch::Watcher;
use crate::decide::ready::{self, RunRequest};
use crate::error::{Error, Exit, OnDisk, Result, SourceFile};
use crate::model::ledger::{Ledger, Withdrawal};
use crate::model::state::State;
use crate::plan::recipe::Resources;
use crate::plan::setting::{Locations, Setting};
use crate::scheduler::slurm::limits::Limits;
use crate::shell::quote;

const SITE_CHECKS: &str = include_str!("../../../templates/site/doctor.sh");
const TRIAL_BUILD: &str = include_str!("../../../templates/site/trial.sh");
/// How long a trial may wait in the queue and run.
const PATIENCE: Duration = Duration::from_secs(300);
const MAX_TRIALS: usize = 4;

#[derive(Args)]
pub struct Arguments {
    /// The study's TOML file; without one, only the site is checked
    study: Option<PathBuf>,
    /// local, slurm, or a site of the study or of sites.toml
    #[arg(long, default_value = "local")]
    site: String,
}

#[derive(Default)]
struct Findings {
    problems: usize,
}

impl Findings {
    fn add(&mut self, kind: &str, text: impl std::fmt::Display) -> Result<()> {
        self.problems += usize::from(kind == "problem");
        say(format_args!("{kind:<8} {}", text.to_string().replace('\n', "\n         ")))
    }
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let proposed = match &arguments.study {
        Some(study) => UnresolvedStudy::read(study, &arguments.site, None)?,
        None => UnresolvedStudy::of(
            &SourceFile::new("doctor", "run.command = 'true'"),
            Path::new("doctor.toml"),
            &arguments.site,
            None,
        )?,
    };
    let (prospect, _checkouts) = proposed.resolve(None).await?;
    let ResolvedStudy { plan, site, .. } = &prospect;
    let mut findings = Findings::default();
    if !site.transport.is_local() {
        findings.add("ok", format_args!("logged in to {}", site.transport.describe().await?))?;
    }
    let root = site.root(site.workplace("").await?.as_deref());
    for (kind, text) in site
        .ask("check the site", &format!("set -- {}\n{SITE_CHECKS}", quote(&root)))
        .await?
        .text()
        .lines()
        .filter_map(|line| line.split_once('|'))
    {
        findings.add(kind, text)?;
    }
    if plan.study.site.slurm.is_some() {
        let limits = Limits::read(site).await?;
        let accounting = if limits.accounting { "with" } else { "without" };
        findings.add(
            "ok",
            format_args!(
                "Slurm {} answers, {accounting} accounting; arrays take up to {} jobs",
                limits.version, limits.max_array
            ),
        )?;
        let wishes = RunRequest { repeats: vec![1; plan.point_keys.len()], ..RunRequest::default() };
        match preflight::proposals(plan, ready::due(plan, &Ledger::default(), &wishes, 0)?, &limits) {
            Ok(_) => findings.add("ok", "every job fits its partition")?,
            Err(error) => findings.add("problem", error.message)?,
        }
    }
    for check in preflight::check_plugins(plan, site, plan.points()).await? {
        match check.complaint {
            None if let Some(remark) = &check.remark => {
                findings.add("note", format_args!("the plugin {}: {remark}", check.plugin))?
            }
            None => findings.add("ok", format_args!("the plugin {} passes its check", check.plugin))?,
            Some(complaint) => findings.add(
                if check.is_conclusive { "problem" } else { "note" },
                format_args!("the plugin {}: {complaint}", check.plugin),
            )?,
        }
    }
    super::plan::advice(plan, site)?
        .iter()
        .filter(|_| arguments.study.is_some())
        .try_for_each(|advice| findings.add("note", advice))?;
    for spec in trials(&prospect, arguments.study.is_some())?.into_iter().take(if findings.problems == 0 {
        MAX_TRIALS
    } else {
        0
    }) {
        try_launcher(&prospect, &spec, &mut findings).await?;
    }
    Ok(if findings.problems == 0 { Exit::Done } else { Exit::Failed })
}

/// A two-rank study for each way in which this one launches.
fn trials(prospect: &ResolvedStudy, has_study: bool) -> Result<BTreeSet<String>> {
    let plan = &prospect.plan;
    let mut settings = plan.points().take(2000).map(|point| plan.point(point)).collect::<Result<Vec<_>>>()?;
    let nodes = settings.iter().map(|setting| setting.shape.nodes.min(2)).max().unwrap_or(1);
    match (has_study, &plan.study.site.launcher, &plan.study.site.slurm) {
        (false, Some(launcher), _) => settings[0].launcher = launcher.name.as_str().into(),
        (false, None, Some(_)) => settings[0].launcher = "srun".into(),
        _ => {}
    }
    let mut seen = BTreeSet::new();
    let mut specs = BTreeSet::new();
    for setting in settings.iter().filter(|setting| setting.is_launched()) {
        let options = plan
            .plugins_of(setting)
            .ok()
            .and_then(|applied| Some(applied.into_iter().next()?.chosen))
            .unwrap_or_default();
        let modules = setting.environment(&setting.located(&Locations::symbolic()))?.modules;
        if seen.insert(format!("{} {options:?} {modules:?}", setting.launcher)) {
            specs.insert(trial(prospect, setting, nodes, &options)?);
        }
    }
    Ok(specs)
}

fn trial(
    prospect: &ResolvedStudy,
    setting: &Setting<'_>,
    nodes: u32,
    options: &crate::model::value::Params,
) -> Result<String> {
    let broken = |cause: String| Error::input(format!("cannot set up the launcher's trial: {cause}"));
    let plain = |text: &str| text.replace("{{", r"\{{");
    let (locations, launcher) = (Locations::symbolic(), setting.launcher.to_string());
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
        prospect.stored.spec_text.parse().map_err(|cause: toml::de::Error| broken(cause.to_string()))?;
    let mut site = original
        .get("sites")
        .and_then(|sites| sites.get(&prospect.site.name)?.as_table().cloned())
        .unwrap_or_default();
    site.extend(toml! { setup = setup  modules = modules  env = env  launcher_args = site_args });
    if setting.study.site.slurm.is_some() {
        let resources = Resources::of(setting)?;
        site.extend(resources.slurm_options.into_iter().map(|(key, value)| (key.to_owned(), value.into())));
        let sbatch_args = resources.sbatch_args;
        site.extend(toml! { exclusive = false  sbatch_args = sbatch_args });
    }
    let plugin = Table::from_iter([(
        launcher.clone(),
        toml::Value::try_from(options).map_err(|cause| broken(cause.to_string()))?,
    )]);
    let sites = Table::from_iter([(prospect.site.name.clone(), site.into())]);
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

async fn try_launcher(prospect: &ResolvedStudy, spec: &str, findings: &mut Findings) -> Result<()> {
    let spec_path = &prospect.stored.spec_path;
    // Beside the study, because a job's nodes must see it.
    let beside = spec_path.parent().unwrap_or(&prospect.dir);
    let scratch =
        tempfile::Builder::new().prefix(".scalerun-doctor").tempdir_in(beside).on("write in", beside)?;
    let proposed = UnresolvedStudy::of(
        &SourceFile::new("the launcher's trial", spec),
        spec_path,
        &prospect.site.name,
        Some(scratch.path()),
    )?;
    let (mut campaign, mut driver) = match run::begin_plainly(proposed.resolve(None).await?.0).await {
        Err(error) if error.exit == Exit::BadInput => return findings.add("problem", error.message),
        begun => begun?,
    };
    let launcher = campaign.plan.point(0)?.launcher;
    let mut progress = Progress::new(&campaign, true);
    let driven = run::unless_interrupted(async {
        tokio::time::timeout(PATIENCE, driver.drive(&mut campaign, &mut progress)).await.ok().transpose()
    })
    .await;
    campaign.ledger = campaign.store.ledger().await?;
    if campaign.withdraw(Withdrawal::Release, |_| true).await? > 0 {
        campaign.await_withdrawals(&mut Watcher::default()).await?;
    }
    let run = campaign.ledger.attempts.values().find(|attempt| !attempt.slot.is_build());
    let output = run
        .map(|run| crate::readings::extract::tail(&campaign.outputs(run.id).stdout, 50))
        .unwrap_or_default();
    let ranks: BTreeSet<&str> =
        output.lines().filter(|line| line.starts_with("rank ") && !line.ends_with(" of 1")).collect();
    let failures = failures::show(&failures::describe(&campaign, &[1], |_| true)?, &campaign.dir);
    if let Some(root) = campaign.workplace().await? {
        campaign.site.run(&format!("rm -rf -- {}", quote(&root))).await?;
    }
    match driven {
        Err(error) => findings.add("problem", error.message),
        Ok(None) => Err(Error::new(Exit::Interrupted, "interrupted")),
        Ok(Some(None)) => findings.add("note", format_args!("the trial of {launcher} did not get through the queue in time, and was cancelled")),
        _ if campaign.standing(0, 1).0 != State::Succeeded => findings.add("problem", format_args!("the trial of {launcher} failed:\n{failures}")),
        _ if ranks.len() == 2 => findings.add("ok", format_args!("{launcher} really started two ranks: {}", Vec::from_iter(ranks).join("; "))),
        _ => findings.add("problem", format_args!("{launcher} did not start one job of two ranks; it may belong to another MPI than mpicc:\n{output}")),
    }
}
