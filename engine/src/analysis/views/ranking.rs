//! The points from best to worst by the main metric, with those that cannot be told apart as ties.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::variants;
use crate::analysis::columns::{Record, columns};
use crate::analysis::series::ValueKey;
use crate::analysis::stats::estimate::Estimate;
use crate::analysis::stats::objective;
use crate::analysis::stats::ratio::{Ratio, SIGNIFICANCE, Verdict};
use crate::analysis::table::{Row, Rows, ViewTable};
use crate::analysis::{jobs, series, words};
use crate::model::dataset::{Dataset, Point};
use crate::model::measure::{Better, Labels};

/// A tie whose means are further apart than this may be one only for lack of repeats.
const WIDE_TIE: f64 = 0.05;

/// Points that compete: one profiler, one set of labels, one workload and, for times in weak scaling, one size.
#[derive(Clone, Debug)]
pub struct Ranking<'a> {
    pub labels: &'a Labels,
    pub unit: Option<&'a str>,
    pub better: Better,
    /// The best comes first, and there is at least one.
    pub places: Vec<RankedPoint<'a>>,
}

#[derive(Clone, Debug)]
pub struct RankedPoint<'a> {
    pub point: &'a Point,
    pub mean: Estimate,
    /// Ranks count from 1. Ties share a rank, and the next one is skipped.
    pub rank: usize,
    /// The ratio and the verdict are against the first place, which itself has no verdict.
    pub ratio: Option<Ratio>,
    pub verdict: Option<Verdict>,
}

impl Ranking<'_> {
    pub fn ties(&self) -> impl Iterator<Item = &[RankedPoint<'_>]> {
        self.places.chunk_by(|a, b| a.rank == b.rank)
    }
}

/// Says so if the repeats were too few to tell means apart that are far from equal.
pub fn weak_tie(tie: &[RankedPoint]) -> Option<String> {
    let ratio = Ratio::of(&tie.first()?.mean, &tie.last()?.mean)?.value;
    let gap = Some(ratio.max(ratio.recip()) - 1.0).filter(|gap| *gap > WIDE_TIE)?;
    Some(format!(
        "{} points tie although their means differ by up to {}: more than {} would separate those that really differ.",
        tie.len(),
        words::percent(gap),
        words::count(tie.iter().map(|place| place.mean.n).min()?, "repeat"),
    ))
}

pub fn rankings(dataset: &Dataset) -> Vec<Ranking<'_>> {
    for_each_workload(dataset, &dataset.question.workload, |_| true)
}

/// Points compete only if they agree on the `workload` axes. A time of zero is unknown, and wins nothing.
pub fn for_each_workload<'a>(
    dataset: &'a Dataset,
    workload: &[String],
    is_wanted: impl Fn(&Labels) -> bool,
) -> Vec<Ranking<'a>> {
    // The first of a search's many single runs is the luckiest, and not the best.
    if dataset.question.kind.is_search() {
        return Vec::new();
    }
    let mut groups: IndexMap<_, Ranking> = IndexMap::new();
    for (_, point) in dataset.current() {
        for series in series::of_metric(point, &dataset.question.metric) {
            let Some(mean) = series.estimate(dataset.question.statistic) else { continue };
            if series.has_zero_time() || !is_wanted(series.labels) {
                continue;
            }
            let work =
                Vec::from_iter(workload.iter().map(|name| point.params.get(name.as_str()).map(ValueKey)));
            let (labels, unit, better) = (series.labels, series.unit, series.better);
            let work_grows = dataset.question.is_weak() && better == Better::Lower;
            let key = (
                &point.profiler,
                series.key(),
                work,
                work_grows.then(|| (point.shape.cores(), point.shape.total_gpus())),
            );
            // Where the only axis is a workload, each point is a ranking of its own.
            let new = || Ranking { labels, unit, better, places: Vec::with_capacity(1) };
            let group = groups.entry(key).or_insert_with(new);
            group.places.push(RankedPoint { point, mean, rank: 1, ratio: None, verdict: None });
        }
    }
    let called_better = LazyCell::new(|| variants::called_better(dataset));
    groups.values_mut().for_each(|ranking| rank(ranking, &called_better));
    groups.into_values().collect()
}

