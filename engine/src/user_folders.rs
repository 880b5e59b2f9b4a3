//! scalerun's own folders in the user's home.

use std::path::PathBuf;

/// Holds the user's sites.toml and plugins.
pub fn config() -> Option<PathBuf> {
    below("XDG_CONFIG_HOME", ".config")
}

pub fn cache() -> Option<PathBuf> {
    below("XDG_CACHE_HOME", ".cache")
}

fn below(variable: &str, default: &str) -> Option<PathBuf> {
    let chosen = std::env::var_os(variable).filter(|dir| !dir.is_empty()).map(PathBuf::from);
    Some(chosen.or_else(|| Some(std::env::home_dir()?.join(default)))?.join("scalerun"))
}

/// Where the user may keep sites for all studies.
pub fn sites() -> Option<PathBuf> {
    config().map(|dir| dir.join("sites.toml"))
}
