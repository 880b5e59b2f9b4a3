//! The study's answer in a few sentences, each of which repeats a row of a view.

pub mod doubts;
pub mod noise;
pub mod provenance;

use indexmap::IndexMap;

use crate::analysis::adaptive;
use crate::analysis::dataset::{Dataset, Scaling};
use crate::analysis::series::ValueKey;
use crate::analysis::stats::ratio::Verdict;
use crate::analysis::views::fits::{self, Law, Quality};
use crate::analysis::views::scaling::{self, Curve, USEFUL_EFFICIENCY};
use crate::analysis::views::variants::{self, Variant};
use crate::analysis::views::{functions, ranking};
use crate::analysis::words::{self, count, percent};
use crate::value::{Params, describe};

/// Sentences of one kind.
const MOST: usize = 4;

pub fn findings(dataset: &Dataset) -> Vec<String> {
    let curves = scaling::curves(dataset);
    let variants = variants::decisive(dataset);
    let mut sentences = scaling_findings(dataset, &curves);
    sentences.extend(curves.iter().find_map(|curve| stalled_function(dataset, curve)));
    sentences.extend(variant_findings(dataset, &variants));
    sentences.extend(parting_findings(dataset, &variants));
    sentences.extend(best_point(dataset));
    sentences.extend(short_of_precision(dataset));
    sentences.iter().map(|sentence| words::harmless(sentence)).collect()
}

/// The first few sentences, and where to find the rest.
fn limited(sentences: impl ExactSizeIterator<Item = String>, noun: &str, view: &str) -> Vec<String> {
    let rest = sentences.len().saturating_sub(MOST);
    let more = (rest > 0)
        .then(|| format!("`scalerun results --view {view}` has {}.", count(rest, &format!("more {noun}"))));
    sentences.take(MOST).chain(more).collect()
}

/// ` with a=1 b=2`, for those of the parameters that are swept.
fn with(dataset: &Dataset, params: &Params, except: &str) -> String {
    let text = describe(dataset.swept(params).iter().filter(|(name, _)| ***name != *except));
    if text.is_empty() { text } else { format!(" with {text}") }
}

fn scaling_findings(dataset: &Dataset, curves: &[Curve]) -> Vec<String> {
    let mut telling: Vec<_> = curves.iter().filter(|curve| curve.base().speedup.is_some()).collect();
    telling
        .sort_by_key(|curve| (curve.base().point.profiler != "none", std::cmp::Reverse(curve.points.len())));
    limited(telling.into_iter().map(|curve| how_far(dataset, curve)), "curve", "scaling")
}

fn how_far(dataset: &Dataset, curve: &Curve) -> String {
    let base = curve.base();
    let measured = || curve.points.iter().filter_map(|member| Some((member, member.speedup?)));
    let others = measured().filter(|(member, _)| member.index != base.index);
    let mut text = format!(
        "Over {}{}, from {} = {} at {}",
        curve.over,
        with(dataset, &curve.fixed, ""),
        words::series(curve.metric, curve.labels),
        words::quantity(base.mean.value, curve.unit),
        curve.place(base),
    );
    if let Some((best, speedup)) = others.max_by(|a, b| a.1.value.total_cmp(&b.1.value)) {
        text += &format!(
            ": {} {} at {}, an efficiency of {}",
            if curve.points.len() > 2 { "the best speedup is" } else { "speedup is" },
            words::ratio(speedup.value, speedup.interval()),
            curve.place(best),
            percent(speedup.value / best.p),
        );
    }
    let (last, half) = (curve.last_efficient(), percent(USEFUL_EFFICIENCY));
    if curve.points.len() > 2 && curve.points.last().is_some_and(|largest| largest.size > last.size) {
        text += &format!("; it is under {half} beyond {}", curve.place(last));
    }
    text + "." + &model_remark(dataset, curve).unwrap_or_default()
}

