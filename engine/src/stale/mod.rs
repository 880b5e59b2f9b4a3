//! Finished steps that used something which has changed since.
//!
//! A key covers what the spec names. The rest is looked at on the site before anything is submitted, and logged by
//! batch. An attempt is stale if the log has other facts for its batch than the site has now, or if it needed an
//! attempt that is stale. `run` sets it aside with a mark, and brings it back when the facts are as they were.

mod difference;
pub mod explain;
mod files;
mod survey;
pub mod vanished;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexSet;

pub use self::files::{changed_files, changed_pins};
pub use self::survey::Survey;
use crate::analysis::words::some_of;
use crate::decide::ready::Work;
use crate::error::{Error, Result};
use crate::model::digest::Digest;
use crate::model::ledger::{Attempt, AttemptId, Change, Ledger, TaskId};
use crate::model::state::State;
use crate::model::step::{Slot, StepKind};
use crate::model::uses::{Difference, UNSETTLED, UseLog, differences};
use crate::plan::Plan;
use crate::plan::dependencies::Kind;
use crate::snapshot::used::MAX_CONTEXTS;
use crate::store::Store;
use crate::study::ResolvedStudy;
use crate::study::plan_with_new_points;
use crate::study::search;
use crate::transport::Site;

const MAX_REASONS: usize = 4;

/// What becomes of stale attempts.
#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    /// They are done again, as after an edit. `jobs` is how many steps will run side by side.
    Repeat { jobs: u32 },
    /// They count all the same, with a warning.
    Keep { jobs: u32 },
    /// They stay as they are, and no step that would differ from them may join them.
    Hold,
}

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub plan: &'a Plan,
    pub ledger: &'a Ledger,
    pub site: &'a Site,
    pub store: Option<&'a Store>,
}

#[derive(Default)]
pub struct Review {
    pub survey: Survey,
    pub changes: Vec<Change>,
    /// The finished runs that the changes set aside.
    pub repeated: HashSet<Slot>,
    /// Under `Hold`, each difference that no `run` has dealt with.
    outdated: IndexSet<Cause>,
    /// The stale attempts that `run --keep` has accepted.
    kept: HashSet<AttemptId>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Cause {
    text: String,
    label: String,
    /// Its index, unless the cause is not among the dependencies.
    dependency: Option<usize>,
    /// Attempts may have seen both versions.
    is_unsettled: bool,
}

/// Why an attempt is stale.
#[derive(Clone)]
struct Verdict {
    reason: Arc<str>,
    /// Those in what the attempt itself used come first, and then those of its needs.
    causes: Arc<[Cause]>,
    /// It is stale only through its needs.
    is_inherited: bool,
}

struct Judge<'a> {
    ledger: &'a Ledger,
    survey: &'a Survey,
    log: &'a UseLog,
    jobs: Option<u32>,
    /// The jobs whose nodes have got other CPUs since.
    refitted: HashMap<TaskId, Cause>,
    of_prerequisites: HashMap<AttemptId, Verdict>,
    /// Most attempts of a job have the same verdict.
    known: HashMap<(usize, TaskId, Vec<AttemptId>), Option<Verdict>>,
}

