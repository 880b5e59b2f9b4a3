//! The questions of a login, asked on the terminal whatever has become of stdin and stderr.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};

pub struct Terminal(File);

impl Terminal {
    pub fn open() -> Option<Self> {
        File::options().read(true).write(true).open("/dev/tty").ok().map(Self)
    }

    pub fn say(&self, text: &str) {
        let _ = writeln!(&self.0, "{}", printable(text));
    }

    pub fn ask(&self, prompt: &str) -> Option<String> {
        write!(&self.0, "{}", printable(prompt)).ok()?;
        BufReader::new(&self.0).lines().next()?.ok()
    }

    pub fn ask_secret(&self, prompt: &str) -> Option<String> {
        write!(&self.0, "{}", printable(prompt)).ok()?;
        rpassword::read_password().ok()
    }
}

/// The text may be the server's, which gets no say over the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}
