//! One login shell on the site that runs script after script: our end of templates/site/serve.sh.
//!
//! Replies are framed by random marks and carry their exit status. So nothing that a login prints is
//! taken for output, and a reply that was cut off is never taken for a whole one.

use std::fs::File;
use std::io::{self, Write};
use std::pin::Pin;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::failure::Failure;
use crate::error::{OnDisk, Result};
use crate::meter;
use crate::shell::bash::PLAIN;
use crate::transport::{Exchange, Reply};

/// The account's shell parses this, and may be tcsh or fish: hence one line, no `!` and no backslash.
/// The profile gets neither end of the connection, so it can neither eat a request nor write into a reply.
pub const COMMAND: &str = concat!(
    r#"exec sh -c 'exec bash -lc "$0" 7<&0 8>&1 </dev/null >/dev/null' "#,
    r#"'builtin echo scalerun-is-ready >&8; IFS= builtin read -r -d "" sr_serve <&7 && "#,
    r#"exec env -u SHELLOPTS -u BASHOPTS -u POSIXLY_CORRECT -u BASH_ENV SCALERUN_BASH_ENV="${BASH_ENV-}" "#,
    r#""$BASH" --norc -c "$sr_serve" <&7 >&8 7<&- 8>&-'"#
);
const GREETING: &[u8] = b"scalerun-is-ready\n";
const SERVER: &str = include_str!("../../../../templates/site/serve.sh");

/// This is long enough to find a phone and type a code.
const LOGIN_PATIENCE: Duration = Duration::from_secs(300);
const PING_PATIENCE: Duration = Duration::from_secs(30);
/// A shell that was heard from this recently is used without a ping.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const CHUNK: usize = 64 << 10;

/// The standard input and output of [`COMMAND`] on the site. Dropping it ends the connection.
pub struct Link {
    pub input: Box<dyn AsyncWrite + Unpin>,
    pub output: Box<dyn AsyncRead + Unpin>,
    /// Tells why, once either of them has closed.
    pub ending: Pin<Box<dyn Future<Output = Failure>>>,
}

pub struct Shell {
    input: Box<dyn AsyncWrite + Unpin>,
    output: Incoming,
    ending: Pin<Box<dyn Future<Output = Failure>>>,
    last_heard: Instant,
}

impl Shell {
    pub async fn start(link: Link) -> Result<Self, Failure> {
        let output = Incoming { stream: link.output, unread: Vec::new() };
        let mut shell = Self { input: link.input, output, ending: link.ending, last_heard: Instant::now() };
        let greet = async {
            shell.output.skip_to(GREETING).await?;
            shell.input.write_all(format!("{PLAIN}{SERVER}\0").as_bytes()).await.ok()?;
            shell.ping().await
        };
        match timeout(LOGIN_PATIENCE, greet).await {
            Ok(Some(())) => Ok(shell),
            Ok(None) => Err(shell.close().await),
            Err(_) => Err(Failure::Unreachable("the login did not finish in 5 minutes".to_owned())),
        }
    }

    /// A connection that died while idle is found here, where nothing can have started yet.
    pub async fn is_alive(&mut self) -> bool {
        self.last_heard.elapsed() < TRUSTED_FOR || timeout(PING_PATIENCE, self.ping()).await == Ok(Some(()))
    }

    async fn ping(&mut self) -> Option<()> {
        let mark = new_mark();
        self.input.write_all(format!("{mark}\n").as_bytes()).await.ok()?;
        self.output.skip_to(mark.as_bytes()).await?;
        self.last_heard = Instant::now();
        Some(())
    }

    /// Returns `None` if the connection was lost, and an error for a file here. After either, the shell is of no use.
    pub async fn exchange(&mut self, exchange: Exchange<'_>) -> Result<Option<Reply>> {
        let mark = new_mark();
        let mut file = exchange
            .output
            .map(|path| File::create(path).on("create", path).map(|file| (file, path)))
            .transpose()?;
        let mut stdout = Vec::new();
        let keep = |bytes: &[u8]| match &mut file {
            Some((file, path)) => {
                meter::advance(bytes.len() as u64);
                file.write_all(bytes).on("write", path)
            }
            None => {
                stdout.extend_from_slice(bytes);
                Ok(())
            }
        };
        // Both at once, since a script may write before it has read all of its input.
        let receiving = self.output.reply(&mark, keep);
        let sending = async {
            send(&mut self.input, &mark, exchange).await?;
            std::future::pending().await
        };
        let ending = tokio::select! {
            ending = receiving => ending?,
            failed = sending => return failed,
        };
        self.last_heard = Instant::now();
        Ok(ending.map(|(status, stderr)| Reply { status, stdout, stderr }))
    }

