//! Turns stored attempts into the runs of a dataset.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::dataset::StoredCampaign;
use super::failures::EarlierFailures;
use super::selection::Selection;
use crate::error::Result;
use crate::model::dataset::{AttemptDir, Outcome, Point, Run};
use crate::model::digest::Digest;
use crate::model::ledger::{Attempt, AttemptId, TaskId};
use crate::model::measure::{Reading, Vocabulary, Warning};
use crate::model::outline::PointOutline;
use crate::model::provenance::{Conditions, NodeRecord, PreparedFolder, Provenance, Revision};
use crate::model::records::{JobRecord, Record};
use crate::model::sharing::Shared;
use crate::model::state::State;
use crate::model::step::StepKind;
use crate::model::uses::CHANGED_IN_USE;
use crate::model::value::Value;
use crate::plan::matrix::look_up;

const TAIL_LINES: usize = 12;
/// Reading the log of every failure would make a campaign that went wholly wrong slow to look at.
const MAX_TAILS: usize = 500;
/// Beyond those, a point's first failure still gets its excerpt, up to this many in all.
const MAX_FIRST_TAILS: usize = 2500;

/// The loader lets neighbouring runs share what is the same in them.
pub struct Loader<'a> {
    campaign: StoredCampaign<'a>,
    jobs: BTreeMap<TaskId, JobRecord>,
    prerequisite_records: HashMap<AttemptId, Record>,
    /// The records and readings of the attempts that were loaded last. Each is taken out when its run is made.
    records: HashMap<AttemptId, Record>,
    readings: HashMap<AttemptId, Reading>,
    vocabulary: Vocabulary,
    failures: EarlierFailures,
    last_conditions: Shared<Conditions>,
    last_facts: Shared<BTreeMap<String, String>>,
    last_parent: Shared<PathBuf>,
    /// The runs that `--keep` has kept stand beside newer ones.
    is_mixed: bool,
    /// How many excerpts of logs have been read, and the key of the step that had the last one.
    tails: usize,
    last_with_tail: Option<Digest>,
    /// The name of each prepare step, by its key.
    prepare_steps: HashMap<Digest, Arc<str>>,
    /// A job's nodes with a step's software, shared by all steps that have the same.
    nodes: HashMap<(TaskId, Software), Vec<Arc<NodeRecord>>>,
}

type Software = BTreeMap<String, String>;

/// The digests of what a step was made from.
#[derive(Default)]
pub struct Digests {
    pub binary: Option<String>,
    pub source: Option<String>,
    pub revision: Option<Revision>,
}

/// Whether the runs may have used different versions of something. They have not if every batch is out of date for
/// the same reasons, unless a file changed in the middle of one.
fn is_mixed(campaign: StoredCampaign) -> bool {
    if campaign.ledger.attempts.values().all(|attempt| attempt.stale.is_none()) {
        return false;
    }
    let keys: HashSet<&Digest> = campaign.graph.point_keys.iter().collect();
    let counts =
        |it: &&Attempt| !it.superseded && it.state == State::Succeeded && keys.contains(&it.slot.key);
    let mut reasons: HashMap<u32, HashSet<&str>> = HashMap::new();
    for attempt in campaign.ledger.attempts.values().filter(counts) {
        reasons.entry(attempt.id.batch).or_default().extend(attempt.stale.as_deref());
    }
    let first = reasons.values().next();
    reasons.values().any(|other| Some(other) != first || other.iter().any(|it| it.contains(CHANGED_IN_USE)))
}

/// Shares the value with the run before, if it is the same.
fn as_before<T: Clone + PartialEq>(last: &mut Shared<T>, value: T) -> Shared<T> {
    if **last != value {
        *last = value.into();
    }
    last.clone()
}

pub fn parameter(point: &PointOutline, name: &str) -> Option<Value> {
    match name {
        "launcher" => Some(Value::text(&*point.launcher)),
        "bind" => Some(Value::text(&*point.bind)),
        "profiler" => Some(Value::text(&*point.profiler)),
        _ => look_up(&point.params, &point.shape, name),
    }
}

/// The state of a replaced attempt, with its reason. One that ended unread would otherwise seem to be still running.
fn past_standing(attempt: &Attempt) -> (State, Option<&str>) {
    match attempt.standing(None) {
        (state, _) if state.is_live() => {
            (State::Invalid, Some("its output was not read under its own spec; undoing the edit reads it"))
        }
        standing => standing,
    }
}

impl<'a> Loader<'a> {
    pub async fn new(campaign: StoredCampaign<'a>) -> Result<Self> {
        let StoredCampaign { outline, store, ledger, .. } = campaign;
        let prerequisites = ledger.attempts.values().filter(|attempt| !attempt.slot.is_run());
        let records = store.records(&Vec::from_iter(prerequisites.map(|attempt| attempt.id))).await?;
        let steps = outline
            .prerequisites
            .iter()
            .map(|entry| &entry.step)
            .filter(|step| step.kind == StepKind::Prepare);
        Ok(Self {
            campaign,
            jobs: store.jobs().await?,
            prerequisite_records: records.clone(),
            records,
            readings: HashMap::new(),
            vocabulary: Vocabulary::default(),
            failures: EarlierFailures::new(ledger),
            last_conditions: Shared::default(),
            last_facts: Shared::default(),
            last_parent: Shared::default(),
            is_mixed: is_mixed(campaign),
            tails: 0,
            last_with_tail: None,
            prepare_steps: steps.map(|step| (step.key, step.name.clone())).collect(),
            nodes: HashMap::new(),
        })
    }

