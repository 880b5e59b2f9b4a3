//! The time, count and bytes of each MPI call at each point.

use super::efficiency::{self, CoreTime};
use super::hotspots::{TOP, profile};
use crate::analysis::columns::{Record, columns};
use crate::analysis::table::{Row, ViewTable};
use crate::model::dataset::{Dataset, Point, Statistic};
use crate::model::measure::{Labels, shared};
use crate::model::value::Value;

/// One MPI function at one point. Its figures are summed over the ranks and averaged over the runs.
#[derive(Clone, Debug)]
pub struct Call {
    pub name: String,
    pub time: f64,
    /// In percent of the ranks' elapsed time, if that is known.
    pub share: Option<f64>,
    pub count: Option<f64>,
    pub bytes: Option<f64>,
}

/// The point's MPI calls, with the longest first.
pub fn calls(point: &Point) -> Vec<Call> {
    let by = |metric: &str, label: &str| {
        let name = |labels: &Labels| labels.get(label).map(Value::to_string);
        profile(point, metric, name, |parts| parts.iter().sum())
    };
    let times = by(shared::MPI_CALL_TIME, "call");
    if times.is_empty() {
        return Vec::new();
    }
    let (counts, bytes) = (by(shared::MPI_CALL_COUNT, "call"), by(shared::MPI_CALL_BYTES, "call"));
    // Core-seconds are the ranks' seconds times their threads, which a program may have chosen for itself.
    let outside_mpi: f64 = by(shared::RANK_WORK_TIME, "rank").values().sum();
    let elapsed =
        CoreTime::of(point, Statistic::Mean).map(|time| outside_mpi * time.total() / time.outside_mpi);
    let elapsed = elapsed.filter(|seconds| *seconds > 0.0);
    let mut calls = Vec::from_iter(times.into_iter().map(|(name, time)| Call {
        time,
        share: elapsed.map(|elapsed| 100.0 * time / elapsed),
        count: counts.get(&name).copied(),
        bytes: bytes.get(&name).copied(),
        name,
    }));
    calls.sort_by(|a, b| b.time.total_cmp(&a.time));
    calls
}

columns!(Call, |call| {
    "call", PLAIN => call.name;
    "time", PLAIN => call.time;
    "share", PERCENT => call.share;
    "count", PLAIN => call.count;
    "bytes", PLAIN => call.bytes;
});

pub fn table(dataset: &Dataset) -> ViewTable {
    let mut rows = Vec::new();
    for point in &dataset.points {
        let about = Row::about(point);
        rows.extend(
            calls(point).iter().enumerate().map(|(place, call)| about.with(call).minor_if(place >= TOP)),
        );
    }
    let advice =
        "No run has `mpi_call_time`: it takes an MPI program, and `probes = [\"efficiency\"]` in [run].";
    efficiency::why_missing(dataset, ViewTable::new("mpi", Call::COLUMNS, rows), advice)
}
