//! The sentences about a tracked history.

use crate::analysis::history::{Change, Extent, Part, PartKind, Progress};
use crate::analysis::words::{self, Wording, count};
use crate::model::history::short;
use crate::model::value::{Value, describe};

pub fn change(change: &Change) -> String {
    let Change { commit, after, candidates, measured, .. } = change;
    let named = format!("{} \"{}\"", short(&commit.hash), commit.subject);
    let culprit = match candidates {
        1 => format!("Commit {named}"),
        _ => format!("One of {candidates} commits, after {} and up to {named},", short(&after.last_alike)),
    };
    let wording = measured.wording();
    // The test that confirms a change is one-sided, so its two-sided interval may reach just past no change.
    let (low, high) = change.interval;
    let bounds = match (low..=high).contains(&1.0) {
        true => format!(" (at most {})", Wording::amount(if change.ratio > 1.0 { high } else { low })),
        false => wording.interval(change.ratio, Some(change.interval)),
    };
    let size = wording.change(change.ratio) + &bounds;
    let part = change.part.as_ref().map(part).unwrap_or_default();
    let advice =
        if *candidates > 1 { " Unless the others fail, a larger `--budget` tells which." } else { "" };
    let place = extent(&change.extent).map(|place| format!(" {place}")).unwrap_or_default();
    format!("{culprit} made {} {size}{place}.{part}{advice}", measured.metric)
}

/// Returns nothing for a study of one point.
pub fn extent(extent: &Extent) -> Option<String> {
    let size = |axis: &str, value: &Value| match axis {
        "nodes" | "ranks" | "threads" | "gpus" if *value != Value::Int(1) => format!("{value} {axis}"),
        _ => words::setting(axis, value),
    };
    Some(match extent {
        Extent::Everywhere { points: 1 } => return None,
        Extent::Everywhere { points } => format!("at {} points", words::all(*points)),
        Extent::From { axis, value } => format!("from {} on", size(axis, value)),
        Extent::UpTo { axis, value } => format!("up to {}", size(axis, value)),
        Extent::At(points) => format!("at {}", words::some_of(points.iter().map(describe), 4)),
    })
}

fn part(Part { kind, name, before, after }: &Part) -> String {
    let what = match kind {
        PartKind::Phase => format!("the phase {name}"),
        PartKind::Function => format!("the function {name}"),
        PartKind::CoreTime => format!("the core-time that the probe counts as {name}"),
    };
    let verb = if after > before { "grew" } else { "shrank" };
    let [before, after] = [before, after].map(|seconds| words::quantity(*seconds, Some("s")));
    format!(" Most of that is in {what}, which {verb} from {before} to {after}.")
}

pub fn progress(progress: &Progress) -> String {
    let Progress { metric, measured, commits, unreached, .. } = progress;
    let branch = progress.branch.as_ref().map(|branch| format!(" on {branch}")).unwrap_or_default();
    let range = format!("{}..{}{branch}", short(&progress.from), short(&progress.to));
    let effort = format!("{} measured in {}", count(*measured, "commit"), count(progress.rounds, "round"));
    let mut text = match (progress.is_finished, measured, commits) {
        (false, ..) => return format!("The history of {range} is still being measured: {effort} so far."),
        _ if progress.rounds == 0 => {
            format!(
                "No commit after {}{branch} changes the source, so nothing was measured.",
                short(&progress.to)
            )
        }
        (_, 0, _) => {
            return format!("No commit of {range} gave a positive {metric}, so nothing is known of them.");
        }
        (_, _, 0) => return format!("No commit after {}{branch} changes the source.", short(&progress.from)),
        (_, 1, _) => format!("Only one commit of {range} gave a result, so none could be compared."),
        _ => format!(
            "No {}change in {metric} beyond {} is confirmed in {range}, where {} the source: {effort}.",
            if progress.has_changes { "other " } else { "" },
            words::exact_percent(progress.threshold),
            if *commits == 1 { "1 commit changes".to_owned() } else { format!("{commits} commits change") },
        ),
    };
    if let Some(factor) = progress.unseen.filter(|factor| *factor > 1.0 + progress.threshold) {
        text += &format!(
            " The noise could hide one of up to {}; a larger `--budget` or a quieter machine narrows that.",
            Wording::amount(factor)
        );
    }
    if !progress.passed_over.is_empty() {
        let hashes = progress.passed_over.iter().map(|hash| short(hash).to_owned());
        text += &format!(" Passed over, for failing to build or run: {}.", words::some_of(hashes, 4));
    }
    if !progress.not_compared.is_empty() {
        let points = words::some_of(progress.not_compared.iter().map(describe), 4);
        text += &format!(" Not compared over the whole range, for lack of results: {points}.");
    }
    if *unreached > 0 {
        text += &format!(" Nothing is known of the last {}.", count(*unreached, "commit"));
    }
    text
}
