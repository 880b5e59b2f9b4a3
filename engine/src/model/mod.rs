//! The data that all other modules share. Nothing here decides anything or touches the world, but for hashing a file.

pub mod aliases;
pub mod allocation;
pub mod clock;
pub mod code;
pub mod conditions;
pub mod cpu_set;
pub mod dataset;
pub mod digest;
pub mod files;
pub mod graph;
pub mod kind;
pub mod ledger;
pub mod measure;
pub mod migration;
pub mod observation;
pub mod outline;
pub mod provenance;
pub mod records;
pub mod role;
pub mod search;
pub mod sharing;
pub mod state;
pub mod step;
pub mod submitters;
pub mod uses;
pub mod value;
