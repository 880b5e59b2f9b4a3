//! What a search found. The runs that chose the finalists are the luckiest of many, so only the fresh runs of the
//! confirming round give figures.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::gate::limit_of;
use super::gate::results::{ChangedResult, Results};
use super::gate::{Decision, Gate, Pair, Proposal, Side};
use super::stats::estimate::{Estimate, Origin};
use super::stats::ratio::{Ratio, SIGNIFICANCE, Verdict};
use super::stats::{self, widening};
use crate::model::dataset::{Axis, Dataset, Point, Question, Run, Statistic};
use crate::model::kind::StudyKind;
use crate::model::measure::{Better, Measurement};
use crate::model::search::{Round, Search, Searches, Trial, address};
use crate::model::state::State;
use crate::model::value::{self, Params, Value, describe};

pub const NO_MATRIX: &str =
    "A search chose these points, so they are no full matrix; see `--view search` and `--view importance`.";

/// Finds a dataset's point by its values on the axes.
pub struct Points<'a> {
    dataset: &'a Dataset,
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
        let Some(baseline) = points.get(&search.point(&search.baseline)) else { return judge };
        let results = Results::new(points.dataset);
        let indices = BTreeSet::from_iter(
            search.trials().filter_map(|trial| points.index(&search.point(&trial.setting))),
        );
        for point in indices.into_iter().map(|index| &points.dataset.points[index]) {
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

fn values_of<'a>(run: &'a Run, metric: &str) -> Vec<&'a Measurement> {
    run.values.iter().filter(|value| value.metric == metric && run.is_sample()).collect()
}

pub struct Finalist<'a> {
    /// Its point, which here holds only the fresh runs.
    pub point: Point,
    pub setting: &'a Params,
    pub is_baseline: bool,
    /// One of its fresh runs gave no result, so it cannot win.
    pub has_failed: bool,
    pub values: Vec<f64>,
    origins: Vec<Origin>,
    pub mean: Option<Estimate>,
    pub interval: Option<(f64, f64)>,
    pub ratio: Option<f64>,
    pub ratio_interval: Option<(f64, f64)>,
    pub verdict: Option<Verdict>,
    /// The gate's decision on a finalist that beats the baseline, or on any if the baseline fails.
    pub decision: Option<Decision>,
}

pub struct Outcome<'a> {
    pub search: &'a Search,
    /// The finalists of the latest confirming round that has ended, best first. There are none until one has.
    pub finalists: Vec<Finalist<'a>>,
    /// The settings of that round which `--only` has left out.
    pub left_out: Vec<&'a Params>,
    pub unit: Option<&'a str>,
    pub better: Better,
    /// The number of each exploring round, with the best value that a single run had given by then.
    pub best_by_round: Vec<(usize, f64)>,
}

impl Outcome<'_> {
    pub fn baseline(&self) -> Option<&Finalist<'_>> {
        self.finalists.iter().find(|it| it.is_baseline && it.mean.is_some())
    }

    pub fn leaves_out_baseline(&self) -> bool {
        self.left_out.contains(&&self.search.baseline)
    }

    /// The best finalist that is not ruled out, if the gate advises it.
    pub fn winner(&self) -> Option<&Finalist<'_>> {
        let is_fit =
            |it: &&Finalist| it.decision.as_ref().is_some_and(|decision| !decision.is_disqualified());
        self.finalists
            .iter()
            .find(is_fit)
            .filter(|it| it.decision.as_ref().is_some_and(|it| it.advice.is_some()))
    }

    /// A search is over when its last round is the confirming one, and has given a result.
    pub fn is_complete(&self, points: &Points) -> bool {
        let has_ended = self.search.is_confirming()
            && self.search.rounds.last().is_some_and(|round| has_ended(self.search, round, points));
        has_ended && self.finalists.iter().any(|it| !it.has_failed)
    }

    pub fn shares(&self) -> &[f64] {
        self.search.rounds.last().map_or(&[], |round| &round.shares)
    }
}

