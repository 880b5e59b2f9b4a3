//! Campaign B against campaign A, point by point.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::differences::{self, Difference};
use crate::analysis::dataset::{Dataset, Point, states};
use crate::analysis::series::{self, Series, ValueKey, differs_by_run};
use crate::analysis::stats::ratio::{self, Contrast, Estimate, Family, Verdict};
use crate::analysis::table::Column::{Detail, Interval, Key, Plain};
use crate::analysis::table::{Column, Row, Table, cells};
use crate::analysis::{campaign_names, words};
use crate::measure::{Measurement, Warning};
use crate::value::describe;

#[derive(Clone, Debug)]
pub struct Comparison {
    /// Of A and B.
    pub names: [Arc<str>; 2],
    /// A fraction.
    pub threshold: f64,
    /// A row for each point, metric and labels that both have, after those of the failing points.
    pub table: Table,
    /// These count the rows that decide: the main metric's and the message-size curves'.
    pub tally: Tally,
    /// The points that succeeded in A, and in B failed and never succeeded. They are not regressions.
    pub failing: Vec<String>,
    /// What else could not be compared, each with the reason.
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

/// With more rows that decide, those within the threshold are minor: a pull request's comment is limited in size.
const MANY_ROWS: usize = 100;

/// `threshold` is a fraction: 0.05 for 5%. B's main metric is the comparison's.
pub fn compare(a: &Dataset, b: &Dataset, threshold: f64) -> Comparison {
    let Matched { pairs, failing, mut unmatched } = match_points(a, b);
    let metric = &b.question.metric;
    let mut found: Vec<(Row, Series, Contrast)> = Vec::new();
    for &(old, new) in &pairs {
        let about = Row::about(new).warned(&old.warnings_as_baseline());
        let (contrasts, lone) = match_series(old, new, metric);
        found.extend(contrasts.into_iter().map(|(series, contrast)| (about.clone(), series, contrast)));
        if !lone.is_empty() {
            unmatched.push(format!("{}: {}", words::point(b, new), words::some_of(lone.into_iter(), 3)));
        }
    }
    ratio::judge(found.iter_mut().map(|(_, _, contrast)| contrast));
    let deciding = || found.iter().map(|(_, _, contrast)| contrast).filter(|it| it.family.decides());
    let changed = |verdict| deciding().filter(|it| it.verdict == verdict && is_beyond(it, threshold)).count();
    let tally = Tally {
        compared: deciding().count(),
        regressions: changed(Verdict::Worse),
        improvements: changed(Verdict::Better),
        untested: deciding().filter(|it| it.verdict == Verdict::Untested).count(),
    };
    let mut rows = Vec::from_iter(failing.iter().flat_map(|(old, new)| failing_rows(old, new, metric)));
    let are_many = tally.compared > MANY_ROWS;
    rows.extend(
        found.iter().map(|(about, series, contrast)| row(about, series, contrast, threshold, are_many)),
    );
    let names = campaign_names([a, b]);
    Comparison {
        names: [names[0].clone(), names[1].clone()],
        threshold,
        table: Table::new("compare", COLUMNS, rows),
        tally,
        failing: failing.iter().map(|(_, new)| line(new, &words::states(&states([*new])))).collect(),
        unmatched,
        differences: differences::between(&pairs),
    }
}

/// The series that both points have, and words for each deciding one that only one has.
fn match_series<'a>(
    old: &'a Point,
    new: &'a Point,
    metric: &str,
) -> (Vec<(Series<'a>, Contrast)>, Vec<String>) {
    let comparable = |value: &Measurement| !differs_by_run(&value.metric, &value.labels);
    let before = series::of_point(old, comparable);
    let mut counterparts: HashMap<_, _> = before.iter().map(|series| (series.key(), series)).collect();
    let (mut contrasts, mut lone) = (Vec::new(), Vec::new());
    for series in series::of_point(new, comparable) {
        let family = Family::of(&series, metric);
        // A ratio of milliseconds to seconds would be a wrong number.
        let same_unit = |old: &&&Series| old.unit.zip(series.unit).is_none_or(|(old, new)| old == new);
        let old = counterparts.get(&series.key()).filter(same_unit);
        // Both sides get the same kind of mean, even if only B's spec says that higher is better.
        let old = old.and_then(|old| Estimate::of(&old.values, series.better));
        if let Some((this, old)) = series.estimate().zip(old) {
            counterparts.remove(&series.key());
            let contrast = Contrast::new(family, series.better, this, old);
            contrasts.push((series, contrast));
        } else if family.decides() {
            lone.push(format!("{} only in B", name(&series)));
        }
    }
    let lost =
        before.iter().filter(|it| counterparts.contains_key(&it.key()) && Family::of(it, metric).decides());
    lone.extend(lost.map(|series| format!("{} only in A", name(series))));
    (contrasts, lone)
}

fn name(series: &Series) -> String {
    words::series(series.metric, series.labels)
        + &series.unit.map(|unit| format!(" ({unit})")).unwrap_or_default()
}

fn is_beyond(contrast: &Contrast, threshold: f64) -> bool {
    contrast.value().is_some_and(|ratio| (ratio - 1.0).abs() > threshold + 1e-12)
}

fn row(about: &Row, series: &Series, contrast: &Contrast, threshold: f64, are_many: bool) -> Row {
    let (decides, beyond) = (contrast.family.decides(), is_beyond(contrast, threshold));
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
        decides && beyond && contrast.verdict == Verdict::Worse,
    ]);
    row.minor = if decides { are_many && !beyond } else { !(beyond && contrast.verdict.is_difference()) };
    row.labelled(series.labels)
}

