//! The ways in which a connection fails, which decide between trying again, the other client, and giving up.

use super::Target;
use crate::error::Error;

#[derive(Debug)]
pub enum Failure {
    /// The server did not answer, or the connection broke. This is the only kind that may pass by itself.
    Unreachable(String),
    /// The host needs more than the builtin client can do.
    Unsuited(String),
    /// The builtin client found nothing that the server takes. No password was refused.
    NoLogin(String),
    /// The server refused the login, so trying again could lock the account.
    Denied(String),
    /// The login worked, but bash did not get as far as our command.
    NoShell(String),
    NoOpenssh(String),
    HostKey {
        problem: KeyProblem,
        fingerprint: Option<String>,
        listed_at: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyProblem {
    Unknown,
    Changed,
    Revoked,
}

impl Failure {
    pub fn reason(&self) -> String {
        match self {
            Self::Unreachable(why)
            | Self::Unsuited(why)
            | Self::NoLogin(why)
            | Self::Denied(why)
            | Self::NoShell(why)
            | Self::NoOpenssh(why) => why.clone(),
            Self::HostKey { problem, fingerprint, listed_at } => {
                let problem = match problem {
                    KeyProblem::Unknown => "is unknown",
                    KeyProblem::Changed => "has changed",
                    KeyProblem::Revoked => "is revoked",
                };
                let offered = fingerprint.as_ref().map(|key| format!("; the server offered {key}"));
                let listed = listed_at.as_ref().map(|place| format!(" (see {place})"));
                format!("the host key {problem}{}{}", listed.unwrap_or_default(), offered.unwrap_or_default())
            }
        }
    }

    pub fn error(&self, target: &Target) -> Error {
        let ssh = target.command_line();
        let (action, help) = match self {
            Self::Unreachable(_) => {
                ("reach", format!("try again once `{ssh}` works; jobs on the site go on meanwhile"))
            }
            Self::Unsuited(_) => ("use the builtin client for", "set ssh_client = \"openssh\"".to_owned()),
            Self::NoOpenssh(_) => {
                ("run ssh for", "install OpenSSH, or set ssh_client = \"builtin\"".to_owned())
            }
            Self::NoLogin(_) | Self::Denied(_) => (
                "log in to",
                format!(
                    "check that `{ssh}` works; without a terminal, a login needs an agent, a plain key or a live ControlMaster"
                ),
            ),
            Self::NoShell(_) => (
                "start bash on",
                format!(
                    "`{ssh} bash -lc hostname` must work: a profile may not exit, or start another shell, unless it is interactive"
                ),
            ),
            Self::HostKey { problem: KeyProblem::Unknown, .. } => (
                "trust",
                format!(
                    "compare the fingerprint with the one that the site publishes, then accept it by running `{ssh}` once; \
                     ssh must be able to keep it, so UserKnownHostsFile may not be /dev/null"
                ),
            ),
            Self::HostKey { problem: KeyProblem::Changed, .. } => (
                "trust",
                format!(
                    "someone may be intercepting the connection; only if the site confirms this fingerprint, \
                     remove the old key with `ssh-keygen -R` and run `{ssh}` once"
                ),
            ),
            Self::HostKey { problem: KeyProblem::Revoked, .. } => {
                ("trust", "do not log in; tell the site's administrators".to_owned())
            }
        };
        let message = format!("cannot {action} {}: {}", target.destination, self.reason());
        let error = if matches!(self, Self::Unreachable(_)) { Error::transient } else { Error::unavailable };
        error(message).help(help)
    }
}

/// The last lines of what a server or ssh said, without the control characters that would steer a terminal.
pub fn last_words(said: &str) -> Option<String> {
    let lines: Vec<&str> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let last = lines[lines.len().saturating_sub(3)..].join("; ");
    (!last.is_empty()).then(|| last.replace(char::is_control, " "))
}
