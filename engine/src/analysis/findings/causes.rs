//! Why a program stops scaling: the lowest factor of its efficiency, where that starts, and what to look at.

use std::collections::{HashMap, HashSet};

use super::{Finding, with};
use crate::analysis::grid::Grid;
use crate::analysis::sweeps::{self, Sweep};
use crate::analysis::views::efficiency::{self, Efficiency, Factor, GOOD};
use crate::analysis::views::{hotspots, mpi};
use crate::analysis::words::{self, count, percent};
use crate::model::dataset::{Dataset, Scaling};
use crate::model::measure::{Labels, shared};
use crate::model::value::Value;

const MAX_CAUSES: usize = 2;
/// A rank is named if its own excess over the mean is this much of the busiest's, which may be another in each run.
const STEADY: f64 = 0.8;

/// The lowest factor at the end of a curve, or at a point on none.
struct Loss<'e, 'a> {
    sweep: Option<&'e Sweep>,
    /// The points from the fewest cores to the most. There is at least one.
    line: Vec<&'e Efficiency<'a>>,
    factor: Factor,
    value: f64,
}

/// Each cause is told once, on the curve that shows it best.
pub fn findings(dataset: &Dataset) -> Vec<Finding> {
    let measured = efficiency::of_points(dataset);
    if measured.is_empty() {
        return Vec::new();
    }
    let by_index: HashMap<_, _> = measured.iter().map(|it| (it.index, it)).collect();
    let mut sweeps = sweeps::find(dataset, &Grid::new(dataset));
    sweeps.retain(|sweep| sweeps::varies(dataset, &sweep.points, "cores"));
    let on_curves: HashSet<_> = sweeps.iter().flat_map(|sweep| &sweep.points).collect();
    let curves = sweeps.iter().map(|sweep| {
        Loss::of(Some(sweep), sweep.points.iter().filter_map(|index| by_index.get(index).copied()).collect())
    });
    let alone = measured.iter().filter(|it| !it.point.superseded && !on_curves.contains(&it.index));
    let mut losses = Vec::from_iter(curves.chain(alone.map(|it| Loss::of(None, vec![it]))).flatten());
    losses.sort_by(|a, b| {
        let is_profiled = |loss: &Loss| loss.last().point.profiler != "none";
        let order =
            is_profiled(a).cmp(&is_profiled(b)).then(b.last_good().is_some().cmp(&a.last_good().is_some()));
        order.then(a.value.total_cmp(&b.value))
    });
    let mut told = HashSet::new();
    losses.retain(|loss| told.insert(loss.factor));
    losses.iter().take(MAX_CAUSES).map(|loss| loss.finding(dataset)).collect()
}

impl<'e, 'a> Loss<'e, 'a> {
    fn of(sweep: Option<&'e Sweep>, mut line: Vec<&'e Efficiency<'a>>) -> Option<Self> {
        line.sort_by_key(|it| it.point.shape.cores());
        let (factor, value) = *line.last()?.known().first()?;
        (value < GOOD).then_some(Self { sweep, line, factor, value })
    }

    fn last(&self) -> &'e Efficiency<'a> {
        self.line[self.line.len() - 1]
    }

    /// The largest point at which the factor is still good.
    fn last_good(&self) -> Option<&'e Efficiency<'a>> {
        self.line.iter().copied().rfind(|it| it.factor(self.factor).is_some_and(|value| value >= GOOD))
    }

    /// The point's size in what the curve counts, such as `16 ranks`.
    fn amount(&self, at: &Efficiency) -> String {
        let shape = at.point.shape;
        match self.sweep.map(|sweep| &*sweep.over) {
            Some("ranks") => count(shape.ranks as usize, "rank"),
            Some("threads") => count(shape.threads as usize, "thread"),
            Some("nodes") => count(shape.nodes as usize, "node"),
            _ => count(shape.cores() as usize, "core"),
        }
    }

