//! The data that all other modules share. Nothing here decides anything or touches the world, but for hashing a file.

pub mod cpu_set;
pub mod dataset;
pub mod digest;
pub mod files;
pub mod ledger;
pub mod measure;
pub mod observation;
pub mod records;
pub mod state;
pub mod value;
