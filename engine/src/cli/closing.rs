//! What `run` and `resume` end with: the findings, what went wrong, and what to type next.

use super::{failures, fitted, note, print, say, shown, suggestion, warn, width};
use crate::campaign::Campaign;
use crate::campaign::commands::closing::{ClosingPart, current_report, replace_report};
use crate::campaign::commands::status::Summary;
use crate::campaign::driver::Driver;
use crate::error::{Exit, Result, count};
use crate::model::dataset::Dataset;
use crate::model::state::State;
use crate::model::step::{Slot, StepKind};
use crate::output;
use crate::readings::outputs::Outputs;

pub async fn close(driver: &mut Driver) -> Result<Exit> {
    let (campaign, request) = (&driver.campaign, &driver.decisions.request);
    let Summary { tally: whole, failures, .. } = campaign.summarize(&request.repeats).await?;
    let failures = match request.selected {
        None => failures,
        Some(_) => campaign.failures(&request.repeats, |slot| request.wants(slot))?,
    };
    // A search has done its work once it has an answer, however many of its settings failed.
    let of_matrix = |counted: &dyn Fn(Slot) -> bool| {
        campaign.tally(&request.repeats, |slot| counted(slot) && !campaign.is_searched(slot)).runs
    };
    let is_plain = request.selected.is_none() && !campaign.plan.has_search();
    let [owed, selected] = if is_plain {
        [whole.runs.clone(), whole.runs.clone()]
    } else {
        [of_matrix(&|_| true), of_matrix(&|slot| request.wants(slot))]
    };
    let stand_ins = campaign.stand_ins(&request.repeats);
    // All that needs the ledger comes before this.
    let (closing, datasets) = driver.campaign.close().await?;
    let campaign = &driver.campaign;
    let unanswered = Vec::from_iter(closing.parts.iter().flat_map(|part| &part.unanswered));
    let mut steps_failed = false;
    let is_wanted = |point: u32| {
        (1..=request.repeats[point as usize])
            .any(|repeat| request.wants(campaign.plan.graph.slot_of_run(point, repeat)))
    };
    let chosen = || {
        campaign
            .plan
            .ranges()
            .zip(&closing.parts)
            .filter(|((_, points), part)| part.case.is_none() || points.clone().any(is_wanted))
    };
    let misses_a_reference =
        closing.parts.iter().flat_map(|part| &part.missed).any(|point| is_wanted(*point));
    let leaves_one_open =
        closing.parts.iter().flat_map(|part| &part.undecided).any(|point| is_wanted(*point));
    if whole.runs.of(|state| state == State::Succeeded) > 0 {
        for (number, (_, part)) in chosen().enumerate() {
            show(part, number == 0)?;
        }
        if let Some(table) = &closing.acceptance {
            say(format_args!("\n== references =="))?;
            print(|out| output::write_fitted(table.clone(), width(), out))?;
        }
        if request.halted.is_none()
            && let Some(datasets) = &datasets
        {
            steps_failed = !analyze(campaign, datasets).await?;
        }
    }
    if !failures.is_empty() {
        note(format_args!("\n{}", failures::show(&failures, &campaign.dir)));
    }
    let stopped = request.halted.as_ref().map(|why| format!(" Stopped because {why}.")).unwrap_or_default();
    note(format_args!("\n{}: {}.{stopped}", count(whole.runs.total(), "run"), whole.runs.describe()));
    if stand_ins > 0 {
        let kept = count(stand_ins, "earlier run");
        note(format_args!("The results keep {kept}, until `--redo` has succeeded."));
    }
    // A report that cannot be written is only a warning, since the exit status is about the runs.
    let current = current_report(&campaign.dir, &closing.stamp).map(Ok);
    match current.or_else(|| Some(replace_report(&campaign.dir, datasets.as_ref()?))) {
        Some(Ok(path)) => note(format_args!("Report: {}", shown(&path))),
        Some(Err(error)) => warn(format_args!("no report: {}", error.message)),
        None => {}
    }
    let next = |command: &str, why: &str| {
        note(format_args!("Next: {}   # {why}", suggestion(command, &campaign.dir)))
    };
    if !failures.is_empty() {
        next("logs --failed", "the whole output");
    }
    if misses_a_reference {
        next("results --view references", "a reference is missed");
    } else if leaves_one_open {
        next("results --view references", "a reference is neither met nor missed");
    }
    failures::advise_on_invalid(&owed);
    match owed.of(|state| !state.is_done() && state != State::Invalid) {
        0 if !unanswered.is_empty() => next("resume", "goes on with the search, as far as its budget allows"),
        0 if campaign.plan.has_search() => {
            next("results --view importance", "what mattered; a larger `budget` goes on with the search")
        }
        0 => next("results", "more metrics; --view scaling, variants and more"),
        missing => next(
            "resume",
            &format!("tries the {} without a result; after an edit, use `run`", count(missing, "run")),
        ),
    }
    let is_complete = selected.of(|state| !state.is_done()) == 0
        && !unanswered.into_iter().any(|point| is_wanted(*point))
        && !steps_failed
        && !misses_a_reference;
    Ok(match (is_complete, leaves_one_open) {
        (false, _) => Exit::Failed,
        (true, true) => Exit::Inconclusive,
        (true, false) => Exit::Done,
    })
}

