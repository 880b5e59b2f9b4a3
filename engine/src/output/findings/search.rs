//! The words for a search.

use super::{advice, with};
use crate::analysis::findings::search::{Answer, Note, Progress, Setting};
use crate::analysis::gate::Decision;
use crate::analysis::words::{self, count};
use crate::model::value::describe;

pub fn answer(claim: &Answer, decision: &Decision) -> String {
    let measured = &claim.measured;
    let (metric, wording) = (&measured.metric, measured.wording());
    let with = with(&claim.with);
    let change =
        |it: &Setting| it.ratio.map(|ratio| wording.change(ratio) + &wording.interval(ratio, it.interval));
    let larger = format!("A larger `budget`, such as {} runs,", 2 * claim.runs);
    let baseline = claim.baseline.map(|mean| measured.quantity(mean));
    match (claim.setting.as_ref().filter(|_| claim.is_ahead), baseline) {
        (Some(setting), Some(baseline)) => {
            let change = change(setting).unwrap_or_else(|| "better".to_owned());
            let changes = describe(&setting.changes);
            let evidence = format!(
                "{metric} is {} against {baseline}, in {} of each",
                measured.quantity(setting.mean),
                count(setting.fresh_runs, "fresh run")
            );
            if decision.withheld.is_empty() {
                return format!(
                    "The best setting found{with} is {change} than the baseline: {evidence}. It changes {changes}."
                );
            }
            format!(
                "{changes}{with} seems {change} than the baseline ({evidence}){}",
                advice::objections(decision, wording)
            )
        }
        (Some(setting), None) => format!(
            "The baseline{with} gave no result, so no gain can be told. The best setting found has {metric} {}, and changes {}{}",
            measured.quantity(setting.mean),
            describe(&setting.changes),
            advice::objections(decision, wording)
        ),
        (None, Some(_)) if claim.have_all_failed => format!(
            "Every finalist{with} but the baseline failed or was excluded when it was run afresh, so there is no winner. \
             {larger} confirms the next best."
        ),
        (None, Some(baseline)) => {
            let nearest = claim.setting.as_ref().and_then(change);
            let nearest =
                nearest.map(|change| format!(" The best other setting was {change} in fresh runs."));
            let more =
                if claim.is_promising { format!(" {larger} may confirm that.") } else { String::new() };
            format!(
                "Nothing was shown to beat the baseline{with}, where {metric} is {baseline}.{}{more}",
                nearest.unwrap_or_default()
            )
        }
        (None, None) => format!("Every finalist{with} failed when it was run afresh, so there is no winner."),
    }
}

pub fn progress(claim: &Progress) -> String {
    let metric = &claim.metric;
    let with = with(&claim.with);
    match &claim.note {
        Note::NoValues => format!("No run of the search{with} has given {metric} yet."),
        Note::Unfinished { runs, rounds, has_answer } => {
            let state = match has_answer {
                true => "What follows is its earlier answer",
                false => {
                    "It has no answer until its finalists are run afresh, for which the budget must have room"
                }
            };
            let spent = format!("{} in {}", count(*runs as usize, "run"), count(*rounds, "round"));
            format!("The search{with} is not finished, with {spent} so far. {state}.")
        }
        Note::Incomplete(runs) => format!(
            "In {}{with}, {metric} lacks a value for some of the baseline's labels, so those settings cannot win.",
            count(*runs, "run")
        ),
        Note::ChangedResults(settings, first) => format!(
            "{}{with} cannot win for changing a result, as {}. {}",
            count(*settings, "setting"),
            advice::change(first),
            advice::ADD_A_CHECK
        ),
        Note::BaselineLeftOut => {
            format!("`--only` leaves out the fresh runs of the baseline{with}, so no gain can be told.")
        }
        Note::FinalistsLeftOut(finalists) => format!(
            "`--only` leaves out {}{with}. The search has not looked for the best of the settings that are left.",
            count(*finalists, "finalist")
        ),
        Note::Importance(axes) => {
            let named = axes.iter().map(|(axis, share)| format!("{axis} ({})", words::whole_percent(*share)));
            format!(
                "Of the variation among the settings, most comes from {}.",
                Vec::from_iter(named).join(", ")
            )
        }
        Note::ChosenBy(other) => {
            format!("The search chose its finalists by {other}, so other settings may be better in {metric}.")
        }
        Note::Failures { runs, states } => format!(
            "{} of the search's {} gave no result ({}), and their settings cannot win.",
            states.values().sum::<usize>(),
            count(*runs, "run"),
            words::states(states)
        ),
    }
}
