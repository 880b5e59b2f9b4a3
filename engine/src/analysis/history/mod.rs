//! What the runs of a tracked history show: its samples, and the changes that fresh runs have confirmed.

pub mod confirmation;
mod parts;
pub mod steps;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::findings::Measured;
use super::series::{self, ValueKey};
use super::stats::{self, ratio::Verdict};
use crate::model::dataset::{Dataset, Point};
use crate::model::history::{COMMIT, Commit, History, Inquiry, Round, Suspect, Tracking};
use crate::model::measure::{Better, Labels};
use crate::model::value::{Params, Value, describe};
pub use parts::{Part, PartKind};
use steps::{Line, Sample};

pub fn commit_of(point: &Point) -> Option<&str> {
    match point.params.get(COMMIT)? {
        Value::Text(hash) => Some(hash),
        _ => None,
    }
}

/// The point's place in the matrix, which it shares with its twins at other commits.
pub fn coordinates(dataset: &Dataset, point: &Point) -> Params {
    let mut params = dataset.coordinates(point);
    params.shift_remove(COMMIT);
    params
}

/// The points of one commit, as a study of their own that has no such axis.
pub fn at_commit(dataset: &Dataset, commit: &str) -> Dataset {
    let mut part = dataset.clone();
    part.axes.retain(|axis| &*axis.name != COMMIT);
    part.builds.retain(|build| build.params.get(COMMIT) == Some(&Value::text(commit)));
    part.prepared.retain(|(_, step)| step.params.get(COMMIT).is_none_or(|own| *own == Value::text(commit)));
    part.points.retain(|point| commit_of(point) == Some(commit));
    part.points.iter_mut().for_each(|point| drop(point.params.shift_remove(COMMIT)));
    part
}

/// A dataset's points, with the twins of all commits together. Profiled runs count only where there are no others.
pub struct Twins<'a> {
    dataset: &'a Dataset,
    pub groups: Vec<Vec<&'a Point>>,
    /// Each group's name, which tells it from those of other cases too.
    pub names: Vec<String>,
}

impl<'a> Twins<'a> {
    pub fn of(dataset: &'a Dataset) -> Self {
        let has_plain = dataset.current().any(|(_, point)| !point.is_profiled());
        let mut groups: IndexMap<String, Vec<&Point>> = IndexMap::new();
        for (_, point) in dataset.current().filter(|(_, point)| !has_plain || !point.is_profiled()) {
            groups.entry(describe(&coordinates(dataset, point))).or_default().push(point);
        }
        let case = dataset.case.as_ref().map(|case| format!("{case}: ")).unwrap_or_default();
        let names = groups.keys().map(|place| format!("{case}{place}")).collect();
        Self { dataset, groups: groups.into_values().collect(), names }
    }

    fn place(&self, group: usize) -> Params {
        coordinates(self.dataset, self.groups[group][0])
    }

    /// The samples that count in an inquiry: those of each point from its own baseline on.
    pub fn samples_of(&self, inquiry: &Inquiry, rounds: &[Round]) -> Vec<Sample> {
        let line = Vec::from_iter(inquiry.commits().into_iter().map(|commit| commit.hash.as_str()));
        let starts = Vec::from_iter(self.names.iter().map(|name| inquiry.start_of(name)));
        self.samples(rounds, &line).into_iter().filter(|it| it.commit >= starts[it.point]).collect()
    }

    /// The samples that these rounds gave of the commits on `line`. A metric with labels counts by its geometric mean
    /// over those that every run has.
    fn samples(&self, rounds: &[Round], line: &[&str]) -> Vec<Sample> {
        let places: HashMap<&str, usize> = line.iter().copied().zip(0..).collect();
        let mut trials: HashMap<&str, Vec<(usize, &Range<u32>)>> = HashMap::new();
        for (number, round) in rounds.iter().enumerate() {
            round
                .trials
                .iter()
                .for_each(|it| trials.entry(&it.commit).or_default().push((number, &it.repeats)));
        }
        let mut samples = Vec::new();
        for (index, twins) in self.groups.iter().enumerate() {
            let mut by_labels = IndexMap::<_, Vec<_>>::new();
            for (point, hash) in twins.iter().filter_map(|point| Some((point, commit_of(point)?))) {
                let Some((&commit, trials)) = places.get(hash).zip(trials.get(hash)) else { continue };
                for series in series::of_metric(point, &self.dataset.question.metric) {
                    for (origin, value) in series.origins.iter().zip(&series.values).filter(|it| *it.1 > 0.0)
                    {
                        let Some((round, _)) = trials.iter().find(|it| it.1.contains(&origin.repeat)) else {
                            continue;
                        };
                        let run = (*round, origin.job, commit, origin.repeat);
                        let sign = if series.better == Better::Lower { 1.0 } else { -1.0 };
                        by_labels.entry(series.key()).or_default().push((run, sign * value.ln()));
                    }
                }
            }
            let most = by_labels.values().map(Vec::len).max();
            let mut by_run = IndexMap::<_, Vec<f64>>::new();
            for (run, value) in by_labels.values().filter(|values| Some(values.len()) == most).flatten() {
                by_run.entry(*run).or_default().push(*value);
            }
            let mut in_job = HashMap::<_, BTreeSet<usize>>::new();
            for (round, job, commit, _) in by_run.keys() {
                in_job.entry((*round, *job)).or_default().insert(*commit);
            }
            let mut blocks = HashMap::new();
            for ((round, job, commit, _), values) in by_run {
                // A job that holds one commit alone compares nothing, so its luck counts as the round's noise.
                let job = job.filter(|_| in_job[&(round, job)].len() > 1);
                let known = blocks.len();
                let block = *blocks.entry((round, job)).or_insert(known);
                samples.extend(stats::mean(values).map(|value| Sample {
                    commit,
                    point: index,
                    block,
                    value,
                }));
            }
        }
        samples
    }
}

