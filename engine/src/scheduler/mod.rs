//! Who starts the jobs.

pub mod direct;
pub mod slurm;
