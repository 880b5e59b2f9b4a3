//! The part of the program that loses most of the scaling, and the launcher's start where that does.

use serde::Serialize;

use super::scaling::{self, Amount};
use super::{Claim, Finding};
use crate::analysis::gate::{self, Decision, Obstacle};
use crate::analysis::views::losses::{self, Kind, Loss, Losses};
use crate::analysis::views::scaling::curves;
use crate::model::dataset::Dataset;
use crate::model::value::Params;

/// A point that loses a smaller fraction of its time has nothing to be blamed on a part.
const NOTABLE_LOSS: f64 = 0.1;
/// A part is named only if mending it would give this speedup.
const NOTABLE_GAIN: f64 = 1.03;
/// A part of the program is named from this percentage of the loss on, and the launcher from a larger one.
const NOTABLE_SHARE: f64 = 10.0;
const NOTABLE_START: f64 = 30.0;

#[derive(Clone, Debug, Serialize)]
pub struct LosingPart {
    pub part: Kind,
    pub name: String,
    pub location: Option<String>,
    pub caused_by: Option<String>,
    /// Its place is an address, for lack of debug information.
    pub lacks_line: bool,
    /// The timers inside it are not counted.
    pub is_own_time: bool,
    /// It is the time that no timer covers.
    pub is_untimed: bool,
    /// The program also times its whole run.
    pub has_total: bool,
    /// The timers overlap in an unknown way, and this one counts with all that it holds.
    pub has_overlap: bool,
    /// The time that is lost, where that is not the main metric.
    pub metric: Option<String>,
    pub at: Amount,
    pub with: Params,
    /// In percent of the loss.
    pub share: f64,
    pub gain: f64,
}

struct Candidate {
    claim: LosingPart,
    obstacle: Option<Obstacle>,
}

/// `has_cause` says that a finding on the factors has already told what stands against naming any cause.
pub fn findings(dataset: &Dataset, has_cause: bool) -> Vec<Finding> {
    let curves = curves(dataset);
    let mut candidates = Vec::new();
    for curve in losses::distinct(&curves) {
        let along = losses::along(dataset, curve);
        for last in along.chunk_by(|a, b| a.source == b.source).filter_map(<[_]>::last) {
            for is_start in [false, true] {
                let first = last.named.iter().find(|loss| (loss.part.kind == Kind::Start) == is_start);
                let untimed = untimed(last).filter(|_| !is_start);
                candidates
                    .extend(untimed.into_iter().chain(first).find_map(|loss| candidate(dataset, last, loss)));
            }
        }
    }
    // A place in the source tells a developer more than a timer does, and a timer more than the lack of one.
    let merit = |it: &Candidate| {
        (
            it.obstacle.is_none(),
            !it.claim.is_untimed,
            it.claim.lacks_line || it.claim.location.as_ref().is_some_and(|it| it.contains(':')),
        )
    };
    candidates.sort_by(|a, b| merit(b).cmp(&merit(a)).then(b.claim.gain.total_cmp(&a.claim.gain)));
    let (starts, parts): (Vec<_>, Vec<_>) =
        candidates.into_iter().partition(|it| it.claim.part == Kind::Start);
    let part = parts.into_iter().next().filter(|it| it.obstacle.is_none() || !has_cause);
    let finding = |Candidate { claim, obstacle }| {
        let size = claim.gain.ln();
        Finding::new(Claim::Loss(claim), obstacle.map(Decision::withheld_by).unwrap_or_default(), size)
    };
    part.into_iter().chain(starts.into_iter().next()).map(finding).collect()
}

/// The time outside the program's timers, if it is known and loses more than any of them.
fn untimed<'l>(losses: &'l Losses) -> Option<&'l Loss> {
    let is_known = losses.other.part.kind == Kind::Phase && !losses.has_overlap();
    (is_known && losses.named.iter().all(|loss| loss.lost < losses.other.lost)).then_some(&losses.other)
}

fn candidate(dataset: &Dataset, losses: &Losses, loss: &Loss) -> Option<Candidate> {
    let point = losses.member.point;
    let is_start = loss.part.kind == Kind::Start;
    let share = loss.share.filter(|share| *share >= if is_start { NOTABLE_START } else { NOTABLE_SHARE })?;
    let gain = loss.gain.filter(|gain| *gain >= NOTABLE_GAIN)?;
    let is_lost = losses.lost_fraction >= NOTABLE_LOSS
        && losses.member.efficiency().is_none_or(|efficiency| efficiency <= 1.0 - NOTABLE_LOSS);
    // Two runs give so wide an interval that they would say less than one.
    let is_sure = loss.interval.is_some_and(|(low, _)| low > 0.0)
        || losses.runs <= 2 && (1.0 - losses.lost_fraction) * gate::single_run_noise(losses.runs, 1) < 1.0;
    // Time without a CPU goes to whichever part was running.
    let waited = gate::wait_share(point, &losses.metric);
    let obstacle = match point.warnings().iter().any(|warning| warning.code == "oversubscribed") {
        _ if is_start => None,
        true => Some(Obstacle::Condition { condition: "oversubscribed".into() }),
        false => (2.0 * waited >= losses.lost_fraction)
            .then(|| Obstacle::CpuWait { share: waited, at: dataset.coordinates(point) }),
    };
    let claim = LosingPart {
        part: loss.part.kind,
        name: loss.part.name.clone(),
        location: loss.part.telling_location().cloned(),
        caused_by: loss.part.caused_by.clone(),
        lacks_line: loss.part.lacks_line(),
        is_own_time: !loss.part.without.is_empty(),
        is_untimed: std::ptr::eq(loss, &losses.other),
        has_total: losses.has_total,
        has_overlap: losses.has_overlap(),
        metric: Some(losses.metric.clone()).filter(|metric| *metric != dataset.question.metric),
        at: scaling::amount(losses.curve, point),
        with: dataset.swept(&losses.curve.fixed),
        share,
        gain,
    };
    (is_lost && is_sure).then_some(Candidate { claim, obstacle })
}
