//! `[build]` and `[prepare.NAME]`: the steps whose folders others use, and the order that `needs` gives them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::document::{Content, Entry, Node, Table};
use super::keys;
use super::site_values::SiteValues;
use super::steps::{Download, Named, Step};
use super::template::Template;
use crate::error::{Error, Result};
use crate::model::step::StepKind;
use crate::model::value::{Params, Value};

pub const BUILD: &str = "build";
const MAX_PREPARE_STEPS: usize = 200;

/// One table of the spec. The plan makes a prerequisite of it for each combination of the parameters that it uses.
#[derive(Debug)]
pub struct Definition {
    pub kind: StepKind,
    pub name: Arc<str>,
    pub step: Step,
    pub binary: Option<Template>,
    pub source: Option<Source>,
    pub exclude: Vec<String>,
    pub on_login_node: bool,
    pub cores: Option<u32>,
    pub per: Vec<Named>,
    pub launch: bool,
    /// The `nodes`, `ranks` and `threads` that it has whatever its points do. The first two come together.
    pub own_shape: Params,
    pub before: Option<Template>,
    pub activate: Option<Template>,
}

#[derive(Debug)]
pub enum Source {
    Paths(Vec<Template>),
    Git { url: Template, rev: Template },
    Remote(Template),
    Download(Download),
}

impl Source {
    pub fn templates(&self) -> Vec<&Template> {
        match self {
            Self::Paths(paths) => paths.iter().collect(),
            Self::Git { url, rev } => vec![url, rev],
            Self::Remote(path) => vec![path],
            Self::Download(download) => download.templates(),
        }
    }

    fn of(node: &Node) -> Result<Self> {
        let Content::Table(table) = &node.content else {
            return node.items().iter().map(Template::of).collect::<Result<_>>().map(Self::Paths);
        };
        table.only(keys::SOURCE)?;
        match (table.get("git"), table.get("rev"), table.get("remote"), Download::of(table)?) {
            (Some(url), rev, None, None) => {
                let head = || Template::literal("HEAD", &url.place);
                Ok(Self::Git { url: Template::of(url)?, rev: rev.map(Template::of).transpose()?.unwrap_or_else(head) })
            }
            (None, None, Some(path), None) => Template::of(path).map(Self::Remote),
            (None, None, None, Some(download)) => Ok(Self::Download(download)),
            _ => Err(node.place.error(
                "expected { git = \"…\", rev = \"…\" }, { url = \"…\", sha256 = \"…\" } or { remote = \"…\" }",
            )),
        }
    }
}

impl Definition {
    fn of(kind: StepKind, entry: &Entry, site: &Arc<SiteValues>) -> Result<Self> {
        let table = entry.node.table()?;
        let owner =
            if kind == StepKind::Build { "[build]".to_owned() } else { format!("[prepare.{}]", entry.name) };
        if let (StepKind::Prepare, Some(matrix)) = (kind, table.entry("matrix")) {
            let help = "put the axis in [build.matrix] or [run.matrix], and use it here or name it in `per`";
            return Err(matrix.place.error("a prepare step has no axes of its own").help(help));
        }
        table.only(if kind == StepKind::Build { keys::BUILD } else { keys::PREPARE })?;
        let source = table.optional("source", Source::of)?;
        if let (None, Some(exclude)) = (&source, table.entry("exclude")) {
            return Err(exclude.place.error("`exclude` needs a `source`"));
        }
        let places = [("job", false), ("login", true)];
        // Unpacking a source, or handing on an environment, can be all that a prepare step is for.
        let needs_no_command =
            kind == StepKind::Prepare && (source.is_some() || table.get("activate").is_some());
        let step = match table.get("command") {
            None if needs_no_command => {
                Step::with_command(table, Template::literal("true", &entry.place), site)?
            }
            _ => Step::of(table, &owner, site)?,
        };
        let own_shape = own_shape(table)?;
        let definition = Self {
            kind,
            name: entry.name.as_str().into(),
            step,
            binary: table.optional("binary", Template::of)?,
            exclude: table.list("exclude", Node::string)?,
            on_login_node: table.optional("on", |node| node.choice("place", &places))?.unwrap_or(false),
            cores: table.optional("cores", |node| node.count(1))?,
            per: Named::distinct(table, "per")?,
            launch: table.optional("launch", Node::flag)?.unwrap_or(!own_shape.is_empty()),
            own_shape,
            before: table.optional("before", Template::of)?,
            activate: table.optional("activate", Template::of)?,
            source,
        };
        match ["launch", "nodes", "ranks", "threads"].into_iter().find_map(|key| table.entry(key)) {
            Some(launch) if !definition.launch && !definition.own_shape.is_empty() => Err(launch
                .place
                .error("`nodes`, `ranks` and `threads` are for a launched step")
                .help("remove `launch = false`; `cores` gives a plain step its CPUs")),
            Some(launch) if definition.launch && definition.on_login_node => Err(launch
                .place
                .error("a step on the login node has no nodes to launch on")
                .help("remove `on`")),
            _ => Ok(definition),
        }
    }

    /// The placeholder that gives a prepare step's folder.
    pub fn placeholder(&self) -> String {
        format!("prepare.{}", self.name)
    }
}

