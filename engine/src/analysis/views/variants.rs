//! Each point against the one that has the baseline value on one axis and is otherwise the same.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::analysis::dataset::{Axis, Dataset, Point};
use crate::analysis::grid::Grid;
use crate::analysis::series::{self, Series, ValueKey, differs_by_run, size_of};
use crate::analysis::stats::ratio::{self, Contrast, Family, Verdict};
use crate::analysis::table::Column::{Detail, Interval, Key, Plain};
use crate::analysis::table::{Column, Row, Table, cells};
use crate::analysis::{sweeps, words};
use crate::measure::{Labels, Measurement};
use crate::value::Value;

/// Curves closer than this count as one.
const PARTING_GAP: f64 = 0.1;

#[derive(Clone, Debug)]
pub struct Variant<'a> {
    pub axis: &'a Axis,
    /// In `Dataset::points`.
    pub index: usize,
    pub point: &'a Point,
    pub baseline: &'a Point,
    pub metric: &'a str,
    pub labels: &'a Labels,
    pub unit: Option<&'a str>,
    pub contrast: Contrast,
    /// On a message-size curve: the sizes over which it stays apart from the baseline's.
    pub parting: Option<Parting>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parting {
    pub from: f64,
    pub to: f64,
}

impl<'a> Variant<'a> {
    pub fn value(&self) -> &'a Value {
        self.point.params.get(&self.axis.name).unwrap_or(&Value::Unset)
    }

    pub fn baseline_value(&self) -> &'a Value {
        self.baseline.params.get(&self.axis.name).unwrap_or(&Value::Unset)
    }
}

/// For the main metric and the curves only, ordered by axis. The verdicts are those of the whole view.
pub fn decisive(dataset: &Dataset) -> Vec<Variant<'_>> {
    of_values(dataset, |value| value.metric == dataset.question.metric || size_of(&value.labels).is_some()).0
}

/// Also counts the points whose baseline is missing or has no result.
pub fn of_values(dataset: &Dataset, wanted: impl Fn(&Measurement) -> bool) -> (Vec<Variant<'_>>, usize) {
    let grid = Grid::new(dataset);
    let mut on_curves = vec![false; dataset.axes.len()];
    sweeps::find(dataset, &grid)
        .iter()
        .flat_map(|sweep| &sweep.axes)
        .for_each(|&axis| on_curves[axis] = true);
    let comparable = |value: &Measurement| wanted(value) && !differs_by_run(&value.metric, &value.labels);
    let series: Vec<Vec<Series>> =
        dataset.points.iter().map(|point| series::of_point(point, comparable)).collect();
    let (mut found, mut baseless) = (Vec::new(), 0);
    for (number, axis) in dataset.axes.iter().enumerate() {
        // Numbers along a scaling curve are sizes, not alternatives; named variants are both.
        let is_size = on_curves[number] && axis.values.iter().all(|value| value.as_number().is_some());
        let [first, _, ..] = axis.values.as_slice() else { continue };
        if is_size {
            continue;
        }
        let base_value = ValueKey(dataset.question.baseline.get(&axis.name).unwrap_or(first));
        for line in grid.lines(&[number], false) {
            let is_base = |&&index: &&usize| {
                dataset.points[index].params.get(&axis.name).map(ValueKey) == Some(base_value)
            };
            let Some(&base) = line.iter().find(is_base).filter(|&&base| !series[base].is_empty()) else {
                baseless += line.iter().filter(|&&index| !series[index].is_empty()).count();
                continue;
            };
            let counterparts: HashMap<_, _> =
                series[base].iter().filter_map(|series| Some((series.key(), series.estimate()?))).collect();
            for &index in line.iter().filter(|&&index| index != base) {
                found.extend(series[index].iter().filter_map(|own| {
                    let family = Family::of(own, &dataset.question.metric);
                    Some(Variant {
                        axis,
                        index,
                        point: &dataset.points[index],
                        baseline: &dataset.points[base],
                        metric: own.metric,
                        labels: own.labels,
                        unit: own.unit,
                        contrast: Contrast::new(
                            family,
                            own.better,
                            own.estimate()?,
                            *counterparts.get(&own.key())?,
                        ),
                        parting: None,
                    })
                }));
            }
        }
    }
    ratio::judge(found.iter_mut().map(|variant| &mut variant.contrast));
    for curve in size_curves(&found) {
        let parting =
            parting(&curve.iter().map(|&(size, row)| (size, &found[row].contrast)).collect::<Vec<_>>());
        curve.iter().for_each(|&(_, row)| found[row].parting = parting);
    }
    (found, baseless)
}

