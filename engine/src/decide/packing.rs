//! Grouping due work into batches, and a batch's work into jobs.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;

use super::allocations::Split;
use super::ready::{Due, Work};
use crate::analysis::cost::{Footprint, Total};
use crate::error::{Error, Place, Result};
use crate::model::allocation::{Allocation, Limits};
use crate::model::graph::Node;
use crate::plan::Plan;
use crate::spec::site::Queue;
use crate::spec::units;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
/// A job's time beyond its steps' timeouts, for starting and for ending a step that hangs.
const MARGIN: Duration = Duration::from_secs(30);

/// One submission: an array of jobs for a queue, or else one process.
#[derive(Clone, Debug)]
pub struct BatchPlan {
    pub allocation: Option<Allocation>,
    /// The steps of each job.
    pub packs: Vec<Vec<Work>>,
}

impl BatchPlan {
    pub fn work(&self) -> impl Iterator<Item = &Work> {
        self.packs.iter().flatten()
    }

    /// What a step holds while it runs. In a queue that is all of its job.
    pub fn footprint(&self, work: &Work, limits: &dyn Limits) -> Footprint {
        let shape = work.demands.shape;
        let (nodes, cores) = match &self.allocation {
            None => (shape.nodes, shape.cores() as f64),
            Some(allocation) => {
                let whole_node = if allocation.exclusive { limits.node_cpus(allocation) } else { None };
                let cpus = whole_node.unwrap_or(allocation.cpus_per_node());
                (allocation.nodes, f64::from(allocation.nodes) * cpus as f64)
            }
        };
        let nodes = f64::from(nodes);
        let whole = self.allocation.as_ref().filter(|allocation| allocation.exclusive && shape.gpus > 0);
        let gpus = whole.and_then(|it| limits.node_gpus(it)).unwrap_or(0).max(shape.gpus.into());
        Footprint { nodes: Some(nodes), cores: Some(cores), gpus: Some(nodes * gpus as f64) }
    }

    /// Adds the cost if every step reached its timeout.
    pub fn add_most(&self, plan: &Plan, limits: &dyn Limits, total: &mut Total) {
        match self.allocation.as_ref().zip(self.work().next()) {
            Some((allocation, first)) => {
                let seconds = self.packs.len() as f64 * allocation.minutes as f64 * 60.0;
                total.add(self.footprint(first, limits), seconds);
            }
            None => self
                .work()
                .for_each(|work| total.add(self.footprint(work, limits), budget(plan, work).as_secs_f64())),
        }
    }
}

/// The longest that a step's executions of its command may take together.
fn command_budget(plan: &Plan, work: &Work) -> Duration {
    let executions =
        if work.slot.is_run() { plan.study_of(work.node).run.warmup.saturating_add(1) } else { 1 };
    work.timeout.unwrap_or_default().saturating_mul(executions)
}

/// The longest that a step may take with `before` and `after`, each of which has the whole timeout too.
pub fn budget(plan: &Plan, work: &Work) -> Duration {
    let run = &plan.study_of(work.node).run;
    let hooks = match plan.definition_of(work.node) {
        Some(definition) => u32::from(definition.before.is_some()),
        None => run.before.iter().chain(&run.after).count() as u32,
    };
    command_budget(plan, work).saturating_add(work.timeout.unwrap_or_default().saturating_mul(hooks))
}

/// All the batches that the due work would take.
pub fn pack_all(plan: &Plan, due: Due, limits: &dyn Limits) -> Result<Vec<BatchPlan>> {
    let mut batches = Vec::new();
    for wave in due.into_waves() {
        batches.extend(pack(plan, wave, limits)?);
    }
    Ok(batches)
}

