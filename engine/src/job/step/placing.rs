//! What a step's text does about its ranks: who they are, and their GPUs and cores. templates/job/rank.sh,
//! gpus.sh and placement.sh do the work.

use std::collections::BTreeSet;

use super::Step;
use crate::job::timer;
use crate::plan::recipe::Applied;
use crate::plan::variables::{self, GPU_LISTS};
use crate::plugin::launchers;
use crate::plugin::manifest::{Kind, Wraps};
use crate::shell::quote;

/// These stand before the plugins' commands on each rank.
pub const PRELUDE_WORDS: &str = r#""${sr_prelude[@]}" "#;

impl Step<'_> {
    fn lists_its_gpus(&self) -> bool {
        let environment = &self.recipe.environment;
        GPU_LISTS
            .iter()
            .any(|name| environment.env.contains_key(*name) || environment.site_env.contains_key(*name))
    }

    /// How many devices are to be left visible. A study that lists them itself is left alone.
    pub(super) fn visible_gpus(&self) -> Option<u32> {
        let gpus = self.setting.shape.gpus;
        let asks = if self.is_run() { self.setting.params.contains_key("gpus") } else { gpus > 0 };
        (asks && !self.lists_its_gpus()).then_some(gpus)
    }

    /// The line that gives a step its devices, before any hook.
    pub(super) fn taking_of_gpus(&self) -> Option<String> {
        let nodes = match &self.setting.study.site.queue {
            None => "local",
            Some(queue) if queue.exclusive => "whole",
            Some(_) => "shared",
        };
        match self.visible_gpus() {
            Some(gpus) => Some(format!("sr_limit_gpus {gpus} {nodes}")),
            None => (self.is_run() && self.setting.shape.gpus > 0 && nodes == "local")
                .then(|| "sr_take_listed_gpus".to_owned()),
        }
    }

    /// Whether the prelude tells this plugin who its rank is. A study that switches the default probes off has ranks
    /// that may not see the campaign's folder, where the prelude is.
    pub(super) fn gets_prelude(&self, applied: &Applied<'_>) -> bool {
        let manifest = &applied.plugin.manifest;
        manifest.kind != Kind::Launcher
            && manifest.wraps == Wraps::Rank
            && manifest.command.is_some()
            && !(self.leaves_ranks_alone && manifest.needs.is_empty())
    }

    /// The lines that choose the words with which each rank starts.
    pub(super) fn launch_setup(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let manifests = || self.recipe.plugins.iter().map(|applied| &applied.plugin.manifest);
        let launcher =
            manifests().find(|manifest| manifest.kind == Kind::Launcher).map(|found| &found.launching);
        if let Some(own) =
            launcher.filter(|own| own.helpers.iter().any(|name| !launchers::KNOWN.helpers.contains(name)))
        {
            lines.push(format!("sr_helpers+={}", quote(&format!("{} ", own.helpers.join(" ")))));
        }
        let has_prelude = self.recipe.plugins.iter().any(|applied| self.gets_prelude(applied));
        if has_prelude || self.placing().is_some() || self.recipe.container.is_some() {
            let declared = launcher.filter(|own| !own.rank_variables.is_empty()).unwrap_or(&launchers::KNOWN);
            let counts = match launcher {
                Some(_) => format!("{} {} -", self.setting.shape.ranks, self.setting.shape.nodes),
                None => r#"1 1 "$sr_node_name""#.to_owned(),
            };
            lines.push(format!("sr_rank_facts=({counts} '{}')", declared.rank_variables.join(",")));
        }
        if has_prelude {
            let needs: BTreeSet<&str> = manifests().flat_map(|manifest| &manifest.needs).copied().collect();
            let needs = if needs.is_empty() { "-".to_owned() } else { Vec::from_iter(needs).join(":") };
            let script = self.at.absolute(&format!("{}/{}", timer::SOURCE.folder(), timer::PRELUDE));
            // With -p, bash reads no BASH_ENV.
            lines.push(format!(r#"sr_prelude=(bash -p {} {needs} "${{sr_rank_facts[@]}}")"#, quote(&script)));
        }
        let swept = variables::swept(&self.setting);
        if self.is_run() && !swept.is_empty() {
            lines.push(format!("sr_watched+=,{}", Vec::from_iter(swept).join(",")));
        }
        lines.extend(self.placing().map(|arguments| format!("sr_prepare_ranks {arguments}")));
        lines.extend(self.container_setup());
        lines
    }

    /// The arguments of `sr_prepare_ranks`.
    pub(super) fn placing(&self) -> Option<String> {
        let (distribution, shape) = (self.recipe.distribution, self.setting.shape);
        let may_lose_its_list = self.is_run() && shape.gpus > 0 && self.lists_its_gpus();
        let gpus = if may_lose_its_list {
            Some("listed".to_owned())
        } else {
            self.visible_gpus().map(|gpus| gpus.to_string())
        };
        (self.setting.is_launched() && (gpus.is_some() || distribution.is_some())).then(|| {
            let gpus = gpus.as_deref().unwrap_or("-");
            format!(
                "{gpus} {} {} {}",
                distribution.unwrap_or("-"),
                shape.ranks_per_node,
                self.setting.cpus_per_rank
            )
        })
    }
}