/// Ranks the places that are left, after some were taken out.
pub fn rank_again(dataset: &Dataset, ranking: &mut Ranking) {
    if let Some(first) = ranking.places.first_mut() {
        (first.rank, first.verdict) = (1, None);
        rank(ranking, &LazyCell::new(|| variants::called_better(dataset)));
    }
}

type CalledBetter = HashMap<*const Point, Vec<*const Point>>;

fn rank(ranking: &mut Ranking, called_better: &LazyCell<CalledBetter, impl FnOnce() -> CalledBetter>) {
    let (better, places) = (ranking.better, &mut ranking.places);
    places.sort_by(|a, b| objective(a.mean.value, better).total_cmp(&objective(b.mean.value, better)));
    // Sorting has looked at every pair, so every pair counts as a comparison.
    let level = SIGNIFICANCE / (places.len() as f64 * (places.len() - 1) as f64 / 2.0);
    let verdict = |this: &Estimate, other: &Estimate| match Ratio::of(this, other) {
        Some(ratio) => ratio.verdict(ratio.cautious_p_value().or(ratio.p_without_spread()), level, better),
        None => Verdict::Untested,
    };
    let best = places[0].mean.clone();
    places[0].ratio = Ratio::unity(&best);
    let (mut leader, mut rank) = (best.clone(), 1);
    let mut tie = HashSet::from([std::ptr::from_ref(places[0].point)]);
    for (index, place) in places.iter_mut().enumerate().skip(1) {
        // The test of all pairs is weaker than that of a variant against its baseline, which a tie must not contradict.
        let loses_to_the_tie = || {
            let better = called_better.get(&std::ptr::from_ref(place.point));
            better.is_some_and(|better| better.iter().any(|point| tie.contains(point)))
        };
        let is_tied = place.mean.value == leader.value
            || verdict(&place.mean, &leader) == Verdict::Indistinguishable && !loses_to_the_tie();
        if !is_tied {
            (leader, rank) = (place.mean.clone(), index + 1);
            tie = HashSet::new();
        }
        tie.insert(std::ptr::from_ref(place.point));
        place.rank = rank;
        place.ratio = Ratio::of(&place.mean, &best);
        place.verdict = Some(verdict(&place.mean, &best));
    }
}

struct Placed<'a> {
    metric: &'a str,
    unit: Option<&'a str>,
    place: &'a RankedPoint<'a>,
    is_tied: bool,
}

columns!(Placed<'_>, |Placed { metric, unit, place, is_tied }| {
    "rank", PLAIN => place.rank;
    "tied", PLAIN => is_tied;
    "metric", METRIC => metric;
    "n", KEY => place.mean.n;
    "mean", PLAIN.centre("median") => place.mean.value;
    "unit", KEY => unit;
    "ratio", PLAIN => place.ratio.map(|ratio| ratio.value);
    "ratio_low" to "ratio_high", PLAIN => place.ratio.and_then(|ratio| ratio.interval());
    "verdict", PLAIN => place.verdict;
    "statistic", STATISTIC => place.mean.statistic;
});

pub fn table(dataset: &Dataset, rows: Rows) -> ViewTable {
    let rankings = rankings(dataset);
    let mut rows = rows.expecting(rankings.iter().map(|ranking| ranking.places.len()).sum());
    let mut note = None;
    for ranking in rankings {
        for tie in ranking.ties() {
            note = note.or_else(|| weak_tie(tie));
            for place in tie {
                let metric = &dataset.question.metric;
                let row = Row::about(place.point).with(&Placed {
                    metric,
                    unit: ranking.unit,
                    place,
                    is_tied: tie.len() > 1,
                });
                let one_job = jobs::one_allocation(&place.mean, &ranking.places[0].mean);
                rows.push(row.labelled(ranking.labels).warned(one_job.as_slice()));
            }
        }
    }
    let has_zero_time = |point: &Point| {
        series::of_metric(point, &dataset.question.metric).iter().any(series::Series::has_zero_time)
    };
    let untimed = dataset.current().filter(|(_, point)| has_zero_time(point)).count();
    let untimed =
        (untimed > 0).then(|| format!("Left out {} with a time of zero.", words::count(untimed, "point")));
    rows.into_table("ranking", Placed::COLUMNS)
        .with_notes(note.into_iter().chain(untimed).collect())
        .or_note("No successful run has the main metric.")
}
