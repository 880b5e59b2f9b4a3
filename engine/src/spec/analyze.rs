//! `[metrics]` and `[analyze]`.

use std::collections::BTreeSet;

use regex::bytes::Regex;

use super::document::{Entry, Node, Table};
use super::expr::Expr;
use super::reference::Reference;
use super::steps::{Named, stays_inside};
use super::template::Template;
use super::{keys, matrix, units};
use crate::error::Result;
use crate::model::dataset::{DeclaredMetric, Scaling, Statistic};
use crate::model::digest::Digest;
use crate::model::measure::{Better, shared};
use crate::model::role::Role;
use crate::model::value::Value;
use crate::readings::extract::{self, Pick, Rule, Source};

pub const MEASURED: [&str; 4] = [shared::WALL_TIME, shared::USER_TIME, shared::SYSTEM_TIME, shared::MAX_RSS];
/// In an import, the `file` of a metric that only a table's column can give.
pub const COLUMN_ONLY: &str = "(column)";

#[derive(Debug)]
pub struct Analyze {
    pub rules: Vec<Rule>,
    /// Each computed metric comes after those that it uses.
    pub computed: Vec<Computed>,
    pub metric: Option<Named>,
    pub parsers: Vec<Named>,
    pub expect: Vec<Expectation>,
    pub references: Vec<Reference>,
    pub checks: Vec<Expr>,
    pub scaling: Scaling,
    pub over: Option<Named>,
    pub baseline: Vec<(Named, Value)>,
    pub statistic: Statistic,
    pub workload: Vec<Named>,
    pub has_no_workload: bool,
    pub efficiency: Option<f64>,
    pub declared: Vec<DeclaredMetric>,
    pub cost: Option<Named>,
    pub exclude: Option<Expr>,
    pub steps: Vec<(String, Template)>,
    /// Covers all that decides a run's values and validity. When it changes, outputs are read again.
    pub digest: Digest,
}

#[derive(Debug)]
pub struct Expectation {
    pub regex: Regex,
    /// A file or glob in the run's folder. Without one, stdout or stderr will do.
    pub file: Option<String>,
}

#[derive(Debug)]
pub struct Computed {
    pub name: String,
    pub expr: Expr,
    pub unit: Option<String>,
    pub better: Better,
    pub optional: bool,
}

impl Analyze {
    pub fn of(root: &Table) -> Result<Self> {
        let empty = Table::empty(&root.place);
        let table = root.optional("analyze", Node::table)?.unwrap_or(&empty).only(keys::ANALYZE)?;
        let entries = root.section("metrics")?;
        let references =
            entries.iter().filter_map(|entry| Reference::of(entry).transpose()).collect::<Result<_>>()?;
        // A table that holds only a reference is about a metric that is measured, or that a plugin gives.
        let is_own = |entry: &&Entry| {
            !entry
                .node
                .table()
                .is_ok_and(|table| table.entries.len() == 1 && table.get("reference").is_some())
        };
        let (rules, computed) = metrics(&Vec::from_iter(entries.iter().filter(is_own).cloned()))?;
        let deciding = [
            root.get("metrics"),
            table.get("parsers"),
            table.get("expect"),
            table.get("checks"),
            table.get("metric"),
        ];
        let scalings = [("strong", Scaling::Strong), ("weak", Scaling::Weak)];
        let statistics = [("mean", Statistic::Mean), ("median", Statistic::Median)];
        let step =
            |entry: &Entry| Ok((super::folder_name(&entry.name, &entry.place)?, Template::of(&entry.node)?));
        let checks = table.list("checks", Expr::of)?;
        Ok(Self {
            declared: declared(entries, &rules, &computed, &checks),
            has_no_workload: table.get("workload").is_some_and(|node| node.items().is_empty()),
            efficiency: table.optional("efficiency", efficiency)?,
            rules,
            computed,
            metric: table.optional("metric", Named::of)?,
            parsers: Named::distinct(table, "parsers")?,
            expect: table.list("expect", expectation)?,
            references,
            checks,
            scaling: table
                .optional("scaling", |node| node.choice("kind of scaling", &scalings))?
                .unwrap_or(Scaling::Strong),
            over: table.optional("over", Named::of)?,
            baseline: baseline(table.section("baseline")?)?,
            statistic: table
                .optional("statistic", |node| node.choice("statistic", &statistics))?
                .unwrap_or_default(),
            workload: Named::distinct(table, "workload")?,
            cost: table.optional("cost", Named::of)?,
            exclude: table.optional("exclude", Expr::of)?,
            steps: table.section("steps")?.iter().map(step).collect::<Result<_>>()?,
            digest: Digest::of(serde_json::json!(deciding.map(|node| node.map(Node::json))).to_string()),
        })
    }
}

