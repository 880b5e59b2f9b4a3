//! The POP model: a point's efficiency as a product of factors, each of which names one kind of loss.

use std::collections::HashMap;

use crate::analysis::columns::{Record, columns};
use crate::analysis::gate::limits_of;
use crate::analysis::grid::Grid;
use crate::analysis::series;
use crate::analysis::stats::estimate::Origin;
use crate::analysis::table::{Row, ViewTable};
use crate::analysis::{sweeps, words};
use crate::model::dataset::{Dataset, Point, Run, Statistic};
use crate::model::measure::{Measurement, Warning, core_time, shared};
use crate::model::value::Value;

/// A factor under this is worth a sentence.
pub const GOOD: f64 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(into = "&str")]
pub enum Factor {
    MpiBalance,
    MpiCommunication,
    OpenMpSerial,
    OpenMpBalance,
    OffCpu,
    Contention,
    Computation,
}

impl From<Factor> for &str {
    fn from(factor: Factor) -> Self {
        factor.name()
    }
}

impl Factor {
    pub const ALL: [Self; 7] = [
        Self::MpiBalance,
        Self::MpiCommunication,
        Self::OpenMpSerial,
        Self::OpenMpBalance,
        Self::OffCpu,
        Self::Contention,
        Self::Computation,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::MpiBalance => core_time::MPI_BALANCE,
            Self::MpiCommunication => core_time::MPI_COMMUNICATION,
            Self::OpenMpSerial => core_time::OPENMP_SERIAL,
            Self::OpenMpBalance => core_time::OPENMP_BALANCE,
            Self::OffCpu => core_time::OFF_CPU,
            Self::Contention => core_time::CONTENTION,
            Self::Computation => "computation",
        }
    }
}

/// Where a point's core-seconds went. Factors are ratios of these, so their products hold over repeats too.
#[derive(Clone, Copy, Debug)]
pub struct CoreTime {
    pub runs: usize,
    pub mpi_communication: f64,
    pub mpi_balance: f64,
    pub outside_mpi: f64,
    /// How `outside_mpi` divides, if the threads were seen.
    pub threads: Option<ThreadTime>,
    /// Where these were not measured, they are part of `outside_mpi`.
    pub delays: Option<DelayTime>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct DelayTime {
    pub off_cpu: f64,
    pub contention: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct ThreadTime {
    pub openmp_serial: f64,
    pub openmp_balance: f64,
    pub useful: f64,
}

fn is_part(value: &Measurement, part: &str) -> bool {
    value.metric == shared::CORE_TIME
        && matches!(value.labels.get("part"), Some(Value::Text(own)) if **own == *part)
}

impl CoreTime {
    pub fn of(point: &Point, statistic: Statistic) -> Option<Self> {
        let marks = [core_time::OFF_CPU, core_time::USEFUL, core_time::UNSEEN];
        marks.into_iter().find_map(|mark| Self::over_runs_with(mark, point, statistic))
    }

    /// All parts come from the same runs, or they would not add up.
    fn over_runs_with(mark: &str, point: &Point, statistic: Statistic) -> Option<Self> {
        let has_mark = |run: &&Run| run.values.iter().any(|value| is_part(value, mark));
        let runs = Vec::from_iter(point.samples().filter(has_mark));
        let rest = if mark == core_time::UNSEEN { mark } else { core_time::USEFUL };
        let part = |name: &str| {
            let values = runs.iter().map(|run| (Origin::of(run), &run.values[..]));
            let series = series::gather(values, |value| is_part(value, name)).pop()?;
            Some(series.plain_estimate(statistic)?.value).filter(|seconds| *seconds >= 0.0)
        };
        let left = part(rest).filter(|seconds| *seconds > 0.0)?;
        let threads = match rest {
            core_time::USEFUL => Some(ThreadTime {
                openmp_serial: part(core_time::OPENMP_SERIAL)?,
                openmp_balance: part(core_time::OPENMP_BALANCE)?,
                useful: left,
            }),
            _ => None,
        };
        Some(Self {
            runs: runs.len(),
            mpi_communication: part(core_time::MPI_COMMUNICATION)?,
            mpi_balance: part(core_time::MPI_BALANCE)?,
            outside_mpi: threads.map_or(left, |time| time.useful + time.openmp_balance + time.openmp_serial),
            threads,
            delays: part(core_time::OFF_CPU)
                .zip(part(core_time::CONTENTION))
                .map(|(off_cpu, contention)| DelayTime { off_cpu, contention }),
        })
    }

    pub fn total(&self) -> f64 {
        let delays = self.delays.unwrap_or_default();
        self.outside_mpi + self.mpi_balance + delays.off_cpu + delays.contention + self.mpi_communication
    }
}

#[derive(Clone, Debug)]
pub struct Efficiency<'a> {
    /// The point's index in `Dataset::points`.
    pub index: usize,
    pub point: &'a Point,
    pub time: CoreTime,
    /// What `computation` is measured against.
    pub baseline: &'a Point,
    /// The baseline's useful time over this point's, if both are known. It is over 1 where scaling is superlinear.
    pub computation: Option<f64>,
}

impl Efficiency<'_> {
    pub fn factor(&self, factor: Factor) -> Option<f64> {
        let (time, threads) = (&self.time, self.time.threads);
        let of_busiest = time.outside_mpi + time.mpi_balance;
        let uncontended = of_busiest + time.delays.unwrap_or_default().off_cpu;
        let ready = uncontended + time.delays.unwrap_or_default().contention;
        match factor {
            Factor::MpiBalance => Some(time.outside_mpi / of_busiest),
            Factor::MpiCommunication => Some(ready / time.total()),
            Factor::OffCpu => time.delays.map(|_| of_busiest / uncontended),
            Factor::Contention => time.delays.map(|_| uncontended / ready),
            Factor::OpenMpSerial => threads.map(|it| (it.useful + it.openmp_balance) / time.outside_mpi),
            Factor::OpenMpBalance => threads.map(|it| it.useful / (it.useful + it.openmp_balance)),
            Factor::Computation => self.computation,
        }
    }

