//! `run` and `resume`.

use std::io::IsTerminal;

use clap::Args;
use tokio::signal::unix::{SignalKind, signal};

use super::progress::Progress;
use super::{CampaignArguments, StudyArguments, closing, note, plan, suggestion, warn};
use crate::campaign::collect::Collector;
use crate::campaign::drive::{Driver, Options};
use crate::campaign::study::{ResolvedStudy, StoredStudy, UnresolvedStudy};
use crate::campaign::watch::Watcher;
use crate::campaign::{self, Campaign, explain, preflight, tally};
use crate::decide::ready::{self, RunRequest};
use crate::error::{Error, Exit, Result, count};
use crate::model::ledger::{Attempt, Change, Ledger, Withdrawal};
use crate::plan::Plan;
use crate::results::selection::Selection;
use crate::scheduler::slurm::limits::Limits;
use crate::store::lease::Lease;
use crate::store::{self, Store};

#[derive(Args)]
pub struct RunArguments {
    #[command(flatten)]
    study: StudyArguments,
    #[command(flatten)]
    flags: Flags,
    /// Run again the runs for which this expression holds, even if they succeeded
    #[arg(long, value_name = "EXPR")]
    redo: Option<String>,
    /// Do not ask before an edit makes finished runs run again
    #[arg(long, short)]
    yes: bool,
}

#[derive(Args)]
pub struct ResumeArguments {
    #[command(flatten)]
    campaign: CampaignArguments,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Args, Default)]
pub struct Flags {
    /// Submit, and leave the jobs to finish on their own
    #[arg(long)]
    detach: bool,
    /// Steps side by side on a direct site; more than 1 disturbs timings [default: 1]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    jobs: Option<u32>,
    /// Only the runs for which this expression holds, as in 'threads <= 8'
    #[arg(long, value_name = "EXPR")]
    only: Option<String>,
    /// Stop after this many failures
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_fails: Option<u32>,
    /// Claim a campaign that is held from another login node
    #[arg(long)]
    take_over: bool,
}

/// What was asked for, checked against the plan.
struct Request<'a> {
    flags: &'a Flags,
    only: Option<Selection>,
    redo: Option<Selection>,
}

impl<'a> Request<'a> {
    fn new(flags: &'a Flags, redo: Option<&str>, plan: &Plan) -> Result<Self> {
        if flags.jobs.is_some_and(|jobs| jobs > 1) && plan.study.site.slurm.is_some() {
            return Err(Error::input("--jobs is for direct sites")
                .help("under Slurm, `pack` and `max_jobs` decide what runs side by side"));
        }
        Ok(Self {
            flags,
            only: Selection::parse("--only", flags.only.as_deref(), plan)?,
            redo: Selection::parse("--redo", redo, plan)?,
        })
    }

    /// The wishes, and the changes by which `--redo` sets attempts aside.
    async fn wishes(
        &self,
        plan: &Plan,
        ledger: &Ledger,
        store: Option<&Store>,
    ) -> Result<(RunRequest, Vec<Change>)> {
        let analysis = campaign::analysis_key(plan);
        let slots = |selection: &Option<Selection>| {
            selection.as_ref().map(|selection| selection.slots(plan, ledger, analysis)).transpose()
        };
        let mut wishes = RunRequest { selected: slots(&self.only)?, ..RunRequest::default() };
        wishes.set_repeats(&tally::repeats(plan, ledger, analysis, store).await?);
        wishes.excuse(ledger);
        let redone = slots(&self.redo)?
            .into_iter()
            .flatten()
            .filter(|slot| wishes.wants(*slot))
            .flat_map(|slot| ledger.current(slot));
        let set_aside = |attempt: &Attempt| {
            let withdrawn = attempt.withdrawn.or(attempt.state.is_live().then_some(Withdrawal::Release));
            Change::Attempt(Attempt { superseded: true, withdrawn, ..attempt.clone() })
        };
        let changes = redone.map(set_aside).collect();
        Ok((wishes, changes))
    }
}

