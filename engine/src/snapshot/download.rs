//! Sources and inputs that are given by a URL and a digest.
//!
//! The digest alone makes the key, so planning needs no network. The file is fetched when the campaign's copy is made.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use url::Url;

use super::{curl, unpack, walk};
use crate::disk;
use crate::error::{Error, OnDisk, Result};
use crate::meter;
use crate::model::digest::Digest;
use crate::model::files::{Bundle, Download, Fetch};
use crate::secrets;

/// A server that sends nothing for this long is given up.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);

fn parse(download: &Download) -> Result<Url> {
    let shown = secrets::hide(&download.url);
    let url = Url::parse(&download.url).map_err(|cause| {
        Error::input(format!("`{shown}` is not a URL: {cause}"))
            .help("start it with https://, http:// or file:///")
    })?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        "file" if url.to_file_path().is_ok() => Ok(url),
        "file" => Err(Error::input(format!("`{shown}` is not an absolute path"))
            .help("write file:///path, with three slashes, or give a plain path in place of `url`")),
        other => {
            Err(Error::input(format!("scalerun cannot fetch {other}:// URLs"))
                .help("use https, http or file"))
        }
    }
}

/// `unpack_without` is the `exclude` of a source. An input has none, and stays as it is.
pub(super) fn bundle(download: &Download, unpack_without: Option<&[String]>) -> Result<Bundle> {
    let url = parse(download)?;
    let last =
        url.path_segments().and_then(|mut parts| parts.rfind(|part| !part.is_empty())).unwrap_or("download");
    let name = percent_encoding::percent_decode_str(last).decode_utf8_lossy().replace(['/', '\0'], "_");
    let name = download.name.clone().unwrap_or(name);
    // Moving to a mirror must not run anything again, so the name counts only where the steps see it.
    let seen_name = if unpack_without.is_some() && unpack::names_an_archive(&name) { "" } else { &name };
    let identity = serde_json::json!(["scalerun download 1", download.sha256, seen_name, unpack_without]);
    let fetch =
        Fetch { download: download.clone(), name, unpack_without: unpack_without.map(<[String]>::to_vec) };
    Ok(Bundle { digest: Digest::of(identity.to_string()), fetch: Some(fetch), ..Bundle::new(Vec::new()) })
}

/// Puts the download into the empty folder `into`, unpacked if it is a source and an archive.
pub(super) fn fill(fetch: &Fetch, campaign_dir: &Path, into: &Path) -> Result<()> {
    let file = checked(&fetch.download, &campaign_dir.join(crate::store::layout::DOWNLOADS))?;
    if let Some(patterns) = &fetch.unpack_without
        && unpack::unpack(&file, &fetch.name, into, &walk::exclusions(patterns)?)?
    {
        return Ok(());
    }
    let copy = into.join(&fetch.name);
    fs::copy(&file, &copy).and_then(|_| unpack::make_read_only(&copy)).on("write", &copy)
}

/// The path of a file that has the download's digest. Nothing else ever gets that name.
fn checked(download: &Download, folder: &Path) -> Result<PathBuf> {
    let path = folder.join(download.sha256.to_string());
    if Digest::of_file(&path).is_ok_and(|digest| digest == download.sha256) {
        return Ok(path);
    }
    disk::put(&path, |partial| fetch_into(download, partial)).map(|()| path)
}

fn fetch_into(download: &Download, partial: &Path) -> Result<()> {
    let url = parse(download)?;
    let shown = secrets::hide(&download.url);
    let began = Instant::now();
    tracing::info!("here <- download {shown}");
    let source = open(&url)
        .map_err(|error| Error::new(error.exit, format!("cannot fetch {shown}: {}", error.message)))?;
    let mut file = File::create(partial).on("write", partial)?;
    let downloading = meter::begin(format!("Downloading {shown}"), None);
    let (bytes, interruption) = receive(source, &mut file).on("write", partial)?;
    drop(downloading);
    let _checking = meter::begin(format!("Checking {shown}"), Some(bytes));
    tracing::info!("here -> download: {bytes} bytes after {:.3} s", began.elapsed().as_secs_f64());
    let found = Digest::of_file(partial).on("read", partial)?;
    if found == download.sha256 {
        return Ok(());
    }
    let digests = format!("\n  expected sha256 {}\n  received sha256 {found}", download.sha256);
    Err(match interruption {
        Some(cause) => Error::unavailable(format!(
            "the download of {shown} was cut off after {bytes} bytes ({cause}){digests}"
        ))
        .help("nothing of it was kept; try again"),
        None => Error::input(format!(
            "the {bytes} bytes from {shown} are not the file that the study names{digests}"
        ))
        .help("nothing of it was kept; if the file is meant to have changed, put its new digest in `sha256`"),
    })
}

fn open(url: &Url) -> Result<Box<dyn Read + Send>> {
    if let ("file", Ok(path)) = (url.scheme(), url.to_file_path()) {
        return Ok(Box::new(File::open(path).map_err(|cause| Error::input(cause.to_string()))?));
    }
    if let Some(through_proxy) = curl::open_if_proxied(url) {
        return through_proxy;
    }
    // The system's certificates include those that a site adds for its proxy.
    let tls =
        TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(RootCerts::PlatformVerifier).build();
    let config = ureq::Agent::config_builder()
        .tls_config(tls)
        .user_agent(concat!("scalerun/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(PATIENCE))
        .timeout_recv_response(Some(PATIENCE));
    match config.build().new_agent().get(url.as_str()).call() {
        Ok(response) => Ok(Box::new(response.into_body().into_reader())),
        Err(ureq::Error::StatusCode(status)) => Err(refusal(status)),
        Err(cause) => Err(Error::unavailable(cause.to_string())),
    }
}

/// Only a status that another try could change is the server's fault.
pub(super) fn refusal(status: u16) -> Error {
    let message = format!("the server answered with status {status}");
    if matches!(status, 400..=407 | 410) { Error::input(message) } else { Error::unavailable(message) }
}

/// Returns the bytes that came, and why no more did if the source failed. An error is a fault of the disk.
///
/// The reading has a thread of its own, since ureq can limit only the time of the whole body and not a silence.
fn receive(mut source: Box<dyn Read + Send>, file: &mut File) -> io::Result<(u64, Option<String>)> {
    let (sender, chunks) = mpsc::sync_channel(16);
    std::thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while sender.send(source.read(&mut buffer).map(|length| buffer[..length].to_vec())).is_ok() {}
    })?;
    let mut bytes = 0;
    loop {
        match chunks.recv_timeout(PATIENCE) {
            Ok(Ok(chunk)) if chunk.is_empty() => return Ok((bytes, None)),
            Ok(Ok(chunk)) => {
                file.write_all(&chunk)?;
                bytes += chunk.len() as u64;
                meter::advance(chunk.len() as u64);
            }
            Ok(Err(cause)) => return Ok((bytes, Some(cause.to_string()))),
            Err(_) => return Ok((bytes, Some("the server fell silent".to_owned()))),
        }
    }
}
