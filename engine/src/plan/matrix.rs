//! From axes to combinations, and from a combination to its parameters and shape.
//!
//! A combination is only a number, the digits of which choose a value on each axis, so a million
//! points take little memory. Parameters are worked out again when they are needed.

use std::cell::Cell;

use super::shape::{self, SHAPE_NAMES};
use crate::error::{Error, Place, Result};
use crate::model::dataset::Shape;
use crate::model::value::{self, Params, Value};
use crate::spec::matrix::{Axis, Layer, MAX_COMBINATIONS};
use crate::spec::steps::Step;
use crate::spec::{Scope, Study};

pub const MAX_RUNS: u64 = 5_000_000;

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
    /// Only those that some point uses.
    pub builds: Vec<Build>,
    pub points: Vec<Point>,
}

fn size(step: &Step) -> f64 {
    step.axes.iter().map(|axis| axis.values.len() as f64).product()
}

/// The last axis changes fastest.
fn choices(step: &Step, combination: u32) -> impl Iterator<Item = (&Axis, usize)> {
    let mut stride = size(step) as usize;
    step.axes.iter().map(move |axis| {
        stride /= axis.values.len();
        (axis, combination as usize / stride % axis.values.len())
    })
}

fn layers(step: &Step, combination: u32) -> impl Iterator<Item = &Layer> {
    choices(step, combination)
        .filter_map(|(axis, choice)| axis.variants.get(choice))
        .map(|variant| &variant.environment)
}

impl Matrix {
    pub fn expand(study: &Study) -> Result<Self> {
        refuse_too_many(study)?;
        let mut matrix = Self::default();
        match &study.build {
            None => matrix.add_points(study, None, &Params::new())?,
            Some(build) => {
                let kept = kept(&build.step, &Params::new())?;
                if kept.is_empty() {
                    return Err(keeps_nothing(&build.step));
                }
                for combination in kept {
                    let params = Derivation::new(&build.step, &Params::new(), combination).finish()?;
                    let before = matrix.points.len();
                    matrix.add_points(study, Some(matrix.builds.len() as u32), &params)?;
                    if matrix.points.len() > before {
                        matrix.builds.push(Build { combination, params });
                    }
                }
            }
        }
        if matrix.points.is_empty() { Err(keeps_nothing(&study.run.step)) } else { Ok(matrix) }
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
        Derivation::new(&study.run.step, inherited, point.combination).finish()
    }

    pub fn build_layers<'a>(
        &self,
        study: &'a Study,
        build: u32,
    ) -> impl Iterator<Item = &'a Layer> + use<'a> {
        let combination = self.builds[build as usize].combination;
        study.build.iter().flat_map(move |build| layers(&build.step, combination))
    }

    pub fn run_layers<'a>(
        &self,
        study: &'a Study,
        point: Point,
    ) -> impl Iterator<Item = &'a Layer> + use<'a> {
        layers(&study.run.step, point.combination)
    }
}

fn refuse_too_many(study: &Study) -> Result<()> {
    let combinations: f64 = study.steps().map(size).product();
    if combinations > MAX_COMBINATIONS as f64 {
        let message =
            format!("this study has {combinations:.0} combinations; the limit is {MAX_COMBINATIONS}");
        return Err(longest_axis(study)
            .error(message)
            .help("sweep fewer values, or zip axes together as variants"));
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
        let scope = Derivation::new(step, inherited, combination);
        if filter.holds(&scope).map_err(|error| error.when(&value::describe(&scope.params)))? {
            kept.push(combination);
        }
    }
    Ok(kept)
}

/// Computes derived parameters on demand, so their order does not matter, and one that would fail
/// on a combination that `where` removes does no harm.
struct Derivation<'a> {
    step: &'a Step,
    params: Params,
    depth: Cell<usize>,
}

impl<'a> Derivation<'a> {
    fn new(step: &'a Step, inherited: &Params, combination: u32) -> Self {
        let mut params = Params::with_capacity(inherited.len() + step.axes.len() + step.derived.len());
        params.extend(inherited.iter().map(|(name, value)| (name.clone(), value.clone())));
        params.extend(
            choices(step, combination).map(|(axis, choice)| (axis.name.clone(), axis.values[choice].clone())),
        );
        let fields = choices(step, combination)
            .filter_map(|(axis, choice)| axis.variants.get(choice))
            .flat_map(|variant| &variant.fields);
        params.extend(fields.map(|(name, value, _)| (name.clone(), value.clone())));
        Self { step, params, depth: Cell::new(0) }
    }

    fn finish(mut self) -> Result<Params> {
        for derived in &self.step.derived {
            let value =
                self.written(&derived.name).map_err(|error| error.when(&value::describe(&self.params)))?;
            self.params.extend(value.map(|value| (derived.name.clone(), value)));
        }
        Ok(self.params)
    }

    /// A parameter that the spec sets, as opposed to one that follows from others.
    fn written(&self, name: &str) -> Result<Option<Value>> {
        if let Some(value) = self.params.get(name) {
            return Ok(Some(value.clone()));
        }
        let Some(derived) = self.step.derived.iter().find(|derived| &*derived.name == name) else {
            return Ok(None);
        };
        if self.depth.replace(self.depth.get() + 1) > self.step.derived.len() {
            return Err(derived.expr.place.error(format!("`{name}` depends on itself")));
        }
        let value = derived.expr.value(self);
        self.depth.set(self.depth.get() - 1);
        value.map(Some)
    }
}

impl Scope for Derivation<'_> {
    fn get(&self, name: &str) -> Result<Option<Value>> {
        match self.written(name)? {
            None if SHAPE_NAMES.contains(&name) => {
                shape::implied(name, &|name: &str| self.written(name)).map(Some)
            }
            found => Ok(found),
        }
    }
}

/// A point's parameters with the names that follow from its shape.
pub fn look_up(params: &Params, shape: &Shape, name: &str) -> Option<Value> {
    shape::field(shape, name).or_else(|| params.get(name).cloned())
}
