//! Finds the paths that a glob matches, as a shell does.

use std::path::{Component, Path};

use glob::{GlobResult, Pattern, PatternError};

/// A hidden file or folder, which often holds copies, matches only where the pattern itself writes its leading dot.
/// The glob crate has an option for that, but with it a name that is not UTF-8 makes it panic.
pub fn find(pattern: &str) -> Result<impl Iterator<Item = GlobResult> + use<>, PatternError> {
    let hidden = pattern.split('/').filter(|part| part.starts_with('.')).map(Pattern::new);
    let hidden = hidden.collect::<Result<Vec<_>, _>>()?;
    let is_asked_for = move |path: &Path| {
        path.components().all(|part| match part {
            Component::Normal(name) if name.as_encoded_bytes().starts_with(b".") => {
                hidden.iter().any(|pattern| pattern.matches(&name.to_string_lossy()))
            }
            _ => true,
        })
    };
    Ok(glob::glob(pattern)?.filter(move |found| match found {
        Ok(path) => is_asked_for(path),
        Err(error) => is_asked_for(error.path()),
    }))
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    #[test]
    fn hidden_names_match_only_when_written_and_a_name_that_is_not_utf8_does_no_harm() {
        let top = tempfile::Builder::new().prefix(".hidden").tempdir().unwrap();
        for path in ["in/a.dat", "in/.b.dat", ".copy/a.dat"] {
            std::fs::create_dir_all(top.path().join(path).parent().unwrap()).unwrap();
            std::fs::write(top.path().join(path), "").unwrap();
        }
        std::fs::write(top.path().join(OsStr::from_bytes(b"in/caf\xe9.txt")), "").unwrap();
        for (pattern, expected) in [
            ("*/*.dat", "in/a.dat"),
            ("**/*.dat", "in/a.dat"),
            ("./in/.*.dat", "in/.b.dat"),
            (".copy/*", ".copy/a.dat"),
        ] {
            let found = super::find(&format!("{}/{pattern}", top.path().display())).unwrap();
            assert_eq!(Vec::from_iter(found.flatten()), [top.path().join(expected)], "{pattern}");
        }
    }
}
