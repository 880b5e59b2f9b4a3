//! Campaign B against campaign A, point by point and pooled over all points.

pub mod caveats;
mod differences;
pub mod doubts;
pub mod matching;
mod rows;
pub mod undecided;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

use super::provenance;
use super::series::{self, Series, differs_by_run};
use super::stats::estimate::Estimate;
use super::stats::ratio::Verdict;
use super::stats::verdicts::{self, Contrast, Family, Pool, PoolMember};
use super::table::{Row, ViewTable};
use super::{campaign_names, words};
use crate::model::dataset::{Dataset, Point, Question};
use crate::model::measure::{Better, Labels, Measurement, shared};
use crate::model::provenance::Revision;
use caveats::Caveat;
use differences::Difference;
use doubts::{Doubt, Doubts};
use matching::{Failing, Gap, Matched, Metric, Place, Unmatched, match_points};
use undecided::Needed;

/// The name by which `--ignore` accepts that the two sides ran on different machines.
pub const HARDWARE: &str = "hardware";
/// With more rows that decide, those within the threshold are minor: a pull request's comment is limited in size.
const MANY_ROWS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    A,
    B,
}

#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// The least change that counts, as a fraction.
    pub threshold: f64,
    /// The parameters that points are matched without.
    pub ignored: &'a [String],
    /// The two sides are parts of one campaign, and were shuffled into the same rounds.
    pub is_side_by_side: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    /// A regression is ruled out over all that A has.
    NoRegression,
    /// B is worse beyond the threshold, or has runs that fail where A has none.
    Regression,
    Inconclusive,
}

#[derive(Clone, Debug)]
pub struct Comparison {
    /// The names of A and B.
    pub names: [Arc<str>; 2],
    pub revisions: [Option<Revision>; 2],
    /// The least change that counts, as a fraction.
    pub threshold: f64,
    /// A row for each point, metric and labels that both have, after those of the points that have no result in B.
    pub table: ViewTable,
    /// These count the rows that decide: the main metric's and the message-size curves'.
    pub counts: RowCounts,
    /// There is one for each deciding metric that has several rows. Regressions come first, then the largest changes.
    pub overall: Vec<PooledMetric>,
    /// What it would take to decide the rows that noise leaves undecided.
    pub needed: Option<Needed>,
    /// `user_time` would decide each row of `wall_time` that is undecided.
    pub cpu_time_decides: bool,
    /// The doubts about undecided rows: one of each code.
    pub withheld: Vec<Doubt>,
    /// Each comes with its case, if there are several.
    pub caveats: Vec<(Option<Arc<str>>, Caveat)>,
    pub failing: Vec<Failing>,
    pub unmatched: Vec<Unmatched>,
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
    pub case: Option<Arc<str>>,
    pub metric: String,
    /// The labels that its rows share.
    pub labels: Labels,
    pub wording: words::Wording,
    pub pool: Pool,
    pub is_regression: bool,
    /// A doubt leaves some of its rows undecided.
    pub is_in_doubt: bool,
}

impl Comparison {
    fn joined(mut self, mut other: Self) -> Self {
        let RowCounts { compared, regressions, improvements, untested, undecided } = other.counts;
        self.cpu_time_decides = match (self.counts.undecided, undecided) {
            (0, _) => other.cpu_time_decides,
            (_, 0) => self.cpu_time_decides,
            _ => self.cpu_time_decides && other.cpu_time_decides,
        };
        self.counts.compared += compared;
        self.counts.regressions += regressions;
        self.counts.improvements += improvements;
        self.counts.untested += untested;
        self.counts.undecided += undecided;
        self.table.rows.append(&mut other.table.rows);
        self.overall.append(&mut other.overall);
        self.overall.sort_by_key(|overall| !overall.is_regression);
        self.needed = self.needed.into_iter().chain(other.needed).reduce(Needed::and);
        self.withheld = one_of_each_code(self.withheld.iter().chain(&other.withheld));
        self.caveats.append(&mut other.caveats);
        self.failing.append(&mut other.failing);
        self.unmatched.append(&mut other.unmatched);
        other.differences.retain(|difference| !self.differences.contains(difference));
        self.differences.append(&mut other.differences);
        self
    }

    /// Whether a metric is worse beyond the threshold, at a point or pooled.
    pub fn regressed(&self) -> bool {
        self.counts.regressions > 0 || self.overall.iter().any(|overall| overall.is_regression)
    }

