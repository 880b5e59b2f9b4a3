//! From the database to the `Dataset` that views, comparisons and the report read.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::selection::Selection;
use crate::analysis;
use crate::campaign::Campaign;
use crate::error::Result;
use crate::model::dataset::{Build, Dataset, NodeRecord, Outcome, Point, Provenance, Run};
use crate::model::digest::Digest;
use crate::model::files::Pin;
use crate::model::ledger::{Attempt, AttemptId, Slot, TaskId};
use crate::model::measure::Reading;
use crate::model::records::{JobRecord, Record};
use crate::model::state::State;
use crate::plan::matrix::look_up;

const TAIL_LINES: usize = 12;
/// Reading the log of every failure would make a campaign that went wholly wrong slow to look at.
const MAX_TAILS: usize = 500;
const POINTS_AT_ONCE: usize = 500;

struct Loader<'a> {
    campaign: &'a Campaign,
    jobs: BTreeMap<TaskId, JobRecord>,
    build_records: HashMap<AttemptId, Record>,
    records: HashMap<AttemptId, Record>,
    readings: HashMap<AttemptId, Reading>,
    tails: usize,
    /// A job's nodes with a step's software, shared by all steps that have the same.
    nodes: HashMap<(TaskId, Software), Vec<Arc<NodeRecord>>>,
}

type Software = BTreeMap<String, String>;

/// The digests of what a step was made from.
#[derive(Default)]
struct Origin {
    binary: Option<String>,
    source: Option<String>,
}

impl Campaign {
    pub async fn dataset(&self, only: Option<&Selection>, history: bool) -> Result<Dataset> {
        let (plan, ledger) = (&self.plan, &self.ledger);
        let builds: Vec<AttemptId> = ledger
            .attempts
            .values()
            .filter(|attempt| attempt.slot.is_build())
            .map(|attempt| attempt.id)
            .collect();
        let build_records = self.store.records(&builds).await?;
        let (records, readings) = (build_records.clone(), HashMap::new());
        let mut loader = Loader {
            campaign: self,
            jobs: self.store.jobs().await?,
            build_records,
            records,
            readings,
            tails: 0,
            nodes: HashMap::new(),
        };
        let mut dataset = Dataset {
            name: plan.study.name.clone(),
            site: self.site.name.clone(),
            spec_text: self.stored.spec_text.clone(),
            question: plan.question(),
            axes: plan.axes(),
            ..Dataset::default()
        };
        let mut sources = Vec::new();
        for (build, key) in (0..).zip(&plan.build_keys) {
            let (setting, slot) = (plan.build(build)?, Slot::build(*key));
            let source = match setting.source_request()?.map(|(request, _)| plan.pin(&request)).transpose()? {
                Some(Pin::Source { files, .. }) => Some(files.digest.to_string()),
                _ => None,
            };
            let origin = Origin { binary: None, source: source.clone() };
            let outcome =
                loader.outcome(ledger.counting(slot), ledger.standing(slot, None, self.analysis), &origin);
            dataset.builds.push(Build { params: setting.params, outcome });
            sources.push(source);
        }
        let repeats = self.repeats().await?;
        for points in plan.points().collect::<Vec<_>>().chunks(POINTS_AT_ONCE) {
            let slots = |point: u32| {
                (1..=repeats[point as usize])
                    .map(move |repeat| Slot { key: plan.point_keys[point as usize], repeat })
            };
            loader
                .load(points.iter().flat_map(|point| slots(*point)).filter_map(|slot| ledger.counting(slot)))
                .await?;
            for point in points.iter().copied() {
                let setting = plan.point(point)?;
                let source = plan.graph.prerequisite(point).and_then(|build| sources[build as usize].clone());
                let origin = Origin {
                    binary: plan.program(&setting)?.map(|program| program.digest.to_string()),
                    source,
                };
                let mut runs = Vec::new();
                for slot in slots(point) {
                    let standing = self.standing(point, slot.repeat);
                    if only.map_or(Ok(true), |only| only.holds(&setting, slot.repeat, standing.0))? {
                        runs.push(loader.run(slot.repeat, ledger.counting(slot), standing, &origin));
                    }
                }
                let profiler = setting.profiler.to_string();
                dataset.points.extend((!runs.is_empty()).then_some(Point {
                    shape: setting.shape,
                    params: setting.params,
                    profiler,
                    superseded: false,
                    runs,
                }));
            }
        }
        if history {
            dataset.points.extend(loader.superseded(only, &repeats).await?);
        }
        if let Some(only) = only.filter(|_| dataset.points.is_empty()) {
            return Err(only.matches_nothing());
        }
        analysis::annotate(&mut dataset);
        Ok(dataset)
    }
}

