//! The words for where the scaling is lost, and for a build that is the trouble.

use super::causes::cannot_be_told;
use super::scaling::amount;
use super::with;
use crate::analysis::findings::build::PoorBuild;
use crate::analysis::findings::losses::LosingPart;
use crate::analysis::gate::Decision;
use crate::analysis::views::losses::Kind;
use crate::analysis::views::losses::reading::OVERLAP;
use crate::analysis::words::{factor, whole_percent};
use crate::model::code::Compiled;

/// From this percentage on, a part's share reads as all of the loss. It is over 100 where other parts gain.
const ALL: f64 = 99.5;

pub fn loss(claim: &LosingPart, decision: &Decision) -> String {
    let at = format!("at {}{}", amount(&claim.at), with(&claim.with));
    if let Some(obstacle) = decision.withheld.first() {
        return format!("Where the scaling is lost {at} cannot be told: {}", cannot_be_told(obstacle, ""));
    }
    let share = if claim.share >= ALL { "All".to_owned() } else { whole_percent(claim.share / 100.0) };
    let loss = claim.metric.as_ref().map_or("loss".to_owned(), |metric| format!("loss in {metric}"));
    let place =
        claim.name.clone() + &claim.location.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
    let cause = |words: &str| match &claim.caused_by {
        Some(work) if *work != place => format!("{words} {work}"),
        Some(_) => ", whose work is uneven".to_owned(),
        None => String::new(),
    };
    let part = match claim.part {
        Kind::Start => {
            return format!(
                "{share} of the {loss} {at} is the launcher's start and exit, and not the program. \
                 Give it more work, or make a time that it prints the main metric."
            );
        }
        Kind::Phase if claim.is_untimed && claim.has_total => {
            "outside the program's timers, but for that of the whole run".to_owned()
        }
        Kind::Phase if claim.is_untimed => "outside the program's timers".to_owned(),
        Kind::Phase if claim.is_own_time => format!("in the timer {place}, outside the timers that it holds"),
        Kind::Phase => format!("in the timer {place}"),
        Kind::Function => format!("in {place}"),
        Kind::Mpi if claim.caused_by.is_some() => {
            format!("waiting in {place}{}", cause(" for ranks that are late from"))
        }
        Kind::Mpi => format!("in {place}"),
        Kind::Region => format!("in the parallel region of {place}{}", cause(", where threads wait for")),
        Kind::Code => format!("in the {place}{}", cause(", above all in")),
    };
    let hint = if claim.lacks_line { " Building with `-g` would give the line." } else { "" };
    let overlap = match claim.has_overlap {
        true => format!(" Only this timer is listed, with all that it holds: {OVERLAP} (`nested_timers`)."),
        false => String::new(),
    };
    format!(
        "{share} of the {loss} {at} is {part}. If that scaled, the run would be {} faster.{hint}{overlap}",
        factor(claim.gain)
    )
}

pub fn build(claim: &PoorBuild) -> String {
    let share = whole_percent(claim.share / 100.0);
    let start =
        format!("{share} of the time{} is in code of {} that was compiled", with(&claim.with), claim.module);
    if claim.build == Compiled::Unoptimised {
        return format!(
            "{start} without optimisation. Build it with `-O2` first, since slow code scales too well."
        );
    }
    let estimate = claim
        .vector_speedup
        .map(|speedup| format!(" MAQAO expects up to {} from full vectorisation.", factor(speedup)));
    format!(
        "{start} for a generic CPU. Try `-march=native` on a compute node.{}",
        estimate.unwrap_or_default()
    )
}
