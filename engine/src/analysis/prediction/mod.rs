//! What a run would take and cost at a size that was not measured.

mod laws;

use std::collections::HashMap;

pub use laws::Range;
use laws::{Extrapolation, Growth, MIN_SIZES, Sample};

use super::cost::{self, Footprint, Hours};
use super::names::is_resource_name;
use super::stats::Moments;
use super::views::scaling::{self, Curve, CurvePoint};
use super::{series, sweeps, words};
use crate::error::{Error, Result};
use crate::model::dataset::{Dataset, Point};
use crate::model::measure::Better;
use crate::model::value::{Params, Value, describe};

pub const MAX_REACH: f64 = 64.0;
/// A range whose ends are further apart than this factor is of no use for asking for time.
const MAX_USEFUL_WIDTH: f64 = 4.0;
pub const RESOURCES: [&str; 7] =
    ["nodes", "ranks", "ranks_per_node", "threads", "cores", "gpus", "total_gpus"];

/// A curve, made ready to be continued along one parameter.
pub struct Predictor<'a> {
    pub curve: Curve<'a>,
    /// Each measured value of the parameter in rising order, with the point that stands for it.
    pub measured: Vec<(f64, CurvePoint<'a>)>,
    growth: Growth,
    of_metric: Extrapolation,
    of_seconds: Option<Extrapolation>,
    footprints: Vec<Footprint>,
}

#[derive(Clone, Copy, Debug)]
pub struct Prediction {
    pub size: f64,
    /// The size over the largest that was measured.
    pub reach: f64,
    pub metric: Range,
    pub seconds: Option<Range>,
    pub footprint: Footprint,
}

impl Prediction {
    pub fn hours(&self, kind: Hours) -> Option<Range> {
        Some(self.seconds?.times(self.footprint.rate(kind)?))
    }

    /// Returns the size to measure next if the range is too wide to use: halfway there, counted in doublings.
    pub fn measure_next(&self) -> Option<f64> {
        let doublings = (self.reach.log2() / 2.0).ceil().max(1.0);
        let next = (self.size / self.reach * doublings.exp2()).min(self.size);
        (self.metric.high / self.metric.low > MAX_USEFUL_WIDTH).then_some(next)
    }
}

/// Returns a predictor for each curve along `over`, and a note on each curve that can have none.
pub fn predictors<'a>(dataset: &'a Dataset, over: &str) -> Result<(Vec<Predictor<'a>>, Vec<String>)> {
    let metric = &dataset.question.metric;
    if Hours::named(metric).is_some() {
        return Err(Error::input(format!(
            "`{metric}` comes with every prediction of a time, so predict that"
        )));
    }
    if !dataset.question.kind.is_matrix() {
        return Err(Error::input("only a matrix has curves to continue, and this study is none"));
    }
    let values = || dataset.current().filter_map(|(_, point)| sweeps::parameter(point, over));
    if values().next().is_none() {
        let axes = dataset.axes.iter().map(|axis| &*axis.name);
        return Err(Error::unknown(
            "parameter",
            over,
            axes.chain(["nodes", "ranks", "threads", "cores", "total_gpus"]),
        ));
    }
    if !values().all(|value| value.as_number().is_some_and(|number| number > 0.0)) {
        return Err(Error::input(format!(
            "`{over}` is no size, since not all of its values are positive numbers"
        )));
    }
    let mut predictors = Vec::new();
    let mut notes = Vec::new();
    for curve in scaling::curves_over(dataset, metric, over) {
        let growth = growth_of(dataset, &curve)?;
        let name = name_of(dataset, &curve);
        match Predictor::new(dataset, curve, growth) {
            Ok(predictor) => predictors.push(predictor),
            Err(why) => notes.push(format!("{name} {why}")),
        }
    }
    if predictors.is_empty() && notes.is_empty() {
        notes.push(format!(
            "{metric} has no curve along {over}, and a prediction takes results at {MIN_SIZES} sizes"
        ));
    }
    Ok((predictors, notes))
}

/// Gives `the curve with cc=gcc`, or `the curve` if nothing tells it from others.
pub fn name_of(dataset: &Dataset, curve: &Curve) -> String {
    let with = format!("{} {}", describe(&dataset.swept(&curve.fixed)), words::labels(curve.labels));
    if with.trim().is_empty() { "the curve".to_owned() } else { format!("the curve with {}", with.trim()) }
}

