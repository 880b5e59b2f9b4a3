//! One quantity against one parameter, from any number of campaigns. Points are never averaged together: whatever
//! else differs between them makes another trace.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::forecast::{self, Forecasts};
use super::{CAMPAIGN, NamedDataset};
use crate::analysis::history::{self, Change};
use crate::analysis::series::{self, ValueKey};
use crate::analysis::views::scaling::{self, Curve};
use crate::analysis::{sweeps, words};
use crate::error::{Error, Result};
use crate::model::dataset::{Dataset, Point};
use crate::model::history::COMMIT;
use crate::model::measure::{Better, Warning};
use crate::model::value::{Params, Value, describe};
use crate::report::chart::{self, Datum};
use crate::report::doubts::{Doubts, Scope};
use crate::report::facets;
use crate::report::scaling::{Quantity, datum, expected};

const COUNTS: [&str; 6] = ["cores", "nodes", "ranks", "ranks_per_node", "threads", "total_gpus"];
/// The name of the parameter that tells apart campaigns whose main metrics differ.
const METRIC: &str = "metric";

#[derive(Clone, PartialEq)]
pub enum Y {
    /// Each campaign's main metric.
    Main,
    Metric(String),
    Speedup,
    Efficiency,
}

#[derive(Clone)]
pub struct PlottedValue {
    /// Its campaign, its labels, and its values on the axes.
    pub place: Params,
    pub x: Value,
    pub datum: Datum,
    pub runs: usize,
    pub ideal: Option<f64>,
    /// Where its curve starts from, as `threads=1`.
    pub baseline: Option<String>,
    pub is_baseline: bool,
    /// The warnings about its ratio to that baseline.
    pub warnings: Vec<Warning>,
    /// How its curve goes on, if it is the last point and that was asked for.
    pub forecast: forecast::Line,
}

/// The values that differ only in x: one curve, or rows of one style.
#[derive(Clone)]
pub struct Trace {
    pub params: Params,
    /// They are in rising order of x, if that is a number.
    pub members: Vec<PlottedValue>,
}

pub struct FigureData {
    pub x: Arc<str>,
    /// The x is the size of a message.
    pub is_by_size: bool,
    pub quantity: Quantity,
    pub metric: String,
    pub unit: Option<String>,
    pub better: Better,
    /// The names of the studies' axes. A trace's other parameters are its campaign and its labels.
    axes: HashSet<Arc<str>>,
    pub traces: Vec<Trace>,
    /// The confirmed changes, if x is the commit of a tracked history.
    pub changes: Option<Vec<Change>>,
    /// The titles that the user gave the x and y axes.
    pub axis_titles: [Option<String>; 2],
}

impl Y {
    fn metric<'a>(&'a self, dataset: &'a Dataset) -> &'a str {
        if let Self::Metric(name) = self { name } else { &dataset.question.metric }
    }

    fn quantity(&self) -> Quantity {
        match self {
            Self::Main | Self::Metric(_) => Quantity::Metric,
            Self::Speedup => Quantity::Speedup,
            Self::Efficiency => Quantity::Efficiency,
        }
    }
}

impl FigureData {
    /// Without `x`, it takes what the study swept.
    pub fn gather(datasets: &[NamedDataset], x: Option<&str>, y: &Y) -> Result<Self> {
        Self::continued(datasets, x, y, &[])
    }

