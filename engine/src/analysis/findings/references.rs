//! Whether the points are what they were expected to be.

use crate::analysis::views::references::{self, Judged, Judgement};
use crate::analysis::words::{self, percent};
use crate::model::dataset::Dataset;

pub fn finding(dataset: &Dataset) -> Option<String> {
    let all = references::judge(dataset);
    // Silence about a reference would pass for its being met.
    let metrics = dataset.question.references.iter().map(|reference| &reference.metric);
    let unjudged = metrics.filter(|metric| all.iter().all(|(judged, _)| judged.reference.metric != **metric));
    let unjudged = unjudged.map(|metric| format!("The reference of {metric} is judged at no point."));
    let sentences = Vec::from_iter(verdict(dataset, &all).into_iter().chain(unjudged));
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

fn verdict(dataset: &Dataset, all: &[(Judged, Judgement)]) -> Option<String> {
    let with = |wanted: Judgement| {
        Vec::from_iter(all.iter().filter(|(_, own)| *own == wanted).map(|(judged, _)| judged))
    };
    let gap = |judged: &Judged| {
        let off = |expected: &f64| (judged.mean.value - expected) / expected.abs().max(f64::MIN_POSITIVE);
        judged.expected.as_ref().map_or(0.0, off)
    };
    let furthest = |some: &[&Judged]| {
        let judged = some.iter().max_by(|a, b| gap(a).abs().total_cmp(&gap(b).abs()))?;
        let (metric, place) = (
            words::series(&judged.reference.metric, judged.labels),
            words::point(dataset, &dataset.points[judged.index]),
        );
        let figure = words::quantity(judged.mean.value, judged.unit);
        Some(match &judged.expected {
            Ok(expected) if *expected == 0.0 => {
                format!("{metric} is {figure} at {place}, where 0 is expected")
            }
            Ok(expected) => {
                let side = if gap(judged) < 0.0 { "below" } else { "above" };
                format!(
                    "{metric} is {figure} at {place}, {} {side} {}",
                    percent(gap(judged).abs()),
                    words::quantity(*expected, judged.unit)
                )
            }
            Err(why) => format!("that of {metric} has no value at {place} ({why})"),
        })
    };
    let (missed, open) = (with(Judgement::Missed), with(Judgement::Inconclusive));
    let share = |some: &[&Judged]| {
        if all.len() == 1 {
            "The reference".to_owned()
        } else {
            format!("{} of {} references", some.len(), all.len())
        }
    };
    let verb = |some: &[&Judged]| if some.len() == 1 { "is" } else { "are" };
    Some(match (furthest(&missed), furthest(&open)) {
        (Some(worst), _) => format!("{} {} missed: {worst}.", share(&missed), verb(&missed)),
        (None, Some(worst)) if open.iter().all(|judged| judged.expected.is_err()) => {
            format!("{} cannot be judged: {worst}.", share(&open))
        }
        (None, Some(worst)) => {
            format!("{} cannot be judged yet: {worst}. More repeats would tell.", share(&open))
        }
        (None, None) if all.len() == 1 => "The reference is met.".to_owned(),
        (None, None) if all.is_empty() => return None,
        (None, None) => format!("The references are met by {} results.", words::all(all.len())),
    })
}
