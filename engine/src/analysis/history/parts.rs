//! Which part of the program a change is in, by its own timers, its profile or the efficiency probe.

use indexmap::IndexMap;
use serde::Serialize;

use super::{commit_of, coordinates};
use crate::analysis::stats::ratio::SIGNIFICANCE;
use crate::analysis::stats::{Moments, t_test};
use crate::analysis::views::phases;
use crate::model::dataset::{Dataset, Point};
use crate::model::history::{Round, Suspect};
use crate::model::measure::{Measurement, shared};
use crate::model::value::Params;

/// A part is named only if it has this much of all that the parts of its kind moved in that direction.
const LEAST_SHARE: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PartKind {
    Phase,
    Function,
    /// One of the probe's kinds of core-time, such as `mpi_balance`.
    CoreTime,
}

#[derive(Clone, Debug, Serialize)]
pub struct Part {
    pub kind: PartKind,
    pub name: String,
    /// Its seconds, as a mean over the changed points.
    pub before: f64,
    pub after: f64,
}

/// Looks at the round's runs of the `changed` points, under any profiler.
pub fn that_changed(
    dataset: &Dataset,
    round: &Round,
    suspect: &Suspect,
    changed: &[Params],
    has_grown: bool,
) -> Option<Part> {
    let is_changed = |point: &&Point| {
        let own = coordinates(dataset, point);
        changed.iter().any(|other| {
            other.iter().all(|(name, value)| &**name == "profiler" || own.get(name) == Some(value))
        })
    };
    let points = Vec::from_iter(dataset.current().map(|(_, point)| point).filter(is_changed));
    let of_phases = phases::metrics(dataset).into_iter().map(|metric| (PartKind::Phase, metric));
    let mut sources = of_phases
        .chain([(PartKind::Function, shared::FUNCTION_TIME), (PartKind::CoreTime, shared::CORE_TIME)]);
    sources.find_map(|(kind, metric)| {
        let name = |value: &Measurement| match kind {
            PartKind::Function => value.labels.get("function").map(|name| name.shown()),
            _ => Some(phases::name(&value.labels)).filter(|name| !phases::is_total(name)),
        };
        let [before, after] =
            [&suspect.after, &suspect.commit].map(|hash| seconds(&points, round, hash, metric, name));
        let zero = Moments { n: 2, mean: 0.0, stddev: Some(0.0) };
        let sides = |name: &String| [&before, &after].map(|side| side.get(name).copied().unwrap_or(zero));
        let growth = |name: &String| {
            let [before, after] = sides(name);
            if has_grown { after.mean - before.mean } else { before.mean - after.mean }
        };
        let names = || before.keys().chain(after.keys().filter(|name| !before.contains_key(*name)));
        let largest = names().max_by(|a, b| growth(a).total_cmp(&growth(b)))?;
        let [old, new] = sides(largest);
        let error = old.standard_error()?.hypot(new.standard_error()?);
        let is_sure = t_test(growth(largest) / error, (old.n + new.n - 2) as f64)? < SIGNIFICANCE;
        let is_most = growth(largest) > LEAST_SHARE * names().map(|name| growth(name).max(0.0)).sum::<f64>();
        (is_sure && is_most && !before.is_empty() && !after.is_empty()).then(|| Part {
            kind,
            name: largest.clone(),
            before: old.mean,
            after: new.mean,
        })
    })
}

/// Each part's seconds in the commit's repeats of this round. A run that does not list a part spent nothing in it.
fn seconds(
    points: &[&Point],
    round: &Round,
    commit: &str,
    metric: &str,
    name: impl Fn(&Measurement) -> Option<String>,
) -> IndexMap<String, Moments> {
    let repeats =
        round.trials.iter().find(|trial| trial.commit == commit).map_or(0..0, |trial| trial.repeats.clone());
    let mut sums: IndexMap<String, Vec<f64>> = IndexMap::new();
    let mut runs = vec![0.0; repeats.len()];
    for run in
        points.iter().filter(|point| commit_of(point) == Some(commit)).flat_map(|point| point.samples())
    {
        let mut values = run.values.iter().filter(|value| value.metric == metric).peekable();
        if repeats.contains(&run.repeat) && values.peek().is_some() {
            let turn = (run.repeat - repeats.start) as usize;
            runs[turn] += 1.0;
            for (name, value) in values.filter_map(|value| Some((name(value)?, value.value))) {
                sums.entry(name).or_insert_with(|| vec![0.0; repeats.len()])[turn] += value;
            }
        }
    }
    let moments = |sums: Vec<f64>| {
        Moments::of(sums.iter().zip(&runs).filter(|(_, runs)| **runs > 0.0).map(|(sum, runs)| sum / runs))
    };
    sums.into_iter().filter_map(|(name, sums)| Some((name, moments(sums)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::testing::{Study, is};
    use crate::model::history::{COMMIT, Trial};
    use crate::model::value::Value;

    /// Each of three parts takes a second before the commit, and so many more after it.
    fn named(metric: &str, label: &str, growth: [f64; 3]) -> Option<(PartKind, String)> {
        let dataset = Study::new().names(COMMIT, &["old", "new"]).repeat(4).measure(|point, repeat| {
            let part = |(name, more): (&str, f64)| {
                let seconds =
                    1.0 + 0.01 * f64::from(repeat) + if is(point, COMMIT, "new") { more } else { 0.0 };
                Measurement::new(metric, seconds, Some("s")).labelled(label, Value::text(name))
            };
            ["a", "b", "c"].into_iter().zip(growth).map(part).collect()
        });
        let trial = |commit: &str| Trial { commit: commit.into(), repeats: 1..5, has_gaps: false };
        let round = Round { trials: vec![trial("old"), trial("new")], suspects: Vec::new() };
        let suspect = Suspect {
            after: "old".into(),
            commit: "new".into(),
            candidates: 1,
            is_worse: true,
            threshold: 0.01,
            left_out: Vec::new(),
        };
        that_changed(&dataset, &round, &suspect, &[Params::new()], true).map(|part| (part.kind, part.name))
    }

    #[test]
    fn a_part_is_named_only_if_it_surely_has_most_of_the_growth() {
        let sources = [
            ("timer", "phase", PartKind::Phase),
            (shared::FUNCTION_TIME, "function", PartKind::Function),
            (shared::CORE_TIME, "part", PartKind::CoreTime),
        ];
        for (metric, label, kind) in sources {
            assert_eq!(named(metric, label, [0.0, 0.5, 0.1]), Some((kind, "b".to_owned())));
            assert_eq!(named(metric, label, [0.2, 0.2, 0.2]), None);
            assert_eq!(named(metric, label, [0.0, 0.005, 0.0]), None);
        }
    }
}
