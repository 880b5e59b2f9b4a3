//! A campaign's SQLite database. Rows are JSON documents under the keys that they are looked up by.

pub mod archive;
pub mod imported;
pub mod inherited;
pub mod layout;
pub mod lease;
pub mod manifest;
mod rebuild;
mod rows;
pub mod study;
mod turns;
mod uses;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::TryStreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqlSafeStr};
use tokio::sync::Mutex;

use crate::error::{Error, OnDisk, Result};
use crate::model::digest::Digest;
use crate::model::ledger::{AttemptId, Change, Ledger, TaskId};
use crate::model::measure::{Reading, Vocabulary};
use crate::model::outline::Outline;
use crate::model::records::{JobRecord, Record};
use layout::{DATABASE, STUDY_COPY};
use manifest::KeyRecord;
use study::StoredStudy;
use turns::Turn;

/// The names of the settings. The two caches hold what `status` and `run` last said, and any change removes them.
pub const STUDY: &str = "study";
const OUTLINE: &str = "outline";
pub const STATUS_CACHE: &str = "tally";
pub const CLOSING_CACHE: &str = "answer";
pub const NO_CACHES: [(&str, Option<String>); 2] = [(STATUS_CACHE, None), (CLOSING_CACHE, None)];
/// A database's format is the number of these that it has had. sqlx's macro would list them too, but it has SQLite
/// compiled a second time.
const MIGRATIONS: [(&str, &str); 2] = [
    ("campaign", include_str!("../../migrations/0001_campaign.sql")),
    ("outline", include_str!("../../migrations/0002_outline.sql")),
];
/// How long to wait for another process that is using the database.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn is_campaign(dir: &Path) -> bool {
    dir.join(STUDY_COPY).is_file() || dir.join(DATABASE).is_file() || imported::is_imported(dir)
}

pub struct Store {
    path: PathBuf,
    locking: Locking,
    is_outdated: bool,
    session: Mutex<Session>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Locking {
    FileLocks,
    /// The file system has no locks, so each use takes a [`Turn`].
    Turns,
    /// No other process knows of the file.
    Private,
}

struct Session {
    connection: SqliteConnection,
    /// Kept here so that it outlasts a use that is interrupted, whose statements still run on sqlx's thread.
    turn: Option<Turn>,
}

/// What one transaction writes.
#[derive(Default)]
pub struct Writes<'a> {
    pub changes: &'a [Change],
    pub keys: &'a [KeyRecord],
    /// It replaces the stored outline.
    pub outline: Option<&'a Outline>,
    pub readings: Option<(Digest, &'a [(AttemptId, Reading)])>,
    /// `None` removes a setting.
    pub settings: &'a [(&'a str, Option<String>)],
}

fn migrator() -> Migrator {
    let migration = |(version, (name, sql)): (i64, (&'static str, &'static str))| {
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    };
    Migrator::with_migrations((1..).zip(MIGRATIONS).map(migration).collect())
}

/// Those of SQLite's primary result codes that we tell apart.
mod codes {
    pub const PERMISSION: i32 = 3;
    pub const BUSY: i32 = 5;
    pub const LOCKED: i32 = 6;
    pub const READ_ONLY: i32 = 8;
    pub const IO_ERROR: i32 = 10;
    pub const FULL: i32 = 13;
    pub const CANNOT_OPEN: i32 = 14;
}

fn primary_code(cause: &sqlx::Error) -> Option<i32> {
    cause.as_database_error().and_then(|cause| cause.code()?.parse::<i32>().ok()).map(|code| code & 0xff)
}

fn explain(path: &Path, cause: &sqlx::Error) -> Error {
    let said =
        cause.as_database_error().map_or_else(|| cause.to_string(), |cause| cause.message().to_owned());
    let error = Error::unavailable(format!("cannot use {}: {said}", path.display()));
    match primary_code(cause) {
        Some(codes::FULL | codes::IO_ERROR) => error
            .out_of_room()
            .help("the disk may be full: free some space and resume; finished runs are kept"),
        Some(codes::PERMISSION | codes::READ_ONLY | codes::CANNOT_OPEN) => {
            error.help("make the campaign's folder writable, or copy it to where it is")
        }
        Some(codes::BUSY | codes::LOCKED) => error.help("another program is using the database; try again"),
        _ => damaged(path, &said),
    }
}

