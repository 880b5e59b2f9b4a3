//! Keeps the points whose warnings limit what may be concluded out of the findings, and says so in their place.

use std::borrow::Cow;

use indexmap::IndexMap;

use crate::analysis::words;
use crate::model::conditions::Consequence;
use crate::model::dataset::{Dataset, Point};
use crate::model::measure::Warning;

/// The warning that keeps a point from supporting any finding, with its remedy.
fn limit_of(point: &Point) -> Option<(&Warning, &'static str)> {
    let is_of_most = |warning: &Warning| {
        let having = point.samples().filter(|run| run.warnings.iter().any(|own| own.code == warning.code));
        2 * having.count() > point.samples().count()
    };
    point.samples().flat_map(|run| &run.warnings).find_map(|warning| match warning.consequence() {
        // Only an earlier scalerun took such a run for a sample.
        Consequence::NoSample(_) => Some((warning, "Run it again with --redo.")),
        Consequence::NoConclusion(remedy) => Some((warning, remedy)),
        Consequence::NoConclusionIfMost(remedy) if is_of_most(warning) => Some((warning, remedy)),
        _ => None,
    })
}

fn without<'a>(dataset: &'a Dataset, is_left_out: impl Fn(&Point) -> bool) -> Cow<'a, Dataset> {
    let mut rest = Cow::Borrowed(dataset);
    for (index, _) in dataset.current().filter(|(_, point)| is_left_out(point)) {
        rest.to_mut().points[index].runs.iter_mut().for_each(|run| run.is_excluded = true);
    }
    rest
}

/// The dataset with only the samples on which a finding may rest.
pub fn sound(dataset: &Dataset) -> Cow<'_, Dataset> {
    without(dataset, |point| limit_of(point).is_some())
}

/// The dataset without the points whose profiles are incomplete.
pub fn fully_profiled(dataset: &Dataset) -> Cow<'_, Dataset> {
    without(dataset, |point| {
        point
            .samples()
            .flat_map(|run| &run.warnings)
            .any(|warning| warning.consequence() == Consequence::NoCause)
    })
}

/// A sentence for each condition that keeps points out of the findings. One point alone leads to no finding anyway.
pub fn sentences(dataset: &Dataset) -> Vec<String> {
    let mut by_code = IndexMap::new();
    for (_, point) in dataset.current().filter(|_| dataset.points.len() > 1) {
        let Some((warning, remedy)) = limit_of(point) else { continue };
        by_code.entry(&warning.code).or_insert((warning, remedy, Vec::new())).2.push(point);
    }
    let sentence = |(warning, remedy, points): (&Warning, &str, Vec<&Point>)| {
        let which = words::some_of(points.iter().map(|point| words::point(dataset, point)), 3);
        format!("Nothing is concluded about {which}: {}. {remedy}", warning.message.trim_end_matches('.'))
    };
    by_code.into_values().map(sentence).collect()
}