/// The rows that form message-size curves, as (size, place in `variants`) by size.
pub fn size_curves(variants: &[Variant]) -> Vec<Vec<(f64, usize)>> {
    let mut curves: IndexMap<_, Vec<(f64, usize)>> = IndexMap::new();
    for (row, variant) in variants.iter().enumerate() {
        let Some(size) = size_of(variant.labels) else { continue };
        let others = variant.labels.iter().filter(|(name, _)| *name != "size");
        let others: Vec<_> = others.map(|(name, value)| (name, ValueKey(value))).collect();
        curves
            .entry((&variant.axis.name, variant.index, variant.metric, others))
            .or_default()
            .push((size, row));
    }
    curves.values_mut().for_each(|curve| curve.sort_by(|a, b| a.0.total_cmp(&b.0)));
    curves.into_values().collect()
}

/// The longest stretch of sizes that are clearly apart in one direction, if it is more than a blip.
fn parting(curve: &[(f64, &Contrast)]) -> Option<Parting> {
    let side = |contrast: &Contrast| {
        let ratio = contrast.value()?;
        let in_doubt = contrast.interval().is_some_and(|(low, high)| (low..=high).contains(&1.0));
        ((ratio - 1.0).abs() > PARTING_GAP && !in_doubt).then_some(ratio > 1.0)
    };
    let sides: Vec<_> =
        curve.iter().map(|&(size, contrast)| (size, side(contrast), contrast.verdict)).collect();
    let largest = curve.last()?.0;
    let lasting = sides.chunk_by(|a, b| a.1 == b.1).filter(|stretch| {
        let proven = stretch.iter().any(|place| place.2.is_difference());
        let untested = stretch.iter().all(|place| place.2 == Verdict::Untested);
        let reaches_end = stretch[stretch.len() - 1].0 == largest;
        let long = stretch.len() >= if reaches_end { 2 } else { 3 };
        stretch[0].1.is_some() && (proven || (untested && long))
    });
    let longest = lasting.max_by_key(|stretch| stretch.len())?;
    Some(Parting { from: longest.first()?.0, to: longest.last()?.0 })
}

const COLUMNS: &[Column] = &[
    Key("axis"),
    Key("baseline"),
    Key("metric"),
    Plain("mean"),
    Detail("baseline_mean"),
    Key("unit"),
    Plain("ratio"),
    Interval("ratio_low"),
    Detail("ratio_high"),
    Detail("p_value"),
    Detail("p_adjusted"),
    Plain("verdict"),
    Key("parts_at"),
];

pub fn table(dataset: &Dataset) -> Table {
    let (variants, baseless) = of_values(dataset, |_| true);
    let mut rows = Vec::new();
    for pair in variants.chunk_by(|a, b| a.index == b.index && std::ptr::eq(a.baseline, b.baseline)) {
        let about = Row::about(pair[0].point).warned(&pair[0].baseline.warnings_as_baseline());
        rows.extend(pair.iter().map(|variant| {
            let contrast = &variant.contrast;
            let (low, high) = contrast.interval().unzip();
            let row = about.with(cells![
                variant.axis.name,
                words::setting(&variant.axis.name, variant.baseline_value()),
                variant.metric,
                contrast.this.value,
                contrast.baseline.value,
                variant.unit,
                contrast.value(),
                low,
                high,
                contrast.ratio.and_then(|ratio| ratio.p_value()),
                contrast.p_adjusted,
                contrast.verdict,
                variant.parting.map(|parting| whole_or_real(parting.from)),
            ]);
            row.labelled(variant.labels)
        }));
    }
    let note = (baseless > 0).then(|| {
        let left_out = words::count(baseless, "comparison");
        format!("Left out {left_out} whose baseline has no result; `baseline` in [analyze] can name another.")
    });
    Table::new("variants", COLUMNS, rows).with_notes(Vec::from_iter(note)).or_note(
        "No variants: it takes results at two points that differ in one axis, other than a scaling curve's.",
    )
}

fn whole_or_real(size: f64) -> Value {
    if size.fract() == 0.0 { Value::Int(size as i64) } else { Value::Float(size) }
}
