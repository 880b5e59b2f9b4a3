//! Turns raw output into plain UTF-8, a piece at a time: no byte order mark, terminal codes or CRLF.

use regex::{Captures, regex};

const ESCAPE: u8 = 0x1b;
/// A terminal code that is longer than this may be cut in two by the end of a piece.
const MAX_CODE_BYTES: usize = 4096;

#[derive(Default)]
pub struct Cleaner {
    /// A carriage return is held back until the next byte shows whether it ends a line.
    held_return: bool,
    /// Between pieces, this is at most the start of a character or of a terminal code.
    undecoded: Vec<u8>,
}

impl Cleaner {
    pub fn push(&mut self, piece: &[u8], out: &mut Vec<u8>) {
        self.undecoded.extend_from_slice(piece);
        let unfinished = unfinished_code(&self.undecoded).max(unfinished_character(&self.undecoded));
        self.decode(self.undecoded.len() - unfinished, out);
    }

    pub fn finish(&mut self, out: &mut Vec<u8>) {
        self.decode(self.undecoded.len(), out);
    }

    fn decode(&mut self, length: usize, out: &mut Vec<u8>) {
        let text = String::from_utf8_lossy(&self.undecoded[..length]);
        // The stripper is given nothing past the next control character, since it would drop a backspace and join the
        // digits around it, and a code that is never closed would swallow all later lines. Logs that were joined hold a
        // byte order mark in the middle too.
        let text = regex!(r"\x1b[^\x00-\x1f\x7f]*\x07?")
            .replace_all(&text, |code: &Captures<'_>| anstream::adapter::strip_str(&code[0]).to_string());
        let mut text = text.replace('\u{feff}', "");
        if self.held_return {
            text.insert(0, '\r');
        }
        let text = regex!(r"\r+(\n)|(\r)+").replace_all(&text, "$1$2");
        self.held_return = text.ends_with('\r');
        out.extend_from_slice(text.strip_suffix('\r').unwrap_or(&text).as_bytes());
        self.undecoded.drain(..length);
    }
}

/// How many bytes at the end may belong to a terminal code that the next piece completes.
fn unfinished_code(bytes: &[u8]) -> usize {
    let last_control =
        bytes.iter().rev().take(MAX_CODE_BYTES).enumerate().find(|(_, byte)| byte.is_ascii_control());
    last_control.filter(|(_, byte)| **byte == ESCAPE).map_or(0, |(from_end, _)| from_end + 1)
}

/// How many bytes at the end may belong to a character that the next piece completes.
fn unfinished_character(bytes: &[u8]) -> usize {
    bytes
        .iter()
        .rev()
        .take(3)
        .take_while(|byte| !byte.is_ascii())
        .position(|&byte| byte >= 0xc0)
        .map_or(0, |from_end| from_end + 1)
}

pub fn cleaned(raw: &[u8]) -> String {
    let mut cleaner = Cleaner::default();
    let mut out = Vec::new();
    cleaner.push(raw, &mut out);
    cleaner.finish(&mut out);
    String::from_utf8_lossy(&out).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn leaves_only_the_text() {
        let raw =
            b"\xef\xbb\xbf\x1b[1;32mt\x1b(B\x1b[m=1\r\r\n\x1b]0;title\x07a\xffb\r50%\x1b]open\nc\xc3\xa9";
        assert_eq!(cleaned(raw), "t=1\na\u{fffd}b\r50%\nc\u{e9}");
        assert_eq!(cleaned(b"\x1b[1m10\x08\x0820\x1b[m 1\x002"), "10\x08\x0820 1\x002");
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn the_size_of_the_pieces_changes_nothing(
            raw in prop::collection::vec(prop::sample::select(&b"\x1b[]m1\r\n\x07a\xef\xbb\xbf\xf0\x9f\xc3"[..]), 0..60),
            size in 1..6usize,
        ) {
            let (mut cleaner, mut out) = (Cleaner::default(), Vec::new());
            raw.chunks(size).for_each(|piece| cleaner.push(piece, &mut out));
            cleaner.finish(&mut out);
            prop_assert_eq!(String::from_utf8(out), Ok(cleaned(&raw)));
        }
    }
}
