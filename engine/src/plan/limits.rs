//! Limits on sizes that multiply. Each factor may be within its own limit, and the product still fill the memory.

use super::matrix::{self, MAX_RUNS, Matrix};
use crate::error::{Error, Result};
use crate::spec::Study;
use crate::spec::matrix::MAX_COMBINATIONS;

/// The builds and prepare steps of all cases.
const MAX_PREREQUISITES: u64 = 200_000;
/// For each run, the entries of `needs` that lead to it, directly or through other steps.
const MAX_NEEDS: u64 = 10_000_000;
/// For each run, the inputs that are placed in its folder.
pub(super) const MAX_PLACED_INPUTS: u64 = 50_000_000;
/// For each run, the bytes of the templates in `files`.
const MAX_DECK_BYTES: u64 = 10 << 30;

/// The sizes of the cases so far.
#[derive(Default)]
pub(super) struct Totals {
    runs: u64,
    needs: u64,
    prerequisites: u64,
    placed_inputs: u64,
    deck_bytes: u64,
}

fn add(total: &mut u64, more: u64, limit: u64, what: &str) -> Result<()> {
    *total = total.saturating_add(more);
    if *total <= limit {
        return Ok(());
    }
    Err(Error::input(format!("this study has {total} or more {what}; the limit is {limit}"))
        .help("narrow the matrix, or split the study"))
}

/// A search does not list its combinations.
pub(super) fn check_combinations(studies: &[Study]) -> Result<()> {
    let listed = studies.iter().filter(|study| study.design.is_matrix()).map(matrix::combinations);
    // A case that is too large by itself gets a message that points at its longest axis.
    let combinations: f64 = listed.filter(|size| *size <= MAX_COMBINATIONS as f64).sum();
    add(&mut 0, combinations as u64, MAX_COMBINATIONS, "combinations in all its cases")
}

impl Totals {
    pub fn add_matrix(&mut self, study: &Study, matrix: &Matrix) -> Result<()> {
        let runs = matrix.points.len() as u64 * u64::from(study.run.repeat.max);
        add(&mut self.runs, runs, MAX_RUNS, "runs in all its cases")?;
        let needed = study.definitions.all_needed_by(&study.run.step);
        let steps = needed.iter().map(|definition| &definition.step).chain([&study.run.step]);
        let needs: usize = steps.map(|step| step.needs.len()).sum();
        add(
            &mut self.needs,
            runs * needs as u64,
            MAX_NEEDS,
            "runs times entries of `needs` that lead to a run",
        )
    }

    pub fn add_prerequisite(&mut self) -> Result<()> {
        add(&mut self.prerequisites, 1, MAX_PREREQUISITES, "builds and prepare steps")
    }

    pub fn add_deck_bytes(&mut self, bytes: u64) -> Result<()> {
        add(&mut self.deck_bytes, bytes, MAX_DECK_BYTES, "bytes of `files` in all its runs")
    }

    pub fn add_placed_inputs(&mut self, inputs: u64) -> Result<()> {
        add(&mut self.placed_inputs, inputs, MAX_PLACED_INPUTS, "inputs in all its runs")
    }
}
