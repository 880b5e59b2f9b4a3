//! `cancel` leaves a request in the campaign's folder, and whoever holds the lease carries it out.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Campaign;
use crate::decide::ready::RunRequest;
use crate::error::{OnDisk, Result};
use crate::model::ledger::{Slot, Withdrawal};

const FOLDER: &str = "requests";

/// `None` asks for everything. The file is gone once the request is in the database.
pub fn request(dir: &Path, slots: Option<&HashSet<Slot>>) -> Result<PathBuf> {
    let folder = dir.join(FOLDER);
    let name = format!("cancel-{:016x}", rand::random::<u64>());
    let (partial, path) = (dir.join(format!(".{name}")), folder.join(name));
    std::fs::create_dir_all(&folder)
        .and_then(|()| std::fs::write(&partial, serde_json::json!(slots).to_string()))
        .on("write in", dir)?;
    std::fs::rename(&partial, &path).on("write", &path)?;
    Ok(path)
}

pub fn requests(dir: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(dir.join(FOLDER)).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

impl Campaign {
    pub async fn take_requests(&mut self, wishes: &mut RunRequest) -> Result<()> {
        for path in requests(&self.dir) {
            match serde_json::from_slice::<Option<HashSet<Slot>>>(&std::fs::read(&path).on("read", &path)?) {
                Ok(Some(slots)) => {
                    self.withdraw(Withdrawal::Cancel, |attempt| slots.contains(&attempt.slot)).await?;
                    wishes.declined.extend(slots);
                }
                Ok(None) => {
                    self.withdraw(Withdrawal::Cancel, |_| true).await?;
                    wishes.halted = Some("it was cancelled".to_owned());
                }
                Err(_) => {}
            }
            std::fs::remove_file(&path).on("remove", &path)?;
        }
        Ok(())
    }
}
