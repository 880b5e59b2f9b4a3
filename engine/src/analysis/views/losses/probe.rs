//! The efficiency probe's MPI calls and OpenMP regions, and the code between them, as a source of losses.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use petgraph::unionfind::UnionFind;

use super::names::shortened;
use super::{Kind, Part, Sides, Split, mean, plain, runs_with};
use crate::analysis::stats::estimate::Origin;
use crate::analysis::views::scaling::Curve;
use crate::model::dataset::{Dataset, Run};
use crate::model::measure::{Measurement, place, shared};
use crate::model::value::Value;

/// Work is named as a cause only if it explains this part of a row's loss.
const ENOUGH: f64 = 1.0 / 3.0;
/// The probe takes a sample for so many seconds of a thread's work.
const SAMPLE: f64 = 0.005;

/// An MPI call or a region, by its name and location.
type Site<'a> = (&'a str, &'a str);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Piece<'a> {
    Start,
    Call(Site<'a>),
    Region(Site<'a>),
    Code { from: Site<'a>, to: Site<'a> },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Row<'a> {
    Start,
    Call(Site<'a>),
    Region(Site<'a>),
    Before(Site<'a>),
}

fn label<'a>(value: &'a Measurement, name: &str) -> Option<&'a str> {
    match value.labels.get(name)? {
        Value::Text(text) => Some(text),
        _ => None,
    }
}

impl<'a> Piece<'a> {
    fn of(value: &'a Measurement) -> Option<Self> {
        let site = |name, location| label(value, name).zip(label(value, location));
        Some(match label(value, place::KIND)? {
            place::START => Self::Start,
            place::MPI => Self::Call(site(place::NAME, place::LOCATION)?),
            place::REGION => Self::Region(site(place::NAME, place::LOCATION)?),
            _ => Self::Code {
                from: site(place::AFTER, place::AFTER_LOCATION)?,
                to: site(place::NAME, place::LOCATION)?,
            },
        })
    }

    fn own_row(self) -> Row<'a> {
        match self {
            Self::Start => Row::Start,
            Self::Call(site) => Row::Call(site),
            Self::Region(site) => Row::Region(site),
            Self::Code { to, .. } => Row::Before(to),
        }
    }
}

/// Adds up the values of a metric in each run, under their keys.
fn sums<'a, Key: std::hash::Hash + Eq>(
    runs: &Sides<(&'a Run, f64)>,
    metric: &str,
    key: impl Fn(&'a Measurement) -> Option<Key>,
) -> IndexMap<Key, Sides<f64>> {
    let mut sums = IndexMap::new();
    for (is_baseline, side) in [(true, &runs.baseline), (false, &runs.point)] {
        for (number, (run, _)) in side.iter().enumerate() {
            for value in run.values.iter().filter(|value| value.metric == metric) {
                let Some(key) = key(value) else { continue };
                let sum = sums.entry(key).or_insert_with(|| runs.map(|_| 0.0));
                (if is_baseline { &mut sum.baseline } else { &mut sum.point })[number] += value.value;
            }
        }
    }
    sums
}

/// The row of each piece.
///
/// A program may make a call or enter a region at only one of the two points, as one rank alone exchanges no halo. The
/// same work then lies in other pieces at each, which would show a loss in one and a gain in another. So all pieces
/// between the sites at which the two paths part and meet again share a row: that of the longest.
fn rows<'a>(times: &IndexMap<Piece<'a>, Sides<f64>>) -> HashMap<Piece<'a>, Row<'a>> {
    let is_one_sided = |time: &Sides<f64>| mean(&time.baseline) == 0.0 || mean(&time.point) == 0.0;
    let unmatched = Vec::from_iter(times.iter().filter_map(|(piece, time)| match *piece {
        Piece::Code { from, to } if is_one_sided(time) => Some((from, to)),
        _ => None,
    }));
    let partings = IndexSet::<Site>::from_iter(unmatched.iter().map(|(from, _)| *from));
    let mut groups = UnionFind::new(partings.len());
    for (from, to) in &unmatched {
        if let Some((from, to)) = partings.get_index_of(from).zip(partings.get_index_of(to)) {
            groups.union(from, to);
        }
    }
    let group = |piece: &Piece, time: &Sides<f64>| match piece {
        Piece::Code { from, .. } => Some(groups.find(partings.get_index_of(from)?)),
        Piece::Region(site) if is_one_sided(time) => Some(groups.find(partings.get_index_of(site)?)),
        _ => None,
    };
    let mut longest: HashMap<usize, (Row, f64)> = HashMap::new();
    for (piece, time) in times {
        let Some(group) = group(piece, time) else { continue };
        let own = (piece.own_row(), mean(&time.point));
        let known = longest.entry(group).or_insert(own);
        if own.1 > known.1 {
            *known = own;
        }
    }
    let row = |piece: &Piece<'a>, time| group(piece, time).map_or(piece.own_row(), |group| longest[&group].0);
    times.iter().map(|(piece, time)| (*piece, row(piece, time))).collect()
}

/// A location without debug information has a function's name in it.
fn short_location(location: &str) -> String {
    location
        .rsplit_once("+0x")
        .map_or(location.to_owned(), |(name, offset)| format!("{}+0x{offset}", shortened(name)))
}

/// What follows some code. A region has only the name of the function around it, which that code may be in too.
fn following(name: &str, rows: &HashMap<Piece, Row>) -> String {
    let is_region = rows.keys().any(|piece| matches!(piece, Piece::Region((own, _)) if *own == name));
    if is_region { format!("the parallel region in {}", shortened(name)) } else { shortened(name) }
}

fn part(row: Row, rows: &HashMap<Piece, Row>, has_threads: bool, core_seconds: Sides<f64>) -> Part {
    let code = if has_threads { "serial code" } else { "code" };
    let (kind, name, location) = match row {
        Row::Start => (Kind::Start, "launch and exit".to_owned(), ""),
        Row::Call((name, location)) => (Kind::Mpi, name.to_owned(), location),
        Row::Region((name, location)) => (Kind::Region, shortened(name), location),
        Row::Before((name, location)) => {
            (Kind::Code, format!("{code} before {}", following(name, rows)), location)
        }
    };
    let location = (!location.is_empty()).then(|| short_location(location));
    Part { location, ..Part::new(kind, name, core_seconds) }
}

/// Some work that the probe blames for a row's time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Work<'a> {
    Function(&'a str),
    Before(&'a str),
}

/// For each row, the work whose part of it grows most from the baseline, if that explains enough of its loss.
fn causes<'a>(
    runs: &Sides<(&'a Run, f64)>,
    rows: &HashMap<Piece<'a>, Row<'a>>,
    times: &IndexMap<Row<'a>, Sides<f64>>,
    lost_by: impl Fn(&Sides<f64>) -> f64,
    threads: f64,
) -> HashMap<Row<'a>, String> {
    let key = |value: &'a Measurement| {
        let work = label(value, place::WORK)
            .map(Work::Function)
            .or(label(value, place::WORK_BEFORE).map(Work::Before));
        Some((*rows.get(&Piece::of(value)?)?, work?))
    };
    let mut lines =
        sums(runs, shared::PLACE_CAUSE, |value| key(value).zip(label(value, place::WORK_LOCATION)));
    // Of a function's lines, and of a row's causes, the last to be collected is the largest.
    lines.sort_by(|_, a, _, b| mean(&a.point).total_cmp(&mean(&b.point)));
    let hottest = HashMap::<_, _>::from_iter(lines.into_keys());
    let mut causes = sums(runs, shared::PLACE_CAUSE, key);
    causes.retain(|(row, _), time| {
        let lost = lost_by(&times[row]);
        // The time of a function in the code between sites is a count of samples, which errs by its square root.
        let noise =
            if matches!(row, Row::Before(_)) { (SAMPLE * threads * mean(&time.point)).sqrt() } else { 0.0 };
        lost > 0.0 && lost_by(time) >= (ENOUGH * lost).max(1.5 * noise)
    });
    causes.sort_by(|_, a, _, b| lost_by(a).total_cmp(&lost_by(b)));
    let text = |key: &(Row, Work)| {
        let name = match key.1 {
            Work::Function(name) => shortened(name),
            Work::Before(name) => format!("the code before {}", following(name, rows)),
        };
        match hottest.get(key).filter(|location| !location.is_empty()) {
            Some(location) => format!("{name} ({})", short_location(location)),
            None => name,
        }
    };
    causes.keys().map(|key| (key.0, text(key))).collect()
}

pub fn splits(_: &Dataset, curve: &Curve) -> Vec<Split> {
    curve.beyond_baseline().filter_map(|(place, _)| split(curve, place)).collect()
}

fn split(curve: &Curve, place: usize) -> Option<Split> {
    let has_places = |run: &Run| run.values.iter().any(|value| value.metric == shared::PLACE_TIME);
    let runs = runs_with(curve, place, |run| has_places(run) && plain(run, shared::WALL_TIME).is_some())?;
    let rows = rows(&sums(&runs, shared::PLACE_TIME, Piece::of));
    let times = sums(&runs, shared::PLACE_TIME, |value| rows.get(&Piece::of(value)?).copied());
    let point = curve.points[place].point;
    let ideal = curve.ideal_core_time(place);
    let lost_by = |seconds: &Sides<f64>| mean(&seconds.point) - ideal * mean(&seconds.baseline);
    let mut causes = causes(&runs, &rows, &times, lost_by, point.shape.threads.into());
    // Code outside regions is not known to be serial beside threads that the probe did not see.
    let has_threads =
        point.shape.threads > 1 && point.warnings().iter().all(|it| it.code != "unseen_threads");
    let parts = times
        .into_iter()
        .map(|(row, time)| Part { caused_by: causes.remove(&row), ..part(row, &rows, has_threads, time) });
    Some(Split {
        place,
        source: "efficiency".to_owned(),
        metric: shared::WALL_TIME.to_owned(),
        kind: Kind::Region,
        parts: parts.collect(),
        runs: runs.map(|(run, _)| Origin::of(run)),
        whole: runs.map(|(run, cores)| cores * plain(run, shared::WALL_TIME).map_or(0.0, |time| time.value)),
        has_total: false,
        warning: None,
    })
}
