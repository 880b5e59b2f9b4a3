//! The engine behind the `scalerun` command. Its interface is the command line; see the README.

mod analysis;
mod campaign;
mod cli;
mod cpu_set;
mod digest;
mod error;
mod extract;
mod interrupt;
mod measure;
mod output;
mod plan;
mod plugin;
mod report;
mod scratch;
mod script;
mod shell;
mod site;
mod snapshot;
mod spec;
mod state;
mod store;
#[cfg(test)]
mod testing;
mod value;

pub use cli::main;