    /// What was not compared, and could hide a regression.
    pub fn gaps(&self) -> impl Iterator<Item = &Unmatched> {
        self.unmatched.iter().filter(|it| it.gap.could_hide_a_regression())
    }

    pub fn conclusion(&self) -> Conclusion {
        if self.regressed() || !self.failing.is_empty() {
            Conclusion::Regression
        } else if self.counts.compared == 0 || self.counts.undecided > 0 || self.gaps().next().is_some() {
            Conclusion::Inconclusive
        } else {
            Conclusion::NoRegression
        }
    }
}

fn one_of_each_code<'d>(doubts: impl Iterator<Item = &'d Doubt>) -> Vec<Doubt> {
    let mut seen = HashSet::new();
    doubts.filter(|doubt| seen.insert(doubt.code())).cloned().collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Regressed,
    /// A regression is ruled out, or the row is not one that decides.
    Cleared,
    /// It has what further repeats would take, unless only doubts stand in the way.
    Undecided(Option<Needed>),
}

/// A series that both campaigns have at a point.
struct Compared<'a> {
    /// The place of its two points among the matched ones.
    pair: usize,
    series: Series<'a>,
    contrast: Contrast,
    doubts: Doubts,
    standing: Standing,
}

impl Compared<'_> {
    /// `at_best` is the contrast with every doubt counted in B's favour, and has its verdict.
    fn judge(&self, at_best: &Contrast, threshold: f64) -> Standing {
        let is_worse = |contrast| has_changed(contrast, Verdict::Worse, threshold);
        if !self.contrast.family.decides() {
            return Standing::Cleared;
        }
        if is_worse(&self.contrast) {
            return if is_worse(at_best) { Standing::Regressed } else { Standing::Undecided(None) };
        }
        let at_worst = self.doubts.at_worst(&self.contrast);
        match undecided::needed(&self.contrast, threshold) {
            None if at_worst.is_some_and(|it| undecided::needed(&it, threshold).is_none()) => {
                Standing::Cleared
            }
            needed => Standing::Undecided(needed),
        }
    }

    fn withheld(&self) -> &[Doubt] {
        if matches!(self.standing, Standing::Undecided(_)) { &self.doubts.all } else { &[] }
    }
}

/// A rate was positive in every run of A, and is zero in B. That has no ratio, and needs no test.
fn has_collapsed(Contrast { this, baseline, better, .. }: &Contrast) -> bool {
    *better == Better::Higher && baseline.least > 0.0 && this.value == 0.0
}

fn is_beyond(ratio: f64, threshold: f64) -> bool {
    (ratio - 1.0).abs() > threshold + 1e-12
}

fn has_moved(contrast: &Contrast, threshold: f64) -> bool {
    has_collapsed(contrast) || contrast.value().is_some_and(|ratio| is_beyond(ratio, threshold))
}

fn has_changed(contrast: &Contrast, verdict: Verdict, threshold: f64) -> bool {
    contrast.verdict == verdict && has_moved(contrast, threshold)
}

fn is_regression(pool: &Pool, threshold: f64) -> bool {
    pool.verdict == Verdict::Worse && is_beyond(pool.ratio.value, threshold)
}