fn own_shape(table: &Table) -> Result<Params> {
    let count = |key: &str| table.optional(key, |node| node.count(1));
    let mut counts = Vec::new();
    match (count("nodes")?, count("ranks")?) {
        (None, None) => {}
        (Some(nodes), Some(ranks)) if ranks < nodes => {
            let message = format!("`ranks` = {ranks} would leave some of the {nodes} nodes empty");
            return Err(table.required("ranks", "a prepare step")?.place.error(message));
        }
        (nodes, ranks) => {
            counts.extend([("nodes", nodes.unwrap_or(1)), ("ranks", ranks.or(nodes).unwrap_or(1))])
        }
    }
    if let (Some(_), Some(cores)) = (table.get("threads"), table.get("cores")) {
        return Err(cores
            .place
            .error("`cores` and `threads` both say what each rank has")
            .help("remove one"));
    }
    counts.extend(count("threads")?.map(|threads| ("threads", threads)));
    counts.extend(count("gpus")?.map(|gpus| ("gpus", gpus)));
    Ok(counts.into_iter().map(|(name, count)| (name.into(), Value::Int(count.into()))).collect())
}

/// All of a study's definitions, each after those that it needs.
#[derive(Debug, Default)]
pub struct Definitions(pub Vec<Definition>);

impl Definitions {
    /// Also has `run` need the build, as every run does.
    pub fn of(root: &Table, run: &mut Step, site: &Arc<SiteValues>) -> Result<Self> {
        let prepares = root.section("prepare")?;
        if let Some(surplus) = prepares.get(MAX_PREPARE_STEPS) {
            return Err(surplus
                .place
                .error(format!("a study may have at most {MAX_PREPARE_STEPS} prepare steps")));
        }
        let mut all = Vec::new();
        for entry in prepares {
            check_name(entry)?;
            all.push(Definition::of(StepKind::Prepare, entry, site)?);
        }
        if let Some(entry) = root.entry(BUILD) {
            all.push(Definition::of(StepKind::Build, entry, site)?);
            if run.needs.iter().all(|need| need.name != BUILD) {
                run.needs.push(Named { name: BUILD.to_owned(), place: entry.place.clone() });
            }
        }
        for need in all.iter().flat_map(|definition| &definition.step.needs).chain(&run.needs) {
            if all.iter().all(|definition| *definition.name != need.name) {
                let error = Error::unknown("step", &need.name, all.iter().map(|definition| &definition.name));
                let error = match need.name.as_str() {
                    "run" => error.help("only [analyze.steps] can come after the runs"),
                    _ => error,
                };
                return Err(error.at(&need.place));
            }
        }
        let mut order = Vec::new();
        for index in 0..all.len() {
            visit(&all, index, &mut Vec::new(), &mut order)?;
        }
        let mut numbered: Vec<(usize, Definition)> = all.into_iter().enumerate().collect();
        numbered.sort_by_key(|(index, _)| order.iter().position(|other| other == index));
        Ok(Self(numbered.into_iter().map(|(_, definition)| definition).collect()))
    }

    pub fn build(&self) -> Option<&Definition> {
        self.0.iter().find(|definition| definition.kind == StepKind::Build)
    }

    /// The positions of the definitions that a step names in `needs`, in its own order.
    pub fn needed_by<'a>(&'a self, step: &'a Step) -> impl Iterator<Item = usize> + 'a {
        step.needs
            .iter()
            .filter_map(|need| self.0.iter().position(|definition| *definition.name == need.name))
    }

    /// The definitions that a step needs, directly or through others.
    pub fn all_needed_by(&self, step: &Step) -> Vec<&Definition> {
        let mut needed: BTreeSet<usize> = self.needed_by(step).collect();
        for index in (0..self.0.len()).rev() {
            if needed.contains(&index) {
                needed.extend(self.needed_by(&self.0[index].step));
            }
        }
        needed.into_iter().map(|index| &self.0[index]).collect()
    }
}

fn check_name(entry: &Entry) -> Result<()> {
    let name = entry.name.as_str();
    if keys::PREPARE.iter().any(|key| key.name == name) && entry.node.table().is_err() {
        return Err(entry
            .place
            .error("a prepare step needs a name")
            .help("write [prepare.NAME], as in [prepare.mesh]"));
    }
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if !is_word || name == BUILD || name == "run" {
        let help = "start with a letter, use letters, digits, `_` and `-`, and avoid `build` and `run`";
        return Err(entry.place.error(format!("`{name}` cannot name a prepare step")).help(help));
    }
    Ok(())
}

/// Adds a definition to `order` after those that it needs. `path` is how the search got here.
fn visit(all: &[Definition], index: usize, path: &mut Vec<usize>, order: &mut Vec<usize>) -> Result<()> {
    if order.contains(&index) {
        return Ok(());
    }
    path.push(index);
    for need in &all[index].step.needs {
        let Some(next) = all.iter().position(|definition| *definition.name == need.name) else { continue };
        if let Some(start) = path.iter().position(|earlier| *earlier == next) {
            let names: Vec<&str> =
                path[start..].iter().chain([&next]).map(|index| &*all[*index].name).collect();
            let error =
                need.place.error(format!("these steps need each other in a cycle: {}", names.join(" → ")));
            return Err(error.help("remove one of these from its `needs`"));
        }
        visit(all, next, path, order)?;
    }
    path.pop();
    order.push(index);
    Ok(())
}
