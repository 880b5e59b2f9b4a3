//! The start of `run` and `resume`: all that comes before the loop.

use std::borrow::Cow;
use std::path::Path;
use std::rc::Rc;

use crate::campaign::Campaign;
use crate::campaign::access::Access;
use crate::campaign::driver::collect::Collector;
use crate::campaign::driver::watch::Watcher;
use crate::campaign::driver::{Driver, Listener};
use crate::campaign::repeats_of;
use crate::decide::ready::{self, RunRequest};
use crate::decide::turn::LoopOptions;
use crate::error::{Error, Result, count};
use crate::model::allocation::Limits;
use crate::model::ledger::{Attempt, Change, Ledger, Withdrawal};
use crate::model::step::StepKind;
use crate::paths::locate;
use crate::plan::Plan;
use crate::results::selection::Selection;
use crate::stale::{self, Policy};
use crate::stale::{explain, vanished};
use crate::store::archive::StepFiles;
use crate::store::{self, Store};
use crate::study::history;
use crate::study::{ResolvedStudy, StudyChoice, UnresolvedStudy};
use crate::study::{copies, preflight};

/// The flags of `run` and `resume`.
#[derive(Default)]
pub struct Flags {
    pub detach: bool,
    pub jobs: Option<u32>,
    pub cases: Vec<String>,
    pub only: Option<String>,
    pub redo: Option<String>,
    pub max_fails: Option<u32>,
    pub take_over: bool,
    pub keep: bool,
    pub history: Option<history::Asked>,
}

impl Flags {
    /// What `run` does with stale steps.
    pub fn policy(&self) -> Policy {
        let jobs = self.jobs.unwrap_or(1);
        if self.keep { Policy::Keep { jobs } } else { Policy::Repeat { jobs } }
    }
}

/// What was asked for, checked against the plan.
struct Asked<'a> {
    flags: &'a Flags,
    /// How many steps run side by side.
    lanes: u32,
    only: Option<Selection>,
    redo: Option<Selection>,
}

impl<'a> Asked<'a> {
    fn new(flags: &'a Flags, plan: &Plan) -> Result<Self> {
        let site = &plan.study.site;
        if flags.jobs.is_some_and(|jobs| jobs > 1) && site.queue.is_some() {
            let help = format!(
                "under {}, `pack` and `max_jobs` decide what runs side by side",
                site.scheduler.title
            );
            return Err(Error::input("--jobs is for direct sites").help(help));
        }
        let is_tracked = plan.history().is_some_and(|history| history.tracking().is_some());
        if is_tracked && (flags.only.is_some() || !flags.cases.is_empty()) {
            return Err(
                Error::input("a tracked history chooses its runs itself").help("leave out --only and --case")
            );
        }
        let names = plan.names_of_points();
        Ok(Self {
            flags,
            lanes: flags.jobs.unwrap_or(1),
            only: Selection::parse(
                "--only",
                selecting(plan, flags.only.as_deref(), &flags.cases)?.as_deref(),
                &names,
            )?,
            redo: Selection::parse("--redo", flags.redo.as_deref(), &names)?,
        })
    }

    /// Returns the request, and the changes by which `--redo` sets attempts aside.
    async fn request(
        &self,
        plan: &Plan,
        ledger: &Ledger,
        stored: Option<(&Store, &StepFiles)>,
    ) -> Result<(RunRequest, Vec<Change>)> {
        let slots = |selection: &Option<Selection>| {
            selection.as_ref().map(|selection| selection.slots(plan, ledger, plan.analysis_key())).transpose()
        };
        let selected = slots(&self.only)?.or(crate::decide::history::open_runs(plan)?);
        let request = RunRequest { selected, ..request_for_all(plan, ledger, stored).await? };
        let redone = slots(&self.redo)?.into_iter().flatten().filter(|slot| request.wants(*slot));
        let changes = redone.flat_map(|slot| ledger.current(slot)).map(Attempt::set_aside).collect();
        Ok((request, changes))
    }
}

/// The expression that stands for `--only` and `--case` together.
pub fn selecting(plan: &Plan, only: Option<&str>, cases: &[String]) -> Result<Option<String>> {
    Selection::with_cases(only, cases, plan.studies().filter_map(|study| study.case.as_deref()))
}

/// What `run` asks for when no flag is given. No size waits in it, so that all which may come to run are checked.
pub async fn request_for_all(
    plan: &Plan,
    ledger: &Ledger,
    stored: Option<(&Store, &StepFiles)>,
) -> Result<RunRequest> {
    let repeats = repeats_of(plan, ledger, stored, &|_| false).await?;
    let mut request = RunRequest { repeats, ..RunRequest::default() };
    request.excuse(ledger);
    crate::study::search::keep_failures(plan, ledger, &mut request);
    Ok(request)
}

