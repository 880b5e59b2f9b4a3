//! The page's filter. An element's tag, as `0:2 1:0`, gives the number of its value on each axis that it has one on.

use indexmap::IndexMap;
use serde_json::json;

use super::page;
use crate::analysis::series::ValueKey;
use crate::model::dataset::Dataset;
use crate::model::value::{Params, Value};

/// A longer menu is of no use.
const MAX_CHOICES: usize = 500;

pub struct Filter<'a> {
    axes: Vec<(&'a str, IndexMap<ValueKey<'a>, usize>)>,
}

impl<'a> Filter<'a> {
    pub fn new(dataset: &'a Dataset) -> Self {
        let swept = dataset.axes.iter().filter(|axis| (2..=MAX_CHOICES).contains(&axis.values.len()));
        Self {
            axes: swept
                .map(|axis| (&*axis.name, axis.values.iter().map(ValueKey).zip(0..).collect()))
                .collect(),
        }
    }

    pub fn tag(&self, params: &Params) -> String {
        let known = self.axes.iter().enumerate().filter_map(|(axis, (name, values))| {
            Some(format!("{axis}:{}", values.get(&ValueKey(params.get(*name)?))?))
        });
        Vec::from_iter(known).join(" ")
    }

    pub fn choices(&self) -> Vec<serde_json::Value> {
        let choice = |(value, number): (&ValueKey, &usize)| json!({ "number": number, "text": page::line(&Value::shown(value.0), 60) });
        let menus = self.axes.iter().map(|(name, values)| {
            json!({ "name": page::line(name, 60), "values": Vec::from_iter(values.iter().map(choice)) })
        });
        menus.collect()
    }
}
