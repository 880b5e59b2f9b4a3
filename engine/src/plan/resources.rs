//! What a step asks of the scheduler: its limits, and the options of its job.

use std::collections::BTreeMap;
use std::time::Duration;

use super::case::Case;
use super::setting::Setting;
use super::shape;
use crate::error::Result;
use crate::model::graph::Node;
use crate::model::step::StepKind;
use crate::model::value::Value;
use crate::spec::site::{ON_NODE, SchedulerRules};
use crate::spec::template::{Template, Words, each_word};
use crate::spec::{Scope, units};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    /// Each timeout is tried after the one before it proved too small.
    pub timeouts: Vec<Duration>,
    /// The memory for each node, in MiB. It rises in the same way.
    pub memories: Vec<u64>,
    /// The site's keys that become a job's options.
    pub options: BTreeMap<&'static str, String>,
    pub submit_args: Vec<String>,
}

impl Resources {
    pub fn of(plan: &Case, setting: &Setting<'_>) -> Result<Self> {
        // A prepare step's limits may use parameters that it does not exist for. Its first point gives those.
        let first_user = match (setting.node, setting.kind()) {
            (Node::Prerequisite(index), StepKind::Prepare) => Some(plan.point(plan.first_user(index))?),
            _ => None,
        };
        let for_limits = |name: &str| match &first_user {
            Some(point) if !setting.params.contains_key(name) && name != "cores" => point.get(name),
            _ => setting.get(name),
        };
        let mut resources = Self {
            timeouts: ladder(&setting.step.timeouts, &for_limits, units::duration)?,
            memories: ladder(&setting.step.memories, &for_limits, units::memory)?,
            ..Self::default()
        };
        let site = &setting.study.site;
        let Some(queue) = &site.queue else { return Ok(resources) };
        // The job's options follow the step's own shape, not that of the runs that it prepares for.
        let scope = |name: &str| match setting.kind() {
            StepKind::Prepare if let Some(value) = shape::field(&setting.shape, name) => Ok(Some(value)),
            _ => setting.get(name),
        };
        // An option that names a run's parameter says nothing about a step that lacks it.
        let applies = |template: &Template| {
            setting.kind() == StepKind::Run
                || template.names().iter().all(|name| matches!(scope(name), Ok(Some(_))))
        };
        let one_line = |template: &Template, text: &str| {
            if !text.contains(|c: char| c.is_control() || c == '\\') {
                return Ok(());
            }
            let title = site.scheduler.title;
            Err(template
                .place
                .error(format!("{text:?} cannot be a {title} option: it holds a line break or backslash")))
        };
        for (key, template) in queue.options.iter().filter(|(_, template)| applies(template)) {
            let text = template.text(&scope)?;
            one_line(template, &text)?;
            resources.options.extend((!text.is_empty()).then_some((*key, text)));
        }
        if setting.kind() == StepKind::Run && setting.study.run.is_for_each_node {
            if !site.scheduler.options.contains(&ON_NODE) || setting.shape.nodes > 1 {
                let why = if setting.shape.nodes > 1 {
                    "takes runs of one node".to_owned()
                } else {
                    format!("does not work under {}", site.scheduler.title)
                };
                return Err(setting.study.place_of("host").error(format!("each = \"node\" {why}")));
            }
            resources.options.extend(setting.params.get("host").map(|host| (ON_NODE, host.to_string())));
        }
        for template in queue.submit_args.templates().iter().filter(|template| applies(template)) {
            let words = match &queue.submit_args {
                Words::Items(_) => each_word([template], &scope)?,
                text => shlex::split(&text.shell(&scope)?).unwrap_or_default(),
            };
            for word in &words {
                one_line(template, word)?;
                (site.scheduler.check_argument)(word).map_err(|error| error.at(&template.place))?;
            }
            refuse_added_options(template, &scope, &resources.submit_args, &words, site.scheduler)?;
            resources.submit_args.extend(words);
        }
        Ok(resources)
    }
}

/// Refuses the `items` that a template of `submit_args` gave if they hold more options than the template itself does.
/// A placeholder counts as options only where nothing else could stand: as a word of its own, which is no option's value.
fn refuse_added_options(
    template: &Template,
    scope: &dyn Scope,
    earlier: &[String],
    items: &[String],
    scheduler: &SchedulerRules,
) -> Result<()> {
    if template.mentioned().is_empty() {
        return Ok(());
    }
    let is_option = |word: &str| {
        word.strip_prefix('-').is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let earlier = earlier.last().map_or("", String::as_str);
    let written = template.text_with(scope, |before: &str, value: &Value| {
        let text = value.to_string();
        let last = before.split_whitespace().next_back().or(earlier.split_whitespace().next_back());
        // A letter may have its value glued to it, but Grid Engine's longer names look the same.
        let awaits_value = last.is_some_and(|word| is_option(word) && !word.contains('='));
        let begins_word = before.is_empty() || before.ends_with(char::is_whitespace);
        if begins_word && !awaits_value && is_option(&text) { text } else { "value".to_owned() }
    })?;
    let allowed =
        shlex::split(&written).unwrap_or_else(|| vec![written]).iter().filter(|word| is_option(word)).count();
    let given = items.iter().flat_map(|item| (scheduler.split_argument)(item)).filter(|word| is_option(word));
    if given.count() <= allowed {
        return Ok(());
    }
    Err(template
            .place
            .error(format!("a value would add options for {}: `{}`", scheduler.title, items.join(" ")))
            .help("if it is meant to, write {{{name}}}; a value with spaces stays whole in an item of its own, or after `--option=`"))
}

fn ladder<T: PartialOrd>(
    templates: &[Template],
    scope: &dyn Scope,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Vec<T>> {
    let mut rungs = Vec::new();
    for template in templates {
        for text in each_word([template], scope)? {
            let rung = parse(&text).map_err(|why| template.place.error(why))?;
            if rungs.last().is_some_and(|last| *last >= rung) {
                return Err(template.place.error("each limit in the list must be above the one before it"));
            }
            rungs.push(rung);
        }
    }
    Ok(rungs)
}
