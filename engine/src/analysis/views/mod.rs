//! The views: each turns a dataset into the rows of one table.

pub mod acceptance;
pub mod balance;
pub mod closing;
pub mod counters;
pub mod effects;
pub mod efficiency;
pub mod fits;
pub mod functions;
pub mod history;
pub mod hotspots;
pub mod listing;
pub mod losses;
pub mod missing;
pub mod model;
pub mod mpi;
pub mod parting;
pub mod phases;
pub mod ranking;
pub mod references;
pub mod scaling;
pub mod search;
pub mod threads;
pub mod tradeoffs;
pub mod variants;
