//! Hides passwords and tokens in all that others may read. This is the one place that says what a secret is.
//!
//! A secret is known by the text around it, as in `TOKEN=…` or `://me:…@`. A program may print it bare, so the values that
//! were found in this way in the environment and in specs are also hidden wherever else they stand.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use indexmap::IndexSet;
use regex::regex;
use sha2::{Digest, Sha256};

const HIDDEN: &str = "***";
/// A shorter value is hidden only beside its name, since it would also match ordinary text.
const MIN_REMEMBERED_BYTES: usize = 6;
/// Every text is searched for each remembered value.
const MAX_REMEMBERED: usize = 1000;

fn remembered() -> MutexGuard<'static, IndexSet<String>> {
    static VALUES: LazyLock<Mutex<IndexSet<String>>> = LazyLock::new(|| Mutex::new(in_environment()));
    VALUES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn in_environment() -> IndexSet<String> {
    let mut values = IndexSet::new();
    for (name, value) in std::env::vars_os() {
        add_variable(&name.to_string_lossy(), &value.to_string_lossy(), &mut values);
    }
    values
}

/// The digests, by length, of secrets that an earlier process had in its environment and this one has not.
fn of_earlier_logins() -> MutexGuard<'static, BTreeMap<usize, HashSet<String>>> {
    static DIGESTS: Mutex<BTreeMap<usize, HashSet<String>>> = Mutex::new(BTreeMap::new());
    DIGESTS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn digest(value: &str) -> String {
    hex::encode(Sha256::digest(value))
}

fn fingerprint(value: &str) -> String {
    format!("{} {}", value.len(), digest(value))
}

/// A line for each secret in the environment, by which a later login can know it without having it.
pub fn fingerprints() -> Vec<String> {
    in_environment().iter().map(|value| fingerprint(value)).collect()
}

pub fn remember_fingerprints(lines: &str) {
    let known = fingerprints();
    for line in lines.lines().filter(|line| known.iter().all(|own| own != line)) {
        if let Some((Ok(length), digest)) =
            line.split_once(' ').map(|(length, digest)| (length.parse(), digest))
        {
            of_earlier_logins().entry(length).or_default().insert(digest.to_owned());
        }
    }
}

/// Only what begins and ends at the edge of a word is tried, since each try takes a digest.
fn fingerprinted_in(text: &str) -> Vec<Range<usize>> {
    let is_edge = |at: usize| {
        at == 0
            || !text
                .as_bytes()
                .get(at - 1..=at)
                .is_some_and(|pair| pair.iter().all(u8::is_ascii_alphanumeric))
    };
    let mut spans = Vec::new();
    for (length, digests) in of_earlier_logins().iter() {
        let places = (0..text.len()).map(|start| start..start + length);
        spans.extend(places.filter(|span| {
            is_edge(span.start)
                && is_edge(span.end)
                && text.get(span.clone()).is_some_and(|word| digests.contains(&digest(word)))
        }));
    }
    spans
}

fn add_variable(name: &str, value: &str, values: &mut IndexSet<String>) {
    if is_secret(name, value) { add(value, values) } else { add_all_in(value, values) }
}

fn add_all_in(text: &str, values: &mut IndexSet<String>) {
    named_in(text).into_iter().for_each(|span| add(&text[span], values));
}

/// Output is cut and indented by lines, so each line of a value counts by itself.
fn add(value: &str, values: &mut IndexSet<String>) {
    for line in value.lines().map(str::trim) {
        if line.len() >= MIN_REMEMBERED_BYTES && values.len() < MAX_REMEMBERED && !values.contains(line) {
            values.insert(line.to_owned());
        }
    }
}

/// From now on, the secrets in this text are hidden wherever they stand.
pub fn remember(text: &str) {
    add_all_in(text, &mut remembered());
}

pub fn remember_variable(name: &str, value: &str) {
    add_variable(name, value, &mut remembered());
}

/// Studies have parameters such as `tokens`, `pass` and `sort_key`, whose values are the answer and must stay.
fn is_secret(name: &str, value: &str) -> bool {
    let is_password = regex!(r"(?i-u)passw(or)?d|passphrase").is_match(name);
    let is_sure = regex!(
        r"(?-u)(?i:secret|(token|jwt|credentials?|authorization|(api|access|private|licen[sc]e|auth|jwt)[_-]?key(_id)?)$)|(^|_)TOKEN_|[a-z]Pass$|(^|_)(KEY|PASS|AUTH)$|_(PWD|PAT)$"
    );
    let is_possible = regex!(r"(?i-u)pass|token|key|credential|auth");
    let is_random =
        || value.len() >= 12 && value.contains(char::is_numeric) && value.contains(char::is_alphabetic);
    // These say where a secret is, or are the job script's own.
    let is_exempt = regex!(r"(?i-u)^sr_|[_-](file|path|dir|sock)$").is_match(name)
        || value.starts_with(['$', '{', '`', '('])
        || !value.contains(char::is_alphanumeric)
        || ["true", "false"].contains(&value);
    let is_figure = regex!(r"^[-+]?[0-9][0-9.]*(e[-+]?[0-9]+)?[a-zA-Z%/]{0,3}[,.:]?$").is_match(value)
        && (value.len() < 12 || value.contains('.'));
    !is_exempt
        && (is_password
            || !is_figure && (is_sure.is_match(name) || is_possible.is_match(name) && is_random()))
}