/// Packs the work of one wave.
pub fn pack(plan: &Plan, work: Vec<Work>, limits: &dyn Limits) -> Result<Vec<BatchPlan>> {
    let Some(first) = work.first() else { return Ok(Vec::new()) };
    let (Some(queue), true) = (&plan.study.site.queue, plan.is_queued(first.node)) else {
        return Ok(vec![BatchPlan { allocation: None, packs: vec![work] }]);
    };
    let mut groups: IndexMap<Allocation, Vec<Work>> = IndexMap::new();
    let splits = Vec::from_iter(plan.ranges().map(|(case, points)| (points, Split::of(case))));
    let part = |work: &Work| {
        let split = splits
            .iter()
            .find(|(points, _)| matches!(work.node, Node::Point(point) if points.contains(&point)));
        split.map_or(0, |(_, split)| split.part(work.turn, work.in_separate_jobs))
    };
    let own_header: Option<Arc<str>> = plan.header.as_ref().map(|header| header.text.as_str().into());
    for work in work {
        let demands = &work.demands;
        let keeps_layout = plan.study.site.scheduler.has_fixed_layout
            && demands.shape.nodes > 1
            && !plan.setting(work.node)?.is_launched();
        let shared = Allocation {
            nodes: demands.shape.nodes,
            tasks_per_node: if keeps_layout { demands.shape.ranks_per_node } else { 0 },
            cpus_per_task: if keeps_layout { demands.shape.threads } else { 0 },
            gpus: demands.shape.gpus,
            memory: work.memory,
            // Some schedulers do not say which GPUs of a shared node are a job's.
            exclusive: queue.exclusive && (work.slot.is_run() || demands.shape.gpus > 0),
            options: demands.resources.options.clone(),
            extra: demands.resources.submit_args.clone(),
            own_header: own_header.clone(),
            needs_whole_cores: !queue.exclusive && work.slot.is_run(),
            ..Allocation::default()
        };
        groups.entry(shared).or_default().push(work);
    }
    let mut batches = Vec::new();
    for (shared, work) in groups {
        batches.extend(pack_group(plan, queue, shared, work, &part, limits)?);
    }
    Ok(batches)
}

