//! Why each due step is due: the difference between its identity and the one that it replaces.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::decide::ready::{Due, Work};
use crate::error::Result;
use crate::model::files::Bundle;
use crate::model::ledger::{Ledger, Slot};
use crate::model::state::State;
use crate::plan::setting::{Locations, Setting};
use crate::plan::{Plan, identity};

#[derive(Default)]
pub struct Reasons {
    /// Each with its count and the index of its first build or point.
    pub builds: IndexMap<String, (usize, u32)>,
    pub runs: IndexMap<String, (usize, u32)>,
    /// Finished runs that an edit makes run again.
    pub repeated: usize,
}

/// Finds the builds and points of the stored study by the axes that both studies have.
struct Earlier<'a> {
    plan: &'a Plan,
    axes: Vec<std::sync::Arc<str>>,
    builds: HashMap<String, u32>,
    points: HashMap<String, u32>,
}

impl<'a> Earlier<'a> {
    fn new(plan: &'a Plan, present: &Plan) -> Result<Self> {
        let names = |plan: &Plan| {
            plan.study.steps().flat_map(|step| &step.axes).map(|axis| axis.name.clone()).collect::<Vec<_>>()
        };
        let axes = names(plan).into_iter().filter(|name| names(present).contains(name)).collect();
        let mut earlier = Self { plan, axes, builds: HashMap::new(), points: HashMap::new() };
        earlier.builds = (0..plan.build_keys.len() as u32)
            .filter(|build| !present.build_keys.contains(&plan.build_keys[*build as usize]))
            .map(|build| Ok((earlier.address(&plan.build(build)?), build)))
            .collect::<Result<_>>()?;
        let kept: std::collections::HashSet<_> = present.point_keys.iter().collect();
        let replaced = plan.points().filter(|point| !kept.contains(&plan.point_keys[*point as usize]));
        earlier.points =
            replaced.map(|point| Ok((earlier.address(&plan.point(point)?), point))).collect::<Result<_>>()?;
        Ok(earlier)
    }

    fn address(&self, setting: &Setting<'_>) -> String {
        serde_json::json!(self.axes.iter().map(|axis| setting.params.get(axis)).collect::<Vec<_>>())
            .to_string()
    }
}

fn bundles<'a>(plan: &'a Plan, setting: &Setting<'a>) -> Result<Vec<&'a Bundle>> {
    let recipe = plan.recipe(setting, &Locations::symbolic())?;
    Ok(recipe
        .source
        .into_iter()
        .chain(recipe.program.map(|program| &program.files))
        .chain(recipe.inputs.iter().map(|placed| &placed.input.files))
        .collect())
}

fn changes(old: (&Plan, u32), new: (&Plan, u32), is_build: bool) -> Result<String> {
    let (old_text, new_text) = (old.0.step_identity(old.1, is_build)?, new.0.step_identity(new.1, is_build)?);
    let old_files = bundles(old.0, &old.0.step(old.1, is_build)?)?;
    let new_files = bundles(new.0, &new.0.step(new.1, is_build)?)?;
    let describe = |(name, before, after): (&str, Option<&str>, Option<&str>)| {
        let find = |files: &[&'_ Bundle], digest: Option<&str>| {
            files.iter().position(|bundle| Some(bundle.digest.to_string().as_str()) == digest)
        };
        if let Some((before, after)) = find(&old_files, before).zip(find(&new_files, after)) {
            let changed = new_files[after].changes_since(old_files[before]);
            let more =
                if changed.len() > 5 { format!(" and {} more", changed.len() - 5) } else { String::new() };
            return format!("{name} changed: {}{more}", changed[..changed.len().min(5)].join(", "));
        }
        let shown = |text: Option<&str>| {
            text.map_or("(not set)".to_owned(), |text| {
                ["binary", "build_dir", "run_dir"]
                    .iter()
                    .fold(text.replace(&u32::MAX.to_string(), "{{repeat}}"), |text, name| {
                        text.replace(&format!("@{name}@"), &format!("{{{{{name}}}}}"))
                    })
            })
        };
        if name == "build" {
            "its build changed".to_owned()
        } else {
            format!("{name} changed: {:.200} → {:.200}", shown(before), shown(after))
        }
    };
    Ok(identity::differences(&old_text, &new_text).into_iter().map(describe).collect::<Vec<_>>().join("; "))
}

pub fn explain(plan: &Plan, stored: Option<&Plan>, ledger: &Ledger, due: &Due) -> Result<Reasons> {
    let mut reasons = Reasons::default();
    let earlier =
        stored.filter(|_| !due.runs.is_empty()).map(|stored| Earlier::new(stored, plan)).transpose()?;
    let mut known: HashMap<(bool, u32), Option<(String, crate::model::digest::Digest)>> = HashMap::new();
    for work @ Work { slot, index, .. } in due.builds.iter().chain(&due.runs) {
        let is_build = slot.is_build();
        let reason = match (ledger.history(*slot).last(), &earlier) {
            (Some(last), _) if last.superseded => "to be done again".to_owned(),
            (Some(last), _) => format!("last time: {}", last.state.name().replace('_', " ")),
            _ if slot.repeat > stored.unwrap_or(plan).study.run.repeat.min
                && ledger.history(Slot { repeat: 1, ..*slot }).next().is_some() =>
            {
                "more repeats".to_owned()
            }
            (None, None) if ledger.attempts.is_empty() => "new".to_owned(),
            (None, None) => "not run yet".to_owned(),
            (None, Some(earlier)) => {
                if let std::collections::hash_map::Entry::Vacant(entry) = known.entry((is_build, *index)) {
                    entry.insert(replaced(plan, earlier, work)?);
                }
                match &known[&(is_build, *index)] {
                    Some((reason, key)) => {
                        let was_finished = ledger
                            .counting(Slot { key: *key, ..*slot })
                            .is_some_and(|attempt| attempt.state == State::Succeeded);
                        reasons.repeated += usize::from(was_finished && !is_build);
                        reason.clone()
                    }
                    None => "new".to_owned(),
                }
            }
        };
        if is_build { &mut reasons.builds } else { &mut reasons.runs }
            .entry(reason)
            .or_insert((0, *index))
            .0 += 1;
    }
    Ok(reasons)
}

/// What changed against the step that this one replaces, and that step's key.
fn replaced(
    plan: &Plan,
    earlier: &Earlier<'_>,
    work: &Work,
) -> Result<Option<(String, crate::model::digest::Digest)>> {
    let is_build = work.slot.is_build();
    let (setting, by_address, keys) = match is_build {
        true => (plan.build(work.index)?, &earlier.builds, &earlier.plan.build_keys),
        false => (plan.point(work.index)?, &earlier.points, &earlier.plan.point_keys),
    };
    let old = by_address.get(&earlier.address(&setting)).filter(|old| keys[**old as usize] != work.slot.key);
    old.map(|old| Ok((changes((earlier.plan, *old), (plan, work.index), is_build)?, keys[*old as usize])))
        .transpose()
}
