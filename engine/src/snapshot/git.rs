//! Asking git which files it tracks, and checking out a revision into a temporary folder.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::scratch;

/// Inside a git hook these would point every command at the user's own repository.
const REPOSITORY_VARIABLES: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_QUARANTINE_PATH",
];

fn git_in(folder: &Path) -> Command {
    let mut command = Command::new("git");
    for variable in REPOSITORY_VARIABLES {
        command.env_remove(variable);
    }
    command.current_dir(folder).env("LC_ALL", "C").stdin(Stdio::null());
    command
}

fn no_git(cause: std::io::Error) -> Error {
    Error::input(format!("cannot run git: {cause}")).help("a git source needs git on this machine")
}

/// Returns what git prints. It neither refreshes the index nor starts a file system monitor.
pub fn read(folder: &Path, arguments: &[&str]) -> Result<String> {
    let output =
        git_in(folder).args(["--no-optional-locks", "-c", "core.fsmonitor="]).args(arguments).output();
    let output = output.map_err(no_git)?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(Error::input(format!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim()))),
    }
}

pub fn is_in_repository(folder: &Path) -> bool {
    folder.canonicalize().is_ok_and(|real| real.ancestors().any(|dir| dir.join(".git").exists()))
}

/// The tracked paths below `folder`. There are none outside a repository, or without git.
pub fn tracked(folder: &Path) -> Vec<PathBuf> {
    if !is_in_repository(folder) {
        return Vec::new();
    }
    // A colleague who does not own the repository must get the same list. Listing runs none of the repository's
    // programs once its file system monitor is off.
    let arguments = ["-c", "safe.directory=*", "-c", "core.fsmonitor=", "ls-files", "-z"];
    let output = git_in(folder).env_remove("GIT_CEILING_DIRECTORIES").args(arguments).output();
    let listing = output.map(|output| output.stdout).unwrap_or_default();
    // A submodule that is not checked out lists itself, as `./`.
    let names = listing.split(|byte| *byte == 0).filter(|name| !name.is_empty() && *name != b"./");
    names.map(|name| folder.join(OsStr::from_bytes(name))).collect()
}

/// Returns the temporary folder that holds the revision, and its commit's full hash.
pub fn checkout(url: &str, rev: &str, spec_dir: &Path) -> Result<(TempDir, String)> {
    let is_out_of_room = |error: &Error| {
        ["No space left", "uota exceeded", "Out of diskspace", "unable to write", "failed to write"]
            .iter()
            .any(|sign| error.message.contains(sign))
    };
    let folder = scratch::folder()?;
    let local = crate::spec::site::local_path(spec_dir, url);
    let url = if local.exists() { local.to_string_lossy() } else { url.into() };
    match checkout_into(&url, rev, None, folder.path()) {
        Err(error) if is_out_of_room(&error) => Err(scratch::unusable(ErrorKind::StorageFull)),
        commit => Ok((folder, commit?)),
    }
}

/// `origin` is what the URLs of submodules are relative to, if that is not `url`.
pub fn checkout_into(url: &str, rev: &str, origin: Option<&str>, into: &Path) -> Result<String> {
    if url.starts_with('-') || rev.starts_with('-') {
        return Err(Error::input("a git URL or revision cannot start with `-`"));
    }
    let git = |arguments: &[&str]| {
        let output = git_in(into).args(arguments).output().map_err(no_git)?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
            false => Err(Error::input(format!(
                "git cannot get {url}: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            ))),
        }
    };
    git(&["init", "-q"])?;
    git(&["remote", "add", "origin", url])?;
    // A shallow fetch takes names and whole hashes; short hashes and `HEAD~2` need the history.
    let commit = if git(&["fetch", "-q", "--depth=1", "origin", rev]).is_ok() {
        git(&["rev-parse", "FETCH_HEAD^{commit}"])?
    } else {
        git(&[
            "fetch",
            "-q",
            "--tags",
            "origin",
            "+HEAD:refs/remotes/origin/HEAD",
            "+refs/heads/*:refs/remotes/origin/*",
        ])?;
        let find = |name: String| git(&["rev-parse", "--verify", "-q", &format!("{name}^{{commit}}")]);
        let found = find(rev.to_owned()).or_else(|_| find(format!("origin/{rev}")));
        found.map_err(|_| Error::input(format!("{url} has no revision `{rev}`")))?
    };
    git(&["-c", "core.autocrlf=false", "checkout", "-q", "--detach", &commit])?;
    if into.join(".gitmodules").exists() {
        git(&["config", "remote.origin.url", origin.unwrap_or(url)])?;
        git(&["submodule", "-q", "update", "--init", "--recursive"])?;
    }
    Ok(commit)
}
