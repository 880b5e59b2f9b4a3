//! Fetching through a proxy, which is left to curl: sites write their proxy variables for it. ureq has rules of its own for
//! them, and asks for a tunnel even for `http://`, which Squid refuses.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use url::Url;

use super::download::{PATIENCE, refusal};
use crate::error::{Error, Result};
use crate::secrets;

const PROXY_VARIABLES: [&str; 6] =
    ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];

/// Gives `None` where no proxy is named, or there is no curl.
pub(super) fn open_if_proxied(url: &Url) -> Option<Result<Box<dyn Read + Send>>> {
    PROXY_VARIABLES.iter().find(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()))?;
    let mut body = BufReader::new(Curl::start(url).ok()?);
    let Err(cause) = body.fill_buf() else { return Some(Ok(Box::new(body))) };
    let said = cause.to_string();
    let status = said.split_once("returned error: ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
    Some(Err(status.map_or_else(|| Error::unavailable(said), refusal)))
}

struct Curl {
    child: Child,
    body: ChildStdout,
}

impl Curl {
    fn start(url: &Url) -> io::Result<Self> {
        let patience = PATIENCE.as_secs().to_string();
        let mut child = Command::new("curl")
            .args(["-q", "--silent", "--show-error", "--fail", "--location", "--globoff", "--config", "-"])
            .args(["--connect-timeout", &patience, "--speed-limit", "1", "--speed-time", &patience])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let (mut config, body) =
            child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        // A URL may hold a token, and other users can see a command's words.
        writeln!(config, "url = {:?}", url.as_str())?;
        Ok(Self { child, body })
    }
}

impl Read for Curl {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.body.read(buffer)?;
        if length > 0 || self.child.wait()?.success() {
            return Ok(length);
        }
        let said = self.child.stderr.take().map(io::read_to_string).transpose()?.unwrap_or_default();
        Err(io::Error::other(secrets::hide(said.trim()).to_string()))
    }
}

impl Drop for Curl {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
