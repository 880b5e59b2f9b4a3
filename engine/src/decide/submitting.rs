//! One round of submissions: wave after wave, batch after batch, until all is queued or a limit is met.

use std::collections::VecDeque;
use std::rc::Rc;

use super::batch::{Batcher, NewBatch};
use super::packing::{self, BatchPlan};
use super::ready::{Due, Work};
use crate::error::{Error, Result};
use crate::model::allocation::Limits;
use crate::model::ledger::{Batch, Change, Ledger, Task};
use crate::model::observation::Submission;
use crate::plan::Plan;

/// After this many submissions in a row with no clear answer, the site counts as unreachable.
const MAX_UNANSWERED: u32 = 6;
/// Under `archive`, the most runs in one job on a direct site. A job's folders are packed only once it has ended.
const MAX_UNARCHIVED: usize = 2000;

/// What has been learnt about the site's queue. It outlasts a round.
pub struct QueueKnowledge {
    pub limits: Rc<dyn Limits>,
    /// The user's jobs in the queue, as far as we know.
    pub queued_jobs: usize,
    /// What a limit that the scheduler did not tell us about has been found to allow in one batch.
    learned_size: Option<usize>,
    /// How many submissions in a row have had no clear answer.
    unanswered: u32,
}

impl QueueKnowledge {
    pub fn new(limits: Rc<dyn Limits>) -> Self {
        Self { limits, queued_jobs: 0, learned_size: None, unanswered: 0 }
    }

    /// How many more jobs may be queued, and the limit that says so.
    fn room(
        &self,
        plan: &Plan,
        ledger: &Ledger,
        batch: &BatchPlan,
        is_chained: bool,
    ) -> Option<(usize, String)> {
        let (allocation, queue) = batch.allocation.as_ref().zip(plan.study.site.queue.as_ref())?;
        let ours = ledger.open_tasks().filter(|(batch, _)| ledger.batches[batch].is_queued()).count();
        let max_jobs = if is_chained { None } else { queue.max_jobs };
        let of_study = max_jobs.map(|max| ((max as usize).saturating_sub(ours), format!("max_jobs = {max}")));
        let title = plan.study.site.scheduler.title;
        let of_scheduler = self.limits.max_queued(allocation).map(|max| {
            (max.saturating_sub(self.queued_jobs), format!("{title}'s limit of {max} submitted jobs"))
        });
        of_study.into_iter().chain(of_scheduler).min()
    }
}

/// What a round has left undone.
#[derive(Clone, Debug, Default)]
pub struct HeldBack {
    /// Steps of any kind that are due but not queued, and the runs among them.
    pub steps: usize,
    pub runs: usize,
    /// The limit that held them back. Without one, they wait for a step that no job can wait for, or for an archive.
    pub limit: Option<String>,
    /// The last submission got no clear answer, so nothing more was tried.
    pub is_in_doubt: bool,
}

#[derive(Default)]
pub struct SubmissionRound {
    waves: VecDeque<Vec<Work>>,
    /// What is left of the present wave.
    batches: VecDeque<BatchPlan>,
    pub held_back: HeldBack,
    /// Under `--detach`, nobody is there to keep to `max_jobs` by holding jobs back. They are then all queued, in
    /// batches of at most so many, each of which waits for those before it.
    pub links: Option<usize>,
}

/// What the answer to a submission calls for.
pub enum Consequence {
    /// Commit these changes, and pass the remark on.
    Keep(Vec<Change>, Option<String>),
    /// It did not land: commit these changes and remove its files. An error ends the loop after that.
    TakeBack(Vec<Change>, Option<Error>),
}

impl SubmissionRound {
    /// With `detach`, nobody will be there to submit later what is held back now.
    pub fn new(plan: &Plan, ledger: &Ledger, mut due: Due, detach: bool) -> Self {
        let held_back = HeldBack { steps: due.work().count(), runs: due.runs.len(), ..HeldBack::default() };
        let site = &plan.study.site;
        if site.archive && site.queue.is_none() && !detach {
            let live = ledger.live().filter(|attempt| attempt.slot.is_run()).count();
            due.runs.truncate(MAX_UNARCHIVED.saturating_sub(live));
        }
        let max_jobs = site.queue.as_ref().and_then(|queue| queue.max_jobs);
        let links = if detach { max_jobs.map(|max| max as usize) } else { None };
        Self { waves: due.into_waves().collect(), batches: VecDeque::new(), held_back, links }
    }

