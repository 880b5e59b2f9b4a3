//! Runs a parser's command within limits, so that none of its processes outlives it or scalerun.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Output, Stdio};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::interrupt;
use crate::spec::units;

const MAX_PRINTED_MIB: u64 = 256;
const KEPT_STDERR_BYTES: usize = 64 << 10;
/// Marks the parser's processes, since some of them may leave its process group, as `timeout` does.
const MARK: &str = "SCALERUN_PARSER";
const GUARD: &str = include_str!("../../../templates/guard.sh");

/// A shell that leads the parser's process group and ends it when its own input closes. That also happens when
/// scalerun is killed, which no code in scalerun could see to.
struct Guard(Child);

impl Guard {
    fn start(mark: &str) -> io::Result<Self> {
        let mut shell = std::process::Command::new("bash");
        // With -p, bash takes no options, functions or start-up file from the caller's environment.
        shell.args(["-p", "-c", GUARD, "guard", &format!("{MARK}={mark}")]).env_remove("TMOUT");
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.spawn().map(Self)
    }

    /// Spares the guard its search through all processes.
    fn dismiss(mut self) {
        let _ = self.0.stdin.as_mut().map(|input| input.write_all(b"\n"));
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // Waiting closes the guard's input first.
        let _ = self.0.wait();
    }
}

/// The error completes a sentence about the parser. Dropping the future ends the parser.
pub async fn run(script: &str, limit: Duration) -> Result<Output, String> {
    interrupt::exit_on_signal();
    let mark = format!("{:016x}", rand::random::<u64>());
    let cannot_start = |cause| format!("could not be started: {cause}");
    let guard = Guard::start(&mark).map_err(cannot_start)?;
    let mut child = tokio::process::Command::from(crate::shell::bash::for_user_code(script))
        .env(MARK, &mark)
        .process_group(guard.0.id().cast_signed())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(cannot_start)?;
    let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).ok_or("has no output")?;
    let ended = async { tokio::try_join!(printed(stdout), last_words(stderr), child.wait()) };
    let Ok(ended) = tokio::time::timeout(limit, ended).await else {
        let limit = units::show(limit);
        return Err(format!(
            "did not end within {limit}; if it needs longer, raise `timeout` in its [parser]"
        ));
    };
    let (stdout, stderr, status) = ended.map_err(|cause| format!("was stopped: {cause}"))?;
    guard.dismiss();
    Ok(Output { status, stdout, stderr })
}

async fn printed(stdout: impl AsyncRead + Unpin) -> io::Result<Vec<u8>> {
    let (mut limited, mut bytes) = (stdout.take(MAX_PRINTED_MIB << 20), Vec::new());
    limited.read_to_end(&mut bytes).await?;
    if limited.limit() == 0 {
        return Err(io::Error::other(format!("it printed {MAX_PRINTED_MIB} MiB, which is the limit")));
    }
    Ok(bytes)
}

async fn last_words(mut stderr: impl AsyncRead + Unpin) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(2 * KEPT_STDERR_BYTES);
    while stderr.read_buf(&mut bytes).await? > 0 {
        bytes.drain(..bytes.len().saturating_sub(KEPT_STDERR_BYTES));
    }
    Ok(bytes)
}
