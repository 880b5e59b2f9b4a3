//! Campaign B against campaign A, point by point.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::dataset::{Dataset, Point};
use super::differences::{self, Difference};
use super::ratio::{self, Contrast, Family, Verdict};
use super::series::{self, Series, ValueKey, differs_by_run};
use super::table::Column::{Detail, Interval, Key, Plain};
use super::table::{Column, Row, Table, cells};
use super::{campaign_names, words};
use crate::measure::Measurement;
use crate::value::describe;

#[derive(Clone, Debug)]
pub struct Comparison {
    /// Of A and B.
    pub names: [Arc<str>; 2],
    /// A fraction.
    pub threshold: f64,
    /// A row for each point, metric and labels that both have.
    pub table: Table,
    /// These count the rows that decide: the main metric's and the message-size curves'.
    pub tally: Tally,
    /// What could not be compared, each with the reason.
    pub unmatched: Vec<String>,
    pub differences: Vec<Difference>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub compared: usize,
    pub regressions: usize,
    pub improvements: usize,
    pub untested: usize,
}

impl Comparison {
    pub fn regressed(&self) -> bool {
        self.tally.regressions > 0
    }
}

const COLUMNS: &[Column] = &[
    Key("metric"),
    Key("unit"),
    Plain("mean_a"),
    Plain("mean_b"),
    Detail("n_a"),
    Detail("n_b"),
    Plain("ratio"),
    Interval("ratio_low"),
    Detail("ratio_high"),
    Detail("p_adjusted"),
    Plain("verdict"),
    Plain("regression"),
];

/// `threshold` is a fraction: 0.05 for 5%. B's main metric is the comparison's.
pub fn compare(a: &Dataset, b: &Dataset, threshold: f64) -> Comparison {
    let (pairs, mut unmatched) = match_points(a, b);
    let mut found: Vec<(Row, Series, Contrast)> = Vec::new();
    for &(old, new) in &pairs {
        let comparable = |value: &Measurement| !differs_by_run(&value.metric, &value.labels);
        let before = series::of_point(old, comparable);
        let mut counterparts: HashMap<_, _> = before.iter().map(|series| (series.key(), series)).collect();
        let decides = |series: &Series| Family::of(series, &b.question.metric) != Family::Others;
        let about = Row::about(new).warned(&old.warnings_as_baseline());
        let mut lone = Vec::new();
        for series in series::of_point(new, comparable) {
            // A ratio of milliseconds to seconds would be a wrong number.
            let same_unit = |old: &&&Series| old.unit.zip(series.unit).is_none_or(|(old, new)| old == new);
            let old = counterparts.get(&series.key()).filter(same_unit).and_then(|old| old.estimate());
            if let Some((this, old)) = series.estimate().zip(old) {
                counterparts.remove(&series.key());
                let contrast =
                    Contrast::new(Family::of(&series, &b.question.metric), series.better, this, old);
                found.push((about.clone(), series, contrast));
            } else if decides(&series) {
                lone.push(format!("{} only in B", name(&series)));
            }
        }
        let lost = before.iter().filter(|series| counterparts.contains_key(&series.key()) && decides(series));
        lone.extend(lost.map(|series| format!("{} only in A", name(series))));
        if !lone.is_empty() {
            unmatched.push(format!("{}: {}", words::point(b, new), words::some_of(lone.into_iter(), 3)));
        }
    }
    ratio::judge(found.iter_mut().map(|(_, _, contrast)| contrast));
    let mut tally = Tally::default();
    let rows =
        found.iter().map(|(about, series, contrast)| row(about, series, contrast, threshold, &mut tally));
    let table = Table::new("compare", COLUMNS, rows.collect());
    let names = campaign_names([a, b]);
    let names = [names[0].clone(), names[1].clone()];
    Comparison { names, threshold, table, tally, unmatched, differences: differences::between(&pairs) }
}

fn name(series: &Series) -> String {
    words::series(series.metric, series.labels)
        + &series.unit.map(|unit| format!(" ({unit})")).unwrap_or_default()
}

fn row(about: &Row, series: &Series, contrast: &Contrast, threshold: f64, tally: &mut Tally) -> Row {
    let decides = contrast.family != Family::Others;
    let beyond = contrast.value().is_some_and(|ratio| (ratio - 1.0).abs() > threshold + 1e-12);
    let regression = decides && beyond && contrast.verdict == Verdict::Worse;
    if decides {
        tally.compared += 1;
        tally.regressions += usize::from(regression);
        tally.improvements += usize::from(beyond && contrast.verdict == Verdict::Better);
        tally.untested += usize::from(contrast.verdict == Verdict::Untested);
    }
    let (low, high) = contrast.interval().unzip();
    let mut row = about.with(cells![
        series.metric,
        series.unit,
        contrast.baseline.value,
        contrast.this.value,
        contrast.baseline.n,
        contrast.this.n,
        contrast.value(),
        low,
        high,
        contrast.p_adjusted,
        contrast.verdict,
        regression,
    ]);
    row.minor = !(decides || (beyond && contrast.verdict.is_difference()));
    row.labelled(series.labels)
}

/// Pairs of points that both have results, and a line for each other point. A parameter that only one
/// campaign has is ignored, unless it is needed to tell that campaign's points apart.
fn match_points<'a>(a: &'a Dataset, b: &'a Dataset) -> (Vec<(&'a Point, &'a Point)>, Vec<String>) {
    let names =
        |of: &'a Dataset| of.current().flat_map(|(_, point)| point.params.keys()).collect::<BTreeSet<_>>();
    let mut keys = &names(a) & &names(b);
    keys.extend(a.axes.iter().chain(&b.axes).filter(|axis| axis.values.len() > 1).map(|axis| &axis.name));
    let key =
        |point: &'a Point| keys.iter().map(|name| point.params.get(*name).map(ValueKey)).collect::<Vec<_>>();
    let mut waiting: HashMap<_, _> = a.current().map(|(_, point)| (key(point), point)).collect();
    let line = |point: &Point, why: &str| match describe(&point.params) {
        name if name.is_empty() => format!("the only point: {why}"),
        name => format!("{name}: {why}"),
    };
    let (mut pairs, mut unmatched) = (Vec::new(), Vec::new());
    for (_, new) in b.current() {
        match waiting.remove(&key(new)) {
            None => unmatched.push(line(new, "only in B")),
            Some(_) if !new.has_result() => unmatched.push(line(new, "no successful run in B")),
            Some(old) if !old.has_result() => unmatched.push(line(new, "no successful run in A")),
            Some(old) => pairs.push((old, new)),
        }
    }
    let left = a.current().filter(|(_, point)| waiting.contains_key(&key(point)));
    unmatched.extend(left.map(|(_, point)| line(point, "only in A")));
    (pairs, unmatched)
}
