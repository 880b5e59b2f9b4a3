//! The study's answer, as values. Each finding has a claim with its figures, and the gate's decision on its advice.
//! `output::findings` puts them into words.
//!
//! A new kind of finding takes a variant of [`Claim`], a function that [`findings`] calls, and its sentence in
//! `output::findings`. If it advises anything, it asks the [`Gate`].

pub mod best;
pub mod build;
pub mod causes;
pub mod cost;
pub mod effects;
pub mod gpus;
pub mod limits;
pub mod losses;
pub mod nodes;
pub mod references;
pub mod scaling;
pub mod search;
pub mod workload;

use serde::Serialize;

use super::gate::{Decision, Gate};
use super::grid::Grid;
use super::views::variants;
use super::{View, history, jobs};
use crate::model::code::Compiled;
use crate::model::dataset::Dataset;
use crate::model::measure::{Better, Labels};
use crate::model::value::Params;

/// There are more only where more have advice, or withhold it.
const MAX_FINDINGS: usize = 5;

#[derive(Clone, Debug)]
pub struct Finding {
    pub claim: Claim,
    pub decision: Decision,
    /// The logarithm of the effect's factor; zero for what is no effect, or not shown to be one.
    pub size: f64,
    /// The view that has the findings for which there was no room after this one.
    pub more: Option<View>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
#[expect(clippy::large_enum_variant, reason = "a study has only a handful of findings")]
pub enum Claim {
    Reference(references::References),
    Node(nodes::Nodes),
    Limit(limits::Limit),
    Scaling(scaling::Scaling),
    Law(scaling::Laws),
    Cost(cost::Costs),
    Tradeoff(cost::Tradeoff),
    Cause(causes::Cause),
    Loss(losses::LosingPart),
    Build(build::PoorBuild),
    Gpu(gpus::WastedGpus),
    Effect(effects::EffectClaim),
    Undecided(effects::Undecided),
    Best(best::BestPoint),
    Workload(workload::Suspect),
    /// The share of the main metric's variance that lies between jobs.
    Jobs {
        metric: String,
        share: f64,
    },
    Change(history::Change),
    History(history::Progress),
    Search(search::Answer),
    SearchProgress(search::Progress),
}

impl Claim {
    /// The kind's stable name, and the view whose rows it rests on.
    pub fn kind(&self) -> (&'static str, View) {
        match self {
            Self::Reference(_) => ("reference", View::References),
            Self::Node(_) => ("node", View::Summary),
            Self::Limit(_) => ("limit", View::Runs),
            Self::Scaling(_) => ("scaling", View::Scaling),
            Self::Law(_) => ("fit", View::Fits),
            Self::Cost(_) => ("cost", View::Scaling),
            Self::Tradeoff(_) => ("tradeoff", View::Tradeoffs),
            Self::Cause(_) => ("cause", View::Efficiency),
            Self::Loss(_) => ("loss", View::Losses),
            Self::Build(_) => ("build", View::Hotspots),
            Self::Gpu(_) => ("gpu", View::Runs),
            Self::Effect(_) | Self::Undecided(_) => ("effect", View::Effects),
            Self::Best(_) => ("best", View::Ranking),
            Self::Workload(_) => ("workload", View::Effects),
            Self::Jobs { .. } => ("jobs", View::Summary),
            Self::Change(_) => ("change", View::Changes),
            Self::History(_) => ("history", View::Commits),
            Self::Search(_) => ("search", View::Search),
            Self::SearchProgress(_) => ("search_note", View::Search),
        }
    }
}

impl Finding {
    /// A finding that advises nothing.
    pub fn plain(claim: Claim) -> Self {
        Self::new(claim, Decision::default(), 0.0)
    }

