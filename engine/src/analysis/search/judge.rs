//! Finds a search's runs, and gives each the one figure that it is judged by.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::analysis::gate::results::{ChangedResult, Results};
use crate::model::dataset::{Dataset, Point, Run};
use crate::model::measure::{Better, Measurement};
use crate::model::search::{Search, Trial, address};
use crate::model::value::{Params, Value};

/// Finds a dataset's point by its values on the axes.
pub struct Points<'a> {
    pub(super) dataset: &'a Dataset,
    by_address: HashMap<String, usize>,
}

impl<'a> Points<'a> {
    pub fn new(dataset: &'a Dataset) -> Self {
        let addresses = dataset.current().map(|(index, point)| {
            (address(dataset.axes.iter().map(|axis| &axis.name), &point.params), index)
        });
        Self { dataset, by_address: addresses.collect() }
    }

    pub fn index(&self, params: &Params) -> Option<usize> {
        self.by_address.get(&address(self.dataset.axes.iter().map(|axis| &axis.name), params)).copied()
    }

    pub fn get(&self, params: &Params) -> Option<&'a Point> {
        Some(&self.dataset.points[self.index(params)?])
    }

    pub fn runs(&self, search: &Search, trial: &Trial) -> Vec<&'a Run> {
        let all = self.get(&search.point(&trial.setting)).into_iter().flat_map(|point| &point.runs);
        all.filter(|run| trial.repeats().contains(&run.repeat)).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Objective<'a> {
    pub value: f64,
    pub unit: Option<&'a str>,
    pub better: Better,
}

/// Gives the one figure by which a search judges a run. A metric with labels, such as a curve, gives its geometric
/// mean over the baseline's labels, since means over different parts of a curve cannot be compared.
pub struct Judge<'a> {
    metric: &'a str,
    /// The values whose labels every run must have: the baseline's, or if it has none, the fullest set of the
    /// first round.
    model: Vec<&'a Measurement>,
    /// How each setting that does not keep the baseline's results changes them, and the runs of those settings.
    pub changes: Vec<ChangedResult>,
    unfit: HashSet<*const Run>,
}

impl<'a> Judge<'a> {
    pub fn new(search: &Search, points: &Points<'a>, metric: &'a str) -> Self {
        let first_round = search.rounds.iter().take(1).flat_map(|round| &round.trials);
        let sets = first_round.rev().flat_map(|trial| {
            points
                .runs(search, trial)
                .into_iter()
                .map(|run| (trial.setting == search.baseline, values_of(run, metric)))
        });
        let model = sets
            .filter(|(_, values)| !values.is_empty())
            .max_by_key(|(is_baseline, values)| (*is_baseline, values.len()));
        let mut judge =
            Self { metric, model: model.unwrap_or_default().1, changes: Vec::new(), unfit: HashSet::new() };
        if let Some(flaky) = Flaky::of(search, points) {
            let runs = tried(search, points)
                .into_iter()
                .filter(|point| flaky.is_in(&point.params))
                .flat_map(|point| &point.runs);
            judge.unfit.extend(runs.map(std::ptr::from_ref));
        }
        let Some(baseline) = points.get(&search.point(&search.baseline)) else { return judge };
        let results = Results::new(points.dataset);
        for point in tried(search, points) {
            if let Some(change) = results
                .changed(point, baseline)
                .filter(|change| change.is_steady && !std::ptr::eq(point, baseline))
            {
                judge.changes.push(change);
                judge.unfit.extend(point.runs.iter().map(std::ptr::from_ref));
            }
        }
        judge
    }

    /// The objective of a run that may win. The search takes one that changes a result for a failure, and so looks for
    /// the best setting that keeps it.
    pub fn fitness<'r>(&self, run: &'r Run) -> Option<Objective<'r>> {
        self.objective(run).filter(|_| !self.unfit.contains(&std::ptr::from_ref(run)))
    }

    pub fn objective<'r>(&self, run: &'r Run) -> Option<Objective<'r>> {
        let own = values_of(run, self.metric);
        let first = own.first()?;
        let value = if own.len() == 1 && self.model.len() <= 1 {
            first.value
        } else {
            let labels = |it: &Measurement| serde_json::json!(it.labels).to_string();
            let by_labels = HashMap::<_, _>::from_iter(own.iter().map(|it| (labels(it), it.value)));
            let values: Vec<f64> =
                self.model.iter().map(|it| by_labels.get(&labels(it)).copied()).collect::<Option<_>>()?;
            let count = values.len() as f64;
            match values.len() > 1 && self.model.iter().all(|it| it.value > 0.0) {
                true => (values.iter().map(|value| value.ln()).sum::<f64>() / count).exp(),
                false => values.iter().sum::<f64>() / count,
            }
        };
        // One zero makes a geometric mean zero, whatever the other values are.
        let has_a_gap = self.model.len() > 1 && value == 0.0 && self.model.iter().all(|it| it.value > 0.0);
        (value.is_finite() && !has_a_gap).then_some(Objective {
            value,
            unit: first.unit(),
            better: first.better,
        })
    }

    /// Whether the run succeeded, but lacks a part of the baseline's curve.
    pub fn finds_incomplete(&self, run: &Run) -> bool {
        !values_of(run, self.metric).is_empty() && self.objective(run).is_none()
    }
}

/// The points of a search, each once.
fn tried<'a>(search: &Search, points: &Points<'a>) -> Vec<&'a Point> {
    let indices =
        BTreeSet::from_iter(search.trials().filter_map(|trial| points.index(&search.point(&trial.setting))));
    indices.into_iter().map(|index| &points.dataset.points[index]).collect()
}

fn values_of<'a>(run: &'a Run, metric: &str) -> Vec<&'a Measurement> {
    run.values.iter().filter(|value| value.metric == metric && run.is_sample()).collect()
}

/// A value of an axis under which runs fail now and then. A setting that has it may just have been lucky so far.
pub(super) struct Flaky<'a> {
    axis: &'a str,
    value: &'a Value,
    /// A point with that value that has both failed and succeeded.
    pub witness: &'a Point,
}

impl<'a> Flaky<'a> {
    /// Every point that fails only sometimes must have the value, and so must three quarters of all failing points.
    pub fn of(search: &Search, points: &Points<'a>) -> Option<Self> {
        let has_failed =
            |run: &Run| run.outcome.state.is_fault_of_the_program() || run.outcome.earlier_failures > 0;
        let mut failing = tried(search, points);
        failing.retain(|point| point.runs.iter().any(has_failed));
        let erratic = Vec::from_iter(failing.iter().copied().filter(|point| point.has_result()));
        let witness = *erratic.first()?;
        let changed = witness
            .params
            .iter()
            .filter(|(axis, value)| search.baseline.get(*axis).is_some_and(|usual| usual != *value));
        let suspects = changed.map(|(axis, value)| Self { axis, value, witness });
        let having =
            |it: &Self, points: &[&Point]| points.iter().filter(|point| it.is_in(&point.params)).count();
        let likeliest = suspects
            .filter(|it| having(it, &erratic) == erratic.len())
            .max_by_key(|it| having(it, &failing))?;
        (having(&likeliest, &failing) > 1 && 4 * having(&likeliest, &failing) >= 3 * failing.len())
            .then_some(likeliest)
    }

    pub fn is_in(&self, params: &Params) -> bool {
        params.get(self.axis) == Some(self.value)
    }
}