pub async fn run(arguments: RunArguments) -> Result<Exit> {
    let RunArguments { study, flags, redo, yes } = arguments;
    let proposed = UnresolvedStudy::read(&study.study, &study.site, study.dir.as_deref())?;
    let mut watcher = Watcher { take_over: flags.take_over, ..Watcher::default() };
    if !store::is_campaign(&proposed.dir) {
        let (prospect, _checkouts) = proposed.resolve(None).await?;
        let request = Request::new(&flags, redo.as_deref(), &prospect.plan)?;
        plan::advice(&prospect.plan, &prospect.site)?.iter().for_each(warn);
        let (campaign, driver) = begin(prospect, &request).await?;
        return follow(campaign, driver, &flags).await;
    }
    if study.dir.is_none() {
        super::warn_if_shared(&study.study, &proposed.dir);
    }
    let lease = Lease::take(&proposed.dir, "run", flags.take_over).await?;
    let (store, earlier) = campaign::open_store(&proposed.dir).await?;
    let (prospect, _checkouts) = proposed.resolve(Some((&earlier, &store))).await?;
    let request = Request::new(&flags, redo.as_deref(), &prospect.plan)?;
    let edited: Option<StoredStudy> =
        Some(earlier).filter(|earlier| earlier.json() != prospect.stored.json());
    let earlier = edited
        .map(|earlier| ResolvedStudy::of_stored(&prospect.dir, earlier))
        .transpose()?
        .map(|earlier| earlier.plan);
    if earlier.is_some() {
        plan::advice(&prospect.plan, &prospect.site)?.iter().for_each(warn);
    }
    let mut campaign = Campaign::assemble(prospect, store, Some(lease)).await?;
    let limits = catch_up(&mut campaign, &mut watcher, &request, earlier.as_ref(), yes).await?;
    let driver = start(&mut campaign, watcher, &request, limits).await?;
    follow(campaign, driver, &flags).await
}

pub async fn resume(arguments: ResumeArguments) -> Result<Exit> {
    let (dir, flags) = (arguments.campaign.locate()?, arguments.flags);
    let mut campaign =
        Campaign::open(&dir, Some(Lease::take(&dir, "resume", flags.take_over).await?)).await?;
    let request = Request::new(&flags, None, &campaign.plan)?;
    let mut watcher = Watcher { take_over: flags.take_over, ..Watcher::default() };
    let limits = catch_up(&mut campaign, &mut watcher, &request, None, true).await?;
    let driver = start(&mut campaign, watcher, &request, limits).await?;
    follow(campaign, driver, &flags).await
}

/// Creates a campaign, once nothing speaks against it.
async fn begin(prospect: ResolvedStudy, request: &Request<'_>) -> Result<(Campaign, Driver)> {
    let (plan, ledger) = (&prospect.plan, Ledger::default());
    let (wishes, _) = request.wishes(plan, &ledger, None).await?;
    let (limits, doubts) =
        preflight::admit(plan, &prospect.site, ready::due(plan, &ledger, &wishes, 0)?).await?;
    doubts.iter().for_each(warn);
    let mut campaign = Campaign::create(prospect).await?;
    campaign.store_study().await?;
    let driver = start(&mut campaign, Watcher::default(), request, limits).await?;
    Ok((campaign, driver))
}

/// A new campaign with every flag at its default, for `doctor`.
pub async fn begin_plainly(prospect: ResolvedStudy) -> Result<(Campaign, Driver)> {
    begin(prospect, &Request { flags: &Flags::default(), only: None, redo: None }).await
}

/// Learns what happened meanwhile, checks what is due, and only then stores an edited study.
async fn catch_up(
    campaign: &mut Campaign,
    watcher: &mut Watcher,
    request: &Request<'_>,
    earlier: Option<&Plan>,
    yes: bool,
) -> Result<Limits> {
    campaign.take_requests(&mut RunRequest::default()).await?;
    campaign.settle(watcher).await?;
    if let Some(trouble) = watcher.trouble.take() {
        return Err(trouble);
    }
    let rereads = earlier.is_some_and(|earlier| campaign::analysis_key(earlier) != campaign.analysis);
    // Which runs are invalid under edited metrics is known only once the edit is in force.
    if rereads && [&request.only, &request.redo].into_iter().flatten().any(Selection::asks_for_state) {
        campaign.store_study().await?;
        Collector::default().collect(campaign, true).await?;
    } else if !rereads {
        Collector::default().collect(campaign, true).await?;
    }
    let (wishes, set_aside) = request.wishes(&campaign.plan, &campaign.ledger, Some(&campaign.store)).await?;
    let mut supposed = std::borrow::Cow::Borrowed(&campaign.ledger);
    if !set_aside.is_empty() {
        supposed.to_mut().apply(set_aside);
    }
    let due = ready::due(&campaign.plan, &supposed, &wishes, 0)?;
    let reasons = explain::explain(&campaign.plan, earlier, &supposed, &due)?;
    plan::describe_reasons(&campaign.plan, &reasons)?.iter().for_each(note);
    let (limits, doubts) = preflight::admit(&campaign.plan, &campaign.site, due).await?;
    doubts.iter().for_each(warn);
    if reasons.repeated > 0 && !yes && std::io::stdin().is_terminal() && std::io::stderr().is_terminal() {
        confirm(reasons.repeated)?;
    }
    campaign.store_study().await?;
    if rereads {
        Collector::default().collect(campaign, true).await?;
    }
    Ok(limits)
}

