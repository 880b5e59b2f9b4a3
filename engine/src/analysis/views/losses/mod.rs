//! Where the scaling is lost: each part's core-time at a point, less what it would be had it scaled from the baseline.
//!
//! A source of data only splits the time of two points into parts. A new one takes a function in [`SOURCES`].

mod functions;
pub mod names;
pub mod nesting;
mod probe;
pub mod reading;
mod timers;

use indexmap::IndexMap;
use serde::Serialize;

use super::scaling::{self, Curve, CurvePoint};
use crate::analysis::columns::{Record, columns};
use crate::analysis::gate::limits_of;
use crate::analysis::stats::blocks::{self, Draw, Term, Uncertainty};
use crate::analysis::stats::estimate::Origin;
use crate::analysis::stats::{self, t_95};
use crate::analysis::table::{Row, ViewTable};
use crate::analysis::words;
use crate::model::dataset::{Dataset, Run, Statistic};
use crate::model::measure::{Measurement, Warning, shared};
use crate::model::value::describe;

/// Each gives a split for each point of [`Curve::beyond_baseline`] for which it has data.
const SOURCES: [fn(&Dataset, &Curve) -> Vec<Split>; 3] = [probe::splits, functions::splits, timers::splits];

/// The name of the row for all that a source does not name.
pub const OTHER: &str = "other";
/// How many parts of a point people are shown. Of more, those under 1% are left out too.
const TOP: usize = 8;
/// A point that loses less than this fraction of its time has no loss to share out.
const LEAST_LOSS: f64 = 0.005;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Phase,
    Function,
    Mpi,
    Region,
    /// The code before a region or an MPI call.
    #[serde(rename = "region")]
    Code,
    Start,
}

/// Something of each run, at the baseline and at the point.
#[derive(Clone, Debug, Default)]
pub struct Sides<T> {
    pub baseline: Vec<T>,
    pub point: Vec<T>,
}

