//! Which point of campaign A goes with which of B.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::{HARDWARE, Side};
use crate::analysis::series::{Series, ValueKey};
use crate::analysis::words;
use crate::error::{Error, Result};
use crate::model::dataset::{Dataset, Point, Run, states};
use crate::model::measure::Labels;
use crate::model::sharing::Shared;
use crate::model::state::State;
use crate::model::value::Params;

#[derive(Clone, Debug)]
pub enum Place {
    Point(Shared<Params>),
    Case(Arc<str>),
}

impl Place {
    pub fn of(point: &Point) -> Self {
        Self::Point(point.params.clone())
    }
}

/// A point whose runs fail in B, and did not in A.
#[derive(Clone, Debug)]
pub struct Failing {
    pub place: Place,
    /// The states of B's runs.
    pub states: BTreeMap<State, usize>,
}

impl Failing {
    pub fn of(point: &Point) -> Self {
        Self { place: Place::of(point), states: states([point]) }
    }
}

#[derive(Clone, Debug)]
pub struct Unmatched {
    pub place: Place,
    pub gap: Gap,
}

/// Why something is not compared, or only in part.
#[derive(Clone, Debug)]
pub enum Gap {
    OnlyIn(Side),
    /// Ignored parameters make several points of one campaign the same.
    Ambiguous,
    NoResult(Side),
    /// `exclude` leaves out every successful run.
    Excluded(Side),
    /// B's runs, some of which have yet to end by themselves.
    Unfinished(BTreeMap<State, usize>),
    /// B's runs, which fail where A has no result, or more often than A's.
    Fails(BTreeMap<State, usize>),
    /// The deciding metrics that only one side has.
    Metrics(Vec<(Side, Metric)>),
}

impl Gap {
    /// What A has no result for cannot have regressed.
    pub fn could_hide_a_regression(&self) -> bool {
        match self {
            Self::OnlyIn(side) => *side == Side::A,
            Self::NoResult(side) | Self::Excluded(side) => *side == Side::B,
            Self::Metrics(lone) => lone.iter().any(|(side, _)| *side == Side::A),
            Self::Ambiguous | Self::Unfinished(_) | Self::Fails(_) => true,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Metric {
    pub name: String,
    pub labels: Labels,
    pub unit: Option<String>,
}

impl Metric {
    pub fn of(series: &Series) -> Self {
        Self {
            name: series.metric.to_owned(),
            labels: series.labels.clone(),
            unit: series.unit.map(str::to_owned),
        }
    }
}

/// In each pair, A's point comes before B's.
#[derive(Default)]
pub struct Matched<'a> {
    /// The pairs in which both points have results.
    pub pairs: Vec<(&'a Point, &'a Point)>,
    /// The pairs in which A has a result and B has failed runs, while A has none or B has no other.
    pub failing: Vec<(&'a Point, &'a Point)>,
    pub unmatched: Vec<Unmatched>,
}

fn parameters(dataset: &Dataset) -> BTreeSet<&Arc<str>> {
    dataset.current().flat_map(|(_, point)| point.params.keys()).collect()
}

/// A parameter that only one campaign has is ignored, unless it is needed to tell that campaign's points apart.
fn matching_parameters<'a>(a: &'a Dataset, b: &'a Dataset, ignored: &[String]) -> BTreeSet<&'a Arc<str>> {
    let mut names = &parameters(a) & &parameters(b);
    names.extend(a.axes.iter().chain(&b.axes).filter(|axis| axis.values.len() > 1).map(|axis| &axis.name));
    names.retain(|name| !ignored.iter().any(|other| **other == ***name));
    names
}

/// Refuses a name that neither campaign has, and names without which two points of one campaign are the same.
pub fn check_ignored(a: &Dataset, b: &Dataset, ignored: &[String]) -> Result<()> {
    let known = &parameters(a) | &parameters(b);
    let is_known = |name: &str| name == HARDWARE || known.iter().any(|other| ***other == *name);
    if let Some(name) = ignored.iter().find(|name| !is_known(name)) {
        return Err(Error::unknown("parameter", name, known));
    }
    if ignored.is_empty() {
        return Ok(());
    }
    let names = matching_parameters(a, b, ignored);
    for (side, dataset) in [("A", a), ("B", b)] {
        let mut seen = HashMap::new();
        for (_, point) in dataset.current() {
            if let Some(twin) = seen.insert(key(point, &names), point) {
                let [twin, point] = [twin, point].map(|point| words::point(dataset, point));
                let message = format!(
                    "without {}, {twin} and {point} are the same point in {side}",
                    ignored.join(" and ")
                );
                return Err(
                    Error::input(words::printable(&message)).help("ignore only what differs between A and B")
                );
            }
        }
    }
    Ok(())
}

/// The parameters of which the two campaigns share no value, so that no points can match.
pub fn never_equal(a: &Dataset, b: &Dataset, ignored: &[String]) -> Vec<String> {
    fn values<'a>(dataset: &'a Dataset, name: &str) -> HashSet<Option<ValueKey<'a>>> {
        dataset.current().map(|(_, point)| point.params.get(name).map(ValueKey)).collect()
    }
    let names = matching_parameters(a, b, ignored).into_iter();
    names.filter(|name| values(a, name).is_disjoint(&values(b, name))).map(|name| name.to_string()).collect()
}

