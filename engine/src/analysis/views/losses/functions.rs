//! A sampled profile as a source of losses.
//!
//! Summed over threads, a serial function keeps its time at any size, and its loss shows up as the waiting of others.
//! So a function is charged with its longest thread on all cores, as far as the other threads really were idle.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::nesting::fits;
use super::{Kind, Part, Sides, Split, launch, names, plain, runs_with};
use crate::analysis::stats::estimate::Origin;
use crate::analysis::views::hotspots::{self, Function};
use crate::analysis::views::scaling::Curve;
use crate::analysis::views::threads;
use crate::model::code::Category;
use crate::model::dataset::{Dataset, Point, Run};
use crate::model::measure::{Labels, shared};

/// The times that a profile may cover, best first. A profiler's own start and end are part of `wall_time`.
const WHOLES: [&str; 2] = [shared::APPLICATION_TIME, shared::WALL_TIME];
const UNKNOWN: &str = "[unknown]";

/// A function's core-seconds in one run.
#[derive(Clone, Copy, Default)]
struct Sampled {
    summed: f64,
    /// What it would take if each core spent as long in it as the longest thread did.
    widest: f64,
}

fn values<'r>(run: &'r Run, metric: &'static str) -> impl Iterator<Item = (Function, f64)> + 'r {
    let own = run.values.iter().filter(move |value| value.metric == metric);
    own.filter_map(|value| Some((Function::named(&value.labels)?, value.value)))
}

/// `function_time` is summed over threads by perf, and a part of the elapsed time by MAQAO, so shares count where
/// there are any. Times alone are taken for elapsed ones if they fit that.
fn sampled(run: &Run, cores: f64, available: f64) -> IndexMap<Function, Sampled> {
    let sum = |metric| values(run, metric).map(|(_, value)| value).sum::<f64>();
    let has_longest = values(run, shared::FUNCTION_LONGEST_TIME).next().is_some();
    let of_threads: f64 = threads::of_run(run).iter().map(|thread| thread.time).sum();
    // The shares of single processes add up to more than the whole.
    let percent = sum(shared::FUNCTION_SHARE).max(100.0);
    let (metric, scale) = match sum(shared::FUNCTION_SHARE) > 0.0 {
        true if !has_longest => (shared::FUNCTION_SHARE, available / percent),
        true if of_threads > 0.0 => (shared::FUNCTION_SHARE, of_threads / percent),
        false if !has_longest && fits(&[cores * sum(shared::FUNCTION_TIME)], &[available]) => {
            (shared::FUNCTION_TIME, cores)
        }
        _ => (shared::FUNCTION_TIME, 1.0),
    };
    let mut functions: IndexMap<Function, Sampled> = IndexMap::new();
    values(run, metric)
        .for_each(|(function, value)| functions.entry(function).or_default().summed += scale * value);
    for (function, longest) in values(run, shared::FUNCTION_LONGEST_TIME) {
        functions.entry(function).or_default().widest = cores * longest;
    }
    functions
}

fn runtime(function: &Function) -> Option<&'static str> {
    match Category::of(function.module.as_deref().unwrap_or_default(), &function.name) {
        Category::Mpi => Some("MPI"),
        Category::OpenMp => Some("the OpenMP runtime"),
        Category::Program | Category::System => None,
    }
}

/// Shares out so many core-seconds of a run. MPI and OpenMP keep only the waiting that no function explains.
fn charged(run: &Run, cores: f64, available: f64) -> IndexMap<Function, f64> {
    let (mut waits, mut work): (IndexMap<_, _>, IndexMap<_, _>) =
        sampled(run, cores, available).into_iter().partition(|(function, _)| runtime(function).is_some());
    let excess = |it: &Sampled| (it.widest - it.summed).max(0.0);
    let idle = (available - work.values().map(|it| it.summed).sum::<f64>()).max(0.0);
    let all_excess: f64 = work.values().map(excess).sum();
    let explained = idle.min(all_excess);
    let waited: f64 = waits.values().map(|it| it.summed).sum();
    let fraction = |part: f64, whole: f64| if whole > 0.0 { (part / whole).min(1.0) } else { 0.0 };
    let mut charges = IndexMap::<Function, f64>::from_iter(
        work.drain(..)
            .map(|(function, it)| (function, it.summed + fraction(explained, all_excess) * excess(&it))),
    );
    for (function, it) in waits.drain(..) {
        let whole = Function { module: None, name: runtime(&function).unwrap_or_default().to_owned() };
        *charges.entry(whole).or_default() += fraction(idle - explained, waited) * it.summed;
    }
    charges
}

