//! The words for a scaling curve.

use super::{advice, with};
use crate::analysis::findings::scaling::{ALIKE, Amount, Beyond, Course, Laws, Scaling, Step};
use crate::analysis::gate::{Decision, Obstacle};
use crate::analysis::words::{self, count, exact_percent, factor, percent};
use crate::model::value::{Params, describe};

/// What a parameter counts, where that has a plain name.
fn noun(name: &str) -> Option<&'static str> {
    let nouns = [
        ("threads", "thread"),
        ("ranks", "rank"),
        ("nodes", "node"),
        ("cores", "core"),
        ("gpus", "GPU"),
        ("total_gpus", "GPU"),
    ];
    nouns.into_iter().find(|(known, _)| *known == name).map(|(_, noun)| noun)
}

/// Gives `16 threads` or `workers=16`.
pub fn amount(amount: &Amount) -> String {
    match noun(&amount.name).zip(amount.value.as_number()) {
        Some((noun, number)) => count(number as usize, noun),
        None => words::setting(&amount.name, &amount.value),
    }
}

fn efficient(step: &Step) -> String {
    format!("{} efficient", percent(step.efficiency))
}

pub fn curve(claim: &Scaling, decision: &Decision) -> String {
    let mut text = match claim.course {
        _ if matches!(decision.withheld[..], [Obstacle::NoDirection { .. }]) => {
            let end =
                format!("{} at {}", claim.measured.quantity(claim.last.mean), amount(&claim.last.amount));
            format!(
                "{} is {end}{}",
                claim.measured.name(),
                advice::objections(decision, claim.measured.wording())
            )
        }
        _ if !decision.withheld.is_empty() => {
            measured(claim) + &advice::objections(decision, claim.measured.wording())
        }
        Course::Cost => measured(claim) + "." + &advised(claim, decision, ""),
        Course::Downwards => measured(claim) + ".",
        _ if claim.is_weak => weak(claim),
        _ => strong(claim, decision),
    };
    if let Some((size, state)) = &claim.fails_at {
        text += &format!(" Every run at {} ended as {state}.", amount(size));
    }
    let metric = &claim.measured.metric;
    text.extend(
        claim.untimed.iter().map(|it| format!(" Nothing is known at {}, where {metric} is 0.", amount(it))),
    );
    text.extend(claim.zero.iter().map(|it| format!(" At {}, {metric} is 0.", amount(it))));
    text + &baseline(claim)
}

/// What was measured, without any verdict or full stop.
fn measured(claim: &Scaling) -> String {
    let Scaling { choice, baseline, last, .. } = claim;
    let step = if choice.amount == baseline.amount { last } else { choice };
    let at = amount(&step.amount);
    match claim.course {
        Course::Cost => {
            let other = if choice.amount == last.amount { baseline } else { last };
            let [least, more] = [choice, other].map(|step| claim.measured.quantity(step.mean));
            format!(
                "{} is lowest at {} ({least}), and {} that at {} ({more})",
                claim.measured.name(),
                amount(&choice.amount),
                factor(other.mean / choice.mean),
                amount(&other.amount)
            )
        }
        Course::Downwards => {
            let span = format!("From {at} up to {}", amount(&baseline.amount));
            let efficiency = percent(choice.efficiency.recip());
            match claim.is_weak {
                true => format!("{span}, weak scaling is {efficiency} efficient"),
                false => format!(
                    "{span} it gets {} the speed ({efficiency} efficient)",
                    factor(choice.speedup.recip())
                ),
            }
        }
        _ if claim.is_weak => format!("Weak scaling seems {} at {at}", efficient(step)),
        _ => format!("It has {} the speed at {at}", factor(step.speedup)),
    }
}

/// The advice as a sentence after a space, or nothing.
fn advised(claim: &Scaling, decision: &Decision, proviso: &str) -> String {
    let Some(params) = &decision.advice else { return String::new() };
    let (held, moving): (Params, Params) =
        params.clone().into_iter().partition(|(name, _)| claim.with.contains_key(name));
    let size = match moving.first() {
        Some((name, value)) if moving.len() == 1 => {
            amount(&Amount { name: name.clone(), value: value.clone() })
        }
        _ => describe(&moving),
    };
    format!(" Use {size}{}{proviso}.", with(&held))
}

