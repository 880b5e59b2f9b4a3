//! Text with Handlebars placeholders, filled in as plain text or as shell code.

mod compile;
mod syntax;
#[cfg(test)]
mod tests;
mod words;

use std::borrow::Cow;
use std::sync::Arc;

use handlebars::{Handlebars, RenderErrorReason};
use serde_json::{Map, Value as Json};

use self::syntax::{Bounded, Survey, flat_part, marked, route_through_marker};
pub use self::words::{Words, each_word};
use super::Scope;
use super::document::Node;
use crate::error::{Error, Place, Result};
use crate::model::value::Value;
use crate::shell;

#[derive(Clone, Debug)]
pub struct Template {
    pub place: Place,
    /// The names that must exist.
    names: Vec<String>,
    form: Form,
}

#[derive(Clone, Debug)]
enum Form {
    /// Only text and names, which a million points can fill without the whole engine.
    Flat(Vec<Part>),
    Blocks {
        engine: Arc<Handlebars<'static>>,
        survey: Arc<Survey>,
    },
}

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Name { name: String, raw: bool },
}

enum Piece<'a> {
    Code(Cow<'a, str>),
    Data(&'a str, Value),
}

impl Template {
    pub fn of(node: &Node) -> Result<Self> {
        Self::new(node.text()?, &node.place)
    }

    /// Also takes a number or flag, as the text that it prints as.
    pub fn of_scalar(node: &Node) -> Result<Self> {
        Self::new(&node.scalar()?.to_string(), &node.place)
    }

    pub fn literal(text: &str, place: &Place) -> Self {
        Self { place: place.clone(), names: Vec::new(), form: Form::Flat(vec![Part::Text(text.to_owned())]) }
    }

    pub fn new(text: &str, place: &Place) -> Result<Self> {
        if !text.contains("{{") {
            return Ok(Self::literal(text, place));
        }
        let mut compiled = compile::compile(text, place)?;
        let mut survey = Survey::default();
        survey.template(&compiled, true).map_err(|error| error.at(place))?;
        let form = match compiled.elements.iter().map(flat_part).collect() {
            Some(parts) => Form::Flat(parts),
            None => {
                route_through_marker(&mut compiled);
                let mut engine = Handlebars::new();
                engine.register_helper("marked", Box::new(marked));
                engine.register_template("text", compiled);
                Form::Blocks { engine: Arc::new(engine), survey: Arc::new(survey.clone()) }
            }
        };
        Ok(Self { place: place.clone(), names: survey.required, form })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The names that must exist, and also those inside `each` and `with`, which may or may not be parameters.
    pub fn mentioned(&self) -> &[String] {
        match &self.form {
            Form::Flat(_) => &self.names,
            Form::Blocks { survey, .. } => &survey.mentioned,
        }
    }

    pub fn branches_on(&self, name: &str) -> bool {
        matches!(&self.form, Form::Blocks { survey, .. } if survey.arguments.iter().any(|argument| argument == name))
    }

    /// The counts from 1 at which a helper that is given a count may begin to answer differently. Helpers can only
    /// compare it with another value, or look it up in a list.
    pub fn turning_points(&self, scope: &dyn Scope) -> Result<Vec<u32>> {
        let Form::Blocks { survey, .. } = &self.form else { return Ok(Vec::new()) };
        let mut values = survey.constants.clone();
        for name in &survey.arguments {
            values.extend(scope.get(name)?);
        }
        let mut numbers = vec![0.0];
        while let Some(value) = values.pop() {
            match value {
                Value::List(items) => {
                    numbers.extend((0..=items.len()).map(|index| index as f64));
                    values.extend(items.iter().cloned());
                }
                Value::Text(text) => {
                    numbers.extend(text.parse::<f64>().into_iter().chain([text.len() as f64]))
                }
                other => numbers.extend(other.as_number()),
            }
        }
        let around = |number: f64| [number as u32, (number as u32).saturating_add(1)];
        Ok(numbers.into_iter().flat_map(around).filter(|count| *count > 0).collect())
    }

    /// A lone placeholder keeps its value's type, so an array stays an array and unset stays unset.
    pub fn value(&self, scope: &dyn Scope) -> Result<Value> {
        match &self.form {
            Form::Flat(parts) if let [Part::Name { name, .. }] = parts.as_slice() => {
                self.look_up(name, scope)
            }
            _ => self.text(scope).map(Value::text),
        }
    }

    pub fn text(&self, scope: &dyn Scope) -> Result<String> {
        self.text_with(scope, |_, value| value.to_string())
    }

    /// The text, with each value as `write` gives it. That is also given the text before the value.
    pub fn text_with(&self, scope: &dyn Scope, write: impl Fn(&str, &Value) -> String) -> Result<String> {
        let mut text = String::new();
        for piece in self.pieces(scope)? {
            match piece {
                Piece::Code(code) => text.push_str(&code),
                Piece::Data(_, value) => text.push_str(&write(&text, &value)),
            }
        }
        Ok(text)
    }

    pub fn shell(&self, scope: &dyn Scope) -> Result<String> {
        let pieces = self.pieces(scope)?;
        let mut writer = shell::Writer::default();
        for (index, piece) in pieces.iter().enumerate() {
            match piece {
                Piece::Code(code) => writer.code(code),
                Piece::Data(name, value) => {
                    let next = pieces[index + 1..].iter().find_map(|piece| match piece {
                        Piece::Code(code) => code.chars().next(),
                        Piece::Data(..) => Some('_'),
                    });
                    writer.value(value, next).map_err(|why| {
                        let error =
                            self.place.narrowed(name).error(format!("cannot put `{name}` here: {why}"));
                        error.help(
                            "assign it to a shell variable first, or write {{{name}}} to insert it as code",
                        )
                    })?;
                }
            }
        }
        Ok(writer.finish())
    }

    fn look_up(&self, name: &str, scope: &dyn Scope) -> Result<Value> {
        let found = scope.get(name).map_err(|error| error.at(&self.place))?;
        found.ok_or_else(|| self.lacks(name))
    }

    fn lacks(&self, name: &str) -> Error {
        let error = self.place.narrowed(name).error(format!("`{name}` has no value"));
        if !name.starts_with("prepare.") {
            return error.help("give every variant of its axis this field");
        }
        error.help(format!(
            "a `where` leaves that step out here, or this variant's `env` also reaches a prepare step that does not need it; \
             guard it with {{{{#if {name}}}}}"
        ))
    }

    fn pieces(&self, scope: &dyn Scope) -> Result<Vec<Piece<'_>>> {
        match &self.form {
            Form::Flat(parts) => parts
                .iter()
                .map(|part| match part {
                    Part::Text(text) => Ok(Piece::Code(text.into())),
                    Part::Name { name, raw: true } => {
                        Ok(Piece::Code(self.look_up(name, scope)?.to_string().into()))
                    }
                    Part::Name { name, raw: false } => Ok(Piece::Data(name, self.look_up(name, scope)?)),
                })
                .collect(),
            Form::Blocks { engine, survey } => {
                let mut context = Map::new();
                for name in &survey.mentioned {
                    if let Some(value) = scope.get(name)? {
                        insert_dotted(&mut context, name, serde_json::json!(value));
                    }
                }
                let mut rendered = Bounded::default();
                engine.render_to_write("text", &context, &mut rendered).map_err(|cause| {
                    match cause.reason() {
                        RenderErrorReason::IOError(limit) => self.place.error(limit.to_string()),
                        RenderErrorReason::MissingVariable(Some(name)) => self.lacks(name),
                        other => self.place.error(other.to_string()),
                    }
                })?;
                let piece = |(index, text): (usize, &str)| {
                    if index % 2 == 0 {
                        return Ok(Piece::Code(text.to_owned().into()));
                    }
                    match serde_json::from_str::<(bool, Value)>(text) {
                        Ok((true, value)) => Ok(Piece::Code(value.to_string().into())),
                        Ok((false, value)) => Ok(Piece::Data("a value", value)),
                        Err(_) => Err(self.place.error("a placeholder must name a single value")),
                    }
                };
                String::from_utf8_lossy(&rendered.bytes).split('\0').enumerate().map(piece).collect()
            }
        }
    }
}

fn insert_dotted(context: &mut Map<String, Json>, name: &str, value: Json) {
    match name.split_once('.') {
        Some((head, rest)) => {
            if let Json::Object(inner) = context.entry(head).or_insert_with(|| Map::new().into()) {
                insert_dotted(inner, rest, value);
            }
        }
        None => {
            context.insert(name.to_owned(), value);
        }
    }
}
