//! Writing one transaction's worth of changes as rows.

use sqlx::Connection;
use sqlx::sqlite::SqliteConnection;

use super::{OUTLINE, Writes, json};
use crate::model::ledger::Change;

/// Rows travel to SQLite in JSON arrays of this many, since each statement is a trip to sqlx's thread.
const ROWS_AT_ONCE: usize = 2000;

pub async fn write_all(connection: &mut SqliteConnection, writes: Writes<'_>) -> sqlx::Result<()> {
    let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
    if writes.outline.is_some() {
        sqlx::query("DELETE FROM points").execute(&mut *transaction).await?;
    }
    let changes = || writes.changes.iter();
    let statements: [(&'static str, &mut dyn Iterator<Item = String>); 10] = [
        (
            "REPLACE INTO batches SELECT value ->> 0, value -> 1 FROM json_each(?)",
            &mut changes().filter_map(|change| {
                let Change::Batch(batch) = change else { return None };
                Some(json(&(batch.number, batch)))
            }),
        ),
        (
            "REPLACE INTO attempts SELECT value ->> 0, value ->> 1, value -> 2 FROM json_each(?)",
            &mut changes().filter_map(|change| {
                let Change::Attempt(attempt) = change else { return None };
                Some(json(&(attempt.id.batch, attempt.id.step, attempt)))
            }),
        ),
        (
            "DELETE FROM attempts WHERE (batch, step) IN (SELECT value ->> 0, value ->> 1 FROM json_each(?))",
            &mut changes().filter_map(|change| {
                let Change::Release(id) = change else { return None };
                Some(json(&(id.batch, id.step)))
            }),
        ),
        (
            "REPLACE INTO records SELECT value ->> 0, value ->> 1, value -> 2 FROM json_each(?)",
            &mut changes().filter_map(|change| {
                let Change::Record(id, record) = change else { return None };
                Some(json(&(id.batch, id.step, record)))
            }),
        ),
        (
            "REPLACE INTO jobs SELECT value ->> 0, value ->> 1, value -> 2 FROM json_each(?)",
            &mut changes().filter_map(|change| {
                let Change::Job((batch, task), record) = change else { return None };
                Some(json(&(batch, task, record)))
            }),
        ),
        (
            "INSERT OR IGNORE INTO subjects SELECT value ->> 0, value -> 1 FROM json_each(?)",
            &mut writes.keys.iter().map(|record| json(&(record.key, record))),
        ),
        (
            "INSERT INTO points SELECT value ->> 0, value -> 1 FROM json_each(?)",
            &mut writes
                .outline
                .iter()
                .flat_map(|outline| outline.points.iter().enumerate().map(|row| json(&row))),
        ),
        (
            "REPLACE INTO settings SELECT value ->> 0, value -> 1 FROM json_each(?)",
            &mut writes.outline.iter().map(|outline| json(&(OUTLINE, outline))),
        ),
        (
            "REPLACE INTO readings SELECT value ->> 0, value ->> 1, value ->> 2, value -> 3 FROM json_each(?)",
            &mut writes.readings.iter().flat_map(|(analysis, readings)| {
                readings.iter().map(move |(id, reading)| json(&(id.batch, id.step, analysis, reading)))
            }),
        ),
        (
            "REPLACE INTO settings SELECT value ->> 0, value ->> 1 FROM json_each(?)",
            &mut writes
                .settings
                .iter()
                .map(|(name, value)| json(&(name, value.as_deref().unwrap_or("null")))),
        ),
    ];
    for (statement, rows) in statements {
        loop {
            let chunk: Vec<String> = (&mut *rows).take(ROWS_AT_ONCE).collect();
            if chunk.is_empty() {
                break;
            }
            sqlx::query(statement).bind(format!("[{}]", chunk.join(","))).execute(&mut *transaction).await?;
        }
    }
    transaction.commit().await
}
