//! Reads the fields that format 1 wrote in another form. They are in old databases, and in the manifests of old batches.

use serde::{Deserialize, Deserializer};

use super::ledger::{AttemptId, NO_QUEUE};
use super::step::StepKind;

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
