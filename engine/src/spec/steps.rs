//! `[run]`, and what it has in common with builds and prepare steps.

use std::path::{Component, Path};
use std::sync::Arc;

use super::container::Container;
use super::document::{Content, Entry, Node, Table};
use super::expr::Expr;
use super::matrix::{self, Axis, Layer};
use super::site_values::SiteValues;
use super::template::{Template, Words};
use super::{keys, units};
use crate::error::{Place, Result};
use crate::model::dataset::Repeat;

#[derive(Debug)]
pub struct Step {
    pub command: Template,
    pub needs: Vec<Named>,
    pub axes: Vec<Axis>,
    pub filter: Option<Expr>,
    pub derived: Vec<Derived>,
    pub environment: Layer,
    pub timeouts: Vec<Template>,
    pub memories: Vec<Template>,
    pub retries: u32,
    pub site_values: Arc<SiteValues>,
}

#[derive(Debug)]
pub struct Derived {
    pub name: Arc<str>,
    pub place: Place,
    pub expr: Expr,
}

#[derive(Debug)]
pub struct Run {
    pub step: Step,
    pub program: Option<Located>,
    pub snapshot: Option<Vec<Template>>,
    pub inputs: Vec<Input>,
    pub files: Vec<(String, Deck)>,
    pub before: Option<Template>,
    pub after: Option<Template>,
    pub prefix: Words,
    pub launcher_args: Words,
    pub repeat: Repeat,
    pub allocations: Option<u32>,
    /// The efficiency under which the larger sizes of a curve are skipped.
    pub stop_below: Option<f64>,
    pub distribution: Option<Template>,
    pub container: Option<Container>,
    pub is_for_each_node: bool,
    /// The exit statuses that mean success, in rising order.
    pub success_codes: Vec<u32>,
    pub warmup: u32,
    /// Patterns for the files that a warm-up may leave to the measured run.
    pub kept_from_warmup: Vec<String>,
    pub probes: Vec<Named>,
    pub wrappers: Vec<Named>,
}

/// A path here, or with `remote` one on the site.
#[derive(Debug)]
pub struct Located {
    pub path: Template,
    pub remote: bool,
}

#[derive(Debug)]
pub struct Input {
    pub origin: InputOrigin,
    /// `None` leaves it to scalerun to keep the original safe.
    pub copy: Option<bool>,
}

#[derive(Debug)]
pub enum InputOrigin {
    Path(Located),
    Download(Download),
}

impl Input {
    pub fn templates(&self) -> Vec<&Template> {
        match &self.origin {
            InputOrigin::Path(located) => vec![&located.path],
            InputOrigin::Download(download) => download.templates(),
        }
    }
}

#[derive(Debug)]
pub struct Download {
    pub url: Template,
    pub sha256: Template,
    pub name: Option<Template>,
}

impl Download {
    pub fn templates(&self) -> Vec<&Template> {
        [&self.url, &self.sha256].into_iter().chain(&self.name).collect()
    }

    /// Gives `None` for a table that has neither `url` nor `sha256`.
    pub fn of(table: &Table) -> Result<Option<Self>> {
        match (table.get("url"), table.get("sha256")) {
            (None, None) => match table.get("name") {
                Some(name) => Err(name.place.error("`name` needs a `url`")),
                None => Ok(None),
            },
            (Some(url), Some(sha256)) => {
                let name = table.optional("name", Template::of)?;
                Ok(Some(Self { url: Template::of(url)?, sha256: Template::of(sha256)?, name }))
            }
            (Some(url), None) => Err(url
                .place
                .error("a download needs its `sha256`, so that the study always means the same bytes")
                .help("`sha256sum FILE` prints it")),
            (None, Some(sha256)) => Err(sha256.place.error("`sha256` needs a `url`")),
        }
    }
}

#[derive(Debug)]
pub enum Deck {
    Inline(Template),
    File(Named),
}

/// The name of something outside the spec, with the place to blame if it is not there.
#[derive(Clone, Debug)]
pub struct Named {
    pub name: String,
    pub place: Place,
}

impl Named {
    pub fn of(node: &Node) -> Result<Self> {
        Ok(Self { name: node.string()?, place: node.place.clone() })
    }

