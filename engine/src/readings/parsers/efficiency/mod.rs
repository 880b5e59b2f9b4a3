//! What the `efficiency` probe timed, in `rank-RANK.NODE.times`: where the run's core-seconds went, and its MPI calls.
//!
//! A run that the probe could not see into is still a valid run. It gets a warning, and no figure in place of a guess.

mod record;

use std::collections::BTreeMap;
use std::path::Path;

use self::record::{Calls, Mpi, RankRecords, Record};
use super::findings::{Findings, name_of};
use super::ranks::{self, RankFile};
use super::{BuiltIn, Context, Tolerance};
use crate::model::measure::{Measurement, core_time, shared};
use crate::model::value::Value;

pub const PARSER: BuiltIn = BuiltIn {
    read,
    metrics: &[
        shared::CORE_TIME,
        shared::RANK_WORK_TIME,
        shared::MPI_CALL_TIME,
        shared::MPI_CALL_COUNT,
        shared::MPI_CALL_BYTES,
    ],
    subject: "file from the efficiency probe (rank-RANK.NODE.times)",
};

/// Threads that the probe does not know, such as MPI's helpers, may take this much of the mean rank's CPU time.
const UNSEEN_CPU: Tolerance = Tolerance { share: 0.1, seconds: 0.02 };
/// Such threads may spend this share of a rank's time in MPI.
const TOLERATED_STRAY_MPI: f64 = 0.01;
/// This much of the wall time may lie outside the probe's, as a launcher's start does.
const OUTSIDE: Tolerance = Tolerance { share: 0.25, seconds: 1.0 };

const NOTHING_SEEN: &str = "saw neither MPI nor OpenMP: the program is linked statically, began no parallel region, or was \
                            started without LD_PRELOAD";

fn read(path: &Path, context: &Context, findings: &mut Findings) {
    let mut files = ranks::list(path, "times", findings);
    // Here a missing rank is no problem, so only twins are looked for.
    ranks::check(&mut files, None, findings);
    let read = Vec::from_iter(files.iter().map(|file| RankRecords::read(&file.path, findings)));
    if read.iter().any(|rank| rank.is_damaged) || (files.is_empty() && context.shape.is_none()) {
        return;
    }
    let records = match one_for_each_rank(&files, read, context) {
        Ok(records) => records,
        Err(why) => {
            return findings.explain_absence("no_efficiency", &format!("the efficiency probe {why}"));
        }
    };
    let seen = records.iter().map(|record| record.elapsed).fold(0.0, f64::max);
    if let Some(wall) = context.wall_time
        && OUTSIDE.is_exceeded(wall - seen, wall)
    {
        let message = format!(
            "the efficiency covers only {seen:.1} s of the run's {wall:.1} s; the rest is its start, its end or other programs"
        );
        findings.warn("partly_seen", message);
    }
    let mut values = calls(&records);
    if records.iter().any(|record| record.stray_mpi > TOLERATED_STRAY_MPI * record.elapsed) {
        let message = "the efficiency probe cannot tell how long MPI held up the ranks: threads outside \
                       OpenMP regions call it";
        findings.explain_absence("no_efficiency", message);
    } else {
        let unseen = unseen_threads(&records);
        if let Some(why) = unseen {
            findings.warn("unseen_threads", format!("{why}, so the efficiency has only its MPI factors"));
        }
        let threads = context.shape.map_or(1, |shape| shape.threads);
        values.extend(core_times(&records, threads, unseen.is_none()));
        values.extend(records.iter().zip(0..).map(|(record, rank)| {
            let work = Measurement::new(shared::RANK_WORK_TIME, record.outside_mpi(), Some("s"));
            work.labelled("rank", Value::Int(rank))
        }));
    }
    values.into_iter().for_each(|value| findings.value(&name_of(path), value));
}