fn confirm(repeated: usize) -> Result<()> {
    eprint!(
        "This edit makes {} run again; the old results stay in the history. Go on? [y/N] ",
        count(repeated, "finished run")
    );
    let mut answer = String::new();
    let _ = std::io::stdin().read_line(&mut answer);
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => {
            Err(Error::input("nothing was changed")
                .help("`scalerun resume` goes on with the study as it was"))
        }
    }
}

async fn start(
    campaign: &mut Campaign,
    watcher: Watcher,
    request: &Request<'_>,
    limits: Limits,
) -> Result<Driver> {
    let (wishes, set_aside) = request.wishes(&campaign.plan, &campaign.ledger, Some(&campaign.store)).await?;
    campaign.commit(set_aside).await?;
    let (builds, most) = (campaign.plan.build_keys.clone(), campaign.plan.study.run.repeat.max);
    let is_removed = |attempt: &&Attempt| match attempt.slot.is_build() {
        true => !builds.contains(&attempt.slot.key),
        false => campaign.point_of(attempt.slot).is_none() || attempt.slot.repeat > most,
    };
    let removed: std::collections::HashSet<_> =
        campaign.ledger.live().filter(is_removed).map(|attempt| attempt.id).collect();
    match campaign.withdraw(Withdrawal::Release, |attempt| removed.contains(&attempt.id)).await? {
        0 => {}
        steps => note(format_args!("Cancelling {} that the edit removed.", count(steps, "queued step"))),
    }
    let Flags { detach, jobs, max_fails, .. } = *request.flags;
    Ok(Driver::new(
        campaign,
        watcher,
        wishes,
        limits,
        &Options { detach, jobs: jobs.unwrap_or(1), max_fails },
    ))
}

/// Runs `work` unless Ctrl-C or TERM comes first.
pub async fn unless_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
    let listen = |kind| {
        signal(kind).map_err(|cause| Error::unavailable(format!("cannot listen for signals: {cause}")))
    };
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    crate::interrupt::leave_to_command();
    tokio::select! {
        biased;
        _ = interrupt.recv() => Ok(None),
        _ = terminate.recv() => Ok(None),
        outcome = work => outcome.map(Some),
    }
}

async fn follow(mut campaign: Campaign, mut driver: Driver, flags: &Flags) -> Result<Exit> {
    let work = async {
        let mut progress = Progress::new(&campaign, flags.detach);
        let driven = driver.drive(&mut campaign, &mut progress).await;
        drop(progress);
        if driven.is_err() && campaign.ledger.open_tasks().next().is_some() {
            note(format_args!(
                "Jobs that were submitted go on. Next: {}",
                suggestion("resume", &campaign.dir)
            ));
        }
        driven?;
        closing::close(&campaign, &driver, flags.detach).await
    };
    match unless_interrupted(work).await? {
        Some(exit) => Ok(exit),
        None => unless_interrupted(stop_here(&mut campaign)).await.map(|_| Exit::Interrupted),
    }
}

/// Work on this machine ends with its caller. Jobs elsewhere took a queue to get, and stay.
async fn stop_here(campaign: &mut Campaign) -> Result<()> {
    campaign.ledger = campaign.store.ledger().await?;
    let is_here =
        |batch: &&crate::model::ledger::Batch| !batch.under_slurm && campaign.site.transport.is_local();
    let here: Vec<u32> = campaign.ledger.batches.values().filter(is_here).map(|batch| batch.number).collect();
    if campaign.withdraw(Withdrawal::Release, |attempt| here.contains(&attempt.id.batch)).await? > 0 {
        note("Interrupted: ending the work on this machine.");
        campaign.await_withdrawals(&mut Watcher::default()).await?;
        // A parser's command may be the very thing that was interrupted.
        if !campaign.has_parser_command() {
            Collector::default().collect(campaign, false).await?;
        }
    }
    if campaign.ledger.live().next().is_some() {
        note(format_args!(
            "Interrupted: the jobs on site {} go on. To stop them: {}",
            campaign.site.name,
            suggestion("cancel", &campaign.dir)
        ));
    }
    note(format_args!("Finished runs are kept. To go on: {}", suggestion("resume", &campaign.dir)));
    Ok(())
}
