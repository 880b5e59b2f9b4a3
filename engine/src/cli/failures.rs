//! Failures grouped by cause, each with an example and the end of its log.

use std::path::Path;

use indexmap::IndexMap;

use crate::campaign::Campaign;
use crate::campaign::tally::{Cause, Counts};
use crate::error::{Result, count};
use crate::model::ledger::{AttemptId, Slot};
use crate::model::state::State;

const MAX_CAUSES: usize = 8;
const TAIL_LINES: usize = 8;

struct Group<'a> {
    reason: &'a str,
    /// Each build's or point's index, with the attempt if there was one.
    members: Vec<(u32, Option<AttemptId>)>,
}

/// The numbers in a reason belong to one run, not to its cause; an exit status is the cause.
fn cause(state: State, reason: &str) -> String {
    match state {
        State::Invalid => {
            reason.split(" [").next().unwrap_or(reason).replace(|c: char| c.is_ascii_digit(), "")
        }
        _ => reason.to_owned(),
    }
}

pub fn describe(campaign: &Campaign, repeats: &[u32], counted: impl Fn(Slot) -> bool) -> Result<Vec<Cause>> {
    let builds = (0..).zip(&campaign.plan.build_keys).map(|(build, key)| (build, Slot::build(*key)));
    let mut groups: IndexMap<(bool, State, String), Group<'_>> = IndexMap::new();
    for (index, slot) in builds.chain(campaign.runs(repeats)).filter(|(_, slot)| counted(*slot)) {
        let (state, reason) = if slot.is_build() {
            campaign.ledger.standing(slot, None, campaign.analysis)
        } else {
            campaign.standing(index, slot.repeat)
        };
        if state.is_failure() {
            let reason = reason.unwrap_or_default();
            let group = groups
                .entry((slot.is_build(), state, cause(state, reason)))
                .or_insert(Group { reason, members: Vec::new() });
            group.members.push((
                index,
                campaign.ledger.counting(slot).map(|attempt| attempt.id).filter(|_| state != State::Blocked),
            ));
        }
    }
    let mut causes = Vec::new();
    for ((is_build, state, _), Group { reason, members }) in groups.iter().take(MAX_CAUSES) {
        let (steps, state_name) =
            (count(members.len(), if *is_build { "build" } else { "run" }), state.name().replace('_', " "));
        let mut lines = vec![if *reason == state_name {
            format!("{steps} {state_name}")
        } else {
            format!("{steps} {state_name}: {reason}")
        }];
        let mut indices: Vec<u32> = members.iter().map(|member| member.0).collect();
        indices.dedup();
        for index in indices.iter().take(3) {
            let setting = campaign.plan.step(*index, *is_build)?;
            lines.extend((!setting.params.is_empty()).then(|| format!("  at {}", setting.describe())));
        }
        lines.extend((indices.len() > 3).then(|| format!("  and at {} more", indices.len() - 3)));
        let example = members[0].1.filter(|_| *state != State::Cancelled);
        if let Some(outputs) = example.map(|id| campaign.outputs(id)) {
            lines.extend(outputs.tail(TAIL_LINES).lines().map(|line| format!("  | {line:.300}")));
            lines
                .extend(outputs.complaints().iter().map(|said| format!("  {}: {}", said.code, said.message)));
        }
        causes.push(Cause { text: lines.join("\n"), dir: example.map(|id| campaign.ledger.dir(id)) });
    }
    causes.extend((groups.len() > MAX_CAUSES).then(|| Cause {
        text: format!("and {}", count(groups.len() - MAX_CAUSES, "further cause")),
        dir: None,
    }));
    Ok(causes)
}

pub fn show(causes: &[Cause], campaign_dir: &Path) -> String {
    let show = |Cause { text, dir }: &Cause| match dir {
        Some(dir) => format!("{text}\n  in {}", super::shown(&campaign_dir.join(dir))),
        None => text.clone(),
    };
    causes.iter().map(show).collect::<Vec<_>>().join("\n")
}

/// `resume` does not run them again, so the usual advice would lead in a circle.
pub fn advise_on_invalid(runs: &Counts) {
    if runs.of(|state| state == State::Invalid) > 0 {
        super::note(
            "Next: scalerun run STUDY   # after mending a metric or check; it reads the same output again",
        );
        super::note(
            "  or: scalerun run STUDY --redo \"state == 'invalid'\"   # if the output is wrong or gone",
        );
    }
}
