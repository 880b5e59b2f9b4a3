//! Moving bytes both ways between a libssh2 channel and a stream, with keep-alives while nothing moves.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use ssh2::{BlockDirections, Channel, Session};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, Interest};

use super::failure::{Failure, last_words};

const CHUNK: usize = 128 << 10;
const STDERR_KEPT: usize = 4096;

/// Returns when either side has closed. `keep_alive` is as in `Host::keep_alive`.
pub fn run(
    socket: &TcpStream,
    session: &Session,
    channel: &mut Channel,
    stream: DuplexStream,
    keep_alive: (u32, u32),
) -> Failure {
    let (interval, misses) = keep_alive;
    session.set_blocking(false);
    session.set_keepalive(true, interval);
    let patience = Duration::from_secs(interval.max(2).into()).saturating_mul(misses.saturating_add(1));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.and_then(|runtime| runtime.block_on(relay(socket, session, channel, stream, patience))) {
        Ok(stderr) => Failure::NoShell(last_words(&stderr).unwrap_or_else(|| "the shell ended".to_owned())),
        Err(cause) if cause.kind() == ErrorKind::TimedOut => {
            Failure::Unreachable("the server stopped answering".to_owned())
        }
        Err(cause) => Failure::Unreachable(format!("the connection closed ({cause})")),
    }
}

/// Gives the end of the remote command's stderr, once that command is over.
async fn relay(
    socket: &TcpStream,
    session: &Session,
    channel: &mut Channel,
    mut stream: DuplexStream,
    patience: Duration,
) -> io::Result<String> {
    socket.set_nonblocking(true)?;
    let socket = tokio::net::TcpStream::from_std(socket.try_clone()?)?;
    let mut first_byte = [0];
    let (mut incoming, mut outgoing, mut unsent) = (vec![0; CHUNK], vec![0; CHUNK], 0..0);
    let mut stderr = Vec::new();
    let mut last_heard = Instant::now();
    loop {
        let mut socket_is_full = false;
        let mut moved = |outcome: io::Result<usize>| match outcome {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
                socket_is_full |=
                    matches!(session.block_directions(), BlockDirections::Outbound | BlockDirections::Both);
                Ok(0)
            }
            outcome => outcome,
        };
        let sent = if unsent.is_empty() { 0 } else { moved(channel.write(&outgoing[unsent.clone()]))? };
        unsent.start += sent;
        let window = channel.write_window().remaining;
        let complained = moved(channel.stderr().read(&mut incoming))?;
        stderr.extend_from_slice(&incoming[..complained]);
        stderr.drain(..stderr.len().saturating_sub(STDERR_KEPT));
        let received = moved(channel.read(&mut incoming))?;
        stream.write_all(&incoming[..received]).await?;

        // Any call may take packets off the socket that were meant for another, and no wake-up follows those.
        let is_news = channel.write_window().remaining != window
            || (!socket_is_full && channel.read_window().available > 0);
        if sent + complained + received > 0 {
            last_heard = Instant::now();
        } else if channel.eof() {
            return Ok(String::from_utf8_lossy(&stderr).into_owned());
        } else if last_heard.elapsed() > patience {
            return Err(ErrorKind::TimedOut.into());
        } else if !socket_is_full {
            session.keepalive_send()?;
        }
        let nap = match (is_news || sent + complained + received > 0, unsent.is_empty()) {
            (true, _) => None,
            // A write also waits for the end of a new key exchange, of which nothing tells.
            (false, false) => Some(Duration::from_millis(20)),
            (false, true) => Some(Duration::from_secs(1)),
        };
        tokio::select! {
            biased;
            length = stream.read(&mut outgoing), if unsent.is_empty() => match length? {
                0 => return Err(ErrorKind::BrokenPipe.into()),
                length => unsent = 0..length,
            },
            () = async {}, if nap.is_none() => {}
            length = socket.peek(&mut first_byte), if !socket_is_full => match length? {
                0 => return Err(ErrorKind::ConnectionReset.into()),
                _ => last_heard = Instant::now(),
            },
            _ = socket.writable(), if socket_is_full => {
                // libssh2 does the writing, so tokio would never learn that the socket filled up again.
                let _ = socket.try_io(Interest::WRITABLE, || Err::<(), _>(ErrorKind::WouldBlock.into()));
            }
            () = tokio::time::sleep(nap.unwrap_or_default()) => {}
        }
    }
}
