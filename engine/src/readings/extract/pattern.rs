//! Finds a regex's matches in a window, and tells the value from the labels.

use regex::bytes::{Regex, RegexBuilder};

use super::tally::{Fault, Tally};
use super::window::{SPAN_BYTES, WINDOW_BYTES, Window};

/// `^` and `$` match at every line, also at one that a progress bar ends with a carriage return.
pub fn compile(pattern: &str) -> Result<Regex, String> {
    RegexBuilder::new(pattern).multi_line(true).crlf(true).build().map_err(|error| {
        // The crate draws the pattern and a caret above its last line, which is the cause.
        let text = error.to_string();
        let cause = text.lines().next_back().unwrap_or_default();
        format!("malformed regex: {}", cause.trim_start_matches("error: "))
    })
}

pub struct Groups<'a> {
    regex: &'a Regex,
    value: usize,
    labels: Vec<(usize, &'a str)>,
}

impl<'a> Groups<'a> {
    pub fn of(regex: &'a Regex) -> Self {
        let value = regex.capture_names().position(|name| name == Some("value")).unwrap_or(1);
        let names = regex.capture_names().enumerate().filter(|(index, _)| *index != value);
        Self { regex, value, labels: names.filter_map(|(index, name)| Some((index, name?))).collect() }
    }

    pub fn label_names(&self) -> Vec<&'a str> {
        self.labels.iter().map(|(_, name)| *name).collect()
    }

    /// Tallies the window's matches and returns the offset at which they end.
    pub fn gather(&self, window: &mut Window, tally: &mut Tally) -> Result<usize, Fault> {
        let (text, mut offset) = (window.text, window.start);
        let mut groups = self.regex.capture_locations();
        while offset < window.end {
            let found = self.regex.captures_read_at(&mut groups, text, offset);
            let Some(found) = found.filter(|found| found.start() < window.end) else { break };
            if !window.whole && found.len() >= SPAN_BYTES {
                let (span, whole) = (SPAN_BYTES >> 20, WINDOW_BYTES >> 20);
                let message = format!(
                    "the match spans {span} MiB or more, the limit in output over {whole} MiB; narrow the regex"
                );
                return Err(Fault::at(window.line_at(found.start()), message));
            }
            offset = found.end() + usize::from(found.is_empty());
            let Some((value_start, value_end)) = groups.get(self.value) else { continue };
            let label = |&(index, _): &(usize, &str)| {
                let (start, end) = groups.get(index)?;
                Some(String::from_utf8_lossy(&text[start..end]).trim().to_owned())
            };
            let value = String::from_utf8_lossy(&text[value_start..value_end]);
            tally.add(&value, self.labels.iter().map(label).collect(), window.line_at(value_start))?;
        }
        Ok(offset)
    }
}
