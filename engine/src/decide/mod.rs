//! What to believe and what to do next. Everything here is pure, so a model of a cluster can drive it.

mod allocations;
mod outcome;
pub mod packing;
pub mod ready;
pub mod reconcile;
#[cfg(test)]
mod tests;
