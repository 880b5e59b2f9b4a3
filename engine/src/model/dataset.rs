//! A campaign's results in memory: the one input of every view, comparison and report.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::kind::StudyKind;
use super::measure::{Measurement, Warning};
use super::provenance::{JobId, Provenance};
use super::sharing::{Name, Shared};
use super::state::State;
use super::value::{Params, Value};

#[derive(Clone, Debug, Default)]
pub struct Dataset {
    pub name: String,
    pub site: String,
    /// A study with cases has a dataset for each.
    pub case: Option<Arc<str>>,
    pub spec_text: String,
    /// The included files and `--set`s, each with its name.
    pub more_spec: Vec<(String, String)>,
    pub question: Question,
    /// Build axes, then run axes, in the spec's order. Derived parameters are not axes.
    pub axes: Vec<Axis>,
    pub builds: Vec<Build>,
    /// The prepare steps, each with the NAME of its `[prepare.NAME]`.
    pub prepared: Vec<(Arc<str>, Build)>,
    /// The points are in the matrix's order. `where` and `--only` may have left combinations out.
    pub points: Vec<Point>,
    /// The files that the runs were imported from, in words. scalerun did not make such runs.
    pub imported_from: Option<String>,
    /// What a figure calls its campaign, where the study and the site will not do.
    pub label: Option<Arc<str>>,
    /// The expression of `--only`.
    pub only: Option<String>,
}

/// What `[analyze]` and `repeat` ask of the results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// The main metric. It may be a labelled one, such as a curve.
    pub metric: String,
    pub scaling: Scaling,
    /// The axis or derived parameter that adds resources along a curve.
    pub over: Option<String>,
    pub baseline: Params,
    pub repeat: Repeat,
    #[serde(default)]
    pub statistic: Statistic,
    /// The axes that change the amount of work.
    #[serde(default)]
    pub workload: Vec<String>,
    /// `workload = []` says that no axis does, whatever it looks like.
    #[serde(default)]
    pub has_no_workload: bool,
    /// The axes that choose among the run's inputs.
    #[serde(default)]
    pub input_axes: Vec<String>,
    /// The efficiency down to which a program scales well, if the study names one.
    #[serde(default)]
    pub efficiency: Option<f64>,
    /// The metrics that the spec defines or checks.
    #[serde(default)]
    pub metrics: Vec<DeclaredMetric>,
    /// `expect`, `checks` or a parser would notice a run that left its work undone.
    #[serde(default)]
    pub checks_output: bool,
    /// The metric to spend little of, if the study names one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<String>,
    /// The efficiency under which the larger sizes of a curve are skipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_below: Option<f64>,
    /// An expression for the runs to leave out.
    #[serde(default)]
    pub exclude: Option<String>,
    /// The derived parameters that look like a problem size which grows with the cores.
    #[serde(default)]
    pub growing_sizes: Vec<String>,
    #[serde(default)]
    pub references: Vec<Reference>,
    /// The site's values that the references and `exclude` use, as `site.triad`.
    #[serde(default)]
    pub site_values: Params,
    /// The axis `host` has the nodes of a partition.
    #[serde(default)]
    pub is_for_each_node: bool,
    /// `binary` has a placeholder, as where each rank count has its own program.
    #[serde(default)]
    pub has_binary_per_point: bool,
    #[serde(flatten)]
    pub kind: StudyKind,
}

impl Question {
    pub fn is_weak(&self) -> bool {
        self.scaling == Scaling::Weak
    }