/// The values that stand behind a secret's name: in an assignment, as an option, in a header, in YAML, JSON or XML,
/// or as a URL's password.
fn named_in(text: &str) -> Vec<Range<usize>> {
    let names = regex!(
        r#"(?-u)(--[\w-]+)[ \t]+|(?m:^|\\n|["'|])[ \t-]*([\w-]+):[ \t]+(?:(?:Bearer|Basic|token) )?|<([\w-]+)>|([\w-]+)(?:["']?[ \t]*=|(?:\\?"|')[ \t]*:)[ \t]*|((?i:authorization|[\w-]+-(?:token|key))):[ \t]*(?:(?:Bearer|Basic|token) )?"#
    );
    let value = regex!(
        r#"^(?s:'{3}(.*?)'{3}|"{3}(.*?)"{3})|^(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|\\"(.*?)\\"|([^\s"'\\;&|<>`)\[]+))"#
    );
    let mut spans = Vec::new();
    for found in names.captures_iter(text) {
        let Some(name) = found.iter().skip(1).flatten().next() else { continue };
        // Most names are no secret's, whatever their value.
        if !is_secret(name.as_str(), "a-random-value-1") {
            continue;
        }
        let mut start = found.get_match().end();
        let is_array = text[start..].starts_with('[');
        loop {
            if is_array {
                start = text.len() - text[start..].trim_start_matches(['[', ',', ' ', '\t', '\n']).len();
            }
            let Some(parts) = value.captures(&text[start..]) else { break };
            let Some(inner) = parts.iter().skip(1).flatten().next() else { break };
            let is_bare = inner.start() == 0;
            if is_bare && (is_array || inner.as_str().starts_with(['-', '='])) {
                break;
            }
            if is_secret(name.as_str(), inner.as_str()) {
                spans.push(start + inner.start()..start + inner.end());
            }
            start += parts.get_match().end();
            if !is_array {
                break;
            }
        }
    }
    let passwords = regex!(
        r#"://[^/\s:"]*:([^/\s"${][^/\s"]*)@|://([^/\s:"${]{20,})@|(?-u:\b)curl .*?(?:-u|--user) ["']?[^\s:]+:([^\s"'${][^\s"']*)"#
    );
    spans.extend(
        passwords
            .captures_iter(text)
            .filter_map(|found| Some(found.iter().skip(1).flatten().next()?.range())),
    );
    spans
}

/// Where the text has secrets, in order and without overlap. A URL's user and its query count too.
fn spans_in(text: &str) -> Vec<Range<usize>> {
    let mut spans = named_in(text);
    for part in [regex!(r#"://([^/\s"]+)@"#), regex!(r#"://[^\s?"']*\?([^\s"'\\`]+)"#)] {
        spans.extend(part.captures_iter(text).filter_map(|found| Some(found.get(1)?.range())));
    }
    spans.extend(fingerprinted_in(text));
    for value in remembered().iter() {
        spans.extend(text.match_indices(value).map(|(start, _)| start..start + value.len()));
    }
    // A value may be part of a text that has been through here before.
    spans.retain(|span| !text[span.clone()].starts_with(HIDDEN));
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, last| {
        let overlaps = next.start <= last.end;
        if overlaps {
            last.end = last.end.max(next.end);
        }
        overlaps
    });
    spans
}

fn replace(text: &str, mut with: impl FnMut(&str) -> String) -> Cow<'_, str> {
    let mut hidden = String::new();
    let mut end = 0;
    for span in spans_in(text) {
        hidden += &text[end..span.start];
        end = span.end;
        hidden += &with(&text[span]);
    }
    if end == 0 { text.into() } else { (hidden + &text[end..]).into() }
}

/// The text is borrowed if it has no secret.
pub fn hide(text: &str) -> Cow<'_, str> {
    replace(text, |_| HIDDEN.to_owned())
}