/// Brings the campaign's study up to date with the spec, and returns the driver that does the rest.
pub async fn run(choice: StudyChoice<'_>, flags: &Flags, listener: &mut dyn Listener) -> Result<Driver> {
    let unresolved = UnresolvedStudy::read_with(choice, flags.history.clone()).await?;
    let StudyChoice { spec, dir, .. } = choice;
    if !store::is_campaign(&unresolved.dir) {
        let (study, _checkouts) = unresolved.resolve(None).await?;
        // A slip in a flag is named before any advice is given.
        Asked::new(flags, &study.plan)?;
        preflight::advice(&study.plan, &study.site, false)?.iter().for_each(|advice| listener.warn(advice));
        return create(study, flags, listener).await;
    }
    if dir.is_none()
        && let Some(warning) = locate::warning_if_shared(spec, &unresolved.dir)
    {
        listener.warn(&warning);
    }
    let access = Access::exclusive(&unresolved.dir, "run", flags.take_over).await?;
    let store = Store::open(&unresolved.dir).await?;
    let earlier = store.study().await?;
    let (study, _checkouts) = unresolved.resolve(Some((&earlier, &store))).await?;
    let asked = Asked::new(flags, &study.plan)?;
    copies::keep_private(&study.stored, &study.site)?.inspect(|closed| listener.note(closed));
    let mut before_edit = None;
    if earlier.json() != study.stored.json() {
        before_edit = Some(earlier.plan()?);
        preflight::advice(&study.plan, &study.site, true)?.iter().for_each(|advice| listener.warn(advice));
    }
    let campaign = Campaign::assemble(study, store, access).await?;
    go_on(campaign, &asked, before_edit.as_ref(), flags.policy(), listener).await
}

/// Goes on with the stored study, and with the points that `added` describes.
pub async fn resume(
    dir: &Path,
    added: &[String],
    flags: &Flags,
    listener: &mut dyn Listener,
) -> Result<Driver> {
    let mut campaign = Campaign::open(dir, Access::exclusive(dir, "resume", flags.take_over).await?).await?;
    let mut asked = Asked::new(flags, &campaign.plan)?;
    let last_runs = campaign.ledger.batches.values().rfind(|batch| batch.kind == StepKind::Run);
    asked.lanes = flags.jobs.or(last_runs.map(|batch| batch.lanes)).unwrap_or(1);
    if !added.is_empty() {
        let points = added.iter().map(|text| campaign.parse_point(text)).collect::<Result<Vec<_>>>()?;
        campaign.add_points(points).await?;
    }
    // The campaign goes on with its own copies, so trouble with the originals must not stop it.
    let changed = stale::changed_pins(&campaign.stored, dir).await.unwrap_or_default();
    if !changed.is_empty() {
        listener.warn(&stale::out_of_date(&crate::analysis::words::some_of(changed.into_iter(), 4)));
    }
    go_on(campaign, &asked, None, Policy::Hold, listener).await
}

/// Creates a campaign, once nothing speaks against it.
pub async fn create(mut study: ResolvedStudy, flags: &Flags, listener: &mut dyn Listener) -> Result<Driver> {
    let (plan, ledger) = (&study.plan, Ledger::default());
    let asked = Asked::new(flags, plan)?;
    let (request, _) = asked.request(plan, &ledger, None).await?;
    let (limits, doubts) =
        preflight::admit(plan, &study.site, ready::due(plan, &ledger, &request, 0)?).await?;
    doubts.iter().for_each(|doubt| listener.warn(doubt));
    copies::keep_private(&study.stored, &study.site)?.inspect(|closed| listener.note(closed));
    let review = study.review(&ledger, None, flags.policy()).await?;
    begin(Campaign { review, ..Campaign::create(study).await? }, Watcher::default(), &asked, limits, listener)
        .await
}

