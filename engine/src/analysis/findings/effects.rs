//! What each variant does against its baseline, and which one to use.

mod choice;

use std::collections::HashSet;

use indexmap::IndexMap;
use serde::Serialize;

use super::workload::Suspect;
use super::{Claim, Finding, MAX_FINDINGS, Measured};
use crate::analysis::gate::{self, Gate, Place};
use crate::analysis::grid::Grid;
use crate::analysis::series::{ValueKey, size_of, without_size};
use crate::analysis::stats::ratio::Verdict;
use crate::analysis::stats::verdicts::Pool;
use crate::analysis::sweeps;
use crate::analysis::views::parting::Apart;
use crate::analysis::views::variants::{Variant, Variants};
use crate::model::dataset::Dataset;
use crate::model::value::Value;

/// If more than so many effects of one axis show no difference, one finding sums them up.
const MAX_UNDECIDED: usize = 2;

#[derive(Clone, Debug, Serialize)]
pub struct EffectClaim {
    #[serde(flatten)]
    pub measured: Measured,
    pub is_main: bool,
    pub axis: String,
    pub value: Value,
    pub baseline: Value,
    /// The value is a profiler, and the baseline is none.
    pub is_overhead: bool,
    /// The pooled ratio of the value to the baseline.
    pub ratio: f64,
    pub interval: Option<(f64, f64)>,
    pub verdict: Verdict,
    pub extent: Extent,
}

impl EffectClaim {
    /// The side that seems better.
    pub fn favoured(&self) -> &Value {
        if self.measured.better.is_gain(self.ratio) { &self.value } else { &self.baseline }
    }
}

/// Over what an effect holds.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    OnePoint {
        mean: f64,
        baseline_mean: f64,
    },
    /// The sizes of one message-size curve.
    Sizes(usize),
    Points(usize),
    /// It is better here and worse there. Two curves that change places once do so between these sizes.
    Crossing {
        far: Local,
        near: Local,
        between: Option<(f64, f64)>,
    },
    /// It has one direction, but is much larger at some points.
    Varying {
        far: Local,
        near: Local,
    },
    /// It shows at some points, but not when pooled.
    Somewhere(Local),
    /// Two curves are apart at every size, by ratios from the least to the most.
    EverySize {
        least: f64,
        most: f64,
    },
    /// Two curves are apart between these sizes. An end that is the curve's own is absent.
    Stretch {
        from: Option<f64>,
        to: Option<f64>,
        widest: Local,
        mean: f64,
        baseline_mean: f64,
    },
}

/// The effect at one place.
#[derive(Clone, Debug, Serialize)]
pub struct Local {
    pub ratio: f64,
    pub is_sure: bool,
    pub at: Place,
}

/// Several values of an axis that show no difference from its baseline.
#[derive(Clone, Debug, Serialize)]
pub struct Undecided {
    #[serde(flatten)]
    pub measured: Measured,
    pub axis: String,
    pub baseline: Value,
    pub variants: usize,
    pub is_untested: bool,
    /// The least and the greatest of their ratios.
    pub ratios: (f64, f64),
}

pub fn findings(
    dataset: &Dataset,
    gate: &Gate,
    grid: &Grid,
    variants: &Variants,
    suspects: &[Suspect],
) -> Vec<Finding> {
    // The finding on a curve says which of the variants along it to use.
    let on_curves =
        HashSet::<usize>::from_iter(sweeps::find(dataset, grid).into_iter().flat_map(|sweep| sweep.axes));
    let mut by_axis: IndexMap<&str, Vec<Effect>> = IndexMap::new();
    for pool in &variants.effects {
        let effect = Effect { dataset, pool, variants, first: &variants.each[pool.members[0]] };
        // A curve beside the main metric is worth a line only where it differs.
        if effect.is_main() || effect.differs() {
            by_axis.entry(&effect.first.axis.name).or_default().push(effect);
        }
    }
    let mut found = Vec::new();
    for (name, mut effects) in by_axis {
        let Some(axis) = dataset.axes.iter().position(|axis| *axis.name == *name) else { continue };
        if on_curves.contains(&axis) || suspects.iter().any(|suspect| suspect.axis == name) {
            continue;
        }
        effects.sort_by_cached_key(|effect| std::cmp::Reverse(effect.size().to_bits()));
        let mut decisions = choice::decide(gate, grid, axis, &effects);
        let is_undecided = |effect: &Effect| effect.is_main() && !effect.differs();
        let undecided = Vec::from_iter(effects.iter().filter(|effect| is_undecided(effect)));
        let is_summed_up = undecided.len() > MAX_UNDECIDED;
        for (place, effect) in effects.iter().enumerate() {
            let is_alone = !(is_summed_up && is_undecided(effect));
            let decision = decisions.remove(&place).filter(|it| is_alone || it.advice.is_some());
            // One more than can be shown tells the reader that there are more.
            if decision.is_some() || is_alone && place <= MAX_FINDINGS {
                found.push(Finding::new(
                    Claim::Effect(effect.claim()),
                    decision.unwrap_or_default(),
                    effect.size(),
                ));
            }
        }
        found.extend(is_summed_up.then(|| Finding::plain(Claim::Undecided(summed_up(&undecided)))));
    }
    found
}

