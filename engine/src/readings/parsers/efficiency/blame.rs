//! Traces each wait to the work that the late ranks or threads were doing, and long stretches to their functions.

use std::collections::{BTreeMap, BTreeSet};

use super::names::Place;
use super::places::{ByPlace, Profile, Rank};
use crate::model::measure::{Measurement, place, shared};
use crate::model::value::Value;

/// Only so many of the longest calls and stretches are traced, which keeps the time linear in the ranks.
const TRACED: usize = 16;
/// A stretch keeps so many of its functions. The one that grows with the cores need not be the longest.
const FUNCTIONS: usize = 8;
/// Work is blamed only if it explains this part of a wait.
const ENOUGH: f64 = 1.0 / 3.0;
/// Work that does not lead to the wait, such as the sender's for a receiver, must match the wait this closely.
const CLOSE: f64 = 0.7;

pub fn causes(profile: &Profile) -> Vec<Measurement> {
    let stretches = profile.stretches();
    let mut values = Vec::new();
    let mut add = |from, site, label, work: &Place, core_seconds| {
        let value = profile.value(shared::PLACE_CAUSE, from, site, core_seconds);
        let value = value.labelled(label, Value::text(&work.function));
        values.push(value.labelled(place::WORK_LOCATION, Value::text(&work.location)));
    };
    let (regions, calls): (Vec<_>, Vec<_>) =
        profile.at_sites().into_iter().partition(|(site, _)| profile.sites[*site].is_region);
    let waits =
        longest(calls, TRACED).into_iter().filter_map(|(site, _)| Wait::at(profile, site, &stretches));
    let mut waits = Vec::from_iter(waits);
    let long = longest(stretches, TRACED);
    let mut samples = BTreeMap::from_iter(long.iter().map(|(ends, _)| (*ends, ByPlace::new())));
    // Many ranks outgrow the cache, so each is read once for all that is traced.
    for (number, rank) in profile.ranks.iter().enumerate() {
        waits.iter_mut().for_each(|wait| wait.add(number, rank));
        for sample in &rank.samples {
            if let Some(by_place) = samples.get_mut(&sample.stretch) {
                *by_place.entry(sample.place).or_default() += sample.time;
            }
        }
    }
    for wait in waits {
        let site = wait.site;
        if let Some((label, work, seconds)) = late_ranks(profile, wait) {
            add(None, site, label, &work, profile.cores * seconds);
        }
    }
    for (site, time) in regions {
        if let Some((work, seconds)) = late_threads(profile, site, time) {
            add(None, site, place::WORK, &work, profile.cores * seconds);
        }
    }
    for ((from, to), _) in long {
        for (work, seconds) in longest(functions(profile, &samples[&(from, to)]), FUNCTIONS) {
            add(Some(from), to, place::WORK, work, profile.cores * seconds);
        }
    }
    values
}

fn longest<Key>(times: impl IntoIterator<Item = (Key, f64)>, count: usize) -> Vec<(Key, f64)> {
    let mut times = Vec::from_iter(times);
    times.sort_by(|a, b| b.1.total_cmp(&a.1));
    times.truncate(count);
    times
}

/// Each function's time, under the place of its hottest line.
fn functions<'a>(profile: &'a Profile, times: &ByPlace) -> Vec<(&'a Place, f64)> {
    let mut functions: BTreeMap<&str, (&Place, f64)> = BTreeMap::new();
    for (place, time) in
        longest(times.iter().map(|(place, time)| (&profile.places[*place], *time)), usize::MAX)
    {
        functions.entry(&place.function).or_insert((place, 0.0)).1 += time;
    }
    functions.into_values().collect()
}

/// A region itself, or the code before a site.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Piece {
    Region(usize),
    Before(usize),
}

/// The ranks' waits at one call, and how much longer the late ranks spend in each part of the program than the others.
///
/// Ranks that wait less than the mean are the late ones. Their work is the function or piece in which they spend as much more time
/// than the others as they spend less in the call.
struct Wait {
    site: usize,
    /// A sum over the ranks with these weights is the late ranks' mean less that of the waiting ranks.
    weights: Vec<f64>,
    /// How much longer the waiting ranks are in the call, and all ranks' seconds in it beyond the least.
    gap: f64,
    avoidable: f64,
    leading: BTreeSet<Piece>,
    /// These three are by site, and the next two by place.
    leads_there: Vec<bool>,
    at_sites: Vec<f64>,
    before_sites: Vec<f64>,
    sampled: Vec<f64>,
    sampled_near: Vec<f64>,
}

impl Wait {
    /// There is none if all ranks wait alike.
    fn at(profile: &Profile, site: usize, stretches: &BTreeMap<(usize, usize), f64>) -> Option<Self> {
        let waits =
            Vec::from_iter(profile.ranks.iter().map(|rank| rank.at_sites.get(&site).copied().unwrap_or(0.0)));
        let mean = waits.iter().sum::<f64>() / waits.len() as f64;
        let spread: f64 = waits.iter().map(|wait| (wait - mean).max(0.0)).sum();
        if spread <= 0.0 {
            return None;
        }
        let weights = Vec::from_iter(waits.iter().map(|wait| (mean - wait) / spread));
        let least = waits.iter().copied().fold(f64::INFINITY, f64::min);
        let leading = leading_to(profile, site, stretches);
        Some(Self {
            site,
            gap: weights.iter().zip(&waits).map(|(weight, wait)| -weight * wait).sum(),
            avoidable: (mean - least) * waits.len() as f64,
            weights,
            leads_there: (0..profile.sites.len())
                .map(|site| leading.contains(&Piece::Before(site)))
                .collect(),
            leading,
            at_sites: vec![0.0; profile.sites.len()],
            before_sites: vec![0.0; profile.sites.len()],
            sampled: vec![0.0; profile.places.len()],
            sampled_near: vec![0.0; profile.places.len()],
        })
    }

