//! The few lines of a step's output that explain its failure. Programs print their errors on either stream, and
//! often long before the end.

use std::path::Path;

use super::extract;

/// Only the end of a larger log is looked at, since hundreds may be shown at once.
const MAX_SEARCHED_BYTES: u64 = 16 << 20;

/// This stands wherever something is left out.
const GAP: &str = "…";
const LONGEST_ERROR: usize = 1000;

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
    let size = path.metadata().map_or(0, |metadata| metadata.len());
    let (mut errors, last_number) =
        if size <= MAX_SEARCHED_BYTES { errors(path) } else { Default::default() };
    let tail = extract::tail(path, lines);
    let is_whole = size <= extract::TAIL_BYTES && extract::tail(path, lines + 1) == tail;
    let before_tail = last_number.saturating_sub(tail.lines().count() as u64);
    let cause = before_stock_text(path, &tail, lines);
    let end = cause.as_ref().unwrap_or(&tail);
    errors.retain(|(_, error)| !end.lines().any(|line| line.trim_end() == error.trim_end()));
    let mut shown = Vec::new();
    let mut reached = 0;
    for (number, error) in &errors {
        shown.extend((*number > reached + 1).then_some(GAP));
        shown.push(error);
        reached = *number;
    }
    let follows_on = if errors.is_empty() { is_whole } else { reached == before_tail && cause.is_none() };
    shown.extend((!follows_on).then_some(GAP));
    shown.push(end);
    let excerpt = shown.join("\n");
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
/// since a message often goes on there. Returns them with their numbers, and the number of the last line with text.
fn errors(path: &Path) -> (Vec<(u64, String)>, u64) {
    let mut best = None;
    let mut kept: Vec<(u64, String)> = Vec::new();
    let mut last_number = 0;
    let _ = extract::lines(path, |line| {
        if line.text.trim().is_empty() {
            return;
        }
        last_number = line.number;
        let numbered = || {
            let start = &line.text[..line.text.floor_char_boundary(LONGEST_ERROR)];
            (line.number, extract::printable(start) + if start.len() < line.text.len() { GAP } else { "" })
        };
        match certainty(line.text) {
            found if found > best => (best, kept) = (found, vec![numbered()]),
            _ if best.is_none() => {}
            _ if line.number == kept[0].0 + 1 => kept.push(numbered()),
            found if found == best => {
                kept.truncate(2);
                kept.push(numbered());
            }
            _ => {}
        }
    });
    let mut seen = std::collections::HashSet::new();
    kept.retain(|(_, text)| seen.insert(text.clone()));
    (kept, last_number)
}

/// Launchers end with boxes of stock text, and the cause is in what came first.
fn before_stock_text(path: &Path, tail: &str, lines: usize) -> Option<String> {
    let is_rule = |line: &str| line.starts_with("--------") || line.starts_with("========");
    if !tail.lines().any(is_rule)
        || !["mpirun", "mpiexec", "BAD TERMINATION", "APPLICATION TERMINATED"]
            .iter()
            .any(|sign| tail.contains(sign))
    {
        return None;
    }
    let longer = extract::tail(path, 60);
    let all: Vec<&str> = longer.lines().collect();
    let first_box = all.iter().position(|line| is_rule(line)).unwrap_or(0);
    let start = first_box.saturating_sub(lines / 2);
    let mut from_cause =
        all[start..].iter().copied().filter(|line| !is_rule(line) && !line.trim().is_empty());
    let mut kept = Vec::from_iter(from_cause.by_ref().take(lines));
    kept.extend(from_cause.next().map(|_| GAP));
    Some(kept.join("\n"))
}

#[test]
fn an_excerpt_shows_each_place_where_it_is_cut() {
    let excerpt = |text: &str| {
        let log = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(log.path(), text.replace(' ', "\n")).unwrap();
        of_stream(log.path(), 2).replace('\n', " ")
    };
    assert_eq!(excerpt("a b "), "a b");
    assert_eq!(excerpt("a b c "), "… b c");
    assert_eq!(excerpt("ERROR:1 a b c "), "ERROR:1 a b c");
    assert_eq!(excerpt("a ERROR:1 b c ERROR:2 d e f "), "… ERROR:1 b … ERROR:2 … e f");
    assert_eq!(excerpt("a -------- b mpirun -------- "), "… a b …");
}