    /// `forecasts` is empty, or has an entry for each dataset.
    pub fn continued(
        datasets: &[NamedDataset],
        x: Option<&str>,
        y: &Y,
        forecasts: &[Forecasts],
    ) -> Result<Self> {
        // Main metrics of different names are drawn together only if the campaigns have neither in common.
        let mains = IndexSet::<&str>::from_iter(datasets.iter().map(|(_, dataset)| y.metric(dataset)));
        let is_shared =
            |name: &&&str| datasets.iter().all(|(_, dataset)| series::metrics(dataset).contains(**name));
        if *y == Y::Main
            && forecasts.is_empty()
            && mains.len() > 1
            && let Some(shared) = mains.iter().find(is_shared)
        {
            return Self::gather(datasets, x, &Y::Metric((*shared).to_owned()));
        }
        let mut kinds = Vec::new();
        for (campaign, dataset) in datasets {
            let first =
                dataset.current().find_map(|(_, point)| series::of_metric(point, y.metric(dataset)).pop());
            let first = first
                .ok_or_else(|| in_campaign(series::no_such_metric(dataset, y.metric(dataset)), campaign))?;
            kinds.push((first.metric, first.unit, first.better));
        }
        let &(_, unit, better) = kinds.first().ok_or_else(|| Error::input("there are no results"))?;
        let metric =
            Vec::from_iter(IndexSet::<&str>::from_iter(kinds.iter().map(|kind| kind.0))).join(" or ");
        if y.quantity() == Quantity::Metric && kinds.iter().any(|kind| (kind.1, kind.2) != (unit, better)) {
            let kinds = IndexSet::<String>::from_iter(kinds.iter().map(|kind| chart::titled(kind.0, kind.1)));
            let message = format!(
                "{} differ in unit or in what is better, so one axis cannot show them",
                Vec::from_iter(kinds).join(" and ")
            );
            return Err(Error::input(message).help("choose a metric that all have with --y, or --y speedup"));
        }
        let x: Arc<str> = x.map(Arc::from).or_else(|| swept(datasets, y)).unwrap_or_else(|| CAMPAIGN.into());
        let mut values = Vec::new();
        for (number, named) in datasets.iter().enumerate() {
            let mut own = values_of(named, &x, y, forecasts.get(number))
                .map_err(|error| in_campaign(error, &named.0))?;
            if mains.len() > 1 {
                for plotted in &mut own {
                    plotted.place.insert(METRIC.into(), Value::text(y.metric(named.1)));
                }
            }
            values.extend(own);
        }
        let is_label = |dataset: &Dataset| dataset.current().all(|(_, point)| !point.params.contains_key(&x));
        Ok(Self {
            is_by_size: &*x == "labels.size" || &*x == "size" && datasets.iter().all(|(_, it)| is_label(it)),
            traces: traces(values, &x),
            changes: (&*x == COMMIT && datasets.iter().all(|(_, it)| it.question.kind.tracked().is_some()))
                .then(|| datasets.iter().flat_map(|(_, dataset)| history::changes(dataset)).collect()),
            axes: datasets.iter().flat_map(|(_, it)| &it.axes).map(|axis| axis.name.clone()).collect(),
            quantity: y.quantity(),
            axis_titles: Default::default(),
            unit: unit.map(str::to_owned),
            metric,
            better,
            x,
        })
    }

