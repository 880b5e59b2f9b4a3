//! Failures grouped by cause, each with an example and the end of its log.

use indexmap::IndexMap;
use regex::Captures;
use serde::{Deserialize, Serialize};

use crate::campaign::Campaign;
use crate::error::{Result, count};
use crate::model::graph::Node;
use crate::model::ledger::AttemptId;
use crate::model::state::State;
use crate::model::step::{Slot, StepKind};
use crate::readings::pattern;
use crate::spec::analyze::Analyze;

const MAX_CAUSES: usize = 8;
const MAX_EXAMPLES: usize = 3;
const TAIL_LINES: usize = 8;

/// Failures that are alike, in words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub text: String,
    /// An example's folder, relative to the campaign's folder.
    pub dir: Option<String>,
}

struct AlikeFailures<'a> {
    /// The first member's reason stands for all.
    reason: &'a str,
    /// Each step, with its attempt if there was one.
    members: Vec<(Node, Option<AttemptId>)>,
}

/// What an invalid run has in common with those that are invalid for the same cause.
///
/// A verdict stores its problems only as sentences. Their numbers, and the values that follow them in brackets, belong
/// to the one run. What they quote of the study does not: `error1 < 1` is another check than `error2 < 1`.
fn without_figures(problems: &str, analyze: &Analyze) -> String {
    let is_of_study = |text: &str| {
        analyze.checks.iter().any(|check| check.text == text)
            || analyze.rules.iter().any(|rule| rule.name == text)
            || analyze.computed.iter().any(|metric| metric.name == text)
            || analyze.expect.iter().any(|expected| expected.regex.as_str() == text)
    };
    let kept = |part: &Captures| match part.get(1).map(|quoted| quoted.as_str()) {
        Some(quoted) if is_of_study(quoted) => quoted.to_owned(),
        quoted => quoted.unwrap_or_default().replace(|c: char| c.is_ascii_digit(), ""),
    };
    pattern!(r"`([^`]*)`| \[[^;]*\]|[0-9]+").replace_all(problems, kept).into_owned()
}

impl Campaign {
    /// Groups the failures of all prerequisites, and of the `counted` runs.
    pub fn failures(&self, repeats: &[u32], counted: impl Fn(Slot) -> bool) -> Result<Vec<Cause>> {
        let (graph, standings) = (&self.plan.graph, self.standings());
        let prerequisites = graph
            .prerequisite_indices()
            .map(|index| (Node::Prerequisite(index), graph.slot_of_prerequisite(index)));
        let runs = graph
            .runs(repeats)
            .filter(|(_, slot)| counted(*slot))
            .map(|(point, slot)| (Node::Point(point), slot));
        let mut groups: IndexMap<(StepKind, &str, State, String), AlikeFailures<'_>> = IndexMap::new();
        for (node, slot) in prerequisites.chain(runs) {
            let (state, reason) = standings.of(node, slot);
            if !state.is_failure() {
                continue;
            }
            let name =
                if let Node::Prerequisite(index) = node { &graph.prerequisite(index).name } else { "" };
            let reason = reason.unwrap_or_default();
            let attempt = if state == State::Blocked { None } else { self.ledger.counting(slot) };
            // In other states a number, such as an exit status, is the cause.
            let cause = match state {
                State::Invalid => without_figures(reason, &self.plan.study_of(node).analyze),
                _ => reason.to_owned(),
            };
            groups
                .entry((slot.kind, name, state, cause))
                .or_insert(AlikeFailures { reason, members: Vec::new() })
                .members
                .push((node, attempt.map(|attempt| attempt.id)));
        }
        // What is only blocked must not crowd out the failures that block it.
        groups.sort_by_cached_key(|(_, _, state, _), _| *state == State::Blocked);
        let mut causes = Vec::new();
        for ((kind, name, state, _), group) in groups.iter().take(MAX_CAUSES) {
            let steps = count(group.members.len(), kind.noun());
            let steps = if *kind == StepKind::Prepare { format!("{steps} `{name}`") } else { steps };
            causes.push(self.describe_failure(&steps, *state, group)?);
        }
        if groups.len() > MAX_CAUSES {
            causes.push(Cause {
                text: format!("and {}", count(groups.len() - MAX_CAUSES, "further cause")),
                dir: None,
            });
        }
        Ok(causes)
    }

    fn describe_failure(
        &self,
        steps: &str,
        state: State,
        AlikeFailures { reason, members }: &AlikeFailures<'_>,
    ) -> Result<Cause> {
        let state_name = state.in_words();
        let reason = if *reason == state_name { String::new() } else { format!(": {reason}") };
        let mut lines = vec![format!("{steps} {state_name}{reason}")];
        let mut nodes: Vec<Node> = members.iter().map(|member| member.0).collect();
        nodes.dedup();
        for node in nodes.iter().take(MAX_EXAMPLES) {
            let setting = self.plan.setting(*node)?;
            lines.extend((!setting.params.is_empty()).then(|| format!("  at {}", setting.describe())));
        }
        lines.extend(
            (nodes.len() > MAX_EXAMPLES).then(|| format!("  and at {} more", nodes.len() - MAX_EXAMPLES)),
        );
        let example = if state == State::Cancelled { None } else { members[0].1 };
        if let Some(outputs) = example.map(|id| self.outputs(id)) {
            lines.extend(outputs.excerpt(TAIL_LINES).lines().map(|line| {
                format!("  | {line:.300}{}", if line.chars().nth(300).is_some() { "…" } else { "" })
            }));
            lines
                .extend(outputs.complaints().iter().map(|said| format!("  {}: {}", said.code, said.message)));
        }
        Ok(Cause { text: lines.join("\n"), dir: example.map(|id| self.ledger.dir(id)) })
    }
}