fn damaged(path: &Path, said: &str) -> Error {
    Error::unavailable(format!("{} is damaged: {said}", path.display()))
        .help("move it aside and run `scalerun status` on the campaign, which makes it again from the jobs' records")
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

impl Store {
    /// Opens a campaign's database, first making it again from the jobs' records if it is gone.
    pub async fn open(dir: &Path) -> Result<Self> {
        imported::refuse(dir)?;
        inherited::remember(dir);
        let path = dir.join(DATABASE);
        if path.metadata().map_or(true, |metadata| metadata.len() == 0) {
            rebuild::rebuild(dir).await?;
        }
        let has_locks = turns::has_locks(dir).await;
        Self::connect(&path, if has_locks { Locking::FileLocks } else { Locking::Turns }).await
    }

    /// Brings an older database up to date, in one transaction for each format. That takes the lease, since an older
    /// scalerun may still be driving the campaign. Everyone else reads it as it is.
    pub async fn upgrade(&mut self) -> Result<()> {
        if self.is_outdated {
            let migrate = async |connection: &mut SqliteConnection| match migrator().run(connection).await {
                Err(MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _)) => Err(cause),
                outcome => Ok(outcome?),
            };
            self.with_connection(migrate).await?;
            self.is_outdated = false;
        }
        Ok(())
    }

    /// Makes a database in a place that no other process knows of.
    async fn create(path: &Path) -> Result<Self> {
        // SQLite would never let the group write, whatever the umask. Its journal takes this file's mode.
        std::fs::File::create_new(path).on("create", path)?;
        let mut store = Self::connect(path, Locking::Private).await?;
        store.upgrade().await.map(|()| store)
    }

    async fn connect(path: &Path, locking: Locking) -> Result<Self> {
        // The rollback journal is SQLite's default, and stays: a write-ahead log fails on NFS and Lustre.
        let mut options = SqliteConnectOptions::new()
            .filename(path)
            .synchronous(SqliteSynchronous::Full)
            // One run's reading can be megabytes of text.
            .row_buffer_size(16)
            .pragma("temp_store", "MEMORY")
            .busy_timeout(PATIENCE);
        if locking != Locking::FileLocks {
            options = options.vfs("unix-none");
        }
        let _turn = if locking == Locking::Turns { Some(Turn::take(path).await?) } else { None };
        let fail = |cause| explain(path, &cause);
        let mut connection = options.connect().await.map_err(fail)?;
        let tables: i64 =
            sqlx::query_scalar("SELECT count(*) FROM sqlite_schema WHERE name = '_sqlx_migrations'")
                .fetch_one(&mut connection)
                .await
                .map_err(fail)?;
        let version: Option<i64> = match tables {
            0 => None,
            _ => sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations")
                .fetch_one(&mut connection)
                .await
                .map_err(fail)?,
        };
        let (version, newest) = (version.unwrap_or(0), MIGRATIONS.len() as i64);
        if version > newest {
            let formats = format!("format {version}, and this one reads up to {newest}");
            return Err(Error::input(format!(
                "{} was written by a newer scalerun: it has {formats}",
                path.display()
            ))
            .help("upgrade scalerun"));
        }
        let session = Mutex::new(Session { connection, turn: None });
        Ok(Self { path: path.to_owned(), locking, is_outdated: version < newest, session })
    }

    pub async fn close(self) -> Result<()> {
        let Session { connection, turn: _turn } = self.session.into_inner();
        connection.close().await.map_err(|cause| explain(&self.path, &cause))
    }

    async fn with_connection<T>(
        &self,
        work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        let mut session = self.session.lock().await;
        if self.locking == Locking::Turns && session.turn.is_none() {
            session.turn = Some(Turn::take(&self.path).await?);
        }
        let outcome = work(&mut session.connection).await;
        if session.turn.is_some() {
            // This waits for the rollback of a transaction that failed.
            let _ = session.connection.ping().await;
        }
        session.turn.take().map_or(Ok(()), |turn| turn.end(&self.path))?;
        outcome.map_err(|cause| explain(&self.path, &cause))
    }

    pub async fn write(&self, writes: Writes<'_>) -> Result<()> {
        self.with_connection(async |connection| rows::write_all(connection, writes).await).await
    }

    fn parse<T: DeserializeOwned>(&self, text: &str) -> Result<T> {
        serde_json::from_str(text).map_err(|cause| damaged(&self.path, &cause.to_string()))
    }

    /// Runs a query whose rows are two numbers and a document. Each is handed over as it comes, so that the text of
    /// all is never in memory at once.
    async fn each_row<T: DeserializeOwned>(
        &self,
        query: &'static str,
        arguments: &[String],
        mut take: impl FnMut(u32, u32, T),
    ) -> Result<()> {
        let query =
            arguments.iter().fold(sqlx::query_as::<_, (u32, u32, String)>(query), |query, argument| {
                query.bind(argument.as_str())
            });
        let read = async |connection: &mut SqliteConnection| {
            let mut rows = query.fetch(connection);
            while let Some((first, second, text)) = rows.try_next().await? {
                match self.parse(&text) {
                    Ok(document) => take(first, second, document),
                    Err(error) => return Ok(Err(error)),
                }
            }
            Ok(Ok(()))
        };
        self.with_connection(read).await?
    }

    async fn rows<T: DeserializeOwned>(
        &self,
        query: &'static str,
        arguments: &[String],
    ) -> Result<Vec<(u32, u32, T)>> {
        let mut rows = Vec::new();
        self.each_row(query, arguments, |first, second, document| rows.push((first, second, document)))
            .await?;
        Ok(rows)
    }

    pub async fn setting<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self
            .rows("SELECT 0, 0, value FROM settings WHERE name = ?", &[name.to_owned()])
            .await?
            .pop()
            .and_then(|row| row.2))
    }

    pub async fn ledger(&self) -> Result<Ledger> {
        let mut ledger = Ledger::default();
        // Batches are only ever added, so reading them second finds one for every attempt.
        let query = "SELECT batch, step, attempt FROM attempts ORDER BY batch, step";
        self.each_row(query, &[], |_, _, attempt| ledger.apply([Change::Attempt(attempt)])).await?;
        let query = "SELECT number, 0, batch FROM batches";
        self.each_row(query, &[], |_, _, batch| ledger.apply([Change::Batch(batch)])).await?;
        let has_task = |batch: u32, task: u32| {
            ledger.batches.get(&batch).is_some_and(|batch| (task as usize) < batch.tasks.len())
        };
        let is_whole = ledger.attempts.values().all(|attempt| {
            has_task(attempt.id.batch, attempt.task)
                && attempt.needs.iter().all(|need| has_task(need.batch, 0))
        });
        if is_whole { Ok(ledger) } else { Err(damaged(&self.path, "an attempt has no batch")) }
    }

    pub async fn study(&self) -> Result<StoredStudy> {
        self.setting(STUDY).await?.ok_or_else(|| {
            Error::unavailable(format!("{} holds no study", self.path.display()))
                .help("remove it, and it is made again")
        })
    }

    /// A database has none while it is in format 1, or has just been made again.
    pub async fn has_outline(&self) -> Result<bool> {
        Ok(!self
            .rows::<u32>("SELECT 0, 0, '0' FROM settings WHERE name = ?", &[OUTLINE.to_owned()])
            .await?
            .is_empty())
    }

    pub async fn outline(&self) -> Result<Option<Outline>> {
        if self.is_outdated {
            return Ok(None);
        }
        // One statement, so that a `run` that stores an edit meanwhile cannot give us half of each study.
        let query = "SELECT -1, value FROM settings WHERE name = ? UNION ALL SELECT number, point FROM points ORDER BY 1";
        let query = sqlx::query_as::<_, (i64, String)>(query).bind(OUTLINE);
        let rows = self.with_connection(async |connection| query.fetch_all(connection).await).await?;
        let [(-1, head), points @ ..] = rows.as_slice() else { return Ok(None) };
        let points = points.iter().map(|(_, text)| self.parse(text)).collect::<Result<_>>()?;
        let outline = Outline { points, ..self.parse(head)? };
        if outline.is_whole() {
            Ok(Some(outline))
        } else {
            Err(damaged(&self.path, "a step needs one that is missing"))
        }
    }

    /// Has a record for every step that was ever submitted.
    pub async fn keys(&self) -> Result<Vec<KeyRecord>> {
        Ok(self
            .rows("SELECT 0, 0, subject FROM subjects ORDER BY rowid", &[])
            .await?
            .into_iter()
            .map(|row| row.2)
            .collect())
    }

    pub async fn jobs(&self) -> Result<BTreeMap<TaskId, JobRecord>> {
        Ok(self
            .rows("SELECT batch, task, record FROM jobs", &[])
            .await?
            .into_iter()
            .map(|(batch, task, record)| ((batch, task), record))
            .collect())
    }

    pub async fn records(&self, ids: &[AttemptId]) -> Result<HashMap<AttemptId, Record>> {
        let query = "SELECT batch, step, record FROM json_each(?) CROSS JOIN records ON batch = value ->> 0 AND step = value ->> 1";
        let rows = self.rows(query, &[pairs(ids)]).await?;
        Ok(rows.into_iter().map(|(batch, step, record)| (AttemptId { batch, step }, record)).collect())
    }

    pub async fn readings(&self, ids: &[AttemptId], analysis: Digest) -> Result<HashMap<AttemptId, Reading>> {
        self.readings_sharing(ids, analysis, &mut Vocabulary::default()).await
    }

    /// The readings share their names and labels with all others that went through this `vocabulary`.
    pub async fn readings_sharing(
        &self,
        ids: &[AttemptId],
        analysis: Digest,
        vocabulary: &mut Vocabulary,
    ) -> Result<HashMap<AttemptId, Reading>> {
        let query = "SELECT batch, step, reading FROM json_each(?) CROSS JOIN readings ON batch = value ->> 0 AND step = value ->> 1 AND analysis = ?";
        let mut readings = HashMap::new();
        let take = |batch, step, mut reading: Reading| {
            vocabulary.share(&mut reading.values);
            readings.insert(AttemptId { batch, step }, reading);
        };
        self.each_row(query, &[pairs(ids), analysis.to_string()], take).await.map(|()| readings)
    }
}

/// The ids as one JSON array, which a query takes apart with `json_each`.
fn pairs(ids: &[AttemptId]) -> String {
    json(&ids.iter().map(|id| (id.batch, id.step)).collect::<Vec<_>>())
}
