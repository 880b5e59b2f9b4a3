//! Listing and hashing local files. Links are followed, so that a snapshot holds what a build would read.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{Content, Entry, Origin};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::store;

const MOST_FILES: usize = 500_000;

pub fn file(origin: &Path, path: &str) -> Result<Entry> {
    let unreadable = |cause| Error::input(format!("cannot read {}: {cause}", origin.display()));
    let metadata = std::fs::metadata(origin).map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(Error::input(format!("{} is not a regular file", origin.display())));
    }
    let digest = Digest::of_file(origin).map_err(unreadable)?;
    let content = if metadata.permissions().mode() & 0o100 == 0 {
        Content::File(digest)
    } else {
        Content::Executable(digest)
    };
    Ok(Entry { path: path.to_owned(), content, origin: Origin::Path(origin.to_owned()) })
}

pub fn exclusions(patterns: &[String]) -> Result<Gitignore> {
    let malformed = |cause| Error::input(format!("malformed `exclude` pattern: {cause}"));
    let mut builder = GitignoreBuilder::new("");
    for pattern in patterns {
        builder
            .add_line(None, pattern.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(pattern))
            .map_err(malformed)?;
    }
    builder.build().map_err(malformed)
}

/// All that `folder` holds, listed under `prefix`.
pub fn everything(
    folder: &Path,
    prefix: &str,
    skip: impl Fn(&Path) -> bool + Send + Sync + 'static,
) -> Result<Vec<Entry>> {
    collect(WalkBuilder::new(folder).standard_filters(false), folder, prefix, skip)
}

/// A source tree: what git would keep, less `excluded` and the paths in `never`.
pub fn source(
    folder: &Path,
    prefix: &str,
    excluded: Gitignore,
    never: Vec<PathBuf>,
    gitignore: bool,
) -> Result<Vec<Entry>> {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    // Outside a repository, a .gitignore further up belongs to something else.
    let in_repository = folder.ancestors().any(|dir| dir.join(".git").exists());
    let mut builder = WalkBuilder::new(&folder);
    builder.standard_filters(false).git_ignore(gitignore).parents(in_repository).require_git(in_repository);
    let root = folder.clone();
    let skip = move |path: &Path| {
        let relative = path.strip_prefix(&root).unwrap_or(path);
        path.ends_with(".git")
            || never.iter().any(|other| other == path)
            || excluded.matched(relative, path.is_dir()).is_ignore()
    };
    collect(&mut builder, &folder, prefix, skip)
}

fn collect(
    builder: &mut WalkBuilder,
    folder: &Path,
    prefix: &str,
    skip: impl Fn(&Path) -> bool + Send + Sync + 'static,
) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    let wanted = move |found: &ignore::DirEntry| !skip(found.path()) && !store::is_campaign(found.path());
    for found in builder.follow_links(true).filter_entry(wanted).build() {
        let found = match found {
            Ok(found) => found,
            // A link to nothing, or to a folder above itself, adds no content.
            Err(cause)
                if cause.io_error().is_none_or(|cause| cause.kind() == std::io::ErrorKind::NotFound) =>
            {
                continue;
            }
            Err(cause) => return Err(Error::input(format!("cannot read {}: {cause}", folder.display()))),
        };
        let relative = Path::new(prefix).join(found.path().strip_prefix(folder).unwrap_or(found.path()));
        let path = relative.to_str().ok_or_else(|| {
            Error::input(format!("the name of {} is not UTF-8", found.path().display()))
                .help("rename or exclude it")
        })?;
        match found.file_type() {
            Some(kind) if kind.is_file() => entries.push(file(found.path(), path)?),
            Some(kind) if kind.is_dir() && !path.is_empty() => {
                entries.push(Entry {
                    path: path.trim_end_matches('/').to_owned(),
                    content: Content::Folder,
                    origin: Origin::Unknown,
                });
            }
            _ => {}
        }
        if entries.len() > MOST_FILES {
            return Err(Error::input(format!("{} holds more than {MOST_FILES} files", folder.display()))
                .help("exclude some"));
        }
    }
    Ok(entries)
}