impl Review {
    /// Looks at the site, and brings the log up to date. `root` is the campaign's folder there.
    pub async fn of(
        subject: Subject<'_>,
        root: &str,
        log: &mut Option<UseLog>,
        policy: Policy,
    ) -> Result<Self> {
        let Subject { plan, ledger, store, .. } = subject;
        let jobs =
            if let Policy::Repeat { jobs } | Policy::Keep { jobs } = policy { Some(jobs) } else { None };
        let first_jobs = jobs.unwrap_or(1);
        let log =
            log.get_or_insert_with(|| UseLog { since: ledger.next_batch(), first_jobs, ..UseLog::default() });
        let survey = Survey::take(&subject, root, log, policy != Policy::Hold).await?;
        if let Policy::Repeat { jobs } = policy {
            let variant = log.current_variant();
            log.variant = if jobs == log.first_jobs {
                variant
            } else {
                Some(Digest::of(format!("{variant:?} {jobs}")))
            };
        }
        let mut judge = Judge {
            ledger,
            survey: &survey,
            log,
            jobs,
            refitted: refitted(ledger, store, log.since).await?,
            of_prerequisites: HashMap::new(),
            known: HashMap::new(),
        };
        let mut last_repeats: HashMap<&Digest, u32> = HashMap::new();
        for Attempt { slot, .. } in ledger.attempts.values() {
            last_repeats
                .entry(&slot.key)
                .and_modify(|last| *last = slot.repeat.max(*last))
                .or_insert(slot.repeat);
        }
        let mut review = Self::default();
        let mut revivals = Vec::new();
        // A prerequisite comes before all that need it.
        for node in plan.nodes() {
            let key = plan.key(node);
            let kind = plan.definition_of(node).map_or(StepKind::Run, |definition| definition.kind);
            let Some(group) = survey.dependencies.group_of(node) else { continue };
            for repeat in last_repeats.remove(&key).into_iter().flat_map(|last| 0..=last) {
                let history = ledger.history(Slot { kind, key, repeat });
                let judged = Vec::from_iter(history.map(|attempt| (attempt, judge.verdict(group, attempt))));
                // A search learns from failures, so those of another program must go too.
                revivals.extend(review.settle(&judged, policy, plan.study_of(node).design.is_search()));
            }
        }
        if review.outdated.is_empty() {
            review.changes.extend(revivals);
        }
        Ok(Self { survey, ..review })
    }

    /// Deals with the attempts at one slot. Returns the changes that bring an earlier one back, if that is fresh again.
    fn settle(
        &mut self,
        judged: &[(&Attempt, Option<Verdict>)],
        policy: Policy,
        minds_failures: bool,
    ) -> Vec<Change> {
        let current = || judged.iter().filter(|(attempt, _)| !attempt.superseded);
        let standing = current().find(|(attempt, _)| attempt.state == State::Succeeded);
        let standing = standing.or(current().next_back());
        let counts = |attempt: &Attempt| minds_failures || !attempt.state.is_failure();
        let marked = |attempt: &Attempt, reason| Attempt { stale: reason, ..attempt.clone() };
        let set_aside = |(attempt, verdict): &(&Attempt, Option<Verdict>)| {
            let stale = verdict.as_ref().map(|verdict| verdict.reason.clone());
            Change::Attempt(Attempt { stale, stands_in: false, ..attempt.superseded() })
        };
        // One that `--redo` set aside has no mark, and stays in the history.
        let revived = judged.iter().rfind(|(_, verdict)| verdict.is_none()).map(|(attempt, _)| *attempt);
        let revived = revived.filter(|it| it.superseded && it.stale.is_some());
        let revived = revived.filter(|it| it.state == State::Succeeded && it.withdrawn.is_none());
        if policy != Policy::Hold {
            // A stale run must not stand in for one that is being done again.
            let stand_ins = judged.iter().filter(|(attempt, verdict)| attempt.stands_in && verdict.is_some());
            self.changes.extend(stand_ins.map(set_aside));
        }
        match standing.filter(|(attempt, _)| counts(attempt)) {
            Some((attempt, None)) => {
                self.changes.extend(attempt.stale.as_ref().map(|_| Change::Attempt(marked(attempt, None))));
                return Vec::new();
            }
            Some((attempt, Some(verdict))) if policy == Policy::Hold => {
                let is_unsettled = verdict.causes.iter().any(|cause| cause.is_unsettled);
                let is_marked = attempt.stale.as_ref() == Some(&verdict.reason);
                let is_kept = |need: &AttemptId| self.kept.contains(need);
                if is_marked && !is_unsettled {
                    self.kept.insert(attempt.id);
                } else if !(verdict.is_inherited && attempt.needs.iter().any(is_kept)) {
                    self.outdated.extend(verdict.causes.iter().cloned());
                }
                if is_unsettled && !is_marked {
                    self.changes.push(Change::Attempt(marked(attempt, Some(verdict.reason.clone()))));
                }
                return Vec::new();
            }
            Some(_) if revived.is_some() => {}
            Some((attempt, Some(verdict))) if matches!(policy, Policy::Keep { .. }) => {
                let kept = marked(attempt, Some(verdict.reason.clone()));
                self.changes.extend((kept.stale != attempt.stale).then_some(Change::Attempt(kept)));
            }
            Some((attempt, Some(verdict))) => {
                // The last attempt's mark says why the slot is due, also where an earlier one had come back.
                let last = judged.last().filter(|(last, _)| last.superseded && last.stale.is_some());
                let reason = || Some(verdict.reason.clone());
                self.changes.extend(last.map(|(last, _)| {
                    Change::Attempt(Attempt { stands_in: false, ..marked(last, reason()) })
                }));
                self.repeated.extend((attempt.state == State::Succeeded).then_some(attempt.slot));
                self.changes.extend(current().map(set_aside));
            }
            None => {}
        }
        let Some(revived) = revived else { return Vec::new() };
        let back = Change::Attempt(Attempt { superseded: false, stands_in: false, ..marked(revived, None) });
        current().map(set_aside).chain([back]).collect()
    }

