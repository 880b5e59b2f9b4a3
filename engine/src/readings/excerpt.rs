//! The few lines of a step's output that explain its failure. Programs print their errors on either stream, and
//! often long before the end.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::extract;

/// Of a larger log only the end is looked at, since hundreds may be shown at once.
const MAX_SEARCHED_BYTES: u64 = 16 << 20;

/// Each stream that has text gets a share of the lines, under its name if both have.
pub fn of(stdout: &Path, stderr: &Path, lines: usize) -> String {
    let has_text = |path: &Path| !extract::tail(path, 1).trim().is_empty();
    match [("stdout", stdout), ("stderr", stderr)].map(|(name, path)| has_text(path).then_some((name, path)))
    {
        [Some(first), Some(second)] => [first, second]
            .map(|(name, path)| format!("[{name}]\n{}", of_stream(path, lines * 2 / 3)))
            .join("\n"),
        [first, second] => first.or(second).map(|(_, path)| of_stream(path, lines)).unwrap_or_default(),
    }
}

fn of_stream(path: &Path, lines: usize) -> String {
    let end = end_of(path, lines);
    let is_small = path.metadata().is_ok_and(|metadata| metadata.len() <= MAX_SEARCHED_BYTES);
    let mut errors = if is_small { errors(path) } else { Vec::new() };
    errors.retain(|error| !end.lines().any(|line| line.trim_end() == error.trim_end()));
    if errors.is_empty() { end } else { format!("{}\n…\n{end}", errors.join("\n")) }
}

/// How surely a line reports an error: 2, 1 or 0. A solver's `error = 1e-9` does not.
fn certainty(line: &str) -> u8 {
    static PATTERNS: LazyLock<Option<[Regex; 3]>> = LazyLock::new(|| {
        let sure = r"\b(ERROR|FATAL|Error|Fatal)\b|(?i)\b(error|fatal|exception)\s*[:!]|[a-z](Error|Exception):|segmentation fault|\bpanicked\b|assertion .*fail|undefined reference|out of memory";
        let likely = r"(?i)\b(error|fail(s|ed|ure)?|abort(ed|ing)?|cannot|can't|could not|unable to|not found|no such|denied|invalid|killed|diverged|did not converge|nan)\b";
        let harmless = r"(?i)\bwarn(ing)?\b|\berror\w*\s*[=:]?\s*[-+]?(\d+\.\d|\d+e|0\b)|\b(0|no) (errors?|fail)|-Werror";
        Some([Regex::new(sure).ok()?, Regex::new(likely).ok()?, Regex::new(harmless).ok()?])
    });
    match &*PATTERNS {
        Some([sure, _, harmless]) if sure.is_match(line) && !harmless.is_match(line) => 2,
        Some([_, likely, harmless]) if likely.is_match(line) && !harmless.is_match(line) => 1,
        _ => 0,
    }
}

/// The first of the surest lines with the one that follows it, which often goes on, and the last of them.
fn errors(path: &Path) -> Vec<String> {
    let (mut best, mut kept, mut first_number) = (0, VecDeque::new(), 0);
    let _ = extract::lines(path, |line| {
        let text = || extract::printable(&line.text[..line.text.floor_char_boundary(1000)]);
        match certainty(line.text) {
            found if found > best => (best, kept, first_number) = (found, [text()].into(), line.number),
            _ if best > 0 && line.number == first_number + 1 => kept.push_back(text()),
            found if found == best && best > 0 => {
                kept.truncate(2);
                kept.push_back(text());
            }
            _ => {}
        }
    });
    let distinct = indexmap::IndexSet::<String>::from_iter(kept);
    distinct.into_iter().filter(|line| !line.trim().is_empty()).collect()
}

/// Launchers end with boxes of stock text, and the cause is in what came first.
fn end_of(path: &Path, lines: usize) -> String {
    let is_rule = |line: &str| line.starts_with("--------") || line.starts_with("========");
    let tail = extract::tail(path, lines);
    if !tail.lines().any(is_rule)
        || !["mpirun", "mpiexec", "BAD TERMINATION", "APPLICATION TERMINATED"]
            .iter()
            .any(|sign| tail.contains(sign))
    {
        return tail;
    }
    let longer = extract::tail(path, 60);
    let all: Vec<&str> = longer.lines().collect();
    let first_box = all.iter().position(|line| is_rule(line)).unwrap_or(0);
    let from_cause = all[first_box.saturating_sub(lines / 2)..].iter().copied();
    from_cause
        .filter(|line| !is_rule(line) && !line.trim().is_empty())
        .take(lines)
        .collect::<Vec<_>>()
        .join("\n")
}
