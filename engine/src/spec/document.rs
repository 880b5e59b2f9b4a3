//! A TOML file as a tree in which every key and value knows its place, so that errors can point at it.

use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::keys::Key;
use crate::error::{Error, Place, Result, SourceFile};
use crate::model::value::Value;

#[derive(Clone, Debug)]
pub struct Node {
    pub place: Place,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Scalar(Value),
    Array(Vec<Node>),
    Table(Table),
}

#[derive(Clone, Debug)]
pub struct Table {
    pub place: Place,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub place: Place,
    pub node: Node,
}

pub fn parse(file: &Arc<SourceFile>) -> Result<Table> {
    crate::secrets::remember(&file.text);
    let root = DeTable::parse(&file.text).map_err(|cause| {
        let place = Place { file: file.clone(), span: cause.span().unwrap_or(0..0) };
        let line_start =
            file.text.get(..place.span.start).and_then(|text| text.rfind('\n')).map_or(0, |at| at + 1);
        let line = file.text[line_start..].lines().next().unwrap_or_default();
        let error = place.error(format!("this is not valid TOML: {}", cause.message().trim()));
        if line.contains(['“', '”', '‘', '’']) {
            error.help("replace the typographic quotes with plain ones")
        } else if cause.message().contains("escape") {
            error.help("write text with backslashes, such as a regex, in 'single quotes'")
        } else {
            error
        }
    })?;
    table(root.get_ref(), Place { file: file.clone(), span: 0..0 })
}

fn table(source: &DeTable<'_>, place: Place) -> Result<Table> {
    let mut entries = Vec::new();
    for (key, value) in source {
        let key_place = Place { file: place.file.clone(), span: key.span() };
        entries.push(Entry {
            name: key.get_ref().to_string(),
            node: node(value, &place.file)?,
            place: key_place,
        });
    }
    entries.sort_by_key(|entry| entry.place.span.start);
    Ok(Table { place, entries })
}

fn node(source: &Spanned<DeValue<'_>>, file: &Arc<SourceFile>) -> Result<Node> {
    let place = Place { file: file.clone(), span: source.span() };
    let content = match source.get_ref() {
        DeValue::String(text) if text.contains('\0') => {
            return Err(place.error("text cannot hold a NUL character"));
        }
        DeValue::String(text) => Content::Scalar(Value::text(text)),
        DeValue::Boolean(flag) => Content::Scalar(Value::Bool(*flag)),
        DeValue::Integer(number) => match i64::from_str_radix(number.as_str(), number.radix()) {
            Ok(number) => Content::Scalar(Value::Int(number)),
            Err(_) => return Err(place.error("this number is too large").help("put it in quotes")),
        },
        DeValue::Float(number) => match number.as_str().parse::<f64>() {
            Ok(number) if number.is_finite() => Content::Scalar(Value::Float(number)),
            _ => return Err(place.error("this number is not finite").help("put it in quotes")),
        },
        DeValue::Datetime(_) => {
            let written = file.text.get(place.span.clone()).unwrap_or_default();
            Content::Scalar(Value::text(written))
        }
        DeValue::Array(items) => {
            Content::Array(items.iter().map(|item| node(item, file)).collect::<Result<_>>()?)
        }
        DeValue::Table(inner) => Content::Table(table(inner, place.clone())?),
    };
    Ok(Node { place, content })
}

impl Node {
    pub fn expected(&self, wanted: &str) -> Error {
        let found = match &self.content {
            Content::Scalar(Value::Text(_)) => "text".to_owned(),
            Content::Scalar(other) => format!("`{other}`"),
            Content::Array(_) => "an array".to_owned(),
            Content::Table(_) => "a table".to_owned(),
        };
        self.place.error(format!("expected {wanted}, found {found}"))
    }

    pub fn text(&self) -> Result<&str> {
        match &self.content {
            Content::Scalar(Value::Text(text)) => Ok(text),
            _ => Err(self.expected("text in quotes")),
        }
    }

    pub fn string(&self) -> Result<String> {
        self.text().map(str::to_owned)
    }

    pub fn flag(&self) -> Result<bool> {
        match self.content {
            Content::Scalar(Value::Bool(flag)) => Ok(flag),
            _ => Err(self.expected("true or false")),
        }
    }

    pub fn count(&self, least: u32) -> Result<u32> {
        let number = match self.content {
            Content::Scalar(Value::Int(number)) => u32::try_from(number).ok(),
            _ => None,
        };
        number
            .filter(|number| *number >= least)
            .ok_or_else(|| self.expected(&format!("a whole number from {least} up")))
    }

