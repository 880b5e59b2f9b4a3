//! A run starts in an empty folder, so the program and the files that a command names become `binary` and `inputs`.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use regex::Regex;

use crate::paths::protected::start_of;
use crate::readings::pattern;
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

/// The words of some shell code that may name files.
struct NamedFiles {
    words: Vec<String>,
    /// Those that the code writes.
    outputs: Vec<String>,
}

impl NamedFiles {
    fn in_code(code: &str) -> Self {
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
        Self { words, outputs }
    }
}

/// The folders below `folder` that the code writes into. A run's own folder starts without them.
pub fn output_folders(folder: &Path, code: &str) -> IndexSet<String> {
    let outputs = NamedFiles::in_code(code).outputs;
    let parents = outputs.iter().filter_map(|output| Some(output.rsplit_once('/')?.0));
    let is_below = |parent: &&str| stays_inside(parent) && *parent != "." && folder.join(parent).is_dir();
    parents.filter(is_below).map(str::to_owned).collect()
}

/// The first part of each name that a Python script imports. Any other file has none.
fn imports(script: &Path) -> Vec<String> {
    let start = start_of(script);
    let first_line = String::from_utf8_lossy(start.split(|byte| *byte == b'\n').next().unwrap_or_default());
    let is_python = script.extension() == Some(OsStr::new("py"))
        || first_line.starts_with("#!") && first_line.contains("python");
    let text = if is_python { std::fs::read(script).unwrap_or_default() } else { Vec::new() };
    let text = String::from_utf8_lossy(&text);
    let lists = pattern!(r"(?m)^\s*(?:from|import)[ \t]+([^#;\n]+)")
        .captures_iter(&text)
        .map(|found| found.extract().1);
    let names = lists.flat_map(|[list]| list.split(" import ").next().unwrap_or(list).split(','));
    names
        .filter_map(|name| name.trim().split(['.', ' ']).next())
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect()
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
        self.take_modules_of(word);
        let path = self.path_from_spec(word);
        self.binary = Some(if path.starts_with(['.', '/']) { path } else { format!("./{path}") });
        new
    }

    /// Returns the code with each file under the name that it has in a run's folder.
    pub fn take_inputs(&mut self, code: &str) -> String {
        let NamedFiles { words, outputs } = NamedFiles::in_code(code);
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
            self.take_modules_of(word);
        }
        code
    }

    /// Adds the modules and packages beside a Python script that it imports, and those that they import.
    fn take_modules_of(&mut self, script: &str) {
        let beside = Path::new(script).parent().unwrap_or(Path::new(""));
        let mut unread = vec![self.find(script)];
        while let Some(file) = unread.pop() {
            for name in imports(&file).into_iter().flat_map(|name| [format!("{name}.py"), name]) {
                let word = beside.join(&name).display().to_string();
                let found = self.find(&word);
                let inside =
                    glob::glob(&format!("{}/**/*.py", glob::Pattern::escape(&found.to_string_lossy())));
                let mut files = Vec::from_iter(inside.into_iter().flatten().flatten());
                files.extend((name.ends_with(".py") && found.is_file()).then_some(found));
                let path = self.path_from_spec(&word);
                let place = if stays_inside(&path) { path.clone() } else { name };
                if !files.is_empty() && self.inputs.insert(path, place).is_none() {
                    unread.extend(files);
                }
            }
        }
    }
}
