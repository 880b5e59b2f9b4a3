//! Campaign B against campaign A, point by point and pooled over all points.

mod caveats;
mod differences;
pub mod matching;
pub mod undecided;

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use super::columns::{Record, columns};
use super::series::{self, Series, differs_by_run};
use super::stats::estimate::Estimate;
use super::stats::ratio::Verdict;
use super::stats::verdicts::{self, Contrast, Family, Pool, PoolMember};
use super::table::{Row, ViewTable};
use super::{campaign_names, jobs, words};
use crate::model::dataset::{Dataset, Point, Question, Statistic, states};
use crate::model::measure::{Better, Measurement, Warning};
use differences::Difference;
use matching::{Matched, line, match_points};
use undecided::Needed;

#[derive(Clone, Debug)]
pub struct Comparison {
    /// The names of A and B.
    pub names: [Arc<str>; 2],
    /// The least change that counts, as a fraction.
    pub threshold: f64,
    /// A row for each point, metric and labels that both have, after those of the failing points.
    pub table: ViewTable,
    /// These count the rows that decide: the main metric's and the message-size curves'.
    pub counts: RowCounts,
    /// There is one for each deciding metric that has several rows. Regressions come first, then the largest changes.
    pub overall: Vec<PooledMetric>,
    /// What it would take to decide the rows that are undecided.
    pub needed: Option<Needed>,
    /// What the verdict rests on and the reader should know.
    pub caveats: Vec<String>,
    /// The points that succeeded in A, and in B failed and never succeeded. They are not regressions.
    pub failing: Vec<String>,
    /// What else could not be compared, each with the reason.
    pub unmatched: Vec<String>,
    pub differences: Vec<Difference>,
    /// The parameters that points were matched without. The rows hold B's values of them.
    pub ignored: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowCounts {
    pub compared: usize,
    pub regressions: usize,
    pub improvements: usize,
    pub untested: usize,
    /// The rows that neither show a regression nor rule one out.
    pub undecided: usize,
}

/// One metric, pooled over all matched points.
#[derive(Clone, Debug)]
pub struct PooledMetric {
    /// The metric's name, with the labels that its rows share.
    pub metric: String,
    pub wording: words::Wording,
    pub pool: Pool,
    pub is_regression: bool,
}

impl Comparison {
    fn joined(mut self, mut other: Self) -> Self {
        let (own, more) = (&mut self.counts, other.counts);
        own.compared += more.compared;
        own.regressions += more.regressions;
        own.improvements += more.improvements;
        own.untested += more.untested;
        own.undecided += more.undecided;
        self.table.rows.append(&mut other.table.rows);
        self.overall.append(&mut other.overall);
        self.overall.sort_by_key(|overall| !overall.is_regression);
        self.needed = self.needed.into_iter().chain(other.needed).reduce(Needed::and);
        self.caveats.append(&mut other.caveats);
        self.failing.append(&mut other.failing);
        self.unmatched.append(&mut other.unmatched);
        other.differences.retain(|difference| !self.differences.contains(difference));
        self.differences.append(&mut other.differences);
        self
    }

    pub fn regressed(&self) -> bool {
        self.counts.regressions > 0 || self.overall.iter().any(|overall| overall.is_regression)
    }

    /// Whether the data neither show a regression nor rule one out. A point at which B fails has no data to
    /// do either.
    pub fn is_inconclusive(&self) -> bool {
        !self.regressed() && (self.counts.undecided > 0 || !self.failing.is_empty())
    }
}

/// A row of the table. A point that fails in B has A's side alone.
struct Sides<'a> {
    series: &'a Series<'a>,
    statistic: Statistic,
    a: Option<&'a Estimate>,
    contrast: Option<&'a Contrast>,
    is_regression: bool,
    is_undecided: bool,
    pool: Option<&'a Pool>,
    is_pooled_regression: bool,
}

columns!(Sides<'_>, |row| {
    "metric", METRIC => row.series.metric;
    "unit", KEY => row.series.unit;
    "mean_a", PLAIN.centre("median_a") => row.a.map(|a| a.value);
    "mean_b", PLAIN.centre("median_b") => row.contrast.map(|contrast| contrast.this.value);
    "n_a", DETAIL => row.a.map_or(row.series.values.len(), |a| a.n);
    "n_b", DETAIL => row.contrast.map_or(0, |contrast| contrast.this.n);
    "ratio", PLAIN => row.contrast.and_then(Contrast::value);
    "ratio_low" to "ratio_high", PLAIN => row.contrast.and_then(Contrast::interval);
    "p_adjusted", DETAIL => row.contrast.and_then(|contrast| contrast.p_adjusted);
    "verdict", PLAIN => row.contrast.map_or(Verdict::Untested, |contrast| contrast.verdict);
    "regression", PLAIN => row.is_regression;
    "undecided", DETAIL => row.is_undecided;
    "pooled_ratio", DETAIL => row.pool.map(|pool| pool.ratio.value);
    "pooled_low" to "pooled_high", DETAIL => row.pool.and_then(|pool| pool.ratio.interval());
    "pooled_verdict", DETAIL => row.pool.map(|pool| pool.verdict);
    "pooled_regression", DETAIL => row.is_pooled_regression;
    "statistic", STATISTIC => row.statistic;
});

