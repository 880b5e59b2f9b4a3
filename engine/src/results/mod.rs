//! A campaign's results as a `Dataset`.

mod dataset;
pub mod selection;