    pub async fn close(self) -> Failure {
        drop((self.input, self.output));
        let silent = |_| Failure::Unreachable("the connection closed".to_owned());
        timeout(Duration::from_secs(3), self.ending).await.unwrap_or_else(silent)
    }
}

fn new_mark() -> String {
    format!("sr{:032x}", rand::random::<u128>())
}

/// A connection that breaks meanwhile is left for the reading side to notice.
async fn send(stream: &mut (impl AsyncWrite + Unpin), mark: &str, exchange: Exchange<'_>) -> Result<()> {
    let mut left =
        exchange.input.map_or(Ok(0), |path| path.metadata().map(|file| file.len()).on("read", path))?;
    let request = format!("{mark} {} {left}\n{}", exchange.script.len(), exchange.script);
    let (Ok(()), Some(path)) = (stream.write_all(request.as_bytes()).await, exchange.input) else {
        return Ok(());
    };
    let mut file = File::open(path).on("read", path)?;
    let mut buffer = vec![0; CHUNK];
    while left > 0 {
        let chunk = &mut buffer[..left.min(CHUNK as u64) as usize];
        io::Read::read_exact(&mut file, chunk).on("read", path)?;
        left -= chunk.len() as u64;
        meter::advance(chunk.len() as u64);
        if stream.write_all(chunk).await.is_err() {
            break;
        }
    }
    Ok(())
}

/// Every method gives `None` when the stream ends first.
struct Incoming {
    stream: Box<dyn AsyncRead + Unpin>,
    unread: Vec<u8>,
}

impl Incoming {
    /// Hands over all that precedes `mark`, piece by piece, and takes the mark off.
    async fn pass_until(
        &mut self,
        mark: &[u8],
        mut keep: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Option<()>> {
        loop {
            if let Some(at) = memchr::memmem::find(&self.unread, mark) {
                keep(&self.unread[..at])?;
                self.unread.drain(..at + mark.len());
                return Ok(Some(()));
            }
            let cannot_be_mark = self.unread.len().saturating_sub(mark.len() - 1);
            keep(&self.unread[..cannot_be_mark])?;
            self.unread.drain(..cannot_be_mark);
            self.unread.reserve(CHUNK);
            if self.stream.read_buf(&mut self.unread).await.unwrap_or(0) == 0 {
                return Ok(None);
            }
        }
    }

    async fn skip_to(&mut self, mark: &[u8]) -> Option<()> {
        self.pass_until(mark, |_| Ok(())).await.ok()?
    }

    async fn field(&mut self) -> Option<String> {
        let mut field = Vec::new();
        let keep = |bytes: &[u8]| {
            field.extend(bytes.iter().take(CHUNK.saturating_sub(field.len())));
            Ok(())
        };
        self.pass_until(b"\0", keep).await.ok()??;
        Some(String::from_utf8_lossy(&field).into_owned())
    }

    /// The exit status and stderr, once the output has gone to `keep`.
    async fn reply(
        &mut self,
        mark: &str,
        keep: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Option<(i32, String)>> {
        // The opening is missing if bash could not start, for want of processes say. The closing never is.
        if self.skip_to(mark.as_bytes()).await.is_none() {
            return Ok(None);
        }
        let Some(kind) = self.field().await else { return Ok(None) };
        if kind == "<" && self.pass_until(format!("{mark}>\0").as_bytes(), keep).await?.is_none() {
            return Ok(None);
        }
        let status = self.field().await.and_then(|status| status.parse().ok());
        Ok(status.zip(self.field().await))
    }
}

#[cfg(test)]
mod tests;