fn efficiency(node: &Node) -> Result<f64> {
    match units::percentage(&node.scalar()?.to_string()).map_err(|why| node.place.error(why))? {
        fraction if fraction > 0.0 && fraction <= 1.0 => Ok(fraction),
        _ => Err(node.place.error("the efficiency must be above 0% and at most 100%")),
    }
}

fn declared(
    entries: &[Entry],
    rules: &[Rule],
    computed: &[Computed],
    checks: &[Expr],
) -> Vec<DeclaredMetric> {
    // A check covers the metrics that it names, and those that these are computed from.
    let mut checked: BTreeSet<&String> = checks.iter().flat_map(Expr::names).collect();
    for metric in computed.iter().rev() {
        if checked.contains(&metric.name) {
            checked.extend(metric.expr.names());
        }
    }
    // A metric that says which way is better is a figure of merit, and is meant to differ.
    let has_direction = |name: &str| {
        entries
            .iter()
            .any(|entry| entry.name == name && entry.node.table().is_ok_and(|it| it.get("better").is_some()))
    };
    let metric = |name: &String, better: Better, is_unchecked_result: bool| DeclaredMetric {
        name: name.clone(),
        is_rate: better == Better::Higher,
        has_direction: has_direction(name),
        is_unchecked_result,
    };
    let read = rules.iter().map(|rule| {
        let is_result = Role::of(&rule.name, rule.unit.as_deref(), rule.better) == Role::Result;
        metric(
            &rule.name,
            rule.better,
            is_result && !has_direction(&rule.name) && !checked.contains(&rule.name),
        )
    });
    let mut all = Vec::from_iter(read.chain(computed.iter().map(|it| metric(&it.name, it.better, false))));
    checked.retain(|name| all.iter().all(|own| own.name != **name));
    all.extend(checked.into_iter().map(|name| metric(name, Better::Lower, false)));
    all
}

fn regex(node: &Node) -> Result<Regex> {
    extract::compile(node.text()?).map_err(|why| node.place.error(why))
}

fn expectation(node: &Node) -> Result<Expectation> {
    let Ok(table) = node.table() else { return Ok(Expectation { regex: regex(node)?, file: None }) };
    table.only(keys::EXPECT)?;
    Ok(Expectation {
        regex: regex(table.required("regex", "this table")?)?,
        file: table.optional("file", file)?,
    })
}

fn baseline(entries: &[Entry]) -> Result<Vec<(Named, Value)>> {
    let mut pairs = Vec::new();
    let mut add = |name: String, entry: &Entry| {
        let value =
            if entry.node.table().is_ok() { matrix::env_value(&entry.node) } else { entry.node.value() };
        value.map(|value| pairs.push((Named { name, place: entry.place.clone() }, value)))
    };
    for entry in entries {
        if entry.name == "env" {
            entry
                .node
                .table()?
                .entries
                .iter()
                .try_for_each(|variable| add(format!("env.{}", variable.name), variable))?;
        } else {
            add(entry.name.clone(), entry)?;
        }
    }
    Ok(pairs)
}

