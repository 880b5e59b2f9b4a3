//! A study's searches: keeping them through edits, and what they have yet to cost.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::decide::ready::RunRequest;
use crate::decide::search;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::graph::Node;
use crate::model::ledger::Ledger;
use crate::model::search::{Budget, Search};
use crate::model::state::State;
use crate::model::step::{Slot, StepKind};
use crate::plan::matrix::address_in;
use crate::plan::resources::Resources;
use crate::plan::{Plan, in_case};
use crate::spec::Study;
use crate::store::study::StoredStudy;

/// Gives the stored study the searches that fit these studies. The others are kept, for an edit that is undone.
pub fn choose(stored: &mut StoredStudy, studies: &[Study], mut known: Vec<Search>) -> Result<()> {
    // Searches work with the study's expressions, so slips in those must be named first.
    studies
        .iter()
        .filter(|study| study.design.is_search())
        .try_for_each(|study| crate::plan::names::check(study).map(drop))?;
    stored.searches.clear();
    for study in studies {
        stored.searches.extend(
            search::searches_of(study, &mut known).map_err(|error| in_case(error, study.case.as_deref()))?,
        );
    }
    stored.earlier_searches = known;
    Ok(())
}

/// A search whose baseline has another key now was about another program. It gives way to the one for this key, or to a
/// new one. Returns whether any did.
pub fn replace_outdated(stored: &mut StoredStudy, plan: &Plan) -> Result<bool> {
    if !plan.has_search() {
        return Ok(false);
    }
    let mut keys = HashMap::new();
    for point in plan.points().filter(|point| plan.tried(Node::Point(*point)).is_some()) {
        let setting = plan.point(point)?;
        keys.insert(address_in(setting.study, &setting.params), plan.key(Node::Point(point)));
    }
    let variant = stored.uses.as_ref().and_then(|log| log.variant);
    let key_of = |search: &Search| {
        let study = plan.studies().find(|study| study.case == search.case)?;
        let key = *keys.get(&address_in(study, &search.point(&search.baseline)))?;
        Some(variant.map_or(key, |variant| Digest::of(format!("{key} {variant}"))))
    };
    let is_current = |search: &Search| search.baseline_key.is_none() || search.baseline_key == key_of(search);
    let has_outdated = !stored.searches.iter().all(is_current);
    if has_outdated {
        let all =
            [std::mem::take(&mut stored.searches), std::mem::take(&mut stored.earlier_searches)].concat();
        let (current, outdated): (Vec<_>, Vec<_>) = all.into_iter().partition(is_current);
        choose(stored, &stored.parse()?, current)?;
        stored.earlier_searches.extend(outdated);
    }
    stored.searches.iter_mut().for_each(|search| search.baseline_key = key_of(search));
    Ok(has_outdated)
}

/// The builds and prepare steps whose failure says nothing about any setting: those that have succeeded before, and
/// those that every point of a search needs.
pub fn blameless_steps(plan: &Plan, ledger: &Ledger) -> HashSet<u32> {
    let graph = &plan.graph;
    let has_succeeded = |step: &u32| {
        ledger.history(graph.slot_of_prerequisite(*step)).any(|attempt| attempt.state == State::Succeeded)
    };
    let mut steps = HashSet::from_iter(graph.prerequisite_indices().filter(has_succeeded));
    for (case, points) in plan.ranges().filter(|(case, _)| case.study.design.is_search()) {
        let mut needed_by_all: HashMap<Option<usize>, BTreeSet<u32>> = HashMap::new();
        for (point, setting) in points.filter_map(|point| Some((point, plan.point(point).ok()?))) {
            let is_its_search = |search: &Search| {
                search.held.iter().all(|(name, value)| setting.params.get(name) == Some(value))
            };
            let needs = graph.all_needs([Node::Point(point)]);
            needed_by_all
                .entry(case.searches.iter().position(is_its_search))
                .and_modify(|shared| shared.retain(|step| needs.contains(step)))
                .or_insert(needs);
        }
        steps.extend(needed_by_all.into_values().flatten());
    }
    steps
}

/// A search learns from its settings' failures, so they get no new try. Only if nothing at all has worked is the cause likely
/// to lie outside the settings, and to have been mended since.
pub fn keep_failures(plan: &Plan, ledger: &Ledger, request: &mut RunRequest) {
    if !plan.has_search() {
        return;
    }
    let keys = HashSet::<Digest>::from_iter(
        plan.nodes().filter(|node| plan.study_of(*node).design.is_search()).map(|node| plan.key(node)),
    );
    let blameless =
        blameless_steps(plan, ledger).into_iter().map(|step| plan.graph.slot_of_prerequisite(step));
    let blameless = HashSet::<Slot>::from_iter(blameless);
    let attempts =
        || ledger.attempts.values().filter(|attempt| keys.contains(&attempt.slot.key) && !attempt.superseded);
    let has_run = attempts().any(|attempt| attempt.slot.is_run());
    let is_telling = |slot: Slot| slot.is_run() || !has_run && slot.kind == StepKind::Build;
    if !ledger.is_idle()
        || attempts().any(|attempt| attempt.state == State::Succeeded && is_telling(attempt.slot))
    {
        for attempt in attempts()
            .filter(|attempt| !blameless.contains(&attempt.slot))
            .filter(|attempt| matches!(attempt.state, State::Failed | State::TimedOut | State::OutOfMemory))
        {
            request.excused.remove(&attempt.id);
        }
    }
}

/// What a plan's searches will take beyond the rounds that it has.
pub struct Cost {
    pub case: Option<std::sync::Arc<str>>,
    pub searches: usize,
    /// How many settings each search has, before `where` thins them out.
    pub settings: f64,
    pub budget: Budget,
    pub runs_to_come: usize,
    /// The cost if each of those runs were as wide as the widest so far, and reached its timeout.
    pub core_hours_to_come: f64,
}

/// Returns a cost for each case that has a search.
pub fn costs(plan: &Plan) -> Result<Vec<Cost>> {
    let mut costs = Vec::new();
    for case in &plan.cases {
        let Some((spec, settings)) = case.study.design.search().zip(search::size(&case.study)) else {
            continue;
        };
        // Only the stored results tell how many runs are left of a budget in core-hours.
        let runs_left = |it: &Search| match spec.budget {
            Budget::Runs(runs) => runs.saturating_sub(it.runs()),
            Budget::CoreHours(_) => u32::MAX,
        };
        let open = || {
            case.searches.iter().filter(|it| !search::is_over(&case.study, it, spec.budget, runs_left(it)))
        };
        let mut dearest: f64 = 0.0;
        for point in case.points() {
            let setting = case.point(point)?;
            let longest = Resources::of(case, &setting)?.timeouts.last().copied().unwrap_or_default();
            dearest = dearest.max(
                setting.shape.cores() as f64 * longest.as_secs_f64() * f64::from(case.study.run.warmup + 1)
                    / 3600.0,
            );
        }
        let (runs_to_come, core_hours_to_come) = match spec.budget {
            Budget::Runs(_) => {
                let left: usize = open().map(|it| runs_left(it) as usize).sum();
                (left, left as f64 * dearest)
            }
            Budget::CoreHours(hours) => (0, hours * open().count() as f64),
        };
        costs.push(Cost {
            case: case.study.case.clone(),
            searches: case.searches.len(),
            settings,
            budget: spec.budget,
            runs_to_come,
            core_hours_to_come,
        });
    }
    Ok(costs)
}