fn show(part: &ClosingPart, is_first: bool) -> Result<()> {
    if let Some(case) = &part.case {
        say(format_args!("{}== case {case} ==", if is_first { "" } else { "\n" }))?;
    }
    if let Some(table) = &part.table {
        print(|out| output::write_fitted(table.clone(), width(), out))?;
        part.notes.iter().for_each(note);
    }
    if !part.findings.is_empty() {
        let lines = Vec::from_iter(part.findings.iter().map(|finding| fitted(finding)));
        say(format_args!("\n{}", lines.join("\n")))?;
    }
    if !part.winners.is_empty() {
        say(format_args!("\n{}", part.winners.join("\n")))?;
    }
    part.doubts.iter().for_each(warn);
    Ok(())
}

/// Runs the analyze steps, and returns whether all of them succeeded.
pub async fn analyze(campaign: &Campaign, datasets: &[Dataset]) -> Result<bool> {
    let outcomes = campaign.analyze(datasets).await?;
    for (step, status) in outcomes.iter().filter_map(|step| Some((step, step.status?))) {
        let verdict = if status.success() { "ran".to_owned() } else { format!("failed ({status})") };
        note(format_args!("The analyze step {} {verdict} in {}", step.name, shown(&step.dir)));
        Outputs::of(step.dir.clone()).excerpt(20).lines().for_each(|line| note(format_args!("  | {line}")));
    }
    for (name, _) in &campaign.plan.analyze_steps()[outcomes.len()..] {
        note(format_args!("The analyze step {name} waits for the one that failed."));
    }
    Ok(outcomes.iter().all(|step| step.status.is_none_or(|status| status.success())))
}

/// Says what was submitted, and what will still need a `resume`.
pub fn detached(driver: &Driver) {
    let campaign = &driver.campaign;
    let live = |kind: StepKind| campaign.ledger.live().filter(|attempt| attempt.slot.kind == kind).count();
    let held_back = &driver.decisions.held_back;
    let jobs = count(campaign.ledger.open_tasks().count(), "job");
    let kinds = [(StepKind::Prepare, "prepare step"), (StepKind::Build, "build"), (StepKind::Run, "run")];
    let steps = kinds
        .into_iter()
        .filter(|(kind, _)| *kind == StepKind::Run || live(*kind) > 0)
        .map(|(kind, name)| count(live(kind), name));
    note(format_args!(
        "Under way on site {}, in {jobs}: {}.",
        campaign.site.name,
        Vec::from_iter(steps).join(", ")
    ));
    let plan = &campaign.plan;
    let needs = [
        (held_back.steps > 0, format!("{} over the submit limit", count(held_back.runs, "run"))),
        (
            plan.studies().any(|study| study.run.repeat.precision.is_some()),
            "further adaptive rounds".to_owned(),
        ),
        (plan.has_stop_below(), "each further size, under `stop_below`".to_owned()),
        (plan.has_search(), "each further round of the search".to_owned()),
        (plan.history().is_some(), "each further round, and the verdict".to_owned()),
        (!plan.analyze_steps().is_empty(), "the analyze steps".to_owned()),
        (true, "any retries".to_owned()),
    ];
    let needs: Vec<String> =
        needs.into_iter().filter_map(|(applies, what)| applies.then_some(what)).collect();
    note(format_args!("They need no scalerun to finish. What still needs a resume: {}.", needs.join(", ")));
    note(format_args!("Next: {}", suggestion("status", &campaign.dir)));
    note(format_args!("Then: {}", suggestion("resume", &campaign.dir)));
}
