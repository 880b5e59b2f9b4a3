//! The digests of large files, kept in the user's cache folder so that a file is read only once.
//!
//! A file is known by its path, inode, size, modification time and change time. No program can put the last of these
//! back, so an edit that keeps the size and the modification time is still seen. The cache only saves time: if it
//! cannot be read or written, files are hashed.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use crate::meter;
use crate::model::digest::Digest;

/// Smaller files are always read. templates/site/fingerprint.sh has the same number.
pub(super) const MIN_LARGE_BYTES: u64 = 1 << 20;
/// The cache starts afresh beyond this size, which holds 60,000 files.
const MAX_CACHE_BYTES: u64 = 8 << 20;

/// The digest of each file's contents, by the digest of its state. A line of the cache is one such pair.
static KNOWN: LazyLock<Mutex<HashMap<Digest, Digest>>> = LazyLock::new(|| {
    let text = cache().and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
    let pair = |line: &str| {
        let (state, digest) = line.split_once(' ')?;
        Some((state.parse().ok()?, digest.parse().ok()?))
    };
    Mutex::new(text.lines().filter_map(pair).collect())
});

fn cache() -> Option<PathBuf> {
    Some(crate::user_folders::cache()?.join("digests"))
}

pub(super) fn recall(state: &str) -> Option<Digest> {
    KNOWN.lock().ok()?.get(&Digest::of(state)).copied()
}

pub(super) fn remember(state: &str, digest: Digest) {
    let state = Digest::of(state);
    if let Ok(mut known) = KNOWN.lock() {
        known.insert(state, digest);
    }
    let append = |path: PathBuf| {
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        let mut file = File::options().create(true).append(true).open(&path)?;
        if file.metadata()?.len() > MAX_CACHE_BYTES {
            file.set_len(0)?;
        }
        file.write_all(format!("{state} {digest}\n").as_bytes())
    };
    drop(cache().map(append));
}

/// The digest of a file on this machine, which is read only if it is small or not remembered.
pub fn digest(path: &Path) -> io::Result<Digest> {
    let before = fs::metadata(path)?;
    if before.len() < MIN_LARGE_BYTES {
        return Digest::of_file(path);
    }
    let state_before = state(path, &before);
    if let Some(digest) = recall(&state_before) {
        meter::advance(before.len());
        return Ok(digest);
    }
    let is_dependable = keeps_change_times(path) && await_next_tick(&before);
    let digest = Digest::of_file(path)?;
    if is_dependable && state(path, &fs::metadata(path)?) == state_before {
        remember(&state_before, digest);
    }
    Ok(digest)
}

fn state(path: &Path, file: &Metadata) -> String {
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    format!("{:?} {} {} {times:?}", std::path::absolute(path).unwrap_or_default(), file.ino(), file.len())
}

/// An edit within the same tick of the file system's clock would leave the change time as it is. Returns false for
/// a time in the future, where there is no telling.
fn await_next_tick(file: &Metadata) -> bool {
    let tick = Duration::from_millis(if file.ctime_nsec() == 0 { 2000 } else { 50 });
    let changed = UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
    changed.elapsed().map(|age| std::thread::sleep(tick.saturating_sub(age))).is_ok()
}

/// FUSE, FAT, exFAT and SMB mounts may report the modification time as the change time.
#[cfg(target_os = "linux")]
fn keeps_change_times(path: &Path) -> bool {
    const WITHOUT: [u32; 6] = [0x6573_5546, 0x4d44, 0x2011_bab0, 0x517b, 0xfe53_4d42, 0xff53_4d42];
    rustix::fs::statfs(path).is_ok_and(|system| !WITHOUT.contains(&(system.f_type as u32)))
}

#[cfg(target_os = "macos")]
fn keeps_change_times(path: &Path) -> bool {
    let name = |system: rustix::fs::StatFs| system.f_fstypename.map(|byte| byte as u8);
    rustix::fs::statfs(path).is_ok_and(|system| name(system).starts_with(b"apfs"))
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn keeps_change_times(_: &Path) -> bool {
    false
}