    /// The next batch to submit, or `None` once the round is over. A wave is packed only when those before it are
    /// queued, so that it can name their jobs.
    pub fn next(&mut self, batcher: &Batcher<'_>, queue: &QueueKnowledge) -> Result<Option<BatchPlan>> {
        if self.held_back.limit.is_some() || self.held_back.is_in_doubt {
            return Ok(None);
        }
        while self.batches.is_empty()
            && let Some(mut wave) = self.waves.pop_front()
        {
            wave.retain(|work| batcher.can_submit(work));
            self.batches = packing::pack(batcher.plan, wave, &*queue.limits)?.into();
        }
        let Some(mut batch) = self.batches.pop_front() else { return Ok(None) };
        let room = queue.room(batcher.plan, batcher.ledger, &batch, self.links.is_some());
        let bounds = [room.as_ref().map(|room| room.0), queue.learned_size, self.links];
        let size = bounds.into_iter().flatten().fold(batch.packs.len(), usize::min);
        if size == 0 {
            self.held_back.limit = room.map(|room| room.1);
            return Ok(None);
        }
        if size < batch.packs.len() {
            let rest = BatchPlan { allocation: batch.allocation.clone(), packs: batch.packs.split_off(size) };
            self.batches.push_front(rest);
        }
        Ok(Some(batch))
    }

    pub fn take_answer(
        &mut self,
        plan: &Plan,
        queue: &mut QueueKnowledge,
        new: NewBatch,
        answer: Submission,
    ) -> Result<Consequence> {
        let (site, size) = (&plan.study.site, new.batch.tasks.len());
        let consequence = match answer {
            Submission::Accepted(job, remark) => {
                queue.unanswered = 0;
                let accepted = Change::Batch(Batch { job: Some(job), ..new.batch.clone() });
                Consequence::Keep(vec![accepted], (!remark.is_empty()).then_some(remark))
            }
            Submission::Unknown(why) => {
                queue.unanswered += 1;
                if queue.unanswered >= MAX_UNANSWERED {
                    return Err(Error::unavailable(format!(
                        "submitting to site {} keeps failing: {why}",
                        site.name
                    )));
                }
                self.held_back.is_in_doubt = true;
                let remark = format!("a submission may not have landed, so the queue will be asked: {why}");
                Consequence::Keep(Vec::new(), (!why.is_empty()).then_some(remark))
            }
            Submission::Deferred(why) => {
                // Every job counts against the limit, so a batch of the same size would be refused for ever.
                queue.learned_size = Some(size.div_ceil(2));
                if size == 1 {
                    let first_line = why.lines().next().unwrap_or_default();
                    self.held_back.limit =
                        Some(format!("{}'s submit limit ({first_line})", site.scheduler.title));
                }
                let changes = undoing(&new);
                self.batches.push_front(new.plan);
                return Ok(Consequence::TakeBack(changes, None));
            }
            Submission::Refused(why) => {
                let error = if new.batch.is_queued() {
                    Error::input(format!("{} refused a job:\n{why}", site.scheduler.title))
                        .help("mend the site's keys, and `run` again")
                } else {
                    Error::input(format!("site {} cannot run jobs: {why}", site.name))
                        .help("put a newer bash first on its PATH, or choose another --site")
                };
                return Ok(Consequence::TakeBack(undoing(&new), Some(error)));
            }
        };
        queue.queued_jobs += size;
        self.held_back.steps -= new.attempts.len();
        self.held_back.runs -= new.attempts.iter().filter(|attempt| attempt.slot.is_run()).count();
        Ok(consequence)
    }
}

/// The changes that take a batch's intent back.
fn undoing(new: &NewBatch) -> Vec<Change> {
    let tasks = new.batch.tasks.iter().map(|task| Task { closed: true, ..task.clone() }).collect();
    let released = new.attempts.iter().map(|attempt| Change::Release(attempt.id));
    released.chain([Change::Batch(Batch { tasks, ..new.batch.clone() })]).collect()
}
