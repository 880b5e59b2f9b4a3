//! Listing and hashing local files. Links are followed, so that a snapshot holds what a build would read.

use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::remembered;
use crate::error::{Error, Result};
use crate::model::files::{Content, Entry, Origin};
use crate::store;

pub(super) const MAX_FILES: usize = 500_000;

/// The entry for the file at `origin`, which a listing calls `path`.
pub(super) fn file(origin: &Path, path: &str) -> Result<Entry> {
    let unreadable = |cause| Error::input(format!("cannot read {}: {cause}", origin.display()));
    let metadata = std::fs::metadata(origin).map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(Error::input(format!("{} is not a regular file", origin.display())));
    }
    let digest = remembered::digest(origin).map_err(unreadable)?;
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
pub(super) fn everything(
    folder: &Path,
    prefix: &str,
    skip: impl Fn(&Path) -> bool + Send + Sync + 'static,
) -> Result<Vec<Entry>> {
    let mut builder = WalkBuilder::new(folder);
    builder.standard_filters(false).follow_links(true);
    builder.filter_entry(move |found| !skip(found.path()) && !store::is_campaign(found.path()));
    collect(&builder, folder, prefix).map(|(entries, _)| entries)
}

pub(super) fn folder(path: String) -> Entry {
    Entry { path, content: Content::Folder, origin: Origin::Unknown }
}

/// What `path`, which is below `root`, is called in a listing under `prefix`.
pub(super) fn name(path: &Path, root: &Path, prefix: &str) -> Result<String> {
    let relative = Path::new(prefix).join(path.strip_prefix(root).unwrap_or(path));
    let name = relative.to_str().ok_or_else(|| {
        Error::input(format!("the name of {} is not UTF-8", path.display())).help("rename or exclude it")
    })?;
    Ok(name.trim_end_matches('/').to_owned())
}

/// A link that leads to nothing, or else to `ancestor`, a folder above itself.
pub(super) struct Unfollowed {
    pub link: PathBuf,
    pub ancestor: Option<PathBuf>,
}

impl Unfollowed {
    fn behind(error: &ignore::Error) -> Option<Self> {
        let leads_nowhere = |path: &Path| {
            path.is_symlink()
                && path.metadata().is_err_and(|cause| cause.kind() != ErrorKind::PermissionDenied)
        };
        match error {
            ignore::Error::Loop { ancestor, child } => {
                Some(Self { link: child.clone(), ancestor: Some(ancestor.clone()) })
            }
            ignore::Error::WithPath { path, .. } if leads_nowhere(path) => {
                Some(Self { link: path.clone(), ancestor: None })
            }
            ignore::Error::WithPath { err, .. } | ignore::Error::WithDepth { err, .. } => Self::behind(err),
            _ => None,
        }
    }
}

/// Hashes all that `builder` finds below `root`. Also returns the links that it could not follow.
pub(super) fn collect(
    builder: &WalkBuilder,
    root: &Path,
    prefix: &str,
) -> Result<(Vec<Entry>, Vec<Unfollowed>)> {
    let (mut entries, mut unfollowed) = (Vec::new(), Vec::new());
    for found in builder.build() {
        let found = match found {
            Ok(found) => found,
            Err(cause) => {
                // A file that was removed meanwhile, or a malformed line in a .gitignore, is passed over.
                let is_harmless = cause.io_error().is_none_or(|cause| cause.kind() == ErrorKind::NotFound);
                match Unfollowed::behind(&cause) {
                    Some(link) => unfollowed.push(link),
                    None if is_harmless => {}
                    None => return Err(Error::input(format!("cannot read {}: {cause}", root.display()))),
                }
                continue;
            }
        };
        let path = name(found.path(), root, prefix)?;
        match found.file_type() {
            Some(kind) if kind.is_file() => entries.push(file(found.path(), &path)?),
            Some(kind) if kind.is_dir() && !path.is_empty() => entries.push(folder(path)),
            _ => {}
        }
        if entries.len() > MAX_FILES {
            return Err(Error::input(format!("{} holds more than {MAX_FILES} files", root.display()))
                .help("exclude some"));
        }
    }
    Ok((entries, unfollowed))
}
