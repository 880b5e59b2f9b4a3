//! From axes to combinations, and from a combination to its parameters and shape.
//!
//! A combination is only a number, the digits of which choose a value on each axis, so a million
//! points take little memory. Parameters are worked out again when they are needed.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use super::shape::{self, CPUS_PER_RANK, SHAPE_NAMES};
use crate::error::{Error, Place, Result};
use crate::model::dataset::Shape;
use crate::model::search::{Search, address};
use crate::model::value::{self, Params, Value};
use crate::spec::matrix::{Axis, Layer, MAX_COMBINATIONS, Variant};
use crate::spec::steps::Step;
use crate::spec::{Scope, Study};

pub const MAX_RUNS: u64 = 5_000_000;
/// A combination from this one on stands for an added point. No matrix that is listed has so many.
const ADDED: u32 = 1 << 31;

#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// An index into `Matrix::builds`.
    pub build: Option<u32>,
    combination: u32,
}

#[derive(Debug)]
pub struct Build {
    combination: u32,
    pub params: Params,
}

#[derive(Debug, Default)]
pub struct Matrix {
    /// A build that no point uses is left out.
    pub builds: Vec<Build>,
    pub points: Vec<Point>,
    /// The points that were added to the spec's own, or that a search chose, each as a value for every axis.
    pub added: Vec<Params>,
}

fn size(step: &Step) -> f64 {
    step.axes.iter().map(|axis| axis.values.len() as f64).product()
}

/// An axis with the value that a combination gives it, and that value's variant if it has one.
type Choice<'a> = (&'a Axis, Value, Option<&'a Variant>);

/// The value that a combination gives each axis. The last axis changes fastest.
fn choices<'a>(
    step: &'a Step,
    combination: u32,
    added: &[Params],
) -> impl Iterator<Item = Choice<'a>> + Clone {
    let added = combination.checked_sub(ADDED).and_then(|index| added.get(index as usize));
    let size = if added.is_some() { 0 } else { size(step) as usize };
    step.axes.iter().scan(size, move |stride, axis| {
        *stride /= axis.values.len();
        Some(match added.and_then(|point| point.get(&axis.name)) {
            Some(value) => {
                let position = axis.values.iter().position(|other| other == value);
                (axis, value.clone(), position.and_then(|position| axis.variants.get(position)))
            }
            None => {
                let position = combination as usize / *stride % axis.values.len();
                (axis, axis.values[position].clone(), axis.variants.get(position))
            }
        })
    })
}

fn is_listed(step: &Step, point: &Params) -> bool {
    step.axes.iter().all(|axis| point.get(&axis.name).is_some_and(|value| axis.values.contains(value)))
}

/// Refuses an added point that does not give each axis a value that it can take, or that `where` removes.
pub fn check_added(study: &Study, point: &Params) -> Result<()> {
    let axes = || study.steps().flat_map(|step| &step.axes);
    if let Some(name) = point.keys().find(|name| axes().all(|axis| axis.name != **name)) {
        return Err(Error::unknown("axis", name, axes().map(|axis| &axis.name)));
    }
    for axis in axes() {
        match point.get(&axis.name) {
            None => return Err(axis.place.error("an added point needs a value for this axis")),
            Some(value) if !axis.variants.is_empty() && !axis.values.contains(value) => {
                return Err(axis.place.error(format!("this axis has no variant {}", value.literal())));
            }
            Some(_) => {}
        }
    }
    match kept_params(study, point)? {
        Ok(_) => Ok(()),
        Err(filter) => Err(filter.error("this filter removes the added point").when(&value::describe(point))),
    }
}

/// All parameters of the point with these values on the axes, or the place of the `where` that removes it.
pub fn kept_params<'a>(study: &'a Study, point: &Params) -> Result<Result<Params, &'a Place>> {
    let mut inherited = Params::new();
    for step in study.steps() {
        let scope = Derivation::new(step, &inherited, choices(step, ADDED, std::slice::from_ref(point)));
        if let Some(filter) = &step.filter
            && !filter.holds(&scope)?
        {
            return Ok(Err(&filter.place));
        }
        inherited = scope.finish()?;
    }
    Ok(Ok(inherited))
}

/// These parameters, which name a value of each axis, with their variants' fields and all that is derived from them.
pub fn params_of(study: &Study, given: &Params) -> Result<Params> {
    let mut params = given.clone();
    for step in study.steps() {
        params =
            Derivation::new(step, &params, choices(step, ADDED, std::slice::from_ref(given))).finish()?;
        params.extend(given.clone());
    }
    Ok(params)
}

/// Whether the `where` of a step without axes holds for these parameters.
pub fn keeps(step: &Step, params: &Params) -> Result<bool> {
    step.filter
        .as_ref()
        .map_or(Ok(true), |filter| filter.holds(&Derivation::new(step, params, std::iter::empty())))
}

/// The parameters, and those that a step without axes derives from them.
pub fn derive(step: &Step, params: &Params) -> Result<Params> {
    Derivation::new(step, params, std::iter::empty()).finish()
}

