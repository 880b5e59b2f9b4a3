//! What a plan can already tell about ranks and CPUs, before the probes see the real thing.

use std::collections::BTreeSet;

use super::case::Case;
use super::setting::Locations;
use crate::error::{Result, count};
use crate::model::cpu_set::CpuSet;
use crate::plugin::launchers;

const RANK_OPTIONS: [&str; 5] = ["-n", "-np", "--n", "--np", "--ntasks"];

impl Case {
    pub(super) fn placement_advice(&self) -> Result<Vec<String>> {
        let (run, site) = (&self.study.run, &self.study.site);
        let mut advice = Vec::new();
        if self.sweeps_ucx() && run.probes.iter().all(|probe| probe.name != "ucx") {
            advice.push("an MPI that does not use UCX ignores the UCX variables swept here: add probes = [\"ucx\"] to check".to_owned());
        }
        let first = self.point(0)?;
        let program = self.first_word().unwrap_or_default();
        let name = program.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default();
        if first.is_launched() && launchers::KNOWN.has_program(name) {
            advice.push(format!(
                "the command starts {name} itself, and {} starts it once for each rank; take {name} out, or set launcher = \"none\" in the matrix",
                first.launcher
            ));
        }
        let sweeps_launchers =
            run.step.axes.iter().any(|axis| &*axis.name == "launcher" && axis.values.len() > 1);
        if sweeps_launchers && run.distribution.is_none() {
            advice.push("launchers put ranks on different sockets; set `distribution` in [run] to compare them with one placement".to_owned());
        }
        if [&run.prefix, &run.launcher_args, &site.launcher_args]
            .iter()
            .all(|words| words.templates().is_empty())
        {
            return Ok(advice);
        }
        let (nowhere, mut crowded, mut options) =
            (Locations::symbolic(&self.study), Vec::new(), BTreeSet::new());
        for point in self.points() {
            let setting = self.point(point)?;
            let scope = setting.located(&nowhere);
            let threads = setting.shape.cores() / u64::from(setting.shape.nodes);
            let allowed = allowed_cpus(&shlex::split(&run.prefix.shell(&scope)?).unwrap_or_default());
            crowded.extend(
                allowed.map(|cpus| (threads, cpus.count())).filter(|(_, cpus)| threads > *cpus as u64),
            );
            if setting.is_launched() {
                let text =
                    format!("{} {}", site.launcher_args.shell(&scope)?, run.launcher_args.shell(&scope)?);
                let is_given = |option: &&str| text.split([' ', '=']).any(|word| word == *option);
                options.extend(RANK_OPTIONS.into_iter().filter(is_given));
            }
        }
        if let Some((threads, cpus)) = crowded.iter().max() {
            let (points, cpus) = (count(crowded.len(), "point"), count(*cpus, "CPU"));
            advice.push(format!("oversubscribed: {points} with up to {threads} threads on a node, where `prefix` allows {cpus}"));
        }
        advice.extend(options.iter().map(|option| {
            format!("wrong_rank_count: `launcher_args` has `{option}`, but the count follows from `ranks`")
        }));
        Ok(advice)
    }

    fn sweeps_ucx(&self) -> bool {
        self.study.run.step.axes.iter().filter(|axis| axis.values.len() > 1).any(|axis| {
            let mut variables = axis.variants.iter().flat_map(|variant| &variant.environment.env);
            axis.name.starts_with("env.UCX_") || variables.any(|variable| variable.name.starts_with("UCX_"))
        })
    }
}

/// The list that numactl or taskset is given, if it is written out.
fn allowed_cpus(words: &[String]) -> Option<CpuSet> {
    let options = |word: &String| match word.rsplit('/').next() {
        Some("numactl") => Some(["-C", "--physcpubind"]),
        Some("taskset") => Some(["-c", "--cpu-list"]),
        _ => None,
    };
    let (start, options) =
        words.iter().enumerate().find_map(|(index, word)| Some((index, options(word)?)))?;
    let mut rest = words.iter().skip(start + 1);
    match rest.find_map(|word| options.iter().find_map(|option| word.strip_prefix(option)))? {
        "" => CpuSet::parse(rest.next()?),
        glued => CpuSet::parse(glued.trim_start_matches('=')),
    }
}
