//! The words for variants and the best point.

use super::{advice, place, point};
use crate::analysis::findings::best::BestPoint;
use crate::analysis::findings::effects::{EffectClaim, Extent, Local, Undecided};
use crate::analysis::gate::{Decision, Obstacle};
use crate::analysis::stats::ratio::Verdict;
use crate::analysis::words::{self, Wording, bytes, count};
use crate::model::value::describe;

pub fn effect(claim: &EffectClaim, decision: &Decision) -> String {
    let mut claim = claim.clone();
    // An objection is about the side that would be advised, so that side is the sentence's subject.
    if !decision.withheld.is_empty() && *claim.favoured() == claim.baseline {
        claim = reversed(claim);
    }
    let start = if claim.is_overhead { "Profiler overhead: " } else { "" };
    let ending = advice::ending(decision, claim.measured.wording());
    format!("{start}{}{ending}", statement(&claim, decision))
}

/// The same effect, as that of the baseline against the value.
fn reversed(mut claim: EffectClaim) -> EffectClaim {
    let turn = |local: &mut Local| local.ratio = local.ratio.recip();
    std::mem::swap(&mut claim.value, &mut claim.baseline);
    claim.ratio = claim.ratio.recip();
    claim.interval = claim.interval.map(|(low, high)| (high.recip(), low.recip()));
    match &mut claim.extent {
        Extent::OnePoint { mean, baseline_mean } => std::mem::swap(mean, baseline_mean),
        Extent::Sizes(_) | Extent::Points(_) => {}
        Extent::Crossing { far, near, .. } | Extent::Varying { far, near } => {
            [far, near].into_iter().for_each(turn)
        }
        Extent::Somewhere(far) => turn(far),
        Extent::EverySize { least, most } => {
            [least, most].into_iter().for_each(|ratio| *ratio = ratio.recip())
        }
        Extent::Stretch { widest, mean, baseline_mean, .. } => {
            turn(widest);
            std::mem::swap(mean, baseline_mean);
        }
    }
    claim
}