pub fn address_in(study: &Study, params: &Params) -> String {
    address(study.steps().flat_map(|step| &step.axes).map(|axis| &axis.name), params)
}

impl Matrix {
    /// An added point that no longer fits the spec is left out, as an edit leaves out any other.
    pub fn expand(study: &Study, added: &[Params]) -> Result<Self> {
        refuse_too_many(study)?;
        let mut matrix = Self::default();
        match study.build() {
            None => matrix.add_points(study, None, &Params::new())?,
            Some(build) => {
                let kept = kept(&build.step, &Params::new())?;
                if kept.is_empty() {
                    return Err(keeps_nothing(&build.step));
                }
                for combination in kept {
                    let params =
                        Derivation::new(&build.step, &Params::new(), choices(&build.step, combination, &[]))
                            .finish()?;
                    let before = matrix.points.len();
                    matrix.add_points(study, Some(matrix.builds.len() as u32), &params)?;
                    if matrix.points.len() > before {
                        matrix.builds.push(Build { combination, params });
                    }
                }
            }
        }
        let is_new = |point: &&Params| {
            check_added(study, point).is_ok() && !study.steps().all(|step| is_listed(step, point))
        };
        matrix.add(study, added.iter().filter(is_new).cloned())?;
        if matrix.points.is_empty() { Err(keeps_nothing(&study.run.step)) } else { Ok(matrix) }
    }

    /// Lists only the points that searches have tried, since their space may be far too large to list.
    pub fn of_searches(study: &Study, searches: &[Search]) -> Result<Self> {
        let mut matrix = Self::default();
        matrix.add(
            study,
            searches.iter().flat_map(|search| search.trials().map(|trial| search.point(&trial.setting))),
        )?;
        if matrix.points.is_empty() { Err(keeps_nothing(&study.run.step)) } else { Ok(matrix) }
    }

    fn add(&mut self, study: &Study, points: impl Iterator<Item = Params>) -> Result<()> {
        let text = |params: &Params| serde_json::json!(params).to_string();
        let mut builds: Option<HashMap<String, u32>> = None;
        let mut known = HashSet::new();
        for point in points.filter(|point| known.insert(address_in(study, point))) {
            let (combination, mut build) = (ADDED + self.added.len() as u32, None);
            self.added.push(point);
            if let Some(step) = study.build().map(|build| &build.step) {
                let params = Derivation::new(step, &Params::new(), choices(step, combination, &self.added))
                    .finish()?;
                let builds = builds.get_or_insert_with(|| {
                    self.builds.iter().map(|build| text(&build.params)).zip(0..).collect()
                });
                let index = *builds.entry(text(&params)).or_insert(self.builds.len() as u32);
                self.builds
                    .extend((index as usize == self.builds.len()).then_some(Build { combination, params }));
                build = Some(index);
            }
            self.points.push(Point { build, combination });
        }
        Ok(())
    }

    fn add_points(&mut self, study: &Study, build: Option<u32>, inherited: &Params) -> Result<()> {
        self.points.extend(
            kept(&study.run.step, inherited)?.into_iter().map(|combination| Point { build, combination }),
        );
        let runs = self.points.len() as u64 * u64::from(study.run.repeat.max);
        if runs > MAX_RUNS { Err(too_many_runs(study, runs as f64)) } else { Ok(()) }
    }

    pub fn params(&self, study: &Study, point: Point) -> Result<Params> {
        let none = Params::new();
        let inherited = point.build.map_or(&none, |build| &self.builds[build as usize].params);
        let step = &study.run.step;
        Derivation::new(step, inherited, choices(step, point.combination, &self.added)).finish()
    }

    /// The variables and modules of a point's variants, each with its axis: those of the build, and those of the run.
    pub fn layers<'a>(&self, study: &'a Study, point: Point) -> [Vec<(&'a Axis, &'a Layer)>; 2] {
        let layers = |step: &'a Step, combination: u32| {
            let chosen = choices(step, combination, &self.added);
            chosen.filter_map(|(axis, _, variant)| Some((axis, &variant?.environment))).collect()
        };
        let build = study.build().zip(point.build);
        let of_build =
            build.map(|(build, index)| layers(&build.step, self.builds[index as usize].combination));
        [of_build.unwrap_or_default(), layers(&study.run.step, point.combination)]
    }
}

/// How many points a study has before `where` thins them out.
pub(super) fn combinations(study: &Study) -> f64 {
    study.steps().map(size).product()
}

fn refuse_too_many(study: &Study) -> Result<()> {
    let combinations = combinations(study);
    if combinations > MAX_COMBINATIONS as f64 {
        let message =
            format!("this study has {combinations:.0} combinations; the limit is {MAX_COMBINATIONS}");
        return Err(longest_axis(study)
            .error(message)
            .help("sweep fewer values, zip axes together as variants, or look for the best with [search]"));
    }
    let runs = combinations * f64::from(study.run.repeat.max);
    if runs > MAX_RUNS as f64 && study.steps().all(|step| step.filter.is_none()) {
        Err(too_many_runs(study, runs))
    } else {
        Ok(())
    }
}

