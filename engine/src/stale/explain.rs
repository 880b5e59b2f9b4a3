//! Why each due step is due: the difference between its identity and that of the step which it replaces.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::difference::changed_words;
use crate::decide::ready::{Due, Work};
use crate::error::{Result, count};
use crate::model::digest::Digest;
use crate::model::files::Bundle;
use crate::model::graph::Node;
use crate::model::ledger::Ledger;
use crate::model::state::State;
use crate::model::step::{Slot, StepKind};
use crate::plan::setting::{Locations, Setting};
use crate::plan::{Plan, identity};
use crate::spec::Study;

const MAX_REASONS: usize = 4;
const MAX_CHANGES: usize = 8;
const MAX_FILES: usize = 5;

/// The kind of a step, and for a prerequisite its name.
type Section = (StepKind, Arc<str>);

#[derive(Default)]
pub struct Reasons {
    /// For each section of the spec its reasons, each with a count and the first step that it holds for.
    by_section: IndexMap<Section, IndexMap<String, (usize, Node)>>,
    /// Finished runs that an edit makes run again.
    pub repeated: usize,
}

/// What an edit did to one step.
#[derive(Clone)]
struct Edit {
    reason: String,
    /// The key of the step that it replaces.
    old_key: Digest,
}

fn section_of(plan: &Plan, node: Node) -> Section {
    match node {
        Node::Prerequisite(index) => {
            (plan.graph.prerequisite(index).kind, plan.graph.prerequisite(index).name.clone())
        }
        _ => (StepKind::Run, "run".into()),
    }
}

/// Pairs the steps of an edited study with those that they replace, by the axes that both studies have.
struct Comparison<'a> {
    old: &'a Plan,
    new: &'a Plan,
    axes: Vec<Arc<str>>,
    /// The old steps whose keys are gone.
    replaced: HashMap<(Section, String), Node>,
    /// All repeats of a point have the same edit, so it is worked out once.
    edits: HashMap<Node, Option<Edit>>,
    /// For each changed prerequisite, the names from the step that was edited down to it.
    chains: HashMap<u32, String>,
}

impl<'a> Comparison<'a> {
    fn new(old: &'a Plan, new: &'a Plan) -> Result<Self> {
        let names = |plan: &Plan| {
            IndexSet::<Arc<str>>::from_iter(
                plan.studies()
                    .flat_map(|study| study.steps())
                    .flat_map(|step| &step.axes)
                    .map(|axis| axis.name.clone()),
            )
        };
        let axes = names(old).intersection(&names(new)).cloned().collect();
        let mut comparison =
            Self { old, new, axes, replaced: HashMap::new(), edits: HashMap::new(), chains: HashMap::new() };
        let kept: HashSet<Digest> = new.nodes().map(|node| new.key(node)).collect();
        for node in old.nodes().filter(|node| !kept.contains(&old.key(*node))) {
            comparison.replaced.insert(comparison.address(old, node)?, node);
        }
        // These come in the graph's order, so each finds the chains of those before it.
        for index in new.graph.prerequisite_indices() {
            comparison.edit(Node::Prerequisite(index))?;
        }
        Ok(comparison)
    }

    fn address(&self, plan: &Plan, node: Node) -> Result<(Section, String)> {
        let setting = plan.setting(node)?;
        let values = Vec::from_iter(self.axes.iter().map(|axis| setting.params.get(axis)));
        Ok((section_of(plan, node), serde_json::json!(values).to_string()))
    }

    /// Returns `None` for a step that replaces none.
    fn edit(&mut self, node: Node) -> Result<Option<Edit>> {
        if !self.edits.contains_key(&node) {
            let old = self.replaced.get(&self.address(self.new, node)?).copied();
            let edit = old.map(|old| self.compare(old, node)).transpose()?;
            self.edits.insert(node, edit);
        }
        Ok(self.edits[&node].clone())
    }

    fn compare(&mut self, old: Node, new: Node) -> Result<Edit> {
        let (old_text, new_text) = (self.old.identity_of(old)?, self.new.identity_of(new)?);
        let (old_setting, new_setting) = (self.old.setting(old)?, self.new.setting(new)?);
        let (old_files, new_files) = (bundles(self.old, &old_setting)?, bundles(self.new, &new_setting)?);
        let (graph, own_name) = (&self.new.graph, section_of(self.new, new).1);
        let (mut reasons, mut longest) = (Vec::new(), own_name.to_string());
        for (name, before, after) in identity::differences(&old_text, &new_text) {
            let need_with = |plan: &Plan, node: Node, key: Option<&str>| {
                plan.graph
                    .needs(node)
                    .find(|need| Some(plan.graph.prerequisite(*need).key.to_string().as_str()) == key)
            };
            let reason = match (need_with(self.old, old, before), need_with(self.new, new, after)) {
                (Some(_), Some(need)) => {
                    let step = graph.prerequisite(need);
                    let chain = format!(
                        "{} → {own_name}",
                        self.chains.get(&need).map_or(&*step.name, String::as_str)
                    );
                    let what = if step.kind == StepKind::Build {
                        "its build".to_owned()
                    } else {
                        format!("`{}`", step.name)
                    };
                    let reason = if chain == "build → run" {
                        format!("{what} changed")
                    } else {
                        format!("{what} changed: {chain}")
                    };
                    longest = std::cmp::max_by_key(longest, chain, |chain| chain.matches('→').count());
                    reason
                }
                (None, Some(need)) => format!("it now needs `{}`", graph.prerequisite(need).name),
                (Some(need), None) => {
                    format!("it no longer needs `{}`", self.old.graph.prerequisite(need).name)
                }
                (None, None) => match find(&old_files, before).zip(find(&new_files, after)) {
                    Some((before, after)) => format!("{name} changed: {}", list(after.changes_since(before))),
                    None if after.is_none() && find(&old_files, before).is_some() => {
                        format!("{name} was removed")
                    }
                    None if before.is_none() && find(&new_files, after).is_some() => {
                        format!("{name} was added")
                    }
                    None => format!(
                        "{name} changed: {}",
                        changed_words(&shown(old_setting.study, before), &shown(new_setting.study, after))
                    ),
                },
            };
            reasons.push(reason);
        }
        if reasons.is_empty() {
            reasons.push("the order of its `needs` or settings changed".to_owned());
        }
        if let more @ 1.. = reasons.split_off(reasons.len().min(MAX_CHANGES)).len() {
            reasons.push(format!("and {more} more"));
        }
        if let Node::Prerequisite(index) = new {
            self.chains.insert(index, longest);
        }
        Ok(Edit { reason: reasons.join("; "), old_key: self.old.key(old) })
    }
}

