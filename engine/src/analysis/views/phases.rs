//! The phases that a program times itself: a metric in seconds, with one set of labels for each phase.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::losses;
use super::losses::nesting::Node;
use super::losses::reading::Reading;
use super::scaling::{self, Curve, CurvePoint};
use crate::analysis::columns::{Record, columns};
use crate::analysis::series::{self, SeriesKey};
use crate::analysis::table::{Row, ViewTable};
use crate::model::dataset::{Dataset, Point};
use crate::model::measure::{Labels, Warning};

#[derive(Clone, Debug)]
pub struct Phase<'a> {
    pub labels: &'a Labels,
    pub runs: usize,
    pub time: f64,
    /// Its time less that of the timers in `without`.
    pub own: f64,
    pub without: Vec<String>,
    /// Its own time in percent of all that is timed. Absent for a timer of the whole run.
    pub share: Option<f64>,
    /// Set if the timers overlap in a way that cannot be told.
    pub overlap: Option<Warning>,
}

/// With `total`, these words still name no part of a program.
const OF_ANY_RUN: [&str; 15] = [
    "total",
    "time",
    "elapsed",
    "wall",
    "clock",
    "walltime",
    "wallclock",
    "run",
    "runtime",
    "cpu",
    "program",
    "execution",
    "s",
    "sec",
    "seconds",
];

/// The phase's name, such as `Pair`, or `solve 2` with two labels.
pub fn name(labels: &Labels) -> String {
    Vec::from_iter(labels.values().map(|value| value.shown())).join(" ")
}

/// Tables of timers often end with their sum, such as `Total time`. `Total comm` and `total_energy` are parts.
pub fn is_total(name: &str) -> bool {
    let name = name.to_lowercase();
    let words =
        Vec::from_iter(name.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty()));
    words.contains(&"total") && words.iter().all(|word| OF_ANY_RUN.contains(word))
}

/// The metrics that have several phases.
pub fn metrics(dataset: &Dataset) -> Vec<&str> {
    let mut found: IndexMap<&str, IndexSet<SeriesKey>> = IndexMap::new();
    let values = dataset.points.iter().flat_map(Point::samples).flat_map(|run| &run.values);
    for value in values.filter(|value| value.is_phase()) {
        let phases = found.entry(&value.metric).or_default();
        if phases.len() < 2 {
            phases.insert(SeriesKey { metric: &value.metric, labels: &value.labels });
        }
    }
    found.into_iter().filter(|(_, phases)| phases.len() > 1).map(|(metric, _)| metric).collect()
}

/// The phases of each of `Dataset::points`, in the order in which the program printed them. The timers of a curve are
/// read together, as for its losses, and so are those of all points that lie on none.
pub fn of_points<'a>(dataset: &'a Dataset, metric: &str) -> Vec<Vec<Phase<'a>>> {
    let curves = scaling::curves(dataset);
    let mut groups = Vec::from_iter(
        losses::distinct(&curves).iter().map(|curve| Vec::from_iter(curve.points.iter().map(|it| it.index))),
    );
    let on_curves = IndexSet::<usize>::from_iter(groups.iter().flatten().copied());
    groups.push((0..dataset.points.len()).filter(|index| !on_curves.contains(index)).collect());
    let mut phases = vec![Vec::new(); dataset.points.len()];
    for group in groups {
        let reading = Reading::at(dataset, group.iter().map(|index| &dataset.points[*index]), metric);
        for index in group {
            if phases[index].is_empty() {
                phases[index] = of_point(dataset, &dataset.points[index], metric, &reading);
            }
        }
    }
    phases
}

fn of_point<'a>(dataset: &Dataset, point: &'a Point, metric: &str, reading: &Reading<'a>) -> Vec<Phase<'a>> {
    let series = series::of_point(point, |value| value.metric == metric && value.is_phase());
    let estimates = IndexMap::<usize, _>::from_iter(series.iter().filter_map(|series| {
        let timer = reading.keys.get_index_of(&series.key())?;
        Some((timer, (series.labels, series.estimate(dataset.question.statistic)?)))
    }));
    let time = |timer: usize| estimates.get(&timer).map_or(0.0, |(_, estimate)| estimate.value);
    let sum = |nodes: &[Node]| nodes.iter().map(|node| time(node.timer)).sum::<f64>();
    let all = match (&reading.outer, reading.totals.first(), reading.whole.as_ref().zip(reading.place(point)))
    {
        (None, _, Some(((_, whole), place))) => whole[place] * reading.divisors[place],
        (_, Some(total), _) => time(*total),
        (outer, None, _) => sum(outer.as_deref().unwrap_or_default()),
    };
    let held = HashMap::<usize, &[Node]>::from_iter(
        reading.nodes().into_iter().map(|it| (it.timer, &it.inside[..])),
    );
    let phases = estimates.iter().map(|(timer, (labels, estimate))| {
        let inside = held.get(timer).copied().unwrap_or_default();
        let own = (estimate.value - sum(inside)).max(0.0);
        Phase {
            labels,
            runs: estimate.n,
            time: estimate.value,
            own,
            without: inside.iter().map(|node| reading.name(node)).collect(),
            share: (all > 0.0 && !reading.totals.contains(timer)).then(|| 100.0 * own / all),
            overlap: reading.warning(),
        }
    });
    phases.collect()
}

struct Timed<'a> {
    dataset: &'a Dataset,
    point: &'a Point,
    metric: &'a str,
    phase: &'a Phase<'a>,
    place: Option<(&'a Curve<'a>, &'a CurvePoint<'a>)>,
}

columns!(Timed<'_>, |Timed { dataset, point, metric, phase, place }| {
    "over", KEY => place.map(|(curve, _)| &curve.over);
    "metric", METRIC => metric;
    "cores", PLAIN => (!dataset.lacks_cores()).then(|| point.shape.cores());
    "n", DETAIL => phase.runs;
    "time", PLAIN => phase.time;
    "share", PERCENT => phase.share;
    "speedup", PLAIN => place.and_then(|(_, member)| Some(member.speedup?.value));
    "efficiency", FRACTION => place.and_then(|(_, member)| member.efficiency());
    "without", PLAIN.spare(2) => (!phase.without.is_empty()).then(|| phase.without.join(", "));
    "baseline", KEY => place.map(|(curve, _)| curve.place(curve.base()));
    "statistic", STATISTIC => dataset.question.statistic;
});

pub fn table(dataset: &Dataset) -> ViewTable {
    let mut rows = Vec::new();
    for metric in metrics(dataset) {
        let curves = scaling::curves_of(dataset, metric);
        let mut places: HashMap<_, Vec<_>> = HashMap::new();
        for curve in &curves {
            for member in &curve.points {
                places.entry((member.index, curve.key())).or_default().push(Some((curve, member)));
            }
        }
        for (index, (point, phases)) in dataset.points.iter().zip(of_points(dataset, metric)).enumerate() {
            let about = Row::about(point);
            for phase in phases {
                let on_curves = places.get(&(index, SeriesKey { metric, labels: phase.labels }));
                rows.extend(on_curves.map_or(&[None][..], Vec::as_slice).iter().map(|&place| {
                    let row = about.with(&Timed { dataset, point, metric, phase: &phase, place });
                    let warnings = place.map(|(curve, member)| curve.warnings(member));
                    row.labelled(phase.labels)
                        .warned(&warnings.unwrap_or_default())
                        .warned(phase.overlap.as_slice())
                }));
            }
        }
    }
    ViewTable::new("phases", Timed::COLUMNS, rows).or_note(
        "No phases: they take a metric with `unit = \"s\"` and a named group in its regex for the phase's name.",
    )
}
