//! scalerun as its users meet it: every test drives the real binary.

mod bad_input;
mod commands;
mod contract;
mod damage;
mod direct;
mod downloads;
mod edits;
mod folders;
mod formats;
mod hooks;
mod identity;
mod language;
mod layout;
mod mpi;
mod mpi_cluster;
mod mpi_probes;
mod numbers;
mod placement;
mod plugins;
mod prepare;
mod production;
mod profilers;
mod real_output;
mod report;
mod slurm;
mod slurm_faults;
mod soak;
mod sources;
mod ssh;
mod ssh_login;
mod ssh_outage;
#[path = "../support/mod.rs"]
mod support;
mod timer;
mod verbose;
mod verdicts;
