//! What the `efficiency` probe timed, in `rank-RANK.NODE.times`: where the run's core-seconds went, and its MPI calls.
//!
//! A run that the probe could not see into is still a valid run. It gets a warning, and no figure in place of a guess.

mod blame;
mod names;
mod places;
mod record;
mod sites;

use std::collections::BTreeMap;
use std::path::Path;

use self::names::Names;
use self::places::Profile;
use self::record::{Calls, InRegions, Mpi, RankRecords, Record};
use super::findings::{Findings, name_of};
use super::ranks::{self, RankFile};
use super::{BuiltIn, Context, Tolerance};
use crate::model::measure::{Measurement, core_time, place, shared};
use crate::model::value::Value;

pub const PARSER: BuiltIn = BuiltIn {
    read,
    metrics: &[
        shared::CORE_TIME,
        shared::RANK_WORK_TIME,
        shared::MPI_CALL_TIME,
        shared::MPI_CALL_COUNT,
        shared::MPI_CALL_BYTES,
        shared::PLACE_TIME,
        shared::PLACE_CAUSE,
    ],
    subject: "file from the efficiency probe (rank-RANK.NODE.times)",
};

/// Threads that the probe does not know, such as MPI's helpers, may take this much of the mean rank's CPU time.
const UNSEEN_CPU: Tolerance = Tolerance { share: 0.1, seconds: 0.02 };
/// Such threads may spend this share of a rank's time in MPI.
const TOLERATED_STRAY_MPI: f64 = 0.01;
/// The kernel may leave it open for this share of a rank's time whether it slept or waited for a CPU.
const TOLERATED_UNTOLD_DELAY: f64 = 0.05;
/// The longest rank may spin for so long in its own code. What the others spin is slack, whatever they wait for.
const UNTOLD_SPIN: Tolerance = Tolerance { share: 0.1, seconds: 0.02 };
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
    } else if records.iter().any(|record| record.has_missed_calls) {
        let message =
            "the efficiency probe could not time the MPI 4 calls of a library that was loaded after MPI_Init";
        findings.explain_absence("no_efficiency", message);
    } else {
        let unseen = unseen_threads(&records);
        if let Some(why) = unseen {
            findings.warn("unseen_threads", format!("{why}, so the efficiency has only its MPI factors"));
        }
        let declared = context.shape.map_or(1, |shape| shape.threads);
        let threads = records.iter().map(|record| record.widest_team).fold(declared.into(), u64::max) as f64;
        match core_times(&records, threads, unseen.is_none()) {
            Ok(times) => values.extend(times),
            Err(why) => findings.explain_absence("no_efficiency", why),
        }
        let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
        let cores = context.shape.map_or(threads, |shape| shape.threads.into());
        if let Some(profile) = Profile::of(records, &Names::read(&folder.join("places")), cores, threads) {
            values.extend(profile.times());
            values.extend(blame::causes(&profile));
            values.extend(context.wall_time.map(|wall| {
                let core_seconds = profile.ranks.len() as f64 * cores * (wall - seen).max(0.0);
                Measurement::new(shared::PLACE_TIME, core_seconds, Some("s"))
                    .labelled(place::KIND, Value::text(place::START))
            }));
        }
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
            "over 10% of the CPU time is in child processes or on threads in no OpenMP region, such as pthreads or a \
             static runtime's",
        )
    } else if records
        .iter()
        .any(|it| it.delays.is_some_and(|delays| delays.untold > TOLERATED_UNTOLD_DELAY * it.elapsed))
    {
        Some("the kernel has no schedstat, which tells sleeping from waiting for a CPU")
    } else {
        None
    }
}

/// A rank's time outside MPI, as each kind of delay is taken out of it.
struct RankTime {
    /// With its waits for a CPU inside MPI, during which others may have waited for it.
    ready: f64,
    uncontended: f64,
    on_cpu: f64,
    regions: InRegions,
    /// Its busy waits for something outside the rank, which are in none of the above.
    spun: f64,
    /// All its time, with that in MPI, but for its waits for a CPU.
    elapsed_uncontended: f64,
}

