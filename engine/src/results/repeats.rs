//! How many repeats each point should have.

use std::ops::Range;

use crate::analysis::adaptive::{WantedRepeats, wanted_repeats};
use crate::analysis::stats::estimate::Origin;
use crate::decide::repeats::Repeats;
use crate::decide::standing::Standings;
use crate::error::Result;
use crate::model::dataset::Question;
use crate::model::digest::Digest;
use crate::model::graph::Graph;
use crate::model::ledger::{Attempt, Ledger};
use crate::model::state::State;
use crate::store::Store;

/// Returns the repeats of each point. Adaptive rounds follow from the samples alone, so every process works out the
/// same ones. Without a store there are no samples yet.
pub async fn wanted(
    graph: &Graph,
    questions: &[(Range<u32>, Question)],
    ledger: &Ledger,
    analysis: Digest,
    store: Option<&Store>,
) -> Result<Repeats> {
    let of_points =
        || questions.iter().flat_map(|(points, question)| points.clone().map(move |point| (point, question)));
    let mut repeats = Vec::from_iter(questions.iter().flat_map(|(points, question)| {
        let searched = |index: usize| question.kind.repeats().get(index).copied();
        (0..points.len())
            .map(move |index| WantedRepeats::exactly(searched(index).unwrap_or(question.repeat.min)))
    }));
    let is_adaptive = |question: &Question| question.repeat.precision.is_some();
    let Some(store) = store else { return Ok(Repeats::of(&repeats)) };
    if !questions.iter().any(|(_, question)| is_adaptive(question)) {
        return Ok(Repeats::of(&repeats));
    }
    let standings = Standings::new(graph, ledger, analysis);
    for ((point, question), wanted) in
        of_points().zip(&mut repeats).filter(|((_, question), _)| is_adaptive(question))
    {
        let rule = question.repeat;
        let counting = |repeat: u32| ledger.counting(graph.slot_of_run(point, repeat));
        let state = |repeat: u32| standings.of_run(point, repeat).0;
        // Runs that exist count, whatever asked for them.
        let exists = |repeat: &u32| {
            let mut history = ledger.history(graph.slot_of_run(point, *repeat));
            history.any(|attempt| !attempt.superseded || attempt.stands_in)
        };
        wanted.count = (rule.min..=rule.max).rfind(exists).unwrap_or(rule.min);
        if !(1..=wanted.count).all(|repeat| state(repeat) == State::Succeeded || state(repeat).is_failure()) {
            continue;
        }
        let succeeded: Vec<&Attempt> = (1..=wanted.count)
            .filter(|repeat| state(*repeat) == State::Succeeded)
            .filter_map(counting)
            .collect();
        let readings =
            store.readings(&Vec::from_iter(succeeded.iter().map(|attempt| attempt.id)), analysis).await?;
        let samples = Vec::from_iter(succeeded.iter().filter_map(|attempt| {
            let origin = Origin { repeat: attempt.slot.repeat, job: ledger.job_of(attempt) };
            Some((origin, readings.get(&attempt.id)?.values.as_slice()))
        }));
        *wanted = wanted_repeats(question, wanted.count, &samples);
    }
    Ok(Repeats::of(&repeats))
}
