//! What a search found. The runs that chose the finalists are the luckiest of many, so only the fresh runs of the
//! confirming round give figures.

mod judge;

use std::sync::Arc;

use self::judge::Flaky;
pub use self::judge::{Judge, Points};
use super::gate::{Decision, Gate, Obstacle, Pair, Proposal, Side};
use super::names::names_the_work;
use super::stats::estimate::{Estimate, Origin};
use super::stats::ratio::{Ratio, SIGNIFICANCE, Verdict};
use super::stats::{self, widening};
use crate::model::dataset::{Axis, Dataset, Point, Question, Run, Statistic};
use crate::model::kind::StudyKind;
use crate::model::measure::Better;
use crate::model::search::{Round, Search, Trial};
use crate::model::state::State;
use crate::model::value::{Params, Value, describe};

pub const NO_MATRIX: &str =
    "A search chose these points, so they are no full matrix; see `--view search` and `--view importance`.";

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
    let objective =
        |it: &Finalist| it.mean.as_ref().map_or(f64::INFINITY, |mean| stats::objective(mean.value, better));
    all.sort_by(|a, b| {
        a.has_failed
            .cmp(&b.has_failed)
            .then(objective(a).total_cmp(&objective(b)))
            .then(b.is_baseline.cmp(&a.is_baseline))
    });
    all
}

fn changes_the_work(question: &Question, axis: &str) -> bool {
    let is_among = |names: &[String]| names.iter().any(|name| name == axis);
    is_among(&question.workload)
        || !question.has_no_workload && (is_among(&question.input_axes) || names_the_work(axis))
}

/// Asks the gate about each finalist that could win. It sees all runs of a setting, since an early one may have failed.
fn decide(all: &mut [Finalist], points: &Points, search: &Search, round: &Round) {
    let gate = Gate::new(points.dataset);
    let baseline = all.iter().find(|it| it.is_baseline);
    let is_left_out = baseline.is_none() && round.trials.iter().any(|trial| trial.setting == search.baseline);
    let baseline = points.get(&search.point(&search.baseline)).zip(baseline.and_then(|it| it.mean.clone()));
    let flaky = Flaky::of(search, points);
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
            let mut also_at = vec![point];
            also_at.extend(flaky.iter().filter(|flaky| flaky.is_in(it.setting)).map(|flaky| flaky.witness));
            let changes = it.changes(search);
            let work = changes.keys().find(|name| changes_the_work(&points.dataset.question, name));
            let known =
                Vec::from_iter(work.map(|name| Obstacle::Workload { name: name.to_string(), grows: false }));
            let proposal =
                Proposal { params: Some(params), pairs, lead, among, also_at, known, ..Proposal::default() };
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
