//! Where along a line of commits a metric steps.
//!
//! A sample is its point's level, plus an effect of its block, plus each step before its commit, plus noise. Only
//! differences within a block count, so a machine that changes between two blocks moves no step. The points share
//! the places of the steps, and each has its own sizes and noise.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::analysis::stats::linear::dot;

/// No measurement is taken to be steadier than this, as a logarithm.
const LEAST_NOISE: f64 = 1e-3;
/// The prior of a step's size is an even mixture of normals with these variances, in units of the noise's.
const PRIOR_VARIANCES: [f64; 4] = [2.0, 20.0, 1e3, 1e6];
/// The prior chance that a point has a step which not all points have.
const SHARE_OF_POINTS: f64 = 0.3;
/// The logarithm of the Bayes factor that each step after the first must have.
const FURTHER_STEP: f64 = 3.5;
const MAX_STEPS: usize = 24;

/// One run's result.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// The commit's place on the line.
    pub commit: usize,
    pub point: usize,
    /// The same for runs that were shuffled together, on the same nodes.
    pub block: usize,
    /// The logarithm of the metric, with the sign that makes more of it worse.
    pub value: f64,
}

/// A step's size at one point.
#[derive(Clone, Copy, Debug)]
pub struct Effect {
    pub point: usize,
    pub size: f64,
    pub error: f64,
    /// The standard deviation of one run.
    pub noise: f64,
    pub degrees: f64,
    log_bayes_factor: f64,
}

#[derive(Clone, Debug)]
pub struct Step {
    /// For each gap between two measured commits, the chance that the step is in it.
    pub posterior: Vec<f64>,
    pub log_bayes_factor: f64,
    /// Its effects if it is in the likeliest gap.
    pub effects: Vec<Effect>,
    /// No effect is larger than this in any gap that the step may be in.
    pub bound: f64,
    gap: usize,
}

impl Step {
    /// The effect that shows it best.
    pub fn clearest(&self) -> Option<&Effect> {
        self.effects.iter().max_by(|a, b| a.log_bayes_factor.total_cmp(&b.log_bayes_factor))
    }
}

/// One point's samples.
#[derive(Default)]
struct PointSamples {
    point: usize,
    /// For each sample, its commit's place among the measured ones, and its block, counted from 0.
    places: Vec<(usize, usize)>,
    values: Vec<f64>,
    block_sizes: Vec<f64>,
}

pub struct Line {
    /// The commits that have samples, in order. Gap `g` follows the commit `measured[g]`.
    pub measured: Vec<usize>,
    points: Vec<PointSamples>,
}

impl Line {
    pub fn new(samples: &[Sample]) -> Self {
        let measured = Vec::from_iter(BTreeSet::from_iter(samples.iter().map(|sample| sample.commit)));
        let mut points: BTreeMap<usize, (PointSamples, HashMap<usize, usize>)> = BTreeMap::new();
        for sample in samples {
            let (own, blocks) = points.entry(sample.point).or_default();
            let block = *blocks.entry(sample.block).or_insert(own.block_sizes.len());
            own.block_sizes.resize(blocks.len(), 0.0);
            own.block_sizes[block] += 1.0;
            own.point = sample.point;
            own.places.push((measured.partition_point(|commit| *commit < sample.commit), block));
            own.values.push(sample.value);
        }
        Self { measured, points: points.into_values().map(|(own, _)| own).collect() }
    }

    /// The steps that the samples show. The likeliest one is there however weak it is.
    pub fn steps(&self) -> Vec<Step> {
        let mut gaps = Vec::new();
        let mut score = 0.0;
        let mut best = (0.0, 1);
        // A change that is later undone may show only once both of its steps are in.
        while gaps.len() < MAX_STEPS.min(best.1 + 2) {
            let Some(step) = self.step_beside(&gaps) else { break };
            gaps.push(step.gap);
            score += step.log_bayes_factor - FURTHER_STEP;
            if score > best.0 || gaps.len() == 1 {
                best = (score, gaps.len());
            }
        }
        gaps.truncate(best.1);
        // Each step was placed without the later ones, and may move or lose its evidence beside them.
        loop {
            let mut steps = Vec::new();
            for place in (0..gaps.len()).chain(0..gaps.len()) {
                let others = [&gaps[..place], &gaps[place + 1..]].concat();
                let step = self.step_beside(&others);
                gaps[place] = step.as_ref().map_or(gaps[place], |step| step.gap);
                steps.push(step);
            }
            let steps = steps.split_off(gaps.len());
            let evidence =
                |place: &usize| steps[*place].as_ref().map_or(f64::MIN, |step| step.log_bayes_factor);
            match (0..gaps.len()).min_by(|a, b| evidence(a).total_cmp(&evidence(b))) {
                Some(weakest) if gaps.len() > 1 && evidence(&weakest) < FURTHER_STEP => gaps.remove(weakest),
                _ => return steps.into_iter().flatten().collect(),
            };
        }
    }

