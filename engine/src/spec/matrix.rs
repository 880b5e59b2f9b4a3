//! The axes of `[build.matrix]` and `[run.matrix]`, and the variables and modules that come with them.

use std::collections::HashSet;
use std::sync::Arc;

use super::document::{Content, Entry, Node, Table};
use super::site_values::SiteValues;
use super::template::Template;
use crate::error::{Place, Result};
use crate::model::value::Value;
use crate::shell;

/// The most combinations that a study may have before `where` thins them out.
pub const MAX_COMBINATIONS: u64 = 20_000_000;
/// Each value of a variable carries an environment, so a range that lacks its `factor` would take gigabytes.
const MAX_IN_VARIABLES_RANGE: u64 = 1_000_000;

/// Names that scalerun fills in itself.
const RESERVED: [&str; 7] = ["binary", "build_dir", "run_dir", "repeat", "cores", "state", "env"];

#[derive(Clone, Debug)]
pub struct Axis {
    pub name: Arc<str>,
    pub place: Place,
    pub values: Vec<Value>,
    /// There is a variant for each value, or none at all when the values are plain.
    pub variants: Vec<Variant>,
}

#[derive(Clone, Debug, Default)]
pub struct Variant {
    pub fields: Vec<(Arc<str>, Value, Place)>,
    pub environment: Layer,
}

/// What one level of a spec adds to a step's environment.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    pub modules: Vec<Template>,
    pub env: Vec<Variable>,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub place: Place,
    /// `None` removes the variable.
    pub value: Option<Template>,
}

impl Layer {
    pub fn of(table: &Table) -> Result<Self> {
        let variable = |entry: &Entry| {
            let value = match env_value(&entry.node)? {
                Value::Unset => None,
                value => Some(Template::new(&value.to_string(), &entry.node.place)?),
            };
            Ok(Variable { name: variable_name(entry)?, place: entry.place.clone(), value })
        };
        Ok(Self {
            modules: table.list("modules", Template::of)?,
            env: table.section("env")?.iter().map(variable).collect::<Result<_>>()?,
        })
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.modules.iter().chain(self.env.iter().filter_map(|variable| variable.value.as_ref()))
    }
}

fn variable_name(entry: &Entry) -> Result<String> {
    if !shell::is_variable_name(&entry.name) {
        return Err(entry
            .place
            .error(format!("`{}` cannot name a variable: use letters, digits and `_`", entry.name)));
    }
    if entry.name.starts_with("sr_")
        || ["UID", "EUID", "PPID", "BASHOPTS", "SHELLOPTS"].contains(&entry.name.as_str())
    {
        return Err(entry
            .place
            .error(format!("the variable `{}` belongs to the shell that runs the step", entry.name)));
    }
    Ok(entry.name.clone())
}

pub fn env_value(node: &Node) -> Result<Value> {
    match &node.content {
        Content::Table(table) => {
            match table.only_named(&["unset"])?.required("unset", "this table")?.flag()? {
                true => Ok(Value::Unset),
                false => Err(node.place.error("`unset` can only be true").help("give a value instead")),
            }
        }
        Content::Array(_) => {
            Err(node.expected("one value").help("to sweep a variable, write env.NAME = […] in the matrix"))
        }
        Content::Scalar(value) => Ok(value.clone()),
    }
}

pub fn parameter_name(entry: &Entry) -> Result<Arc<str>> {
    let name = entry.name.as_str();
    if RESERVED.contains(&name) {
        return Err(entry
            .place
            .error(format!("`{name}` is filled in by scalerun and cannot be a parameter"))
            .help(if matches!(name, "repeat" | "binary" | "cores") {
                "if the key of [run] or [build] is meant, move it right below that header"
            } else {
                "choose another name"
            }));
    }
    let well_formed = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
    if !well_formed {
        return Err(entry
            .place
            .error(format!("`{name}` cannot name a parameter"))
            .help("start with a letter, and use letters, digits, `_` and `-`"));
    }
    Ok(name.into())
}

pub fn axes(entries: &[Entry], site: &SiteValues) -> Result<Vec<Axis>> {
    let mut axes = Vec::new();
    for entry in entries {
        if entry.name == "env" {
            for variable in &entry.node.table()?.entries {
                axes.push(env_axis(variable, site)?);
            }
        } else {
            axes.push(axis(entry, site)?);
        }
    }
    // Variables keep their places among the other axes. Across files, the order is that of merging.
    if axes.iter().all(|axis| Arc::ptr_eq(&axis.place.file, &axes[0].place.file)) {
        axes.sort_by_key(|axis| axis.place.span.start);
    }
    Ok(axes)
}

fn axis(entry: &Entry, site: &SiteValues) -> Result<Axis> {
    let (values, variants) = match &entry.node.content {
        Content::Table(table) if is_range(table) => (range(table, MAX_COMBINATIONS, site)?, Vec::new()),
        Content::Table(table) if !table.entries.is_empty() => {
            let names = table.entries.iter().map(|variant| Value::text(&variant.name)).collect();
            (names, table.entries.iter().map(variant).collect::<Result<_>>()?)
        }
        _ => (site.put_in(listed(&entry.node, Node::value)?, &entry.node.place)?, Vec::new()),
    };
    Ok(Axis { name: parameter_name(entry)?, place: entry.place.clone(), values, variants })
}

