//! Moving files between the campaign's folder and a site's own folder, as tar through the transport.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

use super::{Script, Site};
use crate::error::{OnDisk, Result};
use crate::meter;

pub const DISK_FUNCTIONS: &str = include_str!("../../../templates/site/disk.sh");
pub const FUNCTIONS: &str = include_str!("../../../templates/site/files.sh");

/// A script that has the functions for files, and no calls yet.
pub fn library() -> Script {
    Script::new(&[DISK_FUNCTIONS, FUNCTIONS])
}

/// Adds a call of one of `FUNCTIONS`, with the `first` arguments and then the paths.
fn call(script: Script, function: &str, first: &[&str], paths: &[String]) -> Script {
    script.call(function, first.iter().copied().chain(paths.iter().map(String::as_str)))
}

fn script(function: &str, first: &[&str], paths: &[String]) -> Script {
    call(library(), function, first, paths)
}

/// `sweeps` also removes what killed processes left unfinished below `root`.
pub async fn remove(site: &Site, root: &str, paths: &[String], sweeps: bool) -> Result<()> {
    let first = if sweeps { script("sr_sweep", &[root], &[]) } else { library() };
    site.ask("remove files", &call(first, "sr_remove", &[root], paths)).await.map(drop)
}

/// Replaces `paths` below `root` by one tar file there.
pub async fn archive(site: &Site, root: &str, archive: &str, paths: &[String]) -> Result<()> {
    site.ask("archive run folders", &script("sr_archive", &[root, archive], paths)).await.map(drop)
}

/// Puts those of `paths` back that the archive has.
pub async fn unarchive(site: &Site, root: &str, archive: &str, paths: &[String]) -> Result<()> {
    site.run("unpack run folders", &script("sr_unarchive", &[root, archive], paths)).await.map(drop)
}

async fn lines<T: FromIterator<String>>(site: &Site, script: Script) -> Result<T> {
    Ok(site.ask("look for files", &script).await?.text().lines().map(str::to_owned).collect())
}

/// Those of `paths`, relative to `root`, that do not exist there.
pub async fn missing(site: &Site, root: &str, paths: &[String]) -> Result<HashSet<String>> {
    lines(site, script("sr_list_missing", &[root], paths)).await
}

/// Those of `folders`, relative to `root`, that are not whole there.
pub async fn broken(site: &Site, root: &str, folders: &[String]) -> Result<Vec<String>> {
    if folders.is_empty() {
        return Ok(Vec::new());
    }
    lines(site, script("sr_list_broken", &[root], folders)).await
}

/// The folders of the batches below `root` that have a job which is not done.
pub async fn unended_batches(site: &Site, root: &str) -> Result<HashSet<String>> {
    lines(site, script("sr_list_unended", &[root], &[])).await
}

/// A file in the campaign's folder that holds a transfer's tar, and goes when it is dropped.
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

/// Sends the campaign's `folders`, or files, to `root` and makes the `empty` ones there. Each appears whole or not at all.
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
    let parents: BTreeSet<&str> =
        empty.iter().filter_map(|folder| Some(folder.rsplit_once('/')?.0)).collect();
    let wanted: Vec<String> = folders.iter().cloned().chain(parents.into_iter().map(str::to_owned)).collect();
    let script = script("sr_receive", &[root, &length.to_string()], &wanted);
    let _sending = meter::begin(format!("Sending files to site {}", site.name), Some(length));
    site.transfer("store files", &script, Some(spool.path()), None).await
}

/// Brings `paths` back from `root`, less the files whose names match `left_behind`.
pub async fn download(site: &Site, root: &str, paths: &[String], left_behind: &[String]) -> Result<()> {
    let spool = spool(site)?;
    let script = call(script("sr_leave_behind", &[], left_behind), "sr_send_files", &[root], paths);
    let _fetching = meter::begin(format!("Fetching outputs from site {}", site.name), None);
    site.transfer("fetch outputs", &script, None, Some(spool.path())).await?;
    super::unpack::unpack(spool.path(), Path::new(root), &site.campaign_dir)
}
