//! Reads one rank's file. Each of its programs that used MPI or OpenMP has added a record, with times in nanoseconds.
//!
//! ```text
//! started                              written by MPI_Init; all that follows, by MPI_Finalize or at the exit
//! world RANK SIZE                      or `unknown_mpi`; absent without MPI
//! elapsed TIME
//! mpi TIME STRAY                       what held up the rank, and what threads outside its regions spent in MPI
//! regions COUNT UNTIMED WIDEST_TEAM
//! in_regions TIME TEAM_TIME WORK       without MPI; that times the size of each team; the threads' work
//! on_cpu TIME TEAM_TIME WORK           the same without the delays
//! delays READY ASLEEP IN_MPI UNTOLD    what they added outside MPI; ready inside MPI; of an unknown kind
//! spun SERIAL IN_REGIONS               the part of the work that was the program's own busy waits
//! cpu TIME STRANGERS                   CPU time, and the part of it on threads that are in no region and in children
//! missed_calls                         a module that was loaded late has MPI calls that were not timed
//! call NAME COUNT TIME [BYTES]
//! end
//! ```
//!
//! The lines of [`super::sites`] come before `end`. Records of earlier releases lack them, `on_cpu`, `delays` and `spun`.

use std::path::Path;

use super::sites::Sites;
use crate::readings::extract::excerpt;
use crate::readings::parsers::NANOSECONDS;
use crate::readings::parsers::findings::Findings;

/// The lines that every record has.
const NEEDED: [&str; 5] = ["elapsed", "mpi", "regions", "in_regions", "cpu"];

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mpi {
    #[default]
    Absent,
    Unknown,
    World {
        rank: u32,
        size: u32,
    },
}

/// The sums over all calls of one MPI function.
#[derive(Default)]
pub struct Calls {
    pub count: f64,
    pub time: f64,
    pub bytes: Option<f64>,
}

#[derive(Clone, Copy, Default)]
pub struct InRegions {
    pub time: f64,
    pub team_time: f64,
    pub work: f64,
}

/// The time for which a rank was held up without a CPU.
#[derive(Clone, Copy, Default)]
pub struct Delays {
    pub contention: f64,
    pub off_cpu: f64,
    pub contention_in_mpi: f64,
    pub untold: f64,
}

/// What one program on one rank noted. Times are in seconds.
#[derive(Default)]
pub struct Record {
    pub mpi: Mpi,
    pub elapsed: f64,
    pub in_mpi: f64,
    pub stray_mpi: f64,
    pub untimed_regions: u64,
    pub widest_team: u64,
    pub in_regions: InRegions,
    pub regions_on_cpu: Option<InRegions>,
    pub delays: Option<Delays>,
    pub spun_alone: f64,
    pub spun_in_regions: f64,
    pub has_missed_calls: bool,
    pub sites: Sites,
    pub cpu: f64,
    pub cpu_of_strangers: f64,
    /// Each MPI function's name, and its figures.
    pub calls: Vec<(String, Calls)>,
}

impl Record {
    pub fn outside_mpi(&self) -> f64 {
        self.elapsed - self.in_mpi
    }
}

pub fn seconds(nanoseconds: &str) -> Option<f64> {
    Some(nanoseconds.parse::<u64>().ok()? as f64 / NANOSECONDS)
}

#[derive(Default)]
pub struct RankRecords {
    /// The records that have their last line.
    pub whole: Vec<Record>,
    /// How many programs called `MPI_Init`.
    pub started: usize,
    /// Some line could not be read, which has been reported.
    pub is_damaged: bool,
    /// The record that is being read.
    open: Record,
    has_needed: [bool; NEEDED.len()],
}

impl RankRecords {
    pub fn read(path: &Path, findings: &mut Findings) -> Self {
        let mut records = Self::default();
        findings.each_line(path, |line, _| {
            let known = if line.complete { records.add(line.text) } else { None };
            records.is_damaged |= known.is_none();
            known.ok_or_else(|| format!("cannot read {}", excerpt(line.text)))
        });
        let is_cut = records.has_needed.contains(&true) || records.open.mpi != Mpi::Absent;
        if !records.is_damaged && (is_cut || records.whole.len() + records.started == 0) {
            records.is_damaged = true;
            findings.cut_off(path, "end");
        }
        records
    }

    fn add(&mut self, text: &str) -> Option<()> {
        let number = |text: &str| text.parse::<u64>().ok();
        let in_regions = |time, team_time, work| {
            Some(InRegions { time: seconds(time)?, team_time: seconds(team_time)?, work: seconds(work)? })
        };
        let (words, record) = (Vec::from_iter(text.split(' ')), &mut self.open);
        match words[..] {
            ["started"] => self.started += 1,
            ["unknown_mpi"] => record.mpi = Mpi::Unknown,
            ["world", rank, size] => {
                record.mpi = Mpi::World { rank: rank.parse().ok()?, size: size.parse().ok()? }
            }
            ["elapsed", time] => record.elapsed = seconds(time)?,
            ["mpi", time, stray] => (record.in_mpi, record.stray_mpi) = (seconds(time)?, seconds(stray)?),
            ["regions", _, untimed, widest] => {
                (record.untimed_regions, record.widest_team) = (number(untimed)?, number(widest)?)
            }
            ["in_regions", time, team_time, work] => record.in_regions = in_regions(time, team_time, work)?,
            ["on_cpu", time, team_time, work] => {
                record.regions_on_cpu = Some(in_regions(time, team_time, work)?)
            }
            ["delays", ready, asleep, in_mpi, untold] => {
                record.delays = Some(Delays {
                    contention: seconds(ready)?,
                    off_cpu: seconds(asleep)?,
                    contention_in_mpi: seconds(in_mpi)?,
                    untold: seconds(untold)?,
                })
            }
            ["spun", alone, in_regions] => {
                record.spun_alone = seconds(alone)?;
                record.spun_in_regions = seconds(in_regions)?;
            }
            ["missed_calls"] => record.has_missed_calls = true,
            ["cpu", time, strangers] => {
                (record.cpu, record.cpu_of_strangers) = (seconds(time)?, seconds(strangers)?)
            }
            ["call", name, count, time, ref bytes @ ..] if bytes.len() <= 1 => {
                let bytes = if let [bytes] = bytes { Some(number(bytes)? as f64) } else { None };
                let calls = Calls { count: number(count)? as f64, time: seconds(time)?, bytes };
                record.calls.push((name.to_owned(), calls));
            }
            ["end"] => {
                let mut record = std::mem::take(record);
                if std::mem::take(&mut self.has_needed).contains(&false) || record.outside_mpi() <= 0.0 {
                    return None;
                }
                record.sites.shrink();
                self.whole.push(record);
            }
            _ => record.sites.add(&words)?,
        }
        if let Some(place) = NEEDED.iter().position(|name| *name == words[0]) {
            self.has_needed[place] = true;
        }
        Some(())
    }
}