fn longest_axis(study: &Study) -> &Place {
    let longest = study.steps().flat_map(|step| &step.axes).max_by_key(|axis| axis.values.len());
    longest.map_or(&study.run.step.command.place, |axis| &axis.place)
}

fn too_many_runs(study: &Study, runs: f64) -> Error {
    let error =
        longest_axis(study).error(format!("this study has at least {runs:.0} runs; the limit is {MAX_RUNS}"));
    error.help("lower `repeat`, thin the matrix out with `where`, or split the study")
}

fn keeps_nothing(step: &Step) -> Error {
    step.filter
        .as_ref()
        .map_or(&step.command.place, |filter| &filter.place)
        .error("this filter keeps no combination")
}

fn kept(step: &Step, inherited: &Params) -> Result<Vec<u32>> {
    let all = 0..size(step) as u32;
    let Some(filter) = &step.filter else { return Ok(all.collect()) };
    let mut kept = Vec::new();
    for combination in all {
        let scope = Derivation::new(step, inherited, choices(step, combination, &[]));
        if filter.holds(&scope).map_err(|error| error.when(&value::describe(&scope.params)))? {
            kept.push(combination);
        }
    }
    Ok(kept)
}

/// Each link of a chain takes room on the stack.
const MAX_DERIVED_DEPTH: usize = 200;

/// Computes derived parameters on demand, so their order does not matter, and one that would fail
/// on a combination that `where` removes does no harm.
struct Derivation<'a> {
    step: &'a Step,
    params: Params,
    /// The places in `step.derived` of the values being computed, each for the one before it.
    pending: RefCell<Vec<usize>>,
    /// The values that were computed for another one, which may ask for them many times.
    computed: RefCell<Vec<(usize, Value)>>,
}

impl<'a> Derivation<'a> {
    fn new(step: &'a Step, inherited: &Params, chosen: impl Iterator<Item = Choice<'a>> + Clone) -> Self {
        let mut params = Params::with_capacity(inherited.len() + step.axes.len() + step.derived.len());
        params.extend(inherited.iter().map(|(name, value)| (name.clone(), value.clone())));
        params.extend(chosen.clone().map(|(axis, value, _)| (axis.name.clone(), value)));
        let fields = chosen.filter_map(|(_, _, variant)| variant).flat_map(|variant| &variant.fields);
        params.extend(fields.map(|(name, value, _)| (name.clone(), value.clone())));
        Self { step, params, pending: RefCell::default(), computed: RefCell::default() }
    }

    fn finish(mut self) -> Result<Params> {
        for derived in &self.step.derived {
            let value =
                self.written(&derived.name).map_err(|error| error.when(&value::describe(&self.params)))?;
            self.computed.get_mut().clear();
            self.params.extend(value.map(|value| (derived.name.clone(), value)));
        }
        Ok(self.params)
    }

    /// A parameter that the spec sets, as opposed to one that follows from others.
    fn written(&self, name: &str) -> Result<Option<Value>> {
        if let Some(value) = self.params.get(name) {
            return Ok(Some(value.clone()));
        }
        let Some(index) = self.step.derived.iter().position(|derived| &*derived.name == name) else {
            return Ok(None);
        };
        if let Some((_, value)) = self.computed.borrow().iter().find(|(other, _)| *other == index) {
            return Ok(Some(value.clone()));
        }
        let (derived, depth) = (&self.step.derived[index], self.pending.borrow().len());
        if depth > MAX_DERIVED_DEPTH {
            let why =
                format!("a chain of more than {MAX_DERIVED_DEPTH} derived values is written last first");
            return Err(derived.expr.place.error(why).help("put each value after those that it uses"));
        }
        if self.pending.borrow().contains(&index) {
            let error = derived.expr.place.error(format!("`{name}` depends on itself"));
            return Err(if derived.expr.place.text().contains("auto") {
                error.help("nodes = \"auto\" needs `ranks`")
            } else {
                error
            });
        }
        self.pending.borrow_mut().push(index);
        let value = derived.expr.value(self);
        self.pending.borrow_mut().pop();
        if let (Ok(value), 1..) = (&value, depth) {
            self.computed.borrow_mut().push((index, value.clone()));
        }
        value.map(Some)
    }
}

impl Scope for Derivation<'_> {
    fn get(&self, name: &str) -> Result<Option<Value>> {
        match self.written(name)? {
            None if name.starts_with("site.") => self.step.site_values.get(name),
            None if SHAPE_NAMES.contains(&name) || name == CPUS_PER_RANK => {
                shape::implied(name, &|name: &str| self.written(name)).map(Some)
            }
            found => Ok(found),
        }
    }
}

/// A point's parameters with the names that follow from its shape.
pub fn look_up(params: &Params, shape: &Shape, name: &str) -> Option<Value> {
    let implied = || (name == CPUS_PER_RANK).then(|| Value::Int(shape.threads.into()));
    let own = || params.get(name).cloned();
    let written = if name == shape::TOTAL_GPUS { own() } else { None };
    written.or_else(|| shape::field(shape, name)).or_else(own).or_else(implied)
}
