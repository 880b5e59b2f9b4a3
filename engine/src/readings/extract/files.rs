//! Finds the files that a metric's `file` names. It may be a glob, with `*`, `?` and `[…]` as in bash.

use std::path::{Component, Path, PathBuf};

use glob::Pattern;

pub fn is_glob(file: &str) -> bool {
    file.contains(['*', '?', '['])
}

/// The pattern as the glob crate writes it, or why it cannot be matched.
pub fn pattern(file: &str) -> Result<String, String> {
    if file.contains("**") {
        return Err("`**` is not supported; write `*/` for each level of folders".to_owned());
    }
    if file.contains("[:") && file.contains(":]") {
        return Err("classes such as `[:digit:]` are not supported; write a range such as `[0-9]`".to_owned());
    }
    let pattern = file.replace("[^", "[!");
    if pattern.split('/').any(|part| Pattern::new(part).is_err()) {
        return Err("a `[` is not closed; write `[[]` for the character itself".to_owned());
    }
    Ok(pattern)
}

/// The files in `folder` that match, in the order of their names. A file that has the very name is returned
/// alone, and where nothing matches that name is returned too, so that reading it reports its absence.
pub fn matching(folder: &Path, file: &str) -> Vec<PathBuf> {
    let literal = folder.join(file);
    if !is_glob(file) || literal.exists() {
        return vec![literal];
    }
    let found = pattern(file).ok().and_then(|pattern| {
        let whole = Path::new(&Pattern::escape(&folder.to_string_lossy())).join(pattern);
        let paths = crate::wildcards::find(&whole.to_string_lossy()).ok()?;
        // A folder that cannot be listed stays among the matches, and is reported when it is read.
        let paths = paths.filter_map(|found| match found {
            Ok(path) if path.is_dir() => None,
            Ok(path) => Some(path),
            Err(error) => Some(error.path().to_owned()),
        });
        Some(paths.collect::<Vec<_>>())
    });
    // The logs are moved into the folder some time after the run, so a match with them would come and go.
    let is_log = |path: &PathBuf| ["stdout", "stderr"].contains(&shown(path, file).as_str());
    let mut paths: Vec<PathBuf> = found.into_iter().flatten().filter(|path| !is_log(path)).collect();
    paths.sort_by_cached_key(|path| with_padded_numbers(&shown(path, file)));
    if paths.is_empty() { vec![literal] } else { paths }
}

/// Sorts `step.9` before `step.10`, so that `pick = "last"` takes the last that a program wrote.
fn with_padded_numbers(name: &str) -> Vec<u8> {
    const WIDTH: usize = 40;
    let mut padded = Vec::new();
    for part in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if part[0].is_ascii_digit() {
            padded.resize(padded.len() + WIDTH.saturating_sub(part.len()), b'0');
        }
        padded.extend(part);
    }
    padded
}

/// The name for messages of a path that `file` led to. It leaves out the run's folder, so that the same fault in
/// many runs reads the same.
pub fn shown(path: &Path, file: &str) -> String {
    if !is_glob(file) {
        return file.to_owned();
    }
    let depth = Path::new(file).components().filter(|part| *part != Component::CurDir).count();
    let outside = path.components().count().saturating_sub(depth);
    path.components().skip(outside).collect::<PathBuf>().to_string_lossy().into_owned()
}
