//! From a campaign's values to its answers. Pure: no files, no clock, no randomness.

pub mod dataset;
