//! Which settings to run next. The space is never listed: settings are drawn at random, or reached by steps downhill.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::hazards::Hazards;
use super::posterior::{self, Posterior, Success, features};
use super::surface::{Dimension, SearchSetting, Surface};
use crate::analysis::stats::linear::dot;

/// How many draws of the variances a posterior keeps.
const STATES: usize = 16;
/// Plain Thompson sampling strays too far for a budget of a hundred runs.
const BOLDNESS: f64 = 0.75;
/// How often `where` is asked for random settings in one round.
const MAX_DRAWS: usize = 20_000;
/// On a longer axis, a step looks at the neighbours and at some others.
const VALUES_IN_A_STEP: usize = 24;
/// How many other changes are tried, to make up for one that `where` does not allow.
const MAX_REPAIRS: usize = 60;
/// In a larger round, each drawn surface gives several settings.
const MAX_SURFACES: usize = 48;

pub struct Evaluation {
    pub setting: SearchSetting,
    pub round: usize,
    /// Lower is better. A failure has none.
    pub value: Option<f64>,
}

pub struct NextRound {
    pub settings: Vec<SearchSetting>,
    /// How much each axis matters.
    pub shares: Vec<f64>,
}

pub struct Proposer<'a> {
    dimensions: &'a [Dimension],
    filter: &'a dyn Fn(&[u32]) -> bool,
    evaluations: &'a [Evaluation],
    hazards: Hazards,
    failed: HashSet<&'a SearchSetting>,
    allowed: RefCell<HashMap<SearchSetting, bool>>,
    random: ChaCha8Rng,
}

fn with(setting: &[u32], axis: usize, value: u32) -> SearchSetting {
    let mut changed = setting.to_vec();
    changed[axis] = value;
    changed
}

impl<'a> Proposer<'a> {
    /// Each dimension has at least two values.
    pub fn new(
        dimensions: &'a [Dimension],
        filter: &'a dyn Fn(&[u32]) -> bool,
        evaluations: &'a [Evaluation],
        seed: u64,
    ) -> Self {
        let those = |succeeded: bool| {
            evaluations.iter().filter(move |it| it.value.is_some() == succeeded).map(|it| &it.setting)
        };
        Self {
            hazards: Hazards::of(
                those(false).rev().take(posterior::MAX_RUNS).collect(),
                &Vec::from_iter(those(true)),
            ),
            failed: those(false).collect(),
            allowed: RefCell::default(),
            random: ChaCha8Rng::seed_from_u64(seed),
            dimensions,
            filter,
            evaluations,
        }
    }

    fn allows(&self, setting: &SearchSetting) -> bool {
        !self.hazards.are_in(setting)
            && *self.allowed.borrow_mut().entry(setting.clone()).or_insert_with(|| (self.filter)(setting))
    }

    fn any_value(&mut self, axis: usize) -> u32 {
        self.random.random_range(0..self.dimensions[axis].values as u32)
    }

    /// The allowed setting that differs from this one on the fewest axes, as far as trying finds it.
    pub fn nearest_allowed(&mut self, wanted: &SearchSetting) -> Option<SearchSetting> {
        let axes = self.dimensions.len();
        (0..MAX_DRAWS).find_map(|attempt| {
            let mut setting = wanted.clone();
            for _ in 0..(attempt as f64).sqrt().ceil() as usize / 8 + usize::from(attempt > 0) {
                let axis = self.random.random_range(0..axes);
                setting[axis] = self.any_value(axis);
            }
            self.allows(&setting).then_some(setting)
        })
    }

    /// Up to so many allowed settings that are not among `known`. Where `where` leaves few, they lie near known ones.
    fn random_settings(&mut self, count: usize, known: &BTreeSet<SearchSetting>) -> Vec<SearchSetting> {
        let (mut found, mut seen, mut near) =
            (Vec::new(), known.clone(), Vec::from_iter(known.iter().cloned()));
        for attempt in 0..MAX_DRAWS.max(2 * count) {
            let mut setting =
                SearchSetting::from_iter((0..self.dimensions.len()).map(|axis| self.any_value(axis)));
            if let Some(start) = near.choose(&mut self.random)
                && attempt > MAX_DRAWS / 2
            {
                let changed = [(); 3].map(|()| self.random.random_range(0..start.len()));
                (0..start.len())
                    .filter(|axis| !changed.contains(axis))
                    .for_each(|axis| setting[axis] = start[axis]);
            }
            if !seen.contains(&setting) && self.allows(&setting) {
                seen.insert(setting.clone());
                near.push(setting.clone());
                found.push(setting);
            }
            if found.len() >= count {
                break;
            }
        }
        found
    }

