//! The one place that decides whether a conclusion may be drawn, and its advice given.
//!
//! A finding proposes a choice, with the comparisons that it rests on. The gate holds that against all that is known of
//! those runs, and gives the advice or what stands against it.

pub mod results;

use serde::Serialize;

use self::results::{ChangedResult, Results};
use super::series;
use super::stats::estimate::Estimate;
use super::stats::ratio::{SIGNIFICANCE, rests_on_one_job};
use super::stats::{self, normal_quantile};
use crate::model::conditions::Consequence;
use crate::model::dataset::{Dataset, Point, Run};
use crate::model::measure::{Measurement, Warning, shared};
use crate::model::role::Role;
use crate::model::state::State;
use crate::model::value::Params;

/// The standard deviation that a single run is taken to have, as a fraction of its value.
const SINGLE_RUN_NOISE: f64 = 0.1;
/// One job may be this much slower than another for its nodes and neighbours alone.
pub const JOB_LUCK: f64 = 1.5;
/// More cores bring more cache, which can give this many times the ideal speedup, but hardly more.
pub const CACHE_GAIN: f64 = 3.0;
/// A program that is this much faster on no more cores has more likely left its work undone.
const UNLIKELY_GAIN: f64 = 50.0;
/// So has one that is this much faster, and does not give a result that its rival gives.
const UNLIKELY_GAIN_WITHOUT_RESULT: f64 = 2.0;

/// What stands against a conclusion.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum Obstacle {
    /// So many executions failed at this point, earlier attempts included.
    Fails {
        failed: usize,
        executions: usize,
        at: Params,
    },
    ChangesResult(ChangedResult),
    /// `ideal` is the speedup that the added cores would give.
    Implausible {
        speedup: f64,
        ideal: Option<f64>,
    },
    /// Another value of the axis is better by this ratio at one point.
    Beaten {
        by: Params,
        ratio: f64,
        at: Place,
    },
    Profiled,
    /// The runs at this point waited for a CPU for this share of their time.
    CpuWait {
        share: f64,
        at: Params,
    },
    OneJob,
    OneRun,
    /// This parameter changes the amount of work, and may grow with the cores.
    Workload {
        name: String,
        grows: bool,
    },
    /// Nothing says whether more of the main metric is better or worse.
    NoDirection {
        metric: String,
    },
    /// A point that might be the better choice has no usable result yet.
    Unfinished {
        at: Params,
    },
    /// A condition of `model::conditions` keeps the points out of all findings.
    Condition {
        condition: String,
    },
}

/// Where a comparison was made.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Place {
    pub params: Params,
    /// The size on a message-size curve.
    pub size: Option<f64>,
}

impl Obstacle {
    /// The stable name that scripts see.
    pub fn code(&self) -> &str {
        match self {
            Self::Fails { .. } => "fails",
            Self::ChangesResult(_) => "changes_result",
            Self::Implausible { .. } => "implausible",
            Self::Beaten { .. } => "beaten",
            Self::Profiled => "profiled",
            Self::CpuWait { .. } => "cpu_wait",
            Self::OneJob => "one_job",
            Self::OneRun => "one_run",
            Self::Workload { .. } => "workload",
            Self::NoDirection { .. } => "no_direction",
            Self::Unfinished { .. } => "unfinished",
            Self::Condition { condition } => condition,
        }
    }

    /// Whether it rules the choice out, so that the next best may be taken. The others leave open which is best.
    pub fn disqualifies(&self) -> bool {
        matches!(self, Self::Fails { .. } | Self::ChangesResult(_) | Self::Implausible { .. })
    }
}

/// There is advice only if nothing is withheld.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    pub advice: Option<Params>,
    pub withheld: Vec<Obstacle>,
    /// The runs were imported, so nothing in the spec can make more of them.
    pub is_of_imported_runs: bool,
}

impl Decision {
    pub fn withheld_by(obstacle: Obstacle) -> Self {
        Self { withheld: vec![obstacle], ..Self::default() }
    }

    pub fn is_disqualified(&self) -> bool {
        self.withheld.iter().any(Obstacle::disqualifies)
    }

