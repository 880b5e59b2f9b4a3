//! The one way to put a file or folder in place, the one way to take it away, and the one test of wholeness.
//!
//! A name never leads to something that is half made or half removed, wherever the process is killed.
//! templates/site/disk.sh does the same on a site.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::error::{OnDisk, Result};

/// The ending of what is still being made.
const PARTIAL: &str = ".partial";
/// The ending of a folder that is being removed.
const GONE: &str = ".gone";
/// The ending of the mark beside a finished folder. The mark lists what the folder held, with a NUL after each path.
pub const MARK: &str = ".built";

fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

/// Whether a path is that of something half made or half removed.
pub fn is_unfinished(path: &Path) -> bool {
    [PARTIAL, GONE].iter().any(|ending| path.as_os_str().as_bytes().ends_with(ending.as_bytes()))
}

/// Has `make` create a file or folder under another name, and then puts it in the place of whatever is at `path`.
/// Only one process may write there. What a killed one left is replaced.
pub fn put(path: &Path, make: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    put_from(&with_ending(path, PARTIAL), path, make)
}

/// Puts a small file in place, so that it outlasts a crash of the machine. Several processes may do so at once.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let partial = with_ending(path, &format!(".{:08x}{PARTIAL}", rand::random::<u32>()));
    put_from(&partial, path, |partial| {
        let mut file = File::create(partial).on("write", path)?;
        file.write_all(bytes).and_then(|()| file.sync_all()).on("write", path)
    })
}

fn put_from(partial: &Path, path: &Path, make: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    delete(partial).on("remove", partial)?;
    path.parent().map_or(Ok(()), fs::create_dir_all).on("write", path)?;
    let outcome = make(partial).and_then(|()| {
        if partial.is_dir() {
            take_away(&[path])?;
        }
        fs::rename(partial, path).on("write", path)
    });
    // An unfinished file may be what keeps a disk full.
    outcome.inspect_err(|_| drop(delete(partial)))
}

/// Removes files and whole folders, with what a killed removal left of them. All lose their names before the slow
/// part begins. Files go first, which makes room for the renaming on a full disk.
pub fn take_away(paths: &[impl AsRef<Path>]) -> Result<()> {
    let is_folder = |path: &&Path| path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
    let (folders, files): (Vec<&Path>, Vec<&Path>) = paths.iter().map(AsRef::as_ref).partition(is_folder);
    for path in files {
        delete(path).on("remove", path)?;
    }
    for path in folders {
        let gone = with_ending(path, GONE);
        delete(&gone).and_then(|()| fs::rename(path, &gone)).on("remove", path)?;
    }
    let mut rests = paths.iter().map(|path| with_ending(path.as_ref(), GONE));
    rests.try_for_each(|gone| delete(&gone).on("remove", &gone))
}

/// Removes what killed processes left unfinished in a folder.
pub fn sweep(folder: &Path) -> Result<()> {
    let children = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    children.filter(|path| is_unfinished(path)).try_for_each(|path| delete(&path).on("remove", &path))
}

fn delete(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => match fs::remove_dir_all(path) {
            // Some builds protect their folders against writing, as Go does with its modules.
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
                unprotect(path);
                fs::remove_dir_all(path)
            }
            outcome => outcome,
        },
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

fn unprotect(folder: &Path) {
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    let children = folder.read_dir().into_iter().flatten().flatten();
    children
        .filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir()))
        .for_each(|child| unprotect(&child.path()));
}

pub fn mark_of(folder: &Path) -> PathBuf {
    with_ending(folder, MARK)
}

/// Leaves the mark which says that `folder` is whole if it holds all of these paths.
pub fn mark(folder: &Path, paths: impl Iterator<Item = impl AsRef<Path>>) -> Result<()> {
    let mut list = Vec::new();
    for path in paths {
        list.extend(path.as_ref().as_os_str().as_bytes());
        list.push(0);
    }
    put(&mark_of(folder), |partial| fs::write(partial, list).on("write", partial))
}

/// Whether a folder has its mark, and all that the mark lists. A purge often takes files and leaves their folders.
pub fn is_whole(folder: &Path) -> bool {
    let is_there = |path: &[u8]| folder.join(OsStr::from_bytes(path)).symlink_metadata().is_ok();
    let holds_all = |list: Vec<u8>| {
        list.split_inclusive(|byte| *byte == 0).filter_map(|path| path.strip_suffix(&[0])).all(is_there)
    };
    folder.is_dir() && fs::read(mark_of(folder)).is_ok_and(holds_all)
}
