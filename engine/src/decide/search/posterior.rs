//! What the runs so far say about all settings: a Gaussian process, whose variances are themselves drawn by
//! Metropolis steps. So a few axes and pairs can turn out large while the rest stay small.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::surface::{Dimension, Features, SearchSetting, Surface};
use crate::analysis::stats::linear::{Triangle, cholesky, dot, row, solve, triangle};

/// The work grows with the cube of the runs, so this is the most that the caller gives.
pub const MAX_RUNS: usize = 200;
const STEPS: usize = 1800;
/// How many pairs are expected to act together strongly.
const STRONG_PAIRS: f64 = 3.0;
/// A pair to try is the most promising of so many.
const PAIRS_COMPARED: usize = 8;
/// How alike two settings are for each axis on which they differ, in what no axis or pair explains.
const LIKENESS: f64 = 0.6;

/// A run that gave a value. Lower is better.
pub struct Success<'a> {
    pub setting: &'a SearchSetting,
    pub round: usize,
    pub value: f64,
}

/// Draws from the standard normal distribution, by the Box-Muller transform.
pub fn normal(random: &mut ChaCha8Rng) -> f64 {
    (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt()
        * (std::f64::consts::TAU * random.random::<f64>()).cos()
}

fn likeness(one: &[u32], other: &[u32]) -> f64 {
    LIKENESS.powi(one.iter().zip(other).filter(|(a, b)| a != b).count() as i32)
}

/// The parts of the variance that come after the axes' own, each with the usual logarithm of its standard deviation.
/// They are: all pairs a little, what only similar settings share, a round's machine, noise, and the misfit that grows
/// with the distance from the best run.
const OTHER_PARTS: [f64; 5] = [-2.5, -2.8, -3.3, -1.9, -3.0];

/// One state of the chain.
#[derive(Clone)]
struct ChainState {
    /// The logarithm of each part's standard deviation.
    scales: Vec<f64>,
    /// The value around which the axes' scales lie.
    usual: f64,
    /// The pairs of axes that act together strongly, each with its scale.
    strong: Vec<(usize, usize, f64)>,
    covariance: Triangle,
    factor: Triangle,
    /// The inverse of the covariance, times the values.
    pull: Vec<f64>,
    likelihood: f64,
}

pub struct Posterior<'a> {
    dimensions: &'a [Dimension],
    settings: Vec<&'a SearchSetting>,
    features: Vec<Features<'a>>,
    /// The runs' values, scaled to a mean of zero and a standard deviation of one.
    values: Vec<f64>,
    /// The parts of the covariance: one for each axis, and then those of `OTHER_PARTS`.
    parts: Vec<Triangle>,
    pairs: Vec<(usize, usize)>,
    states: Vec<ChainState>,
}

fn variance(scale: f64) -> f64 {
    (2.0 * scale).exp()
}