    /// Refuses work that would use something else than the finished steps did.
    pub fn admit<'a>(&self, work: impl Iterator<Item = &'a Work>) -> Result<()> {
        if self.outdated.is_empty() {
            return Ok(());
        }
        let Survey { dependencies, facts, .. } = &self.survey;
        let groups = BTreeSet::from_iter(work.filter_map(|work| dependencies.group_of(work.node)));
        let used =
            BTreeSet::from_iter(groups.iter().flat_map(|group| &dependencies.groups[*group].dependencies));
        let concerns = |cause: &&Cause| {
            let kind = cause.dependency.map(|index| dependencies.all[index].kind);
            used.iter().any(|&&index| {
                // A variable that is no longer set has no fact.
                cause.dependency == Some(index)
                    || facts[index].contains_key(&cause.label)
                    || (kind == Some(Kind::TuningVariables) && kind == Some(dependencies.all[index].kind))
            })
        };
        let Some(reasons) = listed(self.outdated.iter().filter(concerns)) else { return Ok(()) };
        Err(Error::input(format!("the remaining steps would not be like the earlier ones: {reasons}")).help(
            "undo that and resume; or `scalerun run` the spec, which measures again, or with --keep mixes old and new",
        ))
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let outdated = listed(self.outdated.iter()).map(|reasons| out_of_date(&reasons));
        let written = &self.survey.taken_for_outputs;
        let written = (!written.is_empty()).then(|| {
            format!(
                "taken for an output, since it was written during the last run that names it: {}; if it is an input, name it in `inputs`",
                some_of(written.iter().cloned(), MAX_REASONS)
            )
        });
        let unseen = (self.survey.dependencies.contexts.len() > MAX_CONTEXTS).then(|| {
            format!(
                "changes to programs and libraries are noticed only in the first {MAX_CONTEXTS} environments"
            )
        });
        outdated.into_iter().chain(written).chain(unseen)
    }
}

pub fn out_of_date(reasons: &str) -> String {
    format!("the results are out of date: {reasons}; `scalerun run` measures again")
}

/// The warning for a look that failed.
pub fn unseen(error: &Error) -> String {
    format!("what the steps use is taken to be as it was: {}", error.message)
}

fn listed<'a>(causes: impl Iterator<Item = &'a Cause>) -> Option<String> {
    let texts = IndexSet::<&str>::from_iter(causes.map(|cause| cause.text.as_str()));
    let more = texts.len().checked_sub(MAX_REASONS).filter(|more| *more > 0);
    let shown = texts.iter().take(MAX_REASONS).map(|text| (*text).to_owned());
    (!texts.is_empty())
        .then(|| Vec::from_iter(shown.chain(more.map(|more| format!("and {more} more")))).join("; "))
}

impl Cause {
    fn of(difference: &Difference<'_>, dependency: Option<usize>) -> Self {
        Self {
            text: difference.to_string(),
            label: difference.label.to_owned(),
            dependency,
            is_unsettled: difference.old == UNSETTLED,
        }
    }
}

