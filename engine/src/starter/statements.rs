//! A job script's body as a list of statements, so that each can be kept or left out whole.

use crate::readings::pattern;
use crate::shell::commands::commands;

pub struct Statement {
    /// A line with its continuations, or a whole loop, condition or here-document.
    pub text: String,
    pub is_block: bool,
}

impl Statement {
    pub fn first_word(&self) -> &str {
        self.text.split_whitespace().next().unwrap_or_default()
    }
}

/// The line up to its comment, and whether it ends inside quotes.
fn without_comment(line: &str) -> (&str, bool) {
    let mut quote = None;
    let mut previous = ' ';
    for (index, letter) in line.char_indices() {
        match (quote, letter) {
            _ if previous == '\\' && quote != Some('\'') => {}
            (None, '#') if previous.is_whitespace() => return (line[..index].trim_end(), false),
            (None, '"' | '\'') => quote = Some(letter),
            (Some(open), _) if open == letter => quote = None,
            _ => {}
        }
        previous = if previous == '\\' { '_' } else { letter };
    }
    (line.trim_end(), quote.is_some())
}

/// How many blocks a line opens, less those that it closes.
fn nesting(line: &str) -> isize {
    let first_words = commands(line).into_iter().flat_map(|command| {
        let words = Vec::from_iter(command.words.into_iter().flatten().map(|word| word.text().to_owned()));
        let brace = words.last().filter(|last| *last == "{" && words.len() > 1).cloned();
        words
            .into_iter()
            .find(|word| !["then", "do", "else"].contains(&word.as_str()))
            .into_iter()
            .chain(brace)
    });
    let step = |word: String| match word.as_str() {
        "if" | "for" | "while" | "until" | "case" | "{" => 1,
        "fi" | "done" | "esac" | "}" => -1,
        _ => 0,
    };
    first_words.map(step).sum()
}

pub fn statements(script: &str) -> Vec<Statement> {
    let mut all: Vec<Statement> = Vec::new();
    let mut depth = 0;
    let mut lines = script.lines();
    while let Some(first) = lines.next() {
        let mut text = first.to_owned();
        loop {
            let (code, is_quoted) = without_comment(&text);
            let goes_on = is_quoted || code.ends_with(['\\', '|']) || code.ends_with("&&");
            let next = if goes_on { lines.next() } else { None };
            text = match next {
                Some(next) if is_quoted => format!("{text}\n{next}"),
                Some(next) => format!("{} {}", code.trim_end_matches('\\').trim_end(), next.trim_start()),
                None => code.to_owned(),
            };
            if next.is_none() {
                break;
            }
        }
        let is_inside = depth > 0;
        depth = (depth + nesting(&text)).max(0);
        let end = pattern!(r#"(?:^|[^<])<<-?\s*['"\\]?([A-Za-z_]\w*)"#)
            .captures(&text)
            .map(|found| found[1].to_owned());
        for line in end.iter().flat_map(|end| {
            let mut document = Vec::from_iter(lines.by_ref().take_while(|line| line.trim() != end.as_str()));
            document.push(end);
            document
        }) {
            text += &format!("\n{line}");
        }
        match all.last_mut() {
            _ if text.trim().is_empty() => {}
            Some(block) if is_inside => block.text += &format!("\n{text}"),
            _ => {
                let is_block = depth > 0 || pattern!(r"^\s*(if|for|while|until|case)\b").is_match(&text);
                all.push(Statement { text: text.trim_start().to_owned(), is_block });
            }
        }
    }
    all
}
