//! `doctor`: can this site run this study?

mod trial;
mod trial_spec;

use std::path::{Path, PathBuf};

use super::failures::Cause;
use crate::campaign::driver::Listener;
use crate::decide::packing;
use crate::decide::ready::{self, RunRequest};
use crate::error::{Result, SourceFile};
use crate::model::ledger::Ledger;
use crate::scheduler;
use crate::study::preflight;
use crate::study::{ResolvedStudy, StudyChoice, UnresolvedStudy};
use crate::transport::Script;

const SITE_CHECKS: &str = include_str!("../../../../../templates/site/doctor.sh");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    Ok,
    Note,
    Problem,
}

pub struct Finding {
    pub severity: Severity,
    pub text: String,
    /// Why a trial failed, with the folder of its campaign.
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
    (site, settings): (&str, &[String]),
    show: &mut dyn FnMut(Finding) -> Result<()>,
    listener: &mut dyn Listener,
) -> Result<()> {
    let choice = StudyChoice { spec: spec.unwrap_or(Path::new("doctor.toml")), site, dir: None, settings };
    let unresolved = match spec {
        Some(_) => UnresolvedStudy::read(choice).await?,
        None => UnresolvedStudy::of(&SourceFile::new("doctor", "run.command = 'true'"), choice).await?,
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
        let request = RunRequest { repeats: plan.points().map(|_| 1).collect(), ..RunRequest::default() };
        match packing::pack_all(plan, ready::due(plan, &Ledger::default(), &request, 0)?, &*limits) {
            Ok(batches) => {
                let doubts = packing::doubts(&batches, &*limits);
                doubts.iter().try_for_each(|doubt| findings.add(Severity::Note, doubt))?;
                if doubts.is_empty() {
                    findings.add(Severity::Ok, "every job fits its partition")?;
                }
            }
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
        preflight::advice(plan, site, false)?
            .iter()
            .try_for_each(|advice| findings.add(Severity::Note, advice))?;
    }
    if !findings.has_problems {
        trial::try_launchers(&study, spec.is_some(), &mut findings, listener).await?;
    }
    Ok(())
}
