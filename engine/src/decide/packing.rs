//! Grouping due work into batches, and a batch's work into jobs. Pure.

use std::time::Duration;

use indexmap::IndexMap;

use super::allocations::Split;
use super::ready::Work;
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::scheduler::slurm::limits::Limits;
use crate::scheduler::slurm::options::Allocation;
use crate::spec::site::Slurm;
use crate::spec::units;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
/// A job's time beyond its steps' timeouts, for starting and for ending a step that hangs.
const MARGIN: Duration = Duration::from_secs(30);

/// One submission: an array under Slurm, otherwise one process with one pack.
#[derive(Clone, Debug)]
pub struct BatchPlan {
    pub allocation: Option<Allocation>,
    pub packs: Vec<Vec<Work>>,
}

impl BatchPlan {
    pub fn work(&self) -> impl Iterator<Item = &Work> {
        self.packs.iter().flatten()
    }

    pub fn of_builds(&self) -> bool {
        self.work().any(|work| work.slot.is_build())
    }

    /// If every step reached its timeout. One that has none counts nothing.
    pub fn core_hours(&self, plan: &Plan, limits: &Limits) -> f64 {
        let Some(allocation) = &self.allocation else {
            return self
                .work()
                .map(|work| work.needs.shape.cores() as f64 * budget(plan, work).as_secs_f64() / 3600.0)
                .sum();
        };
        let cpus = limits
            .node_cpus(allocation)
            .filter(|_| allocation.exclusive)
            .unwrap_or(allocation.cpus_per_node());
        self.packs.len() as f64 * f64::from(allocation.nodes) * cpus as f64 * allocation.minutes as f64 / 60.0
    }
}

/// The longest that a step's executions of its command may take together.
fn command_budget(plan: &Plan, work: &Work) -> Duration {
    let executions = if work.slot.is_build() { 1 } else { plan.study.run.warmup.saturating_add(1) };
    work.timeout.unwrap_or_default().saturating_mul(executions)
}

/// The same with `before` and `after`, each of which has the whole timeout too.
pub fn budget(plan: &Plan, work: &Work) -> Duration {
    let run = &plan.study.run;
    let hooks = if work.slot.is_build() { 0 } else { run.before.iter().chain(&run.after).count() as u32 };
    command_budget(plan, work).saturating_add(work.timeout.unwrap_or_default().saturating_mul(hooks))
}

/// `work` is all builds or all runs.
pub fn pack(plan: &Plan, work: Vec<Work>, limits: &Limits) -> Result<Vec<BatchPlan>> {
    let Some(first) = work.first() else { return Ok(Vec::new()) };
    let on_login_node =
        first.slot.is_build() && plan.study.build.as_ref().is_some_and(|build| build.on_login_node);
    let Some(slurm) = plan.study.site.slurm.as_ref().filter(|_| !on_login_node) else {
        return Ok(vec![BatchPlan { allocation: None, packs: vec![work] }]);
    };
    let mut groups: IndexMap<Allocation, Vec<Work>> = IndexMap::new();
    let split = Split::of(plan)?;
    for work in work {
        let needs = &work.needs;
        let shared = Allocation {
            nodes: needs.shape.nodes,
            gpus: needs.shape.gpus,
            memory: work.memory,
            exclusive: slurm.exclusive && !work.slot.is_build(),
            options: needs.resources.slurm_options.clone(),
            extra: needs.resources.sbatch_args.clone(),
            ..Allocation::default()
        };
        groups.entry(shared).or_default().push(work);
    }
    let mut proposals = Vec::new();
    for (shared, work) in groups {
        proposals.extend(pack_group(plan, slurm, shared, work, split, limits)?);
    }
    Ok(proposals)
}

