//! Reads cleaned output of any size in flat memory: as overlapping windows, or line by line.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use super::clean::Cleaner;

/// Output up to this size is searched whole.
pub const WINDOW_BYTES: usize = 4 << 20;
/// In larger output the windows overlap by this much, which limits a match, a JSON document or a line.
pub const SPAN_BYTES: usize = 1 << 20;
/// This much is kept before a window's start, so that `^` and `\b` see the character that came before.
const LOOK_BEHIND_BYTES: usize = 4;
const PIECE_BYTES: usize = 8 << 10;

pub struct Window<'a> {
    pub text: &'a [u8],
    /// What begins in `start..end` belongs to this window, and may reach past `end`.
    pub start: usize,
    pub end: usize,
    /// The window holds all of the output.
    pub whole: bool,
    /// The last offset whose line is known, and that line. Counting goes on from there.
    counted: (usize, u64),
}

impl Window<'_> {
    /// The line, from 1, at `offset`. Offsets must not decrease.
    pub fn line_at(&mut self, offset: usize) -> u64 {
        if let Some(passed) = self.text.get(self.counted.0..offset) {
            self.counted = (offset, self.counted.1 + memchr::memchr_iter(b'\n', passed).count() as u64);
        }
        self.counted.1
    }

    /// The start of the first line that begins at or after `offset` and belongs to this window.
    pub fn line_from(&self, offset: usize) -> Option<usize> {
        let start = match offset.checked_sub(1) {
            Some(before) => before + memchr::memchr(b'\n', self.text.get(before..)?)? + 1,
            None => 0,
        };
        (start < self.end).then_some(start)
    }

    /// The line that begins at `start`, without its newline.
    pub fn line(&self, start: usize) -> &[u8] {
        let rest = &self.text[start..];
        &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())]
    }

    pub fn is_last(&self) -> bool {
        self.end == self.text.len()
    }
}

/// Shows each window to `visit`, which returns the offset up to which it has used the text, or `None` to stop.
pub fn scan(path: &Path, mut visit: impl FnMut(&mut Window) -> Option<usize>) -> io::Result<()> {
    let mut file = File::open(path)?;
    let (mut cleaner, mut text) = (Cleaner::default(), Vec::new());
    let (mut start, mut line) = (0, 1);
    loop {
        let last = fill(&mut file, &mut cleaner, &mut text)?;
        let end = if last { text.len() } else { text.len() - SPAN_BYTES };
        let mut window =
            Window { text: &text, start, end, whole: last && start == 0, counted: (start, line) };
        let (Some(used), false) = (visit(&mut window), last) else {
            return Ok(());
        };
        let next = used.clamp(end, text.len());
        line = window.line_at(next);
        text.drain(..next - LOOK_BEHIND_BYTES);
        start = LOOK_BEHIND_BYTES;
    }
}

/// Tops `text` up to a full window, and says whether the file ended first.
fn fill(file: &mut File, cleaner: &mut Cleaner, text: &mut Vec<u8>) -> io::Result<bool> {
    let mut piece = [0; PIECE_BYTES];
    while text.len() <= WINDOW_BYTES {
        match file.read(&mut piece) {
            Ok(0) => {
                cleaner.finish(text);
                return Ok(true);
            }
            Ok(length) => cleaner.push(&piece[..length], text),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(false)
}

pub struct Line<'a> {
    pub number: u64,
    pub text: &'a str,
    /// A newline follows. Without one, the last figure may have lost digits.
    pub complete: bool,
}

pub fn lines(path: &Path, mut visit: impl FnMut(&Line)) -> io::Result<()> {
    scan(path, |window| {
        let mut offset = window.start;
        while let Some(start) = window.line_from(offset) {
            let number = window.line_at(start);
            let bytes = window.line(start);
            offset = start + bytes.len() + 1;
            let text = String::from_utf8_lossy(bytes);
            // What a carriage return overwrote, such as a progress bar, is not part of the line.
            let text = text.rsplit('\r').next().unwrap_or_default();
            visit(&Line { number, text, complete: offset <= window.text.len() });
        }
        Some(offset)
    })
}
