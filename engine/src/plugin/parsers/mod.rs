//! The parsers that a manifest can name.
