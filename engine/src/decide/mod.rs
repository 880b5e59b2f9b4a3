//! What to believe and what to do next. Everything here is pure, so a model of a cluster can drive it.

mod allocations;
pub mod batch;
pub mod history;
mod outcome;
pub mod packing;
pub mod ready;
pub mod reconcile;
pub mod repeats;
pub mod search;
pub mod standing;
pub mod submitting;
#[cfg(test)]
mod tests;
pub mod turn;
