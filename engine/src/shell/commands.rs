//! Splits bash code into its simple commands and their words, far enough to tell which programs and files it names.
//! None of the code is ever executed for this, so a word that only running something would give is left unknown.

use std::iter::Peekable;
use std::str::Chars;

use super::{is_variable_name, quote};

/// Stands on both sides of a variable's name. No word of bash can hold it.
const MARK: char = '\0';
/// Deeper command substitutions are read as plain text, so that no input can use up the stack.
const MAX_DEPTH: usize = 32;

/// A word without its quotes: literal text and variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Word(String);

#[derive(Debug, Default)]
pub struct Command {
    /// `None` is a word with a pattern, a command substitution or another expansion.
    pub words: Vec<Option<Word>>,
    /// The targets of its redirections.
    pub reads: Vec<Word>,
    pub writes: Vec<Word>,
}

impl Word {
    pub fn literal(text: &str) -> Self {
        Self(text.replace(MARK, ""))
    }

    pub fn variable(name: &str) -> Self {
        Self(format!("{MARK}{name}{MARK}"))
    }

    /// The text, in which a variable matches no literal.
    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.0.split(MARK).skip(1).step_by(2)
    }

    /// Whether it may be an absolute path. A variable at its start may hold one.
    pub fn may_be_absolute(&self) -> bool {
        self.0.starts_with(['/', MARK])
    }

    /// The word with the values of those variables that are `known`.
    pub fn expanded(&self, known: impl Fn(&str) -> Option<Self>) -> Self {
        // A variable that is set to twice itself, again and again, would fill the memory.
        const MAX_BYTES: usize = 1 << 16;
        let mut text = String::new();
        for (index, part) in self.0.split(MARK).enumerate() {
            if index % 2 == 0 {
                text += part;
            } else {
                let value = known(part).filter(|value| text.len() + value.0.len() < MAX_BYTES);
                text += &value.map_or_else(|| format!("{MARK}{part}{MARK}"), |value| value.0);
            }
        }
        Self(text)
    }

    pub fn below(&self, folder: &Self) -> Self {
        Self(format!("{}/{}", folder.0.trim_end_matches('/'), self.0.trim_start_matches("./")))
    }

    /// The two sides of `NAME=VALUE` or `--option=VALUE`.
    pub fn split_value(&self) -> Option<(&str, Self)> {
        let (name, value) = self.0.split_once('=').filter(|(name, _)| !name.contains([MARK, '/']))?;
        Some(match value.strip_prefix("~/") {
            Some(rest) => (name, Self(format!("{MARK}HOME{MARK}/{rest}"))),
            None => (name, Self(value.to_owned())),
        })
    }

    /// Bash for this one word, in which nothing but its variables is expanded.
    pub fn shell(&self) -> String {
        let part = |(index, part): (usize, &str)| match index % 2 {
            0 if part.is_empty() && !self.0.is_empty() => String::new(),
            0 => quote(part).into_owned(),
            _ => format!("\"${{{part}-}}\""),
        };
        self.0.split(MARK).enumerate().map(part).collect()
    }
}

pub fn commands(code: &str) -> Vec<Command> {
    let mut reader = Reader { rest: code.chars().peekable(), found: Vec::new(), delimiters: Vec::new() };
    reader.read_list(None, 0);
    reader.found
}

struct Reader<'a> {
    rest: Peekable<Chars<'a>>,
    found: Vec<Command>,
    /// The words that end the here-documents which begin after this line.
    delimiters: Vec<String>,
}

