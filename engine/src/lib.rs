//! The engine behind the `scalerun` command. Its interface is the command line; see the README.

mod analysis;
mod extract;
mod measure;
mod output;
mod plugin;
mod state;
mod value;

pub fn main() {}