/// Each rank's record, in the order of MPI's ranks. The error completes a sentence that begins "the efficiency probe".
fn one_for_each_rank(
    files: &[RankFile],
    read: Vec<RankRecords>,
    context: &Context,
) -> Result<Vec<Record>, String> {
    let mut records = Vec::new();
    for (file, RankRecords { mut whole, started, .. }) in files.iter().zip(read) {
        let rank = file.rank.unwrap_or_default();
        // Beside an MPI program, others only prepare for it or tidy up.
        whole.retain(|record| started == 0 || record.mpi != Mpi::Absent);
        if whole.len() < started {
            return Err(format!("has no times for rank {rank}, which ended without MPI_Finalize"));
        } else if whole.len() > 1 {
            return Err(format!("saw several programs on rank {rank}, and measures only one in a run"));
        }
        records.extend(whole);
    }
    let ranks = match (context.shape, records.first().map(|record| record.mpi)) {
        (_, None) => return Err(NOTHING_SEEN.to_owned()),
        (Some(shape), _) => shape.ranks,
        (None, Some(Mpi::World { size, .. })) => size,
        (None, Some(_)) => records.len() as u32,
    };
    for record in &records {
        match record.mpi {
            Mpi::Unknown => {
                return Err("does not know this MPI, which is no kin of Open MPI or MPICH".to_owned());
            }
            Mpi::Absent if ranks > 1 || !record.calls.is_empty() => {
                return Err(
                    "saw no MPI_Init: MPI is linked statically, or the program does not call it".to_owned()
                );
            }
            Mpi::World { size, .. } if size != ranks => {
                return Err(format!(
                    "found that MPI counts {size} of the {ranks} ranks; does the launcher match the MPI?"
                ));
            }
            _ => {}
        }
    }
    let rank_of = |record: &Record| if let Mpi::World { rank, .. } = record.mpi { rank } else { 0 };
    records.sort_by_key(rank_of);
    if !records.iter().map(rank_of).eq(0..ranks) {
        return Err(format!("has times for {} of {ranks} ranks", records.len()));
    }
    Ok(records)
}

/// Why the probe cannot tell how the threads spent their time, if it cannot.
fn unseen_threads(records: &[Record]) -> Option<&'static str> {
    let mean = |of: fn(&Record) -> f64| records.iter().map(of).sum::<f64>() / records.len() as f64;
    if records.iter().any(|record| record.untimed_regions > 0) {
        Some("some OpenMP regions cannot be timed, such as nested ones or those of a second thread")
    } else if UNSEEN_CPU.is_exceeded(mean(|record| record.cpu_of_strangers), mean(|record| record.cpu)) {
        Some(
            "over 10% of the CPU time is on threads in no OpenMP region, such as pthreads or a static runtime's",
        )
    } else {
        None
    }
}

/// Each loss is taken from what the one before has left, so the parts add up to ranks × threads × elapsed time.
fn core_times(records: &[Record], declared_threads: u32, sees_threads: bool) -> Vec<Measurement> {
    let sum = |of: fn(&Record) -> f64| records.iter().map(of).sum::<f64>();
    let most = |of: fn(&Record) -> f64| records.iter().map(of).fold(0.0, f64::max);
    let threads = most(|record| record.widest_team as f64).max(declared_threads.into());
    let cores = records.len() as f64 * threads;
    let (all, of_busiest) = (cores * most(|record| record.elapsed), cores * most(Record::outside_mpi));
    let outside_mpi = (threads * sum(Record::outside_mpi)).min(of_busiest);
    let mut parts = vec![
        (core_time::MPI_COMMUNICATION, all - of_busiest),
        (core_time::MPI_BALANCE, of_busiest - outside_mpi),
    ];
    if sees_threads {
        // One thread waits for no other, so what its regions cost is part of its work.
        let at_most = |limit: f64, time: f64| if threads > 1.0 { time.min(limit) } else { limit };
        let in_teams = at_most(outside_mpi, sum(|record| record.serial() + record.team_time));
        let useful = at_most(in_teams, sum(|record| record.serial() + record.work));
        parts.extend([
            (core_time::OPENMP_SERIAL, outside_mpi - in_teams),
            (core_time::OPENMP_BALANCE, in_teams - useful),
            (core_time::USEFUL, useful),
        ]);
    } else {
        parts.push((core_time::UNSEEN, outside_mpi));
    }
    let value = |(part, seconds)| {
        Measurement::new(shared::CORE_TIME, seconds, Some("s")).labelled("part", Value::text(part))
    };
    parts.into_iter().map(value).collect()
}

/// The figures of each MPI call, summed over the ranks.
fn calls(records: &[Record]) -> Vec<Measurement> {
    let mut sums: BTreeMap<&str, Calls> = BTreeMap::new();
    for (name, call) in records.iter().flat_map(|record| &record.calls) {
        let Calls { time, count, bytes } = sums.entry(name).or_default();
        *time += call.time;
        *count += call.count;
        *bytes = call.bytes.map(|more| more + bytes.unwrap_or(0.0)).or(*bytes);
    }
    let mut values = Vec::new();
    for (name, Calls { time, count, bytes }) in sums {
        let figures = [
            Some(Measurement::new(shared::MPI_CALL_TIME, time, Some("s"))),
            Some(Measurement::new(shared::MPI_CALL_COUNT, count, None)),
            bytes.map(|bytes| Measurement::new(shared::MPI_CALL_BYTES, bytes, Some("B"))),
        ];
        values.extend(figures.into_iter().flatten().map(|value| value.labelled("call", Value::text(name))));
    }
    values
}
