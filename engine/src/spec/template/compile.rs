//! Handing a text to Handlebars' parser, which has no limits of its own, and whose time grows with the number of
//! tags times the length of the text.

use handlebars::{Template, TemplateError, TemplateErrorReason};

use crate::error::{Error, Place, Result};

const MAX_NESTED: usize = 32;
const MAX_ELSE_IFS: usize = 200;
/// Tags times bytes in a block that must be parsed whole. This takes a few seconds.
const MAX_WORK: usize = 1_000_000_000;
const PIECE_BYTES: usize = 1000;

pub(super) fn compile(text: &str, place: &Place) -> Result<Template> {
    // Only where the text stands in its file as it is can a place in it be shown.
    let at = |offset: usize| match place.text().find(text) {
        Some(start) => {
            let start = place.span.start + start + offset;
            Place {
                file: place.file.clone(),
                span: start..start + text[offset..].chars().next().map_or(0, char::len_utf8),
            }
        }
        None => place.clone(),
    };
    let unclosed = refuse_depth(text).map_err(|error| error.at(place))?;
    in_pieces(text, PIECE_BYTES).map_err(|(offset, error)| match unclosed {
        Some(offset) => at(offset)
            .error("this block is never closed")
            .help("end it with a tag such as {{/if}} or {{/each}}"),
        None => error.at(&at(offset)),
    })
}

/// A piece that Handlebars takes ends outside every block and tag. One that it refuses is tried at twice the length.
/// An error comes with its offset in the text.
pub(super) fn in_pieces(mut text: &str, piece_bytes: usize) -> Result<Template, (usize, Error)> {
    let (length, mut first_fault) = (text.len(), None);
    // A line that holds only a block's tag or a comment is dropped, so such a text is cut only between lines.
    let keeps_lines = tags(text).any(|tag| tag.starts_with(['#', '^', '!']) || tag.starts_with("{{"));
    // Handlebars carries the effect of a tilde past a comment, however far away.
    let is_tied = text.contains("~}}") && tags(text).any(|tag| tag.starts_with('!'));
    let piece_bytes = if is_tied { text.len() } else { piece_bytes };
    let (mut whole, mut least) = (Template::new(), piece_bytes);
    while !text.is_empty() {
        let (piece, rest) = text.split_at(next_cut(text, least, keeps_lines));
        let start = length - text.len();
        if tags(piece).count().saturating_mul(piece.len()) > MAX_WORK {
            let error = Error::input(
                "a block is too long: its placeholders times its bytes are over 1,000,000,000, which is the limit",
            );
            return Err(first_fault
                .unwrap_or((start, error.help("close the block and open it again every thousand lines"))));
        }
        match Template::compile(piece) {
            Ok(mut compiled) => {
                whole.elements.append(&mut compiled.elements);
                (text, least, first_fault) = (rest, piece_bytes, None);
            }
            Err(cause) => {
                let (offset, error) = malformed(&cause, piece);
                if rest.is_empty() {
                    return Err((start + offset, error));
                }
                // A piece that was cut inside a block fails only at its end.
                first_fault = (offset < piece.len() / 2).then_some((start + offset, error));
                least = piece.len() * 2;
            }
        }
    }
    Ok(whole)
}

fn malformed(cause: &TemplateError, text: &str) -> (usize, Error) {
    let (line, column) = cause.pos().unwrap_or((1, 1));
    let line_start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    let columns = text[line_start..].chars().take(column.saturating_sub(1));
    let message = match cause.reason() {
        // What the parser says here is a list of its grammar's rules.
        TemplateErrorReason::InvalidSyntax(_) => "malformed placeholder".to_owned(),
        other => format!("malformed placeholder: {other}"),
    };
    let error = Error::input(message).help(r"a placeholder is {{name}}; write \{{ for two literal braces");
    (line_start + columns.map(char::len_utf8).sum::<usize>(), error)
}

/// The first place from `least` on where a cut does not change what the text means.
fn next_cut(text: &str, least: usize, keeps_lines: bool) -> usize {
    let is_break = |byte: u8| byte == b'\n' || (!keeps_lines && matches!(byte, b' ' | b',' | b'\t'));
    let mut from = least.max(1);
    while let Some(cut) = (from..text.len()).find(|at| is_break(text.as_bytes()[at - 1])) {
        let (before, after) = (text[..cut].trim_end(), text[cut..].trim_start());
        // Half of a long comment can be a whole short one.
        let is_in_comment = before.rfind("!--").is_some_and(|start| {
            before[..start].trim_end_matches('~').ends_with("{{") && !before[start..].contains("--}}")
        });
        if is_in_comment {
            from = text[cut..].find("--}}").map_or(text.len(), |end| cut + end + 1);
        } else if before.trim_end_matches('}').ends_with('~')
            || after.trim_start_matches('{').starts_with('~')
        {
            // A tilde takes away the white space beside its tag.
            from = text.len() - after.len() + 1;
        } else {
            return cut;
        }
    }
    text.len()
}

/// What follows each pair of opening braces, up to the closing pair.
fn tags(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices("{{").map(|(at, _)| {
        let tag = text[at + 2..].trim_start_matches('~').trim_start();
        let length = tag.bytes().skip(2).position(|byte| byte == b'{').map_or(tag.len(), |next| next + 2);
        tag[..length].split("}}").next().unwrap_or_default()
    })
}

/// Each level is a level of recursion in the parser. Returns the offset of a block that seems never to be closed.
fn refuse_depth(text: &str) -> Result<Option<usize>> {
    let refuse = |what: String| Err(Error::input(format!("{what}, which is the limit")));
    // For each open block, its offset and how many `else if` it has had.
    let mut open: Vec<(usize, usize)> = Vec::new();
    for ((offset, _), tag) in text.match_indices("{{").zip(tags(text)) {
        let is_chained =
            tag.strip_prefix("else ").is_some_and(|rest| !rest.trim_matches([' ', '~']).is_empty());
        match (tag.chars().next(), open.last_mut()) {
            (Some('#'), _) => open.push((offset, 0)),
            (Some('/'), _) => drop(open.pop()),
            (_, Some((_, chained))) if is_chained => *chained += 1,
            _ => {}
        }
        let brackets = tag.bytes().scan(0usize, |depth, byte| {
            *depth = (*depth + usize::from(matches!(byte, b'(' | b'[')))
                .saturating_sub(usize::from(matches!(byte, b')' | b']')));
            Some(*depth)
        });
        if open.len() > MAX_NESTED {
            return refuse(format!("blocks are nested more than {MAX_NESTED} deep"));
        } else if open.iter().map(|block| block.1).sum::<usize>() > MAX_ELSE_IFS {
            return refuse(format!("a block has more than {MAX_ELSE_IFS} `else if`"));
        } else if !tag.starts_with('!') && brackets.max() > Some(MAX_NESTED) {
            return refuse(format!("brackets are nested more than {MAX_NESTED} deep"));
        }
    }
    Ok(open.last().map(|block| block.0))
}
