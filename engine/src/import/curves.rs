//! A curve joins points that differ in one axis. This finds the parameters that are no axes, and those that are in a curve's way.

use std::cmp::{Ordering, Reverse};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexSet;

use super::Importer;
use super::roles::PARAMETER;
use crate::analysis::names::is_resource_name;
use crate::analysis::series::ValueKey;
use crate::error::{Error, Result};
use crate::model::dataset::Axis;
use crate::plan::matrix::look_up;
use crate::plan::shape::{SHAPE_NAMES, TOTAL_GPUS};
use crate::store::imported::GPUS_PER_NODE;
use crate::store::imported::ImportedRun;

/// Of counts that follow from each other, the last in this list stays an axis.
const KEPT_LONGEST: [&str; 8] =
    ["total_gpus", GPUS_PER_NODE, "gpus", "cores", "nodes", "ranks_per_node", "threads", "ranks"];

fn values<'a>(run: &'a ImportedRun, names: &[&str]) -> Vec<Option<ValueKey<'a>>> {
    names.iter().map(|name| run.params.get(*name).map(ValueKey)).collect()
}

fn distinct(runs: &[&ImportedRun], names: &[&str]) -> usize {
    HashSet::<Vec<_>>::from_iter(runs.iter().map(|run| values(run, names))).len()
}

/// Whether runs that agree in `basis` also agree in `name`.
fn follows(runs: &[&ImportedRun], name: &str, basis: &[&str]) -> bool {
    distinct(runs, basis) == distinct(runs, &[basis, &[name][..]].concat())
}

pub fn number(run: &ImportedRun, name: &str) -> Option<f64> {
    look_up(&run.params, &run.shape, name)?.as_number()
}

fn one_of_each_point(runs: &[ImportedRun]) -> Vec<&ImportedRun> {
    let mut seen = HashSet::new();
    runs.iter().filter(|run| seen.insert(Vec::from_iter(run.params.values().map(ValueKey)))).collect()
}

/// Whether `name` rises at every step of `size`, or falls at every one, among the runs that agree in `held`.
fn moves_with(runs: &[&ImportedRun], name: &str, size: &str, held: &[&str]) -> bool {
    let mut lines: HashMap<_, Vec<(f64, f64)>> = HashMap::new();
    for run in runs {
        let Some(step) = number(run, size).zip(number(run, name)) else { return false };
        lines.entry(values(run, held)).or_default().push(step);
    }
    let mut directions = HashSet::new();
    for steps in lines.values_mut() {
        steps.sort_by(|a, b| a.0.total_cmp(&b.0));
        steps.dedup();
        directions.extend(steps.windows(2).map(|pair| {
            if pair[0].0 == pair[1].0 { Ordering::Equal } else { pair[0].1.total_cmp(&pair[1].1) }
        }));
    }
    directions.len() == 1 && !directions.contains(&Ordering::Equal)
}

/// Whether each run's text has its size in it, as `./solver -t 4` has, and is otherwise the same.
fn spells_out(runs: &[&ImportedRun], name: &str, size: &str, held: &[&str]) -> bool {
    let mut rests = HashMap::new();
    runs.iter().all(|run| {
        let text = run.params[name].to_string();
        let rest = text.replace(|letter: char| letter.is_ascii_digit(), "");
        let mut numbers =
            text.split(|letter: char| !letter.is_ascii_digit()).filter_map(|it| it.parse::<f64>().ok());
        numbers.any(|it| Some(it) == number(run, size))
            && *rests.entry(values(run, held)).or_insert_with(|| rest.clone()) == rest
    })
}