    pub fn table(&self) -> Result<&Table> {
        match &self.content {
            Content::Table(table) => Ok(table),
            _ => Err(self.expected("a table")),
        }
    }

    /// An array's items; anything else counts as an array of one.
    pub fn items(&self) -> &[Node] {
        match &self.content {
            Content::Array(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn scalar(&self) -> Result<Value> {
        match &self.content {
            Content::Scalar(value) => Ok(value.clone()),
            _ => Err(self.expected("text, a number, true or false")),
        }
    }

    /// A scalar, or an array of them as one value of several words.
    pub fn value(&self) -> Result<Value> {
        match &self.content {
            Content::Array(items) => Ok(Value::List(items.iter().map(Node::scalar).collect::<Result<_>>()?)),
            _ => self.scalar(),
        }
    }

    /// The content without its layout, for digests that comments and spacing must not change.
    pub fn json(&self) -> serde_json::Value {
        match &self.content {
            Content::Scalar(value) => serde_json::json!(value),
            Content::Array(items) => items.iter().map(Node::json).collect(),
            Content::Table(table) => table.json(),
        }
    }

    pub fn choice<T: Copy>(&self, what: &str, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        let found = choices.iter().find(|(name, _)| *name == text).map(|(_, choice)| *choice);
        found.ok_or_else(|| Error::unknown(what, text, choices.iter().map(|(name, _)| name)).at(&self.place))
    }
}

impl Table {
    pub fn empty(place: &Place) -> Self {
        Self { place: place.clone(), entries: Vec::new() }
    }

    /// Refuses every key that is not listed.
    pub fn only(&self, keys: &[Key]) -> Result<&Self> {
        self.only_named(&keys.iter().map(|key| key.name).collect::<Vec<_>>())
    }

    pub fn only_named(&self, names: &[&str]) -> Result<&Self> {
        match self.entries.iter().find(|entry| !names.contains(&entry.name.as_str())) {
            Some(entry) => Err(Error::unknown("key", &entry.name, names).at(&entry.place)),
            None => Ok(self),
        }
    }

    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name == name)
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.entry(name).map(|entry| &entry.node)
    }

    /// The node that these keys lead to, table by table.
    pub fn at(&self, keys: &[&str]) -> Option<&Node> {
        match keys {
            [first, rest @ ..] if !rest.is_empty() => self.get(first)?.table().ok()?.at(rest),
            _ => self.get(keys.first()?),
        }
    }

    pub fn take(&mut self, name: &str) -> Option<Entry> {
        Some(self.entries.remove(self.entries.iter().position(|entry| entry.name == name)?))
    }

    /// Removes what these keys lead to.
    pub fn take_at(&mut self, keys: &[&str]) -> Option<Entry> {
        let (first, rest) = keys.split_first()?;
        if rest.is_empty() {
            return self.take(first);
        }
        match &mut self.entries.iter_mut().find(|entry| entry.name == *first)?.node.content {
            Content::Table(inner) => inner.take_at(rest),
            _ => None,
        }
    }

    /// Sets a value as if it had been written at `place`.
    pub fn put(&mut self, keys: &[&str], content: Content, place: &Place) {
        let wrapped = keys.iter().rev().fold(content, |content, key| {
            let entry = Entry {
                name: (*key).to_owned(),
                place: place.clone(),
                node: Node { place: place.clone(), content },
            };
            Content::Table(Self { place: place.clone(), entries: vec![entry] })
        });
        if let Content::Table(upper) = wrapped {
            super::compose::lay_over(self, upper);
        }
    }

    pub fn json(&self) -> serde_json::Value {
        self.entries.iter().map(|entry| (entry.name.clone(), entry.node.json())).collect()
    }

    pub fn required(&self, name: &str, owner: &str) -> Result<&Node> {
        self.get(name).ok_or_else(|| self.place.error(format!("{owner} needs the key `{name}`")))
    }

    pub fn optional<'a, T>(
        &'a self,
        name: &str,
        read: impl FnOnce(&'a Node) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(name).map(read).transpose()
    }

    pub fn list<'a, T>(&'a self, name: &str, read: impl FnMut(&'a Node) -> Result<T>) -> Result<Vec<T>> {
        self.get(name).map(Node::items).unwrap_or_default().iter().map(read).collect()
    }

    /// The entries of the table under `name`, if there is one.
    pub fn section(&self, name: &str) -> Result<&[Entry]> {
        Ok(self.optional(name, Node::table)?.map(|table| table.entries.as_slice()).unwrap_or_default())
    }
}