/// Learns what happened meanwhile, checks what is due, and only then stores an edited study.
async fn go_on(
    mut campaign: Campaign,
    asked: &Asked<'_>,
    before_edit: Option<&Plan>,
    policy: Policy,
    listener: &mut dyn Listener,
) -> Result<Driver> {
    let mut watcher = Watcher::new(asked.flags.take_over);
    campaign.take_requests(&mut RunRequest::default()).await?;
    campaign.settle(&mut watcher).await?;
    if let Some(trouble) = watcher.trouble.take() {
        return Err(trouble);
    }
    let purpose = |plan: &Plan| plan.history().map(|history| history.tracking().is_some());
    if before_edit.is_some_and(|before| purpose(before) != purpose(&campaign.plan))
        && !campaign.ledger.is_idle()
    {
        let message = "this campaign has jobs under way that another kind of run submitted, and they would be cancelled";
        return Err(
            Error::unavailable(message).help("`resume` or `cancel` it first, or give this one a --dir")
        );
    }
    let rereads = before_edit.is_some_and(|before| before.analysis_key() != campaign.analysis);
    // Which runs are invalid under edited metrics is known only once the edit is in force.
    let asks_for_state = [&asked.only, &asked.redo].into_iter().flatten().any(Selection::asks_for_state);
    if rereads && asks_for_state {
        campaign.store_study().await?;
    }
    if !rereads || asks_for_state {
        Collector::default().collect(&mut campaign, true).await?;
    }
    let reviewed = campaign.review(policy).await;
    let plan = &campaign.plan;
    // Nothing is set aside for real until the checks have passed and the user has agreed.
    let mut supposed = Cow::Borrowed(&campaign.ledger);
    if !campaign.review.changes.is_empty() {
        supposed.to_mut().apply(campaign.review.changes.iter().cloned());
    }
    let (request, set_aside) =
        asked.request(plan, &supposed, Some((&campaign.store, &campaign.files))).await?;
    if !set_aside.is_empty() {
        supposed.to_mut().apply(set_aside);
    }
    let mut due = ready::due(plan, &supposed, &request, 0)?;
    let unusable = vanished::set_aside(plan, &supposed, &due, &campaign.site, campaign.workplace()).await?;
    if !unusable.is_empty() {
        supposed.to_mut().apply(unusable);
        due = ready::due(plan, &supposed, &request, 0)?;
    }
    match reviewed {
        // A finished campaign gives its answer also when its site is out of reach.
        Err(error) if due.is_empty() && campaign.ledger.is_idle() => listener.warn(&stale::unseen(&error)),
        reviewed => reviewed?,
    }
    campaign.review.admit(due.work())?;
    let mut reasons = explain::explain(plan, before_edit, &supposed, &due)?;
    reasons.repeated += due.runs.iter().filter(|run| campaign.review.repeated.contains(&run.slot)).count();
    // Other commits are new points and no edit, and a history says itself when it must start anew.
    if plan.history().is_some() {
        reasons.repeated = 0;
    } else {
        reasons.describe(plan)?.iter().for_each(|line| listener.note(line));
    }
    let (limits, doubts) = preflight::admit(plan, &campaign.site, due).await?;
    doubts.iter().for_each(|doubt| listener.warn(doubt));
    if reasons.repeated > 0 && !listener.may_repeat(reasons.repeated) {
        return Err(
            Error::input("nothing was changed").help("`scalerun resume` goes on with the study as it was")
        );
    }
    let has_stale = !campaign.review.changes.is_empty();
    campaign.commit_review().await?;
    if rereads || has_stale {
        Collector::default().collect(&mut campaign, true).await?;
    }
    begin(campaign, watcher, asked, limits, listener).await
}

/// Sets aside what `--redo` names, and withdraws the steps that an edit has removed.
async fn begin(
    mut campaign: Campaign,
    watcher: Watcher,
    asked: &Asked<'_>,
    limits: Option<Rc<dyn Limits>>,
    listener: &mut dyn Listener,
) -> Result<Driver> {
    let (mut request, set_aside) =
        asked.request(&campaign.plan, &campaign.ledger, Some((&campaign.store, &campaign.files))).await?;
    campaign.commit(set_aside).await?;
    let removed = {
        let exists = campaign.step_exists();
        let max = |attempt: &Attempt| Some(campaign.plan.max_repeats(campaign.point_of(attempt.slot)?));
        let is_removed = |attempt: &Attempt| {
            !exists(attempt.slot) || max(attempt).is_some_and(|max| attempt.slot.repeat > max)
        };
        campaign.ledger.withdrawals(Withdrawal::Release, is_removed)
    };
    if !removed.is_empty() {
        listener.note(&format!("Cancelling {} that the edit removed.", count(removed.len(), "queued step")));
    }
    campaign.commit(removed).await?;
    if campaign.plan.has_stop_below() {
        request.repeats = campaign.repeats_for(&campaign.ledger, &|slot| request.will_run(slot)).await?;
    }
    let selecting_text = selecting(&campaign.plan, asked.flags.only.as_deref(), &asked.flags.cases)?;
    let Flags { detach, max_fails, .. } = *asked.flags;
    // A history expects some commits to fail.
    let gives_up = campaign.plan.history().is_none();
    Ok(Driver::new(
        campaign,
        watcher,
        request,
        selecting_text,
        limits,
        LoopOptions { detach, lanes: asked.lanes, max_fails, gives_up },
    ))
}
