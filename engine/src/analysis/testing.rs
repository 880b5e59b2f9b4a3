//! Builds datasets for tests, from a matrix and a function that says what each run measured.

use std::path::PathBuf;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{View, ViewTable};
use crate::model::dataset::{AttemptDir, Axis, Dataset, Outcome, Point, Repeat, Run, Shape};
use crate::model::measure::{Better, Measurement};
use crate::model::provenance::{JobId, Provenance};
use crate::model::state::State;
use crate::model::value::Value;
use crate::output::{self, Format};

pub struct Study {
    dataset: Dataset,
}

impl Study {
    /// One point, one repeat, and `wall_time` as the main metric.
    pub fn new() -> Self {
        let points = vec![Point::default()];
        Self { dataset: Dataset { name: "study".into(), site: "local".into(), points, ..Dataset::default() } }
    }

    pub fn axis(mut self, name: &str, values: impl IntoIterator<Item = Value>) -> Self {
        let axis = Axis { name: name.into(), values: values.into_iter().collect() };
        let extended = |point: &Point, value: &Value| {
            let mut point = point.clone();
            point.params.insert(axis.name.clone(), value.clone());
            point
        };
        let points =
            self.dataset.points.iter().flat_map(|point| axis.values.iter().map(|it| extended(point, it)));
        self.dataset.points = points.collect();
        self.dataset.axes.push(axis);
        self
    }

    pub fn numbers(self, name: &str, values: impl IntoIterator<Item = i64>) -> Self {
        self.axis(name, values.into_iter().map(Value::Int))
    }

    pub fn names(self, name: &str, values: &[&str]) -> Self {
        self.axis(name, values.iter().map(Value::text))
    }

    /// A parameter that is no axis, as from `derive` or a variant's field.
    pub fn derive(mut self, name: &str, value: impl Fn(&Point) -> Value) -> Self {
        for point in &mut self.dataset.points {
            let value = value(point);
            point.params.insert(name.into(), value);
        }
        self
    }

    pub fn metric(mut self, name: &str) -> Self {
        self.dataset.question.metric = name.to_owned();
        self
    }

    pub fn repeat(mut self, count: u32) -> Self {
        self.dataset.question.repeat = Repeat { min: count, max: count, precision: None, time: None };
        self
    }

    /// `values` gets each point and repeat (from 1). A run without values has failed.
    pub fn measure(mut self, mut values: impl FnMut(&Point, u32) -> Vec<Measurement>) -> Dataset {
        for point in &mut self.dataset.points {
            let count =
                |name: &str| point.params.get(name).and_then(Value::as_number).map_or(1, |n| n as u32);
            let (nodes, ranks) = (count("nodes"), count("ranks"));
            let gpus = if point.params.contains_key("gpus") { count("gpus") } else { 0 };
            let ranks_per_node = ranks.div_ceil(nodes);
            point.shape = Shape { nodes, ranks, ranks_per_node, threads: count("threads"), gpus };
            point.profiler = point.params.get("profiler").map_or("none".to_owned(), Value::to_string).into();
            let repeats = 1..=self.dataset.question.repeat.min;
            point.runs = repeats.map(|repeat| run(repeat, values(point, repeat))).collect();
        }
        self.dataset
    }

    /// Runs that measure only `wall_time`.
    pub fn times(self, mut seconds: impl FnMut(&Point, u32) -> f64) -> Dataset {
        self.measure(|point, repeat| vec![time(seconds(point, repeat))])
    }
}

fn run(repeat: u32, values: Vec<Measurement>) -> Run {
    let failed = values.is_empty();
    let started = 1_700_000_000.0 + f64::from(repeat);
    let conditions = crate::model::provenance::Conditions {
        binary_digest: Some("b1".into()),
        host: "node1".into(),
        cpu_model: "Example 9000".into(),
        jobs: 1,
        batch_size: u32::MAX,
        ..Default::default()
    };
    let provenance = Provenance {
        command: "./solver".into(),
        started,
        ended: Some(started + 0.5),
        waiting: 0.0,
        conditions: conditions.into(),
    };
    let outcome = Outcome {
        state: if failed { State::Failed } else { State::Succeeded },
        attempts: 1,
        earlier_failures: 0,
        reason: failed.then(|| "exit status 1".to_owned()),
        exit_code: Some(failed.into()),
        dir: Some(AttemptDir { parent: PathBuf::from("/campaign/runs").into(), step: repeat }),
        log_tail: failed.then(|| "solver: did not converge".to_owned()),
        provenance: Some(provenance),
    };
    Run { repeat, outcome, values, warnings: Vec::new(), facts: Default::default(), is_excluded: false }
}