/// B's main metric and statistic are the comparison's.
pub fn compare(a: &Dataset, b: &Dataset, options: Options) -> Comparison {
    let Options { threshold, ignored, is_side_by_side } = options;
    let Matched { pairs, failing, mut unmatched } = match_points(a, b, ignored);
    let mut found: Vec<Compared> = Vec::new();
    let without_direction = series::main_without_direction(b).filter(|main| main.unit.is_some());
    for (pair, &(old, new)) in pairs.iter().enumerate() {
        let of_points = doubts::of_points(old, new, ignored.iter().any(|name| name == HARDWARE));
        let (contrasts, lone) = match_series(old, new, &b.question);
        for ([before, series], contrast) in contrasts {
            let unclear = without_direction
                .filter(|main| main.metric == series.metric && has_moved(&contrast, threshold));
            let unclear = unclear.map(|main| Doubt::NoDirection(main.metric.to_string()));
            let of_points = Vec::from_iter(of_points.iter().cloned().chain(unclear));
            let doubts = Doubts::of(&of_points, [(old, &before), (new, &series)], &contrast, is_side_by_side);
            found.push(Compared { pair, series, contrast, doubts, standing: Standing::Cleared });
        }
        if !lone.is_empty() {
            unmatched.push(Unmatched { place: Place::of(new), gap: Gap::Metrics(lone) });
        }
    }
    let mut overall = judge(&mut found, options);
    let deciding = || found.iter().filter(|it| it.contrast.family.decides());
    let counts = RowCounts {
        compared: deciding().count(),
        regressions: deciding().filter(|it| it.standing == Standing::Regressed).count(),
        improvements: deciding().filter(|it| has_changed(&it.contrast, Verdict::Better, threshold)).count(),
        untested: deciding().filter(|it| it.contrast.verdict == Verdict::Untested).count(),
        undecided: deciding().filter(|it| matches!(it.standing, Standing::Undecided(_))).count(),
    };
    let needs = found.iter().filter_map(|it| match it.standing {
        Standing::Undecided(needed) => needed,
        _ => None,
    });

    let without_result = failing.iter().filter(|(_, new)| !new.has_result());
    let mut rows =
        Vec::from_iter(without_result.flat_map(|(old, new)| rows::without_b(old, new, &b.question)));
    let fails: HashSet<*const Point> = failing.iter().map(|(_, new)| std::ptr::from_ref(*new)).collect();
    let about = Vec::from_iter(pairs.iter().map(|&(old, new)| {
        let failure = fails.contains(&std::ptr::from_ref(new)).then(|| rows::fails_in_b(new));
        Row::about(new).warned(&old.warnings_as_baseline()).warned(failure.as_slice())
    }));
    let pool_of: HashMap<usize, &PooledMetric> =
        overall.iter().flat_map(|it| it.pool.members.iter().map(move |&place| (place, it))).collect();
    for (place, compared) in found.iter().enumerate() {
        let mut row = rows::row(&about[compared.pair], compared, pool_of.get(&place).copied());
        let has_moved = has_moved(&compared.contrast, threshold);
        row.minor = match compared.contrast.family.decides() {
            true => counts.compared > MANY_ROWS && !has_moved,
            false => !(has_moved && compared.contrast.verdict.is_difference()),
        };
        rows.push(row);
    }
    overall.retain(|it| it.pool.members.len() > 1);
    let names = campaign_names([a, b]);
    Comparison {
        names: [names[0].clone(), names[1].clone()],
        revisions: [a, b].map(|side| provenance::revision(side).cloned()),
        cpu_time_decides: cpu_time_decides(&found, threshold),
        threshold,
        table: rows::table(rows),
        counts,
        needed: needs.reduce(Needed::and),
        withheld: one_of_each_code(found.iter().flat_map(Compared::withheld)),
        caveats: caveats::caveats(a, b, &pairs).into_iter().map(|caveat| (None, caveat)).collect(),
        overall,
        failing: failing.iter().map(|(_, new)| Failing::of(new)).collect(),
        unmatched,
        differences: differences::between(&pairs, ignored),
        ignored: ignored.to_vec(),
    }
}

/// Gives each row its verdict and its standing, and returns the pooled effects: regressions first, then by size.
fn judge(found: &mut [Compared], Options { threshold, .. }: Options) -> Vec<PooledMetric> {
    let groups = pool_groups(found);
    let mut at_best = Vec::from_iter(found.iter().map(|it| it.doubts.at_best(&it.contrast)));
    let pools = verdicts::assign(found.iter_mut().map(|it| &mut it.contrast).collect(), groups.clone(), true);
    let pools_at_best = verdicts::assign(at_best.iter_mut().collect(), groups, true);
    for (compared, mut at_best) in found.iter_mut().zip(at_best) {
        if has_collapsed(&at_best) {
            compared.contrast.verdict = Verdict::Worse;
            at_best.verdict = Verdict::Worse;
        }
        compared.standing = compared.judge(&at_best, threshold);
    }
    let surely_worse = pools_at_best.iter().filter(|pool| is_regression(pool, threshold));
    let surely_worse: HashSet<usize> = surely_worse.flat_map(|pool| pool.members.iter().copied()).collect();
    let mut all = Vec::from_iter(pools.into_iter().map(|pool| {
        let series = &found[pool.members[0]].series;
        PooledMetric {
            case: None,
            metric: series.metric.to_owned(),
            labels: series::without_size(series.labels),
            wording: words::Wording::of(series.metric, series.unit, series.better),
            is_regression: is_regression(&pool, threshold)
                && pool.members.iter().any(|place| surely_worse.contains(place)),
            is_in_doubt: pool.members.iter().any(|&place| !found[place].withheld().is_empty()),
            pool,
        }
    }));
    let size = |overall: &PooledMetric| overall.pool.ratio.value.ln().abs();
    all.sort_by(|a, b| b.is_regression.cmp(&a.is_regression).then(size(b).total_cmp(&size(a))));
    all
}

