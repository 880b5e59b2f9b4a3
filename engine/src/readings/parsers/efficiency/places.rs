//! Joins the ranks' sites by their places in the source, and divides the run's core-seconds among them.

use std::collections::{BTreeMap, HashMap};

use indexmap::{IndexMap, IndexSet};

use super::names::{self, Names, Place};
use super::record::Record;
use super::sites::{Address, InRegion};
use crate::model::measure::{Measurement, place, shared};
use crate::model::value::Value;

/// A site as all ranks and runs know it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Site {
    pub is_region: bool,
    /// The MPI call, or the function that holds the region.
    pub name: String,
    /// Empty for the start and the exit.
    pub location: String,
}

/// Seconds by the number of a place in `Profile::places`.
pub type ByPlace = BTreeMap<usize, f64>;

/// One rank's seconds. A site is known by its number in `Profile::sites`.
#[derive(Default)]
pub struct Rank {
    pub at_sites: BTreeMap<usize, f64>,
    /// By the sites at their ends. A key may come twice.
    pub stretches: Vec<((usize, usize), f64)>,
    pub samples: Vec<Sample>,
}

pub struct Sample {
    pub stretch: (usize, usize),
    pub place: usize,
    pub time: f64,
}

/// What the threads of all ranks did in one region, in their seconds together.
#[derive(Default)]
pub struct Region {
    pub work: f64,
    pub late: ByPlace,
    pub waits: ByPlace,
}

#[derive(Default)]
pub struct Profile {
    pub sites: IndexSet<Site>,
    pub places: IndexSet<Place>,
    pub ranks: Vec<Rank>,
    pub regions: BTreeMap<usize, Region>,
    /// The cores that the study gave each rank, and its threads, of which a program may start more.
    pub cores: f64,
    pub threads: f64,
}

/// Gives each address of all ranks its place once.
struct Resolver<'a> {
    names: &'a Names,
    places: IndexSet<Place>,
    /// With whether each is the system's.
    modules: IndexMap<String, bool>,
    known: HashMap<(usize, u64), usize>,
}

impl Resolver<'_> {
    /// The numbers that this record's modules have among those of all ranks.
    fn modules_of(&mut self, record: &Record) -> Vec<usize> {
        let number = |path: &String| {
            let entry = self.modules.entry(path.clone());
            let number = entry.index();
            entry.or_insert_with(|| names::is_system(path));
            number
        };
        record.sites.modules.iter().map(number).collect()
    }

    fn place(&mut self, modules: &[usize], address: Address) -> usize {
        let module = modules[address.module];
        *self.known.entry((module, address.offset)).or_insert_with(|| {
            let path = self.modules.get_index(module).map_or("", |(path, _)| path);
            self.places.insert_full(self.names.place(path, address.offset)).0
        })
    }

    fn place_in_program(&mut self, modules: &[usize], address: Address) -> Option<usize> {
        (!self.modules[modules[address.module]]).then(|| self.place(modules, address))
    }
}

impl Profile {
    /// Gives nothing for the records of a library that kept no sites.
    pub fn of(records: Vec<Record>, names: &Names, cores: f64, threads: f64) -> Option<Self> {
        if records.iter().any(|record| record.sites.sites.is_empty()) {
            return None;
        }
        let mut resolver =
            Resolver { names, places: IndexSet::new(), modules: IndexMap::new(), known: HashMap::new() };
        let mut profile = Self { cores, threads, ..Self::default() };
        let numbers = profile.number_sites(&records, &mut resolver);
        let longest = records.iter().map(|record| record.elapsed).fold(0.0, f64::max);
        // Each record is dropped as its rank is added, so that the next rank takes its memory.
        for (record, numbers) in records.into_iter().zip(&numbers) {
            profile.add_rank(&record, numbers, longest, &mut resolver);
        }
        profile.places = resolver.places;
        Some(profile)
    }

    /// For each record, the number that each of its sites has among those of all ranks.
    fn number_sites(&mut self, records: &[Record], resolver: &mut Resolver) -> Vec<Vec<usize>> {
        let mut chains: IndexSet<(&str, Option<usize>, Option<usize>)> = IndexSet::new();
        let mut numbers = Vec::from_iter(records.iter().map(|record| {
            let modules = resolver.modules_of(record);
            Vec::from_iter(record.sites.sites.iter().map(|site| {
                let [own, caller] = [site.address, site.caller].map(|it| Some(resolver.place(&modules, it?)));
                chains.insert_full((&site.name, own, caller)).0
            }))
        }));
        // A library that makes the same call from several lines for one caller is no mere wrapper.
        let mut lines: HashMap<_, usize> = HashMap::new();
        chains.iter().for_each(|(name, _, caller)| *lines.entry((*name, *caller)).or_default() += 1);
        let sites = Vec::from_iter(chains.iter().map(|&(name, own, caller)| {
            let place = caller.filter(|_| lines[&(name, caller)] == 1).or(own).map(|it| &resolver.places[it]);
            let is_region = name == place::REGION;
            let name = place.filter(|_| is_region).map_or(name, |place| &place.function).to_owned();
            let location = place.map(|place| place.location.clone()).unwrap_or_default();
            self.sites.insert_full(Site { is_region, name, location }).0
        }));
        numbers.iter_mut().flatten().for_each(|number| *number = sites[*number]);
        numbers
    }

