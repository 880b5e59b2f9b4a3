//! The few lines of a step's output that explain its failure. Programs print their errors on either stream, and
//! often long before the end.

use std::path::Path;

use super::extract;

/// Only the end of a larger log is looked at, since hundreds may be shown at once.
const MAX_SEARCHED_BYTES: u64 = 16 << 20;

/// Each stream that has text gets a share of the lines, under its name if both have.
pub fn of(stdout: &Path, stderr: &Path, lines: usize) -> String {
    let has_text = |path: &Path| !extract::tail(path, 1).trim().is_empty();
    let share = lines * 2 / 3;
    match (has_text(stdout), has_text(stderr)) {
        (true, true) => {
            format!("[stdout]\n{}\n[stderr]\n{}", of_stream(stdout, share), of_stream(stderr, share))
        }
        (true, false) => of_stream(stdout, lines),
        (false, true) => of_stream(stderr, lines),
        (false, false) => String::new(),
    }
}

fn of_stream(path: &Path, lines: usize) -> String {
    let end = end_of(path, lines);
    let is_small = path.metadata().is_ok_and(|metadata| metadata.len() <= MAX_SEARCHED_BYTES);
    let mut errors = if is_small { errors(path) } else { Vec::new() };
    errors.retain(|error| !end.lines().any(|line| line.trim_end() == error.trim_end()));
    let excerpt = if errors.is_empty() { end } else { format!("{}\n…\n{end}", errors.join("\n")) };
    // Its readers shorten the lines, after which a secret could no longer be told.
    crate::secrets::hide(&excerpt).into_owned()
}

/// How surely a line reports an error.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Certainty {
    Likely,
    Sure,
}

/// `None` for a line that reports no error, such as a solver's `error = 1e-9`.
fn certainty(line: &str) -> Option<Certainty> {
    let sure = pattern!(
        r"\b(ERROR|FATAL|Error|Fatal)\b|(?i)\b(error|fatal|exception)\s*[:!]|[a-z](Error|Exception):|segmentation fault|\bpanicked\b|assertion .*fail|undefined reference|out of memory"
    );
    let likely = pattern!(
        r"(?i)\b(error|fail(s|ed|ure)?|abort(ed|ing)?|cannot|can't|could not|unable to|not found|no such|denied|invalid|killed|diverged|did not converge|nan)\b"
    );
    let harmless = pattern!(
        r"(?i)\bwarn(ing)?\b|\berror\w*\s*[=:]?\s*[-+]?(\d+\.\d|\d+e|0\b)|\b(0|no) (errors?|fail)|-Werror"
    );
    let signs = [(sure, Certainty::Sure), (likely, Certainty::Likely)];
    let (_, certainty) = signs.into_iter().find(|(sign, _)| sign.is_match(line))?;
    (!harmless.is_match(line)).then_some(certainty)
}

/// Of the lines that most surely report an error, keeps the first and the last. The line after the first is kept too,
/// since a message often goes on there.
fn errors(path: &Path) -> Vec<String> {
    let (mut best, mut kept, mut first_number) = (None, Vec::new(), 0);
    let _ = extract::lines(path, |line| {
        let text = || extract::printable(&line.text[..line.text.floor_char_boundary(1000)]);
        match certainty(line.text) {
            found if found > best => (best, kept, first_number) = (found, vec![text()], line.number),
            _ if best.is_none() => {}
            _ if line.number == first_number + 1 => kept.push(text()),
            found if found == best => {
                kept.truncate(2);
                kept.push(text());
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