    pub fn efficiency(&self) -> f64 {
        self.efficiency.unwrap_or(0.7)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeclaredMetric {
    pub name: String,
    pub is_rate: bool,
    /// The spec says which way is better.
    pub has_direction: bool,
    /// It is something that the program computes, and no check says what is close enough.
    pub is_unchecked_result: bool,
}

/// What a metric is expected to be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    pub metric: String,
    /// An expression that gives the expected value.
    pub value: String,
    /// How far off it may be. A side that has none is open.
    pub below: Option<Tolerance>,
    pub above: Option<Tolerance>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Tolerance {
    /// A fraction of the expected value.
    Fixed(f64),
    /// An expression that gives a percentage, such as `5%`, or a fraction.
    Computed(String),
}

impl Default for Question {
    fn default() -> Self {
        Self {
            metric: crate::model::measure::shared::WALL_TIME.to_owned(),
            scaling: Scaling::Strong,
            over: None,
            baseline: Params::new(),
            repeat: Repeat { min: 1, max: 1, precision: None, time: None },
            statistic: Statistic::Mean,
            workload: Vec::new(),
            has_no_workload: false,
            input_axes: Vec::new(),
            efficiency: None,
            metrics: Vec::new(),
            checks_output: false,
            cost: None,
            stop_below: None,
            exclude: None,
            growing_sizes: Vec::new(),
            references: Vec::new(),
            site_values: Params::new(),
            is_for_each_node: false,
            has_binary_per_point: false,
            kind: StudyKind::Matrix,
        }
    }
}

/// The warning about a derived size, before the runs and after.
pub fn growing_size_warning(name: &str, is_over_gpus: bool) -> String {
    let resource = if is_over_gpus { "GPUs" } else { "cores" };
    format!(
        "{name} grows with the {resource}, but the study is read as strong scaling, where the problem is fixed; \
         if {name} is the problem's size, add `scaling = \"weak\"` to [analyze]"
    )
}

/// What stands for a point's repeats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Statistic {
    #[default]
    Mean,
    Median,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scaling {
    Strong,
    Weak,
}

/// A fixed count has `min == max` and no precision.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repeat {
    pub min: u32,
    pub max: u32,
    /// The wanted half-width of the 95% interval, as a fraction of the mean.
    pub precision: Option<f64>,
    /// The seconds that a point's runs may take in all, beyond which none is added to `min`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    /// Also the name of its parameter, as `threads` or `env.OMP_PROC_BIND`.
    pub name: Arc<str>,
    /// The values in the spec's order. Those of an axis of variants are their names.
    pub values: Vec<Value>,
}

#[derive(Clone, Debug, Default)]
pub struct Point {
    /// Every axis, then variants' fields and derived parameters.
    pub params: Shared<Params>,
    pub shape: Shape,
    /// `none`, or the plugin's name. Speedup is never computed across profilers.
    pub profiler: Name,
    /// Replaced by an edit or by `--redo`, and present only with `--history`. Such a point may have
    /// other parameters than `Dataset::axes`, and takes no part in curves or comparisons.
    pub superseded: bool,
    /// Every wanted repeat in order, whatever its state.
    pub runs: Vec<Run>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    pub nodes: u32,
    pub ranks: u32,
    /// The ranks on the fullest node.
    pub ranks_per_node: u32,
    pub threads: u32,
    /// The GPUs on each node.
    pub gpus: u32,
}

impl Default for Shape {
    fn default() -> Self {
        Self { nodes: 1, ranks: 1, ranks_per_node: 1, threads: 1, gpus: 0 }
    }
}

impl Shape {
    /// Whether every node has the same number of ranks.
    pub fn is_even(&self) -> bool {
        self.nodes * self.ranks_per_node == self.ranks
    }

    pub fn cores(&self) -> u64 {
        u64::from(self.ranks) * u64::from(self.threads)
    }

    pub fn total_gpus(&self) -> u64 {
        u64::from(self.nodes) * u64::from(self.gpus)
    }
}

#[derive(Clone, Debug)]
pub struct Run {
    /// Repeats are counted from 1.
    pub repeat: u32,
    pub outcome: Outcome,
    /// Empty unless the run succeeded.
    pub values: Vec<Measurement>,
    pub warnings: Vec<Warning>,
    pub facts: Shared<BTreeMap<String, String>>,
    /// It succeeded, but `exclude` in `[analyze]` holds for it.
    pub is_excluded: bool,
}

impl Run {
    /// Whether it enters statistics.
    pub fn is_sample(&self) -> bool {
        self.outcome.state == State::Succeeded && !self.is_excluded
    }

    pub fn warns(&self, code: &str) -> bool {
        self.warnings.iter().any(|warning| warning.code == code)
    }

    pub fn job(&self) -> Option<JobId> {
        self.outcome.provenance.as_ref()?.job
    }

    /// The share of its time for which it waited for a CPU.
    pub fn waiting(&self) -> f64 {
        self.outcome.provenance.as_ref().map_or(0.0, |origin| origin.waiting)
    }