    /// The posterior of one more step, given steps in these gaps.
    pub fn step_beside(&self, others: &[usize]) -> Option<Step> {
        let gaps = self.measured.len().checked_sub(1)?;
        let by_point = Vec::from_iter(self.points.iter().map(|point| point.effects(gaps, others)));
        let in_gap = |gap: usize| by_point.iter().filter_map(move |effects| effects[gap]);
        let span = (self.measured[gaps] - self.measured[0]) as f64;
        let weights = Vec::from_iter((0..gaps).map(|gap| {
            let prior = (self.measured[gap + 1] - self.measured[gap]) as f64 / span;
            let is_open = !others.contains(&gap);
            if is_open { prior.ln() + over_points(&Vec::from_iter(in_gap(gap))) } else { f64::NEG_INFINITY }
        }));
        let known = (0..gaps).filter(|gap| in_gap(*gap).next().is_some());
        let gap = known.max_by(|a, b| weights[*a].total_cmp(&weights[*b]))?;
        let log_bayes_factor = log_of_sum(&weights);
        let posterior = Vec::from_iter(weights.iter().map(|weight| (weight - log_bayes_factor).exp()));
        let possible = (0..gaps).filter(|gap| posterior[*gap] > 1e-3).flat_map(in_gap);
        let bound = possible.map(|effect| effect.size.abs() + 2.5 * effect.error).fold(0.0, f64::max);
        Some(Step { posterior, log_bayes_factor, effects: in_gap(gap).collect(), bound, gap })
    }
}

/// The logarithm of the Bayes factor for a step at all of the points, or else at some.
fn over_points(effects: &[Effect]) -> f64 {
    let at_all: f64 = effects.iter().map(|effect| effect.log_bayes_factor).sum();
    if effects.len() < 2 {
        return at_all;
    }
    let maybe = |effect: &Effect| {
        log_of_sum(&[(1.0 - SHARE_OF_POINTS).ln(), SHARE_OF_POINTS.ln() + effect.log_bayes_factor])
    };
    log_of_sum(&[at_all, effects.iter().map(maybe).sum()]) - 2f64.ln()
}

fn log_of_sum(logarithms: &[f64]) -> f64 {
    let largest = logarithms.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    largest + logarithms.iter().map(|own| (own - largest).exp()).sum::<f64>().ln()
}

impl PointSamples {
    /// What is left of a column after the blocks' means and the orthonormal `basis`.
    fn residual(&self, mut column: Vec<f64>, basis: &[Vec<f64>]) -> Vec<f64> {
        let mut sums = vec![0.0; self.block_sizes.len()];
        self.places.iter().zip(&column).for_each(|((_, block), value)| sums[*block] += value);
        for ((_, block), value) in self.places.iter().zip(&mut column) {
            *value -= sums[*block] / self.block_sizes[*block];
        }
        for direction in basis {
            let length = dot(&column, direction);
            column.iter_mut().zip(direction).for_each(|(value, own)| *value -= length * own);
        }
        column
    }

    /// For each gap, the sum of the column over the samples after it.
    fn after_each_gap(&self, gaps: usize, column: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut sums = vec![0.0; gaps + 1];
        self.places.iter().zip(column).for_each(|((commit, _), value)| sums[*commit] += value);
        (1..gaps).rev().for_each(|commit| sums[commit] += sums[commit + 1]);
        sums.split_off(1)
    }

    /// The least-squares effect of a step in each gap, beside those in `others`. A gap that no block spans has none.
    fn effects(&self, gaps: usize, others: &[usize]) -> Vec<Option<Effect>> {
        let mut basis: Vec<Vec<f64>> = Vec::new();
        for gap in others {
            let step = self.places.iter().map(|(commit, _)| f64::from(commit > gap)).collect();
            let rest = self.residual(step, &basis);
            let length = dot(&rest, &rest).sqrt();
            if length > 1e-6 {
                basis.push(rest.iter().map(|value| value / length).collect());
            }
        }
        let rest = self.residual(self.values.clone(), &basis);
        let degrees = self.values.len() as f64 - (self.block_sizes.len() + basis.len()) as f64;
        let squares = dot(&rest, &rest) + degrees * LEAST_NOISE.powi(2);
        let products = self.after_each_gap(gaps, rest.into_iter());
        // These become the squared lengths of the residuals of each gap's step.
        let mut lengths = vec![0.0; gaps];
        for (block, size) in self.block_sizes.iter().enumerate() {
            let later =
                self.after_each_gap(gaps, self.places.iter().map(|place| f64::from(place.1 == block)));
            lengths
                .iter_mut()
                .zip(later)
                .for_each(|(length, later)| *length += later * (size - later) / size);
        }
        for direction in basis {
            let along = self.after_each_gap(gaps, direction.into_iter());
            lengths.iter_mut().zip(along).for_each(|(length, along)| *length -= along * along);
        }
        let effect = |(length, product): (f64, f64)| {
            if length < 1e-6 || degrees < 2.0 {
                return None;
            }
            let by_prior = PRIOR_VARIANCES.map(|variance| {
                let explained = product * product / (length + variance.recip()) / squares;
                -0.5 * ((variance * length).ln_1p() + degrees * (-explained).ln_1p())
            });
            let noise = ((squares - product * product / length) / (degrees - 1.0)).sqrt();
            Some(Effect {
                point: self.point,
                size: product / length,
                error: noise / length.sqrt(),
                noise,
                degrees: degrees - 1.0,
                log_bayes_factor: log_of_sum(&by_prior) - (PRIOR_VARIANCES.len() as f64).ln(),
            })
        };
        lengths.into_iter().zip(products).map(effect).collect()
    }
}