    pub fn is_empty(&self) -> bool {
        self.advice.is_none() && self.withheld.is_empty()
    }
}

/// What kind of choice is proposed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Subject {
    /// A variant, a point or a search's winner.
    #[default]
    Setting,
    /// A size on a scaling curve.
    Size,
    /// The other nodes, in place of one that stands out. Each node has jobs of its own, and all run the same program.
    Node,
}

#[derive(Clone, Copy, Debug)]
pub struct Side<'a> {
    pub point: &'a Point,
    pub mean: &'a Estimate,
}

#[derive(Clone, Copy, Debug)]
pub struct Pair<'a> {
    pub chosen: Side<'a>,
    pub rival: Side<'a>,
    /// How many times better the chosen side is.
    pub gain: f64,
    /// On a scaling curve, how many times the rival's resources the chosen side has.
    pub resources: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct Proposal<'a> {
    pub subject: Subject,
    /// The parameters to advise. A conclusion that advises nothing is judged all the same.
    pub params: Option<Params>,
    /// The comparisons that the conclusion rests on.
    pub pairs: Vec<Pair<'a>>,
    /// The factor by which those would together have to be off for the conclusion to fall.
    pub lead: f64,
    /// How many such choices were looked at, since the best of many may just have been lucky.
    pub among: usize,
    /// Further rivals, each with the factor by which it fell short of being chosen.
    pub runners_up: Vec<(Pair<'a>, f64)>,
    /// Further points at which the advice would be followed, with or without results.
    pub also_at: Vec<&'a Point>,
    /// What the finding itself knows against it.
    pub known: Vec<Obstacle>,
}

pub struct Gate<'a> {
    dataset: &'a Dataset,
    results: Results<'a>,
    /// The role of the main metric.
    role: Role,
    main_without_direction: Option<&'a Measurement>,
    acts_like_a_rate: bool,
}

/// The factor that noise may give a ratio of single runs, pooled over so many pairs and picked among so many.
pub fn single_run_noise(pairs: usize, among: usize) -> f64 {
    let error = SINGLE_RUN_NOISE * (2.0 / pairs.max(1) as f64).sqrt();
    (normal_quantile(1.0 - SIGNIFICANCE / 2.0 / among.max(1) as f64) * error).exp()
}

impl<'a> Gate<'a> {
    pub fn new(dataset: &'a Dataset) -> Self {
        let main_without_direction = series::main_without_direction(dataset);
        Self {
            dataset,
            results: Results::new(dataset),
            role: series::main_role(dataset),
            main_without_direction,
            acts_like_a_rate: main_without_direction.is_some() && acts_like_a_rate(dataset),
        }
    }

    pub fn decide(&self, proposal: Proposal) -> Decision {
        if let Some(obstacle) = self.no_direction(&proposal) {
            return Decision::withheld_by(obstacle);
        }
        let mut withheld = Vec::new();
        if proposal.subject != Subject::Node {
            let flaws = [self.fails(&proposal), self.changes_result(&proposal), self.implausible(&proposal)];
            withheld.extend(flaws.into_iter().flatten());
        }
        let doubts =
            [self.profiled(&proposal), self.cpu_wait(&proposal), one_run(&proposal).or(one_job(&proposal))];
        withheld.extend(proposal.known.into_iter().chain(doubts.into_iter().flatten()));
        Decision { advice: proposal.params.filter(|_| withheld.is_empty()), withheld, ..Decision::default() }
    }

    /// A figure without a unit is taken for a time, unless it acts like a rate in this comparison or in the study.
    fn no_direction(&self, proposal: &Proposal) -> Option<Obstacle> {
        let main = self.main_without_direction?;
        let rises =
            |pair: &Pair| pair.resources.is_some_and(|fewer| fewer < 1.0 && pair.gain > fewer.powf(-0.25));
        (main.unit.is_some() || self.acts_like_a_rate || proposal.pairs.iter().any(rises))
            .then(|| Obstacle::NoDirection { metric: main.metric.to_string() })
    }

