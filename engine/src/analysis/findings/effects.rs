//! What each variant does against its baseline, and which one to use.

mod advice;

use indexmap::{IndexMap, IndexSet};

use super::{Finding, with};
use crate::analysis::series::{size_of, without_size};
use crate::analysis::stats::ratio::Verdict;
use crate::analysis::stats::verdicts::Pool;
use crate::analysis::views::parting::Apart;
use crate::analysis::views::variants::{Variant, Variants};
use crate::analysis::words::{self, Wording, count};
use crate::model::dataset::Dataset;

/// If more than so many effects of one axis show no difference, one sentence sums them up.
const MAX_UNDECIDED: usize = 2;

pub fn findings(dataset: &Dataset, variants: &Variants) -> Vec<Finding> {
    let mut by_axis: IndexMap<&str, Vec<Effect>> = IndexMap::new();
    for pool in &variants.effects {
        let effect = Effect::new(dataset, pool, variants);
        // A curve beside the main metric is worth a line only where it differs.
        if effect.is_main() || effect.differs() {
            by_axis.entry(&effect.first.axis.name).or_default().push(effect);
        }
    }
    let mut found = Vec::new();
    for (axis, effects) in &by_axis {
        let advice = advice::choose(effects);
        let gains =
            effects.iter().filter(|effect| effect.is_main() && effect.pool.verdict == Verdict::Better);
        let leader = gains.max_by(|a, b| a.pooled_size().total_cmp(&b.pooled_size()));
        let undecided = Vec::from_iter(effects.iter().filter(|effect| effect.is_main() && !effect.differs()));
        let is_summed_up = undecided.len() > MAX_UNDECIDED;
        for (place, effect) in effects.iter().enumerate().filter(|(_, it)| it.differs() || !is_summed_up) {
            let mut text = effect.sentence();
            if leader.is_some_and(|leader| std::ptr::eq(leader, effect)) {
                text.extend(advice::objection(effect, effects));
            }
            if let Some((_, choice)) = advice.as_ref().filter(|(advised, _)| *advised == place) {
                text += &format!(" Use {choice}.");
            }
            found.push(Finding { text, size: effect.size(), view: "effects" });
        }
        if is_summed_up {
            found.push(Finding { text: summed_up(axis, &undecided), size: 0.0, view: "effects" });
        }
    }
    found
}

fn summed_up(axis: &str, effects: &[&Effect]) -> String {
    let (first, ratios) = (effects[0], || effects.iter().map(|effect| effect.pool.ratio.value));
    let (least, most) = (ratios().fold(f64::INFINITY, f64::min), ratios().fold(0.0, f64::max));
    let (range, baseline) = (first.wording.range((least, most)), first.baseline());
    // A variant has an effect for each set of labels.
    let variants = IndexSet::<String>::from_iter(effects.iter().map(|effect| effect.this())).len();
    let how_many = count(variants, "variant");
    let (are, they_seem) = if variants == 1 { ("is", "It seems") } else { ("are", "They seem") };
    if effects.iter().all(|effect| effect.pool.verdict == Verdict::Untested) {
        format!(
            "{how_many} of {axis} {are} untested, for lack of repeats that vary. {they_seem} {range} than {baseline}."
        )
    } else {
        format!("{how_many} of {axis} cannot be told from {baseline}. {they_seem} {range}.")
    }
}

/// A pooled effect, with the comparisons that it is made of.
struct Effect<'e, 'a> {
    dataset: &'e Dataset,
    pool: &'e Pool,
    members: Vec<&'e Variant<'a>>,
    first: &'e Variant<'a>,
    wording: Wording,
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
    fn new(dataset: &'e Dataset, pool: &'e Pool, variants: &'e Variants<'a>) -> Self {
        let members = Vec::from_iter(pool.members.iter().map(|&place| &variants.each[place]));
        let first = members[0];
        Self { dataset, pool, members, first, wording: Wording::of(first.metric, first.unit, pool.better) }
    }

    fn this(&self) -> String {
        words::setting(&self.first.axis.name, self.first.value())
    }

    fn baseline(&self) -> String {
        words::setting(&self.first.axis.name, self.first.baseline_value())
    }