    fn finding(&self, dataset: &Dataset) -> Finding {
        let (last, known) = (self.last(), self.last().known());
        let start = match self.last_good() {
            Some(good) => format!("Beyond {}", self.amount(good)),
            None if self.line.len() > 1 && self.line[0].factor(self.factor).is_some() => {
                format!("Already at {}", self.amount(self.line[0]))
            }
            None if self.sweep.is_none() && !dataset.coordinates(last.point).is_empty() => {
                format!("At {}", words::point(dataset, last.point))
            }
            None => format!("At {}", self.amount(last)),
        };
        let held = self.sweep.map(|sweep| sweep.fixed(dataset)).unwrap_or_default();
        let others: f64 = known[1..].iter().map(|(_, value)| value.min(1.0)).product();
        let extent = match known.len() == Factor::ALL.len() {
            false => "the largest loss that could be measured",
            true if self.value < others => "most of the loss",
            true => "the largest loss",
        };
        let at = if self.line.len() > 1 { format!(" at {}", self.amount(last)) } else { String::new() };
        let mut text = format!(
            "{start}{} {extent} is {}: {}{at}. {}",
            with(dataset, &held, ""),
            subject(self.factor),
            self.evidence(dataset),
            advice(self.factor),
        );
        let poor = known[1..].iter().filter(|(_, value)| *value < GOOD);
        let poor =
            Vec::from_iter(poor.map(|(factor, value)| format!("{} ({})", factor.name(), percent(*value))));
        if !poor.is_empty() {
            text += &format!(" Also under {}: {}.", percent(GOOD), poor.join(", "));
        }
        // Time without a CPU passes for work on the rank that lacks it, and for waiting on the others.
        if last
            .point
            .warnings()
            .iter()
            .any(|warning| ["disturbed", "oversubscribed"].contains(&&*warning.code))
        {
            text += " But its cores were shared, which may be the cause instead.";
        }
        Finding { text, size: -self.value.ln(), view: "efficiency" }
    }

    fn evidence(&self, dataset: &Dataset) -> String {
        let (last, lost, times) = (self.last(), percent(1.0 - self.value), words::factor(self.value.recip()));
        match self.factor {
            Factor::MpiBalance => match busiest_rank(last) {
                Some((rank, ratio)) if ratio - 1.0 >= STEADY * (self.value.recip() - 1.0) => {
                    format!("rank {rank} works {} the mean", words::factor(ratio))
                }
                _ => format!("the busiest rank, not always the same, works {times} the mean"),
            },
            Factor::MpiCommunication => {
                let longest = mpi::calls(last.point).into_iter().next();
                let longest = longest.map(|call| format!("{} takes longest, and ", call.name));
                format!(
                    "{}even the busiest rank is in MPI for {lost} of the time",
                    longest.unwrap_or_default()
                )
            }
            Factor::OpenMpSerial => format!("threads idle outside parallel regions for {lost} of their time"),
            Factor::OpenMpBalance => format!("threads wait inside parallel regions for {lost} of their time"),
            Factor::Computation if dataset.question.scaling == Scaling::Weak => {
                format!("each core computes {times} as long as in the baseline")
            }
            Factor::Computation => format!("the cores together compute {times} as long as in the baseline"),
        }
    }
}

/// The rank that works longest, with its time outside MPI as a multiple of the mean.
fn busiest_rank(at: &Efficiency) -> Option<(String, f64)> {
    let rank = |labels: &Labels| labels.get("rank").map(Value::to_string);
    let times = hotspots::profile(at.point, shared::RANK_WORK_TIME, rank, |parts| parts.iter().sum());
    let mean = times.values().sum::<f64>() / times.len() as f64;
    let (rank, time) = times.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some((rank, time / mean))
}

fn subject(factor: Factor) -> &'static str {
    match factor {
        Factor::MpiBalance => "imbalance between ranks",
        Factor::MpiCommunication => "communication",
        Factor::OpenMpSerial => "serial code",
        Factor::OpenMpBalance => "imbalance between threads",
        Factor::Computation => "computation that grows with the cores",
    }
}

fn advice(factor: Factor) -> &'static str {
    match factor {
        Factor::MpiBalance => "Look at the decomposition.",
        Factor::MpiCommunication => "Look at the calls in `--view mpi`.",
        Factor::OpenMpSerial => "Look for code that only one thread runs.",
        Factor::OpenMpBalance => "Look at loop schedules, barriers and locks.",
        Factor::Computation => {
            "Look for repeated work, and for cores that share memory bandwidth or a cache."
        }
    }
}
