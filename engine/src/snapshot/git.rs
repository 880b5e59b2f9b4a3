//! Checking out a git revision into a temporary folder.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::error::{Error, Result};

/// Returns the commit. `into` is empty.
pub fn checkout(url: &str, rev: &str, spec_dir: &Path, into: &Path) -> Result<String> {
    if url.starts_with('-') || rev.starts_with('-') {
        return Err(Error::input("a git URL or revision cannot start with `-`"));
    }
    let local = crate::spec::site::local_path(spec_dir, url);
    let url = if local.exists() { local.to_string_lossy() } else { url.into() };
    let git = |arguments: &[&str]| {
        let mut command = Command::new("git");
        // Inside a git hook these would point every command at the user's own repository.
        for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            command.env_remove(variable);
        }
        let output = command.args(arguments).current_dir(into).stdin(Stdio::null()).output();
        let output = output.map_err(|cause| {
            Error::input(format!("cannot run git: {cause}")).help("a git source needs git on this machine")
        })?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
            false => Err(Error::input(format!(
                "git cannot get {url}: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            ))),
        }
    };
    git(&["init", "-q"])?;
    git(&["remote", "add", "origin", &url])?;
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
        git(&["submodule", "-q", "update", "--init", "--recursive"])?;
    }
    Ok(commit)
}
