//! The output of steps that have started, and scripts that repeat one by hand.

use std::path::{Path, PathBuf};

use crate::campaign::Campaign;
use crate::campaign::driver::staging::{IntactPrograms, dir_of_prerequisite};
use crate::error::Result;
use crate::job;
use crate::job::step::{self, StepPaths};
use crate::model::graph::Node;
use crate::model::ledger::Attempt;
use crate::model::state::State;
use crate::model::step::Slot;
use crate::readings::outputs::Outputs;
use crate::scheduler;
use crate::store::layout;

/// The attempt that stands for a step.
pub struct StartedStep<'a> {
    campaign: &'a Campaign,
    node: Node,
    attempt: &'a Attempt,
    pub state: State,
    pub reason: Option<&'a str>,
}

pub struct Replay {
    pub script: String,
    /// The folder of a step that it needs has been removed.
    pub lacks_a_folder: bool,
}

impl Campaign {
    /// The runs for which `only` holds, after all that they need.
    pub async fn started_steps(&self, only: Option<&str>) -> Result<Vec<StartedStep<'_>>> {
        let (graph, only, repeats) = (&self.plan.graph, self.select(only)?, self.repeats().await?);
        let runs =
            graph.runs(&repeats).filter(|(_, slot)| only.as_ref().is_none_or(|only| only.contains(slot)));
        let runs: Vec<(Node, Slot)> = runs.map(|(point, slot)| (Node::Point(point), slot)).collect();
        let needs = graph.all_needs(runs.iter().map(|run| run.0)).into_iter();
        let steps =
            needs.map(|need| (Node::Prerequisite(need), graph.slot_of_prerequisite(need))).chain(runs);
        let started = |(node, slot): (Node, Slot)| {
            let attempt = self.ledger.counting(slot).filter(|attempt| attempt.state != State::Queued)?;
            let (state, reason) = attempt.standing(Some(self.analysis));
            Some(StartedStep { campaign: self, node, attempt, state, reason })
        };
        Ok(steps.filter_map(started).collect())
    }
}

impl StartedStep<'_> {
    pub fn is_run(&self) -> bool {
        self.attempt.slot.is_run()
    }

    pub fn title(&self) -> Result<String> {
        let title = self.campaign.plan.setting(self.node)?.title();
        Ok(if self.is_run() { format!("{title} repeat={}", self.attempt.slot.repeat) } else { title })
    }

    pub fn dir(&self) -> PathBuf {
        self.campaign.step_dir(self.attempt.id)
    }

    pub fn outputs(&self) -> Result<Outputs> {
        self.campaign.files.outputs_to_read(&self.campaign.ledger, self.attempt.id)
    }

    pub fn job_log(&self) -> PathBuf {
        let batch = &self.campaign.ledger.batches[&self.attempt.id.batch];
        self.campaign.dir.join(batch.folder()).join(layout::log(self.attempt.task))
    }

    pub fn replay(&self) -> Result<Replay> {
        let Campaign { plan, ledger, site, .. } = self.campaign;
        let (slot, intact) = (self.attempt.slot, IntactPrograms::default());
        let root = site.root(ledger.workplace(self.attempt.id));
        let dir = format!("{}/{:.12}-{}", layout::REPLAYS, slot.key, slot.repeat);
        // A step that has been set aside and not yet made again has only its old folder.
        let dir_of = |need: u32| {
            let last =
                || ledger.history(plan.graph.slot_of_prerequisite(need)).last().map(|old| ledger.dir(old.id));
            dir_of_prerequisite(plan, ledger, need).or_else(last).unwrap_or_default()
        };
        let is_gone = |need: u32| site.transport.is_local() && !Path::new(&root).join(dir_of(need)).exists();
        let is_intact = &|program: &_| intact.check(site, program);
        let text = step::text(
            plan,
            self.node,
            &StepPaths { root: &root, dir: &dir, dir_of: &dir_of, repeat: slot.repeat, is_intact },
        )?;
        Ok(Replay {
            script: job::replay(&format!("{root}/{dir}"), &text, scheduler::of(plan)?.job_functions())?,
            lacks_a_folder: plan.graph.all_needs([self.node]).into_iter().any(is_gone),
        })
    }
}
