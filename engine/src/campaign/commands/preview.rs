//! `plan`: what `run` would do, found without writing anything.

use std::collections::HashMap;
use std::rc::Rc;

use super::start;
use crate::analysis::cost::Total;
use crate::analysis::prediction::Durations;
use crate::campaign::driver::staging::Staged;
use crate::decide::batch::Batcher;
use crate::decide::packing::{self, BatchPlan};
use crate::decide::ready::{self, Due, RunRequest};
use crate::error::Result;
use crate::model::allocation::{Limits, NoLimits};
use crate::model::graph::Node;
use crate::model::ledger::{Batch, Change, Ledger};
use crate::model::step::StepKind;
use crate::model::value::Params;
use crate::plan::Plan;
use crate::results::Results;
use crate::results::selection::Selection;
use crate::scheduler;
use crate::stale::explain::{self, Reasons};
use crate::stale::vanished;
use crate::stale::{self, Survey};
use crate::store::archive::StepFiles;
use crate::store::study::StoredStudy;
use crate::store::{self, Store, layout};
use crate::study::{ResolvedStudy, StudyChoice, UnresolvedStudy};
use crate::study::{preflight, search};

pub struct Preview {
    pub study: ResolvedStudy,
    /// The site's values that the study uses.
    pub site_values: Params,
    /// The campaign so far.
    earlier: Option<(StoredStudy, Store)>,
}

pub struct Outlook {
    pub runs: usize,
    /// Steps that were under way at the last look.
    pub live: usize,
    pub batches: Vec<BatchPlan>,
    /// The cost if every step reached its timeout.
    pub most: Total,
    /// The cost of the due runs by what finished ones took, with how many of them it covers.
    pub likely: Option<(Total, usize)>,
    /// What searches will add to all of the above.
    pub searches: Vec<search::Cost>,
    pub reasons: Reasons,
    pub warnings: Vec<String>,
    ledger: Ledger,
}

impl Outlook {
    pub fn due(&self, kind: StepKind) -> usize {
        self.batches.iter().flat_map(BatchPlan::work).filter(|work| work.slot.kind == kind).count()
    }

    /// The files and folders that scalerun itself will make in the campaign.
    pub fn files(&self, plan: &Plan, dir: &std::path::Path) -> Result<usize> {
        let uncopied = plan
            .pins
            .kept()
            .into_iter()
            .filter(|bundle| !bundle.on_site && !dir.join(bundle.folder()).exists());
        const OF_A_JOB: usize = 8;
        // A step has a folder, its stdout and its stderr.
        const OF_A_STEP: usize = 3;
        let mut files =
            OF_A_JOB * self.jobs() + uncopied.map(|bundle| 1 + bundle.entries.len()).sum::<usize>();
        let mut placed_by_node = HashMap::new();
        for work in self.batches.iter().flat_map(BatchPlan::work) {
            let (study, is_run) = (plan.study_of(work.node), work.slot.is_run());
            let has_files = !is_run || !study.run.inputs.is_empty() || !study.run.files.is_empty();
            if has_files && !placed_by_node.contains_key(&work.node) {
                let setting = plan.setting(work.node)?;
                let case = plan.case_of(&setting);
                let recipe = case.recipe(&setting, &case.symbolic_locations(&setting))?;
                let inputs = recipe.inputs.iter().map(|it| {
                    it.paths.len() + if it.copy { it.input.files.entries.len().saturating_sub(1) } else { 0 }
                });
                let source = recipe.source.map_or(0, |source| source.entries.len());
                placed_by_node.insert(work.node, inputs.sum::<usize>() + recipe.decks.len() + source);
            }
            files += OF_A_STEP + placed_by_node.get(&work.node).unwrap_or(&0);
        }
        Ok(files)
    }

    pub fn jobs(&self) -> usize {
        self.batches.iter().map(|batch| batch.packs.len()).sum()
    }
}