/// Puts each run into the job of this number. The jobs of different `campaign`s are never the same.
pub fn in_jobs(mut dataset: Dataset, campaign: &str, job: impl Fn(&Point, u32) -> u32) -> Dataset {
    for point in &mut dataset.points {
        let jobs = Vec::from_iter(point.runs.iter().map(|run| job(point, run.repeat)));
        for (run, job) in point.runs.iter_mut().zip(jobs) {
            let origin = run.outcome.provenance.as_mut().unwrap();
            (origin.job, origin.host) = (Some(JobId::new(campaign, job)), format!("node{job}"));
        }
    }
    dataset
}

pub fn time(seconds: f64) -> Measurement {
    Measurement::new("wall_time", seconds, Some("s"))
}

/// A metric for which higher is better.
pub fn rate(metric: &str, value: f64) -> Measurement {
    Measurement { better: Better::Higher, ..Measurement::new(metric, value, Some("MB/s")) }
}

pub fn number(point: &Point, name: &str) -> f64 {
    point.params[name].as_number().unwrap()
}

pub fn is(point: &Point, name: &str, value: &str) -> bool {
    point.params[name] == Value::text(value)
}

/// Random noise that is seeded, so that every simulation gives the same figures.
pub struct Noise(ChaCha8Rng);

impl Noise {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.0.random::<f64>()
    }

    /// Draws a number with a median of 1, whose logarithm has this standard deviation.
    pub fn log_normal(&mut self, spread: f64) -> f64 {
        (self.around(1.0, spread) - 1.0).exp()
    }

    /// Draws from a normal distribution whose standard deviation is `spread` times the mean.
    pub fn around(&mut self, mean: f64, spread: f64) -> f64 {
        let radius = (-2.0 * (1.0 - self.between(0.0, 1.0)).ln()).sqrt();
        mean * (1.0 + spread * radius * self.between(0.0, std::f64::consts::TAU).cos())
    }
}

pub fn written(table: &ViewTable, format: Format) -> String {
    let mut out = Vec::new();
    output::write(table, format, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

pub fn table(view: View, dataset: &Dataset) -> ViewTable {
    output::views::view(view, dataset)
}

/// A view as users get it from `--format json`.
pub fn rows(view: View, dataset: &Dataset) -> Vec<serde_json::Value> {
    serde_json::from_str(&written(&table(view, dataset), Format::Json)).unwrap()
}

#[track_caller]
pub fn assert_near(found: impl Into<serde_json::Value>, expected: f64, tolerance: f64) {
    let found = found.into();
    assert!(
        found.as_f64().is_some_and(|found| (found - expected).abs() <= tolerance),
        "{found} is not {expected}"
    );
}

/// Times of LLNL's AMG on two ranks, as measured at eight thread counts.
pub fn amg() -> Dataset {
    let mut times = [173.35, 94.93, 53.39, 29.08, 19.62, 15.85, 15.49, 14.78].into_iter();
    Study::new()
        .numbers("ranks", [2])
        .numbers("threads", [1, 2, 4, 8, 16, 32, 64, 96])
        .times(|_, _| times.next().unwrap())
}

/// A few sizes of `osu_bibw` under UCX, as measured with all rails and with one.
pub fn ucx() -> Dataset {
    let table = [
        (1024, 5554.62, 6107.93),
        (2048, 9243.91, 9917.07),
        (16384, 35251.82, 35111.41),
        (32768, 61789.94, 41246.49),
        (65536, 68835.51, 43126.46),
        (4_194_304, 90710.37, 49400.70),
    ];
    Study::new().names("ucx", &["default", "one-rail"]).metric("bandwidth").measure(|point, _| {
        let values = table.iter().map(|&(size, all, one)| {
            let value = rate("bandwidth", if is(point, "ucx", "default") { all } else { one });
            value.labelled("test", Value::text("bibw")).labelled("size", Value::Int(size))
        });
        values.collect()
    })
}