/// The points at which a change shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    Everywhere {
        points: usize,
    },
    From {
        axis: Arc<str>,
        value: Value,
    },
    UpTo {
        axis: Arc<str>,
        value: Value,
    },
    /// Each entry stands for all points that have its values.
    At(Vec<Params>),
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// The first commit that is known to be changed.
    pub commit: Commit,
    /// The last commit that is known not to be.
    pub after: Commit,
    pub candidates: usize,
    #[serde(flatten)]
    pub measured: Measured,
    pub ratio: f64,
    pub interval: (f64, f64),
    pub verdict: Verdict,
    pub extent: Extent,
    pub part: Option<Part>,
    /// The groups of twins that show it, and all that were compared.
    #[serde(skip)]
    points: Vec<usize>,
    #[serde(skip)]
    compared: Vec<usize>,
}

/// The confirmed changes, oldest first. Where two inquiries found one at the same points, the later stands.
pub fn changes(dataset: &Dataset) -> Vec<Change> {
    let Some((history, tracking)) = dataset.question.kind.tracked() else { return Vec::new() };
    let twins = Twins::of(dataset);
    let mut all: Vec<Change> = Vec::new();
    for round in history.closed_and_open().0 {
        for change in round.suspects.iter().flat_map(|it| confirmed(&twins, tracking, round, it)).flatten() {
            let is_apart = |old: &Change| {
                old.commit.depth <= change.after.depth || change.commit.depth <= old.after.depth
            };
            let is_covered = |old: &Change| {
                old.points.iter().any(|point| change.points.contains(point))
                    && old.points.iter().all(|point| change.compared.contains(point))
            };
            all.retain(|old| old.verdict != change.verdict || is_apart(old) || !is_covered(old));
            all.push(change);
        }
    }
    all.sort_by_key(|change| change.commit.depth);
    all
}

fn confirmed(twins: &Twins, tracking: &Tracking, round: &Round, suspect: &Suspect) -> Option<Vec<Change>> {
    let dataset = twins.dataset;
    let after = tracking.commit(&suspect.after)?;
    let commit = tracking.commit(&suspect.commit).filter(|commit| !commit.is_gone)?;
    let mut fresh = twins.samples(std::slice::from_ref(round), &[&after.hash, &commit.hash]);
    fresh.retain(|sample| !suspect.left_out.contains(&twins.names[sample.point]));
    let compared = Vec::from_iter((0..twins.groups.len()).filter(|point| {
        [0, 1].iter().all(|side| fresh.iter().any(|sample| (sample.point, sample.commit) == (*point, *side)))
    }));
    let series =
        dataset.current().find_map(|(_, point)| series::of_metric(point, &dataset.question.metric).pop())?;
    let sign = if series.better == Better::Lower { 1.0 } else { -1.0 };
    let change = |found: confirmation::Confirmed| {
        let changed = Vec::from_iter(found.points.iter().map(|point| twins.place(*point)));
        let others = (0..twins.groups.len()).filter(|point| !found.points.contains(point));
        let others = Vec::from_iter(others.map(|point| twins.place(point)));
        Change {
            commit: commit.clone(),
            after: after.clone(),
            candidates: suspect.candidates,
            measured: Measured::new(series.metric, &Labels::default(), series.unit, series.better),
            ratio: (sign * found.size).exp(),
            interval: ((sign * found.size - found.margin).exp(), (sign * found.size + found.margin).exp()),
            verdict: if found.size > 0.0 { Verdict::Worse } else { Verdict::Better },
            part: parts::that_changed(dataset, round, suspect, &changed, found.size > 0.0),
            extent: extent(changed, &others),
            points: found.points,
            compared: compared.clone(),
        }
    };
    let found = confirmation::confirm(&fresh, suspect.is_worse, round.suspects.len(), suspect.threshold);
    Some(found.into_iter().map(change).collect())
}

