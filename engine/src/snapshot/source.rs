//! Listing a source folder on this machine: what a clean copy of it would hold.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use ignore::gitignore::Gitignore;

use super::walk::{self, Unfollowed};
use super::{git, links};
use crate::error::{Error, Result};
use crate::model::files::{Content, Entry};
use crate::store;

#[derive(Clone)]
pub struct Source {
    root: PathBuf,
    excluded: Gitignore,
    never: Vec<PathBuf>,
    honours_gitignore: bool,
}

impl Source {
    pub fn new(folder: &Path, excluded: Gitignore, never: Vec<PathBuf>, honours_gitignore: bool) -> Self {
        let root = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        Self { root, excluded, never, honours_gitignore }
    }

    /// What git tracks or would keep, less `excluded` and the paths in `never`, listed under `prefix`.
    pub fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        let (mut entries, unfollowed) = walk::collect(self.walker().follow_links(true), &self.root, prefix)?;
        entries.extend(self.links(unfollowed, prefix)?);
        let mut entries: BTreeMap<String, Entry> =
            entries.into_iter().map(|entry| (entry.path.clone(), entry)).collect();
        if self.honours_gitignore {
            self.add_tracked(&mut entries, prefix)?;
        }
        Ok(entries.into_values().collect())
    }

    pub fn walker(&self) -> WalkBuilder {
        // Outside a repository, a .gitignore further up belongs to something else.
        let in_repository = git::is_in_repository(&self.root);
        let (mut builder, source) = (WalkBuilder::new(&self.root), self.clone());
        builder.standard_filters(false).git_ignore(self.honours_gitignore);
        builder.parents(in_repository).require_git(in_repository);
        builder.filter_entry(move |found| !source.skips(found.path()));
        builder
    }

    fn skips(&self, path: &Path) -> bool {
        path.ends_with(".git")
            || self.never.iter().any(|other| other == path)
            || self.excluded.matched(self.below(path), path.is_dir()).is_ignore()
            || store::is_campaign(path)
    }

    fn below<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    fn links(&self, unfollowed: Vec<Unfollowed>, prefix: &str) -> Result<Vec<Entry>> {
        if unfollowed.is_empty() {
            return Ok(Vec::new());
        }
        // The walker reports these links before it applies any rule. One that follows no link does apply them.
        let unignored: HashSet<PathBuf> =
            self.walker().build().flatten().map(|found| found.into_path()).collect();
        let is_wanted = |Unfollowed { link, .. }: &Unfollowed| {
            let is_behind_link =
                link.parent().is_some_and(|parent| parent.canonicalize().is_ok_and(|real| real != parent));
            !links::is_editor_lock(link) && (unignored.contains(link) || is_behind_link && !self.skips(link))
        };
        let entry = |Unfollowed { link, ancestor }| match ancestor {
            Some(ancestor) => {
                let target = links::way(self.below(&link), self.below(&ancestor));
                Ok(links::entry(walk::name(&link, &self.root, prefix)?, target))
            }
            None => self.link(&link, prefix),
        };
        unfollowed.into_iter().filter(is_wanted).map(entry).collect()
    }

    fn link(&self, link: &Path, prefix: &str) -> Result<Entry> {
        let target = links::target_in_copy(&self.root, self.below(link))
            .map_err(|cause| Error::input(format!("cannot read {}: {cause}", link.display())))?;
        Ok(links::entry(walk::name(link, &self.root, prefix)?, target))
    }

    /// A .gitignore says nothing about files that git tracks, here or in a repository further down.
    fn add_tracked(&self, entries: &mut BTreeMap<String, Entry>, prefix: &str) -> Result<()> {
        let folders = entries.values().filter(|entry| entry.content == Content::Folder);
        let mut pending: Vec<PathBuf> = folders
            .filter_map(|entry| Some(self.root.join(Path::new(&entry.path).strip_prefix(prefix).ok()?)))
            .filter(|folder| *folder != self.root && (folder.is_symlink() || folder.join(".git").exists()))
            .chain([self.root.clone()])
            .collect();
        while let Some(folder) = pending.pop() {
            for path in git::tracked(&folder) {
                let upwards = || path.ancestors().take_while(|above| *above != self.root);
                let is_listed =
                    walk::name(&path, &self.root, prefix).is_ok_and(|name| entries.contains_key(&name));
                if is_listed || path.symlink_metadata().is_err() || upwards().any(|above| self.skips(above)) {
                    continue;
                }
                let name = walk::name(&path, &self.root, prefix)?;
                // A link to a folder of the source, or above it, could lead round in a circle.
                let stays_link = |real: PathBuf| {
                    real.is_dir() && (real.starts_with(&self.root) || self.root.starts_with(&real))
                };
                let mut found = if path.is_symlink() && path.canonicalize().map_or(true, stays_link) {
                    vec![self.link(&path, prefix)?]
                } else if path.is_file() {
                    vec![walk::file(&path, &name)?]
                } else if path.is_symlink() {
                    let source = self.clone();
                    walk::everything(&path, &name, move |path| source.skips(path))?
                } else {
                    // A submodule.
                    pending.push(path.clone());
                    vec![walk::folder(name)]
                };
                for above in upwards().skip(1) {
                    found.push(walk::folder(walk::name(above, &self.root, prefix)?));
                }
                for entry in found {
                    entries.entry(entry.path.clone()).or_insert(entry);
                }
            }
        }
        Ok(())
    }
}