    pub fn new(claim: Claim, decision: Decision, size: f64) -> Self {
        Self { claim, decision, size, more: None }
    }
}

/// The metric that a claim is about.
#[derive(Clone, Debug, Serialize)]
pub struct Measured {
    pub metric: String,
    pub labels: Labels,
    pub unit: Option<String>,
    pub better: Better,
}

impl Measured {
    pub fn new(metric: &str, labels: &Labels, unit: Option<&str>, better: Better) -> Self {
        Self { metric: metric.to_owned(), labels: labels.clone(), unit: unit.map(str::to_owned), better }
    }
}

/// What a study is about comes first, then its largest effects, and then what else the reader should know.
pub fn findings(dataset: &Dataset) -> Vec<Finding> {
    if dataset.question.kind.is_search() {
        return search::findings(dataset);
    }
    if dataset.question.kind.tracked().is_some() {
        let changes = history::changes(dataset);
        let progress = history::progress(dataset, &changes).map(Claim::History);
        return changes.into_iter().map(Claim::Change).chain(progress).map(Finding::plain).collect();
    }
    let mut all = Vec::from_iter(references::finding(dataset).into_iter().chain(nodes::finding(dataset)));
    all.extend(limits::findings(dataset));
    let dataset = &*limits::sound(dataset);
    let gate = Gate::new(dataset);
    let suspects = workload::suspects(dataset);
    let grid = Grid::new(dataset);
    let variants = variants::decisive(dataset);
    let mut found = effects::findings(dataset, &gate, &grid, &variants, &suspects);
    // With one alternative, its effect already says which point is best.
    let has_several_effects = variants.effects.len() > 1;
    // A ranking of many points needs the memory that their comparisons took.
    drop(variants);
    // Each later finding starts from the advice of the earlier ones, and so cannot contradict it.
    let curves = scaling::findings(dataset, &gate, &advised(&found));
    found.splice(0..0, curves.found);
    let profiled = limits::fully_profiled(dataset);
    let causes = causes::findings(&profiled);
    let losses = losses::findings(&profiled, !causes.is_empty());
    found.extend(causes.into_iter().chain(losses));
    found.sort_by(|a, b| b.size.total_cmp(&a.size));
    let mut closing = Vec::new();
    if has_several_effects || found.is_empty() {
        closing.extend(best::finding(dataset, &gate, &suspects, &found, &curves.slower));
    }
    closing.extend(build::finding(dataset, Compiled::Unoptimised));
    closing.extend(gpus::findings(dataset));
    closing.extend(cost::tradeoffs(dataset, &gate));
    closing.extend(workload::findings(suspects));
    closing.extend(
        jobs::share_between_jobs(dataset)
            .map(|share| Finding::plain(Claim::Jobs { metric: dataset.question.metric.clone(), share })),
    );
    all.extend(shortened(found, MAX_FINDINGS.saturating_sub(all.len() + closing.len()).max(1)));
    all.extend(closing);
    all.extend(build::finding(dataset, Compiled::Generic).filter(|_| all.len() < MAX_FINDINGS));
    all.extend(curves.cost.filter(|_| all.len() < MAX_FINDINGS));
    all.extend(curves.law.filter(|_| all.len() < MAX_FINDINGS));
    all.iter_mut().for_each(|finding| finding.decision.is_of_imported_runs = dataset.imported_from.is_some());
    all
}

/// All that these findings advise. A finding that holds only for some points has those among its parameters.
fn advised(findings: &[Finding]) -> Params {
    let mut all = Params::new();
    for (name, value) in findings.iter().flat_map(|finding| finding.decision.advice.iter().flatten()) {
        all.entry(name.clone()).or_insert_with(|| value.clone());
    }
    all
}

/// Keeps each finding that gives or withholds advice, and as many of the first others as there is room for.
/// A second finding of one kind gives way to the first of another.
fn shortened(found: Vec<Finding>, room: usize) -> Vec<Finding> {
    let mut optional = Vec::from_iter((0..found.len()).filter(|place| found[*place].decision.is_empty()));
    let spare = room.saturating_sub(found.len() - optional.len());
    let kind = |place: usize| found[place].claim.kind().0;
    optional.sort_by_cached_key(|place| (0..*place).any(|earlier| kind(earlier) == kind(*place)));
    let mut has_room = vec![true; found.len()];
    optional.into_iter().skip(spare).for_each(|place| has_room[place] = false);
    let mut has_room = has_room.into_iter();
    let (mut kept, rest): (Vec<_>, Vec<_>) = found.into_iter().partition(|_| has_room.next() == Some(true));
    if let Some((last, next)) = kept.last_mut().zip(rest.first()) {
        last.more = Some(next.claim.kind().1);
    }
    kept
}
