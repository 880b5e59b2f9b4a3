//! Taking turns at the database on a file system without locks, such as Lustre mounted with `noflock`.
//!
//! SQLite is then told to lock nothing, and every use of the database holds a lease of its own. SQLite's lock
//! folder would not do: it names no holder, so one that a killed process left would block the campaign for good.

use std::path::Path;
use std::time::{Instant, SystemTime};

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};

use super::PATIENCE;
use super::codes::{BUSY, IO_ERROR, PERMISSION};
use super::layout::{DATABASE_TURN, STUDY_COPY};
use super::lease::Lease;
use crate::error::{Error, Result};

/// Has SQLite read a file in `dir` that nobody locks. Where locks work, it gets as far as seeing no database there.
pub async fn has_locks(dir: &Path) -> bool {
    let options = SqliteConnectOptions::new().filename(dir.join(STUDY_COPY)).read_only(true);
    let read = async {
        let mut connection = options.busy_timeout(Default::default()).connect().await?;
        let read = sqlx::query("SELECT 1 FROM sqlite_schema").execute(&mut connection).await;
        connection.close().await.and(read)
    };
    !matches!(read.await.err().as_ref().and_then(super::primary_code), Some(BUSY | IO_ERROR | PERMISSION))
}

pub enum Turn {
    Held {
        _lease: Lease,
    },
    /// One who may not write in the folder, or finds no room there, can only see afterwards whether the database was left alone.
    Watched {
        modified: Option<SystemTime>,
    },
}

fn modified(database: &Path) -> Option<SystemTime> {
    database.metadata().and_then(|metadata| metadata.modified()).ok()
}

impl Turn {
    pub async fn take(database: &Path) -> Result<Self> {
        let (folder, began) = (database.with_file_name(DATABASE_TURN), Instant::now());
        let may_write = rustix::fs::access(database, rustix::fs::Access::WRITE_OK).is_ok();
        loop {
            match Lease::try_take_at(&folder, "database", false) {
                Ok(Ok(lease)) => return Ok(Self::Held { _lease: lease }),
                Ok(Err(holder)) if began.elapsed() > PATIENCE => {
                    let message =
                        format!("cannot use {}: {} is using it", database.display(), holder.process());
                    let help = format!("if that process is gone, remove {}", folder.display());
                    return Err(Error::unavailable(message).help(help));
                }
                Ok(Err(_)) => tokio::time::sleep(std::time::Duration::from_millis(5)).await,
                // Such a reader cannot mistake a writer's journal for a dead one's and play it back.
                Err(error) if !may_write || error.is_out_of_room => {
                    return Ok(Self::Watched { modified: modified(database) });
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub fn end(self, database: &Path) -> Result<()> {
        match self {
            Self::Watched { modified: before } if before != modified(database) => {
                Err(Error::unavailable(format!("{} changed while it was read", database.display()))
                    .help("try again"))
            }
            _ => Ok(()),
        }
    }
}