fn has_ended(search: &Search, round: &Round, points: &Points) -> bool {
    let is_open = |run: &Run| {
        matches!(
            run.outcome.state,
            State::Pending | State::Queued | State::Running | State::Cancelled | State::Lost
        )
    };
    !round.trials.iter().flat_map(|trial| points.runs(search, trial)).any(is_open)
}

/// Gives an outcome for each search of which the dataset has any point.
pub fn outcomes(dataset: &Dataset) -> Vec<Outcome<'_>> {
    let Some(searches) = dataset.question.kind.searches() else { return Vec::new() };
    let (points, metric) = (Points::new(dataset), &dataset.question.metric);
    let present = searches
        .each
        .iter()
        .filter(|search| search.trials().any(|trial| !points.runs(search, trial).is_empty()));
    let outcome = present.map(|search| {
        let judge = Judge::new(search, &points, metric);
        let first =
            search.trials().flat_map(|trial| points.runs(search, trial)).find_map(|run| judge.objective(run));
        let (unit, better) = first.map_or((None, Better::Lower), |first| (first.unit, first.better));
        let pick = if better == Better::Lower { f64::min } else { f64::max };
        let mut best_by_round: Vec<(usize, f64)> = Vec::new();
        for (number, round) in (1..).zip(&search.rounds).filter(|(_, round)| round.confirms.is_none()) {
            let runs = round.trials.iter().flat_map(|trial| points.runs(search, trial));
            let own = runs.filter_map(|run| Some(judge.fitness(run)?.value)).reduce(pick);
            best_by_round
                .extend(own.map(|own| (number, best_by_round.last().map_or(own, |last| pick(own, last.1)))));
        }
        let confirming =
            search.rounds.iter().rfind(|round| round.confirms.is_some() && has_ended(search, round, &points));
        let finalists =
            confirming.map(|round| finalists(dataset, &points, search, round, better)).unwrap_or_default();
        let trials = confirming.into_iter().flat_map(|round| &round.trials);
        let left_out = trials
            .filter(|trial| points.runs(search, trial).is_empty())
            .map(|trial| &trial.setting)
            .collect();
        Outcome { search, finalists, left_out, unit, better, best_by_round }
    });
    outcome.collect()
}

fn finalists<'a>(
    dataset: &Dataset,
    points: &Points,
    search: &Search,
    round: &'a Round,
    better: Better,
) -> Vec<Finalist<'a>> {
    // The best of several is likely to have been lucky, so the intervals and tests hold for all of them together.
    let rivals = round.trials.iter().filter(|trial| trial.setting != search.baseline).count().max(1);
    let judge = Judge::new(search, points, &dataset.question.metric);
    let finalist = |trial: &'a Trial| {
        let runs = points.runs(search, trial);
        let point = points.get(&search.point(&trial.setting)).filter(|_| !runs.is_empty())?;
        let measured = runs.iter().filter_map(|run| {
            let origin = Origin { repeat: run.repeat + 1 - trial.first_repeat, job: run.job() };
            Some((judge.objective(run)?.value, origin))
        });
        let (values, origins): (Vec<f64>, Vec<Origin>) = measured.unzip();
        let mean = Estimate::of(&values, &origins, better, dataset.question.statistic);
        let interval = mean.as_ref().and_then(|mean| {
            let ((low, high), wider) = (mean.interval()?, widening(mean.uncertainty()?.degrees, rivals));
            let low = mean.value - wider * (mean.value - low);
            Some((
                if mean.least >= 0.0 { low.max(0.0) } else { low },
                mean.value + wider * (high - mean.value),
            ))
        });
        Some(Finalist {
            has_failed: runs.iter().filter(|run| !run.is_excluded).count() > values.len(),
            point: super::narrowed(point, &runs, &dataset.question),
            setting: &trial.setting,
            is_baseline: trial.setting == search.baseline,
            ratio: None,
            ratio_interval: None,
            verdict: None,
            decision: None,
            values,
            origins,
            mean,
            interval,
        })
    };
    let mut all = Vec::from_iter(round.trials.iter().filter_map(finalist));
    set_against_baseline(&mut all, rivals, better, dataset.question.statistic);
    decide(&mut all, points, search, round);
    let badness =
        |it: &Finalist| it.mean.as_ref().map_or(f64::INFINITY, |mean| stats::badness(mean.value, better));
    all.sort_by(|a, b| {
        a.has_failed
            .cmp(&b.has_failed)
            .then(badness(a).total_cmp(&badness(b)))
            .then(b.is_baseline.cmp(&a.is_baseline))
    });
    all
}