    /// The baseline, and settings that use each value about equally often.
    pub fn first_round(&mut self, baseline: &SearchSetting, count: usize) -> Vec<SearchSetting> {
        const CHOICES: usize = 12;
        let mut pool = self.random_settings((CHOICES * count).min(count + 2000), &[baseline.clone()].into());
        let (mut chosen, mut uses) = (vec![baseline.clone()], HashMap::<(usize, u32), usize>::new());
        while chosen.len() < count && !pool.is_empty() {
            chosen[chosen.len() - 1]
                .iter()
                .copied()
                .enumerate()
                .for_each(|value| *uses.entry(value).or_default() += 1);
            let used = |setting: &SearchSetting| {
                setting.iter().copied().enumerate().filter_map(|value| uses.get(&value)).sum::<usize>()
            };
            let freshest = (0..pool.len().min(500)).min_by_key(|index| used(&pool[*index])).unwrap_or(0);
            chosen.push(pool.swap_remove(freshest));
        }
        chosen
    }

    /// With too many runs, the posterior rests on the best ones and a sample of the others.
    fn posterior(&mut self) -> Option<Posterior<'a>> {
        let sample =
            |it: &'a Evaluation| Some(Success { setting: &it.setting, round: it.round, value: it.value? });
        let mut samples = Vec::from_iter(self.evaluations.iter().filter_map(sample));
        samples.sort_by(|a, b| a.value.total_cmp(&b.value));
        if samples.len() > posterior::MAX_RUNS {
            samples[posterior::MAX_RUNS / 2..].shuffle(&mut self.random);
            samples.truncate(posterior::MAX_RUNS);
        }
        (!samples.is_empty()).then(|| Posterior::new(self.dimensions, &samples, STATES, &mut self.random))
    }

    /// Each setting that differs from this one on one axis, with how much higher it lies.
    fn steps(&mut self, surface: &Surface, setting: &SearchSetting) -> Vec<(f64, usize, u32)> {
        let (own, mut steps) = (features(self.dimensions, setting), Vec::new());
        for (axis, dimension) in self.dimensions.iter().enumerate() {
            let (weights, at) = (surface.along(axis, &own), setting[axis]);
            let values: BTreeSet<u32> = match dimension.values {
                ..=VALUES_IN_A_STEP => (0..dimension.values as u32).collect(),
                count => (0..VALUES_IN_A_STEP)
                    .map(|_| self.any_value(axis))
                    .chain([at.saturating_sub(1), (at + 1).min(count as u32 - 1)])
                    .collect(),
            };
            let rise = |value: u32| dot(&weights, dimension.features(value)) - dot(&weights, own[axis]);
            steps.extend(
                values.into_iter().filter(|value| *value != at).map(|value| (rise(value), axis, value)),
            );
        }
        steps.sort_by(|a, b| a.0.total_cmp(&b.0));
        steps
    }

    fn step_down(&mut self, surface: &Surface, setting: &SearchSetting) -> Option<SearchSetting> {
        let steps =
            Vec::from_iter(self.steps(surface, setting).into_iter().take_while(|step| step.0 < -1e-12));
        if let Some(next) =
            steps.iter().map(|&(_, axis, value)| with(setting, axis, value)).find(|next| self.allows(next))
        {
            return Some(next);
        }
        // Under a rule such as `ranks * threads == 64`, no single change is allowed.
        steps.into_iter().take(4).find_map(|(rise, axis, value)| {
            let next = with(setting, axis, value);
            let repairs =
                self.steps(surface, &next).into_iter().take_while(|repair| rise + repair.0 < -1e-12);
            repairs
                .take(MAX_REPAIRS)
                .map(|(_, axis, value)| with(&next, axis, value))
                .find(|next| self.allows(next))
        })
    }

    /// The lowest settings that were found on a surface, lowest first: some minima, and their neighbours.
    fn low_settings(
        &mut self,
        surface: &Surface,
        starts: &[SearchSetting],
        residue: impl Fn(&SearchSetting) -> f64,
    ) -> Vec<SearchSetting> {
        let height = |setting: &SearchSetting| surface.at(&features(self.dimensions, setting));
        let mut found: Vec<(f64, SearchSetting)> = Vec::new();
        for start in starts {
            let mut setting = start.clone();
            while let Some(next) = self.step_down(surface, &setting) {
                setting = next;
            }
            if found.iter().all(|(_, known)| *known != setting) {
                let (own, steps) = (height(&setting), self.steps(surface, &setting));
                found.extend(
                    steps
                        .into_iter()
                        .take(2 * VALUES_IN_A_STEP)
                        .map(|(rise, axis, value)| (own + rise, with(&setting, axis, value))),
                );
                found.push((own, setting));
            }
        }
        found.iter_mut().for_each(|(height, setting)| *height += residue(setting));
        found.sort_by(|a, b| a.0.total_cmp(&b.0));
        found.into_iter().map(|(_, setting)| setting).collect()
    }

    /// The settings that have never failed, from the one that is believed best.
    fn ranked(&self, mean: &Surface, residue: impl Fn(&SearchSetting) -> f64) -> Vec<(f64, SearchSetting)> {
        let mut by_value =
            Vec::from_iter(self.evaluations.iter().filter(|it| !self.failed.contains(&it.setting)));
        by_value.sort_by(|a, b| a.value.unwrap_or(0.0).total_cmp(&b.value.unwrap_or(0.0)));
        let tried = BTreeSet::from_iter(by_value.iter().take(2 * posterior::MAX_RUNS).map(|it| &it.setting));
        let mut ranked = Vec::from_iter(
            tried.into_iter().map(|it| (mean.at(&features(self.dimensions, it)) + residue(it), it.clone())),
        );
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked
    }

    /// Thompson sampling: each setting is the best new one on a surface that the runs allow. Once no new setting is
    /// left, the best ones are run again.
    pub fn next_round(&mut self, count: usize) -> Option<NextRound> {
        let posterior = self.posterior()?;
        let (mean, residues) = (posterior.mean()?, posterior.residues());
        let residue = |setting: &SearchSetting| posterior.residue_at(&residues, setting);
        let ranked = self.ranked(&mean, residue);
        let mut known = BTreeSet::from_iter(self.evaluations.iter().map(|it| it.setting.clone()));
        let (mut fresh, mut settings) = (self.random_settings(count + 8, &known), Vec::new());
        let surfaces = if fresh.is_empty() { 0 } else { count.min(MAX_SURFACES) };
        for number in 0..surfaces {
            let surface = posterior.draw(number, BOLDNESS, &mut self.random)?;
            let good =
                ranked[..ranked.len().min(10)].choose(&mut self.random).into_iter().chain(ranked.first());
            let starts =
                Vec::from_iter(good.map(|it| it.1.clone()).chain(fresh.choose(&mut self.random).cloned()));
            let wanted = count * (number + 1) / surfaces;
            for setting in self.low_settings(&surface, &starts, residue) {
                if settings.len() < wanted && !known.contains(&setting) && self.allows(&setting) {
                    known.insert(setting.clone());
                    settings.push(setting);
                }
            }
            fresh.retain(|setting| !known.contains(setting));
            if settings.len() < wanted {
                fresh.sort_by_cached_key(|it| (1e9 * surface.at(&features(self.dimensions, it))) as i64);
                let taken = Vec::from_iter(fresh.drain(..fresh.len().min(wanted - settings.len())));
                known.extend(taken.iter().cloned());
                settings.extend(taken);
            }
        }
        const MAX_TRIES: usize = 3;
        let tries =
            |setting: &SearchSetting| self.evaluations.iter().filter(|it| it.setting == *setting).count();
        let again = ranked.iter().take(8).map(|it| &it.1).filter(|setting| tries(setting) < MAX_TRIES);
        let room = count - settings.len();
        settings.extend(again.take(room).cloned());
        Some(NextRound { settings, shares: mean.shares(self.dimensions) })
    }

    /// The settings that are believed best, beside the baseline. One of them may not have been tried yet.
    pub fn finalists(&mut self, baseline: &SearchSetting, count: usize) -> Option<NextRound> {
        let posterior = self.posterior()?;
        let (mean, residues) = (posterior.mean()?, posterior.residues());
        let residue = |setting: &SearchSetting| posterior.residue_at(&residues, setting);
        let mut ranked = self.ranked(&mean, residue);
        let starts = Vec::from_iter(ranked.iter().take(5).map(|it| it.1.clone()));
        let is_new = |setting: &SearchSetting| self.evaluations.iter().all(|it| it.setting != *setting);
        let untried = Vec::from_iter(self.low_settings(&mean, &starts, residue).into_iter().filter(is_new));
        if count > 1
            && let Some(setting) = untried.into_iter().find(|setting| self.allows(setting))
        {
            ranked.push((mean.at(&features(self.dimensions, &setting)) + residue(&setting), setting));
            ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        let settings =
            ranked.into_iter().map(|it| it.1).filter(|setting| setting != baseline).take(count).collect();
        Some(NextRound { settings, shares: mean.shares(self.dimensions) })
    }
}
