//! Shares many series out among charts, so that each chart compares like with like and stays legible.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::chart::STYLES;
use crate::analysis::grid::Grid;
use crate::analysis::series::ValueKey;
use crate::analysis::sweeps;
use crate::model::dataset::{Axis, Dataset};
use crate::model::measure::Labels;
use crate::model::value::{Params, Value, describe};

/// The series of one chart.
pub struct Facet<T> {
    /// What its members have in common.
    pub shared: Params,
    pub members: Vec<FacetMember<T>>,
}

pub struct FacetMember<T> {
    /// What tells it from the others; empty if nothing has to.
    pub name: String,
    /// A name has the same style in every facet, where there are enough styles.
    pub style: usize,
    pub params: Params,
    pub item: T,
}

/// Splits on the first parameters until the last ones give no more series than there are styles. `alternatives` count
/// as the last, so that they are drawn together.
pub fn split<T>(items: Vec<(Params, T)>, alternatives: &[Arc<str>]) -> Vec<Facet<T>> {
    let mut names = varying(items.iter().map(|(params, _)| params));
    names.sort_by_key(|name| alternatives.iter().position(|other| other == name));
    let grouped_by = |held: usize| {
        let mut groups: IndexMap<Vec<_>, Vec<usize>> = IndexMap::new();
        for (index, (params, _)) in items.iter().enumerate() {
            let key = names[..held].iter().map(|name| params.get(name).map(ValueKey));
            groups.entry(key.collect()).or_default().push(index);
        }
        (held, Vec::from_iter(groups.into_values()))
    };
    let last = names.len().saturating_sub(1);
    let fits = |(_, groups): &(usize, Vec<Vec<usize>>)| groups.iter().all(|group| group.len() <= STYLES);
    let (held, groups) = (0..last).map(grouped_by).find(fits).unwrap_or_else(|| grouped_by(last));
    let name = |params: &Params| describe(params.iter().filter(|(name, _)| names[held..].contains(name)));
    let all: IndexSet<String> = items.iter().map(|(params, _)| name(params)).collect();
    let mut items: Vec<_> = items.into_iter().map(Some).collect();
    let facets = groups.iter().flat_map(|group| group.chunks(STYLES)).map(|indices| {
        let taken = indices.iter().filter_map(|&index| items[index].take());
        let members = Vec::from_iter(taken.enumerate().map(|(place, (params, item))| {
            let name = name(&params);
            let style = if all.len() <= STYLES { all.get_index_of(&name).unwrap_or(place) } else { place };
            FacetMember { name, style, params, item }
        }));
        Facet { shared: shared(members.iter().map(|member| &member.params)), members }
    });
    facets.collect()
}

/// The axes whose values a user chooses between, as compilers and settings are, and layouts and problem sizes are not.
/// Those of the build come last, since they are what a study most often is about.
pub fn alternatives(dataset: &Dataset) -> Vec<Arc<str>> {
    let layouts = sweeps::layout_axes(dataset, &Grid::new(dataset));
    let is_alternative = |(index, axis): &(usize, &Axis)| {
        let name = axis.name.to_string();
        !layouts.contains(index)
            && !dataset.question.workload.contains(&name)
            && dataset.question.over != Some(name)
    };
    let mut axes =
        Vec::from_iter(dataset.axes.iter().enumerate().filter(is_alternative).map(|(_, axis)| axis));
    let is_built = |axis: &Axis| dataset.builds.iter().any(|build| build.params.contains_key(&axis.name));
    axes.sort_by_key(|axis| (axis.values.iter().any(|value| value.as_number().is_none()), is_built(axis)));
    axes.into_iter().map(|axis| axis.name.clone()).collect()
}

/// The parameters that have the same value in all.
pub fn shared<'p>(mut all: impl Iterator<Item = &'p Params>) -> Params {
    let mut shared = all.next().cloned().unwrap_or_default();
    all.for_each(|params| shared.retain(|name, value| params.get(name) == Some(value)));
    shared
}

/// The names of the parameters that differ, or that only some have.
pub fn varying<'p>(all: impl Iterator<Item = &'p Params> + Clone) -> Vec<Arc<str>> {
    let shared = shared(all.clone());
    let names: IndexSet<_> = all.flat_map(Params::keys).filter(|name| !shared.contains_key(*name)).collect();
    names.into_iter().cloned().collect()
}

/// Sets of parameters as the rows of a chart.
pub struct RowNames {
    pub shared: Params,
    /// The parameters that tell the rows apart.
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

pub fn named(all: &[Params]) -> RowNames {
    let names = varying(all.iter());
    let row = |params: &Params| {
        names.iter().map(|name| params.get(name).map(Value::shown).unwrap_or_default()).collect()
    };
    RowNames {
        shared: shared(all.iter()),
        headings: names.iter().map(ToString::to_string).collect(),
        rows: all.iter().map(row).collect(),
    }
}

/// Puts labels before parameters, so that charts are split on them first. A label that has the name of an axis
/// becomes `labels.NAME`.
pub fn labelled(labels: &Labels, params: Params, dataset: &Dataset) -> Params {
    let name = |name: &String| {
        let is_taken = dataset.axes.iter().any(|axis| *axis.name == **name);
        if is_taken { format!("labels.{name}").into() } else { name.as_str().into() }
    };
    labels.iter().map(|(label, value)| (name(label), value.clone())).chain(params).collect()
}
