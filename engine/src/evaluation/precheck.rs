//! Refuses metrics, checks and parsers that would make runs invalid whatever the program prints.
//!
//! Only a new or edited spec comes here, so a stored campaign that has such a fault still opens.

use std::collections::{BTreeSet, HashMap};
use std::path::{Component, Path};

use super::{IN_SECONDS, readers_of};
use crate::error::{Error, Place, Result};
use crate::model::value::Value;
use crate::plan::case::Case;
use crate::plan::names;
use crate::plan::setting::Setting;
use crate::plugin::manifest::Parser;
use crate::plugin::{Plugin, read};
use crate::readings::extract::{Rule, files};
use crate::readings::parsers;
use crate::spec::Scope;
use crate::spec::analyze::MEASURED;
use crate::spec::expr::{Expr, Foreseen};

pub async fn check_analysis(case: &Case) -> Result<()> {
    let analyze = &case.study.analyze;
    let of_plugins = case.plugins.values().flat_map(|(plugin, _)| rules_of(plugin));
    for rule in analyze.rules.iter().chain(of_plugins.clone()) {
        check_file(rule, case)?;
        check_unit(&rule.name, rule.unit.as_deref(), &rule.place)?;
    }
    for metric in &analyze.computed {
        check_unit(&metric.name, metric.unit.as_deref(), &metric.expr.place)?;
    }
    check_twins(case)?;
    check_labels(case, analyze.rules.iter().chain(of_plugins))?;
    check_expressions(case)?;
    check_parser_commands(case).await
}

/// Each command is tried with the options of the first point that uses its plugin.
async fn check_parser_commands(case: &Case) -> Result<()> {
    let with_command = case.plugins.values().map(|(plugin, _)| plugin).filter(|plugin| has_command(plugin));
    let mut unchecked: BTreeSet<&String> = with_command.map(|plugin| &plugin.name).collect();
    for point in case.points() {
        if unchecked.is_empty() {
            break;
        }
        for applied in readers_of(case, &case.point(point)?)? {
            if let Some(Parser::Command(command)) = &applied.plugin.manifest.parser
                && unchecked.remove(&applied.plugin.name)
            {
                read::check_syntax(command, applied.options).await?;
            }
        }
    }
    Ok(())
}

fn has_command(plugin: &Plugin) -> bool {
    matches!(plugin.manifest.parser, Some(Parser::Command(_)))
}

fn rules_of(plugin: &Plugin) -> &[Rule] {
    match &plugin.manifest.parser {
        Some(Parser::Rules(rules)) => rules,
        _ => &[],
    }
}

fn check_file(rule: &Rule, case: &Case) -> Result<()> {
    let file = &rule.file;
    if file.ends_with('/') || Path::new(file).components().all(|part| part == Component::CurDir) {
        let error = rule.place.error(format!("`{file}` is a folder, and a metric is read from files"));
        return Err(error.help("name a file in it, or end with /* for all of them"));
    }
    // A command that spells the name out may well make a file that has a bracket in its name.
    let is_literal = !file.contains(['*', '?']) && case.study.run.step.command.place.text().contains(file);
    match files::pattern(file) {
        Err(why) if !is_literal => Err(rule.place.error(format!("`{file}` is a malformed glob: {why}"))),
        _ => Ok(()),
    }
}

fn check_unit(metric: &str, unit: Option<&str>, place: &Place) -> Result<()> {
    if IN_SECONDS.contains(&metric) && unit.is_some_and(|unit| unit != "s") {
        let error = place.error(format!("`{metric}` must be in seconds, as every view takes it"));
        return Err(error.help("give this metric another name"));
    }
    Ok(())
}

/// Two sources that every run has must not give one metric without labels.
fn check_twins(case: &Case) -> Result<()> {
    let analyze = &case.study.analyze;
    let parsers = analyze.parsers.iter().filter_map(|parser| case.plugins.get(&parser.name));
    let rules = parsers.flat_map(|(plugin, _)| rules_of(plugin)).chain(&analyze.rules);
    let mut seen = BTreeSet::new();
    for rule in rules.filter(|rule| !rule.optional && rule.label_names().is_empty()) {
        if !seen.insert(&rule.name) {
            let error =
                rule.place.error(format!("a parser in [analyze] gives the metric `{}` too", rule.name));
            return Err(error.help("give this metric another name"));
        }
    }
    Ok(())
}