/// With more rows that decide, those within the threshold are minor: a pull request's comment is limited in size.
const MANY_ROWS: usize = 100;

/// A series that both campaigns have at a point.
struct Compared<'a> {
    /// The place of its two points among the matched ones.
    pair: usize,
    about: Row,
    series: Series<'a>,
    contrast: Contrast,
}

impl Compared<'_> {
    fn is_beyond(&self, threshold: f64) -> bool {
        self.has_collapsed() || self.contrast.value().is_some_and(|ratio| is_beyond(ratio, threshold))
    }

    /// A rate was positive in every run of A, and is zero in B. That has no ratio, and needs no test.
    fn has_collapsed(&self) -> bool {
        let Contrast { this, baseline, better, .. } = &self.contrast;
        *better == Better::Higher && baseline.least > 0.0 && this.value == 0.0
    }

    /// Whether it is a row that decides, has this verdict, and is beyond the threshold.
    fn has_changed(&self, verdict: Verdict, threshold: f64) -> bool {
        self.contrast.family.decides() && self.contrast.verdict == verdict && self.is_beyond(threshold)
    }

    /// What it would take to decide the row, if it is undecided.
    fn needed(&self, threshold: f64) -> Option<Needed> {
        let is_open = self.contrast.family.decides() && !self.has_changed(Verdict::Worse, threshold);
        if is_open { undecided::needed(&self.contrast, threshold) } else { None }
    }
}

fn is_beyond(ratio: f64, threshold: f64) -> bool {
    (ratio - 1.0).abs() > threshold + 1e-12
}

fn is_regression(pool: &Pool, threshold: f64) -> bool {
    pool.verdict == Verdict::Worse && is_beyond(pool.ratio.value, threshold)
}

/// `threshold` is a fraction: 0.05 for 5%. Points match without the `ignored` parameters.
/// B's main metric and statistic are the comparison's.
pub fn compare(a: &Dataset, b: &Dataset, threshold: f64, ignored: &[String]) -> Comparison {
    let Matched { pairs, failing, mut unmatched } = match_points(a, b, ignored);
    let mut found: Vec<Compared> = Vec::new();
    for (pair, &(old, new)) in pairs.iter().enumerate() {
        let about = Row::about(new).warned(&old.warnings_as_baseline());
        let (contrasts, lone) = match_series(old, new, &b.question);
        for (series, contrast) in contrasts {
            let about =
                about.clone().warned(jobs::one_allocation(&contrast.this, &contrast.baseline).as_slice());
            found.push(Compared { pair, about, series, contrast });
        }
        if !lone.is_empty() {
            unmatched.push(format!("{}: {}", words::point(b, new), words::some_of(lone.into_iter(), 3)));
        }
    }
    let groups = pool_groups(&found);
    let pools = verdicts::assign(found.iter_mut().map(|it| &mut it.contrast).collect(), groups, true);
    found.iter_mut().filter(|it| it.has_collapsed()).for_each(|it| it.contrast.verdict = Verdict::Worse);
    let needs = Vec::from_iter(found.iter().map(|it| it.needed(threshold)));
    let deciding = || found.iter().filter(|it| it.contrast.family.decides());
    let counts = RowCounts {
        compared: deciding().count(),
        regressions: deciding().filter(|it| it.has_changed(Verdict::Worse, threshold)).count(),
        improvements: deciding().filter(|it| it.has_changed(Verdict::Better, threshold)).count(),
        untested: deciding().filter(|it| it.contrast.verdict == Verdict::Untested).count(),
        undecided: needs.iter().flatten().count(),
    };
    let pool_of: HashMap<usize, &Pool> =
        pools.iter().flat_map(|pool| pool.members.iter().map(move |&place| (place, pool))).collect();
    let mut rows = Vec::from_iter(failing.iter().flat_map(|(old, new)| failing_rows(old, new, &b.question)));
    for (place, compared) in found.iter().enumerate() {
        let mut row = row(compared, needs[place].is_some(), pool_of.get(&place).copied(), threshold);
        row.minor = match compared.contrast.family.decides() {
            true => counts.compared > MANY_ROWS && !compared.is_beyond(threshold),
            false => !(compared.is_beyond(threshold) && compared.contrast.verdict.is_difference()),
        };
        rows.push(row);
    }
    let names = campaign_names([a, b]);
    Comparison {
        names: [names[0].clone(), names[1].clone()],
        threshold,
        table: ViewTable::new("compare", Sides::COLUMNS, rows),
        counts,
        needed: needs.into_iter().flatten().reduce(Needed::and),
        caveats: caveats::caveats(a, b, deciding().map(|it| &it.contrast)),
        overall: overall(pools, &found, threshold),
        failing: failing.iter().map(|(_, new)| line(new, &words::states(&states([*new])))).collect(),
        unmatched,
        differences: differences::between(&pairs, ignored),
        ignored: ignored.to_vec(),
    }
}

