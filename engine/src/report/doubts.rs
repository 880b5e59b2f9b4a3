//! What casts doubt on the points of one figure, in few enough words to travel with it.

use indexmap::{IndexMap, IndexSet};

use crate::analysis::series::ValueKey;
use crate::analysis::views::scaling::Curve;
use crate::analysis::views::variants::Variant;
use crate::analysis::{search, words};
use crate::model::dataset::{Dataset, Point};
use crate::model::state::State;
use crate::model::value::{Params, describe};

/// Longer names of points give way to a count.
const LONGEST_PLACE: usize = 60;

/// The points that a figure rests on.
#[derive(Clone)]
pub struct Scope<'a> {
    /// What all of the figure's data has in common.
    pub shared: &'a Params,
    /// An axis along which the figure has ratios, whose baselines it rests on without drawing them.
    against: Option<&'a str>,
    /// The codes of the warnings about those ratios, which no single point has.
    of_ratios: IndexSet<String>,
}

impl<'a> From<&'a Params> for Scope<'a> {
    fn from(shared: &'a Params) -> Self {
        Self { shared, against: None, of_ratios: IndexSet::new() }
    }
}

impl<'a> Scope<'a> {
    pub fn warned(shared: &'a Params, codes: impl IntoIterator<Item = String>) -> Self {
        Self { of_ratios: codes.into_iter().collect(), ..shared.into() }
    }

    pub fn of_curves<'c>(shared: &'a Params, curves: impl IntoIterator<Item = &'c Curve<'c>>) -> Self {
        let warnings = |curve: &'c Curve| curve.points.iter().flat_map(|member| curve.warnings(member));
        Self::warned(shared, curves.into_iter().flat_map(warnings).map(|warning| warning.code))
    }

    /// The variants are all along one axis.
    pub fn of_variants(shared: &'a Params, variants: &[&'a Variant]) -> Self {
        let codes = variants.iter().flat_map(|variant| variant.warnings()).map(|warning| warning.code);
        Self { against: variants.first().map(|first| &*first.axis.name), ..Self::warned(shared, codes) }
    }
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Doubt {
    NoResult,
    SomeFailed,
    Unfinished,
    Skipped,
    Warning(String),
    Excluded,
    OneRun,
}

pub struct Doubts<'a> {
    dataset: &'a Dataset,
    /// Only a search's fresh runs give figures, so these stand in for its dataset.
    confirmed: Option<Dataset>,
    /// The indices of the points that each doubt concerns.
    points: IndexMap<Doubt, Vec<usize>>,
}

fn of_point(point: &Point) -> IndexSet<Doubt> {
    let mut doubts = IndexSet::new();
    for run in &point.runs {
        doubts.extend(match run.outcome.state {
            State::Succeeded => run.is_excluded.then_some(Doubt::Excluded),
            State::Skipped => Some(Doubt::Skipped),
            state if !state.is_failure() => Some(Doubt::Unfinished),
            _ if point.has_result() => Some(Doubt::SomeFailed),
            _ => Some(Doubt::NoResult),
        });
        let warnings = run.warnings.iter().filter(|_| !run.is_excluded);
        doubts.extend(warnings.map(|warning| Doubt::Warning(warning.code.clone())));
    }
    doubts.extend((point.samples().count() == 1).then_some(Doubt::OneRun));
    doubts
}

impl<'a> Doubts<'a> {
    pub fn of(dataset: &'a Dataset) -> Self {
        let confirmed = dataset.question.kind.is_search().then(|| search::confirmed(dataset));
        let mut points: IndexMap<Doubt, Vec<usize>> = IndexMap::new();
        for (index, point) in confirmed.as_ref().unwrap_or(dataset).current() {
            of_point(point).into_iter().for_each(|doubt| points.entry(doubt).or_default().push(index));
        }
        points.sort_keys();
        Self { dataset, confirmed, points }
    }

    /// Leaves out the number of runs and the excluded ones, for a caption that gives both anyway.
    pub fn beyond_counts(mut self) -> Self {
        self.points.retain(|doubt, _| !matches!(doubt, Doubt::Excluded | Doubt::OneRun));
        self
    }

    /// Gives a phrase for each place, such as `noisy, skewed at threads=4`, with the missing results first.
    pub fn phrases(&self, scope: &Scope) -> Vec<String> {
        let dataset = self.confirmed.as_ref().unwrap_or(self.dataset);
        let mut held = dataset.swept(scope.shared);
        held.retain(|name, _| Some(&**name) != scope.against);
        let is_in_scope = |point: &&Point| {
            held.iter().all(|(name, value)| point.params.get(name).map(ValueKey) == Some(ValueKey(value)))
        };
        let found = self.points.iter().filter_map(|(doubt, indices)| {
            let mut points = indices.iter().map(|&index| &dataset.points[index]).filter(is_in_scope);
            let mut own = dataset.coordinates(points.next()?);
            own.retain(|name, _| !held.contains_key(name));
            let place = match (describe(&own), points.count()) {
                (name, 0) if name.is_empty() => name,
                (name, 0) if name.len() <= LONGEST_PLACE => format!(" at {name}"),
                (_, others) => format!(" at {}", words::count(others + 1, "point")),
            };
            let what = match doubt {
                Doubt::NoResult => "no result",
                Doubt::SomeFailed => "some runs failed",
                Doubt::Unfinished => "runs unfinished",
                Doubt::Skipped => "runs skipped",
                Doubt::Warning(code) => code,
                Doubt::Excluded => "runs excluded",
                Doubt::OneRun => "only one run",
            };
            Some((place, what))
        });
        let mut by_place: IndexMap<String, Vec<&str>> = IndexMap::new();
        found.for_each(|(place, what)| by_place.entry(place).or_default().push(what));
        let phrases = by_place.into_iter().map(|(place, all)| all.join(", ") + &place);
        phrases.chain(scope.of_ratios.iter().cloned()).collect()
    }
}

/// Gives nothing where there is no doubt.
pub fn sentence(phrases: &[String]) -> Option<String> {
    (!phrases.is_empty()).then(|| format!("Doubts: {}.", phrases.join("; ")))
}
