//! Splits the spread of runs into a part between jobs and a part within them, by Henderson's third method.

use indexmap::{IndexMap, IndexSet};

use super::blocks::{Term, VariancePart};
use crate::model::dataset::Statistic;

/// The spread of estimates that are linked by the jobs they share. Variances are those of one run's relative deviation.
#[derive(Clone, Copy, Debug)]
pub struct JobVariance {
    /// The variance of a job's effect.
    pub between: f64,
    /// The variance of a run within its job.
    pub noise: f64,
    /// The degrees of freedom of `noise`. They are zero where the runs are too few to tell noise from the
    /// jobs' effects.
    pub noise_degrees: f64,
    jobs: f64,
    /// How many runs a job holds, in effect.
    runs_per_job: f64,
}

/// For each estimate, its runs as the number of the job and the deviation.
type Design = Vec<Vec<(usize, f64)>>;

impl JobVariance {
    /// There is nothing to split if all runs share one job, or if no two do.
    pub fn of(group: &[Term]) -> Option<Self> {
        let all = || group.iter().flat_map(|term| term.draws);
        let first = all().next()?.job;
        if all().all(|draw| draw.job == first) {
            return None;
        }
        let mut numbers = IndexSet::new();
        let design: Design = group
            .iter()
            .map(|term| {
                term.draws.iter().map(|draw| (numbers.insert_full(draw.job).0, draw.deviation)).collect()
            })
            .collect();
        let (runs, jobs) = (all().count(), numbers.len());
        if runs == jobs {
            return None;
        }
        let effects = job_effects(&design, jobs);
        let total: f64 = all().map(|draw| draw.deviation.powi(2)).sum();
        let residual = |runs: &Vec<(usize, f64)>| {
            let centre = mean_effect(runs, &effects);
            runs.iter().map(|&(job, deviation)| (deviation - effects[job] + centre).powi(2)).sum::<f64>()
        };
        let left: f64 = design.iter().map(residual).sum();
        let job_degrees = jobs as f64 - 1.0;
        let noise_degrees = (runs - design.len()) as f64 - job_degrees;
        let noise = if noise_degrees > 0.0 { left / noise_degrees } else { 0.0 };
        let runs_per_job =
            (runs as f64 - design.iter().map(|runs| crowding(runs)).sum::<f64>()) / job_degrees;
        let between = (((total - left) / job_degrees - noise) / runs_per_job).max(0.0);
        Some(Self { between, noise, noise_degrees, jobs: jobs as f64, runs_per_job })
    }

    /// The variance of the weighted sum: the part that rests on the jobs' mean square, and that which rests on the
    /// runs'. `exposure` is the sum over the jobs of the square of each one's weight.
    pub fn parts(&self, group: &[Term], exposure: f64, statistic: Statistic) -> [VariancePart; 2] {
        let mut run_exposure: f64 = group.iter().map(|term| term.weight * term.weight_of_a_run()).sum();
        if statistic == Statistic::Median && self.noise > 0.0 {
            // The more the jobs differ, the more a median rests on the runs of the middle job alone.
            run_exposure *= (1.0 + self.between / self.noise).min(self.jobs);
        }
        // Without noise to set apart, nothing shows that a shared job cancels.
        let exposure = if self.noise_degrees > 0.0 { exposure } else { exposure.max(run_exposure) };
        let variance = self.between * exposure + self.noise * run_exposure;
        let of_jobs = ((self.between + self.noise / self.runs_per_job) * exposure).min(variance);
        [
            VariancePart { variance: of_jobs, degrees: self.jobs - 1.0 },
            VariancePart { variance: variance - of_jobs, degrees: self.noise_degrees },
        ]
    }
}

/// How many of an estimate's runs are in the job of one of them, on average.
fn crowding(runs: &[(usize, f64)]) -> f64 {
    let mut counts: IndexMap<usize, f64> = IndexMap::new();
    runs.iter().for_each(|(job, _)| *counts.entry(*job).or_default() += 1.0);
    counts.values().map(|count| count * count).sum::<f64>() / runs.len() as f64
}

fn mean_effect(runs: &[(usize, f64)], effects: &[f64]) -> f64 {
    runs.iter().map(|(job, _)| effects[*job]).sum::<f64>() / runs.len() as f64
}

/// Finds each job's effect by least squares, with conjugate gradients, which need no matrix. A balanced
/// design is solved in one step.
fn job_effects(design: &Design, jobs: usize) -> Vec<f64> {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (mut effects, mut remainder) = (vec![0.0; jobs], vec![0.0; jobs]);
    design.iter().flatten().for_each(|&(job, deviation)| remainder[job] += deviation);
    let total: f64 = design.iter().flatten().map(|(_, deviation)| deviation * deviation).sum();
    // Deviations add up to zero but for rounding, which the iteration would otherwise chase without end.
    let offset = remainder.iter().sum::<f64>() / jobs as f64;
    remainder.iter_mut().for_each(|sum| *sum -= offset);
    let (mut direction, mut size) = (remainder.clone(), dot(&remainder, &remainder));
    for _ in 0..2 * jobs {
        if size <= 1e-24 * total {
            break;
        }
        let mut image = vec![0.0; jobs];
        for runs in design {
            let centre = mean_effect(runs, &direction);
            runs.iter().for_each(|&(job, _)| image[job] += direction[job] - centre);
        }
        let step = size / dot(&direction, &image);
        for job in 0..jobs {
            effects[job] += step * direction[job];
            remainder[job] -= step * image[job];
        }
        let previous = std::mem::replace(&mut size, dot(&remainder, &remainder));
        direction.iter_mut().zip(&remainder).for_each(|(old, new)| *old = new + size / previous * *old);
    }
    effects
}