/// What the effect is, without a full stop.
fn statement(claim: &EffectClaim, decision: &Decision) -> String {
    let measured = &claim.measured;
    let wording = measured.wording();
    let this = words::setting(&claim.axis, &claim.value);
    // The metric is named where the reader could take it for another.
    let is_plain = claim.is_main && measured.labels.is_empty() && wording.is_speed();
    let in_metric = if is_plain { String::new() } else { format!(" in {}", measured.name()) };
    let baseline = words::setting(&claim.axis, &claim.baseline) + &in_metric;
    let is = if advice::is_in_doubt(decision) { "seems" } else { "is" };
    let is_untested = claim.verdict == Verdict::Untested && !decision.withheld.contains(&Obstacle::OneRun);
    let untested = if is_untested { " (untested)" } else { "" };
    let local = |it: &Local| match it.is_sure {
        true => wording.change(it.ratio) + &place(&it.at),
        false => format!("no clear difference{}", place(&it.at)),
    };
    let against =
        |own: f64, other: f64| format!("{} against {}", measured.quantity(own), measured.quantity(other));
    let fails = decision.withheld.iter().any(|obstacle| matches!(obstacle, Obstacle::Fails { .. }));
    let evidence = match &claim.extent {
        Extent::OnePoint { mean, baseline_mean } => format!(": {}", against(*mean, *baseline_mean)),
        Extent::Sizes(sizes) => format!(", over {} sizes", words::all(*sizes)),
        Extent::Points(points) if fails => format!(", over {points} points"),
        Extent::Points(points) => format!(", over {} points", words::all(*points)),
        Extent::Crossing { far, near, between } => {
            let cross = between
                .map(|(from, to)| format!(". They cross between size {} and {}", bytes(from), bytes(to)));
            let [far, near] = [far, near].map(local);
            return format!(
                "{this} against {baseline} is not consistent: {far}, but {near}{}",
                cross.unwrap_or_default()
            );
        }
        Extent::Varying { far, near } => {
            let direction = wording.direction(far.ratio);
            let [far, near] = [far, near].map(local);
            return format!(
                "{this} {is} {direction} than {baseline}, though not consistently: {far}, and {near}"
            );
        }
        Extent::Somewhere(far) => {
            let direction = wording.direction(far.ratio);
            return format!(
                "{this} {is} {direction} than {baseline} at some points: {}. Overall it cannot be told from it",
                local(far)
            );
        }
        Extent::EverySize { least, most } => {
            let direction = wording.direction(*most);
            let [least, most] = [least, most].map(|ratio| Wording::amount_like(*ratio, *most));
            let by = if least == most { most } else { format!("{least} to {most}") };
            return format!("{this} {is} {direction} than {baseline} at every size, by {by}{untested}");
        }
        Extent::Stretch { from, to, widest, mean, baseline_mean } => {
            return format!(
                "{this} {is} {} than {baseline} {}, by up to {}{untested}: {}{}",
                wording.direction(widest.ratio),
                stretch(*from, *to),
                Wording::amount(widest.ratio),
                against(*mean, *baseline_mean),
                place(&widest.at)
            );
        }
    };
    let change = wording.change(claim.ratio);
    let interval = wording.interval(claim.ratio, claim.interval);
    let may_be_one = claim.interval.is_some_and(|(low, high)| (low..=high).contains(&1.0));
    match claim.verdict {
        Verdict::Better | Verdict::Worse => {
            format!("{this} {is} {change} than {baseline}{interval}{evidence}")
        }
        Verdict::Untested if claim.ratio == 1.0 => {
            format!("{this} seems the same as {baseline} (untested){evidence}")
        }
        Verdict::Untested => format!("{this} seems {change} than {baseline}{untested}{evidence}"),
        Verdict::Indistinguishable if may_be_one => {
            format!("{this} cannot be told from {baseline}{interval}{evidence}")
        }
        Verdict::Indistinguishable => {
            format!("{this} may be {change} than {baseline}{evidence}. More repeats would tell")
        }
    }
}

fn stretch(from: Option<f64>, to: Option<f64>) -> String {
    match (from.map(bytes), to.map(bytes)) {
        (None, None) => "at every size".to_owned(),
        (Some(from), Some(to)) if from == to => format!("at size {from} only"),
        (Some(from), None) => format!("from size {from} on"),
        (None, Some(to)) => format!("up to size {to}"),
        (Some(from), Some(to)) => format!("from size {from} to {to}"),
    }
}

pub fn undecided(claim: &Undecided) -> String {
    let range = claim.measured.wording().range(claim.ratios);
    let baseline = words::setting(&claim.axis, &claim.baseline);
    let which = format!("{} of {}", count(claim.variants, "variant"), claim.axis);
    let (are, they_seem) = if claim.variants == 1 { ("is", "It seems") } else { ("are", "They seem") };
    if claim.is_untested {
        format!("{which} {are} untested, for lack of repeats that vary. {they_seem} {range} than {baseline}.")
    } else {
        format!("{which} cannot be told from {baseline}. {they_seem} {range}.")
    }
}

pub fn best(claim: &BestPoint, decision: &Decision) -> String {
    let start = if claim.given.is_empty() {
        "The".to_owned()
    } else {
        format!("With {}, the", describe(&claim.given))
    };
    let is = if decision.withheld.is_empty() { "is" } else { "seems to be" };
    let tie = match (claim.tied, &claim.tied_with) {
        (1, Some(other)) => format!(", tied with {}", point(other)),
        (0, _) => String::new(),
        (several, _) => format!(", tied with {several} others"),
    };
    format!(
        "{start} best point {is} {}, where {} is {}{tie}{}{}",
        point(&claim.point),
        claim.measured.name(),
        claim.measured.quantity(claim.mean),
        advice::objections(decision, claim.measured.wording()),
        if claim.is_weak_tie { " More repeats may separate them." } else { "" }
    )
}