    pub async fn load(&mut self, attempts: impl Iterator<Item = &Attempt>) -> Result<()> {
        let (mut ids, mut by_analysis) = (Vec::new(), BTreeMap::<Digest, Vec<AttemptId>>::new());
        for attempt in attempts {
            ids.push(attempt.id);
            if let Some(verdict) = &attempt.verdict {
                by_analysis.entry(verdict.analysis).or_default().push(attempt.id);
            }
        }
        self.records = self.campaign.store.records(&ids).await?;
        for (analysis, ids) in by_analysis {
            self.readings
                .extend(self.campaign.store.readings_sharing(&ids, analysis, &mut self.vocabulary).await?);
        }
        Ok(())
    }

    pub fn run(
        &mut self,
        repeat: u32,
        attempt: Option<&Attempt>,
        standing: (State, Option<&str>),
        digests: &Digests,
    ) -> Run {
        let reading = match standing.0 {
            State::Succeeded | State::Invalid => {
                attempt.and_then(|attempt| self.readings.remove(&attempt.id))
            }
            _ => None,
        };
        let Reading { values, mut warnings, facts, .. } = reading.unwrap_or_default();
        let outcome = self.outcome(attempt, standing, digests);
        // A missing device is named long before the failure that it causes, and so not in the log's tail.
        if let Some(attempt) = attempt
            && standing.0 != State::Invalid
            && outcome.log_tail.is_some()
        {
            warnings.extend(self.campaign.files.outputs(self.campaign.ledger, attempt.id).complaints());
        }
        if attempt.is_some_and(|attempt| attempt.stands_in) && standing.0 == State::Succeeded {
            warnings.push(Warning::new("not_redone", "it is from before a `--redo` that has yet to succeed"));
        }
        if let Some(reason) = attempt.filter(|attempt| !attempt.superseded).and_then(|it| it.stale.as_ref()) {
            warnings.push(match self.is_mixed {
                true => Warning::new(
                    "mixed_provenance",
                    format!("old and new runs are mixed until a `run` without --keep: {reason}"),
                ),
                false => Warning::new(
                    "out_of_date",
                    format!("it is out of date until a `run` without --keep: {reason}"),
                ),
            });
        }
        let values = if standing.0 == State::Succeeded { values } else { Vec::new() };
        Run {
            repeat,
            outcome,
            values,
            warnings,
            facts: as_before(&mut self.last_facts, facts),
            is_excluded: false,
        }
    }

    pub fn outcome(
        &mut self,
        attempt: Option<&Attempt>,
        (state, reason): (State, Option<&str>),
        digests: &Digests,
    ) -> Outcome {
        let campaign = self.campaign;
        let mut outcome = Outcome {
            state,
            attempts: 0,
            earlier_failures: 0,
            reason: reason.map(str::to_owned),
            exit_code: None,
            dir: None,
            log_tail: None,
            provenance: None,
        };
        let (Some(attempt), false) = (attempt, state == State::Blocked) else { return outcome };
        outcome.attempts = campaign
            .ledger
            .history(attempt.slot)
            .filter(|other| other.generation == attempt.generation)
            .count() as u32;
        if outcome.attempts > 1 {
            outcome.earlier_failures = self.failures.before(campaign.ledger, attempt);
        }
        outcome.exit_code = attempt.exit_code;
        let mut parent = campaign.files.dir(campaign.ledger, attempt.id);
        parent.pop();
        let parent = as_before(&mut self.last_parent, parent);
        outcome.dir = Some(AttemptDir { parent, step: attempt.id.step });
        let most = if self.last_with_tail == Some(attempt.slot.key) { MAX_TAILS } else { MAX_FIRST_TAILS };
        if state.is_failure() && self.tails < most {
            (self.tails, self.last_with_tail) = (self.tails + 1, Some(attempt.slot.key));
            outcome.log_tail = Some(campaign.files.outputs(campaign.ledger, attempt.id).excerpt(TAIL_LINES));
        }
        outcome.provenance = self.records.remove(&attempt.id).map(|record| {
            let (task, unknown) = ((attempt.id.batch, attempt.task), JobRecord::default());
            let job = self.jobs.get(&task).unwrap_or(&unknown);
            let waiting = record.waiting_share();
            let record_of = |need: &AttemptId| self.prerequisite_records.get(need);
            let is_build = |need: &&AttemptId| campaign.ledger.batches[&need.batch].kind == StepKind::Build;
            let build = attempt.needs.iter().find(is_build).and_then(record_of);
            let modules = |need: &Record| (need.modules.clone(), need.asked_modules.clone());
            let modules_of_needs = attempt.needs.iter().filter_map(record_of).map(modules).collect();
            let prepared = |need: &AttemptId| {
                let key = campaign.ledger.attempts.get(need)?.slot.key;
                Some(PreparedFolder { name: self.prepare_steps.get(&key)?.clone(), key, attempt: *need })
            };
            let built = build.and_then(|build| build.binary.clone());
            let software = build.into_iter().flat_map(|build| build.software.clone()).chain(record.software);
            let nodes = self.nodes.entry((task, software.collect())).or_insert_with_key(|(_, software)| {
                let mut nodes: Vec<NodeRecord> = job.nodes.values().cloned().collect();
                nodes.iter_mut().for_each(|node| node.facts.extend(software.clone()));
                nodes.into_iter().map(Arc::new).collect()
            });
            let conditions = Conditions {
                env: record.env,
                inherited: job.inherited.clone(),
                modules: record.modules,
                asked_modules: record.asked_modules,
                modules_of_needs,
                prepared: attempt.needs.iter().filter_map(prepared).collect(),
                binary_digest: record.binary.or(built).or_else(|| digests.binary.clone()),
                source_digest: digests.source.clone(),
                revision: digests.revision.clone(),
                host: job.host.clone(),
                cpu_model: job.cpu_model.clone(),
                job: campaign.ledger.job_of(attempt),
                jobs: campaign.ledger.batches[&attempt.id.batch].lanes,
                batch_size: campaign.ledger.batches[&attempt.id.batch].size(),
                nodes: nodes.clone(),
            };
            Provenance {
                command: record.command,
                started: record.started,
                ended: record.end.map(|end| end.time),
                waiting,
                conditions: as_before(&mut self.last_conditions, conditions),
            }
        });
        outcome
    }

