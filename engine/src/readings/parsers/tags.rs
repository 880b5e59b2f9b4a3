//! Removes the tags that launchers put before each line of a rank's output.

use std::borrow::Cow;

use regex::{Captures, Regex};

/// Only a rank or two print a benchmark's tables, so few tags are in use at a time.
const MAX_LEARNT: usize = 8;

#[derive(Default)]
pub struct Tags {
    /// Tags of no fixed form, such as the `HOST RANK: ` of PALS. Since a program's own `Step 3: ` looks the same,
    /// one counts only after it has stood before a benchmark's heading.
    learnt: Vec<String>,
}

impl Tags {
    pub fn remove<'a>(&mut self, line: &'a str) -> Cow<'a, str> {
        let open_mpi = pattern!(
            r"(?x) (?: \[? [A-Z][a-z]{2} \ [A-Z][a-z]{2} \ [\ 0-9][0-9] \ [0-9:]{8} \ [0-9]{4} \]? )?
              (?<rank> (?: \[ [^\[\]]* \] )* <std(?:out|err)>: )"
        );
        let hydra = pattern!(r"(?<rank>\[[0-9]+\] )");
        if let Some(text) = [open_mpi, hydra].into_iter().find_map(|tag| without_repeated(tag, line)) {
            return text;
        }
        // This is the form of srun, flux and jsrun.
        if let Some(tag) = pattern!(r"^(?: *[0-9]+: )+").find(line) {
            return line[tag.end()..].into();
        }
        if let Some(text) = self.learnt.iter().rev().find_map(|tag| line.strip_prefix(tag)) {
            return text.into();
        }
        let heading =
            pattern!(r"^([^#|+]{1,200}?[:\]>]) *(?:# OSU |# Benchmarking |#-{10}|\+-{10}|iterations,)");
        let Some(tag) = heading.captures(line).and_then(|found| found.get(1)) else { return line.into() };
        if self.learnt.len() == MAX_LEARNT {
            self.learnt.remove(0);
        }
        self.learnt.push(tag.as_str().to_owned());
        line[tag.end()..].into()
    }
}

/// The line without its tag, if it starts with one. Hydra and Open MPI 4 tag every piece that they forward, so a line
/// that was written in pieces holds its tag several times. Another rank's tag stays, and spoils the line.
fn without_repeated<'a>(tag: &Regex, line: &'a str) -> Option<Cow<'a, str>> {
    let first = tag.captures(line).filter(|found| found.get_match().start() == 0)?;
    let unless_own =
        |found: &Captures| if found["rank"] == first["rank"] { String::new() } else { found[0].to_owned() };
    Some(tag.replace_all(&line[first[0].len()..], unless_own))
}
