//! Reading what jobs wrote, and leaving them the marks that they look for. One round trip each.

use std::fmt::Write;

use super::Site;
use crate::error::{Error, Result};
use crate::model::ledger::Batch;
use crate::shell::quote;

const FUNCTIONS: &str = include_str!("../../../templates/site/records.sh");

pub struct Wanted<'a> {
    pub batch: &'a Batch,
    pub file: String,
    /// `None` asks for the file's end.
    pub offset: Option<u64>,
}

/// The files' contents, in the order asked and read. A file that does not exist is empty.
pub async fn read(site: &Site, wanted: &[Wanted<'_>]) -> Result<Vec<Vec<u8>>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let separator = format!("next-{:032x}", rand::random::<u128>());
    let mut script = format!("set -e\nsr_separator={separator}\n{FUNCTIONS}");
    for Wanted { batch, file, offset } in wanted {
        let folder = site.batch_folder(batch);
        let _ = match offset {
            Some(offset) => writeln!(script, "sr_send {folder} {file} {offset}"),
            None => writeln!(script, "sr_send_end {folder} {file}"),
        };
    }
    let reply = site.ask("read the jobs' records", &script).await?;
    let garbled = || Error::transient(format!("site {} sent garbled records", site.name));
    let separator = regex::bytes::Regex::new(&format!("\n{separator}\n")).map_err(|_| garbled())?;
    let files: Vec<Vec<u8>> = separator.split(&reply.stdout).skip(1).map(<[u8]>::to_vec).collect();
    if files.len() == wanted.len() { Ok(files) } else { Err(garbled()) }
}

#[derive(Default)]
pub struct Marks(String);

impl Marks {
    pub fn fence(&mut self, site: &Site, batch: &Batch, task: u32) {
        let _ = writeln!(self.0, "sr_fence {} {task}", site.batch_folder(batch));
    }

    pub fn stop(&mut self, site: &Site, batch: &Batch, task: u32) {
        let _ = writeln!(self.0, "[[ ! -d {0} ]] || : >{0}/stop.{task}", site.batch_folder(batch));
    }

    pub fn drop_step(&mut self, site: &Site, batch: &Batch, step: u32) {
        let dir = format!("{}/{}", site.root(batch.workplace.as_deref()), batch.step_dir(step));
        let _ = writeln!(self.0, "sr_drop {} {step} {}", site.batch_folder(batch), quote(&dir));
    }

    pub async fn leave(self, site: &Site) -> Result<()> {
        if !self.0.is_empty() {
            site.ask("write to the jobs' folders", &format!("set -e\n{FUNCTIONS}{}", self.0)).await?;
        }
        Ok(())
    }
}
