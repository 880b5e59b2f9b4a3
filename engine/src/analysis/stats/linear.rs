//! Solving symmetric systems, as regression, prediction and the search's Gaussian process all must.
//!
//! The systems are small, and a library for linear algebra would add half a minute to the first build.

use std::ops::Range;

/// The lower half of a symmetric matrix, row after row.
pub type Triangle = Vec<f64>;

/// Where a row lies in a `Triangle`. Its last entry is on the diagonal.
pub fn row(index: usize) -> Range<usize> {
    index * (index + 1) / 2..(index + 1) * (index + 2) / 2
}

pub fn triangle(size: usize, entry: impl Fn(usize, usize) -> f64) -> Triangle {
    (0..size).flat_map(|a| (0..=a).map(move |b| (a, b))).map(|(a, b)| entry(a, b)).collect()
}

pub fn dot(one: &[f64], other: &[f64]) -> f64 {
    // Four sums side by side let the processor work on them at once.
    let ((ones, one_rest), (others, other_rest)) =
        (one.as_chunks::<4>(), other[..one.len()].as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (a, b) in ones.iter().zip(others) {
        sums = [sums[0] + a[0] * b[0], sums[1] + a[1] * b[1], sums[2] + a[2] * b[2], sums[3] + a[3] * b[3]];
    }
    sums.iter().sum::<f64>() + one_rest.iter().zip(other_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// Works out the Cholesky factor in place. Returns `None` if a pivot is not above `least`, which means that a row
/// follows from those before it.
pub fn cholesky(mut matrix: Triangle, size: usize, least: f64) -> Option<Triangle> {
    for a in 0..size {
        let (above, own) = matrix[..row(a).end].split_at_mut(row(a).start);
        for b in 0..a {
            let other = &above[row(b)];
            own[b] = (own[b] - dot(&own[..b], other)) / other[b];
        }
        own[a] = Some(own[a] - dot(&own[..a], own)).filter(|pivot| *pivot > least)?.sqrt();
    }
    Some(matrix)
}

/// Multiplies by the inverse of the matrix that has this Cholesky factor.
pub fn solve(factor: &Triangle, values: &[f64]) -> Vec<f64> {
    let mut solved = values.to_vec();
    for a in 0..solved.len() {
        solved[a] = (solved[a] - dot(&solved[..a], &factor[row(a)])) / factor[row(a)][a];
    }
    for a in (0..solved.len()).rev() {
        let own = solved[a] / factor[row(a)][a];
        solved[..a].iter_mut().zip(&factor[row(a)]).for_each(|(value, entry)| *value -= own * entry);
        solved[a] = own;
    }
    solved
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_is_solved_unless_its_rows_follow_from_each_other() {
        let factor = cholesky(vec![4.0, 2.0, 10.0, -2.0, 5.0, 21.0], 3, 0.0).unwrap();
        assert_eq!(solve(&factor, &[2.0, 37.0, 71.0]), [1.0, 2.0, 3.0]);
        assert_eq!(cholesky(vec![1.0, 2.0, 4.0], 2, 0.0), None);
    }
}
