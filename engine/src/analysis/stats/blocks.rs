//! The standard error of a weighted sum of estimates whose runs may share jobs.
//!
//! The runs of one job share its nodes, its network and its neighbours, so they are not independent. Each run is
//! taken as its point's value, plus an effect of its job, plus noise of its own. A job's effect cancels between
//! estimates that share the job, and counts once, however many repeats it holds, between those that do not.

use std::collections::{BTreeMap, HashMap};

use petgraph::unionfind::UnionFind;

use super::f_test;
use super::variance::JobVariance;
use crate::model::dataset::Statistic;
use crate::model::provenance::JobId;

/// Rounding leaves errors of up to this size between equal numbers, so a smaller error counts as none.
const ROUNDING: f64 = 1e-12;
/// The p-value under which whole jobs or rounds are taken to move the result more than their runs explain.
const CLUSTER_LEVEL: f64 = 0.05;

/// One run's part in an estimate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Draw {
    pub repeat: u32,
    pub job: Option<JobId>,
    /// How far the run is from the estimate, as a fraction of it. The deviations of one estimate add up to zero.
    pub deviation: f64,
}

/// An estimate's logarithm times a weight. A ratio has two terms, with the weights 1 and −1.
#[derive(Clone, Copy, Debug)]
pub struct Term<'a> {
    pub weight: f64,
    /// There are at least two.
    pub draws: &'a [Draw],
}

impl Term<'_> {
    pub fn weight_of_a_run(&self) -> f64 {
        self.weight / self.draws.len() as f64
    }

    /// The variance that it would add to the sum if its runs were independent.
    fn independent_part(&self) -> VariancePart {
        let n = self.draws.len() as f64;
        let squares: f64 = self.draws.iter().map(|draw| draw.deviation.powi(2)).sum();
        VariancePart { variance: self.weight.powi(2) * squares / (n - 1.0) / n, degrees: n - 1.0 }
    }
}

/// An independent part of a variance.
#[derive(Clone, Copy, Debug)]
pub struct VariancePart {
    pub variance: f64,
    pub degrees: f64,
}

/// The sum of the parts, with Satterthwaite's degrees of freedom.
pub fn combined(parts: &[VariancePart]) -> VariancePart {
    let variance: f64 = parts.iter().map(|part| part.variance).sum();
    let counted = parts.iter().filter(|part| part.variance > 0.0);
    let shares: f64 = counted.map(|part| (part.variance / variance).powi(2) / part.degrees).sum();
    VariancePart { variance, degrees: shares.recip() }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Uncertainty {
    pub error: f64,
    /// The degrees of freedom, which mean nothing when there is no error.
    pub degrees: f64,
    /// Most of it comes from the differences between jobs, so that only more jobs would lessen it.
    pub is_between_jobs: bool,
}

impl Uncertainty {
    pub const NONE: Self = Self { error: 0.0, degrees: 0.0, is_between_jobs: false };

    fn of(total: VariancePart, is_between_jobs: bool) -> Option<Self> {
        match total.variance.sqrt() {
            error if !error.is_finite() => None,
            error if error < ROUNDING => Some(Self::NONE),
            error => Some(Self { error, degrees: total.degrees, is_between_jobs }),
        }
    }

    /// Adds further, independent sources of error.
    pub fn plus(self, more: &[VariancePart]) -> Self {
        let own = VariancePart { variance: self.error.powi(2), degrees: self.degrees };
        Self::of(combined(&[&[own], more].concat()), self.is_between_jobs).unwrap_or(self)
    }
}

/// The uncertainty of the terms' sum. Where no two runs share a job, or all share one, this is Welch's error.
pub fn uncertainty(terms: &[Term], statistic: Statistic) -> Option<Uncertainty> {
    let (mut parts, mut spread_over_jobs, mut unseen) = (Vec::new(), Vec::new(), 0.0);
    for group in sharing_jobs(terms) {
        match JobVariance::of(&group) {
            Some(variance) => spread_over_jobs.push((group, variance)),
            None => {
                parts.extend(group.iter().map(Term::independent_part));
                unseen += exposure_of_a_lone_job(&group);
            }
        }
    }
    // One job cannot show how jobs differ, so it is taken to vary as the others do.
    let borrowed = unseen / spread_over_jobs.len().max(1) as f64;
    let mut between_jobs = 0.0;
    for (group, variance) in &spread_over_jobs {
        let exposure = exposure(group) + borrowed;
        let [of_jobs, of_runs] = variance.parts(group, exposure, statistic);
        match clustered_by_job(group, of_jobs, of_runs) {
            Some(clustered) => {
                between_jobs += clustered.variance;
                parts.push(clustered);
            }
            None => {
                between_jobs += variance.between * exposure;
                parts.extend([of_jobs, of_runs]);
            }
        }
    }
    let total = combined(&parts);
    Uncertainty::of(total, between_jobs > total.variance / 2.0)
}

/// Two campaigns run at different times, and a busy spell in one slows a whole round of its points together.
/// Where that shows, the rounds are the unit. Jobs, if there are several, have already played that part.
pub fn allowing_for_rounds(terms: &[Term], usual: Uncertainty) -> Uncertainty {
    let rounds = clustered(terms, |draw| draw.repeat);
    let degrees = terms.iter().map(|term| term.draws.len() as f64 - 1.0).sum();
    let p_value = f_test(rounds.variance / usual.error.powi(2), rounds.degrees, degrees);
    match p_value {
        Some(p) if p < CLUSTER_LEVEL => Uncertainty::of(rounds, usual.is_between_jobs).unwrap_or(usual),
        _ => usual,
    }
}

/// The part of the runs' variance that lies between jobs. It takes several jobs, and repeats to tell it from noise.
pub fn share_between_jobs(samples: &[&[Draw]]) -> Option<f64> {
    let repeated = samples.iter().filter(|draws| draws.len() > 1);
    let terms = Vec::from_iter(repeated.map(|draws| Term { weight: 1.0, draws }));
    let (mut between, mut whole) = (0.0, 0.0);
    for variance in sharing_jobs(&terms).iter().filter_map(|group| JobVariance::of(group)) {
        if variance.noise_degrees > 0.0 {
            between += variance.between;
            whole += variance.between + variance.noise;
        }
    }
    (whole.sqrt() > ROUNDING && whole.is_finite()).then(|| between / whole)
}

/// The terms in groups, so that no job is in two groups.
fn sharing_jobs<'a>(terms: &[Term<'a>]) -> Vec<Vec<Term<'a>>> {
    if terms.iter().flat_map(|term| term.draws).all(|draw| draw.job.is_none()) {
        return vec![terms.to_vec()];
    }
    let (mut linked, mut first_in_job) = (UnionFind::<usize>::new(terms.len()), HashMap::new());
    for (index, term) in terms.iter().enumerate() {
        for draw in term.draws {
            linked.union(index, *first_in_job.entry(draw.job).or_insert(index));
        }
    }
    let mut groups: BTreeMap<usize, Vec<Term>> = BTreeMap::new();
    terms
        .iter()
        .enumerate()
        .for_each(|(index, term)| groups.entry(linked.find(index)).or_default().push(*term));
    groups.into_values().collect()
}