    fn add_rank(&mut self, record: &Record, numbers: &[usize], longest: f64, resolver: &mut Resolver) {
        let modules = resolver.modules_of(record);
        let sites = || record.sites.sites.iter().zip(numbers);
        let calls = || sites().map(|(site, _)| site).filter(|site| site.name != place::REGION);
        // Calls inside regions share the time for which they held up the rank.
        let held = (record.in_mpi - calls().map(|site| site.time).sum::<f64>()).max(0.0);
        let in_regions: f64 = calls().map(|site| site.detail).sum();
        let mut rank = Rank::default();
        for (site, &number) in sites() {
            let time = rank.at_sites.entry(number).or_default();
            *time += site.time;
            if site.name == place::REGION {
                self.regions.entry(number).or_default().work += site.detail;
            } else if site.detail > 0.0 {
                *time += held * site.detail / in_regions;
            }
        }
        // A rank that ends early waits for the last.
        if let Some((_, &number)) = sites().rfind(|(site, _)| site.name == "MPI_Finalize") {
            *rank.at_sites.entry(number).or_default() += longest - record.elapsed;
        }
        for stretch in &record.sites.stretches {
            rank.stretches.push(((numbers[stretch.from], numbers[stretch.to]), stretch.time));
        }
        // Samples count CPU time, and stretches the time by the clock.
        let contention = record.delays.map_or(0.0, |delays| delays.contention);
        let slowdown = record.outside_mpi() / (record.outside_mpi() - contention).max(0.01 * record.elapsed);
        for (sample, address) in &record.sites.samples {
            let Some(place) = resolver.place_in_program(&modules, *address) else { continue };
            let stretch = (numbers[sample.from], numbers[sample.to]);
            rank.samples.push(Sample { stretch, place, time: sample.time * slowdown });
        }
        let mut add = |seen: &InRegion, factor: f64, sums: fn(&mut Region) -> &mut ByPlace| {
            let Some(place) = resolver.place_in_program(&modules, seen.address) else { return };
            *sums(self.regions.entry(numbers[seen.site]).or_default()).entry(place).or_default() +=
                seen.time * factor;
        };
        record.sites.late.iter().for_each(|seen| add(seen, slowdown, |region| &mut region.late));
        record.sites.waits.iter().for_each(|seen| add(seen, 1.0, |region| &mut region.waits));
        self.ranks.push(rank);
    }

    /// The ranks' seconds at each site that took any.
    pub fn at_sites(&self) -> BTreeMap<usize, f64> {
        sum_by_key(self.ranks.iter().flat_map(|rank| &rank.at_sites).filter(|(_, time)| **time > 0.0))
    }

    pub fn stretches(&self) -> BTreeMap<(usize, usize), f64> {
        sum_by_key(self.ranks.iter().flat_map(|rank| &rank.stretches).map(|(ends, time)| (ends, time)))
    }

    /// A value about a site, or about the code that leads to it `from` another.
    pub fn value(&self, metric: &str, from: Option<usize>, site: usize, core_seconds: f64) -> Measurement {
        let site = &self.sites[site];
        let kind = match from {
            Some(_) => place::CODE,
            None if site.is_region => place::REGION,
            None => place::MPI,
        };
        let mut labels =
            vec![(place::KIND, kind), (place::NAME, &site.name), (place::LOCATION, &site.location)];
        if let Some(from) = from.map(|from| &self.sites[from]) {
            labels.extend([(place::AFTER, &*from.name), (place::AFTER_LOCATION, &from.location)]);
        }
        let value = Measurement::new(metric, core_seconds, Some("s"));
        labels.into_iter().fold(value, |value, (name, text)| value.labelled(name, Value::text(text)))
    }

    /// The core-seconds of each site and of the code between them. They add up to the cores × the longest rank's time.
    pub fn times(&self) -> Vec<Measurement> {
        let time = |from, site, time: f64| self.value(shared::PLACE_TIME, from, site, self.cores * time);
        let sites = self.at_sites().into_iter().map(|(site, seconds)| time(None, site, seconds));
        let stretches =
            self.stretches().into_iter().map(|((from, to), seconds)| time(Some(from), to, seconds));
        sites.chain(stretches).collect()
    }
}

fn sum_by_key<'a, Key: Copy + Ord + 'a>(
    times: impl Iterator<Item = (&'a Key, &'a f64)>,
) -> BTreeMap<Key, f64> {
    let mut sums = BTreeMap::new();
    times.for_each(|(key, time)| *sums.entry(*key).or_default() += time);
    sums
}
