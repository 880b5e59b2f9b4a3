//! Each point against the one that has the baseline value on one axis and is otherwise the same.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::parting::{self, Apart};
use crate::analysis::columns::{Record, columns};
use crate::analysis::grid::Grid;
use crate::analysis::series::{self, ValueKey, differs_by_run, labels_but_size, size_of};
use crate::analysis::stats::ratio::Verdict;
use crate::analysis::stats::verdicts::{self, Contrast, Family, Pool, PoolMember};
use crate::analysis::table::{Row, Rows, ViewTable};
use crate::analysis::{jobs, sweeps, words};
use crate::model::dataset::{Axis, Dataset, Point};
use crate::model::measure::{Labels, Measurement, Warning};
use crate::model::value::Value;

pub const NO_VARIANTS: &str = "No variants: it takes results at two points that differ in one axis, other than a \
                               scaling curve's or a workload's.";

#[derive(Clone, Debug)]
pub struct Variant<'a> {
    pub axis: &'a Axis,
    /// The point's index in `Dataset::points`.
    pub index: usize,
    pub point: &'a Point,
    pub baseline: &'a Point,
    pub metric: &'a str,
    pub labels: &'a Labels,
    pub unit: Option<&'a str>,
    pub contrast: Contrast,
    /// On a message-size curve: where it stays apart from the baseline's.
    pub apart: Option<Apart>,
    /// The axis's own baseline, if that has no result here and another value stands in.
    pub missing_baseline: Option<&'a Value>,
}

impl<'a> Variant<'a> {
    pub fn value(&self) -> &'a Value {
        self.point.params.get(&self.axis.name).unwrap_or(&Value::Unset)
    }

    pub fn baseline_value(&self) -> &'a Value {
        self.baseline.params.get(&self.axis.name).unwrap_or(&Value::Unset)
    }

    /// The warnings about the comparison itself, beside the two points' own.
    pub fn warnings(&self) -> Vec<Warning> {
        let moved = self.missing_baseline.map(|missing| {
            let [missing, used] =
                [missing, self.baseline_value()].map(|it| words::setting(&self.axis.name, it));
            let message =
                format!("the baseline {missing} has no result, so the others are compared with {used}");
            Warning::new("moved_baseline", message)
        });
        moved.into_iter().chain(jobs::one_allocation(&self.contrast.this, &self.contrast.baseline)).collect()
    }
}

/// All of a study's comparisons along its axes, corrected together.
#[derive(Clone, Debug)]
pub struct Variants<'a> {
    /// The comparisons, ordered by axis.
    pub each: Vec<Variant<'a>>,
    /// One for each value of an axis and deciding metric. Their members are places in `each`.
    pub effects: Vec<Pool>,
    /// How many points have no baseline in the study, as when `where` or `--only` took it out.
    baseless: usize,
}

impl Variants<'_> {
    pub fn notes(&self) -> Vec<String> {
        let left_out = words::count(self.baseless, "comparison");
        let note = format!(
            "Left out {left_out} whose baseline has no result; `baseline` in [analyze] can name another."
        );
        Vec::from_iter((self.baseless > 0).then_some(note))
    }
}

/// Compares only the main metric and the message-size curves. Their verdicts are the same as in the whole view.
pub fn decisive(dataset: &Dataset) -> Variants<'_> {
    of_values(dataset, |value| value.metric == dataset.question.metric || size_of(&value.labels).is_some())
}

/// The numbers of the axes whose values are alternatives.
pub fn axes(dataset: &Dataset, grid: &Grid) -> Vec<usize> {
    let mut on_curves = vec![false; dataset.axes.len()];
    sweeps::find(dataset, grid).iter().flat_map(|sweep| &sweep.axes).for_each(|&axis| on_curves[axis] = true);
    let offers_choice = |number: &usize| {
        let axis = &dataset.axes[*number];
        // Numbers along a scaling curve are sizes, not alternatives; named variants are both.
        let is_size = on_curves[*number] && axis.values.iter().all(|value| value.as_number().is_some());
        axis.values.len() > 1
            && !is_size
            && !dataset.question.workload.iter().any(|name| **name == *axis.name)
    };
    (0..dataset.axes.len()).filter(offers_choice).collect()
}

