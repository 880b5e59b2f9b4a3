//! scalerun as its users meet it: every test drives the real binary.

mod contract;
mod ssh;
mod ssh_login;
mod ssh_outage;
mod support;
