//! What makes a setting fail, as far as the failures show it.

use std::collections::BTreeMap;

use super::surface::SearchSetting;

/// Two axes with a value each. A single value is written twice.
type Hazard = [(usize, u32); 2];

pub struct Hazards(Vec<Hazard>);

fn is_in(hazard: &Hazard, setting: &[u32]) -> bool {
    hazard.iter().all(|(axis, value)| setting[*axis] == *value)
}

impl Hazards {
    /// The fewest values and pairs of values that are in the failures and in no success. One failure may be chance,
    /// so each must explain two. They are found anew in each round, and one success clears a suspect.
    pub fn of(mut failures: Vec<&SearchSetting>, successes: &[&SearchSetting]) -> Self {
        let mut suspects: BTreeMap<Hazard, usize> = BTreeMap::new();
        for setting in &failures {
            let pairs = (0..setting.len())
                .flat_map(|a| (a..setting.len()).map(move |b| [(a, setting[a]), (b, setting[b])]));
            pairs.for_each(|pair| *suspects.entry(pair).or_default() += 1);
        }
        suspects
            .retain(|hazard, count| *count > 1 && !successes.iter().any(|setting| is_in(hazard, setting)));
        let mut hazards = Vec::new();
        loop {
            // There are so many pairs that one will often fit a failure more by chance.
            let weight = |(hazard, count): (&Hazard, &usize)| {
                (2 * count + 3 * usize::from(hazard[0] == hazard[1]), *hazard)
            };
            let Some((_, hazard)) = suspects.iter().map(weight).max() else { return Self(hazards) };
            let explained = Vec::from_iter(failures.extract_if(.., |setting| is_in(&hazard, setting)));
            suspects.retain(|other, count| {
                *count -= explained.iter().filter(|setting| is_in(other, setting)).count();
                *count > 1
            });
            hazards.push(hazard);
        }
    }

    pub fn are_in(&self, setting: &[u32]) -> bool {
        self.0.iter().any(|hazard| is_in(hazard, setting))
    }
}
