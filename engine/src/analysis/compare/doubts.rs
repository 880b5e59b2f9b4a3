//! What besides the program could make two campaigns differ, and by how much.
//!
//! Repeats show only the noise that changes from run to run. An error that all runs of one side share needs a bound
//! of its own: a regression must survive it, and so must the verdict that there is none.

use std::collections::{BTreeSet, HashMap};

use super::{Side, differences};
use crate::analysis::gate::{JOB_LUCK, limits_of};
use crate::analysis::provenance::{node_facts, origins};
use crate::analysis::series::Series;
use crate::analysis::stats::ratio::rests_on_one_job;
use crate::analysis::stats::verdicts::Contrast;
use crate::analysis::stats::{mean, median};
use crate::model::dataset::{Point, Statistic};
use crate::model::measure::{Better, Warning, shared};

/// Beyond this share of waiting, the other side's wait is not trusted to cancel it.
const HEAVY_WAITING: f64 = 0.2;
/// Waits that explain less than this factor are not worth naming.
const NEGLIGIBLE: f64 = 1.01;

#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// The shares of their time that each side's runs lost waiting for a CPU.
    Waiting {
        a: f64,
        b: f64,
    },
    OneJob,
    /// This metric has changed, and nothing says whether more of it is better or worse.
    NoDirection(String),
    /// The facts in which the two sides' machines differ, such as `cpu`.
    Hardware(Vec<String>),
    /// Only this side has a warning that keeps a point from supporting any conclusion.
    Limited(Side, Warning),
}

impl Doubt {
    pub fn code(&self) -> &str {
        match self {
            Self::Waiting { .. } => "disturbed",
            Self::OneJob => "one_allocation",
            Self::NoDirection(_) => "no_direction",
            Self::Hardware(_) => "other_hardware",
            Self::Limited(_, warning) => &warning.code,
        }
    }

    /// The factors by which it may have made B look worse than it is, and better. A doubt that could explain any
    /// difference has none.
    fn bias(&self, is_oversubscribed: bool) -> Option<Bias> {
        match *self {
            Self::Waiting { a, b } => {
                let stretch = (1.0 - a) / (1.0 - b);
                // The timer sees the thread that waited longest, but the waits of a team can follow each other.
                let of_a_team = stretch.powi(2);
                let alone = if b > HEAVY_WAITING && !is_oversubscribed { (1.0 - b).recip() } else { 1.0 };
                Some(Bias { against_b: of_a_team.max(alone), for_b: stretch.recip().max(1.0) })
            }
            Self::OneJob => Some(Bias { against_b: JOB_LUCK, for_b: JOB_LUCK }),
            Self::NoDirection(_) | Self::Hardware(_) | Self::Limited(..) => None,
        }
    }
}

/// Both factors are at least 1.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Bias {
    against_b: f64,
    for_b: f64,
}

/// All doubts about one row.
#[derive(Clone, Debug)]
pub struct Doubts {
    pub all: Vec<Doubt>,
    bias: Option<Bias>,
}

impl Doubts {
    /// `of_points` comes from [`of_points`]. Sides that were shuffled into the same rounds share their waits, which
    /// are then noise like any other.
    pub fn of(
        of_points: &[Doubt],
        [old, new]: [(&Point, &Series); 2],
        contrast: &Contrast,
        is_side_by_side: bool,
    ) -> Self {
        let mut all = of_points.to_vec();
        let series = new.1;
        let is_oversubscribed = is_oversubscribed(new.0);
        if depends_on_speed(series, contrast) {
            let is_cpu_time = [shared::USER_TIME, shared::SYSTEM_TIME].contains(&series.metric);
            if !is_side_by_side && !is_cpu_time {
                let [a, b] = [old, new]
                    .map(|(point, own)| lost_share(point, own, series.better, contrast.this.statistic));
                let waiting = Doubt::Waiting { a, b };
                if waiting.bias(is_oversubscribed).is_some_and(|it| it.against_b.max(it.for_b) > NEGLIGIBLE) {
                    all.push(waiting);
                }
            }
            all.extend(rests_on_one_job(&contrast.this, &contrast.baseline).then_some(Doubt::OneJob));
        }
        let bias = all.iter().try_fold(Bias { against_b: 1.0, for_b: 1.0 }, |so_far, doubt| {
            let own = doubt.bias(is_oversubscribed)?;
            Some(Bias { against_b: so_far.against_b * own.against_b, for_b: so_far.for_b * own.for_b })
        });
        Self { all, bias }
    }

