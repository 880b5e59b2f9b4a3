//! The programs, scripts and other files that a step's own code names.

use std::collections::BTreeMap;

use super::recipe::Recipe;
use crate::shell::commands::{Command, Word, commands};
use crate::shell::is_variable_name;

/// How something is looked at on the site. Each kind is a function of templates/site/uses.sh.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    CpuModel,
    CpuCount,
    Modules,
    TuningVariables,
    BuildVariables,
    Program,
    Compiler,
    DefaultCompilers,
    Script,
    PythonModule,
    File,
    /// What a program loads whose own contents are in a key already.
    Loaded,
}

impl Kind {
    pub fn function(self) -> &'static str {
        match self {
            Self::CpuModel => "sr_see_cpu_model",
            Self::CpuCount => "sr_see_cpu_count",
            Self::Modules => "sr_see_modules",
            Self::TuningVariables => "sr_see_tuning_variables",
            Self::BuildVariables => "sr_see_build_variables",
            Self::Program => "sr_see_program",
            Self::Compiler => "sr_see_compiler",
            Self::DefaultCompilers => "sr_see_default_compilers",
            Self::Script => "sr_see_script",
            Self::PythonModule => "sr_see_python_module",
            Self::File => "sr_see_file",
            Self::Loaded => "sr_see_loaded",
        }
    }
}

/// The command proper comes after these.
const KEYWORDS: &str = "! { } if then elif else while until do export local declare readonly";
/// Their arguments are not read as files.
const READ_NOTHING: &str = ": [ [[ case done echo esac exit false fi ls mkdir printf read return set sleep stat \
                            test trap true ulimit umask unset wait";
const WRITERS: &str = "rm tee touch truncate";
/// They start another program, which is one of their arguments.
const STARTERS: &str = "aprun chrt command env exec ibrun ionice jsrun likwid-perfctr likwid-pin mpiexec mpirun \
                        ncu nice nohup nsys numactl perf setarch srun stdbuf strace taskset time timeout \
                        valgrind xargs";
const SHELLS: &str = "bash dash ksh sh zsh";
const INTERPRETERS: &str = ". Rscript awk java julia lua node octave perl pypy python ruby source tclsh";
const COMPILERS: &str = "CC amdclang amdclang++ c++ cc clang clang++ flang ftn g++ gcc gfortran hipcc icc icpc \
                         icpx icx ifort ifx mpic++ mpicc mpicxx mpif mpifort mpiicc mpiicpx mpiicx mpiifort \
                         mpiifx nvc nvc++ nvcc nvfortran rustc";