/// Asks the gate about each finalist that could win. It sees all runs of a setting, since an early one may have failed.
fn decide(all: &mut [Finalist], points: &Points, search: &Search, round: &Round) {
    let gate = Gate::new(points.dataset);
    let baseline = all.iter().find(|it| it.is_baseline);
    let is_left_out = baseline.is_none() && round.trials.iter().any(|trial| trial.setting == search.baseline);
    let baseline = points.get(&search.point(&search.baseline)).zip(baseline.and_then(|it| it.mean.clone()));
    let among = all.len() - usize::from(baseline.is_some());
    for it in all.iter_mut().filter(|it| !it.has_failed && !it.is_baseline && !is_left_out) {
        let Some((point, mean)) = points.get(&search.point(it.setting)).zip(it.mean.as_ref()) else {
            continue;
        };
        let lead = it.ratio.map_or(1.0, |ratio| ratio.max(ratio.recip()));
        let pair = baseline.as_ref().map(|(other, other_mean)| Pair {
            chosen: Side { point, mean },
            rival: Side { point: other, mean: other_mean },
            gain: lead,
            resources: None,
        });
        if pair.is_none() || it.verdict == Some(Verdict::Better) {
            let mut params = points.dataset.swept(&search.held);
            params.extend(it.setting.clone());
            let pairs = Vec::from_iter(pair);
            let proposal = Proposal {
                params: Some(params),
                pairs,
                lead,
                among,
                also_at: vec![point],
                ..Proposal::default()
            };
            it.decision = Some(gate.decide(proposal));
        }
    }
}

/// Gives each finalist its ratio to the baseline and its verdict, which hold for all `rivals` together.
fn set_against_baseline(all: &mut [Finalist], rivals: usize, better: Better, statistic: Statistic) {
    let baseline = all.iter().find(|it| it.is_baseline).and_then(|it| it.mean.clone());
    // A value of zero or less has no ratio. Moved far from zero, the test of a ratio becomes that of the difference.
    let shift =
        1000.0 * all.iter().flat_map(|it| &it.values).fold(0.0, |most: f64, value| most.max(value.abs()));
    let shifted = |it: &Finalist| {
        let values = Vec::from_iter(it.values.iter().map(|value| value + shift));
        Estimate::of(&values, &it.origins, better, statistic)
    };
    let shifted_baseline = all.iter().find(|it| it.is_baseline).and_then(shifted);
    let verdict = |ratio: &Ratio| {
        ratio.verdict(
            ratio.cautious_p_value().or(ratio.p_without_spread()),
            SIGNIFICANCE / rivals as f64,
            better,
        )
    };
    let ratio = |own: Option<&Estimate>, baseline: Option<&Estimate>| Ratio::of(own?, baseline?);
    for it in all {
        let Some(ratio) = ratio(it.mean.as_ref(), baseline.as_ref()) else {
            if !it.is_baseline {
                it.verdict = ratio(shifted(it).as_ref(), shifted_baseline.as_ref()).as_ref().map(verdict);
            }
            continue;
        };
        it.ratio = Some(ratio.value);
        if !it.is_baseline {
            it.ratio_interval = ratio.interval().zip(ratio.spread).map(|((_, high), spread)| {
                let factor = (high / ratio.value).powf(widening(spread.uncertainty.degrees, rivals));
                (ratio.value / factor, ratio.value * factor)
            });
            it.verdict = Some(verdict(&ratio));
        }
    }
}

