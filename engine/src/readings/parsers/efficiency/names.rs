//! The function and the line of an address, from the file `places` that binutils wrote after the run.
//!
//! ```text
//! module PATH
//! 0xOFFSET                                then, for each function from the innermost inlined one outwards:
//! FUNCTION
//! FILE:LINE
//! symbol OFFSET START SIZE TYPE NAME      the last symbol before the offset
//! ```

use std::collections::HashMap;
use std::path::Path;

use crate::model::code::source_name;
use crate::readings::extract;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub function: String,
    /// `file:line`, or else `function+offset`, or else `module+offset`.
    pub location: String,
}

#[derive(Default)]
struct Known {
    /// Each function and its `file:line`, innermost first.
    frames: Vec<(String, String)>,
    symbol: Option<(String, u64)>,
}

#[derive(Default)]
pub struct Names(HashMap<String, HashMap<u64, Known>>);

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Names {
    /// A file that is missing or damaged only leaves addresses without names.
    pub fn read(path: &Path) -> Self {
        let mut names = Self::default();
        let mut module = String::new();
        let mut offset = None;
        let mut function = None;
        let _ = extract::lines(path, |line| {
            if let Some(path) = line.text.strip_prefix("module ") {
                module = path.to_owned();
                offset = None;
            } else if let Some(symbol) = line.text.strip_prefix("symbol ") {
                names.add_symbol(&module, symbol);
            } else if let Some(number) = line.text.strip_prefix("0x") {
                offset = hex(number);
                // Each offset is asked for twice, and the second answer counts.
                offset.into_iter().for_each(|offset| names.at(&module, offset).frames.clear());
                function = None;
            } else if let Some((function, offset)) = function.take().zip(offset) {
                let source = line.text.split(" (discriminator").next().unwrap_or_default();
                names.at(&module, offset).frames.push((function, source.to_owned()));
            } else {
                function = Some(line.text.to_owned());
            }
        });
        names
    }

    fn at(&mut self, module: &str, offset: u64) -> &mut Known {
        self.0.entry(module.to_owned()).or_default().entry(offset).or_default()
    }

    fn add_symbol(&mut self, module: &str, text: &str) -> Option<()> {
        let [offset, start, size, _, name] = Vec::from_iter(text.splitn(5, ' '))[..] else { return None };
        let distance = hex(offset)?.checked_sub(hex(start)?)?;
        let name = name.split('@').next()?;
        self.at(module, hex(offset)?).symbol = (distance < hex(size)?).then(|| (name.to_owned(), distance));
        Some(())
    }

    pub fn place(&self, module: &str, offset: u64) -> Place {
        let known = self.0.get(module).and_then(|offsets| offsets.get(&offset));
        let frames = known.map_or(&[][..], |known| &known.frames);
        let has_line = |source: &str| pattern!(r"^[^?].*:[1-9][0-9]*$").is_match(source);
        // The program's own line says more than that of a header which was inlined there.
        let is_header = |source: &str| pattern!(r"^/usr/include/|/include/c\+\+/|/mpi/cxx/").is_match(source);
        let mut with_lines = frames.iter().filter(|(_, source)| has_line(source));
        let frame = with_lines.clone().find(|(_, source)| !is_header(source)).or(with_lines.next_back());
        match (frame, known.and_then(|known| known.symbol.as_ref())) {
            (Some((function, source)), _) => {
                Place { function: source_name(function), location: file_name(source).to_owned() }
            }
            (None, Some((symbol, distance))) => {
                let function = source_name(symbol);
                // The regions of one function would otherwise all be at its offset 0.
                let part = pattern!(r"\._omp_fn\.[0-9]+").find(symbol).map_or("", |found| found.as_str());
                Place { location: format!("{function}{part}+{distance:#x}"), function }
            }
            (None, None) => {
                let function = file_name(module).to_owned();
                Place { location: format!("{function}+{offset:#x}"), function }
            }
        }
    }
}

/// Whether a module is the C library or a runtime, whose functions would not tell a developer where to look.
pub fn is_system(module: &str) -> bool {
    pattern!(
        r"^(lib(c|m|mvec|pthread|stdc\+\+|c\+\+|gcc_s|gfortran|gomp|omp|iomp5|imf|svml|scalerun)|ld)[.-]"
    )
    .is_match(file_name(module))
}
