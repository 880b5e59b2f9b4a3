//! Reading what jobs wrote, and leaving them the marks that they look for. Each takes one round trip.

use super::{Script, Site};
use crate::error::{Error, Result};
use crate::job::journal;
use crate::model::ledger::Batch;

const FUNCTIONS: &str = include_str!("../../../templates/site/records.sh");

pub struct Wanted<'a> {
    pub batch: &'a Batch,
    pub file: String,
    /// Where to read from. `None` asks for the file's last 16 KiB.
    pub offset: Option<u64>,
}

/// The files' contents, in the order asked and read. A file that does not exist is empty.
pub async fn read(site: &Site, wanted: &[Wanted<'_>]) -> Result<Vec<Vec<u8>>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let separator = format!("next-{:032x}", rand::random::<u128>());
    let mut script = Script::new(&[FUNCTIONS])
        .with_reply_filter(journal::without_secrets)
        .call("sr_separate_with", [&separator]);
    for Wanted { batch, file, offset } in wanted {
        let folder = site.batch_folder(batch);
        match offset {
            Some(offset) => script.add("sr_send", [&folder, file, &offset.to_string()]),
            None => script.add("sr_send_end", [&folder, file]),
        }
    }
    let reply = site.ask("read the jobs' records", &script).await?;
    let garbled = || Error::transient(format!("site {} sent garbled records", site.name));
    let separator = regex::bytes::Regex::new(&format!("\n{separator}\n")).map_err(|_| garbled())?;
    let files: Vec<Vec<u8>> = separator.split(&reply.stdout).skip(1).map(<[u8]>::to_vec).collect();
    if files.len() == wanted.len() { Ok(files) } else { Err(garbled()) }
}

/// The marks to leave in the jobs' folders, gathered so that they take one round trip.
pub struct Marks<'a> {
    site: &'a Site,
    script: Script,
}

impl<'a> Marks<'a> {
    pub fn new(site: &'a Site) -> Self {
        Self { site, script: Script::new(&[FUNCTIONS]) }
    }

    pub fn fence(&mut self, batch: &Batch, tasks: &[u32]) {
        const AT_ONCE: usize = 100;
        for some in tasks.chunks(AT_ONCE) {
            let words = [self.site.batch_folder(batch)].into_iter().chain(some.iter().map(u32::to_string));
            self.script.add("sr_fence", words);
        }
    }

    pub fn stop(&mut self, batch: &Batch, task: u32) {
        self.script.add("sr_stop", [self.site.batch_folder(batch), task.to_string()]);
    }

    pub fn drop_step(&mut self, batch: &Batch, step: u32) {
        let dir = format!("{}/{}", self.site.root(batch.workplace.as_deref()), batch.step_dir(step));
        self.script.add("sr_drop", [self.site.batch_folder(batch), step.to_string(), dir]);
    }

    pub async fn leave(self) -> Result<()> {
        if self.script.has_calls() {
            self.site.ask("write to the jobs' folders", &self.script).await?;
        }
        Ok(())
    }
}