pub fn metrics(entries: &[Entry]) -> Result<(Vec<Rule>, Vec<Computed>)> {
    let (mut rules, mut computed) = (Vec::new(), Vec::new());
    for entry in entries {
        let name = entry.name.clone();
        if MEASURED.contains(&name.as_str()) {
            return Err(entry
                .place
                .error(format!("`{name}` is measured by scalerun"))
                .help("give this metric another name"));
        }
        let table =
            entry.node.table().map_err(|error| error.help(format!("write {name} = {{ regex = '…' }}")))?;
        table.only(keys::METRIC)?;
        let unit = table.optional("unit", Node::string)?;
        let directions = [("lower", Better::Lower), ("higher", Better::Higher)];
        let better = table.optional("better", |node| node.choice("direction", &directions))?;
        let better = better.unwrap_or_else(|| Better::usual(&name, unit.as_deref()));
        let optional = table.optional("optional", Node::flag)?.unwrap_or(false);
        let source = match (table.get("regex"), table.get("json"), table.get("expr")) {
            (Some(pattern), None, None) => regex_source(table, pattern)?,
            (None, Some(pointer), None) => json_source(table, pointer)?,
            (None, None, Some(expr)) => {
                refuse(table, &["file", "pick", "labels"], "expr")?;
                computed.push(Computed { name, expr: Expr::of(expr)?, unit, better, optional });
                continue;
            }
            _ => return Err(entry.place.error("a metric takes exactly one of `regex`, `json` and `expr`")),
        };
        let file = table.optional("file", file)?.unwrap_or_else(|| "stdout".to_owned());
        let (pick, place) = (table.optional("pick", pick)?, entry.place.clone());
        rules.push(Rule { name, source, file, pick, unit, better, optional, place });
    }
    Ok((rules, in_dependency_order(computed)?))
}

fn refuse(table: &Table, keys: &[&str], beside: &str) -> Result<()> {
    match keys.iter().find_map(|key| table.entry(key)) {
        Some(entry) => Err(entry.place.error(format!("`{}` has no meaning beside `{beside}`", entry.name))),
        None => Ok(()),
    }
}

fn regex_source(table: &Table, pattern: &Node) -> Result<Source> {
    refuse(table, &["labels"], "regex")?;
    let regex = regex(pattern)?;
    if regex.captures_len() < 2 {
        return Err(pattern
            .place
            .error("this regex has no group")
            .help(r"put the number in parentheses: 'time = (\S+)'"));
    }
    Ok(Source::Regex(regex))
}

fn json_source(table: &Table, pointer: &Node) -> Result<Source> {
    let read = |node: &Node| match node.text()? {
        text if text.is_empty() || text.starts_with('/') => Ok(text.to_owned()),
        text => Err(node
            .place
            .error("a JSON pointer starts with `/`")
            .help(format!("write \"/{}\"", text.replace('.', "/")))),
    };
    let labels = table.section("labels")?.iter().map(|label| Ok((label.name.clone(), read(&label.node)?)));
    Ok(Source::Json { pointer: read(pointer)?, labels: labels.collect::<Result<_>>()? })
}

fn file(node: &Node) -> Result<String> {
    match node.text()? {
        path if path.contains("{{") => {
            Err(node.place.error("`file` takes no placeholders").help("write a glob, such as out-*.txt"))
        }
        path if stays_inside(path) => Ok(path.to_owned()),
        path => Err(node.place.error(format!("`{path}` is not inside the run's folder"))),
    }
}

fn pick(node: &Node) -> Result<Pick> {
    use Pick::{Count, First, Last, Max, Mean, Min, Sum};
    node.choice(
        "pick",
        &[
            ("first", First),
            ("last", Last),
            ("min", Min),
            ("max", Max),
            ("sum", Sum),
            ("mean", Mean),
            ("count", Count),
        ],
    )
}

fn in_dependency_order(mut waiting: Vec<Computed>) -> Result<Vec<Computed>> {
    let mut ordered = Vec::new();
    while let Some(first) = waiting.first() {
        let is_waiting = |name: &String| waiting.iter().any(|other| other.name == *name);
        let ready = waiting.iter().position(|metric| !metric.expr.names().iter().any(is_waiting));
        let ready = ready.ok_or_else(|| {
            first.expr.place.error(format!("the metric `{}` depends on a circle of metrics", first.name))
        })?;
        ordered.push(waiting.remove(ready));
    }
    Ok(ordered)
}