fn pack_group(
    plan: &Plan,
    slurm: &Slurm,
    shared: Allocation,
    mut work: Vec<Work>,
    split: Split,
    limits: &Limits,
) -> Result<Vec<BatchPlan>> {
    let longest =
        limits.longest_minutes(&shared).map_or(Duration::MAX, |minutes| Duration::from_secs(minutes * 60));
    let (most_steps, most_time) = match slurm.pack {
        Some(steps) => (steps as usize, longest),
        None => (usize::MAX, slurm.job_time.min(longest)),
    };
    let mut packs: Vec<Vec<Work>> = Vec::new();
    let mut filled = None;
    let part = |work: &Work| split.part(work.slot.repeat, work.in_separate_jobs);
    work.sort_by_key(part);
    for mut work in work {
        if work.timeout.is_none() {
            work.timeout = Some(DEFAULT_TIMEOUT.min(longest.saturating_sub(MARGIN)));
        } else if command_budget(plan, &work) > longest {
            // Hooks seldom need their time, so they lengthen a job only as far as the partition allows.
            let (needed, longest) = (units::show(command_budget(plan, &work)), units::show(longest));
            let error =
                Error::input(format!("a step may take {needed}, but a job here may last at most {longest}"));
            return Err(blame(plan, &work, error.help("shorten `timeout`, or choose another `partition`"))?);
        }
        let (budget, shares) = (budget(plan, &work), !work.alone && !work.slot.is_build());
        match (packs.last_mut(), filled) {
            (Some(pack), Some(time))
                if shares
                    && part(&pack[0]) == part(&work)
                    && pack.len() < most_steps
                    && time + budget <= most_time =>
            {
                pack.push(work);
                filled = Some(time + budget);
            }
            _ => {
                packs.push(vec![work]);
                filled = shares.then_some(budget);
            }
        }
    }
    let proposal = |packs: &[Vec<Work>]| {
        let minutes = |pack: &Vec<Work>| {
            let budgets = || pack.iter().map(|work| budget(plan, work));
            let needed = budgets().sum::<Duration>() + MARGIN + Duration::from_secs(pack.len() as u64);
            let allowed = most_time.max(budgets().max().unwrap_or_default() + MARGIN).min(longest);
            needed.min(allowed).as_secs().div_ceil(60)
        };
        let (tasks_per_node, cpus_per_task, widest) = width(packs);
        let allocation = Allocation {
            tasks_per_node,
            cpus_per_task,
            minutes: packs.iter().map(minutes).max().unwrap_or(1),
            ..shared.clone()
        };
        match limits.admit(&allocation) {
            Ok(()) => Ok(BatchPlan { allocation: Some(allocation), packs: packs.to_vec() }),
            Err(error) => Err(blame(plan, widest, error)?),
        }
    };
    packs.chunks(limits.max_array.max(1)).map(proposal).collect()
}

/// Tasks per node and CPUs per task that hold every step. Mixed shapes get a task for each CPU,
/// which any of them can regroup.
fn width(packs: &[Vec<Work>]) -> (u32, u32, &Work) {
    let layout = |work: &Work| (work.needs.shape.ranks_per_node, work.needs.shape.threads);
    let cpus = |work: &Work| layout(work).0.saturating_mul(layout(work).1);
    let all = || packs.iter().flatten();
    let widest =
        all().fold(&packs[0][0], |widest, work| if cpus(work) > cpus(widest) { work } else { widest });
    match layout(widest) {
        (tasks, threads) if all().all(|work| layout(work) == (tasks, threads)) => (tasks, threads, widest),
        _ if all().all(|work| layout(work).0 == 1) => (1, cpus(widest), widest),
        _ => (cpus(widest), 1, widest),
    }
}

fn blame(plan: &Plan, work: &Work, error: Error) -> Result<Error> {
    let setting = plan.step(work.index, work.slot.is_build())?;
    let partition =
        plan.study.site.slurm.iter().flat_map(|slurm| &slurm.options).find(|(key, _)| *key == "partition");
    let place = match (setting.step.timeouts.last(), partition) {
        (Some(timeout), _) if error.message.starts_with("a step") => Some(&timeout.place),
        (_, partition) => partition.map(|(_, template)| &template.place),
    };
    let error = error.when(&setting.describe());
    Ok(place.into_iter().fold(error, Error::at))
}
