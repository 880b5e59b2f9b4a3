//! Gathers the repeats of each (metric, labels) of a point into one sample.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use indexmap::{IndexMap, IndexSet};

use super::stats::Moments;
use super::stats::estimate::{Estimate, Origin};
use crate::error::Error;
use crate::model::dataset::{Dataset, Point, Run, Statistic};
use crate::model::measure::{Better, Labels, Measurement, shared};
use crate::model::role::Role;
use crate::model::value::Value;

/// Lets values be the keys of a map. They are always finite, so equality is total; `2` and `2.0` are equal.
#[derive(Clone, Copy, Debug)]
pub struct ValueKey<'a>(pub &'a Value);

impl PartialEq for ValueKey<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self.0, other.0) {
            (Value::Int(whole), Value::Float(real)) | (Value::Float(real), Value::Int(whole)) => {
                *whole as f64 == *real
            }
            (own, other) => own == other,
        }
    }
}

impl Eq for ValueKey<'_> {}

impl Hash for ValueKey<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.0 {
            Value::Unset => {}
            Value::Bool(flag) => flag.hash(state),
            Value::Int(number) => (*number as f64).to_bits().hash(state),
            // Adding zero makes -0.0 the same as 0.0.
            Value::Float(number) => (number + 0.0).to_bits().hash(state),
            Value::Text(text) => text.hash(state),
            Value::List(items) => items.iter().for_each(|item| ValueKey(item).hash(state)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SeriesKey<'a> {
    pub metric: &'a str,
    pub labels: &'a Labels,
}

impl Eq for SeriesKey<'_> {}

impl Hash for SeriesKey<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.metric.hash(state);
        self.labels.values().for_each(|value| ValueKey(value).hash(state));
    }
}

#[derive(Clone, Debug)]
pub struct Series<'a> {
    pub metric: &'a str,
    pub labels: &'a Labels,
    pub unit: Option<&'a str>,
    pub better: Better,
    /// The values in the order of the repeats. There is at least one.
    pub values: Vec<f64>,
    /// The run that gave each value.
    pub origins: Vec<Origin>,
}

impl<'a> Series<'a> {
    pub fn key(&self) -> SeriesKey<'a> {
        SeriesKey { metric: self.metric, labels: self.labels }
    }

    pub fn moments(&self) -> Option<Moments> {
        Moments::of(self.values.iter().copied())
    }

    /// The estimate that comparisons use, in which the mean of a rate is harmonic.
    pub fn estimate(&self, statistic: Statistic) -> Option<Estimate> {
        Estimate::of(&self.values, &self.origins, self.better, statistic)
    }

    /// The estimate that `summary` lists and `precision` is about. Its mean is arithmetic, also for a rate.
    pub fn plain_estimate(&self, statistic: Statistic) -> Option<Estimate> {
        Estimate::of(&self.values, &self.origins, Better::Lower, statistic)
    }

    /// Which way is better, unless it is a result that the program computes.
    pub fn direction(&self) -> Option<Better> {
        (Role::of(self.metric, self.unit, self.better) != Role::Result).then_some(self.better)
    }

    pub fn is_duration(&self) -> bool {
        Role::of(self.metric, self.unit, self.better) == Role::Time
    }

    /// Whether a run took no time by this metric, which means that its clock is too coarse to tell how long.
    pub fn has_zero_time(&self) -> bool {
        self.values.contains(&0.0) && self.is_duration()
    }

    /// Its place on a message-size curve.
    pub fn size(&self) -> Option<f64> {
        size_of(self.labels)
    }
}

pub fn size_of(labels: &Labels) -> Option<f64> {
    labels.get("size")?.as_number()
}

/// The labels that all sizes of a curve share, as the key of a map.
pub fn labels_but_size(labels: &Labels) -> Vec<(&String, ValueKey<'_>)> {
    let is_kept = |name: &str| name != "size" || size_of(labels).is_none();
    labels.iter().filter(|(name, _)| is_kept(name)).map(|(name, value)| (name, ValueKey(value))).collect()
}

pub fn without_size(labels: &Labels) -> Labels {
    labels_but_size(labels).into_iter().map(|(name, value)| (name.clone(), value.0.clone())).collect()
}

fn main_value(dataset: &Dataset) -> Option<&Measurement> {
    let mut values = dataset.points.iter().flat_map(Point::samples).flat_map(|run| &run.values);
    values.find(|value| value.metric == dataset.question.metric.as_str())
}

/// The role of the study's main metric. One of which nothing else is known is most often a time.
pub fn main_role(dataset: &Dataset) -> Role {
    match main_value(dataset).map(Measurement::role) {
        Some(role @ (Role::Rate | Role::Cost)) => role,
        _ => Role::Time,
    }
}

/// The main metric, if neither its unit, its name nor the spec says which way is better.
pub fn main_without_direction(dataset: &Dataset) -> Option<&Measurement> {
    let main = main_value(dataset).filter(|main| main.role() == Role::Result)?;
    let mut declared = dataset.question.metrics.iter();
    (!declared.any(|metric| main.metric == metric.name.as_str() && metric.has_direction)).then_some(main)
}