/// A's side alone, so that the formats which hold nothing but rows show the point too.
fn failing_rows(old: &Point, new: &Point, metric: &str) -> Vec<Row> {
    let message = format!("succeeded in A, but not in B: {}", words::states(&states([new])));
    let about = Row::about(new).warned(&[Warning::new("fails_in_b", message)]);
    let row = |series: &Series| {
        let (mean, n) = (series.estimate().map(|mean| mean.value), series.values.len());
        let cells = cells![metric, series.unit, mean, (), n, 0, (), (), (), (), Verdict::Untested, false];
        about.with(cells).labelled(series.labels)
    };
    series::of_metric(old, metric).iter().map(row).collect()
}

fn line(point: &Point, why: &str) -> String {
    match describe(&point.params) {
        name if name.is_empty() => format!("the only point: {why}"),
        name => format!("{name}: {why}"),
    }
}

/// Each pair is A's point and B's.
struct Matched<'a> {
    /// Both have results.
    pairs: Vec<(&'a Point, &'a Point)>,
    failing: Vec<(&'a Point, &'a Point)>,
    /// A line for each other point.
    unmatched: Vec<String>,
}

/// A parameter that only one campaign has is ignored, unless it is needed to tell that campaign's points apart.
fn match_points<'a>(a: &'a Dataset, b: &'a Dataset) -> Matched<'a> {
    let names =
        |of: &'a Dataset| of.current().flat_map(|(_, point)| point.params.keys()).collect::<BTreeSet<_>>();
    let mut keys = &names(a) & &names(b);
    keys.extend(a.axes.iter().chain(&b.axes).filter(|axis| axis.values.len() > 1).map(|axis| &axis.name));
    let key =
        |point: &'a Point| keys.iter().map(|name| point.params.get(*name).map(ValueKey)).collect::<Vec<_>>();
    let mut waiting: HashMap<_, _> = a.current().map(|(_, point)| (key(point), point)).collect();
    let (mut pairs, mut failing, mut unmatched) = (Vec::new(), Vec::new(), Vec::new());
    for (_, new) in b.current() {
        let fails = !new.has_result() && new.runs.iter().any(|run| run.outcome.state.is_failure());
        match waiting.remove(&key(new)) {
            None => unmatched.push(line(new, "only in B")),
            Some(old) if fails && old.has_result() => failing.push((old, new)),
            Some(_) if !new.has_result() => unmatched.push(line(new, "no successful run in B")),
            Some(old) if !old.has_result() => unmatched.push(line(new, "no successful run in A")),
            Some(old) => pairs.push((old, new)),
        }
    }
    let left = a.current().filter(|(_, point)| waiting.contains_key(&key(point)));
    unmatched.extend(left.map(|(_, point)| line(point, "only in A")));
    Matched { pairs, failing, unmatched }
}
