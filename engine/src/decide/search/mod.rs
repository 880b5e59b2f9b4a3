//! A search's rounds: how the budget is divided, and what each round runs. It all follows from the seed and the results.

mod hazards;
mod posterior;
mod propose;
mod space;
mod surface;
#[cfg(test)]
mod tests;

use std::time::Duration;

use crate::analysis::search::{Judge, Points};
use crate::analysis::stats::objective;
use crate::error::Result;
use crate::model::dataset::{Run, Statistic};
use crate::model::digest::Digest;
use crate::model::measure::shared::WALL_TIME;
use crate::model::search::{Budget, Round, Search, Trial};
use crate::model::state::State;
use crate::model::value::{Params, describe};
use crate::plan::matrix;
use crate::spec::{self, Study};
use propose::{Evaluation, Proposer};
use space::Space;

/// The most rounds for one budget, counting the one that confirms. They are few, since each waits in the queue.
pub const MAX_ROUNDS: usize = 8;
/// The least that confirms a winner is two runs each of one finalist and the baseline.
const MIN_CONFIRMATION: u32 = 4;
/// The fewest runs that are worth a round of their own.
const MIN_ROUND: u32 = 6;
/// The first round's part of the runs that explore.
const FIRST_SHARE: f64 = 0.22;
/// Under a budget in core-hours the first round has so many runs, which show what a run costs.
const FIRST_ROUND_OF_HOURS: u32 = 8;
/// A run is cut short at so many times the best one's duration, and this much more.
const CUT_OFF_FACTOR: f64 = 3.0;
const CUT_OFF_MARGIN: Duration = Duration::from_secs(5);
/// A setting that has been lost this often may be what ends its jobs.
const MAX_LOSSES: u32 = 5;

/// The runs that are kept for the end.
#[derive(Clone, Copy)]
struct Confirmation {
    /// How many settings run beside the baseline.
    finalists: u32,
    repeats: u32,
}

impl Confirmation {
    /// It takes at most a third of these runs, as far as the repeats that the study asks for allow.
    fn within(study: &Study, runs: u32) -> Self {
        let asked = study.run.repeat.min;
        let usual = (runs / 24).clamp(if study.analyze.statistic == Statistic::Median { 6 } else { 5 }, 12);
        let choices = [(3, usual), (2, usual), (2, 4), (2, 3)]
            .map(|(finalists, repeats)| Self { finalists, repeats: repeats.max(asked) });
        choices
            .into_iter()
            .find(|choice| 3 * choice.runs() <= runs)
            .unwrap_or(Self { finalists: 1, repeats: asked.max(3) })
    }

    fn runs(self) -> u32 {
        (self.finalists + 1) * self.repeats
    }
}

fn seed(spec: &spec::search::SearchSpec, held: &Params, round: usize) -> u64 {
    let digest = Digest::of(format!("{} {} {round}", spec.seed, describe(held))).to_string();
    digest.bytes().fold(0, |seed: u64, byte| seed.wrapping_mul(31).wrapping_add(byte.into()))
}

/// How many settings a search has before `where` thins them out.
pub fn size(study: &Study) -> Option<f64> {
    Some(Space::new(study, study.design.search()?, &Params::new()).size())
}

/// The study's searches: those of `known` that still fit it, which are taken out, and new ones with their first round.
pub fn searches_of(study: &Study, known: &mut Vec<Search>) -> Result<Vec<Search>> {
    let Some(spec) = study.design.search() else { return Ok(Vec::new()) };
    let mut searches = Vec::new();
    for held in space::swept(study, spec) {
        let space = Space::new(study, spec, &held);
        let fingerprint = space.fingerprint(spec);
        let is_same = |other: &Search| {
            other.case == study.case && other.held == held && other.fingerprint == fingerprint
        };
        if let Some(place) = known.iter().position(is_same) {
            refuse_spent_budget(spec, &known[place])?;
            searches.push(known.remove(place));
            continue;
        }
        let filter = |setting: &[u32]| space.allows(setting);
        let wanted = space.setting(&space.wanted_baseline()).unwrap_or_default();
        // A slip in an expression must show as that, and not as a space without settings.
        let _ = matrix::kept_params(study, &space.point(&wanted))?;
        let mut proposer = Proposer::new(&space.dimensions, &filter, &[], seed(spec, &held, 0));
        let Some(baseline) = proposer.nearest_allowed(&wanted) else { continue };
        let count = match spec.budget {
            Budget::CoreHours(_) => FIRST_ROUND_OF_HOURS,
            Budget::Runs(runs) => match runs - Confirmation::within(study, runs).runs() {
                exploring if space.size() <= f64::from(exploring) => exploring,
                exploring => ((FIRST_SHARE * f64::from(exploring)) as u32)
                    .max(exploring.min(space.dimensions.len() as u32).min(exploring / 2))
                    .max(MIN_ROUND),
            },
        };
        let trial = |setting: &Vec<u32>| Trial { setting: space.params(setting), first_repeat: 1, runs: 1 };
        let trials = proposer.first_round(&baseline, count as usize).iter().map(trial).collect();
        let (baseline, rounds) = (space.params(&baseline), vec![Round { trials, ..Round::default() }]);
        searches.push(Search {
            case: study.case.clone(),
            held,
            baseline,
            fingerprint,
            baseline_key: None,
            rounds,
        });
    }
    if searches.is_empty() {
        return Err(spec
            .place
            .error("no setting was found that `where` keeps")
            .help("name one in `baseline` of [analyze]"));
    }
    Ok(searches)
}