impl<T> Sides<T> {
    pub fn map<U>(&self, of_run: impl Fn(&T) -> U) -> Sides<U> {
        Sides {
            baseline: self.baseline.iter().map(&of_run).collect(),
            point: self.point.iter().map(&of_run).collect(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Part {
    pub kind: Kind,
    pub name: String,
    pub location: Option<String>,
    /// For a wait, the place of the work that the late ranks or threads were doing.
    pub caused_by: Option<String>,
    /// The timers inside this one, whose time is taken out of it.
    pub without: Vec<String>,
    pub core_seconds: Sides<f64>,
}

impl Part {
    pub fn new(kind: Kind, name: String, core_seconds: Sides<f64>) -> Self {
        Self { kind, name, location: None, caused_by: None, without: Vec::new(), core_seconds }
    }
}

/// The time of a point and its baseline, in parts that do not overlap. What they leave of the whole is `other`.
#[derive(Clone, Debug)]
pub struct Split {
    /// The point's place in `Curve::points`.
    pub place: usize,
    /// The metric or the tool that gave the parts.
    pub source: String,
    /// The metric that gave the whole.
    pub metric: String,
    /// The kind of the row `other`.
    pub kind: Kind,
    /// Both sides have at least one run, and the whole and each part have a figure for each.
    pub runs: Sides<Origin>,
    pub whole: Sides<f64>,
    pub parts: Vec<Part>,
    /// A timer of the whole run is left out, so its own time is part of `other`.
    pub has_total: bool,
    pub warning: Option<Warning>,
}

#[derive(Clone, Debug)]
pub struct Loss {
    pub part: Part,
    /// The core-seconds that the part loses.
    pub lost: f64,
    /// In percent of all that is lost. A point that loses nothing has no shares.
    pub share: Option<f64>,
    /// There is an interval if both sides were repeated, and show that something is lost.
    pub interval: Option<(f64, f64)>,
    /// The speedup of the point if the part scaled perfectly.
    pub gain: Option<f64>,
}

/// What one source says of one point.
#[derive(Clone, Debug)]
pub struct Losses<'c, 'a> {
    pub curve: &'c Curve<'a>,
    pub member: &'c CurvePoint<'a>,
    pub source: String,
    pub metric: String,
    /// The number of runs on the side that has fewer.
    pub runs: usize,
    /// The fraction of the point's time that is lost.
    pub lost_fraction: f64,
    /// The named parts, with the largest loss first.
    pub named: Vec<Loss>,
    pub other: Loss,
    pub has_total: bool,
    pub warning: Option<Warning>,
}

impl<'a> Curve<'a> {
    /// How many times the baseline's core-seconds a point would take if it scaled perfectly.
    fn ideal_core_time(&self, place: usize) -> f64 {
        let member = &self.points[place];
        let more_cores = member.point.shape.cores() as f64 / self.base().point.shape.cores() as f64;
        if self.is_weak { more_cores } else { more_cores / member.p }
    }

    /// The points that are larger than the baseline, with their places.
    pub fn beyond_baseline(&self) -> impl Iterator<Item = (usize, &CurvePoint<'a>)> {
        self.points.iter().enumerate().filter(|(_, member)| member.p > 1.0)
    }
}

/// The main metric's curves, and only the longest where it has one for each of several labels.
pub fn distinct<'c, 'a>(curves: &'c [Curve<'a>]) -> Vec<&'c Curve<'a>> {
    let mut longest: IndexMap<_, &Curve> = IndexMap::new();
    for curve in curves {
        let known = longest.entry((&curve.over, describe(&curve.fixed))).or_insert(curve);
        if curve.points.len() > known.points.len() {
            *known = curve;
        }
    }
    longest.into_values().collect()
}

/// Gives the losses by source, and within a source by size.
pub fn along<'c, 'a>(dataset: &Dataset, curve: &'c Curve<'a>) -> Vec<Losses<'c, 'a>> {
    let mut splits = Vec::from_iter(SOURCES.iter().flat_map(|source| source(dataset, curve)));
    // Any other source that covers the launch has a row for it.
    if dataset.question.metric == shared::WALL_TIME
        && splits.iter().all(|split| split.metric != shared::WALL_TIME)
    {
        splits.extend(curve.beyond_baseline().filter_map(|(place, _)| launch_alone(curve, place)));
    }
    splits.into_iter().map(|split| subtract(curve, split)).collect()
}

/// A run's value of a metric that has no labels.
fn plain<'r>(run: &'r Run, metric: &str) -> Option<&'r Measurement> {
    run.values.iter().find(|value| value.metric == metric && value.labels.is_empty())
}

/// The runs of both points that a source can use, each with its point's cores.
fn runs_with<'a>(
    curve: &Curve<'a>,
    place: usize,
    is_usable: impl Fn(&Run) -> bool,
) -> Option<Sides<(&'a Run, f64)>> {
    let [baseline, point] = [curve.base(), &curve.points[place]].map(|member| {
        let cores = member.point.shape.cores() as f64;
        Vec::from_iter(member.point.samples().filter(|run| is_usable(run)).map(|run| (run, cores)))
    });
    (!baseline.is_empty() && !point.is_empty()).then_some(Sides { baseline, point })
}

/// The launcher's part of `wall_time`. A baseline that ran without a launcher has none.
fn launch(runs: &Sides<(&Run, f64)>) -> Option<Part> {
    let is_known = |side: &[(&Run, f64)]| {
        side.iter().filter(|(run, _)| plain(run, shared::LAUNCH_TIME).is_some()).count()
    };
    let is_comparable = is_known(&runs.point) == runs.point.len()
        && [0, runs.baseline.len()].contains(&is_known(&runs.baseline));
    let seconds =
        runs.map(|(run, cores)| cores * plain(run, shared::LAUNCH_TIME).map_or(0.0, |time| time.value));
    is_comparable.then(|| Part::new(Kind::Start, "launch and exit".to_owned(), seconds))
}

fn launch_alone(curve: &Curve, place: usize) -> Option<Split> {
    let runs = runs_with(curve, place, |run| plain(run, shared::WALL_TIME).is_some())?;
    Some(Split {
        place,
        source: shared::LAUNCH_TIME.to_owned(),
        metric: shared::WALL_TIME.to_owned(),
        kind: Kind::Start,
        parts: vec![launch(&runs)?],
        runs: runs.map(|(run, _)| Origin::of(run)),
        whole: runs.map(|(run, cores)| cores * plain(run, shared::WALL_TIME).map_or(0.0, |time| time.value)),
        has_total: false,
        warning: None,
    })
}