impl Judge<'_> {
    fn verdict(&mut self, group: usize, attempt: &Attempt) -> Option<Verdict> {
        let key = (group, (attempt.id.batch, attempt.task), attempt.needs.clone());
        let verdict = match self.known.get(&key) {
            Some(verdict) => verdict.clone(),
            None => {
                let mut causes = self.own_causes(group, attempt);
                let is_inherited = causes.is_empty();
                let of_needs = attempt.needs.iter().filter_map(|need| self.of_prerequisites.get(need));
                causes.extend(of_needs.flat_map(|verdict| verdict.causes.iter().cloned()));
                let verdict = listed(causes.iter()).map(|reason| Verdict {
                    reason: reason.into(),
                    causes: causes.into(),
                    is_inherited,
                });
                self.known.entry(key).or_insert(verdict).clone()
            }
        };
        if let Some(verdict) = verdict.as_ref().filter(|_| !attempt.slot.is_run()) {
            self.of_prerequisites.insert(attempt.id, verdict.clone());
        }
        verdict
    }

    fn own_causes(&self, group: usize, attempt: &Attempt) -> Vec<Cause> {
        let Survey { dependencies, facts, .. } = self.survey;
        let group = &dependencies.groups[group];
        let arrives = |difference: &Difference<'_>| {
            difference.label.strip_prefix("variable ").is_none_or(|name| !group.own_variables.contains(name))
        };
        let mut causes = Vec::new();
        for &index in group.dependencies.iter().filter(|index| !facts[**index].is_empty()) {
            let dependency = &dependencies.all[index];
            if dependency.maker.is_none_or(|maker| attempt.needs.contains(&maker))
                && let Some(then) = self.log.at(&dependency.name, attempt.id.batch)
            {
                let found = differences(then, &facts[index]).filter(arrives);
                causes.extend(found.map(|difference| Cause::of(&difference, Some(index))));
            }
        }
        let batch = &self.ledger.batches[&attempt.id.batch];
        if attempt.slot.is_run() && batch.number >= self.log.since {
            let steps = batch.size();
            // A run that had its batch to itself was not disturbed, whatever was allowed.
            if let Some(jobs) = self.jobs.filter(|jobs| steps.min(*jobs) != steps.min(batch.lanes)) {
                let [old, new] = [batch.lanes, jobs].map(|number| number.to_string());
                causes.push(Cause::of(&Difference { label: "--jobs", old: &old, new: &new }, None));
            }
            causes.extend(self.refitted.get(&(batch.number, attempt.task)).cloned());
        }
        causes
    }
}

/// The jobs with a node in which a later job found other CPUs. Only a job can tell a compute node's CPUs, and nodes
/// that merely differ from each other are no reason to measure again: the next job may get either kind.
async fn refitted(ledger: &Ledger, store: Option<&Store>, since: u32) -> Result<HashMap<TaskId, Cause>> {
    let queued =
        ledger.batches.range(since..).filter(|(_, batch)| batch.is_queued() && batch.kind == StepKind::Run);
    let Some(store) = store.filter(|_| queued.count() > 1) else { return Ok(HashMap::new()) };
    let mut seen = store.cpus_of_nodes().await?;
    seen.retain(|((batch, _), ..)| ledger.batches.get(batch).is_some_and(|batch| batch.is_queued()));
    let latest: HashMap<&str, &str> =
        seen.iter().map(|(_, host, cpus)| (host.as_str(), cpus.as_str())).collect();
    let cause = |(task, host, old): &(TaskId, String, String)| {
        let new = latest.get(host.as_str()).filter(|new| *new != old)?;
        Some((*task, Cause::of(&Difference { label: &format!("the CPUs of {host}"), old, new }, None)))
    };
    Ok(seen.iter().filter_map(cause).collect())
}

impl ResolvedStudy {
    pub async fn review(&mut self, ledger: &Ledger, store: Option<&Store>, policy: Policy) -> Result<Review> {
        let root = self.site.root(self.workplace().await?.as_deref());
        loop {
            let subject = Subject { plan: &self.plan, ledger, site: &self.site, store };
            let review = Review::of(subject, &root, &mut self.stored.uses, policy).await?;
            if !search::replace_outdated(&mut self.stored, &self.plan)? {
                return Ok(review);
            }
            (self.plan, _) = plan_with_new_points(&mut self.stored, &self.dir, &self.site).await?;
        }
    }
}
