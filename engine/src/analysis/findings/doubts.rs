//! What casts doubt on the findings: runs without a result, and warnings by code.

use indexmap::IndexMap;

use crate::analysis::dataset::{Dataset, Point};
use crate::analysis::words::{self, count};
use crate::state::State;

pub fn doubts(dataset: &Dataset) -> Vec<String> {
    let states = dataset.states();
    let mut warned: IndexMap<&str, (Vec<&Point>, &str)> = IndexMap::new();
    let (mut empty, mut single) = (Vec::new(), 0);
    for (_, point) in dataset.current() {
        for warning in point.runs.iter().flat_map(|run| &run.warnings) {
            let (points, _) = warned.entry(&warning.code).or_insert((Vec::new(), &warning.message));
            if !points.last().is_some_and(|last| std::ptr::eq(*last, point)) {
                points.push(point);
            }
        }
        match point.successes().count() {
            0 => empty.push(point),
            n => single += usize::from(n == 1),
        }
    }
    let total: usize = states.values().sum();
    let mut sentences = Vec::new();
    for (is_failure, what) in [(true, "gave no result"), (false, "did not end yet")] {
        let mut chosen = states.clone();
        chosen.retain(|state, _| *state != State::Succeeded && state.is_failure() == is_failure);
        let (n, kinds) = (chosen.values().sum::<usize>(), words::states(&chosen));
        sentences.extend((n > 0).then(|| format!("{n} of {} {what}: {kinds}.", count(total, "run"))));
    }
    if !empty.is_empty() && dataset.points.len() > 1 {
        let which = words::some_of(empty.iter().map(|point| words::point(dataset, point)), 3);
        sentences.push(format!("No successful run at {}: {which}.", count(empty.len(), "point")));
    }
    if single > 0 {
        let points = count(single, "point");
        sentences.push(format!(
            "Only one sample at {points}, and so no interval or test; `repeat` in [run] gives more."
        ));
    }
    for (code, (points, message)) in warned {
        let first = words::point(dataset, points[0]);
        let place = if points.len() == 1 { first } else { format!("{} points, first {first}", points.len()) };
        sentences.push(format!("{code} at {place}: {}.", message.trim_end_matches('.')));
    }
    sentences.iter().map(|sentence| words::harmless(sentence)).collect()
}
