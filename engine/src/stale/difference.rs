//! How an edit changed one setting, in few words.

use similar::{Algorithm, DiffTag};

/// Up to this length, both values are easier to read whole.
const SHORT: usize = 30;
const MAX_CHANGES: usize = 4;
/// Comparing takes time in the square of the words.
const MAX_WORDS: usize = 5000;

/// An identity writes a line break as `\n`.
fn words(text: &str) -> Vec<&str> {
    text.split_inclusive(' ')
        .flat_map(|word| word.split_inclusive("\\n"))
        .flat_map(|word| word.split_inclusive('"'))
        .collect()
}

/// Describes a change as in ``512 → 1024 after `--size` ``.
pub fn changed_words(old: &str, new: &str) -> String {
    let [old, new] = &[old, new].map(crate::secrets::hide_tagged);
    let before = words(old);
    let after = words(new);
    if old.len().max(new.len()) <= SHORT || before.len().max(after.len()) > MAX_WORDS {
        return format!("{old:.200} → {new:.200}");
    }
    // A word is the same whether a space or the closing quote follows it.
    let bare = |words: &[&str]| {
        Vec::from_iter(words.iter().map(|word| word.trim_end_matches([' ', '"']).to_owned()))
    };
    let (old_bare, new_bare) = (bare(&before), bare(&after));
    let steps = similar::capture_diff_slices(Algorithm::Myers, &old_bare, &new_bare);
    let changes = Vec::from_iter(steps.iter().filter(|step| step.tag() != DiffTag::Equal));
    let part = |words: &[&str]| match words.concat().trim_end_matches([' ', '"']) {
        "" if words.is_empty() => "nothing".to_owned(),
        "" => "a space".to_owned(),
        text => format!("{text:.200}"),
    };
    let shown = changes.iter().take(MAX_CHANGES).map(|step| {
        let (from, to) = (step.old_range(), step.new_range());
        let context =
            from.start.checked_sub(1).map(|index| old_bare[index].as_str()).filter(|word| !word.is_empty());
        let context = context.map(|word| format!(" after `{word:.40}`")).unwrap_or_default();
        format!("{} → {}{context}", part(&before[from]), part(&after[to]))
    });
    let more = (changes.len() > MAX_CHANGES).then(|| format!("and {} more", changes.len() - MAX_CHANGES));
    match changes.is_empty() {
        true => "only its quotes or spaces".to_owned(),
        false => Vec::from_iter(shown.chain(more)).join(", "),
    }
}
