//! Whether the time is in code that was compiled without optimisation, or for no particular CPU.

use serde::Serialize;

use super::{Claim, Finding};
use crate::analysis::views::hotspots::{mean_share, profile};
use crate::model::code::Compiled;
use crate::model::dataset::{Dataset, Point};
use crate::model::measure::{Labels, shared};
use crate::model::value::{Params, Value};

/// The percentages of the time from which each kind of code is worth a sentence.
const NOTABLE_UNOPTIMISED: f64 = 10.0;
const NOTABLE_GENERIC: f64 = 50.0;
/// MAQAO's estimate is quoted from this speedup on.
const NOTABLE_SPEEDUP: f64 = 1.2;

#[derive(Clone, Debug, Serialize)]
pub struct PoorBuild {
    pub build: Compiled,
    /// In percent of the profile, at the point where it is least.
    pub share: f64,
    /// The module that has most of it.
    pub module: String,
    /// What the points that have it share, if others lack it.
    pub with: Params,
    /// What MAQAO expects at most from vectorising every loop.
    pub vector_speedup: Option<f64>,
}

/// The point's percentage in such code, and the module that has most of it.
fn share(point: &Point, build: Compiled) -> Option<(f64, String)> {
    let module = |labels: &Labels| {
        labels.get("build").filter(|own| **own == Value::text(build.name()))?;
        Some(labels.get("module")?.to_string())
    };
    let modules = profile(point, shared::BUILD_SHARE, module, |parts| parts.iter().sum());
    let sum: f64 = modules.values().sum();
    modules.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(module, _)| (sum, module))
}

fn vector_speedup(point: &Point) -> Option<f64> {
    let is_wanted =
        |labels: &Labels| (*labels.get("name")? == Value::text("speedup_if_fully_vectorised")).then_some(());
    profile(point, "global_metric", is_wanted, mean_share).into_values().next()
}

/// A study that sweeps `-O0`, or that has tried a build for its CPU, needs no telling.
pub fn finding(dataset: &Dataset, build: Compiled) -> Option<Finding> {
    let is_profiled = |point: &&Point| {
        point.samples().flat_map(|run| &run.values).any(|it| it.metric == shared::BUILD_SHARE)
    };
    let profiled = Vec::from_iter(dataset.current().map(|(_, point)| point).filter(is_profiled));
    let least = if build == Compiled::Generic { NOTABLE_GENERIC } else { NOTABLE_UNOPTIMISED };
    let is_meant =
        |point: &Point| dataset.coordinates(point).values().any(|value| value.to_string().contains("O0"));
    let shares = profiled
        .iter()
        .filter(|point| !is_meant(point))
        .filter_map(|point| Some((*point, share(point, build)?)));
    let poor = Vec::from_iter(shares.filter(|(_, (share, _))| *share >= least));
    let is_everywhere = poor.len() == profiled.len();
    let (point, (share, module)) = poor.iter().min_by(|a, b| a.1.0.total_cmp(&b.1.0))?.clone();
    let mut with = if is_everywhere { Params::new() } else { dataset.coordinates(point) };
    with.retain(|name, value| poor.iter().all(|(other, _)| other.params.get(name) == Some(value)));
    let vector_speedup = vector_speedup(point).filter(|speedup| *speedup >= NOTABLE_SPEEDUP);
    let claim = PoorBuild { build, share, module, with, vector_speedup };
    (is_everywhere || build == Compiled::Unoptimised).then(|| Finding::plain(Claim::Build(claim)))
}