impl Loader<'_> {
    async fn load(&mut self, attempts: impl Iterator<Item = &Attempt>) -> Result<()> {
        let (mut ids, mut by_analysis) = (Vec::new(), BTreeMap::<Digest, Vec<AttemptId>>::new());
        for attempt in attempts {
            ids.push(attempt.id);
            attempt
                .verdict
                .iter()
                .for_each(|verdict| by_analysis.entry(verdict.analysis).or_default().push(attempt.id));
        }
        self.records = self.campaign.store.records(&ids).await?;
        for (analysis, ids) in by_analysis {
            self.readings.extend(self.campaign.store.readings(&ids, analysis).await?);
        }
        Ok(())
    }

    fn run(
        &mut self,
        repeat: u32,
        attempt: Option<&Attempt>,
        standing: (State, Option<&str>),
        origin: &Origin,
    ) -> Run {
        let reading = attempt
            .and_then(|attempt| self.readings.remove(&attempt.id))
            .filter(|_| matches!(standing.0, State::Succeeded | State::Invalid));
        let Reading { values, mut warnings, facts, .. } = reading.unwrap_or_default();
        let outcome = self.outcome(attempt, standing, origin);
        // A missing device is named long before the failure that it causes, and so not in the log's tail.
        if let Some(attempt) = attempt.filter(|_| standing.0 != State::Invalid && outcome.log_tail.is_some())
        {
            warnings.extend(self.campaign.outputs(attempt.id).complaints());
        }
        let values = if standing.0 == State::Succeeded { values } else { Vec::new() };
        Run { repeat, outcome, values, warnings, facts, is_excluded: false }
    }

    fn outcome(
        &mut self,
        attempt: Option<&Attempt>,
        (state, reason): (State, Option<&str>),
        origin: &Origin,
    ) -> Outcome {
        let campaign = self.campaign;
        let mut outcome = Outcome {
            state,
            attempts: 0,
            reason: reason.map(str::to_owned),
            exit_code: None,
            dir: None,
            log_tail: None,
            provenance: None,
        };
        let Some(attempt) = attempt.filter(|_| state != State::Blocked) else { return outcome };
        outcome.attempts = campaign
            .ledger
            .history(attempt.slot)
            .filter(|other| other.generation == attempt.generation)
            .count() as u32;
        outcome.exit_code = attempt.exit_code;
        outcome.dir = Some(campaign.step_dir(attempt.id));
        if state.is_failure() && self.tails < MAX_TAILS {
            self.tails += 1;
            outcome.log_tail = Some(campaign.outputs(attempt.id).tail(TAIL_LINES));
        }
        outcome.provenance = self.records.remove(&attempt.id).map(|record| {
            let (task, unknown) = ((attempt.id.batch, attempt.task), JobRecord::default());
            let job = self.jobs.get(&task).unwrap_or(&unknown);
            let build = attempt.build.and_then(|build| self.build_records.get(&build));
            let built = build.and_then(|build| build.binary.clone());
            let software = build.into_iter().flat_map(|build| build.software.clone()).chain(record.software);
            let nodes = self.nodes.entry((task, software.collect())).or_insert_with_key(|(_, software)| {
                let mut nodes: Vec<NodeRecord> = job.nodes.values().cloned().collect();
                nodes.iter_mut().for_each(|node| node.facts.extend(software.clone()));
                nodes.into_iter().map(Arc::new).collect()
            });
            Provenance {
                command: record.command,
                env: record.env,
                inherited: job.inherited.clone(),
                modules: record.modules,
                asked_modules: record.asked_modules,
                modules_of_needs: Vec::from_iter(
                    build.map(|build| (build.modules.clone(), build.asked_modules.clone())),
                ),
                binary_digest: record.binary.or(built).or_else(|| origin.binary.clone()),
                source_digest: origin.source.clone(),
                host: job.host.clone(),
                cpu_model: job.cpu_model.clone(),
                started: record.started,
                ended: record.end.map(|end| end.time),
                job: campaign.ledger.job_of(attempt),
                jobs: campaign.ledger.batches[&attempt.id.batch].lanes,
                nodes: nodes.clone(),
            }
        });
        outcome
    }

    /// Results that an edit or `--redo` replaced: a point for each key and generation.
    async fn superseded(&mut self, only: Option<&Selection>, repeats: &[u32]) -> Result<Vec<Point>> {
        let campaign = self.campaign;
        let is_past = |attempt: &&Attempt| {
            attempt.superseded
                || campaign
                    .point_of(attempt.slot)
                    .is_none_or(|point| attempt.slot.repeat > repeats[point as usize])
        };
        let mut groups: HashMap<Digest, BTreeMap<u32, BTreeMap<u32, &Attempt>>> = HashMap::new();
        let mut succeeded = HashSet::new();
        for attempt in campaign
            .ledger
            .attempts
            .values()
            .filter(|attempt| !attempt.slot.is_build() && !attempt.state.is_live())
            .filter(is_past)
        {
            if !succeeded.contains(&(attempt.slot, attempt.generation)) {
                groups
                    .entry(attempt.slot.key)
                    .or_default()
                    .entry(attempt.generation)
                    .or_default()
                    .insert(attempt.slot.repeat, attempt);
                succeeded.extend(
                    (attempt.state == State::Succeeded).then_some((attempt.slot, attempt.generation)),
                );
            }
        }
        self.load(groups.values().flat_map(BTreeMap::values).flat_map(BTreeMap::values).copied()).await?;
        let mut points = Vec::new();
        for subject in campaign.store.subjects().await? {
            let scope = |name: &str| Ok(look_up(&subject.params, &subject.shape, name));
            for attempts in groups.remove(&subject.key).into_iter().flat_map(BTreeMap::into_values) {
                let is_selected = |attempt: &&Attempt| {
                    only.is_none_or(|only| {
                        only.holds(&scope, attempt.slot.repeat, attempt.standing(None).0).unwrap_or(false)
                    })
                };
                let run = |attempt: &Attempt| {
                    let unread = (
                        State::Invalid,
                        Some("its output was not read under its own spec; undoing the edit reads it"),
                    );
                    let standing =
                        Some(attempt.standing(None)).filter(|(state, _)| !state.is_live()).unwrap_or(unread);
                    self.run(attempt.slot.repeat, Some(attempt), standing, &Origin::default())
                };
                let runs: Vec<Run> = attempts.into_values().filter(is_selected).map(run).collect();
                let (params, profiler) = (subject.params.clone(), subject.profiler.clone());
                points.extend((!runs.is_empty()).then_some(Point {
                    params,
                    shape: subject.shape,
                    profiler,
                    superseded: true,
                    runs,
                }));
            }
        }
        Ok(points)
    }
}