impl<'a> Posterior<'a> {
    /// `samples` are not empty. It keeps `states` draws of the variances.
    pub fn new(
        dimensions: &'a [Dimension],
        samples: &[Success<'a>],
        states: usize,
        random: &mut ChaCha8Rng,
    ) -> Self {
        let (size, axes) = (samples.len(), dimensions.len());
        let mean = samples.iter().map(|it| it.value).sum::<f64>() / size as f64;
        let spread =
            (samples.iter().map(|it| (it.value - mean).powi(2)).sum::<f64>() / size as f64).sqrt().max(1e-9);
        let values = Vec::from_iter(samples.iter().map(|it| (it.value - mean) / spread));
        let least = values.iter().copied().fold(f64::INFINITY, f64::min);
        let features = Vec::from_iter(samples.iter().map(|it| features(dimensions, it.setting)));
        let mut parts = Vec::from_iter(
            (0..axes).map(|axis| triangle(size, |a, b| dot(features[a][axis], features[b][axis]))),
        );
        let pairing = Vec::from_iter((0..axes).filter(|axis| dimensions[*axis].acts_in_pairs()));
        let pairs = Vec::from_iter(
            pairing.iter().flat_map(|a| pairing.iter().filter(move |b| *b > a).map(|b| (*a, *b))),
        );
        let all_pairs = |entry: usize| {
            let (sum, squares) = pairing
                .iter()
                .map(|axis| parts[*axis][entry])
                .fold((0.0, 0.0), |(s, q), k| (s + k, q + k * k));
            0.5 * (sum * sum - squares) / pairs.len().max(1) as f64
        };
        parts.push((0..row(size - 1).end).map(all_pairs).collect());
        parts.push(triangle(size, |a, b| likeness(samples[a].setting, samples[b].setting)));
        parts.push(triangle(size, |a, b| f64::from(samples[a].round == samples[b].round)));
        parts.push(triangle(size, |a, b| f64::from(a == b)));
        parts.push(triangle(size, |a, b| f64::from(a == b) * (values[a] - least).powi(2)));
        let settings = samples.iter().map(|it| it.setting).collect();
        let mut posterior = Self { dimensions, settings, features, values, parts, pairs, states: Vec::new() };
        posterior.walk(states, random);
        posterior
    }

    fn usual_scale(&self) -> f64 {
        -0.5 * (self.dimensions.len() as f64).ln() - 0.7
    }

    /// The prior of the scales, leaving out the strong pairs. The axes' have heavy tails.
    fn prior(&self, scales: &[f64], usual: f64) -> f64 {
        let (axes, others) = scales.split_at(self.dimensions.len());
        let of_axes = axes.iter().map(|scale| -2.5 * (1.0 + (scale - usual).powi(2) / 4.0).ln());
        let of_others =
            others.iter().zip(OTHER_PARTS).map(|(scale, usual)| -0.5 * ((scale - usual) / 1.2).powi(2));
        of_axes.chain(of_others).sum::<f64>() - 0.5 * (usual - self.usual_scale()).powi(2)
    }

    /// Fills in what follows from the covariance.
    fn weigh(&self, mut state: ChainState) -> Option<ChainState> {
        let size = self.values.len();
        state.factor = cholesky(state.covariance.clone(), size, 0.0)?;
        state.pull = solve(&state.factor, &self.values);
        let volume: f64 = (0..size).map(|index| state.factor[row(index).end - 1].ln()).sum();
        state.likelihood = -0.5 * dot(&state.pull, &self.values) - volume;
        Some(state)
    }

    /// Takes the Metropolis steps, and keeps about `kept` of the states that they pass.
    fn walk(&mut self, kept: usize, random: &mut ChaCha8Rng) {
        let (size, usual) = (self.values.len(), self.usual_scale());
        let scales = Vec::from_iter(self.dimensions.iter().map(|_| usual).chain(OTHER_PARTS));
        // The constant stands for the unknown mean. The least noise keeps equal runs from making the matrix singular.
        let mut covariance = triangle(size, |a, b| 4.0 + f64::from(a == b) * 1e-5);
        self.parts
            .iter()
            .zip(&scales)
            .for_each(|(part, scale)| add(&mut covariance, variance(*scale), part.iter().copied()));
        let first = ChainState {
            scales,
            usual,
            strong: Vec::new(),
            covariance,
            factor: Vec::new(),
            pull: Vec::new(),
            likelihood: 0.0,
        };
        let Some(mut state) = self.weigh(first) else { return };
        let steps = ((STEPS as f64 * (130.0 / size as f64).powi(3)) as usize).min(STEPS);
        for step in (0..steps).rev() {
            let usual = state.usual + 0.4 * normal(random);
            if random.random::<f64>().ln()
                < self.prior(&state.scales, usual) - self.prior(&state.scales, state.usual)
            {
                state.usual = usual;
            }
            let (next, odds) = if step % 3 == 0 {
                self.change_pairs(&state, random)
            } else {
                self.change_scale(&state, random)
            };
            let threshold = state.likelihood - odds + random.random::<f64>().ln();
            if let Some(next) =
                next.and_then(|next| self.weigh(next)).filter(|next| next.likelihood > threshold)
            {
                state = next;
            }
            // The first half of the steps only leaves the start behind.
            if step < steps / 2 && step % (steps / 2 / kept).max(1) == 0 {
                self.states.push(state.clone());
            }
        }
    }

    /// Proposes a state with one scale changed. Also returns the logarithm of the change's prior odds.
    fn change_scale(&self, state: &ChainState, random: &mut ChaCha8Rng) -> (Option<ChainState>, f64) {
        let (mut next, part) = (state.clone(), random.random_range(0..self.parts.len()));
        next.scales[part] = (state.scales[part] + 0.9 * normal(random)).clamp(-9.0, 2.0);
        let change = variance(next.scales[part]) - variance(state.scales[part]);
        add(&mut next.covariance, change, self.parts[part].iter().copied());
        let odds = self.prior(&next.scales, next.usual) - self.prior(&state.scales, state.usual);
        (Some(next), odds)
    }

    /// Does the same with one strong pair more or less.
    fn change_pairs(&self, state: &ChainState, random: &mut ChaCha8Rng) -> (Option<ChainState>, f64) {
        let product = |first: usize, second: usize| {
            self.parts[first].iter().zip(&self.parts[second]).map(|(a, b)| a * b)
        };
        let (mut next, count) = (state.clone(), state.strong.len());
        if self.pairs.is_empty() {
            return (None, 0.0);
        }
        if random.random::<bool>() {
            let Some(index) = (count > 0).then(|| random.random_range(0..count)) else { return (None, 0.0) };
            let (first, second, scale) = next.strong.swap_remove(index);
            add(&mut next.covariance, -variance(scale), product(first, second));
            return (Some(next), (count as f64 / STRONG_PAIRS).ln());
        }
        // How much of what is still unexplained lies along a pair's features.
        let promise = |(first, second): (usize, usize)| {
            self.gathered(first, second, &state.pull).iter().map(|sum| sum * sum).sum::<f64>()
        };
        let drawn = (0..PAIRS_COMPARED).map(|_| self.pairs[random.random_range(0..self.pairs.len())]);
        let best = drawn.map(|pair| (promise(pair), pair)).max_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, (first, second))) = best else { return (None, 0.0) };
        let scale = (state.usual + 0.8 * normal(random)).min(1.0);
        add(&mut next.covariance, variance(scale), product(first, second));
        next.strong.push((first, second, scale));
        (Some(next), (STRONG_PAIRS / (count + 1) as f64).ln())
    }

    /// The sum over the runs of each product of two axes' features, times the run's weight.
    fn gathered(&self, first: usize, second: usize, weights: &[f64]) -> Vec<f64> {
        let width = self.dimensions[second].width();
        let mut sums = vec![0.0; self.dimensions[first].width() * width];
        for (features, weight) in self.features.iter().zip(weights) {
            for (sums, own) in sums.chunks_mut(width).zip(features[first]) {
                add(sums, weight * own, features[second].iter().copied());
            }
        }
        sums
    }

    fn pair_variance(&self, state: &ChainState, first: usize, second: usize) -> f64 {
        let strong = state
            .strong
            .iter()
            .filter(|pair| (pair.0, pair.1) == (first, second))
            .map(|pair| variance(pair.2));
        strong.sum::<f64>() + variance(state.scales[self.dimensions.len()]) / self.pairs.len() as f64
    }

    /// The surface that explains these pulls of the runs.
    fn explaining(&self, state: &ChainState, pull: &[f64]) -> Surface {
        let single = self.dimensions.iter().enumerate().map(|(axis, dimension)| {
            let (mut weights, size) = (vec![0.0; dimension.width()], variance(state.scales[axis]));
            self.features
                .iter()
                .zip(pull)
                .for_each(|(own, pull)| add(&mut weights, size * pull, own[axis].iter().copied()));
            weights
        });
        let pairs = self.pairs.iter().map(|&(first, second)| {
            let size = self.pair_variance(state, first, second);
            (first, second, self.gathered(first, second, pull).into_iter().map(|sum| size * sum).collect())
        });
        Surface { single: single.collect(), pairs: pairs.collect() }
    }

    /// The surface on average.
    pub fn mean(&self) -> Option<Surface> {
        let mut surfaces = self.states.iter().map(|state| self.explaining(state, &state.pull));
        let mut mean = surfaces.next()?;
        surfaces.for_each(|mut other| {
            mean.weights().zip(other.weights()).for_each(|(sum, weight)| *sum += *weight)
        });
        mean.weights().for_each(|weight| *weight /= self.states.len() as f64);
        Some(mean)
    }

    /// One surface that the runs allow: one from the prior, corrected by what it gets wrong about them.
    /// A `boldness` under 1 keeps it nearer to the mean.
    pub fn draw(&self, number: usize, boldness: f64, random: &mut ChaCha8Rng) -> Option<Surface> {
        let (state, axes) = (self.states.get(number % self.states.len().max(1))?, self.dimensions.len());
        let mut drawn = self.explaining(state, &vec![0.0; self.values.len()]);
        for (weights, scale) in drawn.single.iter_mut().zip(&state.scales) {
            weights.fill_with(|| boldness * scale.exp() * normal(random));
        }
        for (first, second, weights) in &mut drawn.pairs {
            let size = boldness * self.pair_variance(state, *first, *second).sqrt();
            weights.fill_with(|| size * normal(random));
        }
        // What is no part of the surface counts as each run's own noise here.
        let noise = |index: usize| {
            let parts = self.parts.iter().zip(&state.scales).skip(axes + 1);
            boldness
                * parts.map(|(part, scale)| variance(*scale) * part[row(index).end - 1]).sum::<f64>().sqrt()
        };
        let misses = self.values.iter().zip(&self.features).enumerate();
        let misses = Vec::from_iter(
            misses.map(|(index, (value, own))| value - drawn.at(own) - noise(index) * normal(random)),
        );
        let mut correction = self.explaining(state, &solve(&state.factor, &misses));
        drawn.weights().zip(correction.weights()).for_each(|(weight, change)| *weight += *change);
        Some(drawn)
    }

    /// For each run, what it adds to the settings that are like it, beyond any surface.
    pub fn residues(&self) -> Vec<f64> {
        let mut residues = vec![0.0; self.values.len()];
        for state in &self.states {
            let size = variance(state.scales[self.dimensions.len() + 1]) / self.states.len() as f64;
            add(&mut residues, size, state.pull.iter().copied());
        }
        residues
    }

    pub fn residue_at(&self, residues: &[f64], setting: &[u32]) -> f64 {
        self.settings.iter().zip(residues).map(|(other, residue)| residue * likeness(setting, other)).sum()
    }
}

pub fn features<'a>(dimensions: &'a [Dimension], setting: &[u32]) -> Features<'a> {
    dimensions.iter().zip(setting).map(|(dimension, value)| dimension.features(*value)).collect()
}

fn add(sums: &mut [f64], factor: f64, terms: impl Iterator<Item = f64>) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}