impl RankTime {
    fn of(record: &Record, threads: f64, knows_delays: bool) -> Self {
        let delays = record.delays.filter(|_| knows_delays).unwrap_or_default();
        // Even a rank that only sleeps has done some work, and factors are ratios of that.
        let least = 1e-6 * record.outside_mpi();
        let mut regions = record.regions_on_cpu.filter(|_| knows_delays).unwrap_or(record.in_regions);
        let mut spun = 0.0;
        if knows_delays {
            // A thread without a team has no other in its region to wait for.
            spun = record.spun_alone + if threads > 1.0 { 0.0 } else { record.spun_in_regions };
            regions.work = (regions.work - record.spun_in_regions).max(0.0);
        }
        let outside_waits = (record.outside_mpi() - spun).max(least);
        let uncontended = (outside_waits - delays.contention).max(least);
        Self {
            ready: (outside_waits + delays.contention_in_mpi).min(record.elapsed),
            uncontended,
            on_cpu: (uncontended - delays.off_cpu).max(least),
            regions,
            spun,
            elapsed_uncontended: record.elapsed - delays.contention - delays.contention_in_mpi,
        }
    }

    /// The main thread's time outside regions.
    fn serial(&self) -> f64 {
        (self.on_cpu - self.regions.time).max(0.0)
    }
}

/// Each loss is taken from what the one before has left, so the parts add up to ranks × threads × elapsed time.
/// Delays come before imbalance, or one rank's stolen core or slow file would pass for uneven work.
fn core_times(
    records: &[Record],
    threads: f64,
    sees_threads: bool,
) -> Result<Vec<Measurement>, &'static str> {
    // A thread that sleeps or spins may be waiting for those that are not seen.
    let knows_delays = sees_threads && records.iter().all(|record| record.delays.is_some());
    let ranks = Vec::from_iter(records.iter().map(|record| RankTime::of(record, threads, knows_delays)));
    let longest = ranks.iter().max_by(|a, b| a.ready.total_cmp(&b.ready));
    if longest.is_some_and(|rank| UNTOLD_SPIN.is_exceeded(rank.spun, rank.elapsed_uncontended)) {
        return Err(
            "the efficiency probe cannot tell what the program waits for: even its busiest rank spins \
                    outside MPI and OpenMP for over 10% of the time; `--view losses` shows where",
        );
    }
    let cores = ranks.len() as f64 * threads;
    let sum = |of: fn(&RankTime) -> f64| ranks.iter().map(of).sum::<f64>();
    let of_longest = |of: fn(&RankTime) -> f64| cores * ranks.iter().map(of).fold(0.0, f64::max);
    let all = cores * records.iter().map(|record| record.elapsed).fold(0.0, f64::max);
    let ready = of_longest(|rank| rank.ready);
    let uncontended = of_longest(|rank| rank.uncontended);
    let of_busiest = of_longest(|rank| rank.on_cpu);
    let on_cpu = (threads * sum(|rank| rank.on_cpu)).min(of_busiest);
    let mut parts =
        vec![(core_time::MPI_COMMUNICATION, all - ready), (core_time::MPI_BALANCE, of_busiest - on_cpu)];
    if knows_delays {
        parts.extend([
            (core_time::CONTENTION, ready - uncontended),
            (core_time::OFF_CPU, uncontended - of_busiest),
        ]);
    }
    if sees_threads {
        // One thread waits for no other, so what its regions cost is part of its work.
        let at_most =
            |limit: f64, time: f64| if threads > 1.0 { time.clamp(1e-6 * limit, limit) } else { limit };
        let in_teams = at_most(on_cpu, sum(|rank| rank.serial() + rank.regions.team_time));
        let useful = at_most(in_teams, sum(|rank| rank.serial() + rank.regions.work));
        parts.extend([
            (core_time::OPENMP_SERIAL, on_cpu - in_teams),
            (core_time::OPENMP_BALANCE, in_teams - useful),
            (core_time::USEFUL, useful),
        ]);
    } else {
        parts.push((core_time::UNSEEN, on_cpu));
    }
    let parts = parts.into_iter().map(|(part, seconds)| {
        Measurement::new(shared::CORE_TIME, seconds.max(0.0), Some("s")).labelled("part", Value::text(part))
    });
    let work = ranks.iter().zip(0..).map(|(rank, number)| {
        Measurement::new(shared::RANK_WORK_TIME, rank.on_cpu, Some("s")).labelled("rank", Value::Int(number))
    });
    Ok(parts.chain(work).collect())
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