impl Preview {
    pub async fn open(choice: StudyChoice<'_>) -> Result<Self> {
        let (unresolved, mut earlier) = (UnresolvedStudy::read(choice).await?, None);
        if store::is_campaign(&unresolved.dir) {
            let store = Store::open(&unresolved.dir).await?;
            earlier = Some((store.study().await?, store));
        }
        let site_values = unresolved.site_values.clone();
        let (mut study, _) =
            unresolved.resolve(earlier.as_ref().map(|(stored, store)| (stored, store))).await?;
        if earlier.is_none() {
            // A campaign draws its seed when it is made. Until then, one order of runs must stand for all.
            study.stored.seed = 0;
        }
        Ok(Self { study, site_values, earlier })
    }

    /// The graph of steps, for Graphviz.
    pub fn dot(&self) -> String {
        let plan = &self.study.plan;
        let describe = |node: Node| plan.setting(node).map(|setting| setting.describe()).unwrap_or_default();
        plan.graph.dot(|node| match node {
            Node::Prerequisite(index) => match plan.graph.prerequisite(index) {
                step if step.kind == StepKind::Build => format!("build\n{}", describe(node)),
                step => format!("prepare {}\n{}", step.name, describe(node)),
            },
            Node::Point(_) => format!(
                "run × {}\n{}",
                plan.tried(node).map_or(plan.study_of(node).run.repeat.min, |tried| tried.repeats),
                describe(node)
            ),
            Node::Results => "results".to_owned(),
            Node::Analyze(step) => format!("analyze\n{}", plan.analyze_steps()[step as usize].0),
        })
    }

    /// Works out what is due. A site that cannot be asked gives a warning, and is taken to be as it was.
    pub async fn outlook(&mut self, flags: &start::Flags, with_reasons: bool) -> Result<Outlook> {
        let (earlier, store) = self.earlier.as_ref().map(|(stored, store)| (stored, store)).unzip();
        let mut ledger = match store {
            Some(store) => store.ledger().await?,
            None => Ledger::default(),
        };
        let is_edited = earlier.is_some_and(|earlier| earlier.json() != self.study.stored.json());
        let mut warnings = preflight::advice(&self.study.plan, &self.study.site, earlier.is_some())?;
        // Nothing can be stale in a campaign that has run nothing.
        if !ledger.attempts.is_empty() {
            match self.study.review(&ledger, store, flags.policy()).await {
                Ok(review) => ledger.apply(review.changes),
                Err(error) => warnings.push(stale::unseen(&error)),
            }
        }
        let ResolvedStudy { plan, site, .. } = &self.study;
        let files = StepFiles::new(&self.study.dir);
        let mut request = start::request_for_all(plan, &ledger, store.map(|store| (store, &files))).await?;
        let chosen = Selection::parse(
            "--case",
            start::selecting(plan, None, &flags.cases)?.as_deref(),
            &plan.names_of_points(),
        )?;
        request.selected =
            chosen.map(|chosen| chosen.slots(plan, &ledger, plan.analysis_key())).transpose()?;
        let due = self.due(&mut ledger, &request, &mut warnings).await?;
        let mut limits: Rc<dyn Limits> = Rc::new(NoLimits);
        if !due.is_empty() {
            match scheduler::of(plan)?.limits(site).await {
                Ok(read) => limits = read,
                Err(error) => warnings.push(format!("the site's limits are not checked: {}", error.message)),
            }
        }
        let mut reasons = Reasons::default();
        if with_reasons {
            let before_edit = earlier.filter(|_| is_edited).map(StoredStudy::plan).transpose()?;
            reasons = explain::explain(plan, before_edit.as_ref(), &ledger, &due)?;
        }
        let batches = packing::pack_all(plan, due, &*limits)?;
        warnings.extend(packing::doubts(&batches, &*limits));
        let mut most = Total::default();
        batches.iter().for_each(|batch| batch.add_most(plan, &*limits, &mut most));
        let likely = self.likely_cost(&batches, &*limits).await?;
        Ok(Outlook {
            runs: request.repeats.iter().map(|repeats| *repeats as usize).sum(),
            live: ledger.live().count(),
            most,
            likely,
            batches,
            searches: search::costs(plan)?,
            reasons,
            warnings,
            ledger,
        })
    }

