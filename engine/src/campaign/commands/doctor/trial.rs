//! Really starting a few ranks in each way in which the study launches, and saying where they ran.

use std::collections::BTreeSet;
use std::time::Duration;

use super::trial_spec::LauncherTrial;
use super::{Finding, Findings, Severity};
use crate::campaign::Campaign;
use crate::campaign::commands::start;
use crate::campaign::driver::Listener;
use crate::error::{Error, Exit, OnDisk, Result, SourceFile};
use crate::interrupt::unless_interrupted;
use crate::model::graph::Node;
use crate::model::ledger::{Attempt, Withdrawal};
use crate::model::state::State;
use crate::model::value::Params;
use crate::plan::Plan;
use crate::plan::setting::{Locations, Setting};
use crate::readings::extract;
use crate::spec::Study;
use crate::study::{ResolvedStudy, StudyChoice, UnresolvedStudy};
use crate::transport::files;

/// How long a trial may take to build, wait in the queue and run.
const PATIENCE: Duration = Duration::from_secs(300);
const MAX_TRIALS: usize = 4;
const MAX_POINTS_LOOKED_AT: usize = 2000;

pub(super) async fn try_launchers(
    study: &ResolvedStudy,
    has_study: bool,
    findings: &mut Findings<'_>,
    listener: &mut dyn Listener,
) -> Result<()> {
    let (plan, site) = (&study.plan, &study.plan.study.site);
    let mut settings = plan
        .points()
        .take(MAX_POINTS_LOOKED_AT)
        .map(|point| plan.point(point))
        .collect::<Result<Vec<_>>>()?;
    match (has_study, &site.launcher, &site.queue) {
        (false, Some(launcher), _) => settings[0].launcher = launcher.name.as_str().into(),
        (false, None, Some(_)) => settings[0].launcher = site.scheduler.launcher.into(),
        _ => {}
    }
    let nodes = settings.iter().map(|setting| setting.shape.nodes.min(2)).max().unwrap_or(1);
    // Some faults show only with several ranks on each of several nodes.
    let is_wide = settings.iter().any(|setting| setting.shape.nodes > 1 && setting.shape.ranks_per_node > 1);
    let ranks = if is_wide { 4 } else { 2 };
    let has_room = |threads: u32| {
        settings.iter().any(|it| it.shape.threads >= threads && it.shape.ranks_per_node * nodes >= ranks)
    };
    let threads = if has_room(2) { 2 } else { 1 };
    let mut seen = BTreeSet::new();
    // A launcher that `activate` provides is not there before its step has been prepared.
    let is_activated = |study: &Study| {
        study.definitions.needed_by(&study.run.step).any(|need| study.definitions.0[need].activate.is_some())
    };
    for setting in settings.iter().filter(|setting| setting.is_launched() && !is_activated(setting.study)) {
        let launcher =
            plan.case_of(setting).plugins_of(setting).ok().and_then(|applied| applied.into_iter().next());
        let options = launcher.map(|launcher| launcher.chosen).unwrap_or_default();
        let modules = setting.environment(&setting.located(&Locations::symbolic(setting.study)))?.modules;
        if !seen.insert(format!("{} {options:?} {modules:?} {}", setting.launcher, mpi_of(plan, setting)?))
            || seen.len() > MAX_TRIALS
        {
            continue;
        }
        let trial = LauncherTrial { study, setting, options, nodes, ranks, threads };
        if trial.has_own_program() {
            let Some(why) = attempt(&trial, true, findings, listener).await? else { continue };
            findings.add(
                Severity::Note,
                format_args!("the study's own program was not tried, so mpicc's MPI stands in: {why}"),
            )?;
        }
        attempt(&trial, false, findings, listener).await?;
    }
    // A study that launches nothing still has its build tried.
    if let Some(setting) = settings
        .first()
        .filter(|setting| seen.is_empty() && setting.study.build().is_some() && !setting.is_launched())
    {
        let trial = LauncherTrial { study, setting, options: Params::new(), nodes: 1, ranks: 1, threads: 1 };
        if let Some(why) = attempt(&trial, true, findings, listener).await? {
            findings.add(Severity::Note, format_args!("the study's own program was not tried: {why}"))?;
        }
    }
    if seen.len() > MAX_TRIALS {
        findings.add(
            Severity::Note,
            format_args!(
                "only the first {MAX_TRIALS} of the study's {} ways to launch were tried",
                seen.len()
            ),
        )?;
    }
    Ok(())
}

/// What may choose a point's MPI beside its modules: its prebuilt program, or the compilers that its parameters and variables name.
fn mpi_of(plan: &Plan, setting: &Setting<'_>) -> Result<String> {
    if let Some(program) = &setting.study.run.program {
        return program.path.text(setting);
    }
    let case = plan.case_of(setting);
    let Some(build) = case.graph.build_of(setting.node) else { return Ok(String::new()) };
    let identity = case.identity_of(Node::Prerequisite(build))?;
    let words = identity.split([' ', '"', '\n', '=']).filter(|word| word.to_lowercase().contains("mpi"));
    Ok(Vec::from_iter(words).join(" "))
}

enum TrialEnd {
    Finished,
    TooSlow,
    Interrupted,
}

