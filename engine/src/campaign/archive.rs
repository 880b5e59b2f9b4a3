//! `archive = true`: the run folders of an ended job become one tar file, for quotas on files.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{BufWriter, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::Campaign;
use crate::error::{OnDisk, Result};
use crate::model::ledger::{Attempt, AttemptId, Batch, TaskId};
use crate::readings::outputs::{self, Outputs};
use crate::scratch;
use crate::shell::{self, quote};

/// For each archive that has been opened, the bytes that hold each step's folder.
#[derive(Default)]
pub struct Indexes(std::cell::RefCell<HashMap<PathBuf, HashMap<PathBuf, Range<u64>>>>);

/// Relative to the campaign's folder, here and on the site.
pub fn path(batch: &Batch, task: u32) -> String {
    format!("{}/job-{task}.tar", batch.steps_folder())
}

impl Campaign {
    /// Packs every ended job whose output has been read.
    pub async fn archive(&self) -> Result<()> {
        let batches = self
            .ledger
            .batches
            .values()
            .filter(|batch| self.plan.study.site.archive && self.is_writable() && !batch.of_builds);
        let closed = batches.flat_map(|batch| {
            (0..).zip(&batch.tasks).filter(|(_, task)| task.closed).map(|(task, _)| (batch.number, task))
        });
        for task in closed {
            let batch = &self.ledger.batches[&task.0];
            let is_read = |attempt: &Attempt| attempt.superseded || !attempt.standing(None).0.is_live();
            let target = self.dir.join(path(batch, task.1));
            if !target.exists()
                && self.ledger.of_task(task).next().is_some()
                && self.ledger.of_task(task).all(is_read)
            {
                self.archive_on_site(task).await?;
                let paths: Vec<String> =
                    self.paths_of(task).filter(|path| self.dir.join(path).exists()).collect();
                pack(&self.dir, &paths, &target).on("write", &target)?;
                // What cannot be removed is only a second copy.
                paths
                    .iter()
                    .map(|path| self.dir.join(path))
                    .for_each(|path| drop(fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path))));
            }
        }
        Ok(())
    }

    fn paths_of(&self, task: TaskId) -> impl Iterator<Item = String> {
        self.ledger.of_task(task).flat_map(|attempt| outputs::paths(&self.ledger.dir(attempt.id)))
    }

    async fn archive_on_site(&self, task: TaskId) -> Result<()> {
        let batch = &self.ledger.batches[&task.0];
        let Some(root) = &batch.workplace else { return Ok(()) };
        let (root, archive, paths) = (quote(root), path(batch, task.1), shell::words(self.paths_of(task)));
        let script = format!(
            "cd -- {root} 2>/dev/null && [[ -d {} && ! -e {archive} ]] || exit 0\nset -eo pipefail -- {paths}\n\
             printf '%s\\0' \"$@\" | TAR_OPTIONS= tar -cf {archive}.partial --ignore-failed-read --null -T -\nmv {archive}.partial {archive}\n\
             while (($#)); do rm -rf -- \"${{@:1:3000}}\"; shift $(($# < 3000 ? $# : 3000)); done",
            batch.steps_folder()
        );
        self.site.ask("archive run folders", &script).await.map(drop)
    }

    /// Puts archived folders back on the site, so that they can be fetched.
    pub async fn unarchive_on_site(&self, ids: &[AttemptId]) -> Result<()> {
        let mut members: BTreeMap<(&str, String), Vec<String>> = BTreeMap::new();
        for attempt in ids.iter().filter_map(|id| self.ledger.attempts.get(id)) {
            let batch = &self.ledger.batches[&attempt.id.batch];
            if let Some(root) =
                batch.workplace.as_deref().filter(|_| self.dir.join(path(batch, attempt.task)).exists())
            {
                members
                    .entry((root, path(batch, attempt.task)))
                    .or_default()
                    .extend(outputs::paths(&batch.step_dir(attempt.id.step)));
            }
        }
        // A step that never started has no logs, of which tar complains.
        let unpack = |((root, archive), paths): (&(&str, String), &Vec<String>)| {
            format!(
                "(cd -- {} && printf '%s\\0' {} | TAR_OPTIONS= tar -xf {archive} --null -T -)\n",
                quote(root),
                shell::words(paths)
            )
        };
        if !members.is_empty() {
            self.site.run(&members.iter().map(unpack).collect::<String>()).await?;
        }
        Ok(())
    }

    /// A step's output out of its job's archive, in a folder that lasts as long as the result.
    /// `None` if the archive is missing or damaged.
    pub fn unarchived(&self, attempt: &Attempt) -> Result<Option<Outputs>> {
        let archive = self.dir.join(path(&self.ledger.batches[&attempt.id.batch], attempt.task));
        if !archive.exists() {
            return Ok(None);
        }
        let mut file = File::open(&archive).on("read", &archive)?;
        let mut indexes = self.archives.0.borrow_mut();
        let dir = PathBuf::from(self.ledger.dir(attempt.id));
        let index = indexes.entry(archive).or_insert_with(|| index(&file).unwrap_or_default());
        let Some(bytes) = index.get(&dir) else { return Ok(None) };
        let (unpacked, is_whole) = scratch::fill(Some(&self.dir), |folder| {
            file.seek(SeekFrom::Start(bytes.start))?;
            match tar::Archive::new((&file).take(bytes.end - bytes.start)).unpack(folder) {
                Err(cause) if scratch::is_out_of_room(&cause) => Err(cause),
                outcome => Ok(outcome.is_ok()),
            }
        })?;
        let mut outputs = Outputs::of(unpacked.path().join(dir));
        outputs.unpacked = Some(unpacked);
        Ok(is_whole.then_some(outputs))
    }
}

fn pack(root: &Path, paths: &[String], target: &Path) -> std::io::Result<()> {
    let partial = target.with_extension("partial");
    fs::create_dir_all(target.parent().unwrap_or(root))?;
    let mut archive = tar::Builder::new(BufWriter::new(File::create(&partial)?));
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
    archive.into_inner()?.into_inner()?.sync_all()?;
    fs::rename(partial, target)
}

/// A step's entries follow one another, as `pack` wrote them.
fn index(file: &File) -> std::io::Result<HashMap<PathBuf, Range<u64>>> {
    let mut index: HashMap<PathBuf, Range<u64>> = HashMap::new();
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
