//! Why a program stops scaling: the lowest factor of its efficiency, where that starts, and what to look at.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::scaling::Amount;
use super::{Claim, Finding};
use crate::analysis::gate::{self, Decision, Obstacle};
use crate::analysis::grid::Grid;
use crate::analysis::sweeps::{self, Sweep};
use crate::analysis::views::efficiency::{self, Efficiency, Factor, GOOD};
use crate::analysis::views::{hotspots, mpi};
use crate::model::dataset::Dataset;
use crate::model::measure::{Labels, shared};
use crate::model::value::{Params, Value};

const MAX_CAUSES: usize = 2;
/// A rank is named if its own excess over the mean is this much of the busiest's, which may be another in each run.
const STEADY: f64 = 0.8;

#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    pub factor: Factor,
    pub value: f64,
    pub onset: Onset,
    pub with: Params,
    /// The size at which the factor has that value, if there are several.
    pub at: Option<Amount>,
    pub are_all_known: bool,
    /// It loses more than all other factors together.
    pub is_most: bool,
    /// The rank that works longest in every run, with its work as a multiple of the mean.
    pub busiest_rank: Option<(String, f64)>,
    pub longest_call: Option<String>,
    pub is_weak: bool,
    pub also_poor: Vec<(Factor, f64)>,
}

/// Where a factor falls under what is good.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Onset {
    Beyond(Amount),
    Already(Amount),
    At(Amount),
    AtPoint(Params),
}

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
        let is_profiled = |loss: &Loss| loss.last().point.is_profiled();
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
        // Caches may make up for a poor factor, and one core has nothing to lose to others.
        let last = line.last()?;
        let is_lost = last.global().is_none_or(|global| global < GOOD) && last.point.shape.cores() > 1;
        (value < GOOD && is_lost).then_some(Self { sweep, line, factor, value })
    }

    fn last(&self) -> &'e Efficiency<'a> {
        self.line[self.line.len() - 1]
    }

    /// The largest point at which the factor is still good.
    fn last_good(&self) -> Option<&'e Efficiency<'a>> {
        self.line.iter().copied().rfind(|it| it.factor(self.factor).is_some_and(|value| value >= GOOD))
    }

    /// The point's size in what the curve counts.
    fn amount(&self, at: &Efficiency) -> Amount {
        let shape = at.point.shape;
        let (resource, count) = match self.sweep.map(|sweep| &*sweep.over) {
            Some("ranks") => ("ranks", shape.ranks.into()),
            Some("threads") => ("threads", shape.threads.into()),
            Some("nodes") => ("nodes", shape.nodes.into()),
            _ => ("cores", shape.cores() as i64),
        };
        Amount { name: resource.into(), value: Value::Int(count) }
    }

    fn finding(&self, dataset: &Dataset) -> Finding {
        let last = self.last();
        let known = last.known();
        let onset = match self.last_good() {
            Some(good) => Onset::Beyond(self.amount(good)),
            None if self.line.len() > 1 && self.line[0].factor(self.factor).is_some() => {
                Onset::Already(self.amount(self.line[0]))
            }
            None if self.sweep.is_none() && !dataset.coordinates(last.point).is_empty() => {
                Onset::AtPoint(dataset.coordinates(last.point))
            }
            None => Onset::At(self.amount(last)),
        };
        let others: f64 = known[1..].iter().map(|(_, value)| value.min(1.0)).product();
        let poor = known[1..].iter().filter(|(_, value)| *value < GOOD);
        let is_steady = |(_, ratio): &(String, f64)| ratio - 1.0 >= STEADY * (self.value.recip() - 1.0);
        let claim = Cause {
            factor: self.factor,
            value: self.value,
            onset,
            with: self.sweep.map(|sweep| dataset.swept(&sweep.fixed(dataset))).unwrap_or_default(),
            at: (self.line.len() > 1).then(|| self.amount(last)),
            are_all_known: last.is_whole(),
            is_most: self.value < others,
            busiest_rank: busiest_rank(last).filter(is_steady),
            longest_call: mpi::calls(last.point).into_iter().next().map(|call| call.name.to_string()),
            is_weak: dataset.question.is_weak(),
            also_poor: poor.copied().collect(),
        };
        Finding::new(
            Claim::Cause(claim),
            Decision { withheld: self.obstacles(dataset), ..Decision::default() },
            -self.value.ln(),
        )
    }

    /// A rank without a CPU makes the others wait, in ways that cannot all be told from the program's own.
    fn obstacles(&self, dataset: &Dataset) -> Vec<Obstacle> {
        let point = self.last().point;
        let contention = self.last().factor(Factor::Contention).map(|factor| 1.0 - factor);
        let share = contention.unwrap_or_else(|| gate::wait_share(point, &dataset.question.metric));
        if point.warnings().iter().any(|warning| warning.code == "oversubscribed") {
            vec![Obstacle::Condition { condition: "oversubscribed".into() }]
        } else if 2.0 * share >= 1.0 - self.value {
            vec![Obstacle::CpuWait { share, at: dataset.coordinates(point) }]
        } else {
            Vec::new()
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