    pub fn parallel(&self) -> Option<f64> {
        Some(self.time.threads?.useful / self.time.total())
    }

    pub fn global(&self) -> Option<f64> {
        Some(self.parallel()? * self.computation?)
    }

    /// The factors that are known, lowest first.
    pub fn known(&self) -> Vec<(Factor, f64)> {
        let known = Factor::ALL.into_iter().filter_map(|factor| Some((factor, self.factor(factor)?)));
        let mut known = Vec::from_iter(known);
        known.sort_by(|a, b| a.1.total_cmp(&b.1));
        known
    }

    /// Whether the factors that are known account for all the time.
    pub fn is_whole(&self) -> bool {
        self.global().is_some()
    }

    /// The lowest factor. There is none where nothing is lost, or where a factor that is not known may be the lowest.
    pub fn cause(&self) -> Option<Factor> {
        /// From here on, a factor is printed as 100.0%.
        const SHOWN_AS_ALL: f64 = 0.9995;
        // A thread that waits for a CPU also makes the others wait, which looks like imbalance.
        if let Some((warning, _)) = limits_of(self.point).next() {
            return Some(Factor::Contention)
                .filter(|it| warning.code == "starved" && self.factor(*it).is_some());
        }
        let (factor, value) = *self.known().first()?;
        (self.is_whole() && value < SHOWN_AS_ALL).then_some(factor)
    }
}

/// For each point that has other layouts beside it: the one with the fewest cores, of those that `baseline` allows.
fn baselines(dataset: &Dataset) -> HashMap<usize, usize> {
    let mut baselines = HashMap::new();
    for sweep in sweeps::over_all_layouts(dataset, &Grid::new(dataset)) {
        let mut wanted = Vec::from_iter(&dataset.question.baseline);
        wanted.retain(|(name, _)| sweeps::varies(dataset, &sweep.points, name));
        let chosen = sweep.points.iter().copied().min_by_key(|&index| {
            let point = &dataset.points[index];
            let is_wanted = wanted.iter().all(|(name, value)| sweeps::has_value(point, name, value));
            (!is_wanted, point.shape.cores())
        });
        baselines.extend(sweep.points.iter().filter_map(|&index| Some((index, chosen?))));
    }
    baselines
}

