//! The system's ssh: one process and one connection for the whole command, or a session on the user's master.

use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr};
use tokio::sync::watch;

use super::Target;
use super::config::Host;
use super::failure::{Failure, KeyProblem, last_words};
use super::shell::{COMMAND, Link};
use super::terminal::Terminal;

/// An alias that is made for interactive use must still give a plain session, to a host that is known.
const OPTIONS: [&str; 6] = [
    "StrictHostKeyChecking=yes",
    "NoHostAuthenticationForLocalhost=no",
    "RemoteCommand=none",
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
    "ForwardX11=no",
];
/// How the lines begin that `-v` adds.
const CHATTER: [&str; 7] = [
    "debug",
    "OpenSSH_",
    "Authenticated ",
    "Transferred: ",
    "Bytes per second",
    "Server accepts key",
    "Will attempt key",
];

pub fn connect(target: &Target, host: &Host) -> Result<Link, Failure> {
    let (interval, misses) = host.keep_alive();
    let mut timing = vec![format!("ServerAliveInterval={interval}"), format!("ServerAliveCountMax={misses}")];
    // Behind a jump host, this limit would include the time that the user takes to log in there.
    if !host.is_on("ProxyJump") && !host.is_on("ProxyCommand") {
        timing.push(format!("ConnectTimeout={}", host.connect_timeout().as_secs()));
    }
    let mut command = target.command();
    for option in OPTIONS.into_iter().chain(timing.iter().map(String::as_str)) {
        command.args(["-o", option]);
    }
    // Only with -v does ssh give the fingerprint of a key that it refuses, a jump host's included.
    command.args(["-v", "--", &target.destination, COMMAND]);
    let terminal = Terminal::open();
    if terminal.is_none() {
        // Ctrl-C should not cut a submission in half, but only the foreground group may ask for a password.
        command.process_group(0);
    }
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.map_err(|cause| Failure::NoOpenssh(cause.to_string()))?;
    let (Some(input), Some(output), Some(stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(Failure::NoOpenssh("it has no pipes".to_owned()));
    };
    let (recorder, log) = watch::channel(Transcript::default());
    tokio::spawn(listen(stderr, recorder, terminal));
    Ok(Link {
        input: Box::new(input),
        output: Box::new(output),
        ending: Box::pin(Process { child, log }.ending()),
    })
}

/// What ssh has said on stderr, less the chatter of `-v`.
#[derive(Default)]
struct Transcript {
    said: Vec<String>,
    fingerprint: Option<String>,
    is_logged_in: bool,
}

async fn listen(stderr: ChildStderr, log: watch::Sender<Transcript>, terminal: Option<Terminal>) {
    let mut stderr = BufReader::new(stderr);
    let mut bytes = Vec::new();
    while (&mut stderr).take(4096).read_until(b'\n', &mut bytes).await.unwrap_or(0) > 0 {
        let line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
        bytes.clear();
        log.send_modify(|log| {
            if line.starts_with("debug1: Server host ") {
                log.fingerprint = line
                    .split(' ')
                    .find(|word| word.contains("SHA256:") || word.contains("MD5:"))
                    .map(str::to_owned);
            } else if line.starts_with("debug1: Sending command")
                || line.contains("mux_client_request_session")
            {
                log.is_logged_in = true;
                log.said.clear();
            } else if !CHATTER.iter().any(|start| line.starts_with(start)) {
                // The instructions for a second factor come this way.
                if !log.is_logged_in {
                    terminal.iter().for_each(|terminal| terminal.say(&line));
                }
                log.said.drain(..log.said.len().saturating_sub(40));
                log.said.push(line);
            }
        });
    }
}

struct Process {
    child: Child,
    log: watch::Receiver<Transcript>,
}

impl Process {
    async fn ending(mut self) -> Failure {
        let status = self.child.wait().await.ok().and_then(|status| status.code());
        // A master or a jump that stays behind keeps the pipe open.
        let _ = tokio::time::timeout(Duration::from_millis(500), self.log.wait_for(|_| false)).await;
        diagnose(&self.log.borrow(), status)
    }
}

impl Drop for Process {
    /// Once logged in, ssh may be the master of the user's other sessions, and leaves when its input closes.
    fn drop(&mut self) {
        let pid = self.child.id().and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
        if let Some(pid) = pid
            && !self.log.borrow().is_logged_in
        {
            // TERM lets it turn the terminal's echo back on.
            let _ = kill_process(pid, Signal::TERM);
        }
    }
}

fn diagnose(log: &Transcript, status: Option<i32>) -> Failure {
    let line_with = |text: &str| log.said.iter().rev().find(|line| line.contains(text));
    let words = |otherwise: &str| last_words(&log.said.join("\n")).unwrap_or_else(|| otherwise.to_owned());
    if status.is_some_and(|status| status != 255) {
        return Failure::NoShell(words("the shell ended"));
    }
    if log.is_logged_in {
        return Failure::Unreachable(words("the connection closed"));
    }
    if line_with("Host key verification failed").is_some() {
        let problem = match (line_with("REVOKED").or(line_with(" revoked ")), line_with("HAS CHANGED")) {
            (Some(_), _) => KeyProblem::Revoked,
            (None, Some(_)) => KeyProblem::Changed,
            (None, None) => KeyProblem::Unknown,
        };
        let listed_at =
            line_with("Offending ").and_then(|line| Some(line.split_once(" key in ")?.1.to_owned()));
        return Failure::HostKey { problem, fingerprint: log.fingerprint.clone(), listed_at };
    }
    let refusals = [
        "Permission denied (",
        "Too many authentication failures",
        "Unable to negotiate",
        "too long for Unix domain",
    ];
    match refusals.into_iter().find_map(line_with).and_then(|line| last_words(line)) {
        Some(line) => Failure::Denied(line),
        None => Failure::Unreachable(words("ssh ended without a word")),
    }
}