fn summed_up(effects: &[&Effect]) -> Undecided {
    let first = effects[0].first;
    let ratios = || effects.iter().map(|effect| effect.pool.ratio.value);
    Undecided {
        measured: effects[0].measured(),
        axis: first.axis.name.to_string(),
        baseline: first.baseline_value().clone(),
        // A variant has an effect for each set of labels.
        variants: HashSet::<_>::from_iter(effects.iter().map(|effect| ValueKey(effect.first.value()))).len(),
        is_untested: effects.iter().all(|effect| effect.pool.verdict == Verdict::Untested),
        ratios: (ratios().fold(f64::INFINITY, f64::min), ratios().fold(0.0, f64::max)),
    }
}

/// A pooled effect, with the comparisons that it is made of.
struct Effect<'e, 'a> {
    dataset: &'e Dataset,
    pool: &'e Pool,
    variants: &'e Variants<'a>,
    first: &'e Variant<'a>,
}

fn ratio(variant: &Variant) -> f64 {
    variant.contrast.value().unwrap_or(1.0)
}

fn gap(variant: &Variant) -> f64 {
    ratio(variant).ln().abs()
}

/// Whether it has a ratio that its interval, if it has one, tells from 1.
fn is_sure(variant: &Variant) -> bool {
    variant.contrast.ratio.is_some_and(|ratio| !ratio.may_be_one())
}

impl<'e, 'a> Effect<'e, 'a> {
    fn members(&self) -> impl Iterator<Item = &'e Variant<'a>> + use<'e, 'a> {
        let variants = self.variants;
        self.pool.members.iter().map(move |&place| &variants.each[place])
    }

    fn measured(&self) -> Measured {
        Measured::new(self.first.metric, &without_size(self.first.labels), self.first.unit, self.pool.better)
    }

    fn is_main(&self) -> bool {
        self.first.metric == self.dataset.question.metric
    }

    /// Whether some comparison has this verdict. One of single runs counts if it is beyond their noise.
    fn has(&self, verdict: Verdict) -> bool {
        let noise = std::cell::LazyCell::new(|| gate::single_run_noise(1, self.pool.members.len()).ln());
        self.members().any(|member| match member.contrast.verdict {
            Verdict::Untested => {
                self.pool.better.is_gain(ratio(member)) == (verdict == Verdict::Better)
                    && gap(member) > *noise
            }
            own => own == verdict,
        })
    }

    fn differs(&self) -> bool {
        self.pool.verdict.is_difference()
            || self.members().any(|member| member.apart.is_some())
            || self.has(Verdict::Better)
            || self.has(Verdict::Worse)
    }

    fn pooled_size(&self) -> f64 {
        self.pool.ratio.value.ln().abs()
    }

    fn size(&self) -> f64 {
        match self.pool.is_consistent {
            _ if !self.differs() => 0.0,
            Some(true) => self.pooled_size(),
            _ => self.members().filter(|it| is_sure(it)).map(gap).fold(self.pooled_size(), f64::max),
        }
    }

    fn claim(&self) -> EffectClaim {
        let axis = &self.first.axis.name;
        EffectClaim {
            measured: self.measured(),
            is_main: self.is_main(),
            axis: axis.to_string(),
            value: self.first.value().clone(),
            baseline: self.first.baseline_value().clone(),
            is_overhead: &**axis == "profiler" && !self.first.baseline.is_profiled(),
            ratio: self.pool.ratio.value,
            interval: self.pool.ratio.interval(),
            verdict: self.pool.verdict,
            extent: self.extent(),
        }
    }