    pub fn distinct(table: &Table, key: &str) -> Result<Vec<Self>> {
        let names = table.list(key, Self::of)?;
        match names
            .iter()
            .enumerate()
            .find(|(index, named)| names[..*index].iter().any(|other| other.name == named.name))
        {
            Some((_, twice)) => Err(twice.place.error(format!("`{}` is listed twice", twice.name))),
            None => Ok(names),
        }
    }
}

impl Step {
    pub fn of(table: &Table, owner: &str, site: &Arc<SiteValues>) -> Result<Self> {
        let command = table.required("command", owner)?;
        if command.text()?.trim().is_empty() {
            return Err(command.place.error("the command is empty"));
        }
        Self::with_command(table, Template::of(command)?, site)
    }

    pub fn with_command(table: &Table, command: Template, site: &Arc<SiteValues>) -> Result<Self> {
        let derived = |entry: &Entry| {
            Ok(Derived {
                name: matrix::parameter_name(entry)?,
                place: entry.place.clone(),
                expr: Expr::of(&entry.node)?,
            })
        };
        Ok(Self {
            command,
            needs: Named::distinct(table, "needs")?,
            axes: matrix::axes(table.section("matrix")?, site)?,
            site_values: site.clone(),
            filter: table.optional("where", Expr::of)?,
            derived: table.section("derive")?.iter().map(derived).collect::<Result<_>>()?,
            environment: Layer::of(table)?,
            timeouts: table.list("timeout", Template::of_scalar)?,
            memories: table.list("memory", Template::of_scalar)?,
            retries: table.optional("retries", |node| node.count(0))?.unwrap_or(2),
        })
    }

    /// Each parameter with a place that sets it; a field that several variants have comes once for each axis.
    pub fn parameters(&self) -> Vec<(&Arc<str>, &Place)> {
        let mut parameters = Vec::new();
        for axis in &self.axes {
            parameters.push((&axis.name, &axis.place));
            let fields = axis
                .variants
                .iter()
                .flat_map(|variant| &variant.fields)
                .map(|(name, _, place)| (name, place));
            parameters.extend(fields.collect::<indexmap::IndexMap<_, _>>());
        }
        parameters.extend(self.derived.iter().map(|derived| (&derived.name, &derived.place)));
        parameters
    }

    pub fn variant_layers(&self) -> impl Iterator<Item = &Layer> {
        self.axes.iter().flat_map(|axis| &axis.variants).map(|variant| &variant.environment)
    }
}

impl Run {
    pub fn of(table: &Table, site: &Arc<SiteValues>) -> Result<Self> {
        table.only(keys::RUN)?;
        let (warmup, kept_from_warmup) = table.optional("warmup", warmup)?.unwrap_or_default();
        let program = table.optional("binary", |node| match &node.content {
            Content::Table(table) => {
                let path = table.only_named(&["remote"])?.required("remote", "this table")?;
                Ok(Located { path: Template::of(path)?, remote: true })
            }
            _ => Ok(Located { path: Template::of(node)?, remote: false }),
        })?;
        if let (None, Some(snapshot)) = (&program, table.entry("snapshot")) {
            return Err(snapshot
                .place
                .error("`snapshot` freezes libraries beside a prebuilt program, but [run] has no `binary`"));
        }
        Ok(Self {
            step: Step::of(table, "[run]", site)?,
            container: table.optional("container", Container::of)?,
            is_for_each_node: table.get("each").is_some(),
            success_codes: table.optional("success_codes", success_codes)?.unwrap_or_else(|| vec![0]),
            snapshot: table.optional("snapshot", |_| table.list("snapshot", Template::of))?,
            inputs: table.list("inputs", input)?,
            files: table.section("files")?.iter().map(deck).collect::<Result<_>>()?,
            before: table.optional("before", Template::of)?,
            after: table.optional("after", Template::of)?,
            prefix: Words::of(table.get("prefix"))?,
            launcher_args: Words::of(table.get("launcher_args"))?,
            repeat: table.optional("repeat", repeat)?.unwrap_or(Repeat {
                min: 1,
                max: 1,
                precision: None,
                time: None,
            }),
            allocations: table.optional("allocations", |node| node.count(1))?,
            stop_below: table.optional("stop_below", stop_below)?,
            distribution: table.optional("distribution", Template::of)?,
            warmup,
            kept_from_warmup,
            probes: Named::distinct(table, "probes")?,
            wrappers: Named::distinct(table, "wrappers")?,
            program,
        })
    }
}

