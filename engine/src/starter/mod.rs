//! First specs: from a command line for `sweep`, and from a job script for `init --from`.

mod files;
pub mod job_script;
mod launch;
mod statements;
pub mod sweep;

use std::io::Write;
use std::path::Path;

use serde_json::{Value as Json, json};

use crate::error::{Error, OnDisk, Result};
use crate::model::value::toml;

/// A spec's text, as a person would lay it out.
#[derive(Default)]
struct SpecText(String);

impl SpecText {
    fn line(&mut self, line: &str) {
        self.0 += line;
        self.0.push('\n');
    }

    fn table(&mut self, name: &str) {
        self.line(&format!("\n[{name}]"));
    }

    /// An empty text or list is left out. `remark` may be empty.
    fn key(&mut self, name: &str, value: Json, remark: &str) {
        let is_plain = |text: &str| !text.contains(|it: char| it.is_control() && it != '\n' && it != '\t');
        let written = match value.as_str() {
            _ if value.is_null() || value == json!("") || value == json!([]) => return,
            Some(text) if is_plain(text) && text.contains('\n') && !text.contains("'''") => {
                format!("'''\n{text}\n'''")
            }
            Some(text) if is_plain(text) && text.contains(['"', '\\']) && !text.contains(['\'', '\n']) => {
                format!("'{text}'")
            }
            _ => toml(&value),
        };
        let line = format!("{name} = {written}");
        self.line(&if remark.is_empty() { line } else { format!("{line:<38}  # {remark}") });
    }

    /// What most studies need next, as comments.
    fn finish(mut self) -> String {
        self.line(
            "\n# To measure a figure that the program prints, and to refuse runs that did not finish:\n#",
        );
        self.line("# [metrics]\n# solve_time = { regex = 'Solve time: (\\S+)', unit = \"s\" }\n#");
        self.line("# [analyze]\n# metric = \"solve_time\"\n# expect = [\"Converged\"]");
        self.0
    }
}

/// Writes a spec where there is no file yet.
pub fn write_new(path: &Path, text: &str) -> Result<()> {
    let mut file =
        std::fs::File::create_new(path).on("write", path).map_err(|error| Error::input(error.message))?;
    file.write_all(text.as_bytes()).on("write", path).inspect_err(|_| drop(std::fs::remove_file(path)))
}