    fn metric(&self) -> String {
        words::series(self.first.metric, &without_size(self.first.labels))
    }

    fn is_main(&self) -> bool {
        self.first.metric == self.dataset.question.metric
    }

    fn has(&self, verdict: Verdict) -> bool {
        self.members.iter().any(|member| member.contrast.verdict == verdict)
    }

    fn differs(&self) -> bool {
        self.pool.verdict.is_difference()
            || self
                .members
                .iter()
                .any(|member| member.contrast.verdict.is_difference() || member.apart.is_some())
    }

    fn pooled_size(&self) -> f64 {
        self.pool.ratio.value.ln().abs()
    }

    fn size(&self) -> f64 {
        match self.pool.is_consistent {
            _ if !self.differs() => 0.0,
            Some(true) => self.pooled_size(),
            _ => self
                .members
                .iter()
                .filter(|it| is_sure(it))
                .map(|it| gap(it))
                .fold(self.pooled_size(), f64::max),
        }
    }

    fn sentence(&self) -> String {
        let is_crossing = self.has(Verdict::Better) && self.has(Verdict::Worse);
        let is_uneven =
            self.differs() && (self.pool.is_consistent == Some(false) || !self.pool.verdict.is_difference());
        let text = match if is_crossing { None } else { self.along_sizes() } {
            Some(text) => text,
            None if is_uneven && self.members.len() > 1 => self.uneven(),
            None => self.pooled(),
        };
        let is_overhead = &*self.first.axis.name == "profiler" && self.first.baseline.profiler == "none";
        if is_overhead { format!("Profiler overhead: {text}") } else { text }
    }

    /// Names the metric where the reader could take it for another.
    fn in_metric(&self) -> String {
        let is_plain = self.is_main() && without_size(self.first.labels).is_empty();
        if is_plain { String::new() } else { format!(" in {}", self.metric()) }
    }

    fn pooled(&self) -> String {
        let (this, baseline, ratio) = (self.this(), self.baseline() + &self.in_metric(), self.pool.ratio);
        let (change, interval) =
            (self.wording.change(ratio.value), self.wording.interval(ratio.value, ratio.interval()));
        let evidence = match self.members.as_slice() {
            [only] => {
                let sides = [&only.contrast.this, &only.contrast.baseline];
                let [this, baseline] = sides.map(|side| words::quantity(side.value, only.unit));
                format!(": {this} against {baseline}")
            }
            all if self.pool.points == 1 => format!(", over {} sizes", words::all(all.len())),
            _ if advice::failure(self, self.first.value()).is_some() => {
                format!(", over {} points", self.pool.points)
            }
            _ => format!(", over {} points", words::all(self.pool.points)),
        };
        match self.pool.verdict {
            Verdict::Better | Verdict::Worse => {
                format!("{this} is {change} than {baseline}{interval}{evidence}.")
            }
            Verdict::Untested if ratio.value == 1.0 => {
                format!("{this} seems the same as {baseline} (untested){evidence}.")
            }
            Verdict::Untested => format!("{this} seems {change} than {baseline} (untested){evidence}."),
            Verdict::Indistinguishable if ratio.may_be_one() => {
                format!("{this} cannot be told from {baseline}{interval}{evidence}.")
            }
            Verdict::Indistinguishable => {
                format!("{this} may be {change} than {baseline}{evidence}. More repeats would tell.")
            }
        }
    }

    /// Where a comparison was made, as `at size 4 MiB with threads=2`.
    fn place(&self, member: &Variant) -> String {
        let with = with(self.dataset, &member.point.params, &member.axis.name);
        size_of(member.labels)
            .map_or_else(|| with.clone(), |size| format!(" at size {}{with}", words::bytes(size)))
    }