/// Returns the reason if the study's `own_program` could not be had, in which case nothing has been learnt.
async fn attempt(
    trial: &LauncherTrial<'_>,
    own_program: bool,
    findings: &mut Findings<'_>,
    listener: &mut dyn Listener,
) -> Result<Option<String>> {
    let (study, launcher) = (trial.study, &trial.setting.launcher);
    let spec_path = &study.stored.spec_path;
    // The trial's folder lies beside the study, because a job's nodes must see it.
    let beside = spec_path.parent().unwrap_or(&study.dir);
    let scratch =
        tempfile::Builder::new().prefix(".scalerun-doctor").tempdir_in(beside).on("write in", beside)?;
    let begun = async {
        let spec = SourceFile::new("the launcher's trial", &trial.spec(own_program)?);
        let unresolved = UnresolvedStudy::of(
            &spec,
            StudyChoice { spec: spec_path, site: &study.site.name, dir: Some(scratch.path()), settings: &[] },
        )
        .await?;
        let (resolved, _checkouts) = unresolved.resolve(None).await?;
        start::create(resolved, &start::Flags::default(), listener).await
    };
    let mut driver = match begun.await {
        Err(error) if error.exit == Exit::BadInput && own_program => return Ok(Some(error.message)),
        Err(error) if error.exit == Exit::BadInput => {
            return findings.add(Severity::Problem, error.message).map(|()| None);
        }
        begun => begun?,
    };
    let drive = async {
        match tokio::time::timeout(PATIENCE, driver.drive(listener)).await {
            Ok(driven) => driven.map(|()| TrialEnd::Finished),
            Err(_) => Ok(TrialEnd::TooSlow),
        }
    };
    let end = unless_interrupted(drive).await.map(|end| end.unwrap_or(TrialEnd::Interrupted));
    let mut campaign = driver.campaign;
    campaign.ledger = campaign.store.ledger().await?;
    let is_built = campaign
        .plan
        .graph
        .prerequisite_indices()
        .all(|index| campaign.standings().of_prerequisite(index).0 == State::Succeeded);
    if campaign.ledger.live().next().is_some() {
        campaign.commit(campaign.ledger.withdrawals(Withdrawal::Release, |_| true)).await?;
        campaign.await_withdrawals().await?;
    }
    let failures = Some((campaign.failures(&[1], |_| true)?, campaign.dir.clone()));
    if let Some(root) = campaign.workplace().await? {
        // What cannot be removed is small, and must not hide the result.
        let _ = files::remove(&campaign.site, "/", &[root], false).await;
    }
    let has_succeeded = campaign.standings().of_run(0, 1).0 == State::Succeeded;
    let run =
        if has_succeeded { campaign.ledger.counting(campaign.plan.graph.slot_of_run(0, 1)) } else { None };
    match (end, run) {
        (Err(error), _) => findings.add(Severity::Problem, error.message)?,
        (Ok(TrialEnd::Interrupted), _) => return Err(Error::new(Exit::Interrupted, "interrupted")),
        (Ok(TrialEnd::TooSlow), _) if own_program && !is_built => {
            return Ok(Some("its build did not end in five minutes".to_owned()));
        }
        (Ok(TrialEnd::TooSlow), _) => findings.add(
            Severity::Note,
            format_args!("the trial of {launcher} did not get through the queue in time, and was cancelled"),
        )?,
        (_, None) if own_program && !is_built => {
            (findings.show)(Finding {
                severity: Severity::Problem,
                text: "the study's build failed:".to_owned(),
                failures,
            })?;
            return Ok(Some("it could not be built".to_owned()));
        }
        (_, None) => (findings.show)(Finding {
            severity: Severity::Problem,
            text: format!("the trial of {launcher} failed:"),
            failures,
        })?,
        (_, Some(_)) if !trial.setting.is_launched() => {
            findings.add(Severity::Ok, "the study's first build works")?
        }
        (_, Some(run)) => describe(trial, &campaign, run, findings).await?,
    }
    Ok(None)
}

async fn describe(
    trial: &LauncherTrial<'_>,
    campaign: &Campaign,
    run: &Attempt,
    findings: &mut Findings<'_>,
) -> Result<()> {
    let (launcher, output) = (&trial.setting.launcher, extract::tail(&campaign.outputs(run.id).stdout, 50));
    let ranks = BTreeSet::from_iter(
        output.lines().filter(|line| line.starts_with("rank ") && !line.ends_with(" of 1")),
    );
    let wanted = if trial.ranks == 2 { "two ranks" } else { "four ranks" };
    if ranks.len() != trial.ranks as usize {
        let text = format!(
            "{launcher} did not start one job of {wanted}; it may belong to another MPI than the program:\n{output}"
        );
        return findings.add(Severity::Problem, text);
    }
    findings.add(
        Severity::Ok,
        format_args!("{launcher} really started {wanted}: {}", Vec::from_iter(ranks).join("; ")),
    )?;
    if let Some(library) = output.lines().find_map(|line| line.strip_prefix("library ")) {
        findings
            .add(Severity::Ok, format_args!("they used the MPI of the study's own program, {library}"))?;
    }
    let reading =
        campaign.store.readings(&[run.id], campaign.analysis).await?.remove(&run.id).unwrap_or_default();
    for (fact, what) in
        [("placement", "their placement (rank@node:CPUs)"), ("visible_gpus", "their GPUs (rank:devices)")]
    {
        reading
            .facts
            .get(fact)
            .into_iter()
            .try_for_each(|text| findings.add(Severity::Ok, format_args!("{what} was {text}")))?;
    }
    // How long so short a run took, and who else was on its shared nodes, says nothing about the study.
    let is_about_placement = |code: &str| {
        code.starts_with("wrong_")
            || ["oversubscribed", "spans_sockets", "missing_device", "ignored_variable"].contains(&code)
    };
    let mut warnings = reading.warnings.iter().filter(|warning| is_about_placement(&warning.code));
    warnings.try_for_each(|warning| {
        findings.add(Severity::Note, format_args!("in the trial, {}: {}", warning.code, warning.message))
    })
}
