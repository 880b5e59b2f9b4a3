//! What earlier releases stored in another form: the spec's language, the keys of points, and fields of the ledger.
//!
//! The database's own migrations are SQL, in `engine/migrations/`.

use serde::{Deserialize, Deserializer, Serialize};

use super::aliases::Aliases;
use super::digest::Digest;
use super::ledger::{AttemptId, NO_QUEUE};
use super::step::StepKind;

/// The version of the spec's language, which is stored with a study. A stored spec's text stays as it was written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Language {
    /// That of formats 1 and 2, which stored no version. A parameter could have the name of a step's key, and
    /// `cpus_per_rank` could be text. Both stay as they are, because the names are in the keys of finished runs.
    #[default]
    #[serde(rename = "0.1")]
    First,
    #[serde(rename = "0.3")]
    Current,
}

impl Language {
    /// Today's name for a key of a site's table.
    pub fn current_site_key(self, key: &str) -> &str {
        if self == Self::First && key == "sbatch_args" { "submit_args" } else { key }
    }

    /// Whether a site of this name is direct unless it names a scheduler. Only the name `slurm` used to choose one.
    pub fn implies_direct(self, site: &str) -> bool {
        self == Self::First && site != "slurm"
    }
}

/// The aliases by which the points of a study from format 1 keep their keys. Format 1 hashed only the basic part of
/// an identity, so `points` gives the digest of each point's whole identity, and then that of its basic part.
pub fn aliases_of_format_1(points: impl IntoIterator<Item = (Digest, Digest)>) -> Aliases {
    let mut aliases = Aliases::default();
    for (whole, basic) in points.into_iter().filter(|(whole, basic)| whole != basic) {
        aliases.0.insert(whole, basic);
        // A later point whose whole identity happens to be that shorter text must not inherit the runs.
        aliases.0.insert(basic, Digest::of(format!("whole {basic}")));
    }
    aliases
}

/// A field of the ledger, as an old database or the manifest of an old batch may have it.
#[derive(Deserialize)]
#[serde(untagged)]
enum Form<Now, Then> {
    Now(Now),
    Then(Then),
}

fn either<'de, D: Deserializer<'de>, Now: Deserialize<'de>, Then: Deserialize<'de>>(
    from: D,
    convert: impl FnOnce(Then) -> Now,
) -> Result<Now, D::Error> {
    Ok(match Form::deserialize(from)? {
        Form::Now(value) => value,
        Form::Then(value) => convert(value),
    })
}

/// Format 1 had the flag `of_builds` in place of a kind.
pub fn kind<'de, D: Deserializer<'de>>(from: D) -> Result<StepKind, D::Error> {
    either(from, |of_builds: bool| if of_builds { StepKind::Build } else { StepKind::Run })
}

/// Format 1 had the flag `under_slurm` in place of a name.
pub fn scheduler<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    either(from, |under_slurm: bool| if under_slurm { "slurm" } else { NO_QUEUE }.to_owned())
}

/// Format 1 had `build`, which named one attempt, in place of a list.
pub fn needs<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<AttemptId>, D::Error> {
    either(from, |build: AttemptId| vec![build])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::files::Pins;
    use crate::plan::{Draft, Plan};

    fn plan(command: &str, aliases: &Aliases) -> Plan {
        let study = crate::testing::study(&format!("run.command = '{command}'"), "local").unwrap();
        Draft::new(vec![study], &[], &[]).unwrap().finish(Pins::default(), aliases).unwrap()
    }

    #[test]
    fn a_point_from_format_1_keeps_its_key_and_lends_it_to_no_other() {
        let released = [Digest::of("scalerun point = 1\ncommand = \"echo 2\"\n")];
        let branching = "echo {{#if (lt repeat 3)}}1{{else}}2{{/if}}";
        let digests = plan(branching, &Aliases::default()).cases[0].whole_and_basic_digests().unwrap();
        let stored = plan(branching, &aliases_of_format_1(digests));
        assert_eq!(stored.graph.point_keys, released);
        let later = |command: &str| plan(command, stored.aliases()).graph.point_keys.clone();
        assert_eq!(later(branching), released);
        assert_ne!(later(&branching.replace('1', "5")), released);
        assert_ne!(later("echo 2"), released);
        assert_eq!(plan("echo 2", &Aliases::default()).graph.point_keys, released);
    }
}
