//! Keeping a read-only copy of a bundle in the campaign's folder.

use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::disk;
use crate::error::{Error, OnDisk, Result};
use crate::meter;
use crate::model::digest::Digest;
use crate::model::files::{Bundle, Content, Entry, Origin};

/// Whether the campaign's folder has a whole copy. Where the bundle's entries are known, this leaves the mark that
/// lists them, since a purge may have taken the mark alone, and earlier versions left none.
pub fn is_frozen(bundle: &Bundle, campaign_dir: &Path) -> Result<bool> {
    let folder = campaign_dir.join(bundle.folder());
    if bundle.fetch.is_none() && !disk::mark_of(&folder).exists() {
        disk::mark(&folder, bundle.entries.iter().map(|entry| &entry.path))?;
    }
    Ok(disk::is_whole(&folder))
}

pub fn freeze(bundle: &Bundle, campaign_dir: &Path) -> Result<()> {
    if is_frozen(bundle, campaign_dir)? {
        return Ok(());
    }
    let folder = campaign_dir.join(bundle.folder());
    disk::put(&folder, |partial| {
        fs::create_dir(partial).on("create", partial)?;
        let Some(fetch) = &bundle.fetch else { return fill(bundle, partial) };
        super::download::fill(fetch, campaign_dir, partial)?;
        let found = ignore::WalkBuilder::new(partial).standard_filters(false).build().skip(1).flatten();
        disk::mark(
            &folder,
            found.filter_map(|found| Some(found.path().strip_prefix(partial).ok()?.to_owned())),
        )
    })
}

fn fill(bundle: &Bundle, partial: &Path) -> Result<()> {
    let newest = SystemTime::now() - Duration::from_secs(60);
    let size = |entry: &Entry| match &entry.origin {
        Origin::Path(origin) => origin.metadata().map_or(0, |file| file.len()),
        _ => 0,
    };
    let name = bundle.entries.first().map_or("", |entry| &entry.path);
    let total = bundle.entries.iter().map(size).sum();
    let copying = meter::begin(format!("Copying {name} into the campaign"), Some(total));
    for (entry, age) in bundle.entries.iter().zip(ages(&bundle.entries)) {
        let time = newest - Duration::from_secs(age);
        let path = partial.join(&entry.path);
        fs::create_dir_all(path.parent().unwrap_or(partial)).on("create", &path)?;
        match &entry.content {
            Content::Folder => fs::create_dir_all(&path).on("create", &path)?,
            Content::Link(to) => std::os::unix::fs::symlink(to, &path).on("create", &path)?,
            Content::File(_) => copy(entry, &path, 0o444, time)?,
            Content::Executable(_) => copy(entry, &path, 0o555, time)?,
        }
    }
    drop(copying);
    let _checking = meter::begin(format!("Checking the copy of {name}"), Some(total));
    bundle.entries.iter().try_for_each(|entry| check(entry, &partial.join(&entry.path)))
}

/// For each entry, how many seconds older than the newest its copy is made. Copies keep the order of their originals'
/// times, so that make regenerates what is out of date. Files that were written in one go, as by a checkout or a
/// copy, get one time, since their order means nothing. templates/site/freeze.sh does the same on a site.
fn ages(entries: &[Entry]) -> Vec<u64> {
    const ONE_GO: Duration = Duration::from_millis(200);
    let modified = |(index, entry): (usize, &Entry)| match &entry.origin {
        Origin::Path(origin) => Some((origin.metadata().ok()?.modified().ok()?, index)),
        _ => None,
    };
    let mut oldest_first: Vec<(SystemTime, usize)> =
        entries.iter().enumerate().filter_map(modified).collect();
    oldest_first.sort();
    let mut ages = vec![0; entries.len()];
    for pair in oldest_first.windows(2).rev() {
        let ((earlier, older), (later, newer)) = (pair[0], pair[1]);
        ages[older] = ages[newer] + u64::from(later.duration_since(earlier).is_ok_and(|gap| gap > ONE_GO));
    }
    ages
}

fn copy(entry: &Entry, path: &Path, mode: u32, time: SystemTime) -> Result<()> {
    // A mode that is given at creation follows the umask.
    let mut file =
        fs::File::options().write(true).create_new(true).mode(mode).open(path).on("create", path)?;
    match &entry.origin {
        Origin::Path(origin) => {
            // Between files this is copy_file_range, by which XFS, Btrfs and ZFS share the blocks.
            let source = fs::File::open(origin).on("read", origin)?;
            while let bytes @ 1.. = io::copy(&mut (&source).take(64 << 20), &mut file).on("copy", origin)? {
                meter::advance(bytes);
            }
        }
        Origin::Embedded(bytes) => file.write_all(bytes).on("write", path)?,
        Origin::Unknown => {
            let error = Error::input(format!("the campaign's copy of `{}` is gone", entry.path));
            return Err(error.help("`scalerun run` on the spec takes it again"));
        }
    }
    file.set_modified(time).on("write", path)
}

fn check(entry: &Entry, copy: &Path) -> Result<()> {
    match entry.digest() {
        Some(digest) if Digest::of_file(copy).on("read", copy)? != digest => {
            Err(Error::input(format!("`{}` changed while it was being copied", entry.path)).help("try again"))
        }
        _ => Ok(()),
    }
}