fn env_axis(entry: &Entry, site: &SiteValues) -> Result<Axis> {
    let name = variable_name(entry)?;
    let values = match &entry.node.content {
        Content::Table(table) if table.get("unset").is_none() => range(table, MAX_IN_VARIABLES_RANGE, site)?,
        _ => {
            let read = |node: &Node| if node.table().is_ok() { env_value(node) } else { node.value() };
            site.put_in(listed(&entry.node, read)?, &entry.node.place)?
        }
    };
    let variant = |value: &Value| {
        let value = (*value != Value::Unset).then(|| {
            let text = value.to_string();
            Template::new(&text, &entry.node.place)
                .unwrap_or_else(|_| Template::literal(&text, &entry.node.place))
        });
        let env = vec![Variable { name: name.clone(), place: entry.place.clone(), value }];
        Variant { fields: Vec::new(), environment: Layer { modules: Vec::new(), env } }
    };
    let variants = values.iter().map(variant).collect();
    Ok(Axis { name: format!("env.{name}").into(), place: entry.place.clone(), values, variants })
}

fn listed(node: &Node, read: impl Fn(&Node) -> Result<Value>) -> Result<Vec<Value>> {
    let mut seen = HashSet::new();
    let mut values = Vec::new();
    for item in node.items() {
        let value = read(item)?;
        if !seen.insert(value.literal()) {
            return Err(item
                .place
                .error(format!("{} is listed twice", value.literal()))
                .help("to measure a point again, use `repeat`"));
        }
        values.push(value);
    }
    if values.is_empty() { Err(node.place.error("an axis needs at least one value")) } else { Ok(values) }
}

fn is_range(table: &Table) -> bool {
    let is_plain = |entry: &&Entry| entry.node.table().is_err();
    table
        .entries
        .iter()
        .filter(is_plain)
        .any(|entry| ["from", "to", "step", "factor"].contains(&entry.name.as_str()))
}

fn variant(entry: &Entry) -> Result<Variant> {
    let table = entry
        .node
        .table()
        .map_err(|error| error.help(format!("a variant is written {} = {{ field = value }}", entry.name)))?;
    let fields = table.entries.iter().filter(|field| field.name != "env" && field.name != "modules");
    let field = |field: &Entry| Ok((parameter_name(field)?, field.node.value()?, field.place.clone()));
    Ok(Variant { fields: fields.map(field).collect::<Result<_>>()?, environment: Layer::of(table)? })
}

fn range(table: &Table, most: u64, site: &SiteValues) -> Result<Vec<Value>> {
    table.only_named(&["from", "to", "step", "factor"])?;
    let number = |node: &Node| {
        let value = if node.text().is_ok() { site.evaluate(node)? } else { node.scalar()? };
        match value.as_number() {
            Some(number) if number.abs() < 9e15 => Ok((number, matches!(value, Value::Int(_)))),
            _ => Err(node.expected("a number below 9e15")),
        }
    };
    let (from, whole_start) = number(table.required("from", "a range")?)?;
    let (to, _) = number(table.required("to", "a range")?)?;
    let ((stride, whole_stride), geometric) =
        match (table.optional("step", number)?, table.optional("factor", number)?) {
            (Some(_), Some(_)) => {
                return Err(table.place.error("a range takes `step` or `factor`, not both"));
            }
            (None, Some(factor)) => (factor, true),
            (step, None) => (step.unwrap_or((1.0, true)), false),
        };
    if from > to {
        return Err(table.place.error("this range is empty: `from` is above `to`"));
    }
    let advances = if geometric { stride > 1.0 && from > 0.0 } else { stride > 0.0 };
    if !advances {
        return Err(table
            .place
            .error("this range never ends")
            .help("`step` must be above 0; `factor` above 1, with `from` above 0"));
    }
    let steps = if geometric { (to / from).ln() / stride.ln() } else { (to - from) / stride };
    if steps >= most as f64 {
        return Err(table
            .place
            .error(format!("this range has {:.0} values; the limit is {most}", steps + 1.0))
            .help("give it a larger `step`, or a `factor`"));
    }
    let exact = (0..steps as i32 + 2)
        .map(|index| if geometric { from * stride.powi(index) } else { from + stride * f64::from(index) });
    if whole_start && whole_stride {
        return Ok(exact.filter(|value| *value <= to).map(|value| Value::Int(value as i64)).collect());
    }
    // 0.1 + 0.2 must reach the program as 0.3, and -0.3 + 3 × 0.1 as 0.
    let tidy = |value: f64| {
        if value == from {
            from
        } else if !geometric && value.abs() < stride * 1e-9 {
            0.0
        } else {
            format!("{value:.12e}").parse().unwrap_or(value)
        }
    };
    let mut values: Vec<Value> = exact.map(tidy).filter(|value| *value <= to).map(Value::Float).collect();
    values.dedup();
    Ok(values)
}
