//! Finding a step's output in the campaign's folder, where `archive = true` may have packed it into its job's tar file.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::disk;
use crate::error::{OnDisk, Result};
use crate::model::ledger::{Attempt, AttemptId, Batch, Ledger};
use crate::readings::outputs::Outputs;
use crate::scratch;

/// For each step's folder in an archive, the bytes that hold it.
type Index = HashMap<PathBuf, Range<u64>>;

pub struct StepFiles {
    campaign_dir: PathBuf,
    /// An archive's index is made when it is first opened.
    indexes: RefCell<HashMap<PathBuf, Index>>,
}

/// A job's archive, relative to the campaign's folder here and on the site.
pub fn path(batch: &Batch, task: u32) -> String {
    format!("{}/job-{task}.tar", batch.steps_folder())
}

impl StepFiles {
    pub fn new(campaign_dir: &Path) -> Self {
        Self { campaign_dir: campaign_dir.to_owned(), indexes: RefCell::default() }
    }

    pub fn dir(&self, ledger: &Ledger, id: AttemptId) -> PathBuf {
        self.campaign_dir.join(ledger.dir(id))
    }

    /// Output that cannot be had now is taken to be absent, which is good enough for showing it.
    pub fn outputs(&self, ledger: &Ledger, id: AttemptId) -> Outputs {
        self.outputs_to_read(ledger, id).unwrap_or_else(|_| Outputs::of(self.dir(ledger, id)))
    }

    /// Fails if archived output cannot be had now, which says nothing about the run.
    pub fn outputs_to_read(&self, ledger: &Ledger, id: AttemptId) -> Result<Outputs> {
        // The archive comes first, since what lies beside it may be only a part that was fetched or not yet removed.
        let archived =
            ledger.attempts.get(&id).map(|attempt| self.unarchived(ledger, attempt)).transpose()?;
        Ok(archived.flatten().unwrap_or_else(|| Outputs::of(self.dir(ledger, id))))
    }

    /// A step's output out of its job's archive, in a folder that lasts as long as the result.
    /// `None` if the archive is missing or damaged.
    fn unarchived(&self, ledger: &Ledger, attempt: &Attempt) -> Result<Option<Outputs>> {
        let archive = self.campaign_dir.join(path(&ledger.batches[&attempt.id.batch], attempt.task));
        if !archive.exists() {
            return Ok(None);
        }
        let mut file = File::open(&archive).on("read", &archive)?;
        let mut indexes = self.indexes.borrow_mut();
        let dir = PathBuf::from(ledger.dir(attempt.id));
        let index = indexes.entry(archive.clone()).or_insert_with(|| index(&file).unwrap_or_default());
        let Some(bytes) = index.get(&dir) else { return Ok(None) };
        let unpacked = scratch::folder()?;
        file.seek(SeekFrom::Start(bytes.start)).on("read", &archive)?;
        let is_whole = match tar::Archive::new(file.take(bytes.end - bytes.start)).unpack(unpacked.path()) {
            Err(cause) if scratch::is_out_of_room(&cause) => return Err(scratch::unusable(cause.kind())),
            outcome => outcome.is_ok(),
        };
        let mut outputs = Outputs::of(unpacked.path().join(dir));
        outputs.unpacked = Some(unpacked);
        Ok(is_whole.then_some(outputs))
    }
}

/// Writes the `paths` below `root` into a new archive.
pub fn pack(root: &Path, paths: &[String], target: &Path) -> Result<()> {
    disk::put(target, |partial| write(root, paths, partial).on("write", target))
}

fn write(root: &Path, paths: &[String], file: &Path) -> std::io::Result<()> {
    let mut archive = tar::Builder::new(BufWriter::new(File::create(file)?));
    archive.follow_symlinks(false);
    archive.sparse(false);
    for (name, path) in paths.iter().map(|name| (name, root.join(name))) {
        if path.is_dir() {
            archive.append_dir_all(name, path)?
        } else {
            archive.append_path_with_name(path, name)?
        }
    }
    // The folders go next, so the archive must be on the disk by then.
    archive.into_inner()?.into_inner()?.sync_all()
}

/// A step's entries follow one another, as `pack` wrote them.
fn index(file: &File) -> std::io::Result<Index> {
    let mut index = Index::new();
    let mut start = 0;
    for entry in tar::Archive::new(file).entries_with_seek()? {
        let entry = entry?;
        let end = entry.raw_file_position() + entry.size().next_multiple_of(512);
        let dir = entry.path()?.components().take(3).collect::<PathBuf>().with_extension("");
        index.entry(dir).or_insert(start..end).end = end;
        start = end;
    }
    Ok(index)
}