pub fn of_values(dataset: &Dataset, wanted: impl Fn(&Measurement) -> bool) -> Variants<'_> {
    let grid = Grid::new(dataset);
    let (mut each, mut baseless) = (Vec::new(), 0);
    let comparable = |value: &Measurement| wanted(value) && !differs_by_run(&value.metric, &value.labels);
    for number in axes(dataset, &grid) {
        let axis = &dataset.axes[number];
        for line in grid.lines(&[number], false) {
            let has_values =
                |index: usize| dataset.points[index].samples().flat_map(|run| &run.values).any(comparable);
            let line = Vec::from_iter(line.into_iter().map(|index| (index, has_values(index))));
            if along(dataset, axis, &line, &comparable, &mut each).is_none() {
                baseless += line.iter().filter(|(_, has_values)| *has_values).count();
            }
        }
    }
    let groups = effect_groups(&each);
    let effects =
        verdicts::assign(each.iter_mut().map(|variant| &mut variant.contrast).collect(), groups, false);
    for curve in size_curves(&each) {
        let apart =
            parting::find(&Vec::from_iter(curve.iter().map(|&(size, row)| (size, &each[row].contrast))));
        curve.iter().for_each(|&(_, row)| each[row].apart = apart);
    }
    // A search leaves most points without a neighbour, and has a baseline of its own.
    Variants { each, effects, baseless: if dataset.question.kind.is_search() { 0 } else { baseless } }
}

/// Adds the comparisons among points that differ only along `axis`, each given with whether it has any wanted value.
/// If the baseline has no result, the first that has one stands in.
fn along<'a>(
    dataset: &'a Dataset,
    axis: &'a Axis,
    line: &[(usize, bool)],
    comparable: &impl Fn(&Measurement) -> bool,
    found: &mut Vec<Variant<'a>>,
) -> Option<()> {
    let question = &dataset.question;
    let wanted = question.baseline.get(&axis.name).or(axis.values.first())?;
    let value = |index: usize| dataset.points[index].params.get(&axis.name).map(ValueKey);
    let own = line.iter().find(|(index, _)| value(*index) == Some(ValueKey(wanted)))?;
    let (base, _) = [own].into_iter().chain(line).find(|(_, has_values)| *has_values)?;
    if *base != own.0 && line.iter().filter(|(_, has_values)| *has_values).count() < 2 {
        return None;
    }
    let series_of = |index: usize| series::of_point(&dataset.points[index], comparable);
    let counterparts: HashMap<_, _> = series_of(*base)
        .iter()
        .filter_map(|series| Some((series.key(), series.estimate(question.statistic)?)))
        .collect();
    let others = line.iter().filter(|(index, _)| index != base);
    let all = others.flat_map(|(index, _)| series_of(*index).into_iter().map(move |series| (*index, series)));
    let variants = all.filter_map(|(index, series)| {
        let (this, baseline) =
            (series.estimate(question.statistic)?, counterparts.get(&series.key())?.clone());
        Some(Variant {
            axis,
            index,
            point: &dataset.points[index],
            baseline: &dataset.points[*base],
            metric: series.metric,
            labels: series.labels,
            unit: series.unit,
            contrast: Contrast::new(Family::of(&series, &question.metric), &series, this, baseline),
            apart: None,
            missing_baseline: (*base != own.0).then_some(wanted),
        })
    });
    found.reserve(line.len());
    found.extend(variants);
    Some(())
}

fn effect_groups(variants: &[Variant]) -> Vec<Vec<PoolMember>> {
    let mut groups: IndexMap<_, Vec<PoolMember>> = IndexMap::with_capacity(variants.len());
    // There are few metrics and may be many values, so a group's key holds only the number of its metric.
    let mut metrics = IndexSet::new();
    for (place, variant) in variants.iter().enumerate().filter(|(_, it)| it.contrast.family.decides()) {
        let sides = (&variant.axis.name, ValueKey(variant.value()), ValueKey(variant.baseline_value()));
        let measured = (variant.metric, variant.contrast.family as u8, labels_but_size(variant.labels));
        let group =
            groups.entry((sides, metrics.insert_full(measured).0)).or_insert_with(|| Vec::with_capacity(1));
        group.push(PoolMember { place, pair: variant.index });
    }
    // A profiler slows one variant more than another, so profiled runs count only where there are no others.
    let is_plain = |member: &PoolMember| !variants[member.place].point.is_profiled();
    groups.values_mut().filter(|group| group.iter().any(is_plain)).for_each(|group| group.retain(is_plain));
    // Collecting in place keeps the room that the keys took.
    let mut groups = Vec::from_iter(groups.into_values());
    groups.shrink_to_fit();
    groups
}

