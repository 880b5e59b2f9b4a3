//! Starting bash so that the state of the caller's shell cannot harm a script. All of it suits the bash 3.2 of macOS.

use std::process::Command;

/// Bash that resets options, traps, aliases and the functions that hide common commands.
pub const PLAIN: &str = include_str!("../../../templates/site/plain.sh");

/// This goes before every script, in a bash that was given `BASH_ENV` under the name `SCALERUN_BASH_ENV`.
pub const PRELUDE: &str = concat!(
    include_str!("../../../templates/site/startup.sh"),
    include_str!("../../../templates/site/plain.sh")
);

/// The message for code that `bash -n` refused with this on stderr. Bash's own line number is left out, since the error
/// points into the spec.
pub fn syntax_error(stderr: &str) -> String {
    let complaint = stderr.lines().find_map(|line| Some(line.split_once("line ")?.1.split_once(": ")?.1));
    format!("bash cannot read this: {}", complaint.unwrap_or(stderr.trim()))
}

/// A bash on this machine that runs `script` after the prelude.
pub fn command(script: &str) -> Command {
    let mut bash = Command::new("bash");
    // These take effect before the first line of any script.
    for variable in ["SHELLOPTS", "BASHOPTS", "POSIXLY_CORRECT", "BASH_ENV"] {
        bash.env_remove(variable);
    }
    bash.env("SCALERUN_BASH_ENV", std::env::var_os("BASH_ENV").unwrap_or_default());
    bash.args(["--norc", "-c", &format!("{PRELUDE}{script}")]);
    bash
}

/// A bash for the user's code on this machine, under `set -e -o pipefail`.
pub fn for_user_code(code: &str) -> Command {
    let mut bash = command("sr_code=$1; set -eo pipefail --; eval \"$sr_code\"");
    bash.args(["bash", code]);
    bash
}
