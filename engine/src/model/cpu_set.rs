//! A set of CPUs, written as Linux writes it: `0-3,8`.

use std::collections::BTreeSet;
use std::fmt;

/// Well above what the kernel can be built for.
const MAX_CPU: u32 = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CpuSet(BTreeSet<u32>);

impl CpuSet {
    pub fn parse(list: &str) -> Option<Self> {
        let number =
            |text: &str| text.parse::<u32>().ok().filter(|cpu| *cpu < MAX_CPU && !text.starts_with('+'));
        let mut cpus = BTreeSet::new();
        for range in list.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            cpus.extend(Some(number(first)?..=number(last)?).filter(|range| !range.is_empty())?);
        }
        Some(Self(cpus))
    }

    pub fn union<'a>(sets: impl Iterator<Item = &'a Self>) -> Self {
        Self(sets.flat_map(|set| &set.0).copied().collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn holds(&self, other: &Self) -> bool {
        self.0.is_superset(&other.0)
    }

    pub fn meets(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpus: Vec<u32> = self.0.iter().copied().collect();
        let ranges = cpus.chunk_by(|one, next| one + 1 == *next).map(|range| match range {
            [first, .., last] => format!("{first}-{last}"),
            _ => range.iter().map(u32::to_string).collect(),
        });
        formatter.write_str(&ranges.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn one_malformed_part_spoils_the_list() {
        for list in ["", "0,", "4-1,5", "+1", "1-2-3", "0-7:2", "0-4000000000"] {
            assert_eq!(CpuSet::parse(list), None, "{list}");
        }
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn a_list_means_its_ranges_and_is_written_back(ranges in prop::collection::vec((0..60u32, 0..5u32), 1..8)) {
            let written: Vec<_> = ranges.iter().map(|(first, more)| format!("{first}-{}", first + more)).collect();
            let set = CpuSet(ranges.iter().flat_map(|(first, more)| *first..=first + more).collect());
            prop_assert_eq!(CpuSet::parse(&written.join(",")), Some(set.clone()));
            prop_assert_eq!(CpuSet::parse(&set.to_string()), Some(set));
        }
    }
}
