//! A study's searched axes as the numbers that the search works with.

use super::surface::{Dimension, SearchSetting};
use crate::model::digest::Digest;
use crate::model::value::{Params, Value};
use crate::plan::{matrix, question_of, shape};
use crate::spec::Study;
use crate::spec::matrix::Axis;
use crate::spec::search::SearchSpec;

pub struct Space<'a> {
    study: &'a Study,
    held: &'a Params,
    /// The searched axes, each with its values, which rise if they are numbers.
    axes: Vec<(&'a Axis, Vec<&'a Value>)>,
    pub dimensions: Vec<Dimension>,
}

/// Each combination of the axes that are not searched.
pub fn swept(study: &Study, search: &SearchSpec) -> Vec<Params> {
    let axes = study.steps().flat_map(|step| &step.axes).filter(|axis| !search.over.contains(&axis.name));
    axes.fold(vec![Params::new()], |so_far, axis| {
        let with = |held: &Params, value: &Value| {
            held.clone().into_iter().chain([(axis.name.clone(), value.clone())]).collect()
        };
        so_far.iter().flat_map(|held| axis.values.iter().map(|value| with(held, value))).collect()
    })
}

impl<'a> Space<'a> {
    pub fn new(study: &'a Study, search: &SearchSpec, held: &'a Params) -> Self {
        let (mut axes, mut dimensions) = (Vec::new(), Vec::new());
        for axis in study.steps().flat_map(|step| &step.axes).filter(|axis| search.over.contains(&axis.name))
        {
            let (mut values, is_ordered) =
                (Vec::from_iter(&axis.values), axis.values.iter().all(|value| value.as_number().is_some()));
            if is_ordered {
                values.sort_by(|a, b| a.as_number().unwrap_or(0.0).total_cmp(&b.as_number().unwrap_or(0.0)));
            }
            dimensions.push(Dimension::new(values.len(), is_ordered));
            axes.push((axis, values));
        }
        Self { study, held, axes, dimensions }
    }

    /// How many settings there are before `where` thins them out.
    pub fn size(&self) -> f64 {
        self.axes.iter().map(|(_, values)| values.len() as f64).product()
    }

    pub fn params(&self, setting: &[u32]) -> Params {
        self.axes
            .iter()
            .zip(setting)
            .map(|((axis, values), place)| (axis.name.clone(), values[*place as usize].clone()))
            .collect()
    }

    pub fn setting(&self, params: &Params) -> Option<SearchSetting> {
        let place = |(axis, values): &(&Axis, Vec<&Value>)| {
            values.iter().position(|value| params.get(&axis.name) == Some(value))
        };
        self.axes.iter().map(|axis| Some(place(axis)? as u32)).collect()
    }

    /// What `baseline` in `[analyze]` names, and the first value of every other axis.
    pub fn wanted_baseline(&self) -> Params {
        let named = question_of(self.study).baseline;
        self.axes
            .iter()
            .map(|(axis, _)| (axis.name.clone(), named.get(&axis.name).unwrap_or(&axis.values[0]).clone()))
            .collect()
    }

    pub fn point(&self, setting: &[u32]) -> Params {
        self.held.clone().into_iter().chain(self.params(setting)).collect()
    }

    /// A setting whose derived parameters or ranks cannot be worked out is not allowed either.
    pub fn allows(&self, setting: &[u32]) -> bool {
        matches!(matrix::kept_params(self.study, &self.point(setting)), Ok(Ok(params)) if shape::of(&params).is_ok())
    }

    /// Covers all that, once edited, makes this another search.
    pub fn fingerprint(&self, search: &SearchSpec) -> Digest {
        let axes = Vec::from_iter(self.axes.iter().map(|(axis, values)| (&axis.name, values)));
        let filters = Vec::from_iter(
            self.study.steps().map(|step| step.filter.as_ref().map(|filter| filter.text.trim())),
        );
        let analyze = &self.study.analyze;
        let metric = question_of(self.study).metric;
        let better = analyze
            .rules
            .iter()
            .map(|it| (&it.name, it.better))
            .chain(analyze.computed.iter().map(|it| (&it.name, it.better)))
            .find(|it| *it.0 == metric);
        Digest::of(
            serde_json::json!([axes, filters, search.seed, metric, better, self.wanted_baseline()])
                .to_string(),
        )
    }
}
