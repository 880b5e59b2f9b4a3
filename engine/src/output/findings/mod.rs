//! Puts findings into words. A sentence gives its conclusion first, and a doubt takes the conclusion's place.

pub(super) mod advice;
mod causes;
pub mod cost;
mod effects;
mod gpus;
pub(super) mod history;
mod losses;
mod scaling;
mod search;
mod study;

use crate::analysis;
use crate::analysis::columns::{Record, columns};
use crate::analysis::findings::{Claim, Finding, Measured};
use crate::analysis::gate::{Obstacle, Place};
use crate::analysis::table::{Row, ViewTable};
use crate::analysis::words::{self, Wording};
use crate::model::dataset::Dataset;
use crate::model::value::{Params, describe};

pub fn sentence(finding: &Finding) -> String {
    let decision = &finding.decision;
    let mut text = match &finding.claim {
        Claim::Reference(claim) => study::references(claim),
        Claim::Node(claim) => study::nodes(claim, decision),
        Claim::Limit(claim) => study::limit(claim),
        Claim::Scaling(claim) => scaling::curve(claim, decision),
        Claim::Law(claim) => scaling::laws(claim),
        Claim::Cost(claim) => cost::costs(claim),
        Claim::Tradeoff(claim) => cost::tradeoff(claim, decision),
        Claim::Cause(claim) => causes::cause(claim, decision),
        Claim::Loss(claim) => losses::loss(claim, decision),
        Claim::Build(claim) => losses::build(claim),
        Claim::Gpu(claim) => gpus::waste(claim),
        Claim::Effect(claim) => effects::effect(claim, decision),
        Claim::Undecided(claim) => effects::undecided(claim),
        Claim::Best(claim) => effects::best(claim, decision),
        Claim::Workload(claim) => study::workload(claim),
        Claim::Jobs { metric, share } => study::jobs(metric, *share),
        Claim::Change(claim) => history::change(claim),
        Claim::History(claim) => history::progress(claim),
        Claim::Search(claim) => search::answer(claim, decision),
        Claim::SearchProgress(claim) => search::progress(claim),
    };
    if let Some(view) = finding.more.and_then(|view| clap::ValueEnum::to_possible_value(&view)) {
        text += &format!(" `--view {}` has more.", view.get_name());
    }
    words::printable(&text)
}

/// A dataset's findings, in words.
pub fn sentences(dataset: &Dataset) -> Vec<String> {
    analysis::findings(dataset).iter().map(sentence).collect()
}

columns!(Finding, |finding| {
    "kind", PLAIN => finding.claim.kind().0;
    "text", PLAIN => sentence(finding);
    "advice", DETAIL => &finding.decision.advice;
    "withheld", DETAIL => Vec::from_iter(finding.decision.withheld.iter().map(Obstacle::code));
    "figures", DETAIL => &finding.claim;
    "obstacles", DETAIL => &finding.decision.withheld;
});

pub fn table(dataset: &Dataset) -> ViewTable {
    let rows = analysis::findings(dataset).into_iter().map(|finding| Row::default().with(&finding));
    ViewTable::new("findings", Finding::COLUMNS, rows.collect())
        .or_note("No findings: they take results at two points, or a reference.")
}

impl Measured {
    fn wording(&self) -> Wording {
        Wording::of(&self.metric, self.unit.as_deref(), self.better)
    }

    fn quantity(&self, value: f64) -> String {
        words::quantity(value, self.unit.as_deref())
    }

    /// The metric with its labels.
    fn name(&self) -> String {
        words::series(&self.metric, &self.labels)
    }
}

/// Gives ` with a=1 b=2`, or nothing for no parameters.
fn with(params: &Params) -> String {
    if params.is_empty() { String::new() } else { format!(" with {}", describe(params)) }
}

fn point(params: &Params) -> String {
    if params.is_empty() { "the only point".to_owned() } else { describe(params) }
}

/// Gives ` at size 4 MiB with threads=2`.
fn place(place: &Place) -> String {
    let size = place.size.map(|size| format!(" at size {}", words::bytes(size)));
    size.unwrap_or_default() + &with(&place.params)
}
