//! No copy is more readable than its original.
//!
//! What is private spreads from a copy into builds, scripts, logs and the database. So the rule is kept in one place:
//! the folder that holds all of them is closed to whoever may not read every original.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::error::{Error, OnDisk, Result};
use crate::model::files::{Bundle, Content, Origin, Pin, Pins};
use crate::transport::{Script, Site, files};
use crate::user_folders;

const GROUP: u32 = 0o070;
const OTHERS: u32 = 0o007;

/// The bits of a mode for those who may not read a file or pass a folder. `group` is that of the copy.
fn shut_out_by(gate: &Metadata, group: u32) -> u32 {
    let right = if gate.is_dir() { 0o1 } else { 0o4 };
    let admits_others = gate.mode() & right != 0;
    let admits_group = if gate.gid() == group { gate.mode() & (right << 3) != 0 } else { admits_others };
    (if admits_others { 0 } else { OTHERS }) | (if admits_group { 0 } else { GROUP })
}

/// The files that a bundle is copied from, as far as this process knows them.
pub fn originals(bundle: &Bundle) -> impl Iterator<Item = PathBuf> {
    let download = bundle.fetch.as_ref().and_then(|fetch| url::Url::parse(&fetch.download.url).ok());
    let download = download.filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok());
    let files = bundle.entries.iter().filter_map(|entry| match &entry.origin {
        Origin::Path(path) if !matches!(entry.content, Content::Link(_)) => Some(path.clone()),
        _ => None,
    });
    files.chain(download)
}

/// Closes `folder`, which is made if need be, to those who may not read one of the `originals`.
/// Returns the last file or folder for whose sake it did so.
pub fn close_like(folder: &Path, originals: impl IntoIterator<Item = PathBuf>) -> Result<Option<PathBuf>> {
    let real = fs::create_dir_all(folder).and_then(|()| folder.canonicalize()).on("create", folder)?;
    let own = real.metadata().on("read", folder)?;
    // Home folders are mostly closed, which says nothing about a list of sites that is used in a group's folder.
    let config = user_folders::config().and_then(|config| config.canonicalize().ok()).unwrap_or_default();
    let mut mode = own.mode() & 0o7777;
    let mut cause = None;
    let mut seen = HashSet::new();
    for original in originals.into_iter().filter_map(|original| original.canonicalize().ok()) {
        let is_setting = config.is_absolute() && original.starts_with(&config);
        // A folder above both the original and the copy guards both alike.
        let counts = |gate: &&Path| !(real.starts_with(gate) || is_setting && config.starts_with(gate));
        for gate in original.ancestors().take_while(counts).take_while(|gate| seen.insert(gate.to_path_buf()))
        {
            let shut_out = gate.metadata().map_or(0, |gate| shut_out_by(&gate, own.gid()));
            if mode & shut_out != 0 {
                mode &= !shut_out;
                cause = Some(gate.to_owned());
            }
        }
    }
    let Some(private) = &cause else { return Ok(None) };
    fs::set_permissions(&real, Permissions::from_mode(mode)).map_err(|why| {
        let (private, folder) = (private.display(), folder.display());
        Error::input(format!("{private} is private, and {folder} cannot be made so: {why}"))
            .help("let the others read it, or use a folder of your own")
    })?;
    Ok(cause)
}

/// Closes the campaign's folder on a site to those who cannot enter its folder here.
pub async fn close_workplace(site: &Site, root: &str) -> Result<()> {
    if site.transport.is_local() {
        return close_like(Path::new(root), [site.campaign_dir.clone()]).map(drop);
    }
    let group = site.campaign_dir.metadata().on("read", &site.campaign_dir)?.gid();
    let gates = site.campaign_dir.ancestors().filter_map(|gate| gate.metadata().ok());
    let function = match gates.fold(0, |shut_out, gate| shut_out | shut_out_by(&gate, group)) {
        0 => return Ok(()),
        OTHERS => "sr_close_to_strangers",
        _ => "sr_close_to_all",
    };
    site.ask("close the campaign's folder", &files::library().call(function, [root])).await.map(drop)
}

/// Closes both of a campaign's folders like the originals that are on the site. Runs may copy or print those.
pub async fn close_like_remote(site: &Site, pins: &Pins, root: &str) -> Result<()> {
    let mut script = files::library();
    let inputs = pins.0.values().flat_map(Pin::inputs).map(|input| &input.files);
    inputs
        .chain(pins.kept())
        .filter(|files| files.on_site)
        .for_each(|files| close_like_on_site(&mut script, root, files));
    if !script.has_calls() {
        return Ok(());
    }
    let reply = site.ask("close the campaign's folder", &script).await?;
    let shut_out =
        [('g', GROUP), ('o', OTHERS)].into_iter().filter(|(letter, _)| reply.text().contains(*letter));
    let dir = &site.campaign_dir;
    let mode = dir.metadata().on("read", dir)?.mode() & 0o7777;
    match shut_out.fold(mode, |mode, (_, bits)| mode & !bits) {
        closed if closed != mode => fs::set_permissions(dir, Permissions::from_mode(closed)).on("close", dir),
        _ => Ok(()),
    }
}

/// Adds the calls that close `root` like the originals of a bundle, which are on the site too.
pub(super) fn close_like_on_site(script: &mut Script, root: &str, bundle: &Bundle) {
    const PATHS_AT_ONCE: usize = 500;
    let originals = Vec::from_iter(originals(bundle));
    let gates = originals.iter().flat_map(|original| original.ancestors());
    let gates = BTreeSet::from_iter(gates.filter(|gate| !Path::new(root).starts_with(gate)));
    for some in Vec::from_iter(gates).chunks(PATHS_AT_ONCE) {
        let paths = some.iter().map(|gate| gate.to_string_lossy());
        script.add("sr_close_like", [root.into()].into_iter().chain(paths));
    }
}
