//! Finds the points that differ along chosen axes only.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::series::ValueKey;
use crate::model::dataset::Dataset;
use crate::model::value::Value;

pub struct Grid<'a> {
    dataset: &'a Dataset,
    /// The indices of the points that are not superseded.
    points: Vec<usize>,
    /// For each axis and point, the number of its value times the axis's stride. Summed over some axes, these
    /// give one number for a point's position along them.
    offsets: Vec<Vec<u128>>,
}

impl<'a> Grid<'a> {
    pub fn new(dataset: &'a Dataset) -> Self {
        let mut stride: u128 = 1;
        let mut offsets = Vec::new();
        for axis in &dataset.axes {
            let mut numbers: HashMap<ValueKey, u128> = HashMap::new();
            let along = dataset.current().map(|(_, point)| {
                let next = numbers.len() as u128;
                let value = point.params.get(&axis.name).unwrap_or(&Value::Unset);
                numbers.entry(ValueKey(value)).or_insert(next).wrapping_mul(stride)
            });
            offsets.push(along.collect());
            stride = stride.wrapping_mul(numbers.len() as u128);
        }
        Self { dataset, points: dataset.current().map(|(index, _)| index).collect(), offsets }
    }

    /// The groups of two or more points that agree on every axis but the free ones, as indices of points.
    pub fn lines(&self, free: &[usize], same_profiler: bool) -> Vec<Vec<usize>> {
        // A search keeps points for their luck, and they share a line only by chance, so they must not be compared.
        if self.dataset.question.kind.is_search() {
            return Vec::new();
        }
        let held: Vec<_> = self.offsets.iter().enumerate().filter(|(axis, _)| !free.contains(axis)).collect();
        let mut groups: IndexMap<(u128, &str), Vec<usize>> = IndexMap::new();
        for (place, &index) in self.points.iter().enumerate() {
            let position = held.iter().fold(0, |sum: u128, (_, offsets)| sum.wrapping_add(offsets[place]));
            // The profiler need not be an axis: a variant or `derive` can set it.
            let profiler = if same_profiler { self.dataset.points[index].profiler.as_str() } else { "" };
            groups.entry((position, profiler)).or_default().push(index);
        }
        groups.into_values().filter(|group| group.len() > 1).collect()
    }
}
