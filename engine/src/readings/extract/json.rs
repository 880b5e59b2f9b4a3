//! Finds JSON documents among other output, and reads a pointer from each.

use serde_json::Value as Json;

use super::tally::{Fault, Tally};
use super::window::{SPAN_BYTES, Window};

/// serde_json goes no deeper. This also bounds how often unclosed brackets make us pass over the same text.
const MAX_DEPTH: usize = 128;

pub struct Pointers<'a> {
    pub value: &'a str,
    pub labels: &'a [(String, String)],
}

impl Pointers<'_> {
    /// Tallies the window's documents and returns the offset at which they end.
    pub fn gather(&self, window: &mut Window, tally: &mut Tally) -> Result<usize, Fault> {
        let mut offset = window.start;
        while let Some(start) = window.line_from(offset) {
            offset = self.gather_line(window, start, tally)?.max(start + 1);
        }
        Ok(offset)
    }

    /// Reads the documents that begin on one line, and returns the end of the last that held the value.
    fn gather_line(&self, window: &mut Window, start: usize, tally: &mut Tally) -> Result<usize, Fault> {
        let (line, line_end) = (window.line_at(start), start + window.line(start).len());
        if self.value.is_empty() && serde_json::from_slice::<f64>(window.line(start)).is_ok() {
            let number = Json::from(String::from_utf8_lossy(window.line(start)));
            return self.take(&number, line, tally).map(|_| line_end);
        }
        let (mut offset, mut used) = (start, start);
        while let Some(opening) = window.text.get(offset..line_end).and_then(opening).map(|at| offset + at) {
            let rest = &window.text[opening..];
            let (length, document) = document(rest, window.text[start..opening].trim_ascii_end().is_empty());
            offset = opening + length;
            match document {
                Some(document) if self.take(&document, line, tally)? => used = offset,
                Some(_) => {}
                None if length == rest.len() && !window.is_last() && has_key(rest) => {
                    let limit = SPAN_BYTES >> 20;
                    let message = format!("in output this large, a JSON document is limited to {limit} MiB");
                    return Err(Fault::at(line, message));
                }
                None if self.is_named_in(&rest[..length]) => {
                    let message = "the JSON is cut off or invalid; if it has decimal commas, \
                                   run the program with LC_ALL=C";
                    return Err(Fault::at(line, message.to_owned()));
                }
                None => {}
            }
        }
        Ok(used)
    }

    /// Tallies the document's value, and says whether it had one.
    fn take(&self, document: &Json, line: u64, tally: &mut Tally) -> Result<bool, Fault> {
        let Some(value) = document.pointer(self.value).filter(|value| !value.is_null()) else {
            return Ok(false);
        };
        let label = |(name, pointer): &(String, String)| match document.pointer(pointer) {
            Some(Json::Null) => Ok(None),
            Some(Json::String(text)) => Ok(Some(text.clone())),
            _ => Err(Fault::at(line, format!("label `{name}` has no number or text at `{pointer}`"))),
        };
        let labels = self.labels.iter().map(label).collect::<Result<_, _>>()?;
        let not_a_number = || Fault::at(line, format!("`{}` is a list or an object", self.value));
        tally.add(value.as_str().ok_or_else(not_a_number)?, labels, line)?;
        Ok(true)
    }

    /// Whether a broken object seems to be one of ours, rather than another program's line.
    fn is_named_in(&self, broken: &[u8]) -> bool {
        let key = self.value.split('/').nth(1).unwrap_or_default().replace("~1", "/").replace("~0", "~");
        broken.starts_with(b"{")
            && has_key(broken)
            && memchr::memmem::find(broken, format!("\"{key}\"").as_bytes()).is_some()
    }
}

/// Whether the opening brackets lead to a quoted key, which other bracketed text seldom has.
fn has_key(text: &[u8]) -> bool {
    text.iter().find(|byte| !byte.is_ascii_whitespace() && !b"[{".contains(byte)) == Some(&b'"')
}