/// How much of a job's variance reaches the sum: none if each job weighs the same on both sides.
fn exposure(group: &[Term]) -> f64 {
    sums_by(group, |draw| draw.job, |_| 1.0).iter().map(|weight| weight * weight).sum()
}

fn exposure_of_a_lone_job(group: &[Term]) -> f64 {
    let mut jobs = group.iter().flat_map(|term| term.draws).map(|draw| draw.job);
    let is_lone = jobs.next().is_some_and(|first| first.is_some() && jobs.all(|job| job == first));
    if is_lone { exposure(group) } else { 0.0 }
}

/// Paired estimates may differ by more in one job than in another. Where that shows, the job is the unit.
fn clustered_by_job(group: &[Term], of_jobs: VariancePart, of_runs: VariancePart) -> Option<VariancePart> {
    let jobs = clustered(group, |draw| draw.job);
    let other_degrees = of_runs.degrees - jobs.degrees;
    if of_jobs.variance > of_runs.variance || other_degrees < 1.0 {
        return None;
    }
    let other = (of_runs.variance * of_runs.degrees - jobs.variance * jobs.degrees) / other_degrees;
    let is_larger = jobs.variance > of_jobs.variance + of_runs.variance;
    (is_larger && f_test(jobs.variance / other.max(0.0), jobs.degrees, other_degrees)? < CLUSTER_LEVEL)
        .then_some(jobs)
}

/// The variance of the sum, if only whole clusters of runs are independent.
fn clustered<K: Ord>(terms: &[Term], cluster: impl Fn(&Draw) -> K) -> VariancePart {
    let sums = sums_by(terms, cluster, |draw| draw.deviation);
    let (count, squares) = (sums.len() as f64, sums.iter().map(|sum| sum * sum).sum::<f64>());
    VariancePart { variance: squares * count / (count - 1.0), degrees: count - 1.0 }
}

fn sums_by<K: Ord>(terms: &[Term], key: impl Fn(&Draw) -> K, amount: impl Fn(&Draw) -> f64) -> Vec<f64> {
    let mut sums = BTreeMap::new();
    for term in terms {
        for draw in term.draws {
            *sums.entry(key(draw)).or_insert(0.0) += term.weight_of_a_run() * amount(draw);
        }
    }
    sums.into_values().collect()
}
