//! Gives verdicts to all the comparisons of a study at once, so that the chance of any false one stays at 5%.

use super::estimate::Estimate;
use super::pooled::{self, Member};
use super::ratio::{Ratio, SIGNIFICANCE, Verdict};
use crate::analysis::series::Series;
use crate::model::measure::Better;

/// The part of a family's false alarms that its pooled effects get, where it has any.
const POOLED_SHARE: f64 = 0.375;

/// Comparisons that are corrected together. Each family has a fixed share of the allowed false alarms, so
/// that a thousand profiled functions cannot hide a difference in the main metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Main,
    Curves,
    Others,
}

impl Family {
    pub fn of(series: &Series, main_metric: &str) -> Self {
        match series.size() {
            _ if series.metric == main_metric => Self::Main,
            Some(_) => Self::Curves,
            None => Self::Others,
        }
    }

    /// Whether it is pooled, and `compare` can call it a regression.
    pub fn decides(self) -> bool {
        self != Self::Others
    }

    fn share(self) -> f64 {
        if self == Self::Main { 0.8 } else { 0.1 }
    }
}

/// A series against its counterpart in a baseline.
#[derive(Clone, Debug)]
pub struct Contrast {
    pub family: Family,
    pub better: Better,
    pub this: Estimate,
    pub baseline: Estimate,
    /// A run on either side was too short for the main metric's clock, so there is no ratio.
    pub has_zero_time: bool,
    pub ratio: Option<Ratio>,
    /// [`assign`] sets this and the verdict.
    pub p_adjusted: Option<f64>,
    pub verdict: Verdict,
}

impl Contrast {
    pub fn new(family: Family, series: &Series, this: Estimate, baseline: Estimate) -> Self {
        let has_zero_time =
            family == Family::Main && series.is_duration() && (this.least == 0.0 || baseline.least == 0.0);
        let ratio = if has_zero_time { None } else { Ratio::of(&this, &baseline) };
        Self {
            family,
            better: series.better,
            this,
            baseline,
            has_zero_time,
            ratio,
            p_adjusted: None,
            verdict: Verdict::Untested,
        }
    }

    pub fn value(&self) -> Option<f64> {
        self.ratio.map(|ratio| ratio.value)
    }

    pub fn interval(&self) -> Option<(f64, f64)> {
        self.ratio?.interval()
    }
}

/// The contrasts that measure one effect, taken together.
#[derive(Clone, Debug)]
pub struct Pool {
    /// The members' places among the contrasts that were given verdicts. There is at least one.
    pub members: Vec<usize>,
    /// How many pairs of points they come from.
    pub points: usize,
    pub better: Better,
    pub ratio: Ratio,
    pub p_adjusted: Option<f64>,
    pub verdict: Verdict,
    /// Whether one ratio could hold for all members. Without repeats there is no answer.
    pub is_consistent: Option<bool>,
}

/// A contrast to be pooled.
#[derive(Clone, Copy, Debug)]
pub struct PoolMember {
    /// Its place among the contrasts that get verdicts.
    pub place: usize,
    /// A number that is the same for all contrasts from one pair of points.
    pub pair: usize,
}

/// Sets each contrast's verdict, and returns a pool for each of the `groups` that has a ratio.
pub fn assign(
    mut contrasts: Vec<&mut Contrast>,
    groups: impl IntoIterator<Item = Vec<PoolMember>>,
    is_across_campaigns: bool,
) -> Vec<Pool> {
    let usable = |group| pooled::usable(group, |member: &PoolMember| &*contrasts[member.place]);
    let mut groups = Vec::from_iter(groups.into_iter().map(usable).filter(|group| !group.is_empty()));
    let mut pools = Vec::with_capacity(groups.len());
    for family in [Family::Main, Family::Curves, Family::Others] {
        let is_own = |group: &&mut Vec<PoolMember>| {
            group.first().is_some_and(|member| contrasts[member.place].family == family)
        };
        let own = Vec::from_iter(groups.iter_mut().filter(is_own));
        let pooled_share = if own.iter().any(|group| group.len() > 1) { POOLED_SHARE } else { 0.0 };
        let single =
            contrasts.iter_mut().filter(|contrast| contrast.family == family).filter_map(|contrast| {
                let Contrast { ratio, better, p_adjusted, verdict, .. } = &mut **contrast;
                Some(PendingVerdict { ratio: (*ratio)?, better: *better, p_adjusted, verdict })
            });
        correct(single, family, 1.0 - pooled_share);
        let first = pools.len();
        // There may be a group for each of many points, so each gives up its memory to its pool.
        let taken = own.into_iter().map(std::mem::take);
        pools.extend(taken.filter_map(|group| pool(&contrasts, &group, is_across_campaigns)));
        let several = pools[first..].iter_mut().filter(|pool| pool.members.len() > 1).map(|pool| {
            let Pool { ratio, better, p_adjusted, verdict, .. } = pool;
            PendingVerdict { ratio: *ratio, better: *better, p_adjusted, verdict }
        });
        correct(several, family, pooled_share);
    }
    pools
}

/// A pool of one is no further test, and has its member's verdict. The others get theirs later.
fn pool(contrasts: &[&mut Contrast], group: &[PoolMember], is_across_campaigns: bool) -> Option<Pool> {
    let members: Vec<Member> = group.iter().map(|member| (member.pair, &*contrasts[member.place])).collect();
    let (_, first) = members.first()?;
    let (p_adjusted, verdict) =
        if members.len() == 1 { (first.p_adjusted, first.verdict) } else { (None, Verdict::Untested) };
    Some(Pool {
        members: group.iter().map(|member| member.place).collect(),
        points: std::collections::HashSet::<usize>::from_iter(group.iter().map(|member| member.pair)).len(),
        better: first.better,
        ratio: pooled::ratio(&members, is_across_campaigns)?,
        p_adjusted,
        verdict,
        is_consistent: pooled::is_consistent(&members),
    })
}

/// A ratio, and where its outcome goes.
struct PendingVerdict<'a> {
    ratio: Ratio,
    better: Better,
    p_adjusted: &'a mut Option<f64>,
    verdict: &'a mut Verdict,
}

/// Gives the verdicts after Holm's correction, within `share` of the family's false alarms.
fn correct<'a>(tests: impl Iterator<Item = PendingVerdict<'a>>, family: Family, share: f64) {
    let (mut tested, mut p_values) = (Vec::new(), Vec::new());
    for test in tests {
        // Outside the main metric, equal repeats mostly mean a coarse clock or few samples, and prove nothing.
        let steady = if family == Family::Main { test.ratio.p_without_spread() } else { None };
        if steady == Some(0.0) {
            *test.verdict = test.ratio.verdict(steady, SIGNIFICANCE, test.better);
        } else if let Some(p_value) = test.ratio.cautious_p_value().or(steady) {
            tested.push(test);
            p_values.push(p_value);
        }
    }
    for (test, p_value) in tested.into_iter().zip(super::holm(&p_values)) {
        *test.p_adjusted = Some((p_value / (family.share() * share)).min(1.0));
        *test.verdict = test.ratio.verdict(*test.p_adjusted, SIGNIFICANCE, test.better);
    }
}