/// `rest` has the points that were spared and those that could not be compared, so an extent covers neither.
fn extent(changed: Vec<Params>, rest: &[Params]) -> Extent {
    if rest.is_empty() {
        return Extent::Everywhere { points: changed.len() };
    }
    for axis in changed.iter().take(1).flat_map(Params::keys) {
        let numbers = |points: &'_ [Params]| -> Option<Vec<(f64, Value)>> {
            let mut own: Vec<_> = points
                .iter()
                .map(|it| Some((it.get(axis)?.as_number()?, it[axis].clone())))
                .collect::<Option<_>>()?;
            own.sort_by(|a, b| a.0.total_cmp(&b.0));
            Some(own)
        };
        if let Some((own, others)) = numbers(&changed).zip(numbers(rest))
            && own[0].0 < own[own.len() - 1].0
        {
            if own[0].0 > others[others.len() - 1].0 {
                return Extent::From { axis: axis.clone(), value: own[0].1.clone() };
            }
            if own[own.len() - 1].0 < others[0].0 {
                return Extent::UpTo { axis: axis.clone(), value: own[own.len() - 1].1.clone() };
            }
        }
        let value = &changed[0][axis];
        let has_it = |point: &Params| point.get(axis).map(ValueKey) == Some(ValueKey(value));
        if changed.iter().all(has_it) && !rest.iter().any(has_it) {
            return Extent::At(vec![Params::from_iter([(axis.clone(), value.clone())])]);
        }
    }
    Extent::At(changed)
}

/// How far the last inquiry has come.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Progress {
    pub metric: String,
    pub from: String,
    pub to: String,
    pub branch: Option<String>,
    /// How many commits change the source after `from`.
    pub commits: usize,
    pub measured: usize,
    /// The commits that were tried and gave no result.
    pub passed_over: Vec<String>,
    /// The newest commits, if they gave no result, so that nothing is known of them.
    pub unreached: usize,
    /// The points whose results do not reach over all the measured commits.
    pub not_compared: Vec<Params>,
    /// There are none if the last call found no new commit.
    pub rounds: usize,
    pub is_finished: bool,
    pub has_changes: bool,
    pub threshold: f64,
    /// Where no change is confirmed, the largest factor of one that the noise could hide.
    pub unseen: Option<f64>,
}

pub fn progress(dataset: &Dataset, changes: &[Change]) -> Option<Progress> {
    let (History { rounds, threshold, .. }, tracking) = dataset.question.kind.tracked()?;
    let inquiry = tracking.idle.as_ref().unwrap_or(&tracking.inquiry);
    let (first, last) = inquiry.line.first().zip(inquiry.line.last())?;
    let range = Progress {
        metric: dataset.question.metric.clone(),
        from: first.hash.clone(),
        to: last.last_alike.clone(),
        branch: inquiry.branch.clone(),
        commits: inquiry.line.len() - 1,
        threshold: *threshold,
        ..Progress::default()
    };
    if tracking.idle.is_some() {
        return Some(Progress {
            to: last.hash.clone(),
            unreached: range.commits,
            is_finished: true,
            ..range
        });
    }
    let rounds = rounds.get(inquiry.first_round..)?;
    let line = Vec::from_iter(inquiry.line.iter().map(|commit| commit.hash.as_str()));
    let twins = Twins::of(dataset);
    let samples = twins.samples_of(inquiry, rounds);
    let before = inquiry.earlier.len();
    let measured = BTreeSet::from_iter(samples.iter().filter_map(|it| it.commit.checked_sub(before)));
    let falls_short = |point: &usize| {
        let own = || samples.iter().filter(|it| it.point == *point).map(|it| it.commit);
        measured.first().zip(measured.last()).is_some_and(|(oldest, newest)| {
            own().all(|place| place > before + oldest) || own().all(|place| place < before + newest)
        })
    };
    let has_failed = |(place, hash): &(usize, &&str)| {
        let mut trials = rounds.iter().flat_map(|round| &round.trials);
        !measured.contains(place) && trials.any(|trial| trial.commit == **hash && trial.has_gaps)
    };
    let has_changes =
        changes.iter().any(|change| (first.depth + 1..=last.depth).contains(&change.commit.depth));
    Some(Progress {
        measured: measured.len(),
        passed_over: line.iter().enumerate().filter(has_failed).map(|(_, hash)| (*hash).to_owned()).collect(),
        unreached: measured.last().map_or(0, |newest| line.len() - 1 - newest),
        not_compared: (0..twins.groups.len()).filter(falls_short).map(|point| twins.place(point)).collect(),
        rounds: rounds.len(),
        is_finished: inquiry.is_finished,
        has_changes,
        unseen: Line::new(&samples).step_beside(&[]).filter(|_| !has_changes).map(|step| step.bound.exp()),
        ..range
    })
}
