//! Sources in git: taking one at a commit, and telling which commit one on disk is at.

use std::fs::File;
use std::path::{Component, Path, PathBuf};
use std::time::UNIX_EPOCH;

use tempfile::TempDir;

use super::repository::Repository;
use super::resolve::{Resolver, expand};
use super::source::Source;
use super::{git, walk};
use crate::error::{Error, OnDisk, Result};
use crate::model::files::{Bundle, Origin, Pin, Request};
use crate::scratch;

impl Resolver<'_> {
    /// Files that were seen to be those of a commit stay that commit's, whatever was committed since.
    pub(super) fn working_source(
        &self,
        request: &Request,
        paths: &[String],
        exclude: &[String],
    ) -> Result<Pin> {
        let files = self.source(paths, exclude)?;
        let earlier = self.previous.and_then(|pins| pins.0.get(request));
        let earlier = earlier.filter(|pin| pin.kept().iter().any(|old| old.digest == files.digest));
        let clean = earlier.and_then(Pin::revision).filter(|revision| !revision.is_dirty);
        let revision = clean
            .or_else(|| Repository::of_paths(paths, self.spec_dir, exclude, &self.never).ok()?.revision());
        let is_dirty = revision.as_ref().is_some_and(|revision| revision.is_dirty);
        let commit = revision.map(|revision| revision.commit);
        Ok(Pin::Source { files, commit, is_dirty, without: Vec::new(), has_links: true, known_as: None })
    }

    /// The pin that the campaign has of this very commit.
    fn known(&self, request: &Request, rev: &str, exclude: &[String]) -> Option<&Pin> {
        let is_current = |pin: &&Pin| {
            matches!(pin, Pin::Source { commit: Some(commit), without, .. }
                if without == exclude && rev.len() >= 7 && commit.starts_with(rev))
        };
        self.previous.and_then(|pins| pins.0.get(request)).filter(is_current)
    }

    pub(super) fn git_source(
        &mut self,
        request: &Request,
        url: &str,
        rev: &str,
        exclude: &[String],
    ) -> Result<Pin> {
        let known = self.known(request, rev, exclude).filter(|_| self.has_copies);
        if let Some(pin @ Pin::Source { has_links: true, .. }) = known {
            return Ok(pin.clone());
        }
        let (checkout, commit) = match git::checkout(url, rev, self.spec_dir) {
            Ok(checked_out) => checked_out,
            // A listing without links still serves when the repository is out of reach.
            Err(error) => return known.cloned().ok_or(error),
        };
        let files = whole(checkout.path(), exclude)?;
        self.pin_checkout(checkout, files, commit, exclude)
    }

    pub(super) fn committed_source(
        &mut self,
        request: &Request,
        source: &Request,
        commit: &str,
        exclude: &[String],
    ) -> Result<Pin> {
        let known = self.known(request, commit, exclude).cloned();
        if let Some(pin) = known.as_ref().filter(|_| self.has_copies) {
            return Ok(pin.clone());
        }
        let checkout = scratch::folder()?;
        let top = checkout.path().canonicalize().on("read", checkout.path())?;
        let files = match source {
            Request::Source(paths) => self.paths_at(paths, commit, exclude, &top),
            Request::GitSource { url, .. } => Repository::of_url(url, self.spec_dir, exclude)
                .and_then(|repository| repository.check_out(commit, &top))
                .and_then(|()| whole(&top, exclude)),
            _ => Err(Error::input("this source has no commits")),
        };
        match files {
            Ok(files) => self.pin_checkout(checkout, files, commit.to_owned(), exclude),
            // A rewrite may have dropped a commit of which the campaign still has its copy.
            Err(error) => known.ok_or(error),
        }
    }

    /// Checks the commit out below `top` at the repository's own absolute path, so that the spec's relative paths lead
    /// to the same names there. A commit that has none of the paths gives no files, and so fails to build.
    fn paths_at(&self, paths: &[String], commit: &str, exclude: &[String], top: &Path) -> Result<Bundle> {
        let repository = Repository::of_paths(paths, self.spec_dir, exclude, &self.never)?;
        let moved = |path: &Path| {
            top.join(PathBuf::from_iter(path.components().filter(|it| *it != Component::RootDir)))
        };
        let root = moved(&repository.root);
        repository.check_out(commit, &root)?;
        let spec_dir = moved(self.spec_dir);
        std::fs::create_dir_all(&spec_dir).on("create", &spec_dir)?;
        let is_there = |pattern: &String| {
            expand(&spec_dir, pattern, 1)
                .iter()
                .any(|path| path.canonicalize().is_ok_and(|it| it.starts_with(&root)))
        };
        let found = |(path, below): (&String, &PathBuf)| {
            [path.clone(), root.join(below).to_string_lossy().into_owned()].into_iter().find(is_there)
        };
        let paths = Vec::from_iter(paths.iter().zip(&repository.patterns).filter_map(found));
        if paths.is_empty() {
            return Ok(Bundle::new(Vec::new()));
        }
        let never = self.never.iter().map(|path| moved(path)).collect();
        let there = Resolver {
            study: self.study,
            spec_dir: &spec_dir,
            never,
            previous: None,
            has_copies: false,
            checkouts: Vec::new(),
        };
        there.source(&paths, exclude)
    }

    fn pin_checkout(
        &mut self,
        checkout: TempDir,
        files: Bundle,
        commit: String,
        exclude: &[String],
    ) -> Result<Pin> {
        // A commit has no times, and a slow checkout must not give its files an order.
        for entry in &files.entries {
            if let Origin::Path(path) = &entry.origin
                && path.canonicalize().is_ok_and(|real| real == *path)
            {
                File::open(path).and_then(|file| file.set_modified(UNIX_EPOCH)).on("write", path)?;
            }
        }
        self.checkouts.push(checkout);
        Ok(Pin::source(files, Some(commit), exclude.to_vec()))
    }
}

/// What a commit holds is wanted, even where its own .gitignore matches it.
fn whole(checkout: &Path, exclude: &[String]) -> Result<Bundle> {
    Source::new(checkout, walk::exclusions(exclude)?, Vec::new(), false).list("").map(Bundle::new)
}
