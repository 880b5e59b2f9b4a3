//! The words for what concerns a study as a whole: its references, nodes, workloads, jobs, and points that are left out.

use super::{advice, point};
use crate::analysis::findings::limits::Limit;
use crate::analysis::findings::nodes::{Node, Nodes};
use crate::analysis::findings::references::{Deviation, References};
use crate::analysis::findings::workload::{Sign, Suspect};
use crate::analysis::gate::Decision;
use crate::analysis::words::{self, Wording, count, percent};

const MAX_NODES_NAMED: usize = 6;

pub fn references(claim: &References) -> String {
    let some = |number: usize| match claim.judged {
        1 => "The reference".to_owned(),
        all => format!("{number} of {all} references"),
    };
    let verdict = match claim.furthest.as_ref().map(deviation) {
        Some(worst) if claim.missed > 0 => Some(format!(
            "{} {} missed: {worst}.",
            some(claim.missed),
            if claim.missed == 1 { "is" } else { "are" }
        )),
        Some(worst) if claim.needs_repeats => Some(format!(
            "{} cannot be judged yet: {worst}. More repeats would tell.",
            some(claim.inconclusive)
        )),
        Some(worst) => Some(format!("{} cannot be judged: {worst}.", some(claim.inconclusive))),
        None if claim.judged == 0 => None,
        None if claim.judged == 1 => Some("The reference is met.".to_owned()),
        None => Some(format!("The references are met by {} results.", words::all(claim.judged))),
    };
    let unjudged =
        claim.unjudged.iter().map(|metric| format!("The reference of {metric} is judged at no point."));
    Vec::from_iter(verdict.into_iter().chain(unjudged)).join(" ")
}

fn deviation(it: &Deviation) -> String {
    let metric = words::series(&it.metric, &it.labels);
    let place = point(&it.at);
    let quantity = |value: f64| words::quantity(value, it.unit.as_deref());
    let found = format!("{metric} is {} at {place}", quantity(it.mean));
    match &it.expected {
        Ok(expected) if *expected == 0.0 => format!("{found}, where 0 is expected"),
        Ok(expected) => {
            let side = if it.gap < 0.0 { "below" } else { "above" };
            format!("{found}, {} {side} {}", percent(it.gap.abs()), quantity(*expected))
        }
        Err(why) => format!("that of {metric} has no value at {place} ({why})"),
    }
}

pub fn nodes(claim: &Nodes, decision: &Decision) -> String {
    let (metric, wording) = (&claim.measured.metric, claim.measured.wording());
    let all = count(claim.nodes, "node");
    let named = |nodes: &[Node], is: &str| {
        let one = |node: &Node| match node.results {
            1 => format!("{} {is} {}", node.host, wording.change(node.ratio)),
            results => {
                let [mean, widest] = [node.ratio, node.widest].map(|ratio| wording.change(ratio));
                format!("{} {is} {mean} on average ({widest} in one of {results} results)", node.host)
            }
        };
        words::some_of(nodes.iter().map(one), MAX_NODES_NAMED)
    };
    let doubt = match decision.withheld.is_empty() {
        true => ". More repeats would tell.".to_owned(),
        false => advice::objections(decision, wording),
    };
    let unsure = named(&claim.unsure, "may be") + &doubt;
    match (claim.apart.len(), claim.unsure.len()) {
        (0, 0) => {
            let widest = Wording::amount_like(claim.widest, 1.0);
            format!("No node stands out: in {metric}, {all} are within {widest} of the usual one.")
        }
        (0, _) => format!("The nodes cannot be told apart yet in {metric}: {unsure}"),
        (apart, others) => format!(
            "{apart} of {all} {} out in {metric}: {}.{}",
            if apart == 1 { "stands" } else { "stand" },
            named(&claim.apart, "is"),
            if others == 0 { String::new() } else { format!(" And {unsure}") }
        ),
    }
}

pub fn limit(claim: &Limit) -> String {
    let mut which = Vec::from_iter(claim.at.iter().map(point)).join("; ");
    if let more @ 1.. = claim.points - claim.at.len() {
        which += &format!("; and {more} more");
    }
    format!(
        "Nothing is concluded about {which}: {}. {}",
        claim.warning.message.trim_end_matches('.'),
        claim.remedy
    )
}

pub fn workload(claim: &Suspect) -> String {
    let axis = &claim.axis;
    let sign = match &claim.sign {
        Sign::SelectsInput => "selects the input".to_owned(),
        Sign::SetsSize(size) => format!("sets {size}, which looks like a problem size"),
        Sign::IsSize(Some(factor)) => format!(
            "looks like a problem size (its largest measured value takes {} as long as its smallest)",
            words::factor(*factor)
        ),
        Sign::IsSize(None) | Sign::GrowsWithCores => {
            "looks like a problem size or a choice of problems".to_owned()
        }
    };
    format!(
        "{axis} {sign}, so its values are not compared here. If they differ in work, add `workload = [{axis:?}]` to \
         [analyze]; if not, `workload = []`."
    )
}

pub fn jobs(metric: &str, share: f64) -> String {
    let (extent, remedy) = match share > 0.5 {
        true => ("more", " More `allocations` would narrow the intervals."),
        false => ("less", ""),
    };
    let share = words::whole_percent(share);
    format!(
        "Jobs seem to differ {extent} than repeats do: about {share} of the variance of {metric} is between jobs.{remedy}"
    )
}
