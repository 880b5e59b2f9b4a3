//! What the jobs' records say of when and on what the steps ran, for telling which of them are stale.

use std::collections::HashMap;

use super::Store;
use crate::error::Result;
use crate::model::ledger::{AttemptId, TaskId};

impl Store {
    /// When each attempt that has ended began and ended, in seconds since 1970.
    pub async fn times(&self) -> Result<HashMap<AttemptId, (f64, f64)>> {
        let query =
            "SELECT batch, step, '[' || (record -> 'started') || ',' || (record -> '$.end.time') || ']'
                     FROM records WHERE record ->> '$.end.time' IS NOT NULL";
        let mut times = HashMap::new();
        self.each_row(query, &[], |batch, step, span| times.extend([(AttemptId { batch, step }, span)]))
            .await?;
        Ok(times)
    }

    /// Each node of each job with its CPUs in words, from the oldest job to the newest.
    pub async fn cpus_of_nodes(&self) -> Result<Vec<(TaskId, String, String)>> {
        let query = "SELECT batch, task, json_array(key, (value ->> '$.facts.cpus') || ' × ' || (value ->> '$.facts.cpu'))
                     FROM jobs, json_each(record, '$.nodes') ORDER BY batch, task";
        let rows = self.rows::<(String, Option<String>)>(query, &[]).await?;
        Ok(rows
            .into_iter()
            .filter_map(|(batch, task, (host, cpus))| Some(((batch, task), host, cpus?)))
            .collect())
    }
}
