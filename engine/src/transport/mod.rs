//! The one thing that scalerun does with a site: run a bash script there.

pub mod files;
pub mod records;
mod script;
mod site;
mod ssh;
mod unpack;

use std::path::Path;
use std::process::Stdio;
use std::rc::Rc;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use self::ssh::Connection;
use crate::error::{Error, OnDisk, Result};
use crate::shell::bash;
use crate::spec::site::Ssh;

pub use script::Script;
pub use site::Site;

/// A script to run, with where its input comes from and its output goes.
#[derive(Clone, Copy, Default)]
pub struct Exchange<'a> {
    pub script: &'a str,
    /// A file for the script's standard input, which is otherwise empty.
    pub input: Option<&'a Path>,
    /// A file for its standard output, which otherwise comes back in the reply.
    pub output: Option<&'a Path>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Reply {
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.stdout)
    }

    /// The end of what the script said on stderr, or `otherwise` if it said nothing.
    pub fn complaint_or(&self, otherwise: &str) -> String {
        let lines: Vec<&str> = self.stderr.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        if lines.is_empty() {
            otherwise.to_owned()
        } else {
            lines[lines.len().saturating_sub(6)..].join("\n")
        }
    }
}

pub enum Transport {
    Local,
    Ssh(Rc<Connection>),
}

impl Transport {
    /// Nothing is contacted until the first exchange.
    pub fn new(ssh: Option<&Ssh>, spec_dir: &Path) -> Self {
        ssh.map_or(Self::Local, |ssh| Self::Ssh(Connection::to(ssh, spec_dir)))
    }

    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local)
    }

    /// The host as `ssh` is given it, or `None` for this machine.
    pub fn destination(&self) -> Option<&str> {
        match self {
            Self::Local => None,
            Self::Ssh(connection) => Some(connection.destination()),
        }
    }

    /// How the site is reached: over SSH, by which client and why. Only a login can tell.
    pub async fn describe(&self) -> Result<String> {
        match self {
            Self::Local => Ok("this machine".to_owned()),
            Self::Ssh(connection) => connection.describe().await,
        }
    }

    /// An error means that the script may or may not have run, but never twice. A script that fails is a reply.
    pub async fn exchange(&self, exchange: Exchange<'_>) -> Result<Reply> {
        match self {
            Self::Local => local(exchange).await,
            Self::Ssh(connection) => {
                let script = format!("{}{}", bash::PRELUDE, exchange.script);
                connection.exchange(Exchange { script: &script, ..exchange }).await
            }
        }
    }
}

async fn local(exchange: Exchange<'_>) -> Result<Reply> {
    let broken = |cause| Error::unavailable(format!("cannot run bash: {cause}"));
    let stdout = match exchange.output {
        Some(path) => std::fs::File::create(path).on("create", path)?.into(),
        None => Stdio::piped(),
    };
    // The script comes on stdin, ahead of the input, because an argument is limited to 128 KiB.
    // A NUL ends it, since bash 3.2 cannot read a number of bytes.
    let mut command =
        Command::from(bash::command("LC_ALL=C IFS= read -r -d '' sr_script && eval \"$sr_script\""));
    // In a group of its own, so that Ctrl-C does not cut a submission in half.
    command.stdin(Stdio::piped()).stdout(stdout).stderr(Stdio::piped()).process_group(0);
    let mut child = command.spawn().map_err(broken)?;
    let stdin = child.stdin.take();
    let feed = async move {
        let Some(mut stdin) = stdin else { return Ok(()) };
        stdin.write_all((exchange.script.replace('\0', "") + "\0").as_bytes()).await?;
        if let Some(path) = exchange.input {
            tokio::io::copy(&mut tokio::fs::File::open(path).await?, &mut stdin).await?;
        }
        std::io::Result::Ok(())
    };
    let (fed, output) = tokio::join!(feed, child.wait_with_output());
    let output = output.map_err(broken)?;
    fed.or_else(
        |cause| if cause.kind() == std::io::ErrorKind::BrokenPipe { Ok(()) } else { Err(broken(cause)) },
    )?;
    match output.status.code() {
        Some(status) => Ok(Reply {
            status,
            stdout: output.stdout,
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }),
        None => Err(Error::transient(format!("bash was killed ({})", output.status))),
    }
}
