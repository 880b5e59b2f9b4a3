//! What a run yields: numbers with labels, warnings, and facts in words.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::sharing::{Name, Shared};
use super::value::Value;

pub type Labels = Shared<BTreeMap<String, Value>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    #[default]
    Lower,
    Higher,
}

/// One finite number from one run. `(metric, labels)` is unique within the run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub metric: Name,
    pub value: f64,
    #[serde(default)]
    pub unit: Option<Name>,
    #[serde(default)]
    pub labels: Labels,
    #[serde(default)]
    pub better: Better,
}

impl Measurement {
    pub fn new(metric: &str, value: f64, unit: Option<&str>) -> Self {
        Self {
            metric: metric.into(),
            value,
            unit: unit.map(Name::from),
            labels: Labels::default(),
            better: Better::Lower,
        }
    }

    pub fn unit(&self) -> Option<&str> {
        self.unit.as_ref().map(|unit| unit.as_str())
    }

    pub fn labelled(mut self, name: &str, value: Value) -> Self {
        self.labels.insert(name.to_owned(), value);
        self
    }
}

/// The names and labels met so far. Each run repeats those of the others, and they take far more room than its numbers.
#[derive(Default)]
pub struct Vocabulary {
    names: HashSet<Name>,
    labels: HashMap<String, Labels>,
}

impl Vocabulary {
    pub fn share(&mut self, values: &mut Vec<Measurement>) {
        for value in values.iter_mut() {
            for name in value.unit.iter_mut().chain([&mut value.metric]) {
                match self.names.get(&*name) {
                    Some(known) => *name = known.clone(),
                    None => drop(self.names.insert(name.clone())),
                }
            }
            let text = serde_json::to_string(&value.labels).unwrap_or_default();
            value.labels = self.labels.entry(text).or_insert_with(|| value.labels.clone()).clone();
        }
        values.shrink_to_fit();
    }
}

/// A reason to doubt a number. `code` is stable; `message` is for people.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Warning {
    pub code: String,
    pub message: String,
}

impl Warning {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), message: message.into() }
    }
}

/// All that was read from a run's output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    pub values: Vec<Measurement>,
    pub warnings: Vec<Warning>,
    /// Observations that are not numbers, such as the transports that UCX chose.
    pub facts: BTreeMap<String, String>,
    /// What could not be read or does not hold, with file and line. Any entry makes the run invalid.
    pub problems: Vec<String>,
    /// Those of the problems that are checks which do not hold, although all that they need could be read.
    #[serde(skip)]
    pub failed_checks: Vec<String>,
    /// The version of the code that read a whole run.
    pub reader: u32,
}

impl Reading {
    pub fn merge(&mut self, other: Self) {
        self.values.extend(other.values);
        self.warnings.extend(other.warnings);
        self.facts.extend(other.facts);
        self.problems.extend(other.problems);
    }
}

/// Metrics that plugins and specs share, so that every source feeds the same views.
pub mod shared {
    pub const WALL_TIME: &str = "wall_time";
    pub const USER_TIME: &str = "user_time";
    pub const SYSTEM_TIME: &str = "system_time";
    pub const MAX_RSS: &str = "max_rss";
    /// The sum of the ranks' peaks.
    pub const TOTAL_RSS: &str = "total_rss";
    /// Under a launcher: `wall_time` less the longest rank's own time.
    pub const LAUNCH_TIME: &str = "launch_time";
    /// The seconds of the program, without its profiler's own work.
    pub const APPLICATION_TIME: &str = "application_time";
    /// CPU seconds, labelled `node`, `rank`, `pid` and `tid` as far as they are known.
    pub const THREAD_TIME: &str = "thread_time";
    /// The part of `thread_time` spent inside MPI and OpenMP, with the same labels.
    pub const THREAD_WAIT_TIME: &str = "thread_wait_time";
    /// How many CPUs a thread may use, with `thread_time`'s labels and `cpus` (text, as `0-3,8`).
    pub const THREAD_CPUS: &str = "thread_cpus";
    /// Seconds, labelled `module` and `function`.
    pub const FUNCTION_TIME: &str = "function_time";
    /// A function's seconds on the thread that spent longest in it, labelled `module` and `function`.
    pub const FUNCTION_LONGEST_TIME: &str = "function_longest_time";
    /// Percent, labelled `module` and `function`.
    pub const FUNCTION_SHARE: &str = "function_share";
    /// Percent in a function's hottest line or loop, labelled `module`, `function` and `location`.
    pub const LINE_SHARE: &str = "line_share";
    /// Percent, labelled `module` and `build` with the names of [`crate::model::code::Compiled`].
    pub const BUILD_SHARE: &str = "build_share";
    /// Percent, labelled `category`: `program`, `mpi`, `openmp`, `system` or a profiler's finer one.
    pub const TIME_SHARE: &str = "time_share";
    /// A count for the whole run, labelled `event`.
    pub const COUNTER: &str = "counter";
    /// One rank's count, labelled `event`, `rank` and perhaps `region`.
    pub const RANK_COUNTER: &str = "rank_counter";
    /// Joules, labelled `domain`.
    pub const ENERGY: &str = "energy";
    /// Mean watts, labelled `domain`.
    pub const POWER: &str = "power";
    /// Core-seconds, labelled `part` with the names in [`super::core_time`].
    pub const CORE_TIME: &str = "core_time";
    /// A rank's seconds of work outside MPI, labelled `rank`.
    pub const RANK_WORK_TIME: &str = "rank_work_time";
    /// These three are sums over the ranks, labelled `call`.
    pub const MPI_CALL_TIME: &str = "mpi_call_time";
    pub const MPI_CALL_COUNT: &str = "mpi_call_count";
    pub const MPI_CALL_BYTES: &str = "mpi_call_bytes";
    /// The core-seconds of one place in the program, with the labels of [`super::place`].
    pub const PLACE_TIME: &str = "place_time";
    /// The part of those that is due to some work, which has two more labels.
    pub const PLACE_CAUSE: &str = "place_cause";
}

/// The parts of a run's core-seconds. A loss has the name of the factor that it lowers.
pub mod core_time {
    pub const USEFUL: &str = "useful";
    pub const MPI_BALANCE: &str = "mpi_balance";
    pub const MPI_COMMUNICATION: &str = "mpi_communication";
    pub const CONTENTION: &str = "contention";
    pub const OFF_CPU: &str = "off_cpu";
    pub const OPENMP_SERIAL: &str = "openmp_serial";
    pub const OPENMP_BALANCE: &str = "openmp_balance";
    /// All outside MPI, in place of the useful and the OpenMP parts, where the threads could not be followed.
    pub const UNSEEN: &str = "unseen";
}

/// The labels of a place in the program, and the values of its `kind`.
pub mod place {
    pub const KIND: &str = "kind";
    pub const MPI: &str = "mpi";
    pub const REGION: &str = "region";
    /// The code between two calls or regions. Its name and location are those of the second.
    pub const CODE: &str = "code";
    /// The launch and the exit, which have no other label.
    pub const START: &str = "start";

    pub const NAME: &str = "name";
    pub const LOCATION: &str = "location";
    /// These two name the call or region at which `code` begins.
    pub const AFTER: &str = "after";
    pub const AFTER_LOCATION: &str = "after_location";
    /// A cause has a location, and the name of a function or else of the site that the work comes before.
    pub const WORK: &str = "work";
    pub const WORK_BEFORE: &str = "work_before";
    pub const WORK_LOCATION: &str = "work_location";
}
