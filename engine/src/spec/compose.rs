//! One document from several: a study's `include`s under it, `--set` over it, and each case over all that.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::document::{self, Content, Entry, Node, Table};
use super::keys;
use crate::error::{Error, Result, SourceFile};
use crate::model::value::Value;

/// Stands in a path between the folder of the included file that wrote it and the path as it was written. To the
/// system it means no more than one slash.
pub const END_OF_FOLDER: &str = "/./././";
const MAX_INCLUDE_DEPTH: usize = 16;
/// A few files that each include the next one several times would otherwise be read for ever.
const MAX_INCLUDES: usize = 1000;
/// Where a spec holds paths on this machine. `*` is any name.
const PATHS: [&str; 13] = [
    "build.source",
    "build.source.git",
    "prepare.*.source",
    "prepare.*.source.git",
    "run.binary",
    "run.snapshot",
    "run.inputs",
    "run.inputs.path",
    "run.files.*.template",
    "run.container",
    "run.container.image",
    "sites.*.template",
    "sites.*.ssh_config",
];

/// Gives the file at a path that is relative to the study's folder.
pub type ReadFile<'a> = &'a mut dyn FnMut(&str) -> Result<Arc<SourceFile>>;

pub fn compose(file: &Arc<SourceFile>, settings: &[String], read: ReadFile<'_>) -> Result<Table> {
    let mut root = document::parse(file)?;
    for setting in settings {
        let parsed = document::parse(&SourceFile::new("--set", setting)).map_err(|error| {
            error.help("write a key, `=` and a value, as in TOML; text needs quotes, which the shell must pass on: --set 'run.timeout=\"2h\"'")
        })?;
        if parsed.entries.is_empty() {
            return Err(parsed.place.error("--set takes a key, `=` and a value"));
        }
        lay_over(&mut root, parsed);
    }
    let own_name = Path::new(&file.name).file_name().unwrap_or_default();
    let mut includes = 0;
    with_includes(root, &mut vec![own_name.into()], &mut |path: &str| {
        includes += 1;
        if includes > MAX_INCLUDES {
            return Err(Error::input(format!(
                "a study may include files {MAX_INCLUDES} times, which is the limit"
            )));
        }
        read(path)
    })
}

/// `chain` has the path of each file that led here, and last that of `own`.
fn with_includes(mut own: Table, chain: &mut Vec<PathBuf>, read: ReadFile<'_>) -> Result<Table> {
    own.only(keys::STUDY)?;
    let folder = chain.last().and_then(|path| path.parent()).map(Path::to_owned).unwrap_or_default();
    let mut whole = Table::empty(&own.place);
    for node in own.take("include").iter().flat_map(|entry| entry.node.items()) {
        let path = folder.join(node.text()?);
        if chain.iter().any(|earlier| tidy(earlier) == tidy(&path)) {
            let names =
                Vec::from_iter(chain.iter().chain([&path]).map(|path| tidy(path).display().to_string()));
            return Err(node
                .place
                .error(format!("these files include each other in a cycle: {}", names.join(" → "))));
        }
        if chain.len() > MAX_INCLUDE_DEPTH {
            let message =
                format!("includes are nested more than {MAX_INCLUDE_DEPTH} deep, which is the limit");
            return Err(node.place.error(message));
        }
        let mut included =
            document::parse(&read(&path.to_string_lossy()).map_err(|error| error.at(&node.place))?)?;
        // Two studies that share a file must not come to share a campaign.
        included.take("name");
        let its_folder = path.parent().unwrap_or(&folder).to_string_lossy().into_owned();
        if !["", "."].contains(&its_folder.as_str()) {
            for pattern in PATHS.iter().flat_map(|path| [(*path).to_owned(), format!("cases.*.{path}")]) {
                anchor_in(&mut included, &Vec::from_iter(pattern.split('.')), &its_folder, &pattern);
            }
        }
        chain.push(path);
        lay_over(&mut whole, with_includes(included, chain, read)?);
        chain.pop();
    }
    lay_over(&mut whole, own);
    Ok(whole)
}

fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        match part {
            Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
            other => tidy.push(other),
        }
    }
    tidy
}

/// Puts `folder` before the paths that are found by following `keys`.
fn anchor_in(table: &mut Table, keys: &[&str], folder: &str, pattern: &str) {
    let Some((key, rest)) = keys.split_first() else { return };
    for entry in table.entries.iter_mut().filter(|entry| *key == "*" || entry.name == *key) {
        anchor(&mut entry.node, rest, folder, pattern);
    }
}

fn anchor(node: &mut Node, keys: &[&str], folder: &str, pattern: &str) {
    match &mut node.content {
        Content::Table(table) => anchor_in(table, keys, folder, pattern),
        Content::Array(items) => items.iter_mut().for_each(|item| anchor(item, keys, folder, pattern)),
        Content::Scalar(Value::Text(path)) if keys.is_empty() => {
            let is_elsewhere = path.starts_with(['/', '~'])
                || path.starts_with("{{prepare.")
                || path.starts_with("{{build_dir")
                || (pattern.ends_with("binary") && !path.contains('/'))
                || (pattern.ends_with("git") && path.contains(':'));
            if !is_elsewhere {
                *path = format!("{folder}{END_OF_FOLDER}{path}").into();
            }
        }
        Content::Scalar(_) => {}
    }
}

/// Tables merge, and anything else in `upper` replaces what `lower` has.
pub fn lay_over(lower: &mut Table, upper: Table) {
    for entry in upper.entries {
        // A range has one of the two, so the upper one's choice replaces the lower one's.
        if lower.get("from").is_some() && ["step", "factor"].contains(&entry.name.as_str()) {
            lower.take(if entry.name == "step" { "factor" } else { "step" });
        }
        let Some(existing) = lower.entries.iter_mut().find(|existing| existing.name == entry.name) else {
            lower.entries.push(entry);
            continue;
        };
        match (&mut existing.node.content, entry.node.content) {
            (Content::Table(below), Content::Table(above)) if above.get("unset").is_none() => {
                lay_over(below, above)
            }
            (_, content) => *existing = Entry { node: Node { content, place: entry.node.place }, ..entry },
        }
    }
}

/// The whole document of each case, with its name. A study without cases has one, without a name.
pub fn cases(mut root: Table) -> Result<Vec<(Option<Arc<str>>, Table)>> {
    let Some(all) = root.take("cases") else { return Ok(vec![(None, root)]) };
    let mut documents = Vec::new();
    for case in &all.node.table()?.entries {
        let name = super::folder_name(&case.name, &case.place)?;
        let own = case.node.table()?;
        let analyze = own.optional("analyze", Node::table)?;
        let shared = ["name", "sites", "include", "cases"].iter().find_map(|key| own.entry(key));
        if let Some(entry) = shared.or(analyze.and_then(|analyze| analyze.entry("steps"))) {
            return Err(entry
                .place
                .error(format!("`{}` is for the whole study, and not for one case", entry.name)));
        }
        let mut whole = root.clone();
        lay_over(&mut whole, own.only(keys::CASE)?.clone());
        if let Some(axis) = whole.at(&["run", "matrix", "case"]) {
            return Err(axis
                .place
                .error("in a study with [cases], `case` is the case's name")
                .help("rename this axis"));
        }
        // As a variant it is an axis that takes no other value.
        whole.put(&["run", "matrix", "case", &name], Content::Table(Table::empty(&case.place)), &case.place);
        documents.push((Some(name.into()), whole));
    }
    if documents.is_empty() {
        Err(all.place.error("[cases] needs at least one, as [cases.NAME]"))
    } else {
        Ok(documents)
    }
}
