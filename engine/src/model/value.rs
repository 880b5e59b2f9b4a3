//! The value of a parameter or label, typed as the spec wrote it.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// Parameters by name, in the order of the spec.
pub type Params = IndexMap<Arc<str>, Value>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    /// A variable that is removed from the environment: neither empty nor the word "None".
    Unset,
    Bool(bool),
    Int(i64),
    /// The number is always finite.
    Float(f64),
    Text(Arc<str>),
    /// One value of several words.
    List(Arc<[Value]>),
}

impl Value {
    pub fn text(text: impl AsRef<str>) -> Self {
        Self::Text(text.as_ref().into())
    }

    /// A label read from a program's output: whole numbers are integers, but `007` stays text.
    pub fn label(text: &str) -> Self {
        match text.parse::<i64>() {
            Ok(number) if number.to_string() == text => Self::Int(number),
            _ => Self::text(text),
        }
    }

    pub fn as_number(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }

    /// The value with its type visible, so that `1`, `"1"` and `[1]` differ.
    pub fn literal(&self) -> String {
        match self {
            Self::Unset => "none".to_owned(),
            other => serde_json::to_string(other).unwrap_or_default(),
        }
    }

    /// The value for people to read in a table or a message.
    pub fn shown(&self) -> String {
        match self {
            Self::Unset => "(unset)".to_owned(),
            Self::Text(text) if text.is_empty() => "\"\"".to_owned(),
            other => other.to_string(),
        }
    }
}

/// The text that a program receives.
impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unset => Ok(()),
            Self::Bool(flag) => write!(out, "{flag}"),
            Self::Int(number) => write!(out, "{number}"),
            Self::Float(number) => write!(out, "{number:?}"),
            Self::Text(text) => out.write_str(text),
            Self::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    write!(out, "{}{item}", if index == 0 { "" } else { " " })?;
                }
                Ok(())
            }
        }
    }
}

/// `name=value` pairs on one line, for messages.
pub fn describe<'a>(params: impl IntoIterator<Item = (&'a Arc<str>, &'a Value)>) -> String {
    let pairs = params.into_iter().map(|(name, value)| {
        let shown = value.shown();
        if shown.contains(|c: char| c.is_whitespace() || c.is_control()) {
            format!("{name}={shown:?}")
        } else {
            format!("{name}={shown}")
        }
    });
    pairs.collect::<Vec<_>>().join(" ")
}

/// Writes a value as TOML on one line.
pub fn toml(value: &serde_json::Value) -> String {
    match value {
        serde_json::Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(toml)).join(", ")),
        serde_json::Value::Object(entries) if entries.is_empty() => "{}".to_owned(),
        serde_json::Value::Object(entries) => {
            let pairs = entries.iter().map(|(key, value)| format!("{} = {}", toml_key(key), toml(value)));
            format!("{{ {} }}", Vec::from_iter(pairs).join(", "))
        }
        scalar => scalar.to_string(),
    }
}

pub fn toml_key(key: &str) -> String {
    let is_bare =
        !key.is_empty() && key.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
    if is_bare { key.to_owned() } else { serde_json::json!(key).to_string() }
}
