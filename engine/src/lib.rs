//! The engine behind the `scalerun` command. Its interface is the command line; see the README.
//!
//! Each module imports only those that stand above it here, and a test keeps it so. The blank lines keep rustfmt
//! from sorting them.

mod secrets;

mod error;

mod disk;

mod interrupt;

mod meter;

mod scratch;

mod user_folders;

mod wildcards;

mod model;

mod shell;

mod readings;

mod spec;

mod plugin;

mod plan;

mod analysis;

mod output;

mod report;

mod decide;

mod job;

mod transport;

mod scheduler;

mod store;

mod snapshot;

mod results;

mod evaluation;

mod paths;

mod study;

mod stale;

mod import;

mod starter;

mod campaign;

mod cli;

#[cfg(test)]
mod testing;

pub use cli::main;
