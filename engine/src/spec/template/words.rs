//! Lists of shell words with placeholders in them, such as `prefix` and `launcher_args`.

use super::Template;
use crate::error::Result;
use crate::model::value::Value;
use crate::shell;
use crate::spec::Scope;
use crate::spec::document::Node;

/// Either shell text, or an array with one word to each item.
#[derive(Clone, Debug)]
pub enum Words {
    Text(Template),
    Items(Vec<Template>),
}

impl Words {
    pub fn of(node: Option<&Node>) -> Result<Self> {
        match node {
            Some(node) if node.text().is_ok() => Template::of(node).map(Self::Text),
            _ => node
                .map(Node::items)
                .unwrap_or_default()
                .iter()
                .map(Template::of_scalar)
                .collect::<Result<_>>()
                .map(Self::Items),
        }
    }

    pub fn templates(&self) -> &[Template] {
        match self {
            Self::Text(text) => std::slice::from_ref(text),
            Self::Items(items) => items,
        }
    }

    pub fn shell(&self, scope: &dyn Scope) -> Result<String> {
        match self {
            Self::Items(items) => Ok(shell::words(each_word(items, scope)?)),
            Self::Text(template) => {
                let text = template.shell(scope)?.trim().to_owned();
                // A separator or comment in these words would swallow the program that follows them.
                match shell::is_words(&text) {
                    true => Ok(text),
                    false => Err(template
                        .place
                        .error("expected shell words, without `;`, `|`, `&`, `#` or a line break")),
                }
            }
        }
    }
}

/// Fills each template; one that is a lone array gives several words, and an unset one none.
pub fn each_word<'a>(
    templates: impl IntoIterator<Item = &'a Template>,
    scope: &dyn Scope,
) -> Result<Vec<String>> {
    let mut words = Vec::new();
    for template in templates {
        match template.value(scope)? {
            Value::List(items) => words.extend(items.iter().map(Value::to_string)),
            Value::Unset => {}
            other => words.push(other.to_string()),
        }
    }
    Ok(words)
}