/// CPU time says little about a program that spends under a quarter of its time computing.
fn cpu_time_decides(found: &[Compared], threshold: f64) -> bool {
    let of_cpu = found.iter().filter(|it| it.series.metric == shared::USER_TIME);
    let of_cpu: HashMap<usize, &Compared> = of_cpu.map(|it| (it.pair, it)).collect();
    let decides = |wall: &Compared, cpu: &Compared| {
        let is_worse = |contrast: &Contrast| {
            has_moved(contrast, threshold) && contrast.interval().is_some_and(|(low, _)| low > 1.0)
        };
        let is_cleared =
            cpu.doubts.at_worst(&cpu.contrast).is_some_and(|it| undecided::needed(&it, threshold).is_none());
        wall.series.metric == shared::WALL_TIME
            && 4.0 * cpu.contrast.this.value > wall.contrast.this.least
            && (is_cleared || is_worse(&cpu.doubts.at_best(&cpu.contrast)))
    };
    let mut open = found.iter().filter(|it| matches!(it.standing, Standing::Undecided(_))).peekable();
    open.peek().is_some() && open.all(|wall| of_cpu.get(&wall.pair).is_some_and(|cpu| decides(wall, cpu)))
}

/// Each case of B against the one of its name in A. Two campaigns with one dataset each are compared whatever their names.
pub fn compare_cases(a: &[Dataset], b: &[Dataset], options: Options) -> Option<Comparison> {
    let is_pair = |old: &Dataset, new: &Dataset| old.case == new.case || (a.len(), b.len()) == (1, 1);
    let pairs = b.iter().filter_map(|new| Some((a.iter().find(|old| is_pair(old, new))?, new)));
    let of_case = |(old, new): (&Dataset, &Dataset)| {
        let mut part = compare(old, new, options);
        let cases =
            part.overall.iter_mut().map(|it| &mut it.case).chain(part.caveats.iter_mut().map(|it| &mut it.0));
        cases.filter(|_| b.len() > 1).for_each(|case| case.clone_from(&new.case));
        part
    };
    let mut whole = pairs.map(of_case).reduce(Comparison::joined)?;
    for (side, own, others) in [(Side::A, a, b), (Side::B, b, a)] {
        let lone = own.iter().filter(|own| !others.iter().any(|other| is_pair(own, other)));
        let cases = lone.filter_map(|own| own.case.clone());
        whole
            .unmatched
            .extend(cases.map(|case| Unmatched { place: Place::Case(case), gap: Gap::OnlyIn(side) }));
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

/// A's series and B's, with their contrast.
type MatchedSeries<'a> = ([Series<'a>; 2], Contrast);

/// The series that both points have, and each deciding one that only one has.
fn match_series<'a>(
    old: &'a Point,
    new: &'a Point,
    question: &Question,
) -> (Vec<MatchedSeries<'a>>, Vec<(Side, Metric)>) {
    let Question { metric, statistic, .. } = question;
    let comparable = |value: &Measurement| !differs_by_run(&value.metric, &value.labels);
    let before = series::of_point(old, comparable);
    let mut counterparts: HashMap<_, _> = before.iter().map(|series| (series.key(), series)).collect();
    let mut contrasts = Vec::new();
    let mut lone = Vec::new();
    for series in series::of_point(new, comparable) {
        let family = Family::of(&series, metric);
        // A ratio of milliseconds to seconds would be a wrong number.
        let same_unit = |old: &&Series| old.unit.zip(series.unit).is_none_or(|(old, new)| old == new);
        let old = counterparts.get(&series.key()).copied().filter(same_unit);
        // Both sides get the same kind of mean, even if only B's spec says that higher is better.
        let baseline = old.and_then(|old| Estimate::of(&old.values, &old.origins, series.better, *statistic));
        if let (Some(this), Some(old), Some(baseline)) = (series.estimate(*statistic), old, baseline) {
            counterparts.remove(&series.key());
            let contrast = Contrast::new(family, &series, this, baseline);
            contrasts.push(([old.clone(), series], contrast));
        } else if family.decides() {
            lone.push((Side::B, Metric::of(&series)));
        }
    }
    let lost =
        before.iter().filter(|it| counterparts.contains_key(&it.key()) && Family::of(it, metric).decides());
    lone.extend(lost.map(|series| (Side::A, Metric::of(series))));
    (contrasts, lone)
}