fn key<'a>(point: &'a Point, names: &BTreeSet<&Arc<str>>) -> Vec<Option<ValueKey<'a>>> {
    names.iter().map(|name| point.params.get(*name).map(ValueKey)).collect()
}

pub fn match_points<'a>(a: &'a Dataset, b: &'a Dataset, ignored: &[String]) -> Matched<'a> {
    let names = matching_parameters(a, b, ignored);
    let key = |point: &'a Point| key(point, &names);
    // Several ignored parameters together can make two points of one campaign the same, and then neither has a partner.
    let mut ambiguous = HashSet::new();
    for dataset in [a, b] {
        let mut seen = HashSet::new();
        ambiguous.extend(dataset.current().filter_map(|(_, point)| seen.replace(key(point))));
    }
    let mut waiting: HashMap<_, _> = a.current().map(|(_, point)| (key(point), point)).collect();
    let mut matched = Matched::default();
    let [fails_in_a, fails_in_b] = [a, b].map(failure_test);
    for (_, new) in b.current() {
        let key = key(new);
        let old = waiting.remove(&key);
        let failed = new.runs.iter().filter(|run| fails_in_b(run)).count();
        let failed_before = old.map_or(0, |old| old.runs.iter().filter(|run| fails_in_a(run)).count());
        let fails_more = failed * old.map_or(1, |old| old.runs.len()) > failed_before * new.runs.len();
        let has_succeeded = new.has_result() || new.excluded() > 0;
        let is_unfinished =
            new.runs.iter().any(|run| run.outcome.state != State::Succeeded && !fails_in_b(run));
        let gap = match old {
            _ if ambiguous.contains(&key) => Some(Gap::Ambiguous),
            Some(old) if old.has_result() => {
                matched.pairs.extend(new.has_result().then_some((old, new)));
                if failed > 0 && (failed_before == 0 || !has_succeeded) {
                    matched.failing.push((old, new));
                    None
                } else if !new.has_result() {
                    Some(lack(new, Side::B))
                } else if fails_more {
                    Some(Gap::Fails(states([new])))
                } else {
                    is_unfinished.then(|| Gap::Unfinished(states([new])))
                }
            }
            _ if fails_more => Some(Gap::Fails(states([new]))),
            Some(old) => Some(lack(old, Side::A)),
            None => Some(Gap::OnlyIn(Side::B)),
        };
        matched.unmatched.extend(gap.map(|gap| Unmatched { place: Place::of(new), gap }));
    }
    for (_, old) in a.current().filter(|(_, point)| waiting.contains_key(&key(point))) {
        let gap = if old.has_result() { Gap::OnlyIn(Side::A) } else { lack(old, Side::A) };
        matched.unmatched.push(Unmatched { place: Place::of(old), gap });
    }
    matched
}

/// Tells the runs that failed through the program or its build from those that were cancelled or lost.
fn failure_test(dataset: &Dataset) -> impl Fn(&Run) -> bool + use<> {
    let is_own =
        |state| matches!(state, State::Failed | State::Invalid | State::TimedOut | State::OutOfMemory);
    let mut steps = dataset.builds.iter().chain(dataset.prepared.iter().map(|(_, step)| step));
    let has_failed_step = steps.any(|step| is_own(step.outcome.state));
    move |run| is_own(run.outcome.state) || (run.outcome.state == State::Blocked && has_failed_step)
}

fn lack(point: &Point, side: Side) -> Gap {
    if point.excluded() > 0 { Gap::Excluded(side) } else { Gap::NoResult(side) }
}