    /// The contrast if every doubt has counted against B. It has no ratio if they have no bound.
    pub fn at_best(&self, contrast: &Contrast) -> Contrast {
        worsened(contrast, self.bias.map(|bias| bias.against_b.recip()))
    }

    /// The contrast if every doubt has flattered B, unless they have no bound.
    pub fn at_worst(&self, contrast: &Contrast) -> Option<Contrast> {
        Some(worsened(contrast, Some(self.bias?.for_b)))
    }
}

fn worsened(contrast: &Contrast, factor: Option<f64>) -> Contrast {
    let factor = factor.map(|factor| if contrast.better == Better::Lower { factor } else { factor.recip() });
    let ratio = contrast.ratio.zip(factor).map(|(ratio, factor)| ratio.times(factor));
    Contrast { ratio, ..contrast.clone() }
}

/// The doubts that hold for every metric of two matched points.
pub fn of_points(old: &Point, new: &Point, ignores_hardware: bool) -> Vec<Doubt> {
    let hardware = if ignores_hardware { Vec::new() } else { differences::in_hardware(old, new) };
    let mut all = Vec::from_iter((!hardware.is_empty()).then_some(Doubt::Hardware(hardware)));
    let [of_a, of_b] = [old, new].map(limits);
    // What is amiss on both sides alike, such as a partition of unlike nodes, does not part them.
    for (side, own, other) in [(Side::A, &of_a, &of_b), (Side::B, &of_b, &of_a)] {
        let lone = own.difference(other).next();
        all.extend(lone.map(|warning| Doubt::Limited(side, (*warning).clone())));
    }
    all
}

/// The warnings by which a point supports no conclusion. `starved` is left to the measured wait, which has a bound.
fn limits(point: &Point) -> BTreeSet<&Warning> {
    limits_of(point).map(|(warning, _)| warning).filter(|warning| warning.code != "starved").collect()
}

/// Whether its threads wait for each other's CPUs, however quiet the machine is.
fn is_oversubscribed(point: &Point) -> bool {
    let wanted = u64::from(point.shape.ranks_per_node) * u64::from(point.shape.threads);
    let cpus = node_facts(origins(point)).remove("cpus").unwrap_or_default();
    cpus.iter().any(|count| count.parse().is_ok_and(|count: u64| count < wanted))
        || point.samples().any(|run| run.warns("oversubscribed"))
}

/// A size in memory does not, nor does a count that is the same in every run.
fn depends_on_speed(series: &Series, contrast: &Contrast) -> bool {
    let is_steady = [&contrast.this, &contrast.baseline].iter().all(|side| side.precision() == Some(0.0));
    let is_count = is_steady && series.better == Better::Lower && !series.is_duration();
    !is_count && ![shared::MAX_RSS, shared::TOTAL_RSS].contains(&series.metric)
}

/// The share of the series' time that waiting for a CPU may account for. A wait cannot have cost a run more than
/// parts it from a run that did not wait.
fn lost_share(point: &Point, series: &Series, better: Better, statistic: Statistic) -> f64 {
    let waiting: HashMap<u32, f64> = point.samples().map(|run| (run.repeat, run.waiting())).collect();
    let runs = || {
        let times =
            series.values.iter().map(|value| if better == Better::Lower { *value } else { value.recip() });
        times.zip(series.origins.iter().map(|origin| waiting.get(&origin.repeat).copied().unwrap_or(0.0)))
    };
    let undisturbed = runs().filter(|(_, share)| *share == 0.0).map(|(time, _)| time).reduce(f64::min);
    let without_wait =
        runs().map(|(time, share)| (time * (1.0 - share)).max(undisturbed.unwrap_or(0.0).min(time)));
    let centre = |times: Vec<f64>| if statistic == Statistic::Median { median(times) } else { mean(times) };
    let both = centre(without_wait.collect()).zip(centre(runs().map(|(time, _)| time).collect()));
    both.filter(|(_, whole)| *whole > 0.0).map_or(0.0, |(rest, whole)| (1.0 - rest / whole).clamp(0.0, 0.99))
}