impl Finalist<'_> {
    pub fn changes(&self, search: &Search) -> Params {
        let mut changes = self.setting.clone();
        changes.retain(|name, value| search.baseline.get(name) != Some(value));
        changes
    }

    /// Names it by what it changes of the baseline.
    pub fn name(&self, search: &Search) -> String {
        if self.is_baseline { "the baseline".to_owned() } else { describe(&self.changes(search)) }
    }
}

/// The finalists' fresh runs as a study of their own, with one axis `setting` in place of the searched ones.
pub fn confirmed(dataset: &Dataset) -> Dataset {
    let (name, mut names, mut points) = (Arc::<str>::from("setting"), Vec::new(), Vec::new());
    for outcome in outcomes(dataset) {
        for finalist in &outcome.finalists {
            let (mut point, own) = (finalist.point.clone(), Value::text(finalist.name(outcome.search)));
            if !names.contains(&own) {
                names.push(own.clone());
            }
            point.params.insert(name.clone(), own);
            points.push(point);
        }
    }
    let searched = dataset.question.kind.searches().into_iter().flat_map(|searches| &searches.axes);
    let mut axes = Vec::from_iter(
        dataset.axes.iter().filter(|axis| searched.clone().all(|it| it.name != axis.name)).cloned(),
    );
    axes.push(Axis { name, values: names });
    let question = Question { kind: StudyKind::Matrix, baseline: Params::new(), ..dataset.question.clone() };
    Dataset {
        name: dataset.name.clone(),
        site: dataset.site.clone(),
        case: dataset.case.clone(),
        label: dataset.label.clone(),
        question,
        axes,
        points,
        ..Dataset::default()
    }
}

/// Each search's winner as TOML, to take the place of its axes in the spec.
pub fn lines_to_paste(dataset: &Dataset) -> Vec<String> {
    let Some(Searches { axes, .. }) = dataset.question.kind.searches() else { return Vec::new() };
    let mut lines = Vec::new();
    for outcome in &outcomes(dataset) {
        let is_limited = outcome.finalists.iter().any(|it| limit_of(&it.point).is_some());
        let Some(winner) = outcome.winner().filter(|_| !is_limited) else { continue };
        let held = describe(&dataset.swept(&outcome.search.held));
        lines.push(format!(
            "# The winner{}{held}. Put these in place of the searched axes, and remove [search].",
            if held.is_empty() { "" } else { " with " }
        ));
        for group in axes.chunk_by(|a, b| a.is_of_build == b.is_of_build) {
            lines.push(format!("[{}.matrix]", if group[0].is_of_build { "build" } else { "run" }));
            lines.extend(group.iter().filter_map(|axis| {
                let (name, own) = (
                    Vec::from_iter(axis.name.split('.').map(value::toml_key)).join("."),
                    winner.setting.get(&axis.name)?,
                );
                Some(match (axis.variants.iter().find(|(variant, _)| variant == own), own) {
                    (Some((_, table)), _) => {
                        format!("{name}.{} = {table}", value::toml_key(&own.to_string()))
                    }
                    (None, Value::Unset) => format!("{name} = {{ unset = true }}"),
                    (None, Value::List(_)) => format!("{name} = [{}]", value::toml(&serde_json::json!(own))),
                    (None, _) => format!("{name} = {}", value::toml(&serde_json::json!(own))),
                })
            }));
        }
    }
    lines.iter().map(|line| super::words::harmless(line)).collect()
}

/// For each search that has no final answer, the index of its baseline's point.
pub fn unanswered(dataset: &Dataset) -> Vec<usize> {
    let all = outcomes(dataset);
    if all.is_empty() {
        return Vec::new();
    }
    let points = Points::new(dataset);
    all.iter()
        .filter(|it| !it.is_complete(&points))
        .filter_map(|it| points.index(&it.search.point(&it.search.baseline)))
        .collect()
}
