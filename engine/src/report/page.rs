//! The Handlebars templates, and the ways in which users' text gets into them.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use handlebars::{Context, Handlebars};
use regex::regex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::analysis::{labels, words};

const STYLE: &str = include_str!("../../../templates/report/style.css");
const SCRIPT: &str = concat!(
    include_str!("../../../templates/report/page.js"),
    include_str!("../../../templates/report/tables.js"),
    include_str!("../../../templates/report/tips.js"),
);

macro_rules! templates {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../templates/report/", $name, ".html.hbs")))),*] };
}

static ENGINE: LazyLock<Result<Handlebars<'static>, String>> = LazyLock::new(|| {
    let mut engine = Handlebars::new();
    engine.set_strict_mode(true);
    engine.register_escape_fn(escape);
    for (name, text) in
        templates!["page", "figure", "table", "tree", "states", "runs", "failure", "record", "factors"]
    {
        engine.register_template_string(name, text).map_err(|cause| cause.to_string())?;
    }
    Ok(engine)
});

pub fn part(template: &str, data: &Value) -> Result<String, String> {
    ENGINE.as_ref()?.render(template, data).map_err(|cause| cause.to_string())
}

pub fn whole(mut data: Value) -> Result<String, String> {
    data["style"] = json!(STYLE);
    data["script"] = json!(SCRIPT);
    // The browser then runs this script and no other.
    data["script_digest"] = json!(STANDARD.encode(Sha256::digest(SCRIPT)));
    // Unlike `part`, this makes no copy of the data, which is as large as the page.
    ENGINE.as_ref()?.render_with_context("page", &Context::from(data)).map_err(|cause| cause.to_string())
}

pub fn escape(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '&' => safe.push_str("&amp;"),
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '"' => safe.push_str("&quot;"),
            '\'' => safe.push_str("&#39;"),
            '\n' | '\t' => safe.push(letter),
            // XML has no place for these, and a downloaded chart is XML.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => safe.push(char::REPLACEMENT_CHARACTER),
            _ => safe.push(letter),
        }
    }
    safe
}

/// Puts a text on one line, and cuts it after `most` letters.
pub fn line(text: &str, most: usize) -> String {
    let kept = text.char_indices().nth(most).map(|(end, _)| format!("{}…", &text[..end]));
    words::printable(kept.as_deref().unwrap_or(text)).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// Does the same for texts that must be told apart, and so keeps the parts in which they differ.
pub fn lines(texts: impl Iterator<Item = String>, most: usize) -> Vec<String> {
    labels::within(texts.map(|text| line(&text, usize::MAX)).collect(), most)
}

/// The start of a long text, which then says that it was cut.
pub fn head(text: &str, most: usize) -> String {
    let end = text.floor_char_boundary(most);
    if end == text.len() {
        text.to_owned()
    } else {
        format!("{}\n[{} more bytes left out]", &text[..end], text.len() - end)
    }
}

/// Turns a sentence into HTML, in which backticks mark code. A user's value comes after `=` or within double quotes,
/// and so keeps its own.
pub fn sentence(text: &str) -> String {
    let text = line(text, 1500);
    let mut html = String::new();
    let mut done = 0;
    let spans = regex!(r#""(?:[^"\\]|\\.)*"|(?:^|[ (])`([^`]+)`"#).captures_iter(&text);
    for code in spans.filter_map(|span| span.get(1)) {
        html += &format!("{}<code>{}</code>", escape(&text[done..code.start() - 1]), escape(code.as_str()));
        done = code.end() + 1;
    }
    html + &escape(&text[done..])
}

#[test]
fn backticks_mark_code_except_in_a_users_value() {
    assert_eq!(
        sentence("Add `probes = [\"<x>\"]` (`-g`)."),
        "Add <code>probes = [&quot;&lt;x&gt;&quot;]</code> (<code>-g</code>)."
    );
    assert_eq!(sentence("Use a=`id` b=\"echo `id`\"."), "Use a=`id` b=&quot;echo `id`&quot;.");
}