/// Each case of B against the one of its name in A. Two campaigns with one dataset each are compared whatever their names.
pub fn compare_cases(a: &[Dataset], b: &[Dataset], threshold: f64, ignored: &[String]) -> Option<Comparison> {
    let is_pair = |old: &Dataset, new: &Dataset| old.case == new.case || (a.len(), b.len()) == (1, 1);
    let pairs = b.iter().filter_map(|new| Some((a.iter().find(|old| is_pair(old, new))?, new)));
    let of_case = |(old, new): (&Dataset, &Dataset)| {
        let mut part = compare(old, new, threshold, ignored);
        if let Some(case) = &new.case
            && b.len() > 1
        {
            part.overall.iter_mut().for_each(|overall| overall.metric += &format!(" of case {case}"));
            let lines = part.failing.iter_mut().chain(&mut part.unmatched).chain(&mut part.caveats);
            lines.for_each(|line| line.insert_str(0, &format!("{case}: ")));
        }
        part
    };
    let mut whole = pairs.map(of_case).reduce(Comparison::joined)?;
    for (side, own, others) in [("A", a, b), ("B", b, a)] {
        let lone = own.iter().filter(|own| !others.iter().any(|other| is_pair(own, other)));
        whole.unmatched.extend(
            lone.filter_map(|own| Some(format!("the case {} is only in {side}", own.case.as_ref()?))),
        );
    }
    Some(whole)
}

fn pool_groups(found: &[Compared]) -> Vec<Vec<PoolMember>> {
    let mut groups: IndexMap<_, Vec<PoolMember>> = IndexMap::new();
    for (place, it) in found.iter().enumerate().filter(|(_, it)| it.contrast.family.decides()) {
        let key = (it.series.metric, series::labels_but_size(it.series.labels));
        groups.entry(key).or_default().push(PoolMember { place, pair: it.pair });
    }
    groups.into_values().collect()
}

fn overall(pools: Vec<Pool>, found: &[Compared], threshold: f64) -> Vec<PooledMetric> {
    let mut all = Vec::from_iter(pools.into_iter().filter(|pool| pool.members.len() > 1).map(|pool| {
        let series = &found[pool.members[0]].series;
        PooledMetric {
            metric: words::series(series.metric, &series::without_size(series.labels)),
            wording: words::Wording::of(series.metric, series.unit, series.better),
            is_regression: is_regression(&pool, threshold),
            pool,
        }
    }));
    let size = |overall: &PooledMetric| overall.pool.ratio.value.ln().abs();
    all.sort_by(|a, b| b.is_regression.cmp(&a.is_regression).then(size(b).total_cmp(&size(a))));
    all
}

/// The series that both points have, and words for each deciding one that only one has.
fn match_series<'a>(
    old: &'a Point,
    new: &'a Point,
    question: &Question,
) -> (Vec<(Series<'a>, Contrast)>, Vec<String>) {
    let (metric, statistic) = (&question.metric, question.statistic);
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
        let old = old.and_then(|old| Estimate::of(&old.values, &old.origins, series.better, statistic));
        if let Some((this, old)) = series.estimate(statistic).zip(old) {
            counterparts.remove(&series.key());
            let contrast = Contrast::new(family, &series, this, old);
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

fn row(compared: &Compared, is_undecided: bool, pool: Option<&Pool>, threshold: f64) -> Row {
    let Compared { about, series, contrast, .. } = compared;
    let row = about.with(&Sides {
        series,
        statistic: contrast.this.statistic,
        a: Some(&contrast.baseline),
        contrast: Some(contrast),
        is_regression: compared.has_changed(Verdict::Worse, threshold),
        is_undecided,
        pool,
        is_pooled_regression: pool.is_some_and(|pool| is_regression(pool, threshold)),
    });
    row.labelled(series.labels)
}

/// Rows with A's side alone, so that the formats which hold nothing but rows show the failing point too.
fn failing_rows(old: &Point, new: &Point, question: &Question) -> Vec<Row> {
    let (metric, statistic) = (&question.metric, question.statistic);
    let message = format!("succeeded in A, but not in B: {}", words::states(&states([new])));
    let about = Row::about(new).warned(&[Warning::new("fails_in_b", message)]);
    let row = |series: &Series| {
        let a = series.estimate(statistic);
        let sides = Sides {
            series,
            statistic,
            a: a.as_ref(),
            contrast: None,
            is_regression: false,
            is_undecided: true,
            pool: None,
            is_pooled_regression: false,
        };
        about.with(&sides).labelled(series.labels)
    };
    series::of_metric(old, metric).iter().map(row).collect()
}
