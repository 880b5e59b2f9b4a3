//! Plugins: launchers, profilers, probes, wrappers and parsers, one folder each.

pub mod parsers;