/// For each point that a comparison or a pooled effect calls worse than others, those others.
pub fn called_better(dataset: &Dataset) -> HashMap<*const Point, Vec<*const Point>> {
    let Variants { each, effects, .. } = of_values(dataset, |value| value.metric == dataset.question.metric);
    let pooled =
        effects.iter().flat_map(|pool| pool.members.iter().map(|&place| (&each[place], pool.verdict)));
    let mut better: HashMap<_, Vec<_>> = HashMap::new();
    for (variant, verdict) in each.iter().map(|it| (it, it.contrast.verdict)).chain(pooled) {
        let [own, baseline] = [variant.point, variant.baseline].map(std::ptr::from_ref);
        match verdict {
            Verdict::Worse => better.entry(own).or_default().push(baseline),
            Verdict::Better => better.entry(baseline).or_default().push(own),
            Verdict::Indistinguishable | Verdict::Untested => {}
        }
    }
    better
}

/// The rows that form message-size curves, as (size, place in `variants`) by size.
fn size_curves(variants: &[Variant]) -> Vec<Vec<(f64, usize)>> {
    let mut curves: IndexMap<_, Vec<(f64, usize)>> = IndexMap::new();
    for (row, variant) in variants.iter().enumerate() {
        let Some(size) = size_of(variant.labels) else { continue };
        let key = (&variant.axis.name, variant.index, variant.metric, labels_but_size(variant.labels));
        curves.entry(key).or_default().push((size, row));
    }
    curves.values_mut().for_each(|curve| curve.sort_by(|a, b| a.0.total_cmp(&b.0)));
    curves.into_values().collect()
}

columns!(Variant<'_>, |variant| {
    "axis", KEY => variant.axis.name;
    "baseline", KEY => words::setting(&variant.axis.name, variant.baseline_value());
    "metric", METRIC => variant.metric;
    "mean", PLAIN.centre("median") => variant.contrast.this.value;
    "baseline_mean", DETAIL => variant.contrast.baseline.value;
    "unit", KEY => variant.unit;
    "ratio", PLAIN => variant.contrast.value();
    "ratio_low" to "ratio_high", PLAIN => variant.contrast.interval();
    "p_value", DETAIL => variant.contrast.ratio.and_then(|ratio| ratio.p_value());
    "p_adjusted", DETAIL => variant.contrast.p_adjusted;
    "verdict", PLAIN => variant.contrast.verdict;
    "parts_at", KEY => variant.apart.and_then(parts_at);
    "statistic", STATISTIC => variant.contrast.this.statistic;
});

pub fn table(dataset: &Dataset, rows: Rows) -> ViewTable {
    // A reader who has no room even for the main metric's rows is spared the memory of the others.
    let has_all = rows.has_room_for(dataset.points.len());
    let variants = if has_all { of_values(dataset, |_| true) } else { decisive(dataset) };
    let mut notes = variants.notes();
    notes.extend((!has_all).then(|| "Left out: the metrics other than the main one.".to_owned()));
    let mut rows = rows.expecting(variants.each.len());
    for pair in variants.each.chunk_by(|a, b| a.index == b.index && std::ptr::eq(a.baseline, b.baseline)) {
        let about = Row::about(pair[0].point).warned(&pair[0].baseline.warnings_as_baseline());
        for variant in pair {
            rows.push(about.with(variant).labelled(variant.labels).warned(&variant.warnings()));
        }
    }
    rows.into_table("variants", Variant::COLUMNS).with_notes(notes).or_note(NO_VARIANTS)
}

fn parts_at(apart: Apart) -> Option<Value> {
    match apart {
        Apart::Everywhere => None,
        Apart::Between { from, .. } if from.fract() == 0.0 => Some(Value::Int(from as i64)),
        Apart::Between { from, .. } => Some(Value::Float(from)),
    }
}
