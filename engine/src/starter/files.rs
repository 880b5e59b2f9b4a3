//! A run starts in an empty folder, so the program and the files that a command names become `binary` and `inputs`.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use indexmap::IndexMap;
use regex::Regex;

use crate::shell::commands::commands;
use crate::shell::{Simple, quote};
use crate::spec::steps::stays_inside;
use crate::store::layout::CAMPAIGNS;

/// The word after one of these is a file that the program writes.
const OUTPUT_OPTIONS: [&str; 7] = ["-o", "-out", "--out", "-output", "--output", "-log", "--log"];

pub struct Gatherer<'a> {
    /// The folder in which the command was meant to run, and the spec's. Both are absolute.
    pub folder: &'a Path,
    pub spec_folder: &'a Path,
    /// One value for each parameter, to find the files whose names have placeholders.
    pub examples: Vec<(String, String)>,
    pub binary: Option<String>,
    /// Each input's path from the spec, and the name that it has in a run's folder.
    pub inputs: IndexMap<String, String>,
}

/// The path without `.` and `..`.
pub fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(normal.pop()),
            Component::CurDir => {}
            other => normal.push(other),
        }
    }
    normal
}

/// Replaces `word` where it stands alone, with its quotes.
fn replace_word(code: &str, word: &str, new: &str) -> String {
    let word = regex::escape(word);
    let Ok(regex) = Regex::new(&format!(r#"(^|[\s=<(])(?:{word}|"{word}"|'{word}')($|[\s;&|)>])"#)) else {
        return code.to_owned();
    };
    // Two matches may need the same blank, so one pass can miss every second.
    let pass = |code: &str| {
        regex
            .replace_all(code, |found: &regex::Captures| format!("{}{new}{}", &found[1], &found[2]))
            .into_owned()
    };
    pass(&pass(code))
}

impl Gatherer<'_> {
    fn find(&self, word: &str) -> PathBuf {
        let fill =
            |word: String, (name, value): &(String, String)| word.replace(&format!("{{{{{name}}}}}"), value);
        normal(&self.folder.join(self.examples.iter().fold(word.to_owned(), fill)))
    }

    /// The path as the spec must write it.
    fn path_from_spec(&self, word: &str) -> String {
        let path = normal(&self.folder.join(word));
        let common = path.iter().zip(self.spec_folder).take_while(|(one, other)| one == other).count();
        if common < 2 || word.starts_with('/') && !path.starts_with(self.folder) {
            return path.display().to_string();
        }
        let up = self.spec_folder.iter().skip(common).map(|_| OsStr::new(".."));
        PathBuf::from_iter(up.chain(path.iter().skip(common))).display().to_string()
    }

    /// Returns the command with `{{binary}}` for its program, if that is a file. One that is not built yet counts too.
    pub fn take_program(&mut self, command: &str) -> String {
        let first = commands(command).into_iter().next().and_then(|first| first.words.into_iter().next()?);
        let Some(word) =
            first.filter(|word| word.variables().next().is_none() && Simple::of(command).is_some())
        else {
            return command.to_owned();
        };
        let word = word.text();
        let is_on_path = || {
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
                .any(|dir| dir.join(word).is_file())
        };
        let is_here =
            self.find(word).metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
        let is_file = match word.starts_with('/') {
            true => self.find(word).starts_with(self.folder) && self.folder.parent().is_some(),
            false => !word.contains('=') && (word.contains('/') || is_here && !is_on_path()),
        };
        let new = replace_word(command, word, "{{binary}}");
        if !is_file || new == command {
            return command.to_owned();
        }
        let path = self.path_from_spec(word);
        self.binary = Some(if path.starts_with(['.', '/']) { path } else { format!("./{path}") });
        new
    }

    /// Returns the code with each file under the name that it has in a run's folder.
    pub fn take_inputs(&mut self, code: &str) -> String {
        let mut words = Vec::new();
        let mut outputs = Vec::new();
        for command in commands(code) {
            let texts =
                Vec::from_iter(command.words.iter().map(|word| word.as_ref().map_or("", |word| word.text())));
            for (index, text) in texts.iter().enumerate() {
                let (option, value) = text.split_once('=').unwrap_or((texts[index.saturating_sub(1)], *text));
                let is_output =
                    OUTPUT_OPTIONS.contains(&option) || ["mkdir", "rm", "tee", "touch"].contains(&texts[0]);
                match is_output {
                    true => outputs.push(value.to_owned()),
                    false if index > 0 || text.contains(['/', '=']) => words.push(value.to_owned()),
                    false => {}
                }
            }
            words.extend(command.reads.iter().map(|word| word.text().to_owned()));
            outputs.extend(command.writes.iter().map(|word| word.text().to_owned()));
        }
        let mut code = code.to_owned();
        for word in words.iter().filter(|word| !word.starts_with(['/', '-']) && !outputs.contains(word)) {
            let found = self.find(word);
            if !found.exists()
                || self.folder.starts_with(&found)
                || self.spec_folder.starts_with(&found)
                || word == CAMPAIGNS
            {
                continue;
            }
            let path = self.path_from_spec(word);
            let name =
                if stays_inside(&path) { path.as_str() } else { path.rsplit('/').next().unwrap_or_default() };
            if self.inputs.iter().any(|(other, taken)| taken == name && *other != path) {
                code = replace_word(&code, word, &quote(&normal(&self.folder.join(word)).to_string_lossy()));
                continue;
            }
            if name != word.trim_start_matches("./").trim_end_matches('/') {
                code = replace_word(&code, word, &super::sweep::shell_word(&format!("./{name}")));
            }
            self.inputs.insert(path.clone(), name.to_owned());
        }
        code
    }
}