    fn extent(&self) -> Extent {
        let is_crossing = self.has(Verdict::Better) && self.has(Verdict::Worse);
        if let Some(extent) = self.along_sizes().filter(|_| !is_crossing) {
            return extent;
        }
        let contrast = &self.first.contrast;
        match self.pool.members.len() {
            1 => Extent::OnePoint { mean: contrast.this.value, baseline_mean: contrast.baseline.value },
            _ if is_crossing => {
                let [far, near] = self.ends();
                Extent::Crossing { far, near, between: self.crossing() }
            }
            _ if self.differs() && self.pool.is_consistent == Some(false) => {
                let [far, near] = self.ends();
                Extent::Varying { far, near }
            }
            _ if self.differs() && self.pool.verdict == Verdict::Indistinguishable => {
                let [far, _] = self.ends();
                Extent::Somewhere(far)
            }
            sizes if self.pool.points == 1 => Extent::Sizes(sizes),
            _ => Extent::Points(self.pool.points),
        }
    }

    fn place(&self, member: &Variant) -> Place {
        let mut params = self.dataset.coordinates(member.point);
        params.shift_remove(&member.axis.name);
        Place { params, size: size_of(member.labels) }
    }

    fn local(&self, member: &Variant) -> Local {
        Local { ratio: ratio(member), is_sure: is_sure(member), at: self.place(member) }
    }

    /// The two comparisons that are furthest apart, the larger effect first.
    fn ends(&self) -> [Local; 2] {
        // An end that is mere noise would overstate how much the effect varies, so the proven ones go outside.
        let rank = |it: &Variant| if is_sure(it) { ratio(it).ln() } else { 0.0 };
        let order =
            |a: &&Variant, b: &&Variant| rank(a).total_cmp(&rank(b)).then(ratio(a).total_cmp(&ratio(b)));
        let mut ends =
            [self.members().min_by(order), self.members().max_by(order)].map(|end| end.unwrap_or(self.first));
        ends.sort_by(|a, b| rank(b).abs().total_cmp(&rank(a).abs()));
        ends.map(|member| self.local(member))
    }

    /// Where two message-size curves cross, if they change places once.
    fn crossing(&self) -> Option<(f64, f64)> {
        let sure = self.members().filter(|member| is_sure(member));
        let mut sides =
            sure.map(|it| Some((size_of(it.labels)?, ratio(it) > 1.0))).collect::<Option<Vec<_>>>()?;
        sides.sort_by(|a, b| a.0.total_cmp(&b.0));
        let changes = Vec::from_iter(sides.windows(2).filter(|pair| pair[0].1 != pair[1].1));
        let ([[(from, _), (to, _)]], 1) = (changes.as_slice(), self.pool.points) else { return None };
        Some((*from, *to))
    }

    /// The sizes at which two message-size curves are apart, if they are.
    fn along_sizes(&self) -> Option<Extent> {
        let is_apart = |member: &&Variant| match (member.apart, size_of(member.labels)) {
            (Some(Apart::Between { from, to }), Some(size)) => (from..=to).contains(&size),
            (apart, _) => apart.is_some(),
        };
        let apart = Vec::from_iter(self.members().filter(is_apart).filter(|it| is_sure(it)));
        let widest = *apart.iter().max_by(|a, b| gap(a).total_cmp(&gap(b)))?;
        let is_everywhere = self.members().all(|member| member.apart == Some(Apart::Everywhere))
            && apart.iter().all(|member| (ratio(member) > 1.0) == (ratio(widest) > 1.0));
        if is_everywhere {
            let narrowest = apart.iter().min_by(|a, b| gap(a).total_cmp(&gap(b)))?;
            return Some(Extent::EverySize { least: ratio(narrowest), most: ratio(widest) });
        }
        let sizes =
            || self.members().filter(|it| it.index == widest.index).filter_map(|it| size_of(it.labels));
        let (from, to) = match widest.apart? {
            Apart::Everywhere => (None, None),
            Apart::Between { from, to } if from == to => (Some(from), Some(to)),
            Apart::Between { from, to } if sizes().all(|size| size <= to) => (Some(from), None),
            Apart::Between { from, to } => (sizes().any(|size| size < from).then_some(from), Some(to)),
        };
        Some(Extent::Stretch {
            from,
            to,
            widest: self.local(widest),
            mean: widest.contrast.this.value,
            baseline_mean: widest.contrast.baseline.value,
        })
    }
}
