//! Links that cannot be followed, because they lead to nothing or to a folder above themselves, stay links.

use std::path::{Component, Path, PathBuf};

use crate::model::files::{Bundle, Content, Entry, Origin, Pin};

/// Emacs keeps such a link beside each file that has unsaved edits.
pub fn is_editor_lock(link: &Path) -> bool {
    link.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".#"))
}

/// The relative way from `link` to `destination`. Both are paths below one folder.
pub fn way(link: &Path, destination: &Path) -> String {
    let names = |path: &'_ Path| -> Vec<PathBuf> {
        path.components()
            .filter(|part| *part != Component::CurDir)
            .map(|part| part.as_os_str().into())
            .collect()
    };
    let (from, to) = (names(link.parent().unwrap_or(link)), names(destination));
    let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    let way: PathBuf =
        from[shared..].iter().map(|_| "..".into()).chain(to[shared..].iter().cloned()).collect();
    if way.as_os_str().is_empty() { ".".to_owned() } else { way.to_string_lossy().into_owned() }
}

/// What the link at `root/link` should say in a copy of `root`: one that leads into the original leads into the copy.
pub fn target_in_copy(root: &Path, link: &Path) -> std::io::Result<String> {
    let path = root.join(link);
    let written = path.read_link()?;
    let destination = path.parent().unwrap_or(root).join(&written);
    let real = destination
        .ancestors()
        .find_map(|above| Some(above.canonicalize().ok()?.join(destination.strip_prefix(above).ok()?)));
    Ok(match real.as_deref().and_then(|real| real.strip_prefix(root).ok()) {
        Some(inside) => way(link, inside),
        None => written.to_string_lossy().into_owned(),
    })
}

pub fn entry(path: String, target: String) -> Entry {
    Entry { path, content: Content::Link(target), origin: Origin::Unknown }
}

/// Version 0.1 left these links out. A source that it listed keeps its digest, and with that its results, as long
/// as it is otherwise unchanged. Builds that are still due get the links.
pub fn keep_earlier_digest(pin: &mut Pin, earlier: &Pin) {
    let (Pin::Source { files, known_as, .. }, Pin::Source { files: old, has_links, known_as: inherited, .. }) =
        (pin, earlier)
    else {
        return;
    };
    *known_as = *inherited;
    if !has_links && files.digest != old.digest {
        let was_listed = |entry: &&Entry| {
            !matches!(entry.content, Content::Link(_))
                || old.entries.binary_search_by(|other| other.path.cmp(&entry.path)).is_ok()
        };
        if Bundle::new(files.entries.iter().filter(was_listed).cloned().collect()).digest == old.digest {
            *known_as = Some((files.digest, old.digest));
        }
    }
    if let Some((whole, earlier)) = *known_as
        && whole == files.digest
    {
        (files.digest, files.copy) = (earlier, Some(whole));
    }
}
