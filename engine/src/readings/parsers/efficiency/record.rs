//! Reads one rank's file. Each of its programs that used MPI or OpenMP has added a record, with times in nanoseconds.
//!
//! ```text
//! started                              written by MPI_Init; all that follows, by MPI_Finalize or at the exit
//! world RANK SIZE                      or `unknown_mpi`; absent without MPI
//! elapsed TIME
//! mpi TIME STRAY                       what held up the rank, and what threads outside its regions spent in MPI
//! regions COUNT UNTIMED WIDEST_TEAM
//! in_regions TIME TEAM_TIME WORK       without MPI; that times the size of each team; the threads' work
//! cpu TIME STRANGERS                   CPU time, and the part of it on threads that are in no region
//! call NAME COUNT TIME [BYTES]
//! end
//! ```

use std::path::Path;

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

/// What one program on one rank noted. Times are in seconds.
#[derive(Default)]
pub struct Record {
    pub mpi: Mpi,
    pub elapsed: f64,
    pub in_mpi: f64,
    pub stray_mpi: f64,
    pub untimed_regions: u64,
    pub widest_team: u64,
    pub in_regions: f64,
    pub team_time: f64,
    pub work: f64,
    pub cpu: f64,
    pub cpu_of_strangers: f64,
    /// Each MPI function's name, and its figures.
    pub calls: Vec<(String, Calls)>,
}

impl Record {
    pub fn outside_mpi(&self) -> f64 {
        self.elapsed - self.in_mpi
    }

    /// The main thread's time outside both MPI and regions.
    pub fn serial(&self) -> f64 {
        (self.outside_mpi() - self.in_regions).max(0.0)
    }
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
        let seconds = |text: &str| Some(number(text)? as f64 / NANOSECONDS);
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
            ["in_regions", time, team_time, work] => {
                (record.in_regions, record.team_time) = (seconds(time)?, seconds(team_time)?);
                record.work = seconds(work)?;
            }
            ["cpu", time, strangers] => {
                (record.cpu, record.cpu_of_strangers) = (seconds(time)?, seconds(strangers)?)
            }
            ["call", name, count, time, ref bytes @ ..] if bytes.len() <= 1 => {
                let bytes = if let [bytes] = bytes { Some(number(bytes)? as f64) } else { None };
                let calls = Calls { count: number(count)? as f64, time: seconds(time)?, bytes };
                record.calls.push((name.to_owned(), calls));
            }
            ["end"] => {
                let (record, has_needed) = (std::mem::take(record), std::mem::take(&mut self.has_needed));
                if has_needed.contains(&false) || record.outside_mpi() <= 0.0 {
                    return None;
                }
                self.whole.push(record);
            }
            _ => return None,
        }
        if let Some(place) = NEEDED.iter().position(|name| *name == words[0]) {
            self.has_needed[place] = true;
        }
        Some(())
    }
}
