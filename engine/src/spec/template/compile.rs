//! Handing a text to Handlebars' parser, which has no limits of its own, and whose time grows with the number of
//! tags times the length of the text.

use handlebars::Template;

use crate::error::{Error, Result};

const MAX_NESTED: usize = 32;
const MAX_ELSE_IFS: usize = 200;
/// Tags times bytes in a block that must be parsed whole. This takes a few seconds.
const MAX_WORK: usize = 1_000_000_000;
const PIECE_BYTES: usize = 1000;

pub(super) fn compile(text: &str) -> Result<Template> {
    refuse_depth(text)?;
    in_pieces(text, PIECE_BYTES)
}

/// A piece that Handlebars takes ends outside every block and tag. One that it refuses is tried at twice the length.
pub(super) fn in_pieces(mut text: &str, piece_bytes: usize) -> Result<Template> {
    // A line that holds only a block's tag or a comment is dropped, so such a text is cut only between lines.
    let keeps_lines = tags(text).any(|tag| tag.starts_with(['#', '^', '!']) || tag.starts_with("{{"));
    // Handlebars carries the effect of a tilde past a comment, however far away.
    let is_tied = text.contains("~}}") && tags(text).any(|tag| tag.starts_with('!'));
    let piece_bytes = if is_tied { text.len() } else { piece_bytes };
    let (mut whole, mut least) = (Template::new(), piece_bytes);
    while !text.is_empty() {
        let (piece, rest) = text.split_at(next_cut(text, least, keeps_lines));
        if tags(piece).count().saturating_mul(piece.len()) > MAX_WORK {
            return Err(Error::input(
                "a block is too long or is never closed: its placeholders times its bytes are over 1,000,000,000, \
                 which is the limit",
            )
            .help("close the block and open it again every thousand lines"));
        }
        match Template::compile(piece) {
            Ok(mut compiled) => {
                whole.elements.append(&mut compiled.elements);
                (text, least) = (rest, piece_bytes);
            }
            Err(_) if !rest.is_empty() => least = piece.len() * 2,
            Err(cause) => {
                let reason = cause.reason().to_string();
                return Err(Error::input(format!(
                    "malformed placeholder: {}",
                    reason.lines().next().unwrap_or_default()
                ))
                .help(r"a placeholder is {{name}}; write \{{ for two literal braces"));
            }
        }
    }
    Ok(whole)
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

/// Each level is a level of recursion in the parser.
fn refuse_depth(text: &str) -> Result<()> {
    let refuse = |what: String| Err(Error::input(format!("{what}, which is the limit")));
    // For each open block, how many `else if` it has had.
    let mut open: Vec<usize> = Vec::new();
    for tag in tags(text) {
        let is_chained =
            tag.strip_prefix("else ").is_some_and(|rest| !rest.trim_matches([' ', '~']).is_empty());
        match (tag.chars().next(), open.last_mut()) {
            (Some('#'), _) => open.push(0),
            (Some('/'), _) => drop(open.pop()),
            (_, Some(chained)) if is_chained => *chained += 1,
            _ => {}
        }
        let brackets = tag.bytes().scan(0usize, |depth, byte| {
            *depth = (*depth + usize::from(matches!(byte, b'(' | b'[')))
                .saturating_sub(usize::from(matches!(byte, b')' | b']')));
            Some(*depth)
        });
        if open.len() > MAX_NESTED {
            return refuse(format!("blocks are nested more than {MAX_NESTED} deep"));
        } else if open.iter().sum::<usize>() > MAX_ELSE_IFS {
            return refuse(format!("a block has more than {MAX_ELSE_IFS} `else if`"));
        } else if !tag.starts_with('!') && brackets.max() > Some(MAX_NESTED) {
            return refuse(format!("brackets are nested more than {MAX_NESTED} deep"));
        }
    }
    Ok(())
}