/// Where a document may begin: at a list that is alone on its lines, or at an object. Launchers and
/// profilers glue text before an object, but a quoted key before it makes it part of something larger.
fn opening(line: &[u8]) -> Option<usize> {
    let trimmed = line.trim_ascii();
    if let Some(items) = trimmed.strip_prefix(b"[") {
        let is_tag = memchr::memchr3(b']', b'{', b'[', items)
            .is_some_and(|at| items[at] == b']' && at + 1 < items.len() && !items[..at].contains(&b'"'));
        if !is_tag {
            return Some(line.len() - line.trim_ascii_start().len());
        }
    }
    memchr::memchr2(b'{', b'"', line).filter(|&at| line[at] == b'{')
}

/// The length of the bracketed text at the start of `text`, and its JSON if it is valid. Numbers and
/// booleans become strings, so that a `-nan` is an error only for the metric that asks for it.
fn document(text: &[u8], begins_line: bool) -> (usize, Option<Json>) {
    let mut strict = Vec::new();
    let (mut offset, mut depth, mut at_line_start) = (0, 0, false);
    while let Some(&byte) = text.get(offset) {
        let rest = &text[offset..];
        let mut length = 1;
        match byte {
            b'{' | b'[' if depth == MAX_DEPTH => return (offset, None),
            b'{' | b'[' | b'}' | b']' | b',' | b':' => {
                depth = depth + usize::from(b"{[".contains(&byte)) - usize::from(b"}]".contains(&byte));
                strict.push(byte);
            }
            b'"' => {
                length = string_length(rest);
                strict.extend_from_slice(&rest[..length]);
            }
            _ if byte.is_ascii_whitespace() => {}
            _ => {
                let ends_word = |byte: &u8| byte.is_ascii_whitespace() || b"{}[],:\"".contains(byte);
                length = rest.iter().position(ends_word).unwrap_or(rest.len());
                match &rest[..length] {
                    b"null" => strict.extend_from_slice(b"null"),
                    // Passing over a list's item, such as Fortran's `****,`, would shift those after it.
                    word if is_scalar(word) || (at_line_start && ends_with_comma(&rest[length..])) => {
                        strict.extend([b"\"", word, b"\""].into_iter().flatten())
                    }
                    // Another writer's line, such as OpenMP's, in the middle of a document. A brace after
                    // other text gets no such patience: each `name {` would search the whole window.
                    _ if at_line_start && begins_line => {
                        length = memchr::memchr(b'\n', rest).unwrap_or(rest.len())
                    }
                    _ => return (offset + length, None),
                }
            }
        }
        offset += length;
        at_line_start = byte == b'\n' || (at_line_start && byte.is_ascii_whitespace());
        if depth == 0 {
            return (offset, serde_json::from_slice(&strict).ok());
        }
    }
    (offset, None)
}

/// The length of the string at the start of `text` with both its quotes. One that is never closed ends with its line.
fn string_length(text: &[u8]) -> usize {
    let mut escaped = false;
    let end = text.iter().skip(1).position(|&byte| {
        let ends = byte == b'\n' || (byte == b'"' && !escaped);
        escaped = byte == b'\\' && !escaped;
        ends
    });
    end.map_or(text.len(), |at| at + 2)
}

/// Whether the rest of the line is only a comma.
fn ends_with_comma(rest: &[u8]) -> bool {
    rest.split(|byte| *byte == b'\n').next().is_some_and(|line| line.trim_ascii() == b",")
}

fn is_scalar(word: &[u8]) -> bool {
    let unsigned = word.strip_prefix(b"-").or(word.strip_prefix(b"+")).unwrap_or(word);
    let names = ["true", "false", "nan", "nan(ind)", "inf", "infinity"];
    unsigned.first().is_some_and(|first| first.is_ascii_digit() || *first == b'.')
        || names.iter().any(|name| unsigned.eq_ignore_ascii_case(name.as_bytes()))
}
