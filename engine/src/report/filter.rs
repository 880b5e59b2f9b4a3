//! The page's filter. An element's tag, as `0:2 1:0`, gives the number of its value on each axis that it has one on.

use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use super::page;
use crate::analysis::series::ValueKey;
use crate::model::dataset::Axis;
use crate::model::value::Params;

/// An axis with more values gets no menu, since nobody could use it.
const MAX_CHOICES: usize = 500;

pub struct Filter<'a> {
    axes: IndexMap<&'a str, IndexSet<ValueKey<'a>>>,
}

impl<'a> Filter<'a> {
    /// Axes of one name, from several cases or campaigns, share a menu.
    pub fn new(all: impl Iterator<Item = &'a Axis>) -> Self {
        let mut axes: IndexMap<&str, IndexSet<ValueKey>> = IndexMap::new();
        all.for_each(|axis| axes.entry(&axis.name).or_default().extend(axis.values.iter().map(ValueKey)));
        axes.retain(|_, values| (2..=MAX_CHOICES).contains(&values.len()));
        for values in
            axes.values_mut().filter(|values| values.iter().all(|value| value.0.as_number().is_some()))
        {
            values.sort_by(|a, b| a.0.as_number().unwrap_or(0.0).total_cmp(&b.0.as_number().unwrap_or(0.0)));
        }
        Self { axes }
    }

    pub fn tag(&self, params: &Params) -> String {
        let known = self.axes.iter().enumerate().filter_map(|(axis, (name, values))| {
            Some(format!("{axis}:{}", values.get_index_of(&ValueKey(params.get(*name)?))?))
        });
        Vec::from_iter(known).join(" ")
    }

    pub fn choices(&self) -> Vec<serde_json::Value> {
        // A closed menu shows only the start of its choice.
        let menus = self.axes.iter().map(|(name, values)| {
            json!({ "name": page::line(name, 60), "values": page::lines(values.iter().map(|value| value.0.shown()), 40) })
        });
        menus.collect()
    }
}