    /// This sees every line of every rank's record for each call that is traced, so it searches nothing.
    fn add(&mut self, number: usize, rank: &Rank) {
        let weight = self.weights[number];
        rank.at_sites.iter().for_each(|(site, time)| self.at_sites[*site] += weight * time);
        rank.stretches.iter().for_each(|((_, to), time)| self.before_sites[*to] += weight * time);
        for sample in &rank.samples {
            self.sampled[sample.place] += weight * sample.time;
            if self.leads_there[sample.stretch.1] {
                self.sampled_near[sample.place] += weight * sample.time;
            }
        }
    }
}

/// The label and the place of the work that ranks at a call waited for, and the seconds of their wait that it explains.
fn late_ranks(profile: &Profile, wait: Wait) -> Option<(&'static str, Place, f64)> {
    let Wait { gap, avoidable, leading, at_sites, before_sites, sampled, sampled_near, .. } = wait;
    let [sampled, sampled_near] = [sampled, sampled_near]
        .map(|times| ByPlace::from_iter(times.into_iter().enumerate().filter(|(_, time)| *time != 0.0)));
    let regions = at_sites.into_iter().enumerate().filter(|(site, _)| profile.sites[*site].is_region);
    let by_piece = regions
        .map(|(site, time)| (Piece::Region(site), time))
        .chain(before_sites.into_iter().enumerate().map(|(site, time)| (Piece::Before(site), time)));
    let near =
        BTreeMap::from_iter(functions(profile, &sampled_near).into_iter().map(|it| (&it.0.function, it)));
    // Ranks that take other paths have even work in different pieces, so a function must also be longer overall.
    let functions = functions(profile, &sampled).into_iter().map(|(anywhere, overall)| {
        let near = near.get(&anywhere.function).filter(|(_, excess)| *excess > 0.0);
        let (work, excess) = near.map_or((anywhere, overall), |(work, excess)| (work, excess.min(overall)));
        Suspect { label: place::WORK, work: work.clone(), excess, is_near: near.is_some() }
    });
    let pieces = by_piece.map(|(piece, excess)| {
        let (label, site) = match piece {
            Piece::Region(site) => (place::WORK, site),
            Piece::Before(site) => (place::WORK_BEFORE, site),
        };
        Suspect { label, work: place_of(profile, site), excess, is_near: leading.contains(&piece) }
    });
    let scored = functions.chain(pieces).filter_map(|suspect| Some((suspect.score(gap)?, suspect)));
    let (_, Suspect { label, work, excess, .. }) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some((label, work, avoidable * (excess / gap).min(1.0)))
}

/// Work that takes the late ranks `excess` seconds longer than the others.
struct Suspect {
    label: &'static str,
    work: Place,
    excess: f64,
    /// It can run between the ranks' last meeting and the wait.
    is_near: bool,
}

impl Suspect {
    /// How well it explains that the others wait `gap` seconds longer, if it does well enough.
    fn score(&self, gap: f64) -> Option<f64> {
        let fit = (self.excess / gap).min(gap / self.excess);
        let nearness = if self.is_near { 1.0 } else { 0.6 };
        // A function says more than the stretch that holds it, even if it is only half of the excess.
        let precision = if self.label == place::WORK_BEFORE { 0.4 } else { 1.0 };
        (fit >= if self.is_near { ENOUGH } else { CLOSE }).then_some(fit * nearness * precision)
    }
}

fn place_of(profile: &Profile, site: usize) -> Place {
    let site = &profile.sites[site];
    Place { function: site.name.clone(), location: site.location.clone() }
}

/// The pieces that may run between the last call in which all ranks met and this site.
fn leading_to(profile: &Profile, site: usize, stretches: &BTreeMap<(usize, usize), f64>) -> BTreeSet<Piece> {
    let backwards = BTreeSet::from_iter(stretches.keys().map(|&(from, to)| (to, from)));
    let mut found = BTreeSet::from([Piece::Before(site)]);
    let mut open = vec![site];
    while let Some(to) = open.pop() {
        for &(_, from) in backwards.range((to, 0)..=(to, usize::MAX)) {
            let all_meet =
                pattern!("^MPI_(Barrier|All|Reduce_scatter|Win_fence)").is_match(&profile.sites[from].name);
            if !all_meet && found.insert(Piece::Before(from)) {
                found.insert(Piece::Region(from));
                open.push(from);
            }
        }
    }
    found
}

/// The work that threads in a region waited for, and the mean thread's wait. Without samples of that work,
/// its place is the lock that guards it, the barrier that ends it, or the region.
fn late_threads(profile: &Profile, site: usize, time: f64) -> Option<(Place, f64)> {
    let region = profile.regions.get(&site)?;
    let wait = profile.threads * time - region.work;
    if profile.threads <= 1.0 || wait <= 0.0 {
        return None;
    }
    // While one thread is late, at most all the others wait.
    let enough_samples =
        (ENOUGH * wait / (profile.threads - 1.0)).max(ENOUGH * region.late.values().sum::<f64>());
    let sampled =
        longest(functions(profile, &region.late), 1).pop().filter(|(_, late)| *late >= enough_samples);
    let waits = region.waits.iter().map(|(place, time)| (&profile.places[*place], *time));
    let waited_at = longest(waits, 1).pop().filter(|(_, time)| *time >= wait / 2.0);
    let mut work = sampled.or(waited_at).map_or_else(|| place_of(profile, site), |(place, _)| place.clone());
    // clang leaves the code of a region without its function's name.
    if work.function.starts_with(".omp") {
        work.function = profile.sites[site].name.clone();
    }
    Some((work, wait / profile.threads))
}
