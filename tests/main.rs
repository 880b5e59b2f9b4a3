//! scalerun as its users meet it: every test drives the real binary.

mod contract;
mod mpi;
mod mpi_cluster;
mod mpi_probes;
mod plugins;
mod profilers;
mod ssh;
mod ssh_login;
mod ssh_outage;
mod support;