/// Gives each secret a tag, so that texts which differ only in a secret still differ, and equal ones stay equal. The tag is
/// the same in every output, and too short to confirm a guess. Where two secrets have one tag, the later gets a number too.
pub fn hide_tagged(text: &str) -> Cow<'_, str> {
    static BY_TAG: Mutex<BTreeMap<String, IndexSet<String>>> = Mutex::new(BTreeMap::new());
    replace(text, |secret| {
        let tag = format!("{HIDDEN}{:.3}", digest(secret));
        let mut by_tag = BY_TAG.lock().unwrap_or_else(PoisonError::into_inner);
        match by_tag.entry(tag.clone()).or_default().insert_full(secret.to_owned()) {
            (0, _) => tag,
            (index, _) => format!("{tag}-{index}"),
        }
    })
}

/// Leaves every other byte where it is, for text that an error points into.
pub fn hide_in_place(text: &str) -> Cow<'_, str> {
    replace(text, |secret| secret.bytes().map(|byte| if byte == b'\n' { '\n' } else { '*' }).collect())
}

pub fn hide_variable<'a>(name: &str, value: &'a str) -> Cow<'a, str> {
    if is_secret(name, value) { HIDDEN.into() } else { hide(value) }
}

/// Also hides what follows any `NAME=` in one word, as in `--export=ALL,LICENSE=…`, and all of a secret that has spaces.
pub fn hide_values(word: &str) -> String {
    let value =
        regex!(r"(?s)((?:^|[,= ])[A-Za-z_]\w*=|(?i:^-[\w-]*(?:pass|token|secret|key|jwt|auth)[\w-]*=)).*");
    hide(&value.replace_all(word, "$1***")).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_known_by_what_stands_around_it() {
        for (text, hidden) in [
            ("get https://me:pw@host/a.tgz?sig=1 now", "get https://***@host/a.tgz?*** now"),
            ("StoragePass  = pw\nMaxArraySize = 9", "StoragePass  = ***\nMaxArraySize = 9"),
            (r#"env = { HF_TOKEN = "a \" b", N = "c" }"#, r#"env = { HF_TOKEN = "***", N = "c" }"#),
            ("\"env.API_KEY\" = [\n  'a',\n  'b'] # 'c'", "\"env.API_KEY\" = [\n  '***',\n  '***'] # 'c'"),
            ("private_key = '''a\nb'''\nn = 1", "private_key = '''***'''\nn = 1"),
            (
                r#"c = "a --password 1234 --token=\"b c\"; X_SECRET=d; e""#,
                r#"c = "a --password *** --token=\"***\"; X_SECRET=***; e""#,
            ),
            ("curl -H 'Authorization: Bearer abc' -u me:pw", "curl -H 'Authorization: Bearer ***' -u me:***"),
            ("a: 1\n  password: pw\nb = \"api_key: k\\n\"", "a: 1\n  password: ***\nb = \"api_key: ***\\n\""),
            ("{'token': 'abc'} <password>pw</password>", "{'token': '***'} <password>***</password>"),
            (r#"{"token": "abc", "my_key": "9f8e7d6c5b4a3210"}"#, r#"{"token": "***", "my_key": "***"}"#),
        ] {
            assert_eq!(hide(text), hidden);
            assert_eq!(hide(hidden), hidden);
        }
        assert_eq!(hide_in_place("TOKEN='é' x"), "TOKEN='**' x");
        assert_eq!(hide_values("--export=ALL,LICENSE=a b"), "--export=ALL,LICENSE=***");
        assert_eq!(hide_values("--api-key=a b"), "--api-key=***");
        assert_eq!(hide_values("--dependency=afterany:7"), "--dependency=afterany:7");
    }

    #[test]
    fn what_only_looks_like_one_stays() {
        for text in [
            "tokens=512 passes=3 pass=inline sort_key=name keys=1000000000000000 author=me",
            "ms_per_token=0.123456789012 time_per_token = { regex = 'x' } matrix.token = [1, 2]",
            "TOKEN=$(<file) --token {{token}} TOKEN_FILE=/home/me/t use_token = true --ask-password --now",
            "error: unexpected token: foo, at https://host/a@b",
        ] {
            assert_eq!(hide(text), text);
        }
    }

    #[test]
    fn a_remembered_secret_is_hidden_where_it_stands_bare() {
        remember(
            "env.X_TOKEN = 'first-made-up'\nurl = 'ftp://me:second-made-up@host'\nname = 'third-made-up'",
        );
        assert_eq!(hide("(first-made-up, second-made-up, third-made-up)"), "(***, ***, third-made-up)");
        let [first, again, second] = ["first-made-up", "first-made-up", "second-made-up"].map(hide_tagged);
        assert!(first == again && first != second && first.starts_with("***"));
    }
}
