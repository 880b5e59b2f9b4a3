//! Writing bash text in which data stays data, and telling what kind of command the user wrote.

pub mod bash;
pub mod commands;
mod scan;

use std::borrow::Cow;

use crate::model::value::Value;
use scan::{Quoting, Scanner, is_blank};

const RESERVED: [&str; 22] = [
    "!", "[[", "]]", "{", "}", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for",
    "function", "if", "in", "select", "then", "time", "until", "while",
];

fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_@%+=:,./-".contains(&byte))
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| is_variable_name(name.trim_end_matches('+')))
}

fn single_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// One word that bash reads back as `text`, in any position of a command.
pub fn quote(text: &str) -> Cow<'_, str> {
    if is_plain(text) && !is_assignment(text) && !RESERVED.contains(&text) {
        text.into()
    } else {
        single_quoted(text).into()
    }
}

pub fn words(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    items.into_iter().map(|item| quote(item.as_ref()).into_owned()).collect::<Vec<_>>().join(" ")
}

/// Builds shell text from code and values, quoting each value for the place where it lands.
#[derive(Default)]
pub struct Writer {
    text: String,
    scanner: Scanner,
}

impl Writer {
    pub fn code(&mut self, code: &str) {
        self.scanner.feed(code);
        self.text.push_str(code);
    }

    /// `next` is the first character after the value, if anything follows it.
    pub fn value(&mut self, value: &Value, next: Option<char>) -> Result<(), String> {
        let text = value.to_string();
        let quoting = self.scanner.quoting();
        if self.scanner.has_open_prefix() {
            return Err("a `$` or `\\` right before it would change its meaning".to_owned());
        }
        if self.scanner.in_variable_name() && matches!(quoting, Quoting::Bare | Quoting::Double) {
            self.code("\"\"");
        }
        let quoted = match (quoting, value) {
            (Quoting::Bare, Value::List(items)) => {
                let alone = next.is_none_or(|c| is_blank(c) || ";&|)".contains(c));
                if !alone || !self.scanner.at_word_start() {
                    return Err("an array of words cannot be glued to other text".to_owned());
                }
                words(items.iter().map(Value::to_string))
            }
            // Digits before `>` name a file descriptor, and a comma inside braces makes two words.
            (Quoting::Bare, _) if matches!(next, Some('<' | '>' | '=')) => single_quoted(&text),
            (Quoting::Bare, _) if self.scanner.in_braces() && text.contains([',', '.']) => {
                single_quoted(&text)
            }
            (Quoting::Bare, _) => quote(&text).into_owned(),
            (Quoting::Single, _) => text.replace('\'', r"'\''"),
            (Quoting::Double, _) => escaped(&text, "$`\"\\"),
            (Quoting::Escapes, _) => escaped(&text, "'\\"),
            (Quoting::Comment, _) => text.replace('\n', " "),
            (Quoting::Arithmetic, _) if text.parse::<f64>().is_ok_and(f64::is_finite) => text,
            (Quoting::Arithmetic, _) => {
                return Err(format!("{text:?} is not a number, and it stands in arithmetic"));
            }
            (Quoting::Unsure(_), _) if is_plain(&text) && !self.scanner.ends_here_document(&text) => text,
            (Quoting::Unsure(place), _) => {
                return Err(format!("{text:?} cannot be quoted safely in {place}"));
            }
        };
        self.code(&quoted);
        Ok(())
    }

    pub fn finish(self) -> String {
        self.text
    }
}

fn escaped(text: &str, special: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if special.contains(c) {
            out.push('\\');
        }
        out.push(c);
    }
    out
}

/// Whether `text` can stand in the middle of one command.
pub fn is_words(text: &str) -> bool {
    let mut scanner = Scanner::default();
    scanner.feed(text);
    scanner.feed(" x");
    scanner.is_one_command() && scanner.quoting() == Quoting::Bare
}

/// Whether bash code names its shell's process id, or reads a file that may.
pub fn may_use_its_pid(code: &str) -> bool {
    let mut words = code.split(|c: char| c.is_whitespace() || ";&|(){}".contains(c));
    ["$$", "${$}", "PPID"].iter().any(|name| code.contains(name))
        || words.any(|word| word == "source" || word == ".")
}

/// A command that other programs can be put in front of.
#[derive(Debug, PartialEq)]
pub struct Simple<'a> {
    /// The command, without the comments and blank lines before it.
    pub text: &'a str,
    pub first_word: &'a str,
}

impl<'a> Simple<'a> {
    pub fn of(command: &'a str) -> Option<Self> {
        let mut text = command.trim();
        while text.starts_with('#') {
            text = text.split_once('\n')?.1.trim_start();
        }
        let mut scanner = Scanner::default();
        scanner.feed(text);
        let first_word = text.split_whitespace().next()?;
        (scanner.is_one_command() && !RESERVED.contains(&first_word)).then_some(Self { text, first_word })
    }

    /// The words to put after a launcher, which would take `A=1` for a program's name.
    pub fn as_arguments(&self) -> String {
        if is_assignment(self.first_word) {
            format!("env {}", self.text)
        } else {
            self.text.strip_prefix("exec ").unwrap_or(self.text).to_owned()
        }
    }

    /// Whether only a shell can tell which program it starts.
    fn hides_its_program(&self) -> bool {
        is_assignment(self.first_word) || self.first_word == "exec" || self.first_word.contains(['$', '`'])
    }

    /// Whether it starts with a program, as far as the text alone can tell.
    pub fn starts_a_program(&self) -> bool {
        const BUILTINS: [&str; 28] = [
            ".", ":", "[", "builtin", "cd", "command", "declare", "echo", "eval", "exec", "exit", "export",
            "false", "kill", "let", "module", "printf", "pwd", "read", "return", "set", "source", "test",
            "trap", "true", "type", "ulimit", "umask",
        ];
        !BUILTINS.contains(&self.first_word.trim_matches(['\'', '"']))
            && !self.hides_its_program()
            && !self.first_word.contains(['<', '>'])
    }
}

#[cfg(test)]
mod tests;