    pub fn with_traces(&self, traces: Vec<Trace>) -> Self {
        Self {
            x: self.x.clone(),
            metric: self.metric.clone(),
            unit: self.unit.clone(),
            axes: self.axes.clone(),
            changes: self.changes.clone(),
            axis_titles: self.axis_titles.clone(),
            traces,
            ..*self
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &PlottedValue> + Clone {
        self.traces.iter().flat_map(|trace| &trace.members)
    }

    /// What is the same in all traces.
    pub fn held(&self) -> Params {
        facets::shared(self.traces.iter().map(|trace| &trace.params))
    }

    /// Words the doubts about the points that are drawn or missing. `doubts` has those of each dataset.
    pub fn doubts(&self, datasets: &[NamedDataset], doubts: &[Doubts]) -> Vec<String> {
        let held = self.held();
        let mut phrases = IndexSet::new();
        for ((campaign, _), doubts) in datasets.iter().zip(doubts) {
            let name = campaign.clone().map(Value::Text);
            let own = Vec::from_iter(
                self.values().filter(|it| name.is_none() || it.place.get(CAMPAIGN) == name.as_ref()),
            );
            let codes = own.iter().flat_map(|it| &it.warnings).map(|warning| warning.code.clone());
            let whose = campaign.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
            if !own.is_empty() {
                phrases
                    .extend(doubts.phrases(&Scope::warned(&held, codes)).into_iter().map(|it| it + &whose));
            }
        }
        phrases.into_iter().collect()
    }

    pub fn varying(&self) -> Vec<Arc<str>> {
        facets::varying(self.traces.iter().map(|trace| &trace.params))
    }

    /// Leaves out each label whose value follows from the axes, as a test's title does from the benchmark that was run.
    /// A name that had both would say the same thing twice.
    pub fn without_implied_labels(&self, mut places: Vec<Params>) -> Vec<Params> {
        let on_axes = |place: &Params| describe(place.iter().filter(|(name, _)| self.axes.contains(*name)));
        let points = Vec::from_iter(places.iter().map(on_axes));
        let distinct_points = HashSet::<&String>::from_iter(&points).len();
        let mut implied = facets::varying(places.iter());
        implied.retain(|name| {
            let values = places.iter().map(|place| place.get(name).map(ValueKey));
            let is_label =
                !self.axes.contains(name) && *name != self.x && ![CAMPAIGN, METRIC].contains(&&**name);
            is_label && HashSet::<_>::from_iter(points.iter().zip(values)).len() == distinct_points
        });
        places.iter_mut().for_each(|place| place.retain(|name, _| !implied.contains(name)));
        places
    }

    pub fn title(&self) -> String {
        let quantity = match self.quantity {
            Quantity::Metric => self.metric.clone(),
            Quantity::Speedup => format!("speedup of {}", self.metric),
            Quantity::Efficiency => format!("efficiency of {}", self.metric),
        };
        match (self.is_by_size, self.is_numeric()) {
            (true, _) => format!("{quantity} over message size"),
            (_, true) => format!("{quantity} over {}", self.x),
            _ if self.values().count() == 1 => quantity,
            _ => format!("{quantity} by {}", self.x),
        }
    }

    pub fn is_numeric(&self) -> bool {
        self.values().all(|it| it.x.as_number().is_some())
    }

    /// Where traces agree on `series` and differ in `name`, keeps only those with its commonest value.
    /// Returns that value, if it dropped any.
    pub fn hold(&mut self, name: &str, series: &[Arc<str>]) -> Option<Value> {
        let group = |trace: &Trace| describe(trace.params.iter().filter(|(name, _)| series.contains(name)));
        let mut values: HashMap<String, IndexSet<Option<ValueKey>>> = HashMap::new();
        let mut counts: IndexMap<ValueKey, usize> = IndexMap::new();
        for trace in &self.traces {
            let value = trace.params.get(name).map(ValueKey);
            values.entry(group(trace)).or_default().insert(value);
            value.into_iter().for_each(|value| *counts.entry(value).or_default() += trace.members.len());
        }
        let commonest = counts.iter().rev().max_by_key(|(_, count)| **count)?.0.0.clone();
        // A group that lacks that value keeps its first, which its name then says.
        let kept = |(group, own): (String, IndexSet<Option<ValueKey>>)| {
            let wanted = own.iter().find(|value| **value == Some(ValueKey(&commonest))).or(own.first());
            (group, wanted.and_then(|value| Some(value.as_ref()?.0.clone())))
        };
        let kept: HashMap<String, Option<Value>> = values.into_iter().map(kept).collect();
        let before = self.traces.len();
        self.traces.retain(|trace| {
            trace.params.get(name).map(ValueKey) == kept[&group(trace)].as_ref().map(ValueKey)
        });
        (self.traces.len() < before).then_some(commonest)
    }
}

fn in_campaign(mut error: Error, campaign: &Option<Arc<str>>) -> Error {
    error.message.extend(campaign.as_ref().map(|name| format!(" in {name}")));
    error
}

/// Chooses x: the size of a message; else the axis with the longest scaling curve; else the longest axis or label, numbers first.
fn swept(datasets: &[NamedDataset], y: &Y) -> Option<Arc<str>> {
    if y.quantity() == Quantity::Metric && datasets.iter().all(|(_, it)| it.question.kind.tracked().is_some())
    {
        return Some(COMMIT.into());
    }
    let mut values: IndexMap<Arc<str>, HashSet<String>> = IndexMap::new();
    let mut numeric: HashMap<Arc<str>, bool> = HashMap::new();
    let mut sizes = None;
    for (_, dataset) in datasets {
        for (_, point) in dataset.current() {
            for series in series::of_metric(point, y.metric(dataset)) {
                let place = facets::labelled(series.labels, dataset.coordinates(point), dataset);
                let is_size = |name: &&Arc<str>| ["labels.size", "size"].contains(&&***name);
                sizes = sizes.or_else(|| series.size().and(place.keys().find(is_size).cloned()));
                for (name, value) in place {
                    *numeric.entry(name.clone()).or_insert(true) &= value.as_number().is_some();
                    values.entry(name).or_default().insert(value.literal());
                }
            }
        }
    }
    values.retain(|_, values| values.len() > 1);
    let curves = Vec::from_iter(
        datasets.iter().flat_map(|(_, dataset)| scaling::curves_of(dataset, y.metric(dataset))),
    );
    let over = curves.iter().max_by_key(|curve| curve.points.len()).map(|longest| {
        let is_number =
            sweeps::parameter(longest.base().point, &longest.over).is_some_and(|it| it.as_number().is_some());
        let points = |over: Option<&Arc<str>>| {
            let along = curves.iter().filter(|curve| over.is_none_or(|over| curve.over == *over));
            HashSet::<*const Point>::from_iter(
                along.flat_map(|curve| &curve.points).map(|it| std::ptr::from_ref(it.point)),
            )
            .len()
        };
        // Where ranks and threads trade places, some points would be on no line along either.
        if is_number && points(Some(&longest.over)) == points(None) {
            longest.over.clone()
        } else {
            if &*longest.size_name == "total_gpus" { longest.size_name.clone() } else { "cores".into() }
        }
    });
    let longest =
        values.iter().rev().max_by_key(|(name, values)| (numeric[*name] && values.len() > 2, values.len()));
    let sizes = sizes.filter(|name| values.contains_key(name) && y.quantity() == Quantity::Metric);
    sizes.or(over).or(longest.map(|(name, _)| name.clone()))
}

fn values_of(
    (campaign, dataset): &NamedDataset,
    x: &str,
    y: &Y,
    forecasts: Option<&Forecasts>,
) -> Result<Vec<PlottedValue>> {
    let (metric, quantity) = (y.metric(dataset), y.quantity());
    let curves: Vec<Curve> = match COUNTS.contains(&x) {
        true => scaling::curves_over(dataset, metric, x),
        false => scaling::curves_of(dataset, metric).into_iter().filter(|curve| *curve.over == *x).collect(),
    };
    let on_curves = scaling::Overall::of(&curves);
    let (mut found, mut known) = (Vec::new(), IndexSet::new());
    let tracking = dataset.question.kind.tracked().filter(|_| x == COMMIT);
    for (index, point) in dataset.current() {
        let commit = tracking.and_then(|(_, tracking)| tracking.commit(history::commit_of(point)?));
        if commit.is_some_and(|commit| commit.is_gone) {
            continue;
        }
        let axes = dataset
            .axes
            .iter()
            .filter_map(|axis| Some((axis.name.clone(), point.params.get(&axis.name)?.clone())));
        for series in series::of_metric(point, metric) {
            let mut place = facets::labelled(series.labels, axes.clone().collect(), dataset);
            if let Some(name) = campaign.clone().or((x == CAMPAIGN).then(|| dataset.name.as_str().into())) {
                place.shift_insert(0, CAMPAIGN.into(), Value::Text(name));
            }
            let depth = commit.map(|commit| Value::Int(commit.depth.into()));
            let Some(x) = depth.or_else(|| place.get(x).cloned()).or_else(|| sweeps::parameter(point, x))
            else {
                known.extend(place.keys().chain(point.params.keys()).map(ToString::to_string));
                continue;
            };
            let on_curve = on_curves.at(index, series.key());
            let measured = match (quantity, on_curve) {
                (Quantity::Metric, _) => Datum::of(&series, dataset),
                (_, on_curve) => on_curve.and_then(|(curve, member)| datum(dataset, curve, member, quantity)),
            };
            // Only the main metric is meant to scale, and the time of a message is not.
            let has_ideal =
                quantity != Quantity::Metric || metric == dataset.question.metric && series.size().is_none();
            let ideal = on_curve.filter(|(curve, _)| has_ideal && curve.base().speedup.is_some());
            found.extend(measured.map(|datum| {
                PlottedValue {
                    x,
                    datum: Datum { repeats: Vec::new(), ..datum },
                    runs: series.values.len(),
                    ideal: ideal
                        .map(|(curve, member)| expected(curve, series.better, quantity, member.p, member.p)),
                    baseline: on_curve.map(|(curve, _)| curve.place(curve.base())),
                    is_baseline: on_curve.is_some_and(|(curve, _)| curve.base().index == index),
                    warnings: on_curve
                        .filter(|_| quantity != Quantity::Metric)
                        .map(|(curve, member)| curve.warnings(member))
                        .unwrap_or_default(),
                    forecast: forecasts.map(|it| it.from(index, series.labels)).unwrap_or_default(),
                    place,
                }
            }));
        }
    }
    match (found.is_empty(), known.is_empty()) {
        (false, _) => Ok(found),
        (true, false) => Err(Error::unknown("parameter", x, known.iter().map(String::as_str).chain(COUNTS))),
        (true, true) => Err(Error::input(format!("there is no scaling curve along {}", words::printable(x)))
            .help(
                "a curve takes results at two points that differ in their cores, or in `over` of [analyze]",
            )),
    }
}

fn traces(values: Vec<PlottedValue>, x: &str) -> Vec<Trace> {
    let mut names = IndexSet::<Arc<str>>::from_iter(values.iter().flat_map(|it| it.place.keys()).cloned());
    let key = |it: &PlottedValue, names: &IndexSet<Arc<str>>| {
        describe(it.place.iter().filter(|(name, _)| names.contains(*name)))
    };
    // An x that is no axis follows from some. Those move along a trace, as long as no two points then share an x.
    if !names.shift_remove(x) {
        for name in names.clone().iter().rev().filter(|name| ***name != *CAMPAIGN) {
            let fewer = IndexSet::from_iter(names.iter().filter(|other| *other != name).cloned());
            let places = HashSet::<_>::from_iter(values.iter().map(|it| (key(it, &fewer), ValueKey(&it.x))));
            let count = |names: &IndexSet<Arc<str>>| {
                HashSet::<String>::from_iter(values.iter().map(|it| key(it, names))).len()
            };
            if places.len() == values.len() && count(&fewer) < count(&names) {
                names = fewer;
            }
        }
    }
    let mut traces: IndexMap<String, Trace> = IndexMap::new();
    for plotted in values {
        let mut params = plotted.place.clone();
        params.retain(|name, _| names.contains(name));
        traces
            .entry(describe(&params))
            .or_insert(Trace { params, members: Vec::new() })
            .members
            .push(plotted);
    }
    let position = |it: &PlottedValue| it.x.as_number().unwrap_or(f64::INFINITY);
    traces.values_mut().for_each(|trace| trace.members.sort_by(|a, b| position(a).total_cmp(&position(b))));
    traces.into_values().collect()
}
