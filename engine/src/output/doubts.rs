//! What casts doubt on the findings: runs without a result, baselines that are missing, and warnings by code.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::analysis::noise;
use crate::analysis::views::{scaling, variants};
use crate::analysis::words::{self, count, percent};
use crate::analysis::{adaptive, exclusion, search};
use crate::model::dataset::Dataset;
use crate::model::measure::Warning;

pub fn doubts(dataset: &Dataset) -> Vec<String> {
    // A history's changes rest on runs side by side, and its commits are no variants of each other.
    if dataset.question.kind.tracked().is_some() {
        return Vec::from_iter(exclusion::note(dataset));
    }
    // Only a search's fresh runs give figures, so only they can cast doubt.
    let confirmed = dataset.question.kind.is_search().then(|| search::confirmed(dataset));
    let dataset = confirmed.as_ref().unwrap_or(dataset);
    let mut warned = WarnedPoints { kinds_of_noise: noise::kinds(dataset), by_heading: IndexMap::new() };
    let mut sentences = missing_results(dataset);
    sentences.extend(exclusion::note(dataset));
    sentences.extend(short_of_precision(dataset));
    let ((curves, notes), variants) = (scaling::curves_and_notes(dataset), variants::decisive(dataset));
    sentences.extend(notes.into_iter().chain(variants.notes()));
    for curve in &curves {
        for member in &curve.points {
            curve.warnings(member).iter().for_each(|warning| warned.add(member.index, warning));
        }
    }
    for variant in &variants.each {
        variant.warnings().iter().for_each(|warning| warned.add(variant.index, warning));
    }
    for (index, point) in dataset.current() {
        for warning in point.runs.iter().filter(|run| !run.is_excluded).flat_map(|run| &run.warnings) {
            warned.add(index, warning);
        }
    }
    sentences.extend(warned.sentences(dataset));
    sentences.iter().map(|sentence| words::printable(sentence)).collect()
}

/// Gathers the warnings of all points, so that each kind takes one sentence.
struct WarnedPoints {
    kinds_of_noise: BTreeMap<Warning, &'static str>,
    /// For each kind of warning, its first message and the points that have it.
    by_heading: IndexMap<String, (String, Vec<usize>)>,
}

impl WarnedPoints {
    fn add(&mut self, index: usize, warning: &Warning) {
        let heading = match self.kinds_of_noise.get(warning) {
            Some(kind) => format!("{} ({kind})", warning.code),
            None => warning.code.clone(),
        };
        let (_, points) =
            self.by_heading.entry(heading).or_insert_with(|| (warning.message.clone(), Vec::new()));
        if points.last() != Some(&index) {
            points.push(index);
        }
    }

    fn sentences(self, dataset: &Dataset) -> impl Iterator<Item = String> {
        self.by_heading.into_iter().map(|(heading, (message, mut points))| {
            let first = words::point(dataset, &dataset.points[points[0]]);
            points.sort_unstable();
            points.dedup();
            let place =
                if points.len() == 1 { first } else { format!("{} points, first {first}", points.len()) };
            format!("{heading} at {place}: {}.", message.trim_end_matches('.'))
        })
    }
}

fn missing_results(dataset: &Dataset) -> Vec<String> {
    let states = dataset.states();
    let total: usize = states.values().sum();
    let mut sentences = Vec::new();
    for (is_failure, what) in [(true, "gave no result"), (false, "did not end yet")] {
        let mut chosen = states.clone();
        chosen.retain(|state, _| !state.is_done() && state.is_failure() == is_failure);
        let (n, kinds) = (chosen.values().sum::<usize>(), words::states(&chosen));
        sentences.extend((n > 0).then(|| format!("{n} of {} {what}: {kinds}.", count(total, "run"))));
    }
    let (skipped, others): (Vec<_>, Vec<_>) =
        dataset.current().map(|(_, point)| point).partition(|it| it.is_skipped());
    if let Some(limit) = dataset.question.stop_below.filter(|_| !skipped.is_empty()) {
        let which = words::some_of(skipped.iter().map(|point| words::point(dataset, point)), 3);
        sentences.push(format!(
            "Skipped, since a smaller size is under {} efficiency: {which}. A lower `stop_below` runs them.",
            words::exact_percent(limit)
        ));
    }
    let points = || others.iter().copied();
    for (is_excluded, what) in [(false, "No successful run"), (true, "Every successful run is excluded")] {
        let empty =
            Vec::from_iter(points().filter(|it| !it.has_result() && (it.excluded() > 0) == is_excluded));
        if !empty.is_empty() && dataset.points.len() > 1 {
            let which = words::some_of(empty.iter().map(|point| words::point(dataset, point)), 3);
            sentences.push(format!("{what} at {}: {which}.", count(empty.len(), "point")));
        }
    }
    if let single @ 1.. = points().filter(|point| point.samples().count() == 1).count() {
        let points = count(single, "point");
        let remedy = if dataset.imported_from.is_some() { "" } else { "; `repeat` in [run] gives more" };
        sentences.push(format!("Only one sample at {points}, and so no interval or test{remedy}."));
    }
    sentences
}

fn short_of_precision(dataset: &Dataset) -> Option<String> {
    let (repeat, points) = (dataset.question.repeat, adaptive::exhausted(dataset));
    if points.is_empty() {
        return None;
    }
    let named = points
        .iter()
        .map(|(point, reached)| format!("{} (±{})", words::point(dataset, point), percent(*reached)));
    let wanted = words::exact_percent(repeat.precision?);
    let (how_many, which) = (count(points.len(), "point"), words::some_of(named, 4));
    Some(format!("{how_many} hit max = {} repeats before a precision of {wanted}: {which}.", repeat.max))
}