    fn fails(&self, proposal: &Proposal) -> Option<Obstacle> {
        let chosen = proposal.pairs.iter().map(|pair| pair.chosen.point);
        chosen.chain(proposal.also_at.iter().copied()).find_map(|point| {
            let earlier: usize = point.runs.iter().map(|run| run.outcome.earlier_failures as usize).sum();
            let states = || point.runs.iter().map(|run| run.outcome.state);
            let failed = earlier + states().filter(|state| state.is_fault_of_the_program()).count();
            let executions = failed + states().filter(|state| *state == State::Succeeded).count();
            (failed > 0).then(|| Obstacle::Fails { failed, executions, at: self.dataset.coordinates(point) })
        })
    }

    fn changes_result(&self, proposal: &Proposal) -> Option<Obstacle> {
        // The fewest resources give the result that all others are held against, and weak scaling changes the problem.
        let is_compared = |pair: &&Pair| {
            pair.resources.is_none_or(|resources| resources > 1.0)
                && (!self.dataset.question.is_weak()
                    || pair.chosen.point.shape.cores() == pair.rival.point.shape.cores()
                        && pair.resources.is_none())
        };
        let changes = proposal.pairs.iter().filter(is_compared);
        let mut changes =
            changes.filter_map(|pair| self.results.changed(pair.chosen.point, pair.rival.point));
        // A published curve has one run a point and many columns, which differ for all sorts of reasons.
        changes
            .find(|change| change.is_steady || proposal.subject == Subject::Setting)
            .map(Obstacle::ChangesResult)
    }

    fn implausible(&self, proposal: &Proposal) -> Option<Obstacle> {
        proposal.pairs.iter().find_map(|pair| {
            let ideal = pair.resources.filter(|resources| *resources > 1.0);
            let is_beyond = match ideal {
                Some(ideal) => pair.gain > CACHE_GAIN * ideal,
                None => {
                    let more_cores =
                        pair.chosen.point.shape.cores() as f64 / pair.rival.point.shape.cores() as f64;
                    let gain = pair.gain / more_cores.max(1.0);
                    let has_result = |side: Side| self.results.has_any(side.point);
                    (gain > UNLIKELY_GAIN && !self.dataset.question.checks_output
                        || gain > UNLIKELY_GAIN_WITHOUT_RESULT && has_result(pair.rival))
                        && !has_result(pair.chosen)
                }
            };
            (is_beyond && self.is_speed())
                .then_some(Obstacle::Implausible { speedup: pair.gain.min(f64::MAX), ideal })
        })
    }

    fn is_speed(&self) -> bool {
        matches!(self.role, Role::Time | Role::Rate)
    }

    /// A profiler slows one variant more than another. A figure of its own, such as a counter, can only come from it.
    fn profiled(&self, proposal: &Proposal) -> Option<Obstacle> {
        let mut sides = proposal.pairs.iter().flat_map(|pair| [pair.chosen, pair.rival]);
        let applies = proposal.subject == Subject::Setting && self.is_speed();
        (applies && sides.any(|side| side.point.is_profiled())).then_some(Obstacle::Profiled)
    }

    /// Waiting explains a difference if it makes up half of it.
    fn cpu_wait(&self, proposal: &Proposal) -> Option<Obstacle> {
        let excess =
            |pair: &Pair| ((1.0 - self.wait_share(pair.chosen)) / (1.0 - self.wait_share(pair.rival))).ln();
        let explains = |excess: f64, lead: f64| excess > 0.0 && 2.0 * excess >= lead.ln();
        let of_pairs =
            stats::mean(proposal.pairs.iter().map(excess)).filter(|mean| explains(*mean, proposal.lead));
        let worst =
            of_pairs.and_then(|_| proposal.pairs.iter().max_by(|a, b| excess(a).total_cmp(&excess(b))));
        // A runner-up may be short by very little, so here only the whole of it counts.
        let held_back =
            || proposal.runners_up.iter().find(|(pair, short)| excess(pair) > short.ln().max(0.0));
        let slowed = worst.or_else(|| Some(&held_back()?.0))?.rival;
        Some(Obstacle::CpuWait { share: self.wait_share(slowed), at: self.dataset.coordinates(slowed.point) })
    }