/// A budget that was lowered halfway may leave no room for the round that gives the answer.
fn refuse_spent_budget(spec: &spec::search::SearchSpec, search: &Search) -> Result<()> {
    let needed = search.runs() + MIN_CONFIRMATION;
    match spec.budget {
        Budget::Runs(runs) if runs < needed && !search.is_confirming() => Err(spec
            .place
            .error(format!(
                "the search has already taken {} runs, and has yet to confirm a winner",
                search.runs()
            ))
            .help(format!("give it a budget of at least {needed} runs"))),
        _ => Ok(()),
    }
}

/// What the campaign knows of a search's runs.
pub struct Evidence<'a> {
    pub points: &'a Points<'a>,
    /// Whether a point waits for a step that will be tried again. Otherwise being blocked is its setting's own fault.
    pub may_be_unblocked: &'a dyn Fn(&Params) -> bool,
    /// The highest repeat of a point that was ever submitted, also by an earlier search.
    pub highest_repeat: &'a dyn Fn(&Params) -> u32,
}

struct FinishedRun<'a> {
    round: usize,
    trial: &'a Trial,
    run: &'a Run,
    cores: u64,
}

impl FinishedRun<'_> {
    fn seconds(&self) -> Option<f64> {
        self.run.outcome.provenance.as_ref().and_then(|origin| Some(origin.ended? - origin.started))
    }

    fn core_hours(&self) -> f64 {
        self.cores as f64 * self.seconds().unwrap_or(0.0) / 3600.0
    }
}

/// All of a search's runs, or `None` while any may still give a result.
fn finished<'a>(search: &'a Search, evidence: &Evidence<'a>) -> Option<Vec<FinishedRun<'a>>> {
    let mut all = Vec::new();
    for (round, trial) in search
        .rounds
        .iter()
        .enumerate()
        .flat_map(|(number, round)| round.trials.iter().map(move |trial| (number, trial)))
    {
        let point = evidence.points.get(&search.point(&trial.setting))?;
        for run in point.runs.iter().filter(|run| trial.repeats().contains(&run.repeat)) {
            match run.outcome.state {
                State::Pending | State::Queued | State::Running | State::Cancelled => return None,
                State::Lost if run.outcome.attempts < MAX_LOSSES => return None,
                State::Blocked if (evidence.may_be_unblocked)(&search.point(&trial.setting)) => return None,
                _ => all.push(FinishedRun { round, trial, run, cores: point.shape.cores() }),
            }
        }
    }
    Some(all)
}

/// How many runs the budget allows beyond these. Core-hours are turned into runs by what `all` have cost.
fn runs_left(budget: Budget, spent: &[FinishedRun], all: &[FinishedRun]) -> u32 {
    let hours = |runs: &[FinishedRun]| runs.iter().map(FinishedRun::core_hours).sum::<f64>();
    let runs = match budget {
        Budget::Runs(runs) => runs,
        Budget::CoreHours(most) => {
            let each = hours(all) / all.iter().filter(|it| it.seconds().is_some()).count().max(1) as f64;
            (spent.len() as u32).saturating_add(((most - hours(spent)) / (1.1 * each)) as u32)
        }
    };
    runs.min(spec::search::MAX_RUNS).saturating_sub(spent.len() as u32)
}

/// Effects multiply, so the search works with logarithms where it can. Lower is better.
fn evaluations(space: &Space, judge: &Judge, all: &[FinishedRun]) -> Vec<Evaluation> {
    let is_positive = all.iter().filter_map(|it| judge.objective(it.run)).all(|value| value.value > 0.0);
    let evaluation = |it: &FinishedRun| {
        let value = judge
            .fitness(it.run)
            .map(|value| objective(if is_positive { value.value.ln() } else { value.value }, value.better));
        Some(Evaluation { setting: space.setting(&it.trial.setting)?, round: it.round, value })
    };
    all.iter().filter(|it| !it.run.is_excluded).filter_map(evaluation).collect()
}