    /// Results that an edit or `--redo` replaced: a point for each key and generation.
    pub async fn superseded(&mut self, only: Option<&Selection>, repeats: &[u32]) -> Result<Vec<Point>> {
        let campaign = self.campaign;
        let wanted: HashMap<&Digest, &u32> = campaign.graph.point_keys.iter().zip(repeats).collect();
        let is_past = |attempt: &&Attempt| {
            let stand_in = campaign.ledger.stand_in(attempt.slot, campaign.outline.analysis);
            stand_in.map_or(attempt.superseded, |stand_in| stand_in.id != attempt.id)
                || wanted.get(&attempt.slot.key).is_none_or(|wanted| attempt.slot.repeat > **wanted)
        };
        // By key, generation and repeat, this keeps the first attempt that succeeded, or else the last one.
        let mut groups: HashMap<Digest, BTreeMap<u32, BTreeMap<u32, &Attempt>>> = HashMap::new();
        let mut succeeded = HashSet::new();
        for attempt in campaign
            .ledger
            .attempts
            .values()
            .filter(|attempt| attempt.slot.is_run() && !attempt.state.is_live())
            .filter(is_past)
        {
            if !succeeded.contains(&(attempt.slot, attempt.generation)) {
                groups
                    .entry(attempt.slot.key)
                    .or_default()
                    .entry(attempt.generation)
                    .or_default()
                    .insert(attempt.slot.repeat, attempt);
                if attempt.state == State::Succeeded {
                    succeeded.insert((attempt.slot, attempt.generation));
                }
            }
        }
        self.load(groups.values().flat_map(BTreeMap::values).flat_map(BTreeMap::values).copied()).await?;
        let mut points = Vec::new();
        // The launcher and the binding are known only for the points that the study still has.
        let present: HashMap<&Digest, &PointOutline> =
            campaign.graph.point_keys.iter().zip(&campaign.outline.points).collect();
        for past in campaign.store.keys().await? {
            let scope = |name: &str| match (name, present.get(&past.key)) {
                ("profiler", _) => Ok(Some(Value::text(&past.profiler))),
                ("launcher" | "bind", Some(point)) => Ok(parameter(point, name)),
                _ => Ok(look_up(&past.params, &past.shape, name)),
            };
            for attempts in groups.remove(&past.key).into_iter().flat_map(BTreeMap::into_values) {
                // A past point may lack a parameter that the expression names, and is then not selected.
                let is_selected = |attempt: &&Attempt| {
                    only.is_none_or(|only| {
                        only.holds(&scope, attempt.slot.repeat, past_standing(attempt).0).unwrap_or(false)
                    })
                };
                let run = |attempt: &Attempt| {
                    self.run(attempt.slot.repeat, Some(attempt), past_standing(attempt), &Digests::default())
                };
                let runs: Vec<Run> = attempts.into_values().filter(is_selected).map(run).collect();
                points.extend((!runs.is_empty()).then_some(Point {
                    params: past.params.clone().into(),
                    shape: past.shape,
                    profiler: past.profiler.clone().into(),
                    superseded: true,
                    runs,
                }));
            }
        }
        Ok(points)
    }
}
