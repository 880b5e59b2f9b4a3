//! Moving files between the campaign's folder and a site's own folder, as tar through the transport.

use std::fmt::Write as _;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

use super::{Exchange, Site};
use crate::error::{OnDisk, Result};
use crate::shell::{self, quote};

/// Those of `paths`, relative to `root`, that do not exist there.
pub async fn missing(site: &Site, root: &str, paths: &[String]) -> Result<Vec<String>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let script = format!(
        "for path in {}; do [[ -e {}/$path ]] || echo \"$path\"; done",
        shell::words(paths),
        quote(root)
    );
    Ok(site.ask("look for files", &script).await?.text().lines().map(str::to_owned).collect())
}

fn spool(site: &Site) -> Result<NamedTempFile> {
    // One name, so that what a killed process left behind is replaced rather than piled up.
    let name = ".transfer.tar";
    let _ = fs::remove_file(site.campaign_dir.join(name));
    tempfile::Builder::new()
        .prefix(name)
        .rand_bytes(0)
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(&site.campaign_dir)
        .on("write in", &site.campaign_dir)
}

/// Gives everyone the owner's rights, so that only the umask on the receiving side takes any away.
pub(super) fn for_everyone(mode: u32) -> u32 {
    (mode >> 6 & 0o7) * 0o111
}

fn append(archive: &mut tar::Builder<impl Write>, name: &Path, path: &Path) -> io::Result<()> {
    let (metadata, mut header) = (path.symlink_metadata()?, tar::Header::new_gnu());
    header.set_metadata(&metadata);
    header.set_mode(for_everyone(metadata.permissions().mode()));
    if metadata.is_symlink() {
        archive.append_link(&mut header, name, path.read_link()?)
    } else if metadata.is_file() {
        archive.append_data(&mut header, name, fs::File::open(path)?)
    } else {
        archive.append_data(&mut header, name, io::empty())
    }
}

/// Sends the campaign's `folders` to `root` and makes the `empty` ones there. Each appears whole or not at all.
pub async fn upload(site: &Site, root: &str, folders: &[String], empty: &[String]) -> Result<()> {
    let spool = spool(site)?;
    let pack = || {
        let mut archive = tar::Builder::new(BufWriter::new(spool.as_file()));
        for folder in folders {
            for found in
                ignore::WalkBuilder::new(site.campaign_dir.join(folder)).standard_filters(false).build()
            {
                let path = found.map_err(io::Error::other)?.into_path();
                append(
                    &mut archive,
                    path.strip_prefix(&site.campaign_dir).map_err(io::Error::other)?,
                    &path,
                )?;
            }
        }
        empty
            .iter()
            .try_for_each(|folder| append(&mut archive, Path::new(folder), &site.campaign_dir.join(".")))?;
        archive.into_inner()?.flush()
    };
    pack().on("write", spool.path())?;
    let length = spool.as_file().metadata().on("read", spool.path())?.len();
    let mut script =
        format!("set -eo pipefail\nunset TAR_OPTIONS\nmkdir -p -- {0}\ncd -- {0}\n", quote(root));
    let _ = writeln!(script, "arriving=arriving.{:08x}\nmkdir \"$arriving\"", rand::random::<u32>());
    script.push_str("trap 'rm -rf -- \"$arriving\"' EXIT\n");
    // Tar takes a stream that is cut between two files for a whole one, so the bytes are counted.
    script.push_str("cat >\"$arriving/tar\"\n");
    let _ = writeln!(
        script,
        "(($(wc -c <\"$arriving/tar\") == {length})) || {{ echo 'the upload was cut off' >&2; exit 1; }}"
    );
    script.push_str("tar -xf \"$arriving/tar\" --no-same-owner --no-same-permissions --warning=no-timestamp -C \"$arriving\"\n");
    let parents: std::collections::BTreeSet<&str> =
        empty.iter().filter_map(|folder| Some(folder.rsplit_once('/')?.0)).collect();
    for folder in folders.iter().map(String::as_str).chain(parents) {
        let top = folder.split('/').next().unwrap_or_default();
        let _ =
            writeln!(script, "mkdir -p {top}; [[ -d {folder} ]] || mv -T \"$arriving\"/{folder} {folder}");
    }
    site.demand("store files", Exchange { script: &script, input: Some(spool.path()), output: None })
        .await
        .map(drop)
}

/// Brings `paths` back from `root`, less the files whose names match `left_behind`.
pub async fn download(site: &Site, root: &str, paths: &[String], left_behind: &[String]) -> Result<()> {
    let spool = spool(site)?;
    let excludes = shell::words(left_behind.iter().map(|glob| format!("--exclude={glob}")));
    // Status 1 is for a file that changed while it was read, which the sizes in the records catch.
    let script = format!(
        "cd -- {} 2>/dev/null || exit 0\nunset TAR_OPTIONS\nprintf '%s\\0' {} | tar -cf - --ignore-failed-read --hard-dereference {excludes} --null -T - || (($? == 1))",
        quote(root),
        shell::words(paths)
    );
    site.demand("fetch outputs", Exchange { script: &script, input: None, output: Some(spool.path()) })
        .await?;
    super::unpack::unpack(spool.path(), Path::new(root), &site.campaign_dir)
}