fn bundles<'a>(plan: &'a Plan, setting: &Setting<'a>) -> Result<Vec<&'a Bundle>> {
    let case = plan.case_of(setting);
    let recipe = case.recipe(setting, &case.symbolic_locations(setting))?;
    let inputs = recipe.inputs.iter().map(|placed| &placed.input.files);
    Ok(recipe.source.into_iter().chain(recipe.program.map(|program| &program.files)).chain(inputs).collect())
}

fn find<'a>(bundles: &[&'a Bundle], digest: Option<&str>) -> Option<&'a Bundle> {
    bundles.iter().copied().find(|bundle| Some(bundle.digest.to_string().as_str()) == digest)
}

fn list(mut files: Vec<String>) -> String {
    let more = files.split_off(files.len().min(MAX_FILES)).len();
    if more > 0 { format!("{} and {more} more", files.join(", ")) } else { files.join(", ") }
}

/// A value from an identity, with placeholders where that has stand-ins.
fn shown(study: &Study, text: Option<&str>) -> String {
    let Some(text) = text else { return "(not set)".to_owned() };
    let Locations { binary, build_dir, run_dir, prepared, .. } = Locations::symbolic(study);
    let stand_ins =
        [binary, build_dir, run_dir].into_iter().flatten().chain(prepared.into_iter().map(|(_, dir)| dir));
    stand_ins.fold(text.replace(&u32::MAX.to_string(), "{{repeat}}"), |text, stand_in| {
        text.replace(&stand_in, &format!("{{{{{}}}}}", stand_in.trim_matches('@')))
    })
}

/// `stored` is the study as it was before an edit.
pub fn explain(plan: &Plan, stored: Option<&Plan>, ledger: &Ledger, due: &Due) -> Result<Reasons> {
    let mut reasons = Reasons::default();
    if due.is_empty() {
        return Ok(reasons);
    }
    let mut comparison = stored.map(|stored| Comparison::new(stored, plan)).transpose()?;
    let repeats_before = |study: &Study| {
        let before = stored.and_then(|stored| stored.studies().find(|earlier| earlier.case == study.case));
        before.unwrap_or(study).run.repeat.min
    };
    for Work { slot, node, .. } in due.work() {
        let is_further_repeat = slot.repeat > repeats_before(plan.study_of(*node))
            && ledger.history(Slot { repeat: 1, ..*slot }).next().is_some();
        let reason = match (ledger.history(*slot).last(), &mut comparison) {
            (Some(last), _)
                if last.superseded
                    && let Some(reason) = &last.stale =>
            {
                reason.to_string()
            }
            (Some(last), _) if last.superseded && !slot.is_run() => {
                "its folder, or one that it needs, was removed or moved".to_owned()
            }
            (Some(last), _) if last.superseded => "to be done again".to_owned(),
            (Some(last), _) => format!("last time: {}", last.state.in_words()),
            (None, _) if plan.tried(*node).is_some() => "for the search".to_owned(),
            _ if is_further_repeat => "more repeats".to_owned(),
            (None, None) if ledger.attempts.is_empty() => "new".to_owned(),
            (None, None) => "not run yet".to_owned(),
            (None, Some(comparison)) => match comparison.edit(*node)? {
                Some(Edit { reason, old_key }) => {
                    let old = ledger.counting(Slot { key: old_key, ..*slot });
                    reasons.repeated +=
                        usize::from(slot.is_run() && old.is_some_and(|old| old.state == State::Succeeded));
                    reason
                }
                None => "new".to_owned(),
            },
        };
        reasons
            .by_section
            .entry(section_of(plan, *node))
            .or_default()
            .entry(reason)
            .or_insert((0, *node))
            .0 += 1;
    }
    Ok(reasons)
}

impl Reasons {
    pub fn describe(&self, plan: &Plan) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for ((kind, name), reasons) in &self.by_section {
            let name = if *kind == StepKind::Prepare { format!(" `{name}`") } else { String::new() };
            for (reason, (number, first)) in reasons.iter().take(MAX_REASONS) {
                let example = plan.setting(*first)?.describe();
                let is_plain =
                    example.is_empty() || (reason == "new" || plan.tried(*first).is_some()) && *number > 1;
                let example = if is_plain { String::new() } else { format!(" (as at {example})") };
                lines.push(format!("  {}{name} to do, {reason}{example}", count(*number, kind.noun())));
            }
            if reasons.len() > MAX_REASONS {
                lines.push(format!(
                    "  and {}s{name} for {}",
                    kind.noun(),
                    count(reasons.len() - MAX_REASONS, "further reason")
                ));
            }
        }
        Ok(lines)
    }
}