/// They choose a compiler themselves.
const BUILD_TOOLS: &str = "bazel cmake gmake make meson ninja pip scons";
/// The variables that decide which program or library is found.
const SEARCH_VARIABLES: [&str; 7] =
    ["PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "CC", "CXX", "FC"];
const MAX_NESTED_SHELLS: usize = 8;

pub struct Mention {
    pub kind: Kind,
    pub word: Word,
    /// The program that reads a script.
    pub interpreter: Option<Word>,
    /// An earlier command of the step may have made it, as in `make -C /code && /code/app`.
    pub may_be_made: bool,
}

#[derive(Default)]
pub struct Mentions {
    pub named: Vec<Mention>,
    /// Bash for those of its variables and commands that decide which program or library is found, in order.
    pub settings: Vec<String>,
    /// The variables that `env` or the code sets or removes.
    pub variables: BTreeMap<String, Word>,
    /// It starts a compiler, a build tool or a script.
    pub may_compile: bool,
    /// One of the commands before the present one does.
    may_have_compiled: bool,
    written: Vec<Word>,
    /// Where a `cd` has led. The step's own folder holds only what its key covers.
    folder: Option<Word>,
}

/// A program's name without its folder and version, as `python` for `/usr/bin/python3.12`.
fn base_name(word: &Word) -> &str {
    let name = word.text().rsplit('/').next().unwrap_or_default();
    let name = name.trim_end_matches(".mpich").trim_end_matches(".openmpi");
    if name == "." {
        name
    } else {
        name.trim_end_matches(|sign: char| sign.is_ascii_digit() || ".-".contains(sign))
    }
}

fn is_among(names: &str, word: &Word) -> bool {
    is_listed(names, base_name(word))
}

fn is_listed(names: &str, name: &str) -> bool {
    // Nearly every word fails the first test, which is the quicker one.
    names.contains(name) && names.split(' ').any(|known| known == name)
}

fn is_option(word: &Word) -> bool {
    word.text().starts_with('-')
}

/// The first part of each name that Python code imports.
fn imported(code: &str) -> impl Iterator<Item = &str> {
    let lists = code.split([';', '\n']).filter_map(|statement| match statement.trim().split_once(' ')? {
        ("import", names) => Some(names),
        ("from", rest) => rest.split_whitespace().next(),
        _ => None,
    });
    let names = lists.flat_map(|list| list.split(','));
    names.filter_map(|name| name.trim().split(['.', ' ']).next()).filter(|name| is_variable_name(name))
}

impl Mentions {
    pub fn of(recipe: &Recipe<'_>, launcher: &str) -> Self {
        let mut mentions = Self::default();
        for (name, value) in &recipe.environment.env {
            mentions.set(name, Word::literal(value.as_deref().unwrap_or_default()));
        }
        mentions.read(&recipe.before, 0);
        if launcher == "mpirun" {
            mentions.add(Kind::Program, &Word::literal(launcher), None);
        }
        for words in [&recipe.launcher_args, &recipe.prefix].into_iter().filter(|words| !words.is_empty()) {
            mentions.read(&format!("env {words}"), 0);
        }
        mentions.read(&recipe.command, 0);
        let settings = mentions.settings.len();
        mentions.read(&recipe.after, 0);
        mentions.settings.truncate(settings);

        let Self { named, written, .. } = &mut mentions;
        named.retain(|mention| !written.contains(&mention.word));
        // A program that is also an argument, as in `cc -o /tmp/app && /tmp/app`, may be one that the step makes.
        let files = named.iter().filter(|mention| mention.kind == Kind::File);
        let files = std::collections::HashSet::<Word>::from_iter(files.map(|mention| mention.word.clone()));
        named.retain(|mention| mention.kind == Kind::File || !files.contains(&mention.word));
        mentions
    }

    fn read(&mut self, code: &str, depth: usize) {
        if code.is_empty() {
            return;
        }
        for Command { words, reads, writes } in commands(code) {
            let expanded = |word: &Word| word.expanded(|name| self.variables.get(name).cloned());
            let words = Vec::from_iter(words.iter().map(|word| word.as_ref().map(expanded)));
            let reads = Vec::from_iter(reads.iter().map(expanded));
            let writes = Vec::from_iter(writes.iter().filter_map(|word| self.path(&expanded(word))));
            reads.iter().for_each(|word| self.add(Kind::File, word, None));
            self.written.extend(writes);
            self.read_command(&words, depth);
            self.may_have_compiled = self.may_compile;
        }
    }

    fn set(&mut self, name: &str, value: Word) {
        if SEARCH_VARIABLES.contains(&name) {
            self.settings.push(format!("export {name}={}", value.shell()));
        }
        // An addition to the inherited value is left to the site, where it would otherwise count twice.
        let value = if value.variables().any(|used| used == name) { Word::variable(name) } else { value };
        self.variables.insert(name.to_owned(), value);
    }

    fn read_command(&mut self, mut words: &[Option<Word>], depth: usize) {
        let mut is_started = false;
        while let [first, rest @ ..] = words {
            words = rest;
            let Some(word) = first else { continue };
            if let Some((name, value)) = word.split_value() {
                if is_variable_name(name) {
                    self.set(name, value.clone());
                }
                self.add(Kind::File, &value, None);
            } else if is_among(STARTERS, word) {
                is_started = true;
                self.add(Kind::Program, word, None);
            } else if is_among(KEYWORDS, word)
                || !word.text().contains(|sign: char| sign.is_alphabetic() || "[.:".contains(sign))
            {
                continue;
            } else if !is_started || is_among(SHELLS, word) || is_among(INTERPRETERS, word) {
                return self.read_call(word, rest, depth);
            } else if !is_option(word) {
                // Only the starter knows which of its arguments is the program.
                self.add(Kind::Program, word, None);
            }
        }
    }

    fn read_call(&mut self, program: &Word, arguments: &[Option<Word>], depth: usize) {
        let known = Vec::from_iter(arguments.iter().flatten());
        let is_whole = known.len() == arguments.len();
        let activates = matches!(known[..], [script] if script.text().ends_with("/activate"));
        match program.text() {
            "cd" | "pushd" => return self.folder = known.last().and_then(|folder| self.path(folder)),
            "popd" => return self.folder = None,
            "module" | "ml" if is_whole => {
                let words = [program].into_iter().chain(known).map(Word::shell);
                return self.settings.push(Vec::from_iter(words).join(" "));
            }
            "source" | "." if activates && let Some(script) = self.path(known[0]) => {
                return self.settings.push(format!("source {}", script.shell()));
            }
            _ if is_among(WRITERS, program) => {
                return self.written.extend(Vec::from_iter(known.iter().filter_map(|word| self.path(word))));
            }
            name if is_listed(READ_NOTHING, name) => return,
            _ => self.add(Kind::Program, program, None),
        }
        let is_shell = is_among(SHELLS, program);
        let mut awaits_script = is_shell || is_among(INTERPRETERS, program);
        let mut option = "";
        for word in known {
            if is_shell && awaits_script && option.starts_with('-') && option.ends_with('c') {
                if depth < MAX_NESTED_SHELLS && word.variables().next().is_none() {
                    self.read(word.text(), depth + 1);
                }
                awaits_script = false;
            } else if awaits_script && option == "-c" && is_among("pypy python", program) {
                for name in imported(word.text()) {
                    self.add(Kind::PythonModule, &Word::literal(name), Some(program));
                }
                awaits_script = false;
            } else if awaits_script && option == "-m" {
                self.add(Kind::PythonModule, word, Some(program));
                awaits_script = false;
            } else if let Some((_, value)) = word.split_value() {
                let names_compiler = is_among(BUILD_TOOLS, program) && is_among(COMPILERS, &value);
                self.add(if names_compiler { Kind::Program } else { Kind::File }, &value, None);
            } else if awaits_script && !is_option(word) {
                self.add(Kind::Script, word, Some(program));
                awaits_script = false;
            } else if !is_option(word) {
                self.add(Kind::File, word, None);
            }
            option = word.text();
        }
        self.may_compile |= is_shell || program.text().contains('/');
    }

    /// The word as a path outside the step's folder, if it may be one.
    fn path(&self, word: &Word) -> Option<Word> {
        if word.variables().any(|name| name == "PWD" || name == "OLDPWD") {
            None
        } else if word.may_be_absolute() || word.text().starts_with('@') {
            Some(word.clone())
        } else {
            self.folder
                .as_ref()
                .filter(|_| word.text().contains(char::is_alphabetic))
                .map(|it| word.below(it))
        }
    }

    fn add(&mut self, kind: Kind, word: &Word, interpreter: Option<&Word>) {
        let is_compiler =
            || is_among(COMPILERS, word) || word.variables().any(|name| is_listed("CC CXX FC", name));
        let kind = if kind == Kind::Program && is_compiler() { Kind::Compiler } else { kind };
        self.may_compile |= kind == Kind::Compiler || (kind == Kind::Program && is_among(BUILD_TOOLS, word));
        let found = match kind {
            Kind::Program | Kind::Compiler if !word.text().contains('/') => Some(word.clone()),
            Kind::PythonModule => self.path(word).or_else(|| Some(word.clone())),
            _ => self.path(word),
        };
        let may_be_made = self.may_have_compiled;
        self.named.extend(found.map(|word| Mention {
            kind,
            word,
            interpreter: interpreter.cloned(),
            may_be_made,
        }));
    }
}