    fn uneven(&self) -> String {
        let (this, baseline) = (self.this(), self.baseline() + &self.in_metric());
        let mut ordered = self.members.clone();
        // An end that is mere noise would overstate how much the effect varies, so the proven ones go outside.
        let rank = |it: &Variant| if is_sure(it) { ratio(it).ln() } else { 0.0 };
        ordered.sort_by(|a, b| rank(a).total_cmp(&rank(b)).then(ratio(a).total_cmp(&ratio(b))));
        let mut ends = [ordered[0], ordered[ordered.len() - 1]];
        ends.sort_by(|a, b| rank(b).abs().total_cmp(&rank(a).abs()));
        let [far, near] = ends.map(|member| match is_sure(member) {
            true => self.wording.change(ratio(member)) + &self.place(member),
            false => format!("no clear difference{}", self.place(member)),
        });
        let direction = self.wording.direction(ratio(ends[0]));
        if self.has(Verdict::Better) && self.has(Verdict::Worse) {
            format!(
                "{this} against {baseline} is not consistent: {far}, but {near}.{}",
                self.crossing().unwrap_or_default()
            )
        } else if self.pool.is_consistent == Some(false) {
            format!(
                "{this} is {direction} than {baseline}, but the effect is not consistent: {far}, and {near}."
            )
        } else {
            format!(
                "{this} is {direction} than {baseline} at some points: {far}. Overall it cannot be told from it."
            )
        }
    }

    /// Says where two message-size curves cross, if they change places once.
    fn crossing(&self) -> Option<String> {
        let sure = self.members.iter().filter(|member| is_sure(member));
        let mut sides =
            sure.map(|it| Some((size_of(it.labels)?, ratio(it) > 1.0))).collect::<Option<Vec<_>>>()?;
        sides.sort_by(|a, b| a.0.total_cmp(&b.0));
        let changes = Vec::from_iter(sides.windows(2).filter(|pair| pair[0].1 != pair[1].1));
        let ([[(from, _), (to, _)]], 1) = (changes.as_slice(), self.pool.points) else { return None };
        Some(format!(" They cross between size {} and {}.", words::bytes(*from), words::bytes(*to)))
    }

    /// Says at which sizes two message-size curves are apart, if they are.
    fn along_sizes(&self) -> Option<String> {
        let (this, baseline) = (self.this(), self.baseline() + &self.in_metric());
        let untested = if self.pool.verdict == Verdict::Untested { " (untested)" } else { "" };
        let is_apart = |member: &&Variant| match (member.apart, size_of(member.labels)) {
            (Some(Apart::Between { from, to }), Some(size)) => (from..=to).contains(&size),
            (apart, _) => apart.is_some(),
        };
        let apart = Vec::from_iter(self.members.iter().copied().filter(is_apart).filter(|it| is_sure(it)));
        let widest = *apart.iter().max_by(|a, b| gap(a).total_cmp(&gap(b)))?;
        let direction = self.wording.direction(ratio(widest));
        let is_everywhere = self.members.iter().all(|member| member.apart == Some(Apart::Everywhere))
            && apart.iter().all(|member| self.wording.direction(ratio(member)) == direction);
        if is_everywhere {
            let narrowest = apart.iter().min_by(|a, b| gap(a).total_cmp(&gap(b)))?;
            let [least, most] = [*narrowest, widest].map(|it| Wording::amount_like(ratio(it), ratio(widest)));
            let by = if least == most { most } else { format!("{least} to {most}") };
            return Some(format!("{this} is {direction} than {baseline} at every size, by {by}{untested}."));
        }
        let sizes =
            || self.members.iter().filter(|it| it.index == widest.index).filter_map(|it| size_of(it.labels));
        let stretch = match widest.apart? {
            Apart::Everywhere => "at every size".to_owned(),
            Apart::Between { from, to } if from == to => format!("at size {} only", words::bytes(from)),
            Apart::Between { from, to } if sizes().all(|size| size <= to) => {
                format!("from size {} on", words::bytes(from))
            }
            Apart::Between { from, to } if sizes().all(|size| size >= from) => {
                format!("up to size {}", words::bytes(to))
            }
            Apart::Between { from, to } => {
                format!("from size {} to {}", words::bytes(from), words::bytes(to))
            }
        };
        let sides = [&widest.contrast.this, &widest.contrast.baseline];
        let [own, other] = sides.map(|side| words::quantity(side.value, widest.unit));
        let (most, place) = (Wording::amount(ratio(widest)), self.place(widest));
        Some(format!(
            "{this} is {direction} than {baseline} {stretch}, by up to {most}{untested}: {own} against {other}{place}."
        ))
    }
}
