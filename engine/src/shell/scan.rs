//! Follows bash's quoting through a text, far enough to know how the next character would be read.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quoting {
    Bare,
    Single,
    Double,
    /// The text is inside `$'…'`.
    Escapes,
    Comment,
    Arithmetic,
    /// No quoting is known to be safe here. The words name the place, for a message.
    Unsure(&'static str),
}

/// A construct that has begun and not yet ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Open {
    Parenthesis,
    /// It began with `$(`, `<(` or `>(`.
    Substitution,
    Arithmetic,
    /// It began with `$[`.
    OldArithmetic,
    /// It began with `${`.
    Expansion,
    Backticks,
    Single,
    Double,
    Escapes,
    Comment,
    HereDocument,
}

/// To bash, other white space such as a no-break space is part of a word.
pub fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n')
}

fn ends_word(c: char) -> bool {
    is_blank(c) || ";&|()<>".contains(c)
}

#[derive(Default)]
pub struct Scanner {
    open: Vec<Open>,
    /// The last two characters that had their special meaning; NUL stands for any other.
    recent: [char; 2],
    escaping: bool,
    in_variable_name: bool,
    /// The unquoted word, or the here-document's line, so far.
    word: String,
    /// The word after `<<` so far, while it is being read.
    reading_delimiter: Option<String>,
    /// The words that will end the here-documents which are open or still to begin.
    delimiters: Vec<String>,
    /// A `case` pattern's lone `)` inside `$(…)` makes the nesting unknowable without a full parser.
    lost: bool,
    /// Whether a line has ended outside all constructs, so that further code is a second command.
    line_ended: bool,
    /// Whether the text holds more than one simple command.
    compound: bool,
}

impl Scanner {
    pub fn feed(&mut self, text: &str) {
        text.chars().for_each(|c| self.step(c));
    }

    pub fn quoting(&self) -> Quoting {
        let inside = |open| self.open.contains(&open);
        match self.open.last() {
            _ if self.lost => Quoting::Unsure("a `case` inside `$(…)`"),
            _ if inside(Open::HereDocument) || self.reading_delimiter.is_some() => {
                Quoting::Unsure("a here-document")
            }
            _ if inside(Open::Backticks) => Quoting::Unsure("backticks"),
            _ if inside(Open::Arithmetic) || inside(Open::OldArithmetic) => Quoting::Arithmetic,
            _ if inside(Open::Expansion) => Quoting::Unsure("`${…}`"),
            Some(Open::Single) => Quoting::Single,
            Some(Open::Double) => Quoting::Double,
            Some(Open::Escapes) => Quoting::Escapes,
            Some(Open::Comment) => Quoting::Comment,
            _ => Quoting::Bare,
        }
    }

    pub fn has_open_prefix(&self) -> bool {
        self.escaping || self.recent[1] == '$'
    }

    pub fn in_variable_name(&self) -> bool {
        self.in_variable_name
    }

    pub fn at_word_start(&self) -> bool {
        self.word.is_empty()
    }

    pub fn in_braces(&self) -> bool {
        self.word.contains('{')
    }

    pub fn ends_here_document(&self, text: &str) -> bool {
        self.delimiters.iter().any(|delimiter| *delimiter == format!("{}{text}", self.word))
    }

    pub fn is_one_command(&self) -> bool {
        !self.compound && self.recent[1] != '&'
    }

    fn step(&mut self, c: char) {
        if self.read_delimiter(c) {
            return;
        }
        let previous = self.recent[1];
        let is_name = c.is_ascii_alphanumeric() || c == '_';
        self.in_variable_name = is_name && (self.in_variable_name || previous == '$');
        let special = if std::mem::take(&mut self.escaping) {
            if c != '\n' {
                self.word.push('\\');
            }
            false
        } else {
            self.dispatch(c, previous)
        };
        // `$$` is complete, and leaves no `$` open.
        self.recent = [previous, if special && (previous, c) != ('$', '$') { c } else { '\0' }];
    }