/// Packs work that asks the same of the scheduler. Only steps with the same `part` may share a job.
fn pack_group(
    plan: &Plan,
    queue: &Queue,
    shared: Allocation,
    mut work: Vec<Work>,
    part: &dyn Fn(&Work) -> u32,
    limits: &dyn Limits,
) -> Result<Vec<BatchPlan>> {
    let longest =
        limits.max_minutes(&shared).map_or(Duration::MAX, |minutes| Duration::from_secs(minutes * 60));
    let (max_steps, max_time) = match queue.pack {
        Some(steps) => (steps as usize, longest),
        None => (usize::MAX, queue.job_time.min(longest)),
    };
    // Beside its warm-ups and itself, a run that fails may have its nodes asked why. Two more describe the nodes.
    let launches = plan.studies().map(|study| study.run.warmup).max().unwrap_or(0) as usize + 2;
    let allowed_steps = limits.max_launches().map_or(usize::MAX, |most| most.saturating_sub(2) / launches);
    let max_steps = max_steps.min(allowed_steps);
    let is_certain = limits.is_certain(&shared);
    let mut packs: Vec<Vec<Work>> = Vec::new();
    // How much time the last pack's steps may take, if more may join them.
    let mut filled = None;
    work.sort_by_key(part);
    let group = |work: &Work| Some((work.twins?, work.turn));
    let mut group_sizes = HashMap::new();
    work.iter().filter_map(group).for_each(|group| *group_sizes.entry(group).or_insert(0u32) += 1);
    for mut work in work {
        let together = group(&work).map_or(1, |group| group_sizes[&group]);
        if work.timeout.is_none() {
            work.timeout = Some(DEFAULT_TIMEOUT.min(longest.saturating_sub(MARGIN) / together));
        } else if is_certain && command_budget(plan, &work) > longest {
            // Hooks seldom need their time, so they lengthen a job only as far as the partition allows.
            let (needed, longest) = (units::show(command_budget(plan, &work)), units::show(longest));
            let error =
                Error::input(format!("a step may take {needed}, but a job here may last at most {longest}"));
            let timeout = plan.setting(work.node)?.step.timeouts.last().map(|timeout| &timeout.place);
            return Err(blame(
                plan,
                &work,
                timeout,
                error.help("shorten `timeout`, or choose another `partition`"),
            )?);
        }
        let (budget, shares) = (budget(plan, &work), !work.alone && work.slot.is_run());
        let has_room = |pack: &[Work], time: Duration| {
            // Only the scheduler's own limits part twins, and the first of them joins a pack only if all fit.
            if together > 1 && pack.last().and_then(group) == group(&work) {
                pack.len() < allowed_steps && time + budget <= longest
            } else {
                pack.len() + together as usize <= max_steps && time + budget * together <= max_time
            }
        };
        match (packs.last_mut(), filled) {
            (Some(pack), Some(time)) if shares && part(&pack[0]) == part(&work) && has_room(pack, time) => {
                pack.push(work);
                filled = Some(time + budget);
            }
            _ => {
                packs.push(vec![work]);
                filled = shares.then_some(budget);
            }
        }
    }
    let batch = |packs: &[Vec<Work>]| {
        let minutes = |pack: &Vec<Work>| {
            let budgets = || pack.iter().map(|work| budget(plan, work));
            let needed = budgets().sum::<Duration>() + MARGIN + Duration::from_secs(pack.len() as u64);
            let of_twins = pack.chunk_by(|a, b| group(a).is_some() && group(a) == group(b));
            let indivisible = of_twins.map(|twins| twins.iter().map(|work| budget(plan, work)).sum()).max();
            let allowed = max_time.max(indivisible.unwrap_or(Duration::ZERO) + MARGIN).min(longest);
            let exceeds_limit = pack.iter().any(|work| command_budget(plan, work) > longest);
            let time = if exceeds_limit { needed } else { needed.min(allowed) };
            time.as_secs().div_ceil(60)
        };
        let (tasks_per_node, cpus_per_task, widest) = width(packs);
        let mut allocation = Allocation {
            tasks_per_node,
            cpus_per_task,
            minutes: packs.iter().map(minutes).max().unwrap_or(1),
            ..shared.clone()
        };
        limits.adjust(&mut allocation);
        match limits.admit(&allocation) {
            Err(error) if is_certain => Err(blame(plan, widest, None, error)?),
            _ => Ok(BatchPlan { allocation: Some(allocation), packs: packs.to_vec() }),
        }
    };
    // All jobs of an array are alike. On a shared node, a narrow one would be charged for the CPUs of the widest.
    let mut by_width: IndexMap<_, Vec<Vec<Work>>> = IndexMap::new();
    for pack in packs {
        let (tasks, cpus, _) = width(std::slice::from_ref(&pack));
        by_width.entry((!shared.exclusive).then_some((tasks, cpus))).or_default().push(pack);
    }
    by_width.values().flat_map(|packs| packs.chunks(limits.max_array().max(1))).map(batch).collect()
}

/// A sentence for each limit that these jobs seem to break, but that may not hold for them.
pub fn doubts(batches: &[BatchPlan], limits: &dyn Limits) -> BTreeSet<String> {
    let doubt = |allocation: &Allocation| {
        let too_long = limits.max_minutes(allocation).filter(|most| allocation.minutes > *most);
        let too_long = too_long
            .map(|most| format!("a job takes {} min, but the limit seems to be {most}", allocation.minutes));
        let seeming = too_long.or_else(|| limits.admit(allocation).err().map(|error| error.message))?;
        Some(format!("{seeming}; other rules may apply here, so the scheduler will decide"))
    };
    let allocations = batches.iter().filter_map(|batch| batch.allocation.as_ref());
    allocations.filter(|allocation| !limits.is_certain(allocation)).filter_map(doubt).collect()
}

/// Tasks per node and CPUs per task that hold every step. Mixed shapes get a task for each CPU,
/// which any of them can regroup. The widest step comes third.
fn width(packs: &[Vec<Work>]) -> (u32, u32, &Work) {
    let layout = |work: &Work| (work.demands.shape.ranks_per_node, work.demands.shape.threads);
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

/// Points the error at `place`, or else at the site's partition.
fn blame(plan: &Plan, work: &Work, place: Option<&Place>, error: Error) -> Result<Error> {
    let mut options = plan.study.site.queue.iter().flat_map(|queue| &queue.options);
    let partition = options.find(|(key, _)| *key == "partition").map(|(_, template)| &template.place);
    let error = error.when(&plan.setting(work.node)?.describe());
    Ok(place.or(partition).into_iter().fold(error, Error::at))
}
