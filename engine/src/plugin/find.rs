//! Where plugins live: beside the study, then in the user's configuration, then in the binary.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use super::Plugin;
use super::manifest::Manifest;
use crate::error::{Error, Result, SourceFile};
use crate::model::files::{Bundle, Entry, Pin};
use crate::user_folders;

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/plugins");
pub const MANIFEST: &str = "plugin.toml";

fn search_path(spec_dir: &Path) -> impl Iterator<Item = PathBuf> {
    [Some(spec_dir.to_owned()), user_folders::config()].into_iter().flatten().map(|dir| dir.join("plugins"))
}

fn built_in_names() -> impl Iterator<Item = String> {
    BUILT_IN
        .dirs()
        .filter(|dir| dir.contains(dir.path().join(MANIFEST)))
        .map(|dir| dir.path().display().to_string())
}

pub fn names(spec_dir: &Path) -> BTreeSet<String> {
    let folders = search_path(spec_dir).filter_map(|dir| std::fs::read_dir(dir).ok()).flatten().flatten();
    let own = folders.filter(|folder| folder.path().join(MANIFEST).is_file());
    own.map(|folder| folder.file_name().to_string_lossy().into_owned()).chain(built_in_names()).collect()
}

/// The built-in probes that join launched runs unasked.
pub fn default_probes() -> Vec<String> {
    all_built_in().filter(|plugin| plugin.manifest.on_by_default).map(|plugin| plugin.name).collect()
}

pub(super) fn all_built_in() -> impl Iterator<Item = Plugin> {
    built_in_names().filter_map(|name| built_in(&name).ok())
}

/// The folder of the user's own plugin of this name, or `None` for one that is built in.
pub fn folder(name: &str, spec_dir: &Path) -> Result<Option<PathBuf>> {
    let known = names(spec_dir);
    if !known.contains(name) {
        return Err(Error::unknown("plugin", name, known));
    }
    Ok(search_path(spec_dir).map(|dir| dir.join(name)).find(|folder| folder.join(MANIFEST).is_file()))
}

pub fn load(name: &str, pin: &Pin) -> Result<Plugin> {
    let Pin::Plugin { manifest, files, folder } = pin else { return built_in(name) };
    let manifest = Manifest::parse(&SourceFile::new(folder.join(MANIFEST).display().to_string(), manifest))?;
    Ok(Plugin { name: name.to_owned(), manifest, files: files.clone(), folder: Some(folder.clone()) })
}

fn built_in(name: &str) -> Result<Plugin> {
    let path = format!("{name}/{MANIFEST}");
    let text = BUILT_IN.get_file(&path).and_then(|file| file.contents_utf8());
    let text = text.ok_or_else(|| Error::unknown("plugin", name, built_in_names()))?;
    let files = BUILT_IN.get_dir(name).into_iter().flat_map(Dir::files);
    let entry = |file: &'static include_dir::File<'static>| {
        Entry::embedded(&file.path().file_name().unwrap_or_default().to_string_lossy(), file.contents())
    };
    Ok(Plugin {
        name: name.to_owned(),
        manifest: Manifest::parse(&SourceFile::new(format!("plugins/{path}"), text))?,
        files: Bundle::new(files.map(entry).collect()),
        folder: None,
    })
}
