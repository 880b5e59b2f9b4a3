//! From a run's output to its values: the spec's metrics, and the built-in parsers.

pub mod extract;
pub mod outputs;
pub mod parsers;
