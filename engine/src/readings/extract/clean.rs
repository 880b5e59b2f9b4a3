//! Turns raw output into plain UTF-8, a piece at a time: no byte order mark, terminal codes or CRLF.

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;

/// Where a terminal code stands, since a piece can end inside one.
#[derive(Clone, Copy, Default, PartialEq)]
enum Code {
    #[default]
    Outside,
    Begun,
    /// `ESC [`: colours and cursor moves.
    Control,
    /// `ESC ]`: titles and links.
    Command,
}

#[derive(Default)]
pub struct Cleaner {
    code: Code,
    /// A carriage return is held back until the next byte shows whether it ends a line.
    held_return: bool,
    /// The bytes that are not yet decoded. Between pieces, that is at most the start of a character.
    undecoded: Vec<u8>,
}

impl Cleaner {
    pub fn push(&mut self, piece: &[u8], out: &mut Vec<u8>) {
        let busy = self.code != Code::Outside || self.held_return;
        if busy || piece.contains(&ESCAPE) || piece.contains(&b'\r') {
            piece.iter().for_each(|&byte| self.filter(byte));
        } else {
            self.undecoded.extend_from_slice(piece);
        }
        let unfinished = unfinished_character(&self.undecoded);
        self.decode(self.undecoded.len() - unfinished, out);
    }

    pub fn finish(&mut self, out: &mut Vec<u8>) {
        self.decode(self.undecoded.len(), out);
    }

    fn filter(&mut self, byte: u8) {
        self.code = match (self.code, byte) {
            (_, ESCAPE) => Code::Begun,
            (Code::Begun, b'[') => Code::Control,
            (Code::Begun, b']') => Code::Command,
            (Code::Begun, 0x20..=0x2f) => Code::Begun,
            (Code::Control, 0x20..=0x3f) => Code::Control,
            (Code::Begun | Code::Control, 0x30..=0x7e) | (Code::Command, BELL) => Code::Outside,
            // A code that is never closed swallows one line at most.
            (Code::Command, _) if byte != b'\n' => Code::Command,
            (_, b'\r') => {
                self.held_return = true;
                Code::Outside
            }
            _ => {
                if std::mem::take(&mut self.held_return) && byte != b'\n' {
                    self.undecoded.push(b'\r');
                }
                self.undecoded.push(byte);
                Code::Outside
            }
        };
    }

    fn decode(&mut self, length: usize, out: &mut Vec<u8>) {
        let text = String::from_utf8_lossy(&self.undecoded[..length]);
        // Logs that were joined hold a byte order mark in the middle too.
        if !text.is_ascii() && text.contains('\u{feff}') {
            out.extend_from_slice(text.replace('\u{feff}', "").as_bytes());
        } else {
            out.extend_from_slice(text.as_bytes());
        }
        self.undecoded.drain(..length);
    }
}

/// How many bytes at the end may belong to a character that the next piece completes.
fn unfinished_character(bytes: &[u8]) -> usize {
    bytes.iter().rev().take(3).position(|&byte| byte >= 0xc0).map_or(0, |from_end| from_end + 1)
}

pub fn cleaned(raw: &[u8]) -> String {
    let (mut cleaner, mut out) = (Cleaner::default(), Vec::new());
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
