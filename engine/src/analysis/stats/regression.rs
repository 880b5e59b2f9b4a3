//! Linear regression that picks a few of many candidate terms, and says how well that predicts.

use statrs::function::factorial::binomial;

use super::linear;
use super::ratio::SIGNIFICANCE;
use crate::analysis::stats;

const MAX_TERMS: usize = 4;
const MAX_FOLDS: usize = 10;
/// An unexplained fraction of the variance below this is rounding.
const EXACT: f64 = 1e-11;

#[derive(Clone, Debug)]
pub struct Regression {
    pub intercept: f64,
    /// The strongest comes first. There are none if no candidate explains the target.
    pub terms: Vec<ChosenTerm>,
    pub r2: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct ChosenTerm {
    pub candidate: usize,
    pub coefficient: f64,
    /// By how many of its standard deviations the target moves for one of the candidate's.
    pub weight: f64,
}

/// Each of the `candidates` is a column as long as `target`.
pub fn fit(candidates: &[Vec<f64>], target: &[f64]) -> Regression {
    fit_rows(candidates, target, &Vec::from_iter(0..target.len()))
}

/// The mean miss on points left out, as a fraction of the target's mean size. The terms are chosen anew
/// for each fold, since choosing them on all points would flatter the model.
pub fn cross_validate(candidates: &[Vec<f64>], target: &[f64]) -> Option<f64> {
    let folds = target.len().min(MAX_FOLDS);
    let mut missed = 0.0;
    for fold in 0..folds {
        let (held_out, training): (Vec<_>, Vec<_>) = (0..target.len()).partition(|row| row % folds == fold);
        let model = fit_rows(candidates, target, &training);
        for row in held_out {
            let terms = model.terms.iter().map(|term| term.coefficient * candidates[term.candidate][row]);
            missed += (model.intercept + terms.sum::<f64>() - target[row]).abs();
        }
    }
    Some(missed / target.iter().map(|value| value.abs()).sum::<f64>()).filter(|error| error.is_finite())
}

/// A column less its mean, scaled to length 1; all zero if it hardly varies.
struct ScaledColumn {
    mean: f64,
    length: f64,
    values: Vec<f64>,
}

impl ScaledColumn {
    fn new(column: &[f64], rows: &[usize]) -> Self {
        let mean = stats::mean(rows.iter().map(|&row| column[row])).unwrap_or(0.0);
        let length = rows.iter().map(|&row| (column[row] - mean).powi(2)).sum::<f64>().sqrt();
        let varies = length > 1e-9 * mean.abs();
        let values = rows.iter().map(|&row| if varies { (column[row] - mean) / length } else { 0.0 });
        Self { mean, length, values: values.collect() }
    }

    fn correlation(&self, other: &Self) -> f64 {
        linear::dot(&self.values, &other.values)
    }
}

fn fit_rows(candidates: &[Vec<f64>], target: &[f64], rows: &[usize]) -> Regression {
    let columns: Vec<_> = candidates.iter().map(|column| ScaledColumn::new(column, rows)).collect();
    let target = ScaledColumn::new(target, rows);
    let with_all = |one: &ScaledColumn| columns.iter().map(|other| one.correlation(other)).collect();
    let correlations =
        Correlations { among: columns.iter().map(with_all).collect(), with_target: with_all(&target) };
    let chosen = correlations.choose(rows.len());
    let terms = chosen.terms.iter().zip(&chosen.weights).map(|(&candidate, &weight)| ChosenTerm {
        candidate,
        coefficient: weight * target.length / columns[candidate].length,
        weight,
    });
    let mut terms: Vec<_> = terms.collect();
    terms.sort_by(|a, b| b.weight.abs().total_cmp(&a.weight.abs()));
    let at_means: f64 = terms.iter().map(|term| term.coefficient * columns[term.candidate].mean).sum();
    Regression { intercept: target.mean - at_means, terms, r2: 1.0 - chosen.unexplained }
}

/// The candidates' correlations, from which the fit of any subset follows without the rows.
struct Correlations {
    among: Vec<Vec<f64>>,
    with_target: Vec<f64>,
}

#[derive(Clone)]
struct Subset {
    terms: Vec<usize>,
    weights: Vec<f64>,
    unexplained: f64,
}

impl Correlations {
    /// The best subset of each size in turn, taken when it beats the last one taken by more than chance.
    fn choose(&self, rows: usize) -> Subset {
        let mut chosen = Subset { terms: Vec::new(), weights: Vec::new(), unexplained: 1.0 };
        for size in 1..=MAX_TERMS.min(rows.saturating_sub(1) / 2) {
            let Some(best) = self.best_of_size(size) else { break };
            let (added, free) = (size - chosen.terms.len(), (rows - size - 1) as f64);
            let gain = (chosen.unexplained - best.unexplained) / added as f64 / (best.unexplained / free);
            let p_value = stats::f_test(gain.max(0.0), added as f64, free).unwrap_or(1.0);
            let choices = binomial((self.among.len() - chosen.terms.len()) as u64, added as u64);
            if p_value * choices < SIGNIFICANCE {
                chosen = best;
            }
        }
        chosen
    }

    /// From each candidate as a start, adds the best term until there are enough. Correlated counters
    /// would mislead a search with one start.
    fn best_of_size(&self, size: usize) -> Option<Subset> {
        let best = |subsets: &mut dyn Iterator<Item = Subset>| {
            subsets.min_by(|a, b| a.unexplained.total_cmp(&b.unexplained))
        };
        let extend = |terms: &[usize]| {
            best(
                &mut (0..self.among.len()).filter_map(|candidate| self.solve([terms, &[candidate]].concat())),
            )
        };
        let grown = |start| (1..size).try_fold(self.solve(vec![start])?, |subset, _| extend(&subset.terms));
        best(&mut (0..self.among.len()).filter_map(grown))
    }

    /// Fits these terms. It fails when a term is constant or follows from the others.
    fn solve(&self, terms: Vec<usize>) -> Option<Subset> {
        let among = linear::triangle(terms.len(), |a, b| self.among[terms[a]][terms[b]]);
        let with_target = Vec::from_iter(terms.iter().map(|&term| self.with_target[term]));
        let weights = linear::solve(&linear::cholesky(among, terms.len(), 1e-8)?, &with_target);
        let explained = linear::dot(&weights, &with_target);
        Some(Subset { terms, weights, unexplained: (1.0 - explained).max(EXACT) })
    }
}
