//! Which point of campaign A goes with which of B.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::analysis::series::ValueKey;
use crate::analysis::words;
use crate::error::{Error, Result};
use crate::model::dataset::{Dataset, Point};
use crate::model::value::describe;

pub fn line(point: &Point, why: &str) -> String {
    match describe(&point.params) {
        name if name.is_empty() => format!("the only point: {why}"),
        name => format!("{name}: {why}"),
    }
}

/// In each pair, A's point comes before B's.
pub struct Matched<'a> {
    /// The pairs in which both points have results.
    pub pairs: Vec<(&'a Point, &'a Point)>,
    /// The pairs in which A has a result, and B has failed runs and no successful one.
    pub failing: Vec<(&'a Point, &'a Point)>,
    /// A line for each other point, which says why it is not compared.
    pub unmatched: Vec<String>,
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
    if let Some(name) = ignored.iter().find(|name| !known.iter().any(|other| ***other == ***name)) {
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
                    Error::input(words::harmless(&message)).help("ignore only what differs between A and B")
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
    let (mut pairs, mut failing, mut unmatched) = (Vec::new(), Vec::new(), Vec::new());
    for (_, new) in b.current() {
        let has_succeeded = new.has_result() || new.excluded() > 0;
        let fails = !has_succeeded && new.runs.iter().any(|run| run.outcome.state.is_failure());
        let key = key(new);
        match waiting.remove(&key) {
            _ if ambiguous.contains(&key) => {
                unmatched.push(line(new, "several points of one campaign match it"));
            }
            None => unmatched.push(line(new, "only in B")),
            Some(old) if fails && old.has_result() => failing.push((old, new)),
            Some(_) if !new.has_result() => unmatched.push(line(new, &format!("{} in B", lack(new)))),
            Some(old) if !old.has_result() => unmatched.push(line(new, &format!("{} in A", lack(old)))),
            Some(old) => pairs.push((old, new)),
        }
    }
    let left = a.current().filter(|(_, point)| waiting.contains_key(&key(point)));
    unmatched.extend(left.map(|(_, point)| line(point, "only in A")));
    Matched { pairs, failing, unmatched }
}

fn lack(point: &Point) -> &'static str {
    if point.excluded() > 0 { "every successful run is excluded" } else { "no successful run" }
}