/// The labels of the metrics in an expression must fit together, as `size` does with `size` and `rank`.
fn check_labels<'a>(case: &'a Case, rules: impl Iterator<Item = &'a Rule>) -> Result<()> {
    let analyze = &case.study.analyze;
    let mut labels: HashMap<&str, BTreeSet<&str>> = HashMap::new();
    for rule in rules {
        // Of a metric with several sources, only the labels that it always has are known.
        let own = BTreeSet::from_iter(rule.label_names());
        labels.entry(&rule.name).and_modify(|known| known.retain(|name| own.contains(name))).or_insert(own);
    }
    let computed = analyze.computed.iter().map(|metric| (&metric.expr, Some(metric)));
    for (expr, metric) in computed.chain(analyze.checks.iter().map(|check| (check, None))) {
        let named = || expr.names().iter().filter_map(|name| Some((name, labels.get(name.as_str())?)));
        let Some((widest, all)) = named().max_by_key(|(_, labels)| labels.len()) else { continue };
        if let Some((other, own)) = named().find(|(_, own)| !own.is_subset(all))
            && metric.is_none_or(|metric| !metric.optional)
            && !expr.text.to_lowercase().contains("none")
        {
            let list = |labels: &BTreeSet<&str>| Vec::from_iter(labels.iter().copied()).join(", ");
            let message = format!(
                "`{other}` is labelled by {} and `{widest}` by {}, so their values cannot be paired",
                list(own),
                list(all)
            );
            return Err(expr
                .place
                .error(message)
                .help("give the labels the same names, or use each metric alone"));
        }
        if let Some(metric) = metric {
            labels.insert(&metric.name, all.clone());
        }
    }
    Ok(())
}

/// Refuses an `exclude` that no run could answer, such as one that sets a host against a number.
fn check_exclusion(case: &Case) -> Result<()> {
    let Some(exclude) = &case.study.analyze.exclude else { return Ok(()) };
    let setting = case.point(0)?;
    let like = |name: &str| match (setting.get(name), name) {
        (Ok(Some(value)), _) if value != Value::Unset => Foreseen::like(value),
        (_, "host") => Foreseen::Like(Value::text("")),
        (_, "hosts") => Foreseen::Like(Value::List([Value::text("")].into())),
        _ if names::of_point(&case.study).iter().any(|parameter| parameter == name) => Foreseen::Anything,
        _ => Foreseen::NUMBER,
    };
    exclude.may_hold(&like).map(drop)
}

fn check_expressions(case: &Case) -> Result<()> {
    check_exclusion(case)?;
    let analyze = &case.study.analyze;
    let names =
        || analyze.computed.iter().map(|metric| &metric.expr).chain(&analyze.checks).flat_map(Expr::names);
    let own =
        analyze.rules.iter().map(|rule| &rule.name).chain(analyze.computed.iter().map(|metric| &metric.name));
    let everywhere: BTreeSet<&str> = own.map(String::as_str).chain(MEASURED).collect();
    let varying: BTreeSet<&str> =
        names().map(String::as_str).filter(|name| !everywhere.contains(name)).collect();
    let mut may_hold = vec![false; analyze.checks.len()];
    for point in case.points().take(if varying.is_empty() { 1 } else { usize::MAX }) {
        let setting = case.point(point)?;
        let mut known: HashMap<&str, Foreseen> = HashMap::new();
        for name in &varying {
            known.insert(name, at_point(case, &setting, name)?);
        }
        let explain = |error: Error| if varying.is_empty() { error } else { error.when(&setting.describe()) };
        let look_up = |known: &HashMap<&str, Foreseen>, name: &str| {
            known.get(name).cloned().unwrap_or(Foreseen::NUMBER)
        };
        for metric in &analyze.computed {
            let result = metric.expr.foresee(&|name| look_up(&known, name)).and_then(|result| {
                if result.value().is_some_and(|value| value.as_number().is_none()) {
                    let message =
                        format!("the metric `{}` must be a number, not {}", metric.name, result.describe());
                    return Err(metric.expr.place.error(message));
                }
                Ok(result)
            });
            let result = if metric.optional { Foreseen::Anything } else { result.map_err(explain)? };
            known.insert(&metric.name, result);
        }
        for (check, may_hold) in analyze.checks.iter().zip(&mut may_hold) {
            *may_hold |= check.may_hold(&|name| look_up(&known, name)).map_err(explain)?;
        }
    }
    match analyze.checks.iter().zip(may_hold).find(|(_, may_hold)| !may_hold && !case.points().is_empty()) {
        Some((check, _)) => {
            Err(check.place.error("this check holds at no point, so every run would be invalid"))
        }
        None => Ok(()),
    }
}

/// A parameter, or a metric that only some plugin gives. A plugin's metric is none at the points without it.
fn at_point(case: &Case, setting: &Setting<'_>, name: &str) -> Result<Foreseen> {
    if let Some(value) = setting.get(name)? {
        return Ok(Foreseen::Exactly(value));
    }
    let mut foreseen = Foreseen::Exactly(Value::Unset);
    for applied in readers_of(case, setting)? {
        let plugin = applied.plugin;
        let gives_it = match &plugin.manifest.parser {
            Some(Parser::Builtin(parser)) => parsers::metrics(parser).contains(&name),
            _ => rules_of(plugin).iter().any(|rule| rule.name == name),
        };
        if gives_it {
            return Ok(Foreseen::NUMBER);
        }
        // Only running a parser's command tells which metrics it gives.
        if has_command(plugin) {
            foreseen = Foreseen::Anything;
        }
    }
    Ok(foreseen)
}
