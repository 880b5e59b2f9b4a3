//! Unpacking a downloaded source. Nothing in an archive can make this write outside the folder that it is given.

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Cursor, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use ignore::gitignore::Gitignore;

use super::walk::MAX_FILES;
use crate::error::{Error, OnDisk, Result};
use crate::scratch;

const ARCHIVE_ENDINGS: &str = ".tar .tar.gz .tgz .tar.bz2 .tbz .tbz2 .tar.xz .txz .tar.zst .tzst .zip";
/// These are zip files too, but programs want them whole.
const PACKAGE_ENDINGS: &str = ".whl .egg .jar .npz .pt .pth .xlsx .conda";
const TAR_HEADER_BYTES: u64 = 512;
/// An archive may unpack to so many times its own size, and always to `ALWAYS_ALLOWED_BYTES`. Sources shrink about tenfold.
const MAX_GROWTH: u64 = 100;
const ALWAYS_ALLOWED_BYTES: u64 = 1 << 30;

/// Counts what an archive unpacks to, before that is written.
#[derive(Clone, Copy)]
struct Allowance {
    limit: u64,
    spent: u64,
}

impl Allowance {
    fn spend(&mut self, bytes: u64) -> io::Result<()> {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent <= self.limit {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "it unpacks to more than {} bytes; the limit is 1 GiB or {MAX_GROWTH} times its own size, whichever is more",
            self.limit
        )))
    }
}

/// A decompressed tar has an allowance of its own, since its long names and attributes count as no file's size.
struct Limited(Box<dyn Read>, Allowance);

impl Read for Limited {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.spend(length as u64).map(|()| length)
    }
}

fn has_ending(name: &str, endings: &str) -> bool {
    endings.split(' ').any(|ending| name.to_lowercase().ends_with(ending))
}

pub fn names_an_archive(name: &str) -> bool {
    has_ending(name, ARCHIVE_ENDINGS)
}

/// Returns false, and leaves `into` empty, for a file that is no archive. An archive's one top folder is left out.
pub fn unpack(file: &Path, name: &str, into: &Path, excluded: &Gitignore) -> Result<bool> {
    let whole = into.join(".archive being unpacked");
    fs::create_dir(&whole).on("create", &whole)?;
    match extract(file, name, &whole) {
        Err(cause) if scratch::is_out_of_room(&cause) => Err(cause).on("write in", into),
        Err(cause) => Err(Error::input(format!("cannot unpack {name}: {cause}"))),
        Ok(false) if names_an_archive(name) => {
            Err(Error::input(format!("{name} is not a tar or zip archive"))
                .help("see whether the URL leads to a web page about the file"))
        }
        Ok(false) => fs::remove_dir(&whole).on("remove", &whole).map(|()| false),
        Ok(true) => {
            lift(&whole, into).and_then(|()| tidy(into, into, excluded)).on("write in", into).map(|()| true)
        }
    }
}

fn start_of(reader: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    reader.take(TAR_HEADER_BYTES).read_to_end(&mut start).map(|_| start)
}

/// The kind of archive is told by its first bytes, since many URLs do not end in a file's name.
fn extract(file: &Path, name: &str, into: &Path) -> io::Result<bool> {
    let packed = BufReader::new(File::open(file)?);
    let limit = file.metadata()?.len().saturating_mul(MAX_GROWTH).max(ALWAYS_ALLOWED_BYTES);
    let mut allowance = Allowance { limit, spent: 0 };
    let mut reader: Box<dyn Read> = match start_of(&mut File::open(file)?)?.as_slice() {
        [b'P', b'K', 3, 4, ..] if !has_ending(name, PACKAGE_ENDINGS) => {
            return extract_zip(packed, into, allowance).map(|()| true);
        }
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(packed)),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::read::MultiBzDecoder::new(packed)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(lzma_rust2::XzReader::new(packed, true)),
        // The second is a frame without data, with which pzstd begins.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(packed)?)
        }
        _ => Box::new(packed),
    };
    let start = start_of(&mut reader)?;
    // Automake still writes the oldest form of tar, which has no mark but its checksum.
    if tar::Archive::new(start.as_slice()).entries()?.raw(true).next().is_none_or(|first| first.is_err()) {
        return Ok(false);
    }
    let whole = Cursor::new(start).chain(Limited(reader, allowance));
    for (count, entry) in tar::Archive::new(whole).entries()?.enumerate() {
        let mut entry = entry?;
        let path = admit(&entry.path()?, count, into)?;
        allowance.spend(entry.size())?;
        match entry.header().entry_type() {
            // A folder's own mode could keep its files from being written.
            tar::EntryType::Directory => fs::create_dir_all(path)?,
            // A build's copy has a file of its own for each hard link.
            tar::EntryType::Link => {
                entry.unpack_in(into)?;
                allowance.spend(path.symlink_metadata()?.len())?;
            }
            _ => drop(entry.unpack_in(into)?),
        }
    }
    Ok(true)
}