fn mean(values: &[f64]) -> f64 {
    stats::mean(values.iter().copied()).unwrap_or_default()
}

/// The standard error of a difference between the sides, in which the baseline weighs `ideal`.
fn uncertainty(runs: &Sides<Origin>, values: &Sides<f64>, ideal: f64) -> Option<Uncertainty> {
    let draws = |origins: &[Origin], values: &[f64]| {
        let centre = mean(values);
        let draw = |(origin, value): (&Origin, &f64)| Draw {
            repeat: origin.repeat,
            job: origin.job,
            deviation: value - centre,
        };
        (values.len() > 1).then(|| Vec::from_iter(origins.iter().zip(values).map(draw)))
    };
    let point = draws(&runs.point, &values.point)?;
    let baseline = draws(&runs.baseline, &values.baseline)?;
    let terms = [Term { weight: 1.0, draws: &point }, Term { weight: -ideal, draws: &baseline }];
    blocks::uncertainty(&terms, Statistic::Mean)
}

/// Gives `own` less so many times `other`, run by run.
fn less(own: &Sides<f64>, times: f64, other: &Sides<f64>) -> Sides<f64> {
    let side = |own: &[f64], other: &[f64]| own.iter().zip(other).map(|(a, b)| a - times * b).collect();
    Sides { baseline: side(&own.baseline, &other.baseline), point: side(&own.point, &other.point) }
}

/// Uses means whatever the study's statistic, since the medians of parts do not add up.
fn subtract<'c, 'a>(curve: &'c Curve<'a>, split: Split) -> Losses<'c, 'a> {
    let Split { place, source, metric, kind, runs, whole, parts, has_total, warning } = split;
    let member = &curve.points[place];
    let ideal = curve.ideal_core_time(place);
    let lost_by = |seconds: &Sides<f64>| mean(&seconds.point) - ideal * mean(&seconds.baseline);
    let margin = |seconds: &Sides<f64>| {
        let Uncertainty { error, degrees, .. } = uncertainty(&runs, seconds, ideal)?;
        Some(if error == 0.0 { 0.0 } else { t_95(degrees) * error })
    };
    let spent = mean(&whole.point);
    let all_lost = lost_by(&whole);
    let is_surely_lost = margin(&whole).is_some_and(|margin| all_lost > margin);
    let loss = |part: Part| {
        let lost = lost_by(&part.core_seconds);
        let fraction = (all_lost > LEAST_LOSS * spent).then(|| lost / all_lost);
        // By the delta method, the share errs as the part does once its share of the whole is taken out.
        let interval = fraction.filter(|_| is_surely_lost).and_then(|fraction| {
            let half = margin(&less(&part.core_seconds, fraction, &whole))? / all_lost;
            Some((100.0 * (fraction - half), 100.0 * (fraction + half)))
        });
        let gain = (spent > lost && spent > 0.0).then(|| spent / (spent - lost));
        Loss { part, lost, share: fraction.map(|fraction| 100.0 * fraction), interval, gain }
    };
    let rest = parts.iter().fold(whole.clone(), |rest, part| less(&rest, 1.0, &part.core_seconds));
    let mut named = Vec::from_iter(parts.into_iter().map(loss));
    named.sort_by(|a, b| b.lost.total_cmp(&a.lost));
    Losses {
        curve,
        member,
        source,
        metric,
        runs: runs.point.len().min(runs.baseline.len()),
        lost_fraction: all_lost / spent,
        named,
        other: loss(Part::new(kind, OTHER.to_owned(), rest)),
        has_total,
        warning,
    }
}

impl Losses<'_, '_> {
    /// Whether timers overlap in an unknown way, so that one is listed and the rest are in `other`.
    pub fn has_overlap(&self) -> bool {
        self.warning.as_ref().is_some_and(|warning| warning.code == "nested_timers")
    }
}

impl Part {
    /// Its location, unless that is only its own name and an offset.
    pub fn telling_location(&self) -> Option<&String> {
        self.location.as_ref().filter(|location| location.split("+0x").next() != Some(&self.name))
    }