    /// A run is taken to last as long as the finished ones of its point, or as their curve predicts.
    async fn likely_cost(
        &self,
        batches: &[BatchPlan],
        limits: &dyn Limits,
    ) -> Result<Option<(Total, usize)>> {
        if self.earlier.is_none() || batches.is_empty() {
            return Ok(None);
        }
        let plan = &self.study.plan;
        let datasets = Results::open(&self.study.dir).await?.source().datasets(None, false).await?;
        let durations =
            Vec::from_iter(datasets.iter().map(|dataset| (&dataset.case, Durations::new(dataset))));
        let mut seconds_of = HashMap::new();
        let mut total = Total::default();
        let mut covered = 0;
        for batch in batches {
            for work in batch.work().filter(|work| work.slot.is_run()) {
                let seconds = *seconds_of.entry(work.node).or_insert_with(|| {
                    let setting = plan.setting(work.node).ok()?;
                    let (_, known) = durations.iter().find(|(case, _)| **case == setting.study.case)?;
                    Some(known.seconds(&setting.params)? * (1.0 + f64::from(setting.study.run.warmup)))
                });
                if let Some(seconds) = seconds {
                    let longest =
                        work.timeout.map_or(f64::INFINITY, |_| packing::budget(plan, work).as_secs_f64());
                    total.add(batch.footprint(work, limits), seconds.min(longest));
                    covered += 1;
                }
            }
        }
        Ok((covered > 0).then_some((total, covered)))
    }

    /// The due work includes the finished steps that must be made again, which are set aside in this copy of the ledger.
    async fn due(
        &self,
        ledger: &mut Ledger,
        request: &RunRequest,
        warnings: &mut Vec<String>,
    ) -> Result<Due> {
        let ResolvedStudy { plan, site, stored, .. } = &self.study;
        let due = ready::due(plan, ledger, request, stored.seed)?;
        let changes = vanished::set_aside(plan, ledger, &due, site, self.study.workplace()).await;
        let changes = changes.unwrap_or_else(|error| {
            warnings.push(format!("the builds are taken to be still there: {}", error.message));
            Vec::new()
        });
        if changes.is_empty() {
            return Ok(due);
        }
        ledger.apply(changes);
        ready::due(plan, ledger, request, stored.seed)
    }

    /// Stages every batch as `run` would, against a ledger that exists only in memory, and gives each text to `show`.
    pub async fn scripts(&self, outlook: Outlook, show: impl Fn(&str) -> Result<()>) -> Result<()> {
        let ResolvedStudy { plan, site, stored, .. } = &self.study;
        let (workplace, mut ledger) = (self.study.workplace().await?, outlook.ledger);
        let survey = Survey::default();
        for batch in outlook.batches {
            let batcher = Batcher {
                plan,
                ledger: &ledger,
                campaign_id: &stored.id,
                workplace: workplace.as_deref(),
                lanes: 1,
            };
            let new = batcher.make(batch, rand::random());
            let (staged, folder) =
                (Staged::new(plan, &ledger, site, &new, &survey, None)?, new.batch.folder());
            show(&format!(
                "#### submitted with\n{}\n#### {folder}/{}\n{}",
                staged.submission.last_call(),
                layout::JOB_SCRIPT,
                staged.job_script
            ))?;
            for task in 0..new.batch.tasks.len() {
                show(&format!("#### {folder}/{}", layout::steps(task as u32)))?;
                staged.entries(task).try_for_each(|entry| show(entry?.trim_end_matches('\0')))?;
            }
            let job = match new.batch.kind {
                StepKind::Build => "BUILD_JOB".to_owned(),
                _ => format!("JOB_OF_BATCH_{}", new.batch.number),
            };
            ledger.apply(
                new.intent().into_iter().chain([Change::Batch(Batch { job: Some(job), ..new.batch })]),
            );
        }
        Ok(())
    }
}