    /// The host on which the run started, and then its job's other nodes.
    pub fn hosts(&self) -> Vec<&str> {
        let Some(origin) = &self.outcome.provenance else { return Vec::new() };
        let others = origin.nodes.iter().map(|node| &node.host).filter(|host| **host != origin.host);
        [&origin.host].into_iter().chain(others).map(String::as_str).filter(|host| !host.is_empty()).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Build {
    pub params: Params,
    pub outcome: Outcome,
}

/// How a build or run stands, from the attempt that counts.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub state: State,
    pub attempts: u32,
    /// How many of the attempts before this one failed through a fault of the program.
    pub earlier_failures: u32,
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
    pub dir: Option<AttemptDir>,
    /// The end of its output; read only for failures.
    pub log_tail: Option<String>,
    /// Absent until an attempt has started.
    pub provenance: Option<Provenance>,
}

/// An attempt's folder, in two parts, so that the attempts of a batch share the long one.
#[derive(Clone, Debug)]
pub struct AttemptDir {
    /// The absolute path of the folder that has the batch's steps.
    pub parent: Shared<PathBuf>,
    pub step: u32,
}

impl AttemptDir {
    pub fn path(&self) -> PathBuf {
        self.parent.join(self.step.to_string())
    }
}

impl Dataset {
    /// The points that take part in curves and comparisons, with their indices.
    pub fn current(&self) -> impl Iterator<Item = (usize, &Point)> {
        self.points.iter().enumerate().filter(|(_, point)| !point.superseded)
    }

    /// Says that the data was imported, for every output.
    pub fn import_note(&self) -> Option<String> {
        let files = self.imported_from.as_ref()?;
        Some(format!("This data was imported from {files}; scalerun did not see how the runs were made."))
    }

    /// Whether imported runs are known only by their nodes, so that nothing says how many cores they had.
    pub fn lacks_cores(&self) -> bool {
        let has = |name: &str| self.points.first().is_some_and(|point| point.params.contains_key(name));
        self.imported_from.is_some()
            && has("nodes")
            && !["ranks", "ranks_per_node", "cores"].into_iter().any(has)
            && self.points.iter().any(|point| point.shape.nodes > 1)
    }

    /// What a reader who did not type the command must be told.
    pub fn provisos(&self) -> Vec<String> {
        let only = self.only.as_ref().map(|only| format!("This covers only the runs for which {only}."));
        self.import_note().into_iter().chain(only).collect()
    }

    pub fn states(&self) -> BTreeMap<State, usize> {
        states(self.current().map(|(_, point)| point))
    }

    /// The point's values on the axes that have several: enough to tell it from the others.
    pub fn coordinates(&self, point: &Point) -> Params {
        self.swept(&point.params)
    }

    /// Those of the parameters that are axes with several values.
    pub fn swept(&self, params: &Params) -> Params {
        let swept = self.axes.iter().filter(|axis| axis.values.len() > 1);
        swept.filter_map(|axis| Some((axis.name.clone(), params.get(&axis.name)?.clone()))).collect()
    }
}

/// How many of these points' runs are in each state.
pub fn states<'a>(points: impl IntoIterator<Item = &'a Point>) -> BTreeMap<State, usize> {
    let mut states = BTreeMap::new();
    for run in points.into_iter().flat_map(|point| &point.runs) {
        *states.entry(run.outcome.state).or_default() += 1;
    }
    states
}

impl Point {
    /// The runs that enter statistics.
    pub fn samples(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| run.is_sample())
    }

    pub fn excluded(&self) -> usize {
        self.runs.iter().filter(|run| run.is_excluded).count()
    }

    pub fn is_profiled(&self) -> bool {
        self.profiler != "none"
    }

    pub fn is_skipped(&self) -> bool {
        !self.runs.is_empty() && self.runs.iter().all(|run| run.outcome.state == State::Skipped)
    }

    pub fn has_result(&self) -> bool {
        self.samples().next().is_some()
    }

    /// Its runs' distinct warnings: a few of each code, since every row about the point repeats them.
    pub fn warnings(&self) -> Vec<Warning> {
        const PER_CODE: usize = 8;
        let mut kept: Vec<Warning> = Vec::new();
        if let excluded @ 1.. = self.excluded() {
            let message = format!("`exclude` leaves out {excluded} of this point's {} runs", self.runs.len());
            kept.push(Warning::new("excluded", message));
        }
        for warning in self.runs.iter().filter(|run| !run.is_excluded).flat_map(|run| &run.warnings) {
            if kept.iter().filter(|other| other.code == warning.code).count() < PER_CODE
                && !kept.contains(warning)
            {
                kept.push(warning.clone());
            }
        }
        kept
    }

    /// Its warnings, worded for the rows of other points that are measured against it.
    pub fn warnings_as_baseline(&self) -> Vec<Warning> {
        let mut warnings = self.warnings();
        warnings.iter_mut().for_each(|warning| warning.message.insert_str(0, "in the baseline: "));
        warnings
    }
}