fn strong(claim: &Scaling, decision: &Decision) -> String {
    let Scaling { choice, first, last, .. } = claim;
    let at = amount(&choice.amount);
    let more =
        noun(&choice.amount.name).map_or_else(|| claim.size_name.to_string(), |noun| format!("{noun}s"));
    let gain = format!("{} faster at {at} ({})", factor(choice.speedup), efficient(choice));
    let wanted = exact_percent(claim.wanted_efficiency);
    let borderline = claim.borderline.as_ref().map_or(String::new(), |size| {
        format!(
            " With one run a point, the efficiency at {} may be on either side of {wanted}.",
            amount(size)
        )
    });
    let statement = match claim.course {
        Course::Good => {
            let gain = format!("{} faster, {}", factor(choice.speedup), efficient(choice));
            let dip = claim.dip.as_ref().map_or(String::new(), |dip| {
                format!(" On the way it slows down at {} ({}).", amount(&dip.amount), efficient(dip))
            });
            format!("Scales well to {at} ({gain}).{borderline}{dip}{}", beyond(claim))
        }
        Course::Poor if claim.pays_once => format!(
            "Loses most in the step to {}, and scales well from there: {} faster at {at}. In all that is {gain}.{}",
            amount(&first.amount),
            factor(choice.speedup / first.speedup),
            beyond(claim)
        ),
        Course::Poor => {
            let spare = if &*claim.size_name == "total_gpus" { "GPUs" } else { "cores" };
            let advice = advised(claim, decision, &format!(", unless {spare} are to spare"));
            return format!("Scales poorly: at best {gain}.{borderline}{}{advice}", beyond(claim));
        }
        Course::Slower => {
            let losses = claim.slower.iter().zip([" the time", ""]);
            let losses = losses.map(|(step, of)| {
                format!("{}{of} at {}", factor(step.speedup.recip()), amount(&step.amount))
            });
            format!("More {more} make it slower: {}.", Vec::from_iter(losses).join(", "))
        }
        Course::Unclear => {
            let (low, high) = choice.interval.unwrap_or((choice.speedup, choice.speedup));
            let range = format!("{} to {}", factor(low), factor(high));
            format!("Too noisy to tell how it scales: {range} the speed at {at}. More repeats would tell.")
        }
        _ => {
            let gain = format!(
                "{} the speed at {} ({})",
                factor(last.speedup),
                amount(&last.amount),
                efficient(last)
            );
            match last.speedup > ALIKE {
                true => format!("More {more} gain little: {gain}, which with one run a point may be noise."),
                false => format!("More {more} do not make it faster: {gain}."),
            }
        }
    };
    statement + &advised(claim, decision, "")
}

fn beyond(claim: &Scaling) -> String {
    let end = amount(&claim.last.amount);
    let reach = |step: &Step| format!("{} ({})", factor(step.speedup), efficient(step));
    match &claim.beyond {
        None => String::new(),
        Some(Beyond::Peaks(peak)) => {
            format!(
                " It peaks at {} with {}, and is slower again at {end}.",
                amount(&peak.amount),
                reach(peak)
            )
        }
        Some(Beyond::Slower) => format!(" Going on to {end} makes it slower again: {}.", reach(&claim.last)),
        Some(Beyond::NoGain) => format!(" Going on to {end} shows no gain: {}.", reach(&claim.last)),
        Some(Beyond::SmallGain) => format!(" Going on to {end} gives only {}.", reach(&claim.last)),
    }
}

fn weak(claim: &Scaling) -> String {
    let [choice, last] =
        [&claim.choice, &claim.last].map(|it| format!("{} ({})", amount(&it.amount), efficient(it)));
    match claim.course {
        Course::Good if claim.last.amount == claim.choice.amount => format!("Weak scaling holds to {last}."),
        Course::Good => format!("Weak scaling holds to {choice}, but not to {last}."),
        _ => format!("Weak scaling is poor, already at {choice}."),
    }
}

fn baseline(claim: &Scaling) -> String {
    let Scaling { measured, baseline, .. } = claim;
    let labels = if measured.labels.is_empty() {
        String::new()
    } else {
        format!(" [{}]", words::labels(&measured.labels))
    };
    let metric = if measured.unit.is_some() { String::new() } else { format!("{} = ", measured.metric) };
    let place = baseline.layout.as_ref().map_or_else(|| amount(&baseline.amount), describe);
    let curves = count(claim.alike, "other curve");
    let own = if claim.choice.amount == baseline.amount { claim.last.speedup } else { claim.choice.speedup };
    let others = match claim.least_alike {
        _ if claim.alike == 0 => ".".to_owned(),
        Some(other) if claim.course != Course::Cost => {
            let extent = if other < own { "as little as" } else { "as much as" };
            format!(". The same holds on {curves}, but with {extent} {} the speed.", factor(other))
        }
        _ => format!("; likewise on {curves}."),
    };
    format!(
        " Baseline: {metric}{}{labels} at {place}{}{others}",
        measured.quantity(baseline.mean),
        with(&claim.with)
    )
}

pub fn laws(claim: &Laws) -> String {
    let whole = if claim.is_from_one_core { "the work" } else { "the time at the baseline" };
    let law = if claim.is_weak { "Gustafson's" } else { "Amdahl's" };
    let serial = claim.serial_fraction.map(|fraction| {
        format!("About {} of {whole} is serial{}, by {law} law.", percent(fraction), with(&claim.with))
    });
    let counted =
        noun(&claim.size_name).map_or_else(|| claim.size_name.to_string(), |noun| format!("{noun}s"));
    let peak = claim.peak.map(|peak| format!("The USL fit peaks at {peak:.0} {counted}."));
    Vec::from_iter(serial.into_iter().chain(peak)).join(" ")
}