/// Each function's hottest line at this point.
fn hottest_lines(point: &Point) -> HashMap<Function, String> {
    let line = |labels: &Labels| Some((Function::named(labels)?, labels.get("location")?.to_string()));
    let mut shares = hotspots::profile(point, shared::LINE_SHARE, line, |parts| parts.iter().sum());
    shares.sort_by(|_, a, _, b| a.total_cmp(b));
    shares.into_keys().collect()
}

pub fn splits(_: &Dataset, curve: &Curve) -> Vec<Split> {
    curve.beyond_baseline().filter_map(|(place, _)| split(curve, place)).collect()
}

fn split(curve: &Curve, place: usize) -> Option<Split> {
    let runs = runs_with(curve, place, |run| {
        values(run, shared::FUNCTION_TIME).chain(values(run, shared::FUNCTION_SHARE)).next().is_some()
    })?;
    let all_runs = || runs.baseline.iter().chain(&runs.point);
    let metric = WHOLES.into_iter().find(|name| all_runs().all(|(run, _)| plain(run, name).is_some()));
    // An imported profile may have no other clock than its longest thread.
    let elapsed = |run: &Run| match metric {
        Some(name) => plain(run, name).map(|time| time.value),
        None => threads::of_run(run).iter().map(|thread| thread.time).reduce(f64::max),
    };
    all_runs().try_for_each(|(run, _)| elapsed(run).map(drop))?;
    let start = launch(&runs).filter(|_| metric == Some(shared::WALL_TIME));
    let charges: Sides<_> = runs.map(|&(run, cores)| {
        let launching =
            plain(run, shared::LAUNCH_TIME).filter(|_| start.is_some()).map_or(0.0, |time| time.value);
        charged(run, cores, cores * (elapsed(run).unwrap_or(0.0) - launching))
    });
    let functions = IndexSet::<&Function>::from_iter(
        charges.point.iter().chain(&charges.baseline).flat_map(IndexMap::keys),
    );
    let names =
        names::all_shortened(&Vec::from_iter(functions.iter().map(|function| function.name.as_str())));
    let lines = hottest_lines(curve.points[place].point);
    let part = |(function, name): (&&Function, String)| {
        let location = lines.get(*function);
        let name = match &function.module {
            Some(module) if name == UNKNOWN => format!("the nameless code in {module}"),
            // A Fortran compiler adds the underscore.
            _ if location.is_some_and(|it| regex::regex!(r"(?i)\.f\d*:").is_match(it))
                && name != "MAIN__" =>
            {
                name.trim_end_matches('_').to_owned()
            }
            _ => name,
        };
        let seconds = charges.map(|run| run.get(*function).copied().unwrap_or(0.0));
        let short =
            |place: &String| if place.contains("+0x") { names::shortened(place) } else { place.clone() };
        Part {
            location: location.or(function.module.as_ref()).map(short),
            ..Part::new(Kind::Function, name, seconds)
        }
    };
    Some(Split {
        place,
        has_total: false,
        source: "profile".to_owned(),
        metric: metric.unwrap_or(shared::THREAD_TIME).to_owned(),
        kind: Kind::Function,
        runs: runs.map(|(run, _)| Origin::of(run)),
        whole: runs.map(|(run, cores)| cores * elapsed(run).unwrap_or(0.0)),
        parts: functions.iter().zip(names).map(part).chain(start).collect(),
        warning: None,
    })
}
