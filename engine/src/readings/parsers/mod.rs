//! The parsers that a manifest can name.

mod affinity;
mod counters;
mod curves;
mod efficiency;
mod energy;
pub mod findings;
mod gpu;
mod hotspots;
mod hybrid;
mod imb;
mod maqao;
mod nccl_tests;
mod osu;
mod papi;
mod perf_record;
mod perf_stat;
mod programs;
mod ranks;
mod tags;
#[cfg(test)]
mod tests;
mod threads;
pub(super) mod ucx;
mod ucx_perftest;

use std::path::Path;

use self::findings::Findings;
pub use self::programs::own_files;
use crate::model::dataset::Shape;
use crate::model::measure::Reading;
use crate::model::value::Params;

pub const NAMES: &[&str] = &[
    "osu",
    "imb",
    "ucx-perftest",
    "hpl",
    "hpcg",
    "stream",
    "gromacs",
    "lammps",
    "perf-stat",
    "perf-record",
    "papi",
    "maqao",
    "affinity",
    "ucx",
    "threads",
    "energy",
    "efficiency",
    "gpu",
    "nccl-tests",
];

const NANOSECONDS: f64 = 1e9;

/// How much of a time may go unexplained without a warning: a share of it, or some seconds if that is more.
struct Tolerance {
    share: f64,
    seconds: f64,
}

impl Tolerance {
    fn is_exceeded(&self, unexplained: f64, whole: f64) -> bool {
        unexplained > (self.share * whole).max(self.seconds)
    }
}

/// What is known of the run that wrote the output: nothing, under `scalerun parse`.
#[derive(Default)]
pub struct Context {
    /// Its `ranks` is how many times the plugin wrapped the program.
    pub shape: Option<Shape>,
    pub wall_time: Option<f64>,
    pub options: Params,
}

struct BuiltIn {
    read: fn(&Path, &Context, &mut Findings),
    metrics: &'static [&'static str],
    /// What it looks for. This completes the problem "found no".
    subject: &'static str,
}

fn named(name: &str) -> Option<BuiltIn> {
    Some(match name {
        "affinity" => affinity::PARSER,
        "ucx" => ucx::PARSER,
        "osu" => osu::PARSER,
        "imb" => imb::PARSER,
        "ucx-perftest" => ucx_perftest::PARSER,
        "hpl" => programs::HPL,
        "hpcg" => programs::HPCG,
        "stream" => programs::STREAM,
        "gromacs" => programs::GROMACS,
        "lammps" => programs::LAMMPS,
        "perf-stat" => perf_stat::PARSER,
        "perf-record" => perf_record::PARSER,
        "papi" => papi::PARSER,
        "maqao" => maqao::PARSER,
        "threads" => threads::PARSER,
        "energy" => energy::PARSER,
        "efficiency" => efficiency::PARSER,
        "gpu" => gpu::PARSER,
        "nccl-tests" => nccl_tests::PARSER,
        _ => return None,
    })
}

/// All that can be read from a file or folder. There is always a value, a problem or a warning that says
/// why not, except from a parser without metrics, which gives facts and warnings.
pub fn parse(name: &str, path: &Path, context: &Context) -> Reading {
    let mut findings = Findings::default();
    match (named(name), path.metadata()) {
        (None, _) => {
            findings.problem(format!("no built-in parser is called `{name}`; there are {}", NAMES.join(", ")))
        }
        // A parser without metrics only checks a run, and decides for itself what a missing record means.
        (Some(parser), _) if parser.metrics.is_empty() && context.shape.is_some() => {
            (parser.read)(path, context, &mut findings)
        }
        (_, Err(error)) => findings.unreadable(&path.display().to_string(), &error),
        (Some(parser), Ok(_)) => {
            (parser.read)(path, context, &mut findings);
            if findings.is_empty() && !(parser.metrics.is_empty() && findings.has_remarks()) {
                findings.problem(format!("{}: found no {}", findings::name_of(path), parser.subject));
            }
        }
    }
    findings.into_reading()
}

/// Every metric that the parser can give.
pub fn metrics(name: &str) -> &'static [&'static str] {
    named(name).map_or(&[], |parser| parser.metrics)
}
