//! `archive = true`: the run folders of an ended job become one tar file, for quotas on files.

use std::collections::BTreeMap;

use crate::campaign::Campaign;
use crate::campaign::access::Writable;
use crate::disk;
use crate::error::Result;
use crate::model::ledger::{Attempt, AttemptId, TaskId};
use crate::model::step::StepKind;
use crate::readings::outputs;
use crate::store::archive::{pack, path};
use crate::transport::files;

impl Writable<'_> {
    /// Packs every ended job whose output has been read.
    pub async fn archive(&self) -> Result<()> {
        if !self.plan.study.site.archive {
            return Ok(());
        }
        let batches = self.ledger.batches.values().filter(|batch| batch.kind == StepKind::Run);
        let closed = batches.flat_map(|batch| {
            (0..).zip(&batch.tasks).filter(|(_, task)| task.closed).map(|(task, _)| (batch.number, task))
        });
        for task in closed {
            let batch = &self.ledger.batches[&task.0];
            let is_read = |attempt: &Attempt| attempt.superseded || !attempt.standing(None).0.is_live();
            let target = self.dir.join(path(batch, task.1));
            // This mark tells folders that a killed process has yet to remove from those that the user has unpacked.
            let unfinished = target.with_extension("packing");
            if target.exists() && !unfinished.exists()
                || self.ledger.of_task(task).next().is_none()
                || !self.ledger.of_task(task).all(is_read)
            {
                continue;
            }
            self.archive_on_site(task).await?;
            if !target.exists() {
                disk::write(&unfinished, &[])?;
                let present = self.paths_of(task).filter(|path| self.dir.join(path).exists());
                pack(&self.dir, &Vec::from_iter(present), &target)?;
            }
            // What cannot be removed is only a second copy.
            let _ = disk::take_away(&Vec::from_iter(self.paths_of(task).map(|path| self.dir.join(path))));
            disk::take_away(&[unfinished])?;
        }
        Ok(())
    }

    fn paths_of(&self, task: TaskId) -> impl Iterator<Item = String> {
        self.ledger.of_task(task).flat_map(|attempt| outputs::paths(&self.ledger.dir(attempt.id)))
    }

    async fn archive_on_site(&self, task: TaskId) -> Result<()> {
        let batch = &self.ledger.batches[&task.0];
        let Some(root) = &batch.workplace else { return Ok(()) };
        files::archive(&self.site, root, &path(batch, task.1), &Vec::from_iter(self.paths_of(task))).await
    }
}

impl Campaign {
    /// Puts archived folders back on the site, so that they can be fetched.
    pub async fn unarchive_on_site(&self, ids: &[AttemptId]) -> Result<()> {
        let mut members: BTreeMap<(&str, String), Vec<String>> = BTreeMap::new();
        for attempt in ids.iter().filter_map(|id| self.ledger.attempts.get(id)) {
            let batch = &self.ledger.batches[&attempt.id.batch];
            if let Some(root) = &batch.workplace
                && self.dir.join(path(batch, attempt.task)).exists()
            {
                members
                    .entry((root, path(batch, attempt.task)))
                    .or_default()
                    .extend(outputs::paths(&batch.step_dir(attempt.id.step)));
            }
        }
        for ((root, archive), paths) in &members {
            files::unarchive(&self.site, root, archive, paths).await?;
        }
        Ok(())
    }
}