fn extract_zip(packed: BufReader<File>, into: &Path, mut allowance: Allowance) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(packed)?;
    (0..archive.len()).try_for_each(|index| allowance.spend(archive.by_index_raw(index)?.size()))?;
    // One time for all, so that make regenerates nothing for the order of unpacking.
    let time = SystemTime::now() - Duration::from_secs(60);
    for count in 0..archive.len() {
        let mut entry = archive.by_index(count)?;
        let path = admit(Path::new(&*String::from_utf8_lossy(entry.name_raw())), count, into)?;
        fs::create_dir_all(if entry.is_dir() { &path } else { path.parent().unwrap_or(into) })?;
        // One byte more than the entry claims to have lets the reader reach its end, where it checks the sum.
        let most = entry.size() + 1;
        if entry.is_symlink() {
            std::os::unix::fs::symlink(io::read_to_string((&mut entry).take(most))?, &path)?;
        } else if !entry.is_dir() {
            let mut file = File::create_new(&path)?;
            if io::copy(&mut (&mut entry).take(most), &mut file)? == most {
                return Err(io::Error::other("a file in it is larger than it says"));
            }
            file.set_permissions(Permissions::from_mode(entry.unix_mode().unwrap_or(0) & 0o111 | 0o644))?;
            file.set_modified(time)?;
        }
    }
    Ok(())
}

/// Returns the path at which an entry belongs, or refuses it. `count` is how many came before it.
fn admit(name: &Path, count: usize, into: &Path) -> io::Result<PathBuf> {
    let is_plain = name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    if !is_plain || name.ancestors().skip(1).any(|above| into.join(above).is_symlink()) {
        return Err(io::Error::other(format!("it would write outside its folder, at `{}`", name.display())));
    }
    if count >= MAX_FILES {
        return Err(io::Error::other(format!("it holds more than {MAX_FILES} files")));
    }
    Ok(into.join(name))
}

fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// Moves what `whole` holds into `into`, or what its only folder holds.
fn lift(whole: &Path, into: &Path) -> io::Result<()> {
    // macOS adds these beside the folder that it packs.
    let is_litter = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name == "__MACOSX" || name.as_encoded_bytes().starts_with(b"._"))
    };
    let mut top = children(whole)?;
    top.retain(|path| !is_litter(path));
    if let [only] = top.as_slice()
        && only.symlink_metadata()?.is_dir()
    {
        top = children(only)?;
    }
    top.iter().try_for_each(|path| fs::rename(path, into.join(path.file_name().unwrap_or_default())))?;
    fs::remove_dir_all(whole)
}

/// Removes what `exclude` matches, and makes the other files read-only. No link is followed.
fn tidy(root: &Path, folder: &Path, excluded: &Gitignore) -> io::Result<()> {
    for path in children(folder)? {
        let kind = path.symlink_metadata()?.file_type();
        let is_excluded =
            excluded.matched(path.strip_prefix(root).unwrap_or(&path), kind.is_dir()).is_ignore();
        match (is_excluded, kind.is_dir()) {
            (true, true) => fs::remove_dir_all(&path)?,
            (true, false) => fs::remove_file(&path)?,
            (false, true) => tidy(root, &path, excluded)?,
            (false, false) if kind.is_file() => make_read_only(&path)?,
            (false, false) => {}
        }
    }
    Ok(())
}

/// Whoever may enter the folder may then read the file, and run it if its owner could.
pub fn make_read_only(file: &Path) -> io::Result<()> {
    let is_executable = file.metadata()?.permissions().mode() & 0o100 != 0;
    fs::set_permissions(file, Permissions::from_mode(if is_executable { 0o555 } else { 0o444 }))
}