    /// Returns whether `c` may combine with the next character.
    fn dispatch(&mut self, c: char, previous: char) -> bool {
        let top = self.open.last().copied();
        self.compound |= top.is_none() && self.line_ended && !is_blank(c) && c != '#';
        match (top, c) {
            (Some(Open::HereDocument), _) => {
                self.here_document(c);
                return false;
            }
            (Some(Open::Comment), '\n') => {
                self.open.pop();
                self.unquoted(c, previous);
            }
            (Some(Open::Single | Open::Escapes), '\'')
            | (Some(Open::Double), '"')
            | (Some(Open::Backticks), '`')
            | (Some(Open::Expansion), '}')
            | (Some(Open::OldArithmetic), ']') => {
                self.open.pop();
            }
            (Some(Open::Single | Open::Comment), _) => return false,
            (_, '\\') => self.escaping = true,
            (Some(Open::Escapes | Open::Backticks), _) => return false,
            (_, '`') => self.enter(Open::Backticks),
            (_, '(') if previous == '$' => {
                self.open.push(Open::Substitution);
                self.word.clear();
            }
            (_, '{') if previous == '$' => self.enter(Open::Expansion),
            (_, '[') if previous == '$' => self.enter(Open::OldArithmetic),
            (Some(Open::Double), _) => return c == '$',
            (_, '"') => self.enter(Open::Double),
            (Some(Open::Expansion), '\'') if self.open.contains(&Open::Double) => {}
            (_, '\'') => self.enter(if previous == '$' { Open::Escapes } else { Open::Single }),
            (Some(Open::Expansion | Open::OldArithmetic), _) => {}
            _ => self.unquoted(c, previous),
        }
        true
    }

    fn enter(&mut self, open: Open) {
        self.word.push('"');
        self.open.push(open);
    }

    fn unquoted(&mut self, c: char, previous: char) {
        let arithmetic = self.open.contains(&Open::Arithmetic);
        if self.open.is_empty() {
            let redirects = previous == '>' || previous == '<';
            let backgrounds = previous == '&' && c != '>' && !matches!(self.recent[0], '>' | '<');
            let separates = c == ';' || (matches!(c, '|' | '(') && !redirects);
            self.compound |= separates || backgrounds;
            self.line_ended |= c == '\n';
        }
        if !ends_word(c) {
            if c == '#' && self.word.is_empty() && !arithmetic {
                self.open.push(Open::Comment);
            } else {
                self.word.push(c);
            }
            return;
        }
        self.lost |= self.word == "case" && self.open.contains(&Open::Substitution);
        self.word.clear();
        match c {
            '(' if previous == '(' => self.open.push(Open::Arithmetic),
            '(' if matches!(previous, '<' | '>') => self.open.push(Open::Substitution),
            '(' => self.open.push(Open::Parenthesis),
            ')' if self.open.pop() == Some(Open::Substitution) => self.word.push('"'),
            '<' if previous == '<' && !arithmetic => self.reading_delimiter = Some(String::new()),
            '\n' if !self.delimiters.is_empty() => self.open.push(Open::HereDocument),
            _ => {}
        }
    }

    /// Takes the characters of the word after `<<`.
    fn read_delimiter(&mut self, c: char) -> bool {
        let Some(delimiter) = &mut self.reading_delimiter else { return false };
        match c {
            '<' if delimiter.is_empty() => {
                self.reading_delimiter = None;
                self.recent = ['\0'; 2];
            }
            '-' | ' ' | '\t' if delimiter.is_empty() => {}
            '\'' | '"' | '\\' => {}
            _ if ends_word(c) => {
                self.delimiters.extend(self.reading_delimiter.take());
                self.recent = ['\0'; 2];
                return false;
            }
            _ => delimiter.push(c),
        }
        true
    }

    fn here_document(&mut self, c: char) {
        if c != '\n' {
            self.word.push(c);
            return;
        }
        if self.delimiters.first().is_some_and(|delimiter| delimiter == self.word.trim_start_matches('\t')) {
            self.delimiters.remove(0);
        }
        if self.delimiters.is_empty() {
            self.open.pop();
        }
        self.word.clear();
    }
}
