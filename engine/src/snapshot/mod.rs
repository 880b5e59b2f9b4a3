//! Finding, fetching and freezing the files that a study depends on.

mod committed;
mod curl;
pub mod download;
pub mod freeze;
mod git;
mod image;
mod links;
pub mod on_site;
pub mod privacy;
pub mod remembered;
pub mod repository;
pub mod resolve;
pub mod source;
#[cfg(test)]
mod tests;
mod unpack;
pub mod used;
pub mod walk;