impl Importer<'_> {
    pub(super) fn over(&self) -> Option<&str> {
        self.study.analyze.over.as_ref().map(|named| named.name.as_str())
    }

    fn is_size(&self, name: &str) -> bool {
        SHAPE_NAMES.contains(&name)
            || name == GPUS_PER_NODE
            || is_resource_name(name)
            || self.over() == Some(name)
    }

    /// Whether the user has asked for this parameter as an axis.
    fn is_wanted(&self, name: &str) -> bool {
        self.axis(name).is_some()
            || self.over() == Some(name)
            || self.study.analyze.workload.iter().any(|named| named.name == name)
            || self.role_given(name) == Some(PARAMETER)
    }

    fn is_follower(&self, runs: &[&ImportedRun], name: &str, others: &[&str]) -> bool {
        let (sizes, settings): (Vec<&str>, Vec<&str>) = others.iter().partition(|other| self.is_size(other));
        let is_derived =
            self.study.steps().flat_map(|step| step.parameters()).any(|(other, _)| **other == *name);
        if !follows(runs, name, others) {
            return false;
        }
        if is_derived || SHAPE_NAMES.contains(&name) && name != "gpus" {
            return is_derived || follows(runs, name, &sizes);
        }
        // Anything else that changes with a size makes another problem, unless it does so at every step, as the size
        // of a weak-scaling study does.
        let is_of = |size: &&str| {
            moves_with(runs, name, size, &settings)
                // The GPUs on a node rise until it is full, and then the nodes do.
                || ["gpus", GPUS_PER_NODE].contains(&name) && moves_with(runs, TOTAL_GPUS, size, &settings)
                || runs[0].params[name].as_number().is_none() && spells_out(runs, name, size, &settings)
        };
        sizes.iter().chain(&["cores"]).any(is_of)
            || !self.is_size(name) && settings.iter().any(|setting| follows(runs, name, &[*setting]))
    }

    /// Takes those out of `names` that only follow from the others, as `nodes` does from the ranks.
    pub(super) fn take_followers(
        &self,
        names: &mut IndexSet<Arc<str>>,
        runs: &[ImportedRun],
    ) -> Vec<Arc<str>> {
        let runs = one_of_each_point(runs);
        let mut varying =
            Vec::from_iter(names.iter().rev().filter(|name| distinct(&runs, &[&***name]) > 1).cloned());
        let mut candidates = Vec::from_iter(varying.iter().filter(|name| !self.is_wanted(name)).cloned());
        // Of two that follow from each other, the one with fewer values, or else the earlier, is the one that was set.
        candidates.sort_by_cached_key(|name| {
            let rank = KEPT_LONGEST.iter().position(|count| **count == **name);
            (rank, self.is_size(name), Reverse(distinct(&runs, &[&**name])))
        });
        candidates.retain(|name| {
            let others = Vec::from_iter(varying.iter().filter(|other| *other != name).map(|other| &**other));
            let is_follower = self.is_follower(&runs, name, &others);
            varying.retain(|other| !is_follower || other != name);
            is_follower && names.shift_remove(name)
        });
        candidates
    }

    /// Refuses where `over` cannot give its curve. Without `over`, returns a sentence if the sizes give none.
    pub(super) fn check_curves(&self, axes: &[Axis], runs: &[ImportedRun]) -> Result<Option<String>> {
        let runs = one_of_each_point(runs);
        let swept = Vec::from_iter(axes.iter().filter(|axis| axis.values.len() > 1).map(|axis| &*axis.name));
        let along = Vec::from_iter(swept.iter().copied().filter(|name| match self.over() {
            Some("cores") | None => self.is_size(name),
            Some(over) => *name == over,
        }));
        if along.is_empty() {
            let has_one_size = runs.iter().all(|run| run.shape == runs[0].shape);
            return Ok((self.over().is_none() && has_one_size && runs.len() > 1).then(|| {
                "There is no scaling curve. Say which column is the size, as in --column procs=ranks, or set `over` in [analyze].".to_owned()
            }));
        }
        let held = Vec::from_iter(swept.iter().copied().filter(|name| !along.contains(name)));
        let has_curve = distinct(&runs, &held) < runs.len();
        let mut suspects = Vec::from_iter(held.iter().copied().filter(|name| !self.is_wanted(name)));
        suspects.sort_by_cached_key(|name| Reverse(distinct(&runs, &[*name])));
        let in_the_way = suspects.into_iter().find(|name| !has_curve || follows(&runs, name, &along));
        let Some(name) = in_the_way else { return Ok(None) };
        let why = format!("`{name}` changes along with {}", along.join(" and "));
        let remedy = format!(
            "give --column {name}=note if it only describes the runs, or --column {name}=param if each of its values has its own curve"
        );
        match &self.study.analyze.over {
            Some(over) => Err(Error::input(format!("{why}, so the runs make no single curve"))
                .at(&over.place)
                .help(remedy)),
            None if has_curve => Ok(None),
            None => Ok(Some(format!("There is no scaling curve, since {why}: {remedy}."))),
        }
    }
}