/// Whether a value is labelled by something that the next run will not share, such as a thread's id. There is
/// then nothing to average or compare.
pub fn differs_by_run(metric: &str, labels: &Labels) -> bool {
    [shared::THREAD_TIME, shared::THREAD_WAIT_TIME, shared::THREAD_CPUS].contains(&metric)
        || [shared::PLACE_TIME, shared::PLACE_CAUSE].contains(&metric)
        || labels.contains_key("pid")
        || labels.contains_key("tid")
}

/// The wanted values of these runs, in the order in which they first appear.
pub fn gather<'a>(
    runs: impl Iterator<Item = (Origin, &'a [Measurement])>,
    wanted: impl Fn(&Measurement) -> bool,
) -> Vec<Series<'a>> {
    let mut found: IndexMap<SeriesKey, Series> = IndexMap::new();
    for (origin, values) in runs {
        for (place, value) in values.iter().filter(|value| wanted(value)).enumerate() {
            let key = SeriesKey { metric: &value.metric, labels: &value.labels };
            // Repeats nearly always list their values in the same order, which saves hashing.
            let series = match found.get_index_mut(place) {
                Some((known, series)) if *known == key => series,
                _ => found.entry(key).or_insert_with(|| Series {
                    metric: key.metric,
                    labels: key.labels,
                    unit: value.unit(),
                    better: value.better,
                    values: Vec::new(),
                    origins: Vec::new(),
                }),
            };
            series.values.push(value.value);
            series.origins.push(origin);
        }
    }
    found.into_values().collect()
}

/// The wanted series with the labels that they were measured with.
pub fn as_measured(point: &Point, wanted: impl Fn(&Measurement) -> bool) -> Vec<Series<'_>> {
    let runs = point.samples().map(|run| (Origin::of(run), run.values.as_slice()));
    gather(runs, wanted)
}

/// The labels of what all of a run's GPUs draw together.
static ALL_GPUS: LazyLock<Labels> =
    LazyLock::new(|| std::collections::BTreeMap::from([("domain".to_owned(), Value::text("gpu"))]).into());

fn is_drawn_by_one_gpu(value: &Measurement) -> bool {
    value.labels.contains_key("gpu")
        && value.labels.get("domain") == ALL_GPUS.get("domain")
        && [shared::ENERGY, shared::POWER].contains(&value.metric.as_str())
}

/// The series to hold against another point's. The GPUs' energy and power are summed, since each GPU draws less
/// energy where there are more of them, while the run may draw more.
pub fn of_point(point: &Point, wanted: impl Fn(&Measurement) -> bool) -> Vec<Series<'_>> {
    let has_gpus = Cell::new(false);
    let mut found = as_measured(point, |value| {
        let is_part = is_drawn_by_one_gpu(value);
        has_gpus.set(has_gpus.get() || is_part);
        !is_part && wanted(value)
    });
    if has_gpus.get() {
        found.extend(
            [shared::ENERGY, shared::POWER].into_iter().filter_map(|it| over_gpus(point, it, &wanted)),
        );
    }
    found
}

fn over_gpus<'a>(
    point: &'a Point,
    metric: &'a str,
    wanted: impl Fn(&Measurement) -> bool,
) -> Option<Series<'a>> {
    let parts =
        |run: &'a Run| run.values.iter().filter(move |it| it.metric == metric && is_drawn_by_one_gpu(it));
    let first = point.samples().flat_map(parts).next()?;
    let total = |run: &'a Run| Some((parts(run).map(|it| it.value).reduce(|a, b| a + b)?, Origin::of(run)));
    let (values, origins) = point.samples().filter_map(total).unzip();
    let series =
        Series { metric, labels: &ALL_GPUS, unit: first.unit(), better: first.better, values, origins };
    wanted(&Measurement { labels: ALL_GPUS.clone(), ..first.clone() }).then_some(series)
}

/// A metric's series that can be followed from run to run: one, or one for each set of labels.
pub fn of_metric<'a>(point: &'a Point, metric: &str) -> Vec<Series<'a>> {
    of_point(point, |value| value.metric == metric && !differs_by_run(metric, &value.labels))
}

/// The metrics that some run of the dataset gave, in the order in which they first appear.
pub fn metrics(dataset: &Dataset) -> IndexSet<&str> {
    let runs = dataset.points.iter().flat_map(Point::samples);
    runs.flat_map(|run| &run.values).map(|value| value.metric.as_str()).collect()
}

pub fn no_such_metric(dataset: &Dataset, metric: &str) -> Error {
    match metrics(dataset) {
        known if known.is_empty() => Error::input("no run has succeeded"),
        known if known.contains(metric) => Error::input(format!(
            "`{metric}` is of single threads or addresses, which differ from run to run"
        )),
        known => Error::unknown("metric", metric, known),
    }
}
