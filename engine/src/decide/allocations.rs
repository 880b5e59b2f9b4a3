//! Which of a point's repeats may share a job.
//!
//! The runs of one job share its nodes and its neighbours. Points that do not share a job, as those of two
//! campaigns never do, can therefore only be compared if each has run in several.

use crate::plan::case::Case;

/// The fewest jobs whose spread gives a usable interval.
const DEFAULT_ALLOCATIONS: u32 = 3;

/// How a study's repeats are divided among jobs.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    /// The least number of jobs for each point that has so many repeats.
    pub allocations: u32,
    /// The repeats that every point gets.
    pub repeats: u32,
}

impl Split {
    pub fn of(case: &Case) -> Self {
        let run = &case.study.run;
        let confirming = case.searches.iter().flat_map(|search| search.trials()).map(|trial| trial.runs);
        let last_round = case.study.design.history().and_then(|history| history.rounds.last());
        let of_commits =
            last_round.into_iter().flat_map(|round| &round.trials).map(|it| it.repeats.len() as u32);
        let repeats = confirming.chain(of_commits).max().unwrap_or(run.repeat.min);
        Self { allocations: run.allocations.unwrap_or(DEFAULT_ALLOCATIONS), repeats }
    }

    /// Runs may share a job only if they are in the same part. A part holds whole rounds, so that the points
    /// which fit one job meet in each of them. Other steps than runs are in the first part.
    ///
    /// An adaptive round is submitted on its own, and so is one part unless it asks for separate jobs.
    pub fn part(self, repeat: u32, in_separate_jobs: bool) -> u32 {
        let planned = self.repeats.max(self.allocations);
        if repeat <= planned {
            (u64::from(repeat.saturating_sub(1)) * u64::from(self.allocations) / u64::from(planned)) as u32
        } else if in_separate_jobs {
            repeat
        } else {
            self.allocations - 1
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Split;

    fn parts(allocations: u32, repeats: u32, last: u32, in_separate_jobs: bool) -> Vec<u32> {
        (1..=last).map(|repeat| Split { allocations, repeats }.part(repeat, in_separate_jobs)).collect()
    }

    #[test]
    fn repeats_are_split_evenly_and_in_order() {
        assert_eq!(parts(1, 4, 4, false), [0, 0, 0, 0]);
        assert_eq!(parts(3, 2, 2, false), [0, 1]);
        assert_eq!(parts(3, 5, 5, false), [0, 0, 1, 1, 2]);
        assert_eq!(parts(3, 6, 6, false), [0, 0, 1, 1, 2, 2]);
        assert_eq!(parts(u32::MAX, 3, 3, false), [0, 1, 2]);
    }

    #[test]
    fn adaptive_repeats_share_a_job_unless_jobs_are_lacking() {
        assert_eq!(parts(1, 2, 5, false), [0, 0, 0, 0, 0]);
        assert_eq!(parts(1, 2, 5, true), [0, 0, 3, 4, 5]);
        assert_eq!(parts(4, 2, 6, false), [0, 1, 2, 3, 3, 3]);
    }
}
