//! What can be found out before anything is written or queued.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use base64::Engine;

use crate::decide::packing::{self, BatchPlan};
use crate::decide::ready::Due;
use crate::error::{Error, Result};
use crate::job::step::{self, StepPaths};
use crate::job::{self, script};
use crate::model::files::Origin;
use crate::plan::Plan;
use crate::plan::setting::Locations;
use crate::plugin::manifest::Manifest;
use crate::scheduler::slurm::limits::Limits;
use crate::scheduler::slurm::options::Allocation;
use crate::shell::quote;
use crate::spec::template::Template;
use crate::transport::{Exchange, Site, Transport};

/// Keeps the wait short in a study whose every point has its own modules.
const MAX_CHECKS: usize = 40;
const SYNTAX_FUNCTIONS: &str = include_str!("../../../templates/site/syntax.sh");
const BASH_IS_TOO_OLD: i32 = 3;

/// Keys are made with stand-ins for paths, so render one step with real ones, and have bash read the user's code.
pub async fn check_scripts(plan: &Plan, site: &Site) -> Result<()> {
    let root = site.campaign_dir.to_string_lossy();
    let at = StepPaths {
        root: if site.is_in_campaign_dir() { &root } else { "/site" },
        dir: "runs/0",
        build_dir: Some("builds/0"),
        repeat: 1,
        is_intact: &|_| true,
    };
    let run = step::Run::new(plan, 0, &at)?;
    run.text()?;
    let (study, recipe) = (&plan.study, &run.recipe);
    let mut code = vec![(recipe.command.clone(), &study.run.step.command.place)];
    code.extend(study.run.before.iter().map(|before| (recipe.before.clone(), &before.place)));
    code.extend(study.run.after.iter().map(|after| (recipe.after.clone(), &after.place)));
    code.extend(study.site.setup.first().map(|setup| (recipe.environment.setup.clone(), &setup.place)));
    if let Some(build) = &study.build {
        step::build(plan, 0, &at)?;
        code.push((plan.recipe(&plan.build(0)?, &Locations::symbolic())?.command, &build.step.command.place));
    }
    if plan.header.is_some() {
        script::header(&Allocation::default(), plan.header.as_ref())?;
    }
    for (text, place) in code.into_iter().filter(|(text, _)| !text.trim().is_empty()) {
        let script = format!("{SYNTAX_FUNCTIONS}sr_check_syntax {}", quote(&text));
        let exchange = Exchange { script: &script, ..Exchange::default() };
        let mut reply = Transport::Local.exchange(exchange).await?;
        // The code is meant for the site's bash. If that is out of reach too, the step itself will tell.
        if reply.status == BASH_IS_TOO_OLD && !site.transport.is_local() {
            reply = site.transport.exchange(exchange).await.unwrap_or(reply);
        }
        if let Some((_, complaint)) = reply
            .stderr
            .lines()
            .next()
            .filter(|_| reply.status == 1)
            .and_then(|line| line.split_once("line "))
        {
            return Err(place.error(format!(
                "bash cannot read this: {}",
                complaint.split_once(": ").map_or(complaint, |pair| pair.1)
            )));
        }
    }
    Ok(())
}

pub fn proposals(plan: &Plan, due: Due, limits: &Limits) -> Result<Vec<BatchPlan>> {
    let mut proposals = packing::pack(plan, due.builds, limits)?;
    proposals.extend(packing::pack(plan, due.runs, limits)?);
    Ok(proposals)
}

pub struct Check {
    pub plugin: String,
    /// The remedy, if it failed.
    pub complaint: Option<String>,
    /// What it said if it passed, such as which counters will be absent.
    pub remark: Option<String>,
    /// The run's own `before`, its build or its nodes may supply what the check missed.
    pub is_conclusive: bool,
}

/// Each with whether it is about the nodes where runs execute.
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
) -> Result<Vec<Check>> {
    let root = format!("/tmp/scalerun-check-{:016x}", rand::random::<u64>());
    let at =
        StepPaths { root: &root, dir: "run", build_dir: Some("unbuilt"), repeat: 1, is_intact: &|_| false };
    let mut wanted = BTreeMap::new();
    for point in points {
        let setting = plan.point(point)?;
        if wanted.len() >= MAX_CHECKS
            || plan
                .plugins_of(&setting)?
                .iter()
                .all(|applied| checks(&applied.plugin.manifest).next().is_none())
        {
            continue;
        }
        let run = step::Run::new(plan, point, &at)?;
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
                let is_conclusive = run.recipe.before.is_empty()
                    && !(is_for_nodes && plan.study.site.slurm.is_some())
                    && !format!("{code}{:?}", environment.env.get("PATH")).contains("/unbuilt");
                entry.insert((script, is_conclusive));
            }
        }
    }
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let mut script =
        format!("mkdir -m 700 {root} {root}/run && cd {root}/run || exit\ntrap 'rm -rf {root}' EXIT\n");
    for (plugin, _) in wanted
        .keys()
        .map(|key| &key.0)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .filter_map(|name| plan.plugins.get(name))
    {
        for entry in plugin.files.entries.iter().filter(|entry| entry.digest().is_some()) {
            let bytes = match &entry.origin {
                Origin::Embedded(bytes) => bytes.to_vec(),
                Origin::Path(path) => std::fs::read(path).unwrap_or_default(),
                Origin::Unknown => {
                    std::fs::read(site.campaign_dir.join(plugin.files.folder()).join(&entry.path))
                        .unwrap_or_default()
                }
            };
            let path = format!("{root}/{}/{}", plugin.files.folder(), entry.path);
            let _ = writeln!(
                script,
                "base64 -d <<<'{}' | install -D /dev/stdin {}",
                base64::prelude::BASE64_STANDARD.encode(bytes),
                quote(&path)
            );
        }
    }
    for (check, _) in wanted.values() {
        let _ = writeln!(script, "{check} 2>&1 >/dev/null\nprintf '\\0%s\\0' $?");
    }
    let reply = site.ask("check the plugins", &script).await?;
    let text = reply.text();
    let mut fields = text.split('\0');
    let check = |((plugin, ..), (_, is_conclusive)): ((String, _, _, _, _), (_, bool))| {
        let (said, status) = (fields.next().unwrap_or_default().trim(), fields.next());
        let complaint =
            (status != Some("0")).then(|| if said.is_empty() { "its check failed" } else { said }.to_owned());
        let remark = (complaint.is_none() && !said.is_empty()).then(|| said.to_owned());
        Check { plugin, complaint, remark, is_conclusive }
    };
    Ok(wanted.into_iter().map(check).collect())
}

/// Refuses work that the site can never do. Returns its limits, and doubts that are no more than that.
pub async fn admit(plan: &Plan, site: &Site, due: Due) -> Result<(Limits, Vec<String>)> {
    if due.runs.is_empty() {
        return Ok(Default::default());
    }
    let limits = if plan.study.site.slurm.is_some() { Limits::read(site).await? } else { Limits::default() };
    let points: BTreeSet<u32> = due.runs.iter().map(|work| work.index).collect();
    proposals(plan, due, &limits)?;
    let mut doubts = Vec::new();
    for Check { plugin, complaint, is_conclusive, .. } in check_plugins(plan, site, points).await? {
        let Some(complaint) = complaint else { continue };
        let verb = if is_conclusive { "cannot" } else { "may not" };
        let message = format!("the plugin {plugin} {verb} work on site {}: {complaint}", site.name);
        if is_conclusive {
            return Err(Error::input(message));
        }
        doubts.push(message);
    }
    Ok((limits, doubts))
}