/// Gives one for each point that the probe saw, in the matrix's order.
pub fn of_points(dataset: &Dataset) -> Vec<Efficiency<'_>> {
    let times = Vec::from_iter(dataset.points.iter().map(|it| CoreTime::of(it, dataset.question.statistic)));
    if times.iter().all(Option::is_none) {
        return Vec::new();
    }
    let baselines = baselines(dataset);
    let useful = |index: usize| {
        let cores = dataset.points[index].shape.cores() as f64;
        Some(times[index]?.threads?.useful / if dataset.question.is_weak() { cores } else { 1.0 })
    };
    let each = dataset.points.iter().enumerate().filter_map(|(index, point)| {
        let base = baselines.get(&index).copied().unwrap_or(index);
        // An older result is on no curve, and must not pass for its own baseline.
        let computation = if point.superseded { None } else { useful(base).zip(useful(index)) };
        // Useful time without delays cannot be held against one that still has them.
        let knows_delays = |index: usize| times[index].is_some_and(|time| time.delays.is_some());
        let computation = computation.filter(|_| knows_delays(base) == knows_delays(index));
        Some(Efficiency {
            index,
            point,
            time: times[index]?,
            baseline: &dataset.points[base],
            computation: computation.map(|(base, own)| base / own),
        })
    });
    each.collect()
}

/// Notes the probe's own reasons for the points without figures, or else how to get some.
pub fn why_missing(dataset: &Dataset, table: ViewTable, otherwise: &str) -> ViewTable {
    let mut reasons: indexmap::IndexMap<String, Vec<&Point>> = indexmap::IndexMap::new();
    for (_, point) in dataset.current() {
        let reason = point.warnings().into_iter().find(|warning| warning.code == "no_efficiency");
        if let Some(reason) = reason
            && CoreTime::of(point, dataset.question.statistic).is_none()
        {
            reasons.entry(reason.message).or_default().push(point);
        }
    }
    let notes = reasons.iter().take(4).map(|(reason, points)| {
        let places = words::some_of(points.iter().map(|point| words::point(dataset, point)), 3);
        words::printable(&format!("No efficiency at {places}: {reason}."))
    });
    table.with_notes(notes.collect()).or_note(otherwise)
}

struct Factors<'a> {
    efficiency: &'a Efficiency<'a>,
    baseline: &'a str,
}

columns!(Factors<'_>, |Factors { efficiency, baseline }| {
    "cores", PLAIN => efficiency.point.shape.cores();
    "n", DETAIL => efficiency.time.runs;
    "global", FRACTION => efficiency.global();
    "parallel", FRACTION => efficiency.parallel();
    "mpi_balance", FRACTION => efficiency.factor(Factor::MpiBalance);
    "mpi_communication", FRACTION => efficiency.factor(Factor::MpiCommunication);
    "openmp_serial", FRACTION => efficiency.factor(Factor::OpenMpSerial);
    "openmp_balance", FRACTION => efficiency.factor(Factor::OpenMpBalance);
    "off_cpu", FRACTION => efficiency.factor(Factor::OffCpu);
    "contention", FRACTION => efficiency.factor(Factor::Contention);
    "computation", FRACTION => efficiency.factor(Factor::Computation);
    "cause", PLAIN => efficiency.cause().map(Factor::name);
    "baseline", KEY => baseline;
});

pub fn table(dataset: &Dataset) -> ViewTable {
    let rows = of_points(dataset).into_iter().map(|it| {
        let baseline = words::point(dataset, it.baseline);
        let row = Row::about(it.point).with(&Factors { efficiency: &it, baseline: &baseline });
        if std::ptr::eq(it.point, it.baseline) {
            return row;
        }
        let no_baseline = (it.computation.is_none() && it.time.threads.is_some()).then(|| {
            Warning::new(
                "no_baseline",
                format!("the useful time at {baseline} is not known, so neither is computation"),
            )
        });
        row.warned(no_baseline.as_slice()).warned(&it.baseline.warnings_as_baseline())
    });
    let table = ViewTable::new("efficiency", Factors::COLUMNS, rows.collect());
    why_missing(dataset, table, "No run has `core_time`: add `probes = [\"efficiency\"]` to [run].")
}