fn input(node: &Node) -> Result<Input> {
    let path =
        |node: &Node, remote: bool| Ok(InputOrigin::Path(Located { path: Template::of(node)?, remote }));
    let Content::Table(table) = &node.content else {
        return Ok(Input { origin: path(node, false)?, copy: None });
    };
    table.only(keys::INPUT)?;
    let origin = match (table.get("path"), table.get("remote"), Download::of(table)?) {
        (Some(here), None, None) => path(here, false)?,
        (None, Some(there), None) => path(there, true)?,
        (None, None, Some(download)) => InputOrigin::Download(download),
        _ => return Err(node.place.error("an input takes either `path` or `remote`, or `url` and `sha256`")),
    };
    Ok(Input { origin, copy: table.optional("copy", Node::flag)? })
}

/// A path that cannot leave the folder it is joined to.
pub fn stays_inside(path: &str) -> bool {
    !path.is_empty()
        && Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

fn deck(entry: &Entry) -> Result<(String, Deck)> {
    if !stays_inside(&entry.name) {
        return Err(entry.place.error(format!("`{}` is not inside the run's folder", entry.name)));
    }
    let deck = match &entry.node.content {
        Content::Table(table) => {
            let only = table.only(keys::FILE).map_err(|error| {
                error.help(
                    "write { template = \"FILE\" }, and put a name with a dot in quotes: \"HPL.dat\" = …",
                )
            });
            Deck::File(Named::of(only?.required("template", "a file")?)?)
        }
        _ => Deck::Inline(Template::of(&entry.node)?),
    };
    Ok((entry.name.clone(), deck))
}

fn stop_below(node: &Node) -> Result<f64> {
    match super::units::percentage(node.text()?).map_err(|why| node.place.error(why))? {
        fraction if (0.0..1.0).contains(&fraction) => Ok(fraction),
        _ => Err(node.place.error("`stop_below` is an efficiency from 0% to under 100%")),
    }
}

fn repeat(node: &Node) -> Result<Repeat> {
    let Content::Table(table) = &node.content else {
        return node.count(1).map(|count| Repeat { min: count, max: count, precision: None, time: None });
    };
    table.only(keys::REPEAT)?;
    // An interval needs two samples.
    let min = table.required("min", "`repeat`")?.count(2)?;
    let max = table.required("max", "`repeat`")?.count(min)?;
    let seconds =
        |node: &Node| units::duration(&node.scalar()?.to_string()).map_err(|why| node.place.error(why));
    let time = table.optional("time", seconds)?.map(|time| time.as_secs_f64());
    let precision = table.required("precision", "`repeat`")?;
    match units::percentage(&precision.scalar()?.to_string()).map_err(|why| precision.place.error(why))? {
        fraction if fraction > 0.0 => Ok(Repeat { min, max, precision: Some(fraction), time }),
        _ => Err(precision.place.error("the precision must be above 0%")),
    }
}

fn warmup(node: &Node) -> Result<(u32, Vec<String>)> {
    let Content::Table(table) = &node.content else { return Ok((node.count(0)?, Vec::new())) };
    table.only(keys::WARMUP)?;
    Ok((table.required("runs", "`warmup`")?.count(0)?, table.list("keep", Node::string)?))
}

fn success_codes(node: &Node) -> Result<Vec<u32>> {
    let code = |item: &Node| {
        item.count(0)
            .ok()
            .filter(|code| *code < 256)
            .ok_or_else(|| item.expected("an exit status from 0 to 255"))
    };
    let codes = node.items().iter().map(code).collect::<Result<std::collections::BTreeSet<u32>>>()?;
    if codes.is_empty() {
        Err(node.place.error("with no exit status, no run could succeed"))
    } else {
        Ok(codes.into_iter().collect())
    }
}
