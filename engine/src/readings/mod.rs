//! From a run's output to its values: the spec's metrics, and the built-in parsers.

/// A regex written in our own source, compiled once.
macro_rules! pattern {
    ($text:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).expect("a constant regex"));
        &*PATTERN
    }};
}
pub(crate) use pattern;

mod excerpt;
pub mod extract;
pub mod outputs;
pub mod parsers;
pub mod table;

/// Raise this whenever the same output is read differently, as after a mend to a built-in parser. Stored runs are
/// then read again.
pub const READER_VERSION: u32 = 3;
