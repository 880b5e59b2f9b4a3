//! The states of a step, as users see them.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// No attempt is under way, and none has ended.
    Pending,
    Queued,
    Running,
    /// The program returned 0 and its output passed. Only these runs enter statistics.
    Succeeded,
    Failed,
    /// The program returned 0, but a metric is missing or a check does not hold.
    Invalid,
    TimedOut,
    OutOfMemory,
    Cancelled,
    /// The site ended or forgot the attempt, through no fault of the program.
    Lost,
    /// A step that it needs did not succeed.
    Blocked,
    /// A smaller size of its curve was under `stop_below`.
    Skipped,
}

impl State {
    /// The state as a sentence has it, such as `timed out`.
    pub fn in_words(self) -> String {
        self.name().replace('_', " ")
    }

    pub const ALL: [Self; 12] = [
        Self::Pending,
        Self::Queued,
        Self::Running,
        Self::Succeeded,
        Self::Failed,
        Self::Invalid,
        Self::TimedOut,
        Self::OutOfMemory,
        Self::Cancelled,
        Self::Lost,
        Self::Blocked,
        Self::Skipped,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Invalid => "invalid",
            Self::TimedOut => "timed_out",
            Self::OutOfMemory => "out_of_memory",
            Self::Cancelled => "cancelled",
            Self::Lost => "lost",
            Self::Blocked => "blocked",
            Self::Skipped => "skipped",
        }
    }

    /// The run needs nothing more.
    pub fn is_done(self) -> bool {
        matches!(self, Self::Succeeded | Self::Skipped)
    }

    /// In a job that has not ended.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }

    /// Ended without a sample for a reason that lies in the program or its build, and not in the site or the user.
    pub fn is_fault_of_the_program(self) -> bool {
        self.is_failure() && !matches!(self, Self::Lost | Self::Cancelled)
    }

    /// Ended without a sample.
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Pending | Self::Queued | Self::Running | Self::Succeeded | Self::Skipped)
    }
}

impl fmt::Display for State {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}
