//! The words for costs and trade-offs.

use super::scaling::amount;
use super::{advice, point, with};
use crate::analysis::cost::Hours;
use crate::analysis::findings::cost::{Costs, Tradeoff};
use crate::analysis::gate::Decision;
use crate::analysis::words::{self, digits, percent};

/// The unit in which so many seconds read best, with the seconds in one of it.
fn unit_for(seconds: f64) -> (&'static str, f64) {
    match seconds {
        ..120.0 => ("s", 1.0),
        ..7200.0 => ("min", 60.0),
        _ => ("h", 3600.0),
    }
}

/// Gives `32 nodes take 41 min and 22 node-hours; 128 nodes would take 14 to 31 min and 30 to 66.`
pub fn costs(claim: &Costs) -> String {
    let mut clauses = Vec::new();
    for (number, it) in claim.measured.iter().enumerate() {
        let (unit, seconds) = unit_for(it.seconds);
        let size = amount(&it.amount);
        let verb = if size.ends_with('s') && !size.contains('=') { "take" } else { "takes" };
        let (context, noun) = match number {
            0 => (with(&claim.with), format!(" {}", claim.hours.noun())),
            _ => Default::default(),
        };
        let time = digits(it.seconds / seconds, 2);
        clauses.push(format!("{size}{context} {verb} {time} {unit} and {}{noun}", digits(it.cost, 2)));
    }
    for it in &claim.predicted {
        let (unit, seconds) = unit_for(it.seconds.low);
        let [shortest, longest, least, most] =
            [it.seconds.low / seconds, it.seconds.high / seconds, it.cost.low, it.cost.high]
                .map(|it| digits(it, 2));
        clauses.push(format!(
            "{} would take {shortest} to {longest} {unit} and {least} to {most}",
            amount(&it.amount)
        ));
    }
    format!("{}.", clauses.join("; "))
}

pub fn tradeoff(claim: &Tradeoff, decision: &Decision) -> String {
    let wording = claim.measured.wording();
    let cost_name = Hours::named(&claim.cost_metric).map_or(claim.cost_metric.as_str(), |hours| hours.noun());
    let pace = match claim.ratio {
        0.9995..1.0005 => "as good".to_owned(),
        ratio => wording.change(ratio),
    };
    format!(
        "The best {} is at {}: {}, for {} of {cost_name}. {} is {pace} and {} {} of that{}",
        claim.measured.name(),
        point(&claim.fastest),
        claim.measured.quantity(claim.fastest_mean),
        words::quantity(claim.fastest_cost, claim.cost_unit.as_deref()),
        point(&claim.cheaper),
        if advice::is_in_doubt(decision) { "seems to save" } else { "saves" },
        percent(1.0 - claim.cost_ratio),
        advice::objections(decision, wording),
    )
}
