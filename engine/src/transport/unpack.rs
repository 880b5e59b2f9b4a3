//! Unpacking the outputs that a site sent. Its archive is not trusted: nothing lands outside the steps'
//! folders, nothing is written through a link, and no link leads out of its own step's folder.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use crate::error::{Error, OnDisk, Result};
use crate::model::step::StepKind;
use crate::spec::steps::stays_inside;

/// A step's folder is `runs/BATCH/STEP`.
const STEP_DEPTH: usize = 3;

/// `root` is the campaign's folder on the site, and `into` the one here.
pub fn unpack(archive: &Path, root: &Path, into: &Path) -> Result<()> {
    let mut reader = tar::Archive::new(BufReader::new(File::open(archive).on("read", archive)?));
    for entry in reader.entries().on("read", archive)? {
        let mut entry = entry.on("read", archive)?;
        let path: PathBuf = entry.path().on("read", archive)?.components().collect();
        if !stays_inside(&path.to_string_lossy()) {
            return Err(Error::unavailable(format!(
                "refusing an archive that would write outside the campaign: {}",
                path.display()
            )));
        }
        let is_output = StepKind::ALL.iter().any(|kind| path.starts_with(kind.folder()));
        let mut above = path.ancestors().skip(1).filter(|folder| folder.iter().count() > STEP_DEPTH);
        if !is_output || above.any(|folder| into.join(folder).is_symlink()) {
            continue;
        }
        let (kind, here) = (entry.header().entry_type(), into.join(&path));
        if kind.is_dir() {
            fs::create_dir_all(&here).on("create", &here)?;
        } else if kind.is_file() {
            write(&mut entry, &here).on("write", &here)?;
        } else if kind.is_symlink()
            && let Some(written) = entry.link_name().on("read", archive)?
            && let Some(target) = target_in_step(&path, &written, root)
        {
            link(&target, &here).on("create", &here)?;
        }
    }
    Ok(())
}

/// The file is made anew, so that it follows this machine's umask and no link in its place is followed.
fn write(entry: &mut tar::Entry<'_, impl io::Read>, path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let _ = fs::remove_file(path);
    let mode = super::files::for_everyone(entry.header().mode()?);
    let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
    if io::copy(entry, &mut file)? != entry.size() {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    let modified =
        entry.header().mtime().ok().and_then(|seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds)));
    modified.map_or(Ok(()), |time| file.set_modified(time))
}

/// The way from the link to its target, if that lies in the same step's folder.
fn target_in_step(link: &Path, written: &Path, root: &Path) -> Option<PathBuf> {
    let depth = link.iter().count().checked_sub(STEP_DEPTH + 1)?;
    let step: PathBuf = link.iter().take(STEP_DEPTH).collect();
    let target: PathBuf = match written.strip_prefix(root.join(step)) {
        Ok(below) => std::iter::repeat_n(Component::ParentDir, depth).chain(below.components()).collect(),
        Err(_) => written.to_owned(),
    };
    let parts = || target.components().filter(|part| *part != Component::CurDir);
    let climbs = parts().take_while(|part| *part == Component::ParentDir).count();
    // After a name, which may be another link, `..` could lead anywhere.
    let descends = parts().skip(climbs).all(|part| matches!(part, Component::Normal(_)));
    (climbs <= depth && descends).then(|| if target.as_os_str().is_empty() { ".".into() } else { target })
}

fn link(target: &Path, path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match std::os::unix::fs::symlink(target, path) {
        // `fetch` brings a folder a second time.
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(()),
        made => made,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use tar::EntryType::{Directory, Link, Regular, Symlink};

    use super::*;
    use crate::testing::{file, seeded};

    /// Each entry is a kind, a path and a link's target.
    fn unpacked(entries: &[(tar::EntryType, String, String)], into: &Path) -> Result<()> {
        let mut archive = tar::Builder::new(Vec::new());
        for (kind, path, target) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.set_link_name_literal(target).unwrap();
            header.set_entry_type(*kind);
            header.set_mode(0o644);
            header.set_size(0);
            header.set_cksum();
            archive.append(&header, io::empty()).unwrap();
        }
        unpack(file(archive.into_inner().unwrap()).path(), Path::new("/far"), into)
    }

    fn everything(folder: &Path) -> Vec<PathBuf> {
        let walk = ignore::WalkBuilder::new(folder).standard_filters(false).build();
        walk.skip(1).map(|found| found.unwrap().into_path()).collect()
    }

    #[test]
    fn a_link_comes_back_if_it_stays_in_its_steps_folder() {
        let cases = [
            ("../out.1", Some("../out.1")),
            ("./out.1", Some("./out.1")),
            ("/far/runs/b/0/out.1", Some("../out.1")),
            ("../../1/out.1", None),
            ("other/../..", None),
            ("/far/files/input", None),
        ];
        for (written, expected) in cases {
            let (into, path) = (tempfile::tempdir().unwrap(), "runs/b/0/sub/latest");
            let entry = (Symlink, path.to_owned(), written.to_owned());
            unpacked(&[entry.clone(), entry], into.path()).unwrap();
            assert_eq!(into.path().join(path).read_link().ok(), expected.map(PathBuf::from), "{written}");
        }
    }

    #[test]
    fn nothing_is_made_through_a_link() {
        let into = tempfile::tempdir().unwrap();
        let entries = [("runs/b/0/sub/top", ".."), ("runs/b/0/sub/top/out", "../..")];
        unpacked(&entries.map(|(path, target)| (Symlink, path.into(), target.into())), into.path()).unwrap();
        let step = into.path().join("runs/b/0");
        assert_eq!(everything(&step), [step.join("sub"), step.join("sub/top")]);
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn nothing_lands_or_leads_outside(entries in prop::collection::vec(
            (
                prop::sample::select(vec![Directory, Regular, Symlink, Symlink, Symlink, Link]),
                r"runs/b/0(/[al]){1,3}|runs/b/0(/[al]){1,3}|(runs|files|runs/b|runs/\.\./\.\.)/[0al]",
                r"(/far/runs/b/0/)?(\.\./){0,2}([al]|\.\.?)(/\.\.)?",
            ),
            1..12,
        )) {
            let top = tempfile::tempdir().unwrap();
            let into = top.path().canonicalize().unwrap().join("x/y/campaign");
            fs::create_dir_all(&into).unwrap();
            // One by one, since a refusal would end the archive.
            entries.into_iter().for_each(|entry| drop(unpacked(&[entry], &into)));
            for path in everything(&top.path().canonicalize().unwrap()) {
                prop_assert!(path.starts_with(into.join("runs")) || into.starts_with(&path), "{:?}", path);
                if let Some(target) = path.canonicalize().ok().filter(|_| path.is_symlink()) {
                    prop_assert!(target.starts_with(into.join("runs/b/0")), "{:?} leads to {:?}", path, target);
                }
            }
        }
    }
}
