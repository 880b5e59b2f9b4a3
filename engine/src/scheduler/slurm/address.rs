//! A job's id, with what else it takes to name it to Slurm's commands.

use std::fmt;

const SINGLE: &str = " single";

/// Its text is what the rest of scalerun keeps as the job's id. For an array on the default cluster that is the number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address<'a> {
    pub number: &'a str,
    /// Whether the job is no array, and so has no tasks to name.
    pub is_single: bool,
    /// This is empty for the cluster that the commands reach by themselves.
    pub cluster: &'a str,
}

impl<'a> Address<'a> {
    pub fn of(text: &'a str) -> Self {
        let (job, cluster) = text.split_once(';').unwrap_or((text, ""));
        Self { number: job.trim_end_matches(SINGLE), is_single: job.ends_with(SINGLE), cluster }
    }

    /// The name of one task, as squeue shows it.
    pub fn name(&self, task: u32) -> String {
        if self.is_single { self.number.to_owned() } else { format!("{}_{task}", self.number) }
    }
}

impl fmt::Display for Address<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (single, mark) =
            (if self.is_single { SINGLE } else { "" }, if self.cluster.is_empty() { "" } else { ";" });
        write!(out, "{}{single}{mark}{}", self.number, self.cluster)
    }
}