/// Only from a fit that deserves it.
fn model_remark(dataset: &Dataset, curve: &Curve) -> Option<String> {
    let largest = curve.points.last()?.size;
    let usable = fits::fit(curve).into_iter().filter(|fit| fit.quality == Quality::Good);
    let remarks = usable.filter_map(|fit| match (fit.law, dataset.question.scaling) {
        (Law::Amdahl { serial_fraction }, Scaling::Strong) => {
            Some(format!(" Amdahl's law fits with a serial fraction of {}.", percent(serial_fraction)))
        }
        (Law::Usl { .. }, Scaling::Strong) => {
            let peak = fit.peak.filter(|peak| (curve.base().size..=largest).contains(peak))?;
            Some(format!(" The USL fit peaks at {peak:.0} {}.", curve.size_name))
        }
        (Law::Gustafson { serial_fraction }, Scaling::Weak) => {
            Some(format!(" Gustafson's law fits with a serial fraction of {}.", percent(serial_fraction)))
        }
        _ => None,
    });
    Some(remarks.collect())
}

fn stalled_function(dataset: &Dataset, curve: &Curve) -> Option<String> {
    let functions = functions::along(Some(curve).filter(|curve| curve.labels.is_empty())?);
    functions.iter().find_map(|function| {
        let (stop, last) = (function.stops_at()?, function.points.last().filter(|last| last.share >= 5.0)?);
        let name = match (function.function.name.as_str(), &function.function.module) {
            ("[unknown]", Some(module)) => format!("the nameless code in {module}"),
            (name, _) => name.to_owned(),
        };
        Some(format!(
            "The largest function that stops scaling{} is {}: under {} efficiency from {}, and {} of the time at {}.",
            with(dataset, &curve.fixed, ""),
            name,
            percent(USEFUL_EFFICIENCY),
            curve.place(&curve.points[stop.place]),
            percent(last.share / 100.0),
            curve.place(&curve.points[last.place]),
        ))
    })
}

