//! The commands that queue a job and return at once, so that their time says nothing about a program.

/// Each command, with a part of what it then prints.
pub const SUBMITTERS: [(&str, &str); 3] =
    [("sbatch", "Submitted batch job "), ("qsub", ") has been submitted"), ("bsub", "> is submitted to ")];
