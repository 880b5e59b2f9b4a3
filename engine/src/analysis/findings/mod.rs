//! The study's answer in a few sentences. Each gives its conclusion first, and rests on rows of a view.

mod causes;
pub mod doubts;
mod effects;
mod limits;
mod nodes;
pub mod noise;
pub mod provenance;
mod references;
mod scaling;
mod search;
pub mod workload;

use crate::analysis::stats::ratio::Verdict;
use crate::analysis::views::{ranking, variants};
use crate::analysis::{jobs, series, words};
use crate::model::dataset::Dataset;
use crate::model::value::{Params, describe};

const MAX_FINDINGS: usize = 5;

struct Finding {
    text: String,
    /// The logarithm of the effect's factor; zero for what is no effect, or not shown to be one.
    size: f64,
    /// The view to which the reader is sent if there is no room for the finding.
    view: &'static str,
}

/// The largest effects, then what the reader should know or choose.
pub fn findings(dataset: &Dataset) -> Vec<String> {
    if dataset.question.kind.is_search() {
        let limited = limits::sentences(&crate::analysis::search::confirmed(dataset));
        let answer = if limited.is_empty() { search::findings(dataset) } else { limited };
        return answer.into_iter().chain(search::failures(dataset)).map(|it| words::harmless(&it)).collect();
    }
    // A study that has references, or runs on each node, is about those.
    let mut opening =
        Vec::from_iter([references::finding(dataset), nodes::finding(dataset)].into_iter().flatten());
    opening.extend(limits::sentences(dataset));
    let dataset = &*limits::sound(dataset);
    let suspects = workload::suspects(dataset);
    let mut variants = variants::decisive(dataset);
    variants
        .effects
        .retain(|effect| !suspects.iter().any(|name| **name == *variants.each[effect.members[0]].axis.name));
    let (mut found, model) = scaling::findings(dataset);
    found.extend(causes::findings(&limits::fully_profiled(dataset)));
    found.extend(effects::findings(dataset, &variants));
    found.sort_by(|a, b| b.size.total_cmp(&a.size));
    // With one alternative, or along a curve, the sentences above have already said what to choose.
    let has_several_effects = variants.effects.len() > 1;
    // A ranking of many points needs the memory that their comparisons took.
    drop(variants);
    let best = if has_several_effects || found.is_empty() { best_point(dataset, &suspects) } else { None };
    let closing = Vec::from_iter(
        [best, workload::suggestion(dataset, &suspects), between_jobs(dataset)].into_iter().flatten(),
    );
    let room = MAX_FINDINGS.saturating_sub(opening.len() + closing.len()).max(1);
    let rest = found.split_off(room.min(found.len()));
    if let Some((last, next)) = found.last_mut().zip(rest.first()) {
        last.text += &format!(" `--view {}` has more.", next.view);
    }
    let all =
        opening.into_iter().chain(found.into_iter().map(|finding| finding.text)).chain(closing).chain(model);
    all.take(MAX_FINDINGS).map(|sentence| words::harmless(&sentence)).collect()
}

/// Gives ` with a=1 b=2` for those of the parameters that are swept, and nothing if none is.
fn with(dataset: &Dataset, params: &Params, except: &str) -> String {
    let text = describe(dataset.swept(params).iter().filter(|(name, _)| ***name != *except));
    if text.is_empty() { text } else { format!(" with {text}") }
}

fn best_point(dataset: &Dataset, suspects: &[String]) -> Option<String> {
    // A curve has a ranking for each label, which takes long to work out and gives no one best point.
    let first = dataset
        .current()
        .map(|(_, point)| point)
        .find(|point| point.profiler == "none" && point.has_result());
    if first.is_some_and(|point| series::of_metric(point, &dataset.question.metric).len() > 1) {
        return None;
    }
    let mut rankings =
        ranking::for_each_workload(dataset, &[&dataset.question.workload, suspects].concat(), |_| true);
    if rankings.len() > 1 {
        rankings.retain(|ranking| ranking.places[0].point.profiler == "none");
    }
    let [ranking] = rankings.as_slice() else { return None };
    let [best, second, ..] = ranking.places.as_slice() else { return None };
    let tie = ranking.ties().next()?;
    let others = tie.iter().skip(1).map(|place| words::point(dataset, place.point));
    let caveat = match others.len() {
        0 if second.verdict == Some(Verdict::Untested) => " (untested)".to_owned(),
        0 => String::new(),
        1 => format!(", tied with {}", words::some_of(others, 1)),
        several => format!(", tied with {several} others"),
    };
    let advice = if ranking::weak_tie(tie).is_some() { " More repeats may separate them." } else { "" };
    Some(format!(
        "The best point is {}, where {} is {}{caveat}.{advice}",
        words::point(dataset, best.point),
        words::series(&dataset.question.metric, ranking.labels),
        words::quantity(best.mean.value, ranking.unit),
    ))
}

fn between_jobs(dataset: &Dataset) -> Option<String> {
    let share = jobs::share_between_jobs(dataset)?;
    let (conclusion, advice) = match share > 0.5 {
        true => {
            ("Jobs seem to differ more than repeats do", " More `allocations` would narrow the intervals.")
        }
        false => ("Jobs seem to differ less than repeats do", ""),
    };
    let (share, metric) = (words::whole_percent(share), &dataset.question.metric);
    Some(format!("{conclusion}: about {share} of the variance of {metric} is between jobs.{advice}"))
}