/// One sentence for each value of an axis, over all the points at which it meets the baseline.
fn variant_findings(dataset: &Dataset, variants: &[Variant]) -> Vec<String> {
    let mut groups: IndexMap<_, Vec<&Variant>> = IndexMap::new();
    let whole =
        |variant: &&Variant| variant.metric == dataset.question.metric && variant.contrast.ratio.is_some();
    for variant in variants.iter().filter(whole).filter(|variant| variant.parting.is_none()) {
        groups.entry((&variant.axis.name, ValueKey(variant.value()))).or_default().push(variant);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    if groups.len() > MOST
        && groups.iter().flatten().all(|variant| variant.contrast.verdict == Verdict::Untested)
    {
        return vec![format!(
            "All {} variants are untested; `scalerun results --view variants` has their ratios.",
            groups.len()
        )];
    }
    groups.sort_by_cached_key(|group| {
        let any = |verdict| group.iter().any(|variant| variant.contrast.verdict == verdict);
        (!any(Verdict::Better), !any(Verdict::Worse))
    });
    limited(groups.iter().map(|group| against_baseline(group)), "variant", "variants")
}

fn against_baseline(group: &[&Variant]) -> String {
    let first = group[0];
    let this = words::setting(&first.axis.name, first.value());
    let baseline = words::setting(&first.axis.name, first.baseline_value());
    let tally = |verdict| group.iter().filter(|variant| variant.contrast.verdict == verdict).count();
    let (better, worse, untested) = (tally(Verdict::Better), tally(Verdict::Worse), tally(Verdict::Untested));
    let all = group.len();
    let places = |n: usize| match all {
        1 => String::new(),
        _ if n == all => format!(" in all {all} comparisons"),
        _ => format!(" in {n} of {all} comparisons"),
    };
    let verdict = match (better, worse) {
        (0, 0) if untested == all => format!("is untested against {baseline}, for lack of repeats that vary"),
        (0, 0) => format!("cannot be told from {baseline}{}", places(all - untested)),
        (_, 0) => format!("is better than {baseline}{}", places(better)),
        (0, _) => format!("is worse than {baseline}{}", places(worse)),
        _ => format!("is better than {baseline}{} and worse in {worse}", places(better)),
    };
    let ratios = || group.iter().filter_map(|variant| variant.contrast.value());
    let (least, most) = (ratios().fold(f64::INFINITY, f64::min), ratios().fold(0.0, f64::max));
    let (from, to) = (words::ratio(least, None), words::ratio(most, None));
    let size = match all {
        1 => words::ratio(least, first.contrast.interval()),
        _ if from == to => from,
        _ => format!("{from} to {to}"),
    };
    let is_overhead = &*first.axis.name == "profiler" && first.baseline.profiler == "none";
    let subject = if is_overhead { format!("Profiler overhead: {this}") } else { this };
    format!("{subject} {verdict}: its {} is {size} times the baseline's.", first.metric)
}

fn parting_findings(dataset: &Dataset, variants: &[Variant]) -> Vec<String> {
    let parted = variants::size_curves(variants).into_iter().filter_map(|curve| {
        let parting = variants[curve.first()?.1].parting?;
        Some((parting, &variants[curve.iter().find(|(size, _)| *size == parting.to)?.1]))
    });
    let sentences = Vec::from_iter(parted).into_iter().map(|(parting, variant)| {
        let mut labels = variant.labels.clone();
        labels.remove("size");
        format!(
            "{} parts from {}{} at size {}: at {} its {} is {} times the baseline's{}.",
            words::setting(&variant.axis.name, variant.value()),
            words::setting(&variant.axis.name, variant.baseline_value()),
            with(dataset, &variant.point.params, &variant.axis.name),
            words::bytes(parting.from),
            words::bytes(parting.to),
            words::series(variant.metric, &labels),
            words::ratio(variant.contrast.value().unwrap_or(1.0), variant.contrast.interval()),
            if variant.contrast.verdict == Verdict::Untested { " (untested)" } else { "" },
        )
    });
    limited(sentences, "curve", "variants")
}

/// Only where there is more to choose from than the sentences above have covered.
fn best_point(dataset: &Dataset) -> Option<String> {
    let mut rankings = ranking::rankings(dataset);
    if rankings.len() > 1 {
        rankings.retain(|ranking| ranking.places[0].point.profiler == "none");
    }
    let [ranking] = rankings.as_slice() else { return None };
    let [best, second, _, ..] = ranking.places.as_slice() else { return None };
    let tie = ranking.ties().next()?;
    let others = tie.iter().skip(1).map(|place| words::point(dataset, place.point));
    let caveat = match others.len() {
        0 if second.verdict == Some(Verdict::Untested) => " (untested)".to_owned(),
        0 => String::new(),
        _ => format!(", tied with {}", words::some_of(others, 2)),
    };
    Some(format!(
        "The best {} is {} at {}{caveat}.{}",
        words::series(&dataset.question.metric, ranking.labels),
        words::quantity(best.mean.value, ranking.unit),
        words::point(dataset, best.point),
        ranking::weak_tie(tie).map(|remark| format!(" {remark}")).unwrap_or_default(),
    ))
}

fn short_of_precision(dataset: &Dataset) -> Option<String> {
    let (repeat, points) = (dataset.question.repeat, adaptive::exhausted(dataset));
    let named = points
        .iter()
        .map(|(point, reached)| format!("{} (±{})", words::point(dataset, point), percent(*reached)));
    let wanted = words::exact_percent(repeat.precision.filter(|_| !points.is_empty())?);
    let (how_many, which) = (count(points.len(), "point"), words::some_of(named, MOST));
    Some(format!("{how_many} hit max = {} repeats before a precision of {wanted}: {which}.", repeat.max))
}