/// The milliseconds after which a run is cut short. Only `wall_time` makes a long run a bad one, since a time that the
/// program prints may leave out a long set-up.
fn limit(metric: &str, all: &[FinishedRun]) -> Option<u64> {
    let samples = all.iter().filter(|it| metric == WALL_TIME && it.run.is_sample());
    let seconds = samples.filter_map(FinishedRun::seconds).min_by(f64::total_cmp)?;
    Some((Duration::try_from_secs_f64((CUT_OFF_FACTOR * seconds).ceil()).ok()? + CUT_OFF_MARGIN).as_millis()
        as u64)
}

/// A search that has confirmed a winner goes on only if a new budget leaves more runs than another confirmation takes.
pub fn is_over(study: &Study, search: &Search, budget: Budget, runs_left: u32) -> bool {
    let confirmed_under = search.rounds.last().and_then(|round| round.confirms);
    confirmed_under.is_some_and(|earlier| {
        earlier == budget || runs_left <= Confirmation::within(study, runs_left).runs()
    })
}

/// There is no next round while one is unfinished, once the winner is confirmed, and if no run has succeeded.
pub fn next_round(study: &Study, search: &Search, metric: &str, evidence: &Evidence) -> Option<Round> {
    let (spec, all) = (study.design.search()?, finished(search, evidence)?);
    // A budget that was raised after a confirmation starts its count of rounds there.
    let confirmed = search.rounds.iter().rposition(|round| round.confirms.is_some());
    let first_round = confirmed.map_or(0, |round| round + 1);
    let before = all.partition_point(|it| it.round < first_round);
    let kept = Confirmation::within(study, runs_left(spec.budget, &all[..before], &all));
    let left = runs_left(spec.budget, &all, &all);
    if is_over(study, search, spec.budget, left) {
        return None;
    }
    // Core-hours are only an estimate, and without its last round a search has no answer to show for them.
    let left = if matches!(spec.budget, Budget::CoreHours(_)) { left.max(MIN_CONFIRMATION) } else { left };
    if left < MIN_CONFIRMATION {
        return None;
    }
    let space = Space::new(study, spec, &search.held);
    let filter = |setting: &[u32]| space.allows(setting);
    let evaluations = evaluations(&space, &Judge::new(search, evidence.points, metric), &all);
    let mut proposer = Proposer::new(
        &space.dimensions,
        &filter,
        &evaluations,
        seed(spec, &search.held, search.rounds.len()),
    );
    let highest_used = |setting: &Params| {
        search
            .trials()
            .filter(|trial| trial.setting == *setting)
            .map(|trial| trial.repeats().end - 1)
            .max()
            .unwrap_or(0)
    };

    let rounds_left = (MAX_ROUNDS - 1).saturating_sub(search.rounds.len() - first_round) as u32;
    let exploring = left.saturating_sub(kept.runs());
    if rounds_left > 0 && exploring > 0 {
        let proposal =
            proposer.next_round(exploring.div_ceil(rounds_left).max(MIN_ROUND).min(exploring) as usize)?;
        let trial = |setting: &Vec<u32>| {
            let setting = space.params(setting);
            Trial { first_repeat: highest_used(&setting) + 1, runs: 1, setting }
        };
        if !proposal.settings.is_empty() {
            let trials = proposal.settings.iter().map(trial).collect();
            return Some(Round {
                trials,
                confirms: None,
                limit_ms: limit(metric, &all),
                shares: proposal.shares,
            });
        }
    }
    let baseline = space.setting(&search.baseline)?;
    let proposal = proposer.finalists(&baseline, kept.finalists.min(left / 2 - 1) as usize)?;
    let baseline_works = evaluations.iter().any(|it| it.setting == baseline && it.value.is_some());
    let settings = Vec::from_iter(
        proposal
            .settings
            .iter()
            .chain(baseline_works.then_some(&baseline))
            .map(|setting| space.params(setting)),
    );
    // A small space leaves runs over, and some of those make the answer surer.
    let runs = (left / settings.len().max(1) as u32).min(kept.repeats.max(10));
    let trial = |setting: Params| Trial {
        first_repeat: highest_used(&setting).max((evidence.highest_repeat)(&search.point(&setting))) + 1,
        runs,
        setting,
    };
    Some(Round {
        trials: settings.into_iter().map(trial).collect(),
        confirms: Some(spec.budget),
        limit_ms: None,
        shares: proposal.shares,
    })
}