    /// Whether its place is an address, for lack of debug information.
    pub fn lacks_line(&self) -> bool {
        self.location.as_ref().is_some_and(|location| location.contains("+0x"))
    }
}

struct Line<'a> {
    losses: &'a Losses<'a, 'a>,
    loss: &'a Loss,
    has_cores: bool,
}

columns!(Line<'_>, |Line { losses, loss, has_cores }| {
    "over", KEY => losses.curve.over;
    "cores", KEY => has_cores.then(|| losses.member.point.shape.cores());
    "source", KEY => losses.source;
    "metric", METRIC => losses.metric;
    "kind", KEY => loss.part.kind;
    "name", PLAIN => loss.part.name;
    "share", PERCENT => loss.share;
    "share_low" to "share_high", PERCENT => loss.interval;
    "gain", PLAIN => loss.gain;
    "location", PLAIN => loss.part.location;
    "lost", PLAIN.spare(1) => loss.lost;
    "caused_by", PLAIN => loss.part.caused_by;
    "without", PLAIN.spare(2) => (!loss.part.without.is_empty()).then(|| loss.part.without.join(", "));
    "n", DETAIL => losses.runs;
    "baseline", KEY => losses.curve.place(losses.curve.base());
});

pub fn table(dataset: &Dataset) -> ViewTable {
    let (curves, mut notes) = scaling::curves_and_notes(dataset);
    let mut rows = Vec::new();
    let has_cores = !dataset.lacks_cores();
    let mut lacks_lines = false;
    let mut has_overlap = false;
    let mut limit = None;
    let mut most_hidden: f64 = 0.0;
    for curve in distinct(&curves) {
        let inherited = curve.base().point.warnings_as_baseline();
        for losses in &along(dataset, curve) {
            has_overlap |= losses.has_overlap();
            limit =
                limit.or_else(|| limits_of(losses.member.point).chain(limits_of(curve.base().point)).next());
            let mut hidden = 0.0;
            let about = Row::about(losses.member.point)
                .warned(&curve.warnings(losses.member))
                .warned(&inherited)
                .warned(losses.warning.as_slice());
            // A part that scales better than it should can matter as much as one that scales worse.
            let mut sizes = Vec::from_iter(losses.named.iter().map(|loss| loss.lost.abs()));
            sizes.sort_by(|a, b| b.total_cmp(a));
            for loss in &losses.named {
                let is_minor = sizes.get(TOP).is_some_and(|least| loss.lost.abs() <= *least)
                    || sizes.len() > TOP && loss.share.is_some_and(|share| share.abs() < 1.0);
                hidden += loss.share.filter(|_| is_minor).unwrap_or(0.0);
                lacks_lines |= !is_minor && loss.part.lacks_line();
                rows.push(about.with(&Line { losses, loss, has_cores }).minor_if(is_minor));
            }
            most_hidden = most_hidden.max(hidden);
            rows.push(about.with(&Line { losses, loss: &losses.other, has_cores }));
        }
    }
    notes.extend(limit.map(|(warning, remedy)| {
        format!("Rows that warn `{}` do not show where the program itself loses time. {remedy}", warning.code)
    }));
    notes.extend((most_hidden >= 5.0).then(|| {
        format!(
            "The minor rows together hold up to {} of a point's loss.",
            words::whole_percent(most_hidden / 100.0)
        )
    }));
    notes.extend(
        lacks_lines.then(|| "Building with `-g` would give files and lines in place of offsets.".to_owned()),
    );
    notes.extend(has_overlap.then(|| {
        format!("`nested_timers`: {}, so one is listed and `other` has the rest.", reading::OVERLAP)
    }));
    let why_empty = match curves.is_empty() {
        true => scaling::NO_CURVE,
        false => {
            "Nothing splits the time along a curve: add `probes = [\"efficiency\"]` to [run], the profiler \
             `perf-record`, or the program's timers as a labelled metric in seconds. No timer may exceed the run."
        }
    };
    ViewTable::new("losses", Line::COLUMNS, rows).with_notes(notes).or_note(why_empty)
}
