//! A function of a setting: a sum of each axis's effect and of each pair's. It is what the search believes, and
//! what it looks for the least of.

use crate::analysis::stats::linear::dot;

/// The number of a value on each axis.
pub type SearchSetting = Vec<u32>;

/// An ordered axis has at most this many waves, since neighbouring values behave alike.
const MAX_WAVES: usize = 12;
/// An axis with more names is not asked to act in pairs, which no budget could find out.
const MAX_NAMES_IN_PAIRS: usize = 16;

/// On a longer axis, neighbouring values share their features.
const MAX_POSITIONS: usize = 512;

pub struct Dimension {
    pub values: usize,
    /// The features of each position along the axis.
    table: Vec<Vec<f64>>,
}

impl Dimension {
    /// The features are cosine waves over the values. Together they can give any effect, which averages to zero and has a
    /// variance of one if their weights do. Where the values are numbers in rising order, short waves count less.
    pub fn new(values: usize, is_ordered: bool) -> Self {
        let positions = values.min(MAX_POSITIONS);
        let waves = 1..=if is_ordered { (positions - 1).min(MAX_WAVES) } else { positions - 1 };
        let height = |wave: usize| if is_ordered { (1.0 + (wave as f64 / 3.0).powi(2)).recip() } else { 1.0 };
        let scale = (2.0 / waves.clone().map(|wave| height(wave).powi(2)).sum::<f64>()).sqrt();
        let features = |position: usize| {
            let angle = std::f64::consts::PI * (position as f64 + 0.5) / positions as f64;
            waves.clone().map(|wave| scale * height(wave) * (wave as f64 * angle).cos()).collect()
        };
        Self { values, table: (0..positions).map(features).collect() }
    }

    /// How many features describe a value.
    pub fn width(&self) -> usize {
        self.table[0].len()
    }

    pub fn acts_in_pairs(&self) -> bool {
        self.width() < MAX_NAMES_IN_PAIRS
    }

    pub fn features(&self, value: u32) -> &[f64] {
        &self.table[value as usize * self.table.len() / self.values]
    }

    /// The variance that each feature has over the values.
    fn variances(&self) -> Vec<f64> {
        let variance = |wave: usize| {
            self.table.iter().map(|features| features[wave].powi(2)).sum::<f64>() / self.table.len() as f64
        };
        (0..self.width()).map(variance).collect()
    }
}

/// A setting's features, for each axis.
pub type Features<'a> = Vec<&'a [f64]>;

#[derive(Clone)]
pub struct Surface {
    /// A weight for each feature of each axis.
    pub single: Vec<Vec<f64>>,
    /// Two axes, and a row of weights for each feature of the first.
    pub pairs: Vec<(usize, usize, Vec<f64>)>,
}

impl Surface {
    pub fn at(&self, features: &Features) -> f64 {
        let single = self.single.iter().zip(features).map(|(weights, own)| dot(weights, own));
        let pairs = self.pairs.iter().map(|(first, second, weights)| {
            let rows = weights.chunks(features[*second].len()).zip(features[*first]);
            rows.map(|(row, own)| own * dot(row, features[*second])).sum::<f64>()
        });
        single.chain(pairs).sum()
    }

    /// The weights of one axis's features while all other axes are held.
    pub fn along(&self, axis: usize, features: &Features) -> Vec<f64> {
        let mut weights = self.single[axis].clone();
        for (first, second, table) in self.pairs.iter().filter(|pair| pair.0 == axis || pair.1 == axis) {
            for (place, row) in table.chunks(features[*second].len()).enumerate() {
                if *first == axis {
                    weights[place] += dot(row, features[*second]);
                } else {
                    weights
                        .iter_mut()
                        .zip(row)
                        .for_each(|(sum, weight)| *sum += weight * features[*first][place]);
                }
            }
        }
        weights
    }

    pub fn weights(&mut self) -> impl Iterator<Item = &mut f64> {
        self.single.iter_mut().chain(self.pairs.iter_mut().map(|pair| &mut pair.2)).flatten()
    }

    /// Each axis's part of the surface's variance over all settings. A pair's goes half to each of its axes.
    pub fn shares(&self, dimensions: &[Dimension]) -> Vec<f64> {
        let variances = Vec::from_iter(dimensions.iter().map(|dimension| dimension.variances()));
        let of = |weights: &[f64], axis: usize| {
            weights.iter().zip(&variances[axis]).map(|(w, v)| w * w * v).sum::<f64>()
        };
        let mut parts =
            Vec::from_iter(self.single.iter().enumerate().map(|(axis, weights)| of(weights, axis)));
        for (first, second, table) in &self.pairs {
            let rows = table.chunks(variances[*second].len()).zip(&variances[*first]);
            let variance: f64 = rows.map(|(row, variance)| variance * of(row, *second)).sum();
            parts[*first] += 0.5 * variance;
            parts[*second] += 0.5 * variance;
        }
        let whole = parts.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        parts.into_iter().map(|part| part / whole).collect()
    }
}