fn growth_of(dataset: &Dataset, curve: &Curve) -> Result<Growth> {
    let question = &dataset.question;
    let over = &*curve.over;
    let adds_cores = curve.points.iter().any(|it| it.point.shape.cores() != curve.base().point.shape.cores());
    let is_workload = question.workload.iter().any(|axis| axis == over);
    if adds_cores
        || RESOURCES.contains(&over)
        || !is_workload && (is_resource_name(over) || question.over.as_deref() == Some(over))
    {
        Ok(if question.is_weak() { Growth::Weak } else { Growth::Strong })
    } else if is_workload {
        Ok(Growth::Problem)
    } else {
        Err(Error::input(format!("`{over}` is neither a resource nor a workload, so no law is known for it"))
            .help(format!("if it is the problem's size, add `workload = [\"{over}\"]` to [analyze] and `run` again, which repeats nothing")))
    }
}

fn sample(size: f64, time: f64, repeats: &[f64]) -> Sample {
    let logarithms = Moments::of(repeats.iter().map(|value| value.ln()));
    let noise = logarithms.and_then(|moments| moments.stddev).filter(|noise| noise.is_finite());
    Sample { size, time, noise: noise.unwrap_or(0.0) }
}

/// A size as a parameter's value.
pub fn as_value(size: f64) -> Value {
    if size.fract() == 0.0 && size < 1e15 { Value::Int(size as i64) } else { Value::Float(size) }
}

impl<'a> Predictor<'a> {
    pub fn of(dataset: &'a Dataset, curve: Curve<'a>) -> Result<Self> {
        let growth = growth_of(dataset, &curve)?;
        Self::new(dataset, curve, growth).map_err(Error::input)
    }

    fn new(dataset: &'a Dataset, curve: Curve<'a>, growth: Growth) -> Result<Self, String> {
        let series_of = |point: &'a Point| {
            series::of_metric(point, curve.metric).into_iter().find(|series| series.labels == curve.labels)
        };
        let better = curve.better;
        let sized =
            |it: &CurvePoint<'a>| Some((sweeps::parameter(it.point, &curve.over)?.as_number()?, it.clone()));
        let mut measured = Vec::from_iter(curve.points.iter().filter_map(sized));
        let time = |(size, member): &(f64, CurvePoint)| match (better, growth) {
            (Better::Lower, _) => member.mean.value,
            (Better::Higher, Growth::Weak) => size / member.mean.value,
            (Better::Higher, _) => member.mean.value.recip(),
        };
        // Of several layouts at one size, the best is the one that would be used.
        measured.sort_by(|a, b| a.0.total_cmp(&b.0).then(time(a).total_cmp(&time(b))));
        measured.dedup_by(|a, b| a.0 == b.0);
        if measured.len() < MIN_SIZES {
            let sizes = words::count(measured.len(), "size");
            return Err(format!("has results at {sizes}, and a prediction takes {MIN_SIZES}"));
        }
        let samples = Vec::from_iter(measured.iter().map(|it| {
            sample(it.0, time(it), &series_of(it.1.point).map(|series| series.values).unwrap_or_default())
        }));
        let of_metric = Extrapolation::new(&samples, growth).ok_or("has a value that is not positive")?;
        let seconds = measured.iter().map(|(size, member)| {
            cost::durations(dataset, member.point)
                .map(|(values, estimate)| sample(*size, estimate.value, &values))
        });
        let of_seconds = Option::<Vec<_>>::from_iter(seconds).and_then(|it| Extrapolation::new(&it, growth));
        let footprints = measured.iter().map(|(_, member)| Footprint::of(dataset, member.point)).collect();
        Ok(Self { curve, measured, growth, of_metric, of_seconds, footprints })
    }

    pub fn largest(&self) -> &(f64, CurvePoint<'a>) {
        &self.measured[self.measured.len() - 1]
    }

    /// The error completes a sentence that begins with the curve's name.
    pub fn at(&self, size: f64) -> Result<Prediction, String> {
        let over = &self.curve.over;
        let largest = self.largest().0;
        let reach = size / largest;
        if reach > MAX_REACH {
            return Err(format!(
                "ends at {over}={largest}, and {size} is more than {MAX_REACH} times that: measure {} or more first",
                (size / MAX_REACH).ceil()
            ));
        }
        let smallest = self.measured[0].0;
        let time = self.of_metric.at(size).ok_or_else(|| match size < smallest {
            true => format!("begins at {over}={smallest}, and says nothing about {size}"),
            false => format!("has no law that reaches {over}={size}"),
        })?;
        let metric = match (self.curve.better, self.growth) {
            (Better::Lower, _) => time,
            (Better::Higher, Growth::Weak) => time.recip().times(size),
            (Better::Higher, _) => time.recip(),
        };
        let seconds = self.of_seconds.as_ref().and_then(|seconds| seconds.at(size));
        Ok(Prediction { size, reach, metric, seconds, footprint: self.footprint(size) })
    }

    /// The place of the nearest measured size that is no smaller, or else of the largest. Another comes before it.
    fn place_above(&self, size: f64) -> usize {
        self.measured.iter().position(|it| it.0 >= size).unwrap_or(self.measured.len() - 1).max(1)
    }

    /// Continues a count as it grew between the two nearest sizes. `count` is given their places.
    fn grown(&self, size: f64, count: impl Fn(usize) -> Option<f64>) -> Option<f64> {
        let above = self.place_above(size);
        let [from, to] = [above - 1, above].map(|place| self.measured[place].0);
        let exponent = (count(above)? / count(above - 1)?).ln() / (to / from).ln();
        Some(count(above)? * (size / to).powf(exponent))
    }

    /// What efficiency is taken against at this size, over the same at the largest measured one.
    pub fn resources_at(&self, size: f64) -> f64 {
        self.grown(size, |place| Some(self.measured[place].1.size))
            .map_or(1.0, |it| it / self.largest().1.size)
    }

    /// Its counts need not be whole.
    pub fn smooth_footprint(&self, size: f64) -> Footprint {
        Footprint {
            nodes: self.grown(size, |place| self.footprints[place].nodes),
            cores: self.grown(size, |place| self.footprints[place].cores),
            gpus: self.grown(size, |place| self.footprints[place].gpus),
        }
    }

    fn footprint(&self, size: f64) -> Footprint {
        let mut footprint = self.smooth_footprint(size);
        for count in [&mut footprint.nodes, &mut footprint.cores, &mut footprint.gpus] {
            *count = count.map(f64::round);
        }
        // Ranks fill a node before they take another, so nodes grow in steps.
        let point = self.measured[self.place_above(size)].1.point;
        let per_node = point.params.get("ranks_per_node").and_then(Value::as_number);
        let per_node = per_node.or((point.shape.nodes > self.measured[0].1.point.shape.nodes)
            .then(|| f64::from(point.shape.ranks_per_node)));
        if let Some(per_node) = per_node.filter(|_| &*self.curve.over == "ranks") {
            let nodes = (size / per_node).ceil();
            footprint.nodes = footprint.nodes.and(Some(nodes));
            footprint.gpus = footprint.gpus.and(Some(nodes * f64::from(point.shape.gpus)));
        }
        footprint
    }
}