    fn wait_share(&self, side: Side) -> f64 {
        wait_share(side.point, &self.dataset.question.metric)
    }
}

/// Whether the main metric surely rises with the cores, or `wall_time` falls as it rises, by a quarter as much.
fn acts_like_a_rate(dataset: &Dataset) -> bool {
    let logarithm = |run: &Run, metric: &str| {
        let values = run.values.iter().filter(|value| value.metric == metric);
        stats::mean(values.map(|value| value.value.ln())).filter(|mean| mean.is_finite())
    };
    let metric = |run: &Run| logarithm(run, &dataset.question.metric);
    let runs = || dataset.current().flat_map(|(_, point)| point.samples().map(move |run| (point, run)));
    let on_cores = runs().filter_map(|(point, run)| Some(((point.shape.cores() as f64).ln(), metric(run)?)));
    let on_metric = runs().filter_map(|(_, run)| Some((metric(run)?, -logarithm(run, shared::WALL_TIME)?)));
    stats::is_steeper(&Vec::from_iter(on_cores), 0.25) || stats::is_steeper(&Vec::from_iter(on_metric), 0.25)
}

/// The mean share of their time for which other work kept a point's runs from a CPU.
pub fn wait_share(point: &Point, metric: &str) -> f64 {
    /// A run that waited all the time would explain any difference at all.
    const MOST: f64 = 0.9;
    let of_run = |run: &Run| {
        // With more threads than CPUs, the wait belongs to the point.
        if !run.warns("disturbed") || run.warns("oversubscribed") {
            return 0.0;
        }
        let seconds = |name: &str| {
            let mut times =
                run.values.iter().filter(|value| value.metric == name && value.unit() == Some("s"));
            times.next().map(|value| value.value)
        };
        // The share is of the wall time, and a time that the program gives may be longer, as a sum over threads is.
        let part =
            seconds(shared::WALL_TIME).zip(seconds(metric)).map_or(1.0, |(wall, own)| (wall / own).min(1.0));
        (run.waiting() * part).min(MOST)
    };
    stats::mean(point.samples().map(of_run)).unwrap_or(0.0)
}

fn one_run(proposal: &Proposal) -> Option<Obstacle> {
    let is_single = |pair: &Pair| pair.chosen.mean.n < 2 || pair.rival.mean.n < 2;
    let applies = !proposal.pairs.is_empty() && proposal.pairs.iter().all(is_single);
    // The sizes of a message-size curve come from one run, and so count once.
    let points = std::collections::HashSet::<*const Point>::from_iter(
        proposal.pairs.iter().map(|pair| std::ptr::from_ref(pair.rival.point)),
    );
    let independent = if proposal.subject == Subject::Size { 1 } else { points.len() };
    (applies && proposal.lead < single_run_noise(independent, proposal.among)).then_some(Obstacle::OneRun)
}

fn one_job(proposal: &Proposal) -> Option<Obstacle> {
    let is_apart = |pair: &Pair| rests_on_one_job(pair.chosen.mean, pair.rival.mean);
    let applies = proposal.subject != Subject::Node
        && !proposal.pairs.is_empty()
        && proposal.pairs.iter().all(is_apart);
    (applies && proposal.lead < JOB_LUCK).then_some(Obstacle::OneJob)
}

/// The warnings that keep a point from supporting any finding, each with its remedy. Each run's are given.
pub fn limits_of(point: &Point) -> impl Iterator<Item = (&Warning, &'static str)> {
    let is_of_most = move |warning: &Warning| {
        let having = point.samples().filter(|run| run.warns(&warning.code));
        2 * having.count() > point.samples().count()
    };
    point.samples().flat_map(|run| &run.warnings).filter_map(move |warning| match warning.consequence() {
        // Only an earlier scalerun took such a run for a sample.
        Consequence::NoSample(_) => Some((warning, "Run it again with --redo.")),
        Consequence::NoConclusion(remedy) => Some((warning, remedy)),
        Consequence::NoConclusionIfMost(remedy) if is_of_most(warning) => Some((warning, remedy)),
        _ => None,
    })
}