impl Reader<'_> {
    /// Reads commands up to the character `end`.
    fn read_list(&mut self, end: Option<char>, depth: usize) {
        let mut command = Command::default();
        while let Some(&next) = self.rest.peek() {
            match next {
                _ if Some(next) == end => break,
                ' ' | '\t' => drop(self.rest.next()),
                '#' => while self.rest.next_if(|sign| *sign != '\n').is_some() {},
                '<' | '>' => self.read_redirection(&mut command, end, depth),
                '\n' | ';' | '&' | '|' | '(' | ')' => {
                    self.rest.next();
                    if next == '&' && self.rest.peek() == Some(&'>') {
                        continue;
                    }
                    self.found.push(std::mem::take(&mut command));
                    match next {
                        '\n' => self.skip_here_documents(),
                        '(' if depth < MAX_DEPTH => self.read_list(Some(')'), depth + 1),
                        _ => {}
                    }
                }
                _ => {
                    let word = self.read_word(end, depth);
                    // A backslash at the end of a line leaves an empty word.
                    if word.as_ref().is_none_or(|word| !word.0.is_empty()) {
                        command.words.push(word);
                    }
                }
            }
        }
        self.rest.next();
        self.found.push(command);
    }

    fn read_redirection(&mut self, command: &mut Command, end: Option<char>, depth: usize) {
        let operator =
            String::from_iter(std::iter::from_fn(|| self.rest.next_if(|sign| "<>&|-".contains(*sign))));
        while self.rest.next_if(|sign| " \t".contains(*sign)).is_some() {}
        let Some(target) = self.read_word(end, depth) else { return };
        match operator.as_str() {
            "<" => command.reads.push(target),
            "<<" | "<<-" => self.delimiters.push(target.0),
            "<<<" => {}
            _ => command.writes.push(target),
        }
    }

    fn skip_here_documents(&mut self) {
        for delimiter in std::mem::take(&mut self.delimiters) {
            while self.rest.peek().is_some() {
                let line = String::from_iter(self.rest.by_ref().take_while(|sign| *sign != '\n'));
                if line.trim_start_matches('\t') == delimiter {
                    break;
                }
            }
        }
    }

    fn read_word(&mut self, end: Option<char>, depth: usize) -> Option<Word> {
        let mut text = String::new();
        let mut is_known = true;
        let mut is_quoted = false;
        if self.rest.next_if_eq(&'~').is_some() {
            is_known = self.rest.peek() == Some(&'/');
            text = format!("{MARK}HOME{MARK}");
        }
        let ends_word = |sign: char| " \t\n;&|()<>".contains(sign) || Some(sign) == end;
        while let Some(sign) = self.rest.next_if(|sign| is_quoted || !ends_word(*sign)) {
            match sign {
                '"' => is_quoted = !is_quoted,
                '\'' if !is_quoted => text
                    .extend(self.rest.by_ref().take_while(|sign| *sign != '\'').filter(|sign| *sign != MARK)),
                '\\' => text.extend(self.rest.next().filter(|sign| !['\n', MARK].contains(sign))),
                '$' => match self.read_expansion(depth) {
                    Some(name) => text += &format!("{MARK}{name}{MARK}"),
                    None => is_known = false,
                },
                '`' if depth < MAX_DEPTH => {
                    self.read_list(Some('`'), depth + 1);
                    is_known = false;
                }
                '*' | '?' if !is_quoted => is_known = false,
                MARK => {}
                _ => text.push(sign),
            }
        }
        is_known.then_some(Word(text))
    }

    /// Reads what follows a `$`, and returns the variable's name if that is all there is to it.
    fn read_expansion(&mut self, depth: usize) -> Option<String> {
        if depth < MAX_DEPTH && self.rest.next_if_eq(&'(').is_some() {
            self.read_list(Some(')'), depth + 1);
            return None;
        }
        let name: String = match self.rest.next_if_eq(&'{') {
            Some(_) => self.rest.by_ref().take_while(|sign| *sign != '}').collect(),
            None => {
                std::iter::from_fn(|| self.rest.next_if(|sign| sign.is_ascii_alphanumeric() || *sign == '_'))
                    .collect()
            }
        };
        is_variable_name(&name).then_some(name)
    }
}

#[cfg(test)]
mod tests {
    use super::{Word, commands};

    fn shown(code: &str) -> Vec<String> {
        let show = |command: super::Command| {
            let words = command.words.iter().map(|word| word.as_ref().map_or("?".to_owned(), Word::shell));
            let reads = command.reads.iter().map(|word| format!("<{}", word.shell()));
            let writes = command.writes.iter().map(|word| format!(">{}", word.shell()));
            Vec::from_iter(words.chain(reads).chain(writes)).join(" ")
        };
        commands(code).into_iter().map(show).filter(|line| !line.is_empty()).collect()
    }

    #[test]
    fn code_is_split_into_commands_and_nothing_that_would_run_is_kept() {
        assert_eq!(shown("a 'b c'd \\\n e && f <in &>>out # g"), ["a 'b cd' e", "f <'in' >out"]);
        assert_eq!(shown(r#"~/a "$B/c ${D}" '$E'"#), [r#""${HOME-}"/a "${B-}"'/c '"${D-}" '$E'"#]);
        assert_eq!(shown("a \"$(b /c)/d\" `e` ${F:=g} /h/*"), ["b /c", "e", "a ? ? ? ?"]);
        assert_eq!(shown("cat <<'END' >x\n/no file\nEND\nnext"), ["cat >x", "next"]);
        assert!(shown(&"$(".repeat(100_000)).len() < 100_001);
    }
}