/// How long the points of an edited study are likely to take, going by the finished runs of its last form.
pub struct Durations<'a> {
    dataset: &'a Dataset,
    /// The seconds of each finished point, by its parameters.
    known: HashMap<String, f64>,
    predictors: Vec<Predictor<'a>>,
}

impl<'a> Durations<'a> {
    pub fn new(dataset: &'a Dataset) -> Self {
        let mut durations = Self { dataset, known: HashMap::new(), predictors: Vec::new() };
        for (_, point) in dataset.current() {
            let place = durations.place(&point.params, None);
            durations
                .known
                .extend(cost::durations(dataset, point).map(|(_, estimate)| (place, estimate.value)));
        }
        for axis in dataset.axes.iter().filter(|axis| axis.values.len() >= MIN_SIZES) {
            let found = predictors(dataset, &axis.name);
            durations.predictors.extend(found.into_iter().flat_map(|(predictors, _)| predictors));
        }
        durations
    }

    fn place(&self, params: &Params, without: Option<&str>) -> String {
        let axes = self.dataset.axes.iter().filter(|axis| Some(&*axis.name) != without);
        describe(axes.filter_map(|axis| params.get_key_value(&axis.name)))
    }

    pub fn seconds(&self, params: &Params) -> Option<f64> {
        let predicted = |predictor: &Predictor| {
            let over = Some(&*predictor.curve.over);
            let size = params.get(&predictor.curve.over)?.as_number()?;
            let is_its_curve = self.place(params, over) == self.place(&predictor.curve.fixed, over);
            Some(is_its_curve.then(|| predictor.at(size).ok())??.seconds?.value)
        };
        self.known
            .get(&self.place(params, None))
            .copied()
            .or_else(|| self.predictors.iter().find_map(predicted))
    }
}
