//! The kinds of step that run on a site, and the name of one piece of such work.

use serde::{Deserialize, Serialize};

use super::digest::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StepKind {
    Prepare,
    Build,
    Run,
}

impl StepKind {
    pub const ALL: [Self; 3] = [Self::Prepare, Self::Build, Self::Run];

    pub fn noun(self) -> &'static str {
        match self {
            Self::Prepare => "prepare step",
            Self::Build => "build",
            Self::Run => "run",
        }
    }

    /// The folder of a campaign that holds all attempts at such steps.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Prepare => "prepared",
            Self::Build => "builds",
            Self::Run => "runs",
        }
    }
}

/// What attempts are made at: a prepare step, a build, or one repeat of a point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "StoredSlot", into = "StoredSlot")]
pub struct Slot {
    pub kind: StepKind,
    pub key: Digest,
    /// A run's repeats are counted from 1. Other steps have 0.
    pub repeat: u32,
}

impl Slot {
    pub fn run(key: Digest, repeat: u32) -> Self {
        Self { kind: StepKind::Run, key, repeat }
    }

    pub fn is_run(&self) -> bool {
        self.kind == StepKind::Run
    }
}

/// Format 1 told a build from a run by its repeat, so the kind is written only where that is not enough.
#[derive(Serialize, Deserialize)]
struct StoredSlot {
    key: Digest,
    repeat: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kind: Option<StepKind>,
}

impl From<StoredSlot> for Slot {
    fn from(StoredSlot { key, repeat, kind }: StoredSlot) -> Self {
        Self { key, repeat, kind: kind.unwrap_or(if repeat == 0 { StepKind::Build } else { StepKind::Run }) }
    }
}

impl From<Slot> for StoredSlot {
    fn from(Slot { kind, key, repeat }: Slot) -> Self {
        Self { key, repeat, kind: (kind == StepKind::Prepare).then_some(kind) }
    }
}
